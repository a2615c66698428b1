"""Own types and extra state, each declared in an order that is not alphabetical."""

import altruism
from altruism.simulation import rule as paper


class Parameters(altruism.Parameters):
    saint_share: float = 0.05
    miser_share: float = 0.2


AGENT_TYPES = {
    "saint": paper.AgentType("saint_share", fixed_state=(0.1, 0.7)),
    "miser": paper.AgentType("miser_share", max_donation=0.3),
}
AGENT_STATE = {"memory": 0.4, "gift_count": 0.0}


def update_recipient(agent, gift, draws, model):
    memory = (agent.memory + gift) / 2
    received = memory if agent.type == "miser" else gift
    aspiration, donation = paper.update_recipient(agent, received, draws, model)
    return aspiration, donation, memory, agent.gift_count + (model.step % 3 > 0)
