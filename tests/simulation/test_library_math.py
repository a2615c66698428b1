"""The vector estimates of the C library's functions are precise enough to give its bits."""

import math
from decimal import Decimal, localcontext

import numpy as np
import pytest

from altruism.simulation.llvm import library_math
from altruism.simulation.llvm.emitter import emit_range
from altruism.simulation.llvm.jit import call_compiled

LANE_COUNT = 8
PYTHON_FUNCTIONS = {"exp": math.exp, "log": math.log, "pow": math.pow, "square": math.pow}
EXACT_FUNCTIONS = {"exp": Decimal.exp, "log": Decimal.ln, "pow": pow, "square": pow}


def draw_operands(name, count):
    """Shares, values near 1 and near 0, and values over the whole range with a finite result."""
    rng = np.random.default_rng(1)
    signed = rng.uniform(-1, 1, count)
    small = signed * 2.0 ** rng.uniform(-40, -5, count)
    if name == "exp":
        return np.array([np.concatenate([signed, small, 128 * signed, 709 * signed])])
    near_one = 1 + signed / 64
    bases = np.concatenate([abs(signed), 1 + small, near_one, np.exp(727 * signed - 18)])
    if name == "log":
        return np.array([bases])
    if name == "square":
        return np.array([np.sqrt(bases) * np.tile(np.sign(signed), 4), np.full(4 * count, 2)])
    exponents = rng.uniform(-1, 1, (4, count)) * [[3], [200], [200], [0.9]]
    return np.array([bases, exponents.ravel()])


def apply_to_rows(emit_function, key, operands, result_count):
    def emit_body(inputs, outputs, count):
        for start in emit_range(0, count, LANE_COUNT):
            vectors = [inputs.get_row(k).load(start, LANE_COUNT) for k in range(len(operands))]
            for index, result in enumerate(emit_function(*vectors)):
                outputs.get_row(index)[start] = result.astype(np.float64)

    results = np.empty((result_count, operands.shape[1]))
    call_compiled(emit_body, (__name__, key), operands, results, operands.shape[1])
    return results


def call_library(name, operands):
    def emit_call(*vectors):
        return [library_math.emit_library_call(name, vectors)]

    return apply_to_rows(emit_call, ("call", name), np.ascontiguousarray(operands), 1)[0]


@pytest.mark.parametrize("name", library_math.ESTIMATORS)
def test_an_estimate_errs_by_under_a_hundredth_of_the_last_place(name):
    operands = draw_operands(name, 1000)
    estimates = apply_to_rows(library_math.ESTIMATORS[name], ("estimate", name), operands, 3)
    is_valid = estimates[2] == 1
    assert is_valid.mean() > 0.6
    with localcontext(prec=40):
        errors = [
            (EXACT_FUNCTIONS[name](*map(Decimal, row)) - Decimal(rounded) - Decimal(remainder))
            / Decimal(math.ulp(rounded))
            for *row, rounded, remainder in np.vstack([operands, estimates[:2]]).T[is_valid]
        ]
    assert max(map(abs, errors)) < 0.01


@pytest.mark.parametrize("name", library_math.ESTIMATORS)
@pytest.mark.parametrize("count", [40_000, pytest.param(10_000_000, marks=pytest.mark.verify)])
def test_a_call_gives_the_bits_that_python_gives(name, count):
    operands = draw_operands(name, count)
    expected = np.fromiter(map(PYTHON_FUNCTIONS[name], *operands, strict=True), float)
    np.testing.assert_array_equal(call_library(name, operands), expected)


@pytest.mark.parametrize("name", library_math.ESTIMATORS)
def test_special_operands_give_the_result_of_the_library(name):
    values = [0, 5e-324, 1e-160, 0.5, 1, 2, 3, 1e200, math.inf, math.nan]
    values += [-value for value in values]
    operands = np.array(np.meshgrid(values, [2] * 20 if name == "square" else values))
    operands = operands.reshape(2, -1)[: 2 if name in ("pow", "square") else 1]
    for result, row in zip(call_library(name, operands).tolist(), operands.T, strict=True):
        try:
            assert result.hex() == PYTHON_FUNCTIONS[name](*row).hex()
        except OverflowError, ValueError:
            assert not math.isfinite(result)
