"""A sweep: the tables of one scenario, and the parameters that vary between its cells."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from altruism.config.designs import Axis, ScenarioDesign, is_logarithmic
from altruism.errors import AltruismError
from altruism.parameters import NETWORK_PARAMETERS, ParameterValue
from altruism.store.tables import read_csv, read_parquet

Selection = ParameterValue | Iterable[ParameterValue]

SWEEP_TABLES = ("replicates", "histograms", "trajectories")  # those in Parquet files


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """The workflow's tables for one scenario. docs/outputs.md defines their columns.

    Attributes:
        name: The scenario's name.
        axes: The parameters that vary, with their values. A sampled axis lists no values.
        design: How the scenario's cells were chosen, before any `select`.
        summary: A row for each cell.
        replicates: A row for each cell and replicate.
        histograms: A row for each cell and bin.
        trajectories: A row for each cell and recorded step.
        sensitivity: The Sobol indices, if the design is `sensitivity`.
        distances: A row for each dataset, treatment and cell, if `run_sweep` was given `datasets`.
    """

    name: str
    axes: tuple[Axis, ...]
    design: ScenarioDesign
    summary: pd.DataFrame
    replicates: pd.DataFrame = field(default_factory=pd.DataFrame)
    histograms: pd.DataFrame = field(default_factory=pd.DataFrame)
    trajectories: pd.DataFrame = field(default_factory=pd.DataFrame)
    sensitivity: pd.DataFrame | None = None
    distances: pd.DataFrame | None = None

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
            distances=None if self.distances is None else filter_rows(self.distances),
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


def create_sweep(design: ScenarioDesign, summary: pd.DataFrame, **tables: pd.DataFrame) -> Sweep:
    """A sweep of `summary`, and of those of its other `tables` that the caller needs."""
    return Sweep(design.name, _update_axes(design.axes, summary), design, summary, **tables)


def read_sweep(directory: Path) -> Sweep:
    """The sweep in a scenario's `directory`."""
    summary = read_csv(directory / "summary.csv")
    tables = {name: read_parquet(directory / f"{name}.parquet") for name in SWEEP_TABLES}
    if (directory / "sensitivity.csv").exists():
        tables["sensitivity"] = read_csv(directory / "sensitivity.csv")
    if (directory / "design.json").exists():
        design = ScenarioDesign.from_json((directory / "design.json").read_bytes())
    else:
        design = recover_design(directory.name, summary)
    return create_sweep(design, summary, **tables)


def recover_design(name: str, summary: pd.DataFrame) -> ScenarioDesign:
    """The migration of tables from versions 0.1 and 0.2, which stored no design."""
    columns = list_parameter_columns(summary)
    if (
        "edge_list_path" in columns
        and summary.groupby("edge_list_path")["agents"].nunique().max() == 1
    ):
        columns.remove("agents")  # An edge list sets it.
    values = {column: _list_axis_values(summary, column) for column in columns}
    values = {column: distinct for column, distinct in values.items() if len(distinct) > 1}
    if not values:
        return ScenarioDesign(name, "grid", ())
    # A grid's rows are sorted by its first axis. It lacks only the points that differ in an
    # ignored parameter, and a sample is far sparser.
    first_column = next(iter(values))
    is_sorted = (
        np.diff(pd.Index(values[first_column]).get_indexer(summary[first_column])) >= 0
    ).all()
    if is_sorted and math.prod(map(len, values.values())) <= 10 * len(summary):
        return ScenarioDesign(
            name, "grid", tuple(Axis(k, v, is_logarithmic(v)) for k, v in values.items())
        )
    return ScenarioDesign(
        name, "sample", tuple(Axis(k, (), _is_log_uniform(summary[k])) for k in values)
    )


def _is_log_uniform(column: pd.Series) -> bool:
    """Whether a sample spans a decade, with its median nearer the geometric midpoint."""
    if not pd.api.types.is_numeric_dtype(column) or column.min() <= 0:
        return False
    low, median, high = column.quantile([0, 0.5, 1])
    return bool(high >= 10 * low and median < (math.sqrt(low * high) + (low + high) / 2) / 2)
