"""Laboratory sessions: replicates of `rounds` steps, with a log of the games. Not in the paper."""

from collections.abc import Mapping

import numpy as np

from altruism.arrays import Array
from altruism.errors import AltruismError
from altruism.parameters import Parameters
from altruism.simulation.agents import LEARNER_TYPE_INDEX, enforce_types
from altruism.simulation.batch import Batch, plan_phases
from altruism.simulation.kernel.game_log import NO_ROLE, GameLog
from altruism.simulation.kernel.rng import draw_values
from altruism.simulation.model import Model
from altruism.simulation.responses import report_expectations
from altruism.simulation.seeds import CellSeed

_BATCH_SIZE = 2**19  # rows of the log and edges, summed over the sessions of a batch
_DTYPES = GameLog(partner="i4", role="i1", type="i1", gave="f8", received="f8", expected="f8")
_BLANKS = GameLog(0, NO_ROLE, LEARNER_TYPE_INDEX, gave=np.nan, received=np.nan, expected=np.nan)


def allocate_log(parameters: Parameters, session_count: int) -> GameLog[Array]:
    """An uninitialized log."""
    assert parameters.rounds
    shape = session_count, parameters.rounds, parameters.agents
    return GameLog(*(np.empty(shape, dtype) for dtype in _DTYPES))


def slice_log(log: GameLog[Array], sessions: slice) -> GameLog[Array]:
    return GameLog(*(values[sessions] for values in log))


def count_batch_sessions(model: Model) -> int:
    session_size = model.parameters.rounds * model.parameters.agents + model.edge_count
    return max(1, _BATCH_SIZE // session_size)


def record_sessions(
    model: Model,
    seed: CellSeed,
    sessions: range,
    start: Mapping[str, Array] = frozendict(),
    *,
    out: GameLog[Array] | None = None,
    cancel_flag: Array | None = None,
) -> GameLog[Array]:
    """The games of the replicates `sessions`, which have the same values without a log.

    `start` may give the initial "aspiration" and "donation", each broadcast to (sessions,
    subjects). Where it is NaN, the rule's own initial value remains. `out` receives the result.
    """
    parameters, plans = model.parameters, plan_phases(model)
    log = out or allocate_log(parameters, len(sessions))
    shape = len(sessions), parameters.agents
    start = {name: np.broadcast_to(values, shape) for name, values in start.items()}
    batch_length = count_batch_sessions(model)
    for first in range(0, len(sessions), batch_length):
        rows = slice(first, first + batch_length)
        batch = Batch(model, plans, seed, sessions[rows], batch_log := slice_log(log, rows))
        if start:
            _replace_initial_states(batch, {name: values[rows] for name, values in start.items()})
        for values, blank in zip(batch_log, _BLANKS, strict=True):
            values.fill(blank)
        batch.play_phases(np.zeros(1, np.uint8) if cancel_flag is None else cancel_flag)
        if parameters.changes_responses:
            # These draws follow those of the last game, so they change no game.
            draws = draw_values(batch.rng_states, batch_log.expected[0].size, "normal")
            report_expectations(model, batch_log.expected, batch_log.type, draws)
    return log


def _replace_initial_states(batch: Batch, start: Mapping[str, Array]) -> None:
    for name, values in start.items():
        if ((values < 0) | (values > 1)).any():
            raise AltruismError(f"An initial {name} is outside 0 to 1.")
        # Adding zero clears the sign of -0.0, where the kernel stores a type.
        batch.agents[name] = np.where(np.isnan(values), batch.agents[name], values + 0.0)
    enforce_types(batch.agents, batch.plans[0].program)
