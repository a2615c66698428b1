"""`mean_learner_donation`, which leaves out the agents of fixed state."""

import numpy as np
import pytest

import altruism

SHORT_RUNS = {"agents": 16, "transient": 20, "window": 10, "slope_tolerance": 1, "replicates": 5}
RULE_WITH_OWN_TYPES = """
import altruism
from altruism.simulation.rules.declarations import AgentType

class Parameters(altruism.Parameters):
    saint_share: float = 0.0
    cautious_share: float = 0.0

AGENT_TYPES = {
    "saint": AgentType("saint_share", fixed_state=(0.0, 1.0)),
    "cautious": AgentType("cautious_share", max_donation=0.2),
}
"""


def test_a_free_rider_does_not_lower_the_donations_of_agents_who_do_not_learn(tmp_path):
    (tmp_path / "lab.csv").write_text("gave\n4\n4\n")
    summary = altruism.run_sweep(
        grid={"free_rider_share": [0, 1 / 16, 1]},
        learning_rate=0,
        habituation=0,
        start="dataset",
        start_dataset="lab",
        datasets={"lab": {"path": str(tmp_path / "lab.csv"), "donation": "gave", "endowment": 16}},
        **SHORT_RUNS,
    ).summary
    assert summary["mean_donation"].tolist() == [0.25, 0.25 * 15 / 16, 0]
    np.testing.assert_array_equal(summary["mean_learner_donation"], [0.25, 0.25, np.nan])


@pytest.mark.parametrize(
    "parameters",
    [
        {"envious_share": 0.25, "free_rider_share": 0.1, "egalitarian_share": 0.2},
        {"free_rider_share": 0.2, "schedule": [{"step": 15, "free_rider_share": 0.1}]},
        {
            "rule_file": "own_types.py",
            "saint_share": 0.2,
            "cautious_share": 0.2,
            "network": "lattice",
        },
    ],
    ids=["built-in types", "schedule", "own types"],
)
def test_only_the_agents_of_fixed_state_are_left_out(tmp_path, monkeypatch, parameters):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own_types.py").write_text(RULE_WITH_OWN_TYPES)
    agents = altruism.simulate_agents(**SHORT_RUNS, **parameters)
    learners = agents[agents["type"].isin(["learner", "envious", "cautious"])]
    assert len(learners) < len(agents)
    actual = altruism.simulate(**SHORT_RUNS, **parameters)["mean_learner_donation"]
    np.testing.assert_allclose(actual, learners.groupby("replicate")["donation"].mean(), rtol=1e-6)


def test_without_fixed_agents_it_equals_the_mean_donation():
    rows = altruism.simulate(**SHORT_RUNS | {"agents": 300}, noise=0.1)
    assert rows["mean_learner_donation"].equals(rows["mean_donation"])
