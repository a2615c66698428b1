"""The record of every game of a batch: who gave what to whom."""

from typing import NamedTuple

import numpy as np

from altruism.simulation.llvm.emitter import Pointer, Value, allocate_local, emit_if, emit_range

# The field that holds an agent's number from 1, wherever the matching moves her. Padding has 0.
SUBJECT_FIELD = "subject number"
ROLES = ("dictator", "recipient")
DICTATOR, RECIPIENT, NO_ROLE = 0, 1, -1


class GameLog[Buffer](NamedTuple):
    """Arrays of shape (sessions, rounds, subjects). An amount is NaN where it does not apply."""

    partner: Buffer  # the partner's number from 1, or 0 for a subject without a game in the round
    role: Buffer
    type: Buffer  # the type index
    gave: Buffer
    received: Buffer
    expected: Buffer  # The kernel writes the aspiration before the game.


def emit_log_games(
    log: GameLog[Pointer], dictators: dict[str, Value], recipients: dict[str, Value], gifts: Value
) -> None:
    """Write a vector of games to the `log` of one round. The players have not yet been updated."""
    players = dictators, recipients  # in the order of ROLES
    numbers = [_emit_spill(player[SUBJECT_FIELD].astype(np.int32)) for player in players]
    aspirations = [_emit_spill(player["aspiration"].astype(np.float64)) for player in players]
    amounts = _emit_spill(gifts.astype(np.float64))
    for lane in emit_range(0, gifts.lane_count or 1):
        with emit_if(numbers[DICTATOR][lane] != 0):
            for role, other_role in ((DICTATOR, RECIPIENT), (RECIPIENT, DICTATOR)):
                index = numbers[role][lane].astype(np.int64) - 1
                log.partner[index], log.role[index] = numbers[other_role][lane], role
                (log.gave, log.received)[role][index] = amounts[lane]
                log.expected[index] = aspirations[role][lane]


def _emit_spill(vector: Value) -> Pointer:
    """A copy of `vector` on the stack, where a loop can index it."""
    lanes = allocate_local(vector.lane_count or 1, vector.dtype)
    lanes[0] = vector
    return lanes
