"""Rows of totals, averages and counts, which must not be read as decisions."""

import numpy as np
import pandas as pd

from altruism.arrays import Array
from altruism.lab.labels import factorize_text, normalize_labels

_TOTAL_WORDS = (
    "(?:sub-?)?total(?:s|e|es)?|sum|summe|suma|somme|somma|soma|gesamt|insgesamt|totaal|count|"
    "averages?|avg|mean|median|mittelwert|durchschnitt|media|média|promedio|moyenne|gemiddelde"
)
TOTAL_PATTERN = rf"(?:\S+ )?(?:{_TOTAL_WORDS})\.?(?: ?[:=(].*| \S+(?: \S+)?)?"
# These are also names or answers, so they are weaker evidence of a summary row.
_COUNT_PATTERN = r"(?:n|obs|observations|anzahl)\.?(?: ?[:=(].*)?"
_STATISTIC_PATTERN = (
    "(?:all|overall|min|minimum|max|maximum|mode|sd|se|std|stdev|var|"
    r"variance|st(?:d|andard)?\.? ?(?:dev|deviation|err|error))\.?(?: ?[:=(].*)?"
)
_MAX_FOOTER_ROWS = 10
_MAX_SUBTOTAL_ROWS = 10_000


def find_summary_rows(context: pd.DataFrame, amounts: Array) -> tuple[Array, Array]:
    """Two masks: the rows that are summaries, and the rows that may be.

    A label such as Total in a column of `context` can also be a treatment or a comment. It is
    certain if it ends a column of numbers, or if the row's amount is the statistic of other rows.
    """
    is_summary, is_doubtful = np.zeros((2, len(amounts)), bool)
    for _, column in context.items():
        if not pd.api.types.is_numeric_dtype(column):
            certain, doubtful = _classify_labels(column, amounts)
            is_summary |= certain
            is_doubtful |= doubtful
    return is_summary, is_doubtful & ~is_summary


def _classify_labels(column: pd.Series, amounts: Array) -> tuple[Array, Array]:
    if isinstance(column.dtype, pd.StringDtype):  # One number stands for all, which saves time.
        column = column.mask(column.str.isdecimal(), "0")
    codes, text = factorize_text(column)
    labels = normalize_labels(text)
    is_total, is_count, is_statistic = (
        labels.str.fullmatch(pattern).to_numpy()[codes]
        for pattern in (TOTAL_PATTERN, _COUNT_PATTERN, _STATISTIC_PATTERN)
    )
    is_labelled = is_total | is_count | is_statistic
    if not is_labelled.any():
        return is_labelled, is_labelled
    has_amount = ~np.isnan(amounts)
    is_unique = np.bincount(codes)[codes] == 1
    is_footer = np.logical_and.accumulate((is_labelled | ~has_amount)[::-1])[::-1]
    is_footer_label = is_labelled & is_footer & is_unique
    is_number = labels.str.fullmatch(r"\W*[0-9][0-9., ]*\W*").to_numpy()[codes]
    is_numeric_column = is_number.sum() > max((has_amount & ~is_labelled).sum() / 2, 1)

    # In the column of amounts itself, `all` or `max` is an answer: an error names it later.
    is_summary = is_footer_label & is_numeric_column & (is_total | has_amount)
    is_unresolved = is_total & has_amount & ~is_summary
    # In the footer, a weak label counts only below a total.
    follows_total = is_footer_label & np.logical_or.accumulate(is_total & is_footer)
    decisions = np.where(is_total | is_summary | follows_total, np.nan, amounts)
    is_confirmed = _confirm_totals(is_unresolved, decisions, amounts)
    # A single match within a column of text may be a comment that has that amount by chance.
    is_isolated = is_confirmed.sum() == 1 and (is_confirmed & ~is_footer)[1:].any()
    if (is_confirmed == is_unresolved).all() and (is_numeric_column or not is_isolated):
        is_summary |= is_confirmed
    is_summary |= is_footer_label & is_count & (amounts == (has_amount & ~is_footer).sum())
    is_summary |= is_footer_label & np.logical_or.accumulate(is_summary & is_footer)
    is_likely = 2 * is_confirmed.sum() > is_unresolved.sum()
    is_doubtful = is_unresolved & (is_footer_label | (is_unique & is_numeric_column) | is_likely)
    return is_summary, is_doubtful


def _confirm_totals(is_total: Array, decisions: Array, amounts: Array) -> Array:
    """Whether each total's amount is a statistic of the block above it, or of all decisions."""
    is_confirmed = np.zeros(len(amounts), bool)
    indices = np.flatnonzero(is_total)
    if len(indices) > min(_MAX_SUBTOTAL_ROWS, len(amounts) / 2):
        return is_confirmed
    overall, previous_index = _list_statistics(decisions), -1
    block: list[float] = []
    for index in indices.tolist():
        block = _list_statistics(decisions[previous_index + 1 : index]) or block
        is_confirmed[index] = np.isclose(amounts[index], [*block, *overall]).any()
        previous_index = index
    return is_confirmed


def _list_statistics(values: Array) -> list[float]:
    """The sum, the count and the mean, as it may be rounded. NaN values are skipped."""
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return []
    return [values.sum(), len(values), *(round(values.mean(), digits) for digits in (1, 2, 3, 12))]


def find_unlabelled_summary_rows(context: pd.DataFrame, amounts: Array, endowments: Array) -> Array:
    """A mask of the last rows whose amount is a statistic of the rows above.

    A decision can equal such a value by chance. So the row must also lack a value that every row
    above has, such as an ID, or have an endowment above all others.
    """
    is_blank = np.zeros((len(amounts), context.shape[1]), bool)
    for column_index, (_, column) in enumerate(context.items()):
        is_blank[:, column_index] = column.isna() | column.isin([""])
    is_summary = np.zeros(len(amounts), bool)
    for index in range(max(len(amounts) - _MAX_FOOTER_ROWS, 3), len(amounts)):
        amount, above = amounts[index], amounts[:index]
        if endowments[index] > endowments[:index].max() and amount > above.max():
            is_summary[index] = np.isclose(amount, above.sum())
        if (is_blank[index:].all(axis=0) & ~is_blank[:index].any(axis=0)).any():
            is_summary[index] |= np.isclose(amount, _list_statistics(above)).any()
    return is_summary
