"""The cost of `snakemake` at one size and at ten times that size."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from commands import Row, measure_snakemake

_TABLES = ("results/headlines.csv",)


def _build_config(
    cell_count: int = 1,
    replicates: int = 10,
    scenario_count: int = 1,
    agents: int = 50,
    bins: int = 10,
) -> dict[str, Any]:
    axis = {"from": 0.01, "to": 0.99, "points": cell_count} if cell_count > 1 else 0.41
    return {
        "replicates": replicates,
        "replicates_per_job": 10_000,
        "bins": bins,
        "model": {"agents": agents, "transient": 100, "window": 100, "max_steps": 200},
        "grid": {"learning_rate": axis},
        "scenarios": {f"s{k}": {"noise": 0.07 + k / 1000} for k in range(scenario_count)},
    }


# The smaller size, the config for a size, and the targets. No target means the report.
_DIMENSIONS: dict[str, tuple[int, Callable[[int], dict[str, Any]], tuple[str, ...]]] = {
    "cells": (1000, lambda size: _build_config(cell_count=size), ()),
    "replicates of 10 agents, 200 bins": (
        10_000,
        lambda size: _build_config(replicates=size, agents=10, bins=200),
        _TABLES,
    ),
    "scenarios": (2, lambda size: _build_config(scenario_count=size), ()),
    "agents": (1_000_000, lambda size: _build_config(replicates=1, agents=size), _TABLES),
}


def iter_rows(directory: Path) -> Iterator[Row]:
    for index, (unit, (size, build_config, targets)) in enumerate(_DIMENSIONS.items()):
        small, large = (
            measure_snakemake(directory / f"{index}_{each}", build_config(each), *targets)
            for each in (size, 10 * size)
        )
        ratio = large.seconds / small.seconds
        yield f"{size:,} {unit}; ten times as many", f"{small}; {large} ({ratio:.1f}×)"

    config = _build_config(scenario_count=20)
    alone = measure_snakemake(directory / "alone", config, *_TABLES)
    for index in range(200_000):
        parent = directory / f"crowded/results/cells/other-{index // 100}"
        parent.mkdir(parents=True, exist_ok=True)
        (parent / f"l0_h0_r0-9_{index:016x}.parquet").touch()
    crowded = measure_snakemake(directory / "crowded", config, *_TABLES)
    yield "The tables of 20 scenarios; beside 200,000 other cell files", f"{alone}; {crowded}"
