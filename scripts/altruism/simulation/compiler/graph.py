"""A function without branches: operations on one game's inputs, and the checks that they need."""

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from altruism.simulation.rules.declarations import CORE_FIELDS
from altruism.simulation.rules.importing import Location
from altruism.simulation.rules.subset import UnsupportedCodeError

MAX_NODE_COUNT = 5000
MAX_BOUNDS_DEPTH = 6

type NodeType = Literal["float", "bool", "int32"]


@dataclass(eq=False, slots=True)
class Node:
    """A value that is not known until the game is played."""

    index: int
    operation: str
    type: NodeType
    operands: tuple[Node, ...]
    # An input's name, a literal, a ParameterNumber, a type index or a function's name.
    argument: object
    is_integer: bool  # Whether Python would hold an int.


@dataclass(eq=False, slots=True)
class ParameterNumber:
    """A number that depends on parameters only. The compiled code receives it at run time.

    It records what a trace has learned of it, which decides whether another cell can use the trace.
    """

    value: float
    name: str = ""  # that of the parameter; empty for a number that was computed from parameters
    is_read: bool = False  # whether the trace depends on the exact value
    # The comparisons with constants that the trace made, each as (function, constant, result).
    comparisons: list[tuple[Callable[..., object], object, object]] = field(default_factory=list)


type Condition = Node | bool


class Check(NamedTuple):
    """A game fails where `condition` holds. `message` has a `{}` for each of `values`."""

    condition: Condition
    location: Location
    message: str
    values: tuple[Node, ...]


class Graph:
    """Creates nodes, and merges equal ones."""

    def __init__(self) -> None:
        self._nodes: dict[tuple[object, ...], Node] = {}

    def add_node(
        self,
        operation: str,
        node_type: NodeType,
        *operands: Node,
        argument: object = None,
        is_integer: bool = False,
    ) -> Node:
        key = (operation, node_type, operands, argument, is_integer)
        if (node := self._nodes.get(key)) is None:
            if len(self._nodes) == MAX_NODE_COUNT:
                raise UnsupportedCodeError(
                    f"The rule has more than {MAX_NODE_COUNT} operations. Shorten its loops."
                )
            node = self._nodes[key] = Node(len(self._nodes), *key)
        return node

    def negate_condition(self, condition: Condition) -> Condition:
        if isinstance(condition, bool):
            return not condition
        if condition.operation == "not":
            return condition.operands[0]
        return self.add_node("not", "bool", condition)

    def join_with_and(self, *conditions: Condition) -> Condition:
        """The logical `and` of `conditions`."""
        return self._join_conditions("and", conditions, identity=True)

    def join_with_or(self, *conditions: Condition) -> Condition:
        """The logical `or` of `conditions`."""
        return self._join_conditions("or", conditions, identity=False)

    def _join_conditions(
        self, operation: str, conditions: Iterable[Condition], identity: bool
    ) -> Condition:
        result: Condition = identity
        for condition in conditions:
            if isinstance(condition, bool):
                if condition != identity:
                    return condition
            elif isinstance(result, bool) or result is condition:
                result = condition
            else:
                result = self.add_node(operation, "bool", result, condition)
        return result


def find_live_nodes(roots: Iterable[Node]) -> list[Node]:
    """The nodes on which `roots` depend, each after its operands."""
    live: set[Node] = set()
    pending = list(roots)
    while pending:
        if (node := pending.pop()) not in live:
            live.add(node)
            pending += node.operands
    return sorted(live, key=lambda node: node.index)


def are_exclusive(first: Node, second: Node) -> bool:
    """Whether one of two conditions requires a term, and the other requires its negation."""
    return any(
        term.operation == "not" and term.operands[0] in other_terms
        for terms, other_terms in itertools.permutations(map(_find_terms, (first, second)))
        for term in terms
    )


def _find_terms(condition: Node) -> set[Node]:
    """`condition`, and all that it joins with `and`."""
    terms, pending = set(), [condition]
    while pending:
        if (term := pending.pop()) not in terms:
            terms.add(term)
            pending += term.operands if term.operation == "and" else ()
    return terms


class Bounds(NamedTuple):
    """A value lies between `lower` and `upper`, unless it is NaN."""

    lower: float = -math.inf
    upper: float = math.inf
    can_be_nan: bool = True


def compute_bounds(node: Node, depth: int = 0) -> Bounds:
    """What `min` and `max` establish, so that a range check need not test it again."""
    if node.operation == "literal":
        value = float.fromhex(str(node.argument))
        return Bounds() if math.isnan(value) else Bounds(value, value, False)
    if node.operation == "input" and str(node.argument).partition(".")[2] in CORE_FIELDS:
        return Bounds(0, 1, False)
    if node.operation == "intrinsic" and node.argument == "fabs":
        return Bounds(lower=0)
    if node.operation != "select" or depth == MAX_BOUNDS_DEPTH:
        return Bounds()
    condition, *branches = node.operands
    first, second = (compute_bounds(branch, depth + 1) for branch in branches)
    if condition.operands == tuple(branches) and not first.can_be_nan:
        if condition.operation == "lt":
            return Bounds(
                min(first.lower, second.lower), min(first.upper, second.upper), second.can_be_nan
            )
        if condition.operation == "gt":
            return Bounds(
                max(first.lower, second.lower), max(first.upper, second.upper), second.can_be_nan
            )
    return Bounds(
        min(first.lower, second.lower),
        max(first.upper, second.upper),
        first.can_be_nan or second.can_be_nan,
    )
