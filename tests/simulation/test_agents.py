"""Dispersed rates, events, the empirical start and tracked histories, alone and combined."""

import numpy as np
import pytest
from scipy import stats

from altruism.errors import AltruismError
from altruism.measures import TRAJECTORY_MEASURES
from support import probes
from support.probes import assert_records_equal, order_by_node, simulate_records
from support.reference import assert_no_rejection, compare_with_numpy_reference, parametrize_size

LEARNER, ENVIOUS, FREE_RIDER, EGALITARIAN = range(4)
COMBINED_FEATURES = {
    "network": "barabasi_albert",
    "learning_rate_dispersion": 0.2,
    "envious_share": 0.1,
    "placement": "highest_degree",
}
# Each recipient counts her games and stores the latest step. Imitators copy the gift.
COUNTING_RULE = """
import altruism
from altruism.parameters import Share
from altruism.simulation import rule as paper
from altruism.simulation.rules import AgentType

class Parameters(altruism.Parameters):
    imitator_share: Share = 0.0
    increment: float = 1.0

AGENT_TYPES = paper.AGENT_TYPES | {"imitator": AgentType("imitator_share")}
AGENT_STATE = {"game_count": 0.0, "latest_step": -1.0}

def update_recipient(agent, gift, draws, model):
    aspiration, donation = paper.update_recipient(agent, gift, draws, model)
    donation = gift if agent.type == "imitator" else donation
    return aspiration, donation, agent.game_count + model.increment, model.step
"""


@pytest.fixture
def write_rule_file(tmp_path):
    def write_text(text):
        (tmp_path / "custom.py").write_text(text)
        return tmp_path / "custom.py"

    return write_text


def get_history(records, name):
    """A tracked field, of shape (replicates, trajectory steps, tracked agents)."""
    return records[f"tracked_{name}"].reshape(*records["trajectory_steps"].shape, -1)


@pytest.mark.parametrize(("mean", "dispersion"), [(0.3, 0.2), (0.9, 0.7), (0.3, 1), (0.5, 1e-320)])
def test_own_rates_have_the_stated_mean_and_variance(mean, dispersion):
    rates = {"learning_rate": mean, "habituation": mean}
    dispersions = {f"{name}_dispersion": dispersion for name in rates}
    records = simulate_records(agents=100_000, steps=2, **rates, **dispersions)
    samples = [records[f"agent_{name}"][0].astype(float) for name in rates]
    for sample in samples:
        assert sample.mean() == pytest.approx(mean, abs=0.006)
        assert sample.var() == pytest.approx(dispersion * mean * (1 - mean), rel=0.04)
    assert abs(np.cov(*samples)[0, 1]) < 0.003


@pytest.mark.parametrize("mean", [0, 1])
def test_dispersion_is_defined_at_the_edges_of_the_grid(mean):
    records = simulate_records(steps=5, learning_rate=mean, learning_rate_dispersion=0.5)
    assert (records["agent_learning_rate"] == mean).all()


def test_no_own_learning_rate_is_rounded_to_one_which_would_lock_an_aspiration():
    values = {"learning_rate_dispersion": 0.9, "noise": 0.4, "noise_rule": "additive"}
    records = simulate_records(steps=100, **values)
    assert 0.999999 < records["agent_learning_rate"].max() < 1
    assert records["aspirations"].max() < 1


def test_an_event_that_moves_a_dispersed_rate_keeps_each_agents_rank():
    values = {"network": "lattice", "agents": 2500, "learning_rate_dispersion": 0.1, "steps": 9}
    before, after = (
        order_by_node(simulate_records(**values, schedule=schedule), "agent_learning_rate")[0]
        for schedule in ([], [{"step": 5, "learning_rate": 0.7}])
    )
    assert stats.spearmanr(before, after).statistic == pytest.approx(1)
    assert after.mean() == pytest.approx(0.7, abs=0.015)


@parametrize_size("event_step", 130, 20_000)
@pytest.mark.parametrize(
    "values", [{"noise": 0.1}, {}, {"noise": 0.1, **COMBINED_FEATURES}], ids=str
)
def test_a_run_equals_its_unscheduled_pair_up_to_the_first_event(values, event_step):
    values = values | {"agents": 101, "steps": 2 * event_step, "tracked_agent_count": 4}
    # This learning rate takes float64 after the event.
    event = {"step": event_step, "free_rider_share": 0.1, "learning_rate": 0.001, "noise": 0.2}
    scheduled = simulate_records(3, **values, schedule=[event])
    control, truncated = (
        simulate_records(3, **values | {"steps": steps}) for steps in (2 * event_step, event_step)
    )
    steps = scheduled["trajectory_steps"][0]
    assert {*control["trajectory_steps"][0], *range(event_step, event_step + 7)} <= set(steps)
    is_before = steps <= event_step
    for name in TRAJECTORY_MEASURES:
        actual, expected = scheduled[f"trajectory_{name}"], truncated[f"trajectory_{name}"]
        assert np.array_equal(actual[:, is_before], expected)
    assert (scheduled["donations"].mean(axis=1) != control["donations"].mean(axis=1)).all()
    histories = get_history(scheduled, "donation"), get_history(truncated, "donation")
    assert np.array_equal(histories[0][:, is_before], histories[1])


@pytest.mark.parametrize(
    "values", [{"agents": 1101}, {"agents": 101, **COMBINED_FEATURES}], ids=str
)
def test_an_event_that_changes_no_parameter_changes_no_value(values):
    values = values | {"noise": 0.1, "steps": 50}
    actual = simulate_records(2, **values, schedule=[{"step": 20, "noise": 0.1}])
    assert np.array_equal(actual["donations"], simulate_records(2, **values)["donations"])


def test_events_convert_agents_and_former_members_copy_a_learner():
    schedule = [
        {"step": 2, "free_rider_share": 0.25, "envious_share": 0.5},
        {"step": 4, "free_rider_share": 0.05},
    ]
    # Nobody learns, so the events cause every change.
    values = {"learning_rate": 0, "habituation": 0, "agents": 40, "tracked_agent_count": 40}
    records = simulate_records(**values, schedule=schedule, steps=6)
    assert list(records["trajectory_steps"][0]) == list(range(7))
    types, aspirations, donations = (
        get_history(records, name)[0] for name in ("type", "aspiration", "donation")
    )
    counts = [np.bincount(row.astype(int), minlength=3).tolist() for row in types]
    assert counts == [[40, 0, 0]] * 3 + [[10, 20, 10]] * 2 + [[18, 20, 2]] * 2
    is_free_rider, is_envious = types[3] == FREE_RIDER, types[3] == ENVIOUS
    assert set(zip(aspirations[3, is_free_rider], donations[3, is_free_rider], strict=True)) == {
        (1, 0)
    }
    assert np.array_equal(donations[3, is_envious], np.minimum(donations[2, is_envious], 0.5))
    learner_states, final_states = (
        {(aspirations[step, k], donations[step, k]) for k in np.flatnonzero(types[step] == LEARNER)}
        for step in (4, 6)
    )
    assert final_states == learner_states


def test_former_members_start_afresh_if_there_is_no_learner():
    values = {"learning_rate": 0, "habituation": 0, "free_rider_share": 1, "steps": 5}
    records = simulate_records(**values, schedule=[{"step": 2, "free_rider_share": 0}])
    assert stats.kstest(records["aspirations"][0], "uniform").pvalue > 1e-4
    assert np.array_equal(records["donations"], 1 - records["aspirations"])


def test_a_population_that_has_frozen_responds_to_a_later_event():
    records = simulate_records(agents=20, steps=3000, schedule=[{"step": 2900, "noise": 0.1}])
    spread = dict(zip(records["trajectory_steps"][0], records["trajectory_spread"][0], strict=True))
    assert spread[2900] < 1e-5 < 0.01 < spread[3000]


def test_the_empirical_start_draws_weighted_donations_and_sets_the_aspiration():
    dataset = {"start_donations": np.array([0, 0.25, 0.5]), "start_weights": np.array([1, 3, 6])}
    records = simulate_records(agents=20_000, learning_rate=0, habituation=0, steps=2, **dataset)
    assert np.array_equal(records["aspirations"], records["donations"])
    donations, counts = np.unique(records["donations"], return_counts=True)
    assert list(donations) == [0, 0.25, 0.5]
    assert stats.chisquare(counts, [2000, 6000, 12_000]).pvalue > 1e-4


def test_the_empirical_start_needs_its_donations():
    with pytest.raises(AltruismError, match="start_dataset"):
        simulate_records(start="dataset", start_dataset="observed")


@parametrize_size("transient", 100, 20_000)
@pytest.mark.parametrize(
    "values", [{"noise": 0.1}, {}, {"noise": 0.1, **COMBINED_FEATURES}], ids=str
)
def test_tracking_changes_no_value(values, transient):
    schedule = [{"step": 50, "egalitarian_share": 0.1}]
    values = values | {"agents": 101, "transient": transient, "window": 20, "schedule": schedule}
    tracked = simulate_records(5, **values, tracked_agent_count=7)
    assert_records_equal(tracked, simulate_records(5, **values))


@pytest.mark.parametrize("values", [{}, COMBINED_FEATURES], ids=str)
def test_a_history_follows_one_agent_to_her_final_row(values):
    values = values | {"learning_rate": 0, "learning_rate_dispersion": 0, "noise": 0.1}
    records = simulate_records(4, agents=101, steps=50, tracked_agent_count=6, **values)
    assert not np.ptp(get_history(records, "aspiration"), axis=1).any()
    final_keys = {"aspiration": "aspirations", "donation": "donations"}
    for name, key in (final_keys | ({"type": "agent_type"} if "network" in values else {})).items():
        final_values = order_by_node(records, key) if "network" in values else records[key]
        expected = np.take_along_axis(final_values, records["tracked_index"], axis=1)
        assert np.array_equal(get_history(records, name)[:, -1], expected)


@parametrize_size("replicate_count", 300, 5000)
def test_combined_features_have_the_distributions_of_the_numpy_reference(replicate_count):
    invasion = [
        {"step": 4, "free_rider_share": 0.1, "habituation": 0.8},
        {"step": 14, "free_rider_share": 0, "egalitarian_share": 0.1, "noise": 0.05},
    ]
    cells = [
        {"learning_rate_dispersion": 0.5, "habituation_dispersion": 1, "learning_rate": 0.3},
        {"schedule": invasion, "start_donations": np.array([0, 0.2, 0.5])},
        {"network": "lattice"},
        {"network": "erdos_renyi", "mean_degree": 2, "free_rider_share": 0.1},
        {"network": "watts_strogatz", "envious_share": 0.3, "placement": "lowest_degree"},
        {"network": "groups", "group_count": 3, "mean_degree": 6},
        {"schedule": invasion, **COMBINED_FEATURES},
    ]
    rng, p_values = np.random.default_rng(1), {}
    for cell in cells:
        values = {"agents": 36, "noise": 0.1, "steps": 20} | cell
        p_values |= compare_with_numpy_reference(values, replicate_count, rng)
    assert_no_rejection(p_values)


@pytest.mark.parametrize("values", [{}, COMBINED_FEATURES], ids=str)
def test_a_rule_files_state_types_and_parameters_combine_with_a_schedule(write_rule_file, values):
    schedule = [{"step": 200, "increment": 1000, "imitator_share": 0.2}]
    values = values | {"agents": 101, "steps": 600, "schedule": schedule}
    records = simulate_records(2, rule_file=write_rule_file(COUNTING_RULE), **values)
    assert ((records["agent_type"] == 4).sum(axis=1) == 20).all()
    late_counts, early_counts = np.divmod(records["agent_state_game_count"].astype(int), 1000)
    game_counts = (early_counts + late_counts).sum(axis=1)
    assert game_counts == pytest.approx(600 * 101 / 2 * (1 - records.get("idle_share", 1 / 101)))
    assert early_counts.sum() / late_counts.sum() == pytest.approx(0.5, abs=0.01)
    assert records["agent_state_latest_step"].max() == 599


@pytest.mark.parametrize("network", ["well_mixed", "erdos_renyi"])
def test_an_invalid_state_is_an_error_that_names_the_cell_function_and_step(
    write_rule_file, network
):
    path = write_rule_file(
        "def update_recipient(agent, gift, draws, model):\n"
        "    return agent.aspiration, gift + (2 if model.step == 700 else 0)\n"
    )
    with pytest.raises(AltruismError, match=r"(?s)update_recipient.*Step 700.*agents=51"):
        simulate_records(3, rule_file=path, agents=51, network=network)


@pytest.mark.parametrize("network", ["well_mixed", "erdos_renyi"])
def test_padding_slots_cause_no_error(write_rule_file, network):
    path = write_rule_file(
        "def update_recipient(agent, gift, draws, model):\n"
        "    return agent.aspiration, agent.donation * gift / gift\n"
    )
    values = {"agents": 51, "network": network, "steps": 20}
    assert probes.simulate_records(3, rule_file=path, **values)["donations"].min() > 0
