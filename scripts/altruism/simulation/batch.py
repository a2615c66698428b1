"""Run a batch of replicates of one cell, one phase at a time.

The kernel plays a phase. Between two phases the agents are plain arrays, which an event of the
schedule changes, and then the rule's `update_population`.
"""

import itertools
import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from altruism.arrays import Array
from altruism.errors import InterruptedRunError
from altruism.parameters import MAX_STEPS, Parameters
from altruism.simulation import protocol
from altruism.simulation.agents import create_agents
from altruism.simulation.compiler.program import BlockFunction, RuleProgram, build_programs
from altruism.simulation.compiler.verification import verify_function
from altruism.simulation.events import apply_event
from altruism.simulation.kernel.game_log import SUBJECT_FIELD, GameLog
from altruism.simulation.kernel.games import (
    INVALID_STATE_STATUS,
    GameBuffers,
    GameEmitter,
    allocate_game_buffers,
    create_game_error,
)
from altruism.simulation.kernel.network import NetworkBuffers, NetworkEmitter, NetworkMatching
from altruism.simulation.kernel.population import Population, RecordLayout
from altruism.simulation.kernel.rng import COUNTER_INDEX, create_rng_states
from altruism.simulation.kernel.well_mixed import (
    WellMixedBuffers,
    WellMixedEmitter,
    WellMixedMatching,
)
from altruism.simulation.llvm.emitter import Pointer, Value
from altruism.simulation.llvm.jit import bind_compiled
from altruism.simulation.model import Model, list_trajectory_steps
from altruism.simulation.networks import build_graphs
from altruism.simulation.population_updates import PopulationUpdater
from altruism.simulation.seeds import CellSeed, Stream


class PhasePlan(NamedTuple):
    """The steps between two events, and the rule for them. Population updates split the steps."""

    first_step: int
    last_step: int
    parameters: Parameters
    program: RuleProgram


def plan_phases(model: Model) -> list[PhasePlan]:
    phases = model.parameters.apply_events()
    last_steps = [*(step for step, _ in phases[1:]), model.parameters.max_step_count]
    programs = build_programs(model.rule, model.parameters, model.own_rates)
    return [
        PhasePlan(first_step, last_step, parameters, program)
        for (first_step, parameters), last_step, program in zip(
            phases, last_steps, programs, strict=True
        )
    ]


class Batch:
    """Replicates that are held in memory together. Their values do not depend on the batch.

    Given a blank `log`, it writes every game there, and its trajectory has step 0 alone.
    """

    def __init__(
        self,
        model: Model,
        plans: list[PhasePlan],
        seed: CellSeed,
        replicates: range,
        log: GameLog[Array] | None = None,
    ) -> None:
        self.model, self.plans, self.seed, self.replicates = model, plans, seed, replicates
        self.log = log
        parameters, count = model.parameters, len(replicates)
        self.graphs = build_graphs(model, seed, replicates) if model.has_network else []
        self.matching = (
            NetworkMatching(self.graphs)
            if self.graphs
            else WellMixedMatching(parameters.agents, count)
        )
        self.rng_states = create_rng_states(seed.generate_words(replicates, COUNTER_INDEX))
        start = plans[0].program.start
        self.agents = create_agents(model, start, seed, replicates, self.graphs, self.rng_states)
        if parameters.tracked_agent_count:
            self.agents[protocol.TRACKING_FIELD] = self._draw_tracking_numbers()
        if log:
            self.agents[SUBJECT_FIELD] = np.tile(np.arange(1.0, parameters.agents + 1), (count, 1))
        self._updater = model.rule.population_function and PopulationUpdater(
            model, replicates, seed.create_generators(replicates, Stream.POPULATION_UPDATE)
        )
        self.trajectory_steps = np.array([0] if log else list_trajectory_steps(parameters))
        point_shape = (len(self.trajectory_steps), 3)
        self.results = protocol.Results(
            steps=np.full(count, parameters.max_step_count),
            played_steps=np.full(count, parameters.max_step_count),
            # A run of `rounds` steps has no window, and cannot fail the stop rule.
            converged=np.full(count, parameters.rounds > 0, np.uint8),
            drift=np.full(count, np.nan if parameters.rounds else 0.0),
            window_sums=np.zeros((count, 3)),
            trajectory=np.full((count, *point_shape), np.nan, np.float32),
            tracked=np.full((count, parameters.tracked_agent_count, *point_shape), np.nan, "f4"),
        )

    def play_phases(self, cancel_flag: Array) -> None:
        for index, plan in enumerate(self.plans):
            if index > 0:
                self._apply_event(index)
            self.play_phase(plan, cancel_flag)

    def _draw_tracking_numbers(self) -> Array:
        """The values of TRACKING_FIELD for a uniform sample of each replicate's agents."""
        count = self.model.parameters.tracked_agent_count
        numbers = np.zeros(self.agents["type"].shape, np.float32)
        generators = self.seed.create_generators(self.replicates, Stream.TRACKING)
        for row, generator in zip(numbers, generators, strict=True):
            row[generator.choice(len(row), count, replace=False)] = np.arange(1, count + 1)
        return numbers

    def _apply_event(self, plan_index: int) -> None:
        previous, plan = self.plans[plan_index - 1 : plan_index + 1]
        for name in self.agents.keys() - {"type"}:
            self.agents[name] = self.agents[name].astype(plan.program.dtype, copy=False)
        generators = [*self.seed.create_generators(self.replicates, Stream.EVENT, plan_index)]
        apply_event(
            self.model,
            previous.parameters,
            plan.program,
            plan.first_step,
            self.agents,
            self.graphs,
            generators,
        )

    def play_phase(self, plan: PhasePlan, cancel_flag: Array) -> None:
        """Play the steps of `plan`, with the population updates at its first step and within it."""
        kernel, step = _Kernel(self, plan, cancel_flag), plan.first_step
        interval = plan.parameters.population_update_interval if self._updater else MAX_STEPS
        # A run that has stopped is not updated, even if its last step is a multiple.
        while rows := np.flatnonzero(self.results.steps > step).tolist():
            if self._updater and step and step % interval == 0:
                old_graphs = self.graphs.copy()
                # After a signal, the kernel raises the error.
                updated = itertools.takewhile(lambda _: not cancel_flag[0], rows)
                self._updater.update_replicates(
                    plan.program, step, self.agents, self.graphs, updated
                )
                if any(map(operator.is_not, self.graphs, old_graphs, strict=True)):
                    assert isinstance(self.matching, NetworkMatching)
                    self.matching.replace_graphs(self.graphs)
                    kernel = _Kernel(self, plan, cancel_flag)
            last_step = min(step + interval - step % interval, plan.last_step)
            kernel.play_steps(step, last_step)
            if self.log:
                self._log_types(self.log.type[:, step:last_step])
            if (step := last_step) == plan.last_step:
                break

    def _log_types(self, logged_types: Array) -> None:
        """No game changes a type, so the present types are those of the whole phase."""
        if self.agents["type"].any():  # The log starts with learners.
            types = np.empty_like(self.agents["type"])
            subjects = self.agents[SUBJECT_FIELD].astype(np.intp) - 1
            np.put_along_axis(types, subjects, self.agents["type"], axis=1)
            logged_types[:] = types[:, None]


class _Kernel:
    """The compiled protocol of one plan, bound to the buffers of a batch."""

    def __init__(self, batch: Batch, plan: PhasePlan, cancel_flag: Array) -> None:
        matching, game, parameters = batch.matching, plan.program.game, plan.parameters
        verify_function(game)
        max_type_index = plan.program.specialization.type_indices[-1]
        layout = RecordLayout.from_agents(batch.agents, plan.program.dtype, max_type_index)
        replicate_count = len(batch.replicates)
        self._batch, self._game, self._layout = batch, game, layout
        self._is_first_plan = plan is batch.plans[0]
        self._bounds = np.zeros(3, np.int64)
        self._records = layout.allocate_records(replicate_count, matching.slot_count)
        self._game_buffers = allocate_game_buffers(game, replicate_count, matching.draw_length)
        population = Population(
            records=self._records,
            rng_states=batch.rng_states,
            slot_ranges=np.array([(run.start, run.stop) for run in matching.slot_runs]),
            slot_count=matching.slot_count,
            agent_count=parameters.agents,
        )
        phase = protocol.Phase(
            bounds=self._bounds,
            transient=parameters.rounds or parameters.transient,
            window=parameters.window,
            slope_tolerance=np.array([parameters.slope_tolerance]),
            freeze_check_interval=protocol.FREEZE_CHECK_INTERVAL,
            trajectory_steps=np.append(batch.trajectory_steps, MAX_STEPS + 2),
            point_count=len(batch.trajectory_steps),
            cancel_flag=cancel_flag,
            replicate_count=replicate_count,
            # The logs of several replicates are more streams than the processor can prefetch.
            lockstep_count=1 if batch.log else matching.lockstep_count,
            playing=np.zeros(matching.lockstep_count, np.int64),
        )
        # A frozen population skips its random numbers, which a later event or update would need.
        is_final = plan is batch.plans[-1] and not batch.model.rule.population_function
        can_freeze = plan.program.can_stop_early and is_final and not batch.log
        self._function = bind_compiled(
            partial(_emit_phase, game, layout, can_freeze, matching.create_emitter),
            (game.key, layout, can_freeze, matching.code_key),
            population,
            self._game_buffers,
            matching.buffers,
            phase,
            batch.results,
            batch.log or (),
        )

    def play_steps(self, first_step: int, last_step: int) -> None:
        """Play one phase, and replace the batch's agents."""
        batch, runs = self._batch, self._batch.matching.slot_runs
        # The point at `first_step` was recorded by the phase before, if there is one.
        is_start = self._is_first_plan and first_step == 0
        point_index = 0 if is_start else batch.trajectory_steps.searchsorted(first_step, "right")
        self._bounds[:] = first_step, last_step, point_index
        self._layout.pack_agents(batch.agents, runs, self._records)
        batch.agents.clear()
        status = self._function()
        if status == INVALID_STATE_STATUS:
            raise create_game_error(self._game, self._game_buffers)
        if status == protocol.CANCELLED_STATUS:
            raise InterruptedRunError(
                "Interrupted. Finished cells are kept; run the command again."
            )
        batch.agents = self._layout.unpack_agents(self._records, runs)


def _emit_phase(
    game: BlockFunction,
    layout: RecordLayout,
    can_freeze: bool,
    create_matching_emitter: Callable[..., WellMixedEmitter | NetworkEmitter],
    population: Population[Pointer, Value],
    game_buffers: GameBuffers[Pointer, Value],
    buffers: WellMixedBuffers[Pointer, Value] | NetworkBuffers[Pointer, Value],
    phase: protocol.Phase[Pointer, Value],
    results: protocol.Results[Pointer],
    log: GameLog[Pointer] | tuple[()],
) -> None:
    games = GameEmitter(game, layout, population, game_buffers, log or None)
    matching = create_matching_emitter(games, buffers)
    protocol.ProtocolEmitter(games, matching, phase, results, can_freeze).emit_phase()
