"""Each figure draws its table. Values are read back through the drawn labels, ticks and legend."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import same_color
from numpy.testing import assert_allclose

from altruism.figures.distances import build_distance_chart
from altruism.figures.histograms import build_histogram_chart
from altruism.figures.measure_charts import build_measure_chart
from altruism.figures.pooled import (
    PooledDistribution,
    build_pooled_chart,
    list_pooled_distributions,
)
from altruism.figures.sobol_chart import build_sensitivity_chart
from altruism.figures.trajectory_charts import build_trajectory_chart
from support.figure_checks import assert_legible, build_styled, find_line, get_legend_handles
from support.figure_tables import (
    STEPS,
    create_comparison,
    create_grid_sweep,
    create_sampled_sweep,
    create_source,
    create_sweep_of_points,
)

HISTOGRAM_COLUMNS = {"Donations": "donation_frequency", "Aspirations": "aspiration_frequency"}
TRAJECTORY_COLUMNS = {
    "Mean donation": "mean_donation",
    "Mean aspiration": "mean_aspiration",
    "Standard deviation of donations": "spread",
}


@pytest.fixture(scope="module")
def sweep():
    # No value is also a tick label of the panels.
    return create_grid_sweep(learning_rate=[0.15, 0.25], habituation=[0.35, 0.45, 0.55])


def find_text_positions(ax, label):
    return np.array([text.get_position() for text in ax.texts if text.get_text() == label])


def locate_panel(ax, learning_rate, habituation):
    """The panel under the column header and beside the row header: origin, and size of one unit."""
    ((centre_x, _),) = find_text_positions(ax, str(habituation))
    ((_, centre_y),) = find_text_positions(ax, str(learning_rate))
    zeros = [text for text in ax.texts if text.get_text() == "0"]
    left = max(x for t in zeros if t.get_ha() == "center" and (x := t.get_position()[0]) < centre_x)
    bottom = max(
        y for t in zeros if t.get_ha() == "right" and (y := t.get_position()[1]) < centre_y
    )
    upper_limit = max(float(t.get_text()) for t in ax.texts if t.get_ha() == "right")
    return np.array([left, bottom]), 2 * np.array(
        [centre_x - left, (centre_y - bottom) / upper_limit]
    )


def read_panel_path(ax, kind, colour, cell):
    """The vertices, in the panel's units, of the one path of `colour` in the panel of `cell`."""
    origin, size = locate_panel(ax, cell.learning_rate, cell.habituation)
    ((centre_x, _),) = find_text_positions(ax, str(cell.habituation))
    ((_, centre_y),) = find_text_positions(ax, str(cell.learning_rate))
    corner = 2 * np.array([centre_x, centre_y]) - origin
    get_colours = kind.get_edgecolor if kind is LineCollection else kind.get_facecolor
    (vertices,) = [
        path.vertices
        for collection in ax.collections
        if type(collection) is kind
        if same_color(get_colours(collection)[0][:3], colour)
        for path in collection.get_paths()
        if (origin - 1e-6 <= path.vertices).all() and (path.vertices <= corner + 1e-6).all()
    ]
    return (vertices - origin) / size


def assert_histogram_grid_matches(chart, sweep):
    (ax,) = chart.figure.axes
    handles = get_legend_handles(chart.figure)
    for cell in sweep.summary.itertuples():
        expected = sweep.histograms[sweep.histograms["cell"] == cell.cell]
        for label, column in HISTOGRAM_COLUMNS.items():
            vertices = read_panel_path(ax, PolyCollection, handles[label].get_facecolor()[:3], cell)
            xs, ys = vertices[:40].reshape(10, 4, 2).T
            assert_allclose(ys.max(axis=0), expected[column], atol=1e-9)
            assert (xs.min(axis=0) >= expected["bin_start"]).all()
            assert (xs.max(axis=0) <= expected["bin_end"]).all()


def test_histogram_grid_draws_each_cell_under_its_headers(sweep):
    chart = build_styled(build_histogram_chart, sweep, create_source(sweep), 6)
    assert_histogram_grid_matches(chart, sweep)
    (ax,) = chart.figure.axes
    for cell in sweep.summary.itertuples():
        note = f"𝑑 = {cell.mean_donation:.2f}, 𝐺 = {cell.gini_bins:.2f}"
        origin, size = locate_panel(ax, cell.learning_rate, cell.habituation)
        ((x, y),) = (find_text_positions(ax, note) - origin) / size
        assert x == pytest.approx(0.5)
        assert 0 < y < 1
    rotations = {text.get_text(): text.get_rotation() for text in ax.texts}
    assert rotations["Learning rate 𝑙"] == rotations["0.15"] == 270
    assert rotations["Habituation ℎ"] == rotations["0.35"] == 0
    assert_allclose(
        chart.data["donation_frequency"], sweep.histograms["donation_frequency"], atol=1e-6
    )
    assert "Figure 2 of Pereda" in chart.caption
    assert "𝑁 = 1,000, δ = 0.1" in chart.caption
    assert "100 replicates" in chart.caption


def test_histogram_check_fails_if_donations_and_aspirations_are_swapped(sweep):
    first, second = HISTOGRAM_COLUMNS.values()
    swapped = replace(
        sweep, histograms=sweep.histograms.rename(columns={first: second, second: first})
    )
    with pytest.raises(AssertionError):
        assert_histogram_grid_matches(
            build_styled(build_histogram_chart, swapped, create_source(swapped), 6), sweep
        )


def assert_bars_match(ax, handles, expected_by_label):
    for label, expected in expected_by_label.items():
        colour = handles[label].get_facecolor()
        bars = [bar for bar in ax.patches if same_color(bar.get_facecolor(), colour)]
        assert_allclose([bar.get_height() for bar in bars], expected)
        assert [int(10 * bar.get_center()[0]) for bar in bars] == list(range(10))


def assert_histogram_matches(ax, handles, histogram):
    expected = {label: histogram[column] for label, column in HISTOGRAM_COLUMNS.items()}
    assert_bars_match(ax, handles, expected)


def test_single_panels_draw_the_selected_cell(sweep):
    source, panels = create_source(sweep), {"learning_rate": [0.25], "habituation": [0.45]}
    figure = build_styled(build_histogram_chart, sweep, source, panels).figure
    (ax,) = figure.axes
    assert_histogram_matches(ax, get_legend_handles(figure), sweep.histograms.query("cell == 4"))
    assert ax.get_title().startswith("𝑙 = 0.25, ℎ = 0.45, 𝑑 = ")

    chart = build_styled(build_trajectory_chart, sweep, source, panels)
    for label, column in TRAJECTORY_COLUMNS.items():
        expected = sweep.trajectories.query("cell == 4")[["step", column]]
        assert_allclose(find_line(chart.figure.axes[0], label).get_xydata(), expected)
    assert "Showing 1 of 6 cells" in chart.caption


def test_trajectory_grid_draws_each_series_in_its_band(sweep):
    chart = build_styled(build_trajectory_chart, sweep, create_source(sweep), 6)
    (ax,) = chart.figure.axes
    handles = get_legend_handles(chart.figure)
    for cell in sweep.summary.itertuples():
        expected = sweep.trajectories[sweep.trajectories["cell"] == cell.cell]
        for label, column in TRAJECTORY_COLUMNS.items():
            line = read_panel_path(ax, LineCollection, handles[label].get_color(), cell)
            band = read_panel_path(ax, PolyCollection, handles[label].get_color(), cell)
            assert_allclose(line[:, 1], expected[column])
            assert_allclose(band[:6, 1], expected[f"{column}_q05"])
            assert_allclose(band[11:5:-1, 1], expected[f"{column}_q95"])
    origin, size = locate_panel(ax, cell.learning_rate, cell.habituation)
    for label, step in (("10²", 100), ("10³", 1000)):
        tick_x = (find_text_positions(ax, label)[-1, 0] - origin[0]) / size[0]
        assert tick_x == pytest.approx(line[STEPS.index(step), 0])
    assert sum(text.get_text().endswith("*") for text in ax.texts) == 1


def read_heatmap(ax, label_ax=None):
    """{(row label, column label): value}, from the top left corner in reading order."""
    mesh = ax.collections[0]
    row_labels = {t.get_position()[1]: t.get_text() for t in (label_ax or ax).get_yticklabels()}
    column_labels = {t.get_position()[0]: t.get_text() for t in ax.get_xticklabels()}
    corners = mesh.get_coordinates()
    centres = ((corners[:-1, :-1] + corners[1:, 1:]) / 2).reshape(-1, 2)
    pixels = ax.transData.transform(centres)
    values = mesh.get_array().filled(np.nan).ravel()
    return {
        (row_labels[centres[index, 1]], column_labels[centres[index, 0]]): values[index]
        for index in np.lexsort([pixels[:, 0], -pixels[:, 1]])
    }


def assert_heatmap_matches(ax, table, column, label_ax=None):
    keys = zip(table["learning_rate"].astype(str), table["habituation"].astype(str), strict=True)
    expected = list(zip(keys, table[column], strict=True))
    assert list(read_heatmap(ax, label_ax).items()) == expected
    assert (label_ax or ax).get_ylabel() == "Learning rate 𝑙"
    assert ax.get_xlabel() == "Habituation ℎ"


def test_heatmap_draws_and_prints_each_value_at_its_cell(sweep):
    chart = build_styled(build_measure_chart, sweep, None, "mean_donation")
    ax, colour_bar = chart.figure.axes
    assert_heatmap_matches(ax, sweep.summary, "mean_donation")
    assert {text.get_position(): text.get_text() for text in ax.texts if text.get_visible()} == {
        (index % 3 + 0.5, index // 3 + 0.5): f"{value:.2f}"
        for index, value in enumerate(sweep.summary["mean_donation"])
    }
    assert colour_bar.get_ylabel() == "Mean donation"
    assert colour_bar.get_ylim() == ax.collections[0].get_clim() == (0, 0.5)
    pd.testing.assert_frame_equal(chart.data, sweep.summary[chart.data.columns])


@pytest.mark.parametrize(
    "flip",
    [
        lambda ax, mesh: ax.invert_yaxis(),
        lambda ax, mesh: ax.invert_xaxis(),
        lambda ax, mesh: mesh.set_array(mesh.get_array()[::-1]),
        lambda ax, mesh: mesh.set_array(mesh.get_array()[:, ::-1]),
    ],
)
def test_heatmap_check_fails_if_the_map_is_flipped(sweep, flip):
    ax = build_styled(build_measure_chart, sweep, None, "mean_donation").figure.axes[0]
    flip(ax, ax.collections[0])
    with pytest.raises(AssertionError):
        assert_heatmap_matches(ax, sweep.summary, "mean_donation")


def test_gini_bins_has_the_per_run_measure_beside_it(sweep):
    averaged, per_run, _ = build_styled(build_measure_chart, sweep, None, "gini_bins").figure.axes
    assert_heatmap_matches(averaged, sweep.summary, "gini_bins")
    assert_heatmap_matches(per_run, sweep.summary, "gini_bins_per_run", label_ax=averaged)
    assert per_run.get_title("left") == "(b) Per run"


def test_third_axis_gives_a_titled_heatmap_for_each_value():
    sweep = create_grid_sweep(
        learning_rate=[0.1, 0.2], habituation=[0.3, 0.4], rule_file=["a.py", "b_c.py"]
    )
    first, second, _ = build_styled(build_measure_chart, sweep, None, "mean_donation").figure.axes
    assert second.get_title("left") == "(b) rule file = b_c.py"
    expected = sweep.summary.query("rule_file == 'b_c.py'")
    assert_heatmap_matches(second, expected, "mean_donation", label_ax=first)


def test_cell_that_ignores_an_axis_fills_its_row():
    points = [("erdos_renyi", 2.0), ("erdos_renyi", 8.0), ("well_mixed", 4.0)]
    sweep = create_sweep_of_points({"network": n, "mean_degree": k} for n, k in points)
    first, second, mixed = sweep.summary["mean_donation"]
    assert read_heatmap(
        build_styled(build_measure_chart, sweep, None, "mean_donation").figure.axes[0]
    ) == {
        ("Erdős–Rényi", "2"): first,
        ("Erdős–Rényi", "8"): second,
        ("well-mixed", "2"): mixed,
        ("well-mixed", "8"): mixed,
    }


def test_values_that_differ_in_the_seventh_digit_get_different_labels():
    sweep = create_grid_sweep(learning_rate=[0.5000001, 0.5000002], habituation=[0.1, 0.2])
    ax = build_styled(build_measure_chart, sweep, None, "mean_donation").figure.axes[0]
    assert_heatmap_matches(ax, sweep.summary, "mean_donation")


@pytest.mark.parametrize("values", [[-30.0, np.nan, 2, 5, 7, 1e3], [np.nan] * 6, [0.0] * 6])
def test_own_measure_may_be_negative_blank_or_constant(sweep, values):
    sweep = replace(sweep, summary=sweep.summary.assign(net_gain=values))
    ax, colour_bar = build_styled(build_measure_chart, sweep, None, "net_gain").figure.axes
    assert_allclose(list(read_heatmap(ax).values()), values)
    low, high = colour_bar.get_ylim()
    assert not any(value < low or value > high for value in values)
    assert colour_bar.get_ylabel() == "Net gain"


@pytest.mark.parametrize(
    ("step", "margin", "expected"),
    [(0.0004, 0.001, 0), (0.0004, 0.0001, 0.078), (0.01, 0.1, 0), (0.01, 0.015, 0.078)],
)
def test_colours_do_not_magnify_differences_within_sampling_error(sweep, step, margin, expected):
    values = 0.078 + step * np.arange(6)
    summary = sweep.summary.assign(
        idle_share=values, idle_share_low=values - margin, idle_share_high=values + margin
    )
    chart = build_styled(build_measure_chart, replace(sweep, summary=summary), None, "idle_share")
    assert chart.figure.axes[1].get_ylim()[0] == expected
    assert ("no more than sampling error" in chart.caption) == (expected == 0)


def test_one_numeric_axis_gives_a_line_in_its_interval():
    sweep = create_grid_sweep(free_rider_share=[0, 0.01, 0.02])
    (ax,) = build_styled(build_measure_chart, sweep, None, "mean_donation").figure.axes
    assert_allclose(ax.lines[0].get_xydata(), sweep.summary[["free_rider_share", "mean_donation"]])
    band = pd.DataFrame(ax.collections[0].get_paths()[0].vertices).groupby(0)[1].agg(["min", "max"])
    assert_allclose(band, sweep.summary[["mean_donation_low", "mean_donation_high"]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Free-rider share", "Mean donation")


def test_one_text_axis_gives_labelled_points():
    sweep = create_grid_sweep(start=["below_bound", "complement"])
    (ax,) = build_styled(build_measure_chart, sweep, None, "mean_donation").figure.axes
    labels = {label.get_position()[0]: label.get_text() for label in ax.get_xticklabels()}
    assert {labels[x]: y for x, y in ax.lines[0].get_xydata()} == dict(
        zip(["below bound", "complement"], sweep.summary["mean_donation"], strict=True)
    )


def test_sample_gives_a_scatter_for_each_parameter():
    sweep = create_sampled_sweep()
    axes = build_styled(build_measure_chart, sweep, None, "gini_donations").figure.axes
    for ax, name in zip(axes, ["learning_rate", "noise"], strict=True):
        assert_allclose(ax.lines[0].get_xydata(), sweep.summary[[name, "gini_donations"]])
    assert [ax.get_xscale() for ax in axes] == ["linear", "log"]


def test_distance_maps_span_their_values_and_mark_the_best_cell(sweep):
    comparison = create_comparison(sweep, ["low", "high"])
    chart = build_styled(build_distance_chart, sweep, comparison)
    handles = get_legend_handles(chart.figure)
    for index, treatment in enumerate(["low", "high"]):
        *maps, histogram_ax = chart.figure.axes[3 * index : 3 * index + 3]
        table = comparison.read_table("distances.csv", treatment=[treatment])
        best = table["total_variation"].argmin()
        for ax, column in zip(maps, ["total_variation", "wasserstein"], strict=True):
            assert_heatmap_matches(ax, table, column, label_ax=maps[0])
            assert treatment in ax.get_title("left")
            limits = comparison.read_table("distances.csv")[column].agg(["min", "max"])
            assert ax.collections[0].get_clim() == tuple(limits)
            marker = find_line(ax, "Best cell").get_xydata()
            assert marker.tolist() == [[best % 3 + 0.5, best // 3 + 0.5]]
        expected = {
            "Laboratory": comparison.read_table("histogram.csv", treatment=[treatment])["data"],
            "Model": comparison.read_table("histogram.csv", treatment=[treatment])["model"],
        }
        assert_bars_match(histogram_ax, handles, expected)
        bins = chart.data[chart.data["treatment"] == treatment].dropna(subset="bin_start")
        assert_allclose(bins["model_frequency"].astype(float), expected["Model"], atol=1e-6)
    assert_legible(chart)


def test_distance_map_shows_the_least_over_further_axes():
    sweep = create_grid_sweep(learning_rate=[0.1, 0.2], habituation=[0.3, 0.4], noise=[0, 0.1, 0.2])
    comparison = create_comparison(sweep)
    squares = comparison.read_table("distances.csv").groupby(
        ["learning_rate", "habituation"], as_index=False
    )
    first, second, *_ = build_styled(build_distance_chart, sweep, comparison).figure.axes
    assert_heatmap_matches(second, squares["wasserstein"].min(), "wasserstein", label_ax=first)


def test_distance_line_has_the_sampling_level_in_its_legend():
    sweep = create_grid_sweep(envious_share=[0, 0.1, 0.2])
    comparison = create_comparison(sweep)
    chart = build_styled(build_distance_chart, sweep, comparison)
    ax, label = chart.figure.axes[0], "Expected from sampling alone"
    points = comparison.read_table("distances.csv")[["envious_share", "total_variation"]].to_numpy()
    assert_allclose(ax.lines[0].get_xydata(), points)
    assert_allclose(find_line(ax, "Best cell").get_xydata(), [points[points[:, 1].argmin()]])
    assert_allclose(find_line(ax, label).get_ydata(), 0.07)
    assert label in get_legend_handles(chart.figure)
    assert_legible(chart)


def test_pooled_panels_state_their_noise():
    settings = {
        "deterministic": {"noise": 0.0},
        "envy": {"noise": 0.1, "envious_share": 0.05},
        "free_riders": {"noise": 0.1, "free_rider_share": 0.001},
    }
    sweep = create_sweep_of_points(settings.values())
    distributions = [
        PooledDistribution(name, sweep.summary[index : index + 1], histogram, index / 10, 0.5)
        for name, (index, histogram) in zip(settings, sweep.histograms.groupby("cell"), strict=True)
    ]
    chart = build_styled(build_pooled_chart, distributions)
    assert [ax.get_title("left").replace("\n", " ") for ax in chart.figure.axes] == [
        "(a) Deterministic δ = 0",
        "(b) Envy δ = 0.1, envious share = 0.05",
        "(c) Free riders δ = 0.1, free-rider share = 0.001",
    ]
    for ax, distribution in zip(chart.figure.axes, distributions, strict=True):
        assert_histogram_matches(ax, get_legend_handles(chart.figure), distribution.histogram)
        assert ax.texts[0].get_text() == f"𝑑 = {distribution.mean_donation:.3f}\n𝐺 = 0.500"
    assert "𝑁 = 1,000" in chart.caption
    assert_legible(chart)


def test_each_pool_gets_its_interior_cells_and_its_histogram():
    sweep = create_grid_sweep(learning_rate=[0, 0.5], noise=[0.1, 0.2])
    headlines = pd.DataFrame(
        {"scenario": "a", "noise": [0.1, 0.2], "cells": 1, "pool": [0, 1]}
    ).assign(mean_donation=[0.3, 0.4], gini_bins=0.5)
    histograms = sweep.histograms[:20].rename(columns={"cell": "pool"})
    _, second = list_pooled_distributions(sweep.summary, headlines, histograms)
    assert (second.cells["cell"].tolist(), second.mean_donation) == ([3], 0.4)
    pd.testing.assert_frame_equal(second.histogram, histograms[10:])
    unpooled = list_pooled_distributions(sweep.summary, headlines.assign(cells=0), histograms[:0])
    assert "No scenario is pooled" in build_styled(build_pooled_chart, unpooled).caption


def test_sobol_bars_have_the_indices_of_their_parameter():
    table = pd.DataFrame(
        {
            "measure": ["mean_donation"] * 2 + ["gini_bins"] * 2,
            "parameter": ["learning_rate", "aspiration_noise"] * 2,
            "first_order": [0.1, 0.6, 0.3, -0.05],
            "total": [0.2, 0.8, 0.9, 0.4],
        }
    )
    for name in ("first_order", "total"):
        table[f"{name}_low"], table[f"{name}_high"] = table[name] - 0.1, table[name] + 0.2
    sweep = create_sampled_sweep()
    source = create_source(sweep, {"sensitivity.csv": table})
    chart = build_styled(build_sensitivity_chart, sweep, source)
    axes, handles = chart.figure.axes, get_legend_handles(chart.figure)
    assert [t.get_text() for t in axes[0].get_yticklabels()] == [
        "Learning rate 𝑙",
        "Aspiration noise",
    ]
    assert axes[1].get_title("left") == "(b) Gini of bin frequencies"
    for ax, (_, rows) in zip(axes, table.groupby("measure", sort=False), strict=True):
        series = {"First order": "first_order", "Total": "total"}
        for intervals, (label, name) in zip(ax.collections, series.items(), strict=True):
            colour = handles[label].get_facecolor()
            bars = [bar for bar in ax.patches if same_color(bar.get_facecolor(), colour)]
            assert_allclose([bar.get_width() for bar in bars], rows[name])
            assert [round(bar.get_center()[1]) for bar in bars] == list(ax.get_yticks())
            ends = np.array(intervals.get_segments())[..., 0]
            assert_allclose(ends, rows[[f"{name}_low", f"{name}_high"]], atol=1e-12)
    assert_legible(chart)
