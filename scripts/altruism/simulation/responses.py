"""Response noise and whole tokens, for arrays. A game applies the same to its gift."""

import numpy as np

from altruism.arrays import Array
from altruism.simulation.model import Model


def find_confederates(model: Model, types: Array) -> Array:
    """Whether each of the type indices `types` has a fixed state."""
    is_confederate = np.zeros(types.shape, np.bool_)
    for index, agent_type in enumerate(model.rule.agent_types.values()):
        if agent_type.fixed_state:
            is_confederate |= types == index
    return is_confederate


def report_expectations(model: Model, aspirations: Array, types: Array, draws: Array) -> None:
    """Replace float64 `aspirations` with what their agents report, given standard normal draws."""
    if noise := model.parameters.response_noise:
        errors = draws * np.float64(noise)
        errors[find_confederates(model, types)] = 0
        aspirations += errors
        aspirations.clip(0, 1, out=aspirations)
    if token_count := model.parameters.token_count:
        aspirations *= token_count
        np.rint(aspirations, out=aspirations)
        aspirations /= token_count


def round_to_tokens(shares: Array, token_count: int | None) -> Array:
    return np.rint(shares * np.float64(token_count)) / token_count if token_count else shares
