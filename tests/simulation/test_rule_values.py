"""A seed gives the same values in every release for rule files too.

Never change a checksum under the same cell key: if the values must change, so must `Rule.digest`.
"""

import hashlib
from pathlib import Path

import numpy as np
import pytest

from support.probes import simulate_records

RULE_DIRECTORY = Path(__file__).parents[1] / "data/rules"
SCHEDULE = [{"step": 10, "saint_share": 0.1, "miser_share": 0.1}]
CASES = {
    "several_draws": ({}, "d98d6f2aca86a599"),
    "own_types": ({"schedule": SCHEDULE, "habituation_dispersion": 0.2}, "740673930fd0855c"),
    "ultimatum": ({}, "963717cfe3bdcca8"),
    "library_functions": ({}, "03ea3ce84f70a50b"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_rule_file_gives_the_recorded_values(name):
    values, expected_checksum = CASES[name]
    rule_file = str(RULE_DIRECTORY / f"{name}.py")
    records = simulate_records(2, rule_file=rule_file, agents=201, noise=0.1, steps=30, **values)
    state_keys = sorted(key for key in records if key.startswith("agent_state_"))
    states = np.hstack([records[key] for key in ("aspirations", "donations", *state_keys)])
    assert hashlib.sha256(states.astype("<f4").tobytes()).hexdigest()[:16] == expected_checksum
