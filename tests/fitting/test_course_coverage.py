"""The intervals and the ranking of course fits, over simulated experiments of ten sessions.

A `budget` keeps these within minutes. It makes each fit less precise than the default is.
"""

import numpy as np
import pandas as pd
import pytest

from altruism.fitting.posterior import compute_credible_interval
from support.session_support import NOISES, RATES, build_dataset, estimate_fit, simulate_games

pytestmark = pytest.mark.verify

FREE = RATES | NOISES
NO_LEARNING = {"learning_rate": 0, "habituation": 0}


def test_intervals_cover_the_true_parameters_and_are_narrow():
    rng, rows = np.random.default_rng(0), []
    for index in range(200):
        truth = {name: rng.uniform(*bounds) for name, bounds in FREE.items()}
        dataset = build_dataset(simulate_games(seed=1000 + index, **truth))
        estimate = estimate_fit(dataset, FREE, budget=200, seed=index)
        samples, weights, effective_size = estimate.posterior
        for name, value in truth.items():
            interval = compute_credible_interval(samples[name].to_numpy(), weights, effective_size)
            rows.append(
                {
                    "parameter": name,
                    "is_covered": interval["low"] <= value <= interval["high"],
                    "width": interval["high"] - interval["low"],
                    "is_rejected": estimate.predictive_check[0] <= 0.05,
                }
            )
    summary = (
        pd.DataFrame(rows)
        .groupby("parameter")
        .agg({"is_covered": "mean", "width": "median", "is_rejected": "mean"})
    )
    print(summary)
    assert summary["is_covered"].between(0.92, 0.98).all()
    assert summary["width"]["learning_rate"] <= 0.10
    assert summary["width"]["habituation"] <= 0.20
    assert summary["is_rejected"].max() <= 0.08


@pytest.mark.parametrize(
    ("truth", "has_learning"),
    [(NO_LEARNING, False), ({"learning_rate": 0.5, "habituation": 0.5, "noise": 0.1}, True)],
)
def test_the_evidence_prefers_the_true_model(truth, has_learning):
    log_bayes_factors = []
    for index in range(20):
        dataset = build_dataset(simulate_games(seed=2000 + index, response_noise=0.05, **truth))
        learning, no_learning = (
            estimate_fit(dataset, free, seed=index, **settings).compute_log_evidence()[0]
            for free, settings in ((FREE, {"budget": 200}), (NOISES, {"budget": 64} | NO_LEARNING))
        )
        log_bayes_factors.append(learning - no_learning)
    print(np.round(log_bayes_factors, 1))
    assert np.mean((np.array(log_bayes_factors) > 0) == has_learning) >= 0.9
