"""Adaptive multiple importance sampling (Cornuet et al., 2012) of a uniform prior on the unit cube.

One sampler serves several targets, such as the treatments of an experiment. Each target has an
equal share of every round, and every position is a weighted sample for all of them.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import gammaln, logsumexp, ndtr, ndtri, softmax

from altruism.arrays import Array
from altruism.config.designs import sample_sobol_points
from altruism.fitting.posterior import compute_effective_size, resample_indices
from altruism.study.fits import SearchSchedule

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


# Exponents of the likelihood, from the posterior to the prior.
_TEMPERING_EXPONENTS = np.append(np.geomspace(1, 1e-5, 40), 0)
# A proposal as narrow as the posterior misses its tails: 95% intervals then hold 92 to 93% of it.
_WIDENING = 2.5


class Sampler:
    """Call `propose_positions` and then `record_results`, once for each round of the schedule."""

    def __init__(
        self, schedule: SearchSchedule, dimension_count: int, target_count: int, seed: int
    ) -> None:
        self._schedule, self._seed = schedule, seed
        self._rng = np.random.default_rng(seed)
        self._round_index = 0
        self._proposals: list[tuple[Proposal, int]] = []  # with the number of draws from each
        self._scores = np.empty((0, dimension_count))
        # The log of the sum, over all draws, of the density of the distribution that made the draw.
        self._log_intensities = np.empty(0)
        self.log_likelihoods = np.empty((target_count, 0))
        self.distances = np.empty((target_count, 0))

    def propose_positions(self) -> Array:
        """The next round's positions, (round size, dimensions)."""
        size = self._schedule.round_sizes[self._round_index]
        if self._round_index == 0:
            # Independent of the targets, so fits over the same ranges share these cells.
            positions = sample_sobol_points(self._scores.shape[1], size, self._seed)
            scores = ndtri(np.maximum(positions, 1e-12))
        else:
            scores = self._draw_adaptive_scores(size)
        log_intensities = compute_prior_log_density(scores) + math.log(self._schedule.prior_size)
        self._log_intensities = np.append(
            self._log_intensities, _add_intensities(log_intensities, scores, self._proposals)
        )
        self._scores = np.concatenate([self._scores, scores])
        return np.asarray(ndtr(scores))

    def record_results(self, log_likelihoods: Array, distances: Array) -> None:
        """Both are (targets, round size)."""
        self.log_likelihoods = np.concatenate([self.log_likelihoods, log_likelihoods], axis=1)
        self.distances = np.concatenate([self.distances, distances], axis=1)
        self._round_index += 1

    def compute_weights(self, target_index: int) -> Array:
        """The posterior weight of each position so far."""
        weights: Array = softmax(self._log_prior_weights + self.log_likelihoods[target_index])
        return weights

    def compute_log_evidence(self, target_index: int) -> float:
        """The log of the likelihood's mean over the prior."""
        return float(logsumexp(self._log_prior_weights + self.log_likelihoods[target_index]))

    @property
    def _log_prior_weights(self) -> Array:
        log_weights: Array = compute_prior_log_density(self._scores) - self._log_intensities
        return log_weights

    def _draw_adaptive_scores(self, size: int) -> Array:
        target_count = len(self.log_likelihoods)
        draw_counts = np.bincount((len(self._scores) + np.arange(size)) % target_count)
        proposals = [
            (self._fit_proposal(index), int(count))
            for index, count in enumerate(draw_counts)
            if count
        ]
        self._log_intensities = _add_intensities(self._log_intensities, self._scores, proposals)
        self._proposals += proposals
        return np.concatenate(
            [proposal.draw_scores(count, self._rng) for proposal, count in proposals]
        )

    def _fit_proposal(self, target_index: int) -> Proposal:
        if self._schedule.minimizes_distance(self._round_index):
            weights = self._compute_elite_weights(target_index)
            return Proposal.from_sample(self._scores, weights, self._rng)
        weights = self._compute_tempered_weights(target_index)
        return Proposal.from_sample(self._scores, weights, self._rng).widen_components(_WIDENING)

    @property
    def _min_effective_size(self) -> int:
        """The number of samples that a proposal is estimated from."""
        return min(10 + 8 * self._scores.shape[1], len(self._scores) // 4)

    def _compute_tempered_weights(self, target_index: int) -> Array:
        """Weights with the largest exponent of the likelihood that leaves enough samples."""
        log_prior_weights = self._log_prior_weights
        for exponent in _TEMPERING_EXPONENTS:
            weights: Array = softmax(
                log_prior_weights + exponent * self.log_likelihoods[target_index]
            )
            if compute_effective_size(weights) >= self._min_effective_size:
                break
        return weights

    def _compute_elite_weights(self, target_index: int) -> Array:
        """Equal weights on the positions of least distance, as in the cross-entropy method."""
        elite = np.argsort(self.distances[target_index], stable=True)[: self._min_effective_size]
        return np.bincount(elite, minlength=len(self._scores)) / len(elite)


def _add_intensities(
    log_intensities: Array, scores: Array, proposals: list[tuple[Proposal, int]]
) -> Array:
    for proposal, draw_count in proposals:
        log_intensities = np.logaddexp(
            log_intensities, proposal.compute_log_density(scores) + math.log(draw_count)
        )
    return log_intensities
