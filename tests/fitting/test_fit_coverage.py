"""The coverage of a fit's 95% intervals, on data simulated from parameters drawn from the prior."""

import functools

import numpy as np
import pandas as pd
import pytest

from altruism.config.designs import get_point
from altruism.fitting.best_cell import estimate_distance
from altruism.fitting.posterior import summarize_marginals
from altruism.fitting.results import tabulate_differences
from altruism.statistics.measures import compute_histograms, compute_total_variation
from altruism.store.cells import Partition
from support.fit_support import HistogramCache, build_fit, build_observations, simulate_population

ONE_PARAMETER = {"noise": [0, 0.6]}
THREE_PARAMETERS = {"habituation": [0, 1], "noise": [0, 0.6], "free_rider_share": [0, 0.2]}
ONE_PARAMETER_FIT = build_fit(ONE_PARAMETER, 300, step_count=500)
TREATMENT_COUNT = 3  # So that each fit gives as many differences as posteriors.


@pytest.fixture(scope="module")
def cache():
    return HistogramCache()


def observe_donations(population, rng, sample_size):
    return build_observations(rng.choice(population["donations"], sample_size))


def observe_repeated_decisions(population, rng):
    """Each of 50 subjects decides six times, and repeats her first decision 70% of the time."""
    donations = rng.choice(population["donations"], (50, 6))
    donations = np.where(rng.random((50, 6)) < 0.7, donations[:, :1], donations)
    return build_observations(donations.ravel(), np.arange(50).repeat(6))


def observe_expectations(population, rng):
    """Each of 100 subjects states both a donation and an expectation."""
    subjects = rng.choice(len(population["donations"]), 100)
    donations, aspirations = (values[subjects] for values in population.values())
    return build_observations(donations, expectations=aspirations)


def iter_intervals(fit, cache, observe, data_parameters, rng):
    """Fit new datasets, and yield (kind, parameter, low, high, true value) for every interval."""
    points = {
        str(k): get_point(fit.free, rng.random(len(fit.free))) for k in range(TREATMENT_COUNT)
    }
    populations = {
        name: simulate_population(fit, point | data_parameters, int(rng.integers(10**6, 10**9)))
        for name, point in points.items()
    }
    treatments = {name: observe(population, rng) for name, population in populations.items()}
    inference = cache.run_inference(fit, treatments)
    for name, data in treatments.items():
        for row in summarize_marginals(inference.build_posterior(name), fit.free):
            parameter = row["parameter"]
            yield "posterior", parameter, row["low"], row["high"], points[name][parameter]
        best = inference.build_validation(name).best
        reference = Partition(best.cell, range(1000, 1200))
        _, low, high = estimate_distance(cache.get_histograms(best)[0], data).values()
        (true_histogram,) = compute_histograms(populations[name]["donations"][None])
        distance = compute_total_variation(
            cache.get_histograms(reference)[0].mean(axis=0), true_histogram
        )
        yield "distance", "", low, high, distance
    for row in tabulate_differences(inference).itertuples():
        difference = points[row.treatment][row.parameter] - points[row.reference][row.parameter]
        yield "difference", row.parameter, row.low, row.high, difference


def measure_coverage(fit, cache, observe, dataset_count=450, **data_parameters):
    """The share of intervals that hold the true value, by kind and parameter."""
    rng = np.random.default_rng(0)
    intervals = pd.DataFrame(
        [
            row
            for _ in range(dataset_count // TREATMENT_COUNT)
            for row in iter_intervals(fit, cache, observe, data_parameters, rng)
        ],
        columns=["kind", "parameter", "low", "high", "truth"],
    )
    is_covered = intervals["truth"].between(intervals["low"], intervals["high"])
    coverage = is_covered.groupby([intervals["kind"], intervals["parameter"]]).mean()
    print(f"\n{coverage.round(3).to_string()}")
    return coverage


def assert_nominal_coverage(coverage):
    assert coverage[["posterior", "difference"]].between(0.92, 0.98).all(), coverage
    # The interval of a distance allows for the largest plausible bias, so it is conservative.
    assert coverage["distance"].item() >= 0.92


@pytest.mark.verify
@pytest.mark.parametrize(
    ("fit", "sample_size"),
    [
        *((ONE_PARAMETER_FIT, size) for size in (30, 100, 1000)),
        *((build_fit(THREE_PARAMETERS, 600, step_count=24), size) for size in (30, 100)),
        # This posterior spans only a few of 24 steps, so it needs the continuous model.
        (build_fit(THREE_PARAMETERS, 600, step_count=10**6), 1000),
    ],
    ids=[f"{count}-{size}" for count in ("one", "three") for size in (30, 100, 1000)],
)
def test_intervals_cover_92_to_98_percent(fit, cache, sample_size):
    observe = functools.partial(observe_donations, sample_size=sample_size)
    assert_nominal_coverage(measure_coverage(fit, cache, observe))


@pytest.mark.verify
def test_intervals_cover_with_repeated_decisions(cache):
    assert_nominal_coverage(measure_coverage(ONE_PARAMETER_FIT, cache, observe_repeated_decisions))


@pytest.mark.verify
def test_intervals_cover_with_expectations(cache):
    fit = build_fit({"learning_rate": [0, 1]}, 300, step_count=300, noise=0.2)
    assert_nominal_coverage(measure_coverage(fit, cache, observe_expectations))


@pytest.mark.verify
@pytest.mark.parametrize("sample_size", [30, 100, 1000])
def test_the_distance_of_a_wrong_model_is_covered(cache, sample_size):
    fit = build_fit(ONE_PARAMETER, 48, step_count=500)
    observe = functools.partial(observe_donations, sample_size=sample_size)
    coverage = measure_coverage(fit, cache, observe, egalitarian_share=0.4)
    assert coverage["distance"].item() >= 0.92


@pytest.mark.verify
@pytest.mark.parametrize("sample_size", [30, 1000])
def test_the_check_seldom_rejects_the_true_model(cache, sample_size):
    fit, rng, p_values = build_fit(ONE_PARAMETER, 100, step_count=500), np.random.default_rng(0), []
    for seed in range(200):
        population = simulate_population(fit, get_point(fit.free, rng.random(1)), seed)
        inference = cache.run_inference(fit, {"": observe_donations(population, rng, sample_size)})
        p_values.append(inference.check_predictions("", cache.get_histograms).p_value)
    print(f"\nrejection rate {(rejection_rate := np.mean(np.array(p_values) <= 0.05))}")
    assert rejection_rate <= 0.08  # Two standard errors above 5%.


@pytest.mark.parametrize(
    ("fit", "sample_size"),
    [(build_fit(ONE_PARAMETER, 100), 1000), (build_fit(THREE_PARAMETERS, 150, step_count=6), 30)],
    ids=["one", "three"],
)
def test_intervals_cover_in_a_few_datasets(fit, cache, sample_size):
    """At a true coverage of 95%, more than 6 of 42 intervals miss with a probability of 0.4%."""
    observe = functools.partial(observe_donations, sample_size=sample_size)
    coverage = measure_coverage(fit, cache, observe, 42)
    assert (coverage.groupby("kind").mean() >= 36 / 42).all(), coverage
