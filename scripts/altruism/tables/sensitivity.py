"""Sobol indices: how much of the variation between cells each parameter accounts for."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from SALib.analyze import sobol

from altruism.arrays import Array
from altruism.execution import cancellation
from altruism.store.tables import read_csv, write_csv
from altruism.study.scenarios import Scenario

INDEX_NAMES = ("first_order", "total")

_RESAMPLE_COUNT = 1000
_RESAMPLES_PER_BATCH = 10


def _estimate_with_errors(numerators: Array, a: Array, b: Array) -> tuple[Array, Array]:
    """The indices, and their standard errors by the delta method. Points are the last axis."""
    mean = (a + b).mean(axis=-1, keepdims=True) / 2
    squares = ((a - mean) ** 2 + (b - mean) ** 2) / 2
    # A resample of a few points can be constant.
    variance = np.maximum(squares.mean(axis=-1), 1e-12)
    indices = numerators.mean(axis=-1) / variance
    residuals = numerators - indices[..., None] * squares
    return indices, residuals.std(axis=-1) / variance / math.sqrt(a.shape[-1])


def _estimate_indices(outcomes: Array, parameter_count: int) -> tuple[Array, Array]:
    """The (INDEX_NAMES, parameters) indices, and the half-widths of their intervals.

    The estimators are those of Saltelli et al. (2010), as in SALib. Their terms have heavy tails,
    so the intervals are by the symmetric bootstrap-t method, and not normal ones.
    """
    point_count = len(outcomes) // (parameter_count + 2)
    standardized = (outcomes - outcomes.mean()) / outcomes.std()
    a, b, ab, _ = sobol.separate_output_values(standardized, parameter_count, point_count, False)
    numerators = np.array([b * (ab.T - a), (ab.T - a) ** 2 / 2])
    indices, errors = _estimate_with_errors(numerators, a, b)

    generator, statistics = np.random.default_rng(1), []
    for _ in range(_RESAMPLE_COUNT // _RESAMPLES_PER_BATCH):
        cancellation.raise_if_cancelled()
        rows = generator.integers(point_count, size=(_RESAMPLES_PER_BATCH, point_count))
        values, value_errors = _estimate_with_errors(numerators[..., rows], a[rows], b[rows])
        statistics.append(np.abs(values - indices[..., None]) / np.maximum(value_errors, 1e-12))
    return indices, errors * np.quantile(np.concatenate(statistics, axis=-1), 0.95, axis=-1)


def compute_sobol_indices(parameters: Sequence[str], outcomes: Array) -> pd.DataFrame:
    """Indices with approximate intervals, from outcomes in the order of Saltelli's design.

    They are NaN if `outcomes` is constant or contains NaN.
    """
    if np.ptp(outcomes) > 1e-12:
        indices, margins = _estimate_indices(outcomes, len(parameters))
    else:
        indices = margins = np.full((len(INDEX_NAMES), len(parameters)), np.nan)
    table = pd.DataFrame({"parameter": parameters})
    for name, index, margin in zip(INDEX_NAMES, indices, margins, strict=True):
        table[[name, f"{name}_low", f"{name}_high"]] = np.c_[index, index - margin, index + margin]
    return table


def build_sensitivity_table(scenario: Scenario, summary: pd.DataFrame) -> pd.DataFrame:
    points = summary.iloc[scenario.cell_of_point]
    parameters = [axis.name for axis in scenario.plot_spec.axes]
    tables = {
        measure.column: compute_sobol_indices(parameters, points[measure.column].to_numpy())
        for measure in scenario.all_measures
        if measure.is_primary and not measure.applies
    }
    return pd.concat(tables, names=["measure"]).reset_index(level=0).reset_index(drop=True)


def analyze_sensitivity(scenario: Scenario, summary_path: Path, output_path: Path) -> None:
    write_csv(build_sensitivity_table(scenario, read_csv(summary_path)), output_path)
