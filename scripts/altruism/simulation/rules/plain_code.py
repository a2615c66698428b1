"""Describe `update_population`, which is plain Python, and all that it reads, for the cell key."""

import ast
import copyreg
import hashlib
import os
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import NamedTuple

from altruism.digests import compute_code_digest
from altruism.errors import AltruismError
from altruism.simulation.rules.dependencies import DependencyWalker
from altruism.simulation.rules.importing import FunctionSource, RuleImporter
from altruism.simulation.rules.subset import (
    UNDEFINED,
    create_refusal,
    find_library_remedy,
    resolve_global,
    walk_code,
)

# These read values that no walk of the code can find.
_UNTRACEABLE_VALUES = (os.environ, os.getenv, eval, exec, globals, input)


class PopulationFunction(NamedTuple):
    """A rule's `update_population`."""

    function: FunctionType
    mentioned_names: frozenset[str]  # the attribute names and strings in all code that it reaches
    is_suspect: bool  # whether it reaches the clock, other random numbers than `rng`, or `global`


class PlainCodeWalker(DependencyWalker):
    """Accepts any syntax, and describes any value that can be pickled."""

    def __init__(self, importer: RuleImporter) -> None:
        super().__init__(importer)
        self._is_suspect = False
        self._retained: list[object] = []  # An id is unique only while its object lives.

    def describe_entry_point(
        self, function: FunctionType, classes: list[type]
    ) -> tuple[PopulationFunction, object]:
        """The description has the code of the user's files, and all that `function` reads."""
        files = {
            source.path: source.text.encode()
            for source in self._importer.sources.values()
            if not source.name.startswith("altruism/")
        }
        description = [compute_code_digest(files), self.describe_roots({"": function}, classes)]
        names = frozenset(self.attribute_names)
        return PopulationFunction(function, names, self._is_suspect), description

    def _check_function(self, function: FunctionType, source: FunctionSource) -> None:
        for node in (node for statement in source.body for node in walk_code(statement)):
            value = resolve_global(node, function)
            if isinstance(node, ast.Import | ast.ImportFrom) or any(
                value is untraceable for untraceable in _UNTRACEABLE_VALUES
            ):
                raise create_refusal(
                    source.get_location(node),
                    f"`{ast.unparse(node)}` can give values that are not in the cell key. Move it "
                    "to the top level of the file.",
                )
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                self.attribute_names.add(node.value)  # It may be an argument of getattr.
            self._is_suspect |= isinstance(node, ast.Global) or bool(find_library_remedy(value))

    def _describe_value(self, value: object) -> object:
        if value is None or type(value) in (bool, int, float, str):
            return repr(value)
        if value is UNDEFINED:
            return "undefined"
        if isinstance(value, bytes):
            return ["bytes", hashlib.sha256(value).hexdigest()]
        if isinstance(value, Iterator) or find_library_remedy(value):
            self._is_suspect = True  # It has a state, so two calls that use it will differ.
            return ["stateful", type(value).__name__]
        if type(value) is tuple:
            return [*map(self._describe_value, value)]
        if isinstance(value, set | frozenset):  # The order of strings differs between processes.
            return ["set", [*map(self._describe_value, sorted(value, key=repr))]]
        if self._importer.find_function_source(value):
            return super()._describe_value(value)
        if type(value) in (list, dict) or isinstance(value, ModuleType | property):
            self._retained.append(value)
            return super()._describe_value(value)
        if self.has_visited(value):
            return ["reference", self._visited[id(value)]]
        self._visited[id(value)] = len(self._visited)
        self._retained.append(value)
        return self._describe_object(value)

    def _describe_object(self, value: object) -> object:
        module_name = str(getattr(value, "__module__", None))
        is_private = any(module_name == m.__name__ for m in self._importer.modules.values())
        if isinstance(value, type) and is_private:
            # Its code is in the digest of the files. Python calls its special methods unnamed.
            self._namespaces.append(dict(vars(value)))
            methods = filter(self._importer.find_function_source, vars(value).values())
            return ["class", self._describe_value((*value.__bases__, *methods))]
        if wrapped := getattr(value, "__wrapped__", None):  # A cached function, for example.
            return ["wrapper", self._describe_value(wrapped)]
        if isinstance(value, type | FunctionType) and "<" not in value.__qualname__:
            return ["name", "" if is_private else module_name, value.__qualname__]
        try:
            reduce_value = copyreg.dispatch_table.get(type(value))
            parts = reduce_value(value) if reduce_value else value.__reduce_ex__(4)
        except Exception:
            raise AltruismError(
                f"update_population reads {value!r:.100}, whose content cannot be put in the cell "
                "key. Use numbers, text, arrays, containers, and functions defined with `def`."
            ) from None
        if isinstance(parts, str):
            return ["name", module_name, parts]
        return self._describe_value(
            tuple(tuple(part) if isinstance(part, Iterator) else part for part in parts)
        )
