"""The tables of a scenario that has networks, tracked agents or a schedule."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from altruism.arrays import Array, Records
from altruism.statistics.distributions import PAPER_BINS
from altruism.statistics.intervals import compute_confidence_interval
from altruism.store.cell_files import build_header
from altruism.store.cells import Partition, format_value
from altruism.store.index import StoreIndex
from altruism.store.tables import ParquetTableWriter, write_csv, write_parquet
from altruism.study.scenarios import Scenario
from altruism.tables.agent_rows import (
    build_agent_table,
    build_edge_table,
    build_history_table,
    rebuild_edges,
)
from altruism.tables.cell_statistics import CellStatistics, compute_cell_statistics
from altruism.tables.headlines import list_pooled_cell_indices, select_example_cells
from altruism.tables.stored_cells import iter_records, write_cell_listing

MAX_SNAPSHOT_CELLS, MAX_SNAPSHOT_AGENTS, MAX_SNAPSHOT_EDGES = 12, 5000, 100_000
_NODE_COLUMNS = ["cell", "agent", "type", "degree", "aspiration", "donation"]
_DEGREE_COLUMNS = ["cell", "degree", "agent_count", "replicates"]
_DEGREE_COLUMNS += ["mean_donation", "mean_donation_low", "mean_donation_high"]
_EFFECT_MEASURES = {"difference": "mean_donation", "learner_difference": "mean_learner_donation"}


def summarize_degrees(row_groups: Iterable[Records]) -> Iterator[dict[str, float]]:
    """For each degree, the mean over replicates of the mean donation of its learners."""
    parts: list[Array] = []
    for records in row_groups:
        is_learner = records["agent_type"] == 0
        degrees, replicate_count = records["agent_degree"][is_learner], len(is_learner)
        keys = degrees * np.int64(replicate_count) + np.nonzero(is_learner)[0]
        counts = np.bincount(keys)
        (present,) = np.nonzero(counts)
        means = np.bincount(keys, records["donations"][is_learner])[present] / counts[present]
        parts.append(np.stack([present // replicate_count, counts[present], means]))
    degrees, counts, means = np.concatenate(parts, axis=1)
    for degree in np.unique(degrees):
        is_selected = degrees == degree
        yield {
            "degree": int(degree),
            "agent_count": int(counts[is_selected].sum()),
            "replicates": int(is_selected.sum()),
            **compute_confidence_interval("mean_donation", means[is_selected]),
        }


def aggregate_networks(
    scenario: Scenario,
    store: StoreIndex,
    degrees: Path,
    snapshot_nodes: Path,
    snapshot_edges: Path,
) -> None:
    """Write the mean donation by degree, and the first replicate of a few small networks."""
    partitions = {k: p for k, p in enumerate(scenario.partitions) if p.cell.model.has_network}
    rows = [
        {"cell": index, **row}
        for index, partition in partitions.items()
        for row in summarize_degrees(
            iter_records(store.find_files(partition), "aspirations", "tracked_", "trajectory_")
        )
    ]
    write_csv(pd.DataFrame(rows, columns=_DEGREE_COLUMNS), degrees)

    node_tables, edge_tables = [], []
    for index in _select_snapshot_cells(partitions):
        partition = Partition(scenario.cells[index], range(1))
        header, (records,) = build_header(partition), iter_records(store.find_files(partition))
        nodes = build_agent_table(header, records).assign(cell=index).astype({"type": str})
        node_tables.append(nodes[_NODE_COLUMNS])
        edges = rebuild_edges(header, records, partition.cell.inputs.edge_list)
        edge_tables.append(build_edge_table(edges).assign(cell=index))
    for tables, columns, path in (
        (node_tables, _NODE_COLUMNS, snapshot_nodes),
        (edge_tables, ["cell", "source", "target"], snapshot_edges),
    ):
        table = pd.concat(tables)[columns] if tables else pd.DataFrame(columns=columns)
        write_parquet(table, path)


def _select_snapshot_cells(partitions: dict[int, Partition]) -> list[int]:
    rows = {
        index: vars(cell.parameters)
        for index, (cell, _) in partitions.items()
        if cell.parameters.agents <= MAX_SNAPSHOT_AGENTS and cell.edge_count <= MAX_SNAPSHOT_EDGES
    }
    return select_example_cells(pd.DataFrame.from_dict(rows, orient="index"), MAX_SNAPSHOT_CELLS)


def aggregate_histories(scenario: Scenario, store: StoreIndex, histories: Path) -> None:
    """Write the recorded states of all tracked agents."""
    with ParquetTableWriter(histories) as writer:
        for index, partition in enumerate(scenario.partitions):
            if not partition.cell.parameters.tracked_agent_count:
                continue
            header, files = build_header(partition), store.find_files(partition)
            for records in iter_records(files, "aspirations", "donations", "agent_"):
                table = build_history_table(header, records)
                writer.append({"cell": index}, {name: table[name].to_numpy() for name in table})


def _estimate_effects(differences: Array) -> dict[str, float]:
    """The columns of each effect, from the (`_EFFECT_MEASURES`, replicates) paired differences."""
    columns: dict[str, float] = {}
    for name, values in zip(_EFFECT_MEASURES, differences, strict=True):
        columns |= compute_confidence_interval(name, values, lower_bound=-1)
    return columns


def aggregate_events(
    scenario: Scenario,
    store: StoreIndex,
    events: Path,
    trajectories: Path,
    effects: Path,
    cells: Path,
    pooled_effects: Path,
) -> None:
    """Write each schedule, its pair's trajectories, and the difference of their final means."""
    pairs, partitions = scenario.unscheduled_partitions, scenario.partitions
    event_rows = [
        {"cell": index, "step": step, "parameter": name, "value": format_value(value)}
        for index in pairs
        for step, changes in scenario.cells[index].parameters.events
        for name, value in changes.items()
    ]
    write_csv(pd.DataFrame(event_rows), events)

    def compute_statistics(partition: Partition) -> CellStatistics:
        row_groups = iter_records(store.find_files(partition), "tracked_")
        return compute_cell_statistics(partition.cell, row_groups, PAPER_BINS, scenario.measures)

    effect_rows, differences = [], {}
    with ParquetTableWriter(trajectories) as writer:
        for index in pairs:
            pair = compute_statistics(pairs[index])
            writer.append({"cell": index}, pair.trajectories)
            scheduled = compute_statistics(partitions[index]).measures
            row = {
                "cell": index,
                "mean_donation": scheduled["mean_donation"].mean(),
                "unscheduled_mean_donation": pair.measures["mean_donation"].mean(),
            }
            differences[index] = np.array(
                [scheduled[name] - pair.measures[name] for name in _EFFECT_MEASURES.values()]
            )
            effect_rows.append(row | _estimate_effects(differences[index]))
    write_csv(pd.DataFrame(effect_rows), effects)
    # As in headline.csv, the mean of the cells' replicate r is one independent draw.
    pool_rows = [
        {"pool": pool, **_estimate_effects(np.mean([differences[k] for k in indices], axis=0))}
        for pool, indices in enumerate(list_pooled_cell_indices(scenario))
        if indices[0] in pairs
    ]
    columns = ["pool", *(name + end for name in _EFFECT_MEASURES for end in ("", "_low", "_high"))]
    write_csv(pd.DataFrame(pool_rows, columns=columns), pooled_effects)
    files_by_cell = [
        store.find_files(pairs[k]) if k in pairs else [] for k in range(len(partitions))
    ]
    write_cell_listing(files_by_cell, store.root, cells)
