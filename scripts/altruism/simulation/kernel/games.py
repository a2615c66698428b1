"""Apply the rule's compiled game to a vector of pairs. The rule's content is opaque here."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from altruism.arrays import Array
from altruism.errors import AltruismError
from altruism.simulation.compiler.codegen import emit_block_function, emit_load_constants
from altruism.simulation.compiler.evaluation import create_failure_error
from altruism.simulation.compiler.program import STEP_INPUT, UPDATE_FUNCTIONS, BlockFunction
from altruism.simulation.kernel.game_log import GameLog, emit_log_games
from altruism.simulation.kernel.population import (
    Plane,
    Population,
    Record,
    RecordLayout,
    emit_agent_slots,
    emit_load_record,
)
from altruism.simulation.kernel.rng import emit_convert_words, emit_fill_words
from altruism.simulation.llvm.emitter import (
    Index,
    Pointer,
    Value,
    Variable,
    broadcast,
    call_intrinsic,
    emit_if,
    emit_range,
    emit_return,
    pack_bits,
    select,
    to_value,
)
from altruism.simulation.llvm.jit import allocate_aligned
from altruism.simulation.llvm.vector_math import emit_find_lowest_bit

INVALID_STATE_STATUS = 1
_MAX_DISTINCT_DICTATORS = 32


class GameBuffers[Buffer, Integer](NamedTuple):
    constants: Buffer
    failure: Buffer  # the inputs of a game that gave an invalid state, then the step
    distinct_dictators: Buffer  # slots
    draws: Buffer  # (the rule's draws, replicates, draw_length)
    draw_length: Integer


def allocate_game_buffers(
    game: BlockFunction, replicate_count: int, draw_length: int
) -> GameBuffers[Array, int]:
    return GameBuffers(
        constants=np.array(game.constants, np.float64),
        failure=np.zeros(len(game.inputs) + 1),
        distinct_dictators=np.zeros(_MAX_DISTINCT_DICTATORS, np.int64),
        draws=allocate_aligned((len(game.draws), replicate_count, draw_length), np.float32),
        draw_length=draw_length,
    )


def create_game_error(game: BlockFunction, buffers: GameBuffers[Array, int]) -> AltruismError:
    """The error for a kernel that has returned INVALID_STATE_STATUS."""
    inputs = zip((*game.inputs, STEP_INPUT), buffers.failure.tolist(), strict=True)
    return create_failure_error(game, dict(inputs))


class GameEmitter:
    """Emits the draws and the games of one rule, for one record layout."""

    def __init__(
        self,
        game: BlockFunction,
        layout: RecordLayout,
        population: Population[Pointer, Value],
        buffers: GameBuffers[Pointer, Value],
        log: GameLog[Pointer] | None,
    ) -> None:
        self.game, self.layout, self.population, self.buffers = game, layout, population, buffers
        self._log = log
        # For the recipient and for the dictator, the fields that a game can change.
        self.changed_fields = [
            [name for name in layout.fields if f"{role}.{name}" in game.outputs]
            for role in UPDATE_FUNCTIONS
        ]
        self._constants = emit_load_constants(game, buffers.constants)

    def emit_draws(self, emit_replicates: Callable[[], Iterator[Value]], game_count: Index) -> None:
        """Draw the random numbers of the next `game_count` games of each replicate."""
        first, last = Variable(-1), Variable(0)
        for replicate in emit_replicates():
            first.value, last.value = select(first.value < 0, replicate, first.value), replicate
            state = self.population.rng_states.get_row(replicate)
            for draws in self._get_draw_rows(replicate).values():
                emit_fill_words(state, draws.view(np.uint32), game_count)
        # The rows of all replicates are converted in one pass, so that short rows fill its vectors.
        count = (last.value - first.value) * self.buffers.draw_length + game_count
        for name, draws in self._get_draw_rows(first.value).items():
            emit_convert_words(draws, count, self.game.draws[name])

    def emit_games(
        self,
        replicate: Value,
        step: Value,
        emit_load_draws: Callable[[Pointer], Value],
        players: tuple[Record, Record],
        emit_active_mask: Callable[[], Value],
    ) -> list[Record]:
        """The new records of `players`: a vector of recipients, and one of their dictators.

        `emit_load_draws` gives the draws of these games, from the row of one draw.
        `emit_active_mask` gives the lanes that are not padding. It runs only if a lane is invalid.
        """
        lane_count = players[0][0].lane_count or 1
        inputs = self._decode_players(*players) | {
            name: emit_load_draws(draws) for name, draws in self._get_draw_rows(replicate).items()
        }
        inputs[STEP_INPUT] = broadcast(step.astype(np.float64), lane_count)
        outputs, is_invalid = self._emit_rule(inputs, lane_count)
        with emit_if(call_intrinsic("vector.reduce.or", is_invalid), is_likely=False):
            failed_lanes = pack_bits(is_invalid & emit_active_mask())
            with emit_if(failed_lanes != 0):
                lane = emit_find_lowest_bit(failed_lanes)
                for index, name in enumerate((*self.game.inputs, STEP_INPUT)):
                    self.buffers.failure[index] = inputs[name].get_lane(lane).astype(np.float64)
                emit_return(INVALID_STATE_STATUS)
        if self._log:
            recipients, dictators = map(self.layout.emit_decode, players)
            offset = step * self.population.agent_count
            round_log = GameLog(*(values.get_row(replicate) + offset for values in self._log))
            emit_log_games(round_log, dictators, recipients, outputs["gift"])
        return [
            self.layout.emit_update(record, {name: outputs[f"{role}.{name}"] for name in fields})
            for role, record, fields in zip(
                UPDATE_FUNCTIONS, players, self.changed_fields, strict=True
            )
        ]

    def emit_is_frozen(self, replicate: Value) -> Value:
        """Whether no game can change either player, for a rule without draws or step number.

        The answer is false if the population has many distinct dictators.
        """
        planes = self.layout.get_planes(self.population, replicate)
        dictators, can_change = self.buffers.distinct_dictators, Variable(0)
        dictator_count = Variable(0)
        for slot in emit_agent_slots(self.population, stop_flag=can_change):
            is_known = Variable(0)
            for index in emit_range(0, dictator_count.value, stop_flag=is_known):
                is_known.value = self._emit_are_equal_dictators(planes, slot, dictators[index])
            with emit_if(is_known.value == 0):
                dictators[dictator_count.value] = slot
                dictator_count.value += 1
                can_change.value = (dictator_count.value == _MAX_DISTINCT_DICTATORS).astype(int)
        for slot in emit_agent_slots(self.population, stop_flag=can_change):
            for index in emit_range(0, dictator_count.value, stop_flag=can_change):
                recipient, dictator = (
                    [broadcast(field, 1) for field in emit_load_record(planes, player)]
                    for player in (slot, dictators[index])
                )
                inputs = self._decode_players(recipient, dictator)
                outputs, has_changed = self._emit_rule(inputs, 1)
                for name, value in outputs.items():
                    if name != "gift":
                        has_changed |= value != inputs[name]
                can_change.value = has_changed.get_lane(0).astype(int)
        return can_change.value == 0

    def _emit_are_equal_dictators(
        self, planes: Sequence[Plane], first_slot: Value, second_slot: Value
    ) -> Value:
        first, second = (
            self.layout.emit_decode(emit_load_record(planes, slot))
            for slot in (first_slot, second_slot)
        )
        are_equal = to_value(True, np.bool_)
        for name in first:
            if f"dictator.{name}" in (*self.game.inputs, *self.game.outputs):
                are_equal &= first[name] == second[name]
        return are_equal.astype(int)

    def _get_draw_rows(self, replicate: Value) -> dict[str, Pointer]:
        return {
            name: self.buffers.draws.get_row(index) + self.buffers.draw_length * replicate
            for index, name in enumerate(self.game.draws)
        }

    def _decode_players(self, recipient: Record, dictator: Record) -> dict[str, Value]:
        return {
            f"{role}.{name}": value
            for role, record in zip(UPDATE_FUNCTIONS, (recipient, dictator), strict=True)
            for name, value in self.layout.emit_decode(record).items()
        }

    def _emit_rule(
        self, inputs: dict[str, Value], lane_count: int
    ) -> tuple[dict[str, Value], Value]:
        """The game's outputs by name, and the lanes in which they are invalid."""
        results, is_invalid = emit_block_function(self.game, inputs, self._constants, lane_count)
        return dict(zip(self.game.outputs, results, strict=True)), is_invalid
