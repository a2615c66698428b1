"""The verdicts on the paper's claims, from tables whose values are known."""

import numpy as np
import pandas as pd
import pytest
import yaml

from altruism.paper.claims import evaluate_claims
from altruism.paper.experiments import EXPERIMENT_PARAMETERS
from altruism.paper.model import is_shipped_model
from altruism.parameters import DEFAULTS
from altruism.store.tables import write_csv
from support.study import ROOT

GRID = pd.MultiIndex.from_product(
    [np.arange(11) / 10] * 2, names=["learning_rate", "habituation"]
).to_frame(index=False)
IS_INTERIOR = ~GRID.isin([0, 1]).any(axis=1)
LARGE_NOISE_MEAN = "Large noise gives a mean of 0.27"
SCENARIOS = yaml.safe_load((ROOT / "config.yaml").read_text())["scenarios"]


def build_summary(mean_donation, **columns):
    """The paper's grid. A scalar `mean_donation` applies to the interior, and the edges have 0."""
    if np.isscalar(mean_donation):
        mean_donation = np.where(IS_INTERIOR, mean_donation, 0)
    measures = {
        "replicates": 100,
        "mean_donation": mean_donation,
        "mean_aspiration": mean_donation + 0.02,
        "gini_bins_per_run": 0.9,
        "drift": 0.0,
        "drift_high": 0.001,
    }
    return pd.DataFrame(DEFAULTS | GRID.to_dict("series") | measures | columns)


@pytest.fixture
def evaluate(tmp_path):
    """Evaluates the claims for scenarios in which every agent has her cell's mean donation."""

    def evaluate_summaries(*summaries, is_shipped_model=True):
        summary_paths, bins_paths = [], []
        for index, summary in enumerate(summaries):
            summary_paths.append(tmp_path / f"summary_{index}.csv")
            bins_paths.append(tmp_path / f"bins_{index}.parquet")
            write_csv(summary.assign(cell=range(len(summary))), summary_paths[-1])
            frequencies = np.eye(10)[(summary["mean_donation"] * 10).astype(int)].ravel()
            bins = {
                "bin": np.tile(range(10), len(summary)),
                "donation_frequency": frequencies,
                "aspiration_frequency": frequencies,
            }
            pd.DataFrame(bins).to_parquet(bins_paths[-1])
        evaluate_claims(summary_paths, bins_paths, is_shipped_model, tmp_path / "claims.csv")
        claims = pd.read_csv(tmp_path / "claims.csv", index_col="claim", dtype={"caveat": str})
        return claims.fillna({"caveat": ""})

    return evaluate_summaries


def test_verdicts_follow_the_values(evaluate):
    claims = evaluate(
        build_summary(0.35),
        build_summary(0.28, noise=0.1),
        build_summary(0.2, noise=0.1, envious_share=0.05),
    )
    claims_by_verdict = {verdict: set(rows.index) for verdict, rows in claims.groupby("verdict")}
    assert claims_by_verdict["holds"] == {
        "Without noise most give about 30%",
        "There is almost no heterogeneity",
        LARGE_NOISE_MEAN,
        "Large noise has Engel's mean",
        "Learning is necessary",
    }
    assert claims_by_verdict["not tested"] == {
        "Small noise gives a mean of 0.37",
        "Small noise gives G = 0.85",
        "Free-riders change them greatly",
    }
    assert claims.loc["The results are robust to envy", "value"] == pytest.approx(0.08)
    gini = claims.loc["Large noise gives G = 0.71"]
    assert gini["gap"] == pytest.approx(0.19)
    assert (gini["published_text"], gini["value_text"]) == ("G = 0.71", "G = 0.900")
    assert gini["reason"].endswith("is not within 0.02 of 0.71: the gap is 0.190.")


@pytest.mark.parametrize(
    "change",
    [
        {"replicates": 99},
        {"agents": 500},
        {"transient": 1000},
        {"noise_rule": "additive"},
        {"egalitarian_share": 0.01},
        {"rule_file": "loss_aversion.py"},
        {"network": "erdos_renyi"},
        {"habituation_dispersion": 0.1},
        {"schedule": '[{"step": 5, "noise": 0.0}]'},
        {"start": "dataset", "start_dataset": "engel"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_another_experiment_tests_no_claim(evaluate, change):
    assert set(evaluate(build_summary(0.27, noise=0.1, **change))["verdict"]) == {"not tested"}


def test_an_edited_model_tests_no_claim(evaluate):
    claims = evaluate(build_summary(0.27, noise=0.1), is_shipped_model=False)
    assert set(claims["verdict"]) == {"not tested"}


def test_the_papers_cells_are_found_beside_those_of_a_rule_file(evaluate):
    other_rule = build_summary(0.6, noise=0.1, rule_file="other.py", own_parameter=2.0)
    claims = evaluate(pd.concat([other_rule, build_summary(0.27, noise=0.1)], ignore_index=True))
    assert claims.loc[LARGE_NOISE_MEAN, "value"] == pytest.approx(0.27)


@pytest.mark.parametrize(
    ("drift", "half_width", "expected"),
    [(-0.004, 0.005, "fell by 0.004 in the last 1,000 steps"), (-0.004, 0.05, ""), (0.0, 0.0, "")],
)
def test_a_mean_that_still_changes_has_a_caveat(evaluate, drift, half_width, expected):
    claims = evaluate(build_summary(0.27, noise=0.1, drift=drift, drift_high=drift + half_width))
    caveat = claims.loc[LARGE_NOISE_MEAN, "caveat"]
    assert expected in caveat
    assert bool(caveat) == bool(expected)


def test_the_reference_cells_give_the_documented_means(evaluate):
    assert SCENARIOS == EXPERIMENT_PARAMETERS
    claims = evaluate(
        *(
            build_summary(cells["mean_donation"].to_numpy(), **SCENARIOS[name])
            for name, cells in pd.read_csv(ROOT / "tests/data/reference_cells.csv").groupby(
                "scenario"
            )
        )
    )
    expected_values = {
        "Small noise gives a mean of 0.37": 0.367,
        LARGE_NOISE_MEAN: 0.271,
        "Learning is necessary": 0.269,
        "The results are robust to envy": 0.008,
        "Free-riders change them greatly": 0.220,
    }
    selected = claims.loc[list(expected_values)]
    assert selected["value"].to_dict() == pytest.approx(expected_values, abs=0.005)
    assert set(selected["verdict"]) == {"holds"}


@pytest.mark.parametrize(
    ("target", "replacement"),
    [
        ("altruism.simulation.rules.loading.PAPER_RULE_DIGEST", "edited"),
        ("altruism.paper.model.is_shipped_source", lambda: False),
    ],
    ids=["rule", "engine"],
)
def test_edited_source_is_not_the_shipped_model(monkeypatch, target, replacement):
    assert is_shipped_model()
    monkeypatch.setattr(target, replacement)
    assert not is_shipped_model()
