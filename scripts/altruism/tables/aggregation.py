"""A scenario's tables, from a stream of its cells' records."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from altruism.arrays import Records
from altruism.measures import estimate_measures
from altruism.statistics.drift import flag_drifting_cells
from altruism.store.index import StoreIndex
from altruism.store.tables import Destination, ParquetTableWriter, write_csv
from altruism.study.scenarios import Scenario
from altruism.tables.cell_statistics import (
    average_replicates,
    build_histogram_columns,
    compute_cell_statistics,
)
from altruism.tables.comparison import STORED_GIFT_COLUMNS
from altruism.tables.gifts import MeanResponses
from altruism.tables.headlines import ScenarioPools
from altruism.tables.sensitivity import summarize_halves
from altruism.tables.stored_cells import iter_records, write_cell_listing

PARQUET_TABLES = ("replicates", "histograms", "paper_bins", "trajectories")
CSV_TABLES = ("summary", "headline", "pooled")


def aggregate_cells(
    scenario: Scenario,
    records_by_cell: Iterable[Iterable[Records]],
    outputs: Mapping[str, Destination],
) -> None:
    """Write each of PARQUET_TABLES and CSV_TABLES to its entry in `outputs`.

    `records_by_cell` has the row groups of each cell, in the order of `scenario.cells`.
    """
    cell_columns = scenario.list_cell_columns()
    pools = ScenarioPools(scenario, cell_columns)
    responses = MeanResponses(scenario, STORED_GIFT_COLUMNS)
    summary_rows = []
    with ExitStack() as stack:
        writers = {
            name: stack.enter_context(ParquetTableWriter(outputs[name])) for name in PARQUET_TABLES
        }
        for cell_index, row_groups in enumerate(records_by_cell):
            statistics = compute_cell_statistics(
                scenario.cells[cell_index],
                responses.observe_cell(cell_index, row_groups),
                scenario.bins,
                scenario.measures,
                scenario.user_measures,
            )
            key = {"cell": cell_index, **cell_columns[cell_index]}
            paper_histograms = average_replicates(statistics.paper_histograms)
            writers["replicates"].append(cell_columns[cell_index], statistics.measures)
            writers["histograms"].append(key, build_histogram_columns(statistics.mean_histograms))
            gifts = {
                f"{name}_frequency": responses.get_frequencies(token_count)[0, cell_index]
                for token_count, name in STORED_GIFT_COLUMNS.items()
            }
            writers["paper_bins"].append(key, build_histogram_columns(paper_histograms) | gifts)
            writers["trajectories"].append(key, statistics.trajectories)
            estimates = estimate_measures(
                scenario.measures, statistics.measures, statistics.paper_histograms["donations"]
            )
            if scenario.design.method == "sensitivity":
                estimates |= summarize_halves(scenario, statistics)
            summary_rows.append(key | {"replicates": scenario.replicates} | estimates)
            pools.add_cell(cell_index, statistics)

    write_csv(flag_drifting_cells(pd.DataFrame(summary_rows)), outputs["summary"])
    write_csv(pools.build_headline_table(), outputs["headline"])
    write_csv(pools.build_histogram_table(), outputs["pooled"])


def aggregate_scenario(scenario: Scenario, index: StoreIndex, paths: Mapping[str, Path]) -> None:
    """Write the tables of `scenario`, its design and its cells.csv, from the store."""
    files_by_cell = [index.find_files(partition) for partition in scenario.partitions]
    aggregate_cells(scenario, (iter_records(files, "tracked_") for files in files_by_cell), paths)
    paths["design"].write_text(scenario.design.to_json())
    write_cell_listing(files_by_cell, index.root, paths["cells"])
