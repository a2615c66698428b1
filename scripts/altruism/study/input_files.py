"""The files that a study names: where its datasets are, and its rule files and edge lists."""

import functools
import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import NamedTuple

from altruism.config.columns import check_rule_columns
from altruism.config.datasets import DatasetSettings, EdgeListSettings
from altruism.config.rule_parameters import get_own_fields, iter_parameter_sections
from altruism.config.sources import Config
from altruism.config.validation import ConfigError, validate_settings
from altruism.errors import AltruismError
from altruism.parameters import MAX_AGENTS, MAX_EDGES
from altruism.simulation.compiler.program import check_entry_points
from altruism.simulation.rules import Rule, load_rule
from altruism.store.cells import list_count_columns
from altruism.store.files import compute_checksum
from altruism.store.inputs import EdgeList
lazy from altruism.lab.edge_list import read_edge_list

FILE_PARAMETERS = ("rule_file", "edge_list_path")


class InputFile(NamedTuple):
    path: Path
    label: str  # for tables and figures, so it never has an absolute path


class InputFiles:
    """Files by the `value` of a parameter, which is a path as it was typed or a file's label."""

    def __init__(self, search_path: Iterable[Path]) -> None:
        self._search_path = tuple(search_path)
        self._files: dict[str, InputFile] = {}
        self._rules: dict[Path | None, Rule] = {}
        self._edge_lists: dict[tuple[Path, str], EdgeList] = {}
        # The parameters that the rule files loaded so far add, each with its file's name.
        self.rule_parameters: dict[str, str] = {}

    def add_config(self, config: Config, errors: list[str]) -> None:
        """Locate the files that `config` names, and load its rule files."""
        paths: dict[str, Path] = {}
        for section in iter_parameter_sections(config):
            for name in FILE_PARAMETERS:
                for value in filter(None, section.list_paths(name)):
                    try:
                        paths[value] = locate_file(
                            f"{section.key}.{name}", value, self._search_path
                        )
                        if name == "rule_file":
                            self._load_rule(paths[value])
                    except AltruismError as error:
                        errors.append(str(error))
        labels = _choose_labels(paths)
        for value, path in paths.items():
            self._files[value] = self._files[labels[path]] = InputFile(path, labels[path])

    def get_file(self, name: str, value: str) -> InputFile:
        """The file that `value` of the parameter `name` refers to."""
        if value not in self._files:
            path = locate_file(name, value, self._search_path)
            self._files[value] = InputFile(path, PurePath(value).name)
        return self._files[value]

    def get_rule(self, value: str) -> Rule:
        return self._load_rule(self.get_file("rule_file", value).path if value else None)

    def get_edge_list(self, value: str, settings: str) -> EdgeList:
        """`settings` is the value of `edge_list_settings`, as JSON."""
        path = self.get_file("edge_list_path", value).path
        if (path, settings) not in self._edge_lists:
            checksum = compute_input_checksum("edge_list_path", path)
            self._edge_lists[path, settings] = _load_edge_list(path, settings, checksum)
        return self._edge_lists[path, settings]

    def _load_rule(self, path: Path | None) -> Rule:
        if path not in self._rules:
            rule = load_rule(path)
            check_entry_points(rule)
            own_names = list(get_own_fields(rule.parameter_class))
            check_rule_columns(
                rule.sources[0].path, own_names, list_count_columns(rule.agent_types)
            )
            self.rule_parameters |= dict.fromkeys(own_names, rule.sources[0].name)
            self._rules[path] = rule
        return self._rules[path]


def _choose_labels(paths: dict[str, Path]) -> dict[Path, str]:
    """A file's name. Files that share a name get their relative paths as typed, or a number."""
    typed_paths: dict[Path, PurePath] = {}
    for value, path in paths.items():
        typed_paths.setdefault(path, PurePath(value))
    all_typed = {(PurePath(value).name, path) for value, path in paths.items()}
    name_counts = Counter(name for name, _ in all_typed)
    labels, numbers = {}, Counter[str]()
    for path, typed in typed_paths.items():
        numbers[typed.name] += 1
        if name_counts[typed.name] == 1:
            labels[path] = typed.name
        elif _is_external(typed):
            labels[path] = f"{typed.name} ({numbers[typed.name]})"
        else:
            labels[path] = typed.as_posix()
    return labels


def _is_external(path: PurePath) -> bool:
    """Whether `path` leaves the study's directory. An archive puts such a file in inputs/N/."""
    is_outside = path.is_absolute() or ".." in path.parts or path.parts[0].startswith("~")
    return is_outside or path.full_match("inputs/[0-9]*/*")


def _parse_edge_list_settings(text: str) -> EdgeListSettings:
    try:
        return validate_settings(EdgeListSettings, dict(json.loads(text or "{}")))
    except ConfigError as error:
        problems = (f"edge_list_settings: {problem}" for problem in error.problems)
        raise ConfigError(problems) from None
    except TypeError, ValueError:
        raise ConfigError([f"edge_list_settings: found {text:.100}. Allowed: a mapping."]) from None


@functools.lru_cache(maxsize=4)
def _load_edge_list(path: Path, settings: str, checksum: str) -> EdgeList:
    """With `checksum` in the cache key, local jobs parse the file again only after an edit."""
    node_names, edges, left_out = read_edge_list(path, _parse_edge_list_settings(settings))
    if len(node_names) > MAX_AGENTS or len(edges) > MAX_EDGES:
        raise AltruismError(
            f"Edge list {path}: it has {len(node_names):,} nodes and {len(edges):,} edges. The "
            f"limits are {MAX_AGENTS:,} and {MAX_EDGES:,}."
        )
    edge_list = EdgeList.from_content(path, node_names, edges)
    return replace(edge_list, settings=settings, left_out=left_out)


@dataclass(frozen=True)
class Dataset:
    name: str
    settings: DatasetSettings | None = None  # None for a built-in dataset; the path is absolute
    checksum: str = ""  # the SHA-256 of the file


def locate_file(key: str, path: str, directories: Iterable[Path]) -> Path:
    """Resolve the value `path` of the config's `key` against the one directory that has it."""
    try:
        expanded = Path(path).expanduser()
        candidates = dict.fromkeys((directory / expanded).resolve() for directory in directories)
    except RuntimeError, ValueError:  # An unknown `~user`, or a null character.
        raise AltruismError(f"{key}: {path!r} is not a valid path.") from None
    matches = [candidate for candidate in candidates if candidate.is_file()]
    if not matches:
        raise AltruismError(f"{key}: no file at {' or '.join(map(str, candidates))}.")
    if len(matches) > 1:
        raise AltruismError(
            f"{key}: could be {' or '.join(map(str, matches))}. Give the full path."
        )
    return matches[0]


def compute_input_checksum(key: str, path: Path) -> str:
    """The SHA-256 of the file that the config's `key` names."""
    try:
        return compute_checksum(path)
    except OSError as error:
        raise AltruismError(f"{key}: cannot read {path}: {error.strerror}.") from None


def locate_dataset(name: str, settings: DatasetSettings, directories: Iterable[Path]) -> Dataset:
    key = f"datasets.{name}.path"
    path = locate_file(key, settings.path, directories)
    checksum = compute_input_checksum(key, path)
    return Dataset(name, settings.model_copy(update={"path": str(path)}), checksum)
