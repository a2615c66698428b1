"""The tables that describe the cell of least distance, and the other trials, for one treatment."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from altruism.arrays import Array
from altruism.fitting.course_likelihood import CourseLikelihood
from altruism.fitting.inference import CellReader, Inference
from altruism.lab.observations import Observations
from altruism.simulation.responses import round_to_tokens
from altruism.statistics.distributions import (
    DISTANCES,
    PAPER_BINS,
    compute_total_variation,
    compute_wasserstein_distance,
    get_bin_index,
)
from altruism.statistics.intervals import (
    compute_confidence_interval,
    compute_total_variation_interval,
)
from altruism.store.cells import Cell, Partition
from altruism.tables.gifts import TokenCount, compute_response_histograms

Datasets = Mapping[str, Mapping[str, Observations]]  # the treatments of each dataset, by name


def estimate_distance(frequencies: Array, data: Observations) -> dict[str, float]:
    """The total variation, with an interval for the error of the replicates and of the data."""
    return compute_total_variation_interval(
        frequencies, data.histogram, data.histogram_covariance, data.degrees_of_freedom
    )


def tabulate_best_cell(
    inference: Inference, treatment: str, read_cells: CellReader, datasets: Datasets
) -> dict[str, pd.DataFrame]:
    """The tables by name. `datasets` includes the fitted one."""
    fit, data = inference.fit, inference.treatments[treatment]
    validation = inference.build_validation(treatment)
    cell = validation.best.cell
    token_counts = {
        other.token_count for dataset in datasets.values() for other in dataset.values()
    }
    likelihood = inference.likelihoods[treatment]
    measure_gifts = (
        likelihood.measure_gifts
        if isinstance(likelihood, CourseLikelihood)
        else partial(_measure_replicates, read_cells)
    )
    means, gifts = measure_gifts(validation.best, token_counts)
    frequencies = gifts[data.token_count]
    if validation.without_fixed == validation.best:
        gifts_without_fixed = gifts
    else:
        _, gifts_without_fixed = measure_gifts(validation.without_fixed, {data.token_count})
    histogram = frequencies.mean(axis=0)
    fixed_histogram = _compute_fixed_histogram(cell, data.token_count)
    trials = _tabulate_trials(inference, treatment)
    best = {
        "fit": fit.name,
        "dataset": fit.dataset.name,
        "treatment": treatment,
        **cell.columns,
        "replicates": len(frequencies),
        **estimate_distance(frequencies, data),
        "wasserstein": compute_wasserstein_distance(histogram, data.histogram),
        **compute_confidence_interval("mean_donation", means),
        "fixed_share": fixed_histogram.sum(),
        "total_variation_without_fixed": compute_total_variation(
            gifts_without_fixed[data.token_count].mean(axis=0), data.histogram
        ),
        "total_variation_in_search": math.nan if fit.is_course else trials["total_variation"].min(),
        "cells_tried": len(trials),
    }
    distances = [
        {
            "dataset": dataset,
            "treatment": label,
            "fitted": (dataset, label) == (fit.dataset.name, treatment),
            **{
                name: compute(gifts[other.token_count].mean(axis=0), other.histogram)
                for name, compute in DISTANCES.items()
            },
            "fitted_treatment": treatment,
        }
        for dataset, treatments in datasets.items()
        for label, other in treatments.items()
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


def _compute_fixed_histogram(cell: Cell, token_count: TokenCount) -> Array:
    """The share of the final population in each bin that is of a type which never learns."""
    rule, histogram = cell.model.rule, np.zeros(PAPER_BINS)
    _, final_parameters = cell.parameters.apply_events()[-1]
    counts = rule.count_agent_types(final_parameters)
    for agent_type, count in zip(rule.agent_types.values(), counts, strict=True):
        if agent_type.fixed_state:
            _, donation = agent_type.fixed_state
            histogram[get_bin_index(round_to_tokens(np.array(donation), token_count))] += count
    return histogram / cell.parameters.agents


def _measure_replicates(
    read_cells: CellReader, partition: Partition, token_counts: set[TokenCount]
) -> tuple[Array, dict[TokenCount, Array]]:
    """Each replicate's mean donation, and its histogram of gifts for each of `token_counts`."""
    means, parts = [], []
    for row_groups in read_cells([partition]):
        for records in row_groups:
            means.append(records["donations"].mean(axis=1, dtype=np.float64))
            parts.append(compute_response_histograms(partition.cell, records, token_counts)[:, 0])
    return np.concatenate(means), dict(zip(token_counts, np.concatenate(parts, 1), strict=True))


def _tabulate_trials(inference: Inference, treatment: str) -> pd.DataFrame:
    """A row for each distinct cell, with its least distance if it was sampled several times.

    A free parameter has a column even at its default.
    """
    distances = inference.compute_distances(treatment)
    rows = [
        {**trial.partition.cell.columns, **trial.point, "round": trial.round}
        for trial in inference.trials
    ]
    name, sign = ("log_likelihood", -1) if inference.fit.is_course else ("total_variation", 1)
    trials = pd.DataFrame(rows).assign(**{name: sign * distances})
    order = np.argsort(distances, stable=True)[: np.isfinite(distances).sum()][::-1]
    return trials.iloc[sorted({inference.trials[i].partition.cell: i for i in order}.values())]
