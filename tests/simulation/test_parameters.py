"""Validation and normalization of the parameters of networks, schedules and starts."""

from pathlib import Path

import numpy as np
import pytest
from pydantic import ValidationError

from altruism.parameters import Event, Parameters


class RuleParameters(Parameters):
    loss_weight: float = 1.0


@pytest.mark.parametrize(
    ("values", "expected_message"),
    [
        ({"network": "lattice"}, "Use 961 or 1,024"),
        ({"network": "lattice", "agents": 4}, "at least 9. Use 9"),
        ({"network": "watts_strogatz", "mean_degree": 5}, "even number. Use 4 or 6"),
        ({"network": "barabasi_albert", "mean_degree": 0}, "even number. Use 2"),
        ({"network": "erdos_renyi", "mean_degree": 1000}, r"at most agents - 1 \(999\)"),
        ({"network": "erdos_renyi", "mean_degree": 0.0001}, "no edge"),
        ({"network": "erdos_renyi", "mean_degree": 200, "agents": 10**6}, "limit is 50,000,000"),
        ({"network": "groups", "group_count": 7}, "Use 994 or 1,001"),
        ({"network": "groups", "group_count": 500}, "3.6 neighbours inside her group"),
        ({"network": "edge_list"}, "edge_list_path is not set"),
        ({"start": "dataset"}, "start_dataset is not set"),
        ({"tracked_agent_count": 11, "agents": 10}, r"at most agents \(10\)"),
        ({"schedule": [{"step": 10_001, "noise": 0}]}, "Raise transient to at least 10001"),
        ({"schedule": [{"step": 5, "noise": 0}, {"step": 5, "noise": 1}]}, "increasing step"),
        ({"schedule": [{"step": 5, "agents": 9}]}, "sets agents, but an event can set only"),
        ({"schedule": [{"step": 5, "noise": 2}]}, "noise is 2 in event 1"),
        ({"schedule": [{"step": 5, "noise": True}]}, "noise is True in event 1"),
        ({"schedule": [{"step": 5, "noise": [0, 1]}]}, "single value"),
        ({"schedule": [{"noise": 0.1}]}, "needs a `step`"),
        ({"schedule": [{"step": k, "noise": 0} for k in range(101)]}, "limit is 100"),
        ({"schedule": "invasion"}, "list of events"),
        ({"schedule": [2000]}, "list of events"),
        (
            {"envious_share": 0.6, "schedule": [{"step": 5, "free_rider_share": 0.6}]},
            r"at step 5, .* give 600 \+ 600 \+ 0 agents",
        ),
    ],
)
def test_impossible_settings_are_rejected_with_a_remedy(values, expected_message):
    with pytest.raises(ValidationError, match=expected_message):
        Parameters(**values)


@pytest.mark.parametrize(
    ("values", "ignored_values"),
    [
        ({}, {"mean_degree": 7, "edge_list_path": "edges.csv", "start_dataset": "engel"}),
        ({"free_rider_share": 0.1}, {"placement": "highest_degree"}),
        ({"network": "erdos_renyi"}, {"rewiring_probability": 1, "placement": "lowest_degree"}),
        ({"network": "lattice", "agents": 9}, {"mean_degree": 99, "group_count": 7}),
        ({}, {"schedule": [], "rule_file": None}),
    ],
)
def test_ignored_parameters_are_reset_to_their_defaults(values, ignored_values):
    assert Parameters(**values, **ignored_values) == Parameters(**values)


def test_placement_is_kept_for_types_that_only_an_event_introduces():
    schedule = [{"step": 5, "free_rider_share": 0.1}]
    parameters = Parameters(network="erdos_renyi", placement="highest_degree", schedule=schedule)
    assert parameters.placement == "highest_degree"


def test_all_spellings_of_a_schedule_are_equal():
    expected = Parameters(schedule=[{"step": 2000, "noise": 0.0, "habituation": 0.25}])
    respelled = {"habituation": np.float32(0.25), "noise": 0, "step": "2e3"}
    assert Parameters(schedule=respelled) == expected
    assert Parameters(**vars(expected)) == expected
    assert expected.events == [Event(2000, {"habituation": 0.25, "noise": 0.0})]


def test_events_accumulate_and_can_set_the_parameters_of_a_rule_file():
    schedule = [{"step": 1, "loss_weight": 2}, {"step": 4, "noise": 0.1}]
    parameters = RuleParameters(schedule=schedule, rule_file=Path("loss.py"))
    actual = [(step, phase.loss_weight, phase.noise) for step, phase in parameters.apply_events()]
    assert actual == [(0, 1, 0), (1, 2, 0), (4, 2, 0.1)]
    assert list(parameters.non_default_values) == ["rule_file", "schedule"]
