"""The study directories that versions 0.1 and 0.2 wrote keep their cells and their values."""

import json
import tarfile

import numpy as np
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
# The scenarios of the study of version 0.2. Each has two cells of three replicates.
NETWORK_SCENARIOS = ("lattice", "hubs", "school")
PAPER_RULE_SCENARIOS = (*NETWORK_SCENARIOS, "invasion", "observed")


def extract_study(archive_name, directory):
    with tarfile.open(ROOT / "tests/data" / archive_name) as archive:
        archive.extractall(directory)
    return Study(directory, project=directory)


@pytest.fixture
def released(tmp_path):
    return extract_study("released_study.tar.gz", tmp_path)


@pytest.fixture
def released_0_2(tmp_path):
    return extract_study("released_study_0_2.tar.gz", tmp_path)


def read_point_estimates(study):
    """The tables, without the intervals and the flag that depend on an interval's method."""
    names = ["headlines.csv", "datasets/engel/summary.csv"]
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


def assert_distances_match(study, rows, convert_to_bins):
    """The distances from Engel are those of the donations in `rows`, after `convert_to_bins`."""
    data = study.read_table("datasets/engel/histogram.csv")["frequency"]
    expected = []
    for _, donations in rows.groupby(["learning_rate", "habituation"])["donations"]:
        bins = convert_to_bins(np.concatenate(donations.tolist(), dtype=float))
        expected.append(np.abs(np.bincount(bins, minlength=10) / len(bins) - data).sum() / 2)
    distances = study.read_table("comparisons/noisy/engel/distances.csv")
    assert distances["total_variation"].tolist() == pytest.approx(expected)


def test_a_released_study_loads_and_reaches_the_report_without_simulating(released):
    expected_tables = read_point_estimates(released)
    loaded = {name: altruism.load(released.results, name) for name in SCENARIOS}
    for name, rows in loaded.items():
        expected = expected_tables[f"scenarios/{name}/replicates.parquet"]
        pd.testing.assert_frame_equal(rows[expected.columns], expected)
        assert [donations.mean() for donations in rows["donations"]] == pytest.approx(
            expected["mean_donation"].tolist(), abs=1e-6
        )
    assert_distances_match(released, loaded["noisy"], altruism.assign_bins)

    (released.results / "report.html").unlink(missing_ok=True)
    assert released.list_new_cells("all", use_configfile=False) == []
    assert (released.results / "report.html").exists()
    for name, actual in read_point_estimates(released).items():
        expected = expected_tables[name]
        pd.testing.assert_frame_equal(actual[expected.columns], expected, rtol=1e-12, obj=name)
    # Since version 0.3 a comparison rounds the gifts to Engel's ten tokens.
    assert_distances_match(
        released, loaded["noisy"], lambda x: np.rint(10 * x).astype(int).clip(0, 9)
    )
    assert "Every cell file is in use" in released.run_snakemake(
        "prune", cores=None, use_configfile=False
    )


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


@pytest.mark.parametrize("name", [*PAPER_RULE_SCENARIOS, "own_rule"])
def test_a_study_of_version_0_2_opens_through_every_loader_before_any_run(released_0_2, name):
    results = released_0_2.results
    sweep = altruism.load_sweep(results, name)
    for file in ("summary.csv", "replicates.parquet", "histograms.parquet", "trajectories.parquet"):
        expected = released_0_2.read_table(f"scenarios/{name}/{file}")
        actual = getattr(sweep, file.partition(".")[0])
        pd.testing.assert_frame_equal(actual[expected.columns], expected, obj=file)
    assert len(sweep.select(habituation=0.3).replicates) == 3

    expected = released_0_2.read_replicates(name)
    rows, agents = altruism.load(results, name), altruism.load_agents(results, name)
    pd.testing.assert_frame_equal(rows[expected.columns], expected)
    assert np.stack(rows["donations"]).mean(axis=1) == pytest.approx(expected["mean_donation"])
    means = agents.groupby(["cell", "replicate"])["aspiration"].mean()
    assert means.to_numpy() == pytest.approx(expected["mean_aspiration"])
    assert agents.filter(like="state_").empty == (name != "own_rule")

    if name in NETWORK_SCENARIOS:
        expected_edges = released_0_2.read_table(f"scenarios/{name}/snapshot_edges.parquet")
        edges = altruism.load_graph(results, name, cell=1)
        columns = ["source", "target"]
        assert np.array_equal(edges[columns], expected_edges.query("cell == 1")[columns])
        assert ("source_name" in edges) == ("agent_name" in agents) == (name == "school")


def test_the_tables_of_version_0_2_are_plotted_before_any_run(released_0_2):
    sweep = altruism.load_sweep(released_0_2.results, "hubs")
    for figure in (
        altruism.plot_histograms(sweep),
        altruism.plot_trajectories(sweep),
        altruism.plot_heatmap(sweep, "gives_half"),
    ):
        assert any(axes.has_data() for axes in figure.axes)


@pytest.mark.slow
def test_a_study_of_version_0_2_simulates_only_its_rule_file_and_its_fit(released_0_2):
    study = released_0_2
    expected_tables = {name: study.read_replicates(name) for name in PAPER_RULE_SCENARIOS}
    expected_files = {
        name: study.read_table(f"scenarios/{name}/cells.csv") for name in PAPER_RULE_SCENARIOS
    }
    old_files = study.list_cell_files()
    study.run_snakemake("all", use_configfile=False)
    assert (study.results / "report.html").exists()

    all_files = study.list_cell_files()
    assert old_files.items() <= all_files.items()
    allowed_files = {
        file
        for directory in ("scenarios/own_rule", "fits/lab")
        for file in study.read_table(f"{directory}/cells.csv")["file"]
    }
    assert all_files.keys() - old_files.keys() <= allowed_files
    for name, expected in expected_tables.items():
        assert study.read_table(f"scenarios/{name}/cells.csv").equals(expected_files[name])
        actual = study.read_replicates(name)
        pd.testing.assert_frame_equal(actual[expected.columns], expected, rtol=1e-12, obj=name)
