"""The graph of each replicate. The definitions are those of NetworkX, and not from the paper."""

import math
import random
import reprlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
lazy import rustworkx

from altruism.arrays import Array
from altruism.errors import AltruismError
from altruism.parameters import MAX_EDGES, Parameters
from altruism.simulation.model import Model
from altruism.simulation.seeds import CellSeed, Stream


class Adjacency(NamedTuple):
    """Compressed sparse rows: node i has neighbors[offsets[i] : offsets[i + 1]], in order."""

    offsets: Array
    neighbors: Array
    degrees: Array

    def list_edges(self) -> Array:
        """Sorted int64 rows (smaller node, larger node)."""
        sources = np.repeat(np.arange(len(self.degrees), dtype=np.uint32), self.degrees)
        forward = np.flatnonzero(sources < self.neighbors)
        return np.stack([sources.take(forward), self.neighbors.take(forward)], 1, dtype=np.int64)


def build_edges(model: Model, seed: int, replicate: int) -> Array:
    """The graph of one replicate: sorted int32 rows (smaller node, larger node)."""
    if not model.has_network:
        raise AltruismError("network is well_mixed, which has no graph. Set another network.")
    (graph,) = build_graphs(model, CellSeed(model.parameters, seed), [replicate])
    return graph.list_edges().astype(np.int32)


def build_graphs(model: Model, seed: CellSeed, replicates: range | list[int]) -> list[Adjacency]:
    parameters = model.parameters
    if generate_edges := _RANDOM_GRAPH_GENERATORS.get(parameters.network):
        generators = seed.create_generators(replicates, Stream.GRAPH)
        return [
            _build_adjacency(generate_edges(parameters, g), parameters.agents) for g in generators
        ]
    is_lattice = parameters.network == "lattice"
    edges = _generate_lattice(parameters) if is_lattice else _get_listed_edges(model)
    return [_build_adjacency(edges, parameters.agents)] * len(replicates)


def list_groups(parameters: Parameters) -> Array:
    """Each node's group on the network `groups`. On any other, all nodes are in group 0."""
    group_count = parameters.group_count if parameters.network == "groups" else 1
    return np.arange(parameters.agents) // (parameters.agents // group_count)


def _build_adjacency(edges: Array, node_count: int) -> Adjacency:
    """The result does not depend on the order or the direction of `edges`, or on repeats."""
    keys: Array = np.empty((2, len(edges)), np.uint64)
    for row, (sources, targets) in zip(keys, (edges.T, edges.T[::-1]), strict=True):
        row[:] = sources
        row <<= 32
        row |= targets.astype(np.uint32)
    keys = keys.ravel()
    keys.sort()
    keys = np.concatenate([keys[:1], keys[1:][keys[1:] != keys[:-1]]])
    offsets = np.searchsorted(keys, np.arange(node_count + 1, dtype=np.uint64) << 32)
    return Adjacency(offsets, keys.astype(np.uint32), np.diff(offsets).astype(np.int32))


def build_checked_adjacency(pairs: object, node_count: int) -> Adjacency:
    """The graph of a user's `population.edges`. The kernel does not check indices."""
    edges = np.asarray(pairs)
    edges = edges if edges.size else np.empty((0, 2), int)
    if edges.ndim != 2 or edges.shape[1] != 2 or edges.dtype.kind not in "iuf":
        raise ValueError(
            f"population.edges is {reprlib.repr(pairs)}, but should be an array of agent indices "
            "with the shape (edges, 2)."
        )
    if len(edges) > MAX_EDGES:
        raise ValueError(f"population.edges has {len(edges):,} rows. The limit is {MAX_EDGES:,}.")

    def check_edges(is_invalid: Array, problem: str) -> None:
        if is_invalid.any():
            row = np.argwhere(is_invalid)[0, 0]
            raise ValueError(f"population.edges[{row}] is {edges[row].tolist()}, {problem}.")

    is_node = (edges >= 0) & (edges < node_count) & (edges == np.trunc(edges))
    check_edges(~is_node, f"which has an unknown node. The agents are 0 to {node_count - 1}")
    check_edges(edges[:, 0] == edges[:, 1], "which is a self-loop")
    graph = _build_adjacency(edges, node_count)
    if len(graph.neighbors) < 2 * len(edges):
        first_rows = np.unique(np.sort(edges), axis=0, return_index=True)[1]
        is_repeated = ~np.isin(np.arange(len(edges)), first_rows)
        check_edges(is_repeated, "which repeats an earlier edge, in one direction or the other")
    return graph


def _get_listed_edges(model: Model) -> Array:
    """The kernel does not check indices, so they are checked here."""
    edges, agent_count = model.edges, model.parameters.agents
    if edges is None or not len(edges):
        raise AltruismError(f"edge_list_path: {model.parameters.edge_list_path} gave no edges.")
    if edges.min() < 0 or edges.max() >= agent_count or (edges[:, 0] == edges[:, 1]).any():
        raise AltruismError(
            f"Each edge should join two different nodes from 0 to agents - 1 ({agent_count - 1})."
        )
    return edges


def _generate_lattice(parameters: Parameters) -> Array:
    """Node i lies in row i // side and column i % side of a torus."""
    side = math.isqrt(parameters.agents)
    nodes = np.arange(parameters.agents).reshape(side, side)
    return np.stack([[nodes, np.roll(nodes, -1, axis)] for axis in (0, 1)], 1).reshape(2, -1).T


def _unrank_pairs(ranks: Array, node_count: int) -> Array:
    """Map the integers below n (n - 1) / 2 to all pairs of n nodes, by distance around a ring."""
    distances, nodes = np.divmod(ranks, node_count)
    return np.column_stack([nodes, (nodes + distances + 1) % node_count])


def _sample_ranks(rank_count: int, sample_size: int, generator: np.random.Generator) -> Array:
    return generator.choice(rank_count, sample_size, replace=False, shuffle=False)


def _generate_erdos_renyi(parameters: Parameters, generator: np.random.Generator) -> Array:
    # The G(N, M) of rustworkx takes minutes for a dense graph.
    ranks = _sample_ranks(math.comb(parameters.agents, 2), parameters.edge_count, generator)
    return _unrank_pairs(ranks, parameters.agents)


def _generate_groups(parameters: Parameters, generator: np.random.Generator) -> Array:
    """Node i is in group i // size. The edges within and between groups are uniform samples."""
    group_count, edge_count = parameters.group_count, parameters.edge_count
    size = parameters.agents // group_count
    inner_capacity = group_count * math.comb(size, 2)
    outer_capacity = math.comb(group_count, 2) * size**2
    outer_count = generator.binomial(edge_count, parameters.between_group_share)
    outer_count = min(max(outer_count, edge_count - inner_capacity), outer_capacity)

    ranks = _sample_ranks(inner_capacity, edge_count - outer_count, generator)
    pair_ranks, groups = np.divmod(ranks, group_count)
    inner_edges = _unrank_pairs(pair_ranks, size) + size * groups[:, None]
    pair_ranks, members = np.divmod(_sample_ranks(outer_capacity, outer_count, generator), size**2)
    outer_edges = size * _unrank_pairs(pair_ranks, group_count)
    outer_edges += np.column_stack(np.divmod(members, size))
    return np.concatenate([inner_edges, outer_edges])


def _generate_watts_strogatz(parameters: Parameters, generator: np.random.Generator) -> Array:
    """A rewired edge keeps one end. Its other end moves to a node that is not yet a neighbour."""
    node_count, distances = parameters.agents, range(1, int(parameters.mean_degree) // 2 + 1)
    graph = rustworkx.PyGraph()
    for distance in distances:
        graph.extend_from_edge_list([(k, (k + distance) % node_count) for k in range(node_count)])
    draw_node = random.Random(int(generator.integers(2**63))).randrange
    for distance in distances:
        is_rewired = generator.random(node_count) < parameters.rewiring_probability
        for node in np.flatnonzero(is_rewired).tolist():
            if graph.degree(node) < node_count - 1:
                target = node
                while target == node or graph.has_edge(node, target):
                    target = draw_node(node_count)
                graph.remove_edge(node, (node + distance) % node_count)
                graph.add_edge(node, target, None)
    return np.asarray(graph.edge_list())


def _generate_barabasi_albert(parameters: Parameters, generator: np.random.Generator) -> Array:
    """The graph grows from a star, so it has m (N - m) edges for m = mean_degree / 2."""
    attachment_count = int(parameters.mean_degree) // 2
    # The undirected function counts each edge of the initial graph twice, which favours its nodes.
    graph = rustworkx.directed_barabasi_albert_graph(
        parameters.agents,
        attachment_count,
        seed=int(generator.integers(2**63)),
        initial_graph=rustworkx.generators.directed_star_graph(attachment_count + 1),
    )
    return np.asarray(graph.edge_list())


_RANDOM_GRAPH_GENERATORS: dict[str, Callable[[Parameters, np.random.Generator], Array]] = {
    "erdos_renyi": _generate_erdos_renyi,
    "watts_strogatz": _generate_watts_strogatz,
    "barabasi_albert": _generate_barabasi_albert,
    "groups": _generate_groups,
}


def compute_edge_correlation(graph: Adjacency, values: Array) -> float:
    """Pearson's correlation between the two ends of the edges. NaN if the values are all equal."""
    if not len(graph.neighbors) or np.ptp(values[graph.degrees > 0]) == 0:
        return math.nan
    deviations = values - np.average(values.astype(np.float64), weights=graph.degrees)
    products = np.repeat(deviations, graph.degrees)
    products *= deviations[graph.neighbors]
    return float(products.sum() / (graph.degrees * deviations**2).sum())
