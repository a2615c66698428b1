"""Importance sampling of a uniform prior on the unit cube.

Proposals are defined on normal scores: the standard normal quantiles of a position in the cube.
There the prior is the standard normal distribution, and a proposal needs no truncation.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import gammaln, ndtr, softmax

from altruism.arrays import Array
from altruism.fitting.posterior import compute_effective_size, resample_indices

_COMPONENT_COUNT = 64
_DEGREES_OF_FREEDOM = 3  # Heavy tails keep the weights small at the ends of a curved ridge.
_COMPONENT_VARIANCE = 0.5  # The share of the sample's covariance that is within a component.
# Exponents of the likelihood, from the posterior to the prior.
_TEMPERING_EXPONENTS = np.append(np.geomspace(1, 1e-6, 40), 1e-12)
_MIN_EFFECTIVE_SHARE = 0.2  # of the draws that a proposal is estimated from
_MAX_ADAPTATION_COUNT = 12


class Draws(NamedTuple):
    scores: Array  # (draws, dimensions)
    log_prior_weights: Array  # the log of the prior's density over the proposal's

    @property
    def positions(self) -> Array:
        return np.asarray(ndtr(self.scores))


class Proposal(NamedTuple):
    """An equal mixture of Student distributions that share a scale matrix."""

    centres: Array  # (components, dimensions)
    cholesky_factor: Array

    @classmethod
    def from_prior(cls, dimension_count: int) -> Self:
        return cls(np.zeros((1, dimension_count)), np.eye(dimension_count))

    @classmethod
    def from_sample(cls, scores: Array, weights: Array, rng: np.random.Generator) -> Self:
        """A kernel density estimate with the sample's mean and covariance (Liu and West, 2001)."""
        mean = weights @ scores
        deviations = scores - mean
        covariance = (weights * deviations.T) @ deviations
        # Fewer effective samples than dimensions give a singular matrix.
        dimension_count = len(mean)
        shrinkage = dimension_count / (dimension_count + compute_effective_size(weights) ** 2)
        covariance += shrinkage * (np.diag(covariance.diagonal() + 1e-9) - covariance)
        selected = deviations[resample_indices(weights, _COMPONENT_COUNT, rng)]
        return cls(
            mean + math.sqrt(1 - _COMPONENT_VARIANCE) * selected,
            np.linalg.cholesky(_COMPONENT_VARIANCE * covariance),
        )

    def widen_components(self, variance_factor: float) -> Self:
        return self._replace(cholesky_factor=math.sqrt(variance_factor) * self.cholesky_factor)

    def draw_sample(self, count: int, rng: np.random.Generator) -> Draws:
        normal = rng.standard_normal((count, self.centres.shape[1])) @ self.cholesky_factor.T
        chi_square = rng.chisquare(_DEGREES_OF_FREEDOM, (count, 1))
        scores = rng.choice(self.centres, count)
        scores += normal * np.sqrt(_DEGREES_OF_FREEDOM / chi_square)
        log_prior = -(scores**2 + math.log(2 * math.pi)).sum(axis=-1) / 2
        return Draws(scores, log_prior - self._compute_log_density(scores))

    def _compute_log_density(self, scores: Array) -> Array:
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


def adapt_proposal(
    proposal: Proposal, compute_log_likelihoods: Callable[[Draws], Array], rng: np.random.Generator
) -> Proposal:
    """Move `proposal` towards the posterior, by population Monte Carlo with tempering.

    Each step uses the largest exponent of the likelihood that leaves enough effective draws. The
    steps end when that exponent is 1, or no longer rises.
    """
    draw_count, previous_exponent = 96 * (proposal.centres.shape[1] + 1), 0
    for _ in range(_MAX_ADAPTATION_COUNT):
        draws = proposal.draw_sample(draw_count, rng)
        log_likelihoods = np.outer(_TEMPERING_EXPONENTS, compute_log_likelihoods(draws))
        weights = softmax(draws.log_prior_weights + log_likelihoods, axis=1)
        sizes = compute_effective_size(weights)
        index = np.argmax(sizes >= min(_MIN_EFFECTIVE_SHARE * draw_count, 0.7 * sizes.max()))
        proposal = Proposal.from_sample(draws.scores, weights[index], rng)
        if index == 0 or _TEMPERING_EXPONENTS[index] <= previous_exponent:
            break
        previous_exponent = _TEMPERING_EXPONENTS[index]
    return proposal
