"""How the mean donation, the mean aspiration and the spread change during a run."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from altruism.arrays import Array
from altruism.figures.chart import (
    Chart,
    add_legend,
    create_figure,
    get_root_figure,
    limit_tick_count,
)
from altruism.figures.facets import AxisValues, Facet, arrange_panels, list_row_indices
from altruism.figures.labels import SHARE_LABEL, format_cell
from altruism.figures.panel_grid import PanelGrid, Scale, create_share_scale, round_up_limit
from altruism.figures.style import ASPIRATION_COLOUR, DONATION_COLOUR, NEUTRAL_COLOUR
from altruism.figures.sweep_charts import TableSource, create_sweep_chart
from altruism.tables.sweep import Sweep

BAND_ALPHA = 0.2
STEP_LABEL = "Step (logarithmic scale)"
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


class Series(NamedTuple):
    """A column of trajectories.parquet, and how to draw it."""

    column: str
    label: str
    colour: str
    line_style: Literal["solid", "dashed", "dotted"]

    @property
    def columns(self) -> list[str]:
        """The mean, and the lower and upper edge of the band."""
        return [self.column, f"{self.column}_q05", f"{self.column}_q95"]


TRAJECTORY_SERIES = (
    Series("mean_donation", "Mean donation", DONATION_COLOUR, "solid"),
    Series("mean_aspiration", "Mean aspiration", ASPIRATION_COLOUR, "dashed"),
    Series("spread", "Standard deviation of donations", NEUTRAL_COLOUR, "dotted"),
)
_VALUE_COLUMNS = [column for series in TRAJECTORY_SERIES for column in series.columns]


def draw_series(ax: Axes, trajectory: pd.DataFrame, series: Series) -> Line2D:
    """Draw one cell's mean against the step, in its band. Returns the legend handle."""
    steps = trajectory["step"].to_numpy()
    mean, low, high = trajectory[series.columns].to_numpy().T
    ax.fill_between(steps, low, high, color=series.colour, alpha=BAND_ALPHA, linewidth=0)
    return ax.plot(
        steps, mean, color=series.colour, linestyle=series.line_style, label=series.label
    )[0]


def _list_step_ticks(last_step: int, max_count: int) -> dict[int, str]:
    """Zero and up to `max_count` powers of ten, ending with the highest."""
    exponents = range(int(math.log10(last_step)), 0, -1)
    selected = exponents[:: max(1, math.ceil(len(exponents) / max_count))]
    powers = {10**k: "10" + str(k).translate(_SUPERSCRIPTS) for k in reversed(selected)}
    return {0: "0"} | (powers or {last_step: str(last_step)})


def _is_short_run(steps: pd.Series) -> bool:
    """Whether every step was recorded, which calls for a linear axis."""
    return bool(steps.nunique() > steps.max())


def set_step_scale(ax: Axes, steps: pd.Series, *, is_linear: bool = False) -> None:
    """Make the x axis linear, or logarithmic in step + 1 so that it includes step 0."""
    last_step = steps.max()
    if is_linear or _is_short_run(steps):
        ax.set(xlim=(0, last_step), xlabel="Step")
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.locator_params(axis="x", integer=True)
        limit_tick_count(ax, f"{last_step:,}")
        return
    ax.set_xscale("function", functions=(np.log1p, np.expm1))
    ticks = _list_step_ticks(last_step, max_count=9)
    ax.set_xticks(list(ticks), list(ticks.values()))
    ax.set(xlim=(0, last_step), xlabel=STEP_LABEL)


def _create_step_scale(steps: pd.Series, max_tick_count: int) -> tuple[Scale, Array]:
    """The x axis of a grid of panels, and the position of each of `steps` on it."""
    last_step = steps.max()
    if _is_short_run(steps):
        values = MaxNLocator(max_tick_count, steps=[1, 2, 5], integer=True).tick_values(
            0, last_step
        )
        ticks = {step / last_step: f"{step:,.0f}" for step in values if step <= last_step}
        return Scale("Step", ticks), steps.to_numpy() / last_step
    labels, length = _list_step_ticks(last_step, max_tick_count), math.log1p(last_step)
    ticks = {math.log1p(step) / length: label for step, label in labels.items()}
    return Scale(STEP_LABEL, ticks), np.log1p(steps.to_numpy()) / length


def build_trajectory_chart(
    sweep: Sweep, source: TableSource, panels: int | AxisValues, ax: Axes | None = None
) -> Chart:
    """A panel for each cell that `panels` selects. A single panel is drawn on `ax`, if given."""
    facets = arrange_panels(sweep, panels)
    shown = sweep.summary.iloc[row_indices := list_row_indices(facets)]
    trajectories = source.read_table("trajectories.parquet", cell=shown["cell"])
    data = shown[["cell"]].merge(trajectories[["cell", "step", *_VALUE_COLUMNS]], on="cell")
    # The tables of version 0.2 have no `second_half_change`, and their `drifting` tests `drift`.
    is_second_half = "second_half_change" in shown
    changes = shown["second_half_change" if is_second_half else "drift"]
    notes = {
        index: [f"change = {change:z.4f}{'*' * is_drifting}".replace("-", "−")]
        for index, change, is_drifting in zip(row_indices, changes, shown["drifting"], strict=True)
    }
    if len(shown) == 1:
        is_new_figure, ax = ax is None, ax or create_figure()[1][0]
        handles = [draw_series(ax, data, series) for series in TRAJECTORY_SERIES]
        if is_new_figure:
            add_legend(get_root_figure(ax), handles)
        set_step_scale(ax, data["step"])
        parts = [format_cell(sweep, row_indices[0]), *notes[row_indices[0]]]
        ax.set(title=", ".join(filter(None, parts)), ylabel=SHARE_LABEL, ylim=(0, None))
        figure, has_notes = get_root_figure(ax), True
    else:
        figure, has_notes = _draw_grid(sweep, facets, data, notes)
    caption = "Means over replicates, in bands that contain 90% of the runs."
    if has_notes:
        period = "second half of a run" if is_second_half else "last window"
        caption += f" The change is that of the mean donation over the {period}."
    if has_notes and shown["drifting"].any():
        caption += (
            " An asterisk marks a cell that passed the slope test, yet changed significantly."
        )
    data = data.round(dict.fromkeys(_VALUE_COLUMNS, 6))
    return create_sweep_chart(sweep, figure, "Trajectories", [caption], data)


def _draw_grid(
    sweep: Sweep, facets: Sequence[Facet], data: pd.DataFrame, notes: dict[int, list[str]]
) -> tuple[Figure, bool]:
    """The figure, and whether it has room for `notes`."""
    upper_limit = round_up_limit(data[_VALUE_COLUMNS].to_numpy().max())
    x, xs = _create_step_scale(data["step"], 2 if facets[0].cells.shape[1] > 3 else 5)
    grid = PanelGrid(facets, x, create_share_scale(SHARE_LABEL, upper_limit), notes)
    rows_by_cell, cells = data.groupby("cell").indices, sweep.summary["cell"].to_numpy()
    handles = []
    for series in TRAJECTORY_SERIES:
        values = data[series.columns].to_numpy() / upper_limit
        lines, bands = [], []
        for panel in grid.panels:
            rows = rows_by_cell[cells[panel.row_index]]
            mean, low, high = (panel.transform_points(xs[rows], ys) for ys in values[rows].T)
            lines.append(mean)
            bands.append(np.concatenate([low, high[::-1]]))
        colour, line_style = series.colour, series.line_style
        for collection in (
            PolyCollection(bands, facecolors=colour, linewidths=0, alpha=BAND_ALPHA),
            LineCollection(lines, colors=colour, linestyles=line_style, zorder=4),
        ):
            collection.set_label(series.label)
            grid.ax.add_collection(collection, autolim=False)
        handles.append(Line2D([], [], color=colour, linestyle=line_style, label=series.label))
    add_legend(grid.figure, handles)
    return grid.figure, grid.has_notes
