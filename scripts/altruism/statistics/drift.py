"""Whether a cell's mean donation was still changing when its runs stopped."""

import math

import numpy as np
lazy import pandas as pd

from altruism.arrays import Array, Records
from altruism.parameters import Parameters
lazy from altruism.statistics import intervals

FALSE_DISCOVERY_RATE = 0.05
# A smaller change of the mean donation is never flagged, whatever its p-value.
NEGLIGIBLE_CHANGE = 1e-4


def compute_second_half_change(records: Records, parameters: Parameters) -> Array:
    """Each run's final mean donation, less that at the last recorded step of its first half.

    With a schedule, only the steps after the last event count, since an event is no drift.
    """
    first_step = parameters.events[-1].step if parameters.schedule else 0
    midpoints = (first_step + records["steps"]) // 2
    indices = np.searchsorted(records["trajectory_steps"][0], midpoints, side="right") - 1
    earlier = records["trajectory_mean_donation"][np.arange(len(indices)), indices]
    changes: Array = records["donations"].mean(axis=1, dtype=np.float64) - earlier
    # The trajectory is float32, and its rounding error is no change.
    changes[np.abs(changes) < np.finfo(np.float32).eps] = 0
    return changes


def estimate_change(name: str, changes: Array) -> dict[str, float]:
    """The mean of the replicates' `changes`, its interval, and the p-value of its t-test."""
    interval = intervals.compute_confidence_interval(
        name, changes, lower_bound=-math.inf, upper_bound=math.inf
    )
    error = intervals.compute_standard_error(changes)
    p_value = intervals.compute_t_test_p_value(interval[name], error, len(changes) - 1)
    return interval | {f"{name}_p_value": p_value}


def flag_drifting_cells(summary: pd.DataFrame) -> pd.DataFrame:
    """Add `drifting` to a scenario's summary, with the false discovery rate controlled.

    Only a cell that passed the stop rule is tested. One with `rounds` claims no stationary state.
    """
    is_candidate = (summary["unconverged"] < summary["replicates"]) & (
        summary["second_half_change"].abs() > NEGLIGIBLE_CHANGE
    )
    if "rounds" in summary:
        is_candidate &= summary["rounds"] == 0
    p_values = np.where(is_candidate, summary["second_half_change_p_value"].fillna(1), 1)
    return summary.assign(drifting=find_discoveries(p_values))


def find_discoveries(p_values: Array) -> Array:
    """Benjamini and Hochberg's procedure. Importing SciPy's would slow a small sweep by a fifth."""
    ordered = np.sort(p_values)
    limits = FALSE_DISCOVERY_RATE * np.arange(1, len(ordered) + 1) / len(ordered)
    return np.asarray(p_values <= ordered.max(where=ordered <= limits, initial=-1))
