"""Cancellation flags, by which SIGINT and SIGTERM stop threads that run compiled code."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from altruism.errors import InterruptedRunError

_flags: dict[int, bytearray] = {}
_is_cancelled = False


@contextmanager
def open_cancel_flag() -> Iterator[bytearray]:
    """Yield a byte that is set to 1 on a signal, and when the block exits."""
    flag = bytearray(1)
    _flags[id(flag)] = flag
    try:
        raise_if_cancelled()
        yield flag
    finally:
        _flags.pop(id(flag))[0] = 1


def raise_if_cancelled() -> None:
    if _is_cancelled:
        raise InterruptedRunError("Interrupted. Finished cells are kept; run the command again.")


def install_signal_handlers() -> None:
    """Make SIGINT and SIGTERM cancel all threads. Snakemake alone waits for them to finish."""

    def cancel_threads(signal_number: int, frame: FrameType | None) -> None:
        global _is_cancelled
        _is_cancelled = True
        for flag in list(_flags.values()):
            flag[0] = 1
        raise KeyboardInterrupt

    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, cancel_threads)
        signal.signal(signal.SIGTERM, cancel_threads)
