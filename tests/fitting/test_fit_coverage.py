"""The precision and coverage of default fits, to data from parameters drawn from the prior."""

import functools
import itertools

import numpy as np
import pandas as pd
import pytest

from altruism.api.runs import iter_simulated_cells
from altruism.config.designs import get_point
from altruism.fitting.best_cell import estimate_distance
from altruism.fitting.inference import Inference, read_fitted_treatments
from altruism.fitting.posterior import summarize_differences, summarize_marginals
from altruism.statistics.distributions import compute_histograms, compute_total_variation
from altruism.store.cells import Partition
from altruism.study.definition import read_study
from support.fit_support import (
    build_fit,
    build_observations,
    estimate_gaussian_evidence,
    run_inference,
    simulate_partition,
    simulate_population,
)
from support.study import ROOT

pytestmark = pytest.mark.verify

ONE_PARAMETER = {"noise": [0, 0.6]}
TWO_PARAMETERS = ONE_PARAMETER | {"habituation": [0, 1]}
THREE_PARAMETERS = TWO_PARAMETERS | {"free_rider_share": [0, 0.2]}
DATASET_COUNT = 450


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


def covers_distance(inference, treatment, population):
    """Whether the best cell's interval holds its distance from the whole population."""
    best = inference.build_validation(treatment).best
    fresh, reference = (
        compute_histograms(simulate_partition.__wrapped__(partition)["donations"])
        for partition in (best, Partition(best.cell, range(10**6, 10**6 + 200)))
    )
    _, low, high = estimate_distance(fresh, inference.treatments[treatment]).values()
    (histogram,) = compute_histograms(population["donations"][None])
    return low <= compute_total_variation(reference.mean(axis=0), histogram) <= high


def fit_new_datasets(fit, observe, treatment_count, data_parameters, index):
    """Fit new treatments. For each, return its true parameters, its posterior and some outcomes."""
    rng, names = np.random.default_rng([index, len(fit.free)]), map(str, range(treatment_count))
    points = {name: get_point(fit.free, rng.random(len(fit.free))) for name in names}
    populations = {
        name: simulate_population(fit, point | data_parameters, int(rng.integers(10**6, 10**9)))
        for name, point in points.items()
    }
    inference = run_inference(fit, {k: observe(v, rng) for k, v in populations.items()})
    results = []
    for name, estimate in inference.estimates.items():
        outcomes = {
            "precise": estimate.posterior.effective_size >= 400,
            "rejected": estimate.predictive_check[0] <= 0.05,
            "distance": covers_distance(inference, name, populations[name]),
            "cells": len(inference.trials) / treatment_count,
        }
        results.append((points[name], estimate.posterior, outcomes))
    return results


def iter_outcomes(fit, results):
    """Yield (kind, parameter, value). A difference is between consecutive datasets."""
    for point, posterior, outcomes in results:
        yield from ((kind, "", value) for kind, value in outcomes.items())
        for row in summarize_marginals(posterior, fit.free):
            name = row["parameter"]
            yield "posterior", name, row["low"] <= point[name] <= row["high"]
    rng = np.random.default_rng(0)
    for (point, posterior, _), (other_point, other, _) in itertools.pairwise(results):
        for row in summarize_differences(posterior, other, fit.free, rng):
            name = row["parameter"]
            yield "difference", name, row["low"] <= point[name] - other_point[name] <= row["high"]


def measure_rates(fits, observe, treatment_count=1, dataset_count=DATASET_COUNT, **data_parameters):
    """The mean of each kind of outcome, by parameter. `fits` share `dataset_count` equally."""
    rows = []
    for fit in fits:
        results = []
        for index in range(dataset_count // len(fits) // treatment_count):
            results += fit_new_datasets(fit, observe, treatment_count, data_parameters, index)
        rows += iter_outcomes(fit, results)
    outcomes = pd.DataFrame(rows, columns=["kind", "parameter", "value"]).astype({"value": float})
    if len(fits) > 1:  # Only the noise is free in all, so the others are counted together.
        outcomes["parameter"] = outcomes["parameter"].replace([*THREE_PARAMETERS][1:], "others")
    rates = outcomes.groupby(["kind", "parameter"])["value"].mean()
    print(f"\n{rates.round(3).to_string()}")
    return rates


def assert_nominal_rates(rates):
    assert rates[["posterior", "difference"]].between(0.92, 0.98).all(), rates
    assert rates["precise"].item() >= 0.95
    assert rates["rejected"].item() <= 0.07  # Two standard errors above 5%.
    # The interval of a distance allows for the largest plausible bias, so it is conservative.
    assert rates["distance"].item() >= 0.92


@pytest.mark.parametrize("sample_size", [30, 100, 1000])
def test_default_fits_of_one_to_three_parameters(sample_size):
    fits = [*map(build_fit, (ONE_PARAMETER, TWO_PARAMETERS, THREE_PARAMETERS))]
    observe = functools.partial(observe_donations, sample_size=sample_size)
    assert_nominal_rates(measure_rates(fits, observe))


def test_a_posterior_that_spans_few_of_24_steps():
    observe = functools.partial(observe_donations, sample_size=1000)
    assert_nominal_rates(measure_rates([build_fit(THREE_PARAMETERS, step_count=24)], observe, 3))


def test_an_integer_parameter():
    fixed = {"noise": 0.05, "habituation": 0.1, "slope_tolerance": 1, "window": 2, "max_steps": 99}
    observe = functools.partial(observe_donations, sample_size=1000)
    assert_nominal_rates(measure_rates([build_fit({"transient": [1, 60]}, **fixed)], observe))


def test_repeated_decisions():
    assert_nominal_rates(measure_rates([build_fit(ONE_PARAMETER)], observe_repeated_decisions, 3))


def test_expectations():
    fit = build_fit({"learning_rate": [0, 1]}, noise=0.2)
    assert_nominal_rates(measure_rates([fit], observe_expectations, 3))


@pytest.mark.parametrize("sample_size", [30, 100, 1000])
def test_the_distance_of_a_wrong_model_is_covered(sample_size):
    fit = build_fit(ONE_PARAMETER, 48, step_count=500)
    observe = functools.partial(observe_donations, sample_size=sample_size)
    rates = measure_rates([fit], observe, 3, 150, egalitarian_share=0.4)
    assert rates["distance"].item() >= 0.92


def assert_honest_standard_error(errors, standard_errors):
    ratio = np.sqrt(np.mean(errors**2) / np.mean(standard_errors**2))
    print(f"\nmean error {errors.mean():.3f}, standard error {standard_errors.mean():.3f}")
    print(f"root mean square error over standard error {ratio:.2f}")
    assert 0.5 < ratio < 1.5  # The ratio of 20 estimates has a standard deviation of 0.16.


@pytest.mark.parametrize(("parameter_count", "budget"), [(5, 1000), (7, 3000)])
def test_a_known_evidence_has_no_bias_and_an_honest_standard_error(parameter_count, budget):
    results = [estimate_gaussian_evidence(parameter_count, budget, seed) for seed in range(20)]
    errors, standard_errors = np.array(results).T
    assert_honest_standard_error(errors, standard_errors)
    assert abs(errors.mean()) < 0.1


def test_the_standard_error_of_the_evidence_matches_its_spread_over_seeds():
    point = {"noise": 0.2, "habituation": 0.5, "free_rider_share": 0.1}
    population = simulate_population(build_fit(THREE_PARAMETERS), point, 10**6)
    data = {"": observe_donations(population, np.random.default_rng(0), 1000)}
    fits = (build_fit(THREE_PARAMETERS, seed=seed) for seed in range(20))
    results = [run_inference(fit, data).estimates[""].compute_log_evidence() for fit in fits]
    log_evidences, standard_errors = np.array(results).T
    assert_honest_standard_error(log_evidences - log_evidences.mean(), standard_errors)


def test_the_fits_to_engel_are_precise_with_fewer_than_5000_cells():
    """Version 0.2 simulated 5,000 cells for them, and the cells take nearly all of the time."""
    study = read_study([ROOT / "config.yaml", ROOT / "studies/fit_engel.yaml"], {})
    inferences = {k: Inference(fit, read_fitted_treatments(fit)) for k, fit in study.fits.items()}
    for inference in inferences.values():
        while inference.pending:
            inference.complete_round(lambda cells: iter_simulated_cells(cells, 2, lambda _: None))
    assert sum(len(inference.trials) for inference in inferences.values()) < 5000
    assert inferences["engel"].estimates[""].posterior.effective_size >= 400
