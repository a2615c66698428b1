"""Sobol indices, with and without sampling error in the outcomes."""

import numpy as np
import pytest
from SALib.sample import sobol
from SALib.test_functions import Ishigami

import altruism
from altruism.config.designs import build_unit_problem
from altruism.tables.sensitivity import compute_sobol_indices

ISHIGAMI_INDICES = {"first_order": [0.3139, 0.4424, 0], "total": [0.5576, 0.4424, 0.2437]}
ISHIGAMI_VARIANCE = 13.845
SMALL_RUNS = {"agents": 20, "transient": 50, "window": 10, "slope_tolerance": 1, "noise": 0.1}
RULE_WITH_UNREAD_PARAMETER = """
import altruism

class Parameters(altruism.Parameters):
    unread: float = 0.0

def compute_gift(agent, draws, model):
    return agent.donation
"""


def run_design(ranges, points=64, **settings):
    design = {"points": points, "ranges": {"habituation": {"from": 0.1, "to": 0.9}} | ranges}
    return altruism.run_sweep(sensitivity=design, **SMALL_RUNS | settings)


@pytest.mark.parametrize("noise", [0, 3])
def test_indices_of_ishigamis_function(noise):
    points = sobol.sample(build_unit_problem("xyz"), 4096, calc_second_order=False, seed=0)
    errors = np.random.default_rng(0).normal(0, noise, (2, len(points)))
    table = compute_sobol_indices(list("xyz"), Ishigami.evaluate((2 * points - 1) * np.pi) + errors)
    for name, exact in ISHIGAMI_INDICES.items():
        assert table[name].tolist() == pytest.approx(exact, abs=0.05 if noise else 0.02)
        assert ((table[f"{name}_low"] < exact) & (table[f"{name}_high"] > exact)).all()
    expected_share = noise**2 / 2 / (ISHIGAMI_VARIANCE + noise**2 / 2)
    assert table["sampling_share"].tolist() == pytest.approx([expected_share] * 3, abs=0.01)


@pytest.mark.parametrize(
    "outcomes",
    [np.full(16, 0.9), np.r_[np.nan, np.arange(15.0)], np.arange(16.0) * [[1], [-0.5]]],
    ids=["constant", "undefined", "sampling error only"],
)
def test_indices_are_blank_without_variance_to_explain(outcomes):
    table = compute_sobol_indices(["x", "y"], outcomes)
    assert table.filter(regex="first_order|total").isna().all(axis=None)


def test_a_parameter_that_no_rule_reads_explains_nothing(tmp_path):
    (tmp_path / "unread.py").write_text(RULE_WITH_UNREAD_PARAMETER)
    sweep = run_design(
        {"unread": {"from": 0, "to": 1}}, rule_file=str(tmp_path / "unread.py"), replicates=8
    )
    rows = sweep.sensitivity.query("parameter == 'unread'")
    assert ((rows["total_low"] < 0) & (rows["total_high"] > 0)).all()
    assert (rows["sampling_share"] > 0.02).all()
    # The share is the variance of a cell's mean, over the variance between the cells.
    variances = sweep.replicates.groupby(["habituation", "unread"])["mean_donation"].var()
    expected = variances.mean() / 8 / sweep.summary["mean_donation"].var()
    assert rows["sampling_share"].iloc[0] == pytest.approx(expected, rel=0.25)


def test_nothing_is_subtracted_between_cells_that_share_their_random_numbers():
    table = run_design({"tracked_agent_count": [0, 1]}, points=16, replicates=4).sensitivity
    rows = table.query("parameter == 'tracked_agent_count' and measure == 'gini_donations'")
    assert rows["total"].item() == 0 < rows["sampling_share"].item()


def test_one_replicate_leaves_the_sampling_share_blank():
    table = run_design({}, points=4, replicates=1).sensitivity
    assert table["sampling_share"].isna().all()
    assert table["total"].notna().all()


def test_the_intervals_span_95_percent_of_the_estimates_from_random_designs():
    """The outcome is x + y, so the total index of x is 1/2. Its rows are A, AB_x, AB_y and B."""
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 2, 4000, 256))
    variances = ((a[0] + a[1]).var(axis=1) + (b[0] + b[1]).var(axis=1)) / 2
    errors = ((b[0] - a[0]) ** 2 / 2).mean(axis=1) / variances - 0.5
    designs = np.stack([a[0] + a[1], b[0] + a[1], a[0] + b[1], b[0] + b[1]], axis=-1)[:10]
    rows = [compute_sobol_indices(["x", "y"], design.ravel()).iloc[0] for design in designs]
    margin = np.mean([row["total_high"] - row["total"] for row in rows])
    assert margin == pytest.approx(np.quantile(np.abs(errors), 0.95), rel=0.07)
