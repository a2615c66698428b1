"""The agents of a batch of replicates: their types, own rates and initial states."""

from collections.abc import Mapping, Sequence

import numpy as np

from altruism.arrays import Array
from altruism.errors import AltruismError
from altruism.parameters import Parameters
from altruism.simulation.compiler.program import BlockFunction
from altruism.simulation.compiler.verification import apply_function
from altruism.simulation.kernel.population import AgentFields
from altruism.simulation.kernel.rng import draw_uniforms
from altruism.simulation.model import Model
from altruism.simulation.networks import Adjacency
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
        for row, replicate, graph in zip(agents["type"], replicates, graphs, strict=True):
            generator = seed.create_generator(replicate, Stream.PLACEMENT)
            row[:] = LEARNER_TYPE_INDEX
            assign_types(row, counts, parameters.placement, graph, generator)
    for index, name in enumerate(model.dispersed_rates):
        generators = (seed.create_generator(r, Stream.RATES, index) for r in replicates)
        agents[name] = np.stack([draw_rates(parameters, name, g) for g in generators])
    if model.rule.reads_group and parameters.network == "groups":
        groups = np.arange(parameters.agents) // (parameters.agents // parameters.group_count)
        agents["group"] = np.tile(groups.astype(np.float32), (len(replicates), 1))

    uniforms = draw_uniforms(rng_states, 2 * parameters.agents)
    draws = {name: uniforms[:, index::2] for index, name in enumerate(_KERNEL_DRAWS)}
    if other_draws := {name: value for name, value in start.draws.items() if name not in draws}:
        generators = (seed.create_generator(r, Stream.INITIAL_DRAWS) for r in replicates)
        rows = [draw_initial_values(model, other_draws, parameters.agents, g) for g in generators]
        draws |= {name: np.stack([row[name] for row in rows]) for name in other_draws}
    return compute_initial_states(start, agents, draws, step=0) | agents


def assign_types(
    types: Array,
    counts: Sequence[int] | Array,
    placement: str,
    graph: Adjacency | None,
    generator: np.random.Generator,
) -> Array:
    """Give counts[k] learners of one replicate the type k, for each k > 0. Return their indices."""
    candidates = generator.permutation(np.flatnonzero(types == LEARNER_TYPE_INDEX))
    if graph and placement != "random":
        sign = -1 if placement == "highest_degree" else 1
        candidates = candidates[np.argsort(sign * graph.degrees[candidates], kind="stable")]
    new_types = np.repeat(np.arange(1, len(counts)), counts[1:])
    chosen = candidates[: len(new_types)]
    types[chosen] = generator.permutation(new_types)
    return chosen


def draw_rates(parameters: Parameters, name: str, generator: np.random.Generator) -> Array:
    """Each agent's own rate, from the Beta distribution with mean m and variance ρ m (1 - m)."""
    mean, dispersion = getattr(parameters, name), getattr(parameters, f"{name}_dispersion")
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
