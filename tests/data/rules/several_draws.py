"""Draws in the start and in the game, declared in an order that is not alphabetical."""

from altruism.simulation import rule as paper

RANDOM_DRAWS = {"shock": "normal", "coin": "uniform", "aspiration_shock": "normal"}


def initialize_agent(agent, draws, model):
    return draws.coin * draws.aspiration, min(abs(draws.shock) * draws.donation, 1)


def compute_gift(agent, draws, model):
    return paper.clip_donation(agent.donation + 0.1 * draws.shock, agent) * (draws.coin > 0.1)


def update_recipient(agent, gift, draws, model):
    aspiration, donation = paper.update_recipient(agent, gift, draws, model)
    return min(max(aspiration + 0.05 * draws.aspiration_shock, 0), 1), donation
