"""A study directory that version 0.1 wrote keeps its cells and its values."""

import json
import tarfile

import pandas as pd
import pyarrow.parquet as pq
import pytest

import altruism
from altruism.digests import compute_digest
from altruism.parameters import Parameters
from altruism.store.cells import Cell, Partition
from altruism.store.index import StoreIndex
from support.study import ROOT, Study

SCENARIOS = ("quiet", "noisy")


@pytest.fixture
def released(tmp_path):
    with tarfile.open(ROOT / "tests/data/released_study.tar.gz") as archive:
        archive.extractall(tmp_path)
    return Study(tmp_path, project=tmp_path)


def read_point_estimates(study):
    """The tables, without the intervals and the flag that depend on an interval's method."""
    names = ["headlines.csv", "datasets/engel/summary.csv", "comparisons/noisy/engel/best.csv"]
    for table in (
        "replicates.parquet",
        "summary.csv",
        "histograms.parquet",
        "trajectories.parquet",
    ):
        names += [f"scenarios/{scenario}/{table}" for scenario in SCENARIOS]
    tables = {name: study.read_table(name) for name in names}
    return {
        name: table.drop(columns=table.filter(regex="_low$|_high$|^drifting|^sampling_|^source"))
        for name, table in tables.items()
    }


def test_a_released_study_loads_and_reaches_the_report_without_simulating(released):
    expected_tables = read_point_estimates(released)
    loaded = {name: altruism.load(released.results, name) for name in SCENARIOS}
    for name, rows in loaded.items():
        expected = expected_tables[f"scenarios/{name}/replicates.parquet"]
        pd.testing.assert_frame_equal(rows[expected.columns], expected)
        assert [each.mean() for each in rows["donations"]] == pytest.approx(
            expected["mean_donation"].tolist(), abs=1e-6
        )

    (released.results / "report.html").unlink(missing_ok=True)
    assert released.list_new_cells("all", use_configfile=False) == []
    assert (released.results / "report.html").exists()
    for name, actual in read_point_estimates(released).items():
        expected = expected_tables[name]
        pd.testing.assert_frame_equal(actual[expected.columns], expected, rtol=1e-12, obj=name)
    assert "Every cell file is in use" in released.run("prune", cores=None, use_configfile=False)


def test_cells_that_version_0_1_wrote_under_python_3_15_are_found(released):
    store = released.results / "cells"
    path = min(store.rglob("*.parquet"))
    header = json.loads(pq.read_metadata(path).metadata[b"altruism"])
    cell = Cell(Parameters(**header["parameters"]), header["seed"])
    partition = Partition(cell, range(*header["replicates"]))
    assert store / partition.name == path

    # The key as version 0.1 computed it, with the code digest that Python 3.15 gave.
    key = compute_digest(cell.columns, cell.non_default_values, "5e9731659b1867a0", 1)
    renamed = path.rename(store / partition.format_name(key))
    assert renamed != path
    assert StoreIndex(store).find_files(partition) == [(renamed, partition.replicates)]
