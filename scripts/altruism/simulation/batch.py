"""Run a batch of replicates of one cell, one phase of its schedule at a time."""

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
from altruism.simulation.kernel.games import (
    INVALID_STATE_STATUS,
    GameBuffers,
    GameEmitter,
    allocate_game_buffers,
    create_game_error,
)
from altruism.simulation.kernel.network import NetworkBuffers, NetworkEmitter, NetworkMatching
from altruism.simulation.kernel.population import Population, RecordLayout
from altruism.simulation.kernel.rng import create_rng_states
from altruism.simulation.kernel.well_mixed import (
    WellMixedBuffers,
    WellMixedEmitter,
    WellMixedMatching,
)
from altruism.simulation.llvm.emitter import Pointer, Value
from altruism.simulation.llvm.jit import call_compiled
from altruism.simulation.model import Model, list_trajectory_steps
from altruism.simulation.networks import build_graphs
from altruism.simulation.seeds import CellSeed, Stream


class PhasePlan(NamedTuple):
    """The steps between two events, and the rule as it is specialized for them."""

    first_step: int
    last_step: int
    parameters: Parameters
    program: RuleProgram


def plan_phases(model: Model) -> list[PhasePlan]:
    phases = model.parameters.apply_events()
    last_steps = [*(step for step, _ in phases[1:]), model.parameters.max_steps]
    programs = build_programs(model.rule, model.parameters, model.dispersed_rates)
    return [
        PhasePlan(first_step, last_step, parameters, program)
        for (first_step, parameters), last_step, program in zip(
            phases, last_steps, programs, strict=True
        )
    ]


class Batch:
    """Replicates that are held in memory together. Their values do not depend on the batch."""

    def __init__(
        self, model: Model, plans: list[PhasePlan], seed: CellSeed, replicates: range
    ) -> None:
        self.model, self.plans, self.seed, self.replicates = model, plans, seed, replicates
        parameters, count = model.parameters, len(replicates)
        self.graphs = build_graphs(model, seed, replicates) if model.has_network else []
        self.matching = (
            NetworkMatching(self.graphs)
            if self.graphs
            else WellMixedMatching(parameters.agents, count)
        )
        self.rng_states = create_rng_states([seed.create_sequence(r) for r in replicates])
        start = plans[0].program.start
        self.agents = create_agents(model, start, seed, replicates, self.graphs, self.rng_states)
        if parameters.tracked_agent_count:
            self.agents[protocol.TRACKING_FIELD] = np.stack(
                [*map(self._draw_tracking_numbers, replicates)]
            )
        self.trajectory_steps = np.array(list_trajectory_steps(parameters))
        point_shape = (len(self.trajectory_steps), 3)
        self.results = protocol.Results(
            steps=np.full(count, parameters.max_steps),
            played_steps=np.full(count, parameters.max_steps),
            converged=np.zeros(count, np.uint8),
            drift=np.zeros(count),
            window_sums=np.zeros((count, 3)),
            trajectory=np.full((count, *point_shape), np.nan, np.float32),
            tracked=np.full((count, parameters.tracked_agent_count, *point_shape), np.nan, "f4"),
        )

    def play_phases(self, cancel_flag: Array) -> None:
        for index, plan in enumerate(self.plans):
            if index > 0:
                self._apply_event(index)
            self.play_phase(plan, cancel_flag)

    def _draw_tracking_numbers(self, replicate: int) -> Array:
        """The values of TRACKING_FIELD for a uniform sample of the agents."""
        agent_count, count = self.model.parameters.agents, self.model.parameters.tracked_agent_count
        generator = self.seed.create_generator(replicate, Stream.TRACKING)
        numbers = np.zeros(agent_count, np.float32)
        numbers[generator.choice(agent_count, count, replace=False)] = np.arange(1, count + 1)
        return numbers

    def _apply_event(self, phase_index: int) -> None:
        previous, plan = self.plans[phase_index - 1 : phase_index + 1]
        for name in self.agents.keys() - {"type"}:
            self.agents[name] = self.agents[name].astype(plan.program.dtype, copy=False)
        for row, replicate in enumerate(self.replicates):
            apply_event(
                self.model,
                previous.parameters,
                plan.parameters,
                plan.first_step,
                {name: values[row] for name, values in self.agents.items()},
                self.graphs[row] if self.graphs else None,
                self.seed.create_generator(replicate, Stream.EVENT, phase_index),
            )

    def play_phase(self, plan: PhasePlan, cancel_flag: Array) -> None:
        matching, game = self.matching, plan.program.game
        verify_function(game)
        layout = RecordLayout.from_agents(self.agents, plan.program.dtype)
        population = Population(
            records=layout.pack_agents(self.agents, matching.slots, matching.slot_count),
            rng_states=self.rng_states,
            slot_ranges=np.array(matching.slot_ranges),
            slot_count=matching.slot_count,
            agent_count=plan.parameters.agents,
        )
        self.agents.clear()
        game_buffers = allocate_game_buffers(game, len(self.replicates), matching.draw_length)
        # A frozen population skips its random numbers, which a later event would need.
        can_freeze = plan.program.can_stop_early and plan is self.plans[-1]
        status = call_compiled(
            partial(_emit_phase, game, layout, can_freeze, matching.create_emitter),
            (game.key, layout, can_freeze, matching.code_key),
            population,
            game_buffers,
            matching.buffers,
            self._describe_phase(plan, cancel_flag),
            self.results,
        )
        if status == INVALID_STATE_STATUS:
            raise create_game_error(game, game_buffers)
        if status == protocol.CANCELLED_STATUS:
            raise InterruptedRunError(
                "Interrupted. Finished cells are kept; run the command again."
            )
        self.agents = layout.unpack_agents(population.records, matching.slots)

    def _describe_phase(self, plan: PhasePlan, cancel_flag: Array) -> protocol.Phase[Array, int]:
        parameters, steps = plan.parameters, self.trajectory_steps
        # The point at an event's step was recorded before the event.
        first_point_index = 0 if plan is self.plans[0] else int((steps <= plan.first_step).sum())
        return protocol.Phase(
            first_step=plan.first_step,
            last_step=plan.last_step,
            first_point_index=first_point_index,
            transient=parameters.transient,
            window=parameters.window,
            slope_tolerance=np.array([parameters.slope_tolerance]),
            freeze_check_interval=protocol.FREEZE_CHECK_INTERVAL,
            trajectory_steps=np.append(steps, MAX_STEPS + 2),
            point_count=len(steps),
            cancel_flag=cancel_flag,
            replicate_count=len(self.replicates),
            lockstep_count=self.matching.lockstep_count,
            playing=np.zeros(self.matching.lockstep_count, np.int64),
        )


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
) -> None:
    games = GameEmitter(game, layout, population, game_buffers)
    matching = create_matching_emitter(games, buffers)
    protocol.ProtocolEmitter(games, matching, phase, results, can_freeze).emit_phase()
