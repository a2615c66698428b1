"""Compare a compiled function with the interpreted rule, and apply it once they agree."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Mapping
from types import SimpleNamespace

import numpy as np
from numpy.typing import ArrayLike

from altruism.arrays import Array
from altruism.errors import AltruismError
from altruism.simulation.compiler.evaluation import create_failure_error, evaluate_function
from altruism.simulation.compiler.operations import INTEGER_LIMIT_MESSAGE
from altruism.simulation.compiler.program import (
    PYTHON_FLOAT64,
    RESPONSE_DRAW,
    RESPONSE_DRAWS,
    STEP_INPUT,
    UPDATE_FUNCTIONS,
    BlockFunction,
    Specialization,
    Stage,
    trace_function,
)
from altruism.simulation.rules.declarations import CORE_FIELDS, INITIAL_DRAWS, RATE_FIELDS

SEED = 2017
# The size of the sample for new machine code, and for a further cell that shares the code.
ROW_COUNT, SHARED_CODE_ROW_COUNT = 256, 8
STEP_NUMBERS = (0, 1, 1000, 12_345)
TOKEN_SHARES = tuple(count / 10 for count in range(11))
MAX_THRESHOLD = 10**6

# By the rule's digest and the code's key, the constants with which that code has been verified.
_verified_constants: defaultdict[tuple[str, str], set[tuple[float, ...]]] = defaultdict(set)


def apply_function(
    function: BlockFunction, inputs: Mapping[str, ArrayLike], shape: tuple[int, ...], step: int
) -> dict[str, Array]:
    """Each of `function.outputs` as an array of `shape`. A failed check is an AltruismError."""
    verify_function(function)
    inputs = {**inputs, STEP_INPUT: step}
    results, has_failed = evaluate_function(function, inputs, shape)
    if has_failed.any():
        index, names = has_failed.argmax(), (*function.inputs, STEP_INPUT)
        row = {name: float(np.broadcast_to(inputs[name], shape).flat[index]) for name in names}
        raise create_failure_error(function, row)
    return dict(zip(function.outputs, results, strict=True))


def verify_function(function: BlockFunction) -> None:
    """Raise an AltruismError unless compiled and interpreted results are equal on a sample.

    The tests and the released checksums verify the paper's rule, so it is not checked again.
    """
    specialization = function.specialization
    if specialization.rule.has_paper_code:
        return
    if specialization.precision is not PYTHON_FLOAT64:
        specialization = dataclasses.replace(specialization, precision=PYTHON_FLOAT64)
        function = trace_function(specialization, function.stage)
    verified_constants = _verified_constants[specialization.rule.digest, function.key]
    if function.constants in verified_constants:
        return
    row_count = SHARED_CODE_ROW_COUNT if verified_constants else ROW_COUNT
    sample = draw_inputs(function, row_count, np.random.default_rng(SEED))
    for row, has_failed in find_mismatches(function, sample):
        if not has_failed:
            inputs = ", ".join(f"{name}={row[name]}" for name in function.inputs)
            raise AltruismError(
                f"{specialization.rule.sources[0].path}: The compiled rule differs from the "
                f"interpreted one for {inputs}. Please report this fault.\n"
                f"{specialization.describe_cell()}"
            )
        # Python has no such limit. A run that reaches it stops, and most never do.
        if INTEGER_LIMIT_MESSAGE not in str(error := create_failure_error(function, row)):
            raise error
    verified_constants.add(function.constants)


def draw_inputs(
    function: BlockFunction, row_count: int, generator: np.random.Generator
) -> dict[str, Array]:
    """Values for every possible input. Half are whole tokens or the rule's numbers, for ties."""
    rule, type_indices = function.specialization.rule, function.specialization.type_indices
    literals = [float.fromhex(str(n.argument)) for n in function.nodes if n.operation == "literal"]
    thresholds = np.array([*TOKEN_SHARES, *literals, *function.constants])
    thresholds = thresholds[np.abs(thresholds) <= MAX_THRESHOLD]
    shares = thresholds[(thresholds >= 0) & (thresholds <= 1)]
    steps = np.append(STEP_NUMBERS, thresholds[thresholds > 1].round())
    roles = ("agent",) if function.stage == "start" else tuple(UPDATE_FUNCTIONS)

    def draw_rows(names: list[str], ties: ArrayLike, tie_share: float = 0.5) -> dict[str, Array]:
        selectors, values = generator.random((2, len(names), row_count))
        tie_values = np.take(ties, (values * np.size(ties)).astype(int))
        return dict(zip(names, np.where(selectors < tie_share, tie_values, values), strict=True))

    group_indices = range(3 if function.specialization.parameters.network == "groups" else 1)
    draws = INITIAL_DRAWS | rule.random_draws | RESPONSE_DRAWS
    names = [f"{role}.{name}" for role in roles for name in (*CORE_FIELDS, *RATE_FIELDS)]
    return (
        draw_rows([f"{role}.group" for role in roles], group_indices, tie_share=1)
        | draw_rows([*names, *(f"draws.{name}" for name in draws)], shares)
        | draw_rows([f"{role}.{name}" for role in roles for name in rule.state_fields], thresholds)
        | draw_rows([f"{role}.type" for role in roles], type_indices, tie_share=1)
        | draw_rows([STEP_INPUT], steps, tie_share=1)
        | {f"draws.{n}": generator.normal(size=row_count) for n in draws if draws[n] == "normal"}
    )


def find_mismatches(
    function: BlockFunction, sample: Mapping[str, Array]
) -> list[tuple[dict[str, float], bool]]:
    """Each row whose results differ in any bit, and whether the compiled function fails there."""
    results, failures = evaluate_function(function, sample, sample[STEP_INPUT].shape)
    interpreter, mismatches = RuleInterpreter(function.specialization), []
    columns = np.array(list(sample.values())).T.tolist(), results.T.tolist(), failures.tolist()
    with np.errstate(all="raise", under="ignore"):
        for values, outputs, has_failed in zip(*columns, strict=True):
            row = dict(zip(sample, values, strict=True))
            expected = interpreter.run_stage(function.stage, row)
            # A field that is not an output keeps its value.
            actual = row | dict(zip(function.outputs, outputs, strict=True))
            if has_failed != (expected is None) or not (expected or {}).items() <= actual.items():
                mismatches.append((row, has_failed))
    return mismatches


class RuleInterpreter:
    """Calls the rule's own Python functions. It shares no code with the compiler."""

    def __init__(self, specialization: Specialization) -> None:
        self._rule, self._per_agent_rates = specialization.rule, specialization.per_agent_rates
        self._model = specialization.parameters.model_copy()
        self._state_names = (*CORE_FIELDS, *self._rule.state_fields)

    def run_stage(self, stage: Stage, inputs: Mapping[str, float]) -> dict[str, float] | None:
        """The outputs by name, or None if the rule raises an exception or a result is invalid."""
        vars(self._model)["step"] = int(inputs[STEP_INPUT])
        draw_names = INITIAL_DRAWS | self._rule.random_draws | RESPONSE_DRAWS
        draws = SimpleNamespace({name: inputs[f"draws.{name}"] for name in draw_names})
        try:
            if stage == "start":
                state = self._initialize_agent(self._create_agent("agent", inputs), draws)
                return dict(zip(self._state_names, state, strict=True))
            players = {role: self._create_agent(role, inputs) for role in UPDATE_FUNCTIONS}
            for agent, partner in itertools.permutations(players.values()):
                vars(agent).setdefault("partner", partner)
            gift = self._compute_gift(players["dictator"], draws)
            if stage == "gift":
                return {"gift": gift}
            outputs = {"gift": gift} if self._model.rounds else {}
            for role, entry_point in UPDATE_FUNCTIONS.items():
                state = self._update_agent(entry_point, players[role], gift, draws)
                outputs |= zip((f"{role}.{name}" for name in self._state_names), state, strict=True)
            return outputs
        except Exception:
            return None

    def _create_agent(self, role: str, inputs: Mapping[str, float]) -> SimpleNamespace:
        type_name = list(self._rule.agent_types)[int(inputs[f"{role}.type"])]
        agent = {name: getattr(self._model, name) for name in RATE_FIELDS}
        agent["group"] = int(inputs[f"{role}.group"])
        for name in (*self._state_names, *self._per_agent_rates):
            agent[name] = inputs[f"{role}.{name}"]
        max_donation = self._rule.agent_types[type_name].max_donation
        return SimpleNamespace(agent, type=type_name, max_donation=max_donation)

    def _initialize_agent(self, agent: SimpleNamespace, draws: object) -> list[float]:
        state = self._rule.agent_types[agent.type].fixed_state
        state = state or self._rule.functions["initialize_agent"](agent, draws, self._model)
        return _validate_state([*state, *list(self._rule.state_fields.values())[len(state) - 2 :]])

    def _compute_gift(self, dictator: SimpleNamespace, draws: object) -> float:
        gift: float = dictator.donation
        if is_adaptive := not self._rule.agent_types[dictator.type].fixed_state:
            gift = self._rule.functions["compute_gift"](dictator, draws, self._model)
        if not 0 <= gift <= 1:
            raise ValueError("The gift is outside 0 to 1.")
        if is_adaptive and (noise := self._model.response_noise):
            gift = max(min(gift + noise * getattr(draws, RESPONSE_DRAW), 1), 0)
        token_count = self._model.token_count
        return round(gift * token_count) / token_count if token_count else gift

    def _update_agent(
        self, entry_point: str, agent: SimpleNamespace, gift: float, draws: object
    ) -> list[float]:
        state = [getattr(agent, name) for name in self._state_names]
        if (
            self._rule.agent_types[agent.type].fixed_state
            or entry_point not in self._rule.functions
        ):
            return state
        result = self._rule.functions[entry_point](agent, gift, draws, self._model)
        return _validate_state([*result, *state[len(result) :]])


def _validate_state(state: list[float]) -> list[float]:
    if not (0 <= state[0] <= 1 and 0 <= state[1] <= 1 and all(abs(x) <= 1e300 for x in state)):
        raise ValueError("The state is outside its range.")
    return list(map(float, state))
