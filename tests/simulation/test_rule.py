"""The rule as plain Python, against values worked out by hand."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from altruism.parameters import Parameters
from altruism.simulation import rule

shares = st.floats(0, 1)


def create_agent(model, aspiration=None, donation=None, envious=False):
    return SimpleNamespace(
        aspiration=aspiration,
        donation=donation,
        learning_rate=model.learning_rate,
        habituation=model.habituation,
        max_donation=rule.AGENT_TYPES["envious" if envious else "learner"].max_donation,
    )


def play_game(aspiration, donation, gift, envious, draw, model):
    agent = create_agent(model, aspiration, donation, envious)
    return rule.update_recipient(agent, gift, SimpleNamespace(noise=draw, lapse=draw), model)


@pytest.mark.parametrize(
    ("aspiration", "donation", "gift", "expected"),
    [
        (0.2, 0.4, 0.6, (0.4, 0.45)),  # s = 0.4 / 0.8; A = 0.2 + 0.8 × 0.5 × 0.5
        (0.6, 0.2, 0.4, (0.45, 0.25)),  # s = -0.2 / 0.4; A = 0.6 - 0.6 × 0.5 × 0.5
        (0.9, 0.1, 0.1, (0.45, 0.1)),  # s = -8 is held at -1
        (0.6, 0.8, 1.0, (0.8, 0.2)),  # D = 0.85 is bounded by 1 - the new A
        (1.0, 0.4, 0.2, (1.0, 0.0)),  # no stimulus at A = 1
    ],
)
def test_update_recipient(aspiration, donation, gift, expected):
    model = Parameters(learning_rate=0.5, habituation=0.25)
    assert play_game(aspiration, donation, gift, False, 0, model) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("noise_rule", "draw", "envious", "expected"),
    [
        ("multiplicative", 2, False, 0.48),
        ("multiplicative", -11, False, 0),
        ("additive", 2, False, 0.6),
        ("additive", 7, False, 1),
        ("additive", 2, True, 0.5),
        ("lapse", 0.07, False, 0.7),
        ("lapse", 0.11, False, 0.4),
    ],
)
def test_noise_follows_the_bound(noise_rule, draw, envious, expected):
    model = Parameters(noise=0.1, noise_rule=noise_rule)
    assert play_game(0.4, 0.4, 0.4, envious, draw, model) == pytest.approx((0.4, expected))


@pytest.mark.parametrize(
    ("start", "envious", "expected"),
    [
        ("complement", False, 0.8),
        ("complement", True, 0.5),
        ("below_bound", False, 0.2),
        ("independent", False, 0.25),
    ],
)
def test_initial_state(start, envious, expected):
    model, draws = Parameters(start=start), SimpleNamespace(aspiration=0.2, donation=0.25)
    actual = rule.initialize_agent(create_agent(model, envious=envious), draws, model)
    assert actual == pytest.approx((0.2, expected))


@given(shares, shares, shares, shares, shares)
def test_without_noise_a_recipient_keeps_what_she_aspires_to(a, d, gift, rate, habituation):
    model = Parameters(learning_rate=rate, habituation=habituation)
    aspiration, donation = play_game(a, d, gift, False, 0, model)
    assert 0 <= aspiration <= 1
    assert 0 <= donation <= 1 - aspiration
    assert (aspiration - a) * (gift - a) >= 0


@given(st.floats(0, 0.5), shares, shares)
def test_a_consensus_up_to_a_half_is_exactly_fixed(c, rate, habituation):
    model = Parameters(learning_rate=rate, habituation=habituation)
    assert play_game(c, c, c, False, 0, model) == (c, c)
