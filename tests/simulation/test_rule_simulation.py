"""Whole runs under edited copies of rule.py, and under the example rule files."""

import hashlib
import json
import re
from pathlib import Path

import numpy as np
import pytest

from altruism import AltruismError
from altruism.parameters import DEFAULT_SEED
from altruism.simulation.model import Model
from altruism.simulation.replicates import simulate_replicates
from altruism.simulation.rules import load_rule

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "studies/rules"
PAPER_TEXT = (ROOT / "scripts/altruism/simulation/rule.py").read_text()
RELEASED_CASES = json.loads((ROOT / "tests/data/released_values.json").read_text())
SHORT_RUN = {"agents": 200, "transient": 300, "window": 50}
STIMULUS_LINE = "    stimulus = compute_stimulus(gift, agent.aspiration)\n"


def simulate(path, replicates=2, seed=DEFAULT_SEED, protocol=SHORT_RUN, **parameters):
    rule = load_rule(path)
    model = Model(rule.parameter_class(**protocol | parameters), rule=rule)
    return simulate_replicates(model, seed, range(replicates))


@pytest.fixture
def edit_rule(tmp_path):
    """Write a copy of rule.py with `old` replaced by `new`, and with `suffix` appended."""

    def write_edited_rule(old="", new="", suffix=""):
        assert old in PAPER_TEXT
        (tmp_path / "edited.py").write_text(PAPER_TEXT.replace(old, new) + suffix)
        return tmp_path / "edited.py"

    return write_edited_rule


@pytest.mark.parametrize("case", RELEASED_CASES, ids=lambda case: case["sha256"][:8])
def test_rule_file_that_restates_the_paper_gives_the_released_values(edit_rule, case):
    records = simulate(edit_rule("room", "distance"), protocol={}, **case["arguments"])
    states = np.concatenate([records["donations"], records["aspirations"]]).astype("<f4")
    assert hashlib.sha256(states.tobytes()).hexdigest() == case["sha256"]


@pytest.mark.parametrize("noise_rule", ["multiplicative", "additive", "lapse"])
def test_add_noise_gives_the_same_values_from_another_file(edit_rule, tmp_path, noise_rule):
    function = re.search(r"def add_noise.*?\n\n\n", PAPER_TEXT, re.DOTALL)[0]
    (tmp_path / "noise.py").write_text(function)
    path = edit_rule(function, "from noise import add_noise\n")
    actual, expected = (simulate(p, noise=0.1, noise_rule=noise_rule) for p in (path, None))
    assert np.array_equal(actual["donations"], expected["donations"])


def test_edit_of_an_imported_constant_gives_new_values(edit_rule, tmp_path):
    path = edit_rule("ENVIOUS_CAP = 0.5", "from limits import ENVIOUS_CAP")
    for cap in (0.25, 0.125):
        (tmp_path / "limits.py").write_text(f"ENVIOUS_CAP = {cap}")
        assert simulate(path, envious_share=1, noise=0.1)["donations"].max() == cap


@pytest.mark.parametrize("expression", ["stimulus**0.88", "math.sqrt(stimulus)"])
def test_power_of_a_negative_stimulus_is_an_error(edit_rule, expression):
    path = edit_rule(STIMULUS_LINE, f"{STIMULUS_LINE}    stimulus = {expression}\n")
    with pytest.raises(AltruismError, match="not a finite real number") as error:
        simulate(path, learning_rate=0.3)
    assert "in update_recipient" in str(error.value)
    assert "Cell: learning_rate=0.3" in str(error.value)


def test_paper_draw_is_standard_normal_without_noise(tmp_path):
    (tmp_path / "mine.py").write_text(
        "AGENT_STATE = {'latest_draw': 0.0}\n"
        "def update_recipient(agent, gift, draws, model):\n"
        "    return agent.aspiration, agent.donation, draws.noise\n"
    )
    draws = simulate(tmp_path / "mine.py", replicates=20, noise=0)["agent_state_latest_draw"]
    standard_error = draws.size**-0.5
    assert (draws.mean(), draws.std()) == pytest.approx((0, 1), abs=4 * standard_error)


@pytest.mark.parametrize("call", ["random.random()", "random.gauss(0, 1)"])
def test_unseeded_random_number_is_refused(edit_rule, call):
    path = edit_rule("draws.noise", call, suffix="import random\n")
    with pytest.raises(AltruismError, match=r"ignore the seed.*RANDOM_DRAWS"):
        simulate(path)


def test_parameter_equals_the_same_literal(edit_rule):
    gift = "0.25 if model.habituation >= 0.1 >= model.habituation else 0"
    path = edit_rule("return agent.donation", f"return {gift}")
    assert np.median(simulate(path, habituation=0.1)["donations"]) == pytest.approx(0.25, abs=1e-5)


def test_rule_that_reads_the_step_is_not_stopped_early(edit_rule):
    path = edit_rule("return agent.donation", "return agent.donation if model.step < 900 else 0")
    assert simulate(path, transient=800)["donations"].min() > 0.2
    assert simulate(path, transient=1200)["donations"].max() < 1e-12


def test_padding_never_fails_a_check(edit_rule):
    """An odd population leaves unused lanes, whose gift of 0 has no logarithm."""
    path = edit_rule(STIMULUS_LINE, f"    math.log(gift)\n{STIMULUS_LINE}")
    assert simulate(path, agents=21, learning_rate=0)["donations"].min() > 0


def test_failure_at_the_start_names_initialize_agent(edit_rule):
    path = edit_rule("aspiration = draws.aspiration", "aspiration = draws.noise")
    with pytest.raises(AltruismError, match="in initialize_agent: The function returns aspiration"):
        simulate(path)


def test_example_of_the_docs_is_seeded_and_adds_noise(tmp_path):
    text = re.search(r"```python\n(.*?)```", (ROOT / "docs/rules.md").read_text(), re.DOTALL)[1]
    path = tmp_path / "aspiration_noise.py"
    path.write_text(text)
    assert simulate(path)["aspirations"].std(axis=1).max() < 1e-3
    first, second = (simulate(path, aspiration_noise=0.05)["aspirations"] for _ in range(2))
    assert np.array_equal(first, second)
    assert first.std(axis=1).min() > 0.05


def test_gift_noise_is_not_stored():
    # With h = 0 a donation ignores gifts, and with l = 0 its bound stays where it is.
    rates = {"learning_rate": 0, "habituation": 0}
    records = simulate(EXAMPLES / "gift_noise.py", **rates)
    assert records["donations"] == pytest.approx(simulate(None, **rates)["donations"], abs=1e-7)
    assert simulate(EXAMPLES / "gift_noise.py")["donations"].std(axis=1).min() > 0.01


def test_loss_aversion_lowers_aspirations_and_is_the_paper_rule_at_one(tmp_path):
    path = tmp_path / "neutral.py"
    path.write_text((EXAMPLES / "loss_aversion.py").read_text().replace("2.0", "1.0"))
    neutral, expected = simulate(path, noise=0.1), simulate(None, noise=0.1)
    assert np.allclose(*(np.sort(r["aspirations"]) for r in (neutral, expected)), rtol=0, atol=1e-5)
    gaps = [
        np.mean(records["donations"] - records["aspirations"])
        for records in (expected, simulate(EXAMPLES / "loss_aversion.py", noise=0.1))
    ]
    assert gaps[1] > gaps[0] + 0.003


def test_reciprocators_give_what_they_remember():
    records = simulate(EXAMPLES / "reciprocator.py", noise=0.1, free_rider_share=0.05)
    is_reciprocator, memories = records["agent_type"] == 4, records["agent_state_memory"]
    assert is_reciprocator.sum(axis=1).tolist() == [20, 20]
    assert np.array_equal(records["donations"] == memories, is_reciprocator)
    assert np.all(memories[records["agent_type"] == 2] == 0.5)
