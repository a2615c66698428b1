"""Nothing is deleted by accident."""

import shutil

import pandas as pd
import pytest

from altruism.errors import AltruismError
from altruism.parameters import Parameters
from altruism.store.cells import Cell, Partition
from altruism.store.prune import StoreUsage
from support.study import HEADLINES, SUMMARY

FIT = {"mine": {"dataset": "engel", "free": {"noise": [0, 1]}, "budget": 16}}


@pytest.mark.slow
def test_prune_deletes_only_what_it_listed_and_only_when_confirmed(study):
    old_files = study.list_new_cells(SUMMARY)
    study.configure(grid={"learning_rate": 0.1, "habituation": [0.5, 1]}).run(SUMMARY)
    assert "snakemake prune" in study.run("prune_confirm", fails=True)
    assert "Nothing refers to 2 files" in study.run("prune", cores=None)
    listed = study.read_table("prune.csv")
    assert listed["file"].tolist() == [f"results/{name}" for name in old_files[2:]]
    assert listed["bytes"].tolist() == [(study.results / n).stat().st_size for n in old_files[2:]]
    study.run("--delete-all-output")
    assert sorted(study.list_cell_files()) == old_files

    # One listed cell is in use again, and two unlisted ones are not.
    study.configure(grid={"learning_rate": 0.5, "habituation": 1}).run("prune_confirm")
    assert sorted(study.list_cell_files()) == [n for n in old_files if "l0.5_h0.5" not in n]


def test_tables_keep_their_cells_when_the_configfile_is_forgotten(study):
    study.configure(fits=FIT).run(SUMMARY, "results/fits/mine/best.csv")
    all_files = study.list_cell_files()
    scenario_files = set(study.read_table("scenarios/noisy/cells.csv")["file"])

    output = study.run("prune", use_configfile=False)
    assert "results/scenarios/noisy/cells.csv keeps 4 files" in output
    assert f"results/fits/mine/cells.csv keeps {len(all_files) - 4} files" in output
    assert "To drop a study, delete the directory" in output
    kept = study.read_table("prune_kept.csv")
    assert set(kept["file"]) == {f"results/{name}" for name in all_files}
    study.run("prune_confirm", use_configfile=False)
    assert study.list_cell_files() == all_files

    shutil.rmtree(study.results / "fits/mine")
    study.run("prune", use_configfile=False)
    study.run("prune_confirm", use_configfile=False)
    assert study.list_cell_files().keys() == scenario_files


def test_a_second_config_leaves_the_outputs_of_the_first(study):
    one_cell = {"learning_rate": 0.5, "habituation": 0.5}
    study.configure(scenarios={"first_study": one_cell}).run(HEADLINES)
    first_outputs = {p: p.read_bytes() for p in study.results.glob("scenarios/first_study/*")}
    study.configure(scenarios={"v2.json": one_cell}).run()
    assert {path: path.read_bytes() for path in first_outputs} == first_outputs
    assert study.read_table("headlines.csv")["scenario"].tolist() == ["v2.json"]
    assert "first_study" not in (study.results / "report.html").read_text()
    assert "another config:\n  results/scenarios/first_study\n" in study.run("prune")
    output = study.run("results/scenarios/first_study/summary.csv", fails=True)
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
