"""The statistics of one cell, from the records of its replicates."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from altruism.arrays import Array, Records, concatenate_records
from altruism.execution import cancellation
from altruism.measures import TRAJECTORY_MEASURES
from altruism.statistics.drift import estimate_drift
from altruism.statistics.intervals import (
    compute_confidence_interval,
    compute_gini_bins_interval,
    compute_gini_bins_per_run_interval,
)
from altruism.statistics.measures import (
    COLLAPSED,
    PAPER_BINS,
    compute_histograms,
    describe_replicates,
)
from altruism.store.cells import Cell
from altruism.study.final_state import evaluate_measures
from altruism.study.user_measures import UserMeasure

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
    user_measures: Sequence[UserMeasure] = (),
    network_measures: Sequence[str] = (),
) -> CellStatistics:
    """Reduce the records of `cell`, with one of `row_groups` in memory at a time."""
    measures, paper_histograms, trajectories = [], [], []
    histogram_sums = {state: np.zeros(bins) for state in STATES}
    for records in row_groups:
        cancellation.raise_if_cancelled()
        built_in = describe_replicates(records)
        for name in network_measures:  # A well-mixed cell has none.
            built_in[name] = records.get(name, np.full(len(records["replicate"]), math.nan))
        measures.append(built_in | evaluate_measures(user_measures, cell, records))
        trajectories.append(_extend_trajectories(records, built_in))
        paper_histograms.append({state: compute_histograms(records[state]) for state in STATES})
        for state, frequencies in paper_histograms[-1].items():
            if bins != PAPER_BINS:
                frequencies = compute_histograms(records[state], bins)
            # Adding row by row makes the sum independent of the division into row groups.
            histogram_sums[state] = np.vstack([histogram_sums[state], frequencies]).sum(axis=0)
    replicate_count = sum(len(part["replicate"]) for part in measures)
    return CellStatistics(
        concatenate_records(measures),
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
    columns = {"step": parts[0]["step"][is_reached], "running": running_counts[is_reached]}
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
    return {
        "bin": np.arange(bin_count),
        "bin_start": edges[:-1],
        "bin_end": edges[1:],
        "donation_frequency": frequencies["donations"],
        "aspiration_frequency": frequencies["aspirations"],
    }


def average_replicates(histograms: Records) -> Records:
    return {state: frequencies.mean(axis=0) for state, frequencies in histograms.items()}


def estimate_measures(measures: Records, donation_histograms: Array) -> dict[str, float]:
    """X, X_low and X_high for the five measures that every cell has."""
    return {
        **compute_confidence_interval("mean_donation", measures["mean_donation"]),
        **compute_confidence_interval("mean_aspiration", measures["mean_aspiration"]),
        **compute_gini_bins_interval(donation_histograms),
        **compute_gini_bins_per_run_interval(measures["gini_bins"], donation_histograms),
        **compute_confidence_interval("gini_donations", measures["gini_donations"]),
    }


def estimate_optional_measures(measures: Records, names: Collection[str]) -> dict[str, float]:
    """X, X_low and X_high for each of `names`, over the replicates in which X is not NaN."""
    columns: dict[str, float] = {}
    for name in names:
        values = measures[name][~np.isnan(measures[name])]
        columns |= compute_confidence_interval(
            name,
            values if values.size else np.array([math.nan]),
            lower_bound=-math.inf,
            upper_bound=math.inf,
        )
    return columns


def summarize_cell(
    statistics: CellStatistics, optional_measures: Collection[str] = ()
) -> dict[str, float]:
    """A cell's row of summary.csv, without its parameters and `drifting`."""
    measures = statistics.measures
    return {
        "replicates": len(measures["replicate"]),
        **estimate_measures(measures, statistics.paper_histograms["donations"]),
        "mean_steps": measures["steps"].mean(),
        "unconverged": int((~measures["converged"]).sum()),
        "collapsed_share": (measures["mean_donation"] < COLLAPSED).mean(),
        **estimate_drift(measures["drift"]),
        **estimate_optional_measures(measures, optional_measures),
    }
