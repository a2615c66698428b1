"""Numeric functions of vectors, and subsets of up to 64 items as the bits of an int64."""

from collections.abc import Sequence

import numpy as np

from altruism.simulation.llvm.emitter import (
    Pointer,
    Value,
    call_intrinsic,
    define_constant_array,
    permute_lanes,
    select,
    to_value,
)

MASK_BIT_COUNT = 64
GROUP_SIZE = 8  # the lanes of a vector that `emit_compress` accepts: one for each bit of a byte

# Row b lists the positions of the set bits of the byte b, then those of its clear bits.
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_BIT_POSITIONS = np.argsort(1 - _BITS, kind="stable").astype(np.uint8)


def emit_polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's method, with the coefficient of the highest power first."""
    result = call_intrinsic("fma", x, coefficients[0], coefficients[1])
    for coefficient in coefficients[2:]:
        result = call_intrinsic("fma", result, x, coefficient)
    return result


def emit_count_bits(mask: Value) -> Value:
    return call_intrinsic("ctpop", mask)


def emit_find_lowest_bit(mask: Value) -> Value:
    """The position of the lowest set bit, or 64 if `mask` is 0."""
    return emit_count_bits(~mask & (mask - 1))


def emit_keep_low_bits(mask: Value, count: Value) -> Value:
    """The lowest `count` bits of `mask`, for a count from 0 to 63."""
    return mask & ~(to_value(-1, np.int64) << count)


def emit_full_mask(count: Value) -> Value:
    """A mask of `count` set bits, for a count from 0 to 64."""
    all_bits = to_value(-1, np.int64)
    return select(count < MASK_BIT_COUNT, emit_keep_low_bits(all_bits, count), all_bits)


def emit_find_ranked_bit(mask: Value, rank: Value, bit_count: int) -> Value:
    """The position of the set bit that has `rank` set bits below it.

    `mask` has at most `bit_count` bits. If it is 0, the result is some position below `bit_count`.
    """
    byte_index = to_value(0, np.int64)
    for width in range(8, bit_count, 8):
        byte_index += (rank >= emit_count_bits(mask & (1 << width) - 1)).astype(np.int64)
    shift = 8 * byte_index
    rank -= emit_count_bits(emit_keep_low_bits(mask, shift))
    return shift + _get_bit_positions(mask >> shift & 0xFF)[rank].astype(np.int64)


def emit_compress(vector: Value, mask: Value) -> Value:
    """Move the lanes that are in `mask` to the front of `vector`, in order."""
    return permute_lanes(vector, _get_bit_positions(mask).load(0, GROUP_SIZE).astype(np.int32))


def _get_bit_positions(byte: Value) -> Pointer:
    return define_constant_array("bit_positions", _BIT_POSITIONS) + 8 * byte
