"""Each feature, through `altruism.simulate`, `altruism.run_sweep` and `snakemake`."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
import yaml
from commands import Row, compare_with_startup, measure_python, measure_snakemake

import altruism
from altruism.layout import PROJECT

_RATES: dict[str, Any] = {"learning_rate": 0.41, "habituation": 0.57, "noise": 0.07}
_RUN_LENGTH: dict[str, Any] = {"transient": 1000, "window": 1000, "max_steps": 2000}
_NETWORKS = ("lattice", "erdos_renyi", "watts_strogatz", "barabasi_albert", "groups")
_FEATURES: dict[str, dict[str, Any]] = {
    **{f"`network: {name}`": {"network": name} for name in _NETWORKS},
    "Dispersed rates": {"learning_rate_dispersion": 0.3, "habituation_dispersion": 0.3},
    "Two events": {
        "schedule": [{"step": 300, "free_rider_share": 0.01}, {"step": 600, "free_rider_share": 0}]
    },
    "20 tracked agents": {"tracked_agent_count": 20},
    **{
        f"`{path.name}`": {"rule_file": path, "population_update_interval": 100}
        for path in sorted(PROJECT.glob("studies/rules/*.py"))
    },
}
_FEATURES["`partner_choice.py`"]["network"] = "erdos_renyi"


def _time_simulate(**arguments: Any) -> float:
    start_time = time.perf_counter()
    altruism.simulate(**_RATES | _RUN_LENGTH | arguments)
    return time.perf_counter() - start_time


def iter_simulate_rows(_: Path) -> Iterator[Row]:
    """Wall time relative to the paper's model, for many small populations and a few large ones."""
    sizes = ({"agents": 100, "replicates": 400}, {"agents": 40_000, "replicates": 2})
    for name, feature in _FEATURES.items():
        ratios = [
            median(_time_simulate(**size, **feature) / _time_simulate(**size) for _ in range(3))
            for size in sizes
        ]
        yield f"{name}: N = 100; N = 40,000", "; ".join(f"{ratio:.1f}×" for ratio in ratios)
    ratio = median(
        _time_simulate(replicates=400, threads=1) / _time_simulate(replicates=400, threads=2)
        for _ in range(5)
    )
    yield "Two threads against one", f"{ratio:.2f}× as fast"
    small_call = partial(measure_python, "altruism.simulate(noise=0.07, agents=100, replicates=2)")
    yield (
        "`import altruism` and a small `simulate`",
        compare_with_startup(small_call, "importing pandas", "-c", "import pandas"),
    )
    arguments = "agents=10**6, network='erdos_renyi', mean_degree=10, transient=0, window=20"
    cost = measure_python(f"altruism.simulate({arguments}, max_steps=20, replicates=1)")
    yield "20 steps of a million agents with degree 10", str(cost)


def iter_study_rows(directory: Path) -> Iterator[Row]:
    preview = yaml.safe_load((PROJECT / "studies/quick.yaml").read_text())
    yield "`make preview`", str(measure_snakemake(directory / "preview", preview))
    for point_count, replicates in ((3, 4), (9, 20)):
        axis = {"from": 0.15, "to": 0.85, "points": point_count}
        sweep = {"grid": {"learning_rate": axis, "habituation": axis}, "replicates": replicates}
        config = sweep | {"scenarios": {"own": {"noise": 0.07}}}
        by_workflow = measure_snakemake(
            directory / str(point_count), config, "results/headlines.csv"
        )
        by_python = measure_python(f"altruism.run_sweep(noise=0.07, **{sweep!r})")
        yield (
            f"{point_count**2} cells × {replicates} replicates: `run_sweep`; `snakemake`",
            f"{by_python.seconds:.1f} s; {by_workflow.seconds:.1f} s",
        )
    free = {"learning_rate": [0, 1], "habituation": [0, 1], "noise": [0, 1]}
    for budget in (100, 1000):
        fits = {"own": {"dataset": "moblab", "budget": budget, "free": free}}
        config = {"scenarios": {}, "model": {"agents": 200, **_RUN_LENGTH}, "fits": fits}
        cost = measure_snakemake(directory / f"fit{budget}", config)
        yield f"A posterior of three parameters, {budget:,} cells of 200 agents", str(cost)


def iter_file_rows(directory: Path) -> Iterator[Row]:
    rng, row_count = np.random.default_rng(1), 1_000_000
    table = pd.DataFrame(
        {
            "id": np.arange(row_count),
            "role": rng.choice(["first", "second"], row_count),
            "pie": rng.choice([10, 100], row_count),
            "gave": rng.random(row_count).round(3) * 10,
        }
    )
    writers = {"csv": "to_csv", "dta": "to_stata", "parquet": "to_parquet", "xlsx": "to_excel"}
    for suffix, writer in writers.items():
        dataset = {"path": f"lab.{suffix}", "donation": "gave", "endowment": "pie"}
        config = {"datasets": {"lab": dataset | {"where": {"role": "first"}}}}
        # Writing a million rows to a workbook takes minutes.
        sizes = (10_000, 100_000) if suffix == "xlsx" else (100_000, row_count)
        costs = []
        for size in sizes:
            getattr(table[:size], writer)(directory / f"lab.{suffix}")
            costs.append(measure_snakemake(directory, config, "results/datasets/lab/summary.csv"))
        yield f"A {suffix} file of {sizes[0]:,} rows; {sizes[1]:,}", "; ".join(map(str, costs))
