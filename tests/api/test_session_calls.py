"""`simulate_sessions`, and what short runs and responses change in the other functions."""

import numpy as np
import pandas as pd
import pytest

import altruism
from altruism import AltruismError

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
    pd.testing.assert_frame_equal(
        games, altruism.simulate_sessions(sessions=2500, threads=1, **LABORATORY)
    )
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
