"""The likelihood, the sampler and the summaries of a posterior."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from altruism.fitting.inference import Inference
from altruism.fitting.likelihood import compute_concentrations, compute_log_likelihood
from altruism.fitting.posterior import (
    Posterior,
    compute_credible_interval,
    compute_effective_size,
    summarize_differences,
    summarize_marginals,
)
from altruism.fitting.results import tabulate_differences, tabulate_posterior
from altruism.fitting.sampler import Sampler
from altruism.study.fits import SearchSchedule
from support.fit_support import HistogramCache, build_fit, build_observations, simulate_population

NOISE = {"noise": [0, 0.6]}


@pytest.fixture(scope="module")
def cache():
    return HistogramCache()


def draw_donations(point, sample_size, seed):
    population = simulate_population(build_fit(NOISE, 16), point, seed)
    return np.random.default_rng(seed).choice(population["donations"], sample_size)


def fit_observations(cache, observations, free=NOISE, budget=200, **fixed):
    inference = cache.run_inference(build_fit(free, budget, **fixed), {"": observations})
    return tabulate_posterior(inference, "", cache.get_histograms)


def get_interval_width(tables):
    return tables["posterior"].eval("high - low").item()


@given(st.integers(16, 200_000))
def test_the_schedule_uses_most_of_the_budget(budget):
    assert 0.9 * budget <= sum(SearchSchedule.from_budget(budget).round_sizes) <= budget


def test_the_likelihood_sums_to_one_over_all_samples():
    histograms = np.array([[[0.9, 0.1, 0], [0.2, 0.8, 0], [0.5, 0.5, 0]]])
    samples = np.array([c for c in itertools.product(range(6), repeat=3) if sum(c) == 5])
    concentrations = compute_concentrations(histograms, 100)
    probabilities = np.exp(compute_log_likelihood(concentrations, samples[:, None]))
    assert probabilities.sum() == pytest.approx(1)
    assert (probabilities > 0).all()


def test_the_likelihood_of_large_populations_is_the_mean_multinomial_probability():
    histograms, counts = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]), np.array([12, 5, 3])
    expected = np.log(stats.multinomial.pmf(counts, 20, histograms).mean())
    concentrations = compute_concentrations(histograms[None], 10**6)
    assert compute_log_likelihood(concentrations, counts[None]) == pytest.approx(expected, abs=1e-3)


def test_the_smoothing_does_not_count_the_variance_of_a_population_twice():
    rng, probabilities = np.random.default_rng(0), np.full(10, 0.1)
    histograms = rng.multinomial(200, probabilities, (1, 2000)) / 200
    smoothed = [rng.dirichlet(each) for each in compute_concentrations(histograms, 200)[0]]
    assert np.var(smoothed, axis=0).mean() == pytest.approx(0.1 * 0.9 / 200, rel=0.1)


def test_the_sampler_matches_the_exact_posteriors_of_two_targets():
    """Each likelihood is half the density of independent Beta variables, so its mean is 1/2."""
    targets = [stats.beta([200, 1], [400, 30]), stats.beta([50, 1], [5, 1])]
    schedule = SearchSchedule.from_budget(4000)
    sampler, rounds = Sampler(schedule, 2, len(targets), seed=1), []
    for _ in schedule.round_sizes:
        rounds.append(sampler.propose_positions())
        log_likelihoods = np.array([each.logpdf(rounds[-1]).sum(axis=1) for each in targets])
        sampler.record_results(log_likelihoods + np.log(0.5), -log_likelihoods)
    for index, target in enumerate(targets):
        weights = sampler.compute_weights(index)
        assert compute_effective_size(weights) > 700
        assert sampler.compute_log_evidence(index) == pytest.approx(np.log(0.5), abs=0.1)
        for levels in target.cdf(np.concatenate(rounds)).T:
            interval = compute_credible_interval(levels, weights, compute_effective_size(weights))
            assert interval["median"] == pytest.approx(0.5, abs=0.05)
            assert [interval["low"], interval["high"]] == pytest.approx([0.025, 0.975], abs=0.015)


def test_marginals_and_differences_of_known_samples():
    free = {"noise": {"from": 0.01, "to": 1, "scale": "log"}, "noise_rule": ["lapse", "additive"]}
    ranges, noise = build_fit(free, 16).free, np.geomspace(0.01, 1, 4000)
    samples = pd.DataFrame({"noise": noise, "noise_rule": ["additive"] * 1000 + ["lapse"] * 3000})
    prior = Posterior(samples, np.full(4000, 1 / 4000), 0)
    numeric, choice = summarize_marginals(prior, ranges)
    assert [numeric["median"], numeric["width_ratio"]] == pytest.approx([0.1, 1], rel=0.01)
    assert choice["choice_probabilities"] == "additive: 0.25, lapse: 0.75"

    constant = prior._replace(samples=samples.assign(noise=0.01 * 100**0.75))
    (difference,) = summarize_differences(prior, constant, ranges, np.random.default_rng(0))
    assert difference["median"] == pytest.approx(0.1 - 0.01 * 100**0.75, abs=0.002)
    assert difference["probability_positive"] == pytest.approx(0.25, abs=0.002)


def test_a_difference_has_a_95_percent_interval():
    uniform = Posterior(pd.DataFrame({"noise": np.linspace(0, 0.6, 4001)}), np.ones(4001) / 4001, 0)
    zero = uniform._replace(samples=uniform.samples * 0)
    (row,) = summarize_differences(
        uniform, zero, build_fit(NOISE, 16).free, np.random.default_rng(0)
    )
    assert [row["low"], row["high"]] == pytest.approx([0.015, 0.585], abs=0.001)


def test_the_predictive_band_holds_95_percent_of_the_samples(cache):
    observations = build_observations(draw_donations({"noise": 0.3}, 400, 2))
    band = fit_observations(cache, observations, {"noise": [0.3, 0.3]}, 16)["predictive"]
    # A sample of 400 from a population of 256 has the variance of both.
    variance = band["median"] * (1 - band["median"]) * (1 / 400 + 1 / 256)
    half_widths = (band["high"] - band["low"]) / 2 / np.sqrt(variance)
    assert half_widths.mean() == pytest.approx(1.96, abs=0.15)


def test_samples_from_one_model_show_no_treatment_effect(cache):
    treatments = {
        str(seed): build_observations(draw_donations({"noise": 0.3}, 60, seed)) for seed in range(6)
    }
    treatments["small"] = build_observations(draw_donations({"noise": 0.05}, 60, 6))
    differences = tabulate_differences(cache.run_inference(build_fit(NOISE, 400), treatments))
    has_effect = differences["treatment"] == "small"
    assert (differences.loc[has_effect, "high"] < 0).tolist() == [True] * 6
    assert differences[~has_effect].eval("low < 0 < high").mean() >= 0.8


def test_repeated_decisions_of_a_subject_do_not_narrow_the_posterior(cache):
    donations, subjects = draw_donations({"noise": 0.2}, 40, 1), np.arange(40).repeat(9)
    once, clustered, unclustered = (
        get_interval_width(fit_observations(cache, observations))
        for observations in (
            build_observations(donations),
            build_observations(donations[subjects], subjects),
            build_observations(donations[subjects]),
        )
    )
    assert clustered == pytest.approx(once, rel=0.25)
    assert unclustered < 0.7 * once


def test_expectations_identify_the_learning_rate(cache):
    free, rng = {"learning_rate": [0, 1]}, np.random.default_rng(0)
    population = simulate_population(build_fit(free, 16, noise=0.2), {"learning_rate": 0.5}, 1)
    donations, aspirations = (rng.choice(values, 200) for values in population.values())
    without, with_expectations = (
        fit_observations(cache, build_observations(donations, None, expectations), free, noise=0.2)
        for expectations in (None, aspirations)
    )
    assert get_interval_width(with_expectations) < 0.6 * get_interval_width(without)
    assert with_expectations["predictive"]["variable"].unique().tolist() == [
        "donation",
        "expectation",
    ]
    assert not with_expectations["check"]["rejected"].item()
    impossible = build_observations(donations, None, np.repeat([0.0, 0.95], 100))
    assert fit_observations(cache, impossible, free, noise=0.2)["check"]["rejected"].item()


def test_the_check_rejects_only_data_that_the_model_cannot_produce(cache):
    plausible, implausible = (
        fit_observations(cache, build_observations(donations), budget=300)["check"].iloc[0]
        for donations in (draw_donations({"noise": 0.2}, 60, 2), np.repeat([0.2, 0.8], 30))
    )
    assert plausible["summary"].startswith("The data do not reject the model")
    assert "Warning" not in plausible["summary"]
    assert not plausible["rejected"] and not plausible["too_few_samples"]
    assert implausible["summary"].startswith("The data reject the model")
    assert implausible["rejected"] and implausible["p_value"] == 0.001


def test_a_small_budget_gives_a_warning(cache):
    observations = build_observations(draw_donations({"noise": 0.2}, 60, 2))
    check = fit_observations(cache, observations, budget=16)["check"].iloc[0]
    assert check["too_few_samples"] and check["effective_samples"] < 16
    assert "Increase `budget`" in check["summary"]


def test_the_evidence_penalizes_a_parameter_that_the_data_do_not_need(cache):
    observations = build_observations(draw_donations({"noise": 0.1}, 500, 3))
    true, extended, wrong = (
        fit_observations(cache, observations, free, step_count=30, **fixed)["check"][
            "log_evidence"
        ].item()
        for free, fixed in (
            (NOISE, {}),
            (NOISE | {"free_rider_share": [0, 0.5]}, {}),
            (NOISE, {"free_rider_share": 0.3}),
        )
    )
    assert true > extended + 1 > wrong + 10


def test_the_cell_without_fixed_agents_has_none_after_an_event_either(cache):
    schedule = [{"step": 5, "free_rider_share": 0.1, "habituation": 0.2}]
    fit = build_fit(NOISE, 16, schedule=schedule, egalitarian_share=0.1, envious_share=0.1)
    inference = cache.run_inference(fit, {"": build_observations(np.array([0.1, 0.2]))})
    _, parameters = inference.build_validation("").without_fixed.cell.parameters.apply_events()[-1]
    assert parameters.type_counts == (230, 26, 0, 0)
    assert parameters.habituation == 0.2


def test_fits_over_the_same_ranges_share_their_first_round():
    small, large = (
        Inference(build_fit(NOISE, budget), {"": build_observations(np.array([share]))}).pending
        for budget, share in ((100, 0.1), (400, 0.9))
    )
    assert len(small) == 16 and small == large[:16]
