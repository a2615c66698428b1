"""The ultimatum game: a recipient rejects a gift below her aspiration, and both then get nothing.

This is not in the paper. The proposer offers less after an acceptance, and more after a rejection.
"""

from pydantic import Field

import altruism
from altruism.simulation import rule as paper


class Parameters(altruism.Parameters):
    adjustment: float = Field(0.05, ge=0, le=1, description="How far a proposer moves her offer")


AGENT_STATE = {"payoff": 0.0}  # The sum of her earnings.


# Both players see the states from before the game, so they agree on the outcome.
def is_accepted(gift, recipient):
    return gift >= recipient.aspiration


def update_recipient(agent, gift, draws, model):
    aspiration, donation = paper.update_recipient(agent, gift, draws, model)
    return aspiration, donation, agent.payoff + (gift if is_accepted(gift, agent) else 0)


# In the paper's rule the dictator does not change. `agent.partner` is the other player.
def update_dictator(agent, gift, draws, model):
    if is_accepted(gift, agent.partner):
        return agent.aspiration, agent.donation * (1 - model.adjustment), agent.payoff + 1 - gift
    return agent.aspiration, agent.donation + model.adjustment * (1 - agent.donation), agent.payoff
