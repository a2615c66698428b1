"""Only new cells are simulated, and no output is stale."""

import os
import re
import shutil
import subprocess
import time

import pandas as pd
import pytest

import altruism
from support.study import (
    HEADLINES,
    SMALL,
    SUMMARY,
    Study,
    parse_job_counts,
    replace_text,
    wait_until,
)

# An edit of a module that is imported only when the first table is written.
HALVED_GINI = ("(built_in |", "(dict(built_in, gini_donations=built_in['gini_donations'] / 2) |")


def assert_frames_equal(first, second):
    pd.testing.assert_frame_equal(first, second, check_exact=True)


@pytest.mark.slow
def test_a_new_grid_value_or_more_replicates_cost_only_themselves(study):
    assert len(study.write_config(replicates=100).list_new_cells()) == 4
    before = study.read_replicates()

    grid = SMALL["grid"] | {"learning_rate": [0.1, 0.3, 0.5]}
    dry = study.write_config(replicates=100, grid=grid).run_snakemake(HEADLINES, "-n")
    new = study.list_new_cells()
    assert parse_job_counts(dry)["simulate"] == len(new) == 2
    assert sorted(re.findall(r"output: results/(cells/\S+)", dry)) == new
    assert all("/l0.3_" in name for name in new)

    dry = study.write_config(replicates=200).run_snakemake(HEADLINES, "-n")
    assert "0 cells stored, 0 to simulate, 4 to extend with replicates" in dry
    new = study.list_new_cells()
    assert len(new) == 4
    assert all("_r100-199_" in name for name in new)
    assert_frames_equal(
        study.read_replicates().query("replicate < 100").reset_index(drop=True), before
    )

    assert study.write_config(replicates=150, replicates_per_job=7).list_new_cells() == []
    assert study.read_table("headlines.csv")["replicates"].tolist() == [150]
    assert study.write_config(replicates=100).list_new_cells() == []
    assert_frames_equal(study.read_replicates(), before)


def test_respelling_renaming_and_moving_simulate_nothing(study, tmp_path):
    study.list_new_cells()
    before = study.read_replicates()
    study.config.write_text(
        'scenarios: {noisy: {noise: 1e-1, envious_share: 0}}\ngrid: {habituation: ["1", .5, 1.0], '
        "learning_rate: {from: 0.1, to: 0.5, step: 0.4}}\nreplicates: 4.0\n"
        "model: {slope_tolerance: 1e-2, window: 10, transient: 3e1, agents: 020}\n"
    )
    shutil.rmtree(study.directory / ".snakemake")
    assert "Nothing to be done" in study.run_snakemake(HEADLINES, cores=1)

    other = Study.clone_project(tmp_path / "another clone").write_config(
        scenarios={"loud": {"noise": 0.1}}, bins=20
    )
    shutil.copytree(study.results, other.results, copy_function=shutil.copy)
    assert other.list_new_cells(HEADLINES, "--forceall") == []
    assert_frames_equal(other.read_replicates("loud"), before)
    assert other.read_table("scenarios/loud/histograms.parquet")["bin"].max() == 19
    assert other.read_table("headlines.csv")["scenario"].tolist() == ["loud"]


@pytest.mark.slow
def test_edits_rerun_what_they_affect(clone):
    def run_git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        subprocess.run(
            ["git", *identity, *arguments], cwd=clone.directory, check=True, capture_output=True
        )

    def list_stale_rules():
        return set(parse_job_counts(clone.run_snakemake(*targets, "-n"))) - {"total"}

    package = clone.directory / "scripts/altruism"
    targets = [HEADLINES, "results/pooled.png"]
    clone.list_new_cells(*targets)
    before = clone.read_replicates()

    replace_text(package / "simulation/rule.py", "Equation 1, held", "The first equation, held")
    replace_text(package / "simulation/rule.py", "\nENVIOUS_CAP", "\n# A remark.\n\nENVIOUS_CAP")
    replace_text(
        clone.directory / "workflow/rules/simulate.smk", "as lines:", "as lines, memoryview(b''):"
    )
    for path in [*package.rglob("*.py"), clone.config, clone.directory / "Snakefile"]:
        path.touch()
    assert list_stale_rules() == set()

    with (package / "figures/pooled.py").open("a") as stream:
        stream.write("EDITED = True\n")
    assert list_stale_rules() == {"draw_pooled"}

    replace_text(package / "tables/cell_statistics.py", *HALVED_GINI)
    assert list_stale_rules() == {"aggregate_scenario", "collect_headlines", "draw_pooled"}
    assert clone.list_new_cells(SUMMARY) == []
    assert clone.read_replicates()["gini_donations"].equals(before["gini_donations"] / 2)

    run_git("init", "-b", "main")
    run_git("add", "scripts/altruism/simulation/rule.py")
    run_git("commit", "-m", "Start")
    run_git("switch", "-c", "generous")
    replace_text(
        package / "simulation/rule.py", "min(donation, 1 - aspiration), 0)", "donation, 0.9)"
    )
    run_git("commit", "-am", "Give more")
    assert len(clone.list_new_cells()) == 4
    assert clone.read_replicates()["mean_donation"].min() > 0.8
    run_git("switch", "main")
    assert clone.list_new_cells() == []
    assert clone.read_replicates()["mean_donation"].equals(before["mean_donation"])


@pytest.mark.slow
def test_a_deleted_cell_or_table_is_rebuilt(study):
    name = study.list_new_cells()[0]
    before = study.read_cell_files()
    (study.results / name).unlink()
    assert study.list_new_cells() == [name]
    assert study.read_cell_files() == before
    (study.directory / SUMMARY).unlink()
    assert study.list_new_cells(SUMMARY) == []
    assert len(study.read_table("scenarios/noisy/summary.csv")) == 4


@pytest.mark.slow
def test_dates_cannot_make_a_stale_table_pass_for_current(study):
    study.list_new_cells()
    study.write_config(seed=1).run_snakemake("-n")
    shutil.rmtree(study.directory / ".snakemake")
    for path in study.results.rglob("*"):
        os.utime(path, (time.time() + 3600,) * 2)
    assert len(study.list_new_cells(SUMMARY)) == 4
    assert set(study.read_replicates()["seed"]) == {1}
    # The headlines still come from the earlier tables.
    assert "collect_headlines" in parse_job_counts(study.run_snakemake(HEADLINES))
    interior = study.read_replicates().query("habituation < 1")["mean_donation"].mean()
    assert abs(study.read_table("headlines.csv")["mean_donation"][0] - interior) < 1e-12


@pytest.mark.slow
def test_values_do_not_depend_on_how_the_work_is_divided(tmp_path):
    cases = [
        ({}, 1, 4, []),
        ({"replicates_per_job": 1}, 2, 16, []),
        ({"replicates_per_job": 3, "cells_per_job": 3}, 8, 4, ["--workflow-profile", "none"]),
    ]
    tables = []
    for k, (settings, cores, job_count, options) in enumerate(cases):
        study = Study(tmp_path / str(k)).write_config(**settings)
        counts = parse_job_counts(study.run_snakemake(SUMMARY, *options, cores=cores))
        assert counts.get("simulate", 0) + counts.get("simulate_batch", 0) == job_count
        tables.append((study.directory / SUMMARY).read_text())
        loaded = altruism.load(study.results, "noisy")
        direct = altruism.simulate(
            learning_rate=0.5, habituation=1, noise=0.1, replicates=4, **SMALL["model"]
        )
        assert_frames_equal(loaded[12:].reset_index(drop=True), direct)
    assert len(set(tables)) == 1


@pytest.mark.slow
def test_a_statistic_that_is_edited_during_a_run_and_restored_leaves_no_stale_table(clone):
    module = clone.directory / "scripts/altruism/tables/cell_statistics.py"
    clone.write_config(model={"agents": 1000}, replicates=30)
    with clone.start_snakemake(SUMMARY, cores=1) as process:
        wait_until(clone.list_cell_files, process)
        replace_text(module, *HALVED_GINI)
        assert process.wait(timeout=120) == 0
    edited = clone.read_replicates()["gini_donations"]
    replace_text(module, *reversed(HALVED_GINI))
    assert clone.list_new_cells(SUMMARY) == []
    assert clone.read_replicates()["gini_donations"].equals(2 * edited)


@pytest.mark.slow
def test_a_dry_run_of_another_config_changes_nothing(study):
    study.run_snakemake(SUMMARY)
    study.write_config(bins=20).run_snakemake(SUMMARY, "-n")
    assert "Nothing to be done" in study.write_config().run_snakemake(SUMMARY)
    for path in (study.results / "scenarios").rglob("*"):
        path.touch()
    study.write_config(bins=20).run_snakemake(SUMMARY)
    assert study.read_table("scenarios/noisy/histograms.parquet")["bin"].max() == 19


@pytest.mark.slow
def test_scenarios_share_their_cells(study):
    scenarios = {"noisy": {"noise": 0.1}, "more": {"noise": 0.1, "habituation": 1, "replicates": 6}}
    new = study.write_config(scenarios=scenarios).list_new_cells(
        "results/scenarios/more/summary.csv"
    )
    assert sorted(name.split("_r")[-1][:3] for name in new) == ["0-3", "0-3", "4-5", "4-5"]
    assert len(study.list_new_cells()) == 2
