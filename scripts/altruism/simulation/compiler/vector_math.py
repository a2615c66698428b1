"""`exp` and `log` on vectors of doubles, with a relative error below 1e-15.

The C library takes one value at a time, which costs several times the rest of a game.
"""

import math
import struct
from collections.abc import Sequence

from llvmlite import ir

EXP_COEFFICIENTS = [1 / math.factorial(power) for power in range(14)]  # of r, for |r| ≤ ln 2 / 2
LOG_COEFFICIENTS = [2 / (2 * power + 1) for power in range(10)]  # of s², in 2 atanh(s) / s
LOG_TWO, LOG_TWO_RESIDUAL = math.log(2), 2.3190468138462996e-17
MANTISSA_BITS, EXPONENT_BIAS = 52, 1023
(SQRT_HALF_BITS,) = struct.unpack("q", struct.pack("d", math.sqrt(0.5)))


def emit_call(builder: ir.IRBuilder, name: str, arguments: Sequence[ir.Value]) -> ir.Value:
    """Call a pure function whose result has the type of its arguments."""
    if name not in builder.module.globals:
        signature = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
        attributes = ir.Function(builder.module, signature, name).attributes
        for attribute in ("readnone", "nounwind"):  # LLVM can then merge equal calls.
            attributes.add(attribute)
    return builder.call(builder.module.globals[name], arguments)


def emit_intrinsic(builder: ir.IRBuilder, name: str, *vectors: ir.Value) -> ir.Value:
    vector_type = vectors[0].type
    suffix = f"v{vector_type.count}{vector_type.element.intrinsic_name}"
    return emit_call(builder, f"llvm.{name}.{suffix}", vectors)


def fill_vector(vector_type: ir.VectorType, value: object) -> ir.Value:
    return vector_type([value] * vector_type.count)


def emit_exp(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """exp(x) = 2**k exp(r), where x = k ln 2 + r."""
    words = ir.VectorType(ir.IntType(64), x.type.count)
    for symbol, limit in (("<", -750.0), (">", 750.0)):  # Past these the result is 0 or infinite.
        bound = fill_vector(x.type, limit)
        x = builder.select(builder.fcmp_ordered(symbol, x, bound), bound, x)
    k = emit_intrinsic(builder, "roundeven", builder.fmul(x, fill_vector(x.type, 1 / LOG_TWO)))
    for term in (LOG_TWO, LOG_TWO_RESIDUAL):
        x = emit_intrinsic(builder, "fma", k, fill_vector(x.type, -term), x)
    result = _emit_polynomial(builder, x, EXP_COEFFICIENTS)
    # 2**k can be outside the range of a double, so it is applied as two factors.
    half = emit_intrinsic(builder, "floor", builder.fmul(k, fill_vector(x.type, 0.5)))
    for exponent in (half, builder.fsub(k, half)):
        # This sum has the biased exponent in its lowest bits.
        biased = builder.fadd(exponent, fill_vector(x.type, 2.0**MANTISSA_BITS + EXPONENT_BIAS))
        factor = builder.shl(builder.bitcast(biased, words), fill_vector(words, MANTISSA_BITS))
        result = builder.fmul(result, builder.bitcast(factor, x.type))
    return result


def emit_log(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """log(x) = k ln 2 + 2 atanh(s), where x = 2**k m and s = (m - 1) / (m + 1)."""
    words, integers = (ir.VectorType(ir.IntType(width), x.type.count) for width in (64, 32))
    zero, one, infinity = (fill_vector(x.type, value) for value in (0.0, 1.0, math.inf))
    shift = fill_vector(words, MANTISSA_BITS)
    is_tiny = builder.fcmp_ordered("<", x, fill_vector(x.type, 2.0**-1000))  # Perhaps subnormal.
    scale = builder.select(is_tiny, fill_vector(x.type, 2.0**64), one)
    bits = builder.bitcast(builder.fmul(x, scale), words)
    exponent = builder.ashr(builder.sub(bits, fill_vector(words, SQRT_HALF_BITS)), shift)
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), x.type)
    k = builder.sitofp(builder.trunc(exponent, integers), x.type)
    k = builder.fsub(k, builder.select(is_tiny, fill_vector(x.type, 64.0), zero))
    s = builder.fdiv(builder.fsub(mantissa, one), builder.fadd(mantissa, one))
    fraction = builder.fmul(s, _emit_polynomial(builder, builder.fmul(s, s), LOG_COEFFICIENTS))
    result = emit_intrinsic(builder, "fma", k, fill_vector(x.type, LOG_TWO), fraction)
    for condition, value in (
        (builder.fcmp_ordered("==", x, infinity), math.inf),
        (builder.fcmp_ordered("==", x, zero), -math.inf),
        (builder.fcmp_unordered("<", x, zero), math.nan),
    ):
        result = builder.select(condition, fill_vector(x.type, value), result)
    return result


def _emit_polynomial(builder: ir.IRBuilder, x: ir.Value, coefficients: Sequence[float]) -> ir.Value:
    result = fill_vector(x.type, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = emit_intrinsic(builder, "fma", result, x, fill_vector(x.type, coefficient))
    return result
