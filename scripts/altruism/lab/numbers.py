"""Numbers as users type them: with either decimal mark, a currency or a percent sign."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from altruism.arrays import Array
from altruism.lab.readers.raw_table import RawTable, reject_rows
from altruism.lab.row_labels import MISSING_VALUES

_BLANKS = (*MISSING_VALUES, "none")
# Full-width characters, the minus sign and no-break spaces.
_ASCII_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "−\u00a0\u202f", "-  "
)
_UNIT = (
    r"%|(?:us|r|a|c|nz|hk)?[$€£¥₹₩₽₺₪]|eur(?:os?)?|usd|gbp|chf|kr\.?|ecus?|points?|tokens?|dollars?"
)


class NumberColumn(NamedTuple):
    """A parsed column. Only `read_values` checks it, so an unused row may hold anything."""

    text: pd.Series
    labels: pd.Series  # The value label, or else the text.
    values: Array  # NaN for a blank, or for text that is no number.
    units: Array  # "%", a currency, or "".
    is_blank: Array
    is_ambiguous: Array  # True for 1,500, which is 1.5 or 1500, unless the decimal mark is known.

    def read_values(self, is_used: Array) -> Array:
        """The values of the rows where `is_used`, each of which must be an unambiguous number."""
        is_text = np.isnan(self.values) & ~self.is_blank
        reject_rows(self.text, is_used & is_text, "is not a number")
        reject_rows(self.text, is_used & self.is_blank, "is missing, though the row has an amount")
        problem = 'could be decimals or thousands. Set `decimal` to "." or ","'
        reject_rows(self.text, is_used & self.is_ambiguous, problem)
        if (is_labelled := is_used & (self.labels != self.text).to_numpy()).any():
            self._reject_encoded_values(is_labelled)
        values: Array = self.values[is_used]
        return values

    def _reject_encoded_values(self, is_labelled: Array) -> None:
        """Reject codes whose value labels are other numbers, as after Stata's `encode`."""
        parsed = parse_numbers(self.labels)
        readings = parsed[[".", ","]].to_numpy().T
        is_other = np.isfinite(readings).any(axis=0) & (readings != self.values).all(axis=0)
        # A label such as 20% describes the code, unless the codes only number the labels.
        is_description = (parsed["unit"] == "%").to_numpy() & (self.values == 0).any()
        problem = (
            "has the value label of another number. Decode the column if the labels are the "
            "amounts, or drop the labels if the codes are"
        )
        pairs = self.text + ", labelled " + self.labels
        reject_rows(pairs, is_labelled & is_other & ~is_description, problem)


def _parse_with_mark(text: pd.Series, decimal: str, thousands: str) -> Array:
    separator = f"[{thousands} '’]"
    integer = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{separator}[0-9]{{3}})+)"
    is_valid = text.str.fullmatch(
        rf"[+-]?(?:{integer}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:e[+-]?[0-9]{{1,2}})?"
    )
    digits = text.where(is_valid, "nan").str.replace(separator, "", regex=True)
    values: Array = (
        digits.str.replace(decimal, ".").astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
    )
    return values


def _split_units(text: pd.Series) -> tuple[pd.Series, Array]:
    """Separate `$2`, `-$2`, `2 €` or `20%` into the number and its unit."""
    units = np.full(len(text), "", object)
    has_unit = text.str.contains(_UNIT).to_numpy()
    if has_unit.any():
        parts = text[has_unit].str.extract(rf"^([+-]?)({_UNIT})? *(.*?) *({_UNIT})?$").fillna("")
        is_valid = (parts[1] == "") != (parts[3] == "")
        text = text.mask(has_unit, (parts[0] + parts[2]).where(is_valid, "invalid"))
        units[has_unit] = (parts[1] + parts[3]).str.replace(r"^eur.*", "€", regex=True)
        units[has_unit] = [unit.removesuffix("s") for unit in units[has_unit]]
    return text, units


def parse_numbers(column: pd.Series) -> pd.DataFrame:
    """Each value's `unit`, `is_blank`, and its number or NaN with the marks `.` and `,`."""
    codes, distinct = pd.factorize(column)
    text = pd.Series(distinct)
    if not text.str.isascii().all():
        text = text.str.translate(_ASCII_FORMS)
    digits, units = _split_units(text := text.str.lower().str.strip())
    readings = {".": _parse_with_mark(digits, ".", ","), ",": _parse_with_mark(digits, ",", ".")}
    return pd.DataFrame(
        {**readings, "unit": pd.Series(units, dtype=object), "is_blank": text.isin(_BLANKS)}
    ).take(codes)


def parse_columns(
    table: RawTable, names: list[str], decimal: str | None
) -> dict[str, NumberColumn]:
    """Parse the columns `names`, which share one decimal mark."""
    parsed = {name: parse_numbers(table.values[name]) for name in names}
    marks = set()  # The marks that some text is valid with exclusively.
    for name, rows in parsed.items():
        rows[","] = np.where(table.is_stored.get(name, False), rows["."], rows[","])
        is_valid = rows[[".", ","]].notna()
        marks |= {mark for mark in ".," if (is_valid[mark] & ~is_valid.all(axis=1)).any()}
    decimal = decimal or (next(iter(marks)) if len(marks) == 1 else None)
    columns = {}
    for name, rows in parsed.items():
        text, point, comma = table.values[name], rows["."].to_numpy(), rows[","].to_numpy()
        is_ambiguous = (abs(point - comma) > 0) & (decimal is None)
        if table.is_comma_separated and not marks:  # Then a point is a decimal point.
            is_ambiguous &= text.str.contains(",", regex=False).to_numpy()
        preferred, other = (comma, point) if decimal == "," else (point, comma)
        values = np.where(np.isnan(preferred), other, preferred)
        units, is_blank = rows["unit"].to_numpy(), rows["is_blank"].to_numpy()
        labels = table.apply_labels(name, text)
        columns[name] = NumberColumn(text, labels, values, units, is_blank, is_ambiguous)
    return columns
