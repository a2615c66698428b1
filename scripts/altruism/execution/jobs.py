"""Split partitions into jobs, and compute the memory and time that each job requests."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from altruism.execution.cost import estimate_cpu_seconds, estimate_memory_bytes
from altruism.store.cells import Partition

# Snakemake spends 12 ms on a local job, and more as their number grows. A cluster takes seconds.
MAX_LOCAL_JOBS, _MAX_CLUSTER_JOBS, _MAX_UNBATCHED_TINY_JOBS = 1000, 40, 50
_MIN_CELL_JOB_SECONDS, _LOCAL_BATCH_SECONDS, _CLUSTER_BATCH_SECONDS = 0.1, 2, 150
_SLOW_NODE_FACTOR = 2


class JobSize(NamedTuple):
    """What the requests of a simulation job are computed from."""

    threads: int
    replicate_count: int
    bytes_per_thread: int
    max_cpu_seconds: float  # if every replicate runs as long as it plausibly can
    max_replicate_seconds: float

    @classmethod
    def from_partitions(cls, partitions: Sequence[Partition], threads: int) -> JobSize:
        seconds = [estimate_cpu_seconds(part) * _estimate_overrun(part) for part in partitions]
        counts = [len(partition.replicates) for partition in partitions]
        return cls(
            min(threads, sum(counts)),
            sum(counts),
            max(map(estimate_memory_bytes, partitions)),
            sum(seconds),
            max(total / count for total, count in zip(seconds, counts, strict=True)),
        )

    def compute_memory_mb(self, threads: int, attempt: int) -> int:
        """The libraries, the replicates in flight on each thread, and two more being written."""
        buffer_count = min(threads, self.replicate_count) + 2
        return attempt * (700 + buffer_count * math.ceil(self.bytes_per_thread / 1e6))

    def compute_runtime_minutes(self, threads: int, attempt: int) -> int:
        """A replicate runs on one thread, so the longest one bounds the time from below."""
        longest = self.max_replicate_seconds
        seconds = longest + (self.max_cpu_seconds - longest) / min(threads, self.replicate_count)
        return attempt * (5 + math.ceil(_SLOW_NODE_FACTOR * seconds / 60))


def _estimate_overrun(partition: Partition) -> float:
    """How many times its minimum length a run can plausibly last."""
    parameters = partition.cell.parameters
    ratio = parameters.max_step_count / parameters.min_step_count
    return min(ratio, 10) if parameters.slope_tolerance >= 1e-6 else ratio


def compute_cluster_job_count(cpu_seconds: float) -> int:
    return min(max(round(cpu_seconds / _CLUSTER_BATCH_SECONDS), 1), _MAX_CLUSTER_JOBS)


def split_into_jobs(
    missing: dict[str, list[Partition]], cells_per_job: int | None, is_cluster: bool
) -> list[list[Partition]]:
    """Split the `missing` partitions of each scenario into jobs. No job mixes scenarios."""
    if cells_per_job:
        # The partitions of one cell go to different jobs, as `replicates_per_job` requires.
        groups = defaultdict(list)
        for scenario, partitions in missing.items():
            for partition in partitions:
                groups[scenario, partition.replicates].append(partition)
        chunks = (
            itertools.batched(group, cells_per_job, strict=False) for group in groups.values()
        )
        return [list(chunk) for chunk in itertools.chain(*chunks)]
    seconds = {name: sum(map(estimate_cpu_seconds, parts)) for name, parts in missing.items()}
    total_seconds, total_count = sum(seconds.values()), sum(map(len, missing.values()))
    jobs = []
    for name, partitions in missing.items():
        if not partitions:
            continue
        if is_cluster:
            count = round(compute_cluster_job_count(total_seconds) * seconds[name] / total_seconds)
        elif total_count <= _MAX_UNBATCHED_TINY_JOBS or (
            total_count <= MAX_LOCAL_JOBS
            and seconds[name] >= _MIN_CELL_JOB_SECONDS * len(partitions)
        ):
            count = len(partitions)
        else:
            batch_seconds = max(_LOCAL_BATCH_SECONDS, total_seconds / MAX_LOCAL_JOBS)
            count = math.ceil(seconds[name] / batch_seconds)
        jobs += split_round_robin(partitions, min(max(count, 1), len(partitions)))
    return jobs


def split_round_robin(partitions: Iterable[Partition], batch_count: int) -> list[list[Partition]]:
    """Split `partitions` into `batch_count` batches, round-robin by descending cost."""
    ordered = sorted(partitions, key=estimate_cpu_seconds, reverse=True)
    return [ordered[index::batch_count] for index in range(batch_count)]
