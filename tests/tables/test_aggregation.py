"""Headlines, and the memory that aggregation and the Sobol bootstrap need."""

import itertools
import math
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from SALib.analyze import sobol

from altruism.config.designs import build_unit_problem
from altruism.execution.thread_pool import simulate_partitions
from altruism.measures import MEASURES
from altruism.store.tables import read_csv
from altruism.study.definition import read_study
from altruism.study.user_measures import UserMeasure
from altruism.tables import aggregation
from altruism.tables.cell_statistics import compute_cell_statistics
from altruism.tables.headlines import NOT_POOLED, collect_headlines
from altruism.tables.sensitivity import compute_sobol_indices
from support.study import SMALL


def build_scenario(name, settings, bins=10):
    config = SMALL | {"bins": bins, "scenarios": {name: {"noise": 0.1} | settings}}
    return read_study([], config).scenarios[name]


def write_tables(directory, scenario):
    """Write the scenario's tables, and return their paths."""
    tables = aggregation.PARQUET_TABLES + aggregation.CSV_TABLES
    paths = {table: directory / f"{scenario.name}_{table}" for table in tables}
    cells = ([records] for records in simulate_partitions(scenario.partitions, 1))
    aggregation.aggregate_cells(scenario, cells, paths)
    return paths


def measure_peak_bytes(function, *arguments):
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("bins", [10, 25])
def test_each_treatment_is_pooled_over_its_own_interior_cells(tmp_path, bins):
    grid = {"learning_rate": [0, 0.2, 0.6], "noise_rule": ["additive", "lapse"]}
    paths = write_tables(tmp_path, build_scenario("forms", {"grid": grid}, bins))
    summary, headlines, pooled = (read_csv(paths[name]) for name in aggregation.CSV_TABLES)
    histograms = pd.read_parquet(paths["histograms"])
    assert headlines["noise_rule"].tolist() == grid["noise_rule"]
    assert set(headlines["pooled_over"]) == {"l from 0.2 to 0.6, h = 0.5"}
    for _, headline in headlines.iterrows():
        query = f"learning_rate > 0 and noise_rule == '{headline['noise_rule']}'"
        assert headline["cells"] == 2
        assert headline["mean_donation"] == pytest.approx(summary.query(query).mean_donation.mean())
        expected = histograms.query(query).groupby("bin")["donation_frequency"].mean()
        actual = pooled.loc[pooled["pool"] == headline["pool"], "donation_frequency"]
        assert actual.tolist() == pytest.approx(expected.tolist())


def test_headlines_join_scenarios_with_different_axes(tmp_path):
    designs = {
        "edge": {"grid": {"learning_rate": [0, 1]}},
        "sizes": {"grid": {"agents": [10, 20]}},
        "events": {"grid": {"schedule": [None, [{"step": 5, "noise": 0}]]}},
        "sampled_l": {"sample": {"points": 4, "ranges": {"learning_rate": [0.1, 0.9]}}},
        "sampled_envy": {"sample": {"points": 4, "ranges": {"envious_share": [0, 0.5]}}},
    }
    paths = [write_tables(tmp_path, build_scenario(*item))["headline"] for item in designs.items()]
    collect_headlines(paths, "", tmp_path / "headlines.csv")
    table = pd.read_csv(tmp_path / "headlines.csv", dtype=str, keep_default_na=False)
    assert table.iloc[:, :4].to_numpy().tolist() == [
        ["edge", "", "", "2"],
        ["sizes", "10", "", "1"],
        ["sizes", "20", "", "1"],
        ["events", "", "", "1"],
        ["events", "", '[{"step": 5, "noise": 0.0}]', "1"],
        ["sampled_l", "", "", "4"],
        ["sampled_envy", "", "", "0"],
    ]
    assert table.iloc[-1][["mean_donation", "pooled_over"]].tolist() == ["", NOT_POOLED]


def test_a_pooled_measure_is_blank_if_a_replicate_is_undefined(tmp_path):
    measures = (
        UserMeasure("rate", lambda state: state.parameters.learning_rate),
        UserMeasure("partial", lambda state: 1 if state.replicate else math.nan),
    )
    scenario = replace(build_scenario("noisy", {}), user_measures=measures)
    headline = read_csv(write_tables(tmp_path, scenario)["headline"]).iloc[0]
    assert headline["rate"] == pytest.approx(0.3)
    assert math.isnan(headline["partial"])


def test_fine_histograms_are_not_kept_for_each_replicate():
    partition = build_scenario("noisy", {"replicates": 100}).partitions[0]
    (records,) = simulate_partitions([partition], 1)
    peaks = [
        measure_peak_bytes(
            compute_cell_statistics, partition.cell, itertools.repeat(records, 50), bins, MEASURES
        )
        for bins in (10, 200)
    ]
    assert peaks[1] < 1.5 * peaks[0]


def test_sobol_indices_equal_those_of_salib_in_a_fraction_of_its_memory():
    point_count, names = 512, ["a", "b"]
    outcomes = np.random.default_rng(0).random(point_count * 4)
    expected = sobol.analyze(
        build_unit_problem(names), outcomes, calc_second_order=False, num_resamples=1000, seed=1
    )
    actual = compute_sobol_indices(names, outcomes)
    for column, key in (("first_order", "S1"), ("total", "ST")):
        np.testing.assert_allclose(actual[column], expected[key], rtol=1e-12)
        margins = actual[f"{column}_high"] - actual[column]
        # These terms are nearly normal, so both intervals agree up to the bootstrap's own error.
        np.testing.assert_allclose(margins, expected[f"{key}_conf"], rtol=0.15)
    # One float64 array of all resamples has this size, and SALib holds several.
    assert measure_peak_bytes(compute_sobol_indices, names, outcomes) < 8 * 1000 * point_count
