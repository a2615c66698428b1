"""Selecting the cells of a sweep that a figure shows, and arranging them in rows and columns."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from altruism.arrays import Array
from altruism.config.designs import Axis
from altruism.figures.labels import (
    append_member_counts,
    format_axis_label,
    format_cell,
    format_setting,
)
from altruism.parameters import ParameterValue
from altruism.tables.sweep import Sweep, find_ignoring_rows, match_values
lazy from altruism.tables.headlines import select_example_cells

MAX_FACETS = 36
MAX_PANELS = 400
MAX_CELL_PANELS = 12  # in a figure with ordinary axes for each cell
NO_CELL = -1
DEFAULT_PANEL_COUNT = 6

AxisValues = Mapping[str, Sequence[ParameterValue]]


class Facet(NamedTuple):
    """A block of cells, for one setting of the axes after the first two.

    `cells` holds row indices of the summary table, or `NO_CELL`. With fewer than two axes, or a
    sample, `rows` and `columns` are None and each cell has an entry in `captions`.
    """

    title: str
    cells: Array
    rows: Axis | None
    columns: Axis | None
    captions: dict[int, str]
    row_label: str = ""
    column_label: str = ""


def create_grid_facet(sweep: Sweep, title: str, cells: Array, rows: Axis, columns: Axis) -> Facet:
    shown = sweep.summary.iloc[cells[cells != NO_CELL]]
    labels = (format_axis_label(axis.name, shown) for axis in (rows, columns))
    return Facet(title, cells, rows, columns, {}, *labels)


def select_evenly(count: int, max_count: int) -> list[int]:
    """At most `max_count` evenly spaced indices below `count`, with the first and the last."""
    return [round(x) for x in np.linspace(0, count - 1, min(count, max_count))]


def _select_value_indices(axis: Axis, max_count: int, requested: AxisValues) -> list[int]:
    mask = match_values(pd.Series(axis.values), requested.get(axis.name, ()))
    return np.flatnonzero(mask).tolist() or select_evenly(len(axis.values), max_count)


def build_cell_grid(sweep: Sweep) -> Array:
    """The row index in `sweep.summary` at each point of the grid, or `NO_CELL`.

    A cell that ignores a parameter appears at every value of that axis.
    """
    summary = sweep.summary
    grid = np.full([len(axis.values) for axis in sweep.axes], NO_CELL)
    indices = np.array(
        [pd.Index(axis.values).get_indexer(summary[axis.name]) for axis in sweep.axes]
    )
    ignored = np.array([find_ignoring_rows(summary, name) for name in sweep.axis_names])
    for row_index, (point, mask) in enumerate(zip(indices.T, ignored.T, strict=True)):
        grid[tuple(np.where(mask, slice(None), point))] = row_index  # type: ignore[call-overload]
    return grid


def wrap_cells(captions: dict[int, str]) -> Facet:
    """A facet of the row indices in `captions`, in reading order."""
    count = len(captions)
    column_count = count if count <= 4 else max(3, math.ceil(math.sqrt(count)))
    cells = np.array([*captions, *[NO_CELL] * (-count % column_count)])
    return Facet("", cells.reshape(-1, column_count), None, None, captions)


def arrange_facets(
    sweep: Sweep, per_axis: int, max_cells: int, requested: AxisValues | None = None
) -> list[Facet]:
    """The `requested` values of each axis, or else `per_axis` of them; about `max_cells` in all.

    A sample is ordered by mean donation. With `requested` None, a single axis is limited by
    `max_cells` alone.
    """
    summary = sweep.summary
    if sweep.is_sampled:
        order = np.argsort(summary["mean_donation"].to_numpy(), stable=True)
        indices = order[select_evenly(len(summary), min(per_axis**2, max_cells))].tolist()
        return [wrap_cells({index: format_cell(sweep, index) for index in indices})]
    if not sweep.axes:
        return [wrap_cells({0: ""})]
    grid = build_cell_grid(sweep)
    if len(sweep.axes) == 1:
        max_count = max_cells if requested is None else per_axis
        indices = grid[_select_value_indices(sweep.axes[0], max_count, requested or {})].tolist()
        return [wrap_cells({index: format_cell(sweep, index) for index in indices})]

    selected = [_select_value_indices(axis, per_axis, requested or {}) for axis in sweep.axes]
    rows, columns = (
        axis._replace(values=tuple(axis.values[index] for index in indices))
        for axis, indices in zip(sweep.axes[:2], selected, strict=False)
    )
    grid = np.moveaxis(grid[selected[0]][:, selected[1]], (0, 1), (-2, -1))
    points = [point for point in itertools.product(*selected[2:]) if (grid[point] != NO_CELL).any()]
    max_facets = min(MAX_FACETS, max(2, max_cells // (len(rows.values) * len(columns.values))))
    facets = []
    for point in (points[index] for index in select_evenly(len(points), max_facets)):
        title = ", ".join(
            format_setting(axis.name, axis.values[index], axis.values)
            for axis, index in zip(sweep.axes[2:], point, strict=True)
        )
        shown = summary.iloc[grid[point][grid[point] != NO_CELL]]
        title = append_member_counts(title, shown, sweep.axis_names[2:])
        facets.append(create_grid_facet(sweep, title, grid[point], rows, columns))
    return facets


def list_row_indices(facets: Sequence[Facet]) -> list[int]:
    """The summary rows that `facets` show, each once, in reading order."""
    indices = (int(index) for facet in facets for index in facet.cells.flat)
    return [index for index in dict.fromkeys(indices) if index != NO_CELL]


def arrange_panels(sweep: Sweep, panels: int | AxisValues) -> list[Facet]:
    """The facets for the config's `panels`: a count for each axis, or the values to show."""
    if isinstance(panels, int):
        return arrange_facets(sweep, panels, MAX_PANELS, {})
    return arrange_facets(sweep, DEFAULT_PANEL_COUNT, MAX_PANELS, panels)


def select_cells(
    sweep: Sweep, cells: Iterable[int], max_count: int = MAX_CELL_PANELS
) -> dict[int, str]:
    """Up to `max_count` of `cells`, each with the title of its panel."""
    summary = sweep.summary.reset_index(drop=True)
    row_indices = select_example_cells(summary[summary["cell"].isin(cells)], max_count)
    return {int(summary["cell"][index]): format_cell(sweep, index) for index in row_indices}
