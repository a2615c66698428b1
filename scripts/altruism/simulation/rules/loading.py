"""Load rule.py, and a rule file on top of it."""

import ast
import difflib
import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import FunctionType

from pydantic import PydanticUserError
lazy import numpy as np

from altruism.digests import compute_digest
from altruism.errors import AltruismError
from altruism.parameters import Parameters
from altruism.simulation.rules import schema
from altruism.simulation.rules.declarations import AgentType
from altruism.simulation.rules.dependencies import DependencyWalker
from altruism.simulation.rules.importing import RuleImporter, SourceFile, read_source_text
from altruism.simulation.rules.plain_code import PlainCodeWalker, PopulationFunction
lazy from altruism.arrays import Array

# The digest of rule.py as it is distributed. Any other rule is not the paper's.
PAPER_RULE_DIGEST = "bfb78b3a3070d6ee"
ENTRY_POINTS = {
    "initialize_agent": ("agent", "draws", "model"),
    "compute_gift": ("agent", "draws", "model"),
    "update_recipient": ("agent", "gift", "draws", "model"),
    "update_dictator": ("agent", "gift", "draws", "model"),
    "update_population": ("population", "rng", "model"),
    "needs_float64": ("model",),
}
OPTIONAL_ENTRY_POINTS = ("update_dictator", "update_population")  # not in the paper's rule
OVERRIDABLE_NAMES = (*ENTRY_POINTS, *schema.DICTIONARY_SCHEMAS, "Parameters")

_lock = threading.RLock()
_latest_rules: dict[Path | None, Rule] = {}


@dataclass(frozen=True, eq=False)
class Rule:
    """A loaded rule, which later edits of its files do not change."""

    path: Path | None  # of the rule file
    digest: str  # of all the code and values that the rule can compute with
    sources: tuple[SourceFile, ...] = field(repr=False)  # The rule file comes first.
    parameter_class: type[Parameters] = field(repr=False)
    random_draws: dict[str, str] = field(repr=False)  # name: distribution
    state_fields: dict[str, float] = field(repr=False)  # name: initial value
    agent_types: dict[str, AgentType] = field(repr=False)  # in the order of the type indices
    functions: dict[str, FunctionType] = field(repr=False)  # its compiled ENTRY_POINTS
    population_function: PopulationFunction | None = field(repr=False)
    reads_group: bool = field(repr=False)  # whether any function can read `agent.group`
    importer: RuleImporter = field(repr=False)
    # For a rule file: rule.py, if that is unedited. A cell that traces as it does can be float32.
    paper_rule: Rule | None = field(repr=False)

    def __reduce__(self) -> tuple[Callable[..., Rule], tuple[Path | None, str]]:
        return _reload_rule, (self.path, self.digest)

    @property
    def is_paper_rule(self) -> bool:
        return self.path is None and self.has_paper_code

    @property
    def has_paper_code(self) -> bool:
        """Whether this is rule.py as it is distributed, or a rule file that changes nothing."""
        return self.digest == PAPER_RULE_DIGEST

    @property
    def has_fixed_state(self) -> Array:
        """For each type index, whether its agents have a fixed state."""
        return np.array([bool(agent_type.fixed_state) for agent_type in self.agent_types.values()])

    def can_update(self, attribute: str) -> bool:
        """Whether `update_population` can reach this attribute of `population`."""
        function = self.population_function
        return function is not None and attribute in function.mentioned_names

    def count_agent_types(self, parameters: Parameters) -> tuple[int, ...]:
        """The number of agents with each type index."""
        return schema.count_agent_types(self.agent_types, parameters)


def load_rule(path: str | os.PathLike[str] | None = None) -> Rule:
    """Load a rule file as it is now, or rule.py alone if `path` is None or empty.

    The same object is returned while nothing has changed. Files that read other files or import
    libraries are run again at each call, since their constants can have changed.
    """
    resolved = Path(path).expanduser().resolve() if path else None
    with _lock:
        latest = _latest_rules.get(resolved)
        if latest and latest.importer.depends_on_text_only and _is_text_unchanged(latest):
            return latest
        rule = _build_rule(resolved)
        if latest and (latest.digest, latest.sources) == (rule.digest, rule.sources):
            return latest
        if not rule.importer.depends_on_text_only and rule.digest != _build_rule(resolved).digest:
            raise AltruismError(
                f"{rule.sources[0].path}: A constant has a new value each time the file is run. "
                "Do not compute it from the clock or from unseeded random numbers. For seeded "
                "random numbers, declare RANDOM_DRAWS."
            )
        _latest_rules[resolved] = rule
        return rule


def _reload_rule(path: Path | None, digest: str) -> Rule:
    if (rule := load_rule(path)).digest != digest:
        raise AltruismError(f"{rule.sources[0].path} changed during the run. Start the run again.")
    return rule


def _is_text_unchanged(rule: Rule) -> bool:
    try:
        return all(read_source_text(source.path) == source.text for source in rule.sources)
    except AltruismError:
        return False


def _build_rule(path: Path | None) -> Rule:
    importer = RuleImporter(path and path.parent)
    overrides = vars(importer.import_rule(path)) if path else {}
    defaults = vars(importer.import_rule(None))
    namespace = defaults | overrides
    sources = tuple(importer.sources.values())
    try:
        random_draws: dict[str, str] = schema.merge_dictionary("RANDOM_DRAWS", defaults, overrides)
        state_fields: dict[str, float] = schema.merge_dictionary("AGENT_STATE", defaults, overrides)
        agent_types: dict[str, AgentType] = schema.merge_dictionary(
            "AGENT_TYPES", defaults, overrides
        )
        declared_class = namespace.get("Parameters", Parameters)
        parameter_class = schema.build_parameter_class(declared_class, agent_types)
        functions = {
            name: _get_entry_point(name, namespace, importer)
            for name in ENTRY_POINTS
            if name in namespace or name not in OPTIONAL_ENTRY_POINTS
        }
    except (AltruismError, PydanticUserError) as error:
        raise AltruismError(f"{sources[0].path}: {error}") from None

    own_classes = [cls for cls in parameter_class.__mro__ if cls not in Parameters.__mro__]
    own_defaults = {
        name: parameter.default
        for name, parameter in parameter_class.model_fields.items()
        if name not in Parameters.model_fields
    }
    declarations = (random_draws, state_fields, agent_types, own_defaults)
    plain_function, population_function = functions.pop("update_population", None), None
    walker = DependencyWalker(importer)
    description = walker.describe_roots(functions | {"declarations": declarations}, own_classes)
    if plain_function:
        plain_walker = PlainCodeWalker(importer)
        population_function, values = plain_walker.describe_entry_point(plain_function, own_classes)
        description = [description, values]
        del namespace["update_population"]  # The simulation calls it.
    if path:
        _check_for_ignored_names(path, importer.trees[str(path)], overrides, defaults, walker)
    for definitions in (namespace, *map(vars, own_classes)):
        _check_for_uncalled_functions(importer, definitions, walker)
    paper_rule = default if path and (default := load_rule()).is_paper_rule else None
    # Cells that release 0.2 stored for another rule have the first digest, and float32 values.
    if (digest := compute_digest(description)) != PAPER_RULE_DIGEST:
        digest = compute_digest(digest, "float64", paper_rule is not None)
    return Rule(
        path=path,
        digest=digest,
        sources=sources,
        parameter_class=parameter_class,
        random_draws=random_draws,
        state_fields=state_fields,
        agent_types=agent_types,
        functions=functions,
        population_function=population_function,
        reads_group="group" in walker.attribute_names - state_fields.keys(),
        importer=importer,
        paper_rule=paper_rule,
    )


def _get_entry_point(
    name: str, namespace: dict[str, object], importer: RuleImporter
) -> FunctionType:
    function, argument_names = namespace.get(name), ENTRY_POINTS[name]
    if not (
        isinstance(function, FunctionType)
        and importer.find_function_source(function)
        and function.__code__.co_argcount - len(function.__defaults__ or ())
        <= len(argument_names)
        <= function.__code__.co_argcount
    ):
        raise AltruismError(f"Define {name} as `def {name}({', '.join(argument_names)}):`.")
    return function


def _check_for_ignored_names(
    path: Path,
    tree: ast.Module,
    overrides: dict[str, object],
    defaults: dict[str, object],
    walker: DependencyWalker,
) -> None:
    """Refuse a definition that looks like an override and would have no effect."""
    read_names = _list_read_names(tree)
    for name, value in overrides.items():
        if name in (*OVERRIDABLE_NAMES, *read_names) or name.startswith("__"):
            continue
        if not isinstance(value, FunctionType | dict | int | float) or walker.has_visited(value):
            continue
        default = defaults.get(name)
        if value is not default and (isinstance(default, float) or walker.has_visited(default)):
            raise AltruismError(
                f"{path}: `{name}` has no effect, since rule.py uses its own `{name}`. Also "
                "define what uses it there, such as update_recipient or AGENT_TYPES."
            )
        matches = difflib.get_close_matches(name, OVERRIDABLE_NAMES, n=1, cutoff=0.8)
        if matches and matches[0] not in overrides:
            raise AltruismError(f"{path}: `{name}` is never used. Did you mean `{matches[0]}`?")


def _check_for_uncalled_functions(
    importer: RuleImporter, definitions: Mapping[str, object], walker: DependencyWalker
) -> None:
    """Refuse a function such as `update_proposer`, which its author takes for an entry point."""
    for name, value in definitions.items():
        source = importer.find_function_source(value)
        if not source or walker.has_visited(value):
            continue
        arguments = [argument.arg for argument in source.tree.args.args if argument.arg != "self"]
        if _resembles_entry_point(arguments) and not any(
            name in _list_read_names(tree) for tree in importer.trees.values()
        ):
            entry_points = [name for name in ENTRY_POINTS if name != "needs_float64"]
            message = (
                f"`{name}` has the arguments of an entry point, but nothing calls it. Call it, "
                f"delete it, or define it at the top level as one of {', '.join(entry_points)}."
            )
            raise AltruismError(source.get_location().format_message(message))


def _resembles_entry_point(arguments: list[str]) -> bool:
    """Whether the first and the last name, or the last two of four, are an entry point's."""
    return any(
        1 < len(arguments) == len(expected)
        and arguments[-1] == expected[-1]
        and (arguments[0] == expected[0] or arguments[2:] == ["draws", "model"])
        for expected in ENTRY_POINTS.values()
    )


def _list_read_names(tree: ast.Module) -> set[str]:
    return {
        node.id
        for node in ast.walk(tree)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    }
