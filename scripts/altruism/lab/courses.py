"""The course of laboratory sessions: what each subject gave, received and expected by round."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from altruism.arrays import Array
from altruism.errors import AltruismError
from altruism.lab.readers.raw_table import reject_rows
from altruism.lab.row_labels import identify_clusters

_MAX_SUBJECT_ROUNDS = 10_000_000
_MAX_INFERRED_TOKENS = 100
_AMOUNT_COLUMNS = ["donation", "received", "expectation"]


class Course(NamedTuple):
    """Sessions of one size. Each array holds shares or NaN, as (sessions, rounds, subjects)."""

    gave: Array
    received: Array
    expected: Array


def reject_duplicate_rounds(decisions: pd.DataFrame, treatment_indices: Array, name: str) -> None:
    """`name` is that of the column of rounds. The error lists equal rows next to each other."""
    labels = [decisions[key] for key in ("session", "subject", "round")]
    keys = identify_clusters([*labels, pd.Series(treatment_indices)])
    order = np.argsort(keys, stable=True)
    problem = (
        "repeats the round of a subject in her session. Delete the copies, or check "
        "`session_column` and `subject_column`"
    )
    rounds = decisions["round"].astype(str).rename(name).iloc[order]
    reject_rows(rounds, np.bincount(keys)[keys[order]] > 1, problem)


def build_courses(decisions: pd.DataFrame) -> list[Course]:
    """A course for each size of session. A session starts at its own first round."""
    rows = decisions[[*_AMOUNT_COLUMNS, "round"]].reset_index(drop=True)
    rows["session"] = identify_clusters([decisions["session"]])
    rows["subject"] = identify_clusters([decisions["session"], decisions["subject"]])
    by_session = rows.groupby("session")
    rows["round"] -= by_session["round"].transform("min")
    rows["size"] = by_session["subject"].transform("nunique")
    # Subjects whose answers never change come last, as the model's confederates do.
    answers = rows.groupby("subject")[["donation", "expectation"]]
    is_constant = ~(answers.transform("max") > answers.transform("min")).any(axis=1)
    order = rows["subject"] + len(rows) * is_constant
    rows["subject"] = order.groupby(rows["session"]).rank(method="dense").astype(int) - 1
    return [_build_course(group) for _, group in rows.groupby("size")]


def _build_course(rows: pd.DataFrame) -> Course:
    indices = (pd.factorize(rows["session"], sort=True)[0], rows["round"], rows["subject"])
    session_count, round_count, size = (int(values.max()) + 1 for values in indices)
    if session_count * round_count * size > _MAX_SUBJECT_ROUNDS:
        raise AltruismError(
            f"the sessions of {size:,} subjects span {round_count:,} rounds, which exceeds the "
            f"limit of {_MAX_SUBJECT_ROUNDS:,} subject-rounds. Check `round_column`."
        )
    amounts = np.full((session_count, round_count, size, len(_AMOUNT_COLUMNS)), np.nan)
    amounts[indices] = rows[_AMOUNT_COLUMNS].to_numpy()
    return Course(*np.moveaxis(amounts, -1, 0))


def infer_token_count(decisions: pd.DataFrame) -> int | None:
    """The fewest tokens that express every share, as in a table of `simulate_sessions`."""
    shares = np.unique(decisions[_AMOUNT_COLUMNS].fillna(0))
    for count in range(1, _MAX_INFERRED_TOKENS + 1):
        if np.allclose(shares * count, (shares * count).round(), rtol=0, atol=1e-4):
            return count
    return None
