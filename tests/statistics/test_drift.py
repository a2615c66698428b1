"""The change in a run's second half, and the flag `drifting`."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import altruism
from altruism.statistics.drift import (
    compute_second_half_change,
    estimate_change,
    find_discoveries,
    flag_drifting_cells,
)


def compute_flags(p_values, **columns):
    summary = pd.DataFrame({"second_half_change_p_value": p_values, "second_half_change": -0.1})
    summary = summary.assign(**{"replicates": 20, "unconverged": 0} | columns)
    return flag_drifting_cells(summary)["drifting"].tolist()


def test_a_change_has_students_interval_and_test():
    changes = np.random.default_rng(0).normal(-0.01, 0.02, 12)
    expected = stats.ttest_1samp(changes, 0)
    assert list(estimate_change("drift", changes).values()) == pytest.approx(
        [changes.mean(), *expected.confidence_interval(0.95), expected.pvalue]
    )


@pytest.mark.parametrize(
    ("p_values", "expected"),
    [
        ([0.012, 0.3, 0.6, 0.9], [True, False, False, False]),
        ([0.013, 0.3, 0.6, 0.9], [False, False, False, False]),
        ([0.013, 0.024, 0.04, 0.9], [True, True, False, False]),
        ([0.049, 0.049, 0.049, 0.049], [True, True, True, True]),
        ([0.051, np.nan], [False, False]),
    ],
)
def test_the_false_discovery_rate_is_five_percent(p_values, expected):
    assert compute_flags(p_values) == expected


def test_the_discoveries_are_those_of_scipy():
    for p_values in np.random.default_rng(1).random((200, 12)) ** 4:
        expected = stats.false_discovery_control(p_values) <= 0.05
        assert find_discoveries(p_values).tolist() == expected.tolist()


def test_drifting_needs_a_converged_run_and_a_change_that_is_not_negligible():
    flags = compute_flags([0, 0, 0], unconverged=[19, 20, 0], second_half_change=[0.1, 0.1, 1e-5])
    assert flags == [True, False, False]


@pytest.mark.parametrize(
    ("schedule", "expected"), [(None, [0.3, 0.2]), ([{"step": 60, "noise": 0.1}], [0.2, 0.1])]
)
def test_the_second_half_is_that_of_each_run_after_its_last_event(schedule, expected):
    records = {
        "steps": np.array([100, 200]),
        "trajectory_steps": np.tile([0, 50, 80, 130, 200], (2, 1)),
        "trajectory_mean_donation": np.tile([0.1, 0.2, 0.3, 0.4, 0.5], (2, 1)),
        "donations": np.tile([0.4, 0.6], (2, 1)),
    }
    parameters = altruism.Parameters(schedule=schedule or "")
    assert compute_second_half_change(records, parameters) == pytest.approx(expected)


def test_the_effect_of_a_late_event_is_no_drift():
    schedule = [{"step": 700, "free_rider_share": 0.1}, {"step": 720, "free_rider_share": 0}]
    sweep = altruism.run_sweep(
        schedule=schedule, agents=50, transient=900, window=100, replicates=10
    )
    means = sweep.trajectories.set_index("step")["mean_donation"]
    assert means[1000] < means[501] - 0.05
    assert sweep.summary[["second_half_change", "drifting"]].to_numpy().tolist() == [[0, False]]


@pytest.mark.verify
@pytest.mark.parametrize(
    ("noise_rule", "expected_counts"), [("multiplicative", (8, 9)), ("additive", (0,))]
)
def test_only_multiplicative_noise_drifts(noise_rule, expected_counts):
    rates = [0.1, 0.5, 0.9]
    sweep = altruism.run_sweep(
        grid={"learning_rate": rates, "habituation": rates}, noise=0.1, noise_rule=noise_rule
    )
    assert sweep.summary["drifting"].sum() in expected_counts
