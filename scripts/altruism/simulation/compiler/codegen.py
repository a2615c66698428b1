"""Turn a traced function into vector instructions, in the order in which Python computes."""

import functools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from altruism.simulation.compiler.graph import Node, are_exclusive, find_live_nodes
from altruism.simulation.compiler.program import BlockFunction
from altruism.simulation.llvm.emitter import (
    Pointer,
    Value,
    broadcast,
    call_intrinsic,
    select,
    to_value,
)
from altruism.simulation.llvm.library_math import emit_library_call

OPERATORS: dict[str, Callable[..., Value]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "truediv", "neg")},
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq")},
    "ne": lambda left, right: ~(left == right),  # As in Python, only this one holds for a NaN.
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "select": select,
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
    values: dict[Node | bool, Value] = {
        truth: broadcast(to_value(truth, np.bool_), lane_count) for truth in (False, True)
    }
    constant_nodes = [node for node in function.nodes if node.operation == "constant"]
    constant_values = dict(zip(constant_nodes, constants, strict=True))
    for node, *others in _schedule_nodes(function.nodes):
        dtype = function.dtype if node.type == "float" else node.type
        operands = [values[operand] for operand in node.operands]
        for other in others:
            *arguments, is_needed = (values[operand] for operand in other.operands)
            pairs = zip(arguments, operands, strict=False)
            operands = [*(select(is_needed, *pair) for pair in pairs), operands[-1] | is_needed]
        if node.operation == "input":
            value = inputs[str(node.argument)].astype(dtype)
        elif node.operation == "constant":
            value = constant_values[node]
        else:
            value = _emit_node(node, dtype, operands)
        values |= dict.fromkeys((node, *others), broadcast(value, lane_count))
    conditions = [values[check.condition] for check in function.checks]
    is_invalid = functools.reduce(operator.or_, conditions, values[False])
    return [values[node] for node in function.results], is_invalid


def _schedule_nodes(nodes: Sequence[Node]) -> Iterator[list[Node]]:
    """Each node after its operands. Calls of one function on opposite branches come together.

    No lane needs more than one call of such a group, so one vector serves them all.
    """
    pending = dict.fromkeys(nodes)
    calls = [node for node in nodes if node.operation == "libm"]
    while pending:
        group = [node := next(iter(pending))]
        for call in calls if node.operation == "libm" else ():
            if call in pending and all(_can_share_call(call, member) for member in group):
                operands = [each for each in find_live_nodes(call.operands) if each in pending]
                if not any(operand.operation == "libm" for operand in operands):
                    for operand in operands:
                        del pending[operand]
                        yield [operand]
                    group.append(call)
        for member in group:
            del pending[member]
        yield group


def _can_share_call(first: Node, second: Node) -> bool:
    conditions = first.operands[-1], second.operands[-1]
    return first is not second and first.argument == second.argument and are_exclusive(*conditions)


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
