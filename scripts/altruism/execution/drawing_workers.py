"""The two workers that draw figures. Matplotlib holds the GIL, and is not thread-safe."""

import gc
import os
import queue
import signal
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cache

lazy import loky

_FILE_BACKENDS = ("agg", "cairo", "pdf", "pgf", "ps", "svg")

# The thread has priority. The process costs 200 MB, and another would take a run past 1 GB.
_THREAD_WORKER, _PROCESS_WORKER = 0, 1
_idle_workers: queue.PriorityQueue[int] = queue.PriorityQueue()
_idle_workers.put(_THREAD_WORKER)
_idle_workers.put(_PROCESS_WORKER)


def reset_interactive_backend() -> None:
    """Replace an MPLBACKEND such as Jupyter's, which fails the import if it is not installed."""
    if os.environ.get("MPLBACKEND", "agg").lower() not in _FILE_BACKENDS:
        os.environ["MPLBACKEND"] = "agg"


def _initialize_process() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.disable()  # It would slow the imports. `save_chart` collects the garbage of each figure.


@cache
def _get_executor(worker: int) -> Executor:
    if worker == _THREAD_WORKER:  # One fixed thread, since each would retain the memory it freed.
        return ThreadPoolExecutor(1)
    process: Executor = loky.ProcessPoolExecutor(
        1,
        timeout=20,
        initializer=_initialize_process,
        env={"ARROW_DEFAULT_MEMORY_POOL": "system"},
    )
    return process


@cache
def _freeze_imported_objects() -> None:
    """Spare the garbage collection after each figure a traversal of every imported library."""
    gc.freeze()


def _call_function[T](function: Callable[..., T], *arguments: object) -> T:
    _freeze_imported_objects()
    return function(*arguments)


def draw_on_worker[T](function: Callable[..., T], *arguments: object) -> T:
    """Call `function` on the first idle worker, and return its result."""
    worker = _idle_workers.get()
    try:
        return _get_executor(worker).submit(_call_function, function, *arguments).result()
    finally:
        _idle_workers.put(worker)
