"""A seed gives the same values in every release for the extensions too. Never change a checksum."""

import hashlib

import numpy as np
import pytest

from altruism.simulation.seeds import CellSeed
from altruism.simulation.sessions import record_sessions
from support.probes import SEED, build_model, simulate_records

SCHEDULE = [{"step": 10, "free_rider_share": 0.1}, {"step": 20, "free_rider_share": 0.02}]
CASES = {
    "e136077bd397a380": {"network": "lattice", "agents": 144},
    "bd73e088f763fb1a": {"network": "erdos_renyi", "mean_degree": 16, "agents": 2000},
    "ce8f3bcd4b65b3cd": {"network": "watts_strogatz", "agents": 500},
    "39e4483ab9303a92": {"network": "groups", "mean_degree": 60},
    "30eabb2cd6175e99": {
        "network": "barabasi_albert",
        "placement": "highest_degree",
        "schedule": SCHEDULE,
    },
    "cd54fd49f21dcb3a": {
        "learning_rate_dispersion": 0.2,
        "habituation_dispersion": 0.6,
        "schedule": SCHEDULE,
    },
    "a824f214cd56f851": {"start_donations": np.array([0, 0.3, 0.5]), "tracked_agent_count": 3},
    "ef54f56af1e04dc6": {"token_count": 10, "egalitarian_share": 0.1},
    "dc9fa607b2310401": {"response_noise": 0.05, "network": "lattice", "agents": 144},
}


def compute_records_checksum(records):
    keys = ("aspirations", "donations", "agent_index", "tracked_donation")
    values = np.hstack([records[key] for key in keys if key in records])
    return hashlib.sha256(values.astype("<f4").tobytes()).hexdigest()[:16]


@pytest.mark.parametrize("expected_checksum", CASES)
def test_an_extension_gives_the_recorded_values(expected_checksum):
    records = simulate_records(2, noise=0.1, steps=30, **CASES[expected_checksum])
    assert compute_records_checksum(records) == expected_checksum


def test_a_session_gives_the_recorded_games():
    values = {"token_count": 10, "noise": 0.1, "response_noise": 0.05, "free_rider_share": 0.1}
    model = build_model(agents=17, rounds=15, **values)
    log = record_sessions(model, CellSeed(model.parameters, SEED), range(3))
    games = np.nan_to_num(np.array(log, "<f8"), nan=-1)
    assert hashlib.sha256(games.tobytes()).hexdigest()[:16] == "ad30adb87603460d"
