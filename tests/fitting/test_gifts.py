"""Data are compared with the model's gifts, in whole tokens, by sweeps and by fits."""

import io
import sys

import numpy as np
import pandas as pd
import pytest

import altruism
from altruism.errors import AltruismError
from altruism.lab.dataset import read_dataset
from altruism.store.tables import read_csv
from altruism.study.definition import build_study
from altruism.tables import gifts

MODEL = {"agents": 300, "transient": 20, "window": 10, "max_steps": 30}
# Nobody learns, so every final state is the initial one.
CONSTANT_RULE = """
RANDOM_DRAWS = {"coin": "uniform"}
AGENT_STATE = {"bonus": 0.2}

def initialize_agent(agent, draws, model):
    return 0.46, 0.7

def update_recipient(agent, gift, draws, model):
    return agent.aspiration, agent.donation

def compute_gift(agent, draws, model):
    return GIFT
"""
TOKEN_RULE = """
def compute_gift(agent, draws, model):
    return round(agent.donation * 10) / 10
"""


def create_dataset(gave, **settings):
    return {"table": pd.DataFrame({"gave": gave}), "donation": "gave", "endowment": 10, **settings}


def compute_distances(tmp_path, gift, dataset, **parameters):
    (path := tmp_path / "constant.py").write_text(CONSTANT_RULE.replace("GIFT", gift))
    sweep = altruism.run_sweep(
        **MODEL, rule_file=path, replicates=4, datasets={"lab": dataset}, **parameters
    )
    return sweep.distances.iloc[0]


@pytest.mark.parametrize(
    ("gift", "gave", "settings", "distance"),
    [
        ("0.37", [4, 4], {}, 0),
        ("0.37", [3, 3], {}, 1),
        ("0.37", [3, 3.5], {}, 0),
        ("0.37", [4, 4.5], {"token_count": 10}, 0),
        ("0.37", [3, 3], {"token_count": 100}, 0),
        ("0.37", [37, 38], {"endowment": 100}, 0),
        ("0.9 if agent.donation >= 0.7 else 0.1", [9, 9], {}, 0),
        ("agent.donation + agent.bonus", [9, 9], {}, 0),
        ("0.9 if model.step >= 29 else 0.1", [9, 9], {}, 0),
        ("0.9 if draws.coin < 0.25 else 0.1", [9, 1, 1, 1], {}, pytest.approx(0, abs=0.05)),
    ],
)
def test_a_sweep_compares_gifts_in_tokens(tmp_path, gift, gave, settings, distance):
    distances = compute_distances(tmp_path, gift, create_dataset(gave, **settings))
    assert distances["total_variation"] == distance


@pytest.mark.parametrize(
    ("network", "share"),
    [({}, 1 / 299), ({"network": "edge_list", "placement": "highest_degree"}, 299 / 300)],
    ids=["well mixed", "star"],
)
def test_a_gift_that_depends_on_the_partner_goes_to_a_neighbour(tmp_path, network, share):
    """One free-rider gets gifts of 0.9. In the star she is every other agent's only neighbour."""
    if network:
        (path := tmp_path / "star.csv").write_text("".join(f"7,{k}\n" for k in range(8, 307)))
        network = network | {"edge_list_path": path}
    gift = "0.9 if agent.partner.donation == 0 else 0.1"
    distances = compute_distances(
        tmp_path, gift, create_dataset([9, 9]), free_rider_share=1 / 300, **network
    )
    assert 1 - distances["total_variation"] == pytest.approx(share, abs=0.01)


def test_a_fixed_agent_gives_her_donation(tmp_path):
    dataset = create_dataset([0, 4, 4, 5])
    shares = {"free_rider_share": 0.25, "egalitarian_share": 0.25}
    assert compute_distances(tmp_path, "0.37", dataset, **shares)["total_variation"] == 0


def test_expectations_are_compared_with_aspirations_in_tokens(tmp_path):
    table = pd.DataFrame({"gave": [1, 1], "guess": [5, 7]})
    dataset = create_dataset([], table=table, expectation_column="guess")
    distances = compute_distances(tmp_path, "0.1", dataset)
    assert distances[["total_variation", "expectation_total_variation"]].tolist() == [0, 0.5]
    assert distances["expectation_wasserstein"] == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("content", "settings", "token_counts"),
    [
        ("gave\n3\n7\n", {}, [10]),
        ("gave\n3\n7.5\n", {}, [None]),
        ("gave\n3\n7\n", {"endowment": 10.5}, [None]),
        ("gave\n0\n7\n", {"endowment": 49, "donation": None, "kept": "gave"}, [49]),
        ("gave,guess\n3,4.5\n7,2\n", {"expectation_column": "guess"}, [None]),
        ("gave,pie\n3,10\n7,20\n", {"endowment": "pie"}, [None]),
        ("gave,pie,arm\n3,10,a\n7,20,b\n", {"endowment": "pie", "by": "arm"}, [10, 20]),
        ("gave\n3.5\n7\n", {"token_count": 20}, [20]),
    ],
)
def test_the_token_count_is_inferred(tmp_path, content, settings, token_counts):
    (tmp_path / "lab.csv").write_text(content)
    dataset = {"path": "lab.csv", "donation": "gave", "endowment": 10} | settings
    study = build_study({"scenarios": {}, "datasets": {"lab": dataset}}, [tmp_path], [], [])
    treatments = read_dataset("lab", study.datasets["lab"].settings)
    assert [data.token_count for data in treatments.values()] == token_counts


@pytest.mark.slow
def test_the_workflow_and_run_sweep_give_the_same_distances(study):
    (study.directory / "lab.csv").write_text("gave,guess\n1,2\n3,3\n4,5\n")
    lab = {"path": str(study.directory / "lab.csv"), "donation": "gave", "endowment": 20}
    datasets = {"lab": lab | {"expectation_column": "guess"}, "engel": None}
    grid = {"learning_rate": [0.2, 0.8], "habituation": [0.5]}
    scenarios = {"single": {"noise": 0.1}, "several": {"grid": grid | {"noise": [0.1, 0.2]}}}
    study.write_config(
        model=MODEL, grid=grid, replicates=3, scenarios=scenarios, datasets={"lab": datasets["lab"]}
    )
    directories = [study.results / "comparisons/single" / name for name in datasets]
    study.run_snakemake(
        "results/comparisons/several/engel/best.csv",
        *(f"results/comparisons/single/{name}/best.csv" for name in datasets),
    )
    sweep = altruism.run_sweep(
        grid, **MODEL, noise=0.1, replicates=3, datasets=datasets, name="single"
    )
    expected = pd.concat([read_csv(path / "distances.csv") for path in directories])
    pd.testing.assert_frame_equal(sweep.distances, expected.reset_index(drop=True))
    assert len(sweep.select(learning_rate=0.2).distances) == 2

    cells = [{**MODEL, "learning_rate": rate, "habituation": 0.5} for rate in (0.2, 0.8)]
    states = [altruism.simulate(**cell, noise=0.1, replicates=3)["donations"] for cell in cells]
    tokens = np.rint(10 * np.array([np.stack(state) for state in states], float)).astype(int)
    pooled = np.bincount(tokens.clip(max=9).ravel(), minlength=10) / tokens.size
    data = read_csv(directories[1] / "histogram.csv")["data"]
    best = read_csv(directories[1] / "best.csv").iloc[0]
    assert best["pooled_total_variation"] == pytest.approx(np.abs(pooled - data).sum() / 2)
    several = read_csv(study.results / "comparisons/several/engel/best.csv")
    assert several["pooled_total_variation"].isna().all()


@pytest.mark.parametrize(
    ("uses_gifts", "token_count", "is_rejected"),
    [(True, None, False), (True, 10**4, False), (False, 10**4, True)],
    ids=["gifts in tokens", "gifts", "stored donations"],
)
def test_whole_token_gifts_do_not_reject_their_rule(
    tmp_path, monkeypatch, uses_gifts, token_count, is_rejected
):
    if not uses_gifts:
        monkeypatch.setattr(gifts, "compute_gifts", lambda cell, records: records["donations"])
    (path := tmp_path / "tokens.py").write_text(TOKEN_RULE)
    model = MODEL | {"rule_file": path, "noise_rule": "additive"}
    donations = altruism.simulate(**model, noise=0.03, replicates=1, seed=1)["donations"][0]
    dataset = create_dataset(np.rint(10 * donations), token_count=token_count)
    fit = altruism.run_fit(dataset, {"noise": [0, 0.2]}, **model, budget=64)
    assert fit.check["rejected"].item() == is_rejected
    assert is_rejected or fit.posterior.eval("low < 0.03 < high").item()


def test_a_fit_shows_progress_and_needs_no_free_parameter(monkeypatch):
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    fit = altruism.run_fit("engel", {}, **MODEL, budget=16, fresh_replicates=4, progress=True)
    assert "Fitting: 100%" in sys.stderr.getvalue()
    assert fit.posterior.empty and fit.check["parameter_count"].item() == 0
    assert "no free parameters" in altruism.plot_posterior(fit).axes[0].texts[0].get_text()
    assert "The data reject the model" in repr(fit)


def test_a_table_is_read_as_users_build_it():
    table = pd.DataFrame(
        {
            "gave": [2, "4", None, 4.0],
            7: pd.Categorical(["a", "a", "a", "b"]),
            "note": [1, [], "", 2],
        },
        pd.Index([11, 12, 13, 14], name="subject"),
    )
    dataset = create_dataset([], table=table, by=7, cluster_column="subject")
    distances = altruism.run_sweep(**MODEL, replicates=1, datasets={"lab": dataset}).distances
    assert distances["treatment"].tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("dataset", "settings", "message"),
    [
        (create_dataset([3, 11]), {}, r"`table`: .*\(11\) is above the endowment"),
        (create_dataset([3], table=[3]), {}, "table: give a DataFrame"),
        (create_dataset([3], path="lab.csv"), {}, "and no `path`"),
        ("engle", {}, "dataset: found engle. Allowed: engel, moblab"),
        ("engel", {"budgt": 20}, "- budgt: unknown key.*Did you mean `budget`"),
    ],
)
def test_an_invalid_fit_is_refused(dataset, settings, message):
    with pytest.raises(AltruismError, match=message):
        altruism.run_fit(dataset, {"noise": [0, 1]}, **settings)
