"""Both players change, and the graph becomes empty, a star and a path in turn."""

import numpy as np

from altruism.simulation import rule as paper

AGENT_STATE = {"payoff": 0.0}


def update_recipient(agent, gift, draws, model):
    return paper.update_recipient(agent, gift, draws, model)


def update_dictator(agent, gift, draws, model):
    return agent.aspiration, agent.donation, agent.payoff + 1 - gift


def update_population(population, rng, model):
    if population.edges is not None and model.step >= 3:
        nodes = np.arange(1, model.agents)
        graphs = [], np.column_stack([0 * nodes, nodes]), np.column_stack([nodes - 1, nodes])
        population.edges = graphs[model.step % 3]
