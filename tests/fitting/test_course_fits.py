"""Fits to the course of sessions."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import altruism
from altruism.errors import AltruismError
from altruism.figures.fit_charts import build_predictive_chart
from altruism.fitting.course_statistics import compute_course_statistics, sum_course
from altruism.lab.courses import Course
from support.session_support import (
    COLUMNS,
    NOISES,
    RATES,
    build_dataset,
    estimate_fit,
    simulate_games,
    start_fit,
)
from support.study import ROOT, Study

SESSIONS = {"path": str(Path(__file__).parents[1] / "data/sessions.csv"), "endowment": 10}
NOISY = {"noise": 0.1, "response_noise": 0.05}
QUICK = {"budget": 32, "fresh_replicates": 8}


def test_the_regression_recovers_an_exact_rule():
    """Each subject moves her gift by 0.3 of a receipt's surprise, and her expectation by 0.6."""
    rng = np.random.default_rng(0)
    shape = 20, 12, 16
    gave, expected, received = np.empty(shape), np.empty(shape), rng.uniform(0, 0.5, shape)
    gave[:, 0], expected[:, 0] = rng.uniform(0, 0.5, (2, 20, 16))
    received[:, ::2] = np.nan
    for index in range(11):
        for values, rate in ((gave, 0.3), (expected, 0.6)):
            surprise = np.nan_to_num(received[:, index] - values[:, index])
            values[:, index + 1] = values[:, index] + rate * surprise
    gave[:, 1::2] = np.nan
    moments = sum_course(Course(gave, received, expected), np.eye(12)).moments.sum(axis=0)
    statistics = compute_course_statistics(moments).reshape(2, -1)
    # The slope, four other coefficients and spreads, the slopes' variance, and the repeats' spread.
    assert statistics[:, :7] == pytest.approx(np.outer([0.3, 0.6], np.eye(7)[0]), abs=0.005)


def test_treatments_of_irregular_sessions_get_their_own_rates():
    arms = [
        simulate_games(sessions=3, agents=size, rounds=length, habituation=rate, seed=size, **NOISY)
        .assign(arm=arm)
        .eval(f"session = session + {10 * size}")
        for arm, rate, size, length in [
            ("fast", 0.8, 12, 10),
            ("fast", 0.8, 15, 8),
            ("slow", 0.2, 16, 10),
        ]
    ]
    games = pd.concat(arms).sample(frac=0.95, random_state=0)
    dataset = build_dataset(games, by="arm", expectation_column=None)
    fit = altruism.run_fit(dataset, {"habituation": [0, 1]}, **NOISY | QUICK | {"budget": 64})
    assert fit.posterior["median"].tolist() == pytest.approx([0.8, 0.2], abs=0.15)
    assert set(fit.predictive["variable"]) == {"donation"}
    assert fit.best[["agents", "rounds"]].to_numpy().tolist() == [[16, 10]] * 2
    fast_means = games[games["arm"] == "fast"].groupby("round")["gave"].mean()
    assert fit.predictive["data"][:10].tolist() == pytest.approx(fast_means.tolist(), abs=1e-5)
    assert len(build_predictive_chart(fit).figure.axes) == 4


def test_a_rule_file_is_fitted_and_repeats_for_the_same_seed():
    model = {"rule_file": ROOT / "studies/rules/reciprocator.py", "response_noise": 0.05}
    dataset = build_dataset(simulate_games(reciprocator_share=0.5, **model))
    first, second = (
        altruism.run_fit(dataset, {"reciprocator_share": [0, 1]}, **model, **QUICK) for _ in "ab"
    )
    assert first.posterior["median"][0] == pytest.approx(0.5, abs=0.15)
    assert first.samples.equals(second.samples)


@pytest.mark.parametrize(("share", "is_rejected"), [(1 / 16, False), (0, True)])
def test_the_check_tells_whether_the_model_has_the_confederate(share, is_rejected):
    games = simulate_games(free_rider_share=1 / 16, **NOISY)
    games["expected"] = games["expected"].mask(games["role"] == "dictator")
    estimate = estimate_fit(build_dataset(games), {}, budget=16, free_rider_share=share, **NOISY)
    assert (estimate.predictive_check[0] <= 0.05) == is_rejected


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"cluster_column": ["session", "subject"]},
        {"session_column": "session", "subject_column": "subject"},
    ],
)
@pytest.mark.parametrize(
    "length", [{"rounds": 15}, {"transient": 0, "window": 15, "max_steps": 15}]
)
def test_a_histogram_fit_of_pooled_rounds_is_refused(keys, length):
    dataset = {"table": pd.read_csv(SESSIONS["path"]), "donation": "gave", "endowment": 10, **keys}
    with pytest.raises(AltruismError, match=r"several rounds.*15 steps.*`round_column`"):
        altruism.run_fit(dataset, RATES, agents=16, **length)
    assert start_fit(dataset | {"where": {"round": 15}}, RATES, agents=16, **length).pending


@pytest.mark.parametrize(
    ("keys", "settings", "message"),
    [
        ({}, {"agents": 20}, "agents is 20, but the sessions have 16"),
        ({}, {"window": 15}, "give the size and the length of each run. Remove window"),
        ({"where": {"role": "dictator"}}, {}, "no subject both gives and receives"),
        ({"where": {"round": 1}}, {}, "no subject both gives and receives"),
        ({"where": {"subject": 1}}, {}, "a session has a single subject"),
    ],
)
def test_a_design_that_the_model_cannot_follow_is_refused(keys, settings, message):
    with pytest.raises(AltruismError, match=message):
        altruism.run_fit(build_dataset(simulate_games(sessions=2), **keys), RATES, **settings)


@pytest.mark.slow
def test_the_workflow_fits_a_course_once_and_as_run_fit_does(tmp_path):
    settings = {"free": {"habituation": [0, 1]}, **NOISY, **QUICK}
    study = Study(tmp_path).write_config(
        scenarios={},
        datasets={"lab": SESSIONS | COLUMNS},
        fits={"own": {"dataset": "lab", **settings}},
    )
    study.run_snakemake(cores=1)
    expected = altruism.run_fit(SESSIONS | COLUMNS, **settings)
    assert (
        study.read_table("fits/own/posterior.csv")["median"][0] == expected.posterior["median"][0]
    )
    assert "validated on simulated sessions only" in (study.results / "report.html").read_text()
    assert "Nothing to be done" in study.run_snakemake(cores=1)


@pytest.mark.verify
@pytest.mark.parametrize("name", ["learning_rate_dispersion", "habituation_dispersion"])
def test_the_data_tell_whether_subjects_differ(name):
    free = dict.fromkeys(("learning_rate_dispersion", "habituation_dispersion"), (0, 0.8))
    dataset = build_dataset(simulate_games(**NOISY, **{name: 0.4}))
    fit = altruism.run_fit(dataset, RATES | NOISES | free, budget=400)
    intervals = fit.posterior.set_index("parameter")
    print(intervals.iloc[:, 1:4])
    (other,) = free.keys() - {name}
    assert 0.1 < intervals["low"][name] < 0.4 < intervals["high"][name]
    assert intervals["high"][other] < 0.3


@pytest.mark.verify
def test_a_default_fit_includes_the_rates_of_independently_simulated_sessions():
    """Another program drew the file, with both rates at 0.5."""
    fit = altruism.run_fit(SESSIONS | COLUMNS, RATES | NOISES)
    rates = fit.posterior.set_index("parameter").loc[list(RATES)]
    assert (rates["low"] < 0.5).all()
    assert (rates["high"] > 0.5).all()
    assert not fit.check[["rejected", "too_few_samples"]].any(axis=None)
