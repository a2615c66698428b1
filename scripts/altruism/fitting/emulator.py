"""Replicates at any parameters, from those of the simulated cells nearby.

A local regression gives the trend of the statistics. The replicates of the nearest trials are
shifted along it, as in regression-adjusted approximate Bayesian computation (Beaumont, Zhang and
Balding, 2002). They keep their residuals, so the regression's error widens the likelihood.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from altruism.arrays import Array
from altruism.config.designs import Varied, list_axis_values
from altruism.config.ranges import Interval

_SHIFTED_TRIAL_COUNT = 8
_MIN_REGRESSION_TRIAL_COUNT, _TRIALS_PER_COEFFICIENT = 48, 8
_RIDGE_PENALTY = 1e-3
_CHOICE_DISTANCE = 1e9  # between two choices, so that they are never neighbours
_TIE_DISTANCE = 1e-4  # Of many trials with equal parameters, each position selects its own.
_CHUNK_VALUE_COUNT = 2**17


@dataclass(frozen=True)
class Emulator:
    ranges: Varied
    positions: Array  # of the trials in the unit cube: (trials, dimensions)
    statistics: Array  # (trials, replicates, statistics)
    covariance: Array  # of the positions of interest. It defines which trials are near.
    replicates_per_row: float = 1  # the effective number, for each row of `statistics`

    def select_trials(self, indices: Array) -> Self:
        return replace(self, positions=self.positions[indices], statistics=self.statistics[indices])

    def iter_replicates(self, positions: Array) -> Iterator[tuple[Array, Array]]:
        """For each chunk of `positions`, the source and the statistics of its replicates.

        The shapes are (positions, replicates) and (positions, replicates, statistics). A source is
        the index of a simulated replicate, counted through all trials.
        """
        _, replicate_count, statistic_count = self.statistics.shape
        value_count = _SHIFTED_TRIAL_COUNT * replicate_count * statistic_count
        chunk_length = max(_CHUNK_VALUE_COUNT // value_count, 1)
        for start in range(0, len(positions), chunk_length):
            trials, shifts = self._compute_shifts(positions[start : start + chunk_length])
            sources = trials[..., None] * replicate_count + np.arange(replicate_count)
            statistics = self.statistics[trials] + shifts[:, :, None]
            yield (
                sources.reshape(len(trials), -1),
                statistics.reshape(len(trials), -1, statistic_count),
            )

    def _compute_shifts(self, positions: Array) -> tuple[Array, Array]:
        """The nearest trials, and the change of the regression from each to the position."""
        numeric_count = len(self._numeric_axes)
        coordinates, coefficient_count = self._compute_coordinates(positions), 2 * numeric_count + 1
        count = max(_MIN_REGRESSION_TRIAL_COUNT, _TRIALS_PER_COEFFICIENT * coefficient_count)
        distances, trials = self._tree.query(coordinates, min(count, len(self.positions)))
        has_same_choices = distances < distances[:, :1] + _CHOICE_DISTANCE / 2
        trials = np.where(has_same_choices, trials, trials[:, :1])

        offsets = self._tree.data[trials, :numeric_count] - coordinates[:, None, :numeric_count]
        radii = np.sqrt(np.einsum("ijk,ijk->ij", offsets, offsets))
        bandwidths = 1.2 * radii.max(axis=1, keepdims=True) + _TIE_DISTANCE
        offsets /= bandwidths[..., None]
        terms = np.concatenate([np.ones((*trials.shape, 1)), offsets, offsets**2], axis=2)
        weights = has_same_choices * (1 - (radii / bandwidths) ** 2) ** 2
        weighted_terms = terms.mT * weights[:, None]
        penalty = _RIDGE_PENALTY * np.diag(np.arange(coefficient_count) > 0)
        # Each coefficient, and so each shift, is a weighted sum of the trials' means.
        coefficients = np.linalg.inv(weighted_terms @ terms + penalty) @ weighted_terms
        nearest = slice(_SHIFTED_TRIAL_COUNT)
        factors = -terms[:, nearest, 1:] @ coefficients[:, 1:]
        return trials[:, nearest], factors.astype(self._means.dtype) @ self._means[trials]

    def _compute_coordinates(self, positions: Array) -> Array:
        """The whitened numeric parameters, then the choices, and then the columns for ties."""
        numeric, choices = positions.copy(), np.zeros(len(positions))
        for axis, prior in enumerate(self.ranges.values()):
            if not isinstance(prior, Interval):
                count = len(list_axis_values(prior))
                choices = choices * count + np.minimum(positions[:, axis] * count // 1, count - 1)
            elif isinstance(prior.low, int):
                values = map(prior.compute_value, positions[:, axis].tolist())
                numeric[:, axis] = [*map(prior.compute_position, values)]
        whitened = numeric[:, self._numeric_axes] @ self._whitening
        ties = _TIE_DISTANCE * positions.mean(axis=1)
        return np.column_stack([whitened, _CHOICE_DISTANCE * choices, ties])

    @cached_property
    def _numeric_axes(self) -> list[int]:
        priors = enumerate(self.ranges.values())
        return [axis for axis, prior in priors if isinstance(prior, Interval)]

    @cached_property
    def _whitening(self) -> Array:
        covariance = self.covariance[np.ix_(self._numeric_axes, self._numeric_axes)]
        return np.linalg.inv(np.linalg.cholesky(covariance + 1e-10 * np.eye(len(covariance)))).T

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._compute_coordinates(self.positions))

    @cached_property
    def _means(self) -> Array:
        return np.asarray(self.statistics.mean(axis=1))
