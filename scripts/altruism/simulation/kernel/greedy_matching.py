"""A random greedy matching of a graph.

Agents are visited in random order, and an unmatched visitor picks uniformly among her unmatched
neighbours. Done one agent at a time, each choice would wait for the one before. So a chunk of
visitors first propose partners independently, among the agents that were unmatched before the
chunk: each guesses a few neighbours, and scans all of them only if those are matched. The
proposals are then accepted in order, and a visitor whose proposed partner has been taken draws
again among those who are left. This is rejection sampling, so the choice is still uniform.

The chunk size and the numbers of guesses decide which random words a step uses. Changing one
changes the values of a seed, though not their distribution. The scan width changes no value.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from altruism.arrays import Array
from altruism.simulation.kernel.rng import (
    BLOCK_SIZE,
    WordPool,
    emit_scale_word,
    emit_scale_words,
    emit_word_vectors,
)
from altruism.simulation.llvm.emitter import (
    Pointer,
    Value,
    Variable,
    allocate_local,
    broadcast,
    emit_if,
    emit_range,
    emit_while,
    minimum,
    pack_bits,
    select,
    to_value,
)
from altruism.simulation.llvm.jit import allocate_aligned, get_lane_count
from altruism.simulation.llvm.vector_math import (
    GROUP_SIZE,
    MASK_BIT_COUNT,
    emit_compress,
    emit_count_bits,
    emit_find_lowest_bit,
    emit_find_ranked_bit,
    emit_full_mask,
    emit_keep_low_bits,
)
from altruism.simulation.networks import Adjacency

# The flag of an unmatched agent. Its byte k is 2ᵏ, so a load gives a mask's bit k without a shift.
_UNMATCHED = 0x08040201
_FLAG_BYTE_COUNT = 4
_CHUNK_SIZE_UNIT = 2 * GROUP_SIZE
_SCAN_WIDTHS = (4, 8, 12, 16, 20, 24, 32)
_WIDE_SCAN_COST = 60  # the time of a scan beyond the width, in units of scanning one neighbour
_GUESSES_PER_RETRY = 2
_DEGREE_PER_RETRY = 9  # A scan costs more at a higher mean degree, so more retries precede it.
_MAX_RETRY_COUNT = 6
_MAX_HUB_GUESS_COUNT = 64
_UNROLL_COUNT = 4  # More would run out of registers.


class GreedyBuffers[Buffer, Integer](NamedTuple):
    """Node N, for N agents, is padding. It has no neighbours and is never unmatched."""

    edge_ranges: Buffer  # (replicates, N + 1, 2): a node's first index into `neighbors`; its degree
    neighbors: Buffer
    retry_counts: Buffer  # (replicates,): the rounds of guesses that follow a failed first guess
    chunk_size: Integer
    # Scratch space for a step.
    flags: Buffer  # _UNMATCHED or 0
    words: Buffer  # the indices of the shuffle, then the candidates of a wide scan
    order: Buffer


class Edges(NamedTuple):
    first_index: Value  # into `neighbors`
    degree: Value


def allocate_padded_array(length: int) -> Array:
    """A uint32 array with enough padding for a chunk or a block that starts at its end."""
    return allocate_aligned((length + MASK_BIT_COUNT + BLOCK_SIZE,), np.uint32)


def allocate_greedy_buffers(graphs: Sequence[Adjacency]) -> GreedyBuffers[Array, int]:
    agent_count = len(graphs[0].degrees)
    node_dtype = np.uint16 if agent_count < 2**16 else np.uint32  # Small rows stay in the cache.
    # A node without neighbours guesses the first padding, and a scan may run into the last.
    padding = np.full(max(_SCAN_WIDTHS), agent_count, node_dtype)
    edge_ranges, start = np.zeros((len(graphs), agent_count + 1, 2), np.uint32), len(padding)
    for ranges, graph in zip(edge_ranges, graphs, strict=True):
        ranges[:-1, 0] = np.where(graph.degrees > 0, start + graph.offsets[:-1], 0)
        ranges[:-1, 1] = graph.degrees
        start += len(graph.neighbors)
    mean_degrees = np.array([len(graph.neighbors) for graph in graphs]) / agent_count
    retry_counts = np.rint(mean_degrees / _DEGREE_PER_RETRY).astype(np.int64)
    # Larger chunks have less overhead, and more proposals that conflict.
    chunk_size = _CHUNK_SIZE_UNIT * max(round(2 * math.sqrt(agent_count) / _CHUNK_SIZE_UNIT), 1)
    return GreedyBuffers(
        edge_ranges=edge_ranges,
        neighbors=np.concatenate(
            [padding, *(graph.neighbors for graph in graphs), padding], dtype=node_dtype
        ),
        retry_counts=np.minimum(retry_counts, _MAX_RETRY_COUNT),
        chunk_size=min(chunk_size, MASK_BIT_COUNT),
        **{name: allocate_padded_array(agent_count) for name in ("flags", "words", "order")},
    )


def choose_scan_width(graphs: Sequence[Adjacency]) -> int:
    """The number of neighbours that a scan reads without a branch."""
    degrees, widths = np.concatenate([graph.degrees for graph in graphs]), np.array(_SCAN_WIDTHS)
    wide_counts = len(degrees) - np.bincount(degrees, minlength=widths[-1] + 1).cumsum()[widths]
    return int(widths[np.argmin(widths * len(degrees) + _WIDE_SCAN_COST * wide_counts)])


class GreedyMatchingEmitter:
    """Emits the matching of one replicate in one step."""

    def __init__(
        self,
        buffers: GreedyBuffers[Pointer, Value],
        scan_width: int,
        agent_count: Value,
        replicate: Value,
        rng_state: Pointer,
    ) -> None:
        self.buffers, self.scan_width, self.agent_count = buffers, scan_width, agent_count
        self.edge_ranges, self.rng_state = buffers.edge_ranges.get_row(replicate), rng_state
        self.retry_count = buffers.retry_counts[replicate]
        self.padding_nodes = broadcast(agent_count.astype(np.uint32), GROUP_SIZE)
        # A hub draws while the words of a chunk are in use, so she needs a pool of her own.
        self.pool, self.hub_pool = WordPool(rng_state), WordPool(rng_state)
        # For each visitor of the chunk. One without an unmatched neighbour is her own partner.
        self.visitors, self.partners, self.visitor_flags = (
            allocate_local(MASK_BIT_COUNT + 2 * GROUP_SIZE, np.uint32) for _ in range(3)
        )
        self.visitors[MASK_BIT_COUNT] = self.padding_nodes  # `_emit_visitors` reads this far.

    def emit_pairs(self, members: tuple[Pointer, Pointer]) -> Value:
        """Store the members of each pair in two arrays, and return the number of pairs."""
        pair_count, visitor_count = Variable(0), Variable(0)
        self._emit_reset()
        self._emit_shuffle()
        # Visitors are taken in whole groups, and the rest join the next chunk. The last chunk takes
        # them all, so it has fewer visits of its own.
        stop, chunk_size = self.agent_count + (GROUP_SIZE - 1), self.buffers.chunk_size
        for first_visit in emit_range(0, stop, chunk_size):
            self._emit_append_visitors(first_visit, visitor_count)
            padding_count = select(first_visit + chunk_size >= stop, GROUP_SIZE - 1, 0)
            count = (visitor_count.value + padding_count) & -GROUP_SIZE
            self._emit_proposals(first_visit, count)
            self._emit_accept(count)
            self._emit_append_pairs(count, members, pair_count)
            self.visitors[0] = self.visitors.load(count, GROUP_SIZE)
            visitor_count.value -= count
        return pair_count.value

    def _emit_reset(self) -> None:
        for index in emit_range(0, self.agent_count, BLOCK_SIZE):
            self.buffers.flags[index] = to_value([_UNMATCHED] * BLOCK_SIZE, np.uint32)
        self.buffers.flags[self.agent_count] = 0

    def _emit_shuffle(self) -> None:
        """Fill `order` with a uniform permutation, by the inside-out Fisher–Yates shuffle."""
        words, order = self.buffers.words, self.buffers.order
        lane_count = get_lane_count()
        bounds = Variable(to_value(range(1, lane_count + 1), np.uint32))
        for index, vector in emit_word_vectors(self.rng_state, words, self.agent_count):
            words[index] = emit_scale_words(vector, bounds.value)
            bounds.value += lane_count
        # The rest of the last group swaps padding with itself.
        words[self.agent_count] = self.padding_nodes + to_value(range(GROUP_SIZE), np.uint32)
        for start in emit_range(0, self.agent_count, _UNROLL_COUNT):
            indices = [words[start + offset] for offset in range(_UNROLL_COUNT)]
            for offset, chosen in enumerate(indices):
                order[start + offset] = order[chosen]
                order[chosen] = (start + offset).astype(np.uint32)
        for offset in range(0, MASK_BIT_COUNT + GROUP_SIZE, GROUP_SIZE):
            order[self.agent_count + offset] = self.padding_nodes

    def _emit_unmatched_mask(self, agents: Sequence[Value]) -> Value:
        """A mask whose bit k is set if agents[k] is unmatched."""
        mask = to_value(0, np.int64)
        for start in reversed(range(0, len(agents), _FLAG_BYTE_COUNT)):
            bits = to_value(0, np.uint8)
            for k, agent in enumerate(agents[start : start + _FLAG_BYTE_COUNT]):
                bits |= (self.buffers.flags + agent).view(np.uint8)[k]
            mask = mask << _FLAG_BYTE_COUNT | bits.astype(np.int64)
        return mask

    def _emit_append_visitors(self, first_visit: Value, visitor_count: Variable) -> None:
        """Append the agents of a chunk of visits who are unmatched, then a group of padding."""
        agents = self.buffers.order + first_visit
        for start in emit_range(0, self.buffers.chunk_size, _CHUNK_SIZE_UNIT):
            groups = [agents + (start + k) for k in range(0, _CHUNK_SIZE_UNIT, GROUP_SIZE)]
            masks = [self._emit_unmatched_mask(_emit_load_nodes(g, GROUP_SIZE)) for g in groups]
            for group, mask in zip(groups, masks, strict=True):
                self.visitors[visitor_count.value] = emit_compress(group.load(0, GROUP_SIZE), mask)
                visitor_count.value += emit_count_bits(mask)
        self.visitors[visitor_count.value] = self.padding_nodes

    def _emit_load_edges(self, agent: Value) -> Edges:
        edge_range = self.edge_ranges + 2 * agent.astype(np.int64)
        return Edges(edge_range[0], edge_range[1].astype(np.int64))

    def _emit_guess(self, edges: Edges, word: Value) -> Value:
        """A uniformly chosen neighbour, matched or not."""
        index = edges.first_index + emit_scale_word(word, edges.degree).astype(np.uint32)
        return self.buffers.neighbors[index].astype(np.uint32)

    def _emit_visitors(self, mask: Value) -> Iterator[tuple[Value, Value, Edges]]:
        """Loop over the visitors in `mask`, and yield each one's rank, index and edges.

        Each iteration loads the next visitor's edges, so that her neighbours need not wait.
        """

        def load_next_visitor(bits: Value) -> tuple[Value, ...]:
            index = emit_find_lowest_bit(bits)
            return index, *self._emit_load_edges(self.visitors[index])

        remaining, rank = Variable(mask), Variable(0)
        upcoming = [*map(Variable, load_next_visitor(mask))]
        with emit_while(lambda: remaining.value != 0):
            index, *edges = [variable.value for variable in upcoming]
            remaining.value &= remaining.value - 1
            for variable, value in zip(upcoming, load_next_visitor(remaining.value), strict=True):
                variable.value = value
            yield rank.value, index, Edges(*edges)
            rank.value += 1

    def _emit_proposals(self, first_visit: Value, count: Value) -> None:
        """For each of `count` visitors, choose one of her unmatched neighbours."""
        pending = Variable(emit_full_mask(count))
        # In the last third of the visits, too few agents are unmatched for a guess to save time.
        with emit_if(3 * first_visit < 2 * self.agent_count):
            pending.value ^= self._emit_first_guesses(count)
            for _ in emit_range(0, self.retry_count):
                pending.value ^= self._emit_retry(pending.value)
        words = self.pool.emit_take_words(emit_count_bits(pending.value))
        for rank, index, edges in self._emit_visitors(pending.value):
            self.partners[index] = self._emit_scan(self.visitors[index], edges, words[rank])

    def _emit_first_guesses(self, count: Value) -> Value:
        """Propose a guess for each visitor. Return the mask of those whose guess is unmatched."""
        words, success_mask = self.pool.emit_take_words(count), Variable(0)
        for start in emit_range(0, count, _UNROLL_COUNT):
            guesses = [
                self._emit_guess(self._emit_load_edges(self.visitors[start + k]), words[start + k])
                for k in range(_UNROLL_COUNT)
            ]
            for k, guess in enumerate(guesses):
                self.partners[start + k] = guess
            success_mask.value |= self._emit_unmatched_mask(guesses) << start
        return success_mask.value

    def _emit_retry(self, pending_mask: Value) -> Value:
        """As `_emit_first_guesses`, with several guesses for each visitor in `pending_mask`."""
        words = self.pool.emit_take_words(_GUESSES_PER_RETRY * emit_count_bits(pending_mask))
        success_mask = Variable(0)
        for rank, index, edges in self._emit_visitors(pending_mask):
            own_words = words + _GUESSES_PER_RETRY * rank
            partner = self._emit_guess(edges, own_words[0])
            has_succeeded = self._emit_unmatched_mask([partner])
            for k in range(1, _GUESSES_PER_RETRY):
                guess = self._emit_guess(edges, own_words[k])
                is_unmatched = self._emit_unmatched_mask([guess])
                partner = select(is_unmatched != 0, guess, partner)
                has_succeeded |= is_unmatched
            self.partners[index] = partner
            success_mask.value |= has_succeeded << index
        return success_mask.value

    def _emit_accept(self, count: Value) -> None:
        """Match each visitor who is still unmatched, in order."""
        flags = self.buffers.flags
        for index in emit_range(0, count):
            visitor, partner = self.visitors[index], Variable(self.partners[index])
            visitor_flag, partner_flag = flags[visitor], Variable(flags[partner.value])
            is_partner_taken = visitor_flag > partner_flag.value
            with emit_if(is_partner_taken, is_likely=False):
                edges, word = self._emit_load_edges(visitor), self.pool.emit_take_words(1)[0]
                self.partners[index] = partner.value = self._emit_scan(visitor, edges, word)
                partner_flag.value = visitor_flag
            # If the visitor has been matched since the proposals, her partner's flag is unchanged.
            flags[partner.value] = partner_flag.value - visitor_flag
            # A visitor who stays alone has no unmatched neighbour, so nobody can choose her later.
            flags[visitor] = 0
            self.visitor_flags[index] = visitor_flag

    def _emit_append_pairs(
        self, count: Value, members: tuple[Pointer, Pointer], pair_count: Variable
    ) -> None:
        """Append each visitor who was unmatched at her visit and found a partner."""
        for index in emit_range(0, count, GROUP_SIZE):
            visitors = self.visitors.load(index, GROUP_SIZE)
            partners = self.partners.load(index, GROUP_SIZE)
            was_unmatched = self.visitor_flags.load(index, GROUP_SIZE) != 0
            pair_mask = pack_bits(was_unmatched & (visitors != partners))
            for array, agents in zip(members, (visitors, partners), strict=True):
                array[pair_count.value] = emit_compress(agents, pair_mask)
            pair_count.value += emit_count_bits(pair_mask)

    def _emit_scan(self, visitor: Value, edges: Edges, word: Value) -> Value:
        """A uniformly chosen unmatched neighbour, or the visitor herself if she has none."""
        neighbors = self.buffers.neighbors + edges.first_index
        # The entries beyond her degree belong to other nodes.
        mask = self._emit_unmatched_mask(_emit_load_nodes(neighbors, self.scan_width))
        mask = emit_keep_low_bits(mask, edges.degree & (MASK_BIT_COUNT - 1))
        rank = emit_scale_word(word, emit_count_bits(mask))
        neighbor = neighbors[emit_find_ranked_bit(mask, rank, self.scan_width)].astype(np.uint32)
        partner = Variable(select(mask != 0, neighbor, visitor))
        with emit_if(edges.degree > self.scan_width, is_likely=False):
            partner.value = self._emit_wide_scan(visitor, edges, word)
        return partner.value

    def _emit_wide_scan(self, visitor: Value, edges: Edges, word: Value) -> Value:
        """As `_emit_scan`, for any degree. Up to the largest scan width, both choose alike."""
        candidates, candidate_count = self.buffers.words, Variable(0)
        # For a hub, some more guesses usually find an unmatched neighbour, which saves the scan.
        guess_count = minimum((edges.degree - max(_SCAN_WIDTHS)) >> 3, _MAX_HUB_GUESS_COUNT)
        for _ in emit_range(0, guess_count, stop_flag=candidate_count):
            candidates[0] = guess = self._emit_guess(edges, self.hub_pool.emit_take_words(1)[0])
            candidate_count.value = self._emit_unmatched_mask([guess])
        neighbors = self.buffers.neighbors + edges.first_index
        for index in emit_range(0, select(candidate_count.value == 0, edges.degree, 0)):
            candidates[candidate_count.value] = neighbor = neighbors[index].astype(np.uint32)
            candidate_count.value += self._emit_unmatched_mask([neighbor])
        candidates[candidate_count.value] = visitor
        return candidates[emit_scale_word(word, candidate_count.value)]


def _emit_load_nodes(nodes: Pointer, count: int) -> list[Value]:
    """An even number of consecutive nodes. They are read in pairs, since loads limit a scan."""
    pairs = [nodes.view(f"u{2 * nodes.dtype.itemsize}")[index] for index in range(count // 2)]
    bit_count = 8 * nodes.dtype.itemsize
    return [node for pair in pairs for node in (pair & (1 << bit_count) - 1, pair >> bit_count)]
