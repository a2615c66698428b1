"""Turn a traced function into vector instructions, in the order in which Python computes."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from altruism.simulation.compiler.graph import Node
from altruism.simulation.compiler.program import BlockFunction
from altruism.simulation.llvm.emitter import (
    Pointer,
    Value,
    broadcast,
    call_intrinsic,
    select,
    to_value,
)
from altruism.simulation.llvm.vector_math import emit_library_call, emit_square

OPERATORS: dict[str, Callable[..., Value]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "truediv", "neg")},
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq")},
    "ne": lambda left, right: ~(left == right),  # As in Python, only this one holds for a NaN.
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "select": select,
    "square": emit_square,
}
LARGEST_FLOAT32_BELOW_ONE = 1 - 2.0**-24


def emit_load_constants(function: BlockFunction, constants: Pointer) -> list[Value]:
    """Load `function.constants` from an array of doubles."""
    return [constants[index].astype(function.dtype) for index in range(len(function.constants))]


def emit_block_function(
    function: BlockFunction,
    inputs: Mapping[str, Value],
    constants: Sequence[Value],
    lane_count: int,
) -> tuple[list[Value], Value]:
    """Apply `function` to vectors. Return its results, and the mask of the lanes that fail a check.

    `inputs` has a vector, of any numeric type, for each of `function.inputs`.
    """
    remaining_constants = iter(constants)
    values: dict[Node | bool, Value] = {
        truth: broadcast(to_value(truth, np.bool_), lane_count) for truth in (False, True)
    }
    for node in function.nodes:
        dtype = function.dtype if node.type == "float" else node.type
        if node.operation == "input":
            value = inputs[str(node.argument)].astype(dtype)
        elif node.operation == "constant":
            value = next(remaining_constants)
        else:
            value = _emit_node(node, dtype, [values[operand] for operand in node.operands])
        values[node] = broadcast(value, lane_count)
    conditions = [values[check.condition] for check in function.checks]
    is_invalid = functools.reduce(operator.or_, conditions, values[False])
    return [values[node] for node in function.results], is_invalid


def _emit_node(node: Node, dtype: str, operands: list[Value]) -> Value:
    argument = str(node.argument)
    match node.operation:
        case "literal":
            value = float.fromhex(argument)
            if dtype == "float32" and LARGEST_FLOAT32_BELOW_ONE < value < 1:
                value = LARGEST_FLOAT32_BELOW_ONE  # A limit below 1 must stay below 1.
            return to_value(value, dtype)
        case "has_type":
            return operands[0] == int(argument)
        case "convert":
            return operands[0].astype(dtype)
        case "intrinsic":
            return call_intrinsic(argument, *operands)
        case "libm":
            is_needed = operands.pop() if operands[-1].dtype == np.bool_ else None
            return emit_library_call(argument, operands, is_needed)
    return OPERATORS[node.operation](*operands)
