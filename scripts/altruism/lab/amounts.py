"""Convert columns of amounts to shares of the endowment, and check their range and units."""

import numpy as np
import pandas as pd

from altruism.arrays import Array
from altruism.errors import AltruismError
from altruism.lab.numbers import NumberColumn, parse_numbers
from altruism.lab.readers.raw_table import reject_rows

MAX_DECISIONS = 100_000_000


def read_counts(column: NumberColumn, is_used: Array) -> Array:
    counts = column.read_values(is_used)
    is_invalid = (counts < 0) | (counts % 1 != 0) | (column.units[is_used] != "")
    problem = "is not a count: it should be a whole number of decisions, not a percentage"
    reject_rows(column.text[is_used], is_invalid, problem)
    if counts.sum() > MAX_DECISIONS:
        raise AltruismError(
            f"`{column.text.name}` sums to more than the limit of {MAX_DECISIONS:,}."
        )
    return counts


def read_endowments(endowment: NumberColumn | float, is_used: Array) -> Array:
    if not isinstance(endowment, NumberColumn):
        return np.full(is_used.sum(), endowment)
    endowments = endowment.read_values(is_used)
    problem = (
        "is no endowment: it should be above zero. To leave out such rows, add "
        f"`{endowment.text.name}: {{above: 0}}` to `where`"
    )
    reject_rows(endowment.text, is_used & (endowment.values <= 0), problem)
    return endowments


def read_amounts(
    column: NumberColumn, endowment: NumberColumn | float, is_used: Array, *, has_missing: bool
) -> tuple[Array, Array]:
    """The amounts and their endowments. That of a percentage is 100.

    `has_missing` is whether the dataset sets `missing`.
    """
    text, units = column.text[is_used], column.units[is_used]
    amounts, endowments = column.read_values(is_used), read_endowments(endowment, is_used)
    is_percentage, has_unit = units == "%", units != ""
    is_plain = is_percentage.any() & ~is_percentage & (amounts != 0) & (endowments != 100)
    reject_rows(text, is_plain, "has no percent sign, unlike other rows. Use one unit")
    first_unit = next(iter(units[has_unit]), "")
    expected = endowment.units[is_used] if isinstance(endowment, NumberColumn) else first_unit
    is_mismatch = has_unit & ~is_percentage & (expected != "") & (units != expected)
    reject_rows(text, is_mismatch, "is not in the endowment's currency. Use one unit")

    endowments = np.where(is_percentage, 100, endowments)
    if (is_labelled := (column.labels != column.text).to_numpy()[is_used]).any():
        is_anchor = np.isin(amounts, np.outer([0, 0.5, 1], np.unique(endowments)))
        is_labelled &= ~(is_anchor & has_missing)
        _reject_labelled_amounts(text[is_labelled], column.labels[is_used][is_labelled])
    remedy = "If it is a code for no answer, list it in `missing`"
    reject_rows(text, amounts < 0, f"is below zero. {remedy}")
    # A spreadsheet's sum can end in ...00000004.
    reject_rows(text, amounts > endowments * (1 + 1e-12), f"is above the endowment. {remedy}")
    return np.minimum(amounts, endowments), endowments


def _reject_labelled_amounts(codes: pd.Series, labels: pd.Series) -> None:
    """Reject those of `codes` whose `labels` are no numbers, such as 99 for "Refused"."""
    is_word = parse_numbers(labels)[[".", ","]].isna().all(axis=1).to_numpy()
    if words := dict(zip(codes[is_word], labels[is_word], strict=True)):
        raise AltruismError(
            f"`{codes.name}` has amounts whose value labels are no numbers: "
            f"{', '.join(f'{code} ({label})' for code, label in words.items())}. Add "
            f"`missing: [{', '.join(words)}]` if they stand for no answer. Once `missing` is "
            "set, even to [], a label on none, half or all of the endowment is accepted."
        )
