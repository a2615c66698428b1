"""The partitions that the store lacks, and the jobs that will simulate them."""

import heapq
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from snakemake.logging import logger

from altruism import layout
from altruism.digests import compute_digest
from altruism.execution.cost import estimate_cpu_seconds, format_duration
from altruism.execution.jobs import MAX_LOCAL_JOBS, JobSize, split_into_jobs
from altruism.pipeline.batches import get_manifest_path, get_marker_path, write_manifest
from altruism.pipeline.context import WorkflowContext
from altruism.store.cells import Partition
from altruism.store.files import reset_future_dates
from altruism.store.index import StoreIndex
from altruism.study.definition import Study

_DEFAULT_CLUSTER_THREADS = 8
_MAX_STORED_INPUTS = 1000  # for each step; Snakemake is slow with many more


class SimulationPlan:
    """Paths are as a rule declares them: without the `prefix:` of a module."""

    def __init__(self, study: Study, context: WorkflowContext) -> None:
        self._study, self._context = study, context
        # From here on it also holds the missing partitions, which scenarios can share.
        self.index = StoreIndex(context.resolve_path(layout.STORE))
        self._missing_by_scenario = {
            name: self.index.reserve_missing(
                scenario.required_partitions, study.settings.replicates_per_job
            )
            for name, scenario in study.scenarios.items()
        }
        self.missing = {
            p.name: p for missing in self._missing_by_scenario.values() for p in missing
        }
        self.job_sizes: dict[str, JobSize] = {}  # by batch
        self._inputs_by_scenario: dict[str, list[Path]] = {}

    @property
    def missing_cell_pattern(self) -> str:
        """A wildcard constraint that matches missing files only, by the digest in their name."""
        digests = [Path(name).stem[-16:] for name in [*self.missing][:MAX_LOCAL_JOBS]]
        return f".+_(?:{'|'.join(digests) or '(?!)'})"

    def get_thread_count(self, concurrent_job_count: int) -> int:
        """A few local jobs share out the cores, so that one large cell uses them all."""
        core_count = self._context.core_count
        default = max(core_count // max(concurrent_job_count, 1), 1) if core_count else None
        configured = self._context.get_configured_threads("simulate")
        return int(configured or default or _DEFAULT_CLUSTER_THREADS)

    @cached_property
    def jobs(self) -> dict[Path, list[Partition]]:
        """The output of each job: a cell file, or the marker of a batch."""
        is_cluster = self._context.core_count is None
        cells_per_job = self._study.settings.cells_per_job
        groups = split_into_jobs(self._missing_by_scenario, cells_per_job, is_cluster)
        allow_cell_jobs = not is_cluster and len(self.missing) <= MAX_LOCAL_JOBS
        jobs = {}
        for partitions in groups:
            if allow_cell_jobs and len(partitions) == 1:
                jobs[layout.STORE / partitions[0].name] = partitions
                continue
            size = JobSize.from_partitions(partitions, self.get_thread_count(len(groups)))
            # With the paths of the input files, since the manifest of an earlier run is reused.
            batch = compute_digest([(p.name, p.cell.inputs.locations) for p in partitions], size)
            self.job_sizes[batch] = size
            manifest = self._context.resolve_path(get_manifest_path(batch))
            if not manifest.exists():
                write_manifest(manifest, size, [partitions])
            self._context.resolve_path(get_marker_path(batch)).unlink(missing_ok=True)
            jobs[get_marker_path(batch)] = partitions
        return jobs

    @cached_property
    def _output_by_file_name(self) -> dict[str, Path]:
        return {partition.name: output for output, job in self.jobs.items() for partition in job}

    def list_inputs(self, scenario: str) -> list[Path]:
        """The outputs of the jobs that `scenario` waits for, and its stored files."""
        if scenario not in self._inputs_by_scenario:
            names_by_cell = [
                [name for name, _ in self.index.find_coverage(partition).files]
                for partition in self._study.scenarios[scenario].required_partitions
            ]
            names = [name for cell_names in names_by_cell for name in cell_names]
            outputs = sorted({self._output_by_file_name[n] for n in names if n in self.missing})
            stored_count = sum(self.missing.keys().isdisjoint(files) for files in names_by_cell)
            new_count = sum(self.missing.keys() >= set(files) for files in names_by_cell)
            message = f"{scenario}: {stored_count:,} cells stored, {new_count:,} to simulate"
            if partial_count := len(names_by_cell) - stored_count - new_count:
                message += f", {partial_count:,} to extend with replicates"
            self.log_preview(
                message,
                {output: sum(map(estimate_cpu_seconds, self.jobs[output])) for output in outputs},
            )
            stored = self.select_stored_inputs(n for n in names if n not in self.missing)
            self._inputs_by_scenario[scenario] = [*outputs, *stored]
        return self._inputs_by_scenario[scenario]

    def is_incomplete(self, scenario: str) -> bool:
        return any(path in self.jobs for path in self.list_inputs(scenario))

    def select_stored_inputs(self, names: Iterable[str]) -> list[Path]:
        """The most recently modified of the files `names`, which decide whether a step reruns."""
        root = self.index.root
        newest = heapq.nlargest(_MAX_STORED_INPUTS, names, lambda n: (root / n).stat().st_mtime)
        reset_future_dates(root / name for name in newest)
        return [layout.STORE / name for name in sorted(newest)]

    def log_preview(self, message: str, cpu_seconds_by_output: dict[Path, float]) -> None:
        """Log `message` with an estimate of the time, and give the progress bar its weights."""
        core_count = self._context.core_count
        seconds_by_output = {
            str(self._context.resolve_path(output)): seconds / (core_count or 1)
            for output, seconds in cpu_seconds_by_output.items()
        }
        if seconds_by_output:
            basis = f"on {core_count} core{'s' * (core_count > 1)}" if core_count else "of CPU time"
            message += f", about {format_duration(sum(seconds_by_output.values()))} {basis}"
        logger.info(message, extra={"seconds_by_output": seconds_by_output})
