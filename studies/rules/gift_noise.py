"""Noise on the gift: a dictator's gift varies around her donation, which stays as it is.

The paper's rule, as reconstructed here, adds noise to the stored donation instead. The output
tables show stored donations, and so do not include this noise.
"""

from typing import Literal

from pydantic import Field

import altruism
from altruism.simulation import rule as paper


# Each field becomes a parameter that a config can set, sweep or fit.
class Parameters(altruism.Parameters):
    gift_noise: float = Field(0.1, ge=0, le=1, description="The size of the noise on the gift")
    gift_noise_rule: Literal["multiplicative", "additive"] = "multiplicative"


RANDOM_DRAWS = {"gift_shock": "normal"}  # Seeded, and new in each game.


# This replaces the paper's compute_gift. All else stays as it is in the paper's rule.
def compute_gift(agent, draws, model):
    scale = agent.donation if model.gift_noise_rule == "multiplicative" else 1
    gift = agent.donation + scale * model.gift_noise * draws.gift_shock
    return paper.clip_donation(gift, agent)  # A gift outside 0 to 1 would be an error.
