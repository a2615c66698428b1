"""A seed gives the same values in every release. Never change data/released_values.json."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

import altruism

CASES = json.loads((Path(__file__).parents[1] / "data/released_values.json").read_text())


def compute_state_checksum(rows):
    states = np.stack([*rows.donations, *rows.aspirations]).astype("<f4")
    return hashlib.sha256(states.tobytes()).hexdigest()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["sha256"][:8])
def test_simulate_gives_the_released_values(case):
    assert compute_state_checksum(altruism.simulate(**case["arguments"])) == case["sha256"]
