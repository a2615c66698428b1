"""The random streams of a replicate, from the seed, the parameters and the replicate's number."""

from enum import IntEnum

import numpy as np

from altruism.digests import compute_digest
from altruism.parameters import STOP_RULE_PARAMETERS, Parameters

# Cells that differ only in these parameters share their random numbers, and so form pairs.
_UNSEEDED_PARAMETERS = (
    *STOP_RULE_PARAMETERS,
    "rule_file",
    "schedule",
    "tracked_agent_count",
    "placement",
    "edge_list_path",
    "start_dataset",
)


class Stream(IntEnum):
    """Each use outside the kernel has its own stream, so that it shifts no other use's numbers."""

    GRAPH = 0
    PLACEMENT = 1
    RATES = 2
    INITIAL_DRAWS = 3
    TRACKING = 4
    EVENT = 5


class CellSeed:
    """The source of all random numbers of one cell."""

    def __init__(self, parameters: Parameters, seed: int) -> None:
        values = parameters.non_default_values.items()
        seeded = {name: value for name, value in values if name not in _UNSEEDED_PARAMETERS}
        self._entropy = int(compute_digest(seed, seeded), 16)

    def create_sequence(self, replicate: int, *stream_key: int) -> np.random.SeedSequence:
        """Without a `stream_key`, the sequence that seeds the kernel's generators."""
        return np.random.SeedSequence(self._entropy, spawn_key=(replicate, *stream_key))

    def create_generator(self, replicate: int, *stream_key: int) -> np.random.Generator:
        return np.random.Generator(np.random.PCG64(self.create_sequence(replicate, *stream_key)))
