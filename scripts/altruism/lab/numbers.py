"""Numbers as users type them: with either decimal mark, a currency or a percent sign."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from altruism.arrays import Array
from altruism.lab.row_labels import MISSING_VALUES, factorize_text

_BLANKS = (*MISSING_VALUES, "none")
# Full-width characters, the minus sign and no-break spaces.
_ASCII_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "−\u00a0\u202f", "-  "
)
_UNIT = (
    r"%|(?:us|r|a|c|nz|hk)?[$€£¥₹₩₽₺₪]|eur(?:os?)?|usd|gbp|chf|kr\.?|ecus?|points?|tokens?|dollars?"
)


class ParsedNumbers(NamedTuple):
    """A column parsed with each decimal mark. A value is NaN if it is invalid with that mark."""

    with_point: Array
    with_comma: Array
    is_blank: Array
    units: Array  # "%", a currency, or "".
    decimal_marks: set[str]  # The marks that some text is valid with exclusively.

    @property
    def is_text(self) -> Array:
        mask: Array = np.isnan(self.with_point) & np.isnan(self.with_comma) & ~self.is_blank
        return mask

    @property
    def is_ambiguous(self) -> Array:
        """True for a value such as 1,500, which is 1.5 or 1500."""
        mask: Array = np.abs(self.with_point - self.with_comma) > 0
        return mask

    def get_values(self, decimal: str) -> Array:
        """The values with the mark `decimal`, or with the other mark where only that is valid."""
        preferred, other = (self.with_point, self.with_comma)[:: 1 if decimal == "." else -1]
        return np.where(np.isnan(preferred), other, preferred)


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


def parse_numbers(column: pd.Series) -> ParsedNumbers:
    # Stored numbers pass through text too, so that a float32 0.3 is the 0.3 that was typed.
    codes, text = factorize_text(column)
    if not text.str.isascii().all():
        text = text.str.translate(_ASCII_FORMS)
    text = text.str.lower().str.strip()
    is_blank = text.isin(_BLANKS).to_numpy()
    text, units = _split_units(text)
    with_point, with_comma = _parse_with_mark(text, ".", ","), _parse_with_mark(text, ",", ".")
    # A stored number has no decimal mark.
    is_stored = [
        not isinstance(value, str) for value in column[~pd.Index(codes).duplicated()].array
    ]
    with_comma = np.where(is_stored, with_point, with_comma)
    decimal_marks = {
        mark
        for mark, own, other in ((".", with_point, with_comma), (",", with_comma, with_point))
        if (np.isfinite(own) & np.isnan(other)).any()
    }
    return ParsedNumbers(
        with_point[codes], with_comma[codes], is_blank[codes], units[codes], decimal_marks
    )
