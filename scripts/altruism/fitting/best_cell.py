"""The tables that describe the cell of least distance, and the other trials, for one treatment."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from altruism.arrays import Array
from altruism.fitting.inference import Inference, read_state_histograms
from altruism.fitting.posterior import Row
from altruism.lab.observations import Observations
from altruism.statistics.intervals import (
    compute_confidence_interval,
    compute_total_variation_interval,
)
from altruism.statistics.measures import (
    DISTANCES,
    PAPER_BINS,
    compute_total_variation,
    compute_wasserstein_distance,
    get_bin_index,
)
from altruism.store.cell_files import read_records
from altruism.store.cells import Cell, Partition
from altruism.store.index import StoreIndex


def estimate_distance(frequencies: Array, data: Observations) -> dict[str, float]:
    """The total variation, with an interval for the error of the replicates and of the data."""
    return compute_total_variation_interval(
        frequencies, data.histogram, data.histogram_covariance, data.degrees_of_freedom
    )


def tabulate_best_cell(
    inference: Inference,
    treatment: str,
    index: StoreIndex,
    histograms_by_dataset: Mapping[str, Mapping[str, Array]],
) -> dict[str, pd.DataFrame]:
    """The tables by name. `histograms_by_dataset` has the frequencies of each treatment."""
    fit, data = inference.fit, inference.treatments[treatment]
    validation = inference.build_validation(treatment)
    cell = validation.best.cell
    frequencies, frequencies_without_fixed = (
        read_state_histograms(index, partition)[0] for partition in validation
    )
    histogram, fixed_histogram = frequencies.mean(axis=0), _compute_fixed_histogram(cell)
    trials = _tabulate_trials(inference, treatment)
    best = {
        "fit": fit.name,
        "dataset": fit.dataset.name,
        "treatment": treatment,
        **cell.columns,
        "replicates": len(frequencies),
        **estimate_distance(frequencies, data),
        "wasserstein": compute_wasserstein_distance(histogram, data.histogram),
        **compute_confidence_interval("mean_donation", _read_means(index, validation.best)),
        "fixed_share": fixed_histogram.sum(),
        "total_variation_without_fixed": compute_total_variation(
            frequencies_without_fixed.mean(axis=0), data.histogram
        ),
        "total_variation_in_search": trials["total_variation"].min(),
        "cells_tried": len(trials),
    }
    distances = [
        {
            "dataset": dataset,
            "treatment": label,
            "fitted": (dataset, label) == (fit.dataset.name, treatment),
            **{name: compute(histogram, observed) for name, compute in DISTANCES.items()},
            "fitted_treatment": treatment,
        }
        for dataset, histograms in histograms_by_dataset.items()
        for label, observed in histograms.items()
    ]
    bins = {
        "bin": range(PAPER_BINS),
        "data": data.histogram,
        "model": histogram,
        "fixed_agents": fixed_histogram,
    }
    return {
        "best": pd.DataFrame([best]),
        "distances": pd.DataFrame(distances),
        "histogram": pd.DataFrame(bins),
        "trials": trials,
    }


def _compute_fixed_histogram(cell: Cell) -> Array:
    """The share of the final population in each bin that is of a type which never learns."""
    rule, histogram = cell.model.rule, np.zeros(PAPER_BINS)
    _, final_parameters = cell.parameters.apply_events()[-1]
    counts = rule.count_agent_types(final_parameters)
    for agent_type, count in zip(rule.agent_types.values(), counts, strict=True):
        if agent_type.fixed_state:
            _, donation = agent_type.fixed_state
            histogram[get_bin_index(np.array(donation))] += count
    return histogram / cell.parameters.agents


def _read_means(index: StoreIndex, partition: Partition) -> Array:
    """The mean donation of each replicate."""
    return np.concatenate(
        [
            records["donations"].mean(axis=1, dtype=np.float64)
            for path, replicates in index.find_files(partition)
            for records in read_records(path, replicates)
        ]
    )


def _tabulate_trials(inference: Inference, treatment: str) -> pd.DataFrame:
    """A row for each distinct cell. A free parameter has a column even at its default."""
    rows: dict[Cell, Row] = {}
    for trial, distance in zip(inference.trials, inference.get_distances(treatment), strict=True):
        cell = trial.partition.cell
        row = {**cell.columns, **trial.point, "round": trial.round, "total_variation": distance}
        rows.setdefault(cell, row)
    return pd.DataFrame(rows.values())
