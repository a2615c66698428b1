"""Measure the time and memory of the commands that users type."""

import contextlib
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import psutil
import yaml

from altruism.layout import PROJECT

Row = tuple[str, str]  # what was measured, and the result
_POLL_SECONDS, _POLLS_PER_PAUSE = 0.1, 50


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float  # the peak of the summed resident memory of all its processes

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:,.0f} MB"


def _get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_command(
    *command: object, during_pause: Callable[[], None] | None = None, **options: Any
) -> Cost:
    """Every five seconds, suspend the command and call `during_pause`, which is not counted."""
    start_time, start_cpu_seconds = time.perf_counter(), _get_child_cpu_seconds()
    peak_bytes = poll_count = 0
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options)
        while process.poll() is None:
            poll_count += 1
            with contextlib.suppress(psutil.Error), contextlib.ExitStack() as stack:
                parent = psutil.Process(process.pid)
                members = [parent, *parent.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in members))
                if during_pause and poll_count % _POLLS_PER_PAUSE == 0:
                    for member in members:
                        member.suspend()
                        stack.callback(member.resume)
                    pause_time, pause_cpu_seconds = time.perf_counter(), _get_child_cpu_seconds()
                    during_pause()
                    start_time += time.perf_counter() - pause_time
                    start_cpu_seconds += _get_child_cpu_seconds() - pause_cpu_seconds
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS)
        if process.returncode:
            output.seek(0)
            sys.exit(output.read())
    cpu_seconds = _get_child_cpu_seconds() - start_cpu_seconds
    return Cost(time.perf_counter() - start_time, cpu_seconds, peak_bytes / 1e6)


def measure_python(script: str) -> Cost:
    return measure_command(sys.executable, "-c", f"import altruism; {script}")


def measure_snakemake(
    directory: Path, config: Mapping[str, Any], *arguments: str, **options: Any
) -> Cost:
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / "study.yaml"
    path.write_text(yaml.safe_dump({"seed": 2017, **config}, sort_keys=False))
    locations = ["--directory", directory, "--configfile", path]
    command = [sys.executable, "-m", "snakemake", *arguments, *locations, "--cores", 2]
    return measure_command(*command, cwd=PROJECT, **options)


def compare_with_startup(measure: Callable[[], Cost], name: str, *python_arguments: str) -> str:
    """Alternate a short command with the start-up that it cannot avoid, and give the medians."""
    pairs = [
        (measure().seconds, measure_command(sys.executable, *python_arguments).seconds)
        for _ in range(3)
    ]
    seconds, startup_seconds = map(median, zip(*pairs, strict=True))
    return f"{seconds:.1f} s; {name} alone {startup_seconds:.1f} s"
