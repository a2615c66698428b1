"""Estimates of the CPU time and memory of a partition, for time requests and previews.

The coefficients are rounded measurements on an AVX2 core that is shared with another thread.
"""

import math
import platform
from collections.abc import Callable

lazy import llvmlite.binding as llvm

from altruism.errors import AltruismError
from altruism.simulation.compiler.program import build_program
from altruism.simulation.model import Model
from altruism.store.cells import ROW_GROUP_BYTES, Partition, estimate_record_bytes

_SECONDS_PER_FILE, _SECONDS_PER_REPLICATE = 4e-3, 5e-5
_BYTES_PER_ROW_GROUP = 10 * ROW_GROUP_BYTES
_CACHED_AGENT_COUNT = 100_000  # Beyond about this many agents, a step waits for memory.
_VECTORIZED_CALL_NANOSECONDS = frozendict(square=2, exp=4, log=4, pow=5)
_rule_nanoseconds: dict[tuple[object, ...], float] = {}


def estimate_cpu_seconds(partition: Partition) -> float:
    """The time if every replicate stops at its first window, as most do."""
    overhead = _SECONDS_PER_FILE + _SECONDS_PER_REPLICATE * len(partition.replicates)
    model = partition.cell.model
    overhead += len(partition.replicates) * _estimate_update_seconds(model)
    return overhead + partition.game_count * _estimate_seconds_per_game(model)


def estimate_memory_bytes(partition: Partition) -> int:
    """The memory of one thread that simulates or writes replicates of `partition`."""
    return max(_estimate_replicate_bytes(partition.cell.model), _BYTES_PER_ROW_GROUP)


def format_duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(seconds, 1):.0f} s"


def _estimate_seconds_per_game(model: Model) -> float:
    """CPU seconds for each of the `agents // 2` games of each step, up to the first window."""
    agent_count = model.parameters.agents
    if model.has_network:
        matching_nanoseconds = 16 + 3 * math.sqrt(min(model.edge_count / agent_count, 100))
    else:
        matching_nanoseconds = 1 + 0.5 * model.extra_field_count
    memory_factor = 1 + min(2 * math.log10(1 + agent_count / _CACHED_AGENT_COUNT), 4) ** 2
    padding_factor = 1 + 30 / agent_count
    nanoseconds = matching_nanoseconds * memory_factor + _estimate_rule_nanoseconds(model)
    return 1e-9 * nanoseconds * padding_factor * _estimate_played_share(model)


def _estimate_update_seconds(model: Model) -> float:
    """The population updates of one run, if the function is a few lines of vectorized NumPy."""
    if not model.rule.population_function:
        return 0
    parameters = model.parameters
    call_count = parameters.min_step_count // parameters.population_update_interval
    rewiring_microseconds = (150 + 0.15 * model.edge_count) * model.can_rewire
    return 1e-6 * call_count * (30 + 0.03 * parameters.agents + rewiring_microseconds)


def _estimate_rule_nanoseconds(model: Model) -> float:
    """From the operations of the traced game, which depend on choices and on which values are 0."""
    if model.rule.is_paper_rule and not model.parameters.changes_responses:
        return 1.5
    parameters = model.parameters.apply_events()[-1][1]
    key = (model.rule, *(v if isinstance(v, str) else bool(v) for v in vars(parameters).values()))
    if key not in _rule_nanoseconds:
        try:
            game = build_program(model.rule, parameters).game
        except AltruismError:  # The simulation will report this error at once.
            return 0
        calls = [node.argument for node in game.nodes if node.operation == "libm"]
        call_nanoseconds = sum(_VECTORIZED_CALL_NANOSECONDS.get(str(name), 15) for name in calls)
        _rule_nanoseconds[key] = 0.03 * len(game.nodes) + 0.5 * len(game.draws) + call_nanoseconds
    return _rule_nanoseconds[key]


def _estimate_played_share(model: Model) -> float:
    """Without noise, the paper's learners usually freeze early if neither rate is low."""
    parameters = model.parameters
    can_freeze = model.rule.is_paper_rule and not (
        parameters.noise
        or parameters.changes_responses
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
    return min(played_steps / parameters.min_step_count, 1)


def _estimate_replicate_bytes(model: Model) -> int:
    """The peak memory that the simulation of one replicate needs."""
    agent_bytes = 50 + 25 * (model.extra_field_count + model.has_network)
    edge_bytes = 150 if model.parameters.network == "groups" else 60
    state_bytes = agent_bytes * model.parameters.agents + edge_bytes * model.edge_count
    return state_bytes + estimate_record_bytes(model)


def warn_if_fma_is_missing(warn: Callable[[str], object]) -> None:
    """Without FMA instructions, each multiply-add of a normal draw is emulated in software."""
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    if is_x86 and not llvm.get_host_cpu_features().get("fma", False):
        warn(
            "This processor has no FMA instructions, so simulation with noise is many times "
            "slower than estimated. In a virtual machine, enable the host's CPU features."
        )
