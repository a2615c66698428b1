"""Fingerprint files, which make Snakemake rerun a step after its code or its settings change.

Snakemake ignores imported code, and forgets `params` with .snakemake/. So each step has inputs
whose names contain digests of both. Such a file is empty once the step has completed with it.
Until then it is rewritten by every run, which makes it newer than the step's outputs.
"""

import contextlib
import os
import time
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Literal

from altruism.digests import PACKAGE, compute_digest, compute_text_digest, read_sources
from altruism.store.files import get_modification_time
from altruism.store.model_version import get_model_version

CodeScope = Literal["tables", "figures", "report"]
_EXCLUDED_PACKAGES = {"tables": ("figures", "report"), "figures": ("report",), "report": ()}

# Modules are imported lazily, so a step can run code that was edited after it was digested.
_watched_times: dict[Path, int | None] = {}


def watch_files(paths: Iterable[Path]) -> None:
    """If one of `paths` is modified later in this run, no further step is recorded as complete."""
    for path in paths:
        _watched_times.setdefault(path, get_modification_time(path))


@cache
def _compute_entry_digest(entry: Path) -> str:
    """A digest of one top-level module or subpackage, with its templates."""
    files = [
        path for path in (entry, *entry.rglob("*")) if path.suffix and path.stem.isidentifier()
    ]
    watch_files(files)
    return compute_text_digest(read_sources(files))


@cache
def _compute_scope_digest(scope: CodeScope) -> str:
    """A digest of the package's code, apart from the layers above `scope`."""
    excluded = {*_EXCLUDED_PACKAGES[scope], "simulation", "pipeline", "_project", "__pycache__"}
    entries = sorted(
        entry
        for entry in PACKAGE.iterdir()
        if entry.name not in excluded and entry.stem.isidentifier()
    )
    return compute_digest([*map(_compute_entry_digest, entries)], get_model_version())


def list_paths(directory: Path, scope: CodeScope, settings: object) -> list[Path]:
    """Two files, so that the reason for a rerun says which of them changed."""
    return [
        directory / f"code-{_compute_scope_digest(scope)}",
        directory / f"settings-{compute_digest(repr(settings))}",
    ]


def update_files(fingerprints: Collection[Path], force: bool, accept_outputs: bool) -> None:
    """Rewrite the `fingerprints` that are pending. `accept_outputs` completes them, for --touch."""
    for fingerprint in fingerprints:
        if force or not is_complete(fingerprint):
            _mark_pending(fingerprint)
    if accept_outputs:
        with record_completion(fingerprints):
            pass


def is_complete(fingerprint: Path) -> bool:
    return fingerprint.exists() and fingerprint.stat().st_size == 0


def _mark_pending(fingerprint: Path) -> None:
    fingerprint.parent.mkdir(parents=True, exist_ok=True)
    # New content, since Snakemake ignores a new date on a file with the same checksum.
    fingerprint.write_text(f"{time.time_ns()}\n")


@contextlib.contextmanager
def record_completion(fingerprints: Collection[Path]) -> Iterator[None]:
    """Mark a step's `fingerprints` complete if the block succeeds, and delete its other ones."""
    for fingerprint in fingerprints:
        for other in set(fingerprint.parent.glob("*")).difference(fingerprints):
            other.unlink()
        _mark_pending(fingerprint)
    start_times = {fingerprint: fingerprint.stat().st_mtime_ns for fingerprint in fingerprints}
    yield
    if all(get_modification_time(path) == seen for path, seen in list(_watched_times.items())):
        for fingerprint, start_time in start_times.items():
            fingerprint.write_bytes(b"")
            os.utime(fingerprint, ns=(start_time, start_time))
