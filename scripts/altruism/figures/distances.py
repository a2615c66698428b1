"""A scenario against a dataset: the distances over the cells, and the best cell's histogram."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.container import Container
from matplotlib.lines import Line2D

from altruism.arrays import Array
from altruism.figures.chart import (
    Chart,
    add_legend,
    add_panel_letters,
    create_figure,
    hide_inner_y_labels,
)
from altruism.figures.facets import NO_CELL, build_cell_grid, create_grid_facet
from altruism.figures.histograms import draw_model_over_data
from altruism.figures.labels import describe_sweep, format_cell, format_name, format_parameter_label
from altruism.figures.measure_charts import (
    add_colour_bar,
    compute_limits,
    draw_against_axis,
    draw_heatmap,
    is_grid,
)
from altruism.figures.style import ASPIRATION_COLOUR, NEUTRAL_COLOUR
from altruism.figures.sweep_charts import TableSource
from altruism.measures import Measure, get_measure
from altruism.tables.sweep import Sweep

MAX_TREATMENTS = 24
# With more treatments, each has only the total variation and its histogram.
MAX_DETAILED_TREATMENTS = 4
_DISTANCES = (get_measure("total_variation"), get_measure("wasserstein"))


def build_distance_chart(sweep: Sweep, source: TableSource) -> Chart:
    """distances.csv has a row for each treatment and cell, and histogram.csv has the best cells."""
    all_distances, histograms = (
        source.read_table("distances.csv"),
        source.read_table("histogram.csv"),
    )
    treatments = list(histograms["treatment"].unique())[:MAX_TREATMENTS]
    measures = _DISTANCES if len(treatments) <= MAX_DETAILED_TREATMENTS else _DISTANCES[:1]
    panel_count = len(measures) + 1
    figure, axes = create_figure(len(treatments) * panel_count, 3 if panel_count == 3 else 4, 0.85)
    distances = all_distances[all_distances["treatment"].isin(treatments)]
    norms = [_create_norm(sweep, distances, measure) for measure in measures]
    handles: dict[str, Artist | Container] = {}
    tables = []
    for index, treatment in enumerate(treatments):
        table = distances[distances["treatment"] == treatment]
        best_index = int(np.argmin(table["total_variation"]))
        *distance_axes, histogram_ax = axes[index * panel_count : (index + 1) * panel_count]
        artists: list[Artist | Container] = []
        for ax, measure, norm in zip(distance_axes, measures, norms, strict=True):
            if is_grid(sweep):
                artists += _draw_map(ax, sweep, table[measure.column].to_numpy(), norm, best_index)
                if len(measures) > 1:
                    add_colour_bar(ax.collections[0], [ax], "")
                elif index == 0:
                    add_colour_bar(ax.collections[0], axes, measure.label)
                hide_inner_y_labels(ax)
            else:
                artists += _draw_profile(ax, sweep, table, measure, best_index)
            name = textwrap.fill(treatment, 60, max_lines=1, placeholder="…")
            titles = [name, measure.label.removesuffix(" distance") if len(measures) > 1 else ""]
            ax.set_title(": ".join(filter(None, titles)))
        data, model = (
            histograms.loc[histograms["treatment"] == treatment, ["data", "model"]].to_numpy().T
        )
        artists += draw_model_over_data(histogram_ax, data, model)
        histogram_ax.set(xlabel="Donation", xticks=[0, 0.5, 1])
        best_distance = f"distance = {table['total_variation'].iloc[best_index]:.3f}"
        setting = format_cell(sweep, best_index)
        histogram_ax.set_title(", ".join(filter(None, [setting, best_distance])))
        handles |= {str(artist.get_label()): artist for artist in artists}
        tables += _tabulate_treatment(sweep, table, measures, best_index, data, model)
    add_panel_letters(axes)
    add_legend(figure, list(handles.values()))
    return Chart(
        figure,
        f"{format_name(sweep.name)} compared with {format_name(distances['dataset'].iloc[0])}",
        _compose_caption(sweep, distances, histograms["treatment"].nunique()),
        pd.concat(tables).convert_dtypes(),
    )


def _mark_best_cell(ax: Axes, x: float, y: float) -> Line2D:
    return ax.plot(
        x,
        y,
        "*",
        markersize=9,
        markerfacecolor=ASPIRATION_COLOUR,
        markeredgecolor="white",
        markeredgewidth=0.5,
        clip_on=False,
        zorder=5,
        label="Best cell",
    )[0]


def _create_norm(sweep: Sweep, distances: pd.DataFrame, measure: Measure) -> Normalize:
    """The range of the mapped values, which all treatments share."""
    squares = distances.groupby(["treatment", *sweep.axis_names[:2]], dropna=False)
    return Normalize(*compute_limits(squares[measure.column].min().to_numpy(), measure))


def _draw_map(
    ax: Axes, sweep: Sweep, values: Array, norm: Normalize, best_index: int
) -> list[Artist]:
    """Map the least value over any further axes, and mark the best cell."""
    rows, columns = sweep.axes[:2]
    grid = build_cell_grid(sweep).reshape(len(rows.values), len(columns.values), -1)
    minimum_indices = np.where(grid == NO_CELL, np.inf, values[grid]).argmin(axis=2, keepdims=True)
    cells = np.take_along_axis(grid, minimum_indices, axis=2)[..., 0]
    draw_heatmap(ax, create_grid_facet(sweep, "", cells, rows, columns), values, norm)
    row, column, _ = np.argwhere(grid == best_index)[0]
    return [_mark_best_cell(ax, column + 0.5, row + 0.5)]


def _draw_profile(
    ax: Axes, sweep: Sweep, table: pd.DataFrame, measure: Measure, best_index: int
) -> list[Artist]:
    """Draw the distance against the first axis, with the level that sampling alone gives."""
    axis = sweep.axes[0] if sweep.axes else None
    points = draw_against_axis(ax, axis, table, measure)
    sampling_level = ax.axhline(
        table[f"sampling_{measure.column}"].iloc[0],
        color=NEUTRAL_COLOUR,
        linestyle="dotted",
        label="Expected from sampling alone",
    )
    ax.set_ylim(bottom=-0.03 * ax.get_ylim()[1])
    return [_mark_best_cell(ax, *np.asarray(points.get_xydata())[best_index]), sampling_level]


def _tabulate_treatment(
    sweep: Sweep,
    table: pd.DataFrame,
    measures: tuple[Measure, ...],
    best_index: int,
    data: Array,
    model: Array,
) -> list[pd.DataFrame]:
    """The plotted numbers of one treatment: a row for each cell, and then one for each bin."""
    columns = [prefix + measure.column for measure in measures for prefix in ("", "sampling_")]
    cells = table[["treatment", "cell", *sweep.axis_names, *columns]]
    cells = cells.round(dict.fromkeys(columns, 6))
    bins = cells.iloc[[best_index] * len(data)].drop(columns=columns)
    bins = bins.assign(
        bin_start=np.arange(len(data)) / len(data),
        data_frequency=data.round(6),
        model_frequency=model.round(6),
    )
    return [cells, bins]


def _compose_caption(sweep: Sweep, distances: pd.DataFrame, treatment_count: int) -> str:
    dataset = format_name(distances["dataset"].iloc[0])
    names = "Total variation and Wasserstein distances"
    if treatment_count > MAX_DETAILED_TREATMENTS:
        names = "Total variation distance"
    sampling = distances["sampling_total_variation"].agg(["min", "max"])
    sampling_range = " to ".join(dict.fromkeys(f"{value:.3f}" for value in sampling))
    sentences = [
        f"{names} between the ten-bin histograms of each cell's gifts and of the dataset "
        f"{dataset}. The best cell has the least total variation; its "
        "histogram is drawn over the data's, with donations as a share of the endowment. Sampling "
        f"alone would give a total variation of {sampling_range}."
    ]
    if is_grid(sweep):
        sentences.append("Colours span the range of the distances, and do not start at zero.")
    if is_grid(sweep) and len(sweep.axes) > 2:
        others = ", ".join(format_parameter_label(name) for name in sweep.axis_names[2:])
        sentences.append(f"Each square is the least distance over the other axes ({others}).")
    if treatment_count > MAX_TREATMENTS:
        sentences.append(f"Showing the first {MAX_TREATMENTS} of {treatment_count} treatments.")
    return " ".join([*sentences, describe_sweep(sweep)])
