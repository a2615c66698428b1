"""A message about peers: agents are told what others give, and move their donation towards it."""

from pydantic import Field

import altruism
from altruism.simulation import rule as paper


class Parameters(altruism.Parameters):
    conformity: float = Field(0.1, ge=0, le=1, description="The weight of the message")


AGENT_STATE = {"message": 0.5}  # This value holds until the first update.


# Plain NumPy, called every `population_update_interval` steps. It sees all agents at once.
def update_population(population, rng, model):
    population.state["message"][:] = population.donations.mean()


# The compiled game sees one agent, who carries the latest message with her.
def update_recipient(agent, gift, draws, model):
    aspiration, donation = paper.update_recipient(agent, gift, draws, model)
    donation += model.conformity * (agent.message - donation)
    return aspiration, paper.clip_donation(donation, agent)
