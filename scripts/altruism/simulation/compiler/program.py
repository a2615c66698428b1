"""The rule for one cell: a function that initialises an agent, and one that plays a game."""

import contextlib
import copy
import dataclasses
import functools
import operator
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from altruism.digests import compute_digest
from altruism.errors import AltruismError
from altruism.parameters import Parameters
from altruism.simulation.compiler.bounds import Bounds, compute_bounds
from altruism.simulation.compiler.graph import (
    Check,
    Condition,
    FloatType,
    Node,
    ParameterNumber,
    find_live_nodes,
)
from altruism.simulation.compiler.operations import (
    EvaluationError,
)
from altruism.simulation.compiler.tracing import Tracer
from altruism.simulation.compiler.values import (
    FLOAT32_RANGE,
    Choice,
    Record,
    classify_number,
    describe_type,
    is_number,
    read_constant,
)
from altruism.simulation.rules.declarations import CORE_FIELDS, INITIAL_DRAWS, RATE_FIELDS
from altruism.simulation.rules.loading import Rule
from altruism.simulation.rules.subset import UnsupportedCodeError
lazy from altruism.simulation.compiler.compiler import describe_failure

type Stage = Literal["start", "game"]

# A donation up to this becomes 0. Products of smaller values are subnormal, and slow.
NEGLIGIBLE_DONATION = 9.999999960041972e-13  # 1e-12 in float32


class RuleEvaluationError(AltruismError):
    """The rule is within the subset, but fails for the values of a cell."""


@dataclass(frozen=True)
class Specialization:
    """All that a trace depends on."""

    rule: Rule
    parameters: Parameters
    dtype: FloatType
    type_indices: tuple[int, ...]
    per_agent_rates: frozenset[str]
    # Initial states are computed from their draws in float32, also in a float64 cell.
    initial_draw_dtype: FloatType = "float32"

    def describe_cell(self) -> str:
        values = {name: getattr(self.parameters, name) for name in RATE_FIELDS}
        values |= self.parameters.non_default_values
        return "Cell: " + ", ".join(f"{name}={value}" for name, value in values.items())


@dataclass(frozen=True, eq=False)
class BlockFunction:
    """One stage of the rule, to be applied to many agents at once."""

    specialization: Specialization
    stage: Stage
    results: tuple[Node, ...]
    checks: tuple[Check, ...]
    parameter_numbers: tuple[ParameterNumber, ...]  # as they were in the cell that was traced

    def is_valid_for(self, parameters: Parameters) -> bool:
        """Whether tracing with these numeric `parameters` would take the same branches."""
        for number in self.parameter_numbers:
            value = getattr(parameters, number.name)
            if repr(value) != repr(number.value) and (
                number.is_read
                or classify_number(value) != classify_number(number.value)
                or any(test(value, other) != result for test, other, result in number.comparisons)
            ):
                return False
        return True

    @functools.cached_property
    def nodes(self) -> list[Node]:
        conditions = [check.condition for check in self.checks if isinstance(check.condition, Node)]
        return find_live_nodes([*self.results, *conditions])

    @functools.cached_property
    def input_nodes(self) -> dict[str, Node]:
        return {str(node.argument): node for node in self.nodes if node.operation == "input"}

    @property
    def inputs(self) -> tuple[str, ...]:
        """The rows that the function reads, such as `recipient.aspiration` and `draws.noise`."""
        return tuple(self.input_nodes)

    @property
    def outputs(self) -> tuple[str, ...]:
        return (*CORE_FIELDS, *self.specialization.rule.state_fields)

    @property
    def draws(self) -> dict[str, str]:
        """The distribution of each input that is a random draw."""
        declared = INITIAL_DRAWS | self.specialization.rule.random_draws
        distributions = {f"draws.{name}": value for name, value in declared.items()}
        return {name: value for name, value in distributions.items() if name in self.input_nodes}

    @property
    def constants(self) -> tuple[float, ...]:
        """The numbers that the compiled function takes at run time."""
        values = vars(self.specialization.parameters)
        numbers = (node.argument for node in self.nodes)
        return tuple(
            float(values.get(n.name, n.value)) for n in numbers if isinstance(n, ParameterNumber)
        )

    @property
    def reads_step(self) -> bool:
        return any(node.operation == "step" for node in self.nodes)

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
        return compute_digest(self.specialization.rule.digest, operations, results, checks)

    def trace_in_float64(self) -> BlockFunction:
        """The same function with Python's own precision throughout."""
        specialization = dataclasses.replace(
            self.specialization, dtype="float64", initial_draw_dtype="float64"
        )
        return StageTracer(specialization, self.stage).trace_stage()

    def create_error(self, failure: Sequence[float]) -> AltruismError:
        """Explain the failed game with the inputs, and then the step number, in `failure`."""
        message = describe_failure(self, failure)
        return RuleEvaluationError(f"{message}\n{self.specialization.describe_cell()}")


@dataclass(frozen=True)
class RuleProgram:
    dtype: FloatType
    start: BlockFunction
    game: BlockFunction

    @property
    def can_stop_early(self) -> bool:
        """Whether a game is deterministic and the same at every step."""
        return not self.game.draws and not self.game.reads_step


def build_program(
    rule: Rule,
    parameters: Parameters,
    dtype: FloatType | None = None,
    type_indices: Collection[int] | None = None,
    per_agent_rates: Collection[str] = (),
) -> RuleProgram:
    """Trace the rule for one cell, or for one phase of its schedule.

    `type_indices` are the types that can occur, by default those with a positive count.
    `per_agent_rates` names the rates that are inputs for each agent, and not parameters.
    """
    if type_indices is None:
        counts = rule.count_agent_types(parameters)
        type_indices = [index for index, count in enumerate(counts) if count]
    dtype = dtype or rule.choose_dtype(parameters)
    indices = tuple(sorted(set(map(int, type_indices))))
    specialization = Specialization(rule, parameters, dtype, indices, frozenset(per_agent_rates))
    return RuleProgram(
        dtype, _trace_or_reuse(specialization, "start"), _trace_or_reuse(specialization, "game")
    )


def _trace_or_reuse(specialization: Specialization, stage: Stage) -> BlockFunction:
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
    _ = function.key, function.input_nodes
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
        build_program(rule, defaults, "float32", range(len(rule.agent_types)))


class StageTracer:
    """Calls the entry points of one stage, and adds what is common to all rules."""

    def __init__(self, specialization: Specialization, stage: Stage) -> None:
        self._specialization, self._stage = specialization, stage
        self._rule, self._dtype = specialization.rule, specialization.dtype
        self._tracer = Tracer(self._rule.importer, self._dtype)
        self._graph, self._operations = self._tracer.graph, self._tracer.operations
        self._model, self._draws = self._create_model(), self._create_draws()

    def trace_stage(self) -> BlockFunction:
        try:
            state = self._trace_start() if self._stage == "start" else self._trace_game()
        except UnsupportedCodeError as error:
            raise AltruismError(self._tracer.location.format_message(str(error))) from None
        except EvaluationError as error:
            message = self._tracer.location.format_message(str(error))
            raise RuleEvaluationError(
                f"{message}\n{self._specialization.describe_cell()}"
            ) from None
        results = tuple(self._operations.convert_value(value, self._dtype) for value in state)
        numbers = [n for n in self._model.attributes.values() if isinstance(n, ParameterNumber)]
        checks = tuple(self._tracer.checks)
        return BlockFunction(self._specialization, self._stage, results, checks, tuple(numbers))

    def _trace_start(self) -> list[object]:
        state: list[object] = [0.0, 0.0, *self._rule.state_fields.values()]
        agent, is_adaptive = self._create_agent("agent", {})
        options: list[tuple[Condition, object]] = [
            (condition, (*fixed_state, *state[2:]))
            for name, condition in self._get_type_conditions("agent").items()
            if (fixed_state := self._rule.agent_types[name].fixed_state)
        ]
        if is_adaptive is not False:
            result = self._call_entry_point("initialize_agent", is_adaptive, agent)
            options.append((True, tuple(self._validate_state(result, state))))
        return list(self._operations.select_first(options))  # type: ignore[call-overload,no-any-return]

    def _trace_game(self) -> list[object]:
        recipient_state, dictator_state = map(self._create_state, ("recipient", "dictator"))
        recipient, is_recipient_adaptive = self._create_agent("recipient", recipient_state)
        dictator, is_dictator_adaptive = self._create_agent("dictator", dictator_state)
        gift: object = dictator_state["donation"]
        if is_dictator_adaptive is not False:
            result = self._call_entry_point("compute_gift", is_dictator_adaptive, dictator)
            self._check_range("gift", result, 0, 1)
            gift = self._operations.select_value(is_dictator_adaptive, result, gift)
        state: list[object] = list(recipient_state.values())
        if is_recipient_adaptive is False:
            return state
        result = self._call_entry_point("update_recipient", is_recipient_adaptive, recipient, gift)
        new_state = self._validate_state(result, state)
        select = functools.partial(self._operations.select_value, is_recipient_adaptive)
        return list(map(select, new_state, state, strict=True))

    def _call_entry_point(self, name: str, condition: Condition, *arguments: object) -> object:
        function = self._rule.functions[name]
        source = self._rule.importer.find_function_source(function)
        assert source is not None
        self._tracer.root_condition, self._tracer.location = condition, source.get_location()
        result = self._tracer.call_function(function, [*arguments, self._draws, self._model], {})
        self._tracer.location = source.get_location()
        return result

    def _validate_state(self, result: object, default_state: list[object]) -> list[object]:
        """Check what an entry point returned, and complete it with `default_state`."""
        names = (*CORE_FIELDS, *self._rule.state_fields)
        if not isinstance(result, tuple | list) or len(result) not in (2, len(names)):
            raise UnsupportedCodeError(
                f"The function returns {describe_type(result)}. End every branch with "
                f"`return {', '.join(names)}`."
            )
        result = [read_constant(item, "result") for item in result]
        # Beyond the limit, adding 1 to a counter would have no effect.
        limit = FLOAT32_RANGE[1] - 1 if self._dtype == "float32" else 1e300
        for name, value in zip(names, result, strict=False):
            self._check_range(name, value, *((0, 1) if name in CORE_FIELDS else (-limit, limit)))
        operations = self._operations
        aspiration, donation = (
            operations.convert_value(value, self._dtype) for value in result[:2]
        )
        # Both steps also turn -0.0 into 0.0, whose sign bit is clear.
        aspiration = self._graph.add_node(
            "add", self._dtype, aspiration, operations.convert_value(0, self._dtype)
        )
        is_significant = operations.compare_values(operator.gt, donation, NEGLIGIBLE_DONATION)
        rest = [*result[2:], *default_state[len(result) :]]
        return [aspiration, operations.select_value(is_significant, donation, 0.0), *rest]

    def _check_range(self, name: str, value: object, minimum: float, maximum: float) -> None:
        if not is_number(value):
            raise UnsupportedCodeError(f"The {name} is {describe_type(value)}. Return a number.")
        bounds = compute_bounds(value) if isinstance(value, Node) else Bounds()
        # Either comparison also fails for a NaN.
        tests = [(operator.le, maximum)] if bounds.upper > maximum else []
        if bounds.lower < minimum or (bounds.can_be_nan and not tests):
            tests.append((operator.ge, minimum))
        is_valid = self._graph.join_with_and(
            *(self._operations.compare_values(function, value, bound) for function, bound in tests)
        )
        message = (
            f"The function returns {name} = {{}}, which is outside {minimum:.9g} to {maximum:.9g}. "
            f"To clamp it, return `min(max({name}, {minimum:.9g}), {maximum:.9g})`."
        )
        is_float32 = isinstance(value, Node) and value.type == "float32"
        reported = self._operations.convert_value(value, "float32" if is_float32 else "float64")
        self._tracer.add_check(self._graph.negate_condition(is_valid), message, reported)

    def _create_input(self, name: str) -> Node:
        return self._graph.add_node("input", self._dtype, argument=name)

    def _create_state(self, role: str) -> dict[str, Node]:
        names = (*CORE_FIELDS, *self._rule.state_fields)
        return {name: self._create_input(f"{role}.{name}") for name in names}

    def _get_type_conditions(self, role: str) -> dict[str, Condition]:
        names, indices = list(self._rule.agent_types), self._specialization.type_indices
        if len(indices) == 1:
            return {names[indices[0]]: True}
        type_index = self._graph.add_node("input", "int32", argument=f"{role}.type")
        return {
            names[index]: self._graph.add_node("has_type", "bool", type_index, argument=index)
            for index in indices
        }

    def _create_agent(self, role: str, state: dict[str, Node]) -> tuple[Record, Condition]:
        """The `agent` argument, and the condition that her state is not fixed."""
        agent_types, conditions = self._rule.agent_types, self._get_type_conditions(role)
        fixed = [conditions.pop(name) for name in list(conditions) if agent_types[name].fixed_state]
        attributes: dict[str, object] = dict(state)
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
        remedy = "Declare extra state in AGENT_STATE." if state else "She has no state yet."
        is_adaptive = bool(conditions) and self._graph.negate_condition(
            self._graph.join_with_or(*fixed)
        )
        return Record("agent", attributes, remedy, choices={"type": list(agent_types)}), is_adaptive

    def _create_draws(self) -> Record:
        names, dtype = list(self._rule.random_draws), self._dtype
        if self._stage == "start":
            names, dtype = [*INITIAL_DRAWS, *names], self._specialization.initial_draw_dtype
        attributes = {
            name: self._operations.convert_value(
                self._graph.add_node("input", "float32", argument=f"draws.{name}"), dtype
            )
            for name in names
        }
        remedy = 'Declare it at the top level, as in RANDOM_DRAWS = {"shock": "normal"}.'
        return Record("draws", attributes, remedy)

    def _create_model(self) -> Record:
        parameters = self._specialization.parameters
        attributes = {
            name: ParameterNumber(value, name) if _is_numeric(value) else value
            for name, value in vars(parameters).items()
        }
        attributes["step"] = self._graph.add_node("step", "float64", is_integer=True)
        class_attributes = {
            name: value
            for cls in reversed(type(parameters).__mro__)
            if cls not in Parameters.__mro__
            for name, value in vars(cls).items()
        }
        remedy = "Declare it in `class Parameters(altruism.Parameters)`."
        fields = type(parameters).model_fields
        choices = {name: get_args(field.annotation) for name, field in fields.items()}
        return Record("model", attributes, remedy, class_attributes, choices)
