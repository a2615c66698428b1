"""Whole runs of a rule file equal those of a plain Python loop, also at ties with thresholds."""

import importlib.util
import random
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import altruism
from altruism.simulation.compiler.program import (
    PAPER_FLOAT32,
    PAPER_FLOAT64,
    PYTHON_FLOAT64,
    build_programs,
)
from altruism.simulation.rules import load_rule
from altruism.store.inputs import CellInputs, StartDistribution
from support import probes

RULE_DIRECTORY = Path(__file__).parents[1] / "data/rules"
SHORT_RUN = {"agents": 50, "transient": 100, "window": 20, "replicates": 2}
HEADER = "import math\nimport altruism\nfrom altruism.simulation import rule as paper\n"
KEEP_AT_THRESHOLD = """
def update_recipient(agent, gift, draws, model):
    return agent.aspiration, agent.donation if gift >= 0.7 else 0
"""
STRICT_OPTION = """
class Parameters(altruism.Parameters):
    strictness: float = 0

def update_recipient(agent, gift, draws, model):
    if model.strictness > 0:
        return agent.aspiration, agent.donation if gift >= 0.7 else 0
    return paper.update_recipient(agent, gift, draws, model)
"""


@pytest.fixture
def write_rule(tmp_path):
    def write_text(text):
        (tmp_path / "mine.py").write_text(HEADER + text)
        return str(tmp_path / "mine.py")

    return write_text


@pytest.mark.parametrize("learning_rate", [0.5, 0.001])
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("announced_norm", 0.7),
        ("float64_start", 0.7),
        ("token_below_aspiration", 0.4),
        ("whole_cents", 0.53),
    ],
)
def test_a_tie_with_a_threshold_has_the_result_of_python(name, expected, learning_rate):
    rule_file = RULE_DIRECTORY / f"{name}.py"
    rows = altruism.simulate(rule_file=rule_file, learning_rate=learning_rate, **SHORT_RUN)
    assert rows["mean_donation"].tolist() == pytest.approx([expected] * 2)


def test_a_start_dataset_is_not_rounded(write_rule):
    values = {"rule_file": write_rule(KEEP_AT_THRESHOLD), "start_donations": np.array([0.7])}
    assert (probes.simulate_records(agents=50, steps=20, **values)["donations"] > 0.69).all()


def test_start_datasets_that_only_float64_tells_apart_have_two_keys(write_rule):
    starts = [
        StartDistribution.from_content("", np.array([x]), np.ones(1)) for x in (0.7, 0.7 - 1e-9)
    ]
    for rule, expected_count in ((load_rule(), 1), (load_rule(write_rule(KEEP_AT_THRESHOLD)), 2)):
        digests = {CellInputs(rule, start=start).digests["start_dataset"] for start in starts}
        assert len(digests) == expected_count


def test_a_fixed_state_that_an_event_sets_is_not_rounded(write_rule):
    declarations = """
class Parameters(altruism.Parameters):
    saint_share: float = 0

AGENT_TYPES = {"saint": paper.AgentType("saint_share", fixed_state=(0.3, 0.7))}

def initialize_agent(agent, draws, model):
    return 0.3, 0.7
"""
    schedule = [{"step": 2, "saint_share": 1}, {"step": 4, "saint_share": 0.5}]
    rule_file = write_rule(declarations + KEEP_AT_THRESHOLD)
    records = probes.simulate_records(agents=50, steps=20, rule_file=rule_file, schedule=schedule)
    assert (records["donations"] > 0.69).all()


def test_a_tiny_donation_stays_positive(write_rule):
    text = """
def update_recipient(agent, gift, draws, model):
    return float(gift > 0), agent.donation / 10
"""
    records = probes.simulate_records(agents=50, steps=100, rule_file=write_rule(text))
    assert (records["aspirations"] == 1).all()


@pytest.mark.parametrize(
    ("text", "values", "expected"),
    [
        ("", {}, [PAPER_FLOAT32]),
        ("", {"schedule": [{"step": 5, "habituation": 0.001}]}, [PAPER_FLOAT32, PAPER_FLOAT64]),
        (STRICT_OPTION, {}, [PAPER_FLOAT32]),
        (STRICT_OPTION, {"learning_rate": 0.001}, [PAPER_FLOAT64]),
        (STRICT_OPTION, {"strictness": 1}, [PYTHON_FLOAT64]),
        (STRICT_OPTION, {"schedule": [{"step": 5, "strictness": 1}]}, [PYTHON_FLOAT64] * 2),
        ("def needs_float64(model):\n    return True", {}, [PYTHON_FLOAT64]),
        ("def needs_float64(model):\n    return False" + KEEP_AT_THRESHOLD, {}, [PYTHON_FLOAT64]),
        ("def initialize_agent(agent, draws, model):\n    return 0.3, 0.7", {}, [PYTHON_FLOAT64]),
        ("AGENT_STATE = {'memory': 0.7}", {}, [PYTHON_FLOAT64]),
        (
            "AGENT_TYPES = {'envious': ('envious_share', None, 0.7)}",
            {"envious_share": 0.1},
            [PYTHON_FLOAT64],
        ),
    ],
)
def test_only_the_paper_rule_is_rounded_to_float32(write_rule, text, values, expected):
    rule = load_rule(write_rule(text))
    programs = build_programs(rule, rule.parameter_class(**values))
    assert [program.specialization.precision for program in programs] == expected


@pytest.mark.parametrize(
    ("prelude", "expression"),
    [
        ("@dataclasses.dataclass\nclass Options:\n    exact: bool = False", "Options().exact"),
        ("@dataclasses.dataclass\nclass Options:\n    exact: bool\nX = Options(False)", "X.exact"),
        ("class Options:\n    exact = False", "Options.exact"),
        ("import numpy\nX = numpy.zeros(1)", "X[0] > 0"),
        ("X = {0.5}", "model.noise in X"),
        ("import os", "'EXACT' in os.environ"),
    ],
)
def test_needs_float64_cannot_read_a_value_outside_the_key(write_rule, prelude, expression):
    text = f"import dataclasses\n{prelude}\ndef needs_float64(model):\n    return {expression}"
    with pytest.raises(altruism.AltruismError, match=r"mine\.py, line \d+, in needs_float64"):
        altruism.simulate(rule_file=write_rule(text), **SHORT_RUN)


class TokenRuleGenerator:
    """Writes rules in which most amounts are whole tokens, so that comparisons often tie."""

    AMOUNTS = (
        *("agent.aspiration", "agent.donation", "agent.memory", "{gift}", "{gift}"),
        *("0.3", "0.7", "model.norm", "(model.step // 3 % 11 / 10)", "(1 - {amount})"),
        *("(round({amount} * 10) / 10)", "(int({amount} * 100) / 100)", "{amount} ** 2"),
        *("max({amount} - 0.1, 0)", "min({amount} + 0.1, 1)", "({amount} % 0.3)"),
        *("(math.floor({amount} * agent.habituation * 10) / 10)", "math.exp(-{amount})"),
        *["({amount} if {condition} else {amount})"] * 6,
    )
    CONDITIONS = (
        *("{amount} >= {amount}", "{amount} == {amount}", "{amount} + {amount} < 1"),
        *("model.step % 4 == 1", "agent.type == 'envious'"),
    )
    TEMPLATE = """
class Parameters(altruism.Parameters):
    norm: float = 0.4

AGENT_STATE = dict(memory=0.0)

def initialize_agent(agent, draws, model):
    return round(draws.donation * 10) / 10, int(draws.donation * 70) % 11 / 10, draws.donation

def compute_gift(agent, draws, model):
    gift = agent.donation
    return round({amount} * 10) / 10

def update_recipient(agent, gift, draws, model):
    if model.noise > 0 and draws.noise > 1:
        return agent.aspiration, (gift + agent.memory) / 2, agent.memory
    return {amount}, {amount}, (agent.memory + {amount}) % 1
"""

    PARTNER_AMOUNTS = ("agent.partner.aspiration", "agent.partner.memory", "agent.partner.donation")
    PARTNER_CONDITIONS = (
        "agent.group == agent.partner.group",
        "agent.partner.type == 'free_rider'",
    )
    DICTATOR_TEMPLATE = """
def update_dictator(agent, gift, draws, model):
    memory = agent.partner.habituation if {condition} else agent.partner.partner.memory
    if model.noise > 0 and draws.noise > 1:
        return {amount}, (gift + agent.partner.memory) / 2, memory
    return {amount}, {amount}, memory
"""

    def __init__(self, seed, is_two_sided):
        self.random, self.depth = random.Random(seed), 0
        self.template = self.TEMPLATE + self.DICTATOR_TEMPLATE * is_two_sided
        self.options = {
            "amount": self.PARTNER_AMOUNTS * is_two_sided + self.AMOUNTS,
            "condition": self.PARTNER_CONDITIONS * is_two_sided + self.CONDITIONS,
        }

    def __getitem__(self, symbol):
        if symbol == "gift":
            return symbol
        options = self.options[symbol]
        self.depth += 1
        is_leaf = self.depth > 3 and symbol == "amount"
        text = self.random.choice(options[:9] if is_leaf else options).format_map(self)
        self.depth -= 1
        return f"({text})"

    def generate_text(self):
        return self.template.format_map(self)


def run_python_loop(path, model):
    """The final agents, from the imported file and the games that the simulation plays."""
    spec = importlib.util.spec_from_file_location("generated", path)
    spec.loader.exec_module(rule := importlib.util.module_from_spec(spec))
    probe, parameters = probes.MatchingProbe(model), SimpleNamespace(vars(model.parameters))
    initial = {name: values[0].tolist() for name, values in probe.initial_agents.items()}
    agents = []
    for index, type_index in enumerate(initial["type"]):
        name, agent_type = list(rule.paper.AGENT_TYPES.items())[type_index]
        agent = SimpleNamespace(type=name, is_fixed=bool(agent_type.fixed_state), memory=0.0)
        agent.habituation = initial.get("habituation", {index: parameters.habituation})[index]
        agent.group = index // 12 if parameters.network == "groups" else 0
        draws = SimpleNamespace(donation=initial["memory"][index])
        set_state(agent, agent_type.fixed_state or rule.initialize_agent(agent, draws, parameters))
        agents.append(agent)
    for step in range(parameters.max_steps):
        parameters.step = step
        for recipient, dictator, noise in zip(*probe.play_step()[1:], strict=True):
            recipient, dictator = agents[recipient], agents[dictator]
            recipient.partner, dictator.partner = dictator, recipient
            arguments = SimpleNamespace(noise=noise), parameters
            gift = dictator.donation
            if not dictator.is_fixed:
                gift = rule.compute_gift(dictator, *arguments)
            updates = [
                (agent, getattr(rule, name)(agent, gift, *arguments))
                for agent, name in ((recipient, "update_recipient"), (dictator, "update_dictator"))
                if hasattr(rule, name) and not agent.is_fixed
            ]
            for agent, state in updates:
                set_state(agent, state)
    return sorted((agent.aspiration, agent.donation, agent.memory) for agent in agents)


def set_state(agent, state):
    vars(agent).update(zip(("aspiration", "donation", "memory"), state, strict=False))


CELLS = (
    {"agents": 41},
    {"agents": 70, "noise": 0.1, "envious_share": 0.3, "free_rider_share": 0.05},
    {
        "agents": 36,
        "network": "groups",
        "group_count": 3,
        "between_group_share": 0.4,
        "habituation_dispersion": 0.3,
        "free_rider_share": 0.1,
    },
)


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.verify) for seed in range(3, 30))]
)
@pytest.mark.parametrize("is_two_sided", [False, True])
def test_a_run_of_a_generated_rule_equals_a_python_loop(write_rule, seed, is_two_sided):
    path = write_rule(TokenRuleGenerator(seed, is_two_sided).generate_text())
    model = probes.build_model(rule_file=path, steps=25, **CELLS[seed % len(CELLS)])
    batch = probes.create_batch(model)
    batch.play_phases(np.zeros(1, np.uint8))
    columns = [batch.agents[name][0].tolist() for name in ("aspiration", "donation", "memory")]
    assert sorted(zip(*columns, strict=True)) == run_python_loop(path, model)
