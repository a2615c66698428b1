"""Sobol indices: how much of the variation between cells each parameter accounts for."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
lazy from SALib.analyze import sobol

from altruism.arrays import Array
from altruism.execution import cancellation
from altruism.statistics.distributions import compute_gini
from altruism.store.tables import read_csv, write_csv
from altruism.study.scenarios import Scenario
from altruism.tables.cell_statistics import CellStatistics

INDEX_NAMES = ("first_order", "total")

# The suffix of a column of summary.csv, and the replicates that it is computed from.
_HALVES = frozendict(_half_1=slice(0, None, 2), _half_2=slice(1, None, 2))
_RESAMPLE_COUNT = 1000
_RESAMPLES_PER_BATCH = 10


def _multiply_halves(first: Array, second: Array) -> Array:
    """An unbiased estimate of a product, from two independent estimates of each factor.

    They are along the first axis. The result is the product of their means, less the sampling
    covariance of those means.
    """
    product: Array = (first[0] * second[1] + first[1] * second[0]) / 2
    return product


def _estimate_with_errors(numerators: Array, squares: Array) -> tuple[Array, Array]:
    """The indices, and their standard errors by the delta method. Points are the last axis."""
    # A resample of a few points can be constant.
    variance = np.maximum(squares.mean(axis=-1), 1e-12)
    indices = numerators.mean(axis=-1) / variance
    residuals = numerators - indices[..., None] * squares
    return indices, residuals.std(axis=-1) / variance / math.sqrt(squares.shape[-1])


def _compute_margins(numerators: Array, squares: Array) -> Array:
    """The half-widths of 95% intervals by the symmetric bootstrap-t method.

    The terms have heavy tails, so normal intervals would be too narrow.
    """
    indices, errors = _estimate_with_errors(numerators, squares)
    generator, statistics = np.random.default_rng(1), []
    for _ in range(_RESAMPLE_COUNT // _RESAMPLES_PER_BATCH):
        cancellation.raise_if_cancelled()
        rows = generator.integers(len(squares), size=(_RESAMPLES_PER_BATCH, len(squares)))
        values, value_errors = _estimate_with_errors(numerators[..., rows], squares[rows])
        statistics.append(np.abs(values - indices[..., None]) / np.maximum(value_errors, 1e-12))
    margins: Array = errors * np.quantile(np.concatenate(statistics, axis=-1), 0.95, axis=-1)
    return margins


def _compute_terms(halves: Array, parameter_count: int) -> tuple[Array, Array]:
    """Each base point's terms in the estimators of Saltelli et al. (2010).

    The numerators have the shape (INDEX_NAMES, parameters, points), and the variance's (points,).
    """
    point_count = halves.shape[1] // (parameter_count + 2)
    parts = [sobol.separate_output_values(h, parameter_count, point_count, False) for h in halves]
    a, b, ab = (np.array([part[index].T for part in parts]) for index in range(3))
    changes = ab - a[:, None]
    numerators = np.array([_multiply_halves(b, changes), _multiply_halves(changes, changes) / 2])
    deviations = np.stack([a, b], axis=1)
    deviations -= deviations.mean(axis=(1, 2), keepdims=True)
    return numerators, _multiply_halves(deviations, deviations).mean(axis=0)


def compute_sobol_indices(parameters: Sequence[str], outcomes: Array) -> pd.DataFrame:
    """Indices with approximate intervals, from outcomes in the order of Saltelli's design.

    If `outcomes` has two rows, they are independent estimates of each point's outcome, and their
    sampling variance is subtracted. The indices are NaN if an outcome is, or no variance remains.
    """
    halves = np.broadcast_to(outcomes, (2, outcomes.shape[-1]))
    halves = halves - halves.mean(axis=1, keepdims=True)
    indices = margins = np.full((len(INDEX_NAMES), len(parameters)), np.nan)
    sampling_share = math.nan
    if (deviation := halves.mean(axis=0).std()) > 1e-12:
        halves /= deviation
        if outcomes.ndim == 2:
            sampling_share = min(float(np.mean((halves[0] - halves[1]) ** 2)) / 4, 1.0)
        numerators, squares = _compute_terms(halves, len(parameters))
        if squares.mean() > 1e-12:
            indices = numerators.mean(axis=-1) / squares.mean()
            margins = _compute_margins(numerators, squares)
    table = pd.DataFrame({"parameter": parameters})
    for name, index, margin in zip(INDEX_NAMES, indices, margins, strict=True):
        table[[name, f"{name}_low", f"{name}_high"]] = np.c_[index, index - margin, index + margin]
    return table.assign(sampling_share=sampling_share)


def _list_measure_columns(scenario: Scenario) -> list[str]:
    return [measure.column for measure in scenario.primary_measures if not measure.applies]


def summarize_halves(scenario: Scenario, statistics: CellStatistics) -> dict[str, float]:
    """A cell's measures in its even and in its odd replicates, as columns of summary.csv."""
    columns = {}
    for name, (suffix, half) in itertools.product(_list_measure_columns(scenario), _HALVES.items()):
        values = statistics.measures[name][half]
        if not (values := values[~np.isnan(values)]).size:
            columns[name + suffix] = math.nan
        elif name == "gini_bins":  # It is no mean over replicates.
            histogram = statistics.paper_histograms["donations"][half].mean(axis=0)
            columns[name + suffix] = float(compute_gini(histogram))
        else:
            columns[name + suffix] = float(values.mean())
    return columns


def build_sensitivity_table(scenario: Scenario, summary: pd.DataFrame) -> pd.DataFrame:
    points = summary.iloc[list(scenario.design.cell_of_point)].reset_index(drop=True)
    parameters = scenario.design.axis_names
    tables = {}
    for name in _list_measure_columns(scenario):
        # A user's measure can be undefined in all replicates of one half.
        halves = np.array([points[name + suffix].fillna(points[name]) for suffix in _HALVES])
        outcomes = halves if scenario.replicates > 1 else halves[0]
        tables[name] = compute_sobol_indices(parameters, outcomes)
    return pd.concat(tables, names=["measure"]).reset_index(level=0).reset_index(drop=True)


def analyze_sensitivity(scenario: Scenario, summary_path: Path, output_path: Path) -> None:
    write_csv(build_sensitivity_table(scenario, read_csv(summary_path)), output_path)
