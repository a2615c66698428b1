"""Whole runs of the compiled kernel."""

import os
import pickle
import platform
import subprocess
import sys

import llvmlite.binding as llvm
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import altruism
from altruism.errors import InterruptedRunError
from altruism.simulation import protocol, replicates
from support import numpy_reference, probes
from support.probes import assert_records_equal, build_model, simulate_records
from support.reference import check_reference_cells, read_reference_cells
from support.study import ROOT

SHORT_RUN = {"agents": 60, "transient": 40, "window": 10, "max_steps": 50}
ALL_TYPES = {"envious_share": 0.2, "free_rider_share": 0.05, "egalitarian_share": 0.1}
DISPERSED = {"learning_rate_dispersion": 0.2, "habituation_dispersion": 0.3}


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"agents": 2, "noise": 0.1},
        {"agents": 1101, "noise": 0.1, "start": "below_bound", **ALL_TYPES},
        {"agents": 65, "noise": 0.3, "noise_rule": "additive", "start": "independent"},
        {"noise": 0.3, "noise_rule": "additive", "learning_rate": 1},
        {"agents": 63, "noise": 0.2, "noise_rule": "lapse", **ALL_TYPES},
        {"noise": 0.1, "learning_rate": 0.001, "habituation": 0.9, **ALL_TYPES},
        {"agents": 1101, "noise": 0.1, **DISPERSED, **ALL_TYPES},
        {"agents": 301, "noise": 0.1, "network": "barabasi_albert", **DISPERSED, **ALL_TYPES},
        {"noise": 0.1, "learning_rate": 0.001, "network": "erdos_renyi", "mean_degree": 1.5},
    ],
    ids=str,
)
def test_kernel_equals_the_numpy_reference_on_the_same_matchings_and_noise(values):
    values = SHORT_RUN | {"learning_rate": 0.3, "habituation": 0.6} | values
    model, actual = build_model(**values), simulate_records(**values)
    probe, parameters = probes.MatchingProbe(model), model.parameters
    agents = {name: array[0].astype(float) for name, array in probe.initial_agents.items()}
    aspirations, donations, types = agents["aspiration"], agents["donation"], agents["type"]
    moments = [(donations.mean(), aspirations.mean(), donations.std())]
    for _ in range(50):
        _, recipients, dictators, draw = probe.play_step()
        if parameters.noise_rule == "lapse":
            draw = draw < parameters.noise, draw / parameters.noise
        numpy_reference.play_games(parameters, agents, recipients, donations[dictators], draw)
        moments.append((donations.mean(), aspirations.mean(), donations.std()))

    assert tuple(np.bincount(types.astype(int), minlength=4)) == parameters.type_counts
    for agent_type in np.unique(types):
        for key, expected in (("aspirations", aspirations), ("donations", donations)):
            states = np.sort(actual[key][0, np.sort(types) == agent_type])
            np.testing.assert_allclose(states, np.sort(expected[types == agent_type]), atol=1e-5)
    moments = np.array(moments)
    for name, expected in zip(
        ("mean_donation", "mean_aspiration", "spread"), moments.T, strict=True
    ):
        expected_points = expected[actual["trajectory_steps"]]
        np.testing.assert_allclose(actual[f"trajectory_{name}"], expected_points, atol=1e-5)
    expected_slope = np.polyfit(range(10), moments[41:, 0], 1)[0]
    assert actual["drift"][0] == pytest.approx(10 * expected_slope, abs=1e-6)


def test_without_learning_habituation_or_noise_no_state_changes():
    records = simulate_records(3, **SHORT_RUN, learning_rate=0, habituation=0)
    assert not np.ptp(records["trajectory_mean_donation"], axis=1).any()
    assert np.array_equal(records["donations"], 1 - records["aspirations"])


def test_without_learning_no_aspiration_changes():
    early, late = (
        simulate_records(agents=60, steps=steps, learning_rate=0, noise=0.1) for steps in (10, 500)
    )
    assert np.array_equal(np.sort(early["aspirations"]), np.sort(late["aspirations"]))
    assert not np.array_equal(early["donations"], late["donations"])


@given(st.integers(20, 200), st.floats(0.01, 1), st.floats(0.01, 1), st.sampled_from([0, 0.1, 1]))
def test_each_agent_type_follows_its_rule(agent_count, learning_rate, habituation, noise):
    rates = {"learning_rate": learning_rate, "habituation": habituation}
    values = ALL_TYPES | rates | {"agents": agent_count, "noise": noise, "steps": 50}
    records, counts = simulate_records(**values), build_model(**values).parameters.type_counts
    states = np.column_stack([records["aspirations"][0], records["donations"][0]])
    _, envious, free_riders, egalitarians = np.split(states, np.cumsum(counts)[:-1])
    assert ((states >= 0) & (states <= 1)).all()
    assert (envious[:, 1] <= 0.5).all()
    assert (free_riders == (1, 0)).all()
    assert (egalitarians == 0.5).all()
    assert noise or (states.sum(axis=1) <= 1 + 1e-7).all()


def test_free_riders_reduce_donations_at_the_theoretical_rate():
    """Once Equation 4 has stopped binding, only a free-rider's gift changes the expected mean."""
    values = {"habituation": 0.3, "agents": 100, "free_rider_share": 0.02, "replicates": 400}
    early, late = (
        altruism.simulate(**values, transient=0, window=steps, max_steps=steps)["mean_donation"]
        for steps in (100, 400)
    )
    ratios, gift_probability = late / early, 0.5 * 2 / 99
    assert abs(ratios.mean() - (1 - 0.3 * gift_probability) ** 300) < 4 * ratios.sem() < 0.005


def test_no_aspiration_is_rounded_to_one():
    records = simulate_records(20, learning_rate=0.999, noise=1, noise_rule="additive", steps=52)
    assert 0.999999 < records["aspirations"].max() < 1


def test_tiny_rates_are_not_lost_to_rounding():
    records = simulate_records(agents=100, learning_rate=1e-8, habituation=0, steps=101_000)
    first, last = records["trajectory_mean_aspiration"][0, [0, -1]]
    # Each of 50,000 games moves A by l × (1 - A) s or l × A s, which average about -0.07 l.
    assert 1e-5 < first - last < 1e-4


def test_a_run_stops_at_the_first_window_whose_slope_is_below_the_tolerance():
    values = {"agents": 50, "noise": 0.1, "transient": 7, "window": 20, "max_steps": 100}
    records = simulate_records(200, **values, slope_tolerance=3e-4)
    steps, converged = records["steps"], records["converged"]
    assert set(steps[converged]) == {27, 47, 67, 87}
    assert set(steps[~converged]) == {100}
    assert np.array_equal(np.abs(records["drift"]) / 20 < 3e-4, converged)
    has_stopped = records["trajectory_steps"] > steps[:, None]
    assert np.array_equal(np.isnan(records["trajectory_spread"]), has_stopped)
    # The stop rule only truncates a run. It changes none of its random numbers.
    truncated = simulate_records(200, **values, steps=47)
    assert np.array_equal(truncated["donations"][steps == 47], records["donations"][steps == 47])


@pytest.mark.parametrize("transient", [0, 2000])
@pytest.mark.parametrize(
    "values",
    [
        {"habituation": 0.3},
        {"habituation": 1},
        {"habituation": 1, "network": "erdos_renyi", "mean_degree": 20, "tracked_agent_count": 3},
        {"habituation": 1, "schedule": [{"step": 0, "habituation": 0.9}]},
    ],
    ids=str,
)
def test_a_frozen_run_reports_what_the_full_run_would(monkeypatch, values, transient):
    values = values | {"transient": transient, "agents": 101, "window": 3000}
    batch = probes.create_batch(build_model(**values), 3)
    batch.play_phases(np.zeros(1, np.uint8))
    assert (batch.results.played_steps < batch.results.steps).all()
    actual = simulate_records(3, **values)
    monkeypatch.setattr(protocol, "FREEZE_CHECK_INTERVAL", 10**9)
    expected = simulate_records(3, **values)
    # This average covers the played steps only.
    assert actual.get("idle_share") == pytest.approx(expected.pop("idle_share", None), abs=0.005)
    assert_records_equal(actual, expected)


@pytest.mark.parametrize("values", [{}, {"network": "watts_strogatz", **DISPERSED, **ALL_TYPES}])
def test_values_do_not_depend_on_the_batch(monkeypatch, values):
    values = values | {"agents": 50, "noise": 0.1, "transient": 7, "window": 20, "max_steps": 200}
    values |= {"schedule": [{"step": 5, "envious_share": 0.1}], "tracked_agent_count": 2}
    expected = simulate_records(21, **values)
    assert len(set(expected["steps"])) > 1
    monkeypatch.setattr(replicates, "BATCH_SIZE", 1)
    assert_records_equal(simulate_records(21, **values), expected)


def test_the_cancel_flag_interrupts_a_run():
    model = build_model(noise=0.1, steps=10**9)
    with pytest.raises(InterruptedRunError):
        replicates.simulate_replicates(model, 1, range(1), np.ones(1, np.uint8))


def list_runnable_processors():
    """The other instruction sets that this machine can run."""
    features = llvm.get_host_cpu_features()
    optional = {"x86-64-v3": "avx2", "x86-64-v4": "avx512vl"} if "86" in platform.machine() else {}
    return ["generic", *(name for name, feature in optional.items() if features.get(feature))]


@pytest.mark.parametrize("processor", list_runnable_processors())
def test_other_processors_give_the_same_bits(processor):
    cells = [
        {"noise": 0.1, "agents": 1001},
        {"noise": 0.2, "noise_rule": "lapse", "learning_rate": 0.001, **ALL_TYPES},
        {"noise": 0.1, "network": "barabasi_albert", "mean_degree": 12, **DISPERSED},
    ]
    cells = [{"transient": 100, "window": 50, "max_steps": 200} | cell for cell in cells]
    script = f"""
import pickle, sys
from support import probes
pickle.dump([probes.simulate_records(3, **cell) for cell in {cells!r}], sys.stdout.buffer)
"""
    search_path = os.pathsep.join(str(ROOT / name) for name in ("scripts", "tests"))
    environment = os.environ | {"ALTRUISM_CPU": processor, "PYTHONPATH": search_path}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment)
    for actual, cell in zip(pickle.loads(output), cells, strict=True):
        assert_records_equal(actual, simulate_records(3, **cell))


def test_a_sample_of_the_reference_cells():
    check_reference_cells(read_reference_cells().sample(30, random_state=0), replicate_count=30)


def test_simulate_does_not_depend_on_threads_or_on_later_replicates():
    def simulate_rows(**arguments):
        return altruism.simulate(noise=0.1, transient=1000, **arguments)

    rows, first_rows = (
        simulate_rows(replicates=40, threads=3),
        simulate_rows(replicates=15, threads=1),
    )
    pd.testing.assert_frame_equal(rows[:15], first_rows, check_exact=True)
    assert rows["mean_donation"].is_unique
    other_means = simulate_rows(replicates=15, seed=1)["mean_donation"]
    assert not rows["mean_donation"].isin(other_means).any()


def test_simulate_names_every_bad_argument():
    with pytest.raises(altruism.AltruismError) as error:
        altruism.simulate(learning_rat=0.1, noise=np.True_, replicates=0, threads=0)
    for expected_text in (
        "Did you mean `learning_rate`",
        "noise: found True",
        "replicates: found 0",
        "threads",
    ):
        assert expected_text in str(error.value)
