"""The long statistical check: `make verify`. Each family of tests has a joint level of 0.001."""

import itertools
import shutil
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import altruism
from altruism.parameters import SHARE_PARAMETERS, Parameters
from altruism.simulation.compiler import program
from altruism.simulation.networks import build_edges
from altruism.simulation.rules import load_rule
from support import probes, reference
from support.reference import assert_no_rejection, compute_ks_p_value
from support.study import ROOT, copy_project, replace_text

pytestmark = pytest.mark.verify


def draw_log_uniform(rng, low, high):
    return int(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_core_values(rng):
    return {
        "learning_rate": rng.choice(
            [rng.random(), 1, 10 ** rng.uniform(-4, -2)], p=[0.8, 0.1, 0.1]
        ),
        "habituation": rng.choice([rng.random(), 1, 0], p=[0.8, 0.1, 0.1]),
        "noise": rng.choice([0, 10 ** rng.uniform(-2, 0)], p=[0.2, 0.8]),
        "noise_rule": str(rng.choice(["multiplicative", "additive", "lapse"])),
        "start": str(rng.choice(["complement", "below_bound", "independent"])),
        **{name: rng.choice([0, rng.uniform(0, 0.2)]) for name in SHARE_PARAMETERS},
    }


def draw_network_values(rng):
    networks = ["lattice", "erdos_renyi", "watts_strogatz", "barabasi_albert", "groups"]
    return {
        "network": str(rng.choice(networks)),
        "agents": int(rng.choice([36, 64])),
        "mean_degree": int(rng.choice([2, 4, 8])),
        "rewiring_probability": rng.random(),
        "group_count": 2,
        "between_group_share": rng.uniform(0, 0.5),
        "placement": str(rng.choice(["random", "highest_degree", "lowest_degree"])),
    }


def test_the_papers_model_has_the_distributions_of_the_numpy_reference():
    rng, p_values, cell_count = np.random.default_rng(1), {}, 120
    for _ in range(cell_count):
        agent_count, step_count = draw_log_uniform(rng, 4, 1500), draw_log_uniform(rng, 2, 500)
        values = draw_core_values(rng) | {"agents": agent_count, "steps": step_count}
        replicate_count = int(np.clip(2e7 / agent_count / step_count, 300, 10_000))
        cell_p_values = reference.compare_with_numpy_reference(values, replicate_count, rng)
        p_values |= cell_p_values
        assert_no_rejection(p_values, planned_count=cell_count * len(cell_p_values))


def test_the_extensions_have_the_distributions_of_the_numpy_reference():
    rng, p_values = np.random.default_rng(3), {}
    for index in range(40):
        step_count = draw_log_uniform(rng, 5, 60)
        values = draw_core_values(rng) | draw_network_values(rng) | {"steps": step_count}
        if index % 4 == 0:
            values["network"] = "well_mixed"
        for name in ("learning_rate_dispersion", "habituation_dispersion"):
            values[name] = rng.choice([0, rng.random()])
        values["schedule"] = [
            {"step": step, "noise": rng.uniform(0, 0.2)}
            | {name: rng.choice([0, rng.uniform(0, 0.2)]) for name in SHARE_PARAMETERS}
            for step in sorted(rng.choice(step_count - 1, rng.integers(3), replace=False))
        ]
        p_values |= reference.compare_with_numpy_reference(values, 1000, rng)
    assert_no_rejection(p_values)


def test_the_papers_model_has_the_distributions_of_scalar_c(tmp_path):
    program = reference.build_c_program("scalar", tmp_path)
    rng, p_values = np.random.default_rng(2), {}
    for seed in range(40):
        agent_count, transient = draw_log_uniform(rng, 10, 1500), int(rng.integers(3000))
        rate, habituation, noise = min(1.1 * rng.random(), 1), rng.random(), rng.uniform(0, 0.3)
        envious, free_riders = (
            int(rng.choice([0, rng.integers(agent_count // k + 2)])) for k in (5, 200)
        )
        replicate_count = min(300_000 // agent_count, 3000)
        arguments = [rate, habituation, noise, envious, free_riders, agent_count, replicate_count]
        expected = reference.run_c_program(program, [*arguments, seed, transient])
        actual = altruism.simulate(
            learning_rate=rate,
            habituation=habituation,
            noise=noise,
            envious_share=envious / agent_count,
            free_rider_share=free_riders / agent_count,
            agents=agent_count,
            transient=transient,
            replicates=replicate_count,
        )
        donations = np.stack(actual["donations"]).astype(float)
        actual = actual.assign(
            sd_donation=donations.std(axis=1), bin0=(donations < 0.1).sum(axis=1)
        )
        for name in ("mean_donation", "mean_aspiration", "sd_donation", "bin0", "steps"):
            p_values[name, str(arguments)] = compute_ks_p_value(actual[name], expected[name])
    assert_no_rejection(p_values)


def test_networks_have_the_distributions_of_network_c(tmp_path):
    program = reference.build_c_program("network", tmp_path)
    rng, p_values = np.random.default_rng(4), {}
    for seed in range(30):
        agent_count = int(rng.choice([144, 400, 1600]))
        sizes = {"agents": agent_count, "mean_degree": int(rng.choice([2, 4, 16, 40]))}
        edges = build_edges(probes.build_model(**draw_network_values(rng) | sizes), seed, 0)
        values = dict(zip(("learning_rate", "habituation"), rng.random(2), strict=True))
        values |= {"noise": rng.uniform(0, 0.3), "agents": agent_count}
        values["steps"], replicate_count = draw_log_uniform(rng, 5, 400), 500_000 // agent_count
        edge_text = "".join(f"{first} {second}\n" for first, second in edges.tolist())
        expected = reference.run_c_program(
            program, [*values.values(), replicate_count, seed], edge_text
        )
        records = probes.simulate_records(replicate_count, edges=edges, **values)
        for name, actual in (
            ("mean_donation", records["donations"].mean(axis=1)),
            ("mean_aspiration", records["aspirations"].mean(axis=1)),
            ("sd_donation", records["donations"].std(axis=1)),
        ):
            p_values[name, seed] = compute_ks_p_value(actual, expected[name])
    assert_no_rejection(p_values)


def test_all_605_reference_cells():
    scores = reference.check_reference_cells(reference.read_reference_cells(), replicate_count=100)
    print(
        f"\n{len(scores)} z scores: mean {scores.mean():.3f}, s.d. {scores.std():.3f}, "
        f"largest {np.abs(scores).max():.2f}"
    )


def measure_rounding_bias(monkeypatch, **values):
    """The largest mean difference of float32 from float64, on the same random numbers."""
    means = []
    for precision in (program.PAPER_FLOAT32, program.PAPER_FLOAT64):
        monkeypatch.setattr(program, "_choose_precision", lambda _, chosen=precision: chosen)
        records = probes.simulate_records(20, **{"agents": 200, "steps": 10**6} | values)
        means.append([records[key].mean(dtype=float) for key in ("donations", "aspirations")])
    bias = np.abs(np.subtract(*means)).max()
    print(f"\nbias {bias:.2g}")
    return bias


@pytest.mark.parametrize(
    "values",
    [
        {"learning_rate": 0.01, "habituation": 0.01},
        {"learning_rate": 0.01, "habituation": 0.01, "noise": 0.01},
        {"learning_rate": 0.01, "habituation": 0.9, "noise": 0.01, "noise_rule": "additive"},
        {"learning_rate": 0.9, "habituation": 0.01, "noise": 0.01},
        {"learning_rate": 0, "habituation": 0, "noise": 1e-4},
        {"noise": 2e-4},
        {"noise": 1e-5, "noise_rule": "lapse"},
        {"noise": 0.03, "agents": 1000},
        {"learning_rate": 0.9, "noise": 0.4, "noise_rule": "additive"},
        {"learning_rate": 1, "noise": 0.2, "noise_rule": "lapse"},
    ],
    ids=str,
)
def test_float32_has_no_bias_in_the_cells_that_use_it(monkeypatch, values):
    assert program.build_programs(load_rule(), Parameters(**values))[0].dtype == "float32"
    # This is a tenth of the last digit that the report shows.
    assert measure_rounding_bias(monkeypatch, **values) < 1e-4


def test_float32_would_be_biased_in_a_cell_that_uses_float64(monkeypatch):
    values = {"learning_rate": 1e-7, "habituation": 1e-7}
    assert program.build_programs(load_rule(), Parameters(**values))[0].dtype == "float64"
    assert measure_rounding_bias(monkeypatch, **values) > 1e-4


def test_replicates_cells_and_seeds_are_uncorrelated():
    base = {"agents": 20, "noise": 0.1, "transient": 0, "window": 20, "max_steps": 20}
    changes = [
        {},
        {"seed": 2018},
        {"noise": 0.100001},
        {"agents": 21},
        {"learning_rate": 0.6},
        {"habituation": 0.6},
    ]
    means = [
        altruism.simulate(**base | change, replicates=50_000)["mean_donation"].to_numpy()
        for change in changes
    ]
    p_values = {}
    for i, j in itertools.combinations_with_replacement(range(len(means)), 2):
        for lag in (0, 1, 2, 16, 100)[i == j :]:
            first, second = means[i][lag:], means[j][: len(means[j]) - lag]
            p_values[i, j, lag] = stats.pearsonr(first, second).pvalue
    assert_no_rejection(p_values)


@pytest.mark.parametrize(
    ("file_name", "correct_code", "faulty_code", "test_name"),
    [
        ("kernel/well_mixed.py", "row_count - 1)", "row_count - 2)", "papers_model"),
        ("rule.py", "donation + habituation *", "donation + habituation**2 *", "papers_model"),
        (
            "kernel/greedy_matching.py",
            "self._emit_scan(visitor, edges, word)",
            "visitor",
            "extensions",
        ),
    ],
    ids=["biased matching", "wrong equation", "no second choice"],
)
def test_an_injected_fault_is_detected(tmp_path, file_name, correct_code, faulty_code, test_name):
    copy_project(tmp_path)
    shutil.copytree(ROOT / "tests", tmp_path / "tests")
    replace_text(tmp_path / "scripts/altruism/simulation" / file_name, correct_code, faulty_code)
    selection = ["tests/simulation/test_verification.py", "-k", f"{test_name} and numpy_reference"]
    command = [sys.executable, "-m", "pytest", "-m", "verify", *selection]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "AssertionError: distributions differ" in result.stdout
