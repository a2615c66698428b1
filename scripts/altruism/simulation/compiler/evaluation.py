"""Compile a traced function on its own, call it on NumPy arrays, and explain where it fails."""

import dataclasses
import functools
import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from altruism.arrays import Array
from altruism.simulation.compiler.codegen import emit_block_function, emit_load_constants
from altruism.simulation.compiler.graph import Node
from altruism.simulation.compiler.program import STEP_INPUT, BlockFunction, RuleEvaluationError
from altruism.simulation.llvm.emitter import Pointer, Value, emit_range
from altruism.simulation.llvm.jit import call_compiled

_LANE_COUNT = 8


def evaluate_function(
    function: BlockFunction, inputs: Mapping[str, ArrayLike], shape: tuple[int, ...]
) -> tuple[Array, Array]:
    """The results, of shape (results, *shape), and whether each element fails a check.

    Each of `function.inputs` is broadcast to `shape`. The compiled code is not verified.
    """
    count = math.prod(shape)
    input_rows, result_rows = (
        np.zeros((len(items), count + _LANE_COUNT), function.dtype)
        for items in (function.inputs, function.results)
    )
    for name, row in zip(function.inputs, input_rows, strict=True):
        row[:count].reshape(shape)[...] = inputs[name]
    has_failed = np.zeros(count + _LANE_COUNT, np.uint8)
    arguments = np.array(function.constants), input_rows, result_rows, has_failed, count
    call_compiled(functools.partial(_emit_loop, function), function.key, *arguments)
    results = result_rows[:, :count].reshape(len(result_rows), *shape)
    return results, has_failed[:count].view(np.bool_).reshape(shape)


def _emit_loop(
    function: BlockFunction,
    constants: Pointer,
    input_rows: Pointer,
    result_rows: Pointer,
    has_failed: Pointer,
    count: Value,
) -> None:
    constant_values = emit_load_constants(function, constants)
    for start in emit_range(0, count, _LANE_COUNT):
        inputs = {
            name: input_rows.get_row(index).load(start, _LANE_COUNT)
            for index, name in enumerate(function.inputs)
        }
        results, is_invalid = emit_block_function(function, inputs, constant_values, _LANE_COUNT)
        for index, result in enumerate(results):
            result_rows.get_row(index)[start] = result.astype(function.dtype)
        has_failed[start] = is_invalid.astype(np.uint8)


def create_failure_error(
    function: BlockFunction, inputs: Mapping[str, float]
) -> RuleEvaluationError:
    """Describe the first check that fails for `inputs`, which include STEP_INPUT."""
    specialization = function.specialization
    # One more function, which returns each check's condition and the values that it quotes.
    nodes = [node for check in function.checks for node in (check.condition, *check.values)]
    probe = dataclasses.replace(function, results=tuple(n for n in nodes if isinstance(n, Node)))
    results, _ = evaluate_function(probe, dict.fromkeys(probe.inputs, 0) | dict(inputs), ())
    values: dict[Node | bool, float] = dict(zip(probe.results, results.tolist(), strict=True))
    check = next(check for check in function.checks if values.get(check.condition, True))
    message = check.message.format(*(f"{values[node]:.9g}" for node in check.values))

    type_names = list(specialization.rule.agent_types)
    arguments = [
        f"{name}={type_names[int(value)] if name.endswith('.type') else f'{value:.9g}'}"
        for name, value in inputs.items()
        if name in function.inputs and name != STEP_INPUT
    ]
    return RuleEvaluationError(
        f"{check.location.format_message(message)}\n"
        f"Step {int(inputs[STEP_INPUT])}: {', '.join(arguments)}\n{specialization.describe_cell()}"
    )
