"""A rule in which nobody learns. A recipient stores her dictator's aspiration and her own draw."""

AGENT_STATE = {"dictator": 0.0, "draw": 0.0}


def compute_gift(agent, draws, model):
    return agent.aspiration


def update_recipient(agent, gift, draws, model):
    draw = 0
    if model.noise > 0:
        draw = draws.lapse if model.noise_rule == "lapse" else draws.noise
    return agent.aspiration, agent.donation, gift, draw
