"""The input functions that the rules use, and the wrapper and the log of a job."""

import atexit
import contextlib
import gc
import logging
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from snakemake.iocontainers import InputFiles, Log, Wildcards
from snakemake.logging import logger
from snakemake.workflow import Workflow
lazy import pyarrow

from altruism import layout
from altruism.config.settings import Settings
from altruism.config.sources import Config
from altruism.errors import AltruismError
from altruism.execution import cancellation
from altruism.execution.cost import warn_if_fma_is_missing
from altruism.execution.jobs import JobSize
from altruism.pipeline import batches, fingerprints
from altruism.pipeline.context import WorkflowContext
from altruism.pipeline.fingerprints import CodeScope
from altruism.pipeline.fit_rounds import FitRounds
from altruism.pipeline.plan import SimulationPlan
from altruism.store.cells import Partition
from altruism.store.files import iter_derived_files, reset_future_dates
from altruism.study.definition import Study
from altruism.study.fits import Fit
from altruism.study.input_files import Dataset
from altruism.study.scenarios import Scenario
lazy from altruism.report.run_summary import format_run_summary

InputFunction = Callable[[Wildcards], list[Path]]

_USER_ERRORS = (AltruismError, OSError)


class Pipeline:
    """The study, its simulation plan, and functions of wildcards that look things up in them."""

    def __init__(self, workflow: Workflow, config: Config) -> None:
        logger.addFilter(remove_traceback)
        self.context = WorkflowContext(workflow, config)
        self.context.restart_if_cores_are_missing()
        # The garbage collector need not traverse every imported library, now or at exit.
        gc.freeze()
        atexit.register(gc.freeze)
        gc.set_threshold(100_000)  # Nor need it run hundreds of times during the later imports.
        cancellation.install_signal_handlers()
        if self.context.is_batch_worker:
            self.study = Study(Settings(), {}, {}, {})
        else:
            self.study = self.context.read_study()
        self._is_dag_started, self._start_time = False, time.time()
        self.results = self.context.resolve_path(layout.RESULTS)
        self.plan = SimulationPlan(self.study, self.context)
        self.fit_rounds = {
            name: FitRounds(fit, self.plan, self.context) for name, fit in self.study.fits.items()
        }
        fingerprints.watch_files(
            Path(dataset.settings.path)
            for dataset in self.study.datasets.values()
            if dataset.settings
        )
        for line in self.study.describe_edge_lists():
            logger.info(line)
        for name in self.plan.index.unrecognized_files[:10]:
            logger.warning(f"{self.plan.index.root / name} is not a cell file, and is ignored.")

    # Functions for `params`

    def get_scenario(self, wildcards: Wildcards) -> Scenario:
        return self.study.get_scenario(wildcards.scenario)

    def get_dataset(self, wildcards: Wildcards) -> Dataset:
        return self.study.get_dataset(wildcards.dataset)

    def get_fit(self, wildcards: Wildcards) -> Fit:
        return self.study.get_fit(wildcards.fit)

    def get_partition(self, wildcards: Wildcards) -> Partition:
        return self.plan.missing[f"{wildcards.cell}.parquet"]

    def get_cell_threads(self, wildcards: Wildcards) -> int:
        thread_count = self.plan.get_thread_count(len(self.plan.jobs))
        return min(thread_count, len(self.get_partition(wildcards).replicates))

    def get_job_size(self, wildcards: Wildcards) -> JobSize:
        manifest = self.context.resolve_path(batches.get_manifest_path(wildcards.batch))
        return self.plan.job_sizes.get(wildcards.batch) or batches.read_job_size(manifest)

    def get_batch_resources(self) -> dict[str, object]:
        """Memory and time. A profile's `set-resources` for `simulate` applies to batches too."""

        def compute_memory_mb(wildcards: Wildcards, threads: int, attempt: int) -> int:
            return self.get_job_size(wildcards).compute_memory_mb(threads, attempt)

        def compute_runtime(wildcards: Wildcards, threads: int, attempt: int) -> int:
            return self.get_job_size(wildcards).compute_runtime_minutes(threads, attempt)

        configured = self.context.get_configured_resources("simulate")
        memory = {} if "mem" in configured else {"mem_mb": compute_memory_mb}
        return {**memory, "runtime": compute_runtime, **configured}

    def get_fit_rounds(self, wildcards: Wildcards) -> FitRounds:
        fits = self.fit_rounds.values()
        return next(rounds for rounds in fits if wildcards.batch.startswith(rounds.batch_prefix))

    # Functions for `input`

    def track_changes(self, step: str, scope: CodeScope, *settings: object) -> InputFunction:
        """An input function that reruns `step` if the code of `scope` or one of `settings` changed.

        Each of `settings` is a value with a stable `repr`, or a function of wildcards that returns
        one. They should also cover what the step's input files depend on.
        """

        def list_fingerprints(wildcards: Wildcards) -> list[Path]:
            values = [value(wildcards) if callable(value) else value for value in settings]
            return self._update_fingerprints([step, *wildcards], scope, values)

        return list_fingerprints

    def get_scenario_inputs(self, wildcards: Wildcards) -> dict[str, list[Path]]:
        """The `cells` and `fingerprints` of `aggregate_scenario`."""
        scenario = self.get_scenario(wildcards)
        cells = self.plan.list_inputs(scenario.name)
        # Snakemake does not rebuild a missing input of an output that is up to date.
        force = self.plan.is_incomplete(scenario.name)
        job = ["aggregate_scenario", scenario.name]
        paths = self._update_fingerprints(job, "tables", scenario, force)
        return {"cells": cells, "fingerprints": paths}

    def get_fit_inputs(self, wildcards: Wildcards) -> dict[str, list[Path]]:
        """The `cells` and `fingerprints` of `report_fit`. A current fit is not replayed."""
        rounds = self.fit_rounds[self.get_fit(wildcards).name]
        stored = rounds.find_stored_inputs(self.results / "fits" / rounds.fit.name / "cells.csv")
        job, settings = ["report_fit", rounds.fit.name], (rounds.fit, self.study.datasets)
        paths = self._update_fingerprints(job, "tables", settings, force=stored is None)
        if stored and all(fingerprints.is_complete(self.context.resolve_path(p)) for p in paths):
            return {"cells": stored, "fingerprints": paths}
        return {"cells": rounds.list_markers_before(None), "fingerprints": paths}

    def get_previous_round(self, wildcards: Wildcards) -> list[Path]:
        """The first round to run gets a new fingerprint, so no earlier manifest is reused."""
        rounds = self.get_fit_rounds(wildcards)
        return rounds.list_markers_before(wildcards.batch) or self._update_fingerprints(
            ["propose_fit_round", rounds.fit.name], "tables", rounds.fit, force=True
        )

    def _update_fingerprints(
        self, job: list[str], scope: CodeScope, settings: object, force: bool = False
    ) -> list[Path]:
        if not self._is_dag_started:
            self._is_dag_started = True
            self.context.check_config_is_unchanged()
            reset_future_dates(iter_derived_files(self.results))
        paths = fingerprints.list_paths(layout.FINGERPRINTS.joinpath(*job), scope, settings)
        resolved = [self.context.resolve_path(path) for path in paths]
        fingerprints.update_files(resolved, force, accept_outputs=self.context.is_touch_run)
        return paths

    # For `prune`

    def list_partitions(self) -> list[Partition]:
        """All that the config refers to."""
        groups = [scenario.required_partitions for scenario in self.study.scenarios.values()]
        groups += [rounds.list_partitions() for rounds in self.fit_rounds.values()]
        return [partition for group in groups for partition in group]

    # For `run`, `onstart` and `onsuccess`

    @contextlib.contextmanager
    def run_step(self, inputs: InputFiles, log: Log) -> Iterator[None]:
        """Wrap a step that makes tables or figures: log it, and record its fingerprints."""
        paths = [Path(path) for path in inputs.get("fingerprints") or ()]
        with write_log(Path(log[0])), self._local_job_slots, fingerprints.record_completion(paths):
            if self.context.core_count is None:
                markers = [Path(path) for path in inputs if path.endswith(".done")]
                batches.wait_for_cells(markers, self.plan.index.root, self.context.latency_seconds)
            yield

    @cached_property
    def _local_job_slots(self) -> threading.Semaphore:
        """Snakemake 9.27 stores `local-cores`, but does not apply it."""
        return threading.Semaphore(self.context.max_local_job_count)

    def start_run(self) -> None:
        cancellation.install_signal_handlers()  # Snakemake has replaced that of SIGTERM.
        pyarrow.set_memory_pool(pyarrow.system_memory_pool())  # The default one retains memory.
        if self.plan.job_sizes or self.plan.missing:
            warn_if_fma_is_missing(logger.warning)

    def finish_run(self) -> None:
        # Snakemake's rate limiter leaves timers, which would delay the exit by up to a second.
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer) and "JobScheduler" in repr(thread.function):
                thread.cancel()
        for batch in self.plan.job_sizes:
            self.context.resolve_path(batches.get_manifest_path(batch)).unlink(missing_ok=True)
        report = self.context.resolve_path(layout.REPORT)
        if report.exists() and report.stat().st_mtime >= self._start_time:
            logger.info(
                format_run_summary(self.results, self.study.settings.label, self.study.fits)
            )


def remove_traceback(record: logging.LogRecord) -> bool:
    """A logging filter that reduces Snakemake's report of a user's error to its message."""
    error = sys.exception() if hasattr(record, "exception") else None
    while error and not isinstance(error, _USER_ERRORS):
        error = error.__context__
    if error:
        record.msg = str(error)
    return True


@contextlib.contextmanager
def write_log(path: Path) -> Iterator[list[str]]:
    """Write a job's log: the lines that the block appends, and then its duration or its error."""
    lines: list[str] = []
    start_time = time.monotonic()
    try:
        yield lines
        lines.append(f"Finished in {time.monotonic() - start_time:.2f} s.")
    except Exception as error:
        lines.append(str(error) if isinstance(error, _USER_ERRORS) else traceback.format_exc())
        raise
    finally:
        with contextlib.suppress(OSError):  # A full disk must not hide the error that names it.
            path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
