"""The types that a rule declares and receives."""

from typing import NamedTuple, Protocol

CORE_FIELDS = ("aspiration", "donation")
RATE_FIELDS = ("learning_rate", "habituation")
AGENT_ATTRIBUTES = (*CORE_FIELDS, *RATE_FIELDS, "type", "max_donation")
# Only `initialize_agent` can read these draws. The values are their distributions.
INITIAL_DRAWS = {"aspiration": "uniform", "donation": "uniform", "observed_donation": "dataset"}


class AgentType(NamedTuple):
    """An entry of AGENT_TYPES."""

    share_parameter: str | None  # None for the learners, who are all the remaining agents.
    fixed_state: tuple[float, float] | None = None  # (aspiration, donation), never updated
    max_donation: float = 1.0


class Agent(Protocol):
    """One agent, read-only. She also has an attribute for each key of AGENT_STATE."""

    aspiration: float
    donation: float
    learning_rate: float
    habituation: float
    type: str
    max_donation: float
    group: int
    partner: Agent  # the other player of a game

    def __getattr__(self, name: str) -> float: ...


class Draws(Protocol):
    """The random numbers of one game, with an attribute for each key of RANDOM_DRAWS."""

    def __getattr__(self, name: str) -> float: ...
