"""Figures of every shape are legible at the configured width."""

import pytest

from altruism.config.figures import FigureSettings
from altruism.figures.distances import build_distance_chart
from altruism.figures.histograms import build_histogram_chart
from altruism.figures.measure_charts import build_measure_chart
from altruism.figures.trajectory_charts import build_trajectory_chart
from support.figure_checks import assert_legible, build_styled
from support.figure_tables import (
    TENTHS,
    create_comparison,
    create_grid_sweep,
    create_sampled_sweep,
    create_source,
)

GRIDS = {
    "paper": {"learning_rate": TENTHS, "habituation": TENTHS},
    "one_cell": {},
    "one_axis": {"free_rider_share": [index / 10_000 for index in range(7)]},
    "text_axes": {
        "rule_file": ["aspiration_noise_with_memory.py", "$x^$.py"],
        "network": ["barabasi_albert", "erdos_renyi", "lattice", "watts_strogatz", "well_mixed"],
    },
    "three_axes": {
        "noise": [0.00025, 0.0005],
        "agents": [100, 10_000, 1_000_000],
        "between_group_share": [0.1, 0.2, 0.3],
    },
}


def build_charts(sweep, settings=None):
    source = create_source(sweep)
    yield build_styled(build_histogram_chart, sweep, source, 6, settings=settings)
    yield build_styled(build_trajectory_chart, sweep, source, 6, settings=settings)
    yield build_styled(build_measure_chart, sweep, None, "gini_bins", settings=settings)
    yield build_styled(build_distance_chart, sweep, create_comparison(sweep), settings=settings)


@pytest.mark.parametrize("shape", [*GRIDS, "sample"])
def test_figures_are_legible_at_180_mm(shape):
    sweep = create_grid_sweep(**GRIDS[shape]) if shape in GRIDS else create_sampled_sweep(9)
    for chart in build_charts(sweep):
        assert_legible(chart)


def test_figures_are_legible_in_one_column():
    for chart in build_charts(create_grid_sweep(**GRIDS["paper"]), FigureSettings(width_mm=85)):
        assert_legible(chart, width_mm=85)


@pytest.mark.parametrize(("value_count", "has_notes"), [(11, True), (21, False)])
def test_grid_of_all_cells_is_legible(value_count, has_notes):
    values = [index / (value_count - 1) for index in range(value_count)]
    sweep = create_grid_sweep(learning_rate=values, habituation=values)
    chart = build_styled(build_histogram_chart, sweep, create_source(sweep), value_count)
    assert_legible(chart)
    assert chart.data["cell"].nunique() == value_count**2
    assert ("𝑑 is the mean donation" in chart.caption) == has_notes


@pytest.mark.parametrize(
    "text", [{"x": 0.5, "size": 6.9}, {"x": 0.99}, {"x": 0.5, "y": 0.99, "va": "top"}]
)
def test_legibility_check_fails_for_small_clipped_or_overlapping_text(text):
    chart = build_styled(build_measure_chart, create_grid_sweep(), None, "mean_donation")
    chart.figure.text(s="Extra", **{"y": 0.2} | text)
    with pytest.raises(AssertionError):
        assert_legible(chart)
