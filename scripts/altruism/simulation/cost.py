"""Estimates of a cell's CPU time and memory, for time requests and previews.

The coefficients are rounded measurements on an AVX2 core that is shared with another thread.
"""

import math

from altruism.errors import AltruismError
from altruism.simulation.compiler.program import build_program
from altruism.simulation.model import Model
from altruism.simulation.trajectories import list_trajectory_steps

_CACHED_AGENT_COUNT = 100_000  # Beyond about this many agents, a step waits for memory.
_rule_nanoseconds: dict[tuple[object, ...], float] = {}


def estimate_seconds_per_game(model: Model) -> float:
    """CPU seconds for each of the `agents // 2` games of each step, up to the first window."""
    agent_count = model.parameters.agents
    if model.has_network:
        matching_nanoseconds = 16 + 3 * math.sqrt(min(model.edge_count / agent_count, 100))
    else:
        matching_nanoseconds = 1 + 0.5 * _count_extra_fields(model)
    memory_factor = 1 + min(2 * math.log10(1 + agent_count / _CACHED_AGENT_COUNT), 4) ** 2
    padding_factor = 1 + 30 / agent_count
    nanoseconds = matching_nanoseconds * memory_factor + _estimate_rule_nanoseconds(model)
    return 1e-9 * nanoseconds * padding_factor * _estimate_played_share(model)


def _estimate_rule_nanoseconds(model: Model) -> float:
    """From the operations of the traced game, which depend on choices and on which values are 0."""
    if model.rule.is_paper_rule:
        return 1.5
    parameters = model.parameters.apply_events()[-1][1]
    key = (model.rule, *(v if isinstance(v, str) else bool(v) for v in vars(parameters).values()))
    if key not in _rule_nanoseconds:
        try:
            game = build_program(model.rule, parameters).game
        except AltruismError:  # The simulation will report this error at once.
            return 0
        library_call_count = sum(node.operation == "libm" for node in game.nodes)
        _rule_nanoseconds[key] = (
            0.03 * len(game.nodes) + 0.5 * len(game.draws) + 15 * library_call_count
        )
    return _rule_nanoseconds[key]


def _estimate_played_share(model: Model) -> float:
    """Without noise, the paper's learners usually freeze early if neither rate is low."""
    parameters = model.parameters
    can_freeze = model.rule.is_paper_rule and not (
        parameters.noise
        or parameters.schedule
        or parameters.free_rider_share
        or parameters.egalitarian_share
        or model.has_network
        or model.dispersed_rates
    )
    if not can_freeze or parameters.habituation < 0.4 or parameters.learning_rate < 0.1:
        return 1
    # As h approaches 1, consensus arises by copying, which takes a multiple of N steps.
    played_steps = 500 + 4 * parameters.agents * parameters.habituation**4
    return min(played_steps / (parameters.transient + parameters.window), 1)


def estimate_replicate_bytes(model: Model) -> int:
    """The peak memory that the simulation of one replicate needs."""
    agent_bytes = 50 + 25 * (_count_extra_fields(model) + model.has_network)
    edge_bytes = 150 if model.parameters.network == "groups" else 60
    state_bytes = agent_bytes * model.parameters.agents + edge_bytes * model.edge_count
    return state_bytes + estimate_record_bytes(model)


def estimate_record_bytes(model: Model) -> int:
    """The size of one replicate's records in memory, at most."""
    parameters = model.parameters
    agent_bytes = 9 + 4 * (_count_extra_fields(model) + 2 * model.has_network)
    point_bytes = 20 + 12 * parameters.tracked_agent_count
    return agent_bytes * parameters.agents + point_bytes * len(list_trajectory_steps(parameters))


def _count_extra_fields(model: Model) -> int:
    return len(model.dispersed_rates) + len(model.rule.state_fields)
