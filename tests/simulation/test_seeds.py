"""The streams of all replicates of a batch, which are seeded together, are those of NumPy."""

import numpy as np
import pytest

from altruism.digests import compute_digest
from altruism.parameters import Parameters
from altruism.simulation.seeds import CellSeed, Stream


@pytest.mark.parametrize("stream_key", [(), (Stream.GRAPH,), (Stream.EVENT, 100)])
@pytest.mark.parametrize("seed", [0, 2017, 2**63 - 1])
def test_words_and_generators_equal_those_of_a_seed_sequence(seed, stream_key):
    cell_seed, replicates = CellSeed(Parameters(), seed), [0, 1, 99_999, 10**9]
    entropy = int(compute_digest(seed, {}), 16)
    sequences = [np.random.SeedSequence(entropy, spawn_key=(r, *stream_key)) for r in replicates]
    expected_words = [sequence.generate_state(48, np.uint64) for sequence in sequences]
    assert np.array_equal(cell_seed.generate_words(replicates, 48, *stream_key), expected_words)
    generators = cell_seed.create_generators(replicates, *stream_key)
    expected_draws = [np.random.default_rng(sequence).random() for sequence in sequences]
    assert [generator.random() for generator in generators] == expected_draws
