"""The graphs, and the matching on them."""

import hashlib
import itertools
from collections import Counter

import networkx as nx
import numpy as np
import pytest
from scipy import stats

from altruism.errors import AltruismError
from altruism.simulation.kernel import network as network_kernel
from altruism.simulation.networks import build_edges
from support import numpy_reference, probes, reference
from support.probes import build_model, order_by_node, simulate_records
from support.reference import assert_no_rejection, compute_ks_p_value, parametrize_size

RANDOM_NETWORKS = ("erdos_renyi", "watts_strogatz", "barabasi_albert", "groups")


def build_graph(replicate=0, **values):
    model = build_model(**values)
    graph = nx.empty_graph(model.parameters.agents)
    graph.add_edges_from(build_edges(model, probes.SEED, replicate).tolist())
    return graph


def test_the_lattice_is_periodic_with_four_neighbours():
    expected = nx.convert_node_labels_to_integers(nx.grid_2d_graph(5, 5, periodic=True))
    assert nx.utils.graphs_equal(build_graph(network="lattice", agents=25), expected)


def test_watts_strogatz_without_rewiring_is_a_ring():
    actual = build_graph(network="watts_strogatz", agents=20, rewiring_probability=0)
    assert nx.utils.graphs_equal(actual, nx.circulant_graph(20, [1, 2]))


@pytest.mark.parametrize(
    ("values", "expected_edge_count"),
    [
        ({"network": "erdos_renyi", "mean_degree": 2.5, "agents": 100}, 125),
        ({"network": "erdos_renyi", "mean_degree": 9, "agents": 10}, 45),
        ({"network": "erdos_renyi", "mean_degree": 1, "agents": 2}, 1),
        ({"network": "watts_strogatz", "mean_degree": 8, "agents": 9}, 36),
        ({"network": "watts_strogatz", "agents": 6, "rewiring_probability": 1}, 12),
        ({"network": "barabasi_albert", "mean_degree": 2, "agents": 3}, 2),
        ({"network": "barabasi_albert", "mean_degree": 6, "agents": 100}, 3 * 97),
        ({"network": "groups", "agents": 50, "between_group_share": 0}, 100),
        ({"network": "groups", "agents": 10, "between_group_share": 1}, 20),
        (
            {"network": "groups", "agents": 6, "group_count": 2}
            | {"mean_degree": 5, "between_group_share": 0.6},
            15,
        ),
    ],
    ids=str,
)
def test_a_graph_is_simple_and_has_the_stated_number_of_edges(values, expected_edge_count):
    for replicate in range(20):
        graph = build_graph(replicate, **values)
        assert (len(graph), graph.number_of_edges()) == (values["agents"], expected_edge_count)
        assert nx.number_of_selfloops(graph) == 0


@pytest.mark.parametrize(
    ("network", "expected_checksum"),
    [
        ("erdos_renyi", "1aa62cee89c81b6f"),
        ("watts_strogatz", "085f2663e886ee26"),
        ("barabasi_albert", "7a3f15ae7fe37995"),
        ("groups", "2db3f60a9a4394f7"),
    ],
)
def test_a_seed_gives_the_same_graph_with_every_library_release(network, expected_checksum):
    model = build_model(network=network, mean_degree=6)
    first, second = (build_edges(model, 2017, replicate).astype("<i4") for replicate in (0, 1))
    assert hashlib.sha256(first.tobytes()).hexdigest()[:16] == expected_checksum
    assert not np.array_equal(first, second)


@parametrize_size("graph_count", 150, 3000)
def test_random_graphs_have_the_distributions_of_networkx(graph_count):
    def describe_graph(adjacency):
        degrees, matrix = adjacency.sum(axis=1), adjacency.astype(float)
        triangle_count = np.trace(matrix @ matrix @ matrix) / 6
        return degrees.max(), degrees.var(), degrees[0], triangle_count, matrix[:10, 10:].sum()

    rng, p_values = np.random.default_rng(1), {}
    for network in RANDOM_NETWORKS:
        values = {"network": network, "agents": 40, "group_count": 4, "rewiring_probability": 0.3}
        parameters = build_model(**values).parameters
        actual, expected = [], []
        for replicate in range(graph_count):
            actual.append(describe_graph(nx.to_numpy_array(build_graph(replicate, **values))))
            expected.append(describe_graph(numpy_reference.generate_graph(parameters, rng)))
        for index, samples in enumerate(zip(np.array(actual).T, np.array(expected).T, strict=True)):
            p_values[network, index] = compute_ks_p_value(*samples)
    assert_no_rejection(p_values)


def test_the_order_direction_and_repeats_of_listed_edges_change_no_value():
    values = {"noise": 0.1, "steps": 20}
    expected = simulate_records(2, edges=[(0, 1), (1, 2), (2, 3), (1, 3)], **values)
    actual = simulate_records(2, edges=[(3, 1), (2, 1), (0, 1), (1, 0), (2, 3), (2, 3)], **values)
    probes.assert_records_equal(actual, expected)


@pytest.mark.parametrize("edges", [[(0, 1), (1, 1)], [(0, 1), (1, 3)], [(0, 1), (-1, 2)]])
def test_a_self_loop_or_an_unknown_node_is_rejected(edges):
    with pytest.raises(AltruismError, match="two different nodes from 0 to agents - 1"):
        simulate_records(edges=edges, agents=3)


def test_a_well_mixed_cell_has_no_graph():
    with pytest.raises(AltruismError, match="well_mixed"):
        build_edges(build_model(), 1, 0)


def enumerate_matchings(graph):
    """The exact probability of each tuple that gives every agent's dictator, or -1."""

    def extend_matching(unvisited, unmatched, dictator_of, probability):
        if not unvisited:
            probabilities[tuple(dictator_of.get(node, -1) for node in graph)] += probability
        for visitor in unvisited:
            pairs = [(visitor, other) for other in graph[visitor] if other in unmatched]
            pairs += [pair[::-1] for pair in pairs]
            share = probability / len(unvisited) / max(len(pairs), 1)
            for pair in pairs:
                matching = dictator_of | dict([pair])
                extend_matching(unvisited - set(pair), unmatched - set(pair), matching, share)
            if not pairs:
                extend_matching(unvisited - {visitor}, unmatched, dictator_of, share)

    probabilities = Counter()
    extend_matching(set(graph), set(graph), {}, 1.0)
    return probabilities


def assert_enumerated_probabilities(samples, graph):
    matchings, counts = np.unique(samples, axis=0, return_counts=True)
    probabilities = enumerate_matchings(graph)
    assert set(map(tuple, matchings)) == set(probabilities)
    expected = [probabilities[tuple(matching)] * counts.sum() for matching in matchings]
    assert stats.chisquare(counts, expected).pvalue > 1e-4


@parametrize_size("step_count", 100, 5000)
@pytest.mark.parametrize(
    "graph",
    [nx.path_graph(4), nx.path_graph(7), nx.star_graph(4), nx.lollipop_graph(4, 2)],
    ids=["path of 4", "path of 7", "star", "lollipop"],
)
def test_matching_probabilities_equal_those_found_by_enumeration(graph, step_count):
    probe = probes.MatchingProbe(build_model(edges=list(graph.edges)), replicate_count=200)
    assert_enumerated_probabilities(probe.sample_matchings(step_count), graph)


@parametrize_size("step_count", 30, 1000)
@pytest.mark.parametrize("clique_size", [0, 140], ids=["one guess", "retries"])
def test_each_component_of_a_large_graph_has_the_enumerated_probabilities(clique_size, step_count):
    """A component's visits fall in different chunks. A clique raises the mean degree."""
    component, component_count = nx.lollipop_graph(4, 2), 150
    graph = nx.disjoint_union_all([component] * component_count + [nx.complete_graph(clique_size)])
    probe = probes.MatchingProbe(build_model(edges=list(graph.edges)), replicate_count=10)
    size = len(component)
    dictator_of = probe.sample_matchings(step_count)[:, : size * component_count].reshape(-1, size)
    assert_enumerated_probabilities(np.where(dictator_of >= 0, dictator_of % size, -1), component)


def assert_maximal_matchings(agent_count, mean_degree, step_count):
    """Pairs are disjoint edges, and every other edge has a matched end."""
    model = build_model(network="erdos_renyi", agents=agent_count, mean_degree=mean_degree)
    edges, weights = build_edges(model, probes.SEED, 0), (agent_count, 1)
    for dictator_of in probes.MatchingProbe(model).sample_matchings(step_count):
        pairs = np.sort(np.column_stack([np.arange(agent_count), dictator_of])[dictator_of >= 0])
        assert len(np.unique(pairs)) == pairs.size
        assert np.isin(pairs @ weights, edges @ weights).all()
        assert np.isin(edges, pairs).any(axis=1).all()


@pytest.mark.parametrize("mean_degree", [3, 16, 30, 100])
def test_matchings_are_maximal_at_any_degree(mean_degree):
    assert_maximal_matchings(300, mean_degree, step_count=20)


def test_matchings_are_maximal_with_a_full_last_chunk():
    """In a graph with few edges, nearly every visit finds an unmatched agent."""
    for agent_count in range(1014, 1028):
        assert_maximal_matchings(agent_count, mean_degree=0.04, step_count=30)


@pytest.mark.parametrize("agent_count", [2**16 - 1, 2**16, 2**16 + 9])
def test_matchings_are_maximal_at_the_limit_of_16_bit_nodes(agent_count):
    assert_maximal_matchings(agent_count, mean_degree=3, step_count=2)


@pytest.mark.parametrize("scan_width", [4, 12, 32])
def test_the_scan_width_changes_no_value(monkeypatch, scan_width):
    """A batch takes its width from all its graphs, and values must not depend on the batch."""
    values = {"network": "barabasi_albert", "mean_degree": 16, "noise": 0.1, "steps": 30}
    expected = simulate_records(2, **values)
    monkeypatch.setattr(network_kernel, "choose_scan_width", lambda graphs: scan_width)
    probes.assert_records_equal(simulate_records(2, **values), expected)


@parametrize_size("step_count", 20, 500)
@pytest.mark.parametrize("agent_count", [12, 33, 70])
def test_on_a_complete_graph_all_pairs_are_equally_likely(agent_count, step_count):
    """The degrees cover narrow and wide scans of the neighbours, and the path that hubs take."""
    edges = list(itertools.combinations(range(agent_count), 2))
    dictator_of = probes.MatchingProbe(build_model(edges=edges), 200).sample_matchings(step_count)
    counts = np.zeros((agent_count, agent_count))
    np.add.at(counts, (np.nonzero(dictator_of >= 0)[1], dictator_of[dictator_of >= 0]), 1)
    assert stats.chisquare(counts[~np.eye(agent_count, dtype=bool)]).pvalue > 1e-4


@parametrize_size("replicate_count", 1000, 30_000)
def test_a_complete_edge_list_has_the_distribution_of_well_mixed(replicate_count):
    rng, p_values = np.random.default_rng(1), {}
    for agent_count in (9, 40):
        values = {"agents": agent_count, "noise": 0.1, "steps": 30}
        edges = list(itertools.combinations(range(agent_count), 2))
        actual, expected = (
            reference.compute_features(reference.get_agent_arrays(records), rng)
            for records in (
                simulate_records(replicate_count, edges=edges, **values),
                simulate_records(replicate_count, **values),
            )
        )
        for name in expected:
            p_values[agent_count, name] = compute_ks_p_value(actual[name], expected[name])
    assert_no_rejection(p_values)


@parametrize_size("step_count", 300, 30_000)
def test_a_free_rider_cannot_affect_another_component(step_count):
    graph = nx.disjoint_union(nx.wheel_graph(12), nx.cycle_graph(30))
    values = {"edges": list(graph.edges), "noise": 0.05, "steps": step_count}
    invasion = {"schedule": [{"step": 0, "free_rider_share": 0.01}], "placement": "highest_degree"}
    invaded, control = (simulate_records(10, **values, **changes) for changes in (invasion, {}))
    assert (order_by_node(invaded, "agent_type")[:, 0] == 2).all()
    actual, expected = (order_by_node(records, "donations") for records in (invaded, control))
    assert np.array_equal(actual[:, 12:], expected[:, 12:])
    assert actual[:, :12].max() < 0.01 < expected[:, :12].mean()


@pytest.mark.parametrize(
    ("network", "expected_mean", "expected_spread"),
    [("well_mixed", 0.386, 0.0275), ("lattice", 0.374, 0.0357)],
)
def test_runs_give_the_values_of_the_c_baseline(network, expected_mean, expected_spread):
    """The values are from 1,500 replicates of network.c, whose mean has an error of 0.002."""
    values = {"learning_rate": 0.3, "habituation": 0.6, "noise": 0.05, "agents": 144, "steps": 400}
    donations = simulate_records(1500, network=network, **values)["donations"]
    assert donations.mean() == pytest.approx(expected_mean, abs=0.004)
    assert donations.std(axis=1).mean() == pytest.approx(expected_spread, abs=0.0005)


@pytest.mark.parametrize(("placement", "sign"), [("highest_degree", 1), ("lowest_degree", -1)])
def test_placement_selects_by_degree_and_breaks_ties_at_random(placement, sign):
    graph = nx.disjoint_union_all([nx.star_graph(3)] * 5)
    values = {"free_rider_share": 0.1, "envious_share": 0.05, "placement": placement, "steps": 2}
    records = simulate_records(100, edges=list(graph.edges), **values)
    is_special = records["agent_type"] > 0
    assert set(records["agent_degree"][is_special]) == {2 + sign}
    assert len(set(records["agent_index"][is_special])) == (5 if sign > 0 else 15)


def test_network_measures_agree_with_the_graph():
    values = {"network": "erdos_renyi", "agents": 80, "mean_degree": 2, "noise": 0.1, "steps": 50}
    records = simulate_records(3, **values)
    for replicate, donations in enumerate(order_by_node(records, "donations")):
        graph = build_graph(replicate, **values)
        assert list(order_by_node(records, "agent_degree")[replicate]) == [
            d for _, d in graph.degree
        ]
        ends = donations[np.array(graph.to_directed().edges)]
        expected = stats.pearsonr(*ends.T.astype(float)).statistic
        assert records["edge_correlation"][replicate] == pytest.approx(expected)


def test_a_star_has_one_game_a_step_and_no_correlation_at_consensus():
    records = simulate_records(edges=list(nx.star_graph(9).edges), egalitarian_share=1, steps=300)
    assert records["idle_share"][0] == pytest.approx(0.8)
    assert np.isnan(records["edge_correlation"][0])
