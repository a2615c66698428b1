"""Users' measures: load them from the files that the config names."""

import ast
import contextlib
import importlib.util
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, SupportsFloat

from altruism.config.columns import check_measure_name
from altruism.config.settings import MeasureSettings
from altruism.digests import compute_code_digest, compute_digest
from altruism.errors import AltruismError
from altruism.simulation.rules.importing import RuleImporter, SourceFile
from altruism.store.cells import Cell
from altruism.study.input_files import locate_file

MAX_MEASURES = 50


@dataclass(frozen=True)
class UserMeasure:
    """Its `repr` changes with the code of its file, and of the user's files that this imports."""

    name: str
    function: Callable[[Any], SupportsFloat] = field(repr=False)  # of a `FinalState`
    digest: str = ""
    sources: tuple[SourceFile, ...] = field(default=(), repr=False)


class _MeasureImporter(RuleImporter):
    """Imports the user's files afresh, and this package in the ordinary way."""

    def _find_spec(self, name: str, parent: ModuleType | None) -> ModuleSpec | None:
        return None if name.partition(".")[0] == "altruism" else super()._find_spec(name, parent)

    def resolve_deferred_imports(self) -> None:
        """Import the user's files that a function body or a lazy import names, to digest them."""
        visited: set[str] = set()
        while pending := self.modules.keys() - visited:
            visited |= pending
            for module in [self.modules[name] for name in sorted(pending)]:
                tree = self.trees.get(vars(module).get("__file__", ""), ast.Pass())
                for node in ast.walk(tree):
                    # An import that fails is reported if the measure executes it.
                    with contextlib.suppress(ImportError, AltruismError):
                        self._resolve_import(node, module.__package__)

    def _resolve_import(self, node: ast.AST, package: str | None) -> None:
        if isinstance(node, ast.Import):
            imports = [(alias.name, list[str]()) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            name = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            imports = [(name, [alias.name for alias in node.names])]
        else:
            return
        for name, attributes in imports:
            if self._find_spec(name.partition(".")[0], None):
                self._run_import_statement(name, fromlist=attributes)


def _import_file(path: Path) -> tuple[ModuleType, tuple[SourceFile, ...]]:
    importer = _MeasureImporter(path.parent)
    module = importer.import_rule(path)
    try:
        importer.resolve_deferred_imports()
    except (Exception, SystemExit) as error:
        raise AltruismError(importer.describe_exception(error)) from None
    return module, tuple(importer.sources.values())


def check_measure_names(names: Collection[str], cells: Iterable[Cell]) -> Iterator[str]:
    """Yield an error for each of `names` that is invalid, or is a column of one of `cells`."""
    if len(names) > MAX_MEASURES:
        yield f"measures: has {len(names):,} entries. The limit is {MAX_MEASURES}."
    columns = {column for cell in cells for column in cell.columns} if names else set()
    for name in names:
        if errors := list(check_measure_name(name)):
            yield from errors
        elif name in columns:
            yield f"measures.{name}: a rule file adds a column of this name. Choose another."


def load_measures(
    measures: Mapping[str, MeasureSettings], directories: Iterable[Path], errors: list[str]
) -> tuple[UserMeasure, ...]:
    """Import each file of `measures` once. Failures go to `errors`."""
    imported: dict[Path, tuple[ModuleType, tuple[SourceFile, ...]]] = {}
    loaded = []
    for name, settings in measures.items():
        try:
            path = locate_file(f"measures.{name}.path", settings.path, directories)
            if path not in imported:
                imported[path] = _import_file(path)
            loaded.append(_get_measure(name, settings.function or name, *imported[path]))
        except AltruismError as error:
            errors.append(str(error))
    return tuple(loaded)


def _get_measure(
    name: str, function_name: str, module: ModuleType, sources: tuple[SourceFile, ...]
) -> UserMeasure:
    function = getattr(module, function_name, None)
    if not callable(function):
        defined = [
            key
            for key, value in vars(module).items()
            if callable(value) and getattr(value, "__module__", None) == module.__name__
        ]
        raise AltruismError(
            f"measures.{name}.function: {sources[0].path} has no function `{function_name}`. "
            f"It defines: {', '.join(defined) or 'none'}."
        )
    code_digest = compute_code_digest({source.path: source.text.encode() for source in sources})
    return UserMeasure(name, function, compute_digest(function_name, code_digest), sources)
