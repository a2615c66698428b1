"""The differences between treatments. Each estimate has its own interval and its own test."""

import itertools
import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from altruism.arrays import Array
from altruism.statistics.distributions import compute_wasserstein_distance
from altruism.statistics.intervals import (
    build_interval,
    combine_degrees_of_freedom,
    compute_minimum_margin,
    compute_standard_error,
    compute_t_test_p_value,
    get_critical_value,
)
from altruism.statistics.sample import Sample

# Enough for Holm's correction to reject at 5% among the 276 pairs of 24 treatments.
PERMUTATION_COUNT = 9999
# With this many units to choose or to swap, their permuted sums are drawn from the normal limit.
_NORMAL_LIMIT_UNIT_COUNT = 100

CONTRAST_COLUMNS = (
    "treatment",
    "reference",
    "design",
    "mean_difference",
    "mean_difference_low",
    "mean_difference_high",
    "p_value",
    "p_value_unadjusted",
    "wasserstein",
    "distribution_p_value",
    "distribution_p_value_unadjusted",
    "shared_cluster_count",
    "paired_difference",
    "paired_difference_low",
    "paired_difference_high",
    "paired_p_value",
    "paired_p_value_unadjusted",
)


def compute_contrasts(samples: Mapping[str, Sample], seed: int) -> pd.DataFrame:
    """A row for each pair of treatments, with p-values that are corrected for all the pairs."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        [
            {"treatment": treatment, "reference": reference}
            | compare_samples(samples[treatment], samples[reference], rng)
            for reference, treatment in itertools.combinations(samples, 2)
        ],
        columns=CONTRAST_COLUMNS,
    )
    for column in ("p_value", "distribution_p_value", "paired_p_value"):
        p_values = table[f"{column}_unadjusted"].dropna()
        table[column] = pd.Series(adjust_holm(p_values.to_numpy(float)), p_values.index)
    return table


def adjust_holm(p_values: Array) -> Array:
    """Holm's adjusted p-values, which control the chance of any false rejection."""
    order = np.argsort(p_values)
    scaled = p_values[order] * np.arange(len(order), 0, -1)
    adjusted: Array = np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)]
    return adjusted


def compare_samples(
    treatment: Sample,
    reference: Sample,
    rng: np.random.Generator,
    permutation_count: int = PERMUTATION_COUNT,
) -> dict[str, float | str]:
    """The columns of one pair, without the correction for multiple comparisons."""
    samples = (treatment, reference)
    # The indices, in each sample, of the clusters that are in both.
    shared = [np.empty(0, int)] * 2
    if treatment.clusters is not None and reference.clusters is not None:
        _, *shared = np.intersect1d(
            treatment.unit_ids, reference.unit_ids, assume_unique=True, return_indices=True
        )
    shared_count = len(shared[0])
    is_within = shared_count == treatment.unit_count == reference.unit_count
    design = "within" if is_within else "mixed" if shared_count else "between"

    interval, mean_p_value, degrees_of_freedom = _estimate_mean_difference(samples, shared)
    distance = float(compute_wasserstein_distance(treatment.histogram, reference.histogram))
    if design == "mixed":
        # No permutation tests these quantities, since it would hold fixed which clusters are
        # shared, and so ignore that they can differ from the others.
        null_distances = _draw_null_distances(
            samples, shared, degrees_of_freedom, permutation_count, rng
        )
        distribution_p_value = _compute_exceedance_share(np.append(distance, null_distances))
    else:
        statistics = _permute_statistics(samples, is_within, permutation_count, rng)
        mean_p_value, distribution_p_value = map(_compute_exceedance_share, statistics)
    return {
        "design": design,
        **interval,
        "p_value_unadjusted": mean_p_value,
        "wasserstein": distance,
        "distribution_p_value_unadjusted": distribution_p_value,
        "shared_cluster_count": shared_count,
        **(_estimate_paired_difference(samples, shared) if shared_count else {}),
    }


def _apply_t_test(
    name: str, difference: float, error: float, degrees_of_freedom: float, unit_count: int
) -> tuple[dict[str, float], float]:
    """Student's interval, and the p-value that is below 0.05 if the interval excludes zero."""
    critical_value = get_critical_value(degrees_of_freedom)
    if error < 1e-8:  # All units agree.
        error = compute_minimum_margin(1, unit_count) / critical_value
    interval = build_interval(name, difference, critical_value * error, lower_bound=-1)
    return interval, compute_t_test_p_value(difference, error, degrees_of_freedom)


def _estimate_mean_difference(
    samples: tuple[Sample, Sample], shared: list[Array]
) -> tuple[dict[str, float], float, float]:
    """Welch's interval, p-value and degrees of freedom, allowing for the shared clusters."""
    first, second = (
        sample.compute_jackknife_deviations(sample.unit_totals[:, None])[:, 0] for sample in samples
    )
    variances = [float(first @ first), float(second @ second)]
    covariance = float(first[shared[0]] @ second[shared[1]])
    own_degrees = [sample.degrees_of_freedom for sample in samples]
    degrees_of_freedom = (
        min(own_degrees) if len(shared[0]) else combine_degrees_of_freedom(variances, own_degrees)
    )
    interval, p_value = _apply_t_test(
        "mean_difference",
        samples[0].mean - samples[1].mean,
        math.sqrt(max(sum(variances) - 2 * covariance, 0)),
        degrees_of_freedom,
        min(sample.unit_count for sample in samples),
    )
    return interval, p_value, degrees_of_freedom


def _estimate_paired_difference(
    samples: tuple[Sample, Sample], shared: list[Array]
) -> dict[str, float]:
    """The paired t-test of the shared clusters' own means, in which each cluster counts once."""
    first, second = (
        sample.unit_totals[indices] / sample.unit_sizes[indices]
        for sample, indices in zip(samples, shared, strict=True)
    )
    differences = first - second
    interval, p_value = _apply_t_test(
        "paired_difference",
        float(differences.mean()),
        compute_standard_error(differences),
        len(differences) - 1,
        len(differences),
    )
    return interval | {"paired_p_value_unadjusted": p_value}


def _compute_exceedance_share(statistics: Array) -> float:
    """The Monte Carlo p-value of `statistics[0]`, given draws under the null in the rest."""
    if np.isnan(statistics).any():
        return math.nan
    # The tolerance keeps ties that rounding would break.
    return float((statistics >= statistics[0] * (1 - 1e-7) - 1e-7).mean())


def _draw_null_distances(
    samples: tuple[Sample, Sample],
    shared: list[Array],
    degrees_of_freedom: float,
    count: int,
    rng: np.random.Generator,
) -> Array:
    """Wasserstein distances that the sampling error of the two histograms alone would give."""
    if degrees_of_freedom == 0:
        return np.full(count, math.nan)
    first, second = (sample.histogram_deviations for sample in samples)
    deviations = np.vstack(
        [
            first[shared[0]] - second[shared[1]],
            np.delete(first, shared[0], axis=0),
            np.delete(second, shared[1], axis=0),
        ]
    )
    distances = compute_wasserstein_distance(_draw_normal_sums(deviations, count, rng), np.zeros(1))
    # The covariance is estimated, so the errors follow a multivariate t distribution.
    distances /= np.sqrt(rng.chisquare(degrees_of_freedom, count) / degrees_of_freedom)
    if np.linalg.norm(deviations) < 1e-8:  # All units agree, as in `_apply_t_test`.
        distances += compute_minimum_margin(1, degrees_of_freedom + 1)
    return distances


def _permute_statistics(
    samples: tuple[Sample, Sample], is_within: bool, count: int, rng: np.random.Generator
) -> Array:
    """The two statistics of the data and of `count` permutations, of shape (2, 1 + count).

    A permutation swaps the treatments at random within each cluster if `is_within`, and otherwise
    reassigns the units. Both statistics depend only on each treatment's sums of a few features of
    its units, so only those sums are permuted.
    """
    center = (samples[0].mean + samples[1].mean) / 2  # Centering avoids cancellation.
    sizes = [sample.unit_sizes for sample in samples]
    totals = [sample.unit_totals - center * sample.unit_sizes for sample in samples]
    features = []
    for own, other in ((0, 1), (1, 0)):
        size, total = sizes[own], totals[own]
        other_size = sizes[other] if is_within else 0
        moments = [size, total, total**2, total * size, size**2, total * other_size]
        features.append(np.column_stack([*moments, samples[own].unit_bin_counts]))
    multiplicities = [sample.unit_multiplicities for sample in samples]
    observed, observed_reference = (m @ f for m, f in zip(multiplicities, features, strict=True))

    if is_within:
        permuted = _draw_swapped_sums(features[0], features[1], count, rng)
    else:
        pooled = np.concatenate(features), np.concatenate(multiplicities)
        permuted = _draw_subset_sums(*pooled, samples[0].unit_count, count, rng)
    sums = np.vstack([observed, permuted])
    return _compute_statistics(
        sums,
        observed + observed_reference - sums,
        total_product=float(totals[0] @ totals[1]) if is_within else 0,
        size_product=float(sizes[0] @ sizes[1]) if is_within else 0,
    )


def _compute_statistics(
    first: Array, second: Array, *, total_product: float, size_product: float
) -> Array:
    """Both statistics, of shape (2, permutations), from each treatment's sums of features.

    The differences are divided by the cluster-robust standard error of the mean difference, which
    keeps a test's level when the treatments differ in variance or in cluster size.
    """
    means, histograms, variance = [], [], 0.0
    for sums in (first, second):
        size, total, total_squares, cross_products, size_squares = sums.T[:5]
        mean = total / size
        variance += (total_squares - 2 * mean * cross_products + mean**2 * size_squares) / size**2
        means.append(mean)
        histograms.append(sums[:, 6:] / size[:, None])
    covariance = (
        total_product
        - means[1] * first[:, 5]
        - means[0] * second[:, 5]
        + means[0] * means[1] * size_product
    ) / (first[:, 0] * second[:, 0])
    distances = [np.abs(means[0] - means[1]), compute_wasserstein_distance(*histograms)]
    statistics: Array = distances / np.sqrt(np.maximum(variance - 2 * covariance, 1e-14))
    return statistics


def _draw_normal_sums(deviations: Array, count: int, rng: np.random.Generator) -> Array:
    """Draws with mean zero and the covariance matrix `deviations.T @ deviations`."""
    variances, axes = np.linalg.eigh(deviations.T @ deviations)
    # The symmetric square root does not depend on the signs that LAPACK gives the eigenvectors.
    root = axes * np.sqrt(np.maximum(variances, 0)) @ axes.T
    draws: Array = rng.standard_normal((count, len(root))) @ root
    return draws


def _draw_swapped_sums(first: Array, second: Array, count: int, rng: np.random.Generator) -> Array:
    """Sums that take each row from `first` or from `second` with equal probability."""
    center, deviations = (first + second).sum(axis=0) / 2, (first - second) / 2
    if len(first) >= _NORMAL_LIMIT_UNIT_COUNT:
        sums: Array = center + _draw_normal_sums(deviations, count, rng)
    else:
        sums = (
            center + (2.0 * rng.integers(2, size=(count, len(first)), dtype=bool) - 1) @ deviations
        )
    return sums


def _draw_subset_sums(
    features: Array, multiplicities: Array, subset_size: int, count: int, rng: np.random.Generator
) -> Array:
    """Sums of `features` over random subsets of units. Each row stands for several units."""
    unit_count, total = round(multiplicities.sum()), multiplicities @ features
    sums: Array
    if 2 * subset_size > unit_count:
        complement_size = unit_count - subset_size
        sums = total - _draw_subset_sums(features, multiplicities, complement_size, count, rng)
    elif subset_size >= _NORMAL_LIMIT_UNIT_COUNT:
        scale = subset_size * (1 - subset_size / unit_count) / (unit_count - 1)
        deviations = np.sqrt(scale * multiplicities)[:, None] * (features - total / unit_count)
        sums = total * subset_size / unit_count + _draw_normal_sums(deviations, count, rng)
    else:
        units = _draw_subsets(unit_count, subset_size, count, rng).ravel()
        rows = np.repeat(np.arange(len(features), dtype=np.int32), multiplicities.astype(int))[
            units
        ]
        row_starts = np.arange(count + 1) * subset_size
        sums = csr_array((np.ones(len(rows)), rows, row_starts), (count, len(features))) @ features
    return sums


def _draw_subsets(unit_count: int, subset_size: int, count: int, rng: np.random.Generator) -> Array:
    """`count` random subsets of `range(unit_count)`, one in each row, by Floyd's algorithm."""
    subsets = np.empty((subset_size, count), np.min_scalar_type(unit_count))
    for index, maximum in enumerate(range(unit_count - subset_size, unit_count)):
        draws = rng.integers(maximum + 1, size=count, dtype=subsets.dtype)
        subsets[index] = np.where((subsets[:index] == draws).any(axis=0), maximum, draws)
    return subsets.T
