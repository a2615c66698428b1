"""The rows that `where` selects, and the codes in `missing`."""

import numpy as np
import pandas as pd

from altruism.arrays import Array
from altruism.config.datasets import Condition
from altruism.errors import AltruismError
from altruism.lab.numbers import parse_columns
from altruism.lab.readers.raw_table import RawTable
from altruism.lab.row_labels import match_labels, normalize_labels


def select_rows(
    table: RawTable, names: list[str], condition: Condition, decimal: str | None = None
) -> Array:
    """Whether each value meets `condition`, as (columns, rows). `names` has one for each round."""
    is_selected = np.ones((len(names), len(table.values)), bool)
    if condition.included:
        is_selected &= _match_values(table, names, condition.included)
    if condition.excluded:
        is_selected &= ~_match_values(table, names, condition.excluded)
    for compare, bound in (
        (np.greater_equal, condition.low),
        (np.less_equal, condition.high),
        (np.greater, condition.above),
        (np.less, condition.below),
    ):
        if bound is not None:
            columns = parse_columns(table, names, decimal)
            for name, mask in zip(names, is_selected, strict=True):
                mask &= ~np.isnan(columns[name].values)
                mask[mask] = compare(columns[name].read_values(mask), bound)
    return is_selected


def remove_missing_codes(table: RawTable, names: list[str], codes: list[str] | None) -> None:
    """Blank the cells of the columns `names` that hold one of `codes`."""
    if codes:
        is_missing = _match_values(table, names, codes, must_occur=False)
        for name, mask in zip(names, is_missing, strict=True):
            table.values[name] = table.values[name].mask(mask, "")


def _match_values(
    table: RawTable, names: list[str], requested_values: list[str], *, must_occur: bool = True
) -> Array:
    """Whether each value is in `requested_values`, by its code or by its value label."""
    codes = {name: pd.Series(table.values[name].unique()) for name in names}
    labels = {name: table.apply_labels(name, text) for name, text in codes.items()}
    stored, shown = _normalize_values(pd.concat(codes)), _normalize_values(pd.concat(labels))
    is_selected = pd.Series(False, stored.index)
    for value in requested_values:
        requested = _normalize_values(pd.Series([value]))[0]
        by_code, by_label = (text.isin(match_labels(text, requested)) for text in (stored, shown))
        if must_occur and not (by_code | by_label).any():
            listed = ", ".join(shown.unique()[:20])
            raise AltruismError(f"no row has `{names[0]}` = {value}. Its values include: {listed}.")
        if by_code.any() and (by_label & ~by_code).any():
            raise AltruismError(
                f"`{names[0]}` = {value} is ambiguous: it is the code of the rows labelled "
                f"{shown[by_code].iloc[0]}, and the label of the rows coded "
                f"{stored[by_label & ~by_code].iloc[0]}. Decode the column, or drop its labels."
            )
        is_selected |= by_code | by_label
    return np.array([table.values[name].isin(codes[name][is_selected[name]]) for name in names])


def _normalize_values(text: pd.Series) -> pd.Series:
    """A column that passed through floating point may have both 1 and 1.0, which are one value."""
    return normalize_labels(text).str.replace(r"^([+-]?[0-9]+)[.,]0{1,2}$", r"\1", regex=True)
