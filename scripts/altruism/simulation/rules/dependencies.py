"""Walk everything that a rule's entry points can reach, to check it and to describe it.

The description holds code and values, and no file name, comment or docstring. A value that is
described by its type alone is one that the tracer refuses to read.
"""

import ast
import math
import numbers
from types import BuiltinFunctionType, FunctionType, ModuleType

from altruism.digests import compute_code_digest
from altruism.simulation.rules.importing import FunctionSource, RuleImporter
from altruism.simulation.rules.subset import check_function, get_nonlocal_value, walk_code


class DependencyWalker:
    """Describes values as JSON data. It refuses a function that is outside the subset."""

    def __init__(self, importer: RuleImporter) -> None:
        self._importer = importer
        self._visited: dict[int, int] = {}  # The order of each container's or function's visit.
        self.attribute_names: set[str] = set()  # all that the visited functions read
        self._namespaces: list[dict[str, object]] = []

    def describe_roots(self, roots: dict[str, object], classes: list[type]) -> object:
        """Describe `roots`, and the attributes of modules and of `classes` that they can read."""
        self._namespaces += [dict(vars(cls)) for cls in classes]
        description = {name: self._describe_value(value) for name, value in roots.items()}
        # Each attribute can lead to more functions, and so to more attributes.
        while pending := {
            key: namespace[name]
            for index, namespace in enumerate(self._namespaces)
            for name in sorted(self.attribute_names & namespace.keys())
            if (key := f"{index - len(classes)}.{name}") not in description
        }:
            description |= {key: self._describe_value(value) for key, value in pending.items()}
        return description

    def has_visited(self, value: object) -> bool:
        """Whether the rule can reach this function, list or dictionary."""
        return id(value) in self._visited

    def _describe_value(self, value: object) -> object:
        match value:
            case None | bool() | str() | range():
                return repr(value)
            case numbers.Integral():
                return hex(int(value))
            case numbers.Real():
                return float(value).hex()
            case tuple():
                return [getattr(value, "_fields", "tuple"), [*map(self._describe_value, value)]]
            case property():
                return ["property", self._describe_value(value.fget)]
            case BuiltinFunctionType() | type():
                return ["builtin", value.__name__, value is math.pow]
        source = self._importer.find_function_source(value)
        if source or isinstance(value, list | dict) or self._importer.is_private(value):
            if id(value) in self._visited:
                return ["reference", self._visited[id(value)]]
            self._visited[id(value)] = len(self._visited)
        match value:
            case FunctionType() if source:
                return self._describe_function(value, source)
            case list():
                return ["list", [*map(self._describe_value, value)]]
            case dict():
                return ["dict", [*map(self._describe_value, value.items())]]
            case ModuleType() if self._importer.is_private(value):
                self._namespaces.append(vars(value))
                return "private module"
            case ModuleType():
                return ["module", value.__name__]
        return "opaque"

    def _check_function(self, function: FunctionType, source: FunctionSource) -> None:
        check_function(function, source)

    def _describe_function(self, function: FunctionType, source: FunctionSource) -> object:
        self._check_function(function, source)
        nodes = [node for statement in source.body for node in walk_code(statement)]
        names = {node.id for node in nodes if isinstance(node, ast.Name)}
        names -= set(function.__code__.co_varnames)
        self.attribute_names |= {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        body_text = ast.unparse(ast.Module(source.body))
        argument_count = function.__code__.co_argcount + function.__code__.co_kwonlyargcount
        return [
            [function.__code__.co_argcount, *function.__code__.co_varnames[:argument_count]],
            compute_code_digest({source.source.path: body_text.encode()}),
            self._describe_value(function.__defaults__),
            self._describe_value(function.__kwdefaults__),
            {
                name: self._describe_value(get_nonlocal_value(function, name))
                for name in sorted(names)
            },
        ]
