"""The Python interface to one cell, and to a scenario's stored replicates."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import Field

from altruism.arrays import Array, Records, concatenate_records
from altruism.config.datasets import DatasetSettings
from altruism.config.ranges import Section
from altruism.config.types import Named
from altruism.config.validation import (
    ConfigError,
    check_limits,
    raise_config_error,
    validate_settings,
)
from altruism.errors import AltruismError
from altruism.measures import compute_measures, select_measures
from altruism.parameters import (
    DEFAULT_REPLICATES,
    DEFAULT_SEED,
    Replicates,
    Seed,
    StepNumber,
    Threads,
)
from altruism.simulation.networks import build_edges
from altruism.store.cells import Cell, Partition
from altruism.study.cell_builder import CellBuilder, check_unread_inputs
from altruism.study.input_files import InputFiles, locate_dataset
lazy from altruism.execution.thread_pool import simulate_partitions
lazy from altruism.store.cell_files import build_header, read_header
lazy from altruism.store.tables import read_parquet
lazy from altruism.tables import agent_rows
lazy from altruism.tables.stored_cells import ScenarioListing, iter_records

_STATES = ("donations", "aspirations")


class Call(Section):
    """The keyword arguments that are not parameters of the model."""

    replicates: Replicates = DEFAULT_REPLICATES
    replicate: StepNumber = 0
    seed: Seed = DEFAULT_SEED
    threads: Threads | None = None
    datasets: Named[DatasetSettings] = Field(default_factory=dict)

    @property
    def thread_count(self) -> int:
        return self.threads or os.process_cpu_count() or 1


def validate_call[C: Call](
    call_type: type[C], parameters: Mapping[str, object], **arguments: object
) -> tuple[Cell, C]:
    """Validate a call. A relative path is sought in the working directory."""
    errors = list(check_unread_inputs(parameters, parameters))
    try:
        call = validate_settings(call_type, arguments)
    except ConfigError as error:
        call, errors = call_type(), [*error.problems, *errors]
    search_path = [Path.cwd()]
    datasets = {
        k: locate_dataset(k, settings, search_path) for k, settings in call.datasets.items()
    }
    builder = CellBuilder(call.seed, InputFiles(search_path), datasets)
    try:
        cell = builder.build_cell(parameters, other_keys=[*arguments, "datasets"])
    except ConfigError as error:
        errors += error.problems
    if errors:
        raise_config_error(errors)
    return cell, call


def _build_partition(
    parameters: Mapping[str, object], **arguments: object
) -> tuple[Partition, Call]:
    cell, call = validate_call(Call, parameters, **arguments)
    return Partition(cell, range(call.replicates)), call


def _simulate_row_groups(partition: Partition, call: Call, **sizes: int) -> Iterator[Records]:
    """`sizes` are those of the result for one replicate, named as in `LIMITS`."""
    sizes |= {"histories": partition.cell.history_length, "edges": partition.cell.edge_count}
    totals = {name: call.replicates * size for name, size in sizes.items()}
    if errors := list(check_limits("The call", **totals)):
        raise_config_error(errors)
    return simulate_partitions([partition], call.thread_count)


def get_node_names(cell: Cell) -> list[str]:
    edge_list = cell.inputs.edge_list
    return edge_list.node_names if edge_list else []


def _simulate_table(
    partition: Partition, call: Call, build_table: Callable[..., pd.DataFrame], row_count: int
) -> pd.DataFrame:
    """The rows that `build_table` gives for all replicates, each of which has `row_count`."""
    header, node_names = build_header(partition), get_node_names(partition.cell)
    row_groups = _simulate_row_groups(partition, call, returned_rows=row_count)
    tables = [build_table(header, records, node_names) for records in row_groups]
    return pd.concat(tables, ignore_index=True)


def _collect_states(row_groups: Iterable[Records]) -> dict[str, list[Array]]:
    states: dict[str, list[Array]] = {name: [] for name in _STATES}
    for records in row_groups:
        for name, arrays in states.items():
            arrays.extend(np.array(records[name]))
    return states


def simulate(
    *,
    replicates: int = DEFAULT_REPLICATES,
    seed: int = DEFAULT_SEED,
    threads: int | None = None,
    datasets: Mapping[str, Mapping[str, object]] | None = None,
    **parameters: object,
) -> pd.DataFrame:
    """Simulate one cell, given any of the model's or a rule file's parameters by name.

    Returns the rows that the workflow writes to replicates.parquet for that cell, with each
    replicate's final `donations` and `aspirations`. `threads` defaults to every core, and changes
    no value. `datasets` is the config's section of that name, for `start_dataset`.
    """
    partition, call = _build_partition(
        parameters, replicates=replicates, seed=seed, threads=threads, datasets=datasets
    )
    cell, runs = partition.cell, []
    measures = select_measures([cell.parameters])

    def measure_row_group(records: Records) -> Records:
        runs.append(compute_measures(measures, records, cell.model))
        return records

    row_groups = _simulate_row_groups(partition, call, returned_states=cell.parameters.agents)
    states = _collect_states(map(measure_row_group, row_groups))
    return pd.DataFrame(cell.columns | concatenate_records(runs)).assign(**states)


def simulate_agents(
    *,
    replicates: int = DEFAULT_REPLICATES,
    seed: int = DEFAULT_SEED,
    threads: int | None = None,
    datasets: Mapping[str, Mapping[str, object]] | None = None,
    **parameters: object,
) -> pd.DataFrame:
    """Run the replicates that `simulate` runs, and return each agent's final row.

    The columns are replicate, agent, type, degree, learning_rate, habituation, aspiration and
    donation. An edge list adds agent_name, and a rule file adds state_NAME for each state field.
    """
    partition, call = _build_partition(
        parameters, replicates=replicates, seed=seed, threads=threads, datasets=datasets
    )
    row_count = partition.cell.parameters.agents
    return _simulate_table(partition, call, agent_rows.build_agent_table, row_count)


def simulate_histories(
    *,
    tracked_agent_count: int = 10,
    replicates: int = DEFAULT_REPLICATES,
    seed: int = DEFAULT_SEED,
    threads: int | None = None,
    datasets: Mapping[str, Mapping[str, object]] | None = None,
    **parameters: object,
) -> pd.DataFrame:
    """Run the replicates that `simulate` runs, and return the rows of histories.parquet."""
    parameters["tracked_agent_count"] = tracked_agent_count
    partition, call = _build_partition(
        parameters, replicates=replicates, seed=seed, threads=threads, datasets=datasets
    )
    if not (row_count := partition.cell.history_length):
        raise AltruismError(
            "tracked_agent_count is 0, so there is no history. Set it to 1 or more."
        )
    return _simulate_table(partition, call, agent_rows.build_history_table, row_count)


def build_graph(
    *,
    replicate: int = 0,
    seed: int = DEFAULT_SEED,
    datasets: Mapping[str, Mapping[str, object]] | None = None,
    **parameters: object,
) -> pd.DataFrame:
    """The edges (`source`, `target`) of one replicate of `simulate`, without simulating it.

    A random graph depends on the model's other parameters too, so pass the same ones.
    """
    partition, call = _build_partition(
        parameters, replicate=replicate, seed=seed, datasets=datasets
    )
    edges = build_edges(partition.cell.model, call.seed, call.replicate)
    return agent_rows.build_edge_table(edges, get_node_names(partition.cell))


def load(results: str | os.PathLike[str], scenario: str) -> pd.DataFrame:
    """A scenario's replicates as of the last run, with final `donations` and `aspirations`."""
    listing = ScenarioListing(results, scenario)
    files = [(path, replicates) for _, path, replicates in listing.iter_files()]
    states = _collect_states(iter_records(files, "agent_", "tracked_", "trajectory_"))
    return read_parquet(listing.directory / "replicates.parquet").assign(**states)


def load_agents(
    results: str | os.PathLike[str],
    scenario: str,
    cell: int | None = None,
    replicate: int | None = None,
) -> pd.DataFrame:
    """The rows of `simulate_agents` from stored results, with `cell` as in summary.csv.

    `cell` and `replicate` select one of each. The default is all.
    """
    listing = ScenarioListing(results, scenario)
    files = [(*entry, read_header(entry[1])) for entry in listing.iter_files(cell, replicate)]
    row_count = sum(
        len(replicates) * int(header["parameters"]["agents"]) for *_, replicates, header in files
    )
    for error in check_limits("The selection", returned_rows=row_count):
        raise AltruismError(f"{error} Pass `cell` or `replicate`.")
    tables = []
    for index, path, replicates, header in files:
        edge_list = listing.read_edge_list(header)
        for records in iter_records([(path, replicates)], "tracked_", "trajectory_"):
            names = edge_list.node_names if edge_list else ()
            tables.append(agent_rows.build_agent_table(header, records, names))
            tables[-1].insert(0, "cell", index)
    return pd.concat(tables, ignore_index=True)


def load_graph(
    results: str | os.PathLike[str], scenario: str, cell: int = 0, replicate: int = 0
) -> pd.DataFrame:
    """The edges (`source`, `target`) of one stored replicate. `cell` is as in summary.csv."""
    listing = ScenarioListing(results, scenario)
    _, path, replicates = next(listing.iter_files(cell, replicate))
    header, (records,) = read_header(path), iter_records([(path, replicates)])
    edge_list = listing.read_edge_list(header)
    edges = agent_rows.rebuild_edges(header, records, edge_list)
    return agent_rows.build_edge_table(edges, edge_list.node_names if edge_list else ())
