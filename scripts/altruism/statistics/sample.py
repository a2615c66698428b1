"""A sample of decisions, and the estimates that describe it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from altruism.arrays import Array
from altruism.statistics.distributions import PAPER_BINS, compute_sorted_gini, get_bin_index
from altruism.statistics.intervals import (
    build_interval,
    compute_minimum_margin,
    estimate_gini_bins,
    get_critical_value,
)

_MAX_RESAMPLED_CLUSTERS = 1000


@dataclass(frozen=True, eq=False)
class Sample:
    """Ascending `shares` of the endowment, each observed `counts` times.

    `clusters` has the integer ID of each share's cluster, or is None if the decisions are
    independent. A *unit* is what is sampled independently: a cluster, or else a decision.
    """

    shares: Array
    counts: Array
    clusters: Array | None = None

    @cached_property
    def n(self) -> int:
        return round(float(self.counts.sum()))

    @cached_property
    def weights(self) -> Array:
        weights: Array = self.counts / self.counts.sum()
        return weights

    @cached_property
    def mean(self) -> float:
        return float(self.shares @ self.weights)

    @cached_property
    def histogram(self) -> Array:
        return np.bincount(get_bin_index(self.shares), self.weights, PAPER_BINS)

    @cached_property
    def gini_donations(self) -> float:
        return float(compute_sorted_gini(self.shares, self.weights))

    @cached_property
    def _unit_index(self) -> tuple[Array, Array]:
        ids = np.arange(len(self.shares)) if self.clusters is None else self.clusters
        return np.unique(ids, return_inverse=True)

    @property
    def unit_ids(self) -> Array:
        return self._unit_index[0]

    @cached_property
    def unit_multiplicities(self) -> Array:
        """The number of identical units that each entry of a per-unit array stands for."""
        return self.counts if self.clusters is None else np.ones(len(self.unit_ids))

    @cached_property
    def unit_count(self) -> int:
        return round(float(self.unit_multiplicities.sum()))

    @cached_property
    def unit_sizes(self) -> Array:
        return self.sum_by_unit(np.ones(len(self.shares)))

    @cached_property
    def unit_totals(self) -> Array:
        return self.sum_by_unit(self.shares)

    @cached_property
    def unit_bin_counts(self) -> Array:
        """Of shape (units, bins)."""
        bins = get_bin_index(self.shares)
        return np.stack([self.sum_by_unit(bins == k) for k in range(PAPER_BINS)], axis=1)

    def sum_by_unit(self, values: Array) -> Array:
        """The sum over each unit's decisions, given a value for each share."""
        if self.clusters is None:
            return values.astype(np.float64)
        return np.bincount(self._unit_index[1], values * self.counts)

    @cached_property
    def degrees_of_freedom(self) -> float:
        """One less than the number of units, where units of unequal size count as fewer."""
        if self.unit_count < 2:
            return 0
        return max(self.n**2 / float(self.unit_multiplicities @ self.unit_sizes**2) - 1, 1)

    def compute_jackknife_deviations(self, unit_sums: Array) -> Array:
        """Each unit's effect on a mean, scaled so that the squares sum to the mean's variance.

        `unit_sums` has the shape (units, quantities).
        """
        if self.unit_count < 2:
            return np.full(unit_sums.shape, np.nan)
        sizes = self.unit_sizes[:, None]
        residuals = unit_sums - sizes * (self.unit_multiplicities @ unit_sums / self.n)
        scale = np.sqrt(self.unit_multiplicities * (1 - 1 / self.unit_count))[:, None]
        deviations: Array = scale * residuals / (self.n - sizes)
        return deviations

    def compute_standard_error(self, values: Array) -> float:
        """The standard error of the mean over decisions, given a value for each share."""
        deviations = self.compute_jackknife_deviations(self.sum_by_unit(values)[:, None])
        return float(np.linalg.norm(deviations))

    @cached_property
    def histogram_deviations(self) -> Array:
        return self.compute_jackknife_deviations(self.unit_bin_counts)

    @cached_property
    def histogram_covariance(self) -> Array:
        covariance: Array = self.histogram_deviations.T @ self.histogram_deviations
        return covariance

    @cached_property
    def effective_n(self) -> float:
        """n divided by the larger design effect: that of the mean, or the average over the bins."""
        if self.clusters is None or self.unit_count < 2:
            return self.unit_count
        independent = Sample(self.shares, self.counts)
        variances, independent_variances = (
            np.append(np.diag(s.histogram_covariance), s.compute_standard_error(s.shares) ** 2)
            for s in (self, independent)
        )
        is_variable = independent_variances > 1e-24
        if not is_variable[-1]:  # All decisions are equal, so the design effect is unknown.
            return self.unit_count
        effects = variances[is_variable] / independent_variances[is_variable]
        bin_weights = (1 - self.histogram)[is_variable[:-1]]
        bin_effect = np.average(effects[:-1], weights=bin_weights) if len(bin_weights) else 1
        return float(self.n / max(effects[-1], bin_effect, 1))


def build_sample(shares: Array, counts: Array, clusters: Array | None = None) -> Sample:
    """A sample from unsorted rows. Without `clusters`, equal shares are merged."""
    if clusters is None:
        distinct_shares, indices = np.unique(shares, return_inverse=True)
        return Sample(distinct_shares, np.bincount(indices, counts))
    order = np.argsort(shares, stable=True)
    return Sample(shares[order], counts[order].astype(np.float64), clusters[order])


def resample_histograms(sample: Sample, count: int, rng: np.random.Generator) -> Array:
    """Histograms of shape (count, bins), from units drawn with replacement.

    With many clusters they are drawn from the bootstrap's normal limit.
    """
    if sample.clusters is None:
        probabilities = sample.histogram / sample.histogram.sum()
        return rng.multinomial(sample.n, probabilities, count) / sample.n
    cluster_count = sample.unit_count
    if cluster_count > _MAX_RESAMPLED_CLUSTERS:
        return rng.multivariate_normal(sample.histogram, sample.histogram_covariance, count)
    draws = rng.multinomial(cluster_count, np.full(cluster_count, 1 / cluster_count), count)
    bin_counts = draws @ sample.unit_bin_counts
    histograms: Array = bin_counts / bin_counts.sum(axis=1, keepdims=True)
    return histograms


def estimate_mean(sample: Sample, name: str) -> dict[str, float]:
    error = sample.compute_standard_error(sample.shares)
    margin = get_critical_value(sample.degrees_of_freedom) * error
    if sample.shares[0] == sample.shares[-1] and sample.unit_count > 1:
        margin = compute_minimum_margin(max(sample.mean, 1 - sample.mean), sample.unit_count)
    return build_interval(name, sample.mean, margin)


def estimate_gini_donations(sample: Sample) -> dict[str, float]:
    """The interval is by linearization, and allows for the bias factor (n - 1) / n."""
    shares, weights, gini = sample.shares, sample.weights, sample.gini_donations
    # Each share's mean absolute difference from all shares.
    differences = (
        shares * (2 * np.cumsum(weights) - 1) + sample.mean - 2 * np.cumsum(weights * shares)
    )
    influences = (differences - gini * shares) / (sample.mean or 1)
    margin = get_critical_value(sample.degrees_of_freedom) * sample.compute_standard_error(
        influences
    )
    bias = -gini / max(sample.effective_n - 1, 1)
    return build_interval("gini_donations", gini, margin, bias=bias)


def describe_sample(sample: Sample) -> dict[str, float]:
    """The sample sizes, and the mean and the Gini measures with their 95% intervals."""
    return {
        "n": sample.n,
        "cluster_count": sample.unit_count,
        "effective_n": sample.effective_n,
        "degrees_of_freedom": sample.degrees_of_freedom,
        **estimate_mean(sample, "mean_donation"),
        "mean_donation_standard_error": sample.compute_standard_error(sample.shares),
        **estimate_gini_bins(
            sample.histogram, sample.histogram_covariance, sample.degrees_of_freedom
        ),
        **estimate_gini_donations(sample),
    }
