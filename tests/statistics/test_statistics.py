"""Measures, intervals and tests against known values. Coverage is in test_coverage.py."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from altruism.lab.observations import BUILT_IN
from altruism.statistics import distributions, intervals
from altruism.statistics.contrasts import adjust_holm
from altruism.statistics.drift import estimate_change
from altruism.statistics.power import estimate_rejection_rate
from altruism.statistics.sample import build_sample, describe_sample, resample_histograms
from altruism.store.tables import read_csv, write_csv


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_value_on_an_edge_belongs_to_the_bin_above(dtype):
    shares = np.array([0, 0.3, 0.6, 0.7, 0.49999994, 0.4999, 90 / 300, 1 - 0.7, 1], dtype)
    assert distributions.get_bin_index(shares).tolist() == [0, 3, 6, 7, 5, 4, 3, 3, 9]


def test_the_two_gini_measures_run_in_opposite_directions():
    equal, flat, zero = np.full(10, 0.3), np.arange(10) / 10, np.zeros(10)
    donations = np.array([equal, flat, zero])
    assert distributions.compute_gini(distributions.compute_histograms(donations)) == pytest.approx(
        [0.9, 0, 0.9]
    )
    assert distributions.compute_gini(donations).tolist() == [0, pytest.approx(11 / 30), 0]


@given(st.lists(st.floats(1e-6, 1), min_size=1, max_size=30))
def test_gini_is_half_the_relative_mean_difference(values):
    x = np.array(values)
    assert distributions.compute_gini(x) == pytest.approx(
        np.abs(x[:, None] - x).mean() / 2 / x.mean(), abs=1e-9
    )


def test_distances():
    first, second = np.eye(10)[0], (np.eye(10)[0] + np.eye(10)[4]) / 2
    assert distributions.compute_total_variation(first, second) == 0.5
    assert distributions.compute_wasserstein_distance(first, second) == pytest.approx(0.2)


def test_one_replicate_gives_blank_intervals():
    frequencies = np.eye(10)[:1]
    row = (
        intervals.compute_confidence_interval("mean", np.array([0.5]))
        | intervals.compute_gini_bins_interval(frequencies)
        | intervals.compute_gini_bins_per_run_interval(np.array([0.9]), frequencies)
        | intervals.compute_total_variation_interval(frequencies, np.full(10, 0.1))
        | estimate_change("drift", np.array([0.1]))
    )
    blank_columns = {name for name, value in row.items() if np.isnan(value)}
    assert blank_columns == {name for name in row if name.endswith(("_low", "_high", "_p_value"))}


def test_independent_decisions_give_students_interval():
    shares = np.random.default_rng(0).integers(11, size=40) / 10
    expected = stats.ttest_1samp(shares, 0).confidence_interval()
    for clusters in (None, np.arange(40)):
        row = describe_sample(build_sample(shares, np.ones(40), clusters))
        assert (row["mean_donation_low"], row["mean_donation_high"]) == pytest.approx(expected)
        assert row["effective_n"] == pytest.approx(40)


def compute_jackknife_margin(statistic, units):
    """1.96 standard errors of `statistic`, which takes an array with a row for each unit."""
    values = [statistic(np.delete(units, index, axis=0)) for index in range(len(units))]
    return stats.norm.ppf(0.975) * np.sqrt((len(units) - 1) * np.var(values))


def test_a_large_datasets_gini_measures_have_95_percent_intervals():
    shares = np.repeat([0.05, 0.35, 0.55], [300, 150, 50])
    row = describe_sample(build_sample(shares, np.ones(len(shares))))
    statistics = {
        "gini_donations": distributions.compute_gini,
        "gini_bins": lambda x: distributions.compute_gini(
            distributions.compute_histograms(x[None])[0]
        ),
    }
    for name, statistic in statistics.items():
        margin = min(row[f"{name}_high"] - row[name], row[name] - row[f"{name}_low"])
        assert margin == pytest.approx(compute_jackknife_margin(statistic, shares), rel=0.02)


def test_a_large_cells_histogram_measures_have_95_percent_intervals():
    """No two frequencies are close, so the allowances for bias and for wrong signs vanish."""
    frequencies = np.random.default_rng(0).dirichlet(np.arange(1, 11), 500)
    target = np.arange(10, 0, -1) / 55
    row = intervals.compute_gini_bins_interval(frequencies)
    row |= intervals.compute_total_variation_interval(frequencies, target)
    statistics = {
        "gini_bins": lambda x: distributions.compute_gini(x.mean(axis=0)),
        "total_variation": lambda x: distributions.compute_total_variation(x.mean(axis=0), target),
    }
    for name, statistic in statistics.items():
        expected = compute_jackknife_margin(statistic, frequencies)
        assert row[f"{name}_high"] - row[name] == pytest.approx(expected, rel=0.02)


def test_repeating_each_decision_within_its_cluster_adds_no_information():
    shares = np.random.default_rng(0).integers(11, size=200) / 10
    once = describe_sample(build_sample(shares, np.ones(200)))
    repeated = describe_sample(build_sample(shares, np.full(200, 5), np.arange(200)))
    assert repeated.pop("n") == 5 * once.pop("n")
    assert repeated == pytest.approx(once, rel=0.005)


def test_cluster_standard_error_is_the_jackknife():
    rng = np.random.default_rng(0)
    shares, clusters = rng.random(60), rng.integers(7, size=60)
    deviations = [shares[clusters != index].mean() - shares.mean() for index in range(7)]
    row = describe_sample(build_sample(shares, np.ones(60), clusters))
    expected = np.sqrt(6 / 7 * np.square(deviations).sum())
    assert row["mean_donation_standard_error"] == pytest.approx(expected)


@pytest.mark.parametrize("cluster_count", [200, 1200])
def test_resampled_histograms_respect_clusters(cluster_count):
    rng = np.random.default_rng(0)
    sample = build_sample(
        rng.random(cluster_count), np.full(cluster_count, 9), np.arange(cluster_count)
    )
    expected = np.sqrt(sample.histogram * (1 - sample.histogram) / cluster_count)
    assert resample_histograms(sample, 2000, rng).std(axis=0) == pytest.approx(expected, rel=0.07)


def test_holms_correction():
    assert adjust_holm(np.array([0.04, 0.01, 0.03, 0.9])) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_the_built_in_datasets_have_their_published_values():
    engel, moblab = BUILT_IN["engel"], BUILT_IN["moblab"]
    assert (engel.mean, moblab.mean, moblab.n) == pytest.approx((0.2725, 0.2586, 13_232), abs=5e-5)
    percent = [33.93, 6.64, 10.74, 10.19, 15.32, 20.73, 0.97, 0.54, 0.36, 0.59]
    assert 100 * moblab.histogram == pytest.approx(percent, abs=0.005)
    assert distributions.compute_total_variation(
        engel.histogram, moblab.histogram
    ) == pytest.approx(0.15, abs=0.005)


def test_names_stay_text_in_csv_files(tmp_path):
    names = ["=1+1", "@x", "-5", "+a", "'quoted", "NA", "007", "", "a,b"]
    write_csv(pd.DataFrame({"treatment": names, "gap": -0.5}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().splitlines()[1] == "'=1+1,-0.5"
    assert read_csv(tmp_path / "t.csv")["treatment"].tolist() == names


def test_power_has_a_95_percent_wilson_interval():
    control = np.tile([[0.0], [0.01], [0.02]], 100)
    treated = control + (np.arange(100) < 50)
    row = estimate_rejection_rate(control, treated)
    half_width = 1.959964 / (2 * np.sqrt(100 + 1.959964**2))
    expected = [0.5 - half_width, 0.5, 0.5 + half_width]
    assert [row["power_low"], row["power"], row["power_high"]] == pytest.approx(expected)
