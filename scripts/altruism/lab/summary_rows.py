"""A row that is set apart from the decisions, and whose amount summarises them, is no decision.

A decision can be set apart too, and equal a statistic by chance. So the evidence against chance is
scored: with 1 point the run stops, and with 2 the row is left out.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from altruism.arrays import Array
from altruism.lab.readers.raw_table import is_below_blank_row
from altruism.lab.row_labels import MISSING_VALUES, is_plain_integers

# In a column of names, only its meaning sets a label apart. With \s or \S, pandas would use
# Python's slow regular expressions.
TOTAL_PATTERN = (
    r"(?i)(?:[^ ]+ )?(?:(?:sub-?)?total(?:s|e|es)?|sum|summe|suma|somme|somma|soma|totaal|"
    r"(?:ins)?gesamt|count|n|averages?|avg|mean|median|mittelwert|durchschnitt|m[eé]dia|promedio|"
    r"moyenne|gemiddelde)\.?(?: ?[:=(].*|(?: [^ ]+){1,2})?"
)
_ABBREVIATION_PATTERN = r"(?i)(?:m|sd|std|min|max|minimum|maximum)\.?"
_MAX_FOOTER_ROWS = 10
_MIN_TYPICAL_COUNT = 5  # Fewer decisions do not show which amounts are typical.


class _Separation(NamedTuple):
    """The rows that one column of labels, or the blank rows, set apart."""

    is_apart: Array
    is_exceptional: Array  # Apart in a way that no early row is.
    is_odd: Array  # A word among IDs, or a repeated word among unique names.
    is_total: Array  # A word such as Total, unless it is the name of a category.
    is_unique_total: Array
    is_total_as_id: Array
    is_abbreviation: Array  # Such as Max, which may also be a name.


def find_summary_rows(
    context: pd.DataFrame, amounts: Array, is_selected: Array
) -> tuple[Array, Array]:
    """Two masks: the rows that are summaries, and the rows that may be.

    `context` has the columns of labels and IDs. `amounts` is NaN in a row that has none.
    """
    masks, has_amount = np.zeros((2, len(amounts)), bool), ~np.isnan(amounts)
    if has_amount.sum() > 2:
        context = context[[name for name in context if not _is_numbering(context[name])]]
        blocks = np.cumsum(is_below_blank_row(context.index))
        masks[:, has_amount] = _classify_rows(
            context[has_amount], amounts[has_amount], blocks[has_amount], is_selected[has_amount]
        )
    return masks[0], masks[1] & ~masks[0]


def _is_numbering(column: pd.Series) -> bool:
    """Distinct integers neither set a row apart nor group rows, and are slow to compare as text."""
    if not (column[:100].is_unique and is_plain_integers(column)):
        return False
    return bool(pd.Index(column.astype("int64[pyarrow]").to_numpy(np.int64)).is_unique)


def _classify_rows(
    context: pd.DataFrame, amounts: Array, blocks: Array, is_selected: Array
) -> tuple[Array, Array]:
    """`blocks` numbers the runs of rows between blank rows."""
    rows_below = np.arange(len(amounts))[::-1]
    is_late = rows_below < min(_MAX_FOOTER_ROWS, max(len(amounts) - _MIN_TYPICAL_COUNT, 1))
    decimals = _count_decimals(amounts)

    # Set apart: by a blank row, by a label, or at the end by an amount unlike the earlier ones.
    block_sizes = np.bincount(blocks)[blocks]
    is_detached = block_sizes <= min(_MAX_FOOTER_ROWS, block_sizes.max() / 2)
    separations = [_Separation(is_detached, is_detached, *np.zeros((5, len(amounts)), bool))]
    separations += [_inspect_labels(column, is_late) for _, column in context.items()]
    rows = _Separation(*np.any(separations, axis=0))
    is_large = amounts > 1.5 * np.roll(np.maximum.accumulate(amounts), 1)
    is_outlier = is_late & (is_large | (decimals > decimals[~is_late].max()))
    is_candidate = rows.is_apart | is_outlier & (len(amounts) > _MIN_TYPICAL_COUNT)
    if not is_candidate.any():
        return is_candidate, is_candidate
    is_footer = np.logical_and.accumulate(is_candidate[::-1])[::-1]
    is_footer &= rows_below < _MAX_FOOTER_ROWS

    # Summarises. Some candidates may be decisions, so each kind, and each possible footer, is
    # compared with all other rows.
    groupings = [np.zeros_like(blocks), is_selected, *(context[i].factorize()[0] for i in context)]
    match_statistics = partial(_match_statistics, amounts, decimals, rows.is_total, groupings)
    # `is_usual` if most rows of a kind match, and `is_repeated` if all do.
    is_match, is_near, is_usual, is_repeated = np.zeros((4, len(amounts)), bool)
    for is_kind in (is_candidate, rows.is_total, *(kind.is_apart for kind in separations)):
        is_equal, is_possible, _ = match_statistics(is_kind)
        is_match |= is_equal
        is_usual |= is_possible & (is_possible.sum() > max(is_kind.sum() * 2 / 3, 1))
        is_repeated |= is_equal & (is_equal.sum() == is_kind.sum() > 1)
    for footer_size in range(1, is_footer.sum() + 1):
        is_equal, _, is_close = match_statistics(rows_below < footer_size)
        is_match |= is_equal & (is_close | rows.is_total)[-footer_size:].all()
        is_near |= is_close
    is_statistic = is_match | rows.is_total_as_id

    # Not by chance: no decision has such an amount, the label says so, or no decision follows.
    is_typical = ~(is_statistic | is_footer) | (is_statistic | is_footer).all()
    is_atypical = amounts > np.where(rows.is_unique_total, 1, 2) * amounts[is_typical].max()
    is_atypical |= decimals > max(decimals[is_typical].max(), 1)
    is_atypical &= rows.is_total | (is_typical.sum() >= _MIN_TYPICAL_COUNT)
    is_last = is_footer & (rows.is_exceptional | is_outlier)
    is_confirmed = is_match & is_atypical | is_repeated & rows.is_total
    score = 2 * is_confirmed + rows.is_unique_total + is_last
    is_summary = (rows.is_exceptional | is_repeated) & is_statistic & (score >= 2)
    is_doubtful = is_statistic & (score >= 1) | is_usual | is_footer & rows.is_unique_total
    is_doubtful |= is_match & (2 * is_match[~is_summary].sum() > is_candidate[~is_summary].sum())
    is_doubtful |= is_near & (rows.is_odd & is_footer[rows.is_odd].all() | rows.is_abbreviation)

    # The rows beside a summary at the end of the table are likely to be further statistics.
    if (is_below := np.logical_or.accumulate(is_summary & is_footer)).any():
        is_summary |= is_below & (is_match | rows.is_odd) | is_footer & is_repeated & (decimals > 0)
        is_doubtful |= is_below | is_near & rows.is_exceptional
    trailing_count = rows_below[1:][is_summary[1:]].min(initial=_MIN_TYPICAL_COUNT)
    is_trailing = (rows_below < trailing_count) & (trailing_count < _MIN_TYPICAL_COUNT)
    return is_summary, is_doubtful | is_trailing


def _count_decimals(amounts: Array) -> Array:
    """From 0 to 4, which stands for any more."""
    codes, distinct = pd.factorize(amounts)
    is_inexact = [~np.isclose(distinct.round(k), distinct, 1e-9, 0) for k in range(4)]
    counts: Array = np.sum(is_inexact, axis=0)[codes]
    return counts


def _inspect_labels(column: pd.Series, is_late: Array) -> _Separation:
    """Each distinct label is judged once. A share is that of the rows."""
    codes, text = pd.factorize(column)
    counts, is_blank = np.bincount(codes), text.isin(MISSING_VALUES)
    has_digit, is_single, shares = text.str.contains("[0-9]"), counts == 1, counts / len(codes)
    is_early, is_adjacent = np.zeros((2, len(text)), bool)
    is_early[codes[~is_late]] = is_adjacent[codes[1:][codes[1:] == codes[:-1]]] = True
    # A frequent label in adjacent rows is a category, such as Average, or Control beside T1.
    is_category = (counts > max(len(text) / 3, 1)) & is_adjacent
    is_total = text.str.fullmatch(TOTAL_PATTERN) & ~is_category
    is_odd = ~has_digit & ~is_blank & ~is_category
    is_odd &= (shares @ has_digit >= 0.5) | ~is_single & (shares @ is_single > 0.5)
    if shares @ text.str.contains("[0-9][A-Za-z]") > 0.3:
        # A random code may have no digit, but has the length of the other codes.
        lengths = text.str.len().to_numpy()
        is_odd &= ~is_single | is_total | (lengths != np.median(lengths[has_digit]))
    # A unique number at the end may be the sum of the endowments, unless it is the next ID.
    digits = pd.Series(text.where(text.str.fullmatch(r"[0-9]+\.?[0-9]*"), "nan"))
    numbers = digits.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
    is_id = ~np.isnan(numbers) & (is_early | (np.diff(numbers, prepend=np.nan) == 1))
    is_unique = is_single & (shares @ is_single < 1 / 3) & ~is_id

    is_apart = is_total | is_odd | is_unique | is_blank & (shares @ is_blank < 0.5)
    is_unique_total = is_total & is_single
    is_exceptional = is_unique_total | is_apart & ~is_apart[is_early].any()
    is_abbreviation = text.str.fullmatch(_ABBREVIATION_PATTERN) & is_single
    totals = is_total, is_unique_total, is_unique_total & is_odd
    masks = is_apart, is_exceptional, is_odd, *totals, is_abbreviation
    return _Separation(
        *(mask[codes] if mask.any() else np.zeros(len(codes), bool) for mask in masks)
    )


def _match_statistics(
    amounts: Array, decimals: Array, is_total: Array, groupings: list[Array], is_tested: Array
) -> tuple[Array, Array, Array]:
    """Three masks of the tested rows whose amount is a statistic of the other rows in their group.

    The first has sums, means and standard deviations, to the amount's decimals. The second adds
    those of a few rows directly above, and the third what a decision often equals: a count, a
    median, an extreme, or a mean in whole units.
    """
    is_match, is_possible, is_near = np.zeros((3, len(amounts)), bool)
    if not is_tested.any():
        return is_match, is_possible, is_near
    values, decimals, is_total = amounts[is_tested], decimals[is_tested], is_total[is_tested]
    tolerances = np.where(decimals > 0, 0.501 * 0.1**decimals, 1e-9)
    rows_above = np.cumsum(np.roll(is_tested, 1) & ~is_tested)
    for groups in (*groupings, rows_above):
        is_used = ~is_tested & np.isin(groups, groups[is_tested])
        grouped = pd.Series(amounts[is_used]).groupby(groups[is_used])
        table = grouped.agg(["count", "sum", "mean", "std", "median", "min", "max"])
        table = table.reindex(groups[is_tested])
        # A few decisions often have a whole mean, so an unlabelled one needs a larger subgroup.
        whole_minimum = 3 if groups is groupings[0] else _MIN_TYPICAL_COUNT
        is_valid = table["count"] >= np.select([is_total, decimals > 0], [2, 3], whole_minimum)
        errors = table.sub(values, axis=0).abs()
        is_equal = errors[["sum", "mean", "std"]].min(axis=1) <= tolerances
        is_equal = is_equal & (values != 0) | is_total & (is_equal | (errors["count"] == 0))
        is_match[is_tested] |= is_valid & is_equal
        is_block = (groups is rows_above) & (table["count"] > 1)
        is_possible[is_tested] |= (is_valid | is_block) & is_equal
        is_near[is_tested] |= is_valid & (errors.min(axis=1) <= 0.5)
    return is_match, is_possible, is_near
