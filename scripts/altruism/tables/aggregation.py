"""A scenario's tables, from a stream of its cells' records."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from altruism.arrays import Records
from altruism.measures import estimate_measures
from altruism.statistics.drift import flag_drifting_cells
from altruism.store.cell_files import read_records
from altruism.store.index import StoreIndex
from altruism.store.tables import Destination, ParquetTableWriter, write_csv
from altruism.study.scenarios import Scenario
from altruism.tables.cell_statistics import (
    average_replicates,
    build_histogram_columns,
    compute_cell_statistics,
)
from altruism.tables.headlines import ScenarioPools
from altruism.tables.sensitivity import summarize_halves

CellFiles = Iterable[tuple[Path, range]]  # each file of a cell, and the replicates to read from it

PARQUET_TABLES = ("replicates", "histograms", "paper_bins", "trajectories")
CSV_TABLES = ("summary", "headline", "pooled")


def read_cell(files: CellFiles) -> Iterator[Records]:
    for path, replicates in files:
        yield from read_records(path, replicates, excluded_prefixes=("tracked_",))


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
    summary_rows = []
    with ExitStack() as stack:
        writers = {
            name: stack.enter_context(ParquetTableWriter(outputs[name])) for name in PARQUET_TABLES
        }
        for cell_index, row_groups in enumerate(records_by_cell):
            statistics = compute_cell_statistics(
                scenario.cells[cell_index],
                row_groups,
                scenario.bins,
                scenario.all_measures,
                scenario.measures,
            )
            key = {"cell": cell_index, **cell_columns[cell_index]}
            paper_histograms = average_replicates(statistics.paper_histograms)
            writers["replicates"].append(cell_columns[cell_index], statistics.measures)
            writers["histograms"].append(key, build_histogram_columns(statistics.mean_histograms))
            writers["paper_bins"].append(key, build_histogram_columns(paper_histograms))
            writers["trajectories"].append(key, statistics.trajectories)
            estimates = estimate_measures(
                scenario.all_measures, statistics.measures, statistics.paper_histograms["donations"]
            )
            if scenario.plot_spec.sensitivity:
                estimates |= summarize_halves(scenario, statistics)
            summary_rows.append(key | {"replicates": scenario.replicates} | estimates)
            pools.add_cell(cell_index, statistics)

    write_csv(flag_drifting_cells(pd.DataFrame(summary_rows)), outputs["summary"])
    write_csv(pools.build_headline_table(), outputs["headline"])
    write_csv(pools.build_histogram_table(), outputs["pooled"])


def write_cell_listing(files_by_cell: Iterable[CellFiles], store: Path, output_path: Path) -> None:
    """Write cells.csv, whose paths are relative to the directory that contains `store`."""
    prefix_length = len(store.parent.parts)
    rows = [
        (cell_index, "/".join(path.parts[prefix_length:]), replicates[0], replicates[-1])
        for cell_index, files in enumerate(files_by_cell)
        for path, replicates in files
    ]
    columns = ["cell", "file", "first_replicate", "last_replicate"]
    write_csv(pd.DataFrame(rows, columns=columns), output_path)


def aggregate_scenario(scenario: Scenario, index: StoreIndex, paths: Mapping[str, Path]) -> None:
    """Write the tables of `scenario`, and its cells.csv, from the store."""
    files_by_cell = [index.find_files(partition) for partition in scenario.partitions]
    aggregate_cells(scenario, map(read_cell, files_by_cell), paths)
    write_cell_listing(files_by_cell, index.root, paths["cells"])
