"""Permutation tests and intervals for the differences between treatments."""

import itertools
import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from altruism.arrays import Array
from altruism.statistics.intervals import (
    build_interval,
    combine_degrees_of_freedom,
    compute_minimum_margin,
    get_critical_value,
)
from altruism.statistics.measures import compute_wasserstein_distance
from altruism.statistics.multiple_testing import adjust_holm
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
    for column in ("p_value", "distribution_p_value"):
        table[column] = adjust_holm(table[f"{column}_unadjusted"].to_numpy(float))
    return table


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
    is_within = len(shared[0]) == treatment.unit_count == reference.unit_count
    mean_p_value, distribution_p_value = _compute_p_values(samples, shared, rng, permutation_count)
    return {
        "design": "within" if is_within else "mixed" if len(shared[0]) else "between",
        **_estimate_mean_difference(samples, shared),
        "p_value_unadjusted": mean_p_value,
        "wasserstein": float(
            compute_wasserstein_distance(treatment.histogram, reference.histogram)
        ),
        "distribution_p_value_unadjusted": distribution_p_value,
    }


def _estimate_mean_difference(
    samples: tuple[Sample, Sample], shared: list[Array]
) -> dict[str, float]:
    """Welch's interval, less the covariance that shared clusters cause."""
    first, second = (
        sample.compute_jackknife_deviations(sample.sum_by_unit(sample.shares)[:, None])[:, 0]
        for sample in samples
    )
    variances = [float(first @ first), float(second @ second)]
    covariance = float(first[shared[0]] @ second[shared[1]])
    own_degrees = [sample.degrees_of_freedom for sample in samples]
    degrees_of_freedom = (
        min(own_degrees) if len(shared[0]) else combine_degrees_of_freedom(variances, own_degrees)
    )
    error = math.sqrt(max(sum(variances) - 2 * covariance, 0))
    margin = get_critical_value(degrees_of_freedom) * error
    if error < 1e-8:  # All units agree.
        margin = compute_minimum_margin(1, min(sample.unit_count for sample in samples))
    difference = samples[0].mean - samples[1].mean
    return build_interval("mean_difference", difference, margin, lower_bound=-1)


def _compute_p_values(
    samples: tuple[Sample, Sample],
    shared: list[Array],
    rng: np.random.Generator,
    permutation_count: int,
) -> tuple[float, float]:
    """The p-values of the mean difference and of the Wasserstein distance.

    A permutation swaps the treatments at random within each shared cluster, and reassigns the
    other units between the treatments. Both statistics depend only on each treatment's sums of a
    few features of its units, so only those sums are permuted.
    """
    center = (samples[0].mean + samples[1].mean) / 2  # Centering avoids cancellation.
    sizes = [sample.unit_sizes for sample in samples]
    totals = [sample.sum_by_unit(sample.shares - center) for sample in samples]
    features = []
    for own, other in ((0, 1), (1, 0)):
        size, total, other_size = sizes[own], totals[own], np.zeros(len(sizes[own]))
        other_size[shared[own]] = sizes[other][shared[other]]
        moments = [size, total, total**2, total * size, size**2, total * other_size]
        features.append(np.column_stack([*moments, samples[own].unit_bin_counts]))
    multiplicities = [sample.unit_multiplicities for sample in samples]
    observed, observed_reference = (m @ f for m, f in zip(multiplicities, features, strict=True))

    first_shared, second_shared = features[0][shared[0]], features[1][shared[1]]
    unshared_features, unshared_multiplicities = (
        [np.delete(array, indices, axis=0) for array, indices in zip(arrays, shared, strict=True)]
        for arrays in (features, multiplicities)
    )
    pooled_features = np.concatenate(unshared_features)
    pooled_multiplicities = np.concatenate(unshared_multiplicities)
    subset_size = round(unshared_multiplicities[0].sum())
    permuted = _draw_swapped_sums(first_shared, second_shared, permutation_count, rng)
    permuted += _draw_subset_sums(
        pooled_features, pooled_multiplicities, subset_size, permutation_count, rng
    )
    subset_share = subset_size / max(pooled_multiplicities.sum(), 1)
    expected = (first_shared + second_shared).sum(axis=0) / 2
    expected += subset_share * (pooled_multiplicities @ pooled_features)
    sums = np.vstack([expected, observed, permuted])
    statistics = _compute_statistics(
        sums,
        observed + observed_reference - sums,
        total_product=float(first_shared[:, 1] @ second_shared[:, 1]),
        size_product=float(first_shared[:, 0] @ second_shared[:, 0]),
    )
    # The tolerance keeps ties that rounding would break.
    p_values = (statistics >= statistics[:, :1] * (1 - 1e-7) - 1e-7).mean(axis=1)
    return float(p_values[0]), float(p_values[1])


def _compute_statistics(
    first: Array, second: Array, *, total_product: float, size_product: float
) -> Array:
    """Both statistics, of shape (2, permutations), from each treatment's sums of features.

    Row 0 of the sums is their expected value, from which the other rows' differences are measured:
    in a mixed design, the treatments differ on average if the shared clusters differ from the rest.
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
    mean_differences, histogram_differences = means[0] - means[1], histograms[0] - histograms[1]
    distances = [
        np.abs(mean_differences[1:] - mean_differences[0]),
        compute_wasserstein_distance(histogram_differences[1:], histogram_differences[0]),
    ]
    statistics: Array = distances / np.sqrt(np.maximum(variance - 2 * covariance, 1e-14))[1:]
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
