"""Nothing is deleted by accident."""

import os
import shutil
import time

import pandas as pd
import pytest

from altruism.errors import AltruismError
from altruism.parameters import Parameters
from altruism.store.cells import Cell, Partition
from altruism.store.files import write_atomically
from altruism.store.prune import StoreUsage, delete_listed_files, list_unused_files
from support.study import HEADLINES, SUMMARY, wait_until

FIT = {"mine": {"dataset": "engel", "free": {"noise": [0, 1]}, "budget": 16}}


@pytest.mark.slow
def test_prune_deletes_only_what_it_listed_and_only_when_confirmed(study):
    old_files = study.list_new_cells(SUMMARY)
    study.write_config(grid={"learning_rate": 0.1, "habituation": [0.5, 1]}).run_snakemake(SUMMARY)
    assert "snakemake prune" in study.run_snakemake("prune_confirm", fails=True)
    assert "Nothing refers to 2 files" in study.run_snakemake("prune", cores=None)
    listed = study.read_table("prune.csv")
    assert listed["file"].tolist() == [f"results/{name}" for name in old_files[2:]]
    assert listed["bytes"].tolist() == [(study.results / n).stat().st_size for n in old_files[2:]]
    study.run_snakemake("--delete-all-output")
    assert sorted(study.list_cell_files()) == old_files

    # One listed cell is in use again, and two unlisted ones are not.
    study.write_config(grid={"learning_rate": 0.5, "habituation": 1}).run_snakemake("prune_confirm")
    assert sorted(study.list_cell_files()) == [n for n in old_files if "l0.5_h0.5" not in n]


@pytest.mark.slow
def test_tables_keep_their_cells_when_the_configfile_is_forgotten(study):
    study.write_config(fits=FIT).run_snakemake(SUMMARY, "results/fits/mine/best.csv")
    all_files = study.list_cell_files()
    scenario_files = set(study.read_table("scenarios/noisy/cells.csv")["file"])

    output = study.run_snakemake("prune", use_configfile=False)
    assert "results/scenarios/noisy/cells.csv keeps 4 files" in output
    assert f"results/fits/mine/cells.csv keeps {len(all_files) - 4} files" in output
    assert "To drop a study, delete the directory" in output
    kept = study.read_table("prune_kept.csv")
    assert set(kept["file"]) == {f"results/{name}" for name in all_files}
    study.run_snakemake("prune_confirm", use_configfile=False)
    assert study.list_cell_files() == all_files

    shutil.rmtree(study.results / "fits/mine")
    study.run_snakemake("prune", use_configfile=False)
    study.run_snakemake("prune_confirm", use_configfile=False)
    assert study.list_cell_files().keys() == scenario_files


@pytest.mark.slow
def test_a_second_config_leaves_the_outputs_of_the_first(study):
    one_cell = {"learning_rate": 0.5, "habituation": 0.5}
    study.write_config(scenarios={"first_study": one_cell}).run_snakemake(HEADLINES)
    first_outputs = {p: p.read_bytes() for p in study.results.glob("scenarios/first_study/*")}
    study.write_config(scenarios={"v2.json": one_cell}).run_snakemake()
    assert {path: path.read_bytes() for path in first_outputs} == first_outputs
    assert study.read_table("headlines.csv")["scenario"].tolist() == ["v2.json"]
    assert "first_study" not in (study.results / "report.html").read_text()
    assert "another config:\n  results/scenarios/first_study\n" in study.run_snakemake("prune")
    output = study.run_snakemake("results/scenarios/first_study/summary.csv", fails=True)
    assert "Unknown scenario 'first_study'. Configured scenarios: v2.json." in output


def test_a_fit_of_version_0_1_keeps_its_cells_through_its_trials(tmp_path):
    trial, other = (Cell(Parameters(noise=x, free_rider_share=0.1), 1) for x in (0.123457, 0.2))
    without_fixed_agents = Cell(Parameters(noise=0.123457), 1)
    store = tmp_path / "cells"
    paths = [store / Partition(c, range(8)).name for c in (trial, without_fixed_agents, other)]
    for path in paths:
        path.parent.mkdir(parents=True)
        path.touch()
    (directory := tmp_path / "fits/old").mkdir(parents=True)
    pd.DataFrame([trial.columns]).to_csv(directory / "trials.csv")
    assert StoreUsage(store, []).unused == paths[2:]

    (directory / "cells.csv").write_text("not,a\ncell,table\n")
    with pytest.raises(AltruismError, match=r"Cannot tell which cells .* refers to"):
        StoreUsage(store, [])


def prune_store(store):
    listing = store.parent / "prune.csv"
    list_unused_files(StoreUsage(store, []), [], listing, store.parent / "prune_kept.csv")
    return delete_listed_files(StoreUsage(store, []), listing)


@pytest.mark.parametrize("has_started_writing", [False, True])
def test_a_file_that_is_being_written_survives_with_its_directory(tmp_path, has_started_writing):
    store = tmp_path / "cells"
    unused, written = (store / Partition(Cell(Parameters(), s), range(8)).name for s in (1, 2))
    unused.parent.mkdir(parents=True)
    unused.touch()
    with write_atomically(written) as temporary_path:
        if has_started_writing:
            temporary_path.write_text("first ")
        assert prune_store(store).startswith("Deleted 1 files")
        with temporary_path.open("a") as stream:
            stream.write("last")
    assert written.read_text() == "first " * has_started_writing + "last"


def test_an_unfinished_file_is_deleted_after_a_week(tmp_path):
    (store := tmp_path / "cells").mkdir()
    for age_in_days in (6, 8):
        (path := store / f".{age_in_days}.unfinished").touch()
        os.utime(path, (time.time() - age_in_days * 86_400,) * 2)
    prune_store(store)
    assert [path.name for path in store.iterdir()] == [".6.unfinished"]


@pytest.mark.slow
def test_a_run_in_progress_keeps_its_unfinished_file_through_both_commands(study):
    long_run = {"agents": 100_000, "transient": 10**7, "max_steps": 10**8}
    study.write_config(scenarios={"long": long_run}, grid={"noise": 0.1}, replicates=1)

    def list_unfinished_files():
        return list(study.results.glob("cells/*/.*.unfinished"))

    with study.start_snakemake(HEADLINES, cores=1) as process:
        wait_until(list_unfinished_files, process)
        expected_files = list_unfinished_files()
        assert "Every cell file is in use" in study.run_snakemake("prune")
        study.run_snakemake("prune_confirm")
        assert process.poll() is None
        assert list_unfinished_files() == expected_files
