"""The statistics of one cell, from the records of its replicates."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from altruism.arrays import Records, concatenate_records
from altruism.config.columns import HISTOGRAM_COLUMNS, TRAJECTORY_COLUMNS
from altruism.execution import cancellation
from altruism.measures import TRAJECTORY_MEASURES, Measure, compute_measures
from altruism.statistics.distributions import PAPER_BINS, compute_histograms
from altruism.store.cells import Cell
from altruism.study.user_measures import UserMeasure
from altruism.tables.final_state import evaluate_measures

STATES = ("donations", "aspirations")


class CellStatistics(NamedTuple):
    """What the tables need of a cell. Its size does not depend on the number of agents."""

    measures: Records  # the columns of replicates.parquet
    paper_histograms: Records  # for each of STATES, (replicates, PAPER_BINS)
    mean_histograms: Records  # for each of STATES, (bins,)
    trajectories: Records  # the columns of trajectories.parquet


def compute_cell_statistics(
    cell: Cell,
    row_groups: Iterable[Records],
    bins: int,
    measures: Sequence[Measure],
    user_measures: Sequence[UserMeasure] = (),
) -> CellStatistics:
    """Reduce the records of `cell`, with one of `row_groups` in memory at a time."""
    runs, paper_histograms, trajectories = [], [], []
    histogram_sums = {state: np.zeros(bins) for state in STATES}
    for records in row_groups:
        cancellation.raise_if_cancelled()
        built_in = compute_measures(measures, records, cell.model)
        runs.append(built_in | evaluate_measures(user_measures, cell, records))
        trajectories.append(_extend_trajectories(records, built_in))
        paper_histograms.append({state: compute_histograms(records[state]) for state in STATES})
        for state, frequencies in paper_histograms[-1].items():
            if bins != PAPER_BINS:
                frequencies = compute_histograms(records[state], bins)
            # Adding row by row makes the sum independent of the division into row groups.
            histogram_sums[state] = np.vstack([histogram_sums[state], frequencies]).sum(axis=0)
    replicate_count = sum(len(part["replicate"]) for part in runs)
    return CellStatistics(
        concatenate_records(runs),
        concatenate_records(paper_histograms),
        {state: total / replicate_count for state, total in histogram_sums.items()},
        _summarize_trajectories(trajectories),
    )


def _extend_trajectories(records: Records, measures: Records) -> Records:
    """A run that has stopped keeps its final values, so that each mean covers all replicates."""
    steps = records["trajectory_steps"]
    is_running = steps <= records["steps"][:, None]
    final = measures | {"spread": records["donations"].astype(np.float64).std(axis=1)}
    return {"step": steps[0].copy(), "running": is_running.sum(axis=0)} | {
        name: np.where(is_running, records[f"trajectory_{name}"], final[name][:, None])
        for name in TRAJECTORY_MEASURES
    }


def _summarize_trajectories(parts: Sequence[Records]) -> Records:
    """The mean and the middle 90% of the runs, at each recorded step that any of them reached."""
    running_counts = np.sum([part["running"] for part in parts], axis=0)
    is_reached = running_counts > 0
    leading_values = parts[0]["step"][is_reached], running_counts[is_reached]
    columns = dict(zip(TRAJECTORY_COLUMNS, leading_values, strict=True))
    for name in TRAJECTORY_MEASURES:
        values = np.concatenate([part[name] for part in parts])[:, is_reached]
        values.sort(axis=0)
        rank = int(0.05 * (len(values) - 1))
        columns[name] = values.mean(axis=0)
        columns[f"{name}_q05"], columns[f"{name}_q95"] = values[[rank, -1 - rank]]
    return columns


def build_histogram_columns(frequencies: Records) -> Records:
    """The columns of histograms.parquet, from the (bins,) `frequencies` of each of STATES."""
    bin_count = len(frequencies["donations"])
    edges = np.arange(bin_count + 1) / bin_count
    values = np.arange(bin_count), edges[:-1], edges[1:], *(frequencies[name] for name in STATES)
    return dict(zip(HISTOGRAM_COLUMNS, values, strict=True))


def average_replicates(histograms: Records) -> Records:
    return {state: frequencies.mean(axis=0) for state, frequencies in histograms.items()}
