"""The likelihood, the sampler and the summaries of a posterior."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from altruism.fitting.emulator import Emulator
from altruism.fitting.inference import Inference
from altruism.fitting.likelihood import compute_concentrations, compute_replicate_log_likelihoods
from altruism.fitting.posterior import (
    Posterior,
    compute_credible_interval,
    compute_effective_size,
    summarize_differences,
    summarize_marginals,
)
from altruism.fitting.results import tabulate_differences, tabulate_posterior
from altruism.fitting.sampler import Proposal, adapt_proposal
from altruism.statistics.distributions import compute_histograms
from altruism.store.cells import Partition
from support.fit_support import (
    build_fit,
    build_observations,
    estimate_gaussian_evidence,
    run_inference,
    simulate_partition,
    simulate_population,
)

NOISE = {"noise": [0, 0.6]}


def draw_donations(point, sample_size, seed):
    population = simulate_population(build_fit(NOISE, 16), point, seed)
    return np.random.default_rng(seed).choice(population["donations"], sample_size)


def fit_observations(observations, free=NOISE, budget=64, **fixed):
    inference = run_inference(build_fit(free, budget, **fixed), {"": observations})
    return tabulate_posterior(inference, "")


def get_interval_width(tables):
    return tables["posterior"].eval("high - low").item()


def compute_log_likelihood(concentrations, counts):
    by_replicate = compute_replicate_log_likelihoods(concentrations[None], counts[None])
    return np.log(np.exp(by_replicate).mean())


@given(st.integers(16, 200_000), st.integers(1, 50))
def test_the_rounds_use_most_of_the_budget(budget, treatment_count):
    sizes = build_fit(NOISE, budget).list_round_sizes(treatment_count)
    assert 0.9 * budget <= sum(sizes) <= budget and min(sizes) > 0


def test_the_likelihood_sums_to_one_over_all_samples():
    histograms = np.array([[[0.9, 0.1, 0], [0.2, 0.8, 0], [0.5, 0.5, 0]]])
    samples = np.array([c for c in itertools.product(range(6), repeat=3) if sum(c) == 5])
    concentrations = compute_concentrations(histograms, 100)
    probabilities = np.exp([compute_log_likelihood(concentrations, counts) for counts in samples])
    assert probabilities.sum() == pytest.approx(1)
    assert (probabilities > 0).all()


def test_the_likelihood_of_large_populations_is_the_mean_multinomial_probability():
    histograms, counts = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]), np.array([12, 5, 3])
    expected = np.log(stats.multinomial.pmf(counts, 20, histograms).mean())
    concentrations = compute_concentrations(histograms[None], 10**6)
    assert compute_log_likelihood(concentrations, counts) == pytest.approx(expected, abs=1e-3)


def test_the_smoothing_does_not_count_the_variance_of_a_population_twice():
    rng, probabilities = np.random.default_rng(0), np.full(10, 0.1)
    histograms = rng.multinomial(200, probabilities, (1, 2000)) / 200
    smoothed = [rng.dirichlet(each) for each in compute_concentrations(histograms, 200)[0]]
    assert np.var(smoothed, axis=0).mean() == pytest.approx(0.1 * 0.9 / 200, rel=0.1)


def test_the_sampler_matches_an_exact_posterior():
    """The likelihood is half the density of independent Beta variables, so its mean is 1/2."""
    target, rng = stats.beta([200, 1], [400, 30]), np.random.default_rng(1)

    def compute_log_likelihoods(draws):
        return target.logpdf(draws.positions).sum(axis=1) + np.log(0.5)

    proposal = adapt_proposal(Proposal.from_prior(2), compute_log_likelihoods, rng)
    draws = proposal.draw_sample(4000, rng)
    log_weights = draws.log_prior_weights + compute_log_likelihoods(draws)
    weights = special.softmax(log_weights)
    assert compute_effective_size(weights) > 2000
    assert np.exp(log_weights).mean() == pytest.approx(0.5, abs=0.03)
    for levels in target.cdf(draws.positions).T:
        interval = compute_credible_interval(levels, weights, compute_effective_size(weights))
        assert interval["median"] == pytest.approx(0.5, abs=0.04)
        assert [interval["low"], interval["high"]] == pytest.approx([0.025, 0.975], abs=0.01)


def test_a_known_evidence_is_within_its_standard_error():
    """test_fit_coverage.py measures the bias and the standard error over many seeds."""
    log_evidence, standard_error = estimate_gaussian_evidence(5, 1000, seed=0)
    assert abs(log_evidence) < 3 * standard_error < 0.3


def test_the_emulator_follows_a_trend_and_keeps_choices_apart():
    ranges = build_fit(NOISE | {"noise_rule": ["additive", "lapse"]}).free
    positions, queries = np.random.default_rng(0).random((2, 200, 2))

    def compute_statistic(positions):
        return positions[:, 0] ** 2 + 10 * (positions[:, 1] >= 0.5)

    statistics = compute_statistic(positions)[:, None, None] + np.array([[-1], [1]])
    ((_, emulated),) = Emulator(ranges, positions, statistics, np.eye(2)).iter_replicates(queries)
    residuals = emulated[..., 0] - compute_statistic(queries)[:, None]
    assert residuals == pytest.approx(np.tile([-1, 1], (200, 8)), abs=0.005)


def test_sixteen_treatments_are_precise_by_default():
    noises = np.linspace(0.05, 0.55, 16)
    treatments = {
        str(seed): build_observations(draw_donations({"noise": noise}, 100, seed))
        for seed, noise in enumerate(noises)
    }
    inference = run_inference(build_fit(NOISE), treatments)
    posteriors = [estimate.posterior for estimate in inference.estimates.values()]
    assert min(posterior.effective_size for posterior in posteriors) >= 400
    assert len(inference.trials) < 16 * 200
    rows = pd.DataFrame(
        row for p in posteriors for row in summarize_marginals(p, inference.fit.free)
    )
    differences = tabulate_differences(inference).astype({"treatment": int, "reference": int})
    assert (differences.query("treatment - reference >= 10")["low"] > 0).all()
    assert differences.query("treatment - reference == 1").eval("low < 0 < high").mean() > 0.5
    # At a true coverage of 95%, more than 3 of 16 intervals miss with a probability of 0.7%.
    assert ((rows["low"] <= noises) & (noises <= rows["high"])).sum() >= 13


def test_a_fit_that_stays_imprecise_ends_at_its_limit(monkeypatch):
    monkeypatch.setattr("altruism.study.fits.MAX_DEFAULT_TRIALS", 40)
    inference = run_inference(build_fit(NOISE), {"": build_observations(np.full(500, 0.95))})
    assert len(inference.trials) == 40 and not inference.estimates[""].is_precise


def test_a_model_without_free_parameters_has_the_evidence_of_its_cell():
    observations = build_observations(draw_donations({"noise": 0.2}, 100, 2))
    tables = fit_observations(observations, {}, None, noise=0.2)
    (check,) = tables["check"].itertuples()
    assert tables["posterior"].empty and check.effective_samples >= 400
    partition = Partition(build_fit({}, noise=0.2).build_cell({}), range(10_000, 13_000))
    histograms = compute_histograms(simulate_partition.__wrapped__(partition)["donations"])
    probabilities = stats.multinomial.pmf((100 * observations.histogram).round(), 100, histograms)
    assert check.log_evidence == pytest.approx(np.log(probabilities.mean()), abs=0.2)


def test_a_rejected_or_imprecise_fit_gives_no_difference():
    first, second = (build_observations(draw_donations({"noise": 0.3}, 60, k)) for k in (0, 1))
    treatments = {"a": first, "b": second, "misfit": build_observations(np.repeat([0.2, 0.8], 30))}
    differences = tabulate_differences(run_inference(build_fit(NOISE, 100), treatments))
    assert differences[["treatment", "reference"]].to_numpy().tolist() == [["b", "a"]]
    imprecise = run_inference(
        build_fit(NOISE | {"noise_rule": ["additive", "lapse"]}, 16), treatments
    )
    assert tabulate_differences(imprecise).empty
    assert tabulate_posterior(imprecise, "a")["posterior"]["choice_probabilities"].isna().all()


def test_marginals_and_differences_of_known_samples():
    free = {"noise": {"from": 0.01, "to": 1, "scale": "log"}, "noise_rule": ["lapse", "additive"]}
    ranges, noise = build_fit(free, 16).free, np.geomspace(0.01, 1, 4000)
    samples = pd.DataFrame({"noise": noise, "noise_rule": ["additive"] * 1000 + ["lapse"] * 3000})
    prior = Posterior(samples, np.full(4000, 1 / 4000), 4000)
    numeric, choice = summarize_marginals(prior, ranges)
    assert [numeric["median"], numeric["width_ratio"]] == pytest.approx([0.1, 1], rel=0.01)
    assert choice["choice_probabilities"] == "additive: 0.25, lapse: 0.75"

    constant = prior._replace(samples=samples.assign(noise=0.01 * 100**0.75))
    (difference,) = summarize_differences(prior, constant, ranges, np.random.default_rng(0))
    assert difference["median"] == pytest.approx(0.1 - 0.01 * 100**0.75, abs=0.002)
    assert difference["probability_positive"] == pytest.approx(0.25, abs=0.002)


def test_a_difference_has_a_95_percent_interval():
    uniform = Posterior(
        pd.DataFrame({"noise": np.linspace(0, 0.6, 4001)}), np.ones(4001) / 4001, 4001
    )
    zero = uniform._replace(samples=uniform.samples * 0)
    (row,) = summarize_differences(
        uniform, zero, build_fit(NOISE, 16).free, np.random.default_rng(0)
    )
    assert [row["low"], row["high"]] == pytest.approx([0.015, 0.585], abs=0.001)


def test_the_predictive_band_holds_95_percent_of_the_samples():
    observations = build_observations(draw_donations({"noise": 0.3}, 400, 2))
    band = fit_observations(observations, {"noise": [0.3, 0.3]}, 16)["predictive"]
    # A sample of 400 from a population of 256 has the variance of both.
    variance = band["median"] * (1 - band["median"]) * (1 / 400 + 1 / 256)
    half_widths = (band["high"] - band["low"]) / 2 / np.sqrt(variance)
    assert half_widths.mean() == pytest.approx(1.96, abs=0.15)


def test_repeated_decisions_of_a_subject_do_not_narrow_the_posterior():
    donations, subjects = draw_donations({"noise": 0.2}, 40, 1), np.arange(40).repeat(9)
    once, clustered, unclustered = (
        get_interval_width(fit_observations(observations))
        for observations in (
            build_observations(donations),
            build_observations(donations[subjects], subjects),
            build_observations(donations[subjects]),
        )
    )
    assert clustered == pytest.approx(once, rel=0.25)
    assert unclustered < 0.7 * once


def test_expectations_identify_the_learning_rate():
    free, rng = {"learning_rate": [0, 1]}, np.random.default_rng(0)
    population = simulate_population(build_fit(free, 16, noise=0.2), {"learning_rate": 0.5}, 1)
    donations, aspirations = (rng.choice(values, 200) for values in population.values())
    without, with_expectations = (
        fit_observations(build_observations(donations, None, expectations), free, noise=0.2)
        for expectations in (None, aspirations)
    )
    assert get_interval_width(with_expectations) < 0.6 * get_interval_width(without)
    assert with_expectations["predictive"]["variable"].unique().tolist() == [
        "donation",
        "expectation",
    ]
    assert not with_expectations["check"]["rejected"].item()
    impossible = build_observations(donations, None, np.repeat([0.0, 0.95], 100))
    assert fit_observations(impossible, free, noise=0.2)["check"]["rejected"].item()


def test_the_check_rejects_only_data_that_the_model_cannot_produce():
    plausible, implausible = (
        fit_observations(build_observations(donations), budget=100)["check"].iloc[0]
        for donations in (draw_donations({"noise": 0.2}, 60, 2), np.repeat([0.2, 0.8], 30))
    )
    assert plausible["summary"].startswith("The data do not reject the model")
    assert "Warning" not in plausible["summary"]
    assert not plausible["rejected"] and not plausible["too_few_samples"]
    assert implausible["summary"].startswith("The data reject the model")
    assert implausible["rejected"] and implausible["p_value"] == 0.001


def test_a_small_budget_gives_a_warning():
    observations = build_observations(draw_donations({"noise": 0.2}, 60, 2))
    check = fit_observations(observations, budget=16)["check"].iloc[0]
    assert check["too_few_samples"] and check["effective_samples"] < 100
    assert "Remove or increase `budget`" in check["summary"]


def test_the_evidence_penalizes_a_parameter_that_the_data_do_not_need():
    observations = build_observations(draw_donations({"noise": 0.1}, 500, 3))
    true, extended, wrong = (
        fit_observations(observations, free, 64, **fixed)["check"]["log_evidence"].item()
        for free, fixed in (
            (NOISE, {}),
            (NOISE | {"free_rider_share": [0, 0.5]}, {}),
            (NOISE, {"free_rider_share": 0.3}),
        )
    )
    assert true > extended + 1 > wrong + 10


def test_the_cell_without_fixed_agents_has_none_after_an_event_either():
    schedule = [{"step": 5, "free_rider_share": 0.1, "habituation": 0.2}]
    fit = build_fit(NOISE, 16, schedule=schedule, egalitarian_share=0.1, envious_share=0.1)
    inference = run_inference(fit, {"": build_observations(np.array([0.1, 0.2]))})
    _, parameters = inference.build_validation("").without_fixed.cell.parameters.apply_events()[-1]
    assert parameters.type_counts == (230, 26, 0, 0)
    assert parameters.habituation == 0.2


def test_fits_over_the_same_ranges_share_their_first_round():
    small, large = (
        Inference(build_fit(NOISE, budget), {"": build_observations(np.array([share]))}).pending
        for budget, share in ((100, 0.1), (400, 0.9))
    )
    assert len(small) == 16 and small == large[:16]


def test_draws_stop_early_only_where_the_replicates_are_too_few():
    def draw_sample(donations, budget):
        treatments = {"": build_observations(donations)}
        return run_inference(build_fit(NOISE, budget), treatments).estimates[""].sample

    misfit = draw_sample(np.tile([0.0, 0.5], 5000), budget=64)
    draw_count = compute_effective_size(misfit.weights)
    assert 4 / misfit.simulation_variance <= draw_count < 1600
    assert misfit.effective_size < 100
    precise = draw_sample(draw_donations({"noise": 0.3}, 30, seed=1), budget=64)
    assert compute_effective_size(precise.weights) >= 1600
