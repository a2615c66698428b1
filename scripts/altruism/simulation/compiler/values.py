"""The values that the tracer handles, besides graph nodes and Python's own constants."""

import difflib
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import BuiltinFunctionType, FunctionType, ModuleType

from altruism.simulation.compiler.graph import Condition, Node, ParameterNumber
from altruism.simulation.rules.subset import UnsupportedCodeError

MAX_EXACT_INTEGER = 2.0**53


@dataclass(eq=False)
class Record:
    """An argument with attributes: `agent`, `draws` or `model`."""

    name: str
    attributes: dict[str, object]
    get_remedy: Callable[[str], str]  # for the name of a missing attribute
    class_attributes: Mapping[str, object] = field(default_factory=dict)
    choices: Mapping[str, Sequence[object]] = field(default_factory=dict)  # of some attributes


@dataclass(eq=False)
class BoundMethod:
    function: FunctionType
    instance: Record


@dataclass
class Unavailable:
    """A variable that cannot be read after the branches that set it have merged."""

    reason: str


@dataclass(eq=False)
class Choice:
    """A string that differs between games, such as `agent.type`. Exactly one condition holds."""

    conditions: dict[str, Condition]


def describe_type(value: object) -> str:
    if isinstance(value, Node | ParameterNumber | int | float):
        return "a number"
    if isinstance(value, Choice | str):
        return "a string"
    if isinstance(value, tuple | list):
        return f"a {type(value).__name__} of {len(value)}"
    return "None" if value is None else f"a value of type {type(value).__name__}"


def is_number(value: object) -> bool:
    return isinstance(value, Node | ParameterNumber | int | float)


def unwrap_number(value: object) -> object:
    """The Python value. From here on, the trace holds only for this value of a parameter."""
    if isinstance(value, ParameterNumber):
        value.is_read = True
        return value.value
    return value


def is_inexact(value: object) -> bool:
    """Whether `value` is an integer that a float64 may be unable to hold."""
    number = value.value if isinstance(value, ParameterNumber) else value
    return isinstance(number, int) and abs(number) > MAX_EXACT_INTEGER


def is_integer(value: object) -> bool:
    if isinstance(value, Node):
        return value.is_integer or value.type == "bool"
    return isinstance(value.value if isinstance(value, ParameterNumber) else value, int)


def read_constant(value: object, name: str) -> object:
    """Admit a value from outside the function, if the rule's digest covers it."""
    if value is None or type(value) in (bool, int, float, str, range, FunctionType):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if type(value) in (list, dict, tuple) or (
        isinstance(value, tuple) and hasattr(value, "_fields")
    ):
        return value
    if isinstance(value, ModuleType | BuiltinFunctionType | type):
        return value
    if isinstance(value, Node | Choice | Record | ParameterNumber):
        return value
    raise UnsupportedCodeError(
        f"`{name}` is of type {type(value).__name__}. A rule can use numbers, strings, tuples, "
        "lists, dictionaries, its own undecorated functions and those of `math`. Convert it at "
        "the top level of the file, as with `float(x)` or `array.tolist()`."
    )


def suggest_name(name: str, candidates: Iterable[str]) -> str:
    matches = difflib.get_close_matches(name, list(candidates), n=1)
    return f" Did you mean `{matches[0]}`?" if matches else ""
