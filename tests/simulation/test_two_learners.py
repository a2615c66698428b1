"""Games in which the dictator learns too, or in which a player reads her partner or her group."""

import numpy as np
import pytest

import altruism
from altruism.simulation import protocol
from altruism.simulation.compiler.program import build_programs
from altruism.simulation.rules import load_rule
from support.probes import assert_records_equal, order_by_node, simulate_records
from support.study import ROOT

ULTIMATUM_PATH = str(ROOT / "studies/rules/ultimatum.py")
# Nobody changes as a recipient. A dictator's donation takes about 400 steps to reach 0.1.
SLOW_DICTATOR = """
def initialize_agent(agent, draws, model):
    return 0.5, 0.5

def update_recipient(agent, gift, draws, model):
    return agent.aspiration, agent.donation

def update_dictator(agent, gift, draws, model):
    return agent.aspiration, max(agent.donation - 0.002, 0.1)
"""


@pytest.fixture
def write_rule(tmp_path):
    def write_text(text):
        (tmp_path / "mine.py").write_text(text)
        return str(tmp_path / "mine.py")

    return write_text


@pytest.mark.parametrize(
    ("network", "expected_mean", "expected_spread"),
    [("well_mixed", 0.4711, 0.0237), ("lattice", 0.4687, 0.0242)],
)
def test_ultimatum_agrees_with_an_independent_program(network, expected_mean, expected_spread):
    """The expected values are means of 500 runs of a plain Python program."""
    values = {"learning_rate": 0.3, "habituation": 0.6, "noise": 0.05, "agents": 64, "steps": 100}
    donations = simulate_records(2000, rule_file=ULTIMATUM_PATH, network=network, **values)[
        "donations"
    ]
    for actual, expected, standard_error in (
        (donations.mean(axis=1), expected_mean, 0.0003),
        (donations.std(axis=1), expected_spread, 0.0001),
    ):
        tolerance = 3 * np.hypot(standard_error, actual.std() / np.sqrt(len(actual)))
        assert actual.mean() == pytest.approx(expected, abs=tolerance)


def test_the_early_stop_waits_for_the_dictators(write_rule, monkeypatch):
    values = {"rule_file": write_rule(SLOW_DICTATOR), "agents": 11, "steps": 2000}
    actual = simulate_records(3, **values)
    assert actual["donations"] == pytest.approx(0.1)
    monkeypatch.setattr(protocol, "FREEZE_CHECK_INTERVAL", 10**9)
    assert_records_equal(actual, simulate_records(3, **values))


def test_the_early_stop_tells_dictators_apart_by_a_field_that_they_only_write(write_rule):
    text = SLOW_DICTATOR.replace("agent.aspiration, max(agent.donation - 0.002, 0.1)", "0.9, 0.5")
    values = {"rule_file": write_rule(text), "agents": 20, "steps": 3}
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(protocol, "FREEZE_CHECK_INTERVAL", 1)
        actual = simulate_records(20, **values)
    assert_records_equal(actual, simulate_records(20, **values))


def test_a_dictator_update_combines_with_events_own_rates_and_tracking():
    values = {"rule_file": ULTIMATUM_PATH, "agents": 31, "noise": 0.05, "steps": 40}
    values |= {"learning_rate_dispersion": 0.2, "tracked_agent_count": 31}
    schedule = [{"step": 20, "adjustment": 0.2, "free_rider_share": 0.1}]
    plain, scheduled = (simulate_records(2, **values, schedule=s) for s in ("", schedule))
    is_before = np.repeat(plain["trajectory_steps"][0] <= 20, 31)
    assert np.array_equal(
        *(r["tracked_donation"][:, : is_before.sum()] for r in (plain, scheduled))
    )
    assert np.array_equal(
        np.sort(scheduled["tracked_donation"][:, -31:]), np.sort(scheduled["donations"])
    )
    assert (scheduled["donations"][scheduled["agent_type"] == 2] == 0).all()
    assert scheduled["donations"].std() > 2 * plain["donations"].std()


def test_a_dictator_who_never_changes_leaves_the_paper_rule(write_rule):
    text = """
def update_dictator(agent, gift, draws, model):
    return agent.aspiration, agent.donation
"""
    actual, expected = (
        build_programs(rule, altruism.Parameters(noise=0.1))[0].game
        for rule in (load_rule(write_rule(text)), load_rule())
    )
    assert actual.key == expected.key


def test_an_agent_reads_her_group_from_the_start_and_after_an_event(write_rule):
    text = """
def initialize_agent(agent, draws, model):
    return agent.group / 10, 0

def update_recipient(agent, gift, draws, model):
    return agent.aspiration, max(agent.donation, (0.1, 0.2, 0.3)[agent.partner.group])
"""
    values = {"network": "groups", "agents": 30, "group_count": 3, "between_group_share": 0}
    values |= {"free_rider_share": 1, "schedule": [{"step": 5, "free_rider_share": 0}]}
    records = simulate_records(rule_file=write_rule(text), mean_degree=8, steps=60, **values)
    groups = np.arange(30) // 10
    assert order_by_node(records, "aspirations")[0] == pytest.approx(groups / 10)
    assert order_by_node(records, "donations")[0] == pytest.approx((groups + 1) / 10)


@pytest.mark.parametrize("name", ["group", "partner"])
def test_extra_state_can_have_the_name_of_an_attribute(write_rule, name):
    text = f"""
AGENT_STATE = {{"{name}": 0.25}}

def update_recipient(agent, gift, draws, model):
    return agent.aspiration, agent.{name}
"""
    records = simulate_records(rule_file=write_rule(text), network="groups", agents=100, steps=60)
    assert np.median(records["donations"]) == 0.25


@pytest.mark.parametrize(
    ("signature", "result", "expected"),
    [
        (
            "update_dictator(agent, gift, draws, model)",
            "0, agent.donation + 1",
            "in update_dictator: .*outside 0 to 1",
        ),
        (
            "update_dictator(agent, draws, model)",
            "0, 0",
            r"update_dictator\(agent, gift, draws, model\)",
        ),
        ("initialize_agent(agent, draws, model)", "0, agent.partner.donation", "no partner yet"),
        (
            "compute_gift(agent, draws, model)",
            "agent.partner.donaton",
            "`agent.partner` has no .*`donation`",
        ),
        (
            "compute_gift(agent, draws, model)",
            "agent.partner.type == 'freerider'",
            "Did you mean `free_rider`",
        ),
        (
            "compute_gift(agent, draws, model)",
            "model.mean_donation",
            "compute the value in `update_population`",
        ),
    ],
)
def test_an_error_names_its_remedy(write_rule, signature, result, expected):
    with pytest.raises(altruism.AltruismError, match=expected):
        altruism.simulate(rule_file=write_rule(f"def {signature}:\n    return {result}"), agents=10)
