"""The memory layout of the agents, and sums over them.

An agent occupies one *slot*. Her *record* is a list of floats, stored two to a *plane*: plane 0
holds the aspiration and the donation of every slot, plane 1 the next two fields, and so on. An
odd last field has a plane of its own. The matching decides which slots hold agents. The other
slots are padding, which no result includes.

An aspiration is at most one, so its two highest bits are free. They hold the type index if it is
below four, which keeps the paper's agents in one plane.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from altruism.arrays import Array
from altruism.simulation.llvm.emitter import (
    Index,
    Pointer,
    Value,
    Variable,
    call_intrinsic,
    emit_range,
    maximum,
    select,
    shuffle,
    to_value,
)
from altruism.simulation.llvm.jit import allocate_aligned, get_lane_count

# For each field, an array of shape (replicates, agents). It has "aspiration", "donation", "type".
type AgentFields = dict[str, Array]
# The stored fields of one agent, or of a vector of agents, in the order of `RecordLayout.fields`.
type Record = Sequence[Value]

PADDING_SLOT_COUNT = 16  # A vector may start at any agent, so this many slots follow the last.
_TYPE_BIT_COUNT = 2
# Adding 2¹³ rounds a share to a multiple of 2⁻³⁹, and leaves that integer in the float's low bits.
# Integer sums do not depend on the order of the agents, and 2²⁴ such terms fit in 64 bits.
_FIXED_POINT_OFFSET, _FIXED_POINT_OFFSET_BITS = 2.0**13, (1023 + 13) << 52
_FIXED_POINT_UNIT = 2.0**-39


class SlotRun(NamedTuple):
    """Consecutive slots, and the indices of the agents that they hold between phases."""

    start: int
    stop: int
    agent_indices: slice


class Plane(NamedTuple):
    """One or two fields of each slot."""

    values: Pointer
    width: int  # the number of fields

    def load_slots(self, slot: Value, slot_count: int) -> Value:
        """A vector of the fields of consecutive slots."""
        return self.values.load(self.width * slot, self.width * slot_count)

    def store_slots(self, slot: Value, fields: Sequence[Value], lanes: Sequence[int]) -> None:
        """Store the given lanes of this plane's `fields` in consecutive slots."""
        lane_count = fields[0].lane_count or 1
        order = [lane + field * lane_count for lane in lanes for field in range(self.width)]
        self.values[self.width * slot] = shuffle(fields[0], fields[-1], order)


class Population[Buffer, Integer](NamedTuple):
    """The state of a batch of replicates."""

    records: Buffer  # (replicates, fields × slots): the planes, one after another
    rng_states: Buffer  # (replicates, rng.STATE_LENGTH)
    slot_ranges: Buffer  # (2, 2): the start and stop of the two `SlotRun`s that hold all agents
    slot_count: Integer
    agent_count: Integer


@dataclass(frozen=True)
class RecordLayout:
    dtype: str
    fields: tuple[str, ...]
    has_type_bits: bool

    @classmethod
    def from_agents(cls, agents: AgentFields, dtype: str, max_type_index: int) -> RecordLayout:
        has_type_field = max_type_index >= 1 << _TYPE_BIT_COUNT
        others = [name for name in agents if name not in ("aspiration", "donation", "type")]
        fields = ("aspiration", "donation", *others, *["type"] * has_type_field)
        return cls(dtype, fields, has_type_bits=max_type_index > 0 and not has_type_field)

    @property
    def _plane_widths(self) -> dict[int, int]:
        """The number of fields in each plane, by the index of its first field."""
        field_count = len(self.fields)
        return {index: min(field_count - index, 2) for index in range(0, field_count, 2)}

    @property
    def _bits_dtype(self) -> np.dtype[np.unsignedinteger]:
        return np.dtype(f"u{np.dtype(self.dtype).itemsize}")

    @property
    def _type_shift(self) -> int:
        return 8 * self._bits_dtype.itemsize - _TYPE_BIT_COUNT

    def allocate_records(self, replicate_count: int, slot_count: int) -> Array:
        return allocate_aligned((replicate_count, len(self.fields) * slot_count), self.dtype)

    def _get_field_views(self, records: Array) -> Iterator[Array]:
        """For each field, a view of `records` with the shape (replicates, slots)."""
        slot_count = records.shape[1] // len(self.fields)
        for index, width in self._plane_widths.items():
            plane = records[:, index * slot_count : (index + width) * slot_count]
            yield from (plane[:, field::width] for field in range(width))

    def pack_agents(self, agents: AgentFields, runs: Sequence[SlotRun], records: Array) -> None:
        """Copy `agents` into their slots of `records`."""
        for name, view in zip(self.fields, self._get_field_views(records), strict=True):
            values = agents[name].astype(self.dtype, copy=False)
            if name == "aspiration" and self.has_type_bits:
                bits = np.left_shift(agents["type"], self._type_shift, dtype=self._bits_dtype)
                bits |= values.view(self._bits_dtype)
                values = bits.view(self.dtype)
            for start, stop, indices in runs:
                view[:, start:stop] = values[:, indices]

    def unpack_agents(self, records: Array, runs: Sequence[SlotRun]) -> AgentFields:
        """The inverse of `pack_agents`."""
        shape = (len(records), sum(run.stop - run.start for run in runs))
        agents = {name: np.empty(shape, self.dtype) for name in self.fields}
        for values, view in zip(agents.values(), self._get_field_views(records), strict=True):
            for start, stop, indices in runs:
                values[:, indices] = view[:, start:stop]
        if self.has_type_bits:
            bits = agents["aspiration"].view(self._bits_dtype)
            agents["type"] = bits >> self._type_shift
            bits &= (1 << self._type_shift) - 1
        agents["type"] = agents.get("type", np.zeros(shape, np.uint8)).astype(np.uint8, copy=False)
        return agents

    def emit_decode(self, record: Record) -> dict[str, Value]:
        """The fields of a record by name. The type is an int32."""
        agent = dict(zip(self.fields, record, strict=False))
        bits = agent["aspiration"].view(self._bits_dtype)
        if self.has_type_bits:
            agent["aspiration"] = (bits & (1 << self._type_shift) - 1).view(self.dtype)
        agent["type"] = agent.get("type", bits >> self._type_shift).astype(np.int32)
        return agent

    def emit_update(self, record: Record, changes: dict[str, Value]) -> Record:
        """A copy of `record` with new values for some fields, and the same type."""
        updated = list(record)
        for name, value in changes.items():
            updated[self.fields.index(name)] = value
        if self.has_type_bits:
            type_mask = (1 << _TYPE_BIT_COUNT) - 1 << self._type_shift
            type_bits = record[0].view(self._bits_dtype) & type_mask
            updated[0] = (updated[0].view(self._bits_dtype) | type_bits).view(self.dtype)
        return updated

    def get_planes(self, population: Population[Pointer, Value], replicate: Index) -> list[Plane]:
        records = population.records.get_row(replicate)
        return [
            Plane(records + population.slot_count * index, width)
            for index, width in self._plane_widths.items()
        ]


def emit_load_record(planes: Sequence[Plane], slot: Value) -> Record:
    return [values[width * slot + field] for values, width in planes for field in range(width)]


def emit_agent_slots(
    population: Population[Pointer, Value], stop_flag: Variable | None = None
) -> Iterator[Value]:
    """Loop over the slots that hold agents."""
    bounds = population.slot_ranges
    for index in emit_range(0, 4, 2):
        yield from emit_range(bounds[index], bounds[index + 1], stop_flag=stop_flag)


class Moments(NamedTuple):
    """In the order of `records.TRAJECTORY_MEASURES`."""

    mean_donation: Value
    mean_aspiration: Value
    donation_standard_deviation: Value


def emit_moments(
    layout: RecordLayout, population: Population[Pointer, Value], replicate: Value
) -> Moments:
    """The moments of one replicate. The compiler removes those that the caller does not use."""
    plane, bounds = layout.get_planes(population, replicate)[0], population.slot_ranges
    lane_count = get_lane_count()
    sums = [Variable(to_value([0] * lane_count, np.int64)) for _ in range(3)]
    # The order of the agents is irrelevant, and this one needs no shuffle across 128-bit lanes.
    slots = [k // 4 * 2 + k % 2 + k % 4 // 2 * (lane_count // 2) for k in range(lane_count)]
    for index in emit_range(0, 4, 2):
        start, stop = bounds[index], bounds[index + 1]
        remaining = Variable((stop - start).astype(np.int32) - to_value(slots, np.int32))
        for slot in emit_range(start, stop, lane_count):
            pairs = plane.load_slots(slot, lane_count)
            record = [shuffle(pairs, pairs, [2 * k + field for k in slots]) for field in range(2)]
            agent = layout.emit_decode([select(remaining.value > 0, field, 0) for field in record])
            donation = agent["donation"].astype(np.float64)
            terms = donation, agent["aspiration"].astype(np.float64), donation * donation
            for total, term in zip(sums, terms, strict=True):
                total.value += (term + _FIXED_POINT_OFFSET).view(
                    np.int64
                ) - _FIXED_POINT_OFFSET_BITS
            remaining.value -= lane_count
    mean_donation, mean_aspiration, mean_square = (
        call_intrinsic("vector.reduce.add", total.value).astype(np.float64)
        * _FIXED_POINT_UNIT
        / population.agent_count.astype(np.float64)
        for total in sums
    )
    variance = maximum(mean_square - mean_donation * mean_donation, 0)
    return Moments(mean_donation, mean_aspiration, call_intrinsic("sqrt", variance))
