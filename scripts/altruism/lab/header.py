"""Find the header and the columns that a dataset's settings name."""

import math
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from altruism.arrays import Array
from altruism.config.datasets import DatasetSettings
from altruism.errors import AltruismError
from altruism.lab.readers.raw_table import Layout, Row, normalize_text
from altruism.lab.row_labels import MISSING_VALUES

_CONTEXT_COLUMN_COUNT = 3
# The columns that together identify a group in oTree's exports.
OTREE_GROUP_KEY = r"^session\.code$|subsession\.round_number$|group\.id_in_subsession$"
# The usual names of a column of rounds, in oTree, z-Tree and other files.
ROUND_NAME = r"(?i)^\s*(subsession\.)?(round|period)([ _]?(number|no|nr))?\s*$"
_QUALTRICS_DESCRIPTIONS = {("ResponseId", "Response ID"), ("StartDate", "Start Date")}


def parse_fixed_endowment(settings: DatasetSettings) -> float | None:
    """The endowment, or None if it is a column name."""
    try:
        endowment = float(settings.endowment)
    except ValueError:
        return None
    if not 0 < endowment < math.inf:
        raise AltruismError(
            f"`endowment` is {settings.endowment}, but should be a number above zero or a column."
        )
    return endowment


def get_amount_names(settings: DatasetSettings) -> list[str]:
    return settings.donation or settings.kept or []


def _list_other_names(settings: DatasetSettings) -> list[str]:
    names = [
        None if parse_fixed_endowment(settings) else settings.endowment,
        settings.count_column,
        settings.expectation_column,
        settings.by,
        *settings.where,
        *settings.unit_columns,
        settings.subject_column,
        settings.round_column,
        settings.received_column,
        *settings.dictator_where,
    ]
    return list(dict.fromkeys(filter(None, names)))


def _match_wildcard(pattern: str, names: Row) -> list[str]:
    """The text that the `*` of `pattern` stands for in each matching name."""
    prefix, wildcard, suffix = normalize_text(pattern).partition("*")
    normalized = list(map(normalize_text, names))
    if not wildcard or normalize_text(pattern) in normalized:
        return []
    expression = re.compile(f"{re.escape(prefix)}(.+){re.escape(suffix)}")
    return list(dict.fromkeys(m[1] for name in normalized if (m := expression.fullmatch(name))))


def list_rounds(settings: DatasetSettings, header: Row) -> list[dict[str, str]]:
    """For each column of amounts, a map from the configured names to that round's column names.

    The first configured amount name stands for the amounts of every round.
    """
    amount_names, rounds = get_amount_names(settings), []
    for amount_name in amount_names:
        for match in _match_wildcard(amount_name, header) or ["*"]:
            names = {amount_names[0]: amount_name.replace("*", match, 1)}
            for name in _list_other_names(settings):
                has_wildcard = bool(_match_wildcard(name, header))
                names.setdefault(name, name.replace("*", match, 1) if has_wildcard else name)
            rounds.append(names)
    return rounds


def list_numeric_names(settings: DatasetSettings, rounds: list[dict[str, str]]) -> list[str]:
    """The columns of amounts, endowments, counts and round numbers, over all `rounds`."""
    roles = (
        get_amount_names(settings)[0],
        settings.endowment,
        settings.count_column,
        settings.expectation_column,
        settings.received_column,
        settings.round_column,
    )
    return list(dict.fromkeys(names[role] for names in rounds for role in roles if role in names))


def find_header_index(head: Sequence[Row], requested: list[str]) -> int:
    """The header is the first row with the most `requested` columns, so a title may precede it."""
    match_counts = [
        sum(
            normalize_text(name) in map(normalize_text, row) or bool(_match_wildcard(name, row))
            for name in requested
        )
        for row in head
    ]
    scores = match_counts if max(match_counts) else [sum(map(bool, row)) for row in head]
    return scores.index(max(scores))


def find_dataset_layout(
    settings: DatasetSettings, head: Sequence[Row], *, has_header: bool = False
) -> Layout:
    """A dataset always has a header, whatever `has_header` is."""
    head = head or [[]]
    requested = [*get_amount_names(settings), *_list_other_names(settings)]
    header_index = find_header_index(head, requested)
    header = head[header_index]
    rounds = list_rounds(settings, header)
    column_indices = {name: find_column(header, name) for r in rounds for name in r.values()}
    _reject_shared_columns(settings, rounds, column_indices)
    context_indices = {*range(min(_CONTEXT_COLUMN_COUNT, len(header))), *column_indices.values()}
    for pattern in (OTREE_GROUP_KEY, ROUND_NAME):
        context_indices |= {i for i, cell in enumerate(header) if re.search(pattern, cell)}
    first_row_index = header_index + 1 + _count_qualtrics_rows(head[header_index:])
    numeric_indices = [column_indices[name] for name in list_numeric_names(settings, rounds)]
    return Layout(first_row_index, header, column_indices, sorted(context_indices), numeric_indices)


def find_column(header: Row, name: str) -> int:
    indices = [i for i, cell in enumerate(header) if cell == name] or [
        i for i, cell in enumerate(header) if normalize_text(cell) == normalize_text(name)
    ]
    if not indices:
        listed = ", ".join(f"{cell:.60}" for cell in header[:200] if normalize_text(cell))
        hint = " Set `delimiter` if these are not split correctly." if len(header) == 1 else ""
        raise AltruismError(
            f"there is no column `{name}`. The columns are: {listed or 'none'}.{hint}"
        )
    if len(indices) > 1:
        raise AltruismError(f"{len(indices)} columns are called `{name}`. Rename all but one.")
    return indices[0]


def _reject_shared_columns(
    settings: DatasetSettings, rounds: list[dict[str, str]], column_indices: dict[str, int]
) -> None:
    """Reject a column of amounts that is named twice, or that also has another numeric role."""
    roles = (settings.endowment, settings.count_column, settings.expectation_column)
    used = {column_indices[names[role]] for names in rounds for role in roles if role in names}
    for names in rounds:
        amount_name = names[get_amount_names(settings)[0]]
        if column_indices[amount_name] in used:
            raise AltruismError(
                f"`{amount_name}` is a column of amounts, so it cannot also be another amount, "
                "the endowment, the count or the expectation."
            )
        used.add(column_indices[amount_name])


def _count_qualtrics_rows(rows: Sequence[Row]) -> int:
    """The number of rows of question text and import IDs below the header, which is `rows[0]`."""
    for index, row in enumerate(rows[1:3], 1):
        if row and row[0].startswith('{"ImportId"'):
            return index
    return int(len(rows) > 1 and bool(_QUALTRICS_DESCRIPTIONS & {*zip(*rows[:2], strict=False)}))


def find_later_headers(context: pd.DataFrame, filters: pd.DataFrame, has_amount: Array) -> Array:
    """A mask of the rows between two amounts that have words in two columns of numbers.

    One such word is enough if the row's values in `filters`, the columns of `where`, are unique.
    """
    amount_counts = np.cumsum(has_amount)
    is_header: Array = ~has_amount & (amount_counts > 0) & (amount_counts < has_amount.sum())
    if not is_header.any():
        return is_header
    signs = [~filters.duplicated(keep=False).to_numpy()[is_header]] if filters.size else []
    for _, column in context.items():
        if column[has_amount][:1000].str.fullmatch(r"\W*[0-9][0-9.,]*\W*").mean() > 0.5:
            text = column[is_header].str.lower()
            signs.append(text.str.contains(r"[^\W\d]{2}") & ~text.isin(MISSING_VALUES))
    is_header[is_header] = np.sum(signs, axis=0) >= 2
    return is_header
