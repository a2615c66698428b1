"""Statistical comparisons with the independent implementations."""

import io
import subprocess

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import stats

import altruism
from altruism.simulation.replicates import simulate_replicates
from support import numpy_reference, probes
from support.study import ROOT

FAMILY_LEVEL = 0.001  # the joint significance level of a family of tests
SCENARIOS = yaml.safe_load((ROOT / "config.yaml").read_text())["scenarios"]


def parametrize_size(name, quick_value, long_value):
    """Run a test with `quick_value` in `make test`, and with `long_value` in `make verify`."""
    values = [quick_value, pytest.param(long_value, marks=pytest.mark.verify)]
    return pytest.mark.parametrize(name, values)


def assert_no_rejection(p_values, planned_count=None):
    """Apply Bonferroni's bound, which holds for any dependence between the tests.

    With `planned_count` it can be called before all tests have run, so that a fault shows early.
    """
    worst, count = min(p_values, key=p_values.get), planned_count or len(p_values)
    assert p_values[worst] > FAMILY_LEVEL / count, f"distributions differ: {worst}"
    if len(p_values) == count:
        print(f"\n{count} tests; least p {p_values[worst]:.2g}, limit {FAMILY_LEVEL / count:.2g}")


def compute_ks_p_value(first, second):
    # Rounded, so that 0.49999994 against 0.5 is a tie. Ties only make the test conservative.
    first, second = (np.round(np.asarray(sample, float), 5) for sample in (first, second))
    return stats.ks_2samp(first, second, method="asymp").pvalue


def compute_features(agents, rng):
    """Statistics with one independent value for each replicate."""
    aspirations, donations = (agents[name].astype(float) for name in ("aspiration", "donation"))
    agent = np.arange(len(donations)), rng.integers(donations.shape[1], size=len(donations))
    features = {
        "mean donation": donations.mean(axis=1),
        "mean aspiration": aspirations.mean(axis=1),
        "spread": donations.std(axis=1),
        "highest donation": donations.max(axis=1),
        "one agent's donation": donations[agent],
        "one agent's aspiration": aspirations[agent],
        "one agent's gap": (aspirations - donations)[agent],
    }
    deviations = donations - donations.mean(axis=1, keepdims=True)
    for name in agents.keys() & {"degree", "type", "learning_rate", "habituation"}:
        features[f"covariance of donation and {name}"] = (deviations * agents[name]).mean(axis=1)
    return features


def get_agent_arrays(records):
    """The per-agent arrays of `records`, with the names that the NumPy reference uses."""
    agents = {key.removeprefix("agent_"): records[key] for key in records if "agent_" in key}
    return agents | {"aspiration": records["aspirations"], "donation": records["donations"]}


def compare_with_numpy_reference(values, replicate_count, rng):
    """A p-value for each feature of the cell with the given `build_model` arguments."""
    model = probes.build_model(**values)
    records = simulate_replicates(model, probes.SEED, range(replicate_count))
    expected_agents = numpy_reference.simulate_agents(model, replicate_count, rng)
    actual, expected = (
        compute_features(agents, rng) for agents in (get_agent_arrays(records), expected_agents)
    )
    if "idle_share" in records:
        actual["idle share"] = records["idle_share"]
        game_counts = expected_agents["game_count"].mean(axis=1)
        expected["idle share"] = 1 - 2 * game_counts / model.parameters.max_steps
    return {
        (name, str(values)): compute_ks_p_value(actual[name], expected[name]) for name in actual
    }


def build_c_program(name, directory):
    flags = ["-O3", "-march=native", "-ffast-math", "-DHOLD_AT_ONE"]
    source = ROOT / "benchmarks/baselines" / f"{name}.c"
    subprocess.run(["cc", *flags, source, "-lm", "-o", directory / name], check=True)
    return directory / name


def run_c_program(program, arguments, input_text=""):
    command = [program, *map(str, arguments)]
    result = subprocess.run(command, input=input_text, capture_output=True, text=True, check=True)
    return pd.read_csv(io.StringIO(result.stdout))


def read_reference_cells():
    """The default cells as benchmarks/baselines/scalar.c gives them, built with -DHOLD_AT_ONE."""
    return pd.read_csv(ROOT / "tests/data/reference_cells.csv")


def check_reference_cells(cells, replicate_count):
    """Test both means of each cell, as one family. Return the z scores."""
    scores, degrees_of_freedom = [], []
    for cell in cells.to_dict("records"):
        rates = {name: cell[name] for name in ("learning_rate", "habituation")}
        actual = altruism.simulate(
            **rates, **SCENARIOS[cell["scenario"]], replicates=replicate_count
        )
        for name in ("mean_donation", "mean_aspiration"):
            variance = (
                actual[name].var() / replicate_count + cell[f"{name}_sd"] ** 2 / cell["replicates"]
            )
            # The reference has five digits, and the kernel flushes donations below 1e-12 to zero.
            scores.append((actual[name].mean() - cell[name]) / np.sqrt(variance + 1e-12))
            degrees_of_freedom.append(min(replicate_count, cell["replicates"]) - 1)
    scores = np.array(scores)
    assert (2 * stats.t.sf(np.abs(scores), degrees_of_freedom)).min() > FAMILY_LEVEL / len(scores)
    # This detects a small bias that all cells share. The two means of a cell are correlated.
    assert abs(scores[::2].mean()) * np.sqrt(len(cells)) < 4
    return scores
