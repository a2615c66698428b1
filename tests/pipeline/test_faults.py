"""Signals, damaged files and read-only directories."""

import json
import os
import re
import resource
import shutil
import signal

import duckdb
import numpy as np
import pandas as pd
import psutil
import pyarrow.parquet as pq
import pytest

import altruism
from altruism.execution.jobs import JobSize
from altruism.parameters import CORE_PARAMETER_NAMES, Parameters
from altruism.pipeline import batches
from altruism.store.cell_files import read_records
from altruism.store.cells import Cell, Partition
from support.study import HEADLINES, ROOT, SMALL, SUMMARY, Study, replace_text, wait_until

# One job, whose cells take long enough to be interrupted.
SLOW = {
    "cells_per_job": 10,
    "replicates": 30,
    "model": {"agents": 1000},
    "grid": {"learning_rate": {"from": 0.1, "to": 0.8, "step": 0.1}},
}


def count_files(study):
    """Finished and unfinished cell files."""
    return sum(path.is_file() for path in study.results.glob("cells/[!_]*/*"))


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("clean")).write_config(**SLOW)
    study.run_snakemake(HEADLINES)
    return study


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_a_stopped_run_keeps_its_cells_and_ends_like_a_clean_one(study, reference, signal_number):
    with study.write_config(**SLOW).start_snakemake(HEADLINES, cores=1) as process:
        wait_until(study.list_cell_files, process)
        os.killpg(process.pid, signal_number)
        process.communicate(timeout=60)
    kept = len(study.list_cell_files())
    assert 0 < kept < 8
    if signal_number == signal.SIGKILL:
        study.run_snakemake("--unlock")
    assert len(study.list_new_cells()) == 8 - kept
    assert study.read_cell_files() == reference.read_cell_files()
    assert study.read_replicates().equals(reference.read_replicates())


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_interrupts_the_kernel(study, signal_number):
    """The second cell would take days. The first shows that their kernel has been compiled."""
    model = {"agents": 10_000, "max_steps": 1_000_000_000, "window": 10, "slope_tolerance": 1}
    scenarios = {
        name: {"noise": 0.1, "transient": steps}
        for name, steps in (("noisy", 10), ("long", 900_000_000))
    }
    study.write_config(model=model, grid={"habituation": 0.5}, scenarios=scenarios, replicates=1)
    with study.start_snakemake(HEADLINES) as process:
        wait_until((study.directory / SUMMARY).exists, process)
        start_time = psutil.Process(process.pid).cpu_times().user
        wait_until(lambda: psutil.Process(process.pid).cpu_times().user > start_time + 1, process)
        process.send_signal(signal_number)
        output = process.communicate(timeout=30)[0]
    assert process.returncode != 0
    assert not re.search(r'Traceback|File ".*", line', output), output
    assert count_files(study) == 1
    assert not list(study.directory.glob(".snakemake/locks/*"))


def test_a_write_that_fails_leaves_no_cell_behind(study):
    """A limit on file size stands in for a full disk, which only root could arrange."""
    study.write_config(grid={"agents": [20, 200_000]}, scenarios={"noisy": {"noise": 0.1}})

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000,) * 2)

    output = study.run_snakemake(HEADLINES, "--keep-going", fails=True, preexec_fn=limit_file_size)
    assert "Cannot write" in output
    assert count_files(study) == 1
    assert len(study.list_new_cells()) == 1
    expected = altruism.simulate(**SMALL["model"] | {"agents": 200_000}, noise=0.1, replicates=4)
    assert (
        study.read_replicates()["mean_donation"][4:].tolist() == expected["mean_donation"].tolist()
    )


@pytest.mark.slow
def test_damaged_and_unrecognized_files_are_named_and_never_averaged_in(study):
    first, second = (study.results / name for name in study.list_new_cells()[:2])
    before, original = study.read_replicates(), first.read_bytes()
    flipped = bytearray(original)
    metadata = pq.read_metadata(first)
    paths = [column.path for column in metadata.schema]
    donations = metadata.row_group(0).column(paths.index("donations.list.element"))
    flipped[donations.data_page_offset + 150] ^= 1
    for content in (second.read_bytes(), pd.DataFrame({"x": [1]}).to_parquet(), flipped, b""):
        first.write_bytes(content)
        with pytest.raises(altruism.AltruismError, match=first.name):
            altruism.load(study.results, "noisy")

    first.write_bytes(original[:-100])
    output = study.run_snakemake(HEADLINES, fails=True)
    assert f"{first.name} is missing, damaged" in output
    assert "Delete it and run the command again" in output

    first.unlink()
    shutil.copy(second, second.with_name("copy.parquet"))
    assert "copy.parquet is not a cell file, and is ignored" in study.run_snakemake(HEADLINES)
    assert study.read_replicates().equals(before)


def test_cell_files_describe_themselves_and_open_anywhere(reference):
    path = reference.results / min(reference.list_cell_files())
    header = json.loads(pq.read_metadata(path).metadata[b"altruism"])
    assert header["parameters"] == Parameters(learning_rate=0.1, noise=0.1).model_dump(
        include=set(CORE_PARAMETER_NAMES)
    )
    assert (header["format_version"], header["seed"]) == (1, 2017)
    assert header["code_digest"] == "65da4f33d941b1a8"
    assert {"llvmlite", "numpy", "pyarrow"} < header["versions"].keys()
    store = reference.results / "cells"
    query = f"select * from '{store}/**/*.parquet'"
    for table in (pd.read_parquet(store), pq.read_table(store).to_pandas(), duckdb.sql(query).df()):
        assert len(table) == 240
        assert (table["learning_rate"].dtype, table["agents"].dtype) == (float, int)
        assert len(table["donations"][0]) == 1000


def test_a_file_of_format_1_still_opens():
    (path,) = (ROOT / "tests/data/format_1").glob("*.parquet")
    (records,) = read_records(path, range(2))
    expected = pd.read_parquet(path)
    assert len(records) == 10
    for name, values in records.items():
        np.testing.assert_array_equal(values, np.stack(expected[name]))


def test_a_worker_with_other_code_simulates_nothing(clone):
    partitions = [Partition(Cell(Parameters(), 1), range(1))]
    size = JobSize.from_partitions(partitions, 1)
    batches.write_manifest(
        clone.directory / batches.get_manifest_path("queued"), size, [partitions]
    )
    replace_text(clone.directory / "scripts/altruism/simulation/rule.py", "CAP = 0.5", "CAP = 0.4")
    output = clone.run_snakemake(batches.get_marker_path("queued"), fails=True)
    assert "edited after this job was queued" in output
    assert not clone.list_cell_files()


def test_a_read_only_project(clone, tmp_path):
    for cache in list(clone.directory.rglob("__pycache__")):
        shutil.rmtree(cache)
    paths = [clone.directory, *clone.directory.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    # Root ignores permissions unless it drops CAP_DAC_OVERRIDE.
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    study = Study(tmp_path / "it's elsewhere", clone.directory, [*prefix, *clone.snakemake])
    study.run_snakemake(HEADLINES, env=os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")})
    assert len(study.read_replicates()) == 16
    assert len(list(clone.directory.rglob("*"))) == len(paths) - 1
