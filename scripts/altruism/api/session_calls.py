"""The Python interface to laboratory sessions: their games, and the power of an experiment."""

import math
from collections.abc import Mapping
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field

from altruism.api.cell_calls import Call, get_node_names, validate_call
from altruism.arrays import Array
from altruism.config.validation import ConfigError, check_limits, raise_config_error
from altruism.errors import AltruismError
from altruism.execution.thread_pool import map_tasks
from altruism.parameters import DEFAULT_SEED, INTEGER, MAX_STEPS
from altruism.simulation.kernel.game_log import DICTATOR, ROLES, GameLog
from altruism.simulation.seeds import CellSeed
from altruism.simulation.sessions import (
    allocate_log,
    count_batch_sessions,
    record_sessions,
    slice_log,
)
from altruism.store.cells import Cell, split_range
lazy from altruism.statistics.power import estimate_rejection_rate


def _convert_to_list(value: object) -> object:
    return np.array(value, object, ndmin=1).tolist()


class _SimulationCall(Call):
    sessions: Annotated[int, Field(ge=1, le=10**8), INTEGER] = 1


class _PowerCall(Call):
    treatment: dict[str, object] = Field(default_factory=dict)
    sessions: Annotated[
        list[Annotated[int, Field(ge=2, le=10_000), INTEGER]],
        Field(min_length=1),
        BeforeValidator(_convert_to_list),
    ] = Field(default_factory=list)
    from_round: Annotated[int, Field(ge=1, le=MAX_STEPS), INTEGER] = 1
    experiments: Annotated[int, Field(ge=1, le=10**6), INTEGER] = 1


def simulate_sessions(
    *,
    sessions: int = 10,
    seed: int = DEFAULT_SEED,
    threads: int | None = None,
    datasets: Mapping[str, Mapping[str, object]] | None = None,
    **parameters: object,
) -> pd.DataFrame:
    """Simulate `sessions` groups of `agents` subjects for `rounds` rounds. Not from the paper.

    Returns a row for each subject and round: session, round, subject and partner (all from 1),
    role, type, and the shares gave, received and expected, which are blank where they do not apply.
    Session k is replicate k - 1 of `simulate`, whose other arguments these are.
    """
    cell, call = validate_call(
        _SimulationCall,
        parameters,
        sessions=sessions,
        seed=seed,
        threads=threads,
        datasets=datasets,
    )
    _check_cell(cell, call.sessions, held_session_count=call.sessions)
    log, cell_seed = (
        allocate_log(cell.parameters, call.sessions),
        CellSeed(cell.parameters, call.seed),
    )
    numbers = np.empty((3, *log.role.shape), np.int32)
    round_and_subject = np.indices(log.role.shape[1:], np.int32)[:, None] + 1

    def record_task(task: range, cancel_flag: Array) -> None:
        rows = slice(task.start, task.stop)
        record_sessions(
            cell.model, cell_seed, task, out=slice_log(log, rows), cancel_flag=cancel_flag
        )
        numbers[0, rows] = np.arange(task.start + 1, task.stop + 1, dtype=np.int32)[:, None, None]
        numbers[1:, rows] = round_and_subject

    tasks = _split_sessions(cell, range(call.sessions), call.thread_count)
    map_tasks(record_task, tasks, call.thread_count)
    return _build_game_table(cell, numbers.reshape(3, -1), GameLog(*map(np.ravel, log)))


def _build_game_table(cell: Cell, numbers: Array, log: GameLog[Array]) -> pd.DataFrame:
    def decode_names(codes: Array, names: list[str]) -> pd.Categorical:
        return pd.Categorical.from_codes(codes, pd.Index(names), validate=False)

    columns = {
        **dict(zip(("session", "round", "subject"), numbers, strict=True)),
        **log._asdict(),
        "partner": pd.arrays.IntegerArray(log.partner, log.role < 0),
        "role": decode_names(log.role, list(ROLES)),
        "type": decode_names(log.type, list(cell.model.rule.agent_types)),
    }
    if node_names := get_node_names(cell):
        columns["subject_name"] = decode_names(columns["subject"] - 1, node_names)
    return pd.DataFrame(columns, copy=False)


def estimate_power(
    *,
    treatment: Mapping[str, object],
    sessions: int | np.typing.ArrayLike,
    from_round: int = 1,
    experiments: int = 10_000,
    seed: int = DEFAULT_SEED,
    threads: int | None = None,
    datasets: Mapping[str, Mapping[str, object]] | None = None,
    **parameters: object,
) -> pd.DataFrame:
    """The share of simulated experiments that detect a treatment at 5%. Not from the paper.

    A session's outcome is the mean gift of the subjects without a fixed state, from the round
    `from_round` on. The two arms are compared by Welch's two-sided test.

    Args:
        treatment: The parameters in which the treatment differs from the control.
        sessions: Each number of sessions in one arm for which to estimate the power.
        from_round: The first round of the outcome, counted from 1.
        experiments: The number of simulated experiments.
        parameters: Those of the control. The other arguments are those of `simulate_sessions`.

    Returns:
        The columns sessions, power, power_low and power_high (a 95% interval for the simulation's
        error), and mean_difference (the treatment's outcome less the control's).
    """
    shared = {"seed": seed, "threads": threads, "datasets": datasets}
    design = {"sessions": sessions, "from_round": from_round, "experiments": experiments}
    control, call = validate_call(_PowerCall, parameters, treatment=treatment, **design, **shared)
    try:
        treated, _ = validate_call(Call, parameters | call.treatment, **shared)
    except ConfigError as error:
        raise_config_error(f"treatment: {problem}" for problem in error.problems)
    count = call.experiments * max(call.sessions)
    for cell in (control, treated):
        _check_cell(cell, count, held_session_count=1)
        if call.from_round > cell.parameters.rounds:
            raise AltruismError(
                f"from_round is {call.from_round}, but should be at most rounds "
                f"({cell.parameters.rounds})."
            )
    # Two cells may share their random numbers, so the arms take different replicates.
    outcomes = [
        _simulate_outcomes(cell, range(arm * count, (arm + 1) * count), call)
        for arm, cell in enumerate((control, treated))
    ]
    rows = [
        {"sessions": size} | estimate_rejection_rate(*(values[:size] for values in outcomes))
        for size in call.sessions
    ]
    return pd.DataFrame(rows)


def _simulate_outcomes(cell: Cell, sessions: range, call: _PowerCall) -> Array:
    """Of shape (sessions in an arm, experiments). NaN if only confederates gave in a session."""
    seed, rounds = CellSeed(cell.parameters, call.seed), slice(call.from_round - 1, None)

    def compute_outcomes(task: range, cancel_flag: Array) -> Array:
        log = record_sessions(cell.model, seed, task, cancel_flag=cancel_flag)
        is_counted = log.role[:, rounds] == DICTATOR
        is_counted &= ~cell.model.rule.has_fixed_state.take(log.type[:, rounds])
        totals = np.where(is_counted, log.gave[:, rounds], 0).sum(axis=(1, 2))
        with np.errstate(invalid="ignore"):
            return np.divide(totals, is_counted.sum(axis=(1, 2)))

    tasks = _split_sessions(cell, sessions, call.thread_count)
    outcomes = np.concatenate(map_tasks(compute_outcomes, tasks, call.thread_count))
    if np.isnan(outcomes).all():
        raise AltruismError("All gifts of one arm come from agents with a fixed state.")
    return outcomes.reshape(-1, call.experiments)


def _check_cell(cell: Cell, session_count: int, held_session_count: int) -> None:
    if not cell.parameters.rounds:
        raise AltruismError("rounds is not set. A session needs a fixed length, such as rounds=15.")
    row_count = cell.parameters.rounds * cell.parameters.agents
    sizes = {"runs": session_count, "session_rows": session_count * row_count}
    if errors := [*check_limits("The call", **sizes, returned_rows=held_session_count * row_count)]:
        raise_config_error(errors)


def _split_sessions(cell: Cell, sessions: range, thread_count: int) -> list[range]:
    """Tasks of at most one batch. Unless one suffices, each thread gets equally many."""
    task_count = math.ceil(len(sessions) / count_batch_sessions(cell.model))
    if task_count > 1:
        task_count += -task_count % thread_count
    return split_range(sessions, math.ceil(len(sessions) / task_count))
