"""Response noise and whole tokens, for arrays. A game applies the same to its gift."""

import numpy as np

from altruism.arrays import Array
from altruism.simulation.model import Model


def report_expectations(model: Model, aspirations: Array, types: Array, draws: Array) -> None:
    """Replace float64 `aspirations` with what their agents report, given standard normal draws."""
    if noise := model.parameters.response_noise:
        errors = draws * np.float64(noise)
        has_fixed_state = model.rule.has_fixed_state[: types.max() + 1]
        if has_fixed_state.any():
            errors[has_fixed_state.take(types)] = 0
        aspirations += errors
        aspirations.clip(0, 1, out=aspirations)
    round_to_tokens(aspirations, model.parameters.token_count, out=aspirations)


def round_to_tokens(shares: Array, token_count: int | None, out: Array | None = None) -> Array:
    if not token_count:
        return shares
    tokens = np.rint(np.multiply(shares, np.float64(token_count), out), out)
    return np.divide(tokens, token_count, out)
