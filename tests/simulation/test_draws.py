"""The random numbers and the well-mixed matching."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from altruism.simulation.kernel import rng
from altruism.simulation.kernel.well_mixed import WellMixedEmitter, WellMixedMatching
from altruism.simulation.llvm.emitter import to_value
from altruism.simulation.llvm.jit import call_compiled
from support import probes

SIGNIFICANCE_LEVEL = 1e-4


def create_rng_state():
    return rng.create_rng_states(
        np.random.SeedSequence(1).generate_state(rng.COUNTER_INDEX, np.uint64)[None]
    )[0]


def draw_words(block_count):
    words = np.empty((block_count, rng.BLOCK_SIZE), np.uint32)
    call_compiled(rng.emit_fill_words, "test words", create_rng_state(), words, words.size)
    return words


def draw_normals(count):
    def emit_body(state, normals, count):
        rng.emit_fill_draws(state, normals, count, "normal")

    normals = np.empty(count, np.float32)
    call_compiled(emit_body, "test normals", create_rng_state(), normals, count)
    return normals


def test_each_generator_equals_numpys_sfc64():
    states = create_rng_state()[: rng.COUNTER_INDEX].reshape(3, -1).T
    for state, actual in zip(states, draw_words(200).view(np.uint64).T, strict=True):
        generator = np.random.SFC64()
        generator.state = generator.state | {"state": {"state": np.array([*state, 1], np.uint64)}}
        assert np.array_equal(actual, generator.random_raw(200))


def test_the_polynomials_give_box_muller_values():
    radius_words, angle_words = np.hsplit(draw_words(20_000), 2)
    uniform = (radius_words | 1).astype(np.float32).astype(float) / 2**32
    radius = np.sqrt(-2 * np.log(uniform)) * np.where(angle_words & 1, -1, 1)
    angle = np.pi / 2 * angle_words.astype(np.int32) / 2**31
    expected = np.hstack([radius * np.sin(angle), radius * np.cos(angle)]).ravel()
    assert np.abs(draw_normals(len(expected)) - expected).max() < 3e-6


def test_normals_are_normal_into_the_tails():
    normals = draw_normals(2**24)
    assert stats.kstest(normals[:1_000_000], "norm").pvalue > SIGNIFICANCE_LEVEL
    edges = np.array([-np.inf, *np.arange(-4.5, 4.6, 0.5), np.inf])
    expected = np.diff(stats.norm.cdf(edges)) * len(normals)
    assert stats.chisquare(np.histogram(normals, edges)[0], expected).pvalue > SIGNIFICANCE_LEVEL
    blocks = normals[: 2**21].reshape(-1, rng.BLOCK_SIZE).astype(float)
    sines, cosines = map(np.ravel, np.hsplit(blocks, 2))
    assert stats.pearsonr(sines, cosines).pvalue > SIGNIFICANCE_LEVEL
    assert stats.pearsonr(sines**2, cosines**2).pvalue > SIGNIFICANCE_LEVEL


@pytest.mark.parametrize("agent_count", [2, 3, 4, 5, 6, 7])
def test_every_matching_with_roles_is_equally_likely(agent_count):
    """Counted by slot, since a biased shuffle would look uniform once it had mixed the agents."""
    probe = probes.MatchingProbe(probes.build_model(agents=agent_count), replicate_count=200)
    _, counts = np.unique(probe.sample_matchings(100), axis=0, return_counts=True)
    assert len(counts) == math.factorial(agent_count) // math.factorial(agent_count // 2)
    assert stats.chisquare(counts).pvalue > SIGNIFICANCE_LEVEL


@pytest.mark.parametrize("agent_count", [130, 2101])
def test_matching_is_uniform_across_blocks_and_chunks(agent_count):
    probe = probes.MatchingProbe(probes.build_model(agents=agent_count), replicate_count=40)
    dictator_of = probe.sample_matchings(50)
    assert (np.sort(probe.identities) == np.arange(agent_count)).all()
    assert ((dictator_of >= 0).sum(axis=1) == agent_count // 2).all()
    group_of, observed = np.arange(agent_count) * 13 // agent_count, np.zeros((13, 13))
    recipients, dictators = np.nonzero(dictator_of >= 0)[1], dictator_of[dictator_of >= 0]
    np.add.at(observed, (group_of[recipients], group_of[dictators]), 1)
    sizes = np.bincount(group_of)
    pair_counts = np.outer(sizes, sizes) - np.diag(sizes)
    expected = pair_counts / pair_counts.sum() * observed.sum()
    assert stats.chisquare(observed.ravel(), expected.ravel()).pvalue > SIGNIFICANCE_LEVEL


def test_only_words_that_would_favour_a_slot_are_redrawn():
    def emit_body(rng_states, buffers):
        games = SimpleNamespace(population=SimpleNamespace(rng_states=rng_states))
        zero = to_value(0, np.int64)
        WellMixedEmitter(games, buffers).emit_redraw_biased_partners(zero, zero)

    buffers = WellMixedMatching(1024, 1).buffers._replace(row_count=5_000_000)
    rows = np.arange(buffers.chunk_size)
    candidate_counts = 2 * (buffers.row_count - rows) - 1
    # The products' remainders are just below the threshold in even rows, and on it in odd rows.
    remainders = 2**31 % candidate_counts - 1 + rows % 2
    inverses = np.array([pow(count, -1, 2**31) for count in candidate_counts.tolist()])
    buffers.words[0] = remainders * inverses % 2**31
    call_compiled(emit_body, "test redraw", create_rng_state()[None], buffers)
    choices = buffers.words[0] * candidate_counts >> 31
    original_slots = rows + choices // 2 + np.where(choices % 2, 1, buffers.column_length)
    is_redrawn = (buffers.partners[0] != 0) & (buffers.partners[0] != original_slots)
    assert np.array_equal(is_redrawn, rows % 2 == 0)
