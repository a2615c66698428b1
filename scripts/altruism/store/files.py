"""Operations on any file: atomic writes, checksums, commits and modification times."""

import contextlib
import hashlib
import os
import subprocess
import time
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

from altruism import layout
from altruism.errors import AltruismError

TEMPORARY_SUFFIX = ".unfinished"


@contextlib.contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` if the block succeeds."""
    temporary_path = path.with_name(f".{uuid.uuid4().hex}{TEMPORARY_SUFFIX}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path.touch()  # `prune_confirm` removes a directory that is empty.
        yield temporary_path
        temporary_path.replace(path)
    except OSError as error:
        raise AltruismError(
            f"Cannot write {path}: {error}. Check free disk space and write permission, and run "
            "the command again. Finished cells are kept."
        ) from None
    finally:
        with contextlib.suppress(OSError):
            temporary_path.unlink()


def compute_checksum(path: Path) -> str:
    """The SHA-256 of the file, in hexadecimal."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def describe_commit(path: Path) -> str | None:
    """The commit of the git repository that tracks the file `path`, or None if none does."""

    def run_git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(path.parent), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    try:
        run_git("ls-files", "--error-unmatch", "--", path.name)
        commit = run_git("rev-parse", "HEAD")
        is_modified = bool(run_git("status", "--porcelain", "--untracked-files=no"))
    except OSError, subprocess.CalledProcessError:
        return None
    return f"{commit}, with uncommitted changes" if is_modified else commit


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
