"""What an event of the schedule does to the agents of one replicate. Not from the paper."""

import numpy as np

from altruism.arrays import Array
from altruism.parameters import Parameters
from altruism.simulation.agents import (
    LEARNER_TYPE_INDEX,
    assign_types,
    compute_initial_states,
    draw_initial_values,
    draw_rates,
)
from altruism.simulation.compiler.program import build_program, build_programs
from altruism.simulation.kernel.population import AgentFields
from altruism.simulation.model import Model
from altruism.simulation.networks import Adjacency


def apply_event(
    model: Model,
    previous: Parameters,
    current: Parameters,
    step: int,
    agents: AgentFields,
    graph: Adjacency | None,
    generator: np.random.Generator,
) -> None:
    """Change `agents`, whose arrays are one-dimensional, from `previous` to `current`."""
    for name in model.dispersed_rates:
        if getattr(current, name) != getattr(previous, name):
            _redraw_rates(agents[name], draw_rates(current, name, generator), generator)

    types = agents["type"]
    count_changes = np.subtract(*map(model.rule.count_agent_types, (current, previous)))
    learners = np.flatnonzero(types == LEARNER_TYPE_INDEX)
    for type_index, change in enumerate(count_changes):
        if type_index != LEARNER_TYPE_INDEX and change < 0:
            members = np.flatnonzero(types == type_index)
            leavers = generator.choice(members, -change, replace=False)
            types[leavers] = LEARNER_TYPE_INDEX
            # They cannot keep their state: Equation 1 would hold a free-rider's aspiration at 1.
            if len(learners):
                originals = generator.choice(learners, len(leavers))
                states = {name: agents[name][originals] for name in _list_state_fields(model)}
            else:
                states = _create_learner_states(model, current, step, agents, leavers, generator)
            for name, values in states.items():
                agents[name][leavers] = values

    joiners = assign_types(types, count_changes.clip(min=0), current.placement, graph, generator)
    for type_index, agent_type in enumerate(model.rule.agent_types.values()):
        members = joiners[types[joiners] == type_index]
        if agent_type.fixed_state:
            agents["aspiration"][members], agents["donation"][members] = agent_type.fixed_state
        else:
            donations = agents["donation"][members]
            agents["donation"][members] = np.minimum(donations, agent_type.max_donation)


def _list_state_fields(model: Model) -> tuple[str, ...]:
    return ("aspiration", "donation", *model.rule.state_fields)


def _redraw_rates(rates: Array, new_rates: Array, generator: np.random.Generator) -> None:
    """Each agent keeps her rank, so the fastest learner remains the fastest. Ties are random."""
    rates[np.lexsort((generator.random(len(rates)), rates))] = np.sort(new_rates)


def _create_learner_states(
    model: Model,
    parameters: Parameters,
    step: int,
    agents: AgentFields,
    indices: Array,
    generator: np.random.Generator,
) -> AgentFields:
    rule, rates = model.rule, model.dispersed_rates
    precision = build_programs(rule, model.parameters, rates)[0].specialization.precision
    start = build_program(rule, parameters, precision, [LEARNER_TYPE_INDEX], rates).start
    draws = draw_initial_values(model, start.draws, len(indices), generator)
    learners = {name: values[indices] for name, values in agents.items()}
    return compute_initial_states(start, learners, draws, step)
