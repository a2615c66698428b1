"""Measures of a distribution of donations. Each works along an array's last axis."""

import numbers

import numpy as np
from numpy.typing import ArrayLike, NDArray

from altruism.arrays import Array
from altruism.errors import AltruismError

PAPER_BINS = 10
MAX_BINS = 1000  # A bin must be far wider than EDGE_TOLERANCE.
# Learners who converge on 1/2 from below stall at 0.49999994, and a typed 0.3 is not 3/10.
EDGE_TOLERANCE = 1e-5
COLLAPSED = 1e-3  # A run whose mean donation is below this has collapsed to zero.


def get_bin_index(shares: Array, bins: int = PAPER_BINS) -> Array:
    """n / bins ≤ share < (n + 1) / bins, with 1 in the last bin."""
    scaled = (shares.astype(np.float64) + EDGE_TOLERANCE) * bins
    indices: Array = np.minimum(scaled.astype(np.intp), bins - 1)
    return indices


def assign_bins(shares: ArrayLike, bins: int = PAPER_BINS) -> NDArray[np.intp]:
    """The index of each share's bin, as in every histogram of this package.

    Bin n holds n / bins ≤ share < (n + 1) / bins, and the last bin also holds 1. A share within
    0.00001 below an edge counts as on it, because learners who approach 0.5 from below stop at
    about 0.4999998. So `assign_bins(donations) >= 5` finds all agents who give at least half,
    and `donations >= 0.5` does not.

    Args:
        shares: Donations or aspirations from 0 to 1, of any shape.
        bins: The number of equal bins.
    """
    if not (isinstance(bins, numbers.Integral) and 2 <= int(bins) <= MAX_BINS):
        raise AltruismError(f"bins is {bins!r}. Give a whole number from 2 to {MAX_BINS:,}.")
    try:
        values = np.asarray(shares, np.float64)
    except TypeError, ValueError:
        raise AltruismError(
            "shares is not an array of numbers. For a column of arrays, such as `donations`, "
            "pass one row at a time, or np.stack(column)."
        ) from None
    is_valid = (values >= -EDGE_TOLERANCE) & (values <= 1 + EDGE_TOLERANCE)
    if not is_valid.all():
        raise AltruismError(
            f"shares contains {values[~is_valid][0]}. Give shares of the endowment, from 0 to 1."
        )
    return get_bin_index(values, bins)


def compute_histograms(shares: Array, bins: int = PAPER_BINS) -> Array:
    """The frequencies in each row of `shares`: (runs, agents) to (runs, bins)."""
    runs, agents = shares.shape
    slots = get_bin_index(shares, bins) + bins * np.arange(runs)[:, None]
    frequencies: Array = (
        np.bincount(slots.ravel(), minlength=runs * bins).reshape(runs, bins) / agents
    )
    return frequencies


def compute_sorted_gini(values: Array, weights: Array) -> Array:
    """The textbook Gini coefficient of rising `values`, whose `weights` sum to one."""
    rank = 2 * np.cumsum(weights, axis=-1) - weights - 1
    # Measured from the least value, so that equal values give exactly zero.
    inequality = ((values - values[..., :1]) * (weights * rank)).sum(axis=-1)
    mean = (values * weights).sum(axis=-1)
    coefficient: Array = inequality / np.where(mean > 0, mean, 1)
    return coefficient


def compute_gini(values: Array) -> Array:
    """The Gini coefficient, with no small-sample correction.

    Of donations it is `gini_donations`, and of the ten bin frequencies the paper's `gini_bins`.
    """
    count = values.shape[-1]
    return compute_sorted_gini(np.sort(values).astype(np.float64), np.full(count, 1 / count))


def compute_total_variation(first: Array, second: Array) -> Array:
    """The share of people who would have to change bins."""
    distance: Array = np.abs(first - second).sum(axis=-1) / 2
    return distance


def compute_wasserstein_distance(first: Array, second: Array) -> Array:
    """How far they would have to move on average, as a share of the endowment."""
    distance: Array = np.abs(np.cumsum(first - second, axis=-1)).mean(axis=-1)
    return distance


DISTANCES = {
    "total_variation": compute_total_variation,
    "wasserstein": compute_wasserstein_distance,
}
