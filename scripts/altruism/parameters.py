"""The model's parameters, each declared once.

Validation, the schema, the docs table, the cell key and the output columns all come from here.
Every value is a number or a string. An optional parameter that is not set is "" or 0.
"""

import json
import math
import os
from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import cache
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)

MAX_AGENTS = 10_000_000
MAX_EDGES = 50_000_000
MAX_STEPS = 1_000_000_000
MAX_REPLICATES = 100_000
MAX_EVENTS = 100
MAX_TRACKED_AGENTS = 1000
MAX_TOKENS = 1_000_000_000
DEFAULT_SEED = 2017
DEFAULT_REPLICATES = 100

ParameterValue = float | int | str

SHARE_PARAMETERS = ("envious_share", "free_rider_share", "egalitarian_share")
# These decide only when a run stops.
STOP_RULE_PARAMETERS = ("transient", "window", "slope_tolerance", "max_steps")
# Besides these, an event may set the parameters that a rule file declares.
SCHEDULABLE_PARAMETERS = ("learning_rate", "habituation", "noise", "noise_rule", *SHARE_PARAMETERS)
# The parameters that each network reads. It resets the others to their defaults.
NETWORK_PARAMETERS = {
    "well_mixed": (),
    "lattice": (),
    "erdos_renyi": ("mean_degree", "placement"),
    "watts_strogatz": ("mean_degree", "rewiring_probability", "placement"),
    "barabasi_albert": ("mean_degree", "placement"),
    "groups": ("mean_degree", "group_count", "between_group_share", "placement"),
    "edge_list": ("edge_list_path", "placement"),
}
_ALL_NETWORK_PARAMETERS = {name for names in NETWORK_PARAMETERS.values() for name in names}


def _reject_boolean(value: object) -> object:
    """Convert a Python or NumPy boolean to text, so that it is rejected and not read as 0 or 1."""
    return str(value) if type(value).__name__ == "bool" else value


def _parse_integer(value: object) -> object:
    """Accept `1e4` and `1000.0` as well as `10000`."""
    try:
        exact = Decimal(str(_reject_boolean(value)))
        return int(exact) if exact.adjusted() < 100 and exact == int(exact) else value
    except ArithmeticError, ValueError:
        return _reject_boolean(value)


def _parse_optional_integer(value: object) -> object:
    return 0 if value is None else _parse_integer(value)


def _parse_optional_text(value: object) -> object:
    if value is None:
        return ""
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _parse_event_list(value: object) -> list[dict[str, object]]:
    """Check the structure of a schedule. `Parameters` validates the keys and the values."""
    events = [value] if isinstance(value, Mapping) else value
    if not isinstance(events, list | tuple) or not all(isinstance(e, Mapping) for e in events):
        raise ValueError(_SCHEDULE_FORMAT)
    if len(events) > MAX_EVENTS:
        raise ValueError(f"has {len(events):,} events, but the limit is {MAX_EVENTS}")
    if any(isinstance(v, Mapping | list | tuple) for event in events for v in event.values()):
        raise ValueError("an event should give each parameter a single value")
    return [{str(name): value for name, value in event.items()} for event in events]


def _serialize_schedule(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(_parse_event_list(value), default=str)


def serialize_settings(value: object) -> object:
    """Convert a mapping to JSON, since a parameter's value is a number or a string."""
    return json.dumps(dict(value), default=str) if isinstance(value, Mapping) else value or ""


_SCHEDULE_FORMAT = "should be a list of events, such as [{step: 2000, noise: 0.1}]"
NUMBER, INTEGER = BeforeValidator(_reject_boolean), BeforeValidator(_parse_integer)
_OPTIONAL_INTEGER = BeforeValidator(_parse_optional_integer)
# Adding zero turns -0.0 into 0.0, which would otherwise be a cell of its own.
Share = Annotated[float, Field(ge=0, le=1), NUMBER, AfterValidator(lambda x: x + 0.0)]
Seed = Annotated[int, Field(ge=0, le=2**63 - 1), INTEGER]
Replicates = Annotated[int, Field(ge=1, le=MAX_REPLICATES), INTEGER]
StepNumber = Annotated[int, Field(ge=0, le=MAX_STEPS), INTEGER]
Steps = Annotated[int, Field(ge=2, le=MAX_STEPS), INTEGER]
Threads = Annotated[int, Field(ge=1, le=4096), INTEGER]
OptionalText = Annotated[
    str, BeforeValidator(_parse_optional_text, json_schema_input_type=str | None)
]
Schedule = Annotated[
    str,
    BeforeValidator(
        _serialize_schedule, json_schema_input_type=list[dict[str, float | str]] | str | None
    ),
]


class TypeCounts(NamedTuple):
    """The number of agents of each built-in type, in the order of the type indices."""

    learners: int
    envious: int
    free_riders: int
    egalitarians: int


class Event(NamedTuple):
    """Parameter values that apply once `step` steps have been played."""

    step: int
    changes: dict[str, ParameterValue]


def count_members(share: float, agent_count: int) -> int:
    """A type has round(share × N) members, and at least one if its share is positive."""
    return max(round(share * agent_count), 1) if share else 0


class Parameters(BaseModel):
    """One cell: a value for every parameter. The defaults are the paper's protocol."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    learning_rate: Share = Field(0.5, description="l: how fast aspirations follow gifts")
    habituation: Share = Field(0.5, description="h: how fast donations follow gifts")
    noise: Share = Field(0.0, description="δ: the size of the noise, or the chance of a lapse")
    noise_rule: Literal["multiplicative", "additive", "lapse"] = Field(
        "multiplicative", description="How noise changes a donation"
    )
    start: Literal["complement", "below_bound", "independent", "dataset"] = Field(
        "complement", description="How the first donations are set"
    )
    envious_share: Share = Field(0.0, description="Agents who learn, but give half at most")
    free_rider_share: Share = Field(0.0, description="Agents who expect all and give nothing")
    egalitarian_share: Share = Field(0.0, description="Agents who always expect and give half")
    agents: Annotated[int, Field(ge=2, le=MAX_AGENTS), INTEGER] = Field(
        1000, description="N: the size of the population"
    )
    transient: StepNumber = Field(10_000, description="Steps before any window")
    window: Steps = Field(1000, description="Steps in each test of the slope")
    slope_tolerance: Share = Field(
        1e-4, description="A run stops once its mean donation moves by less than this per step"
    )
    max_steps: Steps = Field(100_000, description="A run that gets this far stops, unconverged")

    rule_file: OptionalText = Field("", description="A Python file that changes the paper's rule")
    network: Literal[
        "well_mixed",
        "lattice",
        "erdos_renyi",
        "watts_strogatz",
        "barabasi_albert",
        "groups",
        "edge_list",
    ] = Field("well_mixed", description="The graph whose edges are the possible pairs")
    mean_degree: Annotated[float, Field(ge=0, le=MAX_AGENTS), NUMBER] = Field(
        4.0, description="Neighbours per agent in a random network"
    )
    rewiring_probability: Share = Field(
        0.1, description="The probability that `watts_strogatz` rewires an edge of the ring"
    )
    group_count: Annotated[int, Field(ge=2, le=MAX_AGENTS), INTEGER] = Field(
        10, description="The number of equal groups in the network `groups`"
    )
    between_group_share: Share = Field(
        0.1, description="The probability that an edge of `groups` joins two groups"
    )
    edge_list_path: OptionalText = Field(
        "", description="For `edge_list`: a file of edges or a graph file. It sets `agents`"
    )
    edge_list_settings: Annotated[
        str, BeforeValidator(serialize_settings, json_schema_input_type=dict[str, object] | None)
    ] = Field("", description="How to read `edge_list_path`. See [its keys](#edge-lists)")
    placement: Literal["random", "highest_degree", "lowest_degree"] = Field(
        "random", description="Which nodes of a network get the agents that are not learners"
    )
    learning_rate_dispersion: Share = Field(
        0.0, description="ρ: the agents' own learning rates have variance ρ l (1 − l)"
    )
    habituation_dispersion: Share = Field(
        0.0, description="ρ: the agents' own habituations have variance ρ h (1 − h)"
    )
    schedule: Schedule = Field(
        "", description="Events, each with a `step` and the parameter values that apply after it"
    )
    population_update_interval: Annotated[int, Field(ge=1, le=MAX_STEPS), INTEGER] = Field(
        1, description="Steps between two calls of a rule file's `update_population`"
    )
    start_dataset: OptionalText = Field(
        "", description="For `start: dataset`: the dataset that the first donations are drawn from"
    )
    tracked_agent_count: Annotated[int, Field(ge=0, le=MAX_TRACKED_AGENTS), INTEGER] = Field(
        0, description="The number of randomly chosen agents whose histories are recorded"
    )
    rounds: Annotated[int, Field(ge=0, le=MAX_STEPS), _OPTIONAL_INTEGER] = Field(
        0, description="Play exactly this many steps. With 0, the stop rule ends a run"
    )
    token_count: Annotated[int, Field(ge=0, le=MAX_TOKENS), _OPTIONAL_INTEGER] = Field(
        0, description="The endowment in whole tokens. With 0, gifts are not rounded"
    )
    response_noise: Share = Field(
        0.0, description="Noise on a gift or a reported expectation, which no agent stores"
    )

    @property
    def non_default_values(self) -> dict[str, ParameterValue]:
        """The parameters that differ from their defaults, including those of a subclass."""
        fields = type(self).model_fields
        return {name: value for name, value in vars(self).items() if value != fields[name].default}

    @property
    def type_counts(self) -> TypeCounts:
        """The number of agents of each built-in type, before any event."""
        counts = [count_members(getattr(self, name), self.agents) for name in SHARE_PARAMETERS]
        return TypeCounts(self.agents - sum(counts), *counts)

    @property
    def min_step_count(self) -> int:
        """The length of a run that stops as early as it can."""
        return self.rounds or self.transient + self.window

    @property
    def max_step_count(self) -> int:
        return self.rounds or self.max_steps

    @property
    def changes_responses(self) -> bool:
        """Whether gifts and reported expectations have response noise, or are rounded to tokens."""
        return bool(self.response_noise or self.token_count)

    @property
    def edge_count(self) -> int:
        """The number of edges of a generated network, at most. Zero for the other networks."""
        if self.network == "lattice":
            return 2 * self.agents
        is_random = "mean_degree" in NETWORK_PARAMETERS[self.network]
        return round(self.agents * self.mean_degree / 2) if is_random else 0

    @property
    def events(self) -> list[Event]:
        """The parsed `schedule`, in order of step."""
        return [Event(event.pop("step"), event) for event in json.loads(self.schedule or "[]")]

    def apply_events(self) -> list[tuple[int, Self]]:
        """The parameters in force from step 0 and after each event, each with its first step."""
        phases = [(0, self)]
        for step, changes in self.events:
            phases.append((step, phases[-1][1].model_copy(update=changes)))
        return phases

    @field_validator("schedule")
    @classmethod
    def _normalize_schedule(cls, text: str) -> str:
        """Validate the events, and return one canonical text for all spellings of a schedule."""
        try:
            events = _parse_event_list(json.loads(text or "[]"))
        except json.JSONDecodeError, RecursionError:
            raise ValueError(_SCHEDULE_FORMAT) from None
        validated = [_validate_event(cls, event, number) for number, event in enumerate(events, 1)]
        return json.dumps(validated) if validated else ""

    @model_validator(mode="after")
    def _normalize_and_check(self) -> Self:
        # The model is frozen, so its dictionary is updated directly.
        vars(self).update({name: DEFAULTS[name] for name in _find_ignored_parameters(self)})
        if problems := [*_check_run(self), *_check_schedule(self), *_check_network(self)]:
            raise ValueError("; ".join(problems))
        return self


PARAMETER_NAMES = tuple(Parameters.model_fields)
# The parameters of the paper's model. Every table has a column for each of these.
CORE_PARAMETER_NAMES = (
    *("learning_rate", "habituation", "noise", "noise_rule", "start", *SHARE_PARAMETERS, "agents"),
    *STOP_RULE_PARAMETERS,
)
DEFAULTS: dict[str, ParameterValue] = {
    name: Parameters.model_fields[name].default for name in PARAMETER_NAMES
}


@cache
def _build_event_adapters(model: type[Parameters]) -> dict[str, TypeAdapter[ParameterValue]]:
    """A validator for each key that an event may have."""
    step_adapter: TypeAdapter[ParameterValue] = TypeAdapter(StepNumber)
    return {"step": step_adapter} | {
        name: TypeAdapter(field.rebuild_annotation())
        for name, field in model.model_fields.items()
        if name in SCHEDULABLE_PARAMETERS or name not in DEFAULTS
    }


def _validate_event(
    model: type[Parameters], event: dict[str, object], number: int
) -> dict[str, ParameterValue]:
    adapters = _build_event_adapters(model)
    if unknown := [name for name in event if name not in adapters]:
        raise ValueError(
            f"event {number} sets {unknown[0]}, but an event can set only "
            f"{', '.join(list(adapters)[1:])}"
        )
    if "step" not in event or len(event) < 2:
        raise ValueError(f"event {number} needs a `step` and at least one parameter value")
    validated = {}
    for name in filter(event.__contains__, adapters):
        try:
            validated[name] = adapters[name].validate_python(event[name])
        except ValidationError as error:
            reason = error.errors()[0]["msg"].removeprefix("Input ")
            raise ValueError(f"{name} is {event[name]} in event {number}, but {reason}") from None
    return validated


def _find_ignored_parameters(parameters: Parameters) -> set[str]:
    """The parameters that cannot affect this cell, and so must not distinguish it from another."""
    ignored = _ALL_NETWORK_PARAMETERS.difference(NETWORK_PARAMETERS[parameters.network])
    ignored.add("edge_list_settings")  # The graph that was read stands for them.
    if parameters.start != "dataset":
        ignored.add("start_dataset")
    if "placement" not in ignored and not parameters.rule_file:
        phases = [phase for _, phase in parameters.apply_events()]
        if not any(getattr(phase, name) for phase in phases for name in SHARE_PARAMETERS):
            ignored.add("placement")
    return ignored


def _check_shares(parameters: Parameters, context: str = "") -> Iterator[str]:
    if (counts := parameters.type_counts).learners < 0:
        yield (
            f"{context}envious_share, free_rider_share and egalitarian_share give {counts.envious} "
            f"+ {counts.free_riders} + {counts.egalitarians} agents, but agents is "
            f"{parameters.agents}"
        )


def _check_run(parameters: Parameters) -> Iterator[str]:
    yield from _check_shares(parameters)
    if parameters.rounds:
        if names := [n for n in STOP_RULE_PARAMETERS if getattr(parameters, n) != DEFAULTS[n]]:
            yield (
                f"rounds is {parameters.rounds}, so the run has no stop rule and cannot use "
                f"{', '.join(names)}. Remove either rounds or {', '.join(names)}"
            )
    elif parameters.min_step_count > parameters.max_steps:
        yield (
            f"max_steps is {parameters.max_steps}, but should be at least transient + window "
            f"({parameters.transient} + {parameters.window})"
        )
    first_stop, interval = parameters.min_step_count, parameters.population_update_interval
    if first_stop <= interval < parameters.max_step_count and parameters.slope_tolerance:
        yield (
            f"population_update_interval is {interval}, but the stop rule can end a run before its "
            f"first update, at transient + window ({first_stop}). Raise transient to {interval}. "
            "For a run without updates, set the interval to max_steps"
        )
    if parameters.start == "dataset" and not parameters.start_dataset:
        yield "start is dataset, but start_dataset is not set. Set it to the name of a dataset"
    if parameters.tracked_agent_count > parameters.agents:
        yield (
            f"tracked_agent_count is {parameters.tracked_agent_count}, but should be at most "
            f"agents ({parameters.agents})"
        )


def _check_schedule(parameters: Parameters) -> Iterator[str]:
    previous_step = -1
    for step, phase in parameters.apply_events()[1:]:
        if step <= previous_step:
            yield (
                f"schedule has an event at step {step} after one at step {previous_step}. List "
                "the events by increasing step, and merge those at the same step"
            )
        if 0 < parameters.rounds <= step:
            yield (
                f"schedule has an event at step {step}, but rounds is {parameters.rounds}, so no "
                f"game follows it. Raise rounds to at least {step + 1}, or move the event"
            )
        elif step > parameters.transient and not parameters.rounds:
            yield (
                f"schedule has an event at step {step}, but transient is {parameters.transient}. "
                f"Raise transient to at least {step}, or move the event"
            )
        yield from _check_shares(phase, f"after the event of schedule at step {step}, ")
        previous_step = step


def _check_network(parameters: Parameters) -> Iterator[str]:
    network, agent_count, degree = parameters.network, parameters.agents, parameters.mean_degree
    if network == "edge_list" and not parameters.edge_list_path:
        yield "network is edge_list, but edge_list_path is not set. Set it to the file of edges"
    side = math.isqrt(agent_count)
    if network == "lattice" and (side**2 != agent_count or side < 3):
        nearest = f"{side**2:,} or {(side + 1) ** 2:,}" if side >= 3 else "9"
        yield (
            f"agents is {agent_count:,}, but a lattice needs a square number of at least 9. "
            f"Use {nearest}"
        )
    if "mean_degree" not in NETWORK_PARAMETERS[network]:
        return
    found = f"mean_degree is {degree:.10g}, but"
    if degree > agent_count - 1:
        yield f"{found} should be at most agents - 1 ({agent_count - 1})"
    elif network in ("watts_strogatz", "barabasi_albert") and (degree % 2 or not degree):
        lower = int(degree // 2 * 2)
        nearest = " or ".join(str(k) for k in (lower, lower + 2) if 0 < k < agent_count)
        yield f"{found} {network} needs an even number. Use {nearest or 'more agents'}"
    elif parameters.edge_count == 0:
        yield f"{found} that gives the network no edge. Raise mean_degree"
    elif parameters.edge_count > MAX_EDGES:
        yield (
            f"{found} that gives {parameters.edge_count:,} edges and the limit is {MAX_EDGES:,}. "
            "Lower mean_degree or agents"
        )
    elif network == "groups":
        yield from _check_groups(parameters)


def _check_groups(parameters: Parameters) -> Iterator[str]:
    agent_count, group_count = parameters.agents, parameters.group_count
    group_size, remainder = divmod(agent_count, group_count)
    share = parameters.between_group_share
    if remainder:
        nearest = [f"{size * group_count:,}" for size in (group_size, group_size + 1) if size]
        yield (
            f"agents is {agent_count:,}, but equal groups need a multiple of group_count "
            f"({group_count:,}). Use {' or '.join(nearest)}, or change group_count"
        )
        return
    for location, edge_share, candidate_count in (
        ("inside", 1 - share, group_size - 1),
        ("outside", share, agent_count - group_size),
    ):
        if (degree := round(parameters.mean_degree * edge_share, 9)) > candidate_count:
            yield (
                f"mean_degree and between_group_share give each agent {degree:.6g} neighbours "
                f"{location} her group, but there are only {candidate_count:,}. Lower "
                "mean_degree, or change group_count or between_group_share"
            )
