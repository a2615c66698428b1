"""The labels and captions of rounded shares, drift and Sobol indices."""

from dataclasses import replace

import pandas as pd
import pytest
from matplotlib.text import Text

import altruism
from altruism.figures.labels import (
    describe_rounding,
    describe_sweep,
    format_cell,
    list_member_counts,
)
from altruism.figures.sobol_chart import build_sensitivity_chart
from altruism.report.formatting import describe_cells
from support.figure_checks import build_styled
from support.figure_tables import create_grid_sweep, create_sampled_sweep, create_source

SIZES = [12, 16, 24]


def list_texts(figure):
    return [text.get_text().replace("\n", " ") for text in figure.findobj(Text)]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"agents": SIZES, "free_rider_share": 0.01}, ["1 free-rider"]),
        ({"agents": 16, "egalitarian_share": [0, 0.01, 0.1]}, ["0 to 2 egalitarians"]),
        ({"agents": range(10, 100, 10), "envious_share": 0.06}, ["1 to 5 envious agents"]),
        ({"agents": [16], "saint_share": 0.01, "saint_count": 1}, ["1 saint agent"]),
        (
            {"agents": 16, "schedule": ["", '[{"step": 5, "free_rider_share": 0.01}]']},
            ["1 free-rider"],
        ),
        ({"agents": [1000, 1024], "free_rider_share": 0.001, "envious_share": 0.05}, []),
        ({"agents": [16], "free_rider_share": 0.06, "between_group_share": 0.01}, []),
    ],
)
def test_counts_are_given_where_rounding_changes_a_share_by_much(columns, expected):
    table = pd.DataFrame(columns)
    assert list_member_counts(table) == expected
    assert bool(describe_rounding(table)) == bool(expected)


def test_captions_and_titles_give_the_count():
    sweep = create_grid_sweep(agents=SIZES, free_rider_share=[0.01])
    assert describe_sweep(sweep).endswith("0.01 gives 1 free-rider among 12, 16 or 24 agents.")
    assert format_cell(sweep, 1) == "𝑁 = 16 (1 free-rider)"
    assert describe_cells(sweep.summary, ["agents"], False)[1] == "𝑁 = 16 (1 free-rider)"


@pytest.mark.parametrize("habituations", [[0.5], [0.2, 0.8]], ids=["line", "grid"])
@pytest.mark.parametrize("plot", [altruism.plot_heatmap, altruism.plot_histograms])
def test_figures_over_the_population_size_give_the_count(plot, habituations):
    sweep = create_grid_sweep(habituation=habituations, agents=SIZES, free_rider_share=[0.01])
    assert any("(1 free-rider)" in text for text in list_texts(plot(sweep)))


def test_a_trajectorys_asterisk_is_on_the_change_that_was_tested():
    sweep = create_grid_sweep(habituation=[0.2, 0.8])
    sweep = replace(sweep, summary=sweep.summary.assign(second_half_change=[0.001, -0.031]))
    notes = [text for text in list_texts(altruism.plot_trajectories(sweep)) if "change" in text]
    assert notes == ["(a) ℎ = 0.2 change = 0.0010", "(b) ℎ = 0.8 change = −0.0310*"]


@pytest.mark.parametrize(
    ("share", "expected"), [(0.204, "Mean donation, 20.4%."), (None, "is not subtracted")]
)
def test_the_sobol_caption_gives_the_share_of_sampling_error(share, expected):
    indices = {
        name + end: 0.5 for name in ("first_order", "total") for end in ("", "_low", "_high")
    }
    table = pd.DataFrame(
        {"measure": ["mean_donation"], "parameter": "noise", "sampling_share": share, **indices}
    )
    sweep = create_sampled_sweep()
    source = create_source(sweep, {"sensitivity.csv": table})
    assert expected in build_styled(build_sensitivity_chart, sweep, source).caption
