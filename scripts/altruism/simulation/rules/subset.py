"""The subset of Python that a rule's functions can use, and the remedy for each other construct."""

import ast
import builtins
from collections.abc import Iterator
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType

from altruism.errors import AltruismError
from altruism.simulation.rules.importing import FunctionSource, Location

UNDEFINED = object()

SUPPORTED_SYNTAX = (
    *(ast.Assign, ast.AnnAssign, ast.AugAssign, ast.If, ast.For, ast.Return, ast.Pass, ast.Expr),
    *(ast.Assert, ast.Raise, ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.Slice),
    *(ast.Tuple, ast.List, ast.Call, ast.IfExp, ast.BoolOp, ast.Compare, ast.BinOp, ast.UnaryOp),
)
_USE_STATE = "To keep a value between games, declare it in AGENT_STATE."
_USE_TOP_LEVEL = "Move it to the top level of the file."
_USE_FOR = "Use a `for` loop over `range` or a tuple, with `if` inside."
REMEDIES: dict[type[ast.AST], tuple[str, str]] = {
    ast.Global: ("`global`", _USE_STATE),
    ast.Nonlocal: ("`nonlocal`", _USE_STATE),
    ast.While: ("`while`", _USE_FOR),
    ast.Break: ("`break`", _USE_FOR),
    ast.Continue: ("`continue`", _USE_FOR),
    ast.ListComp: ("A comprehension", _USE_FOR),
    ast.GeneratorExp: ("A generator expression", _USE_FOR),
    ast.Try: ("`try`", "Test for the case with `if`."),
    ast.Match: ("`match`", "Use `if` and `elif`."),
    ast.Import: ("An import inside a function", _USE_TOP_LEVEL),
    ast.ImportFrom: ("An import inside a function", _USE_TOP_LEVEL),
    ast.FunctionDef: ("A nested function", _USE_TOP_LEVEL),
    ast.Lambda: ("A nested function", _USE_TOP_LEVEL),
    ast.Dict: ("A dictionary inside a function", _USE_TOP_LEVEL),
    ast.Set: ("A set", "Use a tuple."),
    ast.Starred: ("Unpacking with `*`", "Name each item."),
    ast.NamedExpr: ("`:=`", "Assign on a line of its own."),
}
RANDOM_REMEDY = (
    "Its random numbers would ignore the seed. Declare a seeded draw at the top level, as in "
    'RANDOM_DRAWS = {"shock": "normal"} (or "uniform"), and read `draws.shock`.'
)
LIBRARY_REMEDIES = {
    "random": RANDOM_REMEDY,
    "_random": RANDOM_REMEDY,
    "secrets": RANDOM_REMEDY,
    "numpy.random": RANDOM_REMEDY,
    "time": "Results must not depend on the clock. The step number is `model.step`.",
    "datetime": "Results must not depend on the clock. The step number is `model.step`.",
}


class UnsupportedCodeError(Exception):
    """The code is outside the subset. The tracer adds the location."""


def create_refusal(location: Location, message: str) -> AltruismError:
    return AltruismError(location.format_message(message))


def walk_code(node: ast.AST) -> Iterator[ast.stmt | ast.expr]:
    """Yield statements and expressions, apart from annotations and the text of exceptions."""
    if isinstance(node, ast.stmt | ast.expr):
        yield node
    if not isinstance(node, ast.Raise):
        skipped = getattr(node, "annotation", None), getattr(node, "msg", None)
        for child in ast.iter_child_nodes(node):
            if child not in skipped:
                yield from walk_code(child)


def get_nonlocal_value(function: FunctionType, name: str) -> object:
    """The value of `name` in the function's closure, globals or builtins, or UNDEFINED."""
    if name in function.__code__.co_freevars and function.__closure__:
        return function.__closure__[function.__code__.co_freevars.index(name)].cell_contents
    return function.__globals__.get(name, vars(builtins).get(name, UNDEFINED))


def find_library_remedy(value: object) -> str | None:
    """The remedy, if `value` comes from a library of random numbers or of time."""
    owner = value.__self__ if isinstance(value, BuiltinFunctionType | MethodType) else value
    if isinstance(owner, ModuleType):
        module_name = owner.__name__
    else:
        module_name = str(getattr(owner, "__module__", type(owner).__module__))
    for library, remedy in LIBRARY_REMEDIES.items():
        if f"{module_name}.".startswith(f"{library}."):
            return remedy
    return None


def check_function(function: FunctionType, source: FunctionSource) -> None:
    """Refuse what is outside the subset, on every branch, whichever cell would take it."""
    if source.tree.args.vararg or source.tree.args.kwarg:
        message = "`*args` and `**kwargs` are not supported in a rule. Name each argument."
        raise create_refusal(source.get_location(), message)
    for node in (node for statement in source.body for node in walk_code(statement)):
        if problem := _find_problem(node, function):
            raise create_refusal(source.get_location(node), problem)


def _find_problem(node: ast.stmt | ast.expr, function: FunctionType) -> str | None:
    if not isinstance(node, SUPPORTED_SYNTAX):
        default = f"This syntax ({type(node).__name__})", "See the subset in docs/rules.md."
        construct, remedy = REMEDIES.get(type(node), default)
        return f"{construct} is not supported in a rule. {remedy}"
    if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
        return f"Cannot assign to `{ast.unparse(node)}`. Return the new value. {_USE_STATE}"
    value = resolve_global(node, function)
    if library_remedy := find_library_remedy(value):
        return f"`{ast.unparse(node)}` is not supported in a rule. {library_remedy}"
    return None


def resolve_global(node: ast.AST, function: FunctionType) -> object:
    """The value of a global name or of a module's attribute, or else UNDEFINED."""
    if isinstance(node, ast.Name) and node.id not in function.__code__.co_varnames:
        return get_nonlocal_value(function, node.id)
    if isinstance(node, ast.Attribute):
        owner = resolve_global(node.value, function)
        if isinstance(owner, ModuleType):
            return getattr(owner, node.attr, UNDEFINED)
    return UNDEFINED
