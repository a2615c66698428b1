"""`simulate_sessions`, `estimate_power`, and short runs and responses in the other functions."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import altruism
from altruism import AltruismError
from altruism.statistics.power import estimate_rejection_rate

LABORATORY = {"agents": 16, "rounds": 15, "token_count": 10, "noise": 0.1, "response_noise": 0.05}


def test_the_table_has_a_row_for_each_subject_and_round():
    games = altruism.simulate_sessions(
        sessions=3, **LABORATORY | {"agents": 5}, free_rider_share=0.2
    )
    keys = ["session", "round", "subject"]
    assert list(games) == [*keys, "partner", "role", "type", "gave", "received", "expected"]
    expected_keys = pd.MultiIndex.from_product([range(1, 4), range(1, 16), range(1, 6)])
    assert list(games.set_index(keys).index) == list(expected_keys)
    idle = games[games["partner"].isna()]
    assert len(idle) == 45 and idle[["role", "gave", "received", "expected"]].isna().all(axis=None)
    dictators = games[games["role"] == "dictator"]
    pairs = dictators.merge(games, left_on=[*keys[:2], "partner"], right_on=keys)
    assert len(pairs) == 90 and (pairs["role_y"] == "recipient").all()
    assert (pairs["gave_x"] == pairs["received_y"]).all()
    assert set(dictators["gave"]) <= {tokens / 10 for tokens in range(11)}
    assert set(dictators.loc[dictators["type"] == "free_rider", "gave"]) == {0}


def test_threads_change_no_value_and_the_seed_does():
    games = altruism.simulate_sessions(sessions=2500, threads=3, **LABORATORY)
    assert games["session"].is_monotonic_increasing and games["session"].nunique() == 2500
    assert games.equals(altruism.simulate_sessions(sessions=2500, threads=1, **LABORATORY))
    assert not altruism.simulate_sessions(sessions=1, seed=1, **LABORATORY).equals(games[:240])


def test_an_edge_list_names_the_subjects(tmp_path):
    (tmp_path / "edges.csv").write_text("source,target\nAda,Bo\nCy,Di\n")
    games = altruism.simulate_sessions(
        rounds=3, network="edge_list", edge_list_path=tmp_path / "edges.csv"
    )
    names = games.groupby("subject")["subject_name"].first()
    pairs = {*zip(games["subject_name"], names[games["partner"]], strict=True)}
    assert pairs == {("Ada", "Bo"), ("Bo", "Ada"), ("Cy", "Di"), ("Di", "Cy")}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rounds": None}, "rounds is not set"),
        ({"sessions": 0}, "sessions: found 0"),
        ({"sessions": 10**7}, "rows to hold in memory"),
        ({"session": 3}, "sessions"),
        ({"max_steps": 15}, "Remove either rounds or max_steps"),
    ],
)
def test_a_bad_call_is_refused(arguments, message):
    with pytest.raises(AltruismError, match=message):
        altruism.simulate_sessions(**LABORATORY | arguments)


def test_a_short_run_is_neither_unconverged_nor_drifting():
    sweep = altruism.run_sweep(grid={"rounds": [1, 15]}, agents=16, noise=0.1, replicates=200)
    summary = sweep.summary
    assert summary["mean_steps"].tolist() == [1, 15]
    assert summary["second_half_change_p_value"][0] < 1e-6  # enough to flag any other cell
    assert not summary["unconverged"].any() and not summary["drifting"].any()
    assert sweep.trajectories["step"].tolist() == [0, 1, *range(16)]
    assert np.isnan(summary["drift"]).all()


def test_a_short_run_has_a_linear_axis():
    sweep = altruism.run_sweep(grid={"noise": [0, 0.1]}, agents=16, rounds=15, replicates=5)
    (ax,) = altruism.plot_trajectories(sweep.select(noise=0.1)).axes
    assert (ax.get_xscale(), ax.get_xlabel(), ax.get_xlim()) == ("linear", "Step", (0, 15))
    (grid,) = altruism.plot_trajectories(sweep).axes
    intervals = np.diff(grid.collections[-1].get_segments()[0][:, 0])
    np.testing.assert_allclose(intervals, np.full(15, intervals[0]))


def test_comparisons_include_response_noise_except_for_confederates():
    values = {"agents": 1000, "rounds": 1, "token_count": 100, "learning_rate": 0, "habituation": 0}
    data = {"table": pd.DataFrame({"gave": [50] * 9}), "donation": "gave", "endowment": 100}
    sweep = altruism.run_sweep(
        grid={"response_noise": [0, 0.1], "egalitarian_share": [0.5]},
        start="dataset",
        start_dataset="halves",
        datasets={"halves": data},
        **values,
    )
    # A noisy gift of 0.5 stays in its bin if it is rounded to between 0.50 and 0.59.
    staying_share = stats.norm.cdf(0.95) - stats.norm.cdf(-0.05)
    distances = sweep.distances["total_variation"]
    assert distances.tolist() == pytest.approx([0, 0.5 * (1 - staying_share)], abs=0.005)


def test_the_outcomes_and_the_power_have_their_check_values():
    treatment = {"free_rider_share": 1 / 16}
    outcomes = [
        altruism.simulate_sessions(sessions=10_000, **LABORATORY, **arm)
        .query("round >= 11 and type == 'learner'")
        .groupby("session")["gave"]
        .mean()
        .mean()
        for arm in ({}, treatment)
    ]
    assert outcomes == pytest.approx([0.371, 0.313], abs=0.002)
    power = altruism.estimate_power(
        treatment=treatment, sessions=[5, 15], from_round=11, **LABORATORY
    )
    assert list(power) == ["sessions", "power", "power_low", "power_high", "mean_difference"]
    # From 200,000 sessions in each arm of a separate NumPy program, within 3 standard errors.
    assert power["power"].tolist() == pytest.approx([0.286, 0.772], abs=0.014)
    assert power["mean_difference"].tolist() == pytest.approx([0.313 - 0.371] * 2, abs=0.002)

    (ax,) = altruism.plot_power(power[::-1], label="One $free-rider$").axes
    assert ax.containers[0][0].get_xydata().tolist() == power[["sessions", "power"]].values.tolist()
    with pytest.raises(AltruismError, match="Pass the result of estimate_power"):
        altruism.plot_power(power[["power"]])


def test_arms_that_share_a_seed_are_independent():
    """With shared random numbers, the two arms would be equal and never differ significantly."""
    power = altruism.estimate_power(treatment={}, sessions=10, experiments=3000, **LABORATORY)
    assert power["power"].item() == pytest.approx(0.05, abs=0.012)


def test_the_rejections_are_those_of_scipy_without_blank_outcomes():
    control, treated = np.random.default_rng(1).normal([[[0]], [[1]]], size=(2, 6, 200))
    control[0, ::2] = treated[:2, ::3] = np.nan
    p_values = stats.ttest_ind(control, treated, equal_var=False, nan_policy="omit").pvalue
    assert estimate_rejection_rate(control, treated)["power"] == (p_values < 0.05).mean()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sessions": [1, 5]}, "sessions: found 1"),
        ({"from_round": 16}, r"at most rounds \(15\)"),
        ({"treatment": {"rounds": 5}, "from_round": 11}, r"at most rounds \(5\)"),
        ({"treatment": {"free_riders": 1}}, "treatment: free_riders.*free_rider_share"),
        ({"treatment": "noise"}, "treatment: found noise"),
        ({"treatment": {"free_rider_share": 1}, "experiments": 2}, "fixed state"),
        ({"agents": 10**6}, "rows to simulate"),
    ],
)
def test_a_bad_plan_is_refused(arguments, message):
    with pytest.raises(AltruismError, match=message):
        altruism.estimate_power(**LABORATORY | {"treatment": {}, "sessions": 5} | arguments)
