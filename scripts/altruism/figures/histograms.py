"""Histograms of final aspirations and donations: the paper's Figure 2, and single panels."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.container import BarContainer
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from altruism.arrays import Array
from altruism.figures.chart import Chart, add_legend, create_figure, get_root_figure
from altruism.figures.facets import (
    AxisValues,
    Facet,
    arrange_facets,
    arrange_panels,
    list_row_indices,
)
from altruism.figures.labels import SHARE_LABEL, format_cell
from altruism.figures.panel_grid import PanelGrid, create_share_scale, round_up_limit
from altruism.figures.style import ASPIRATION_COLOUR, DATA_COLOUR, DONATION_COLOUR
from altruism.figures.sweep_charts import TableSource, create_sweep_chart
from altruism.tables.sweep import Sweep

_BAR_WIDTH = 0.45  # As a fraction of a bin, like the offsets below.
# Column: (legend label, colour, offset of the bar's left edge).
_SERIES = frozendict(
    aspiration_frequency=("Aspirations", ASPIRATION_COLOUR, 0.05),
    donation_frequency=("Donations", DONATION_COLOUR, 0.5),
)
# The limits of `histograms_all`.
_MAX_VALUES_PER_AXIS = 21
_MAX_GRID_CELLS = 625
_MAX_SAMPLED_CELLS = 64
NOTE_DEFINITIONS = (
    "𝑑 is the mean donation, and 𝐺 the Gini coefficient of the ten bin frequencies of the "
    "donations (0.9 when all lie in one bin)."
)


def format_notes(mean_donation: float, gini_bins: float, digits: int = 2) -> list[str]:
    return [f"𝑑 = {mean_donation:.{digits}f}", f"𝐺 = {gini_bins:.{digits}f}"]


def draw_histogram(ax: Axes, histogram: pd.DataFrame) -> list[BarContainer]:
    """Draw aspirations beside donations, from a row for each bin. Returns the legend handles."""
    bin_width = 1 / len(histogram)
    handles = [
        ax.bar(
            histogram["bin_start"] + offset * bin_width,
            histogram[column],
            _BAR_WIDTH * bin_width,
            align="edge",
            color=colour,
            linewidth=0,
            label=label,
        )
        for column, (label, colour, offset) in _SERIES.items()
    ]
    ax.set(xlim=(0, 1), xlabel=SHARE_LABEL, ylabel="Frequency")
    return handles


def draw_model_over_data(
    ax: Axes, data: Array, model: Array, fixed: Array | None = None
) -> list[BarContainer]:
    """Draw the model's frequencies over a dataset's. Returns the legend handles.

    `fixed` is the part of `model` that is due to agents who do not learn.
    """
    bin_width = 1 / len(data)
    centres = (np.arange(len(data)) + 0.5) * bin_width
    model_width = _BAR_WIDTH * bin_width
    handles = [
        ax.bar(centres, data, 0.94 * bin_width, color=DATA_COLOUR, label="Laboratory"),
        ax.bar(centres, model, model_width, color=DONATION_COLOUR, label="Model"),
    ]
    if fixed is not None and fixed.any():
        handles.append(
            ax.bar(
                centres,
                fixed,
                model_width,
                color="white",
                edgecolor=DONATION_COLOUR,
                hatch="/////",
                label="of which fixed agents",
            )
        )
    ax.set(xlim=(0, 1), xlabel="Donation (share of endowment)", ylabel="Frequency")
    return handles


def build_histogram_chart(
    sweep: Sweep, source: TableSource, panels: int | AxisValues, ax: Axes | None = None
) -> Chart:
    """A panel for each cell that `panels` selects. A single panel is drawn on `ax`, if given."""
    return _build_chart(sweep, source, arrange_panels(sweep, panels), ax)


def build_complete_histogram_chart(
    sweep: Sweep, source: TableSource, panels: int | AxisValues
) -> Chart | None:
    """A panel for as many cells as fit, or None if `panels` selects every cell already."""
    if len(list_row_indices(arrange_panels(sweep, panels))) == len(sweep.summary):
        return None
    max_cells = _MAX_SAMPLED_CELLS if sweep.is_sampled else _MAX_GRID_CELLS
    return _build_chart(sweep, source, arrange_facets(sweep, _MAX_VALUES_PER_AXIS, max_cells))


def _build_chart(
    sweep: Sweep, source: TableSource, facets: Sequence[Facet], ax: Axes | None = None
) -> Chart:
    shown = sweep.summary.iloc[row_indices := list_row_indices(facets)]
    histograms = source.read_table("histograms.parquet", cell=shown["cell"])
    data = shown[["cell", "mean_donation", "gini_bins"]].merge(
        histograms[["cell", "bin_start", "bin_end", *_SERIES]], on="cell"
    )
    notes = {
        index: format_notes(row.mean_donation, row.gini_bins)
        for index, row in zip(row_indices, shown.itertuples(), strict=True)
    }
    if len(shown) == 1:
        is_new_figure, ax = ax is None, ax or create_figure()[1][0]
        handles = draw_histogram(ax, data)
        if is_new_figure:
            add_legend(get_root_figure(ax), handles)
        parts = [format_cell(sweep, row_indices[0]), *notes[row_indices[0]]]
        ax.set_title(", ".join(filter(None, parts)))
        figure, has_notes = get_root_figure(ax), True
    else:
        figure, has_notes = _draw_grid(sweep, facets, data, notes)
    is_paper_grid = sweep.axis_names[:2] == ["learning_rate", "habituation"] and facets[0].rows
    sentences = [
        "Final distributions of aspirations (left bar of each bin) and donations (right bar), "
        "averaged over replicates"
        f"{', as in Figure 2 of Pereda et al. (2017)' if is_paper_grid else ''}."
    ]
    if has_notes:
        sentences.append(NOTE_DEFINITIONS)
    data = data.round(dict.fromkeys(["mean_donation", "gini_bins", *_SERIES], 6))
    return create_sweep_chart(sweep, figure, "Aspirations and donations", sentences, data)


def _draw_grid(
    sweep: Sweep, facets: Sequence[Facet], data: pd.DataFrame, notes: dict[int, list[str]]
) -> tuple[Figure, bool]:
    """The figure, and whether it has room for `notes`."""
    upper_limit = round_up_limit(data[list(_SERIES)].to_numpy().max())
    x, y = create_share_scale(SHARE_LABEL, 1), create_share_scale("Frequency", upper_limit)
    grid = PanelGrid(facets, x, y, notes)
    rows_by_cell, cells = data.groupby("cell").indices, sweep.summary["cell"].to_numpy()
    bin_count = len(data) // len(rows_by_cell)
    handles = []
    for column, (label, colour, offset) in _SERIES.items():
        # Each panel's bars are one polygon, which returns to the baseline between them.
        corners = offset + np.array([0, 0, _BAR_WIDTH, _BAR_WIDTH])
        xs = np.add.outer(np.arange(bin_count), corners).ravel() / bin_count
        heights = np.outer(data[column] / upper_limit, [0, 1, 1, 0])
        polygons = [
            panel.transform_points(xs, heights[rows_by_cell[cells[panel.row_index]]].ravel())
            for panel in grid.panels
        ]
        bars = PolyCollection(polygons, facecolors=colour, linewidths=0, label=label, snap=False)
        grid.ax.add_collection(bars, autolim=False)
        handles.append(Patch(color=colour, label=label))
    add_legend(grid.figure, handles)
    return grid.figure, grid.has_notes
