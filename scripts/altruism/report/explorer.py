"""The data behind the explorer, which templates/explorer.js draws."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import to_hex
from pandas.api.types import is_any_real_numeric_dtype

from altruism.arrays import Array
from altruism.config.designs import ScenarioDesign
from altruism.figures.facets import select_evenly
from altruism.figures.labels import (
    format_name,
    format_parameter_label,
    format_values,
)
from altruism.figures.measure_charts import is_constant
from altruism.figures.style import COLOUR_MAP
from altruism.measures import TRAJECTORY_MEASURES, Measure
from altruism.parameters import DEFAULTS, ParameterValue
from altruism.report.formatting import describe_cells, format_column, format_number
from altruism.report.result_files import ScenarioResults
from altruism.store.tables import read_frequencies, read_parquet

type Json = str | float | bool | Sequence[Json] | Mapping[str, Json] | None
type ValueLabels = Mapping[str, Mapping[ParameterValue, str]]  # by parameter name, then by value

_MAX_VALUES_PER_AXIS = 25
_MAX_SAMPLED_CELLS = 144
_MAX_CELLS_IN_STUDY = 4000
_MIN_CELL_LIMIT, _MAX_CELL_LIMIT = 121, 1400  # for one scenario
_PALETTE_SIZE = 64
_SERIES = [name + suffix for name in TRAJECTORY_MEASURES for suffix in ("", "_q05", "_q95")]


class _Selection(NamedTuple):
    """The part of a scenario that the explorer shows."""

    axes: list[Json]
    points: list[dict[str, Json]]  # in row-major order of `axes`
    cell_indices: list[int]  # of each point
    note: str
    sample: Mapping[str, Json] = frozendict()  # each sampled parameter's value at each point


def _convert_to_thousandths(values: Array) -> list[Json]:
    thousandths: list[Json] = np.rint(values * 1000).astype(int).tolist()
    return thousandths


def _select_grid_points(
    design: ScenarioDesign, summary: pd.DataFrame, labels: ValueLabels, limit: int
) -> _Selection:
    """Evenly spaced values of each axis, so that there are at most `limit` points."""
    shape = [len(axis.values) for axis in design.axes]
    counts = [min(length, _MAX_VALUES_PER_AXIS if len(shape) > 1 else limit) for length in shape]
    while math.prod(counts) > limit:
        counts[counts.index(max(counts))] -= 1
    kept_indices = [select_evenly(*pair) for pair in zip(shape, counts, strict=True)]
    axes = [
        axis._replace(values=tuple(axis.values[index] for index in indices))
        for axis, indices in zip(design.axes, kept_indices, strict=True)
    ]
    value_labels = [[labels[axis.name][value] for value in axis.values] for axis in axes]
    cell_indices = np.ravel(np.reshape(design.cell_of_point, shape)[np.ix_(*kept_indices)]).tolist()
    titles = describe_cells(summary.iloc[cell_indices], design.axis_names, is_sampled=False)
    points: list[dict[str, Json]] = [
        {"title": title or "The only cell", "coordinates": coordinates}
        for title, coordinates in zip(titles, itertools.product(*value_labels), strict=True)
    ]

    names = [format_parameter_label(axis.name) for axis in axes]
    layout = ("Rows", "Columns") if len(axes) > 1 else ("From left to right",)
    note = " ".join(f"{role}: {name}." for role, name in zip(layout, names, strict=False))
    axis_data: list[Json] = [
        {"key": name, "values": values}
        for name, values in zip(design.axis_names, value_labels, strict=True)
    ]
    return _Selection(axis_data, points, cell_indices, note)


def _select_sampled_points(design: ScenarioDesign, summary: pd.DataFrame) -> _Selection:
    """Cells at evenly spaced ranks of the mean donation, on an axis that no scenario shares."""
    order = np.argsort(summary["mean_donation"].to_numpy(), stable=True)
    cell_indices = order[select_evenly(len(order), _MAX_SAMPLED_CELLS)].tolist()
    titles = describe_cells(summary.iloc[cell_indices], design.axis_names, is_sampled=True)
    points: list[dict[str, Json]] = [
        {"title": f"Cell {index}: {title}", "coordinates": [str(index)]}
        for index, title in zip(cell_indices, titles, strict=True)
    ]
    axis: Json = {"key": f"{design.name}.cell", "values": [str(index) for index in cell_indices]}
    sample: dict[str, Json] = {
        name: column.tolist() if is_any_real_numeric_dtype(column) else format_values(column)
        for name, column in summary.iloc[cell_indices][design.axis_names].dropna(axis=1).items()
    }
    note = "Sampled cells, by rising mean donation."
    return _Selection([axis], points, cell_indices, note, sample)


def _read_cells(
    scenario: ScenarioResults, cell_indices: Sequence[int], decimals: Mapping[str, int]
) -> dict[str, Json]:
    """The histograms, trajectory and measures of each cell, by its index."""
    paths = scenario.directory.paths
    donations, aspirations = (
        read_frequencies(paths["histograms.parquet"], state) for state in ("donation", "aspiration")
    )
    trajectories = read_parquet(
        paths["trajectories.parquet"],
        columns=["cell", "step", *_SERIES],
        filters=[("cell", "in", cell_indices)],
    )
    steps, series = trajectories["step"].to_numpy(), trajectories[_SERIES].to_numpy()
    rows_by_cell = trajectories.groupby("cell").indices
    summary = scenario.summary.iloc[sorted(rows_by_cell)]
    measures = {
        column: [
            {"value": value if math.isfinite(value) else None, **entry._asdict()}
            for value, entry in zip(
                summary[column], format_column(summary, column, decimals), strict=True
            )
        ]
        for column in decimals
        if column in summary
    }
    event_steps = {}
    if "events.csv" in paths:
        events = scenario.directory.read_table("events.csv").drop_duplicates(["cell", "step"])
        event_steps = events.groupby("cell")["step"].agg(list).to_dict()
    cells: dict[str, Json] = {}
    for row_index, (cell_index, is_drifting) in enumerate(summary["drifting"].items()):
        rows = rows_by_cell[cell_index]
        cells[str(cell_index)] = {
            "measures": {column: entries[row_index] for column, entries in measures.items()},
            "drifting": is_drifting,
            "donations": _convert_to_thousandths(donations[cell_index]),
            "aspirations": _convert_to_thousandths(aspirations[cell_index]),
            "event_steps": event_steps.get(cell_index, []),
            "steps": steps[rows].tolist(),
            "series": dict(zip(_SERIES, _convert_to_thousandths(series[rows].T), strict=True)),
        }
    return cells


def _build_scenario_data(
    scenario: ScenarioResults, labels: ValueLabels, limit: int, decimals: Mapping[str, int]
) -> Json:
    design, summary = scenario.design, scenario.summary
    axes, points, cell_indices, note, sample = (
        _select_sampled_points(design, summary)
        if design.is_sampled
        else _select_grid_points(design, summary, labels, limit)
    )
    cells = _read_cells(scenario, cell_indices, decimals)
    if len(cells) < len(summary):
        note += f" Showing {len(cells):,} of {len(summary):,} cells."
    return {
        "name": design.name,
        "label": format_name(design.name),
        "note": note,
        "axes": axes,
        "sample": dict(sample),
        "points": [
            point | {"cell": index} for point, index in zip(points, cell_indices, strict=True)
        ],
        "cells": cells,
    }


def _label_axis_values(designs: Sequence[ScenarioDesign]) -> ValueLabels:
    """A label for each value that any grid has, so that scenarios can share one choice."""
    values_by_name: dict[str, set[ParameterValue]] = {}
    for axis in (axis for design in designs if not design.is_sampled for axis in design.axes):
        values_by_name.setdefault(axis.name, set()).update(axis.values)
    return {
        name: dict(zip(sorted(values), format_values(sorted(values)), strict=True))
        for name, values in values_by_name.items()
    }


def _build_colour_scale(measure: Measure, cells: pd.DataFrame, decimal_count: int) -> Json:
    """One scale for all scenarios. It includes zero if the cells differ only by sampling error."""
    values = cells[measure.column]
    low, high = values[np.isfinite(values)].agg(["min", "max"])
    if is_constant(cells, measure.column):
        low, high = min(low, 0), max(high, 0)
    return {
        "column": measure.column,
        "label": measure.label,
        "min": low,
        "max": high,
        "min_text": format_number(low, decimal_count),
        "max_text": format_number(high, decimal_count),
    }


def build_explorer_data(
    scenarios: Sequence[ScenarioResults], measures: Sequence[Measure], decimals: Mapping[str, int]
) -> Json:
    labels = _label_axis_values([scenario.design for scenario in scenarios])
    limit = min(max(_MAX_CELLS_IN_STUDY // len(scenarios), _MIN_CELL_LIMIT), _MAX_CELL_LIMIT)
    cells = pd.concat([scenario.summary for scenario in scenarios])
    return {
        "axes": [
            {
                "key": name,
                "label": format_parameter_label(name),
                "values": list(label_by_value.values()),
                "initial": label_by_value.get(DEFAULTS.get(name, "")),
            }
            for name, label_by_value in labels.items()
        ],
        "measures": [
            _build_colour_scale(measure, cells, decimals[measure.column]) for measure in measures
        ],
        "scenarios": [
            _build_scenario_data(scenario, labels, limit, decimals) for scenario in scenarios
        ],
        "palette": [to_hex(c) for c in colormaps[COLOUR_MAP](np.linspace(0, 1, _PALETTE_SIZE))],
    }
