"""A scenario's tables of events, and of the paired runs without them."""

from pathlib import Path

import pandas as pd

from altruism.statistics.intervals import compute_confidence_interval
from altruism.statistics.measures import PAPER_BINS
from altruism.store.cells import format_value
from altruism.store.index import StoreIndex
from altruism.store.tables import ParquetTableWriter, write_csv
from altruism.study.scenarios import Scenario
from altruism.tables.aggregation import read_cell, write_cell_listing
from altruism.tables.cell_statistics import compute_cell_statistics


def aggregate_events(
    scenario: Scenario,
    store: StoreIndex,
    events: Path,
    trajectories: Path,
    effects: Path,
    cells: Path,
) -> None:
    """Write each schedule, its pair's trajectories, and the difference of their final means."""
    pairs, partitions = scenario.unscheduled_partitions, scenario.partitions
    event_rows = [
        {"cell": index, "step": step, "parameter": name, "value": format_value(value)}
        for index in pairs
        for step, changes in scenario.cells[index].parameters.events
        for name, value in changes.items()
    ]
    write_csv(pd.DataFrame(event_rows), events)

    pair_files = {index: store.find_files(pair) for index, pair in pairs.items()}
    measures, effect_rows = scenario.all_measures, []
    with ParquetTableWriter(trajectories) as writer:
        for index, files in pair_files.items():
            pair = compute_cell_statistics(
                pairs[index].cell, read_cell(files), PAPER_BINS, measures
            )
            writer.append({"cell": index}, pair.trajectories)
            row_groups = read_cell(store.find_files(partitions[index]))
            scheduled = compute_cell_statistics(
                partitions[index].cell, row_groups, PAPER_BINS, measures
            )
            scheduled_means = scheduled.measures["mean_donation"]
            differences = scheduled_means - pair.measures["mean_donation"]
            effect_rows.append(
                {
                    "cell": index,
                    "mean_donation": scheduled_means.mean(),
                    "unscheduled_mean_donation": pair.measures["mean_donation"].mean(),
                    **compute_confidence_interval("difference", differences, lower_bound=-1),
                }
            )
    write_csv(pd.DataFrame(effect_rows), effects)
    write_cell_listing([pair_files.get(k, []) for k in range(len(partitions))], store.root, cells)
