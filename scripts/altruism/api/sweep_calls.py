"""Sweeps in Python: run a scenario without Snakemake, or load one that the workflow has run."""

import io
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import SupportsFloat

import pandas as pd
import pyarrow as pa

from altruism.api.runs import (
    PathArgument,
    RunOptions,
    build_own_study,
    fill_store,
    iter_simulated_cells,
    open_datasets,
    resolve_results_directory,
)
from altruism.arrays import Records
from altruism.config.datasets import BUILT_IN_DATASETS
from altruism.config.sources import convert_to_config, remove_rounding_errors
from altruism.config.validation import raise_config_error, validate_settings
from altruism.errors import AltruismError
from altruism.execution.progress import open_progress_bar
from altruism.parameters import DEFAULT_REPLICATES, DEFAULT_SEED
from altruism.store.tables import read_csv, read_parquet
from altruism.study.definition import Study
from altruism.study.scenarios import Scenario
from altruism.study.user_measures import UserMeasure, check_measure_names
from altruism.tables.stored_cells import (
    ScenarioListing,
    iter_records,
)
from altruism.tables.sweep import SWEEP_TABLES, Sweep, create_sweep, list_values, read_sweep
lazy from altruism.lab.dataset import read_dataset
lazy from altruism.lab.summary import summarize_dataset
lazy from altruism.tables import aggregation
lazy from altruism.tables.comparison import Comparison
lazy from altruism.tables.final_state import FinalState
lazy from altruism.tables.gifts import MeanResponses
lazy from altruism.tables.sensitivity import build_sensitivity_table

type MeasureFunction = Callable[[FinalState], SupportsFloat]

MAX_RETURNED_ROWS = 50_000_000  # about 10 GB


def run_sweep(
    grid: Mapping[str, object] | None = None,
    *,
    sample: Mapping[str, object] | None = None,
    sensitivity: Mapping[str, object] | None = None,
    replicates: int = DEFAULT_REPLICATES,
    seed: int = DEFAULT_SEED,
    bins: int = 10,
    measures: Mapping[str, MeasureFunction | Mapping[str, PathArgument]] | None = None,
    datasets: Mapping[str, Mapping[str, object] | None] | Sequence[str] | None = None,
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
        datasets: The data that `distances` compares the cells with, and `start_dataset` can name.
            Each has the keys of the config, where `table` can give a DataFrame in place of `path`.
            Built-in ones are `["engel", "moblab"]`, or names with the value None.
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
    options = validate_settings(
        RunOptions, {"name": name, "threads": threads, "progress": progress}
    )
    designs = {"grid": grid, "sample": sample, "sensitivity": sensitivity}
    own = parameters | {key: design for key, design in designs.items() if design is not None}
    if not isinstance(datasets, Mapping):
        datasets = dict.fromkeys(map(str, list_values(datasets or ())))
    files = {k: v for k, v in datasets.items() if v is not None or k not in BUILT_IN_DATASETS}
    with open_datasets(files) as settings:
        shared = {"replicates": replicates, "seed": seed, "bins": bins, "datasets": settings}
        scenario, study = _build_scenario(
            options.name, own, shared, {} if measures is None else measures
        )
        comparisons = [
            Comparison(
                *summarize_dataset(
                    key, read_dataset(key, study.get_dataset(key).settings), study.settings.seed
                )
            )
            for key in map(str, datasets)
        ]
    _check_row_count(scenario)
    partitions = scenario.partitions
    if results is None:
        with closing(
            iter_simulated_cells(partitions, options.thread_count, lambda _: None)
        ) as cells:
            return _build_sweep(scenario, cells, comparisons, "Simulating", options.progress)

    run_count, per_file = len(partitions) * scenario.replicates, study.settings.replicates_per_job
    with open_progress_bar("Simulating", run_count, options.progress) as bar:
        files_by_cell = fill_store(results, partitions, options, per_file, bar.update)
    stored_cells = (iter_records(files, "tracked_") for files in files_by_cell)
    return _build_sweep(scenario, stored_cells, comparisons, "Aggregating", options.progress)


def _build_scenario(
    name: str, own: Mapping[str, object], shared: Mapping[str, object], measures: object
) -> tuple[Scenario, Study]:
    """Validate the arguments as a config of one scenario."""
    if not isinstance(measures, Mapping):
        raise_config_error(["measures: should map names to functions, as in {'top': function}."])
    functions = {key: value for key, value in measures.items() if callable(value)}
    files = {key: value for key, value in measures.items() if key not in functions}
    if "grid" in own:
        own = {**own, "grid": remove_rounding_errors(convert_to_config(own["grid"], "grid"))}
    study = build_own_study("scenarios", name, own, {**shared, "measures": files})
    scenario = study.scenarios[name]
    loaded = {measure.name: measure for measure in scenario.user_measures}
    user_measures = tuple(loaded.get(key) or UserMeasure(key, functions[key]) for key in measures)
    if errors := list(check_measure_names(measures, scenario.cells)):
        raise_config_error(errors)
    return replace(scenario, user_measures=user_measures), study


def _check_row_count(scenario: Scenario) -> None:
    row_count = len(scenario.cells) * (scenario.replicates + scenario.bins)
    if row_count > MAX_RETURNED_ROWS:
        problem = (
            f"The sweep has {row_count:,} rows to hold in memory (cells × (replicates + bins)). "
            f"The limit is {MAX_RETURNED_ROWS:,}. Run it with the workflow, which streams them."
        )
        raise_config_error([problem])


def _build_sweep(
    scenario: Scenario,
    records_by_cell: Iterable[Iterable[Records]],
    comparisons: Sequence[Comparison],
    description: str,
    progress: bool | None,
) -> Sweep:
    """Write the workflow's files to memory and read them back, so the types are the same too."""
    buffers = {name: io.BytesIO() for name in aggregation.CSV_TABLES}
    streams = {name: pa.BufferOutputStream() for name in aggregation.PARQUET_TABLES}
    responses = MeanResponses(
        scenario,
        (count for comparison in comparisons for count in comparison.token_counts),
        max((comparison.variable_count for comparison in comparisons), default=1),
    )
    if comparisons:
        records_by_cell = itertools.starmap(responses.observe_cell, enumerate(records_by_cell))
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
    if comparisons:
        parts = (
            c.build_tables(scenario.name, summary, responses.get_frequencies) for c in comparisons
        )
        tables["distances"] = pd.concat([part["distances"] for part in parts], ignore_index=True)
    return create_sweep(scenario.design, summary, **tables)


def load_sweep(results: PathArgument, scenario: str) -> Sweep:
    """Read the tables of a scenario, as of the workflow's last run.

    Args:
        results: The results directory.
        scenario: The scenario's name in the config.
    """
    directory = ScenarioListing(resolve_results_directory(results), scenario).directory
    try:
        return read_sweep(directory)
    except (OSError, ValueError, KeyError) as error:
        raise AltruismError(
            f"A table in {directory} is missing or damaged ({error}). Delete that directory and "
            "run snakemake again, which rebuilds it from the cells."
        ) from None
