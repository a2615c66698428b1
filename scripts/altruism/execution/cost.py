"""Estimates of the CPU time and memory that a partition needs."""

from altruism.simulation.cost import estimate_replicate_bytes, estimate_seconds_per_game
from altruism.store.cells import ROW_GROUP_BYTES, Partition

_SECONDS_PER_FILE, _SECONDS_PER_REPLICATE = 4e-3, 5e-5
_BYTES_PER_ROW_GROUP = 10 * ROW_GROUP_BYTES


def estimate_cpu_seconds(partition: Partition) -> float:
    """The time if every replicate stops at its first window, as most do."""
    overhead = _SECONDS_PER_FILE + _SECONDS_PER_REPLICATE * len(partition.replicates)
    return overhead + partition.game_count * estimate_seconds_per_game(partition.cell.model)


def estimate_memory_bytes(partition: Partition) -> int:
    """The memory of one thread that simulates or writes replicates of `partition`."""
    return max(estimate_replicate_bytes(partition.cell.model), _BYTES_PER_ROW_GROUP)


def format_duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(seconds, 1):.0f} s"
