"""The model of Pereda et al. (2017): how an agent starts, what she gives and how she responds.

All amounts are shares of the endowment, and `model` holds every parameter by name. Edit any
function and run `snakemake` again: the cells are simulated afresh, at full speed. To keep this
file as it is, write a rule file (docs/rules.md). docs/model.md says which parts are reconstructed.
"""

import math

from altruism.parameters import Parameters
from altruism.simulation.rules.declarations import Agent, AgentType, Draws

ENVIOUS_CAP = 0.5
AGENT_TYPES = {
    "learner": AgentType(share_parameter=None),
    "envious": AgentType("envious_share", max_donation=ENVIOUS_CAP),
    # A fixed state is an (aspiration, donation) pair. No function below is called for such agents.
    "free_rider": AgentType("free_rider_share", fixed_state=(1.0, 0.0)),
    "egalitarian": AgentType("egalitarian_share", fixed_state=(0.5, 0.5)),
}
RANDOM_DRAWS = {"noise": "normal", "lapse": "uniform"}  # Seeded, and new in each game.


def compute_stimulus(gift: float, aspiration: float) -> float:
    """Equation 1, held within the paper's range of -1 to 1."""
    if aspiration == 1:
        return 0
    return max((gift - aspiration) / (1 - aspiration), -1)


def update_aspiration(aspiration: float, stimulus: float, learning_rate: float) -> float:
    """Equation 2: a positive stimulus raises the aspiration, and a negative one lowers it."""
    room = 1 - aspiration if stimulus >= 0 else aspiration
    return aspiration + room * learning_rate * stimulus


def update_donation(donation: float, gift: float, habituation: float) -> float:
    """Equation 3, (1 - h) D + h gift, in a form that keeps a consensus exact."""
    return donation + habituation * (gift - donation)


def bound_donation(donation: float, aspiration: float) -> float:
    """Equation 4: a dictator keeps at least what she aspires to."""
    return max(min(donation, 1 - aspiration), 0)


def add_noise(donation: float, draws: Draws, model: Parameters) -> float:
    """Reconstructed: the three forms of noise."""
    if model.noise == 0:
        return donation
    if model.noise_rule == "multiplicative":
        return donation * (1 + model.noise * draws.noise)
    if model.noise_rule == "additive":
        return donation + model.noise * draws.noise
    # A uniform draw below `noise` is uniform on (0, 1) again once divided by it.
    return draws.lapse / model.noise if draws.lapse < model.noise else donation


def clip_donation(donation: float, agent: Agent) -> float:
    """Reconstructed: a donation lies between 0 and 1, or ENVIOUS_CAP for an envious agent."""
    return max(min(donation, agent.max_donation), 0)


# The simulation calls the next three functions.


def initialize_agent(agent: Agent, draws: Draws, model: Parameters) -> tuple[float, float]:
    """The initial aspiration and donation, from uniform draws. The donation is reconstructed."""
    aspiration = draws.aspiration
    if model.start == "complement":
        donation = 1 - aspiration
    elif model.start == "below_bound":
        donation = draws.donation * (1 - aspiration)
    elif model.start == "independent":
        donation = draws.donation
    else:  # "dataset", which is not in the paper.
        aspiration = donation = draws.observed_donation
    return aspiration, clip_donation(donation, agent)


def compute_gift(agent: Agent, draws: Draws, model: Parameters) -> float:
    """What the dictator gives in one game."""
    return agent.donation


def update_recipient(
    agent: Agent, gift: float, draws: Draws, model: Parameters
) -> tuple[float, float]:
    """The recipient's aspiration and donation after one game."""
    stimulus = compute_stimulus(gift, agent.aspiration)
    aspiration = update_aspiration(agent.aspiration, stimulus, agent.learning_rate)
    donation = update_donation(agent.donation, gift, agent.habituation)
    donation = add_noise(bound_donation(donation, aspiration), draws, model)
    return limit_aspiration(aspiration, agent, model), clip_donation(donation, agent)


# The rest is not part of the model. It prevents artefacts of rounding.


def limit_aspiration(aspiration: float, agent: Agent, model: Parameters) -> float:
    """Equation 1 holds an aspiration of 1 for ever, so rounding must not produce one.

    Exact arithmetic reaches 1 only with l = 1 and a gift of 1, which a lapse never draws.
    """
    if agent.learning_rate == 1 and model.noise_rule != "lapse":
        return aspiration
    return min(aspiration, max(agent.aspiration, math.nextafter(1, 0)))


def needs_float64(model: Parameters) -> bool:
    """Whether rounding to float32 would lose the small increments of this cell."""
    rate = min(model.learning_rate or 1, model.habituation or 1)
    noise = 1 if model.noise_rule == "lapse" else model.noise or 1
    return rate < 0.01 or rate * noise < 1e-4
