"""A sweep: the tables of one scenario, and the parameters that vary between its cells."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from altruism.config.designs import Axis, is_logarithmic
from altruism.errors import AltruismError
from altruism.parameters import NETWORK_PARAMETERS, ParameterValue
from altruism.store.tables import read_csv, read_parquet

Selection = ParameterValue | Iterable[ParameterValue]

# A grid lacks the points that differ only in an ignored parameter. A sample is far sparser.
_MAX_GRID_POINTS_PER_CELL = 10


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """The workflow's tables for one scenario. docs/outputs.md defines their columns.

    Attributes:
        name: The scenario's name.
        axes: The parameters that vary, with their values. A sampled axis lists no values.
        summary: A row for each cell.
        replicates: A row for each cell and replicate.
        histograms: A row for each cell and bin.
        trajectories: A row for each cell and recorded step.
        sensitivity: The Sobol indices, if the design is `sensitivity`.
    """

    name: str
    axes: tuple[Axis, ...]
    summary: pd.DataFrame
    replicates: pd.DataFrame
    histograms: pd.DataFrame
    trajectories: pd.DataFrame
    sensitivity: pd.DataFrame | None = None

    def __repr__(self) -> str:
        return f"Sweep({self.name!r}, axes={self.axis_names}, cell_count={len(self.summary)})"

    @property
    def axis_names(self) -> list[str]:
        return [axis.name for axis in self.axes]

    @property
    def is_sampled(self) -> bool:
        """Whether the cells were drawn from ranges, and so form no grid."""
        return any(not axis.values for axis in self.axes)

    def select(self, **values: Selection) -> Self:
        """The cells that have the given value, or one of the given values, of each parameter.

        Example: `sweep.select(learning_rate=0.5, habituation=[0.2, 0.4])`.
        """
        parameter_names = list_parameter_columns(self.summary)
        for name, selection in values.items():
            if name not in parameter_names:
                raise AltruismError(
                    f"Unknown parameter {name!r}. This sweep varies: "
                    f"{', '.join(self.axis_names) or 'nothing'}."
                )
            for value in list_values(selection):
                if not match_values(self.summary[name], value).any():
                    available = ", ".join(map(str, self.summary[name].unique()[:30]))
                    raise AltruismError(f"No cell has {name} = {value}. Values: {available}.")

        def filter_rows(table: pd.DataFrame) -> pd.DataFrame:
            for name, selection in values.items() if len(table) else ():
                table = table[
                    match_values(table[name], selection) | find_ignoring_rows(table, name)
                ]
            return table.reset_index(drop=True)

        summary = filter_rows(self.summary)
        if summary.empty:
            raise AltruismError(f"No cell has all of {values}. Select fewer parameters.")
        return replace(
            self,
            axes=_update_axes(self.axes, summary),
            summary=summary,
            replicates=filter_rows(self.replicates),
            histograms=filter_rows(self.histograms),
            trajectories=filter_rows(self.trajectories),
            sensitivity=None,
        )


def list_values(selection: Selection) -> list[ParameterValue]:
    return [selection] if isinstance(selection, str) else np.ravel(selection).tolist()  # type: ignore[arg-type]


def match_values(column: pd.Series, selection: Selection) -> pd.Series:
    """A mask of the rows that equal a selected value, up to floating-point rounding."""
    values = list_values(selection)
    mask = column.isin(values) | (column.isna() & pd.isna(values).any())
    if pd.api.types.is_float_dtype(column):
        for value in values:
            if not isinstance(value, str):
                mask |= np.isclose(column, value, rtol=1e-14, atol=0)
    return mask


def list_parameter_columns(table: pd.DataFrame) -> list[str]:
    """The parameters of a table: its columns after `cell` and before the agent counts."""
    columns = list(table.columns)
    end = columns.index("learners") if "learners" in columns else len(columns)
    return columns[columns.index("cell") + 1 : end]


def find_ignoring_rows(table: pd.DataFrame, name: str) -> pd.Series:
    """A mask of the rows whose cell ignores parameter `name`, and so stands for all its values."""
    mask = pd.Series(False, index=table.index)
    networks = [network for network, names in NETWORK_PARAMETERS.items() if name in names]
    if networks and "network" in table:
        mask |= ~table["network"].isin(networks)
    if pd.api.types.is_numeric_dtype(table[name]):
        mask |= table[name].isna()  # A parameter of another cell's rule file.
    return mask


def _list_axis_values(summary: pd.DataFrame, name: str) -> tuple[ParameterValue, ...]:
    """Numbers in ascending order, and text in the order of the rows."""
    column = summary.loc[~find_ignoring_rows(summary, name), name]
    is_numeric = pd.api.types.is_numeric_dtype(column)
    return tuple((column.sort_values() if is_numeric else column).drop_duplicates().tolist())


def _update_axes(axes: Iterable[Axis], summary: pd.DataFrame) -> tuple[Axis, ...]:
    """`axes` with the values that occur in `summary`, without those that no longer vary."""
    return tuple(
        axis._replace(values=_list_axis_values(summary, axis.name) if axis.values else ())
        for axis in axes
        if axis.name in summary and len(_list_axis_values(summary, axis.name)) > 1
    )


def infer_axes(summary: pd.DataFrame) -> tuple[Axis, ...]:
    """The axes of a summary table, whose rows are in the order that the workflow wrote them."""
    parameters = summary[list_parameter_columns(summary)]
    varying = parameters.loc[:, parameters.nunique(dropna=False) > 1]
    if "edge_list_path" in varying and "agents" in varying:
        agent_counts = varying.groupby("edge_list_path", dropna=False)["agents"].nunique()
        if agent_counts.max() == 1:  # An edge list sets `agents`.
            varying = varying.drop(columns="agents")
    values = {name: _list_axis_values(summary, name) for name in varying}
    values = {name: axis_values for name, axis_values in values.items() if len(axis_values) > 1}
    if not values:
        return ()
    first_name = next(iter(values))
    first_indices = pd.Index(values[first_name]).get_indexer(varying[first_name])
    point_count = math.prod(map(len, values.values()))
    is_grid = (np.diff(first_indices) >= 0).all() and (
        point_count <= _MAX_GRID_POINTS_PER_CELL * len(summary)
    )
    return tuple(
        Axis(name, axis_values, is_logarithmic(axis_values))
        if is_grid
        else Axis(name, (), _is_log_uniform(varying[name]))
        for name, axis_values in values.items()
    )


def _is_log_uniform(column: pd.Series) -> bool:
    """Whether a sample spans a decade, with its median nearer the geometric midpoint."""
    if not pd.api.types.is_numeric_dtype(column) or column.min() <= 0:
        return False
    low, median, high = column.quantile([0, 0.5, 1])
    return bool(high >= 10 * low and median < (math.sqrt(low * high) + (low + high) / 2) / 2)


def create_sweep(
    name: str,
    summary: pd.DataFrame,
    replicates: pd.DataFrame,
    histograms: pd.DataFrame,
    trajectories: pd.DataFrame,
    axes: Sequence[Axis] | None = None,
) -> Sweep:
    """A sweep of the given tables. Without `axes`, they are inferred from `summary`."""
    axes = infer_axes(summary) if axes is None else _update_axes(axes, summary)
    return Sweep(name, axes, summary, replicates, histograms, trajectories)


def read_sweep(
    name: str,
    summary_path: Path,
    replicates_path: Path | None = None,
    histograms_path: Path | None = None,
    trajectories_path: Path | None = None,
    axes: Sequence[Axis] | None = None,
) -> Sweep:
    """A sweep from the workflow's files. A table whose path is omitted is empty."""
    replicates, histograms, trajectories = (
        read_parquet(path) if path else pd.DataFrame()
        for path in (replicates_path, histograms_path, trajectories_path)
    )
    return create_sweep(name, read_csv(summary_path), replicates, histograms, trajectories, axes)
