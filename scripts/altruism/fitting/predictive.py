"""The posterior predictive check: could the fitted model have produced the data?"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr, softmax

from altruism.arrays import Array
from altruism.fitting.likelihood import compute_replicate_log_likelihoods
from altruism.fitting.weights import resample_indices

SIGNIFICANCE_LEVEL = 0.05
_DRAW_COUNT = 999


class PredictiveCheck(NamedTuple):
    p_value: float
    frequencies: Array  # of the simulated samples: (draws, variables, bins)


def run_predictive_check(
    counts: Array,
    weights: Array,
    get_concentrations: Callable[[int], Array],
    rng: np.random.Generator,
) -> PredictiveCheck:
    """Compare `counts`, (variables, bins), with samples of its size from the posterior.

    Each draw selects a cell by `weights`, and one of its populations by likelihood.
    `get_concentrations` maps an index of `weights` to that cell's Dirichlet parameters. The
    p-value is the share of draws whose sample has at least the data's deviance from the population.
    """
    populations = []
    for index, draw_count in zip(
        *np.unique(resample_indices(weights, _DRAW_COUNT, rng), return_counts=True), strict=True
    ):
        concentrations = get_concentrations(index)
        replicate_weights = softmax(compute_replicate_log_likelihoods(concentrations, counts))
        replicates = resample_indices(replicate_weights, int(draw_count), rng)
        populations.append(concentrations.swapaxes(0, 1)[replicates])
    concentrations = np.concatenate(populations)

    sample_sizes = counts.sum(axis=-1).round().astype(int)
    samples = rng.multinomial(sample_sizes, _compute_frequencies(rng.gamma(concentrations)))
    simulated, observed = _compute_frequencies(samples), _compute_frequencies(counts)
    expected = _compute_frequencies(concentrations)
    # Half the deviance. The tolerance counts a sample that equals the data as a tie.
    excess = (rel_entr(simulated, expected) - rel_entr(observed, expected)).sum(axis=-1)
    extreme_count = np.count_nonzero(excess @ sample_sizes > -1e-9)
    return PredictiveCheck((extreme_count + 1) / (_DRAW_COUNT + 1), simulated)


def _compute_frequencies(counts: Array) -> Array:
    """Frequencies along the last axis, or zeros where there are no counts."""
    total = counts.sum(axis=-1, keepdims=True)
    frequencies: Array = counts / np.where(total > 0, total, 1)
    return frequencies
