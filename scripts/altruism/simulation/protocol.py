"""The protocol of a run: the steps, the trajectory, the windows and the stop rule.

It is written once, for any matching and any rule, and compiled by `kernel/jit.py`. One call plays
one *phase*: the steps up to the next event or population update, or all steps if there is none.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from altruism.simulation.kernel.games import GameEmitter
from altruism.simulation.kernel.network import NetworkEmitter
from altruism.simulation.kernel.population import emit_agent_slots, emit_load_record, emit_moments
from altruism.simulation.kernel.well_mixed import WellMixedEmitter
from altruism.simulation.llvm.emitter import (
    Pointer,
    Value,
    Variable,
    call_intrinsic,
    emit_if,
    emit_range,
    emit_return,
    emit_while,
    maximum,
    minimum,
    select,
)

CANCELLED_STATUS = 2
FREEZE_CHECK_INTERVAL = 128  # steps between tests for a population that can no longer change
# The field that holds k + 1 for the k-th tracked agent, and 0 for the others.
TRACKING_FIELD = "tracking number"
TRACKED_FIELDS = ("aspiration", "donation", "type")


class Phase[Buffer, Integer](NamedTuple):
    # The first step, the last step, and the first index into `trajectory_steps`, which is 0 in the
    # first phase only. Only these differ between the phases of one program.
    bounds: Buffer
    transient: Integer
    window: Integer
    slope_tolerance: Buffer  # (1,)
    freeze_check_interval: Integer
    trajectory_steps: Buffer  # followed by a step that no run reaches
    point_count: Integer  # the length of a trajectory
    cancel_flag: Buffer
    replicate_count: Integer
    # This many replicates take their steps in turn. `playing` lists those that have not stopped.
    lockstep_count: Integer
    playing: Buffer


class Results[Buffer](NamedTuple):
    """Arrays with one replicate along the first axis."""

    steps: Buffer  # `max_steps`, until the run converges
    played_steps: Buffer  # as `steps`, or fewer once the population is frozen
    converged: Buffer
    drift: Buffer  # the slope in the last complete window, times its length
    window_sums: Buffer  # (replicates, 3), indexed by the constants below
    trajectory: Buffer  # (replicates, trajectory steps, 3); NaN once a run has stopped
    tracked: Buffer  # (replicates, tracked agents, trajectory steps, 3); likewise


_LATEST_MEAN, _FIRST_MEAN, _WEIGHTED_SUM = range(3)


class ProtocolEmitter:
    def __init__(
        self,
        games: GameEmitter,
        matching: WellMixedEmitter | NetworkEmitter,
        phase: Phase[Pointer, Value],
        results: Results[Pointer],
        can_freeze: bool,
    ) -> None:
        self.games, self.matching, self.phase, self.results = games, matching, phase, results
        self.can_freeze = can_freeze
        self.first_step, self.last_step, self.first_point_index = (
            phase.bounds[k] for k in range(3)
        )

    def emit_phase(self) -> None:
        phase = self.phase
        for first in emit_range(0, phase.replicate_count, phase.lockstep_count):
            self._emit_group(first, minimum(first + phase.lockstep_count, phase.replicate_count))

    def _emit_group(self, first: Value, stop: Value) -> None:
        """Run the replicates from `first` to `stop` in lockstep."""
        phase, results = self.phase, self.results
        step, point_index = Variable(self.first_step), Variable(self.first_point_index)
        with emit_if(point_index.value == 0):
            for replicate in emit_range(first, stop):
                self.matching.emit_start(replicate)

        is_running = Variable(1)
        with emit_while(lambda: is_running.value != 0):
            is_running.value, playing_count = 0, Variable(0)
            is_point = step.value == phase.trajectory_steps[point_index.value]
            for replicate in emit_range(first, stop):
                with emit_if(step.value <= results.steps[replicate]):
                    with emit_if(is_point):
                        self._emit_record_point(replicate, point_index.value)
                    # The phase before has added the first step to its window.
                    with emit_if(step.value > maximum(phase.transient, self.first_step)):
                        self._emit_update_window(replicate, step.value)
                with emit_if(step.value < minimum(results.steps[replicate], self.last_step)):
                    is_running.value = 1
                    self._emit_check_frozen(replicate, step.value)
                    phase.playing[playing_count.value] = replicate
                    is_playing = step.value < results.played_steps[replicate]
                    playing_count.value += is_playing.astype(np.int64)
            point_index.value += is_point.astype(np.int64)

            next_step = self._get_next_observed_step(step.value, point_index.value)
            with emit_if(playing_count.value > 0):
                self._emit_play(step.value, next_step, playing_count.value)
            step.value = next_step
            self._emit_check_cancelled()

    def _get_next_observed_step(self, step: Value, point_index: Value) -> Value:
        """The next step after which the protocol looks at the population."""
        phase = self.phase
        next_step = minimum(phase.trajectory_steps[point_index], self.last_step)
        if self.can_freeze:
            interval = phase.freeze_check_interval
            next_step = minimum(next_step, step + interval - step % interval)
        return minimum(next_step, maximum(step, phase.transient) + 1)

    def _emit_play(self, first_step: Value, last_step: Value, playing_count: Value) -> None:
        def emit_replicates() -> Iterator[Value]:
            for index in emit_range(0, playing_count):
                yield self.phase.playing[index]

        for step in emit_range(first_step, last_step):
            self._emit_check_cancelled()
            self.matching.emit_step(emit_replicates, step)

    def _emit_check_cancelled(self) -> None:
        with emit_if(self.phase.cancel_flag.load_atomic() != 0, is_likely=False):
            emit_return(CANCELLED_STATUS)

    def _emit_check_frozen(self, replicate: Value, step: Value) -> None:
        """Stop playing once no game can change anybody. The rest of the protocol continues."""
        if self.can_freeze:
            played_steps = self.results.played_steps
            is_due = (step % self.phase.freeze_check_interval == 0) & (step > 0)
            with emit_if(is_due & (step < played_steps[replicate])):
                is_frozen = self.games.emit_is_frozen(replicate)
                played_steps[replicate] = select(is_frozen, step, played_steps[replicate])

    def _emit_update_window(self, replicate: Value, step: Value) -> None:
        """Add a step to the least-squares slope of the mean donation, and apply the stop rule."""
        phase, results = self.phase, self.results
        sums = results.window_sums.get_row(replicate)
        position = (step - phase.transient - 1) % phase.window
        with emit_if((position == 0) | (step <= results.played_steps[replicate])):
            moments = emit_moments(self.games.layout, self.games.population, replicate)
            sums[_LATEST_MEAN] = moments.mean_donation
        with emit_if(position == 0):
            sums[_FIRST_MEAN], sums[_WEIGHTED_SUM] = sums[_LATEST_MEAN], 0
        # Means are taken relative to the first, so that a constant has a slope of exactly zero.
        window = phase.window.astype(np.float64)
        weight = position.astype(np.float64) - (window - 1) / 2
        sums[_WEIGHTED_SUM] += weight * (sums[_LATEST_MEAN] - sums[_FIRST_MEAN])
        with emit_if(position == phase.window - 1):
            slope = sums[_WEIGHTED_SUM] * 12 / (window * (window * window - 1))
            results.drift[replicate] = slope * window
            with emit_if(call_intrinsic("fabs", slope) < phase.slope_tolerance[0]):
                results.converged[replicate], results.steps[replicate] = 1, step
                results.played_steps[replicate] = minimum(results.played_steps[replicate], step)

    def _emit_record_point(self, replicate: Value, point_index: Value) -> None:
        layout, population = self.games.layout, self.games.population
        point = self.results.trajectory.get_row(replicate) + 3 * point_index
        for index, moment in enumerate(emit_moments(layout, population, replicate)):
            point[index] = moment.astype(np.float32)
        if TRACKING_FIELD in layout.fields:
            planes = layout.get_planes(population, replicate)
            histories = self.results.tracked.get_row(replicate)
            for slot in emit_agent_slots(population):
                agent = layout.emit_decode(emit_load_record(planes, slot))
                number = agent[TRACKING_FIELD].astype(np.int64)
                with emit_if(number > 0):
                    point = histories + 3 * ((number - 1) * self.phase.point_count + point_index)
                    for index, name in enumerate(TRACKED_FIELDS):
                        point[index] = agent[name].astype(np.float32)
