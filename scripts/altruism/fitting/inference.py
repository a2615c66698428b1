"""The rounds of a fit, as requests for cells. Their results are its only state."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from altruism.arrays import Array, Records
from altruism.config.designs import Point, get_point, sample_sobol_points
from altruism.errors import AltruismError
from altruism.execution import cancellation
from altruism.fitting.course_likelihood import CourseLikelihood, iter_replicate_numbers
from altruism.fitting.emulator import Emulator
from altruism.fitting.estimate import Estimate
from altruism.fitting.likelihood import HistogramLikelihood, Likelihood, Summarizer
from altruism.fitting.sampler import Proposal
from altruism.lab.dataset import read_dataset
from altruism.lab.observations import Observations
from altruism.lab.row_labels import select_treatment
from altruism.store.cells import Cell, Partition
from altruism.store.index import StoreIndex
from altruism.study.fits import Fit
from altruism.tables.stored_cells import iter_records

# Yields the row groups of each partition, from the store or from a simulation.
CellReader = Callable[[Sequence[Partition]], Iterable[Iterable[Records]]]

# Trials come from a wider distribution than the posterior, so that its tails have neighbours.
_WIDENING = 1.3
# Without a `budget`, data that reject the model this clearly get no more trials than these.
_CLEAR_REJECTION_LEVEL, _MIN_TRIALS_FOR_REJECTION = 0.005, 1000
_MAX_SHORT_RUN_STEPS = 100  # A run this short stands for a session, even without `rounds`.


class Trial(NamedTuple):
    """A sampled cell. One that is sampled again, as with choices, gets further replicates."""

    round: int
    position: Array
    point: Point
    partition: Partition
    treatments: Sequence[str]  # those that use it. A course is simulated for one design only.


class Validation(NamedTuple):
    """Replicates that had no part in the selection of the best cell."""

    best: Partition
    without_fixed: Partition  # the same parameters, with learners in place of the fixed types


def iter_stored_cells(
    index: StoreIndex, partitions: Iterable[Partition]
) -> Iterator[Iterator[Records]]:
    for partition in partitions:
        yield iter_records(index.find_files(partition), "tracked_", "trajectory_")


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


def start_inference(fit: Fit) -> Inference:
    """Read the dataset, and choose the likelihood of its course or of its histogram."""
    treatments = read_fitted_treatments(fit)
    try:
        if fit.is_course:
            fit = _adopt_design(fit, treatments.values())
            return Inference(fit, treatments, partial(CourseLikelihood, fit))
        _reject_pooled_rounds(fit, treatments.values())
    except AltruismError as error:
        raise AltruismError(f"Fit `{fit.name}`, dataset `{fit.dataset.name}`: {error}") from None
    return Inference(fit, treatments)


def _adopt_design(fit: Fit, treatments: Iterable[Observations]) -> Fit:
    """`fit` with the size and the length of the largest sessions, which its tables then show."""
    shapes = [course.gave.shape for data in treatments for course in data.courses]
    round_count, size = (max(int(shape[axis]) for shape in shapes) for axis in (1, 2))
    design: Point = {"rounds": round_count, "agents": size}
    for name, value in fit.settings.get_specified_values().items():
        if design.get(name, value) != value:
            raise AltruismError(
                f"{name} is {value}, but the sessions have {design[name]}. Remove `{name}`."
            )
    return replace(fit, fixed=fit.fixed | design)


def _reject_pooled_rounds(fit: Fit, treatments: Iterable[Observations]) -> None:
    parameters = fit.build_largest_cell().parameters
    is_short = parameters.rounds or parameters.max_steps <= _MAX_SHORT_RUN_STEPS
    if is_short and any(data.pools_rounds for data in treatments):
        raise AltruismError(
            "the decisions of several rounds would be compared with the final state of a run of "
            f"{parameters.max_step_count:,} steps, which gives wrong estimates. Set "
            "`round_column`, `session_column`, `subject_column` and `received_column` to fit their "
            "course, or select the last round with `where`. If each subject decides once, use "
            "`session_column` in place of `cluster_column`."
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
    """`pending` lists the partitions of the current `round`, and is empty after the last round.

    The rounds are those of `Fit.list_round_sizes`, and then the validation. Posterior rounds are
    skipped once every treatment is finished.
    """

    def __init__(
        self,
        fit: Fit,
        treatments: Mapping[str, Observations],
        build_likelihood: Callable[[Observations], Likelihood] = HistogramLikelihood,
    ) -> None:
        self.fit, self.treatments = fit, treatments
        self.likelihoods = {name: build_likelihood(data) for name, data in treatments.items()}
        self.estimates: dict[str, Estimate] = {}
        self.round = 0
        self.trials: list[Trial] = []
        self.used: list[Partition] = []
        self._round_sizes = fit.list_round_sizes(len(treatments))
        self._closest_round = len(self._round_sizes) - 1
        self._unfinished = list(treatments)
        self._statistics: dict[Summarizer, list[Array]] = defaultdict(list)
        self._replicate_counts: Counter[Cell] = Counter()
        self._rng = np.random.default_rng(fit.seed)
        # Without free parameters, one unused dimension spreads the draws over the trials.
        self._prior = Proposal.from_prior(dimension_count := max(len(fit.free), 1))
        # These do not depend on the data, so fits over the same ranges share their cells.
        positions = sample_sobol_points(dimension_count, self._round_sizes[0], fit.seed)
        self.pending = self._add_trials((None, position) for position in positions)

    def complete_round(self, read_cells: CellReader) -> None:
        """Evaluate the `pending` partitions, and propose those of the next round."""
        if self.round <= self._closest_round:
            self._record_statistics(read_cells)
        if self.round < self._closest_round:
            self._update_estimates()
        self.used += self.pending
        self.round += 1
        if self.round < self._closest_round and (positions := self._draw_posterior_positions()):
            self.pending = self._add_trials(positions)
        elif self.round <= self._closest_round:
            self.round = self._closest_round
            # The distance of a course is its likelihood, so the posterior is the closest region.
            proposals = {
                name: estimate.proposal if self.fit.is_course else estimate.find_closest_region()
                for name, estimate in self.estimates.items()
            }
            self.pending = self._add_trials(self._draw_positions(proposals, self._round_sizes[-1]))
        elif self.round == self._closest_round + 1:
            validations = map(self.build_validation, self.treatments)
            self.pending = list(dict.fromkeys(p for pair in validations for p in pair))
        else:
            self.pending = []

    def complete_stored_rounds(self, index: StoreIndex) -> None:
        """Complete each round whose cells are all in the store, which is how a fit resumes.

        A course fit stores no cells, and runs to its end.
        """
        while self.pending and self.fit.is_course:
            self.complete_round(iter_replicate_numbers)
        while self.pending and not any(index.find_coverage(p).gaps for p in self.pending):
            self.complete_round(partial(iter_stored_cells, index))

    def compute_distances(self, treatment: str) -> Array:
        """Each trial's distance from the treatment's data, or infinity if it does not use it."""
        likelihood, distances = self.likelihoods[treatment], np.full(len(self.trials), np.inf)
        statistics = np.array(self._statistics[likelihood.summarizer])
        distances[self._select_trials(treatment)] = likelihood.compute_distances(statistics)
        return distances

    def _select_trials(self, treatment: str) -> list[bool]:
        return [treatment in trial.treatments for trial in self.trials]

    def build_validation(self, treatment: str) -> Validation:
        best = self.trials[self.compute_distances(treatment).argmin()]
        cell = best.partition.cell
        first = self._replicate_counts[cell]
        replicates = range(first, first + self.fit.settings.fresh_replicates)
        without_fixed = self.fit.build_cell(best.point | _remove_fixed_types(cell))
        return Validation(Partition(cell, replicates), Partition(without_fixed, replicates))

    def _record_statistics(self, read_cells: CellReader) -> None:
        added = defaultdict(list)  # A reader's error leaves the state as it was.
        trials = self.trials[-len(self.pending) :]
        for trial, row_groups in zip(trials, read_cells(self.pending), strict=True):
            cancellation.raise_if_cancelled()
            cell, parts = trial.partition.cell, defaultdict(list)
            summarizers = {self.likelihoods[name].summarizer for name in trial.treatments}
            for records in row_groups:
                for summarizer in summarizers:
                    parts[summarizer].append(summarizer.compute_statistics(cell, records))
            for summarizer in summarizers:
                added[summarizer].append(np.concatenate(parts[summarizer]))
        for summarizer, rows in added.items():
            self._statistics[summarizer] += rows

    def _update_estimates(self) -> None:
        positions = np.array([trial.position for trial in self.trials])
        statistics = {key: np.array(values) for key, values in self._statistics.items()}
        for index, (name, likelihood) in enumerate(self.likelihoods.items()):
            if name not in self._unfinished:
                continue
            cancellation.raise_if_cancelled()
            proposal = self.estimates[name].proposal if name in self.estimates else self._prior
            covariance = np.atleast_2d(np.cov(proposal.draw_sample(1000, self._rng).positions.T))
            rows = statistics[likelihood.summarizer]
            emulator = Emulator(
                self.fit.free, positions[self._select_trials(name)], rows, covariance
            )
            if isinstance(likelihood, CourseLikelihood):
                emulator = replace(emulator, replicates_per_row=likelihood.replicates_per_row)
            seed = [self.fit.seed, self.round, index]
            self.estimates[name] = estimate = Estimate(likelihood, emulator, proposal, seed)
            if self.fit.settings.budget is None and self._is_finished(estimate):
                self._unfinished.remove(name)

    def _is_finished(self, estimate: Estimate) -> bool:
        return estimate.is_precise or (
            len(self.trials) >= _MIN_TRIALS_FOR_REJECTION
            and estimate.predictive_check[0] <= _CLEAR_REJECTION_LEVEL
        )

    def _draw_posterior_positions(self) -> list[tuple[str, Array]]:
        size = math.ceil(
            self._round_sizes[self.round] * len(self._unfinished) / len(self.treatments)
        )
        remaining_count = self.fit.max_trial_count - self._round_sizes[-1] - len(self.trials)
        widened = {
            name: self.estimates[name].proposal.widen_components(_WIDENING)
            for name in self._unfinished
        }
        return self._draw_positions(widened, min(size, remaining_count))

    def _draw_positions(
        self, proposals: Mapping[str, Proposal], count: int
    ) -> list[tuple[str, Array]]:
        """`count` positions, from each treatment's proposal in turn, each with that treatment."""
        indices = (len(self.trials) + np.arange(count)) % max(len(proposals), 1)
        return [
            (name, position)
            for name, draw_count in zip(proposals, np.bincount(indices).tolist(), strict=False)
            for position in proposals[name].draw_sample(draw_count, self._rng).positions
        ]

    def _add_trials(self, positions: Iterable[tuple[str | None, Array]]) -> list[Partition]:
        fit, first_trial = self.fit, len(self.trials)
        for treatment, position in positions:
            point = get_point(fit.free, position[: len(fit.free)])
            cell = fit.build_cell(point)
            first = self._replicate_counts[cell]
            self._replicate_counts[cell] = stop = first + fit.settings.replicates
            partition = Partition(cell, range(first, stop))
            users = [treatment] if fit.is_course and treatment is not None else [*self.treatments]
            self.trials.append(Trial(self.round, position, point, partition, users))
        return [trial.partition for trial in self.trials[first_trial:]]
