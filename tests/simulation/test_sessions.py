"""Rounds, tokens and response noise, and the record of every game."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from altruism.errors import AltruismError
from altruism.parameters import Parameters
from altruism.simulation import sessions
from altruism.simulation.kernel.game_log import DICTATOR, NO_ROLE, RECIPIENT
from altruism.simulation.llvm import jit
from altruism.simulation.networks import build_edges
from altruism.simulation.seeds import CellSeed
from support.probes import SEED, assert_records_equal, build_model, create_batch, simulate_records

RULES = Path(__file__).parents[2] / "studies/rules"
SESSION = {"agents": 16, "rounds": 15}
LABORATORY = SESSION | {"token_count": 10, "noise": 0.1, "response_noise": 0.05}


def record_games(session_count, start=frozendict(), first_session=0, **values):
    model = build_model(**values)
    numbers = range(first_session, first_session + session_count)
    return sessions.record_sessions(model, CellSeed(model.parameters, SEED), numbers, start)


def replay_session(model, log, session, initial):
    """Apply the rule's Python to the recorded gifts. Return the final and the intended values."""
    rule, parameters = model.rule, model.parameters
    names = ("aspiration", "donation", *rule.state_fields)
    agents = [
        SimpleNamespace(
            {name: float(initial[name][session, index]) for name in names},
            learning_rate=parameters.learning_rate,
            habituation=parameters.habituation,
            **list(rule.agent_types.values())[type_index]._asdict(),
        )
        for index, type_index in enumerate(initial["type"][session])
    ]
    gifts, aspirations = np.full((2, parameters.rounds, parameters.agents), np.nan)
    for step in range(parameters.rounds):
        for index in np.flatnonzero(log.role[session, step] == DICTATOR):
            other = log.partner[session, step, index] - 1
            assert log.partner[session, step, other] - 1 == index
            assert log.role[session, step, other] == RECIPIENT
            gift = log.gave[session, step, index]
            assert log.received[session, step, other] == gift
            dictator, recipient = agents[index], agents[other]
            dictator.partner, recipient.partner = recipient, dictator
            aspirations[step, [index, other]] = dictator.aspiration, recipient.aspiration
            gifts[step, index] = dictator.donation
            states = [
                (agent, rule.functions[name](agent, gift, None, parameters))
                for agent, name in ((recipient, "update_recipient"), (dictator, "update_dictator"))
                if name in rule.functions and not agent.fixed_state
            ]
            for agent, state in states:
                vars(agent).update(zip(names, state, strict=False))
    return [agent.donation for agent in agents], gifts, aspirations


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"response_noise": 0.05, "free_rider_share": 0.2, "envious_share": 0.2, "agents": 75},
        {"network": "erdos_renyi", "mean_degree": 3, "agents": 40, "egalitarian_share": 0.1},
        {"rule_file": str(RULES / "ultimatum.py")},
    ],
)
def test_a_python_replay_of_the_games_gives_the_same_values(values):
    values = SESSION | {"token_count": 7} | values
    model, log, records = (
        build_model(**values),
        record_games(3, **values),
        simulate_records(3, **values),
    )
    initial = create_batch(model, 3).agents
    for session in range(3):
        donations, gifts, aspirations = replay_session(model, log, session, initial)
        assert sorted(np.float32(donations)) == sorted(records["donations"][session])
        assert (log.type[session] == initial["type"][session]).all()
        assert (np.isnan(log.gave[session]) == np.isnan(gifts)).all()
        assert (np.isnan(log.expected[session]) == np.isnan(aspirations)).all()
        if not model.parameters.response_noise:
            np.testing.assert_array_equal(log.gave[session], np.rint(gifts * 7) / 7)
            np.testing.assert_array_equal(log.expected[session], np.rint(aspirations * 7) / 7)
    assert ((log.role == NO_ROLE) == (log.partner == 0)).all()
    assert (np.isfinite(log.received) == (log.role == RECIPIENT)).all()
    if not model.has_network:
        assert ((log.role == NO_ROLE).sum(axis=2) == model.parameters.agents % 2).all()


@pytest.mark.parametrize(
    "values",
    [
        {"noise": 0.1},
        {"noise": 0.1, "schedule": [{"step": 5, "free_rider_share": 0.25}]},
        {"rule_file": str(RULES / "gift_noise.py"), "learning_rate_dispersion": 0.3},
        {"rule_file": str(RULES / "selection.py"), "population_update_interval": 4},
        {"rounds": 300},  # Without a log, these populations freeze.
    ],
)
def test_recording_changes_no_value(values):
    log, records = record_games(4, **SESSION | values), simulate_records(4, **SESSION | values)
    # The trajectory precedes a step's event or population update, and an expectation follows it.
    steps = [0, 1, 2, 3, 6, 7, 13, log.role.shape[1] - 1]
    expected = records["trajectory_mean_aspiration"][:, steps]
    np.testing.assert_allclose(log.expected.mean(axis=2)[:, steps], expected, atol=1e-7)


def test_an_event_changes_the_recorded_types_from_the_next_round():
    log = record_games(20, **SESSION, noise=0.1, schedule=[{"step": 5, "free_rider_share": 0.25}])
    is_free_rider = log.type == 2
    assert not is_free_rider[:, :5].any()
    assert (is_free_rider[:, 5:] == is_free_rider[:, 5:6]).all()
    assert (is_free_rider[:, 5].sum(axis=1) == 4).all()
    assert (log.expected[is_free_rider] == 1).all()


def test_partners_on_a_network_are_neighbours():
    values = SESSION | {"network": "erdos_renyi", "token_count": 10}
    log = record_games(1, **values)
    edges = set(map(tuple, build_edges(build_model(**values), SEED, 0).tolist()))
    pairs = [(k, log.partner[0, step, k] - 1) for step, k in np.argwhere(log.role[0] == DICTATOR)]
    assert len(pairs) > 50 and {(min(pair), max(pair)) for pair in pairs} <= edges


def test_response_noise_is_normal_independent_and_not_stored():
    start = {"aspiration": np.array(0.4), "donation": np.array(0.5)}
    values = {"learning_rate": 0, "habituation": 0, "egalitarian_share": 0.25}
    log = record_games(100, start, **SESSION, **values, response_noise=0.05)
    is_dictator, is_confederate = log.role == DICTATOR, log.type != 0
    assert {*log.gave[is_dictator & is_confederate], *log.expected[is_confederate]} == {0.5}
    gifts, expectations = (a[is_dictator & ~is_confederate] for a in (log.gave, log.expected))
    assert stats.kstest((gifts - 0.5) / 0.05, stats.norm.cdf).pvalue > 0.001
    assert stats.kstest((expectations - 0.4) / 0.05, stats.norm.cdf).pvalue > 0.001
    assert stats.pearsonr(gifts, expectations).pvalue > 0.001


def test_given_initial_states_replace_all_but_blanks_and_fixed_states():
    values = SESSION | {"agents": 4, "token_count": 100, "free_rider_share": 0.25}
    aspirations = np.array([[0.1, np.nan, -0.0, 0.3], [0.5, np.nan, 1, 0.7]])
    log = record_games(2, {"aspiration": aspirations}, **values)
    own = record_games(2, **values).expected[:, 0, 1]
    assert log.expected[:, 0].tolist() == [[0.1, own[0], 0, 1], [0.5, own[1], 1, 1]]
    with pytest.raises(AltruismError, match="initial donation is outside 0 to 1"):
        record_games(2, {"donation": np.array(5)}, **values)


def test_a_session_does_not_depend_on_its_batch(monkeypatch):
    expected = record_games(9, **LABORATORY)
    monkeypatch.setattr(sessions, "_BATCH_SIZE", 500)
    actual = record_games(6, first_session=3, **LABORATORY)
    assert_records_equal(actual._asdict(), sessions.slice_log(expected, slice(3, 9))._asdict())


def test_new_numbers_and_sizes_compile_nothing():
    record_games(1, **LABORATORY)
    function_count = len(jit._functions)
    record_games(
        2, agents=9, rounds=4, token_count=100, noise=0.3, response_noise=0.2, habituation=0.001
    )
    assert len(jit._functions) == function_count


def test_rounds_play_the_steps_of_the_stop_rule_and_record_each():
    records = simulate_records(3, **SESSION, noise=0.1)
    expected = simulate_records(3, agents=16, steps=15, noise=0.1)
    assert_records_equal(records, {key: expected[key] for key in ("donations", "steps")})
    assert records["converged"].all() and np.isnan(records["drift"]).all()
    assert records["trajectory_steps"][0].tolist() == list(range(16))
    assert np.isfinite(records["trajectory_mean_donation"]).all()
    long_run = simulate_records(agents=16, rounds=123_456)
    assert long_run["steps"] == long_run["trajectory_steps"][0, -1] == 123_456
    assert long_run["trajectory_steps"].size < 60


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"transient": 0, "max_steps": 15}, "Remove either rounds or transient, max_steps"),
        ({"slope_tolerance": 0}, "no stop rule and cannot use slope_tolerance"),
        ({"schedule": [{"step": 15, "noise": 0.1}]}, "Raise rounds to at least 16"),
        ({"token_count": 2.5}, "token_count"),
    ],
)
def test_conflicting_settings_are_refused(values, message):
    with pytest.raises(ValueError, match=message):
        Parameters(rounds=15, **values)


def test_a_blank_is_the_default():
    assert Parameters(rounds=None, token_count=None) == Parameters()
