"""A rule whose time goes into the C library: a power of the stimulus, on two branches."""

from altruism.parameters import Parameters
from altruism.simulation import rule as paper
from altruism.simulation.rules.declarations import Agent, Draws


def update_recipient(
    agent: Agent, gift: float, draws: Draws, model: Parameters
) -> tuple[float, float]:
    stimulus = paper.compute_stimulus(gift, agent.aspiration)
    stimulus = stimulus**0.88 if stimulus >= 0 else -((-stimulus) ** 0.88)
    aspiration = paper.update_aspiration(agent.aspiration, stimulus, agent.learning_rate)
    donation = paper.update_donation(agent.donation, gift, agent.habituation)
    donation = paper.add_noise(paper.bound_donation(donation, aspiration), draws, model)
    return paper.limit_aspiration(aspiration, agent, model), paper.clip_donation(donation, agent)
