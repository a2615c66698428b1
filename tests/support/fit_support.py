"""Fits to simulated laboratory data, through the product's sampler but without files."""

import dataclasses
import functools

import numpy as np
from scipy import stats

from altruism.config.designs import get_point
from altruism.config.fit_settings import FitSettings
from altruism.fitting.inference import Inference
from altruism.lab.observations import Observations
from altruism.simulation.replicates import simulate_replicates
from altruism.statistics.sample import build_sample
from altruism.study.cell_builder import CellBuilder
from altruism.study.fits import Fit
from altruism.study.input_files import Dataset, InputFiles

MODEL = {"agents": 256, "transient": 20, "window": 10, "max_steps": 30, "noise_rule": "additive"}


@dataclasses.dataclass(frozen=True)
class LatticeFit(Fit):
    """A fit of a model that is constant on each of `step_count` steps of every free range.

    The sampler and the true parameters stay continuous, but many datasets need few cells.
    """

    step_count: int
    cells: dict = dataclasses.field(default_factory=dict)

    def build_cell(self, point):
        steps = tuple(
            min(int(prior.compute_position(point[name]) * self.step_count), self.step_count - 1)
            for name, prior in self.free.items()
        )
        others = {name: value for name, value in point.items() if name not in self.free}
        if (key := (steps, *others.items())) not in self.cells:
            centre = get_point(self.free, (np.array(steps) + 0.5) / self.step_count)
            self.cells[key] = super().build_cell(centre | others)
        return self.cells[key]


def build_fit(free, budget=None, step_count=None, seed=2017, **fixed):
    settings = FitSettings(dataset="lab", free=free, budget=budget, fresh_replicates=30)
    builder, ranges = CellBuilder(seed, InputFiles([]), {}), settings.free.get_specified_values()
    fields = ("test", settings, Dataset("lab"), MODEL | fixed, seed, ranges, [], builder)
    return LatticeFit(*fields, step_count) if step_count else Fit(*fields)


def simulate_population(fit, point, seed):
    """One replicate's records. Choose a `seed` other than the fit's, so that it is a new one."""
    records = simulate_replicates(fit.build_cell(point).model, seed, range(1))
    return {state: records[state][0].astype(float) for state in ("donations", "aspirations")}


def build_observations(shares, clusters=None, expectations=None):
    sample = build_sample(shares, np.ones(len(shares)), clusters)
    return Observations(
        sample.shares,
        sample.counts,
        sample.clusters,
        source="simulated",
        expectations=None if expectations is None else build_observations(expectations),
    )


@functools.lru_cache(30_000)
def simulate_partition(partition):
    """Takes the role of the store."""
    cell, replicates = partition
    records = simulate_replicates(cell.model, cell.seed, replicates)
    return {name: values for name, values in records.items() if "trajectory" not in name}


def simulate_cells(partitions):
    return ([simulate_partition(partition)] for partition in partitions)


def run_inference(fit, treatments):
    inference = Inference(fit, treatments)
    while inference.pending:
        inference.complete_round(simulate_cells)
    return inference


class GaussianLikelihood:
    """A second likelihood, whose evidence is 1. It reads no records.

    A replicate's statistics are its cell's position, sheared along a parabola, plus normal noise.
    The shear preserves volume, so the density of the data integrates to 1 over the positions.
    """

    SCALE = 0.05
    RANGES = frozendict(
        dict.fromkeys(("learning_rate", "habituation", "noise", "slope_tolerance"), (0, 1))
        | dict.fromkeys(("envious_share", "free_rider_share", "egalitarian_share"), (0, 0.3))
    )

    def __init__(self, fit):
        self.summarizer, self.ranges, self.rng = self, fit.free, np.random.default_rng(fit.seed)

    def compute_statistics(self, cell, records):
        offsets = np.array(
            [
                prior.compute_position(vars(cell.parameters)[k]) - 0.5
                for k, prior in self.ranges.items()
            ]
        )
        offsets[1:] += 2 * offsets[:-1] ** 2
        return self.rng.normal(offsets, self.SCALE, (8, len(offsets)))

    def compute_log_likelihoods(self, statistics):
        pooled = stats.norm.logpdf(statistics.mean(axis=1), scale=self.SCALE).sum(axis=1)
        return np.broadcast_to(pooled[:, None], statistics.shape[:2])

    def compute_distances(self, statistics):
        return np.linalg.norm(statistics.mean(axis=1), axis=1)


def estimate_gaussian_evidence(parameter_count, budget, seed):
    """The estimate of a log evidence of 0, and its standard error."""
    ranges = dict([*GaussianLikelihood.RANGES.items()][:parameter_count])
    fit = build_fit(ranges, budget, seed=seed)
    inference = Inference(fit, {"": None}, lambda data: GaussianLikelihood(fit))
    while inference.pending:
        inference.complete_round(lambda partitions: [[None]] * len(partitions))
    return inference.estimates[""].compute_log_evidence()
