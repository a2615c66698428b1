"""Figures with ordinary axes for each of a few cells."""

from collections.abc import Iterable

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from altruism.figures.chart import Chart, create_figure
from altruism.figures.labels import describe_sweep, format_cell
from altruism.figures.style import get_figure_width, get_font_size, wrap_text
from altruism.tables.examples import select_example_cells
from altruism.tables.sweep import Sweep

MAX_CELL_PANELS = 12


def select_cells(
    sweep: Sweep, cells: Iterable[int], max_count: int = MAX_CELL_PANELS
) -> dict[int, str]:
    """Up to `max_count` of `cells`, each with the title of its panel."""
    summary = sweep.summary.reset_index(drop=True)
    row_indices = select_example_cells(summary[summary["cell"].isin(cells)], max_count)
    return {int(summary["cell"][index]): format_cell(sweep, index) for index in row_indices}


def create_cell_panels(panel_count: int, aspect: float) -> tuple[Figure, list[Axes]]:
    """`aspect` applies to several panels. A single one is wide, and gets a lower one."""
    max_columns = 2 if panel_count == 4 else 3
    return create_figure(panel_count, max_columns, aspect if panel_count > 1 else 0.65 * aspect)


def describe_cells(sweep: Sweep, shown_count: int) -> str:
    """The end of a caption: how many cells are shown, if not all, and the parameters."""
    cell_count = len(sweep.summary)
    coverage = (
        f"Showing {shown_count} of {cell_count:,} cells. " if shown_count < cell_count else ""
    )
    return coverage + describe_sweep(sweep)


def add_axis_columns(sweep: Sweep, table: pd.DataFrame) -> pd.DataFrame:
    """`table` with each cell's axis values after `cell`."""
    return sweep.summary[["cell", *sweep.axis_names]].merge(table, on="cell")


def build_empty_chart(title: str, reason: str) -> Chart:
    """The figure of a rule that has nothing to draw, and says why."""
    figure, (ax,) = create_figure(aspect=0)
    ax.set_axis_off()
    text = wrap_text(reason, 0.9 * get_figure_width(), get_font_size())
    ax.text(0.5, 0.5, text, ha="center", va="center")
    return Chart(figure, title, reason, pd.DataFrame(columns=["cell"]))
