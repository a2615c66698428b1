"""From a model and a seed to the records of its replicates."""

import itertools
from collections.abc import Iterator

import numpy as np

from altruism.arrays import Array, Records, concatenate_records
from altruism.measures import TRAJECTORY_MEASURES
from altruism.parameters import TypeCounts
from altruism.simulation.batch import Batch, plan_phases
from altruism.simulation.kernel.network import NetworkMatching
from altruism.simulation.kernel.population import AgentFields
from altruism.simulation.model import Model
from altruism.simulation.networks import compute_edge_correlation
from altruism.simulation.protocol import TRACKED_FIELDS, TRACKING_FIELD
from altruism.simulation.seeds import CellSeed

BATCH_SIZE = 2**18  # agents and edges, summed over the replicates of a batch
_UPDATED_BATCH_SIZE = 2**15  # Each population update copies the batch, so it should fit the cache.
_SHARE_BIT_COUNT = 30  # A float32 from 0 to 1 has its two highest bits clear.


def simulate_replicates(
    model: Model, seed: int, replicates: range, cancel_flag: Array | None = None
) -> Records:
    """Simulate the given replicates. Setting cancel_flag[0] raises InterruptedRunError.

    Agents are sorted by type, then donation, then aspiration. docs/kernel.md lists the keys.
    """
    batches = run_batches(model, seed, replicates, cancel_flag)
    return concatenate_records([*map(_collect_records, batches)])


def run_batches(
    model: Model, seed: int, replicates: range, cancel_flag: Array | None = None
) -> Iterator[Batch]:
    plans, cell_seed = plan_phases(model), CellSeed(model.parameters, seed)
    batch_size = _UPDATED_BATCH_SIZE if model.rule.population_function else BATCH_SIZE
    batch_length = max(1, batch_size // (model.parameters.agents + model.edge_count))
    for first in range(0, len(replicates), batch_length):
        batch = Batch(model, plans, cell_seed, replicates[first : first + batch_length])
        batch.play_phases(np.zeros(1, np.uint8) if cancel_flag is None else cancel_flag)
        yield batch
        del batch  # Free its memory before the next one is allocated.


def _collect_records(batch: Batch) -> Records:
    results, model = batch.results, batch.model
    records = {
        "replicate": np.array(batch.replicates),
        "steps": results.steps,
        "converged": results.converged.astype(np.bool_),
        "drift": results.drift,
        "trajectory_steps": np.tile(batch.trajectory_steps, (len(batch.replicates), 1)),
    }
    for index, name in enumerate(TRAJECTORY_MEASURES):
        records[f"trajectory_{name}"] = results.trajectory[:, :, index]

    agents = {
        name: values if name == "type" else values.astype(np.float32, copy=False)
        for name, values in batch.agents.items()
    }
    columns = {f"agent_{name}": agents[name] for name in model.own_rates}
    columns |= {f"agent_state_{name}": agents[name] for name in model.rule.state_fields}
    if isinstance(batch.matching, NetworkMatching):
        columns["agent_index"] = np.broadcast_to(
            np.arange(model.parameters.agents, dtype=np.int32), agents["type"].shape
        )
        columns["agent_degree"] = np.stack([graph.degrees for graph in batch.graphs])
        pairs = zip(batch.graphs, agents["donation"], strict=True)
        records["edge_correlation"] = np.array(
            [*itertools.starmap(compute_edge_correlation, pairs)]
        )
        player_counts = 2 * batch.matching.buffers.game_counts
        records["idle_share"] = 1 - player_counts / (model.parameters.agents * results.played_steps)
    if model.can_rewire:
        edges = (graph.list_edges().astype(np.int32).ravel() for graph in batch.graphs)
        records["final_edges"] = np.fromiter(edges, object)  # Their lengths may differ.
    has_own_types = len(model.rule.agent_types) > len(TypeCounts._fields)
    if columns or model.parameters.schedule or has_own_types or model.rule.can_update("types"):
        columns["agent_type"] = agents["type"]
    if TRACKING_FIELD in agents:
        columns[TRACKING_FIELD] = agents[TRACKING_FIELD]
    records |= _sort_agents(agents, columns)
    if TRACKING_FIELD in agents:
        records |= _collect_histories(records, records.pop(TRACKING_FIELD), results.tracked)
    return records


def _sort_agents(agents: AgentFields, columns: Records) -> Records:
    """The final states and `columns`, sorted. Slot order would reveal whether a run froze."""
    keys = agents["type"].astype(np.uint64)
    for name in ("donation", "aspiration"):
        keys <<= _SHARE_BIT_COUNT
        keys |= agents[name].view(np.uint32)
    records = {}
    if columns:
        order = np.argsort(keys, kind="stable")
        records = {name: np.take_along_axis(values, order, 1) for name, values in columns.items()}
    keys.sort()
    for name in ("aspirations", "donations"):
        records[name] = (keys.astype(np.uint32) & (1 << _SHARE_BIT_COUNT) - 1).view(np.float32)
        keys >>= _SHARE_BIT_COUNT
    return records


def _collect_histories(records: Records, tracking_numbers: Array, tracked: Array) -> Records:
    rows, columns = np.nonzero(tracking_numbers)
    positions = np.empty(tracked.shape[:2], np.int32)
    positions[rows, tracking_numbers[rows, columns].astype(np.intp) - 1] = columns
    histories: Records = {"tracked_index": positions}
    for name in ("index", "degree"):
        if f"agent_{name}" in records:
            histories[f"tracked_{name}"] = np.take_along_axis(
                records[f"agent_{name}"], positions, 1
            )
    for index, name in enumerate(TRACKED_FIELDS):
        histories[f"tracked_{name}"] = tracked[..., index].mT.reshape(len(tracked), -1)
    return histories
