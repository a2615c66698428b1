"""Functions of weighted samples. Weights sum to one along the last axis."""

import math

import numpy as np
from scipy.special import ndtr, stdtrit

from altruism.arrays import Array


def compute_effective_size(weights: Array) -> Array:
    """Kish's effective sample size."""
    effective_size: Array = 1 / (weights**2).sum(axis=-1)
    return effective_size


def resample_indices(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Systematic resampling: `count` ascending indices, each in proportion to its weight."""
    cumulative: Array = weights.cumsum()
    levels = (np.arange(count) + rng.random()) / count * cumulative[-1]
    return np.asarray(cumulative.searchsorted(levels))


def compute_credible_interval(
    values: Array, weights: Array, effective_size: float
) -> dict[str, float]:
    """The median and the central 95% interval.

    The quantiles of a small sample cover too seldom. So their level is that of Student's
    prediction interval at `effective_size`, which tends to 2.5% as that size grows.
    """
    student_quantile = stdtrit(max(effective_size - 1, 1), 0.025)
    tail = ndtr(student_quantile * math.sqrt(1 + 1 / effective_size))
    quantiles = np.quantile(values, [0.5, tail, 1 - tail], weights=weights, method="inverted_cdf")
    return dict(zip(("median", "low", "high"), map(float, quantiles), strict=True))
