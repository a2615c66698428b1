"""The default run against scalar.c, and what a user does next in its directory."""

import os
import platform
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import harmonic_mean, mean

import numpy as np
import pandas as pd
import yaml
from commands import Cost, Row, compare_with_startup, measure_snakemake
from rivals import measure_scalar_c

from altruism.layout import PROJECT
from altruism.parameters import Parameters

_SCENARIOS = yaml.safe_load((PROJECT / "config.yaml").read_text())["scenarios"]
_AVX2 = "x86-64-v3"


def _run_beside_c(directory: Path, cpu: str) -> tuple[Cost, str]:
    """Time scalar.c during the run, since a shared machine's speed changes by the minute."""
    rng, nanoseconds_per_game = np.random.default_rng(1), []

    def time_scalar_c() -> None:
        learning_rate, habituation = rng.integers(11, size=2) / 10
        cells = (
            Parameters(learning_rate=learning_rate, habituation=habituation, **scenario)
            for scenario in _SCENARIOS.values()
        )
        nanoseconds_per_game.append(mean(measure_scalar_c(cell, 2, cpu) for cell in cells))

    environment = os.environ | ({} if cpu == "native" else {"ALTRUISM_CPU": cpu})
    cost = measure_snakemake(directory, {}, env=environment, during_pause=time_scalar_c)
    runs = pd.concat(map(pd.read_parquet, directory.glob("results/scenarios/*/replicates.parquet")))
    game_count = (runs["steps"] * (runs["agents"] // 2)).sum()
    c_seconds = game_count * harmonic_mean(nanoseconds_per_game) * 1e-9
    return cost, (
        f"{cost.seconds:.0f} s, {cost.cpu_seconds:.0f} CPU-seconds; "
        f"{c_seconds / cost.cpu_seconds:.1f}× scalar.c by CPU time, "
        f"{c_seconds / 2 / cost.seconds:.1f}× by wall time"
    )


def iter_rows(directory: Path) -> Iterator[Row]:
    def time_short_command(*arguments: str) -> str:
        measure = partial(measure_snakemake, directory, {}, *arguments)
        return compare_with_startup(measure, "`snakemake --version`", "-m", "snakemake", "-v")

    yield "Dry run of the default run", time_short_command("-n")
    cost, comparison = _run_beside_c(directory, "native")
    yield "Default run", comparison
    disk = sum(path.stat().st_size for path in directory.glob("results/**/*")) / 1e6
    report = (directory / "results/report.html").stat().st_size / 1e6
    yield "Its memory; disk; report", f"{cost.megabytes:.0f} MB; {disk:.0f} MB; {report:.1f} MB"
    yield "Nothing to do", time_short_command()
    yield "`write_archive`", str(measure_snakemake(directory, {}, "write_archive"))
    new_scenario = {"learning_rate": 0.37, "habituation": 0.62, "noise": 0.08}
    config = {"scenarios": _SCENARIOS | {"new": new_scenario}}
    yield "One new cell", str(measure_snakemake(directory, config))
    config = {"figures": {"width_mm": 170}}
    yield "Redrawing every figure", str(measure_snakemake(directory, config))
    if platform.machine() == "x86_64":
        yield "Default run, both built for AVX2", _run_beside_c(directory / "avx2", _AVX2)[1]
