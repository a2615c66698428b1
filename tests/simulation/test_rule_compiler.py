"""A compiled rule computes what the same Python computes, or it is refused."""

import itertools
import operator
import random
import textwrap

import numpy as np
import pytest

from altruism import AltruismError, Parameters
from altruism.simulation.compiler import codegen, evaluation
from altruism.simulation.compiler.program import (
    PAPER_FLOAT32,
    PAPER_FLOAT64,
    PYTHON_FLOAT64,
    StageTracer,
    build_program,
    check_entry_points,
)
from altruism.simulation.compiler.verification import (
    apply_function,
    draw_inputs,
    find_mismatches,
    verify_function,
)
from altruism.simulation.llvm import jit
from altruism.simulation.rules import load_rule

HEADER = """\
import math
import altruism
from altruism.simulation import rule as paper

class Parameters(altruism.Parameters):
    weight: float = 0.1
    period: int = 3

    @property
    def double_weight(self):
        return 2 * self.weight

RANDOM_DRAWS = {"shock": "normal"}
AGENT_STATE = {"result": 0.0}
TABLE = (0.25, 0.5, 1)
CAPS = {"learner": 0.9, "envious": 0.3}
"""


@pytest.fixture
def load_body(tmp_path):
    """Load a rule whose update_recipient has `body`, with `a` as the aspiration."""

    def load(body, prelude=""):
        path = tmp_path / "custom.py"
        path.write_text(
            f"{HEADER}{textwrap.dedent(prelude)}\n"
            "def update_recipient(agent, gift, draws, model):\n    a = agent.aspiration\n"
            + textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
        )
        check_entry_points(rule := load_rule(path))
        return rule

    return load


def specialize_game(rule, precision=PYTHON_FLOAT64, **parameters):
    return build_program(rule, rule.parameter_class(**parameters), precision).game


def play_game(game, aspiration=0.25, gift=0.5, step=0):
    """Return the new state, or raise the error that a simulation would."""
    inputs = dict.fromkeys(game.inputs, 0.5)
    inputs |= {"recipient.aspiration": aspiration, "dictator.donation": gift}
    values = inputs | apply_function(game, inputs, (), step)  # An unchanged field is no output.
    return [values.get(f"recipient.{name}") for name in ("aspiration", "donation", "result")]


NAN = "(a * math.inf - math.inf)"


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("1 if model.habituation >= 0.1 else 0", 1),
        ("model.weight * 3 > 0.3", True),  # 0.30000000000000004 in Python
        ("min(model.weight, a + 1) == 0.1", True),
        (f"min(a, {NAN})", 0.25),
        (f"math.isnan(max({NAN}, a))", True),
        (f"2 if {NAN} else 3", 2),
        ("(a - 1) % 0.5 + (a - 1) // 0.5", -1.75),
        ("round(gift) + round(gift + 1) + int(a - 1) + math.floor(a - 1)", 1),
        ("(a - 0.25) or 7", 7),
        ("gift and a", 0.25),
        ("0 < a < gift < 0.4", False),
        ("a != 0.25 and 1 / (a - 0.25) > 0", False),
        ("math.log(a - 0.25) if a > 0.25 else -1", -1),
        ("(a - 1) ** 3 + (a - 1) ** 2", 0.140625),
        ("math.exp(400 * gift) / (math.exp(400 * gift) + math.exp(800 * a))", 0.5),
        ("model.step % model.period + model.step % 10", 9),
        ("TABLE[int(4 * a)] + TABLE[-1] + len(TABLE)", 4.5),
        ("CAPS[agent.type] > 0.5", True),
        ("('low' if a < gift else 'high') in ('low', 'lower')", True),
        ("model.double_weight == 0.2", True),
        ("(a + 0.05 + 1e6) - 1e6", 0.3 + 1e6 - 1e6),
    ],
)
def test_expression_has_the_value_that_python_gives(load_body, expression, expected):
    game = specialize_game(load_body(f"return a, gift, {expression}"), habituation=0.1)
    assert play_game(game, step=123_456_789)[2] == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return max(min((a - gift) ** 0.88, 1), 0), gift", r"\(-0\.25\) \*\* 0\.88 is not"),
        ("return max(0, min(1, math.sqrt(a - gift))), gift", r"math\.sqrt\(-0\.25\)"),
        ("return a, min(1, gift / (a - 0.25))", "Division by zero"),
        ("unused = math.log(a - 0.25)\nreturn a, gift", r"math\.log\(0\)"),
        ("return a, gift, min(1, math.exp(2000 * gift))", r"math\.exp\(1000\)"),
        ("return a + 1, gift", r"aspiration = 1\.25, which is outside 0 to 1"),
        ("return a, a - gift", r"donation = -0\.25, which is outside 0 to 1"),
        (f"return a, max(min({NAN}, 1), 0)", "donation = nan"),
        ("return a, gift, math.inf * a", "result = inf"),
        ("return a, gift, TABLE[int(12 * a)]", "index or key"),
        ("if a < gift:\n    a = 1 / model.noise\nreturn a, gift", "ZeroDivisionError"),
        ("assert a > gift\nreturn a, gift", "assertion fails"),
        ("if a < gift:\n    raise ValueError(f'{a}')\nreturn a, gift", "raises an exception"),
        ("return a, gift, (int(4 * a) + 2**52) * 3 % 2", r"integer reaches 2\*\*53"),
        ("return a, gift, int(a * 1e20) // 7", r"integer reaches 2\*\*53"),
    ],
)
def test_failed_game_names_the_cause_the_function_and_the_cell(load_body, body, expected):
    with pytest.raises(AltruismError, match=expected) as error:
        play_game(specialize_game(load_body(body), learning_rate=0.3))
    assert "custom.py, line " in str(error.value)
    assert "in update_recipient" in str(error.value)
    assert "Cell: learning_rate=0.3, habituation=0.5" in str(error.value)


def test_error_that_depends_on_parameters_alone_is_raised_for_that_cell_alone(load_body):
    rule = load_body("return a, gift, 1 / model.noise")
    assert play_game(specialize_game(rule, noise=0.5))[2] == 2
    with pytest.raises(AltruismError, match=r"(?s)ZeroDivisionError.*Cell: "):
        specialize_game(rule, noise=0)


@pytest.mark.parametrize(
    ("prelude", "line", "expected"),
    [
        ("import random", "a = random.random()", "RANDOM_DRAWS"),
        ("from random import gauss", "a = gauss(0, 1) if model.noise else a", "RANDOM_DRAWS"),
        ("import numpy as np", "a = np.random.normal()", "RANDOM_DRAWS"),
        ("import numpy as np\nRNG = np.random.default_rng(1)", "a = RNG.random()", "RANDOM_DRAWS"),
        ("import time", "a = time.time()", "model.step"),
        ("import numpy as np", "a = np.exp(a)", "functions of `math`"),
        ("import numpy as np\nX = np.ones(2)", "a = X[0]", "tolist"),
        ("from statistics import fmean", "a = fmean((a, gift))", "Cannot compile `fmean`"),
        ("COUNT = 0", "global COUNT", "AGENT_STATE"),
        ("SEEN = []", "SEEN.append(a)", "`.append` is not supported"),
        ("SEEN = [0]", "SEEN[0] = a", "AGENT_STATE"),
        ("", "agent.donation = a", "Return the new value"),
        ("", "while a > 1: a -= 1", "`for` loop"),
        ("", "for k in range(int(4 * a)): pass", "parameters and constants only"),
        ("", "for k in range(10**9): pass", "Shorten its loops"),
        ("", "return update_recipient(agent, gift, draws, model)", "Recursion"),
        ("", "a = a ^ 2", r"`\*\*` for a power"),
        ("", "print(a)", "`print` is not supported"),
        ("", "a = agent.aspirations", "Did you mean `aspiration`"),
        ("", "a = draws.coin", "RANDOM_DRAWS"),
        ("", "a = model.wieght", "Did you mean `weight`"),
        ("", "a = gfit", "Did you mean `gift`"),
        ("", "a = paper.update_donation(a)", "missing a required argument"),
        ("", "a = a if agent.type == 'free-rider' else 0", "Did you mean `free_rider`"),
        ("", "a = a if model.noise_rule == 'lapses' else 0", "Did you mean `lapse`"),
    ],
)
def test_refusal_is_short_and_gives_the_line_and_a_remedy(load_body, prelude, line, expected):
    with pytest.raises(AltruismError, match=expected) as error:
        load_body(f"{line}\nreturn a, gift", prelude)
    line_number = f"{HEADER}{prelude}".count("\n") + 4
    assert f"custom.py, line {line_number}, in update_recipient: " in str(error.value)
    assert str(error.value).splitlines()[1:] == [f"    {line}"]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("if a < gift:\n    b = 1\nreturn a, b", "`b` is not set on every branch"),
        ("if a < gift:\n    return a, gift", "a tuple of 2 and another None"),
        ("return a", "return aspiration, donation, result"),
        ("return a, 'half'", "donation is a string"),
    ],
)
def test_missing_or_mistyped_result_is_refused(load_body, body, expected):
    with pytest.raises(AltruismError, match=expected):
        load_body(body)


@pytest.mark.parametrize("comparison", ["a <= gift", "gift <= 0.7", "gift <= 0.4321"])
def test_verification_detects_a_fault_that_only_a_tie_shows(load_body, monkeypatch, comparison):
    monkeypatch.setitem(codegen.OPERATORS, "le", operator.lt)
    monkeypatch.setattr(jit, "_functions", {})
    game = specialize_game(load_body(f"return a / 2, gift / 2, 1e-15 * ({comparison})"))
    with pytest.raises(AltruismError, match="differs from the interpreted one"):
        verify_function(game)


def test_verification_covers_a_later_cell_that_shares_the_code(load_body, monkeypatch):
    rule = load_body("return a, gift, gift * model.weight")
    first, second = (specialize_game(rule, weight=weight) for weight in (0.1, 0.2))
    assert first.key == second.key
    verify_function(first)
    monkeypatch.setattr(type(first), "constants", tuple(x + 1e-9 for x in second.constants))
    with pytest.raises(AltruismError, match=r"(?s)differs from the interpreted.*weight=0\.2"):
        verify_function(second)


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({}, {}),
        ({"noise_rule": "lapse"}, {}),
        ({"noise": 0.1}, {"draws.noise": "normal"}),
        ({"noise": 0.1, "noise_rule": "lapse"}, {"draws.lapse": "uniform"}),
    ],
)
def test_paper_rule_draws_only_what_it_reads(parameters, expected):
    rule = load_rule()
    program = build_program(rule, rule.parameter_class(**parameters))
    assert program.game.draws == expected
    assert program.can_stop_early == (not expected)


@pytest.mark.parametrize("expression", ["draws.noise", "draws.shock", "model.step > 5000"])
def test_draw_or_step_number_prevents_the_early_stop(load_body, expression):
    rule = load_body(f"return a, gift, {expression}")
    assert not build_program(rule, rule.parameter_class(noise=0)).can_stop_early


def test_cells_that_differ_in_numbers_share_compiled_code():
    rates = itertools.product([0.1, 0.5, 0.9], repeat=3)
    games = [
        specialize_game(load_rule(), learning_rate=a, habituation=b, noise=c) for a, b, c in rates
    ]
    assert len({game.key for game in games}) == 1
    assert len({game.constants for game in games}) == 27


@pytest.mark.parametrize("precision", [PAPER_FLOAT32, PAPER_FLOAT64])
def test_rounding_never_takes_an_aspiration_to_one(precision):
    game = specialize_game(load_rule(), precision, learning_rate=0.9)
    below_one = np.nextafter(np.dtype(precision.dtype).type(1), 0)
    assert play_game(game, aspiration=below_one, gift=1)[0] == below_one
    assert play_game(game, aspiration=1, gift=0)[0] == 1
    assert play_game(specialize_game(load_rule(), precision, learning_rate=1), gift=1)[0] == 1


@pytest.mark.parametrize(
    "expression",
    ["math.exp(x)", "math.log(x)", "x**0.88", "0.5**x", "x**2", "x**0.5", "2**x", "x**-1"],
)
def test_library_functions_give_the_bits_that_python_gives(load_body, expression):
    game = specialize_game(load_body(f"x = agent.result\nreturn a, gift, {expression}"))
    generator = np.random.default_rng(0)
    special = [0, -0.0, 1, -1, 690, 710, -745, 1e-160, 1e30, -1e30, 1e200, np.inf, np.nan]
    values = [*special, *generator.uniform(-750, 750, 200), *generator.random(5000)]
    sample = draw_inputs(game, len(values), generator) | {"recipient.result": np.array(values)}
    assert find_mismatches(game, sample) == []


class RuleGenerator:
    """Writes random functions in the subset, with errors and NaNs on some branches."""

    LEAVES = (
        *("a", "gift", "x", "y", "x", "y", "agent.donation", "agent.result", "draws.shock"),
        *("agent.habituation", "model.weight", "model.period", "model.step", "agent.max_donation"),
        *("0", "1", "-2", "0.5", "0.1", "True"),
    )
    NUMBERS = (
        *(
            "({n} + {n})",
            "({n} - {n})",
            "({n} * {n})",
            "({n} / {n})",
            "({n} // {n})",
            "({n} % {n})",
        ),
        *("(-{n})", "abs({n})", "({n}) ** 2", "({n}) ** -1", "math.pow({n}, {n})", "float({n})"),
        *(
            "min({n}, {n})",
            "max({n}, {n}, {n})",
            "min({n}, math.inf * {n})",
            "({n} if {c} else {n})",
        ),
        *("({n} and {n})", "({n} or {n})", "({c})", "int({n})", "round({n})", "math.ceil({n})"),
        *("math.sqrt({n})", "math.exp({n})", "math.log({n})", "math.tanh({n})", "TABLE[int({n})]"),
        "helper({n}, v={n}, model=model)",
    )
    CONDITIONS = (
        *("{n} < {n}", "{n} >= {n}", "{n} == {n}", "{n} != {n}", "{n} <= {n} < {n}", "{n}"),
        *("not ({c})", "({c}) and ({c})", "({c}) or ({c})", "{n} in (0, 1, {n})"),
        *("agent.type == 'envious'", "model.noise_rule != 'lapse'"),
    )
    STATEMENTS = (
        *("x = {n}", "y += {n}", "x, y = {n}, x", "if {c}:\n{b}", "if {c}:\n{b}\nelse:\n{b}"),
        *("if {c}:\n{b}\n    return a, gift, {n}", "for k in range(2):\n{b}\n    x -= k"),
    )

    def __init__(self, seed):
        self.random, self.depth = random.Random(seed), 0

    def __getitem__(self, symbol):
        if symbol == "b":
            return textwrap.indent(
                self.expand_template(self.STATEMENTS[: 3 if self.depth > 1 else None]), " " * 4
            )
        if symbol == "c":
            return self.expand_template(self.CONDITIONS)
        is_leaf = self.depth > 3 or self.random.random() < 0.45
        return self.expand_template(self.LEAVES if is_leaf else self.NUMBERS)

    def expand_template(self, templates):
        self.depth += 1
        text = self.random.choice(templates).format_map(self)
        self.depth -= 1
        return text

    def generate_body(self):
        statements = [self.expand_template(self.STATEMENTS) for _ in range(3)]
        result = "return min(abs(x), 1), max(0, min(y, 1)), x - y"
        return "\n".join(["x, y = a, gift", *statements, result])


HELPER = """
def helper(u, model, v=1):
    if u > v:
        return u - v
    elif v:
        return u / v
    return model.weight
"""


def assert_equals_fresh_trace(function):
    expected = StageTracer(function.specialization, function.stage).trace_stage()
    assert function.key == expected.key
    numbers = [node.argument for node in expected.nodes if node.operation == "constant"]
    assert function.constants == tuple(number.value for number in numbers)


@pytest.mark.parametrize(
    "expression",
    [
        "gift * model.weight",
        "gift * (1 - model.weight)",
        "gift if model.weight > 0.5 else a",
        "gift if 0.5 < model.weight else a",
        "gift if model.weight > model.habituation else a",
        "gift if model.weight else a",
        "gift ** model.weight",
        "gift * (0.1, 0.2, 0.3)[int(model.weight) % 3]",
        "gift * min(model.weight, 0.5)",
        "gift * (model.weight in (1, 2))",
    ],
)
def test_a_reused_trace_equals_a_fresh_one(load_body, expression):
    rule = load_body(f"return a, min({expression}, 1), 0")
    for weight, rate, noise in itertools.product(
        [0.3, 0.7, 0, 1, 2, 1e-20, 1e9, 0.4], [0.2, 1, 0.6], [0, 0.1]
    ):
        values = {"learning_rate": rate, "habituation": rate, "noise": noise}
        for tested_rule in (rule, load_rule()):
            own = {"weight": weight} if tested_rule is rule else {}
            program = build_program(tested_rule, tested_rule.parameter_class(**values, **own))
            assert_equals_fresh_trace(program.start)
            assert_equals_fresh_trace(program.game)


def test_the_cells_of_a_sweep_share_one_trace():
    first, second = (
        build_program(load_rule(), Parameters(habituation=rate, noise=0.1)).game
        for rate in (0.2, 0.3)
    )
    assert first.results is second.results
    assert 0.3 in set(second.constants) - set(first.constants)


ROW_COUNT = 48


def compare_generated_rule(load_body, seed):
    """Return the numbers of games that succeed and that fail, both compiled and interpreted."""
    body = RuleGenerator(seed).generate_body()
    rule = load_body(body, HELPER)
    parameters = rule.parameter_class(envious_share=0.1, free_rider_share=0.1 * (seed % 2))
    try:
        game = build_program(rule, parameters, per_agent_rates=["habituation"]).game
    except AltruismError as error:
        assert "Cell: " in str(error), body  # Python fails in every game.
        return 0, 0
    sample = draw_inputs(game, ROW_COUNT, np.random.default_rng(seed))
    assert find_mismatches(game, sample) == [], body
    _, has_failed = evaluation.evaluate_function(game, sample, (ROW_COUNT,))
    return np.sum(~has_failed), np.sum(has_failed)


@pytest.mark.parametrize("rule_count", [120, pytest.param(600, marks=pytest.mark.verify)])
def test_generated_rules_agree_with_python(load_body, rule_count):
    counts = [compare_generated_rule(load_body, seed) for seed in range(rule_count)]
    success_count, failure_count = np.sum(counts, axis=0)
    assert success_count > 0.5 * rule_count * ROW_COUNT
    assert failure_count > 0.05 * rule_count * ROW_COUNT


@pytest.mark.parametrize(
    ("expression", "call_count"),
    [
        ("(gift - a) ** 0.88 if gift >= a else -((a - gift) ** 0.7)", 1),
        ("math.exp(a) if a < 0.3 else math.exp(gift) if gift < 0.5 else math.exp(a * gift)", 1),
        ("math.exp(a) if a < gift else math.log(1 + a)", 2),
        ("(math.exp(a) if a < 0.5 else 0) + (math.exp(gift) if gift < 0.5 else 0)", 2),
        ("math.exp(0 if a < gift else 1 + a) + (0 if a < gift else math.exp(gift))", 2),
        ("math.exp(a) if a < gift else math.exp(math.exp(gift))", 2),
        ("math.exp(a) + ((0 if a < gift else math.exp(gift)) if a < gift else 1)", 2),
    ],
)
def test_only_opposite_branches_share_a_library_call(load_body, expression, call_count):
    game = specialize_game(load_body(f"return a, gift, {expression}"))
    groups = codegen._schedule_nodes(game.nodes)
    assert sum(group[0].operation == "libm" for group in groups) == call_count
    assert not [*find_mismatches(game, draw_inputs(game, 500, np.random.default_rng(1)))]
