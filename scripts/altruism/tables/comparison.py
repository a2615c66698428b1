"""The distance between each cell of a scenario and a dataset."""

import math
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path

import pandas as pd

from altruism.arrays import Array
from altruism.statistics.distributions import DISTANCES, PAPER_BINS
from altruism.store.index import StoreIndex
from altruism.store.tables import read_csv, read_frequencies, write_csv
from altruism.study.scenarios import Scenario
from altruism.tables.gifts import MeanResponses, TokenCount
from altruism.tables.headlines import select_pooled_cells
from altruism.tables.stored_cells import iter_records
from altruism.tables.sweep import list_parameter_columns

# paper_bins.parquet has the gifts for the built-in datasets, which saves reading the cells again.
STORED_GIFT_COLUMNS = frozendict({10: "gift_10_tokens", 100: "gift_100_tokens"})


class Comparison:
    """A dataset's summary.csv and histogram.csv, as the target of a scenario's cells."""

    def __init__(self, summary: pd.DataFrame, histogram: pd.DataFrame) -> None:
        self._summary, self._histograms = summary, histogram.groupby("treatment")
        self.token_counts = [None if pd.isna(n) else int(n) for n in summary["token_count"]]
        self.variable_count = 2 if summary["expectation_n"].any() else 1

    def build_tables(
        self, scenario: str, summary: pd.DataFrame, get_frequencies: Callable[[TokenCount], Array]
    ) -> dict[str, pd.DataFrame]:
        """Compare gifts with donations, and aspirations with any elicited expectations.

        `get_frequencies` gives those of the cells in `summary`, as (variables, cells, bins).
        """
        cells = summary[["cell", *list_parameter_columns(summary)]]
        pooled_indices = select_pooled_cells(cells)["cell"]
        tables, best_rows, histograms = [], [], []
        for data, token_count in zip(self._summary.itertuples(), self.token_counts, strict=True):
            bins, frequencies = (
                self._histograms.get_group(data.treatment),
                get_frequencies(token_count),
            )
            gifts, donations = frequencies[0], bins["frequency"].to_numpy(float)
            columns = {"scenario": scenario, "dataset": data.dataset, "treatment": data.treatment}
            columns |= dict(cells)
            expectation_columns, pooled_columns = {}, {}
            for name, compute_distance in DISTANCES.items():
                columns[name] = compute_distance(gifts, donations)
                columns[f"sampling_{name}"] = getattr(data, f"sampling_{name}")
                pooled_gifts = gifts[pooled_indices].mean(axis=0)
                pooled_columns[f"pooled_{name}"] = compute_distance(pooled_gifts, donations)
                # This is blank for a treatment without expectations, as its frequencies are.
                expectation_columns[f"expectation_{name}"] = compute_distance(
                    frequencies[-1], bins["expectation_frequency"].to_numpy(float)
                )
            tables.append(pd.DataFrame(columns | expectation_columns))
            best_index = columns["total_variation"].argmin()
            best_rows.append(tables[-1].iloc[[best_index]].assign(**pooled_columns))
            histograms.append(
                pd.DataFrame({"treatment": data.treatment, "bin": range(PAPER_BINS)}).assign(
                    data=donations, model=gifts[best_index]
                )
            )
        parts = {"distances": tables, "best": best_rows, "histogram": histograms}
        return {name: pd.concat(frames, ignore_index=True) for name, frames in parts.items()}


def compare_with_dataset(
    scenario: Scenario, index: StoreIndex, inputs: Mapping[str, Path], outputs: Mapping[str, Path]
) -> None:
    """The keys are those of the rule of this name."""
    comparison = Comparison(
        read_csv(inputs["dataset_summary"]), read_csv(inputs["dataset_histogram"])
    )
    if comparison.variable_count == 1 and STORED_GIFT_COLUMNS.keys() >= {*comparison.token_counts}:
        stored: dict[TokenCount, Array] = {
            token_count: read_frequencies(inputs["paper_bins"], name)[None]
            for token_count, name in STORED_GIFT_COLUMNS.items()
        }
        get_frequencies: Callable[[TokenCount], Array] = stored.__getitem__
    else:
        responses = MeanResponses(scenario, comparison.token_counts, comparison.variable_count)
        for cell_index, partition in enumerate(scenario.partitions):
            row_groups = iter_records(index.find_files(partition), "tracked_", "trajectory_")
            deque(responses.observe_cell(cell_index, row_groups), maxlen=0)
        get_frequencies = responses.get_frequencies

    tables = comparison.build_tables(scenario.name, read_csv(inputs["summary"]), get_frequencies)
    pool_sizes = read_csv(inputs["headline"])["cells"]
    if len(pool_sizes) > 1 or pool_sizes[0] == 0:  # The scenario has no single pooled histogram.
        tables["best"][[f"pooled_{name}" for name in DISTANCES]] = math.nan
    for name, table in tables.items():
        write_csv(table, outputs[name])
