"""The sources of a config: YAML files, read without implicit conversions, and Python arguments."""

import itertools
import json
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any, ClassVar

import numpy as np
import yaml

from altruism.config.ranges import MAX_CELLS
from altruism.config.validation import raise_config_error
from altruism.errors import AltruismError

Config = dict[str, Any]

MAX_CONFIG_ITEMS = 1_000_000
MAX_CONFIG_DEPTH = 30
_REPLACED_SECTIONS = ("grid", "scenarios", "panels")


class _Loader(yaml.SafeLoader):
    """Leaves every scalar as text for pydantic, since YAML reads 010 as 8 and `no` as false."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, form) for tag, form in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(stream)
        self.duplicate_key_errors: list[str] = []

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        line_by_key: dict[str, int] = {}
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                continue
            line = key.start_mark.line + 1
            if key.value in line_by_key:
                self.duplicate_key_errors.append(
                    f"{key.value}: duplicate key, on lines {line_by_key[key.value]} and {line} of "
                    f"{Path(self.name).name}. Keep one."
                )
            line_by_key[key.value] = line
        return node


def check_config_size(content: object, source: object) -> None:
    """Refuse a config, or its YAML nodes, that is recursive or too large once aliases expand."""
    stack, item_count = [(content, 0)], 0
    while stack:
        item, depth = stack.pop()
        if isinstance(item, yaml.MappingNode):
            item = [node for pair in item.value for node in pair]
        elif isinstance(item, yaml.SequenceNode):
            item = item.value
        elif isinstance(item, Mapping):
            item = list(item.values())
        if not isinstance(item, list | tuple):
            continue
        item_count += len(item)
        if depth > MAX_CONFIG_DEPTH:
            raise _create_depth_error(source)
        if item_count > MAX_CONFIG_ITEMS:
            raise AltruismError(
                f"{source} has more than {MAX_CONFIG_ITEMS:,} items once its YAML aliases are "
                "expanded, which is the limit."
            )
        stack += [(child, depth + 1) for child in item]


def _create_depth_error(source: object) -> AltruismError:
    return AltruismError(
        f"{source} is nested more than {MAX_CONFIG_DEPTH} levels deep, which is the limit, or has "
        "a YAML alias inside its own anchor."
    )


def _read_yaml(path: Path) -> tuple[Config, list[str]]:
    try:
        with path.open("rb") as stream:
            loader = _Loader(stream)
            node = loader.get_single_node()
        check_config_size(node, path)
        content = (loader.construct_document(node) if node else None) or {}
    except RecursionError:
        raise _create_depth_error(path) from None
    except (OSError, yaml.YAMLError) as error:
        raise AltruismError(f"{path} cannot be read as YAML: {error}") from None
    if not isinstance(content, dict):
        raise AltruismError(f"{path} must be a mapping: lines of `key: value`.")
    return content, loader.duplicate_key_errors


def _merge_values(base: Any, override: Any, replaced_keys: tuple[str, ...] = ()) -> Any:
    if not (isinstance(base, Mapping) and isinstance(override, Mapping | None)):
        return override
    merged = dict(base)
    for key, value in (override or {}).items():
        merged[key] = value if key in replaced_keys else _merge_values(base.get(key), value)
    return merged


def read_config(files: Iterable[Path], overrides: Mapping[str, Any]) -> tuple[Config, list[str]]:
    """Merge `files` in order, and then `overrides`. Also return an error for each duplicate key."""
    config: Config = {}
    errors: list[str] = []
    for path in files:
        content, duplicate_key_errors = _read_yaml(path)
        config = _merge_values(config, content, _REPLACED_SECTIONS)
        errors += duplicate_key_errors
    check_config_size(overrides, "The config")
    return _merge_values(config, overrides, _REPLACED_SECTIONS), errors


class _Dumper(yaml.SafeDumper):
    yaml_implicit_resolvers = _Loader.yaml_implicit_resolvers


def format_config(config: Mapping[str, Any]) -> str:
    """Format a merged config as YAML that reads back to the same settings."""
    as_text = json.loads(json.dumps(config, default=str), parse_int=str, parse_float=str)
    return yaml.dump(
        as_text, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None
    )


def convert_to_config(value: object, key: str, depth: int = 0) -> object:
    """Convert arrays, ranges and tuples to lists, paths to text, and NumPy numbers to Python's."""
    if depth > MAX_CONFIG_DEPTH:
        raise_config_error([f"{key:.60}: is nested more than {MAX_CONFIG_DEPTH} levels deep."])
    match value:
        case str() | bytes():
            return value
        case os.PathLike():
            return os.fspath(value)
        case np.ndarray(ndim=0):
            return convert_to_config(value[()], key, depth)
        case np.floating():
            return float(str(value))  # The float32 0.1 becomes 0.1, not 0.10000000149.
        case np.generic():
            return value.item()
        case Mapping():
            return {k: convert_to_config(v, f"{key}.{k}", depth + 1) for k, v in value.items()}
        case Iterable():
            items = list(itertools.islice(value, MAX_CELLS + 1))
            if len(items) > MAX_CELLS:
                raise_config_error([f"{key}: has more values than the limit of {MAX_CELLS:,}."])
            return [convert_to_config(item, key, depth + 1) for item in items]
    return value


def remove_rounding_errors(value: object) -> object:
    """Replace each float that is a rounding error away from a short decimal with that decimal.

    `np.linspace(0, 1, 11)` has 0.30000000000000004, which would be another cell than 0.3.
    """
    match value:
        case dict():
            return {key: remove_rounding_errors(item) for key, item in value.items()}
        case list():
            return [remove_rounding_errors(item) for item in value]
        case float() if math.isclose(decimal := float(f"{value:.9g}"), value, rel_tol=1e-14):
            return decimal
    return value
