"""The level of each interval and quantile in a scenario's tables, against SciPy and exact ranks."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import altruism
from altruism.arrays import concatenate_records
from altruism.store.tables import read_csv
from altruism.tables.extension_tables import aggregate_events, summarize_degrees
from altruism.tables.stored_cells import iter_records
from support.extension_support import read_config_text, run_scenario

REPLICATE_COUNT = 21  # The 5% and 95% quantiles are then the second values from each end.
SCENARIO = {
    "grid": {"habituation": [0.2, 0.4]},
    "replicates": REPLICATE_COUNT,
    "network": "erdos_renyi",
    "noise": 0.1,
    "schedule": [{"step": 10, "free_rider_share": 0.1}],
}
MEAN_MEASURES = ["mean_donation", "mean_learner_donation", "mean_aspiration", "gini_donations"]
MEAN_MEASURES += ["edge_correlation", "idle_share"]


def assert_students_interval(row, name, values):
    expected = stats.ttest_1samp(values, 0).confidence_interval(0.95)
    assert expected.high - expected.low > 1e-4
    assert [row[f"{name}_low"], row[f"{name}_high"]] == pytest.approx(list(expected)), name


class StoredScenario:
    def __init__(self, directory):
        self.scenario = read_config_text(directory, f"scenarios: {{a: {SCENARIO}}}").scenarios["a"]
        self.store = run_scenario(self.scenario, directory / "results")[0]
        self.directory = directory / "results/scenarios/a"
        self.replicates = pd.read_parquet(self.directory / "replicates.parquet")
        self.first_runs = self.replicates[:REPLICATE_COUNT]
        files = self.store.find_files(self.scenario.partitions[0])
        self.first_records = concatenate_records(list(iter_records(files)))


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return StoredScenario(tmp_path_factory.mktemp("levels"))


def test_a_cells_means_have_95_percent_intervals(stored):
    row = read_csv(stored.directory / "summary.csv").iloc[0]
    for name in [*MEAN_MEASURES, "drift", "second_half_change"]:
        assert_students_interval(row, name, stored.first_runs[name])
    assert_students_interval(row, "gini_bins_per_run", stored.first_runs["gini_bins"])


def test_a_headline_has_95_percent_intervals_over_replicates(stored):
    row = read_csv(stored.directory / "headline.csv").iloc[0]
    for name in MEAN_MEASURES:
        assert_students_interval(row, name, stored.replicates.groupby("replicate")[name].mean())


@pytest.mark.parametrize("name", ["mean_donation", "mean_aspiration", "spread"])
def test_a_trajectorys_band_holds_90_percent_of_the_runs(stored, name):
    table = pd.read_parquet(stored.directory / "trajectories.parquet")
    rows = table.query("cell == 0 and step <= 10")
    values = stored.first_records[f"trajectory_{name}"][:, : len(rows)]
    expected = np.quantile(values, [0.05, 0.95], axis=0)
    np.testing.assert_allclose(rows[[f"{name}_q05", f"{name}_q95"]].T, expected, rtol=1e-6)


def test_an_events_effects_have_paired_95_percent_intervals(stored, tmp_path):
    paths = [tmp_path / name for name in ("events", "trajectories", "effects", "cells", "pooled")]
    aggregate_events(stored.scenario, stored.store, *paths)
    row, cell = read_csv(tmp_path / "effects").iloc[0], stored.scenario.cells[0]
    values = cell.remove_schedule().parameters.non_default_values
    pair = altruism.simulate(replicates=REPLICATE_COUNT, seed=cell.seed, **values)
    for name, column in (
        ("difference", "mean_donation"),
        ("learner_difference", "mean_learner_donation"),
    ):
        assert_students_interval(row, name, stored.first_runs[column] - pair[column])


def test_a_pools_effect_has_a_paired_95_percent_interval_over_replicates(stored, tmp_path):
    paths = [tmp_path / name for name in ("events", "trajectories", "effects", "cells", "pooled")]
    aggregate_events(stored.scenario, stored.store, *paths)
    pairs = pd.concat(
        altruism.simulate(
            replicates=REPLICATE_COUNT,
            seed=cell.seed,
            **cell.remove_schedule().parameters.non_default_values,
        )
        for cell in stored.scenario.cells
    )
    scheduled, unscheduled = (
        runs.groupby("replicate")["mean_donation"].mean() for runs in (stored.replicates, pairs)
    )
    assert len(stored.scenario.cells) > 1
    assert_students_interval(read_csv(paths[-1]).iloc[0], "difference", scheduled - unscheduled)


def test_a_degrees_mean_has_a_95_percent_interval_over_replicates():
    donations = np.random.default_rng(0).random((REPLICATE_COUNT, 4))
    zeros = np.zeros(donations.shape, int)
    (row,) = summarize_degrees(
        [{"donations": donations, "agent_type": zeros, "agent_degree": zeros + 3}]
    )
    assert_students_interval(row, "mean_donation", donations.mean(axis=1))
