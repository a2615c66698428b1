"""A seed gives the same values in every release for the extensions too. Never change a checksum."""

import hashlib

import numpy as np
import pytest

from support.probes import simulate_records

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
}


def compute_records_checksum(records):
    keys = ("aspirations", "donations", "agent_index", "tracked_donation")
    values = np.hstack([records[key] for key in keys if key in records])
    return hashlib.sha256(values.astype("<f4").tobytes()).hexdigest()[:16]


@pytest.mark.parametrize("expected_checksum", CASES)
def test_an_extension_gives_the_recorded_values(expected_checksum):
    records = simulate_records(2, noise=0.1, steps=30, **CASES[expected_checksum])
    assert compute_records_checksum(records) == expected_checksum
