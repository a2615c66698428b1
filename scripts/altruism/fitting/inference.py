"""The rounds of a fit, as requests for cells. It does not know where their results come from."""

import functools
import json
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from altruism.arrays import Array, Records
from altruism.config.designs import Point, get_point
from altruism.errors import AltruismError
from altruism.execution import cancellation
from altruism.fitting.likelihood import (
    PredictiveCheck,
    compute_concentrations,
    compute_log_likelihood,
    run_predictive_check,
)
from altruism.fitting.posterior import Posterior
from altruism.fitting.sampler import Sampler
from altruism.lab.dataset import read_dataset
from altruism.lab.labels import select_treatment
from altruism.lab.observations import Observations
from altruism.statistics.measures import PAPER_BINS, compute_histograms, compute_total_variation
from altruism.store.cell_files import read_records
from altruism.store.cells import Cell, Partition
from altruism.store.index import StoreIndex
from altruism.study.fits import Fit, SearchSchedule

# Returns the frequencies of donations and of aspirations, as (2, replicates, bins).
HistogramReader = Callable[[Partition], Array]


class Trial(NamedTuple):
    """One draw of the sampler. Integer and choice parameters can give two draws the same cell."""

    round: int
    point: Point
    partition: Partition


class Validation(NamedTuple):
    """Replicates that had no part in the selection of the best cell."""

    best: Partition
    without_fixed: Partition  # the same parameters, with learners in place of the fixed types


def compute_counts(observations: Observations) -> Array:
    """The bin counts of donations and of expectations, each at its effective sample size."""
    return np.array(
        [
            np.zeros(PAPER_BINS) if sample is None else sample.histogram * sample.effective_n
            for sample in (observations, observations.expectations)
        ]
    )


def _remove_fixed_types(cell: Cell) -> Point:
    """The values that remove the types that never learn from `cell`, and from its schedule."""
    zeros: Point = {
        agent_type.share_parameter: 0.0
        for agent_type in cell.model.rule.agent_types.values()
        if agent_type.share_parameter and agent_type.fixed_state
    }
    events = [
        {"step": step} | {name: zeros.get(name, value) for name, value in changes.items()}
        for step, changes in cell.parameters.events
    ]
    return zeros | {"schedule": json.dumps(events)} if events else zeros


class Inference:
    """`pending` lists the partitions of the current `round`, and is empty after the last round."""

    def __init__(self, fit: Fit, treatments: dict[str, Observations]) -> None:
        self.fit, self.treatments = fit, treatments
        self.round = 0
        self.trials: list[Trial] = []
        self.used: list[Partition] = []
        schedule = SearchSchedule.from_budget(fit.settings.budget)
        self._round_sizes = schedule.round_sizes
        self._sampler = Sampler(schedule, len(fit.free), len(treatments), fit.seed)
        self._index_by_treatment = {treatment: k for k, treatment in enumerate(treatments)}
        self._counts = np.array([compute_counts(data) for data in treatments.values()])
        self._frequencies = np.array([data.histogram for data in treatments.values()])
        self._results_by_cell: dict[Cell, Array] = {}
        self.pending = self._propose_partitions()

    def complete_round(self, read_histograms: HistogramReader) -> None:
        """Evaluate the `pending` partitions, and propose those of the next round."""
        if self.round < len(self._round_sizes):
            trials = self.trials[-self._round_sizes[self.round] :]
            results = [self._evaluate_cell(trial.partition, read_histograms) for trial in trials]
            self._sampler.record_results(*np.stack(results, axis=-1))
        self.used += self.pending
        self.round += 1
        self.pending = self._propose_partitions()

    def get_distances(self, treatment: str) -> Array:
        """Each trial's total variation from the treatment's donations."""
        distances: Array = self._sampler.distances[self._index_by_treatment[treatment]]
        return distances

    def get_log_likelihoods(self, treatment: str) -> Array:
        values: Array = self._sampler.log_likelihoods[self._index_by_treatment[treatment]]
        return values

    def build_validation(self, treatment: str) -> Validation:
        settings = self.fit.settings
        replicates = range(settings.replicates, settings.replicates + settings.fresh_replicates)
        best = self.trials[self.get_distances(treatment).argmin()]
        without_fixed = self.fit.build_cell(best.point | _remove_fixed_types(best.partition.cell))
        return Validation(
            Partition(best.partition.cell, replicates), Partition(without_fixed, replicates)
        )

    def build_posterior(self, treatment: str) -> Posterior:
        index = self._index_by_treatment[treatment]
        return Posterior(
            pd.DataFrame([trial.point for trial in self.trials]),
            self._sampler.compute_weights(index),
            self._sampler.compute_log_evidence(index),
        )

    def check_predictions(
        self, treatment: str, read_histograms: HistogramReader
    ) -> PredictiveCheck:
        index = self._index_by_treatment[treatment]

        def get_concentrations(trial_index: int) -> Array:
            partition = self.trials[trial_index].partition
            histograms = read_histograms(partition)
            return compute_concentrations(histograms, partition.cell.parameters.agents)

        return run_predictive_check(
            self._counts[index],
            self._sampler.compute_weights(index),
            get_concentrations,
            np.random.default_rng(self.fit.seed),
        )

    def _propose_partitions(self) -> list[Partition]:
        partitions: list[Partition] = []
        if self.round < len(self._round_sizes):
            for position in self._sampler.propose_positions():
                point = get_point(self.fit.free, position)
                partition = Partition(
                    self.fit.build_cell(point), range(self.fit.settings.replicates)
                )
                self.trials.append(Trial(self.round, point, partition))
                partitions.append(partition)
        elif self.round == len(self._round_sizes):
            for treatment in self.treatments:
                partitions += self.build_validation(treatment)
        return list(dict.fromkeys(partitions))

    def _evaluate_cell(self, partition: Partition, read_histograms: HistogramReader) -> Array:
        """The log likelihood and the distance, as (2, treatments)."""
        cell = partition.cell
        if cell not in self._results_by_cell:
            histograms = read_histograms(partition)
            concentrations = compute_concentrations(histograms, cell.parameters.agents)
            log_likelihoods = compute_log_likelihood(concentrations, self._counts)
            distances = compute_total_variation(histograms[0].mean(axis=0), self._frequencies)
            self._results_by_cell[cell] = np.array([log_likelihoods, distances])
        return self._results_by_cell[cell]


class Search(Inference):
    def complete_stored_rounds(self, index: StoreIndex) -> None:
        """Complete each round whose cells are all in the store."""
        while self.pending and not any(index.find_coverage(p).gaps for p in self.pending):
            self.complete_round(functools.partial(read_state_histograms, index))


def read_fitted_treatments(fit: Fit) -> dict[str, Observations]:
    """The treatment that `fit` names, or else all those of its dataset."""
    treatments = read_dataset(fit.dataset.name, fit.dataset.settings)
    if fit.settings.treatment is None:
        return treatments
    try:
        name = select_treatment(treatments, fit.settings.treatment)
    except AltruismError as error:
        raise AltruismError(f"fits.{fit.name}.treatment: {error}") from None
    return {name: treatments[name]}


def compute_state_histograms(records: Records) -> Array:
    """The frequencies of donations and of aspirations, as (2, replicates, bins)."""
    return np.array([compute_histograms(records[state]) for state in ("donations", "aspirations")])


def read_state_histograms(index: StoreIndex, partition: Partition) -> Array:
    groups = []
    for path, replicates in index.find_files(partition):
        for records in read_records(path, replicates):
            cancellation.raise_if_cancelled()
            groups.append(compute_state_histograms(records))
    return np.concatenate(groups, axis=1)
