"""A progress bar for terminals and notebooks."""

import sys
import threading
from typing import NoReturn

from tqdm import tqdm


class ProgressBar(tqdm):  # type: ignore[misc]
    monitor_interval = 0  # The monitor would be a thread that outlives the bar.


ProgressBar.set_lock(threading.RLock())  # The default lock starts a helper process.


def open_progress_bar(description: str, run_count: int, is_shown: bool | None) -> tqdm[NoReturn]:
    """If `is_shown` is None, the bar appears in a terminal or a notebook, and not in a log."""
    kernel_module = sys.modules.get("ipykernel.kernelbase")
    is_notebook = kernel_module is not None and kernel_module.Kernel.initialized()
    if is_shown is None:
        is_shown = is_notebook or sys.stderr.isatty()
    return ProgressBar(
        desc=description,
        total=run_count,
        unit="run",
        miniters=1,
        disable=not (is_shown and run_count),
        file=sys.stdout if is_notebook else sys.stderr,  # A notebook shows stderr as an error.
    )
