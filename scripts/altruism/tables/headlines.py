"""Which cells are pooled over l and h, and the headlines: the measures of each pool."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from altruism.arrays import Records
from altruism.config.columns import HISTOGRAM_COLUMNS, POOL_COLUMNS
from altruism.config.designs import Axis
from altruism.measures import estimate_measures
from altruism.parameters import ParameterValue
from altruism.statistics.distributions import PAPER_BINS
from altruism.store.cells import format_value
from altruism.store.tables import read_csv, write_csv
from altruism.study.scenarios import Scenario
from altruism.tables.cell_statistics import (
    CellStatistics,
    average_replicates,
    build_histogram_columns,
)
from altruism.tables.sweep import match_values

MAX_POOLS = 100  # for each scenario
NOT_POOLED = "not pooled: see summary.csv"

_POOLED_AXES = frozendict(learning_rate="l", habituation="h")


def is_interior(learning_rate: pd.Series, habituation: pd.Series) -> pd.Series:
    """A mask of the cells with 0 < l, h < 1, the range for which the paper states its results."""
    return (learning_rate > 0) & (learning_rate < 1) & (habituation > 0) & (habituation < 1)


def select_pooled_cells(cells: pd.DataFrame) -> pd.DataFrame:
    """The interior rows of `cells`, or all rows if none is interior."""
    interior = cells[is_interior(cells["learning_rate"], cells["habituation"])]
    return interior if len(interior) else cells


def select_headline_cells(
    summary: pd.DataFrame, headlines: pd.DataFrame, pool: int
) -> pd.DataFrame:
    """The rows of a scenario's summary.csv behind the row `pool` of its headline.csv."""
    for name in list_treatment_columns(headlines):
        summary = summary[match_values(summary[name], headlines[name].iloc[pool])]
    return select_pooled_cells(summary)


def select_example_cells(cells: pd.DataFrame, max_count: int) -> list[int]:
    """The index values of up to `max_count` evenly spaced rows of `cells`.

    If some must be omitted, those with l or h at 0 or 1 go first: most of them collapse to zero.
    """
    if len(cells) > max_count:
        cells = select_pooled_cells(cells)
    count = min(len(cells), max_count)
    return [int(cells.index[int((k + 0.5) * len(cells) / count)]) for k in range(count)]


@dataclass
class _Pool:
    """Cells that differ only in l and h. The mean of their replicate r is one independent draw."""

    treatment: dict[str, ParameterValue]
    cells: pd.DataFrame
    measure_sums: Records = field(default_factory=dict)
    paper_histogram_sums: Records = field(default_factory=dict)
    mean_histogram_sums: Records = field(default_factory=dict)
    estimates: dict[str, float] = field(default_factory=dict)  # set after the last cell
    histograms: Records = field(default_factory=dict)  # likewise

    def average_cells(self, sums: Records) -> Records:
        return {name: total / len(self.cells) for name, total in sums.items()}

    def format_ranges(self, axes: Iterable[Axis]) -> str:
        bounds = {axis.name: axis.bounds for axis in axes}
        ranges = []
        for name, symbol in _POOLED_AXES.items():
            limits = bounds.get(name) or self.cells[name].agg(["min", "max"])
            low, high = (format_value(float(limit)) for limit in limits)
            ranges.append(f"{symbol} = {low}" if low == high else f"{symbol} from {low} to {high}")
        return ", ".join(ranges)


def _add_to_sums(sums: Records, values: Records) -> None:
    for name, value in values.items():
        sums[name] = sums.get(name, 0) + value


def _find_pools(scenario: Scenario, cells: pd.DataFrame) -> list[_Pool]:
    axis_names = set(scenario.design.axis_names).difference(_POOLED_AXES)
    treatments = cells[[name for name in cells if name in axis_names]]
    treatments = treatments.loc[:, treatments.nunique(dropna=False) > 1]
    groups = cells.groupby(list(treatments) or np.zeros(len(cells)), sort=False, dropna=False)
    is_scattered = scenario.design.is_sampled and not treatments.select_dtypes("number").empty
    if is_scattered or groups.ngroups > MAX_POOLS:
        return []
    return [
        _Pool({name: group[name].iloc[0] for name in treatments}, select_pooled_cells(group))
        for _, group in groups
    ]


def list_pooled_cell_indices(scenario: Scenario) -> list[list[int]]:
    """The cells of each row of the scenario's headline.csv."""
    pools = _find_pools(scenario, pd.DataFrame(scenario.list_cell_columns()))
    return [pool.cells.index.tolist() for pool in pools]


class ScenarioPools:
    """Accumulates a scenario's cells into headline.csv and pooled.csv."""

    def __init__(
        self,
        scenario: Scenario,
        cell_columns: Sequence[Mapping[str, ParameterValue]],
    ) -> None:
        self._scenario = scenario
        self._measures = [measure for measure in scenario.measures if measure.is_pooled]
        self._pools = _find_pools(scenario, pd.DataFrame(cell_columns))
        self._pool_by_cell = {index: pool for pool in self._pools for index in pool.cells.index}

    def add_cell(self, cell_index: int, statistics: CellStatistics) -> None:
        """Add cells in ascending order. A pool's last cell releases its per-replicate sums."""
        if (pool := self._pool_by_cell.get(cell_index)) is None:
            return
        names = [m.column for m in self._measures if m.column in statistics.measures]
        _add_to_sums(pool.measure_sums, {name: statistics.measures[name] for name in names})
        _add_to_sums(pool.paper_histogram_sums, statistics.paper_histograms)
        _add_to_sums(pool.mean_histogram_sums, statistics.mean_histograms)
        if cell_index == pool.cells.index[-1]:
            pool.estimates, pool.histograms = (
                self._estimate_pool(pool),
                self._compute_histograms(pool),
            )
            pool.measure_sums, pool.paper_histogram_sums = {}, {}

    def build_headline_table(self) -> pd.DataFrame:
        """A row for each pool. A scenario without pools has one row with blank measures."""
        replicates, axes = self._scenario.replicates, self._scenario.design.axes
        rows = [
            {**pool.treatment, "cells": len(pool.cells), "replicates": replicates}
            | {**pool.estimates, "pool": pool_index, "pooled_over": pool.format_ranges(axes)}
            for pool_index, pool in enumerate(self._pools)
        ]
        if not rows:
            blanks = dict.fromkeys(self._list_estimate_columns(), math.nan)
            rows = [
                {
                    "cells": 0,
                    "replicates": replicates,
                    **blanks,
                    "pool": 0,
                    "pooled_over": NOT_POOLED,
                }
            ]
        return pd.DataFrame([{"scenario": self._scenario.name} | row for row in rows])

    def _list_estimate_columns(self) -> list[str]:
        return [m.column + suffix for m in self._measures for suffix in ("", "_low", "_high")]

    def _estimate_pool(self, pool: _Pool) -> dict[str, float]:
        runs = pool.average_cells(pool.measure_sums)
        histograms = pool.average_cells(pool.paper_histogram_sums)
        for values in runs.values():
            # One cell's NaN would drop that replicate from all cells, and so bias the mean.
            if len(pool.cells) > 1 and np.isnan(values).any():
                values[:] = math.nan
        return estimate_measures(self._measures, runs, histograms["donations"])

    def build_histogram_table(self) -> pd.DataFrame:
        """A row for each pool and bin."""
        tables = [
            pd.DataFrame({"pool": pool_index, **build_histogram_columns(pool.histograms)})
            for pool_index, pool in enumerate(self._pools)
        ]
        return pd.concat(tables) if tables else pd.DataFrame(columns=["pool", *HISTOGRAM_COLUMNS])

    def _compute_histograms(self, pool: _Pool) -> Records:
        if self._scenario.bins == PAPER_BINS:  # The same sum as for `gini_bins`, to the last bit.
            return average_replicates(pool.average_cells(pool.paper_histogram_sums))
        return pool.average_cells(pool.mean_histogram_sums)


def list_treatment_columns(headlines: pd.DataFrame) -> list[str]:
    """The parameters that distinguish the pools of a scenario."""
    columns = list(headlines)
    return columns[1 : columns.index("cells")]


def collect_headlines(headline_paths: Iterable[Path], label: str, output_path: Path) -> None:
    """Concatenate the scenarios' headline.csv files."""
    tables = [read_csv(path) for path in headline_paths]
    treatment_columns = [name for table in tables for name in list_treatment_columns(table)]
    other_columns = [name for table in tables for name in table if name not in POOL_COLUMNS]
    columns = dict.fromkeys(["scenario", *treatment_columns, "cells", *other_columns])
    # As objects, integers stay integers beside the blanks of other scenarios.
    rows = [row for table in tables for row in table.to_dict("records")]
    headlines = pd.DataFrame(rows, columns=[*columns, *POOL_COLUMNS], dtype=object)
    write_csv(headlines.assign(label=label), output_path)
