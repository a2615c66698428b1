"""The paper's matching: uniformly random pairs, by one swap for each pair.

Agents are exchangeable, so the matching moves their records and keeps no index. The slots form a
left and a right column, and the two agents of a row play each other. The left agent of each row
meets a partner drawn uniformly from the unmatched agents, who is swapped into the right slot. With
odd N, the first left slot is padding, and the agent drawn for that row is idle.

Rows are processed in chunks, so that the buffers stay in the L1 cache. The chunk size and the order
in which random words are used are part of the released values, and must not change.
"""

import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from altruism.simulation.kernel.games import GameEmitter
from altruism.simulation.kernel.population import PADDING_SLOT_COUNT, Plane, Record, SlotRun
from altruism.simulation.kernel.rng import (
    BLOCK_SIZE,
    emit_fill_words,
    emit_high_halves,
    emit_multiply_words,
    emit_word_vectors,
)
from altruism.simulation.llvm.emitter import (
    Index,
    Pointer,
    Value,
    Variable,
    call_intrinsic,
    concatenate,
    emit_if,
    emit_range,
    emit_while,
    maximum,
    minimum,
    select,
    shuffle,
    split_vector,
    to_value,
)
from altruism.simulation.llvm.jit import allocate_aligned, get_lane_count

_MAX_BLOCKS_PER_CHUNK = 16
_LOCKSTEP_ROW_COUNT = 256
_TILE_ROW_COUNT = 16
# The row of a tile that uses each role word and draw.
ROW_OF_DRAW = [k // 4 * 2 + k % 2 + k % 4 // 2 * 8 for k in range(_TILE_ROW_COUNT)]
# The row in each lane of a vector, which changes no value. In these orders, no shuffle that
# separates aspirations from donations crosses a 128-bit boundary.
_ROW_OF_LANE = {
    "float32": ROW_OF_DRAW,
    "float64": [first + k for first in range(0, _TILE_ROW_COUNT, 4) for k in (0, 2, 1, 3)],
}


class WellMixedBuffers[Buffer, Integer](NamedTuple):
    partners: Buffer  # (replicates, chunk_size): the slots to swap in the next chunk
    words: Buffer  # (replicates, chunk_size): the top bit is a role, the other 31 choose a partner
    spare_words: Buffer
    row_count: Integer
    column_length: Integer
    chunk_size: Integer


class WellMixedMatching:
    """The slots and buffers of a batch of well-mixed replicates."""

    def __init__(self, agent_count: int, replicate_count: int) -> None:
        block_count = math.ceil(agent_count / (2 * BLOCK_SIZE))
        chunk_count = math.ceil(block_count / _MAX_BLOCKS_PER_CHUNK)
        chunk_size = math.ceil(block_count / chunk_count) * BLOCK_SIZE
        column_length = chunk_count * chunk_size + PADDING_SLOT_COUNT
        row_count, first_row = (agent_count + 1) // 2, agent_count % 2

        self.slot_runs = (
            SlotRun(first_row, row_count, slice(first_row, None, 2)),
            SlotRun(column_length, column_length + row_count, slice(1 - first_row, None, 2)),
        )
        self.slot_count = 2 * column_length
        self.draw_length = chunk_size
        # A step of a small population is limited by latency, which other replicates can hide.
        self.lockstep_count = max(1, _LOCKSTEP_ROW_COUNT // chunk_size)
        self.buffers = WellMixedBuffers(
            # The last row is read by the lookahead only.
            partners=allocate_aligned((replicate_count + 1, chunk_size), np.uint32),
            words=allocate_aligned((replicate_count, chunk_size), np.uint32),
            spare_words=allocate_aligned((BLOCK_SIZE,), np.uint32),
            row_count=row_count,
            column_length=column_length,
            chunk_size=chunk_size,
        )
        self.code_key: Hashable = "well_mixed"

    def create_emitter(
        self, games: GameEmitter, buffers: WellMixedBuffers[Pointer, Value]
    ) -> WellMixedEmitter:
        return WellMixedEmitter(games, buffers)


class WellMixedEmitter:
    def __init__(self, games: GameEmitter, buffers: WellMixedBuffers[Pointer, Value]) -> None:
        self.games, self.buffers = games, buffers

    def emit_start(self, replicate: Value) -> None:
        """Draw the partners of the first chunk."""
        first_row = to_value(0, np.int64)
        self._emit_draw_partners(replicate, first_row, self._count_chunk_rows(first_row))

    def emit_step(self, emit_replicates: Callable[[], Iterator[Value]], step: Value) -> None:
        """Play one step of each replicate that `emit_replicates` loops over."""
        row_count, chunk_size = self.buffers.row_count, self.buffers.chunk_size
        for first_row in emit_range(0, row_count, chunk_size):
            next_row = select(first_row + chunk_size < row_count, first_row + chunk_size, 0)
            count = maximum(self._count_chunk_rows(first_row), self._count_chunk_rows(next_row))
            has_idle_agent = (first_row == 0) & (self.games.population.agent_count & 1 != 0)
            for replicate in emit_replicates():
                # The scalar swaps of this chunk overlap with the vector draws for the next one.
                emit_swaps = self._prepare_swaps(replicate, first_row)
                self._emit_draw_partners(replicate, next_row, count, emit_swaps)
                with emit_if(has_idle_agent):
                    self._emit_exchange_idle_agent(replicate)
            self.games.emit_draws(emit_replicates, chunk_size)
            for replicate in emit_replicates():
                self._emit_games(replicate, first_row, step)
                with emit_if(has_idle_agent):
                    self._emit_exchange_idle_agent(replicate)

    def _get_planes(self, replicate: Value) -> list[Plane]:
        return self.games.layout.get_planes(self.games.population, replicate)

    def _count_chunk_rows(self, first_row: Value) -> Value:
        return minimum(self.buffers.row_count - first_row, self.buffers.chunk_size)

    def _emit_draw_partners(
        self,
        replicate: Value,
        first_row: Value,
        count: Value,
        emit_before_overwrite: Callable[[Value], None] = lambda index: None,
    ) -> None:
        """Draw a chunk of words, and by Lemire's method `count` partners from `first_row` on."""
        buffers, lane_count = self.buffers, get_lane_count()
        words, partners = buffers.words.get_row(replicate), buffers.partners.get_row(replicate)
        rows = Variable(to_value(range(lane_count), np.uint32) + first_row.astype(np.uint32))
        min_halves = Variable(to_value([2**32 - 1] * lane_count, np.uint32))
        state = self.games.population.rng_states.get_row(replicate)
        for index, vector in emit_word_vectors(state, words, buffers.chunk_size):
            with emit_if(index < count, is_likely=True):
                products = emit_multiply_words(vector << 1, self._count_candidates(rows.value))
                slots = self._get_candidate_slot(rows.value, emit_high_halves(*products))
                for product in products:
                    min_halves.value = minimum(min_halves.value, product.view(np.uint32))
                emit_before_overwrite(index)
                partners[index] = slots
                rows.value += lane_count
        min_remainders = min_halves.value.view(np.int64) & 0xFFFFFFFF
        may_be_biased = call_intrinsic("vector.reduce.or", min_remainders < 4 * buffers.row_count)
        with emit_if(may_be_biased, is_likely=False):
            self.emit_redraw_biased_partners(replicate, first_row)

    def _count_candidates(self, row: Value) -> Value:
        """The possible partners of a row's left agent. A row of padding has one: its own."""
        total = (2 * self.buffers.row_count - 1).astype(np.uint32)
        return maximum((total - (row + row)).view(np.int32), 1).view(np.uint32)

    def _get_candidate_slot(self, row: Value, choice: Value) -> Value:
        """The candidates are this row's right slot, the next row's left, its right, and so on."""
        column_length = self.buffers.column_length.astype(np.uint32)
        return row + (choice >> 1) + select((choice << 31).view(np.int32) < 0, 1, column_length)

    def emit_redraw_biased_partners(self, replicate: Value, first_row: Value) -> None:
        """Reject the few words that would favour some slots, so the matching is exactly uniform."""
        buffers = self.buffers
        state = self.games.population.rng_states.get_row(replicate)
        for index in emit_range(0, self._count_chunk_rows(first_row)):
            row = (first_row + index).astype(np.uint32)
            candidate_count = self._count_candidates(row).astype(np.int64)
            word = buffers.words.get_row(replicate)[index]
            product = Variable((word & 0x7FFFFFFF).astype(np.int64) * candidate_count)
            with emit_if(product.value & 0x7FFFFFFF < candidate_count, is_likely=False):
                threshold = to_value(2**31, np.int64) % candidate_count
                with emit_while(lambda: product.value & 0x7FFFFFFF < threshold):  # noqa: B023
                    emit_fill_words(state, buffers.spare_words, BLOCK_SIZE)
                    word = buffers.spare_words[0]
                    product.value = (word & 0x7FFFFFFF).astype(np.int64) * candidate_count
                choice = (product.value >> 31).astype(np.uint32)
                buffers.partners.get_row(replicate)[index] = self._get_candidate_slot(row, choice)

    def _prepare_swaps(self, replicate: Value, first_row: Value) -> Callable[[Value], None]:
        """A function that emits the swaps of a vector's worth of rows, for consecutive indices.

        Each partner's slot is loaded several swaps early. With the addresses known, the processor
        seldom mispredicts which swaps collide.
        """
        partners, planes = self.buffers.partners.get_row(replicate), self._get_planes(replicate)
        first_slot = self.buffers.column_length + first_row
        lookahead_count = get_lane_count() // 2
        slots = [Variable(partners[k].astype(np.int64)) for k in range(lookahead_count)]

        def emit_swaps(index: Value) -> None:
            for offset in range(get_lane_count()):
                slot = slots[offset % lookahead_count]
                for plane in planes:
                    _emit_exchange(plane, slot.value, first_slot + index + offset)
                slot.value = partners[index + offset + lookahead_count].astype(np.int64)

        return emit_swaps

    def _emit_exchange_idle_agent(self, replicate: Value) -> None:
        """Move the first right slot's agent to a padding slot, or back."""
        column_length = self.buffers.column_length
        for plane in self._get_planes(replicate):
            _emit_exchange(plane, column_length, column_length - 1)

    def _emit_games(self, replicate: Value, first_row: Value, step: Value) -> None:
        """Play a chunk. Each recipient ends in the left column, and her dictator in the right."""
        row_count, start = self._count_chunk_rows(first_row), Variable(0)
        # A game is one long chain of operations, and a wide vector keeps more of them in flight.
        # The last rows take half its width if they fit, so that fewer lanes are padding.
        game, width = self.games.game, _TILE_ROW_COUNT
        if get_lane_count() < _TILE_ROW_COUNT:
            wide_width = width * (2 if game.dtype == "float32" or game.calls_library else 1)
            width = wide_width // 2
            with emit_while(lambda: start.value + width < row_count):
                self._emit_rows(replicate, first_row, start.value, wide_width, step)
                start.value += wide_width
        for vector_start in emit_range(start.value, row_count, width):
            self._emit_rows(replicate, first_row, vector_start, width, step)

    def _emit_rows(
        self, replicate: Value, first_row: Value, start: Value, width: int, step: Value
    ) -> None:
        """Play `width` rows as one vector, from the first row of a tile, `start`, of a chunk."""
        lane_count, planes = get_lane_count(), self._get_planes(replicate)
        draw_rows, rows = (
            [tile + row for tile in range(0, width, _TILE_ROW_COUNT) for row in order]
            for order in (ROW_OF_DRAW, _ROW_OF_LANE[self.games.layout.dtype][:width])
        )
        parts = list(itertools.batched(rows, lane_count, strict=True))

        def emit_load_lanes(buffer: Pointer) -> Value:
            vector = buffer.load(start, len(draw_rows))
            return shuffle(vector, vector, [draw_rows.index(row) for row in rows])

        left_slot = first_row + start
        right_slot = left_slot + self.buffers.column_length
        role_words = emit_load_lanes(self.buffers.words.get_row(replicate))
        recipients, dictators = [], []
        changes_dictators = bool(self.games.changed_fields[1])
        for part, words in zip(parts, split_vector(role_words, lane_count), strict=True):
            left = _emit_load_rows(planes, left_slot, part)
            right = _emit_load_rows(planes, right_slot, part)
            is_swapped = words.view(np.int32) < 0
            recipients.append([select(is_swapped, *pair) for pair in zip(right, left, strict=True)])
            dictators.append([select(is_swapped, *pair) for pair in zip(left, right, strict=True)])
            if not changes_dictators:  # An early store frees their registers.
                _emit_store_rows(planes, right_slot, part, dictators[-1])
        players = _concatenate_records(recipients), _concatenate_records(dictators)
        active_mask = partial(self._emit_active_mask, left_slot, rows)
        records = self.games.emit_games(replicate, step, emit_load_lanes, players, active_mask)
        slots = [left_slot, right_slot] if changes_dictators else [left_slot]
        for slot, record in zip(slots, records, strict=False):
            fields = [split_vector(field, lane_count) for field in record]
            for index, part in enumerate(parts):
                _emit_store_rows(planes, slot, part, [field[index] for field in fields])

    def _emit_active_mask(self, tile_start: Value, rows: Sequence[int]) -> Value:
        row = to_value(rows, np.int64) + tile_start
        return (row >= self.games.population.agent_count & 1) & (row < self.buffers.row_count)


def _emit_exchange(plane: Plane, first_slot: Value, second_slot: Index) -> None:
    """Swap two slots of a plane, as words of up to 64 bits."""
    byte_count = plane.width * plane.values.dtype.itemsize
    words, count = plane.values.view(f"u{min(byte_count, 8)}"), math.ceil(byte_count / 8)
    lane_count = count if count > 1 else None
    first, second = first_slot * count, second_slot * count
    words[first], words[second] = words.load(second, lane_count), words.load(first, lane_count)


def _concatenate_records(records: Sequence[Record]) -> Record:
    return [concatenate(parts) for parts in zip(*records, strict=True)]


def _emit_load_rows(planes: Sequence[Plane], first_slot: Value, rows: Sequence[int]) -> Record:
    """The records in `rows` after `first_slot`, which form two runs of consecutive rows."""
    ordered, run_length, record = sorted(rows), len(rows) // 2, []
    for plane in planes:
        first, second = (
            plane.load_slots(first_slot + row, run_length) for row in ordered[::run_length]
        )
        for field in range(plane.width):
            lanes = [plane.width * ordered.index(row) + field for row in rows]
            record.append(shuffle(first, second, lanes))
    return record


def _emit_store_rows(
    planes: Sequence[Plane], first_slot: Value, rows: Sequence[int], record: Record
) -> None:
    """The inverse of `_emit_load_rows`."""
    for index, plane in enumerate(planes):
        for run in itertools.batched(sorted(rows), len(rows) // 2, strict=True):
            fields = record[2 * index : 2 * index + 2]
            plane.store_slots(first_slot + run[0], fields, [rows.index(row) for row in run])
