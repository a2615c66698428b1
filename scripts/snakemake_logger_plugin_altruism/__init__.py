"""`--logger altruism`: one progress bar, weighted by work, in place of a paragraph for each job.

The workflow attaches `seconds_by_output` to a log record to give the weights. A dry run and
`--verbose` keep Snakemake's own output.
"""

import importlib
import logging
import sys
import time

from snakemake.logging import ColorizingTextHandler
from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent

lazy from altruism.execution.cost import format_duration
lazy from altruism.execution.progress import ProgressBar

_DEFAULT_JOB_SECONDS = 0.5  # a table or a figure
_PLAIN_LINE_COUNT = 10
_JOB_EVENTS = (LogEvent.JOB_INFO, LogEvent.JOB_STARTED, LogEvent.JOB_FINISHED, LogEvent.PROGRESS)
# These modules log a line without an event for each job that is selected or cleaned up.
_JOB_MODULES = ("job_scheduler", "dag")


def _check_command_line() -> None:
    """This is the only code of the project that runs before Snakemake loads `--configfile`."""
    loaded_names = set(sys.modules)
    importlib.import_module("altruism.cli").check_configfiles(sys.argv[1:])
    # A clone's Snakefile must be able to import its own copy of the package, not the installed one.
    for name in sys.modules.keys() - loaded_names:
        if name.partition(".")[0] == "altruism":
            del sys.modules[name]


class ProgressDisplay:
    """A bar on a terminal, and otherwise a plain line for each tenth of the work."""

    def __init__(self, total_seconds: float, job_count: int) -> None:
        self._total_seconds, self._job_count = total_seconds, job_count
        self._done_seconds, self._done_count, self._line_count = 0.0, 0, 0
        self._start_time = time.monotonic()
        self.bar = ProgressBar(
            total=1,
            bar_format="{percentage:3.0f}%|{bar}| {desc}",
            desc=f"0 of {job_count} jobs",
            disable=not sys.stderr.isatty(),
            leave=False,
            miniters=0,
            dynamic_ncols=True,
        )

    def add_finished_job(self, seconds: float) -> None:
        self._done_seconds += seconds
        self._done_count += 1
        is_finished = self._done_count >= self._job_count
        fraction = 1 if is_finished else min(self._done_seconds / self._total_seconds, 0.99)
        status = f"{self._done_count} of {self._job_count} jobs"
        if not is_finished:
            elapsed = time.monotonic() - self._start_time
            # Until a second of planned work is done, the estimate outweighs the measured pace.
            pace = (elapsed + 1) / (self._done_seconds + 1)
            status += f", about {format_duration(pace * self._total_seconds * (1 - fraction))} left"
        self.bar.set_description_str(status, refresh=False)
        self.bar.update(fraction - self.bar.n)
        if self.bar.disable and int(fraction * _PLAIN_LINE_COUNT) > self._line_count:
            self._line_count = int(fraction * _PLAIN_LINE_COUNT)
            print(f"{fraction:.0%} done: {status}", file=sys.stderr, flush=True)


class LogHandler(LogHandlerBase):
    writes_to_stream = True
    writes_to_file = has_filter = has_formatter = needs_rulegraph = False

    def __post_init__(self) -> None:
        _check_command_line()
        settings = self.common_settings
        stream = sys.stdout if settings.stdout else sys.stderr
        self._text_handler = ColorizingTextHandler(settings.nocolor, stream)
        self._shows_jobs = settings.dryrun or settings.verbose or settings.printshellcmds
        self._seconds_by_output: dict[str, float] = {}
        self._seconds_by_job: dict[int, float] = {}
        self._progress: ProgressDisplay | None = None

    def emit(self, record: logging.LogRecord) -> None:
        fields = vars(record)
        event = fields.get("event")
        self._seconds_by_output |= fields.get("seconds_by_output", {})
        if self._progress and record.levelno == logging.INFO:
            self._update_progress(self._progress, record)
            if event in _JOB_EVENTS or record.module in _JOB_MODULES:
                return
        if event == LogEvent.JOB_ERROR and not self._shows_jobs:
            fields.update(input=[], output=[])  # Hundreds of paths would hide the error above.
        self._text_handler.setFormatter(self.formatter)
        if self._progress:
            self._progress.bar.clear()
        self._text_handler.emit(record)
        if self._progress:
            self._progress.bar.refresh()
        if event == LogEvent.RUN_INFO and not self._shows_jobs:
            job_count = fields["stats"]["total"]
            other_job_count = max(job_count - len(self._seconds_by_output), 0)
            seconds = sum(self._seconds_by_output.values()) + other_job_count * _DEFAULT_JOB_SECONDS
            self._progress = ProgressDisplay(seconds, job_count)

    def _update_progress(self, progress: ProgressDisplay, record: logging.LogRecord) -> None:
        fields = vars(record)
        if fields.get("event") == LogEvent.JOB_INFO:
            seconds = sum(self._seconds_by_output.get(path, 0) for path in fields["output"])
            self._seconds_by_job[fields["jobid"]] = seconds
        elif fields.get("event") == LogEvent.JOB_FINISHED:
            progress.add_finished_job(
                self._seconds_by_job.get(fields["job_id"]) or _DEFAULT_JOB_SECONDS
            )

    def close(self) -> None:
        if self._progress:
            self._progress.bar.close()
        super().close()
