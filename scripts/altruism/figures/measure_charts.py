"""One measure over a sweep's axes: a line for one axis, a heat map for two, several for more."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import QuadMesh
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from altruism.arrays import Array
from altruism.config.designs import Axis
from altruism.errors import AltruismError
from altruism.figures.chart import (
    LINE_SPACING,
    MAX_CATEGORY_WIDTH,
    Chart,
    Size,
    add_panel_letters,
    create_figure,
    fit_to_panel,
    get_root_figure,
    hide_inner_y_labels,
    limit_tick_count,
    set_category_ticks,
    set_log_scale,
    set_vertical_label,
)
from altruism.figures.facets import NO_CELL, Facet, arrange_facets, list_row_indices
from altruism.figures.labels import format_axis_label, format_values
from altruism.figures.style import (
    DONATION_COLOUR,
    get_colour_map,
    get_font_size,
    get_small_font_size,
    measure_text_width,
    wrap_text,
)
from altruism.figures.sweep_charts import TableSource, create_sweep_chart
from altruism.figures.user_axes import add_categories
from altruism.measures import Measure, get_measure
from altruism.tables.sweep import Sweep

MAX_VECTOR_ELEMENTS = 2500  # More points or squares than this are rasterized in PDF and SVG.
_MAX_ANNOTATED_CELLS = 400
_PER_RUN_EXPLANATION = (
    " Runs that settle in different bins lower the first measure even if no run is heterogeneous; "
    "the second is computed for each run and then averaged."
)


def is_grid(sweep: Sweep) -> bool:
    """Whether a measure of `sweep` is drawn as a heat map."""
    return len(sweep.axes) >= 2 and not sweep.is_sampled


def is_constant(table: pd.DataFrame, column: str) -> bool:
    """Whether several cells have no value, or differ by no more than sampling error.

    Their intervals then share a value. Among many cells some miss it by chance, so a spread of
    two intervals' widths also counts, if it is under a tenth of the values.
    """
    columns = table.reindex(columns=[column, f"{column}_low", f"{column}_high"]).astype(float)
    values, low, high = (series for _, series in columns.items())
    sampling_error = 2 * np.nan_to_num((high - low).median())
    tolerance = min(sampling_error, 0.1 * values.abs().max())
    has_common_value = low.max() <= high.min()
    return len(table) > 1 and (has_common_value or not values.max() - values.min() > tolerance)


def compute_limits(values: Array, measure: Measure) -> tuple[float, float]:
    """A range that contains `values`. With an `upper_limit`, scenarios share it where possible."""
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    if measure.upper_limit is not None:
        return min(low, 0), max(high, measure.upper_limit)
    padding = 0.05 * (abs(high) or 1) if math.isclose(low, high) else 0
    return low - padding, high + padding


def draw_against_axis(ax: Axes, axis: Axis | None, table: pd.DataFrame, measure: Measure) -> Line2D:
    """Draw a line with its interval along a numeric axis, and points for any other design."""
    y = table[measure.column].to_numpy(float)
    low, high = (
        table.get(f"{measure.column}_{end}", table[measure.column]).to_numpy(float)
        for end in ("low", "high")
    )
    column = table[axis.name] if axis else pd.Series([""] * len(table))
    is_numeric = pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)
    values = [] if is_numeric else column.fillna("").tolist()
    categories = add_categories(ax, values)
    x = column.to_numpy() if is_numeric else np.array([categories.index(v) for v in values])
    if axis and not axis.values:
        (points,) = ax.plot(x, y, "o", color=DONATION_COLOUR, ms=3, mew=0, alpha=0.5)
        points.set_rasterized(len(y) > MAX_VECTOR_ELEMENTS)
    elif is_numeric:
        ax.fill_between(x, low, high, color=DONATION_COLOUR, alpha=0.25, linewidth=0)
        (points,) = ax.plot(x, y, "o-", color=DONATION_COLOUR, ms=3 if len(y) < 60 else 0)
    else:
        errors = np.abs([y - low, high - y])
        points = ax.errorbar(x, y, errors, fmt="o", color=DONATION_COLOUR, ms=4, capsize=3)[0]
    if not is_numeric:
        labels = format_values(categories) if axis or len(categories) > 1 else [""]
        set_category_ticks(ax, labels)
        ax.set_xlim(-0.5, len(labels) - 0.5)
    elif axis and axis.log:
        set_log_scale(ax)
    else:
        ax.locator_params(axis="x", steps=[1, 2, 5, 10])
        limit_tick_count(ax, "0.002")
    ax.set_xlabel(format_axis_label(axis.name, table) if axis else "")
    set_vertical_label(ax, ax.set_ylabel, measure.label)
    if measure.upper_limit is None:
        ax.yaxis.set_major_formatter("{x:zg}")  # A shared factor would overlap the title.
    else:
        bottom, top = compute_limits(np.concatenate([y, low, high]), measure)
        ax.set_ylim(bottom - 0.02 * top, 1.02 * top)
    return points


def list_measure_panels(sweep: Sweep) -> list[Facet] | list[Axis | None]:
    """What each panel of a measure's figure shows: a facet of a grid, or else one axis."""
    if is_grid(sweep):
        cell_count = math.prod(len(axis.values) for axis in sweep.axes)
        return arrange_facets(sweep, per_axis=cell_count, max_cells=cell_count)
    axes: list[Axis | None] = [*sweep.axes] or [None]
    return axes


def build_measure_chart(
    sweep: Sweep, _source: TableSource, column: str, ax: Axes | None = None
) -> Chart:
    """The summary's `column` over the axes. A single panel is drawn on `ax`, if given."""
    measure, summary = get_measure(column), sweep.summary
    if column not in summary:
        raise AltruismError(f"Scenario {sweep.name} has no measure {column} in summary.csv.")
    measures, caption = [measure], measure.description
    if column == "gini_bins" and ax is None:
        measures.append(get_measure("gini_bins_per_run"))
        caption += f" Beside it is the same coefficient per run.{_PER_RUN_EXPLANATION}"
    elif measure.upper_limit is None and is_constant(summary, column) and summary[column].any():
        # The range of the values would magnify sampling error to the whole scale.
        measures = [measure._replace(upper_limit=max(1.5 * summary[column].max(), 0))]
        caption += " The cells differ by no more than sampling error, so the scale starts at zero."
    panels = list_measure_panels(sweep)
    panel_count, max_columns = len(panels) * len(measures), 2 if len(measures) == 2 else 3
    if is_grid(sweep):
        facets = [panel for panel in panels if isinstance(panel, Facet)]
        row_count, column_count = facets[0].cells.shape
        aspect = 0.95 * max(0.6, min(row_count / column_count, 1))
        axes = [ax] if ax else create_figure(panel_count, max_columns, aspect)[1]
        _draw_heatmaps(axes, facets, summary, measures)
        if summary[column].isna().any() or any((f.cells == NO_CELL).any() for f in facets):
            caption += " Blank squares have no value."
        summary = summary.iloc[sorted(list_row_indices(facets))]
    else:
        axes = [ax] if ax else create_figure(panel_count, max_columns)[1]
        for index, panel in enumerate(axes):
            panel_index, measure_index = divmod(index, len(measures))
            axis = sweep.axes[panel_index] if sweep.axes else None
            draw_against_axis(panel, axis, summary, measures[measure_index])
        if sweep.is_sampled:
            caption += " Each point is a sampled cell."
        elif f"{column}_low" in summary and summary[f"{column}_low"].notna().any():
            caption += " Bands or error bars are 95% confidence intervals."
    if ax is None:
        add_panel_letters(axes)
    value_columns = [m.column + suffix for m in measures for suffix in ("", "_low", "_high")]
    data = summary.filter(dict.fromkeys(["cell", *value_columns]))
    return create_sweep_chart(sweep, get_root_figure(axes[0]), measure.label, [caption], data)


def _draw_heatmaps(
    axes: Sequence[Axes], facets: Sequence[Facet], summary: pd.DataFrame, measures: list[Measure]
) -> None:
    """Draw each measure for each facet, with one colour scale."""
    values = summary[[measure.column for measure in measures]].to_numpy(float)
    norm = Normalize(*compute_limits(values, measures[0]))
    for index, ax in enumerate(axes):
        facet_index, measure_index = divmod(index, len(measures))
        facet = facets[facet_index]
        mesh = draw_heatmap(ax, facet, values[:, measure_index], norm)
        _annotate_cells(ax, mesh)
        subtitle = ("Of the averaged histogram", "Per run")[measure_index]
        parts = [facet.title, subtitle if len(measures) > 1 else ""]
        if any(parts):
            ax.set_title("\n".join(filter(None, parts)))
        if index:
            hide_inner_y_labels(ax)
    add_colour_bar(mesh, axes, measures[0].label)


def draw_heatmap(ax: Axes, facet: Facet, values: Array, norm: Normalize) -> QuadMesh:
    """Draw `values`, indexed by summary row."""
    assert facet.rows and facet.columns
    matrix = np.ma.masked_invalid(np.where(facet.cells == NO_CELL, np.nan, values[facet.cells]))
    mesh = ax.pcolormesh(
        matrix, cmap=get_colour_map(), norm=norm, rasterized=matrix.size > MAX_VECTOR_ELEMENTS
    )
    ax.set_ylim(len(matrix), 0)  # The first row is at the top, as in the paper's Figure 2.
    _set_row_ticks(ax, facet.rows)
    if _is_text(facet.columns):
        set_category_ticks(ax, format_values(facet.columns.values), offset=0.5)
    else:
        _set_column_ticks(ax, format_values(facet.columns.values))
    ax.set_xlabel(facet.column_label)
    ax.set_ylabel(facet.row_label)
    ax.spines[:].set_visible(False)
    ax.grid(False)
    return mesh


def _is_text(axis: Axis) -> bool:
    return any(isinstance(value, str | bool) for value in axis.values)


def _subsample_labels(
    labels: list[str], label_size: float, length: float
) -> tuple[Array, list[str]]:
    """The positions and the labels that fit along an axis of `length` points."""
    stride = math.ceil(label_size * len(labels) / length)
    if stride > 1:  # Prefer a stride that also labels the last value.
        divisors = (k for k in range(stride, 2 * stride) if (len(labels) - 1) % k == 0)
        stride = next(divisors, stride)
    return np.arange(0, len(labels), stride) + 0.5, labels[::stride]


@fit_to_panel
def _set_row_ticks(ax: Axes, size: Size, rows: Axis) -> None:
    font_size, labels = get_font_size("ytick.labelsize"), format_values(rows.values)
    if _is_text(rows):
        labels = [wrap_text(label, MAX_CATEGORY_WIDTH * font_size, font_size) for label in labels]
        ax.set_yticks(np.arange(len(labels)) + 0.5, labels)
    else:
        ax.set_yticks(*_subsample_labels(labels, LINE_SPACING * font_size, size.height))


@fit_to_panel
def _set_column_ticks(ax: Axes, size: Size, labels: list[str]) -> None:
    label_width = measure_text_width(max(labels, key=len), get_font_size("xtick.labelsize"))
    ax.set_xticks(*_subsample_labels(labels, label_width + 3, size.width))


def _annotate_cells(ax: Axes, mesh: QuadMesh) -> None:
    """Print each cell's value on it, if the values fit."""
    matrix = np.ma.asarray(mesh.get_array())
    if matrix.size > _MAX_ANNOTATED_CELLS or not matrix.count():
        return
    magnitude = max(map(abs, mesh.get_clim()))
    decimals = min(max(1 - math.floor(math.log10(magnitude)), 0), 12)
    luminance = mesh.to_rgba(matrix)[..., :3] @ [0.299, 0.587, 0.114]
    texts = [
        ax.text(
            column + 0.5,
            row + 0.5,
            f"{value:z.{max(decimals, 2 * (magnitude < 10))}f}".replace("-", "−"),
            color="white" if luminance[row, column] < 0.5 else "black",
            size=get_small_font_size(),
            ha="center",
            va="center",
            in_layout=False,
        )
        for (row, column), value in np.ma.ndenumerate(matrix)
    ]
    _hide_overlapping_texts(ax, texts, *matrix.shape)


@fit_to_panel
def _hide_overlapping_texts(
    _ax: Axes, size: Size, texts: Sequence[Text], row_count: int, column_count: int
) -> None:
    font_size = get_small_font_size()
    width = measure_text_width(max((text.get_text() for text in texts), key=len), font_size)
    has_room = column_count * (width + 1) <= size.width and row_count * font_size <= size.height
    for text in texts:
        text.set_visible(has_room)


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
        extend=extend,
        pad=0.02,
        aspect=25,
        shrink=shrink,
        anchor=(0, 1),
        panchor=False,
    )
    set_vertical_label(axes[0], colour_bar.set_label, label)
    colour_bar.locator = MaxNLocator(6, steps=[1, 2, 5, 10])  # The same before and after layout.
    colour_bar.outline.set_visible(False)
