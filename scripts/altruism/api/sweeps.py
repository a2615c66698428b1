"""Sweeps in Python: run a scenario without Snakemake, or load one that the workflow has run."""

import io
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import SupportsFloat

import pyarrow as pa

from altruism import layout
from altruism.arrays import Records
from altruism.config.ranges import Section
from altruism.config.sources import convert_to_config, remove_rounding_errors
from altruism.config.types import Name
from altruism.config.validation import ConfigError, raise_config_error, validate_settings
from altruism.digests import compute_digest
from altruism.errors import AltruismError
from altruism.execution.progress import open_progress_bar
from altruism.parameters import DEFAULT_REPLICATES, DEFAULT_SEED, Threads
from altruism.store.index import StoreIndex
from altruism.store.tables import read_csv, read_parquet
from altruism.study.definition import build_study
from altruism.study.scenarios import Scenario
from altruism.study.user_measures import UserMeasure, check_measure_names
from altruism.tables.stored_cells import (
    CellFiles,
    ScenarioListing,
    iter_records,
    write_cell_listing,
)
from altruism.tables.sweep import SWEEP_TABLES, Sweep, create_sweep, read_sweep
lazy from altruism.execution.thread_pool import simulate_into_store, simulate_partitions
lazy from altruism.tables import aggregation
lazy from altruism.tables.final_state import FinalState
lazy from altruism.tables.sensitivity import build_sensitivity_table

type MeasureFunction = Callable[[FinalState], SupportsFloat]
type PathArgument = str | os.PathLike[str]

MAX_RETURNED_ROWS = 50_000_000  # about 10 GB


class _Options(Section):
    """The arguments of `run_sweep` that a config does not have."""

    name: Name
    threads: Threads | None
    progress: bool | None


def run_sweep(
    grid: Mapping[str, object] | None = None,
    *,
    sample: Mapping[str, object] | None = None,
    sensitivity: Mapping[str, object] | None = None,
    replicates: int = DEFAULT_REPLICATES,
    seed: int = DEFAULT_SEED,
    bins: int = 10,
    measures: Mapping[str, MeasureFunction | Mapping[str, PathArgument]] | None = None,
    datasets: Mapping[str, Mapping[str, object]] | None = None,
    results: PathArgument | None = None,
    name: str = "sweep",
    threads: int | None = None,
    progress: bool | None = None,
    **parameters: object,
) -> Sweep:
    """Simulate a scenario, and return the tables that the workflow would write for it.

    Example: `run_sweep(grid={"learning_rate": [0.2, 0.4], "habituation": [0.2, 0.4]}, noise=0.1)`.
    Give at most one of `grid`, `sample` and `sensitivity`. With none, the sweep has one cell.

    Args:
        grid: For each parameter its values: a list, an array, or `{"from":, "to":, "step":}`.
        sample: Cells drawn from ranges: `{"points": 64, "ranges": {"noise": [0, 0.2]}}`.
        sensitivity: The same keys as `sample`. The result's `sensitivity` has the Sobol indices.
        replicates: The number of runs of each cell.
        seed: The source of every random number.
        bins: The number of bins in `histograms`.
        measures: For each new column, a function of a `FinalState`, or `{"path":, "function":}`.
        datasets: Laboratory files as in the config, which `start_dataset` can name.
        results: A results directory. Its cells are reused, and new cells are added to it. They are
            listed under `sweeps/NAME/` there, which keeps them from `snakemake prune`.
            Without it, nothing is written.
        name: The sweep's name, which figures show.
        threads: Defaults to every core. It changes no value.
        progress: Whether to show a progress bar. By default, only in a terminal or a notebook.
        **parameters: Fixed values of any parameter, including `rule_file` and that file's own.

    Raises:
        AltruismError: If a setting is invalid, before anything is simulated.
    """
    options = validate_settings(_Options, {"name": name, "threads": threads, "progress": progress})
    designs = {"grid": grid, "sample": sample, "sensitivity": sensitivity}
    shared = {"replicates": replicates, "seed": seed, "bins": bins, "datasets": datasets}
    scenario, replicates_per_file = _build_scenario(
        options.name,
        parameters | {key: design for key, design in designs.items() if design is not None},
        shared,
        {} if measures is None else measures,
    )
    _check_row_count(scenario)
    partitions = scenario.partitions
    thread_count = options.threads or os.process_cpu_count() or 1
    if results is None:
        with closing(simulate_partitions(partitions, thread_count)) as row_groups:
            cells = (itertools.islice(row_groups, len(each.groups)) for each in partitions)
            return _build_sweep(scenario, cells, "Simulating", options.progress)

    index = StoreIndex(_resolve_results_directory(results) / layout.STORE.name)
    missing = {each.name: each for each in index.reserve_missing(partitions, replicates_per_file)}
    files_by_cell = [index.find_files(partition) for partition in partitions]
    _register_cells(options.name, files_by_cell, index.root)
    run_count = sum(len(partition.replicates) for partition in missing.values())
    with open_progress_bar("Simulating", run_count, options.progress) as bar:
        simulate_into_store(
            index.root,
            missing.values(),
            thread_count,
            lambda file_name: bar.update(len(missing[file_name].replicates)),
        )
    stored_cells = (iter_records(files, "tracked_") for files in files_by_cell)
    return _build_sweep(scenario, stored_cells, "Aggregating", options.progress)


def _build_scenario(
    name: str, own: Mapping[str, object], shared: Mapping[str, object], measures: object
) -> tuple[Scenario, int]:
    """Validate the arguments as a config of one scenario. Also return `replicates_per_job`."""
    if not isinstance(measures, Mapping):
        raise_config_error(["measures: should map names to functions, as in {'top': function}."])
    functions = {key: value for key, value in measures.items() if callable(value)}
    files = {key: value for key, value in measures.items() if key not in functions}
    own = {key: convert_to_config(value, key) for key, value in own.items()}
    own = {key: remove_rounding_errors(v) if key == "grid" else v for key, v in own.items()}
    config = {key: convert_to_config(v, key) for key, v in {**shared, "measures": files}.items()}
    try:
        study = build_study(config | {"scenarios": {name: own}}, [Path.cwd()], [], [])
    except ConfigError as error:
        # The keys of the scenario are the call's own arguments.
        key_prefix = re.compile(rf"\Ascenarios\.{re.escape(name)}(\.|: )")
        raise ConfigError(key_prefix.sub("", problem) for problem in error.problems) from None
    scenario = study.scenarios[name]
    loaded = {measure.name: measure for measure in scenario.user_measures}
    user_measures = tuple(loaded.get(key) or UserMeasure(key, functions[key]) for key in measures)
    if errors := list(check_measure_names(measures, scenario.cells)):
        raise_config_error(errors)
    return replace(scenario, user_measures=user_measures), study.settings.replicates_per_job


def _check_row_count(scenario: Scenario) -> None:
    row_count = len(scenario.cells) * (scenario.replicates + scenario.bins)
    if row_count > MAX_RETURNED_ROWS:
        problem = (
            f"The sweep has {row_count:,} rows to hold in memory (cells × (replicates + bins)). "
            f"The limit is {MAX_RETURNED_ROWS:,}. Run it with the workflow, which streams them."
        )
        raise_config_error([problem])


def _resolve_results_directory(results: PathArgument) -> Path:
    if not isinstance(results, str | os.PathLike) or results == "":
        raise AltruismError(f"results is {results!r}. Give the path of a results directory.")
    directory = Path(results).expanduser()
    if (directory / layout.STORE).is_dir() and not (directory / layout.STORE.name).is_dir():
        raise AltruismError(
            f"{directory} is a study's directory. Give {directory / layout.RESULTS} as results."
        )
    return directory


def _register_cells(name: str, files_by_cell: Sequence[CellFiles], store: Path) -> None:
    """Write a cells.csv, so that `prune` keeps these cells, even if the sweep is interrupted.

    Each set of cells has its own file, so a later sweep of the same name unprotects none.
    """
    digest = compute_digest([path.name for files in files_by_cell for path, _ in files])
    path = store.parent / "sweeps" / name / digest / "cells.csv"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_cell_listing(files_by_cell, store, path)
    except OSError as error:
        raise AltruismError(
            f"Cannot write {path}: {error.strerror}. Check free disk space and write permission."
        ) from None


def _build_sweep(
    scenario: Scenario,
    records_by_cell: Iterable[Iterable[Records]],
    description: str,
    progress: bool | None,
) -> Sweep:
    """Write the workflow's files to memory and read them back, so the types are the same too."""
    buffers = {name: io.BytesIO() for name in aggregation.CSV_TABLES}
    streams = {name: pa.BufferOutputStream() for name in aggregation.PARQUET_TABLES}
    with open_progress_bar(description, len(scenario.cells) * scenario.replicates, progress) as bar:

        def count_runs(row_groups: Iterable[Records]) -> Iterator[Records]:
            for records in row_groups:
                yield records
                bar.update(len(records["replicate"]))

        aggregation.aggregate_cells(scenario, map(count_runs, records_by_cell), buffers | streams)
    buffers["summary"].seek(0)
    summary = read_csv(buffers["summary"])
    tables = {name: read_parquet(streams[name].getvalue()) for name in SWEEP_TABLES}
    if scenario.design.method == "sensitivity":
        tables["sensitivity"] = build_sensitivity_table(scenario, summary)
    return create_sweep(scenario.design, summary, **tables)


def load_sweep(results: PathArgument, scenario: str) -> Sweep:
    """Read the tables of a scenario, as of the workflow's last run.

    Args:
        results: The results directory.
        scenario: The scenario's name in the config.
    """
    directory = ScenarioListing(_resolve_results_directory(results), scenario).directory
    try:
        return read_sweep(directory)
    except (OSError, ValueError, KeyError) as error:
        raise AltruismError(
            f"A table in {directory} is missing or damaged ({error}). Delete that directory and "
            "run snakemake again, which rebuilds it from the cells."
        ) from None
