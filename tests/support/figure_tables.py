"""Tables with the workflow's columns and random values, so that no two cells or series agree."""

import itertools

import numpy as np
import pandas as pd

from altruism.figures.sweep_charts import TableSource
from altruism.parameters import CORE_PARAMETER_NAMES, DEFAULTS
from altruism.tables.sweep import create_sweep, recover_design

STEPS = [0, 1, 10, 100, 1000, 11_000]
TENTHS = [index / 10 for index in range(11)]
MEASURE_COLUMNS = ("mean_donation", "gini_bins", "gini_bins_per_run", "gini_donations")


def create_trajectories(cells, rng):
    table = cells.merge(pd.DataFrame({"step": STEPS}), how="cross")
    for name in ("mean_donation", "mean_aspiration", "spread"):
        table[name] = rng.uniform(0.1, 0.5, len(table))
        table[f"{name}_q05"], table[f"{name}_q95"] = table[name] - 0.03, table[name] + 0.07
    return table


def create_sweep_of_points(points, name="large_noise"):
    rng = np.random.default_rng(1)
    defaults = {name: DEFAULTS[name] for name in CORE_PARAMETER_NAMES} | {"noise": 0.1}
    cells = pd.DataFrame(
        {"cell": index, **defaults, **point, "learners": 1000, "seed": 1}
        for index, point in enumerate(points)
    )
    summary = cells.assign(replicates=100)
    for column in MEASURE_COLUMNS:
        summary[column] = rng.uniform(0.1, 0.45, len(cells))
        summary[f"{column}_low"] = summary[column] - 0.02
        summary[f"{column}_high"] = summary[column] + 0.04
    summary["drift"] = rng.uniform(-0.01, 0.01, len(cells))
    summary["drifting"] = summary["cell"] == 1
    bins = pd.DataFrame({"bin": range(10), "bin_start": TENTHS[:-1], "bin_end": TENTHS[1:]})
    histograms = cells.merge(bins, how="cross")
    for column in ("donation_frequency", "aspiration_frequency"):
        histograms[column] = rng.dirichlet(np.ones(10), len(cells)).ravel()
    return create_sweep(
        recover_design(name, summary),
        summary,
        replicates=cells,
        histograms=histograms,
        trajectories=create_trajectories(cells, rng),
    )


def create_grid_sweep(**axes):
    points = itertools.product(*axes.values())
    return create_sweep_of_points(dict(zip(axes, point, strict=True)) for point in points)


def create_sampled_sweep(point_count=40):
    samples = np.random.default_rng(2).uniform(size=(point_count, 2))
    return create_sweep_of_points({"learning_rate": x, "noise": 1e-3**y} for x, y in samples)


def create_comparison(sweep, treatments=("",)):
    rng = np.random.default_rng(3)
    distances = pd.DataFrame({"treatment": treatments}).merge(sweep.summary, how="cross")
    distances["total_variation"] = rng.uniform(0.5, 0.6, len(distances))
    distances["wasserstein"] = rng.uniform(0.1, 0.2, len(distances))
    tables = {
        "distances.csv": distances.assign(
            dataset="engel", sampling_total_variation=0.07, sampling_wasserstein=0.02
        ),
        "histogram.csv": pd.concat(
            pd.DataFrame(rng.dirichlet(np.ones(10), 2).T, columns=["data", "model"]).assign(
                treatment=treatment
            )
            for treatment in treatments
        ),
    }
    return TableSource(tables)


def create_source(sweep, tables=frozendict()):
    """The sweep's own tables, and `tables` by file name."""
    return TableSource(
        {
            "histograms.parquet": sweep.histograms,
            "trajectories.parquet": sweep.trajectories,
            **tables,
        }
    )
