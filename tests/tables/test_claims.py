"""The verdicts on the paper's claims, from tables whose values are known."""

import numpy as np
import pandas as pd
import pytest
import yaml

from altruism.paper.claims import evaluate_claims
from altruism.paper.experiments import EXPERIMENT_PARAMETERS, is_shipped_model
from altruism.parameters import DEFAULTS
from altruism.store.tables import write_csv
from support.study import ROOT

GRID = pd.MultiIndex.from_product(
    [np.arange(11) / 10] * 2, names=["learning_rate", "habituation"]
).to_frame(index=False)
IS_INTERIOR = ~GRID.isin([0, 1]).any(axis=1)
LEARNING = "Learning is necessary under large noise"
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
        "gini_bins": 0.46,
        "second_half_change": 0.0,
        "second_half_change_high": 0.001,
    }
    return pd.DataFrame(DEFAULTS | GRID.to_dict("series") | measures | columns)


@pytest.fixture
def evaluate(tmp_path):
    """Evaluates the claims for scenarios in which every agent has her cell's mean donation."""

    def evaluate_summaries(*summaries, is_shipped_model=True):
        summary_paths, bins_paths = [], []
        for index, summary in enumerate(summaries):
            (directory := tmp_path / f"scenario_{index}").mkdir(exist_ok=True)
            summary_paths.append(directory / "summary.csv")
            bins_paths.append(directory / "bins.parquet")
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
        LEARNING,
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


def build_drifting_summary(change, margin=0.001, **parameters):
    changes = np.where(IS_INTERIOR, change, 0)
    columns = {"second_half_change": changes, "second_half_change_high": changes + margin}
    return build_summary(0.27, noise=0.1, **parameters, **columns)


@pytest.mark.parametrize(
    ("change", "margin", "expected"),
    # The mean of 81 independent cells has a ninth of their 95% margin.
    [(-0.004, 0.035, "fell by 0.004 in scenario_0."), (-0.004, 0.037, ""), (0.0009, 0.0, "")],
)
def test_a_mean_that_still_changes_has_a_caveat(evaluate, change, margin, expected):
    caveat = evaluate(build_drifting_summary(change, margin)).loc[LARGE_NOISE_MEAN, "caveat"]
    assert expected in caveat
    assert bool(caveat) == bool(expected)


def test_every_claim_names_its_scenarios_and_their_drift(evaluate):
    claims = evaluate(
        build_drifting_summary(-0.02),
        build_drifting_summary(-0.03, envious_share=0.05),
        build_drifting_summary(0.01, free_rider_share=0.001),
    ).query("verdict != 'not tested'")
    envy, free_riders = claims.iloc[-2], claims.iloc[-1]
    assert (envy["scenarios"], envy["cells"]) == ("scenario_0 and scenario_1", "0 < l, h < 1")
    assert envy["caveat"].endswith("fell by 0.020 in scenario_0 and fell by 0.030 in scenario_1.")
    assert free_riders["caveat"].endswith("and rose by 0.010 in scenario_2.")
    assert claims["scenarios"].str.startswith("scenario_0").all()
    assert claims.index[~claims["caveat"].str.contains("fell by 0.020")].tolist() == [LEARNING]
    assert claims.loc[LEARNING, "cells"] == "l = 0 or h = 0"


def test_the_claim_about_learning_gives_its_counterexample(evaluate):
    large_noise, small_noise = build_summary(0.27, noise=0.1), build_summary(0.37, noise=0.01)
    assert "lacks small noise" in evaluate(large_noise).loc[LEARNING, "caveat"]
    assert evaluate(large_noise, small_noise).loc[LEARNING, "caveat"] == ""
    small_noise.loc[2, "mean_donation"] = 0.268
    caveat = evaluate(large_noise, small_noise).loc[LEARNING, "caveat"]
    assert "scenario_1, the cell with l = 0 and h = 0.2 has a mean of 0.268 and G = 0.460" in caveat


def test_values_from_engels_histogram_are_not_shown_as_the_papers(evaluate):
    claims = evaluate(build_summary(0.27, noise=0.1)).filter(like="Engel", axis=0)
    assert claims["target"].tolist() == pytest.approx([0.2725, 0.455], abs=5e-4)
    assert claims["published"].isna().all()
    assert not claims["published_text"].str.contains(r"\d").any()
    assert claims["reason"].str.endswith("from Engel's histogram.").all()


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
        LEARNING: 0.269,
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
        ("altruism.paper.experiments.is_shipped_source", lambda: False),
    ],
    ids=["rule", "engine"],
)
def test_edited_source_is_not_the_shipped_model(monkeypatch, target, replacement):
    assert is_shipped_model()
    monkeypatch.setattr(target, replacement)
    assert not is_shipped_model()
