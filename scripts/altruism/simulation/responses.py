"""Response noise and whole tokens, for arrays. A game applies the same to its gift."""

import numpy as np

from altruism.arrays import Array
from altruism.simulation.llvm.emitter import (
    Pointer,
    Value,
    call_intrinsic,
    concatenate,
    emit_range,
    select,
)
from altruism.simulation.llvm.jit import call_compiled
from altruism.simulation.model import Model

_LANE_COUNT = 8


def report_expectations(model: Model, aspirations: Array, types: Array, draws: Array) -> None:
    """Replace float64 `aspirations` with what their agents report, given standard normal draws.

    The first axis of each array is the replicate. The rows of `draws` may have padding.
    """
    parameters = model.parameters
    noises = np.where(model.rule.has_fixed_state, 0.0, parameters.response_noise)
    arrays = aspirations, np.ascontiguousarray(types), draws, noises
    key = _emit_reports, types.dtype, draws.dtype
    sizes = len(aspirations), aspirations[0].size
    call_compiled(_emit_reports, key, *arrays, *sizes, parameters.token_count)


def _emit_reports(
    aspirations: Pointer,
    types: Pointer,
    draws: Pointer,
    noises: Pointer,
    row_count: Value,
    row_length: Value,
    token_count: Value,
) -> None:
    """One pass over the arrays. NumPy would need seven, which take a tenth of a session's time."""
    vector_stop, scale = row_length & -_LANE_COUNT, token_count.astype(np.float64)
    for row in emit_range(0, row_count):
        amounts, row_types, row_draws = (a.get_row(row) for a in (aspirations, types, draws))
        for start, stop, width in ((0, vector_stop, _LANE_COUNT), (vector_stop, row_length, 1)):
            for index in emit_range(start, stop, width):
                noise = concatenate([noises.load(row_types[index + k], 1) for k in range(width)])
                errors = row_draws.load(index, width).astype(np.float64) * noise
                amount = amounts.load(index, width) + errors
                amount = select(amount > 1, 1, select(amount < 0, 0, amount))  # A NaN stays.
                rounded = call_intrinsic("roundeven", amount * scale) / scale
                amounts[index] = select(token_count > 0, rounded, amount)


def round_to_tokens(shares: Array, token_count: int | None) -> Array:
    return np.rint(shares * np.float64(token_count)) / token_count if token_count else shares
