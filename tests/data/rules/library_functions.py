"""`exp`, `log` and powers of the state, on one branch and on both."""

import math

from altruism.simulation import rule as paper


def update_recipient(agent, gift, draws, model):
    aspiration, donation = paper.update_recipient(agent, gift, draws, model)
    if gift > aspiration:
        donation = math.log(1 + donation) ** 0.88
    return 1 / (1 + math.exp(2 - 4 * aspiration**2)), donation
