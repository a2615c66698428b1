"""A scenario's stored design, and the migration of tables that have none."""

import pytest

import altruism
from altruism.config.designs import Axis
from support.extension_support import read_config_text, run_scenario, write_input_files

LOG_SAMPLE = (
    "sample: {points: 16, ranges: {habituation: [0, 1], noise: {from: 1e-3, to: 1, scale: log}}}"
)


def write_tables(directory, design):
    study = read_config_text(write_input_files(directory), f"scenarios: {{a: {{{design}}}}}")
    run_scenario(study.scenarios["a"], directory / "results")
    return directory / "results"


def test_a_sample_keeps_its_method_ranges_and_point_count(tmp_path):
    design = altruism.load_sweep(write_tables(tmp_path, LOG_SAMPLE), "a").design
    assert (design.method, design.point_count) == ("sobol", 16)
    assert design.axes == (
        Axis("habituation", (), False, (0, 1)),
        Axis("noise", (), True, (0.001, 1)),
    )


def test_the_design_decides_where_the_columns_would_mislead(tmp_path):
    # These three values do not look logarithmic.
    results = write_tables(tmp_path, "grid: {noise: {from: 0.1, to: 0.4, points: 3, scale: log}}")
    assert altruism.load_sweep(results, "a").axes == (Axis("noise", (0.1, 0.2, 0.4), True),)


@pytest.mark.parametrize(
    "design",
    [
        "noise: 0.1",
        "grid: {learning_rate: [0.2, 0.4], noise: [0.001, 0.01, 0.1]}",
        "grid: {network: [well_mixed, watts_strogatz], mean_degree: [2, 4]}",
        LOG_SAMPLE,
    ],
)
def test_tables_without_a_stored_design_get_the_same_axes(tmp_path, design):
    results = write_tables(tmp_path, design)
    expected = altruism.load_sweep(results, "a")
    (results / "scenarios/a/design.json").unlink()
    actual = altruism.load_sweep(results, "a")
    assert actual.axes == tuple(axis._replace(bounds=None) for axis in expected.axes)
    assert actual.design.is_sampled == expected.design.is_sampled


def test_a_damaged_design_is_an_error_that_names_the_directory(tmp_path):
    results = write_tables(tmp_path, "noise: 0.1")
    (results / "scenarios/a/design.json").write_text("{}")
    with pytest.raises(altruism.AltruismError, match=r"scenarios/a is missing or damaged"):
        altruism.load_sweep(results, "a")
