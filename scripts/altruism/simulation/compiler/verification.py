"""Compare a compiled function with the interpreted rule on a seeded sample of inputs."""

from collections.abc import Mapping
from types import SimpleNamespace

import numpy as np
from numpy.typing import NDArray

from altruism.errors import AltruismError
from altruism.simulation.compiler.machine_code import apply_to_rows
from altruism.simulation.compiler.program import BlockFunction, Specialization, Stage
from altruism.simulation.rules.declarations import CORE_FIELDS, INITIAL_DRAWS, RATE_FIELDS

SEED = 2017
STEP_NUMBERS = (0, 1, 1000, 12_345)
ROWS_PER_STEP = 48
BOUNDARY_VALUES = (0.0, 0.5, 1.0)
FLOAT64_TOLERANCE = 1e-9
# In float32 a value next to a threshold can take the other branch, so a few rows may differ.
FLOAT32_TOLERANCE, MAX_FLOAT32_MISMATCH_SHARE = 1e-3, 0.05

type Sample = dict[str, NDArray[np.float64]]


def verify_block_function(function: BlockFunction) -> None:
    """Raise an AltruismError unless the compiled function computes what Python computes.

    With Python's precision every row must agree, also in whether it fails. Then the function
    itself must agree within the rounding of float32.
    """
    rule, cell = function.specialization.rule, function.specialization.describe_cell()
    generator = np.random.default_rng(SEED)
    exact_function = function.trace_in_float64()
    mismatch_shares = []
    for step in STEP_NUMBERS:
        sample = draw_sample(function.specialization, generator, boundary_share=0.3)
        for index in _find_mismatches(exact_function, sample, step, FLOAT64_TOLERANCE):
            row = {name: sample[name][index] for name in exact_function.inputs}
            if apply_to_rows(exact_function, row, 1, step)[1][0]:  # Such as an integer over 2**53.
                raise exact_function.create_error([*row.values(), step])
            inputs = ", ".join(f"{name}={value}" for name, value in row.items())
            raise AltruismError(
                f"{rule.sources[0].path}: The compiled rule differs from the interpreted one at "
                f"step {step} for {inputs}. Please report this fault.\n{cell}"
            )
        sample = draw_sample(function.specialization, generator, boundary_share=0)
        mismatches = _find_mismatches(function, sample, step, FLOAT32_TOLERANCE)
        mismatch_shares.append(len(mismatches) / ROWS_PER_STEP)
    if (share := np.mean(mismatch_shares)) > MAX_FLOAT32_MISMATCH_SHARE:
        raise AltruismError(
            f"{rule.sources[0].path}: Rounding to float32 changes the result for {share:.0%} of a "
            f"sample of inputs. Add `def needs_float64(model): return True` to the file.\n{cell}"
        )


def draw_sample(
    specialization: Specialization, generator: np.random.Generator, boundary_share: float
) -> Sample:
    """Values for every possible input. Each is exact in float32."""
    rule = specialization.rule
    sample: dict[str, NDArray[np.number]] = {}
    for role in ("agent", "recipient", "dictator"):
        sample[f"{role}.type"] = generator.choice(specialization.type_indices, ROWS_PER_STEP)
        for name in (*CORE_FIELDS, *RATE_FIELDS, *rule.state_fields):
            sample[f"{role}.{name}"] = np.where(
                generator.random(ROWS_PER_STEP) < boundary_share,
                generator.choice(BOUNDARY_VALUES, ROWS_PER_STEP),
                generator.random(ROWS_PER_STEP),
            )
    for name, distribution in (INITIAL_DRAWS | rule.random_draws).items():
        draw = generator.standard_normal if distribution == "normal" else generator.random
        sample[f"draws.{name}"] = draw(ROWS_PER_STEP)
    return {name: row.astype(np.float32).astype(np.float64) for name, row in sample.items()}


def _find_mismatches(
    function: BlockFunction, sample: Sample, step: int, tolerance: float
) -> NDArray[np.intp]:
    actual, has_failed = apply_to_rows(function, sample, ROWS_PER_STEP, step)
    actual[has_failed] = np.nan
    expected = np.full_like(actual, np.nan)
    interpreter = RuleInterpreter(function.specialization, step)
    with np.errstate(all="raise", under="ignore"):
        for index, values in enumerate(np.column_stack(list(sample.values())).tolist()):
            if state := interpreter.run_stage(
                function.stage, dict(zip(sample, values, strict=True))
            ):
                expected[index] = state
    is_close = np.isclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True)
    return np.flatnonzero(~is_close.all(axis=1))


class RuleInterpreter:
    """Calls the rule's own Python functions. It shares no code with the compiler."""

    def __init__(self, specialization: Specialization, step: int) -> None:
        self._rule, self._per_agent_rates = specialization.rule, specialization.per_agent_rates
        self._model = specialization.parameters.model_copy(update={"step": step})

    def run_stage(self, stage: Stage, inputs: Mapping[str, float]) -> list[float] | None:
        """The new state, or None if the rule raises an exception or returns an invalid value."""
        draw_names = INITIAL_DRAWS | self._rule.random_draws
        draws = SimpleNamespace({name: inputs[f"draws.{name}"] for name in draw_names})
        try:
            if stage == "start":
                state = self._initialize_agent(inputs, draws)
            else:
                state = self._play_game(inputs, draws)
            is_valid = all(0 <= x <= 1 for x in state[:2]) and all(abs(x) <= 1e300 for x in state)
        except Exception:
            return None
        return state if is_valid else None

    def _create_agent(self, role: str, inputs: Mapping[str, float]) -> SimpleNamespace:
        type_name = list(self._rule.agent_types)[int(inputs[f"{role}.type"])]
        agent = {name: getattr(self._model, name) for name in RATE_FIELDS}
        for name in (*CORE_FIELDS, *self._per_agent_rates, *self._rule.state_fields):
            agent[name] = inputs[f"{role}.{name}"]
        max_donation = self._rule.agent_types[type_name].max_donation
        return SimpleNamespace(agent, type=type_name, max_donation=max_donation)

    def _initialize_agent(self, inputs: Mapping[str, float], draws: object) -> list[float]:
        agent = self._create_agent("agent", inputs)
        state = self._rule.agent_types[agent.type].fixed_state
        state = state or self._rule.functions["initialize_agent"](agent, draws, self._model)
        return [*state, *list(self._rule.state_fields.values())[len(state) - 2 :]]

    def _play_game(self, inputs: Mapping[str, float], draws: object) -> list[float]:
        rule = self._rule
        dictator = self._create_agent("dictator", inputs)
        recipient = self._create_agent("recipient", inputs)
        gift = dictator.donation
        if not rule.agent_types[dictator.type].fixed_state:
            gift = rule.functions["compute_gift"](dictator, draws, self._model)
        if not 0 <= gift <= 1:
            raise ValueError("The gift is outside 0 to 1.")
        state = [getattr(recipient, name) for name in (*CORE_FIELDS, *rule.state_fields)]
        if rule.agent_types[recipient.type].fixed_state:
            return state
        result = rule.functions["update_recipient"](recipient, gift, draws, self._model)
        return [*result, *state[len(result) :]]
