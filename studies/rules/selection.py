"""Selection by payoff: now and then, an agent copies another who has earned more."""

import numpy as np
from pydantic import Field

import altruism
from altruism.simulation import rule as paper


class Parameters(altruism.Parameters):
    selfish_share: float = Field(0.05, ge=0, le=1, description="Agents who start by giving nothing")
    revision_rate: float = Field(0.1, ge=0, le=1, description="The chance to compare payoffs")


# A free-rider's state is fixed, so her payoff would be too. This type earns, and gives nothing.
AGENT_TYPES = {"selfish": paper.AgentType("selfish_share", max_donation=0)}
AGENT_STATE = {"payoff": 0.0}


def update_recipient(agent, gift, draws, model):
    aspiration, donation = paper.update_recipient(agent, gift, draws, model)
    return aspiration, donation, agent.payoff + gift


def update_dictator(agent, gift, draws, model):
    return agent.aspiration, agent.donation, agent.payoff + 1 - gift


# Plain NumPy. A generation lasts `population_update_interval` steps.
def update_population(population, rng, model):
    payoffs = population.state["payoff"]
    others = rng.integers(model.agents, size=model.agents)
    is_copying = (rng.random(model.agents) < model.revision_rate) & (payoffs[others] > payoffs)
    originals = np.where(is_copying, others, np.arange(model.agents))
    population.types = population.types[originals]
    population.aspirations = population.aspirations[originals]
    population.donations = population.donations[originals]
    payoffs[:] = 0
