"""Loss aversion: a gift below the aspiration weighs more than a gift as far above it."""

from pydantic import Field

import altruism
from altruism.simulation import rule as paper


class Parameters(altruism.Parameters):
    loss_aversion: float = Field(
        2.0, ge=0, description="The weight of a negative stimulus. 1 gives the paper's rule"
    )


# The paper's update_recipient, with two more lines. `paper` supplies the equations.
def update_recipient(agent, gift, draws, model):
    stimulus = paper.compute_stimulus(gift, agent.aspiration)
    if stimulus < 0:
        stimulus = max(model.loss_aversion * stimulus, -1)  # Equation 2 needs at least -1.
    aspiration = paper.update_aspiration(agent.aspiration, stimulus, agent.learning_rate)
    donation = paper.update_donation(agent.donation, gift, agent.habituation)
    donation = paper.add_noise(paper.bound_donation(donation, aspiration), draws, model)
    return paper.limit_aspiration(aspiration, agent, model), paper.clip_donation(donation, agent)
