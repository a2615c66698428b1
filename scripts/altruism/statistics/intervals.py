"""95% confidence intervals. Each function returns the columns X, X_low and X_high."""

import functools
import itertools
import math

import numpy as np
from scipy.special import ndtr, stdtr, stdtrit

from altruism.arrays import Array
from altruism.statistics.distributions import PAPER_BINS, compute_gini, compute_total_variation

MAX_GINI_BINS = 1 - 1 / PAPER_BINS
# A fraction of a term's own margin. In simulations, 1/2 undercovers a flat histogram at n = 30.
_BIAS_SHRINKAGE = 0.6
# A run with this frequency in one bin acts as a single draw from the bins.
_CONSENSUS_FREQUENCY = 0.9
# The change in `gini_bins` when all agents move to the bin that is next in rank.
_GINI_BINS_STEP = 2 / PAPER_BINS

# `gini_bins` is the sum of the absolute values of this matrix times the frequencies.
_first_bins, _second_bins = np.triu_indices(PAPER_BINS, 1)
_BIN_DIFFERENCES = (np.eye(PAPER_BINS)[_first_bins] - np.eye(PAPER_BINS)[_second_bins]) / PAPER_BINS
_SIGNS = np.array(list(itertools.product((1.0, -1.0), repeat=PAPER_BINS)))


@functools.lru_cache
def get_critical_value(degrees_of_freedom: float) -> float:
    """Student's 97.5% quantile, or NaN without degrees of freedom."""
    return float(stdtrit(degrees_of_freedom, 0.975)) if degrees_of_freedom > 0 else math.nan


def compute_t_test_p_value(estimate: float, error: float, degrees_of_freedom: float) -> float:
    """The two-sided p-value of `estimate` against zero, or NaN if `error` is NaN."""
    if error == 0:
        return float(estimate == 0)
    return float(2 * stdtr(degrees_of_freedom, -abs(estimate) / error))


def combine_degrees_of_freedom(variances: list[float], degrees_of_freedom: list[float]) -> float:
    """The Welch-Satterthwaite degrees of freedom of a sum of independent variance estimates."""
    if min(degrees_of_freedom) <= 0:
        return 0
    denominator = sum(v**2 / df for v, df in zip(variances, degrees_of_freedom, strict=True))
    return sum(variances) ** 2 / denominator if denominator > 0 else min(degrees_of_freedom)


def compute_minimum_margin(effect: float, unit_count: float) -> float:
    """The margin for an outcome that the sample lacks, and that changes a measure by `effect`.

    By the rule of three, its probability may be as high as 3 / `unit_count`. A standard error
    cannot show that: it is zero if all units agree.
    """
    return 3 * effect / unit_count


def build_interval(
    name: str,
    estimate: float,
    margin: float,
    *,
    bias: float = 0,
    lower_bound: float = 0,
    upper_bound: float = 1,
) -> dict[str, float]:
    """`estimate` ± `margin` within the bounds, extended on one side to allow for `bias`."""
    low = max(estimate - margin - max(bias, 0), lower_bound)
    high = min(estimate + margin - min(bias, 0), upper_bound)
    # `min` and `max` return their first argument if it is NaN, so a NaN margin stays blank.
    low, high = float(min(low, estimate)), float(max(high, estimate))
    return {name: estimate, f"{name}_low": low, f"{name}_high": high}


def compute_standard_error(values: Array) -> float:
    """The standard error of the mean, or NaN for a single value."""
    return float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else math.nan


def compute_confidence_interval(
    name: str,
    values: Array,
    *,
    lower_bound: float = 0,
    upper_bound: float = 1,
    minimum_margin: float = 0,
) -> dict[str, float]:
    """The mean of independent `values`, with Student's interval."""
    margin = max(
        get_critical_value(len(values) - 1) * compute_standard_error(values), minimum_margin
    )
    return build_interval(
        name, float(values.mean()), margin, lower_bound=lower_bound, upper_bound=upper_bound
    )


def _estimate_mean_histogram(frequencies: Array) -> tuple[Array, Array]:
    """The mean of (replicates, bins) `frequencies`, and the covariance matrix of that mean."""
    replicate_count = len(frequencies)
    mean = frequencies.mean(axis=0, dtype=np.float64)
    residuals = frequencies - mean
    return mean, residuals.T @ residuals / (replicate_count * max(replicate_count - 1, 1))


def _estimate_absolute_bias(terms: Array, variances: Array, critical_value: float) -> float:
    """A high estimate of the bias of sum(|terms|).

    Noise inflates the absolute value of a term whose true value is near zero, by the excess of a
    folded normal's mean. That excess is evaluated with each term shrunk toward zero, because the
    term's own size is inflated too.
    """
    errors = np.sqrt(np.maximum(variances, 1e-30))
    z = np.maximum(np.abs(terms) / errors - _BIAS_SHRINKAGE * critical_value, 0)
    return 2 * float(errors @ (np.exp(-z * z / 2) / math.sqrt(2 * math.pi) - z * ndtr(-z)))


def _compute_consensus_share(frequencies: Array) -> float:
    return float((frequencies.max(axis=1) >= _CONSENSUS_FREQUENCY).mean())


def estimate_gini_bins(
    histogram: Array, covariance: Array, degrees_of_freedom: float, consensus_share: float = 1
) -> dict[str, float]:
    """`gini_bins` of an estimated `histogram` that has the `covariance` matrix.

    `consensus_share` is the share of the sampled units that each lie in a single bin.
    """
    critical_value = get_critical_value(degrees_of_freedom)
    terms = _BIN_DIFFERENCES @ histogram
    variances = ((_BIN_DIFFERENCES @ covariance) * _BIN_DIFFERENCES).sum(axis=1)
    gradient = np.where(terms > 0, 1.0, -1.0) @ _BIN_DIFFERENCES
    margin = max(
        critical_value * math.sqrt(max(float(gradient @ covariance @ gradient), 0)),
        compute_minimum_margin(_GINI_BINS_STEP * consensus_share, degrees_of_freedom + 1),
    )
    bias = _estimate_absolute_bias(terms, variances, critical_value)
    estimate = float(compute_gini(histogram))
    return build_interval("gini_bins", estimate, margin, bias=bias, upper_bound=MAX_GINI_BINS)


def compute_gini_bins_interval(frequencies: Array) -> dict[str, float]:
    """`gini_bins` of the mean of the (replicates, bins) `frequencies`."""
    histogram, covariance = _estimate_mean_histogram(frequencies)
    consensus_share = _compute_consensus_share(frequencies)
    return estimate_gini_bins(histogram, covariance, len(frequencies) - 1, consensus_share)


def compute_gini_bins_per_run_interval(values: Array, frequencies: Array) -> dict[str, float]:
    """The mean of the replicates' own `gini_bins`, which are in `values`."""
    # A consensus near a bin edge is split between two bins, which is half a step.
    effect = _GINI_BINS_STEP / 2 * _compute_consensus_share(frequencies)
    return compute_confidence_interval(
        "gini_bins_per_run",
        values,
        upper_bound=MAX_GINI_BINS,
        minimum_margin=compute_minimum_margin(effect, len(values)),
    )


def compute_total_variation_interval(
    frequencies: Array,
    target: Array,
    target_covariance: Array | None = None,
    target_degrees_of_freedom: float = math.inf,
) -> dict[str, float]:
    """The distance between the mean of the (replicates, bins) `frequencies` and `target`.

    With `target_covariance`, the interval includes the sampling error of `target`.
    """
    histogram, covariance = _estimate_mean_histogram(frequencies)
    covariances = [covariance, 0 * covariance if target_covariance is None else target_covariance]
    terms = (histogram - target) / 2
    gradient = np.where(terms > 0, 0.5, -0.5)
    variances = [max(float(gradient @ matrix @ gradient), 0) for matrix in covariances]
    critical_value = get_critical_value(
        combine_degrees_of_freedom(variances, [len(frequencies) - 1, target_degrees_of_freedom])
    )
    margin = max(
        critical_value * math.sqrt(sum(variances)),
        compute_minimum_margin(_compute_consensus_share(frequencies), len(frequencies)),
        compute_minimum_margin(1, target_degrees_of_freedom + 1),
    )
    covariance = covariances[0] + covariances[1]
    bias = _estimate_absolute_bias(terms, np.diag(covariance) / 4, critical_value)
    # Unusual replicates fill the bins that the others leave empty, and so lower the distance. As in
    # Wilson's interval for a rare event, allow for two more of them than were seen.
    bias += 2 * float(compute_total_variation(frequencies, histogram).mean()) / len(frequencies)
    estimate = float(compute_total_variation(histogram, target))
    interval = build_interval("total_variation", estimate, margin, bias=bias)
    # The true signs of the terms may differ from the estimated ones, and have a larger variance.
    errors = np.sqrt(np.maximum(((_SIGNS @ covariance) * _SIGNS).sum(axis=1), 0)) / 2
    high = min(float((_SIGNS @ terms + critical_value * errors).max()), 1.0)
    return interval | {"total_variation_high": max(interval["total_variation_high"], high)}
