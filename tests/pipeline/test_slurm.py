"""The shipped profile on a real one-node SLURM, in a network namespace of its own."""

import contextlib
import os
import re
import signal
import subprocess

import pytest

from support.cluster import OPTIONS, start_slurm
from support.study import HEADLINES, SNAKEMAKE, Study, parse_job_counts, wait_until

pytestmark = pytest.mark.slurm
SLOW = {
    "replicates": 100,
    "model": {"agents": 1000},
    "grid": {"learning_rate": {"from": 0.1, "to": 1, "points": 24}},
}


@pytest.fixture(scope="module")
def slurm_prefix():
    with start_slurm() as prefix:
        yield prefix


def test_a_killed_batch_keeps_its_cells_and_the_next_ends_like_a_local_run(slurm_prefix, tmp_path):
    study = Study(tmp_path / "on slurm", snakemake=[*slurm_prefix, SNAKEMAKE]).write_config(**SLOW)
    with study.start_snakemake(HEADLINES, *OPTIONS, "--retries", "0", cores=None) as process:
        wait_until(study.list_cell_files, process)
        job = subprocess.check_output(
            [*slurm_prefix, "squeue", "-h", "-o", "%i %C %m %l"], text=True
        ).split()
        # As the out-of-memory killer would. After `scancel`, a job has time to finish these cells.
        listing = subprocess.check_output(
            [*slurm_prefix, "scontrol", "listpids", job[0]], text=True
        )
        for pid in re.findall(r"^ *(\d+)", listing, re.MULTILINE):
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
        output = process.communicate(timeout=300)[0]
    assert process.returncode != 0, output
    assert parse_job_counts(output)["simulate_batch"] == 1
    assert re.fullmatch(r"2 11\d\dM \d+:00", " ".join(job[1:]))
    kept = len(study.list_cell_files())
    assert 0 < kept < 24

    assert len(study.list_new_cells(HEADLINES, *OPTIONS, cores=None)) == 24 - kept
    local = Study(tmp_path / "local").write_config(**SLOW)
    local.run_snakemake(HEADLINES)
    assert study.read_cell_files() == local.read_cell_files()
    assert study.list_new_cells(HEADLINES, *OPTIONS, cores=None) == []


def test_a_fit_runs_its_rounds_on_the_cluster(slurm_prefix, tmp_path):
    fits = {"own": {"dataset": "engel", "free": {"noise": [0, 1]}, "budget": 16}}
    study = Study(tmp_path / "slurm", snakemake=[*slurm_prefix, SNAKEMAKE]).write_config(
        scenarios={}, fits=fits
    )
    output = study.run_snakemake(*OPTIONS, cores=None)
    # One job for each round: the prior, the posterior, the closest region and the validation.
    assert output.count("has been submitted with SLURM jobid") == 4
    local = Study(tmp_path / "local").write_config(scenarios={}, fits=fits)
    local.run_snakemake("results/fits/own/best.csv")
    assert study.read_table("fits/own/best.csv").equals(local.read_table("fits/own/best.csv"))
