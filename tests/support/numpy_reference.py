"""An independent implementation of the model in float64 NumPy, with none of the engine's code.

Every array has the shape (replicates, agents). Graphs come from NetworkX, as dense matrices.
"""

import math
from types import SimpleNamespace

import networkx as nx
import numpy as np
from scipy import stats

LEARNER, ENVIOUS, FREE_RIDER, EGALITARIAN = range(4)
SHARE_NAMES = ("envious_share", "free_rider_share", "egalitarian_share")
BELOW_ONE = math.nextafter(1, 0)
RATE_NAMES = ("learning_rate", "habituation")


def play_games(parameters, agents, recipients, gift, draw):
    """Update the agents at the index `recipients`, by the equations as the paper prints them."""
    aspiration, donation, agent_type = (
        agents[name][recipients] for name in ("aspiration", "donation", "type")
    )
    learning_rate, habituation = (
        agents[name][recipients] if name in agents else getattr(parameters, name)
        for name in RATE_NAMES
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        s = np.maximum(np.where(aspiration == 1, 0, (gift - aspiration) / (1 - aspiration)), -1)
    a = aspiration + np.where(s >= 0, 1 - aspiration, aspiration) * learning_rate * s
    # In exact arithmetic only l = 1 reaches an aspiration of 1, which Equation 1 never leaves.
    a = np.where((learning_rate < 1) & (aspiration < 1), np.minimum(a, BELOW_ONE), a)
    d = (1 - habituation) * donation + habituation * gift
    d = np.maximum(0, np.minimum(d, 1 - a))
    if parameters.noise_rule == "multiplicative":
        d = d * (1 + parameters.noise * draw)
    elif parameters.noise_rule == "additive":
        d = d + parameters.noise * draw
    else:
        has_lapsed, redrawn_donation = draw
        d = np.where(has_lapsed, redrawn_donation, d)
    d = np.clip(d, 0, np.where(agent_type == ENVIOUS, 0.5, 1))
    is_fixed = agent_type >= FREE_RIDER
    agents["aspiration"][recipients] = np.where(is_fixed, aspiration, a)
    agents["donation"][recipients] = np.where(is_fixed, donation, d)


def generate_graph(parameters, rng):
    """The adjacency matrix of one replicate."""
    count, degree = parameters.agents, parameters.mean_degree
    edge_count, seed = round(count * degree / 2), int(rng.integers(2**32))
    match parameters.network:
        case "lattice":
            graph = nx.grid_2d_graph(*[math.isqrt(count)] * 2, periodic=True)
        case "erdos_renyi":
            graph = nx.gnm_random_graph(count, edge_count, seed)
        case "watts_strogatz":
            probability = parameters.rewiring_probability
            graph = nx.watts_strogatz_graph(count, int(degree), probability, seed)
        case "barabasi_albert":
            graph = nx.barabasi_albert_graph(count, int(degree) // 2, seed)
        case "groups":
            pairs = np.column_stack(np.triu_indices(count, 1))
            groups = pairs // (count // parameters.group_count)
            is_between = groups[:, 0] != groups[:, 1]
            between_count = (rng.random(edge_count) < parameters.between_group_share).sum()
            graph = nx.empty_graph(count)
            graph.add_edges_from(rng.permutation(pairs[is_between])[:between_count])
            graph.add_edges_from(rng.permutation(pairs[~is_between])[: edge_count - between_count])
    return nx.to_numpy_array(graph, dtype=bool)


def draw_pairs(adjacency, shape, rng):
    """For each game of a step: the replicate, the recipient and the dictator."""
    rows = np.arange(shape[0])
    order = rng.permuted(np.broadcast_to(np.arange(shape[1]), shape), axis=1)
    if adjacency is None:
        count = shape[1] // 2
        return rows.repeat(count), order[:, :count].ravel(), order[:, count : 2 * count].ravel()
    is_unmatched, pairs = np.ones(shape, bool), []
    for visitor in order.T:
        is_candidate = adjacency[rows, visitor] & is_unmatched & is_unmatched[rows, visitor, None]
        partner = (rng.random(shape) * is_candidate).argmax(axis=1)
        row, first, second = np.stack([rows, visitor, partner])[:, is_candidate.any(axis=1)]
        is_unmatched[row, first] = is_unmatched[row, second] = False
        pairs.append([row, first, second])
    row, first, second = np.hstack(pairs)
    is_swapped = rng.random(len(row)) < 0.5
    return row, np.where(is_swapped, second, first), np.where(is_swapped, first, second)


def count_types(parameters):
    shares = [getattr(parameters, name) for name in SHARE_NAMES]
    return [max(round(share * parameters.agents), 1) if share else 0 for share in shares]


def change_types(parameters, agents, rng):
    """Make the number of agents of each type agree with `parameters`."""
    target_counts = dict(
        zip((ENVIOUS, FREE_RIDER, EGALITARIAN), count_types(parameters), strict=True)
    )
    sign = {"random": 0, "highest_degree": -1, "lowest_degree": 1}[parameters.placement]
    names = ("type", "aspiration", "donation", "degree")
    for types, aspirations, donations, degrees in zip(*map(agents.get, names), strict=True):
        learners, new_types = np.flatnonzero(types == LEARNER), []
        for agent_type, count in target_counts.items():
            members = rng.permutation(np.flatnonzero(types == agent_type))
            new_types += [agent_type] * (count - len(members))
            for leaver in members[count:]:
                original = rng.choice(learners)
                types[leaver] = LEARNER
                aspirations[leaver], donations[leaver] = aspirations[original], donations[original]
        priorities = np.where(types == LEARNER, sign * degrees + rng.random(len(types)), np.inf)
        types[np.argsort(priorities)[: len(new_types)]] = rng.permutation(new_types)
    types = agents["type"]
    aspiration, donation = agents["aspiration"], agents["donation"]
    agents["aspiration"] = np.choose(types, [aspiration, aspiration, 1, 0.5])
    agents["donation"] = np.choose(types, [donation, np.minimum(donation, 0.5), 0, 0.5])


def draw_rates(mean, dispersion, shape, rng):
    if dispersion == 1 or mean in (0, 1):
        return (rng.random(shape) < mean).astype(float)
    total = mean * (1 - mean) / (dispersion * mean * (1 - mean)) - 1  # from the Beta's variance
    rates = stats.beta.rvs(mean * total, (1 - mean) * total, size=shape, random_state=rng)
    return np.minimum(rates, BELOW_ONE)


def simulate_agents(model, replicate_count, rng):
    """The agents after `max_steps` steps. An event may not change a rate that is dispersed."""
    parameters, events = SimpleNamespace(**vars(model.parameters)), dict(model.parameters.events)
    shape, adjacency = (replicate_count, parameters.agents), None
    if parameters.network != "well_mixed":
        adjacency = np.stack([generate_graph(parameters, rng) for _ in range(replicate_count)])
    aspiration, uniform = rng.random((2, *shape))
    if parameters.start == "dataset":
        aspiration = uniform = rng.choice(model.start_donations, shape)
    starts = {"complement": 1 - aspiration, "below_bound": uniform * (1 - aspiration)}
    agents = {
        "aspiration": aspiration,
        "donation": starts.get(parameters.start, uniform),
        "type": np.full(shape, LEARNER),
        "degree": np.zeros(shape) if adjacency is None else adjacency.sum(axis=2),
        "game_count": np.zeros(shape),
    }
    for name in RATE_NAMES:
        if dispersion := getattr(parameters, f"{name}_dispersion"):
            agents[name] = draw_rates(getattr(parameters, name), dispersion, shape, rng)
    change_types(parameters, agents, rng)
    for step in range(parameters.max_steps):
        if step in events:
            vars(parameters).update(events[step])
            change_types(parameters, agents, rng)
        rows, recipients, dictators = draw_pairs(adjacency, shape, rng)
        if parameters.noise_rule == "lapse":
            draw = rng.random(len(rows)) < parameters.noise, rng.random(len(rows))
        else:
            draw = rng.standard_normal(len(rows))
        play_games(
            parameters, agents, (rows, recipients), agents["donation"][rows, dictators], draw
        )
        agents["game_count"][rows, recipients] += 1
    return agents
