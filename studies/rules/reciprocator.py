"""A new type of agent, the reciprocator, who gives the average of the gifts that she remembers."""

from pydantic import Field

import altruism
from altruism.simulation import rule as paper


class Parameters(altruism.Parameters):
    reciprocator_share: float = Field(0.1, ge=0, le=1, description="The share of reciprocators")
    memory_decay: float = Field(0.1, ge=0, le=1, description="The weight of the latest gift")


# The type is added to the paper's types. Its share parameter sets the number of its members.
AGENT_TYPES = {"reciprocator": paper.AgentType("reciprocator_share")}

# Each agent gets the attribute `memory`, with this initial value.
AGENT_STATE = {"memory": 0.5}


# Extra state is returned after the aspiration and the donation.
def update_recipient(agent, gift, draws, model):
    aspiration, donation = paper.update_recipient(agent, gift, draws, model)
    memory = agent.memory + model.memory_decay * (gift - agent.memory)
    if agent.type == "reciprocator":
        donation = memory  # She ignores Equations 3 and 4, and the noise.
    return aspiration, donation, memory
