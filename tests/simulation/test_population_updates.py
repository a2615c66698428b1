"""`update_population`: when it is called, what it can change, and what is refused."""

import json
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import altruism
from altruism.errors import InterruptedRunError
from altruism.simulation.replicates import simulate_replicates
from altruism.simulation.rules import load_rule
from altruism.study.cell_builder import build_partitions
from support.extension_support import read_config_text, run_scenario
from support.probes import assert_records_equal, build_model, order_by_node, simulate_records
from support.study import ROOT, replace_text

EXAMPLES = ROOT / "studies/rules"
LATTICE = {"network": "lattice", "agents": 16}
RUN = {"transient": 8, "window": 2, "max_steps": 10, "replicates": 3}
# All rules with this header trace to the same game, which is compiled once.
HEADER = """
import numpy as np
AGENT_STATE = {"first": 0.0, "second": 0.0}
"""


@pytest.fixture
def write_rule(tmp_path):
    """Write a rule file, from the body of `update_population` and other top-level code."""

    def write_file(body, top_level="", name="rule_file.py"):
        function = textwrap.indent(textwrap.dedent(body).strip(), "    ")
        text = f"{HEADER}{top_level}\ndef update_population(population, rng, model):\n"
        (tmp_path / name).write_text(f"{text}{function}\n")
        return str(tmp_path / name)

    return write_file


COUNT_CALLS = """
population.state["first"] += 1
population.state["second"] = model.step
"""


@pytest.mark.parametrize(
    ("run", "interval", "expected_count", "expected_last_step"),
    [
        ({"steps": 20}, 1, 19, 19),
        ({"steps": 20}, 5, 3, 15),
        ({"steps": 21}, 5, 4, 20),
        ({"steps": 20}, 20, 0, 0),
        # Without noise and learning, the early stop would end these runs at step 128.
        (
            {"steps": 600, "noise": 0, "learning_rate": 0, "habituation": 1, "agents": 4},
            50,
            11,
            550,
        ),
        ({"transient": 10, "window": 10, "slope_tolerance": 1}, 4, 4, 16),
        ({"steps": 20, "schedule": [{"step": s, "noise": 0.2} for s in (0, 5, 7)]}, 5, 3, 15),
    ],
)
def test_it_is_called_at_each_multiple_of_the_interval_while_the_run_continues(
    write_rule, run, interval, expected_count, expected_last_step
):
    values = {"agents": 9, "noise": 0.1, "population_update_interval": interval} | run
    records = simulate_records(2, rule_file=write_rule(COUNT_CALLS), **values)
    assert np.all(records["agent_state_first"] == expected_count)
    assert np.all(records["agent_state_second"] == expected_last_step)


@pytest.mark.parametrize(
    "values", [{"agents": 31, "tracked_agent_count": 2}, LATTICE | {"free_rider_share": 0.1}]
)
def test_updates_that_change_nothing_leave_the_run_and_its_stop_rule_as_they_are(
    write_rule, values
):
    path = write_rule("population.donations = population.donations.copy()")
    run = {"noise": 0.2, "transient": 7, "window": 6, "slope_tolerance": 2e-3, "max_steps": 60}
    expected = simulate_records(12, rule_file=path, population_update_interval=60, **run, **values)
    assert len(set(expected["steps"])) > 1
    for interval in (1, 4):
        actual = simulate_records(
            12, rule_file=path, population_update_interval=interval, **run, **values
        )
        assert_records_equal(actual, expected)


def test_each_replicate_has_its_own_stream_and_its_own_last_update(write_rule):
    path = write_rule('population.state["first"] += 1\npopulation.state["second"] = rng.random()')
    run = {"noise": 0.2, "transient": 3, "window": 6, "slope_tolerance": 2e-3, "max_steps": 60}
    model = build_model(rule_file=path, agents=20, population_update_interval=3, **run)
    records = simulate_replicates(model, 1, range(12))
    assert len(set(records["steps"])) > 1
    assert np.array_equal(records["agent_state_first"][:, 0], (records["steps"] - 1) // 3)
    assert len(set(records["agent_state_second"][:, 0])) == 12
    alone = simulate_replicates(model, 1, range(7, 8))
    assert_records_equal(alone, {name: values[7:8] for name, values in records.items()})


def test_a_run_that_could_stop_before_its_first_update_is_refused(write_rule):
    values = {"rule_file": write_rule(COUNT_CALLS), "population_update_interval": 20_000}
    with pytest.raises(altruism.AltruismError, match="can end a run before its first update"):
        altruism.simulate(**values)
    with pytest.raises(altruism.AltruismError, match="has no effect without a rule_file"):
        altruism.simulate(population_update_interval=5)


def test_it_follows_the_event_of_its_step(write_rule):
    body = """
    population.state["first"] = model.noise
    population.state["second"] = (population.types == "free_rider").sum()
    """
    schedule = [{"step": 6, "noise": 0.25, "free_rider_share": 0.25}]
    agents = altruism.simulate_agents(
        rule_file=write_rule(body),
        population_update_interval=6,
        schedule=schedule,
        agents=16,
        **RUN,
    )
    assert set(zip(agents["state_first"], agents["state_second"], strict=True)) == {(0.25, 4)}


def test_an_event_sets_the_share_of_a_type_whose_number_the_function_has_changed(write_rule):
    body = 'if model.step == 2: population.types[: rng.integers(1, 16)] = "free_rider"'
    schedule = [{"step": 6, "free_rider_share": 0.5}]
    agents = altruism.simulate_agents(
        rule_file=write_rule(body), schedule=schedule, **LATTICE | RUN | {"replicates": 10}
    )
    assert set(agents.query("type == 'free_rider'").groupby("replicate").size()) == {8}


def test_types_and_rates_can_be_set_and_a_type_keeps_its_limits(write_rule):
    body = """
    if model.step == 1:
        population.types[:3] = "free_rider", "egalitarian", "envious"
        population.learning_rates = 0
        population.habituations[:] = 0
        population.habituations[15] = 0.25
        population.aspirations, population.donations = np.full(16, -0.0), 0.75
    """
    agents = altruism.simulate_agents(rule_file=write_rule(body), **LATTICE, **RUN)
    columns = ["type", "aspiration", "donation", "learning_rate", "habituation"]
    assert agents.query("replicate == 2")[columns].head(4).values.tolist() == [
        ["free_rider", 1, 0, 0, 0],
        ["egalitarian", 0.5, 0.5, 0, 0],
        ["envious", 0, 0.5, 0, 0],
        ["learner", 0, 0.75, 0, 0],
    ]
    assert set(agents.query("agent == 15")["habituation"]) == {0.25}


def test_assignments_take_effect_together(write_rule):
    body = """
    state = population.state
    if model.step == 1:
        state["first"][:], state["second"][:] = 1, 2
    if model.step == 2:
        state["first"], state["second"] = state["second"], state["first"]
    """
    records = simulate_records(rule_file=write_rule(body), agents=5, steps=4)
    assert (records["agent_state_first"][0, 0], records["agent_state_second"][0, 0]) == (2, 1)


def test_in_a_well_mixed_population_an_agent_keeps_her_state_rate_and_history(write_rule):
    body = """
    if model.step == 1:
        population.state["first"] = population.learning_rates
    assert np.array_equal(population.state["first"], population.learning_rates)
    """
    values = {"learning_rate_dispersion": 0.3, "tracked_agent_count": 3, "agents": 33}
    records = simulate_records(2, rule_file=write_rule(body), steps=10, **values)
    assert np.array_equal(records["agent_state_first"], records["agent_learning_rate"])
    assert len(np.unique(records["agent_learning_rate"])) == 66
    final_donations = np.take_along_axis(records["donations"], records["tracked_index"], 1)
    assert np.array_equal(records["tracked_donation"][:, -3:], final_donations)


def test_games_follow_the_new_edges(write_rule):
    """With h = 1, a donation spreads within its component and no further."""
    body = """
    if model.step == 1:
        population.edges = [(1, 0), (2, 3), (3, 4)]
        population.aspirations, population.donations = 0, np.arange(16) / 16
    """
    values = LATTICE | {"learning_rate": 0, "habituation": 1, "steps": 200}
    records = simulate_records(4, rule_file=write_rule(body), **values)
    for donations in order_by_node(records, "donations") * 16:
        assert set(donations[:2]) in ({0}, {1}) and set(donations[2:5]) in ({2}, {3}, {4})
        assert donations[5:].tolist() == list(range(5, 16))
    assert order_by_node(records, "agent_degree")[0].tolist() == [1, 1, 1, 2, 1] + [0] * 11
    assert records["idle_share"] == pytest.approx(0.75, abs=0.01)


def test_the_final_edges_are_stored_and_used(write_rule, tmp_path):
    body = """
    if model.step == 5:
        population.edges = population.edges[: rng.integers(4)]
        population.state["first"] = np.bincount(population.edges.ravel(), minlength=16)
    """
    write_rule(body)
    (tmp_path / "measures.py").write_text("def edge_total(state):\n    return len(state.edges)\n")
    config = """
    replicates: 12
    measures: {edge_total: {path: measures.py}}
    grid: {habituation: 0.5}
    scenarios: {cut: {network: lattice, rule_file: rule_file.py, noise: 0.1}}
    """
    scenario = read_config_text(tmp_path, textwrap.dedent(config)).scenarios["cut"]
    run_scenario(scenario, results := tmp_path / "results")
    (tmp_path / "rule_file.py").unlink()
    replicates, agents = altruism.load(results, "cut"), altruism.load_agents(results, "cut")
    assert set(replicates["edge_total"]) == {0, 1, 2, 3}
    assert (agents["degree"] == agents["state_first"]).all()
    assert replicates.query("edge_total == 0")["edge_correlation"].isna().all()
    for replicate, count in enumerate(replicates["edge_total"]):
        edges = altruism.load_graph(results, "cut", replicate=replicate)
        assert edges.values.tolist() == [[0, 1], [0, 3], [0, 4]][: int(count)]


def test_the_groups_are_in_the_population_and_in_the_final_rows(write_rule):
    values = {"network": "groups", "agents": 24, "group_count": 3} | RUN
    path = write_rule('population.state["first"] = population.groups')
    agents = altruism.simulate_agents(rule_file=path, **values)
    assert agents["group"].tolist() == agents["state_first"].tolist()
    assert agents["group"].tolist() == ([0] * 8 + [1] * 8 + [2] * 8) * 3
    assert "group" not in altruism.simulate_agents(**LATTICE, **RUN)


@pytest.mark.parametrize(
    ("statement", "expected_message"),
    [
        ("population.donations[3] = 1.5", r"donations\[3\] is 1.5, which is outside 0 to 1"),
        ("population.aspirations[2] = -1e-9", r"aspirations\[2\] is -1e-09"),
        ("population.learning_rates[0] = np.nan", r"learning_rates\[0\] is nan"),
        ('population.state["first"][1] = np.inf', r'state\["first"\]\[1\] is inf'),
        ("population.donations = [0.5] * 3", r"shape \(3,\).* each of the 16 agents"),
        ('population.types[0] = "free_riders"', "'free_riders', but the types are learner, env"),
        ('population.state["third"] = 0', "'third'.*AGENT_STATE declares"),
        ("population.donation = 0", r"line \d+, in update_population: AttributeError"),
        ("return population.aspirations, population.donations", "Assign to `population`"),
        ("population.edges[5] = 7", r"edges\[5\] is \[7, 7\], which is a self-loop"),
        ("population.edges[5] = 1, 0", r"edges\[5\] is \[1, 0\], which repeats an earlier edge"),
        ("population.edges[5] = 1, 16", "unknown node. The agents are 0 to 15"),
        ("population.edges[5] = 1, -1", "unknown node"),
        ("population.edges = [(0, 1.5)]", "unknown node"),
        ("population.edges = population.edges.T", r"shape \(edges, 2\)"),
        ("population.edges = None", "edges is None, but should be an array"),
        ("population.groups[0] = 1", "read-only"),
        ("population.donations[0] = np.random.random()", "donations differs between two calls"),
        ("population.edges = np.random.permutation(16)[population.edges]", "edges differs between"),
        ('population.state["first"] += next(COUNTER)', r'first"\] differs between two calls'),
        ("np.loadtxt(__file__ + '.csv')", "reads .*csv. Read it at the top level"),
    ],
)
def test_an_invalid_update_names_the_step_and_the_cell(write_rule, statement, expected_message):
    path = write_rule(f"if model.step == 6: {statement}", "COUNTER = iter(range(99))")
    np.savetxt(f"{path}.csv", [1])
    with pytest.raises(altruism.AltruismError, match=expected_message) as caught:
        simulate_records(rule_file=path, population_update_interval=3, steps=10, **LATTICE)
    assert "after step 6 of replicate 0" in str(caught.value)
    assert "network=lattice" in str(caught.value)


def test_a_value_that_is_kept_between_calls_is_refused(write_rule):
    path = write_rule('CALLS.append(1)\npopulation.state["first"] = len(CALLS)', "CALLS = []")
    with pytest.raises(altruism.AltruismError, match="differs between two calls"):
        simulate_records(rule_file=path, agents=4, steps=3)


def test_edges_in_a_well_mixed_population_are_refused(write_rule):
    with pytest.raises(altruism.AltruismError, match="network is well_mixed"):
        simulate_records(rule_file=write_rule("population.edges = [(0, 1)]"), agents=4, steps=3)


def test_a_signal_stops_a_run_with_updates(write_rule):
    model = build_model(rule_file=write_rule(COUNT_CALLS), agents=4, steps=10**9)
    with pytest.raises(InterruptedRunError):
        simulate_replicates(model, 1, range(2), cancel_flag=np.ones(1, np.uint8))


# Each definition uses `number`, which is read from a data file.
@pytest.mark.parametrize(
    ("definition", "expression"),
    [
        ("VALUE = np.full(3, number)", "VALUE[0]"),
        ("VALUE = {f'a{number}', 'b', 'c'}", "len(max(VALUE))"),
        ("import pandas as pd\nVALUE = pd.DataFrame({'x': [number]})", "VALUE.x[0]"),
        ("class Table:\n    x = number", "Table().x"),
        (
            "class Table:\n    def __call__(self):\n        return number\nVALUE = Table()",
            "VALUE()",
        ),
        (
            "import dataclasses\n@dataclasses.dataclass\nclass A: x: float\nVALUE = A(number)",
            "VALUE.x",
        ),
        ("import functools\n@functools.cache\ndef get_value():\n    return number", "get_value()"),
        ("import functools\nget_value = functools.partial(max, number)", "get_value(0)"),
        ("get_value = np.vectorize(lambda x, y=number: y)", "get_value(0)"),
        ("VALUE = {1: number}.get", "VALUE(1)"),
        ("VALUE = np.sin if number == 1 else np.cos", "VALUE(0)"),
        ("import helper\nhelper.X = number", "[getattr(helper, 'X') for _ in 'a'][0]"),
        (
            "import altruism\nclass Parameters(altruism.Parameters):\n def get_x(_): return number",
            "model.get_x()",
        ),
    ],
)
def test_all_that_the_function_reads_is_in_the_key(write_rule, tmp_path, definition, expression):
    (tmp_path / "helper.py").write_text("")
    top_level = f"number = float(np.loadtxt({str(tmp_path / 'number.txt')!r}))\n{definition}"
    path, digests = write_rule(f'population.state["first"] = {expression}', top_level), []
    for number in (1, 2, 1):
        (tmp_path / "number.txt").write_text(str(number))
        digests.append(load_rule(path).digest)
    assert digests[0] == digests[2] != digests[1]


def test_the_key_follows_the_code_but_not_comments_or_the_file_name(write_rule):
    digest = load_rule(write_rule("population.donations *= 0.5")).digest
    assert (
        load_rule(write_rule("population.donations *= 0.5  # Half.", name="b.py")).digest == digest
    )
    assert load_rule(write_rule("population.donations *= 0.4")).digest != digest


@pytest.mark.parametrize(
    ("body", "top_level", "expected_message"),
    [
        ("import helper", "", "Move it to the top level"),
        (
            "population.donations = float(os.environ['X'])",
            "import os",
            "os.environ.* not in the cell key",
        ),
        (
            "LOCK.acquire()",
            "import threading\nLOCK = threading.Lock()",
            "cannot be put in the cell key",
        ),
        ("pass", "def rewire(population, rng, model):\n    pass", "nothing calls it"),
    ],
)
def test_code_whose_inputs_cannot_be_in_the_key_is_refused(
    write_rule, body, top_level, expected_message
):
    with pytest.raises(altruism.AltruismError, match=expected_message):
        load_rule(write_rule(body, top_level))


@pytest.mark.parametrize(
    ("interval", "expected_mean", "expected_spread"),
    [(5, (0.3110, 0.0016), (0.0965, 0.0006)), (100, (0.1506, 0.0013), (0.0607, 0.0005))],
)
def test_partner_choice_gives_the_values_of_an_independent_program(
    interval, expected_mean, expected_spread
):
    """The expected means and standard errors are of 500 runs of a plain Python program."""
    rows = altruism.simulate(
        rule_file=EXAMPLES / "partner_choice.py",
        population_update_interval=interval,
        learning_rate=0.3,
        habituation=0.6,
        noise=0.05,
        free_rider_share=0.05,
        network="lattice",
        agents=64,
        transient=98,
        window=2,
        max_steps=100,
        replicates=500,
        threads=1,
    )
    donations = pd.DataFrame(np.stack(rows["donations"]), dtype=float)
    for values, (expected, error) in (
        (donations.mean(axis=1), expected_mean),
        (donations.std(axis=1, ddof=0), expected_spread),
    ):
        assert values.mean() == pytest.approx(expected, abs=3 * np.hypot(error, values.sem()))


def test_the_example_of_partner_choice_equals_a_loop_over_the_edges():
    values = {"network": "erdos_renyi", "agents": 30, "noise": 0.1, "free_rider_share": 0.1}
    actual, expected = (
        simulate_records(3, rule_file=str(path), steps=20, **values)
        for path in (EXAMPLES / "partner_choice.py", ROOT / "tests/data/rules/partner_choice.py")
    )
    assert np.array_equal(*(np.stack(records.pop("final_edges")) for records in (actual, expected)))
    assert_records_equal(actual, expected)


def test_the_example_of_a_message_tells_each_agent_the_mean_donation():
    values = {"agents": 50, "noise": 0.1, "steps": 11, "population_update_interval": 10}
    records = simulate_records(3, rule_file=str(EXAMPLES / "peer_message.py"), **values)
    means = records["trajectory_mean_donation"][records["trajectory_steps"] == 10]
    assert records["agent_state_message"] == pytest.approx(np.tile(means[:, None], 50), abs=1e-6)


def test_in_the_example_of_selection_the_selfish_spread_only_by_revision():
    values = {"rule_file": EXAMPLES / "selection.py", "population_update_interval": 10}
    values |= {"agents": 200, "transient": 198, "window": 2, "max_steps": 200, "replicates": 10}
    shares = [
        (altruism.simulate_agents(revision_rate=rate, **values)["type"] == "selfish").mean()
        for rate in (0, 0.3)
    ]
    assert shares[0] == 0.05 and shares[1] > 0.2


def test_a_cluster_job_rebuilds_the_cell_from_its_manifest(write_rule, tmp_path):
    path = write_rule("population.donations *= FACTORS[0]", "FACTORS = np.array([0.5])")
    config = "scenarios: {own: {rule_file: rule_file.py, population_update_interval: 7}}"
    partition = read_config_text(tmp_path, config).scenarios["own"].partitions[0]
    manifest = json.loads(json.dumps([partition.to_json()]))
    (rebuilt,) = build_partitions(manifest)
    assert (rebuilt.name, rebuilt.cell.parameters.population_update_interval) == (partition.name, 7)
    replace_text(Path(path), "[0.5]", "[0.6]")
    with pytest.raises(altruism.AltruismError, match="was edited after this job was queued"):
        build_partitions(manifest)


@pytest.mark.slow
def test_a_fit_recovers_a_parameter_that_only_the_function_reads(write_rule):
    top_level = "import altruism\nclass Parameters(altruism.Parameters):\n    level: float = 0.5"
    body = "population.aspirations, population.donations = 0, rng.uniform(0, model.level, 50)"
    model = {"rule_file": write_rule(body, top_level), "population_update_interval": 9}
    model |= {"agents": 50, "transient": 8, "window": 2, "max_steps": 10, "habituation": 0}
    table = pd.DataFrame({"gave": np.linspace(0, 0.6, 100)})
    dataset = {"table": table, "donation": "gave", "endowment": 1}
    fit = altruism.run_fit(dataset, {"level": [0, 1]}, budget=64, replicates=4, **model)
    assert fit.posterior.eval("0.5 < low and low < 0.62 and 0.58 < high and high < 0.7").item()
