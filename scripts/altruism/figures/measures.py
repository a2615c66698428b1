"""One measure over a sweep's axes: a line for one axis, a heat map for two, several for more."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D

from altruism.arrays import Array
from altruism.config.designs import Axis
from altruism.figures.chart import (
    Chart,
    add_panel_letters,
    create_figure,
    estimate_panel_width,
    get_root_figure,
    hide_inner_y_labels,
    set_category_ticks,
    set_log_scale,
    wrap_vertical_label,
)
from altruism.figures.facets import NO_CELL, Facet, arrange_facets, describe_coverage
from altruism.figures.heatmaps import (
    MAX_VECTOR_ELEMENTS,
    add_colour_bar,
    annotate_cells,
    draw_heatmap,
    measure_row_label_excess,
)
from altruism.figures.labels import (
    Measure,
    describe_sweep,
    format_name,
    format_parameter_label,
    format_values,
    get_measure,
)
from altruism.figures.style import (
    DONATION_COLOUR,
    get_font_size,
    use_plain_text,
)
from altruism.tables.sweep import Sweep

_COLOUR_BAR_WIDTH = 5  # With its labels, as a multiple of the font size.
_PER_RUN_EXPLANATION = (
    " Runs that settle in different bins lower the first measure even if no run is heterogeneous; "
    "the second is computed for each run and then averaged."
)


def is_grid(sweep: Sweep) -> bool:
    """Whether a measure of `sweep` is drawn as a heat map."""
    return len(sweep.axes) >= 2 and not sweep.is_sampled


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
    x, categories = (column.to_numpy(), []) if is_numeric else column.fillna("").factorize()
    if axis and not axis.values:
        (points,) = ax.plot(x, y, "o", color=DONATION_COLOUR, ms=3, mew=0, alpha=0.5)
        points.set_rasterized(len(y) > MAX_VECTOR_ELEMENTS)
    elif is_numeric:
        ax.fill_between(x, low, high, color=DONATION_COLOUR, alpha=0.25, linewidth=0)
        (points,) = ax.plot(x, y, "o-", color=DONATION_COLOUR, ms=3 if len(y) < 60 else 0)
    else:
        errors = np.abs([y - low, high - y])
        points = ax.errorbar(x, y, errors, fmt="o", color=DONATION_COLOUR, ms=4, capsize=3)[0]
    width, font_size = estimate_panel_width(ax), get_font_size("xtick.labelsize")
    if not is_numeric:
        labels = format_values(categories) if axis else [""]
        set_category_ticks(ax, range(len(labels)), labels, width / len(labels))
        ax.set_xlim(-0.5, len(labels) - 0.5)
    elif axis and axis.log:
        set_log_scale(ax)
    else:  # Labels such as 0.00025 need more room than Matplotlib's default allows.
        ax.locator_params(axis="x", nbins=min(8, int(width / font_size / 4.5)), steps=[1, 2, 5, 10])
    ax.set(
        xlabel=format_parameter_label(axis.name) if axis else "",
        ylabel=wrap_vertical_label(ax, measure.label),
    )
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


@use_plain_text()
def build_measure_chart(sweep: Sweep, column: str, ax: Axes | None = None) -> Chart:
    """The summary's `column` over the axes. A single panel is drawn on `ax`, if given."""
    measure, summary = get_measure(column), sweep.summary
    measures, caption = [measure], measure.description
    if column == "gini_bins" and ax is None:
        measures.append(get_measure("gini_bins_per_run"))
        caption += f" Beside it is the same coefficient per run.{_PER_RUN_EXPLANATION}"
    panels = list_measure_panels(sweep)
    panel_count = len(panels) * len(measures)
    max_columns = 2 if len(measures) == 2 or panel_count == 4 else 3
    if is_grid(sweep):
        facets = [panel for panel in panels if isinstance(panel, Facet)]
        row_count, column_count = facets[0].cells.shape
        aspect = max(0.6, min(row_count / column_count, 1)) * (0.65 if panel_count == 1 else 0.9)
        axes = [ax] if ax else create_figure(panel_count, max_columns, aspect)[1]
        _draw_heatmaps(axes, facets, summary, measures)
        if summary[column].isna().any() or any((f.cells == NO_CELL).any() for f in facets):
            caption += " Blank squares have no value."
        caption += describe_coverage(facets, len(summary))
    else:
        aspect = 0.5 if panel_count == 1 else 0.75
        axes = [ax] if ax else create_figure(panel_count, max_columns, aspect)[1]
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
    return Chart(
        get_root_figure(axes[0]),
        f"{format_name(sweep.name)}: {measure.label}",
        f"{caption} {describe_sweep(sweep)}",
        summary.filter(dict.fromkeys(["cell", *sweep.axis_names, *value_columns])),
    )


def _draw_heatmaps(
    axes: Sequence[Axes], facets: Sequence[Facet], summary: pd.DataFrame, measures: list[Measure]
) -> None:
    """Draw each measure for each facet, with one colour scale."""
    values = summary[[measure.column for measure in measures]].to_numpy(float)
    norm = Normalize(*compute_limits(values, measures[0]))
    grid = axes[0].get_gridspec()
    column_count = grid.ncols if grid and len(axes) > 1 else 1
    # The colour bar takes some width, and the inner panels have no y labels.
    margin = _COLOUR_BAR_WIDTH * get_font_size()
    width = estimate_panel_width(axes[0]) + margin * 0.8 * (1 - 1 / column_count)
    assert facets[0].rows
    width -= (margin + measure_row_label_excess(facets[0].rows)) / column_count
    for index, ax in enumerate(axes):
        facet_index, measure_index = divmod(index, len(measures))
        facet = facets[facet_index]
        mesh = draw_heatmap(ax, facet, values[:, measure_index], norm, width)
        annotate_cells(ax, mesh, width)
        subtitle = ("Of the averaged histogram", "Per run")[measure_index]
        parts = [facet.title, subtitle if len(measures) > 1 else ""]
        if any(parts):
            ax.set_title("\n".join(filter(None, parts)))
        if index:
            hide_inner_y_labels(ax)
    add_colour_bar(mesh, axes, measures[0].label)
