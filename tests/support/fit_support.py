"""Fits to simulated laboratory data, through the product's sampler but without files."""

import dataclasses

import numpy as np

from altruism.config.designs import get_point
from altruism.config.fits import FitSettings
from altruism.fitting.inference import Inference, compute_state_histograms
from altruism.lab.observations import Observations
from altruism.simulation.replicates import simulate_replicates
from altruism.statistics.sample import build_sample
from altruism.study.cell_builder import CellBuilder
from altruism.study.datasets import Dataset
from altruism.study.fits import Fit
from altruism.study.input_files import InputFiles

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


def build_fit(free, budget, step_count=100, **fixed):
    settings = FitSettings(dataset="lab", free=free, budget=budget, fresh_replicates=30)
    builder, ranges = CellBuilder(2017, InputFiles([]), {}), settings.free.get_specified_values()
    return LatticeFit(
        "test", settings, Dataset("lab"), MODEL | fixed, 2017, ranges, [], builder, step_count
    )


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


class HistogramCache:
    """Takes the role of the store: each partition is simulated once."""

    def __init__(self):
        self.histograms = {}

    def get_histograms(self, partition):
        if partition not in self.histograms:
            cell, replicates = partition
            records = simulate_replicates(cell.model, cell.seed, replicates)
            self.histograms[partition] = compute_state_histograms(records)
        return self.histograms[partition]

    def run_inference(self, fit, treatments):
        inference = Inference(fit, treatments)
        while inference.pending:
            inference.complete_round(self.get_histograms)
        return inference
