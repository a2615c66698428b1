"""Numbers and tables as text. Each number is rounded once, here, for tables and explorer alike."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from altruism.figures.labels import (
    SYMBOLS,
    append_member_counts,
    format_setting,
    format_values,
    has_member_count_parameter,
)
from altruism.tables.sweep import find_ignoring_rows

_DEFAULT_DECIMALS = 3
_MISSING = "–"
_ITALIC_RATES = {"l": SYMBOLS["learning_rate"], "h": SYMBOLS["habituation"]}


class Entry(NamedTuple):
    """A value as text, and its 95% interval, which is empty if it has none."""

    text: str
    interval: str = ""


class Table(NamedTuple):
    headers: list[str]
    rows: list[tuple[Entry, ...]]


def choose_decimals(values: pd.Series) -> int:
    """At least the default, and enough for three significant digits of the largest value."""
    magnitude = values[np.isfinite(values)].abs().max()
    if not magnitude > 0:
        return _DEFAULT_DECIMALS
    return max(_DEFAULT_DECIMALS, 2 - math.floor(math.log10(magnitude)))


def format_number(value: float, decimals: int = _DEFAULT_DECIMALS) -> str:
    """A value that rounds to zero has no sign."""
    return _MISSING if math.isnan(value) else f"{value:z,.{decimals}f}".replace("-", "−")


def format_significant(value: float) -> str:
    """Three significant digits with no exponent, for parameters of any scale."""
    if math.isnan(value):
        return _MISSING
    text = np.format_float_positional(value + 0.0, precision=3, fractional=False, trim="-")
    return text.replace("-", "−")


def format_p_value(value: float) -> str:
    return "< 0.001" if value < 0.001 else format_number(value)


def format_interval(low: str, high: str) -> str:
    return "" if _MISSING in (low, high) else f"[{low}, {high}]"


def italicize_rates(text: str) -> str:
    """`text` with l and h in italics, since a sans-serif l looks like a capital I."""
    return re.sub(r"\b[lh]\b(?=,| [=<]| and| from)", lambda match: _ITALIC_RATES[match[0]], text)


def format_parameter_columns(cells: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """`cells` with the parameters `names` as text, which is blank where a cell ignores one."""
    columns = {}
    for name in names:
        values = cells[name].astype(object).fillna("")
        is_used = ~find_ignoring_rows(cells, name)
        columns[name] = pd.Series(format_values(values), cells.index, str).where(is_used, "")
    return cells.assign(**columns)


def describe_cells(cells: pd.DataFrame, names: Sequence[str], is_sampled: bool) -> list[str]:
    """A text such as "δ = 0.1, 𝑁 = 50" for each row. Sampled values have three digits."""
    exact_cells = cells
    if is_sampled:
        real_names = cells[list(names)].select_dtypes(float).columns
        cells = cells.assign(
            **{name: [float(f"{value:.3g}") for value in cells[name]] for name in real_names}
        )
    prefixes = {name: format_setting(name, "").partition(" = ")[0] for name in names}
    texts = [
        ", ".join(f"{prefix} = {row[name]}" for name, prefix in prefixes.items() if row[name])
        for _, row in format_parameter_columns(cells, names)[list(names)].iterrows()
    ]
    if not has_member_count_parameter(names):
        return texts
    return [
        append_member_counts(text, exact_cells.iloc[[index]], names)
        for index, text in enumerate(texts)
    ]


def format_column(frame: pd.DataFrame, name: str, decimals: Mapping[str, int]) -> list[Entry]:
    """The column `name`, with the interval in NAME_low and NAME_high if `frame` has them."""
    column = frame[name]
    if pd.api.types.is_bool_dtype(column):
        return [Entry("yes" if value else "no") for value in column]
    if pd.api.types.is_integer_dtype(column):
        return [Entry(f"{value:,}") for value in column]
    if not pd.api.types.is_float_dtype(column):
        return [Entry(str(value)) for value in column.fillna("")]
    if name.endswith("p_value") and name not in decimals:
        return [Entry(format_p_value(value)) for value in column]

    values = frame.reindex(columns=[name, f"{name}_low", f"{name}_high"]).to_numpy(float)
    decimal_count = decimals.get(name, _DEFAULT_DECIMALS)
    texts = ([format_number(value, decimal_count) for value in row] for row in values.tolist())
    return [Entry(text, format_interval(low, high)) for text, low, high in texts]


def format_table(
    frame: pd.DataFrame, headers: Mapping[str, str], decimals: Mapping[str, int]
) -> Table:
    """The columns in `headers`, less those that are absent or blank."""
    names = [name for name in headers if name in frame and frame[name].dropna().ne("").any()]
    columns = [format_column(frame, name, decimals) for name in names]
    return Table([headers[name] for name in names], list(zip(*columns, strict=True)))
