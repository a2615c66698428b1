"""The random streams of a replicate, from the seed, the parameters and the replicate's number."""

from collections.abc import Iterator, Sequence
from enum import IntEnum

import numpy as np

from altruism.arrays import Array
from altruism.digests import compute_digest
from altruism.parameters import STOP_RULE_PARAMETERS, Parameters

# Cells that differ only in these parameters share their random numbers, and so form pairs.
_UNSEEDED_PARAMETERS = (
    *STOP_RULE_PARAMETERS,
    "rounds",
    "rule_file",
    "schedule",
    "population_update_interval",
    "tracked_agent_count",
    "placement",
    "edge_list_path",
    "start_dataset",
)
# The constants of `SeedSequence`. Its pool of four words has used the first 16 factors for keys.
_KEY_FACTORS = np.cumprod([0x43B0D7E5, *[0x931E8875] * 32], dtype=np.uint32)[16:]
_OUTPUT_FACTORS = np.cumprod([0x8B51F9DD, *[0x58F38DED] * 128], dtype=np.uint32)


class Stream(IntEnum):
    """Each use outside the kernel has its own stream, so that it shifts no other use's numbers."""

    GRAPH = 0
    PLACEMENT = 1
    RATES = 2
    INITIAL_DRAWS = 3
    TRACKING = 4
    EVENT = 5
    POPULATION_UPDATE = 6


class CellSeed:
    """The source of all random numbers of one cell."""

    def __init__(self, parameters: Parameters, seed: int) -> None:
        values = parameters.non_default_values.items()
        seeded = {name: value for name, value in values if name not in _UNSEEDED_PARAMETERS}
        self._pool = np.random.SeedSequence(int(compute_digest(seed, seeded), 16)).pool

    def generate_words(self, replicates: Sequence[int], count: int, *stream_key: int) -> Array:
        """`count` uint64 words for each replicate. Without a `stream_key`, they seed the kernel.

        They are those of NumPy's `SeedSequence` with the spawn key (replicate, *stream_key).
        Creating one for each replicate would take longer than a short run.
        """
        pool = self._pool
        for index, values in enumerate([replicates, *stream_key]):
            key = np.array(values, np.uint32).reshape(-1, 1)
            pool = 0xCA01F9DD * pool - 0x4973F715 * _hash_words(key, _KEY_FACTORS[4 * index :][:5])
            pool ^= pool >> 16
        words = _hash_words(np.tile(pool, count // 2), _OUTPUT_FACTORS[: 2 * count + 1])
        return words.view(np.uint64)

    def create_generators(
        self, replicates: Sequence[int], *stream_key: int
    ) -> Iterator[np.random.Generator]:
        """A generator for each replicate."""
        for words in self.generate_words(replicates, 4, *stream_key):
            yield np.random.Generator(np.random.PCG64(_GeneratedSeed(words)))  # type: ignore[arg-type]


class _GeneratedSeed(np.random.bit_generator.ISeedSequence):
    """Hands a bit generator the words that it asks its seed sequence for."""

    def __init__(self, words: Array) -> None:
        self._words = words

    def generate_state(self, n_words: int, dtype: object = None) -> Array:
        return self._words


def _hash_words(words: Array, factors: Array) -> Array:
    hashed: Array = (words ^ factors[:-1]) * factors[1:]
    return hashed ^ hashed >> 16
