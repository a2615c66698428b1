"""Validation errors in the user's terms, and the limits on the size of a study."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NoReturn

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from altruism.config.ranges import MAX_CELLS
from altruism.errors import AltruismError

Schema = dict[str, Any]

_BOUND_PHRASES = {
    "minimum": "of at least",
    "exclusiveMinimum": "above",
    "maximum": "of at most",
    "exclusiveMaximum": "below",
}
_TYPE_PHRASES = {
    "array": "a non-empty list",
    "boolean": "`true`, `false`",
    "null": "",
    "object": "a mapping",
}


class ConfigError(AltruismError):
    """Invalid settings, with a sentence for each of `problems`."""

    def __init__(self, problems: Iterable[str]) -> None:
        self.problems = list(dict.fromkeys(problems))
        super().__init__(self.problems)

    def __str__(self) -> str:
        items = "".join(f"\n  - {problem}" for problem in self.problems)
        return f"Nothing was run, because of these settings:{items}"


def raise_config_error(problems: Iterable[str]) -> NoReturn:
    raise ConfigError(problems) from None


def validate_settings[M: BaseModel](
    model: type[M],
    values: Mapping[str, object],
    earlier_problems: Iterable[str] = (),
    rule_parameters: Mapping[str, str] = frozendict(),
) -> M:
    """The validated model, or one error that lists the `earlier_problems` and all new ones."""
    problems = list(earlier_problems)
    try:
        result = model.model_validate(values)
    except ValidationError as error:
        problems += format_errors(model, error, rule_parameters=rule_parameters)
    if problems:
        raise_config_error(problems)
    return result


def format_errors(
    model: type[BaseModel],
    error: ValidationError,
    other_keys: Iterable[str] = (),
    rule_parameters: Mapping[str, str] = frozendict(),
) -> list[str]:
    """A sentence for each error. `other_keys` are allowed too, but `model` does not have them.

    `rule_parameters` has the rule file that declares each further parameter.
    """
    schema = model.model_json_schema()
    schema["properties"] |= {key: {} for key in other_keys}
    return [_format_error(details, schema, rule_parameters) for details in error.errors()]


def _format_unknown_key(name: str, value: object, allowed_keys: list[str]) -> str:
    matches = difflib.get_close_matches(name.lower(), allowed_keys, n=1)
    hint = f"Did you mean `{matches[0]}`?" if matches else f"Allowed: {', '.join(allowed_keys)}."
    return f"unknown key, set to {_format_input(value)}. {hint}"


def _format_input(value: object) -> str:
    return "nothing" if value is None else f"{value!s:.100}"


def _iter_alternatives(node: Schema, root: Schema) -> Iterator[Schema]:
    """The schemas that `node` allows, with references and unions resolved."""
    if "$ref" in node:
        yield from _iter_alternatives(root["$defs"][node["$ref"].rpartition("/")[2]], root)
    elif options := node.get("anyOf") or node.get("oneOf"):
        for option in options:
            yield from _iter_alternatives(option, root)
    else:
        yield node


def _find_alternatives(path: Iterable[str | int], root: Schema) -> list[Schema]:
    alternatives = [root]
    for key in path:
        children = [
            schema.get("items")
            if isinstance(key, int)
            else schema.get("properties", {}).get(key) or schema.get("additionalProperties")
            for schema in alternatives
        ]
        alternatives = [
            schema
            for child in children
            if isinstance(child, dict)
            for schema in _iter_alternatives(child, root)
        ]
    return alternatives


def describe_allowed_values(node: Schema, root: Schema) -> str:
    """What a schema allows, in words."""
    descriptions = map(_describe_alternative, _iter_alternatives(node, root))
    return " or ".join(dict.fromkeys(filter(None, descriptions)))


def _describe_alternative(schema: Schema) -> str:
    type_name = str(schema.get("type"))
    if choices := schema.get("enum") or ("const" in schema and [schema["const"]]):
        return ", ".join(f"`{choice}`" for choice in choices)
    if type_name in ("integer", "number"):
        noun = "a whole number" if type_name == "integer" else "a number"
        if "minimum" in schema and "maximum" in schema:
            return f"{noun} from {schema['minimum']:,} to {schema['maximum']:,}"
        bounds = [
            f" {text} {schema[key]:,}" for key, text in _BOUND_PHRASES.items() if key in schema
        ]
        return noun + " and".join(bounds)
    if type_name == "string" and "maxLength" in schema:
        return f"text of up to {schema['maxLength']} characters"
    return _TYPE_PHRASES.get(type_name, "text")


def _format_error(details: ErrorDetails, root: Schema, rule_parameters: Mapping[str, str]) -> str:
    # Pydantic marks branches of a union, and a mapping's keys, in square brackets.
    path = [key for key in details["loc"] if key not in ("[mapping]", "[other]", "[key]")]
    key = ".".join(part for part in path if isinstance(part, str))
    value = _format_input(details["input"])
    if details["type"] in ("extra_forbidden", "invalid_key", "is_instance_of"):
        parents = _find_alternatives(path[:-1], root)
        allowed_keys = [name for schema in parents for name in schema.get("properties", ())]
        if "rule_file" in allowed_keys:
            if rule_file := rule_parameters.get(str(path[-1])):
                return f"{key}: is a parameter of {rule_file}. Set `rule_file` to that file here."
            allowed_keys += rule_parameters
        return f"{key}: {_format_unknown_key(str(path[-1]), details['input'], allowed_keys)}"
    if details["type"] in ("value_error", "assertion_error"):
        reason = details["ctx"]["error"]
        return f"{key}: {reason} (found {value})." if key else f"{reason}."
    allowed = describe_allowed_values({"anyOf": _find_alternatives(path, root) or [{}]}, root)
    if details["type"] == "missing":
        return f"{key}: missing. Allowed: {allowed}."
    return f"{key}: found {value}. Allowed: {allowed}."


LIMITS = frozendict(
    scenarios=(200, "scenarios"),
    cells=(MAX_CELLS, "cells"),
    runs=(100_000_000, "runs (cells × replicates)"),
    files=(1_000_000, "cell files (cells × replicates / replicates_per_job)"),
    # At about 6 bytes each, this is 600 GB. The default run has 60 million.
    stored_states=(100_000_000_000, "stored states (cells × replicates × agents)"),
    # At 8 bytes each, held twice while they are joined, this is 16 GB.
    returned_states=(1_000_000_000, "states to hold in memory (replicates × agents)"),
    # A table of agents or of histories takes about 80 bytes a row while it is built.
    returned_rows=(200_000_000, "rows to hold in memory"),
    session_rows=(100_000_000_000, "rows to simulate (sessions × rounds × agents)"),
    histories=(10_000_000_000, "tracked states (replicates × tracked_agent_count × steps)"),
    edges=(100_000_000_000, "edges in all its graphs (replicates × edges)"),
)


def check_limits(subject: str, **counts: int) -> Iterator[str]:
    """Yield an error for each of `counts`, named as in LIMITS, that exceeds its limit."""
    for name, count in counts.items():
        limit, unit = LIMITS[name]
        if count > limit:
            yield f"{subject} has {count:,} {unit}. The limit is {limit:,}."
