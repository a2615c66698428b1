"""Functions of the C library for vectors, with the bits that Python gets from that library.

A call takes longer than a game. So `exp`, `log` and `pow` are first estimated for all lanes, to
within 0.01 units in the last place (ULP). On Linux these three functions err by at most 0.52 ULP.
An estimate that is not near the middle of two doubles therefore rounds to the library's result,
and only the other lanes, about one in 16, need the call. This is Ziv's rounding test.
"""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from decimal import Context, Decimal, localcontext
from typing import NamedTuple

import numpy as np

from altruism.arrays import Array
from altruism.simulation.llvm.emitter import (
    Value,
    Variable,
    allocate_local,
    call_intrinsic,
    call_library,
    concatenate,
    define_constant_array,
    emit_if,
    emit_while,
    pack_bits,
    shuffle,
)
from altruism.simulation.llvm.vector_math import emit_find_lowest_bit, emit_polynomial

# glibc and musl state the bound of 0.52 ULP. On another system, every lane calls the library.
HAS_BOUNDED_ERROR = sys.platform == "linux"
_ROUNDING_MARGIN = 1 / 32  # ULP
_MAX_EXPONENT = 128  # of `exp` and `pow`, whose errors grow with it
_INDEX_BIT_COUNT, _MANTISSA_BIT_COUNT, _EXPONENT_BIAS = 8, 52, 1023
_TABLE_LENGTH, _INDEX_SHIFT = 1 << _INDEX_BIT_COUNT, _MANTISSA_BIT_COUNT - _INDEX_BIT_COUNT
_ROUNDING_OFFSET = 1.5 * 2.0**52  # Adding it leaves the nearest integer in a double's low bits.
# `log` scales its argument to [0.749, 1.498), where 1 is in the middle of a table row's interval.
_MIN_MANTISSA_BITS = 0x3FE8_0000_0000_0000 - (1 << _INDEX_SHIFT - 1)
_DECIMAL_CONTEXT = Context(prec=40)
_LOG_TWO = Decimal(2).ln(_DECIMAL_CONTEXT)

_emit_fma = functools.partial(call_intrinsic, "fma")


class Estimate(NamedTuple):
    """The number `rounded + remainder`, in the lanes where `is_valid` holds."""

    rounded: Value
    remainder: Value
    is_valid: Value


def emit_library_call(
    name: str, operands: Sequence[Value], is_needed: Value | None = None
) -> Value:
    """Apply a function of the C library to each lane, or to those in the mask `is_needed`.

    Other lanes are arbitrary. The name "square" stands for pow(x, 2), with both operands.
    """
    lane_count = operands[0].lane_count or 1
    results, *buffers = (allocate_local(lane_count, np.float64) for _ in range(len(operands) + 1))
    for buffer, operand in zip((results, *buffers), (operands[0], *operands), strict=True):
        buffer[0] = operand
    lanes = Variable((1 << lane_count) - 1 if is_needed is None else pack_bits(is_needed))
    if HAS_BOUNDED_ERROR and name in ESTIMATORS:
        with emit_if(lanes.value != 0):
            rounded, remainder, is_valid = ESTIMATORS[name](*operands)
            results[0] = rounded
            is_certain = rounded + remainder * (0.5 / (0.5 - _ROUNDING_MARGIN)) == rounded
            lanes.value &= ~pack_bits(is_valid & is_certain)
    with emit_while(lambda: lanes.value != 0):
        lane = emit_find_lowest_bit(lanes.value)
        arguments = [buffer[lane] for buffer in buffers]
        results[lane] = call_library("pow" if name == "square" else name, *arguments)
        lanes.value &= lanes.value - 1
    return results.load(0, lane_count)


def _emit_estimate_square(x: Value, _: Value) -> Estimate:
    product = x * x
    has_exact_remainder = (product > 2.0**-900) | (x == 0)
    return Estimate(product, _emit_fma(x, x, -product), has_exact_remainder)


def _emit_estimate_exp(x: Value, x_remainder: Value | float = 0.0) -> Estimate:
    """exp(x) = 2^(k / 256) exp(r), for the integer k that makes r smallest."""
    step, step_remainder = _split_decimal(_DECIMAL_CONTEXT.divide(_LOG_TWO, _TABLE_LENGTH))
    offset_k = _emit_fma(x, 1 / step, _ROUNDING_OFFSET)
    k, k_bits = offset_k - _ROUNDING_OFFSET, offset_k.view(np.uint64)
    r = _emit_fma(k, -step, x) + _emit_fma(k, -step_remainder, x_remainder)
    root, relative_remainder = _emit_load_rows(_build_exp_table, k_bits & _TABLE_LENGTH - 1)
    exponent_bits = k_bits >> _INDEX_BIT_COUNT << _MANTISSA_BIT_COUNT
    scale = (root.view(np.uint64) + exponent_bits).view(np.float64)
    series = emit_polynomial(r, [1 / math.factorial(power) for power in range(5, 1, -1)])
    excess = r + _emit_fma(r * r, series, relative_remainder)
    rounded = _emit_fma(scale, excess, scale)
    is_valid = call_intrinsic("fabs", x) < _MAX_EXPONENT
    return Estimate(rounded, _emit_fma(scale, excess, scale - rounded), is_valid)


def _emit_estimate_log(x: Value) -> Estimate:
    """log(2^k m) = k log(2) - log(c) + log(1 + r), with c near 1 / m, and r = m c - 1."""
    bits = x.view(np.uint64) + ((_EXPONENT_BIAS << _MANTISSA_BIT_COUNT) - _MIN_MANTISSA_BITS)
    offset_bits = int(np.float64(_ROUNDING_OFFSET).view(np.uint64)) - _EXPONENT_BIAS
    k = ((bits >> _MANTISSA_BIT_COUNT) + offset_bits).view(np.float64) - _ROUNDING_OFFSET
    mantissa = ((bits & (1 << _MANTISSA_BIT_COUNT) - 1) + _MIN_MANTISSA_BITS).view(np.float64)
    index = bits >> _INDEX_SHIFT & _TABLE_LENGTH - 1
    c, table_log, table_remainder, _ = _emit_load_rows(_build_log_table, index)
    log_two, log_two_remainder = _split_decimal(_LOG_TWO, unit=2.0**-42)
    r, whole = _emit_fma(mantissa, c, -1), _emit_fma(k, log_two, table_log)  # Both are exact.
    leading, remainder = _emit_add_exactly(whole, r)
    remainder += _emit_fma(k, log_two_remainder, table_remainder)
    series = emit_polynomial(r, [-((-1) ** power) / power for power in range(7, 1, -1)])
    is_normal = (x >= sys.float_info.min) & (x < math.inf)
    return Estimate(*_emit_add_exactly(leading, _emit_fma(r * r, series, remainder)), is_normal)


def _emit_estimate_pow(base: Value, exponent: Value) -> Estimate:
    log = _emit_estimate_log(base)
    product = exponent * log.rounded
    remainder = _emit_fma(exponent, log.remainder, _emit_fma(exponent, log.rounded, -product))
    power = _emit_estimate_exp(product, remainder)
    is_valid = log.is_valid & power.is_valid & (call_intrinsic("fabs", exponent) < _MAX_EXPONENT)
    return power._replace(is_valid=is_valid)


ESTIMATORS: dict[str, Callable[..., Estimate]] = {
    "square": _emit_estimate_square,
    "exp": _emit_estimate_exp,
    "log": _emit_estimate_log,
    "pow": _emit_estimate_pow,
}


def _emit_add_exactly(larger: Value, smaller: Value) -> tuple[Value, Value]:
    """The rounded sum, and what the rounding lost."""
    total = larger + smaller
    return total, larger - total + smaller


def _emit_load_rows(build_table: Callable[[], Array], indices: Value) -> list[Value]:
    """For each column of a table, the vector of its values in the rows `indices`."""
    table, lane_count = build_table(), indices.lane_count or 1
    pointer, width = define_constant_array(build_table.__name__, table), table.shape[1]
    starts = indices * width
    rows = concatenate([pointer.load(starts.get_lane(lane), width) for lane in range(lane_count)])
    return [shuffle(rows, rows, range(k, width * lane_count, width)) for k in range(width)]


def _split_decimal(value: Decimal, unit: float = 0) -> tuple[float, float]:
    """The nearest double, or the nearest multiple of `unit`, and the remainder."""
    leading = round(float(value) / unit) * unit if unit else float(value)
    return leading, float(_DECIMAL_CONTEXT.subtract(value, Decimal(leading)))


@functools.cache
def _build_exp_table() -> Array:
    """Row k holds 2^(k / 256), and the relative error of its rounding."""
    with localcontext(_DECIMAL_CONTEXT):
        roots = [_split_decimal((_LOG_TWO * k / _TABLE_LENGTH).exp()) for k in range(_TABLE_LENGTH)]
    return np.array([(root, remainder / root) for root, remainder in roots])


@functools.cache
def _build_log_table() -> Array:
    """For each interval of the mantissa: c, -log(c) in two parts, and padding.

    c has nine significant bits and the first part 42 binary places, so that their uses are exact.
    """
    middles = _MIN_MANTISSA_BITS + (2 * np.arange(_TABLE_LENGTH) + 1 << _INDEX_SHIFT - 1)
    fractions, exponents = np.frexp(1 / middles.view(np.float64))
    inverses = np.ldexp(np.rint(fractions * 2**9), exponents - 9).tolist()
    with localcontext(_DECIMAL_CONTEXT):
        return np.array([(c, *_split_decimal(-Decimal(c).ln(), 2.0**-42), 0) for c in inverses])
