"""The modification times of the files under results/."""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from altruism import layout


def get_modification_time(path: Path) -> int | None:
    """In nanoseconds, or None if `path` does not exist."""
    try:
        return path.stat().st_mtime_ns
    except FileNotFoundError, NotADirectoryError:
        return None


def iter_derived_files(results: Path) -> Iterator[Path]:
    """Every file in `results`, apart from cells and logs."""
    for directory, subdirectories, files in results.walk():
        if directory == results:
            subdirectories[:] = set(subdirectories) - {layout.STORE.name, "logs"}
        yield from (directory / file for file in files)


def reset_future_dates(paths: Iterable[Path]) -> None:
    """Move modification times that are in the future into the past, and keep their order.

    After a copy or a fast clock, such an output would pass for current, and such an input fails
    its job with "clock skew".
    """
    dated = sorted((get_modification_time(path) or 0, path) for path in paths)
    if not dated or dated[-1][0] <= (now := time.time_ns()):
        return
    cutoff = now - 5 * 10**9
    ranks: dict[int, int] = {}
    for modification_time, path in dated:
        if modification_time > cutoff:
            new_time = cutoff + 1000 * ranks.setdefault(modification_time, len(ranks) + 1)
            with contextlib.suppress(OSError):
                os.utime(path, ns=(new_time, new_time))
