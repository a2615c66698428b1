"""The rounds of a fit, as a chain of `propose_fit_round` and `simulate_batch` jobs.

A course fit has no such jobs: `report_fit` simulates its sessions, which are not stored.
"""

import contextlib
import csv
import math
from functools import cached_property
from pathlib import Path
from statistics import fmean

from altruism.digests import compute_digest
from altruism.errors import AltruismError
from altruism.execution.cost import estimate_cpu_seconds
from altruism.execution.jobs import JobSize, compute_cluster_job_count, split_round_robin
from altruism.pipeline import batches
from altruism.pipeline.context import WorkflowContext
from altruism.pipeline.plan import SimulationPlan
from altruism.store.cells import Partition
from altruism.store.index import StoreIndex
from altruism.study.fits import Fit
lazy from altruism.fitting.inference import Inference, start_inference

# Without a `budget`, most fits take from a third to three times the cells of this many rounds.
_TYPICAL_POSTERIOR_ROUND_COUNT = 4
# The time of the analysis, which uses one core: for each cell, and each treatment in each round.
_SECONDS_PER_TRIAL, _SECONDS_PER_ESTIMATE = 6e-3, 0.6


class FitRounds:
    """A round's batch is named `fit-DIGEST-ROUND`. Its manifest is written during the run."""

    def __init__(self, fit: Fit, plan: SimulationPlan, context: WorkflowContext) -> None:
        self.fit, self._plan, self._context = fit, plan, context
        self.batch_prefix = f"fit-{compute_digest(repr(fit))}"

    @cached_property
    def _search(self) -> Inference:
        search = start_inference(self.fit)
        search.complete_stored_rounds(StoreIndex(self._plan.index.root))
        return search

    def advance_search(self) -> Inference:
        """The search, at the first round that the store lacks now."""
        self._search.complete_stored_rounds(StoreIndex(self._plan.index.root))
        return self._search

    def list_partitions(self) -> list[Partition]:
        """The partitions that the search has used so far, and those of its next round."""
        return [] if self.fit.is_course else self._search.used + self._search.pending

    def find_stored_inputs(self, cell_table: Path) -> list[Path] | None:
        """Inputs from the `cell_table` of the last run, or None if it or a cell is missing."""
        try:
            with cell_table.open(newline="", encoding="utf-8") as stream:
                names = {row["file"].partition("/")[2] for row in csv.DictReader(stream)}
            return self._plan.select_stored_inputs(names)
        except OSError, KeyError:
            return None

    @cached_property
    def markers(self) -> dict[str, list[Path]]:
        """For each missing round's batch, in order, the outputs of its simulation jobs."""
        if self.fit.is_course:
            return {}
        settings, largest_cell = self.fit.settings, self.fit.build_largest_cell()
        first_round, treatment_count, cells = 0, 1, [largest_cell]
        with contextlib.suppress(AltruismError):  # The job that reads the dataset reports it.
            first_round, treatment_count = self._search.round, len(self._search.treatments)
            cells = [partition.cell for partition in self._search.pending[:32]]
        rounds = [
            (size, settings.replicates) for size in self.fit.list_round_sizes(treatment_count)
        ]
        rounds.append((2 * treatment_count, settings.fresh_replicates))
        last_typical = max(first_round, _TYPICAL_POSTERIOR_ROUND_COUNT)
        unlikely_rounds = () if settings.budget else range(last_typical + 1, len(rounds) - 2)

        markers: dict[str, list[Path]] = {}
        seconds_by_marker: dict[Path, float] = {}
        for index, (size, replicate_count) in enumerate(rounds[first_round:], first_round):
            batch, replicates = f"{self.batch_prefix}-{index}", range(replicate_count)
            seconds = size * fmean(estimate_cpu_seconds(Partition(c, replicates)) for c in cells)
            count = 1 if self._context.core_count else compute_cluster_job_count(seconds)
            self._plan.job_sizes[batch] = JobSize.from_partitions(
                [Partition(largest_cell, replicates)] * math.ceil(size / count),
                self._plan.get_thread_count(1),
            )
            markers[batch] = [batches.get_marker_path(batch, part) for part in range(count)]
            analysis_seconds = size * _SECONDS_PER_TRIAL + treatment_count * _SECONDS_PER_ESTIMATE
            seconds += analysis_seconds * (self._context.core_count or 1)
            if index not in unlikely_rounds:
                seconds_by_marker |= dict.fromkeys(markers[batch], seconds / count)
        plan = f"{len(markers)} rounds to simulate"
        if unlikely_rounds:
            cell_count = sum(rounds[i][0] for i in range(last_typical + 1))
            plan = (
                f"runs until it is precise, up to {self.fit.max_trial_count:,} cells. "
                f"With a typical {cell_count:,}"
            )
        self._plan.log_preview(f"fit {self.fit.name}: {plan}", seconds_by_marker)
        return markers

    def list_markers_before(self, batch: str | None) -> list[Path]:
        """The markers of the round before `batch`, or of the last round if `batch` is None."""
        position = [*self.markers, None].index(batch)
        return [[], *self.markers.values()][position]

    def propose_round(self, batch: str, manifest: Path, max_replicate_count: int) -> None:
        """Advance the search, and write the partitions that it needs next to `manifest`.

        The manifest of a round that the search has skipped is empty.
        """
        search, round_index = self.advance_search(), int(batch.rpartition("-")[2])
        pending = search.pending if search.round <= round_index else []
        missing = StoreIndex(self._plan.index.root).reserve_missing(pending, max_replicate_count)
        parts = split_round_robin(missing, len(self.markers[batch]))
        batches.write_manifest(manifest, self._plan.job_sizes[batch], parts)
