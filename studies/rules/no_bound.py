"""The paper's rule without Equation 4, so that a donation only follows the gifts received."""

from altruism.simulation import rule as paper


def update_recipient(agent, gift, draws, model):
    stimulus = paper.compute_stimulus(gift, agent.aspiration)
    aspiration = paper.update_aspiration(agent.aspiration, stimulus, agent.learning_rate)
    donation = paper.update_donation(agent.donation, gift, agent.habituation)
    donation = paper.clip_donation(paper.add_noise(donation, draws, model), agent)
    return paper.limit_aspiration(aspiration, agent, model), donation
