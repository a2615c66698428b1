"""`simulate_sessions` beside a NumPy program that writes the same games, and `estimate_power`."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from baselines import numpy_sessions
from commands import Row

import altruism

_DESIGN: dict[str, Any] = {"agents": 16, "rounds": 15, "token_count": 10, "response_noise": 0.05}
_DESIGN |= {"learning_rate": 0.41, "habituation": 0.57, "noise": 0.07}
_SESSION_COUNT = 20_000


def _measure_seconds(*functions: Callable[[], object]) -> list[float]:
    """The median wall time of each function. They take turns, and the first turn compiles."""

    def time_call(function: Callable[[], object]) -> float:
        start_time = time.perf_counter()
        function()
        return time.perf_counter() - start_time

    turns = [[*map(time_call, functions)] for _ in range(8)]
    return [*map(median, zip(*turns[1:], strict=True))]


def iter_rows(_: Path) -> Iterator[Row]:
    simulate = partial(altruism.simulate_sessions, sessions=_SESSION_COUNT, **_DESIGN)
    baseline = partial(numpy_sessions.simulate_sessions, _SESSION_COUNT, **_DESIGN)
    numpy_seconds, *seconds = _measure_seconds(baseline, simulate, partial(simulate, threads=1))
    for threads, own in zip(("all cores", "one thread"), seconds, strict=True):
        yield (
            f"`simulate_sessions`, {_SESSION_COUNT:,} sessions, {threads}",
            f"{own:.3f} s; {numpy_seconds / own:.1f}× as fast as NumPy",
        )
    (small,) = _measure_seconds(partial(simulate, sessions=10))
    yield "`simulate_sessions`, 10 sessions", f"{1000 * small:.1f} ms"
    plan = partial(altruism.estimate_power, treatment={"free_rider_share": 1 / 16}, **_DESIGN)
    (power,) = _measure_seconds(partial(plan, sessions=[5, 10, 15]))
    yield "`estimate_power`, up to 15 sessions in each arm", f"{power:.1f} s"
