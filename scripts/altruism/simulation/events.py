"""What an event of the schedule does to the agents of a batch. Not from the paper.

An agent's *flat index* is her index in a (replicates, agents) array that has been flattened.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from altruism.arrays import Array
from altruism.parameters import Parameters
from altruism.simulation.agents import (
    LEARNER_TYPE_INDEX,
    assign_types,
    compute_initial_states,
    draw_initial_values,
    draw_rates,
    enforce_types,
    list_members,
)
from altruism.simulation.compiler.program import RuleProgram
from altruism.simulation.kernel.population import AgentFields
from altruism.simulation.model import Model
from altruism.simulation.networks import Adjacency

type Generators = Sequence[np.random.Generator]  # one for each replicate


def apply_event(
    model: Model,
    previous: Parameters,
    program: RuleProgram,
    step: int,
    agents: AgentFields,
    graphs: Sequence[Adjacency],
    generators: Generators,
) -> None:
    """Change `agents` from the `previous` parameters to those of `program`."""
    current = program.specialization.parameters
    for name in model.own_rates:
        if getattr(current, name) != getattr(previous, name):
            for rates, generator in zip(agents[name], generators, strict=True):
                _redraw_rates(rates, draw_rates(current, name, generator), generator)

    types, counts = agents["type"], model.rule.count_agent_types(current)
    # `update_population` may have changed the number of members, so they are counted.
    count_changes = np.zeros((len(types), len(counts)), int)
    for type_index, agent_type in enumerate(model.rule.agent_types.values()):
        share = agent_type.share_parameter
        if share and getattr(current, share) != getattr(previous, share):
            count_changes[:, type_index] = counts[type_index] - (types == type_index).sum(axis=1)

    learners = list_members(types, LEARNER_TYPE_INDEX)
    for type_index in np.flatnonzero((count_changes < 0).any(axis=0)).tolist():
        leaver_counts = np.maximum(-count_changes[:, type_index], 0).tolist()
        rows = zip(list_members(types, type_index), leaver_counts, generators, strict=True)
        leavers = [members[g.choice(len(members), k, replace=False)] for members, k, g in rows]
        _convert_to_learners(model, program, step, agents, leavers, learners, generators)
    if (count_changes > 0).any():
        old_types = types.copy()
        assign_types(types, count_changes.clip(min=0), current.placement, graphs, generators)
        enforce_types(agents, program, is_selected=types != old_types)


def _redraw_rates(rates: Array, new_rates: Array, generator: np.random.Generator) -> None:
    """Each agent keeps her rank, so the fastest learner remains the fastest. Ties are random."""
    rates[np.lexsort((generator.random(len(rates)), rates))] = np.sort(new_rates)


def _convert_to_learners(
    model: Model,
    program: RuleProgram,
    step: int,
    agents: AgentFields,
    leavers: Sequence[Array],
    learners: Sequence[Array],
    generators: Generators,
) -> None:
    """Each leaver copies a learner of her replicate, or starts afresh if there is none.

    She cannot keep her state: Equation 1 would hold a former free-rider's aspiration at 1.
    `leavers` and `learners` have the flat indices of each replicate.
    """
    agents["type"].put(np.concatenate(leavers), LEARNER_TYPE_INDEX)
    originals = []
    for indices, candidates, generator in zip(leavers, learners, generators, strict=True):
        if len(candidates):
            originals.append(candidates[generator.integers(len(candidates), size=len(indices))])
        else:
            originals.append(indices)
            _initialize_learners(model, program, step, agents, indices, generator)
    targets, sources = np.concatenate(leavers), np.concatenate(originals)
    for name in ("aspiration", "donation", *model.rule.state_fields):
        agents[name].put(targets, agents[name].take(sources))


def _initialize_learners(
    model: Model,
    program: RuleProgram,
    step: int,
    agents: AgentFields,
    indices: Array,
    generator: np.random.Generator,
) -> None:
    specialization = replace(program.specialization, type_indices=(LEARNER_TYPE_INDEX,))
    start = RuleProgram(specialization).start
    draws = draw_initial_values(model, start.draws, len(indices), generator)
    learners = {name: values.take(indices) for name, values in agents.items()}
    for name, values in compute_initial_states(start, learners, draws, step).items():
        agents[name].put(indices, values)
