"""The coverage of 95% intervals, and the error rates of tests, on simulated data.

Each test has a quick version, and one marked `verify` with enough trials to hold the stated bounds.
`pytest -m verify -s tests/statistics/test_coverage.py` prints the measured rates.
"""

import functools

import numpy as np
import pandas as pd
import pytest
from SALib.sample import sobol
from SALib.test_functions import Ishigami

import altruism
from altruism.config.designs import build_unit_problem
from altruism.lab.observations import BUILT_IN
from altruism.statistics import distributions, intervals
from altruism.statistics.contrasts import compare_samples, compute_contrasts
from altruism.statistics.drift import estimate_change, flag_drifting_cells
from altruism.statistics.sample import Sample, build_sample, describe_sample
from altruism.tables.sensitivity import compute_sobol_indices

POPULATIONS = BUILT_IN | {"flat": Sample(np.arange(10) / 10 + 0.05, np.ones(10))}
SAMPLE_SIZES = (30, 100, 1000)
# These intervals allow for a bias or for unseen outcomes, so they may cover more than 98%.
CONSERVATIVE = ("gini_bins", "total_variation")


def parametrize_trials(quick_size, quick_count, sizes=SAMPLE_SIZES, count=2000):
    slow = [pytest.param(size, count, marks=pytest.mark.verify) for size in sizes]
    return pytest.mark.parametrize(("size", "trial_count"), [(quick_size, quick_count), *slow])


def compute_rate_margin(trial_count):
    """Three standard errors of a 5% rate, and at least the 3% that the docs state."""
    return max(3 * np.sqrt(0.05 * 0.95 / trial_count), 0.03)


def assert_coverage(label, rows, expected_values, conservative=CONSERVATIVE):
    table = pd.DataFrame(rows)
    margin = compute_rate_margin(len(table))
    for name, value in expected_values.items():
        is_covered = (table[f"{name}_low"] - 1e-9 <= value) & (
            value <= table[f"{name}_high"] + 1e-9
        )
        coverage = is_covered.mean()
        print(f"coverage: {label}, {name}: {coverage:.3f}")
        assert coverage >= 0.95 - margin, name
        assert coverage <= 0.95 + margin or name.startswith(conservative), name


def assert_error_rate(label, is_rejected):
    rate, trial_count = np.mean(is_rejected), len(is_rejected)
    print(f"rejections: {label}: {rate:.3f}")
    assert rate <= 0.05 + 3 * np.sqrt(0.05 * 0.95 / trial_count)


def draw_decisions(population, rng, size):
    return rng.choice(population.shares, size, p=population.weights)


def draw_clustered_sample(population, rng, habits, ids, max_round_count=5):
    """Each subject plays 1 to `max_round_count` rounds, and repeats a habit 70% of the time."""
    subjects = np.repeat(ids, rng.integers(1, max_round_count + 1, len(ids)))
    fresh = draw_decisions(population, rng, len(subjects))
    shares = np.where(rng.random(len(subjects)) < 0.7, habits[subjects], fresh)
    return build_sample(shares, np.ones(len(shares)), subjects)


def draw_sample(population, rng, size, is_clustered=False):
    shares = draw_decisions(population, rng, size)
    if is_clustered:
        return draw_clustered_sample(population, rng, shares, np.arange(size))
    return build_sample(shares, np.ones(size))


@parametrize_trials(30, 200)
@pytest.mark.parametrize(
    ("name", "is_clustered"),
    [("engel", False), ("moblab", False), ("flat", False), ("engel", True)],
)
def test_dataset_intervals(name, is_clustered, size, trial_count):
    population, rng = POPULATIONS[name], np.random.default_rng(0)
    samples = [draw_sample(population, rng, size, is_clustered) for _ in range(trial_count)]
    label = f"{name}, {size} {'clusters' if is_clustered else 'decisions'}"
    expected = {
        "mean_donation": population.mean,
        "gini_bins": distributions.compute_gini(population.histogram),
        "gini_donations": population.gini_donations,
    }
    assert_coverage(label, map(describe_sample, samples), expected)
    for model_name, model in (("exact", population.histogram), ("far", np.arange(10) / 45)):
        rows = (
            intervals.compute_total_variation_interval(
                rng.multinomial(1000, model, 20) / 1000,
                sample.histogram,
                sample.histogram_covariance,
                sample.degrees_of_freedom,
            )
            for sample in samples
        )
        distance = distributions.compute_total_variation(model, population.histogram)
        assert_coverage(f"{label}, {model_name} model", rows, {"total_variation": distance})


def assert_cell_coverage(label, donations, replicate_count, trial_count, drifts=None):
    """Draw cells from the pool `donations`, of shape (replicates, agents)."""
    rng, target = np.random.default_rng(0), BUILT_IN["engel"].histogram
    frequencies = distributions.compute_histograms(donations)
    gini_bins = distributions.compute_gini(frequencies)
    values = {
        "mean_donation": donations.mean(axis=1, dtype=float),
        "gini_donations": distributions.compute_gini(donations),
    }
    rows = []
    for indices in rng.integers(len(donations), size=(trial_count, replicate_count)):
        row = (
            intervals.compute_gini_bins_interval(frequencies[indices])
            | intervals.compute_gini_bins_per_run_interval(gini_bins[indices], frequencies[indices])
            | intervals.compute_total_variation_interval(frequencies[indices], target)
        )
        for name, column in values.items():
            row |= intervals.compute_confidence_interval(name, column[indices])
        rows.append(row if drifts is None else row | estimate_change("drift", drifts[indices]))
    histogram = frequencies.mean(axis=0)
    expected = {name: column.mean() for name, column in values.items()} | {
        "gini_bins": distributions.compute_gini(histogram),
        "gini_bins_per_run": gini_bins.mean(),
        "total_variation": distributions.compute_total_variation(histogram, target),
        **({} if drifts is None else {"drift": drifts.mean()}),
    }
    assert_coverage(f"{label}, {replicate_count} replicates", rows, expected)


@parametrize_trials(4, 200, sizes=(4, *SAMPLE_SIZES))
@pytest.mark.parametrize("shape", ["flat", "consensus"])
def test_cell_intervals(shape, size, trial_count):
    rng = np.random.default_rng(0)
    donations = rng.random((5000, 100))
    if shape == "consensus":  # Most runs end in one bin, which differs between runs.
        donations = rng.normal(0.35, 0.03, (5000, 1)) + donations / 50
    assert_cell_coverage(shape, donations, size, trial_count)


@functools.cache
def simulate_pool(learning_rate, habituation, noise):
    return altruism.simulate(
        learning_rate=learning_rate,
        habituation=habituation,
        noise=noise,
        replicates=2000,
        agents=100,
        transient=300,
        window=100,
        max_steps=400,
    )


@pytest.mark.verify
@pytest.mark.parametrize("replicate_count", [4, *SAMPLE_SIZES])
@pytest.mark.parametrize("cell", [(0.5, 0.5, 0.1), (0.2, 0.8, 0.01), (0.8, 0.2, 0.1)])
def test_cell_intervals_of_the_model(cell, replicate_count):
    pool = simulate_pool(*cell)
    donations, drifts = np.stack(pool["donations"]), pool["drift"].to_numpy()
    assert_cell_coverage(f"model {cell}", donations, replicate_count, 2000, drifts)


@parametrize_trials(10, 40, sizes=[10], count=1000)
def test_false_discovery_rate_of_drifting(size, trial_count):
    """No cell drifts, so the rate is the chance that any cell is flagged."""
    is_flagged = []
    for drifts in np.random.default_rng(0).normal(0, 0.01, (trial_count, 121, size)):
        summary = pd.DataFrame(estimate_change("second_half_change", row) for row in drifts)
        summary = summary.assign(replicates=size, unconverged=0)
        is_flagged.append(flag_drifting_cells(summary)["drifting"].any())
    assert_error_rate("drifting, 121 cells", is_flagged)


def draw_treatments(design, rng, size):
    """Two samples from Engel's distribution."""
    population = POPULATIONS["engel"]
    if design == "independent":
        return draw_sample(population, rng, size), draw_sample(population, rng, 2 * size)
    habits = draw_decisions(population, rng, 3 * size)
    if design == "attrition":
        # Subjects stay if their habit is 0.2 or less, and then give like a new subject.
        stayers = np.flatnonzero(habits[: 2 * size] <= 0.2)
        later = draw_decisions(population, rng, len(stayers))
        return (
            build_sample(later, np.ones(len(later)), stayers),
            build_sample(habits[: 2 * size], np.ones(2 * size), np.arange(2 * size)),
        )
    ids, max_round_count = {
        "between": (np.arange(size, 2 * size), 5),
        "one-shot": (np.arange(size, 3 * size), 1),
        "within": (np.arange(size), 5),
        "mixed": (np.arange(size // 2, 2 * size), 2),
    }[design]
    return (
        draw_clustered_sample(population, rng, habits, np.arange(size)),
        draw_clustered_sample(population, rng, habits, ids, max_round_count),
    )


@parametrize_trials(30, 100, count=1000)
@pytest.mark.parametrize(
    "design", ["independent", "between", "one-shot", "within", "mixed", "attrition"]
)
def test_contrasts_without_an_effect(design, size, trial_count):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        compare_samples(*draw_treatments(design, rng, size), rng, permutation_count=199)
        for _ in range(trial_count)
    )
    assert_coverage(f"{design}, {size} units", table, {"mean_difference": 0})
    for column in ("p_value_unadjusted", "distribution_p_value_unadjusted"):
        assert_error_rate(f"{design}, {size} units, {column}", table[column] <= 0.05)
    if design in ("within", "mixed"):
        assert_coverage(f"{design}, {size} units", table, {"paired_difference": 0})


@pytest.mark.verify
def test_familywise_error_rate_of_contrasts():
    rng, population = np.random.default_rng(0), POPULATIONS["engel"]
    smallest_p_values = pd.DataFrame(
        compute_contrasts({name: draw_sample(population, rng, 30) for name in "abcd"}, seed)[
            ["p_value", "distribution_p_value"]
        ].min()
        for seed in range(300)
    )
    for column, p_values in smallest_p_values.items():
        assert_error_rate(f"4 treatments, {column}", p_values <= 0.05)


@pytest.mark.verify
@pytest.mark.parametrize("noise", [0, 3])
@pytest.mark.parametrize("point_count", [32, 128, 512, 1024])
def test_sobol_intervals_cover_on_average(point_count, noise):
    """A single index can cover less: the bootstrap cannot see errors common to a whole design."""
    exact = {"first_order": [0.3139, 0.4424, 0], "total": [0.5576, 0.4424, 0.2437]}
    is_covered = []
    for seed in range(300):
        points = sobol.sample(
            build_unit_problem("xyz"), point_count, calc_second_order=False, seed=seed
        )
        errors = np.random.default_rng(seed).normal(0, noise, (2, len(points)))
        outcomes = Ishigami.evaluate((2 * points - 1) * np.pi) + errors
        table = compute_sobol_indices(list("xyz"), outcomes)
        is_covered.append(
            [(table[f"{k}_low"] <= v) & (table[f"{k}_high"] >= v) for k, v in exact.items()]
        )
    coverage = np.mean(is_covered, axis=0).ravel()
    label = f"Sobol, {point_count} points, noise {noise}"
    print(f"coverage: {label}: {coverage.round(3)}, mean {coverage.mean():.3f}")
    assert coverage.mean() >= 0.92
