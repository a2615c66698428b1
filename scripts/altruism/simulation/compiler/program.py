"""The rule for one cell: a function that initialises an agent, and one that plays a game."""

import contextlib
import copy
import functools
import itertools
import operator
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, cast, get_args

from altruism.digests import compute_digest
from altruism.errors import AltruismError
from altruism.parameters import Parameters
from altruism.simulation.compiler.graph import (
    Bounds,
    Check,
    Condition,
    Node,
    ParameterNumber,
    compute_bounds,
    find_live_nodes,
)
from altruism.simulation.compiler.operations import (
    EvaluationError,
)
from altruism.simulation.compiler.tracing import Tracer
from altruism.simulation.compiler.values import (
    Choice,
    Record,
    describe_type,
    is_inexact,
    is_number,
    read_constant,
)
from altruism.simulation.rules.declarations import CORE_FIELDS, INITIAL_DRAWS, RATE_FIELDS
from altruism.simulation.rules.loading import Rule
from altruism.simulation.rules.subset import UnsupportedCodeError
lazy from altruism.measures import MEASURES, TRAJECTORY_MEASURES

type Stage = Literal["start", "gift", "game"]
type FloatType = Literal["float32", "float64"]

STEP_INPUT = "model.step"
UPDATE_FUNCTIONS = {"recipient": "update_recipient", "dictator": "update_dictator"}  # by role
MAX_EXTRA_STATE = 1e300
RESPONSE_DRAW = "response noise"  # No rule can declare a name with a space.
RESPONSE_DRAWS = {RESPONSE_DRAW: "normal"}


class Precision(NamedTuple):
    """The arithmetic of one phase of a cell."""

    start_dtype: FloatType  # of the initial states and their draws
    dtype: FloatType
    negligible_donation: float  # A new donation up to this becomes 0.


# The released values of the paper's rule have the first two. Products of donations below 1e-12
# are subnormal in float32, and slow.
PAPER_FLOAT32 = Precision("float32", "float32", 9.999999960041972e-13)
PAPER_FLOAT64 = PAPER_FLOAT32._replace(dtype="float64")
PYTHON_FLOAT64 = Precision("float64", "float64", 0)


class RuleEvaluationError(AltruismError):
    """The rule is within the subset, but fails for the values of a cell."""


@dataclass(frozen=True)
class Specialization:
    """All that a trace depends on."""

    rule: Rule
    parameters: Parameters
    precision: Precision
    type_indices: tuple[int, ...]
    per_agent_rates: frozenset[str]

    def describe_cell(self) -> str:
        values = {name: getattr(self.parameters, name) for name in RATE_FIELDS}
        values |= self.parameters.non_default_values
        return "Cell: " + ", ".join(f"{name}={value}" for name, value in values.items())


@dataclass(frozen=True, eq=False)
class BlockFunction:
    """One stage of the rule, to be applied to many agents at once."""

    specialization: Specialization
    stage: Stage
    outputs: tuple[str, ...]  # The names of `results`. In a game, a state has its role as a prefix.
    results: tuple[Node, ...]
    checks: tuple[Check, ...]
    parameter_numbers: tuple[ParameterNumber, ...]  # as they were in the cell that was traced

    def is_valid_for(self, parameters: Parameters) -> bool:
        """Whether tracing with these numeric `parameters` would take the same branches."""
        for number in self.parameter_numbers:
            value = getattr(parameters, number.name)
            if repr(value) != repr(number.value) and (
                number.is_read
                or (type(value), is_inexact(value)) != (type(number.value), is_inexact(number))
                or any(test(value, other) != result for test, other, result in number.comparisons)
            ):
                return False
        return True

    @functools.cached_property
    def nodes(self) -> list[Node]:
        conditions = [check.condition for check in self.checks if isinstance(check.condition, Node)]
        return find_live_nodes([*self.results, *conditions])

    @property
    def dtype(self) -> FloatType:
        precision = self.specialization.precision
        return precision.start_dtype if self.stage == "start" else precision.dtype

    @functools.cached_property
    def inputs(self) -> tuple[str, ...]:
        """The values that the function reads, such as `recipient.aspiration` and `draws.noise`."""
        return tuple(str(node.argument) for node in self.nodes if node.operation == "input")

    @property
    def calls_library(self) -> bool:
        return any(node.operation == "libm" for node in self.nodes)

    @property
    def draws(self) -> dict[str, str]:
        """The distribution of each input that is a random draw."""
        declared = INITIAL_DRAWS | self.specialization.rule.random_draws | RESPONSE_DRAWS
        distributions = {f"draws.{name}": value for name, value in declared.items()}
        return {name: value for name, value in distributions.items() if name in self.inputs}

    @property
    def constants(self) -> tuple[float, ...]:
        """The numbers that the compiled function takes at run time."""
        values = vars(self.specialization.parameters)
        return tuple(float(values.get(n.name, n.value)) for n in self._constant_numbers)

    @functools.cached_property
    def _constant_numbers(self) -> list[ParameterNumber]:
        return [node.argument for node in self.nodes if isinstance(node.argument, ParameterNumber)]

    @functools.cached_property
    def key(self) -> str:
        """Functions with the same key compile to the same code."""
        positions: dict[Condition, int] = {node: index for index, node in enumerate(self.nodes)}
        operations = [
            [
                node.operation,
                node.type,
                [positions[operand] for operand in node.operands],
                None if node.operation == "constant" else node.argument,
            ]
            for node in self.nodes
        ]
        results = [positions[node] for node in self.results]
        checks = [positions.get(check.condition) for check in self.checks]
        interface = self.dtype, self.outputs, list(self.draws.items())
        return compute_digest(interface, operations, results, checks)


@dataclass(frozen=True)
class RuleProgram:
    """The functions of one cell, or of one phase of its schedule. Each is traced on first use."""

    specialization: Specialization

    @functools.cached_property
    def start(self) -> BlockFunction:
        return trace_function(self.specialization, "start")

    @functools.cached_property
    def gift(self) -> BlockFunction:
        """What a dictator gives, for comparisons with data. `game` does not call it."""
        return trace_function(self.specialization, "gift")

    @functools.cached_property
    def game(self) -> BlockFunction:
        return trace_function(self.specialization, "game")

    @property
    def dtype(self) -> FloatType:
        return self.specialization.precision.dtype

    @property
    def can_stop_early(self) -> bool:
        """Whether a game is deterministic and the same at every step."""
        return not self.game.draws and STEP_INPUT not in self.game.inputs


def build_program(
    rule: Rule,
    parameters: Parameters,
    precision: Precision = PYTHON_FLOAT64,
    type_indices: Collection[int] | None = None,
    per_agent_rates: Collection[str] = (),
) -> RuleProgram:
    """The rule for one set of parameters. Their schedule is ignored.

    `type_indices` are the types that can occur, by default those with a positive count.
    `per_agent_rates` names the rates that are inputs for each agent, and not parameters.
    """
    if type_indices is None:
        counts = rule.count_agent_types(parameters)
        type_indices = [index for index, count in enumerate(counts) if count]
    indices, rates = tuple(sorted(set(map(int, type_indices)))), frozenset(per_agent_rates)
    return RuleProgram(Specialization(rule, parameters, precision, indices, rates))


def build_programs(
    rule: Rule, parameters: Parameters, per_agent_rates: Collection[str] = ()
) -> list[RuleProgram]:
    """The rule for each phase of a cell, with the precision that the cell needs.

    Rounding to float32 breaks a tie between a gift and a threshold, so it is an optimization of
    the paper's rule alone. If any phase computes something else, all have Python's precision.
    """
    type_indices = range(len(rule.agent_types)) if rule.can_update("types") else None
    phases = [
        build_program(rule, phase, PYTHON_FLOAT64, type_indices, per_agent_rates)
        for _, phase in parameters.apply_events()
    ]
    if rule.population_function:  # It must read back the values that it has written.
        return phases
    programs, precision = [], PAPER_FLOAT32
    for program in phases:
        phase_precision = _choose_precision(program)
        if phase_precision is PYTHON_FLOAT64:
            return phases
        # Precision is never reduced, since rounding could carry an aspiration to 1.
        precision = PAPER_FLOAT64 if precision is PAPER_FLOAT64 else phase_precision
        programs.append(RuleProgram(replace(program.specialization, precision=precision)))
    return programs


def _choose_precision(program: RuleProgram) -> Precision:
    specialization = program.specialization
    rule, parameters = specialization.rule, specialization.parameters
    if parameters.changes_responses:
        return PYTHON_FLOAT64
    if rule.has_paper_code:
        return PAPER_FLOAT64 if rule.functions["needs_float64"](parameters) else PAPER_FLOAT32
    if not rule.paper_rule or specialization.type_indices[-1] >= len(rule.paper_rule.agent_types):
        return PYTHON_FLOAT64
    paper = RuleProgram(replace(specialization, rule=rule.paper_rule))
    for function, expected in ((program.game, paper.game), (program.start, paper.start)):
        if (function.key, function.constants) != (expected.key, expected.constants):
            return PYTHON_FLOAT64
    if not StageTracer(specialization, "game").trace_needs_float64():
        return PAPER_FLOAT32
    return PAPER_FLOAT64 if _choose_precision(paper) is PAPER_FLOAT64 else PYTHON_FLOAT64


def trace_function(specialization: Specialization, stage: Stage) -> BlockFunction:
    """Tracing takes longer than simulating a small cell, so the cells of a sweep share traces."""
    parameters = specialization.parameters
    choices = [float if _is_numeric(value) else value for value in vars(parameters).values()]
    recent_traces = _get_recent_traces(
        *(value for name, value in vars(specialization).items() if name != "parameters"),
        stage,
        type(parameters),
        repr(choices),
    )
    for function in list(recent_traces):
        if function.is_valid_for(parameters):
            reused = copy.copy(function)  # This keeps the cached properties.
            vars(reused)["specialization"] = specialization
            return reused
    function = StageTracer(specialization, stage).trace_stage()
    _ = function.key, function.inputs, function.constants
    recent_traces.appendleft(function)
    return function


@functools.lru_cache(maxsize=256)
def _get_recent_traces(*key: object) -> deque[BlockFunction]:
    return deque(maxlen=8)


def _is_numeric(value: object) -> bool:
    return type(value) in (int, float)


def check_entry_points(rule: Rule) -> None:
    """Refuse unsupported code before any cell runs, as far as the default parameters reach it."""
    with contextlib.suppress(RuleEvaluationError):
        defaults = rule.parameter_class.model_validate({})
        program = build_program(rule, defaults, type_indices=range(len(rule.agent_types)))
        _ = program.start, program.game, build_programs(rule, defaults)


class StageTracer:
    """Calls the entry points of one stage, and adds what is common to all rules."""

    def __init__(self, specialization: Specialization, stage: Stage) -> None:
        self._specialization, self._stage = specialization, stage
        self._rule = specialization.rule
        self._state_names = (*CORE_FIELDS, *self._rule.state_fields)
        self._tracer = Tracer(self._rule.importer)
        self._graph, self._operations = self._tracer.graph, self._tracer.operations
        self._model, self._draws = self._create_model(), self._create_draws()

    def trace_stage(self) -> BlockFunction:
        with self._locate_errors():
            outputs = self._trace_start() if self._stage == "start" else self._trace_game()
            results = tuple(map(self._operations.convert_value, outputs.values()))
        numbers = [n for n in self._model.attributes.values() if isinstance(n, ParameterNumber)]
        checks = tuple(self._tracer.checks)
        return BlockFunction(
            self._specialization, self._stage, tuple(outputs), results, checks, tuple(numbers)
        )

    def trace_needs_float64(self) -> bool:
        """Unlike a plain call, this refuses to read a value that is not in the rule's digest."""
        with self._locate_errors():
            result = self._call_function("needs_float64", True, self._model)
            if not isinstance(truth := self._operations.get_truth(result), bool):
                raise UnsupportedCodeError("The result must not depend on `model.step`.")
        return truth

    @contextlib.contextmanager
    def _locate_errors(self) -> Iterator[None]:
        try:
            yield
        except UnsupportedCodeError as error:
            raise AltruismError(self._tracer.location.format_message(str(error))) from None
        except EvaluationError as error:
            message = self._tracer.location.format_message(str(error))
            raise RuleEvaluationError(
                f"{message}\n{self._specialization.describe_cell()}"
            ) from None

    def _trace_start(self) -> dict[str, object]:
        state: list[object] = [0.0, 0.0, *self._rule.state_fields.values()]
        agent, is_adaptive = self._create_agent("agent"), self._is_adaptive("agent")
        options: list[tuple[Condition, object]] = [
            (condition, (*fixed_state, *state[2:]))
            for name, condition in self._get_type_conditions("agent").items()
            if (fixed_state := self._rule.agent_types[name].fixed_state)
        ]
        if is_adaptive is not False:
            result = self._call_entry_point("initialize_agent", is_adaptive, agent)
            options.append((True, tuple(self._validate_state(result, state))))
        results = cast("tuple[object, ...]", self._operations.select_first(options))
        return dict(zip(self._state_names, results, strict=True))

    def _trace_game(self) -> dict[str, object]:
        """All functions of a game see the states from before it, and the same draws."""
        players = {role: self._create_agent(role) for role in UPDATE_FUNCTIONS}
        for role, other_role in itertools.permutations(players):
            partner = self._create_agent(other_role, is_partner=True)
            players[role].attributes.setdefault("partner", partner)
            partner.attributes.setdefault("partner", players[role])
        gift = self._trace_gift(players["dictator"])
        if self._stage == "gift":
            return {"gift": gift}
        # A session's game returns its gift even without a log, so that both use the same draws.
        return ({"gift": gift} if self._is_positive("rounds") else {}) | {
            f"{role}.{name}": value
            for role, agent in players.items()
            for name, value in self._trace_update(role, agent, gift).items()
        }

    def _trace_gift(self, dictator: Record) -> object:
        """`compute_gift` with response noise, or a fixed state's donation, in whole tokens."""
        gift, apply = dictator.attributes["donation"], self._operations.apply_function
        noise, token_count = map(self._model.attributes.get, ("response_noise", "token_count"))
        if (is_adaptive := self._is_adaptive("dictator")) is not False:
            result = self._call_entry_point("compute_gift", is_adaptive, dictator)
            self._check_range("gift", result, 0, 1)
            if self._is_positive("response_noise"):
                error = apply(operator.mul, noise, self._create_input(f"draws.{RESPONSE_DRAW}"))
                result = apply(max, apply(min, apply(operator.add, result, error), 1), 0)
            gift = self._operations.select_value(is_adaptive, result, gift)
        if self._is_positive("token_count"):
            # Unlike `round`, this adds no check: the gift is finite.
            tokens = self._operations.convert_value(apply(operator.mul, gift, token_count))
            tokens = self._graph.add_node("intrinsic", "float", tokens, argument="roundeven")
            gift = apply(operator.truediv, tokens, token_count)
        return gift

    def _is_positive(self, parameter_name: str) -> Condition:
        """The trace remains valid for any value of the parameter that gives the same answer."""
        value = self._model.attributes[parameter_name]
        return self._operations.compare_values(operator.gt, value, 0)

    def _trace_update(self, role: str, agent: Record, gift: object) -> dict[str, object]:
        """The new value of each field of a player that a game of this cell can change."""
        entry_point, is_adaptive = UPDATE_FUNCTIONS[role], self._is_adaptive(role)
        if entry_point not in self._rule.functions or is_adaptive is False:
            return {}
        state = [agent.attributes[name] for name in self._state_names]
        result = self._call_entry_point(entry_point, is_adaptive, agent, gift)
        new_state = self._validate_state(result, state)
        return {
            name: self._operations.select_value(is_adaptive, new_value, value)
            for name, new_value, value in zip(self._state_names, new_state, state, strict=True)
            if new_value is not value
        }

    def _call_entry_point(self, name: str, condition: Condition, *arguments: object) -> object:
        return self._call_function(name, condition, *arguments, self._draws, self._model)

    def _call_function(self, name: str, condition: Condition, *arguments: object) -> object:
        function = self._rule.functions[name]
        source = self._rule.importer.find_function_source(function)
        assert source is not None
        self._tracer.root_condition, self._tracer.location = condition, source.get_location()
        result = self._tracer.call_function(function, arguments, {})
        self._tracer.location = source.get_location()
        return result

    def _validate_state(self, result: object, default_state: list[object]) -> list[object]:
        """Check what an entry point returned, and complete it with `default_state`."""
        names = self._state_names
        if not isinstance(result, tuple | list) or len(result) not in (2, len(names)):
            raise UnsupportedCodeError(
                f"The function returns {describe_type(result)}. End every branch with "
                f"`return {', '.join(names)}`."
            )
        result = [read_constant(item, "result") for item in result]
        state = [*result, *default_state[len(result) :]]
        for index, name in enumerate(names):
            if state[index] is not default_state[index]:
                state[index] = self._validate_field(name, state[index])
        return state

    def _validate_field(self, name: str, value: object) -> object:
        if name not in CORE_FIELDS:
            self._check_range(name, value, -MAX_EXTRA_STATE, MAX_EXTRA_STATE)
            return value
        self._check_range(name, value, 0, 1)
        # Both results have 0.0 for -0.0, so that their sign bit is clear.
        operations, threshold = self._operations, self._specialization.precision.negligible_donation
        if name == "donation" and threshold:
            is_significant = operations.compare_values(operator.gt, value, threshold)
            return operations.select_value(is_significant, value, 0.0)
        return operations.apply_function(operator.add, operations.convert_value(value), 0.0)

    def _check_range(self, name: str, value: object, minimum: float, maximum: float) -> None:
        if not is_number(value):
            raise UnsupportedCodeError(f"The {name} is {describe_type(value)}. Return a number.")
        # One comparison of the magnitude serves a symmetric range.
        tested = self._operations.apply_function(abs, value) if minimum == -maximum else value
        bounds = compute_bounds(tested) if isinstance(tested, Node) else Bounds()
        # Either comparison also fails for a NaN.
        tests = [(operator.le, maximum)] if bounds.upper > maximum else []
        if bounds.lower < minimum or (bounds.can_be_nan and not tests):
            tests.append((operator.ge, minimum))
        is_valid = self._graph.join_with_and(
            *(self._operations.compare_values(function, tested, bound) for function, bound in tests)
        )
        message = (
            f"The function returns {name} = {{}}, which is outside {minimum:.9g} to {maximum:.9g}. "
            f"To clamp it, return `min(max({name}, {minimum:.9g}), {maximum:.9g})`."
        )
        reported = self._operations.convert_value(value)
        self._tracer.add_check(self._graph.negate_condition(is_valid), message, reported)

    def _create_input(self, name: str, *, is_integer: bool = False) -> Node:
        return self._graph.add_node("input", "float", argument=name, is_integer=is_integer)

    def _get_type_conditions(self, role: str) -> dict[str, Condition]:
        names, indices = list(self._rule.agent_types), self._specialization.type_indices
        if len(indices) == 1:
            return {names[indices[0]]: True}
        type_index = self._graph.add_node("input", "int32", argument=f"{role}.type")
        return {
            names[index]: self._graph.add_node("has_type", "bool", type_index, argument=index)
            for index in indices
        }

    def _is_adaptive(self, role: str) -> Condition:
        """The condition that the agent's state is not fixed."""
        agent_types, conditions = self._rule.agent_types, self._get_type_conditions(role)
        fixed = [value for name, value in conditions.items() if agent_types[name].fixed_state]
        if len(fixed) == len(conditions):
            return False
        return self._graph.negate_condition(self._graph.join_with_or(*fixed))

    def _create_agent(self, role: str, *, is_partner: bool = False) -> Record:
        """The `agent` argument, or its `partner`, who alone can be of a type with a fixed state."""
        agent_types = self._rule.agent_types
        conditions = {
            name: condition
            for name, condition in self._get_type_conditions(role).items()
            if is_partner or not agent_types[name].fixed_state
        }
        attributes: dict[str, object] = {"group": 0}
        if self._rule.reads_group and self._specialization.parameters.network == "groups":
            attributes["group"] = self._create_input(f"{role}.group", is_integer=True)
        if self._stage != "start":
            attributes |= {name: self._create_input(f"{role}.{name}") for name in self._state_names}
        for name in RATE_FIELDS:
            is_own = name in self._specialization.per_agent_rates
            attributes[name] = (
                self._create_input(f"{role}.{name}") if is_own else self._model.attributes[name]
            )
        if conditions:
            attributes["type"] = (
                Choice(conditions) if len(conditions) > 1 else next(iter(conditions))
            )
            attributes["max_donation"] = self._operations.select_first(
                [(value, agent_types[name].max_donation) for name, value in conditions.items()]
            )
        record_name = "agent.partner" if is_partner else "agent"
        choices = {"type": list(agent_types)}
        return Record(record_name, attributes, self._get_agent_remedy, choices=choices)

    def _get_agent_remedy(self, name: str) -> str:
        if self._stage == "start":
            return "In initialize_agent she has no state and no partner yet."
        return f'To give each agent this number, declare AGENT_STATE = {{"{name}": 0.0}}.'

    def _create_draws(self) -> Record:
        names = [*(INITIAL_DRAWS if self._stage == "start" else ()), *self._rule.random_draws]
        attributes: dict[str, object] = {
            name: self._create_input(f"draws.{name}") for name in names
        }
        remedy = 'Declare it at the top level, as in RANDOM_DRAWS = {"shock": "normal"}.'
        return Record("draws", attributes, lambda name: remedy)

    def _create_model(self) -> Record:
        parameters = self._specialization.parameters
        attributes = {
            name: ParameterNumber(value, name) if _is_numeric(value) else value
            for name, value in vars(parameters).items()
        }
        attributes["step"] = self._create_input(STEP_INPUT, is_integer=True)
        class_attributes = {
            name: value
            for cls in reversed(type(parameters).__mro__)
            if cls not in Parameters.__mro__
            for name, value in vars(cls).items()
        }
        fields = type(parameters).model_fields
        choices = {name: get_args(field.annotation) for name, field in fields.items()}
        return Record("model", attributes, _get_model_remedy, class_attributes, choices)


def _get_model_remedy(name: str) -> str:
    if name in (*TRAJECTORY_MEASURES, *(measure.column for measure in MEASURES)):
        return (
            "A game sees only its two players. To tell them about the population, compute the "
            "value in `update_population`, and store it in a field of AGENT_STATE."
        )
    return "Declare it in `class Parameters(altruism.Parameters)`."
