"""Which replicates the store holds, according to its file names."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from altruism.errors import AltruismError
from altruism.store.cells import Partition, split_range
from altruism.store.model_version import list_model_versions

CELL_FILE_PATTERN = re.compile(r"(?P<stem>.+)_r(?P<first>\d+)-(?P<last>\d+)_[0-9a-f]{16}\.parquet")


class Coverage(NamedTuple):
    files: list[tuple[str, range]]  # each file's name, and the replicates to read from it
    gaps: list[range]


class StoreIndex:
    """A view of the store. Each directory is listed once, when a cell in it is first requested."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.unrecognized_files: list[str] = []
        self._listed_directories: set[str] = set()
        self._ranges_by_stem: dict[str, dict[range, set[str]]] = defaultdict(dict)

    def _list_directory(self, directory: str) -> None:
        if directory in self._listed_directories:
            return
        if (self.root / directory).is_dir():
            for entry in os.scandir(self.root / directory):
                name = f"{directory}/{entry.name}"
                if not entry.name.startswith(".") and not self._add_file(name):
                    self.unrecognized_files.append(name)
        self._listed_directories.add(directory)

    def _add_file(self, name: str) -> bool:
        """Index `name`, and return whether it is the name of a cell file."""
        match = CELL_FILE_PATTERN.fullmatch(name)
        if not match or int(match["first"]) > int(match["last"]):
            return False
        replicates = range(int(match["first"]), int(match["last"]) + 1)
        self._ranges_by_stem[match["stem"]].setdefault(replicates, set()).add(name)
        return True

    def find_coverage(self, requested: Partition) -> Coverage:
        """The files that hold the replicates of `requested`, and the replicates that none holds."""
        cell = requested.cell
        self._list_directory(cell.stem.partition("/")[0])
        candidates = self._ranges_by_stem.get(cell.stem, {})
        coverage = Coverage([], [])
        position, stop = requested.replicates.start, requested.replicates.stop
        # Of the ranges that start together, the longest comes first.
        for replicates in sorted(candidates, key=lambda stored: (stored.start, -stored.stop)):
            if position >= stop or replicates.start >= stop or replicates.stop <= position:
                continue
            name = _find_name(Partition(cell, replicates), candidates[replicates])
            if name is None:
                continue
            if replicates.start > position:
                coverage.gaps.append(range(position, replicates.start))
            selected = range(max(position, replicates.start), min(stop, replicates.stop))
            coverage.files.append((name, selected))
            position = selected.stop
        if position < stop:
            coverage.gaps.append(range(position, stop))
        return coverage

    def reserve_missing(
        self, requested: Iterable[Partition], max_replicate_count: int
    ) -> list[Partition]:
        """Return the partitions that would fill the gaps, and index them as if they existed."""
        missing = []
        for partition in requested:
            for gap in self.find_coverage(partition).gaps:
                for replicates in split_range(gap, max_replicate_count):
                    missing.append(Partition(partition.cell, replicates))
                    self._add_file(missing[-1].name)
        return missing

    def find_files(self, requested: Partition) -> list[tuple[Path, range]]:
        """The paths that hold `requested`, with the replicates of each. A gap is an error."""
        files, gaps = self.find_coverage(requested)
        if gaps:
            raise AltruismError(
                f"{self.root / Partition(requested.cell, gaps[0]).name} is missing. "
                "Run the command again to simulate it."
            )
        return [(self.root / name, replicates) for name, replicates in files]


def _find_name(partition: Partition, candidates: set[str]) -> str | None:
    """The member of `candidates` that holds `partition`, under any equivalent model version."""
    if (name := partition.name) in candidates:
        return name
    for version in list_model_versions()[1:]:
        if (name := partition.format_name(partition.cell.compute_key(version))) in candidates:
            return name
    return None
