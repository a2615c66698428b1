"""What the sampler needs of a likelihood, and the likelihood of a histogram."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd
from scipy.special import gammaln, rel_entr

from altruism.arrays import Array, Records
from altruism.lab.observations import Observations
from altruism.statistics.distributions import PAPER_BINS, compute_total_variation
from altruism.store.cells import Cell
from altruism.tables.gifts import TokenCount, compute_response_histograms

# Added to each bin of a cell's pooled replicates, so that no sample has probability zero.
_PSEUDOCOUNT = 0.5


class Summarizer(Hashable, Protocol):
    """Treatments with equal summarizers share their statistics."""

    def compute_statistics(self, cell: Cell, records: Records) -> Array:
        """Of shape (replicates, statistics). Their means should be smooth in the parameters."""


class Likelihood(Protocol):
    """One treatment's data. Each `statistics` is (positions, replicates, statistics)."""

    @property
    def summarizer(self) -> Summarizer: ...

    def compute_log_likelihoods(self, statistics: Array) -> Array:
        """Of shape (positions, replicates). A position's likelihood is the mean of its row's.

        A likelihood that pools the replicates repeats its value along the row.
        """

    def compute_distances(self, statistics: Array) -> Array:
        """Each position's distance from the data, which selects the closest cell."""

    def draw_predictions(self, statistics: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """For each position a dataset's predicted values, and whether it fits worse than the data.

        The values are in the order of the rows of `tabulate_data`.
        """

    def tabulate_data(self) -> pd.DataFrame:
        """The first columns of predictive.csv: `variable`, a position within it, and `data`."""


@dataclass(frozen=True)
class HistogramSummarizer:
    """The square roots of the bin frequencies of each variable, and the log of `agents`.

    On that scale all bins have the same variance, and an empty bin stays nearly empty when shifted.
    """

    token_count: TokenCount
    variable_count: int

    def compute_statistics(self, cell: Cell, records: Records) -> Array:
        (histograms,) = compute_response_histograms(
            cell, records, [self.token_count], self.variable_count
        )
        log_agent_counts = np.full(histograms.shape[1], math.log(cell.parameters.agents))
        return np.column_stack([*np.sqrt(histograms), log_agent_counts])


class HistogramLikelihood:
    """The data are a sample of one population's gifts, and any expectations of its aspirations.

    The likelihood is the multinomial probability of the bin counts, averaged over replicates. A
    few replicates are too few for that average, so each is smoothed to a Dirichlet distribution.
    """

    def __init__(self, data: Observations) -> None:
        samples = {"donation": data, "expectation": data.expectations}
        self._samples = {name: sample for name, sample in samples.items() if sample is not None}
        self._counts = np.array([s.histogram * s.effective_n for s in self._samples.values()])
        self.summarizer = HistogramSummarizer(data.token_count, len(self._samples))

    def compute_log_likelihoods(self, statistics: Array) -> Array:
        concentrations = compute_concentrations(*_restore_histograms(statistics))
        return compute_replicate_log_likelihoods(concentrations, self._counts)

    def compute_distances(self, statistics: Array) -> Array:
        gifts = _restore_histograms(statistics)[0][:, 0].mean(axis=1)
        return compute_total_variation(gifts, self._samples["donation"].histogram)

    def draw_predictions(self, statistics: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Select a population by likelihood, and compare deviances from it."""
        concentrations = compute_concentrations(*_restore_histograms(statistics))
        log_likelihoods = compute_replicate_log_likelihoods(concentrations, self._counts)
        replicates = (log_likelihoods + rng.gumbel(size=log_likelihoods.shape)).argmax(axis=1)
        concentrations = concentrations[np.arange(len(replicates)), :, replicates]
        sample_sizes = np.maximum(self._counts.sum(axis=-1).round().astype(int), 1)
        samples = rng.multinomial(sample_sizes, _normalize_counts(rng.gamma(concentrations)))
        simulated, observed, expected = map(
            _normalize_counts, (samples, self._counts, concentrations)
        )
        # Half the deviance. The tolerance counts a sample that equals the data as a tie.
        excess = (rel_entr(simulated, expected) - rel_entr(observed, expected)).sum(axis=-1)
        return simulated.reshape(len(simulated), -1), excess @ sample_sizes > -1e-9

    def tabulate_data(self) -> pd.DataFrame:
        return pd.concat(
            pd.DataFrame({"variable": name, "bin": range(PAPER_BINS), "data": sample.histogram})
            for name, sample in self._samples.items()
        )


def _normalize_counts(counts: Array) -> Array:
    frequencies: Array = counts / counts.sum(axis=-1, keepdims=True)
    return frequencies


def _restore_histograms(statistics: Array) -> tuple[Array, Array]:
    """The frequencies, (positions, variables, replicates, bins), and the numbers of agents."""
    roots = statistics[..., :-1].reshape(*statistics.shape[:2], -1, PAPER_BINS).swapaxes(1, 2)
    agent_counts = np.exp(statistics[..., -1].mean(axis=1))
    return _normalize_counts(np.maximum(roots, 1e-9) ** 2), agent_counts[:, None, None, None]


def compute_concentrations(histograms: Array, agent_count: Array | int) -> Array:
    """Dirichlet parameters for each replicate. Both shapes are (..., variables, replicates, bins).

    Each Dirichlet has the variance of a multinomial sample of `agent_count` agents. That variance
    is subtracted from each principal component of the replicates, so the smoothing does not count
    it twice. Larger differences, such as between populations with different norms, remain.
    """
    replicate_count, bin_count = histograms.shape[-2:]
    mean = histograms.mean(axis=-2, keepdims=True)
    # In these units the multinomial variance is 1 in every direction.
    unit = np.sqrt(np.where(mean > 0, mean, 1) / agent_count)
    deviations = (histograms - mean) / unit
    squares, components = np.linalg.eigh(deviations.mT @ deviations)
    # Multinomial variation alone gives sums of squares up to about this (Marchenko and Pastur).
    threshold = (math.sqrt(replicate_count - 1) + math.sqrt(bin_count - 1)) ** 2
    scales = np.sqrt(1 - replicate_count / np.where(squares > threshold, squares, replicate_count))
    excess = deviations @ ((components * scales[..., None, :]) @ components.mT * unit)
    centres = np.maximum(mean + excess, 0)
    concentrations: Array = agent_count * centres + _PSEUDOCOUNT / replicate_count
    return concentrations


def compute_replicate_log_likelihoods(concentrations: Array, counts: Array) -> Array:
    """The Dirichlet-multinomial log probability of `counts`, as (positions, replicates).

    `counts` is (variables, bins), and need not be whole.
    """
    # Where the replicates differ only by multinomial variation, the first stands for all.
    is_mixture = (concentrations != concentrations[:, :, :1]).any(axis=(1, 2, 3))
    log_likelihoods = np.empty((len(concentrations), concentrations.shape[2]))
    log_likelihoods[:] = _compute_log_probabilities(concentrations[:, :, :1], counts)
    log_likelihoods[is_mixture] = _compute_log_probabilities(concentrations[is_mixture], counts)
    return log_likelihoods


def _compute_log_probabilities(concentrations: Array, counts: Array) -> Array:
    sample_sizes, totals = counts.sum(axis=1)[:, None], concentrations.sum(axis=-1)
    by_variable = gammaln(sample_sizes + 1) + gammaln(totals) - gammaln(totals + sample_sizes)
    # A bin without observations contributes nothing.
    occupied, counts = concentrations.swapaxes(1, 2)[:, :, counts > 0], counts[counts > 0]
    by_bin = gammaln(occupied + counts) - gammaln(occupied) - gammaln(counts + 1)
    log_probabilities: Array = by_variable.sum(axis=1) + by_bin.sum(axis=-1)
    return log_probabilities
