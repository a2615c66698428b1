"""One treatment's posterior and evidence, given the trials so far, with their precision."""

import math
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from altruism.arrays import Array
from altruism.config.designs import get_point
from altruism.fitting.emulator import Emulator
from altruism.fitting.likelihood import Likelihood
from altruism.fitting.posterior import Posterior, compute_effective_size, resample_indices
from altruism.fitting.sampler import Draws, Proposal, adapt_proposal

TARGET_EFFECTIVE_SAMPLES, MIN_EFFECTIVE_SAMPLES = 400, 100
# Draws cost little, so they get the smaller share of the Monte Carlo variance.
_TARGET_EFFECTIVE_DRAWS, _MAX_DRAW_COUNT, _BATCH_SIZE = 1600, 32_768, 256
_MIN_DRAW_COUNT = 2048  # before the replicates are judged to be too few
_DRAWS_PER_REPLICATE = _TARGET_EFFECTIVE_DRAWS / TARGET_EFFECTIVE_SAMPLES
_PREDICTION_COUNT = 999
_HALF_SAMPLE_COUNT = 16
_DISTANCE_RESOLUTION = 1e-3


class WeightedSample:
    """Importance draws, and the weight that each simulated replicate carries through them."""

    def __init__(self, likelihood: Likelihood, emulator: Emulator) -> None:
        self._likelihood, self._emulator = likelihood, emulator
        self.positions = np.empty((0, emulator.positions.shape[1]))
        self.log_likelihoods, self.log_weights = np.empty((2, 0))
        self._log_scale = -math.inf  # of the next two, which would otherwise underflow
        self._replicate_weights = np.zeros(math.prod(emulator.statistics.shape[:2]))
        self._own_squares = 0.0  # the part of their sum of squares that single draws explain

    def add_draws(self, draws: Draws) -> Array:
        """Evaluate `draws`, and return their log likelihoods."""
        positions, parts, start = draws.positions, [], 0
        for sources, statistics in self._emulator.iter_replicates(positions):
            by_replicate = self._likelihood.compute_log_likelihoods(statistics)
            by_replicate = by_replicate - math.log(sources.shape[1])
            log_prior_weights = draws.log_prior_weights[start : (start := start + len(sources))]
            self._add_replicate_weights(sources, by_replicate + log_prior_weights[:, None])
            parts.append(logsumexp(by_replicate, axis=1))
        log_likelihoods = np.concatenate(parts)
        self.positions = np.concatenate([self.positions, positions])
        self.log_likelihoods = np.append(self.log_likelihoods, log_likelihoods)
        self.log_weights = np.append(self.log_weights, log_likelihoods + draws.log_prior_weights)
        return log_likelihoods

    def _add_replicate_weights(self, sources: Array, log_weights: Array) -> None:
        log_scale = max(self._log_scale, log_weights.max())
        factor, weights = math.exp(self._log_scale - log_scale), np.exp(log_weights - log_scale)
        added = np.bincount(sources.ravel(), weights.ravel(), len(self._replicate_weights))
        self._replicate_weights = factor * self._replicate_weights + added
        self._own_squares = factor**2 * self._own_squares + (weights**2).sum()
        self._log_scale = log_scale

    @property
    def weights(self) -> Array:
        return np.asarray(softmax(self.log_weights))

    @property
    def simulation_variance(self) -> float:
        """One over Kish's effective number of simulated replicates, were the draws unlimited."""
        weights = self._replicate_weights
        variance = (weights @ weights - self._own_squares) / weights.sum() ** 2
        return float(variance / self._emulator.replicates_per_row)

    @property
    def has_enough_draws(self) -> bool:
        """Whether the draws are at their target, or far outnumber replicates that are too few."""
        effective_count, variance = compute_effective_size(self.weights), self.simulation_variance
        lacks_replicates = (
            len(self.positions) >= _MIN_DRAW_COUNT and variance > 1 / MIN_EFFECTIVE_SAMPLES
        )
        target = _DRAWS_PER_REPLICATE / variance if lacks_replicates else _TARGET_EFFECTIVE_DRAWS
        return bool(effective_count >= target)

    @property
    def effective_size(self) -> float:
        """The number of independent posterior samples with the error of draws and replicates."""
        variance = 1 / float(compute_effective_size(self.weights)) + self.simulation_variance
        return max(1 / variance, 1)


class Estimate:
    """Adapts `proposal` to the posterior. Each result is computed on first use, from `seed`."""

    def __init__(
        self, likelihood: Likelihood, emulator: Emulator, proposal: Proposal, seed: list[int]
    ) -> None:
        self.likelihood, self._emulator, self._seed = likelihood, emulator, seed
        self.proposal = adapt_proposal(proposal, self._evaluate_pilot, self._create_rng(0))

    def _create_rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([*self._seed, stream])

    def _evaluate_pilot(self, draws: Draws) -> Array:
        self._pilot = WeightedSample(self.likelihood, self._emulator)
        return self._pilot.add_draws(draws)

    @cached_property
    def sample(self) -> WeightedSample:
        """New draws from the fixed proposal. Reusing those that it was fitted to adds a bias."""
        sample, rng = WeightedSample(self.likelihood, self._emulator), self._create_rng(1)
        while len(sample.positions) < _MAX_DRAW_COUNT:
            count = max(_BATCH_SIZE, len(sample.positions) // 4)
            sample.add_draws(self.proposal.draw_sample(count, rng))
            if sample.has_enough_draws:
                break
        return sample

    @property
    def is_precise(self) -> bool:
        allowed_variance = 1 / TARGET_EFFECTIVE_SAMPLES - 1 / _TARGET_EFFECTIVE_DRAWS
        return (
            self._pilot.simulation_variance <= allowed_variance
            and self.sample.effective_size >= TARGET_EFFECTIVE_SAMPLES
        )

    @cached_property
    def posterior(self) -> Posterior:
        points = [get_point(self._emulator.ranges, row) for row in self._parameter_positions]
        return Posterior(pd.DataFrame(points), self.sample.weights, self.sample.effective_size)

    @property
    def _parameter_positions(self) -> Array:
        return self.sample.positions[:, : len(self._emulator.ranges)]

    def compute_log_evidence(self) -> tuple[float, float]:
        """The log of the likelihood's mean over the prior, and its standard error.

        The error of the simulations is the change when a random half of the trials is left out.
        """
        sample, rng, changes = self.sample, self._create_rng(2), []
        trial_count = len(self._emulator.positions)
        for _ in range(_HALF_SAMPLE_COUNT):
            emulator = self._emulator.select_trials(rng.permutation(trial_count)[::2])
            indices = resample_indices(sample.weights, _BATCH_SIZE, rng)
            by_replicate = np.concatenate(
                [
                    self.likelihood.compute_log_likelihoods(statistics)
                    for _, statistics in emulator.iter_replicates(sample.positions[indices])
                ]
            )
            changes.append(_compute_log_mean(by_replicate - sample.log_likelihoods[indices, None]))
        draw_variance = np.var(sample.weights) * len(sample.weights)
        variance = draw_variance + np.mean(np.square(changes))
        return _compute_log_mean(sample.log_weights), math.sqrt(variance)

    @cached_property
    def predictive_check(self) -> tuple[float, Array]:
        """The p-value, and the predictions of datasets that are simulated from the posterior."""
        rng = self._create_rng(3)
        indices = resample_indices(self.sample.weights, _PREDICTION_COUNT, rng)
        chunks = self._emulator.iter_replicates(self.sample.positions[indices])
        parts = [self.likelihood.draw_predictions(statistics, rng) for _, statistics in chunks]
        predictions, is_extreme = map(np.concatenate, zip(*parts, strict=True))
        return (np.count_nonzero(is_extreme) + 1) / (_PREDICTION_COUNT + 1), predictions

    def find_closest_region(self) -> Proposal:
        """A proposal around the parameters of least distance from the data."""

        def compute_scores(draws: Draws) -> Array:
            chunks = self._emulator.iter_replicates(draws.positions)
            distances = [self.likelihood.compute_distances(statistics) for _, statistics in chunks]
            return np.asarray(-np.concatenate(distances) / _DISTANCE_RESOLUTION)

        return adapt_proposal(self.proposal, compute_scores, self._create_rng(4))


def _compute_log_mean(log_values: Array) -> float:
    return float(logsumexp(log_values)) - math.log(log_values.size)
