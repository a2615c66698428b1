"""List the cell files that nothing refers to, and delete them in a second step."""

import csv
import time
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from altruism.errors import AltruismError
from altruism.parameters import CORE_PARAMETER_NAMES, Parameters
from altruism.store.cells import Cell, Partition
from altruism.store.files import TEMPORARY_SUFFIX, get_modification_time
from altruism.store.index import CELL_FILE_PATTERN, StoreIndex

_MAX_PRINTED_LINES = 30
# A writer may be on another machine, so only age shows that it has died. This is a week.
_ABANDONED_AFTER_NANOSECONDS = 7 * 86_400 * 10**9


class StoreUsage:
    """The files of the store, and what refers to each: the config, or tables beside the store."""

    def __init__(self, store: Path, configured_partitions: Iterable[Partition]) -> None:
        self._store = store
        names = [
            (directory / file).relative_to(store).as_posix()
            for directory, _, files in store.walk(follow_symlinks=True)
            for file in files
        ]
        self._cell_files = {name for name in names if CELL_FILE_PATTERN.fullmatch(name)}
        index = StoreIndex(store)
        configured = {
            name
            for partition in configured_partitions
            for name, _ in index.find_coverage(partition).files
        }
        # For each table, the files that it refers to and the config does not.
        self.kept_by_table = {
            table: [store / name for name in sorted(kept)]
            for table, referenced in self._read_references()
            if (kept := (referenced & self._cell_files) - configured)
        }
        abandoned_files = [name for name in names if _is_abandoned(store / name)]
        candidates = {store / name for name in [*self._cell_files - configured, *abandoned_files]}
        self.unused = sorted(candidates.difference(*self.kept_by_table.values()))

    def _read_references(self) -> Iterator[tuple[Path, set[str]]]:
        for directory, subdirectories, files in self._store.parent.walk(follow_symlinks=True):
            subdirectories[:] = sorted(
                name
                for name in subdirectories
                if directory / name != self._store and not name.startswith(".")
            )
            try:
                for name in sorted({"cells.csv", "unscheduled_cells.csv"}.intersection(files)):
                    rows = _read_rows(table := directory / name)
                    yield table, {row["file"].partition("/")[2] for row in rows}
                if "trials.csv" in files and "cells.csv" not in files:
                    table = directory / "trials.csv"
                    yield table, self._find_trial_files(table)
            except (KeyError, ValueError, TypeError, AttributeError, csv.Error) as error:
                raise AltruismError(
                    f"Cannot tell which cells {table} refers to ({error!r}), so nothing was "
                    "deleted. Rebuild that table, or delete its directory."
                ) from None

    def _find_trial_files(self, trials: Path) -> set[str]:
        """A fit of version 0.1 has no cells.csv, so match files by their readable stem."""
        stems = set()
        for row in _read_rows(trials):
            parameters = Parameters.model_validate(
                {name: row[name] for name in CORE_PARAMETER_NAMES}
            )
            stems.add(Cell(parameters, 0).stem)
            # The best cell was also simulated without its fixed agents.
            learners = {"free_rider_share": 0.0, "egalitarian_share": 0.0}
            stems.add(Cell(parameters.model_copy(update=learners), 0).stem)
        return {name for name in self._cell_files if name.rpartition("_r")[0] in stems}


def _is_abandoned(path: Path) -> bool:
    """Whether `path` is an unfinished file that no run is still writing."""
    if path.suffix != TEMPORARY_SUFFIX:
        return False
    now = time.time_ns()
    return now - (get_modification_time(path) or now) > _ABANDONED_AFTER_NANOSECONDS


def _read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as stream:
        return list(csv.DictReader(stream))


def _write_rows(path: Path, rows: Iterable[Iterable[object]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(rows)


def _format_size(paths: Collection[Path]) -> str:
    return f"{len(paths):,} files, {sum(path.stat().st_size for path in paths) / 1e6:,.2f} MB"


def list_unused_files(
    usage: StoreUsage, other_outputs: Collection[Path], unused_path: Path, kept_path: Path
) -> str:
    """Write both listings, and return the message for the user.

    `other_outputs` are the output directories that the present config does not produce.
    """
    sizes = {path.as_posix(): path.stat().st_size for path in usage.unused}
    _write_rows(unused_path, [("file", "bytes"), *sizes.items()])
    kept = usage.kept_by_table
    pairs = [(file.as_posix(), table.as_posix()) for table in kept for file in kept[table]]
    _write_rows(kept_path, [("file", "table"), *pairs])

    lines = []
    if other_outputs:
        lines += ["Tables and figures from another config:"]
        lines += [f"  {directory}" for directory in other_outputs]
    if kept:
        lines += [f"Cells that this config does not use, but a table does (see {kept_path}):"]
        lines += [f"  {table} keeps {_format_size(files)}" for table, files in kept.items()]
        lines += ["To drop a study, delete the directory of its table, and run `prune` again."]
    if not sizes:
        return "\n".join([*lines, "Every cell file is in use."])
    lines += ["Unused:"]
    lines += [f"{sizes[path] / 1e3:10,.1f} kB  {path}" for path in [*sizes][:_MAX_PRINTED_LINES]]
    lines += [f"Nothing refers to {_format_size(usage.unused)}. {unused_path} lists them all."]
    lines += ["Nothing was deleted. To delete them, repeat the command with `prune_confirm`."]
    return "\n".join(lines)


def delete_listed_files(usage: StoreUsage, unused_path: Path) -> str:
    """Delete the files that `unused_path` lists and that are still unused. Return the message."""
    if not unused_path.exists():
        raise AltruismError("Nothing was deleted. Run `snakemake prune` first, and read its list.")
    listed = {row.get("file") for row in _read_rows(unused_path)}
    paths = [path for path in usage.unused if path.as_posix() in listed]
    message = f"Deleted {_format_size(paths)}."
    for path in paths:
        path.unlink()
    for directory in {path.parent for path in paths}:
        if not any(directory.iterdir()):
            directory.rmdir()
    unused_path.unlink()
    return message
