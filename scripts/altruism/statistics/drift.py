"""Whether a cell's mean donation was still changing when its runs stopped."""

import math

import numpy as np
import pandas as pd
from scipy.special import stdtr

from altruism.arrays import Array
from altruism.statistics.intervals import build_interval, compute_standard_error, get_critical_value
from altruism.statistics.multiple_testing import adjust_benjamini_hochberg

FALSE_DISCOVERY_RATE = 0.05
# A smaller change of the mean donation in one window is never flagged, whatever its p-value.
NEGLIGIBLE_DRIFT = 1e-4


def estimate_drift(drifts: Array) -> dict[str, float]:
    """The mean of the replicates' `drifts`, its interval, and the p-value of a two-sided t-test."""
    mean, error = float(drifts.mean()), compute_standard_error(drifts)
    degrees_of_freedom = len(drifts) - 1
    margin = get_critical_value(degrees_of_freedom) * error
    p_value = float(mean == 0) if error == 0 else 2 * stdtr(degrees_of_freedom, -abs(mean) / error)
    interval = build_interval("drift", mean, margin, lower_bound=-math.inf, upper_bound=math.inf)
    return interval | {"drift_p_value": float(p_value)}


def flag_drifting_cells(summary: pd.DataFrame) -> pd.DataFrame:
    """Add `drifting` to a scenario's summary, with the false discovery rate controlled."""
    is_candidate = (summary["unconverged"] < summary["replicates"]) & (
        summary["drift"].abs() > NEGLIGIBLE_DRIFT
    )
    p_values = np.where(is_candidate, summary["drift_p_value"].fillna(1), 1)
    return summary.assign(drifting=adjust_benjamini_hochberg(p_values) <= FALSE_DISCOVERY_RATE)
