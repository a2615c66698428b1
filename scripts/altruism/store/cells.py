"""Cells, their keys, and the names of their files in the store."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple, TypedDict

from altruism.digests import compute_digest
from altruism.parameters import (
    CORE_PARAMETER_NAMES,
    DEFAULTS,
    NETWORK_PARAMETERS,
    Parameters,
    ParameterValue,
    TypeCounts,
)
from altruism.simulation.model import Model, list_trajectory_steps
from altruism.store.inputs import CellInputs
from altruism.store.model_version import get_model_version, has_recorded_default
from altruism.store.streams import find_changed_streams

FORMAT_VERSION = 1
ROW_GROUP_BYTES = 10 * 2**20  # about a million agents of the paper's model
_CORE_NAMES = frozenset(CORE_PARAMETER_NAMES)
_MAX_DIRECTORY_LENGTH = 140
# This includes "=", which Parquet readers would parse as a partition column.
_UNSAFE_CHARACTERS = re.compile(r"[^A-Za-z0-9_.+-]+")


def format_value(value: ParameterValue) -> str:
    """Format a parameter's value with at most six significant digits."""
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def list_count_columns(agent_types: Iterable[str]) -> list[str]:
    """The column that holds the number of agents of each type, in order of type index."""
    own_types = list(agent_types)[len(TypeCounts._fields) :]
    return [*TypeCounts._fields, *(f"{name}_count" for name in own_types)]


@cache
def _list_stored_names(parameter_class: type[Parameters], network: str) -> frozenset[str]:
    """The parameters that are stored even at their defaults: core, network and rule file's."""
    return _CORE_NAMES.union(
        NETWORK_PARAMETERS[network],
        (
            name
            for name, parameter in parameter_class.model_fields.items()
            if name not in DEFAULTS or not has_recorded_default(name, parameter.default)
        ),
    )


@dataclass(frozen=True, repr=False)
class Cell:
    """A value for every parameter, the inputs that they name, and the seed of the replicates.

    `study.cell_builder.CellBuilder` makes a cell from a user's values. In `parameters`, a file is
    given by its name alone, which is not part of the key.
    """

    parameters: Parameters
    seed: int
    inputs: CellInputs = field(default_factory=CellInputs)

    @cached_property
    def model(self) -> Model:
        edge_list, start = self.inputs.edge_list, self.inputs.start
        return Model(
            self.parameters,
            rule=self.inputs.rule,
            edges=edge_list.edges if edge_list else None,
            start_donations=start.shares if start else None,
            start_weights=start.weights if start else None,
        )

    @cached_property
    def non_default_values(self) -> dict[str, ParameterValue]:
        return self.parameters.non_default_values

    @cached_property
    def stored_values(self) -> dict[str, ParameterValue]:
        """The parameters that are columns. A new built-in one at its default changes no key."""
        names = _list_stored_names(type(self.parameters), self.parameters.network)
        values = self.non_default_values
        return {k: v for k, v in vars(self.parameters).items() if k in names or k in values}

    @cached_property
    def type_counts(self) -> dict[str, int]:
        """The number of agents of each type before any event, by column name."""
        rule = self.inputs.rule
        if len(rule.agent_types) == len(TypeCounts._fields):
            return self.parameters.type_counts._asdict()
        counts = rule.count_agent_types(self.parameters)
        return dict(zip(list_count_columns(rule.agent_types), counts, strict=True))

    @cached_property
    def columns(self) -> dict[str, ParameterValue]:
        """The first columns of each of this cell's rows."""
        return {**self.stored_values, **self.type_counts, "seed": self.seed}

    @cached_property
    def key(self) -> str:
        """A digest of everything that determines the cell's values."""
        return self.compute_key(get_model_version())

    def compute_key(self, model_version: str) -> str:
        columns, values = self.columns, self.non_default_values
        if digests := self.inputs.digests:
            columns, values = columns | digests, values | digests
        if streams := find_changed_streams(self.model):
            return compute_digest(columns, values, model_version, FORMAT_VERSION, streams)
        return compute_digest(columns, values, model_version, FORMAT_VERSION)

    @cached_property
    def stem(self) -> str:
        """The readable part of the path: l and h, in a directory named for the other parameters."""
        directory = "+".join(
            f"{name}-{self._abbreviate_value(name, value)}"
            for name, value in self.non_default_values.items()
            if name not in ("learning_rate", "habituation")
        )[:_MAX_DIRECTORY_LENGTH]
        if not _CORE_NAMES.issuperset(self.non_default_values):
            directory = _UNSAFE_CHARACTERS.sub("_", directory).rstrip(".")
        learning_rate = format_value(self.parameters.learning_rate)
        habituation = format_value(self.parameters.habituation)
        return f"{directory or 'defaults'}/l{learning_rate}_h{habituation}"

    def _abbreviate_value(self, name: str, value: ParameterValue) -> str:
        if name in ("rule_file", "edge_list_path"):
            return self.inputs.file_stems[name]
        if name == "schedule":
            return "-".join(str(event.step) for event in self.parameters.events)
        return format_value(value)

    @property
    def history_length(self) -> int:
        """The number of states that one replicate records for its tracked agents, at most."""
        agent_count = self.parameters.tracked_agent_count
        return agent_count and agent_count * len(list_trajectory_steps(self.parameters))

    @property
    def edge_count(self) -> int:
        """The number of edges in one replicate's graph, at most."""
        return 0 if self.parameters.network == "well_mixed" else self.model.edge_count

    def remove_schedule(self) -> Cell:
        """The paired cell, whose runs equal this cell's up to its first event."""
        values = vars(self.parameters) | {"schedule": ""}
        return Cell(type(self.parameters).model_validate(values), self.seed, self.inputs)

    def __repr__(self) -> str:
        """The key, and the names of the inputs, which are columns but are not in the key."""
        names = [repr(getattr(self.parameters, name)) for name in self.inputs.digests]
        return f"Cell({', '.join([self.key, *names])})"


class PartitionRecord(TypedDict):
    """A partition as JSON, in a job's manifest. A cell file's header omits `locations`."""

    parameters: dict[str, ParameterValue]
    seed: int
    replicates: list[int]  # start and stop
    inputs: dict[str, str]  # `CellInputs.digests`
    locations: dict[str, str]
    code_digest: str
    name: str


class Partition(NamedTuple):
    """Consecutive replicates of one cell: the content of one file."""

    cell: Cell
    replicates: range

    @property
    def name(self) -> str:
        """The file's path within the store."""
        return self.format_name(self.cell.key)

    def format_name(self, key: str) -> str:
        first, last = self.replicates[0], self.replicates[-1]
        return f"{self.cell.stem}_r{first}-{last}_{compute_digest(key, first, last)}.parquet"

    @property
    def game_count(self) -> int:
        """The number of games, if every replicate stops at its first window."""
        parameters = self.cell.parameters
        return len(self.replicates) * parameters.min_step_count * (parameters.agents // 2)

    @property
    def groups(self) -> list[range]:
        """The replicates of each row group, which takes about ROW_GROUP_BYTES of memory."""
        replicate_count = ROW_GROUP_BYTES // estimate_record_bytes(self.cell.model)
        return split_range(self.replicates, min(max(replicate_count, 1), 10_000))

    def to_json(self) -> PartitionRecord:
        """The inverse is `study.cell_builder.build_partitions`."""
        return {
            "parameters": self.cell.stored_values,
            "seed": self.cell.seed,
            "replicates": [self.replicates.start, self.replicates.stop],
            "inputs": self.cell.inputs.digests,
            "locations": self.cell.inputs.locations,
            "code_digest": get_model_version(),
            "name": self.name,
        }


def estimate_record_bytes(model: Model) -> int:
    """The size of one replicate's records in memory, at most."""
    parameters = model.parameters
    agent_bytes = 9 + 4 * (model.extra_field_count + 2 * model.has_network)
    point_bytes = 20 + 12 * parameters.tracked_agent_count
    state_bytes = agent_bytes * parameters.agents + 8 * model.can_rewire * model.edge_count
    return state_bytes + point_bytes * len(list_trajectory_steps(parameters))


def split_range(replicates: range, size: int) -> list[range]:
    return [replicates[start : start + size] for start in range(0, len(replicates), size)]
