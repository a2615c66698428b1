"""Validate the declarations of a rule: its parameters, draws, state fields and agent types."""

import keyword
from collections.abc import Mapping
from inspect import getattr_static
from typing import Annotated, Literal, cast, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    create_model,
    model_validator,
)

from altruism.errors import AltruismError
from altruism.parameters import INTEGER, NUMBER, Parameters, count_members
from altruism.simulation.rules.declarations import AGENT_ATTRIBUTES, INITIAL_DRAWS, AgentType

MAX_ENTRY_COUNT = 16
RESERVED_PARAMETER_NAMES = ("step", "seed", "replicates")
# What a field gets besides its own constraints. Adding zero turns -0.0 into 0.0.
FIELD_VALIDATORS: dict[object, tuple[object, ...]] = {
    float: (Field(allow_inf_nan=False), NUMBER, AfterValidator(lambda value: value + 0.0)),
    int: (Field(ge=-(2**53), le=2**53), INTEGER),
}

_Share = Annotated[float, Field(ge=0, le=1)]
_AgentTypeFields = tuple[str | None, tuple[_Share, _Share] | None, _Share]
# For each dictionary: the type of its values, its reserved keys, and an example.
DICTIONARY_SCHEMAS: dict[str, tuple[TypeAdapter[object], tuple[str, ...], str]] = {
    "RANDOM_DRAWS": (
        TypeAdapter(Literal["normal", "uniform"]),
        tuple(INITIAL_DRAWS),
        '{"shock": "normal", "coin": "uniform"}',
    ),
    "AGENT_STATE": (
        TypeAdapter(Annotated[float, Field(strict=True, ge=-(2**24), le=2**24)]),
        AGENT_ATTRIBUTES,
        '{"memory": 0.5}, with each initial value',
    ),
    "AGENT_TYPES": (
        TypeAdapter(Annotated[_AgentTypeFields, AfterValidator(AgentType._make)]),
        (),
        '{"imitator": AgentType("imitator_share")}',
    ),
}


def merge_dictionary[T](name: str, *namespaces: Mapping[str, object]) -> dict[str, T]:
    """Validate and merge the dictionaries that the modules declare as `name`. The last prevails."""
    adapter, reserved_keys, example = DICTIONARY_SCHEMAS[name]
    remedy = f"Write it as {name} = {example}."
    merged: dict[str, object] = {}
    for namespace in namespaces:
        if not isinstance(declared := namespace.get(name, {}), dict):
            raise AltruismError(f"{name} is not a dictionary. {remedy}")
        merged |= declared
    for key, value in merged.items():
        if not (isinstance(key, str) and key.isidentifier()) or keyword.iskeyword(key):
            raise AltruismError(f"The key {key!r} of {name} is not a valid Python name. {remedy}")
        if key in reserved_keys:
            raise AltruismError(f"The key {key!r} of {name} is reserved. Use another name.")
        try:
            merged[key] = adapter.validate_python(value)
        except ValidationError as error:
            reason = error.errors()[0]["msg"]
            raise AltruismError(f"{name}[{key!r}] is {value!r}. {reason}. {remedy}") from None
    if len(merged) > MAX_ENTRY_COUNT:
        raise AltruismError(f"{name} has {len(merged)} entries. The limit is {MAX_ENTRY_COUNT}.")
    return merged  # type: ignore[return-value]


def count_agent_types(agent_types: Mapping[str, AgentType], cell: Parameters) -> tuple[int, ...]:
    """The number of agents of each type. The first type, the learners, takes the remainder."""
    counts = {}
    for name in (str(entry.share_parameter) for entry in list(agent_types.values())[1:]):
        if not 0 <= (share := getattr(cell, name)) <= 1:
            raise AltruismError(f"{name} is {share}, but should be between 0 and 1")
        counts[name] = count_members(share, cell.agents)
    if sum(counts.values()) > cell.agents:
        names = [name for name, count in counts.items() if count]
        raise AltruismError(
            f"{', '.join(names)} give {' + '.join(str(counts[name]) for name in names)} agents, "
            f"but agents is {cell.agents}"
        )
    return cell.agents - sum(counts.values()), *counts.values()


def build_parameter_class(declared: object, agent_types: dict[str, AgentType]) -> type[Parameters]:
    """Subclass `declared`, so that its own fields are validated as the built-in ones are."""
    if not (isinstance(declared, type) and issubclass(declared, Parameters)):
        raise AltruismError(
            "Parameters must be declared as `class Parameters(altruism.Parameters)`."
        )
    _check_share_parameters(declared, agent_types)
    if declared is Parameters:
        return Parameters
    # The simulation calls these, and an override would be in no cell key.
    for name in sorted(vars(Parameters).keys() - vars(BaseModel).keys()):
        is_overridden = getattr_static(declared, name) is not vars(Parameters)[name]
        if is_overridden and not name.startswith(("__", "model_")):
            raise AltruismError(f"Parameters overrides the built-in `{name}`. Use another name.")

    def check_shares(self: Parameters) -> Parameters:
        for _, phase in self.apply_events():
            count_agent_types(agent_types, phase)
        return self

    created = create_model(  # type: ignore[call-overload]
        "Parameters",
        __base__=declared,
        __config__=ConfigDict(validate_default=True),
        __validators__={"_check_type_shares": model_validator(mode="after")(check_shares)},
        **_build_fields(declared),
    )
    parameter_class = cast("type[Parameters]", created)
    try:
        parameter_class.model_validate({})
    except ValidationError as error:
        details = error.errors()[0]
        subject = "".join(f" of {name}" for name in details["loc"])
        raise AltruismError(f"A default value{subject} is invalid: {details['msg']}.") from None
    return parameter_class


def _build_fields(declared: type[Parameters]) -> dict[str, object]:
    fields: dict[str, object] = {}
    for name, field in declared.model_fields.items():
        if name in Parameters.model_fields:
            if field.asdict() != Parameters.model_fields[name].asdict():
                raise AltruismError(
                    f"Parameters declares the built-in parameter {name} again. Set its value in "
                    "the config, or use another name."
                )
            continue
        annotation = field.annotation
        if name in RESERVED_PARAMETER_NAMES:
            raise AltruismError(f"The parameter name {name} is reserved. Use another name.")
        if annotation not in (float, int, bool, str) and get_origin(annotation) is not Literal:
            raise AltruismError(f"The parameter {name} must be a float, int, bool, str or Literal.")
        if field.is_required() or field.default_factory:
            raise AltruismError(
                f"The parameter {name} needs a default, as in `{name}: float = 0.0`."
            )
        own_field = Field(field.default, description=field.description)
        metadata = (*field.metadata, *FIELD_VALIDATORS.get(annotation, ()))
        fields[name] = Annotated[annotation, *metadata, own_field]
    return fields


def _check_share_parameters(declared: type[Parameters], agent_types: dict[str, AgentType]) -> None:
    available = {name for name, field in declared.model_fields.items() if field.annotation is float}
    for name, agent_type in list(agent_types.items())[1:]:
        if agent_type.share_parameter not in available:
            raise AltruismError(
                f"The agent type {name} needs a share parameter of its own, but has "
                f"{agent_type.share_parameter!r}. Declare `{name}_share: float = 0.0` in "
                f'Parameters, and write AgentType("{name}_share").'
            )
        available.remove(agent_type.share_parameter)
