"""What `run_sweep` and `run_fit` share: their arguments as a config, and their cells."""

import itertools
import os
import re
import tempfile
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import pandas as pd

from altruism import layout
from altruism.arrays import Records
from altruism.config.ranges import Section
from altruism.config.sources import convert_to_config
from altruism.config.types import Name
from altruism.config.validation import ConfigError, raise_config_error
from altruism.digests import compute_digest
from altruism.errors import AltruismError
from altruism.parameters import Threads
from altruism.store.cells import Partition
from altruism.store.index import StoreIndex
from altruism.store.tables import write_parquet
from altruism.study.definition import Study, build_study
from altruism.tables.stored_cells import CellFiles, write_cell_listing
lazy from altruism.execution.thread_pool import simulate_into_store, simulate_partitions

type PathArgument = str | os.PathLike[str]
type RunCounter = Callable[[int], object]  # is told of each number of finished runs


class RunOptions(Section):
    """The arguments that a config does not have."""

    name: Name
    threads: Threads | None
    progress: bool | None

    @property
    def thread_count(self) -> int:
        return self.threads or os.process_cpu_count() or 1


def build_own_study(
    section: str, name: str, own: Mapping[str, object], shared: Mapping[str, object]
) -> Study:
    """Validate a config with the `shared` keys, whose `section` has the one entry `own`."""
    own = {key: convert_to_config(value, key) for key, value in own.items()}
    config = {key: convert_to_config(value, key) for key, value in shared.items()}
    try:
        return build_study(config | {"scenarios": {}, section: {name: own}}, [Path.cwd()], [], [])
    except ConfigError as error:
        # The keys of the entry are the call's own arguments.
        key_prefix = re.compile(rf"\A{section}\.{re.escape(name)}(\.|: )")
        raise ConfigError(key_prefix.sub("", problem) for problem in error.problems) from None


@contextmanager
def open_datasets(datasets: Mapping[str, object]) -> Iterator[dict[str, object]]:
    """`datasets` with each `table` in a temporary file, so that it is read like any other."""
    with tempfile.TemporaryDirectory() as directory:
        settings = dict(datasets)
        paths: list[Path] = []
        for name, dataset in datasets.items():
            if isinstance(dataset, Mapping) and "table" in dataset:
                if not isinstance(dataset["table"], pd.DataFrame) or "path" in dataset:
                    raise_config_error([f"datasets.{name}.table: give a DataFrame, and no `path`."])
                paths.append(Path(directory, f"table{len(paths)}.parquet").resolve())
                _write_table(dataset["table"], paths[-1], name)
                other_keys = {key: value for key, value in dataset.items() if key != "table"}
                settings[name] = other_keys | {"path": paths[-1]}
        try:
            yield settings
        except AltruismError as error:
            for path in paths:
                if str(path) in str(error):
                    raise AltruismError(str(error).replace(str(path), "`table`")) from None
            raise


def _write_table(table: pd.DataFrame, path: Path, name: str) -> None:
    """A named index becomes a column, and a column of mixed types becomes text."""
    index_names = [key for key in table.index.names if key is not None and key not in table]
    table = table.reset_index(index_names).set_axis([*map(str, [*index_names, *table])], axis=1)
    if duplicates := table.columns[table.columns.duplicated()].tolist():
        raise_config_error([f"datasets.{name}.table: has several columns named `{duplicates[0]}`."])
    table = table.infer_objects()
    write_parquet(table.astype({k: "str" for k in table if table[k].dtype == object}), path)


def resolve_results_directory(results: PathArgument) -> Path:
    if not isinstance(results, str | os.PathLike) or results == "":
        raise AltruismError(f"results is {results!r}. Give the path of a results directory.")
    directory = Path(results).expanduser()
    if (directory / layout.STORE).is_dir() and not (directory / layout.STORE.name).is_dir():
        raise AltruismError(
            f"{directory} is a study's directory. Give {directory / layout.RESULTS} as results."
        )
    return directory


def iter_simulated_cells(
    partitions: Sequence[Partition], thread_count: int, count_runs: RunCounter
) -> Generator[Iterator[Records]]:
    """The row groups of each partition, which are not stored."""
    with closing(simulate_partitions(partitions, thread_count)) as row_groups:
        for partition in partitions:
            yield itertools.islice(row_groups, len(partition.groups))
            count_runs(len(partition.replicates))


def fill_store(
    results: PathArgument,
    partitions: Sequence[Partition],
    options: RunOptions,
    replicates_per_file: int,
    count_runs: RunCounter,
) -> list[CellFiles]:
    """Simulate what `results` lacks of `partitions`, and return the files of each."""
    index = StoreIndex(resolve_results_directory(results) / layout.STORE.name)
    missing = {p.name: p for p in index.reserve_missing(partitions, replicates_per_file)}
    files_by_cell: list[CellFiles] = [index.find_files(partition) for partition in partitions]
    _register_cells(options.name, files_by_cell, index.root)
    run_counts = {name: len(partition.replicates) for name, partition in missing.items()}
    count_runs(
        sum(len(partition.replicates) for partition in partitions) - sum(run_counts.values())
    )
    simulate_into_store(
        index.root, missing.values(), options.thread_count, lambda n: count_runs(run_counts[n])
    )
    return files_by_cell


def _register_cells(name: str, files_by_cell: Sequence[CellFiles], store: Path) -> None:
    """Write a cells.csv, so that `prune` keeps these cells, even if the sweep is interrupted.

    Each set of cells has its own file, so a later sweep of the same name unprotects none.
    """
    digest = compute_digest([path.name for files in files_by_cell for path, _ in files])
    path = store.parent / "sweeps" / name / digest / "cells.csv"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_cell_listing(files_by_cell, store, path)
    except OSError as error:
        raise AltruismError(
            f"Cannot write {path}: {error.strerror}. Check free disk space and write permission."
        ) from None
