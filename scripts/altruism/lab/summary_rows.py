"""Rows that are no decisions: summaries, and the header of a second table.

A summary is set apart from the decisions, and its amount is a statistic of them.
"""

import numpy as np
import pandas as pd

from altruism.arrays import Array
from altruism.lab.row_labels import MISSING_VALUES, convert_integers, factorize_text

# In a column of names, only its meaning sets a label apart. With \s or \S, pandas would use
# Python's slow regular expressions.
TOTAL_PATTERN = (
    r"(?i) *(?:[^ ]+ )?(?:(?:sub-?)?total(?:s|e|es)?|sum|summe|suma|somme|somma|soma|totaal|"
    r"(?:ins)?gesamt|count|n|averages?|avg|mean|median|mittelwert|durchschnitt|m[eé]dia|promedio|"
    r"moyenne|gemiddelde)\.?(?: ?[:=(].*|(?: [^ ]+){1,2})? *"
)
_MAX_FOOTER_ROWS = 10
_MIN_SUBGROUP_COUNT = 5
_MIN_TYPICAL_COUNT = 5  # Fewer decisions do not show which amounts are typical.


def is_below_blank_row(index: pd.Index) -> Array:
    row_numbers = index.get_level_values(1).to_numpy()
    is_below: Array = np.diff(row_numbers, prepend=row_numbers[0]) > 1
    return is_below


def find_summary_rows(
    context: pd.DataFrame, amounts: Array, is_selected: Array
) -> tuple[Array, Array]:
    """Two masks: the rows that are summaries, and the rows that may be.

    `context` has the columns of labels and IDs. `amounts` is NaN in a row that has none.
    """
    masks, has_amount = np.zeros((2, len(amounts)), bool), ~np.isnan(amounts)
    if has_amount.sum() > 2:
        blocks = np.cumsum(is_below_blank_row(context.index))
        masks[:, has_amount] = _classify_rows(
            context[has_amount], amounts[has_amount], blocks[has_amount], is_selected[has_amount]
        )
    return masks[0], masks[1] & ~masks[0]


def _classify_rows(
    context: pd.DataFrame, amounts: Array, blocks: Array, is_selected: Array
) -> tuple[Array, Array]:
    positions, block_sizes = np.arange(len(amounts)), np.bincount(blocks)[blocks]
    early_count = min(len(amounts) - 1, _MIN_TYPICAL_COUNT)
    is_late = positions >= max(len(amounts) - _MAX_FOOTER_ROWS, early_count)
    has_word, has_odd_label, has_unique_word, has_word_as_id = np.zeros((4, len(amounts)), bool)
    is_apart = block_sizes <= min(_MAX_FOOTER_ROWS, block_sizes.max() / 2)
    is_exceptional = is_apart.copy()  # Set apart in a way that no early row is.
    groupings = [np.zeros_like(blocks), is_selected]
    for _, column in context.items():
        codes, is_word, is_odd, is_rare = _inspect_labels(convert_integers(column))
        groupings.append(codes)
        has_word, has_odd_label = has_word | is_word, has_odd_label | is_odd
        is_unique_word = is_word & (np.bincount(codes)[codes] == 1)
        has_unique_word |= is_unique_word
        has_word_as_id |= is_unique_word & is_odd
        is_different = is_word | is_odd | is_rare
        is_apart |= is_different
        is_exceptional |= is_different & ~is_different[~is_late].any()
    codes, distinct = pd.factorize(amounts)
    is_rounded = [np.isclose(distinct.round(k), distinct, 1e-9, 0) for k in range(4)]
    decimals = np.sum(np.logical_not(is_rounded), axis=0)[codes]
    is_large = amounts > 1.5 * np.roll(np.maximum.accumulate(amounts), 1)
    is_precise = decimals > decimals[~is_late].max()
    is_candidate = is_apart | (
        is_late & (is_large | is_precise) & (early_count == _MIN_TYPICAL_COUNT)
    )
    if not is_candidate.any():
        return is_candidate, is_candidate
    is_footer = np.logical_and.accumulate(is_candidate[::-1])[::-1]
    is_footer &= positions >= len(amounts) - _MAX_FOOTER_ROWS
    groupings.append(np.cumsum(np.roll(is_candidate, 1) & ~is_candidate))  # The rows above.

    # A decision can equal a statistic by chance. These are the signs that it did not.
    is_match, is_near = _match_statistics(amounts, decimals, is_candidate, has_word, groupings)
    typical = ~is_candidate if (~is_candidate).any() else positions >= 0
    is_atypical = amounts > np.where(has_unique_word, 1, 2) * amounts[typical].max()
    is_atypical |= decimals > max(decimals[typical].max(), 1)
    is_atypical &= has_word | (typical.sum() >= _MIN_TYPICAL_COUNT)
    is_confirmed = has_word & is_match[has_word].all() & (has_word.sum() > 1)
    is_summary = is_match & is_apart & (is_atypical | is_confirmed | has_unique_word & is_footer)
    is_summary |= has_word_as_id & is_footer
    is_below = np.logical_or.accumulate(is_summary & (positions > 0) & is_footer)
    is_summary |= is_footer & is_below.any() & is_match | is_below & has_odd_label

    is_doubtful = is_match & (is_atypical | has_unique_word)
    is_doubtful |= is_match & is_footer & (is_exceptional | is_large | is_precise)
    is_doubtful |= is_match & (2 * is_match.sum() > is_candidate.sum())
    is_doubtful |= has_unique_word & is_footer | has_word_as_id
    is_doubtful |= has_odd_label & is_near & is_footer[has_odd_label].all()
    # A few rows below the last summary are likely to be further statistics.
    last_position = np.max(positions, where=is_summary, initial=0)
    is_doubtful |= (positions > last_position) & (last_position >= max(len(amounts) - 5, 1))
    return is_summary, is_doubtful


def _inspect_labels(column: pd.Series) -> tuple[Array, Array, Array, Array]:
    """Each row's code, and whether its label is a word for a total, unlike the IDs, or rare.

    A label is rare if it is blank among filled cells, or unique among repeated labels.
    """
    if pd.api.types.is_numeric_dtype(column):
        codes, is_blank = pd.factorize(column, use_na_sentinel=False)[0], column.isna().to_numpy()
        is_word = is_odd = np.zeros(len(column), bool)
    else:
        codes, text = factorize_text(column)
        is_blank = text.isin(MISSING_VALUES).to_numpy()[codes]
        is_word = text.str.fullmatch(TOTAL_PATTERN).to_numpy()[codes]
        has_digit = text.str.contains("[0-9]").to_numpy()[codes]
        is_odd = ~has_digit & ~is_blank & (has_digit.mean() >= 0.5)
        # A frequent label is a category: Control beside T1 and T2, or Average in adjacent rows.
        is_frequent = np.bincount(codes)[codes] > max(len(text) / 3, 1)
        is_odd &= ~is_frequent
        is_word = is_word & ~(is_frequent & np.isin(codes, codes[1:][np.diff(codes) == 0]))
    is_unique = np.bincount(codes)[codes] == 1
    is_unique &= is_unique.mean() < 1 / 3
    if pd.api.types.is_numeric_dtype(column):  # Such as the sum of the endowments, at the end.
        is_unique[:-_MAX_FOOTER_ROWS] = False
    is_rare = is_blank & (is_blank.mean() < 0.5) | is_unique
    return codes, is_word, is_odd, is_rare


def _match_statistics(
    amounts: Array, decimals: Array, is_candidate: Array, has_word: Array, groupings: list[Array]
) -> tuple[Array, Array]:
    """Two masks of the candidates whose amount is a statistic of the decisions in their group.

    The first has sums, means and standard deviations, to the amount's decimals. The second adds
    what a decision often equals: a count, a median, an extreme, or a mean in whole units.
    """
    indices, is_match, is_near = np.flatnonzero(is_candidate), *np.zeros((2, len(amounts)), bool)
    values, minimum_counts = amounts[indices, None], np.where(has_word[indices], 2, 3)
    tolerances = np.where(decimals > 0, 0.501 * 0.1**decimals, 1e-9)[indices, None]
    # All rows above count too, in case some of the candidates among them are decisions.
    sums = (np.cumsum(amounts) - amounts)[indices]
    tables = [pd.DataFrame({"count": indices, "sum": sums, "mean": sums / np.maximum(indices, 1)})]
    for groups in groupings:
        is_used = ~is_candidate & np.isin(groups, groups[indices])
        grouped = pd.Series(amounts[is_used]).groupby(groups[is_used])
        statistics = grouped.agg(["count", "sum", "mean", "std", "median", "min", "max"])
        tables.append(statistics.reindex(groups[indices]))
    # A few decisions often have a whole mean, so an unlabelled one needs a larger subgroup.
    subgroup_minimum = np.where(has_word | (decimals > 0), 0, _MIN_SUBGROUP_COUNT)[indices]
    for table in tables:
        differences, counts = (table - values).abs(), table["count"].to_numpy()
        is_valid = counts >= np.maximum(minimum_counts, subgroup_minimum * (table is not tables[0]))
        is_equal = differences.filter(["sum", "mean", "std"]).to_numpy() <= tolerances
        is_count = has_word[indices] & (differences["count"].to_numpy() == 0)
        is_match[indices] |= is_valid & (is_equal.any(axis=1) | is_count) & (values[:, 0] != 0)
        is_near[indices] |= is_valid & (differences.to_numpy() <= 0.5).any(axis=1)
    return is_match, is_near


def find_header_rows(context: pd.DataFrame, filters: pd.DataFrame, has_amount: Array) -> Array:
    """A mask of the rows, above further amounts, that have words in columns of numbers.

    One such word is enough if the row's values in `filters`, the columns of `where`, are unique.
    """
    rows = np.flatnonzero(~has_amount & np.logical_or.accumulate(has_amount[::-1])[::-1])
    sample = context.iloc[np.flatnonzero(has_amount)[:1000]]
    word_counts, is_header = np.zeros(len(rows), int), np.zeros(len(context), bool)
    for name, column in context.select_dtypes(["object", "str"]).items():
        if sample[name].astype(str).str.fullmatch(r"\W*[0-9][0-9.,]*\W*").mean() > 0.5:
            codes, text = factorize_text(column.iloc[rows])
            is_word = text.str.contains(r"[^\W\d]{2}") & ~text.str.lower().isin(MISSING_VALUES)
            word_counts += is_word.to_numpy(bool)[codes]
    is_unique = (
        ~filters.duplicated(keep=False).to_numpy()[rows] if filters.size and len(rows) else False
    )
    is_header[rows] = word_counts + is_unique >= 2
    return is_header
