"""Proposal distributions for importance sampling.

They are defined on normal scores: the standard normal quantiles of a position in the unit cube.
There the prior is the standard normal distribution, and a proposal needs no truncation.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import gammaln

from altruism.arrays import Array
from altruism.fitting.weights import compute_effective_size, resample_indices

_COMPONENT_COUNT = 32
_DEGREES_OF_FREEDOM = 8  # Tails heavier than the prior's keep the weights bounded.
_COMPONENT_VARIANCE = 0.6  # The share of the sample's covariance that is within a component.


def compute_prior_log_density(scores: Array) -> Array:
    log_density: Array = -(scores**2 + math.log(2 * math.pi)).sum(axis=-1) / 2
    return log_density


class Proposal(NamedTuple):
    """An equal mixture of Student distributions that share a scale matrix."""

    centres: Array  # (components, dimensions)
    cholesky_factor: Array

    @classmethod
    def from_sample(cls, scores: Array, weights: Array, rng: np.random.Generator) -> Self:
        """A kernel density estimate with the sample's mean and covariance (Liu and West, 2001)."""
        mean = weights @ scores
        deviations = scores - mean
        covariance = (weights * deviations.T) @ deviations
        # Fewer effective samples than dimensions give a singular matrix.
        dimension_count = len(mean)
        shrinkage = dimension_count / (dimension_count + compute_effective_size(weights))
        covariance += shrinkage * (np.diag(covariance.diagonal() + 1e-9) - covariance)
        selected = deviations[resample_indices(weights, _COMPONENT_COUNT, rng)]
        return cls(
            mean + math.sqrt(1 - _COMPONENT_VARIANCE) * selected,
            np.linalg.cholesky(_COMPONENT_VARIANCE * covariance),
        )

    def widen_components(self, variance_factor: float) -> Self:
        return self._replace(cholesky_factor=math.sqrt(variance_factor) * self.cholesky_factor)

    def draw_scores(self, count: int, rng: np.random.Generator) -> Array:
        normal = rng.standard_normal((count, self.centres.shape[1])) @ self.cholesky_factor.T
        chi_square = rng.chisquare(_DEGREES_OF_FREEDOM, (count, 1))
        scores: Array = rng.choice(self.centres, count)
        scores += normal * np.sqrt(_DEGREES_OF_FREEDOM / chi_square)
        return scores

    def compute_log_density(self, scores: Array) -> Array:
        dimension_count = self.centres.shape[1]
        whitening = np.linalg.inv(self.cholesky_factor).T
        squared_distances = cdist(scores @ whitening, self.centres @ whitening, "sqeuclidean")
        exponent = (_DEGREES_OF_FREEDOM + dimension_count) / 2
        kernels = (1 + squared_distances / _DEGREES_OF_FREEDOM) ** -exponent
        log_normalization = (
            gammaln(exponent)
            - gammaln(_DEGREES_OF_FREEDOM / 2)
            - dimension_count / 2 * math.log(_DEGREES_OF_FREEDOM * math.pi)
            - np.log(self.cholesky_factor.diagonal()).sum()
        )
        log_density: Array = np.log(kernels.mean(axis=1)) + log_normalization
        return log_density
