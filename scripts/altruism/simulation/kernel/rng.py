"""Random numbers, in blocks of 32 words from 16 parallel SFC64 generators."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from altruism.arrays import Array
from altruism.simulation.llvm.emitter import (
    Index,
    Pointer,
    Value,
    Variable,
    allocate_local,
    broadcast,
    call_intrinsic,
    concatenate,
    emit_if,
    emit_range,
    emit_while,
    shuffle,
    split_vector,
)
from altruism.simulation.llvm.jit import allocate_aligned, call_compiled, get_lane_count
from altruism.simulation.llvm.vector_math import emit_polynomial

BLOCK_SIZE = 32  # 32-bit words
GENERATOR_COUNT = BLOCK_SIZE // 2
# SFC64's a, b and c for each generator, then the counter that they share, padded to a cache line.
COUNTER_INDEX = 3 * GENERATOR_COUNT
STATE_LENGTH = COUNTER_INDEX + 8
_POOL_REFILL_COUNT = 8 * BLOCK_SIZE

# Chebyshev interpolants, highest power first: -2 log(1 + x) / x for 1 + x within a factor √2 of
# one, and sin(πx/2) / x and cos(πx/2) in powers of x² for x within [-1, 1].
_LOG_COEFFICIENTS = (
    0.197907015,
    -0.322524958,
    0.345564121,
    -0.398266958,
    0.499378139,
    -0.66669212,
    1.0000075,
    -1.99999994,
)
_SINE_COEFFICIENTS = (0.000151671704, -0.00467414384, 0.0796899183, -0.64596376, 1.57079632)
_COSINE_COEFFICIENTS = (0.000858134467, -0.0208105152, 0.253650674, -1.2336982, 0.999999953)
_SQRT_HALF_BITS = 0x3F3504F3  # float32(√½)
_MINUS_TWO_LOG_TWO = -1.3862943611198906


def create_rng_states(seed_words: Array) -> Array:
    """The generators of each replicate, from COUNTER_INDEX words in each row of `seed_words`."""
    states = allocate_aligned((len(seed_words), STATE_LENGTH), np.uint64)
    states[:, :COUNTER_INDEX] = seed_words
    states[:, COUNTER_INDEX] = 1
    return states


def draw_values(rng_states: Array, count: int, distribution: Literal["normal", "uniform"]) -> Array:
    """Advance each row of generators, and return rows of `count` draws followed by padding."""

    def emit_body(states: Pointer, draws: Pointer, row_count: Value, length: Value) -> None:
        for row in emit_range(0, row_count):
            emit_fill_draws(states.get_row(row), draws.get_row(row), length, distribution)

    draws = np.empty((len(rng_states), count + BLOCK_SIZE), np.float32)
    call_compiled(emit_body, distribution, rng_states, draws, len(rng_states), count)
    return draws


def _emit_generate_blocks(state: Pointer, count: Index) -> Iterator[tuple[Value, list[Value]]]:
    """Loop over the blocks that cover `count` words, and yield each one's index and vectors."""
    width = get_lane_count() // 2
    registers = {
        index: Variable(state.load(index, width)) for index in range(0, COUNTER_INDEX, width)
    }
    counter = Variable(broadcast(state[COUNTER_INDEX], width))
    for block_start in emit_range(0, count, BLOCK_SIZE):
        vectors = []
        for offset in range(0, GENERATOR_COUNT, width):
            a, b, c = (registers[offset + k * GENERATOR_COUNT] for k in range(3))
            output = a.value + counter.value + b.value
            a.value = b.value ^ (b.value >> 11)
            b.value = c.value + (c.value << 3)
            c.value = call_intrinsic("fshl", c.value, c.value, 24) + output
            vectors.append(output.view(np.uint32))
        counter.value += 1
        yield block_start, vectors
    for index, register in registers.items():
        state[index] = register.value
    state[COUNTER_INDEX] = counter.value.get_lane(0)


def emit_fill_words(state: Pointer, words: Pointer, count: Index) -> None:
    """Fill the blocks that cover words[:count] with random uint32 values."""
    for block_start, vectors in _emit_generate_blocks(state, count):
        words[block_start] = concatenate(vectors)


class WordPool:
    """Random words on the stack, for code that needs a few at a time. It starts empty."""

    def __init__(self, state: Pointer) -> None:
        self._state, self._count = state, Variable(0)
        self._words = allocate_local(2 * _POOL_REFILL_COUNT, np.uint32)

    def emit_take_words(self, count: Index) -> Pointer:
        """The address of `count` unused words, at most 256. The next call may overwrite them."""
        with emit_if(self._count.value < count, is_likely=False):
            emit_fill_words(self._state, self._words + self._count.value, _POOL_REFILL_COUNT)
            self._count.value += _POOL_REFILL_COUNT
        self._count.value -= count
        return self._words + self._count.value


def emit_word_vectors(
    state: Pointer, words: Pointer, count: Index
) -> Iterator[tuple[Value, Value]]:
    """Fill `words` as `emit_fill_words` does, and loop over each vector with its index."""
    lane_count = get_lane_count()
    offsets = range(0, BLOCK_SIZE, lane_count)
    if lane_count == 16:  # Only AVX-512 has enough registers for the generators and a loop's body.
        for block_start, vectors in _emit_generate_blocks(state, count):
            words[block_start] = concatenate(vectors)
            for offset, vector in zip(offsets, vectors, strict=True):
                yield block_start + offset, vector
    else:
        emit_fill_words(state, words, count)
        for block_start in emit_range(0, count, BLOCK_SIZE):
            for offset in offsets:
                yield block_start + offset, words.load(block_start + offset, lane_count)


def emit_multiply_words(words: Value, bound: Value) -> tuple[Value, Value]:
    """The 64-bit products of two uint32 vectors: those of the even lanes, and of the odd lanes."""
    first, second = words.view(np.uint64), bound.view(np.uint64)
    return (first & 0xFFFFFFFF) * (second & 0xFFFFFFFF), (first >> 32) * (second >> 32)


def emit_high_halves(even_products: Value, odd_products: Value) -> Value:
    even, odd = even_products.view(np.uint32), odd_products.view(np.uint32)
    lane_count = even.lane_count or 1
    return shuffle(even, odd, [lane_count + k if k % 2 else k + 1 for k in range(lane_count)])


def emit_scale_words(words: Value, bound: Value) -> Value:
    """Scale random words to integers below `bound`, with a relative bias below bound / 2³²."""
    return emit_high_halves(*emit_multiply_words(words, bound))


def emit_scale_word(word: Value, bound: Value) -> Value:
    """As `emit_scale_words`, for one word and an int64 bound below 2³¹. A bound of 0 gives 0."""
    return (word.astype(np.uint64) * bound.astype(np.uint64) >> 32).astype(np.int64)


def _emit_box_muller(radius_words: Value, angle_words: Value) -> tuple[Value, Value]:
    """Two vectors of standard normals, which reach ±6.66.

    Polynomials replace the C library's log and sine, which are scalar and differ between systems.
    """
    bits = (radius_words | 1).astype(np.float32).view(np.int32) - (_SQRT_HALF_BITS + (32 << 23))
    fraction = ((bits & 0x7FFFFF) + _SQRT_HALF_BITS).view(np.float32) - 1
    exponent_term = (bits >> 23).astype(np.float32) * _MINUS_TWO_LOG_TWO
    log_factor = emit_polynomial(fraction, _LOG_COEFFICIENTS)
    radius = call_intrinsic("sqrt", call_intrinsic("fma", log_factor, fraction, exponent_term))
    # The angle covers half a turn. Its lowest bit sets the radius's sign, for the other half.
    radius = (radius.view(np.uint32) ^ (angle_words << 31)).view(np.float32)
    angle = angle_words.view(np.int32).astype(np.float32) * 2.0**-31
    square = angle * angle
    return (
        radius * angle * emit_polynomial(square, _SINE_COEFFICIENTS),
        radius * emit_polynomial(square, _COSINE_COEFFICIENTS),
    )


def emit_fill_draws(state: Pointer, draws: Pointer, count: Index, distribution: str) -> None:
    """Fill the blocks that cover draws[:count] with "normal" or "uniform" float32 values."""
    emit_fill_words(state, draws.view(np.uint32), count)
    emit_convert_words(draws, count, distribution)


def emit_convert_words(draws: Pointer, count: Index, distribution: str) -> None:
    """Replace the random words in the blocks that cover draws[:count] with their draws."""

    def emit_blocks(start: Value, block_count: int) -> None:
        starts = [start + BLOCK_SIZE * block for block in range(block_count)]
        halves = [
            concatenate([words.load(index + offset, GENERATOR_COUNT) for index in starts])
            for offset in (0, GENERATOR_COUNT)
        ]
        values = (
            _emit_box_muller(*halves) if distribution == "normal" else map(_emit_uniform, halves)
        )
        for offset, half in zip((0, GENERATOR_COUNT), values, strict=True):
            for index, part in zip(starts, split_vector(half, GENERATOR_COUNT), strict=True):
                draws[index + offset] = part

    # A polynomial is one long chain of operations. Two blocks at once keep more of them in flight.
    words, start = draws.view(np.uint32), Variable(0)
    with emit_while(lambda: start.value + BLOCK_SIZE < count):
        emit_blocks(start.value, 2)
        start.value += 2 * BLOCK_SIZE
    with emit_if(start.value < count):
        emit_blocks(start.value, 1)


def _emit_uniform(words: Value) -> Value:
    """Uniform on (0, 1). The largest words round to 2³², so the scale is one ulp below 2⁻³²."""
    return (words | 1).astype(np.float32) * ((1 - 2.0**-24) * 2.0**-32)
