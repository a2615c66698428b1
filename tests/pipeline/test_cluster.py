"""Cluster requests, and the generic profile with a stand-in for PBS."""

import os
import re

import pytest

from altruism.execution.cost import estimate_cpu_seconds, warn_if_fma_is_missing
from altruism.execution.jobs import JobSize
from altruism.parameters import Parameters
from altruism.store.cells import Cell, Partition
from support.study import HEADLINES, SUMMARY, Study, parse_job_counts

# The first job is killed before it starts. The cells of the second appear three seconds after it
# has finished, as on a slow shared file system.
QSUB = """#!/bin/bash
cd "$(dirname "$0")"
echo "$@" >> requests
id=$(wc -l < requests)
if [ "$id" = 1 ]; then echo 271 > "status.$id"; echo "$id"; exit; fi
bash "${@: -1}" > "output.$id" 2>&1
echo $? > "status.$id"
mv ../results/cells hidden_cells
(
  until [ -e "queried.$id" ]; do sleep 0.1; done
  sleep 3; mv hidden_cells ../results/cells
) &> /dev/null &
echo "$id"
"""
QSTAT = """#!/bin/bash
cd "$(dirname "$0")"
touch "queried.${@: -1}"
printf 'Job Id: 1\\n    job_state = F\\n    Exit_status = %s\\n' "$(cat "status.${@: -1}")"
"""


@pytest.mark.slow
def test_a_killed_job_is_retried_and_late_cell_files_are_awaited(study, tmp_path):
    (tmp_path / "bin").mkdir()
    for name, script in (("qsub", QSUB), ("qstat", QSTAT)):
        (tmp_path / "bin" / name).write_text(script)
        (tmp_path / "bin" / name).chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}
    options = ["--profile", "profiles/cluster-generic", "--seconds-between-status-checks", "1"]
    study.run_snakemake(SUMMARY, *options, cores=None, env=environment, timeout=200)

    pattern = r"-V -l select=1:ncpus=(\d+):mem=(\d+)mb -l walltime=(\d+) \S+"
    requests = re.findall(pattern, (tmp_path / "bin/requests").read_text())
    assert requests == [("8", "1750", "360"), ("8", "3500", "720")]
    local = Study(tmp_path / "local")
    local.run_snakemake(SUMMARY)
    assert study.read_cell_files() == local.read_cell_files()
    assert study.read_replicates().equals(local.read_replicates())


def test_the_default_run_has_a_batch_for_each_scenario_and_obeys_settings_for_simulate(study):
    study.config.write_text("seed: 2017")
    options = ["--set-threads", "simulate=3", "--set-resources", "simulate:runtime=attempt*77"]
    options += ["simulate:slurm_partition=long"]
    output = study.run_snakemake("-n", "--profile", "profiles/slurm", *options, cores=8)
    counts = parse_job_counts(output)
    assert (counts["simulate_batch"], counts.get("simulate")) == (5, None)
    assert output.count("threads: 3\n") == output.count("runtime=77") == 5
    assert output.count("slurm_partition=long") == 5


@pytest.mark.parametrize(("replicate_count", "usable_threads"), [(1, 1), (2, 2), (800, 8)])
def test_the_time_request_divides_by_the_threads_that_the_work_can_use(
    replicate_count, usable_threads
):
    parameters = Parameters(agents=10_000_000, transient=99_000, max_steps=100_000)
    partition = Partition(Cell(parameters, 1), range(replicate_count))
    size = JobSize.from_partitions([partition], threads=8)
    assert size.threads == usable_threads
    needed_minutes = estimate_cpu_seconds(partition) / usable_threads / 60
    assert needed_minutes > 5
    # `set-threads` for simulate_batch can give a job more threads than it can use.
    assert 2 * needed_minutes < size.compute_runtime_minutes(8, attempt=1) < 4.5 * needed_minutes


def test_a_network_asks_for_more_time_than_a_well_mixed_population():
    def compute_minutes(**values):
        partition = Partition(Cell(Parameters(agents=100_000, noise=0.1, **values), 1), range(8))
        return JobSize.from_partitions([partition], 1).compute_runtime_minutes(1, attempt=1)

    assert compute_minutes(network="erdos_renyi", mean_degree=16) > 2 * compute_minutes()


# Each call holds a file that only one job can create, so concurrent aggregations fail.
EXCLUSIVE_MEASURE = """import pathlib, time
def hold_lock(state):
    (lock := pathlib.Path("lock")).touch(exist_ok=False)
    time.sleep(0.05)
    lock.unlink()
    return 0
"""


@pytest.mark.slow
def test_local_cores_limits_the_jobs_on_the_login_node(study):
    scenarios = {name: {"noise": 0.1} for name in ("a", "b", "c")}
    study.write_config(scenarios=scenarios).run_snakemake(HEADLINES)
    (study.directory / "measure.py").write_text(EXCLUSIVE_MEASURE)
    study.write_config(scenarios=scenarios, measures={"hold_lock": {"path": "measure.py"}})
    options = [HEADLINES, "--profile", "profiles/cluster-generic", "--retries", "0"]
    output = study.run_snakemake(*options, "--local-cores", "3", cores=None, fails=True)
    assert "FileExistsError" in output
    (study.directory / "lock").unlink(missing_ok=True)
    study.run_snakemake(*options, "--local-cores", "1", "--forceall", cores=None)


@pytest.mark.parametrize(("has_fma", "warning_count"), [(True, 0), (False, 1)])
def test_a_processor_without_fma_gets_a_warning(monkeypatch, has_fma, warning_count):
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    monkeypatch.setattr("llvmlite.binding.get_host_cpu_features", lambda: {"fma": has_fma})
    warnings = []
    warn_if_fma_is_missing(warnings.append)
    assert sum("no FMA instructions" in warning for warning in warnings) == warning_count
