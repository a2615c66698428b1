"""The likelihood of a laboratory sample, which is a draw from one simulated population.

It is the multinomial probability of the sample's bin counts, averaged over a cell's replicates.
A few replicates are too few for that average, so each is smoothed to a Dirichlet distribution.

Arrays have a `variable` axis before the bins: donations, then aspirations (in the data, elicited
expectations). A variable with no observations has zero counts, and a likelihood of one.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, rel_entr, softmax

from altruism.arrays import Array
from altruism.fitting.posterior import resample_indices

VARIABLES = ("donation", "expectation")
# Added to each bin of a cell's pooled replicates, so that no sample has probability zero.
_PSEUDOCOUNT = 0.5


def compute_concentrations(histograms: Array, agent_count: int) -> Array:
    """Dirichlet parameters for each replicate. Both shapes are (..., variables, replicates, bins).

    Each Dirichlet has the variance of a multinomial sample of `agent_count` agents. That variance
    is subtracted from each principal component of the replicates, so the smoothing does not count
    it twice. Larger differences, such as between populations with different norms, remain.
    """
    replicate_count, bin_count = histograms.shape[-2:]
    mean = histograms.mean(axis=-2, keepdims=True)
    # In these units the multinomial variance is 1 in every direction.
    unit = np.sqrt(np.where(mean > 0, mean, 1) / agent_count)
    left, singular_values, right = np.linalg.svd((histograms - mean) / unit, full_matrices=False)
    # Multinomial variation alone gives singular values up to about this (Marchenko and Pastur).
    threshold = math.sqrt(replicate_count - 1) + math.sqrt(bin_count - 1)
    excess = np.sqrt(np.where(singular_values > threshold, singular_values**2 - replicate_count, 0))
    centres = np.maximum(mean + (left * excess[..., None, :]) @ right * unit, 0)
    concentrations: Array = agent_count * centres + _PSEUDOCOUNT / replicate_count
    return concentrations


def compute_replicate_log_likelihoods(concentrations: Array, counts: Array) -> Array:
    """The Dirichlet-multinomial log probability of `counts` under each replicate.

    `counts` is (..., variables, bins), and need not be whole. The result is (..., replicates).
    """
    counts = counts[..., None, :]
    sample_size, total = counts.sum(axis=-1), concentrations.sum(axis=-1)
    by_bin = gammaln(concentrations + counts) - gammaln(concentrations) - gammaln(counts + 1)
    normalization = gammaln(sample_size + 1) + gammaln(total) - gammaln(total + sample_size)
    log_likelihoods: Array = (by_bin.sum(axis=-1) + normalization).sum(axis=-2)
    return log_likelihoods


def compute_log_likelihood(concentrations: Array, counts: Array) -> Array:
    """The log of the mean of the replicates' likelihoods."""
    by_replicate = compute_replicate_log_likelihoods(concentrations, counts)
    log_likelihood: Array = np.logaddexp.reduce(by_replicate, axis=-1)
    return log_likelihood - math.log(by_replicate.shape[-1])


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
