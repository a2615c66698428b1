"""Bounds that `min` and `max` establish, so that a range check need not test them again."""

import math
from typing import NamedTuple

from altruism.simulation.compiler.graph import Node
from altruism.simulation.rules.declarations import CORE_FIELDS

MAX_DEPTH = 6


class Bounds(NamedTuple):
    """A value lies between `lower` and `upper`, unless it is NaN."""

    lower: float = -math.inf
    upper: float = math.inf
    can_be_nan: bool = True


def compute_bounds(node: Node, depth: int = 0) -> Bounds:
    if node.operation == "literal":
        value = float.fromhex(str(node.argument))
        return Bounds() if math.isnan(value) else Bounds(value, value, False)
    if node.operation == "input" and str(node.argument).partition(".")[2] in CORE_FIELDS:
        return Bounds(0, 1, False)
    if node.operation != "select" or depth == MAX_DEPTH:
        return Bounds()
    condition, *branches = node.operands
    first, second = (compute_bounds(branch, depth + 1) for branch in branches)
    if condition.operands == tuple(branches) and not first.can_be_nan:
        if condition.argument == "lt":
            return Bounds(
                min(first.lower, second.lower), min(first.upper, second.upper), second.can_be_nan
            )
        if condition.argument == "gt":
            return Bounds(
                max(first.lower, second.lower), max(first.upper, second.upper), second.can_be_nan
            )
    return Bounds(
        min(first.lower, second.lower),
        max(first.upper, second.upper),
        first.can_be_nan or second.can_be_nan,
    )
