"""The agents of a batch of replicates: their types, own rates and initial states."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from altruism.arrays import Array
from altruism.errors import AltruismError
from altruism.parameters import Parameters
from altruism.simulation.compiler.program import BlockFunction, RuleProgram
from altruism.simulation.compiler.verification import apply_function
from altruism.simulation.kernel.population import AgentFields
from altruism.simulation.kernel.rng import draw_values
from altruism.simulation.model import Model
from altruism.simulation.networks import Adjacency, list_groups
from altruism.simulation.seeds import CellSeed, Stream

LEARNER_TYPE_INDEX = 0
_NEGLIGIBLE_RATE = 1e-12  # An own rate below this becomes 0, since subnormal products are slow.
# A Beta variate is below 1, and must not be rounded to it: only l = 1 can lock an aspiration at 1.
_MAX_BETA_RATE = 1 - 2.0**-24
# The kernel's generators make these two initial draws, as the released values require.
_KERNEL_DRAWS = ("draws.aspiration", "draws.donation")


def create_agents(
    model: Model,
    start: BlockFunction,
    seed: CellSeed,
    replicates: range,
    graphs: Sequence[Adjacency],
    rng_states: Array,
) -> AgentFields:
    """The agents at step 0. `graphs` is empty for a well-mixed population."""
    parameters = model.parameters
    counts = model.rule.count_agent_types(parameters)
    types = np.repeat(np.arange(len(counts), dtype=np.uint8), counts)
    agents = {"type": np.tile(types, (len(replicates), 1))}
    if graphs and counts[LEARNER_TYPE_INDEX] < parameters.agents:
        agents["type"][:] = LEARNER_TYPE_INDEX
        generators = seed.create_generators(replicates, Stream.PLACEMENT)
        all_counts = np.tile([0, *counts[1:]], (len(replicates), 1))
        assign_types(agents["type"], all_counts, parameters.placement, graphs, generators)
    for name in model.own_rates:
        agents[name] = np.full(agents["type"].shape, getattr(parameters, name))
    for index, name in enumerate(model.dispersed_rates):
        generators = seed.create_generators(replicates, Stream.RATES, index)
        agents[name] = np.stack([draw_rates(parameters, name, g) for g in generators])
    if model.rule.reads_group and parameters.network == "groups":
        agents["group"] = np.tile(list_groups(parameters).astype(np.float32), (len(replicates), 1))

    uniforms = draw_values(rng_states, 2 * parameters.agents, "uniform")[:, : 2 * parameters.agents]
    draws = {name: uniforms[:, index::2] for index, name in enumerate(_KERNEL_DRAWS)}
    if other_draws := {name: value for name, value in start.draws.items() if name not in draws}:
        generators = seed.create_generators(replicates, Stream.INITIAL_DRAWS)
        rows = [draw_initial_values(model, other_draws, parameters.agents, g) for g in generators]
        draws |= {name: np.stack([row[name] for row in rows]) for name in other_draws}
    return compute_initial_states(start, agents, draws, step=0) | agents


def list_members(types: Array, type_index: int) -> list[Array]:
    """For each replicate, the indices of the type's members into the flattened `types`."""
    indices = np.flatnonzero(types == type_index)
    bounds = np.searchsorted(indices, range(0, types.size + 1, types.shape[1])).tolist()
    return [indices[start:stop] for start, stop in itertools.pairwise(bounds)]


def assign_types(
    types: Array,
    counts: Array,
    placement: str,
    graphs: Sequence[Adjacency],
    generators: Iterable[np.random.Generator],
) -> None:
    """Give counts[r, k] learners of replicate r the type k, while there are learners."""
    type_indices = np.arange(counts.shape[1])
    learners = list_members(types, LEARNER_TYPE_INDEX)
    for row, (candidates, generator) in enumerate(zip(learners, generators, strict=True)):
        generator.shuffle(candidates)
        if graphs and placement != "random":
            sign = -1 if placement == "highest_degree" else 1
            degrees = graphs[row].degrees[candidates % types.shape[1]]
            candidates = candidates[np.argsort(sign * degrees, kind="stable")]
        new_types = type_indices.repeat(counts[row])
        generator.shuffle(new_types)
        types.put(candidates[: len(new_types)], new_types)


def enforce_types(
    agents: AgentFields, program: RuleProgram, is_selected: Array | bool = True
) -> None:
    """Give the selected agents their type's fixed state, or hold them to its `max_donation`."""
    agent_types = list(program.specialization.rule.agent_types.values())
    for type_index in program.specialization.type_indices:
        _, fixed_state, max_donation = agent_types[type_index]
        if fixed_state or max_donation < 1:
            members = np.flatnonzero((agents["type"] == type_index) & is_selected)
            if fixed_state:
                agents["aspiration"].put(members, fixed_state[0])
                agents["donation"].put(members, fixed_state[1])
            else:
                agents["donation"].put(
                    members, agents["donation"].take(members).clip(max=max_donation)
                )


def draw_rates(parameters: Parameters, name: str, generator: np.random.Generator) -> Array:
    """Each agent's own rate, from the Beta distribution with mean m and variance ρ m (1 - m)."""
    mean, dispersion = getattr(parameters, name), getattr(parameters, f"{name}_dispersion")
    if not dispersion:
        return np.full(parameters.agents, mean)
    concentration = 1 / max(dispersion, 1e-30) - 1
    alpha, beta = mean * concentration, (1 - mean) * concentration
    if min(alpha, beta) == 0:  # The limit of the Beta distribution has only the values 0 and 1.
        return np.array(generator.random(parameters.agents) < mean, np.float64)
    rates: Array = generator.beta(alpha, beta, parameters.agents)
    rates[rates < _NEGLIGIBLE_RATE] = 0
    return rates.clip(max=_MAX_BETA_RATE)


def draw_initial_values(
    model: Model, distributions: Mapping[str, str], count: int, generator: np.random.Generator
) -> dict[str, Array]:
    """`count` values of each named draw."""
    draws: dict[str, Array] = {}
    for name, distribution in distributions.items():
        if distribution == "normal":
            draws[name] = generator.standard_normal(count)
        elif distribution == "uniform":  # On (0, 1), in float32 too.
            draws[name] = generator.integers(1, 2**24, count) / 2**24
        elif model.start_donations is not None and len(model.start_donations):
            weights = model.start_weights
            probabilities = None if weights is None else weights / weights.sum()
            draws[name] = generator.choice(model.start_donations, count, p=probabilities)
        else:
            raise AltruismError(
                "The initial state needs a dataset's donations. Set `start: dataset`, and set "
                "start_dataset to the name of a dataset."
            )
    return draws


def compute_initial_states(
    start: BlockFunction, agents: AgentFields, draws: Mapping[str, Array], step: int
) -> AgentFields:
    """Apply the rule's `initialize_agent` to agents with the given types, rates and draws."""
    inputs = {f"agent.{name}": values for name, values in agents.items()} | dict(draws)
    return apply_function(start, inputs, agents["type"].shape, step)
