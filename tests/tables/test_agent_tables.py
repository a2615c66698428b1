"""Agents, graphs, histories and paired runs: from Python, from the store and in the workflow."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest

import altruism
from altruism.errors import AltruismError
from altruism.store.cells import Partition
from altruism.store.prune import StoreUsage
from altruism.store.tables import read_csv
from altruism.tables.extension_tables import aggregate_events, aggregate_networks
from support.extension_support import (
    LAB_DATASET,
    SHORT_RUN,
    read_config_text,
    run_scenario,
    write_input_files,
)

EVERYTHING = {
    "rule_file": "memory.py",
    "memory_decay": 0.3,
    "network": "barabasi_albert",
    "learning_rate_dispersion": 0.2,
    "noise": 0.1,
    "schedule": [{"step": 10, "free_rider_share": 0.1, "memory_decay": 0.5, "habituation": 0.25}],
    "placement": "highest_degree",
    "start": "dataset",
    "start_dataset": "engel",
    "tracked_agent_count": 16,
}
EDGE_LIST = {"network": "edge_list", "edge_list_path": "friends.csv"}


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(write_input_files(tmp_path))
    return tmp_path


def run_short_cell(function, **arguments):
    return function(**SHORT_RUN | {"replicates": 3, "threads": 1} | arguments)


def run_settings(directory, **settings):
    scenario = read_config_text(directory, f"scenarios: {{a: {settings}}}").scenarios["a"]
    return scenario, run_scenario(scenario, directory / "results")[0]


@pytest.mark.parametrize(
    "parameters", [EVERYTHING, EDGE_LIST, {"envious_share": 0.25}], ids=["all", "edges", "paper"]
)
def test_stored_results_equal_simulated_ones_without_the_input_files(directory, parameters):
    run_settings(directory, **parameters)
    rows = run_short_cell(altruism.simulate, **parameters)
    agents = run_short_cell(altruism.simulate_agents, **parameters)
    for name in ("memory.py", "friends.csv"):
        (directory / name).unlink()
    pd.testing.assert_frame_equal(altruism.load("results", "a"), rows)
    pd.testing.assert_frame_equal(altruism.load_agents("results", "a").drop(columns="cell"), agents)
    last = altruism.load_agents("results", "a", cell=0, replicate=2)
    assert sorted(last["donation"]) == sorted(rows["donations"][2])


@pytest.mark.parametrize("parameters", [EVERYTHING, EDGE_LIST], ids=["all", "edges"])
def test_the_graph_is_the_one_that_was_simulated(directory, parameters):
    run_settings(directory, **parameters)
    expected = altruism.build_graph(replicate=2, **SHORT_RUN | parameters)
    (directory / "memory.py").unlink()
    edges = altruism.load_graph("results", "a", replicate=2)
    pd.testing.assert_frame_equal(edges, expected)
    donations = altruism.load_agents("results", "a", replicate=2)["donation"].to_numpy(float)
    ends = donations[edges[["source", "target"]].to_numpy()]
    correlation = np.corrcoef(ends.ravel(), ends[:, ::-1].ravel())[0, 1]
    actual = altruism.load("results", "a")["edge_correlation"][2]
    assert actual == pytest.approx(correlation, abs=1e-4)


def test_an_agent_row_has_her_type_rates_state_and_name():
    agents = run_short_cell(altruism.simulate_agents, **EVERYTHING, replicates=1)
    assert agents["agent"].tolist() == list(range(16))
    assert agents["type"].value_counts()[["free_rider", "reciprocator"]].tolist() == [2, 2]
    assert (agents.loc[agents["type"] == "free_rider", "donation"] == 0).all()
    reciprocators = agents[agents["type"] == "reciprocator"]
    assert reciprocators["donation"].tolist() == reciprocators["state_memory"].tolist()
    assert (agents["learning_rate"].nunique(), set(agents["habituation"])) == (16, {0.25})

    agents = run_short_cell(altruism.simulate_agents, **EDGE_LIST, replicates=1)
    degrees = dict(zip(agents["agent_name"], agents["degree"], strict=True))
    assert degrees == {"ana": 2, "ben": 2, "cai": 3, "dee": 2, "eli": 1}

    agents = run_short_cell(altruism.simulate_agents, egalitarian_share=0.25, noise=0.1)
    assert agents["donation"].eq(0.5).tolist() == agents["type"].eq("egalitarian").tolist()


@pytest.mark.parametrize("parameters", [EVERYTHING, {"noise": 0.1, "tracked_agent_count": 4}])
def test_a_history_ends_at_the_agents_final_row(parameters):
    histories = run_short_cell(altruism.simulate_histories, **parameters)
    final = histories[histories["step"] == 40].drop(columns="step")
    assert len(final) == 3 * parameters["tracked_agent_count"]
    assert len(final.merge(run_short_cell(altruism.simulate_agents, **parameters))) == len(final)


def test_the_start_follows_the_weights_of_the_users_dataset():
    parameters = {"start": "dataset", "start_dataset": "lab", "datasets": LAB_DATASET}
    frozen = {"learning_rate": 0, "habituation": 0, "agents": 10_000, "replicates": 1}
    donations = run_short_cell(altruism.simulate, **parameters, **frozen)["donations"][0]
    values, counts = np.unique(donations, return_counts=True)
    assert values == pytest.approx([0.2, 0.5])
    assert counts / 10_000 == pytest.approx([0.75, 0.25], abs=0.02)


def test_network_tables_equal_those_computed_from_the_agents(directory):
    grid = {"network": ["erdos_renyi", "well_mixed"]}
    scenario, index = run_settings(directory, noise=0.1, free_rider_share=0.1, grid=grid)
    paths = [directory / name for name in ("degrees.csv", "nodes.parquet", "edges.parquet")]
    aggregate_networks(scenario, index, *paths)
    agents = altruism.load_agents("results", "a", cell=0)
    learners = agents[agents["type"] == "learner"]
    means = learners.groupby(["degree", "replicate"])["donation"].mean().groupby("degree")
    degrees = read_csv(paths[0]).set_index("degree")
    assert degrees["mean_donation"].to_dict() == pytest.approx(means.mean().to_dict(), abs=1e-6)
    assert degrees["replicates"].to_dict() == means.size().to_dict()
    assert degrees["agent_count"].to_dict() == learners["degree"].value_counts().to_dict()
    assert pd.read_parquet(paths[1])["donation"].tolist() == agents["donation"][:16].tolist()
    edges = pd.read_parquet(paths[2]).drop(columns="cell")
    pd.testing.assert_frame_equal(edges, altruism.load_graph("results", "a"))
    summary = read_csv(directory / "results/scenarios/a/summary.csv")
    assert summary["idle_share_high"].notna().tolist() == [True, False]


def test_a_scheduled_cell_is_compared_with_its_pair(directory):
    schedule = [{"step": 10, "free_rider_share": 0.25}, {"step": 20, "noise": 0.2}]
    scenario, index = run_settings(directory, noise=0.1, schedule=schedule)
    output = directory / "results/scenarios/a"
    names = ("events.csv", "pair.parquet", "effects.csv", "unscheduled_cells.csv", "pools.csv")
    aggregate_events(scenario, index, *(output / name for name in names))
    assert read_csv(output / "events.csv").to_numpy().tolist() == [
        [0, 10, "free_rider_share", 0.25],
        [0, 20, "noise", 0.2],
    ]
    scheduled, pair = (
        pd.read_parquet(output / name).set_index("step")["mean_donation"]
        for name in ("trajectories.parquet", "pair.parquet")
    )
    assert (scheduled[pair.index] == pair).tolist() == (pair.index <= 10).tolist()
    means = [
        run_short_cell(altruism.simulate, noise=0.1, schedule=s)["mean_donation"]
        for s in (schedule, None)
    ]
    difference = read_csv(output / "effects.csv")["difference"][0]
    assert difference == pytest.approx((means[0] - means[1]).mean())
    assert StoreUsage(index.root, []).unused == []
    # The pair is an ordinary cell, which a scenario without the schedule reuses.
    control = read_config_text(directory, "scenarios: {b: {noise: 0.1}}").scenarios["b"]
    assert run_scenario(control, directory / "results")[1] == []


def test_row_groups_shrink_as_the_records_grow(directory):
    text = "scenarios: {a: {agents: 1000, grid: {tracked_agent_count: [0, 1000]}}}"
    cells = read_config_text(directory, text).scenarios["a"].cells
    plain, tracked = (len(Partition(cell, range(10_000)).groups[0]) for cell in cells)
    assert plain > 20 * tracked


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        ("simulate", {"rule_file": "shift.py", "shfit": 1}, "Did you mean `shift`?"),
        ("simulate", {"replicats": 1}, "Did you mean `replicates`?"),
        ("simulate", {"rule_file": ["shift.py"]}, "rule_file: found ['shift.py']"),
        ("simulate", {"rule_file": "absent.py"}, "rule_file: no file at"),
        ("simulate", {"edge_list_path": "friends.csv"}, "no effect unless network is edge_list"),
        ("simulate", {"agents": 1e7, "replicates": 1e5}, "states to hold in memory"),
        ("simulate_agents", {"agents": 1e7, "replicates": 50}, "rows to hold in memory"),
        ("simulate_histories", {"tracked_agent_count": 1000, "replicates": 1e4}, "rows to hold"),
        ("simulate_histories", {"tracked_agent_count": 0}, "Set it to 1 or more"),
        (
            "simulate",
            {"network": "erdos_renyi", "agents": 1e4, "mean_degree": 5e3, "replicates": 1e5},
            "edges in all its graphs",
        ),
        ("build_graph", {}, "network is well_mixed"),
    ],
)
def test_invalid_calls_are_refused(function, arguments, message):
    with pytest.raises(AltruismError, match=re.escape(message)):
        getattr(altruism, function)(**arguments)


def test_invalid_selections_are_refused(directory):
    run_settings(directory, **EDGE_LIST)
    with pytest.raises(AltruismError, match="cell is 1, but should be a whole number from 0 to 0"):
        altruism.load_agents("results", "a", cell=1)
    with pytest.raises(AltruismError, match="replicate is -1"):
        altruism.load_graph("results", "a", replicate=-1)
    shutil.rmtree(directory / "results/cells/_edge_lists")
    assert "agent_name" not in altruism.load_agents("results", "a")
    with pytest.raises(AltruismError, match="no copy of the edge list friends"):
        altruism.load_graph("results", "a")


@pytest.mark.slow
def test_the_workflow_runs_every_extension_in_batches(study):
    scenario = EVERYTHING | EDGE_LIST | {"start_dataset": "lab", "tracked_agent_count": 2}
    study.write_config(
        model=SHORT_RUN,
        grid={"memory_decay": [0.1, 0.2]},
        scenarios={"a": {k: v for k, v in scenario.items() if k != "memory_decay"}},
        datasets=LAB_DATASET,
        cells_per_job=2,
    )
    names = ("degrees.csv", "effects.csv", "histories.parquet")
    targets = [f"results/scenarios/a/{name}" for name in names]
    assert len(study.list_new_cells(*targets)) == 4
    parameters = scenario | {"memory_decay": 0.2, "replicates": 4, "datasets": LAB_DATASET}
    expected = run_short_cell(altruism.simulate_histories, **parameters)
    actual = study.read_table("scenarios/a/histories.parquet").query("cell == 1")
    assert actual["donation"].tolist() == expected["donation"].tolist()
    assert actual["type"].tolist() == expected["type"].tolist()
