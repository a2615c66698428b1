"""The types that the sections of the config share."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    InstanceOf,
    Tag,
    create_model,
)
from pydantic.fields import FieldInfo
from pydantic.json_schema import SkipJsonSchema

from altruism.config.ranges import MAX_CELLS, Interval, Section, SteppedInterval
from altruism.parameters import INTEGER, PARAMETER_NAMES, Parameters

T = TypeVar("T")
# What a section gives for each parameter: one value, the values of an axis, or a range.
SectionKind = Literal["values", "grid", "ranges"]
TypeForm = Any  # An annotation that is built at run time.


def _validate_name(name: str) -> str:
    is_device = re.fullmatch(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", name, re.IGNORECASE)
    is_portable = re.fullmatch(r"\w[\w .,+=%&$'()-]*(?<![ .])", name)
    if is_device or not is_portable or len(name.encode()) > 100:
        raise ValueError(
            "a name becomes a directory, so it should start with a letter or digit, contain only "
            "those, spaces and _-.,+=%&$'(), not end in a dot or space, not be a Windows device "
            "such as `con`, and have at most 100 bytes"
        )
    return name


def _require_parameters(section: PerParameter) -> PerParameter:
    if not section.get_specified_values():
        raise ValueError("is empty, but should give values for at least one parameter")
    return section


def wrap_in_list(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _convert_pair_to_interval(value: object) -> object:
    if isinstance(value, list | tuple) and len(value) == 2:
        return {"from": value[0], "to": value[1]}
    return value


def _build_list_type(item_type: TypeForm) -> TypeForm:
    list_type = Annotated[list[item_type], Field(min_length=1)]
    wrap = BeforeValidator(wrap_in_list, json_schema_input_type=list_type | item_type)
    return Annotated[list_type, wrap]


def _build_union_type(mapping_type: TypeForm, other_type: TypeForm) -> TypeForm:
    """One type for a mapping and one for any other value, so that an error names only one."""
    choose = Discriminator(lambda v: "[mapping]" if isinstance(v, dict | Section) else "[other]")
    return Annotated[
        Annotated[mapping_type, Tag("[mapping]")] | Annotated[other_type, Tag("[other]")], choose
    ]


def build_section_field(kind: SectionKind, parameter: FieldInfo) -> tuple[TypeForm, object]:
    """The optional field that stands for `parameter` in a section of the given `kind`."""
    annotation: TypeForm = parameter.rebuild_annotation()
    if kind != "values" and parameter.annotation not in (int, float):
        annotation = _build_list_type(annotation)
    elif kind == "grid":
        annotation = _build_union_type(SteppedInterval[annotation], _build_list_type(annotation))
    elif kind == "ranges":
        annotation = Annotated[Interval[annotation], BeforeValidator(_convert_pair_to_interval)]
    return annotation, Field(None, description=parameter.description)


class PerParameter(Section):
    """A section with an optional key for each of the model's parameters."""

    # A rule file's own parameters, which `config.rule_parameters` has validated and moved here.
    rule_values: SkipJsonSchema[InstanceOf[frozendict[str, Any]]] = Field(
        default_factory=frozendict
    )

    def get_specified_values(self) -> dict[str, Any]:
        """The parameters that were set, in the order of their declaration."""
        names = filter(self.model_fields_set.__contains__, PARAMETER_NAMES)
        return {name: getattr(self, name) for name in names} | dict(self.rule_values)


def _build_parameter_section(kind: SectionKind) -> TypeForm:
    fields: Mapping[str, TypeForm] = {
        name: build_section_field(kind, field) for name, field in Parameters.model_fields.items()
    }
    return create_model(kind.title(), __base__=PerParameter, **fields)


if TYPE_CHECKING:
    Values = PerParameter
    Grid = PerParameter
    Ranges = PerParameter
    Panels = int | PerParameter
    Accepted = list[str]
else:
    Values, Grid, Ranges = map(_build_parameter_section, ("values", "grid", "ranges"))
    Panels = _build_union_type(Grid, Annotated[int, Field(ge=1, le=25), INTEGER])
    Accepted = _build_list_type(str)

Name = Annotated[str, AfterValidator(_validate_name)]
_BLANK_IS_EMPTY = BeforeValidator(lambda value: {} if value is None else value)
Named = Annotated[dict[Name, T], _BLANK_IS_EMPTY]
Omissible = Annotated[T | None, _BLANK_IS_EMPTY]
FilledGrid = Annotated[Grid, AfterValidator(_require_parameters)]
FilledRanges = Annotated[Ranges, AfterValidator(_require_parameters)]
Count = Annotated[int, Field(ge=1, le=MAX_CELLS), INTEGER]
Column = Annotated[str, Field(min_length=1)]


def reject_overlap(values: PerParameter, varied: PerParameter) -> None:
    varied_names = varied.get_specified_values()
    if names := [name for name in values.get_specified_values() if name in varied_names]:
        raise ValueError(f"{', '.join(names)} is both set and varied here. Keep one")
