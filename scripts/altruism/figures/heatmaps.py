"""Drawing one heat map: its squares, tick labels, printed values and colour bar."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import QuadMesh
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from altruism.arrays import Array
from altruism.config.designs import Axis
from altruism.figures.chart import (
    LINE_SPACING,
    MAX_CATEGORY_WIDTH,
    set_category_ticks,
    wrap_vertical_label,
)
from altruism.figures.facets import NO_CELL, Facet
from altruism.figures.labels import (
    format_parameter_label,
    format_values,
)
from altruism.figures.style import (
    get_colour_map,
    get_font_size,
    get_small_font_size,
    measure_text_width,
    wrap_text,
)

MAX_VECTOR_ELEMENTS = 2500  # More points or squares than this are rasterized in PDF and SVG.
_MAX_ANNOTATED_CELLS = 400


def draw_heatmap(ax: Axes, facet: Facet, values: Array, norm: Normalize, width: float) -> QuadMesh:
    """Draw `values`, indexed by summary row, on axes that will be about `width` points wide."""
    assert facet.rows and facet.columns
    matrix = np.ma.masked_invalid(np.where(facet.cells == NO_CELL, np.nan, values[facet.cells]))
    mesh = ax.pcolormesh(
        matrix, cmap=get_colour_map(), norm=norm, rasterized=matrix.size > MAX_VECTOR_ELEMENTS
    )
    ax.set_ylim(len(matrix), 0)  # The first row is at the top, as in the paper's Figure 2.
    _set_heatmap_ticks(ax, facet.rows, facet.columns, width)
    ax.set_xlabel(format_parameter_label(facet.columns.name))
    ax.set_ylabel(format_parameter_label(facet.rows.name))
    ax.spines[:].set_visible(False)
    ax.grid(False)
    return mesh


def _is_text(axis: Axis) -> bool:
    return any(isinstance(value, str | bool) for value in axis.values)


def _format_row_labels(rows: Axis) -> list[str]:
    font_size = get_font_size("ytick.labelsize")
    max_width = MAX_CATEGORY_WIDTH * font_size
    return [wrap_text(label, max_width, font_size) for label in format_values(rows.values)]


def _thin_labels(labels: list[str], label_size: float, length: float) -> tuple[Array, list[str]]:
    """The positions and the labels that fit along an axis of `length` points."""
    stride = math.ceil(label_size * len(labels) / length)
    if stride > 1:  # Prefer a stride that also labels the last value.
        divisors = (k for k in range(stride, 2 * stride) if (len(labels) - 1) % k == 0)
        stride = next(divisors, stride)
    return np.arange(0, len(labels), stride) + 0.5, labels[::stride]


def _set_heatmap_ticks(ax: Axes, rows: Axis, columns: Axis, width: float) -> None:
    labels = _format_row_labels(rows)
    line_height = LINE_SPACING * get_font_size("ytick.labelsize")
    if _is_text(rows):
        ax.set_yticks(np.arange(len(labels)) + 0.5, labels)
    else:
        ax.set_yticks(*_thin_labels(labels, line_height, 0.6 * width))
    labels = format_values(columns.values)
    if _is_text(columns):
        positions = [index + 0.5 for index in range(len(labels))]
        set_category_ticks(ax, positions, labels, width / len(labels))
    else:
        label_width = measure_text_width(max(labels, key=len), get_font_size("xtick.labelsize"))
        ax.set_xticks(*_thin_labels(labels, label_width + 3, width))


def measure_row_label_excess(rows: Axis) -> float:
    """By how many points the row labels exceed the margin that a panel has for numbers."""
    font_size = get_font_size("ytick.labelsize")
    return max(
        0, measure_text_width("\n".join(_format_row_labels(rows)[:50]), font_size) - 2 * font_size
    )


def annotate_cells(ax: Axes, mesh: QuadMesh, width: float) -> None:
    """Print each cell's value on it, if the values fit."""
    matrix = np.ma.asarray(mesh.get_array())
    if matrix.size > _MAX_ANNOTATED_CELLS or not matrix.count():
        return
    magnitude = max(map(abs, mesh.get_clim()))
    decimals = min(max(1 - math.floor(math.log10(magnitude)), 0), 12)
    labels = {
        position: f"{value:z.{max(decimals, 2 * (magnitude < 10))}f}".replace("-", "−")
        for position, value in np.ma.ndenumerate(matrix)
    }
    font_size = get_small_font_size()
    row_count, column_count = matrix.shape
    label_width = measure_text_width(max(labels.values(), key=len), font_size)
    if column_count * (label_width + 1) > width or row_count * font_size > 0.55 * width:
        return
    luminance = mesh.to_rgba(matrix)[..., :3] @ [0.299, 0.587, 0.114]
    for (row, column), label in labels.items():
        ax.text(
            column + 0.5,
            row + 0.5,
            label,
            color="white" if luminance[row, column] < 0.5 else "black",
            size=font_size,
            ha="center",
            va="center",
            in_layout=False,
        )


def add_colour_bar(
    mappable: ScalarMappable, axes: Sequence[Axes], label: str, extend: str = "neither"
) -> None:
    """Add one colour bar to the right of `axes`, at most about one panel high."""
    grid = axes[0].get_gridspec()
    row_count = grid.nrows if grid and len(axes) > 1 else 1
    shrink = min(1, 1.5 / row_count)
    colour_bar = axes[0].figure.colorbar(
        mappable,
        ax=list(axes),
        label=wrap_vertical_label(axes[0], label),
        extend=extend,
        pad=0.02,
        aspect=25,
        shrink=shrink,
        anchor=(0, 1),
        panchor=False,
    )
    colour_bar.locator = MaxNLocator(6, steps=[1, 2, 5, 10])  # The same before and after layout.
    colour_bar.outline.set_visible(False)
