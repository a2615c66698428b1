"""Plots that share the caller's figure or axes stay readable."""

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from altruism.errors import AltruismError
from altruism.figures.chart import Chart
from altruism.figures.labels import format_values
from altruism.figures.plots import plot_heatmap, plot_histograms, plot_trajectories
from support.figure_checks import assert_legible, get_legend_handles
from support.figure_tables import create_grid_sweep

SIZE = (180 / 25.4, 70 / 25.4)


def assert_legend_is_above_the_data(ax):
    ax.figure.draw_without_rendering()
    data_top = ax.transData.transform((0, ax.dataLim.y1))[1]
    assert ax.bbox.y0 + 0.25 * ax.bbox.height < data_top <= ax.get_legend().get_window_extent().y0


@pytest.mark.parametrize("layout", ["constrained", None])
def test_legends_of_two_plots_in_180_mm_cover_no_data(layout):
    figure = Figure(SIZE, layout=layout)
    left, right = figure.subplots(1, 2)
    cell = create_grid_sweep(learning_rate=[0.1, 0.3], habituation=[0.2, 0.4]).select(
        learning_rate=[0.1], habituation=0.4
    )
    plot_histograms(cell, ax=left)
    plot_trajectories(cell, ax=right)
    for ax in (left, right):
        assert_legend_is_above_the_data(ax)
    if layout:
        assert_legible(Chart(figure, "Two plots", "", None))


@pytest.mark.parametrize("plot", [plot_heatmap, plot_histograms, plot_trajectories])
def test_overlaid_sweeps_have_their_own_colours_and_names(plot):
    figure = Figure(SIZE, layout="constrained")
    ax = figure.subplots(1, 2)[0]
    axis = {"habituation": [0.2, 0.4, 0.6]} if plot is plot_heatmap else {}
    artists = {}
    for noise in (0.1, 0.3):
        earlier = {*ax.lines, *ax.patches}
        plot(create_grid_sweep(noise=[noise], **axis), ax=ax)
        artists[f"δ = {noise}"] = {*ax.lines, *ax.patches} - earlier
    handles = get_legend_handles(figure)
    colours = [to_hex(handles[label].get_facecolor()) for label in artists]
    assert len(set(colours)) == 2
    for colour, drawn in zip(colours, artists.values(), strict=True):
        get_colour = "get_edgecolor" if plot is plot_histograms else "get_color"
        assert {to_hex(getattr(artist, get_colour)()) for artist in drawn} == {colour}
    assert_legend_is_above_the_data(ax)


def test_overlaid_sweeps_keep_each_point_above_its_category():
    ax = Figure(SIZE).subplots()
    networks = (["well_mixed", "lattice"], ["groups", "well_mixed", "complete"])
    sweeps = [create_grid_sweep(network=values) for values in networks]
    for sweep in sweeps:
        plot_heatmap(sweep, ax=ax)
    labels = {label.get_position()[0]: label.get_text() for label in ax.get_xticklabels()}
    assert list(labels.values()) == ["well-mixed", "lattice", "groups", "complete"]
    assert ax.get_xlim() == (-0.5, 3.5)
    for sweep, (points, *_) in zip(sweeps, ax.containers, strict=True):
        expected = zip(
            format_values(sweep.summary["network"]), sweep.summary["mean_donation"], strict=True
        )
        assert [(labels[x], y) for x, y in points.get_xydata()] == list(expected)
    ax.clear()
    plot_heatmap(sweeps[1], ax=ax)
    assert ax.get_xticklabels()[0].get_text() == "groups"


def test_overlaid_sweeps_over_different_parameters_name_both():
    ax = Figure(SIZE).subplots()
    plot_heatmap(create_grid_sweep(learning_rate=[0.1, 0.3]), ax=ax)
    plot_heatmap(create_grid_sweep(habituation=[0.2, 0.4]), ax=ax)
    assert ax.get_xlabel() == "Learning rate 𝑙 / Habituation ℎ"


@pytest.mark.parametrize("step", [1, -1])
def test_numbers_and_categories_cannot_share_axes(step):
    ax = Figure(SIZE).subplots()
    first, second = [{"noise": [0.1, 0.2]}, {"network": ["lattice", "groups"]}][::step]
    plot_heatmap(create_grid_sweep(**first), ax=ax)
    children = ax.get_children()
    with pytest.raises(AltruismError, match="Draw them on separate axes"):
        plot_heatmap(create_grid_sweep(**second), ax=ax)
    assert ax.get_children() == children


def test_cleared_axes_start_afresh():
    ax, sweep = Figure(SIZE).subplots(), create_grid_sweep()
    plot_trajectories(sweep, ax=ax)
    limits = ax.get_ylim()
    ax.clear()
    plot_trajectories(sweep, ax=ax)
    assert len(ax.get_legend().texts) == len({line.get_color() for line in ax.lines}) == 3
    assert np.allclose(ax.get_ylim(), limits)
