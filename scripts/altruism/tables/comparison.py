"""The distance between each cell of a scenario and a dataset."""

import math
from pathlib import Path

import pandas as pd

from altruism.lab.summary_tables import read_treatments
from altruism.statistics.measures import DISTANCES
from altruism.store.tables import read_csv, read_frequencies, write_csv
from altruism.tables.headlines import select_pooled_cells
from altruism.tables.sweep import list_parameter_columns


def compare_with_dataset(
    scenario: str,
    dataset: str,
    *,
    summary_path: Path,
    headline_path: Path,
    paper_bins_path: Path,
    dataset_summary_path: Path,
    dataset_histogram_path: Path,
    distances_path: Path,
    best_path: Path,
) -> None:
    """Compare donations with donations, and aspirations with any elicited expectations."""
    summary = read_csv(summary_path)
    cells = summary[["cell", *list_parameter_columns(summary)]]
    donations = read_frequencies(paper_bins_path)
    aspirations = read_frequencies(paper_bins_path, "aspiration")
    pooled_donations = donations[select_pooled_cells(cells)["cell"]].mean(axis=0)
    pool_sizes = read_csv(headline_path)["cells"]
    if len(pool_sizes) > 1 or pool_sizes[0] == 0:  # The scenario has no single pooled histogram.
        pooled_donations *= math.nan
    dataset_summary = read_csv(dataset_summary_path).set_index("treatment")

    tables, best_rows = [], []
    for treatment, data in read_treatments(dataset_summary_path, dataset_histogram_path).items():
        columns = {"scenario": scenario, "dataset": dataset, "treatment": treatment, **cells}
        expectation_columns, pooled_columns = {}, {}
        for name, compute_distance in DISTANCES.items():
            columns[name] = compute_distance(donations, data.frequencies)
            columns[f"sampling_{name}"] = dataset_summary.loc[treatment, f"sampling_{name}"]
            pooled_columns[f"pooled_{name}"] = compute_distance(pooled_donations, data.frequencies)
            expectation_columns[f"expectation_{name}"] = (
                math.nan
                if data.expectation_frequencies is None
                else compute_distance(aspirations, data.expectation_frequencies)
            )
        tables.append(pd.DataFrame(columns | expectation_columns))
        best_rows.append(tables[-1].nsmallest(1, "total_variation").assign(**pooled_columns))
    write_csv(pd.concat(tables), distances_path)
    write_csv(pd.concat(best_rows), best_path)
