"""The power of Welch's test, from simulated experiments."""

import numpy as np
from scipy.stats import binomtest, ttest_ind_from_stats

from altruism.arrays import Array

SIGNIFICANCE_LEVEL = 0.05


def estimate_rejection_rate(control: Array, treated: Array) -> dict[str, float]:
    """The columns of `estimate_power`, from outcomes of shape (sessions, experiments).

    A NaN outcome is left out. An experiment with fewer than two others in an arm does not reject.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        moments = [*_compute_moments(control), *_compute_moments(treated)]
        p_values = ttest_ind_from_stats(*moments, equal_var=False).pvalue
    rejections = binomtest(int((p_values < SIGNIFICANCE_LEVEL).sum()), len(p_values))
    interval = rejections.proportion_ci(method="wilson")
    return {
        "power": rejections.statistic,
        "power_low": interval.low,
        "power_high": interval.high,
        "mean_difference": float(np.nanmean(treated) - np.nanmean(control)),
    }


def _compute_moments(outcomes: Array) -> tuple[Array, Array, Array]:
    """Each experiment's mean, standard deviation and number of outcomes."""
    counts = np.isfinite(outcomes).sum(axis=0)
    means = np.nansum(outcomes, axis=0) / counts
    return means, np.sqrt(np.nansum((outcomes - means) ** 2, axis=0) / (counts - 1)), counts
