"""Import a rule's files into private modules.

Python's own import caches a module by name, so it would miss an edit, and would confuse two
helper modules with the same name. Libraries are still imported in the ordinary way.
"""

import ast
import builtins
import functools
import importlib
import importlib.util
import itertools
import sys
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import FunctionType, LazyImportType, ModuleType
from typing import NamedTuple

from altruism.errors import AltruismError

PAPER_MODULE = "altruism.simulation.rule"
# These define classes that a rule and the simulation must have in common.
SHARED_MODULES = ("altruism.errors", "altruism.parameters", "altruism.simulation.rules")
LIBRARY_DIRECTORIES = frozenset({"site-packages", "dist-packages"})
# A file that imports no other library, and opens no file, depends on its text alone.
PURE_LIBRARIES = frozenset({"__future__", "altruism", "math", "pydantic", "typing"})

_module_numbers = itertools.count()


class SourceFile(NamedTuple):
    """One file of a rule."""

    path: Path
    name: str  # The path from the import root, such as "helpers/noise.py".
    text: str


class Location(NamedTuple):
    """A line in a function of a rule."""

    source: SourceFile
    line_number: int
    function_name: str

    def format_message(self, message: str) -> str:
        """Prefix `message` with the file, the line number and the function, and quote the line."""
        line = self.source.text.split("\n")[self.line_number - 1].strip()
        header = f"{self.source.path}, line {self.line_number}, in {self.function_name}"
        return f"{header}: {message}\n    {line}"


@dataclass(frozen=True, eq=False)
class FunctionSource:
    """The syntax tree of a function that a rule's file defines."""

    source: SourceFile
    name: str
    tree: ast.FunctionDef | ast.Lambda

    @functools.cached_property
    def body(self) -> list[ast.stmt]:
        if isinstance(self.tree, ast.Lambda):
            return [ast.copy_location(ast.Return(self.tree.body), self.tree)]
        return self.tree.body

    def get_location(self, node: ast.stmt | ast.expr | None = None) -> Location:
        return Location(self.source, (node or self.tree).lineno, self.name)


def read_source_text(path: Path) -> str:
    """Decode a file as Python does."""
    try:
        return importlib.util.decode_source(path.read_bytes())
    except OSError as error:
        raise AltruismError(f"Cannot read the rule file {path}: {error.strerror}.") from None
    except SyntaxError, UnicodeDecodeError:
        raise AltruismError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


class RuleImporter:
    """The private modules of one rule. It looks in `directory` first, as a script would."""

    def __init__(self, directory: Path | None) -> None:
        self.sources: dict[str, SourceFile] = {}  # by path
        self.trees: dict[str, ast.Module] = {}  # by path
        self.modules: dict[str, ModuleType] = {}
        self.depends_on_text_only = True
        self._directories = [str(directory)] if directory else []
        self._builtins = vars(builtins) | {
            "__import__": self._run_import_statement,
            "open": self._open_file,
        }
        self._function_sources: dict[FunctionType, FunctionSource | None] = {}

    def import_rule(self, path: Path | None) -> ModuleType:
        """Run a rule file, or rule.py if `path` is None."""
        PathFinder.invalidate_caches()
        try:
            if path is None:
                return self._import_module(PAPER_MODULE)
            return self._execute_file(path, "__rule__", path.name)
        except AltruismError:
            raise
        except SyntaxError as error:
            message = f"{error.filename or path}, line {error.lineno or 1}: {error.msg}"
        except (Exception, SystemExit) as error:
            message = self.describe_exception(error)
        raise AltruismError(message)

    def describe_exception(self, error: BaseException) -> str:
        """Describe `error` at the innermost line of the rule's files in its traceback."""
        message = f"{type(error).__name__}: {error}"
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            if source := self.sources.get(frame.filename):
                return Location(source, frame.lineno or 1, frame.name).format_message(message)
        return message

    def is_private(self, value: object) -> bool:
        return any(value is module for module in self.modules.values())

    def find_function_source(self, function: object) -> FunctionSource | None:
        """Return None unless `function` is defined, unambiguously, in one of the rule's files."""
        if not isinstance(function, FunctionType):
            return None
        if function not in self._function_sources:
            code = function.__code__
            trees = [
                node
                for node in ast.walk(self.trees.get(code.co_filename, ast.Pass()))
                if isinstance(node, ast.FunctionDef | ast.Lambda)
                and getattr(node, "name", "<lambda>") == code.co_name
                and [*getattr(node, "decorator_list", ()), node][0].lineno == code.co_firstlineno
            ]
            self._function_sources[function] = (
                FunctionSource(self.sources[code.co_filename], code.co_name, trees[0])
                if len(trees) == 1
                else None
            )
        return self._function_sources[function]

    def _open_file(self, *arguments: object, **keywords: object) -> object:
        self.depends_on_text_only = False
        return open(*arguments, **keywords)  # type: ignore[call-overload]  # noqa: PTH123

    def _run_import_statement(
        self,
        name: str,
        globals: Mapping[str, str] | None = None,
        locals: object = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        """The `__import__` of the private modules."""
        if level:
            name = importlib.util.resolve_name("." * level + name, (globals or {})["__package__"])
        module = self._import_module(name)
        if not fromlist:
            return self._import_module(name.partition(".")[0])
        if not self.is_private(module):
            return builtins.__import__(name, fromlist=fromlist)
        for item in fromlist:
            if item not in vars(module) and self._find_spec(f"{name}.{item}", module):
                self._import_module(f"{name}.{item}")
        return module

    def _import_module(self, name: str) -> ModuleType:
        if name in self.modules:
            return self.modules[name]
        parent_name, _, child_name = name.rpartition(".")
        parent = self._import_module(parent_name) if parent_name else None
        spec = self._find_spec(name, parent)
        if spec is None:
            self.depends_on_text_only &= name.partition(".")[0] in PURE_LIBRARIES
            module = importlib.import_module(name)
        elif spec.submodule_search_locations is None:
            module = self._execute_file(
                Path(str(spec.origin)), name, f"{name.replace('.', '/')}.py"
            )
        else:
            module = self._import_package(spec)
        if self.is_private(parent):
            setattr(parent, child_name, module)
        return module

    def _find_spec(self, name: str, parent: ModuleType | None) -> ModuleSpec | None:
        """Find a module to import privately. Return None for a library's, or a missing one."""
        if name == "altruism":
            return importlib.util.find_spec(name)
        if name in (*SHARED_MODULES, "__main__") or name in sys.stdlib_module_names:
            return None
        if parent is not None:
            directories = vars(parent).get("__path__", []) if self.is_private(parent) else []
            # The last component alone, since a namespace package looks its parent up by name.
            spec = PathFinder.find_spec(name.rpartition(".")[2], directories)
        else:
            spec = PathFinder.find_spec(name, [*self._directories, *sys.path])
        if spec is None or not (spec.origin or ".py").endswith(".py"):
            return None
        if spec.submodule_search_locations is not None:
            spec.submodule_search_locations = list(spec.submodule_search_locations)
        spec.name = name
        path = Path(spec.origin or (spec.submodule_search_locations or [""])[0])
        is_library = not LIBRARY_DIRECTORIES.isdisjoint(path.parts) and not any(
            map(path.is_relative_to, self._directories)
        )
        return None if parent is None and is_library else spec

    def _import_package(self, spec: ModuleSpec) -> ModuleType:
        name, directories = spec.name, spec.submodule_search_locations
        is_own_package = name.partition(".")[0] == "altruism"
        if spec.origin and not is_own_package:
            source_name = f"{name.replace('.', '/')}/__init__.py"
            return self._execute_file(Path(spec.origin), name, source_name, directories)
        module = self.modules[name] = ModuleType(name)
        vars(module)["__path__"] = directories
        if is_own_package:  # A proxy, which holds the private submodules.
            vars(module)["__getattr__"] = functools.partial(self._get_shared_attribute, name)
        return module

    def _get_shared_attribute(self, package_name: str, name: str) -> object:
        value = getattr(importlib.import_module(package_name), name)
        self.depends_on_text_only &= isinstance(value, type)  # A function can read a file.
        return value

    def _execute_file(
        self, path: Path, name: str, source_name: str, package_directories: list[str] | None = None
    ) -> ModuleType:
        source = self.sources[str(path)] = SourceFile(path, source_name, read_source_text(path))
        tree = self.trees[str(path)] = ast.parse(source.text, path)
        loader = SourceFileLoader(f"_altruism_rule_{next(_module_numbers)}", str(path))
        module = self.modules[name] = importlib.util.module_from_spec(
            ModuleSpec(loader.name, loader)
        )
        vars(module).update(__file__=str(path), __builtins__=self._builtins)
        module.__package__ = name if package_directories else name.rpartition(".")[0]
        if package_directories:
            module.__path__ = package_directories
        # Pydantic and dataclasses look up the module of a class while they build it.
        sys.modules[module.__name__] = module
        try:
            exec(compile(tree, path, "exec", dont_inherit=True, optimize=0), vars(module))
            for global_name, value in list(vars(module).items()):
                if isinstance(value, LazyImportType):
                    setattr(module, global_name, value.resolve())
        except BaseException:
            del self.modules[name]
            raise
        finally:
            del sys.modules[module.__name__]
        return module
