"""A step on a network: a greedy matching, random roles in each pair, and the games.

An agent stays in the slot whose index is her node.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from altruism.simulation.kernel.games import GameEmitter
from altruism.simulation.kernel.greedy_matching import (
    GreedyBuffers,
    GreedyMatchingEmitter,
    allocate_greedy_buffers,
    allocate_padded_array,
    choose_scan_width,
)
from altruism.simulation.kernel.population import PADDING_SLOT_COUNT, Plane, Record, SlotRun
from altruism.simulation.kernel.rng import BLOCK_SIZE, emit_fill_words
from altruism.simulation.llvm.emitter import (
    Pointer,
    Value,
    broadcast,
    concatenate,
    emit_range,
    select,
    shuffle,
    to_value,
)
from altruism.simulation.llvm.jit import get_lane_count
from altruism.simulation.networks import Adjacency


class NetworkBuffers[Buffer, Integer](NamedTuple):
    greedy: GreedyBuffers[Buffer, Integer]
    game_counts: Buffer  # (replicates,)
    # Scratch space for a step.
    recipients: Buffer
    dictators: Buffer
    role_words: Buffer


class NetworkMatching:
    """The slots and buffers of a batch of replicates, each on its own graph."""

    def __init__(self, graphs: Sequence[Adjacency]) -> None:
        agent_count = len(graphs[0].degrees)
        self.slot_runs = SlotRun(0, agent_count, slice(None)), SlotRun(0, 0, slice(0))
        self.slot_count = agent_count + PADDING_SLOT_COUNT
        self.draw_length = (agent_count // (2 * BLOCK_SIZE) + 1) * BLOCK_SIZE
        self.lockstep_count = 1
        self.scan_width = choose_scan_width(graphs)
        self.buffers = NetworkBuffers(
            allocate_greedy_buffers(graphs),
            np.zeros(len(graphs), np.int64),
            *(allocate_padded_array(agent_count // 2) for _ in range(3)),
        )
        self.code_key: Hashable = (self.scan_width, self.buffers.greedy.neighbors.dtype)

    def replace_graphs(self, graphs: Sequence[Adjacency]) -> None:
        """The scan width stays, since it changes no value and another would be compiled."""
        self.buffers = self.buffers._replace(greedy=allocate_greedy_buffers(graphs))

    def create_emitter(
        self, games: GameEmitter, buffers: NetworkBuffers[Pointer, Value]
    ) -> NetworkEmitter:
        return NetworkEmitter(games, buffers, self.scan_width)


class NetworkEmitter:
    def __init__(
        self, games: GameEmitter, buffers: NetworkBuffers[Pointer, Value], scan_width: int
    ) -> None:
        self.games, self.buffers, self.scan_width = games, buffers, scan_width

    def emit_start(self, replicate: Value) -> None:
        """This matching carries no state from one step to the next."""

    def emit_step(self, emit_replicates: Callable[[], Iterator[Value]], step: Value) -> None:
        """Play one step of each replicate that `emit_replicates` loops over."""
        buffers, population = self.buffers, self.games.population
        for replicate in emit_replicates():
            rng_state = population.rng_states.get_row(replicate)
            pair_count = GreedyMatchingEmitter(
                buffers.greedy, self.scan_width, population.agent_count, replicate, rng_state
            ).emit_pairs((buffers.recipients, buffers.dictators))
            self._emit_assign_roles(rng_state, pair_count)
            self.games.emit_draws(partial(iter, [replicate]), pair_count)
            self._emit_games(replicate, pair_count, step)
            buffers.game_counts[replicate] += pair_count

    def _emit_assign_roles(self, rng_state: Pointer, pair_count: Value) -> None:
        """Swap the two members of each pair with probability 1/2, and pad the last vector."""
        buffers, lane_count = self.buffers, get_lane_count()
        # The sign of a random byte decides a swap, so a word serves four pairs.
        emit_fill_words(rng_state, buffers.role_words, (pair_count + 3) >> 2)
        for index in emit_range(0, pair_count, lane_count):
            role_bytes = buffers.role_words.view(np.int8).load(index, lane_count)
            is_swapped = role_bytes.astype(np.int32) < 0
            first = buffers.recipients.load(index, lane_count)
            second = buffers.dictators.load(index, lane_count)
            # A select would become a masked store, which is slow on AMD processors.
            difference = select(is_swapped, first ^ second, 0)
            buffers.recipients[index] = first ^ difference
            buffers.dictators[index] = second ^ difference
        padding_nodes = broadcast(self.games.population.agent_count.astype(np.uint32), lane_count)
        buffers.recipients[pair_count] = buffers.dictators[pair_count] = padding_nodes

    def _emit_games(self, replicate: Value, pair_count: Value, step: Value) -> None:
        buffers, layout, lane_count = self.buffers, self.games.layout, get_lane_count()
        planes = layout.get_planes(self.games.population, replicate)
        for index in emit_range(0, pair_count, lane_count):
            slots = buffers.recipients + index, buffers.dictators + index
            players = _emit_gather(planes, slots[0]), _emit_gather(planes, slots[1])
            active_mask = partial(_emit_active_mask, pair_count - index)
            load_draws = partial(Pointer.load, index=index, lane_count=lane_count)
            records = self.games.emit_games(replicate, step, load_draws, players, active_mask)
            for role_slots, record, fields in zip(
                slots, records, self.games.changed_fields, strict=True
            ):
                changed_planes = sorted({layout.fields.index(name) // 2 for name in fields})
                for lane in range(lane_count):
                    slot = role_slots[lane].astype(np.int64)
                    for k in changed_planes:
                        planes[k].store_slots(slot, record[2 * k : 2 * k + 2], [lane])


def _emit_active_mask(remaining_count: Value) -> Value:
    return to_value(range(get_lane_count()), np.int64) < remaining_count


def _emit_gather(planes: Sequence[Plane], slots: Pointer) -> Record:
    """The records of a vector's worth of slots."""
    lane_count, record = get_lane_count(), []
    indices = [slots[lane].astype(np.int64) for lane in range(lane_count)]
    for plane in planes:
        values, width = concatenate([plane.load_slots(index, 1) for index in indices]), plane.width
        record += [
            shuffle(values, values, range(field, width * lane_count, width))
            for field in range(width)
        ]
    return record
