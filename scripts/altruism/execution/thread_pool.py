"""Simulate partitions on a pool of threads, in bounded memory and in order."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np

from altruism.arrays import Array, Records, concatenate_records
from altruism.execution import cancellation
from altruism.simulation.replicates import simulate_replicates
from altruism.store.cells import Partition, split_range
lazy from altruism.store.cell_files import write_partition

_MIN_TASK_GAME_COUNT = 5_000_000  # A smaller task costs more to set up than a thread saves.


def simulate_partitions(partitions: Iterable[Partition], threads: int) -> Generator[Records]:
    """Yield the records of each row group of each partition."""
    pending_groups: deque[list[Future[Records]]] = deque()

    def collect_groups(min_pending_task_count: int) -> Iterator[Records]:
        """Wait for the oldest groups, while the others have enough tasks for the threads."""
        while pending_groups and (
            sum(map(len, pending_groups)) - len(pending_groups[0]) >= min_pending_task_count
        ):
            records = concatenate_records([task.result() for task in pending_groups.popleft()])
            cancellation.raise_if_cancelled()
            yield records

    # The flag is set on exit, before the pool waits for its threads.
    with ThreadPoolExecutor(threads, "simulation") as pool, cancellation.open_cancel_flag() as flag:
        cancel_flag = np.frombuffer(flag, np.uint8)
        for partition in partitions:
            cell = partition.cell
            for group in partition.groups:
                game_count = Partition(cell, group).game_count
                task_count = min(threads, math.ceil(game_count / _MIN_TASK_GAME_COUNT))
                pending_groups.append(
                    [
                        pool.submit(simulate_replicates, cell.model, cell.seed, part, cancel_flag)
                        for part in split_range(group, math.ceil(len(group) / task_count))
                    ]
                )
                yield from collect_groups(threads)
        yield from collect_groups(0)


def map_tasks[T, R](function: Callable[[T, Array], R], tasks: Iterable[T], threads: int) -> list[R]:
    """The result of `function(task, cancel_flag)` for each task."""
    with ThreadPoolExecutor(threads, "simulation") as pool, cancellation.open_cancel_flag() as flag:
        return list(pool.map(function, tasks, itertools.repeat(np.frombuffer(flag, np.uint8))))


def simulate_into_store(
    store: Path, partitions: Iterable[Partition], threads: int, on_write: Callable[[str], object]
) -> None:
    """Write each of `partitions` that `store` lacks, and then pass its name to `on_write`."""
    missing = [partition for partition in partitions if not (store / partition.name).exists()]
    with closing(simulate_partitions(missing, threads)) as groups:
        for partition in missing:
            write_partition(store, partition, itertools.islice(groups, len(partition.groups)))
            on_write(partition.name)
