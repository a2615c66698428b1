"""The iteration over a cell's stored replicates, and cells.csv, which lists their files."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd

from altruism import layout
from altruism.arrays import Records
from altruism.errors import AltruismError
from altruism.execution import cancellation
from altruism.store.cell_files import Header, read_records
from altruism.store.inputs import EdgeList, read_stored_edge_list
from altruism.store.tables import read_csv, write_csv

CellFiles = Iterable[tuple[Path, range]]  # each file of a cell, and the replicates to read from it


def iter_records(files: CellFiles, *excluded_prefixes: str) -> Iterator[Records]:
    """The replicates of `files`, a row group at a time, without the arrays of these prefixes."""
    for path, replicates in files:
        for records in read_records(path, replicates, excluded_prefixes):
            cancellation.raise_if_cancelled()
            yield records


def write_cell_listing(files_by_cell: Iterable[CellFiles], store: Path, output_path: Path) -> None:
    """Write cells.csv, whose paths are relative to the directory that contains `store`."""
    prefix_length = len(store.parent.parts)
    rows = [
        (cell_index, "/".join(path.parts[prefix_length:]), replicates[0], replicates[-1])
        for cell_index, files in enumerate(files_by_cell)
        for path, replicates in files
    ]
    columns = ["cell", "file", "first_replicate", "last_replicate"]
    write_csv(pd.DataFrame(rows, columns=columns), output_path)


class ScenarioListing:
    """A scenario's results as of the last run. It needs neither the config nor a rule file."""

    def __init__(self, results: str | os.PathLike[str], scenario: str) -> None:
        self._results, self._scenario = Path(results).expanduser(), scenario
        scenarios = self._results / layout.SCENARIOS.name
        names = sorted(path.parent.name for path in scenarios.glob("*/cells.csv"))
        if scenario not in names:
            raise AltruismError(
                f"{results} has no results for a scenario {scenario!r}. "
                f"It has: {', '.join(names) or 'none; run snakemake first'}."
            )
        self.directory = scenarios / scenario
        self._rows = read_csv(self.directory / "cells.csv")
        self._edge_lists: dict[str, EdgeList | None] = {}

    def iter_files(
        self, cell: int | None = None, replicate: int | None = None
    ) -> Iterator[tuple[int, Path, range]]:
        """The cell index, path and replicates of each file. None selects all."""
        rows = self._rows
        if cell is not None:
            self._check_index("cell", cell, rows["cell"].max())
            rows = rows[rows["cell"] == cell]
        if replicate is not None:
            self._check_index("replicate", replicate, rows["last_replicate"].max())
            rows = rows[
                (rows["first_replicate"] <= replicate) & (rows["last_replicate"] >= replicate)
            ]
            rows = rows.assign(first_replicate=int(replicate), last_replicate=int(replicate))
        columns = ["cell", "file", "first_replicate", "last_replicate"]
        for index, name, first, last in rows[columns].itertuples(index=False):
            yield index, self._results / name, range(first, last + 1)

    def _check_index(self, name: str, value: object, max_index: int) -> None:
        if value not in range(max_index + 1):
            raise AltruismError(
                f"{name} is {value!r}, but should be a whole number from 0 to {max_index} for the "
                f"scenario {self._scenario!r}."
            )

    def read_edge_list(self, header: Header) -> EdgeList | None:
        digest = header.get("inputs", {}).get("edge_list_path")
        if digest and digest not in self._edge_lists:
            store = self._results / layout.STORE.name
            self._edge_lists[digest] = read_stored_edge_list(store, digest)
        return self._edge_lists[digest] if digest else None
