"""Temporary studies, run by the real `snakemake` command."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import yaml

ROOT = Path(__file__).parents[2]
SNAKEMAKE = str(Path(sys.executable).with_name("snakemake"))
SMALL = {
    "replicates": 4,
    "model": {"agents": 20, "transient": 30, "window": 10, "slope_tolerance": 0.01},
    "grid": {"learning_rate": [0.1, 0.5], "habituation": [0.5, 1]},
    "scenarios": {"noisy": {"noise": 0.1}},
}
HEADLINES = "results/headlines.csv"
SUMMARY = "results/scenarios/noisy/summary.csv"


def copy_project(directory):
    for name in ("scripts", "workflow", "profiles", "studies"):
        shutil.copytree(ROOT / name, directory / name, ignore=shutil.ignore_patterns("*.tmp*"))
    for name in ("Snakefile", "config.yaml", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy2(ROOT / name, directory)


def replace_text(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def wait_until(condition, process, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline, f"the condition is still false after {timeout} s"
        time.sleep(0.02)


def parse_job_counts(output):
    """The number of jobs of each rule, from Snakemake's table."""
    return {rule: int(count) for rule, count in re.findall(r"^(\w+) +(\d+)$", output, re.M)}


class Study:
    """A working directory, whose study.yaml is passed to the Snakefile in `project`."""

    def __init__(self, directory, project=ROOT, snakemake=(SNAKEMAKE,)):
        self.directory, self.project, self.snakemake = directory, project, snakemake
        self.results, self.config = directory / "results", directory / "study.yaml"
        directory.mkdir(exist_ok=True)
        self.write_config()

    @classmethod
    def clone_project(cls, directory):
        copy_project(directory)
        return cls(directory, directory)

    def write_config(self, **changes):
        self.config.write_text(yaml.safe_dump(SMALL | changes, sort_keys=False))
        return self

    @contextlib.contextmanager
    def start_snakemake(self, *arguments, cores=2, use_configfile=True, **options):
        command = [*self.snakemake, *arguments]
        command += ["--configfile", self.config] if use_configfile else []
        command += ["--directory", self.directory] if self.directory != self.project else []
        command += ["--cores", str(cores)] if cores else []
        defaults = {"cwd": self.project, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(
            command, text=True, start_new_session=True, **defaults | options
        ) as process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)

    def run_snakemake(self, *arguments, fails=False, timeout=600, **options):
        with self.start_snakemake(*arguments, **options) as process:
            output = process.communicate(timeout=timeout)[0]
        assert (process.returncode != 0) == fails, output
        assert not re.search(r'Traceback|File ".*", line', output), output
        return output

    def list_cell_files(self):
        """The inode of each cell file, which changes if the file is written again."""
        files = (self.results / "cells").rglob("*.parquet")
        return {path.relative_to(self.results).as_posix(): path.stat().st_ino for path in files}

    def read_cell_files(self):
        return {name: (self.results / name).read_bytes() for name in self.list_cell_files()}

    def list_new_cells(self, *arguments, **options):
        """Run, by default up to the headlines, and return the cell files that the run wrote."""
        before = self.list_cell_files()
        output = self.run_snakemake(*(arguments or [HEADLINES]), **options)
        after = self.list_cell_files()
        assert before.items() <= after.items(), "a finished cell was deleted or rewritten"
        new_files = sorted(after.keys() - before.keys())
        has_jobs = any(rule.startswith("simulate") for rule in parse_job_counts(output))
        assert bool(new_files) == has_jobs, output
        return new_files

    def read_table(self, name):
        path = self.results / name
        return pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)

    def read_replicates(self, scenario="noisy"):
        return self.read_table(f"scenarios/{scenario}/replicates.parquet")
