"""A rule file's own parameters in the config, which `Settings` cannot know in advance.

These functions validate only those keys, and leave all others to `Settings`. They run first, so
they skip a section that is malformed.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import Annotated, NamedTuple, get_args

from pydantic import BeforeValidator, ValidationError, create_model
from pydantic.fields import FieldInfo

from altruism.config.ranges import Section
from altruism.config.sources import Config
from altruism.config.types import (
    SectionKind,
    build_section_field,
    wrap_in_list,
)
from altruism.config.validation import format_errors
from altruism.parameters import DEFAULTS, Parameters

KeyPath = tuple[str, ...]

# The sections that a scenario or a fit can have, by their keys within it.
_DESIGN_KINDS: dict[KeyPath, SectionKind] = {
    ("grid",): "grid",
    ("sample", "ranges"): "ranges",
    ("sensitivity", "ranges"): "ranges",
    ("free",): "ranges",
}


class ParameterSection(NamedTuple):
    """A mapping in the config whose keys are parameters."""

    path: KeyPath
    content: Mapping[str, object]
    kind: SectionKind

    @property
    def key(self) -> str:
        return ".".join(map(str, self.path))

    @property
    def experiment(self) -> KeyPath:
        """The path of the scenario or fit that has this section. Empty for a shared section."""
        return self.path[:2] if len(self.path) > 1 else ()

    def list_paths(self, name: str) -> list[str]:
        """The values of the parameter `name`, which names a file. Empty text stands for none."""
        values = wrap_in_list(self.content[name]) if name in self.content else []
        return [str(value or "") for value in values if not isinstance(value, list | Mapping)]


def _get_mapping(config: object, path: KeyPath) -> Mapping[str, object]:
    for key in path:
        config = config.get(key) if isinstance(config, Mapping) else None
    return config if isinstance(config, Mapping) else {}


def iter_parameter_sections(config: Config) -> Iterator[ParameterSection]:
    yield ParameterSection(("model",), _get_mapping(config, ("model",)), "values")
    for key in ("grid", "panels"):
        yield ParameterSection((key,), _get_mapping(config, (key,)), "grid")
    for group in ("scenarios", "fits"):
        for name in _get_mapping(config, (group,)):
            experiment = _get_mapping(config, (group, name))
            yield ParameterSection((group, name), experiment, "values")
            for keys, kind in _DESIGN_KINDS.items():
                if content := _get_mapping(experiment, keys):
                    yield ParameterSection((group, name, *keys), content, kind)


def get_own_fields(parameter_class: type[Parameters]) -> dict[str, FieldInfo]:
    """The parameters that a rule file adds."""
    return {k: field for k, field in parameter_class.model_fields.items() if k not in DEFAULTS}


def _list_rule_files(sections: list[ParameterSection], experiment: KeyPath) -> list[str]:
    """The rule files of one scenario or fit, or of the whole study if `experiment` is empty."""
    if not experiment:
        return [path for section in sections for path in section.list_paths("rule_file")]
    candidates = [section for section in sections if section.experiment == experiment]
    uses_shared_grid = experiment[0] == "scenarios" and len(candidates) == 1
    for path in (("grid",), ("model",)) if uses_shared_grid else (("model",),):
        candidates += [section for section in sections if section.path == path]
    return next(filter(None, (section.list_paths("rule_file") for section in candidates)), [])


@cache
def _build_section_model(parameter_class: type[Parameters], kind: SectionKind) -> type[Section]:
    fields = {
        name: build_section_field(kind, _accept_choices_as_text(field))
        for name, field in get_own_fields(parameter_class).items()
    }
    return create_model("RuleValues", __base__=Section, **fields)  # type: ignore[call-overload, no-any-return]


def _accept_choices_as_text(field: FieldInfo) -> FieldInfo:
    """The config's scalars are text, which Pydantic does not match with `Literal[1, 2]`."""
    choices = {str(choice): choice for choice in get_args(field.annotation)}
    if not choices:
        return field
    parse = BeforeValidator(lambda value: choices.get(str(value), value))
    return FieldInfo.from_annotation(Annotated[field.rebuild_annotation(), parse])  # type: ignore[arg-type]


def _validate_section(
    section: ParameterSection, classes: Iterable[type[Parameters]], errors: list[str]
) -> Config:
    """The content of `section`, with the keys that `classes` declare moved to `rule_values`."""
    rule_values: dict[str, object] = {}
    for parameter_class in classes:
        model = _build_section_model(parameter_class, section.kind)
        values = {k: section.content[k] for k in model.model_fields if k in section.content}
        try:
            validated = model.model_validate(values)
            rule_values |= {name: getattr(validated, name) for name in values}
        except ValidationError as error:
            errors += [f"{section.key}.{problem}" for problem in format_errors(model, error)]
            rule_values |= values  # So that the section is not also reported as empty.
    content = {key: value for key, value in section.content.items() if key not in rule_values}
    return {"rule_values": frozendict(rule_values)} | content


def _replace_section(config: Mapping[str, object], path: KeyPath, content: Config) -> Config:
    """A copy of `config` with `content` at `path`. YAML aliases share mappings, so edit none."""
    if not path:
        return content
    return {**config, path[0]: _replace_section(_get_mapping(config, path[:1]), path[1:], content)}


def validate_rule_parameters(
    config: Config, get_parameter_class: Callable[[str], type[Parameters]], errors: list[str]
) -> Config:
    """A copy of `config` whose other keys `Settings` validates. Invalid values go to `errors`.

    A scenario or a fit may use the parameters of its own rule files. A shared section may use
    those of any rule file of the study.
    """
    sections = list(iter_parameter_sections(config))
    for section in sections:
        paths = dict.fromkeys(filter(None, _list_rule_files(sections, section.experiment)))
        if paths and section.content:
            content = _validate_section(section, map(get_parameter_class, paths), errors)
            config = _replace_section(config, section.path, content)
    return config
