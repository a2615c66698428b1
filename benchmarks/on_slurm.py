"""The share of each SLURM job's CPU time that goes into simulating, in the default run."""

import os
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from commands import Row, measure_command

from altruism.layout import PROJECT

# Loaded by every Python process of a job. It records the CPU time of the process and of
# its simulation threads.
_SITE_CUSTOMIZE = """
import atexit, os, threading, time

def record_times(total, simulating):
    with open(os.path.join(os.path.dirname(__file__), "times.csv"), "a") as stream:
        stream.write(f"{os.environ['SLURM_JOB_ID']},{total},{simulating}\\n")

def run_and_record(thread, run=threading.Thread.run):
    run(thread)
    if thread.name.startswith("simulation"):
        record_times(0, time.thread_time())

if "SLURM_JOB_ID" in os.environ:
    threading.Thread.run = run_and_record
    atexit.register(lambda: record_times(time.process_time(), 0))
"""


def iter_rows(directory: Path) -> Iterator[Row]:
    cluster = runpy.run_path(str(PROJECT / "tests/support/cluster.py"))
    (directory / "sitecustomize.py").write_text(_SITE_CUSTOMIZE)
    command = [sys.executable, "-m", "snakemake", "results/headlines.csv", *cluster["OPTIONS"]]
    with cluster["start_slurm"]() as prefix:
        environment = os.environ | {"PYTHONPATH": str(directory)}
        measure_command(*prefix, *command, "--directory", directory, cwd=PROJECT, env=environment)
    jobs = (
        pd.read_csv(directory / "times.csv", names=["job", "total", "simulating"])
        .groupby("job")
        .sum()
    )
    shares = ", ".join(f"{share:.0%}" for share in sorted(jobs["simulating"] / jobs["total"]))
    yield "CPU time spent simulating, in each SLURM job of the default run", shares
