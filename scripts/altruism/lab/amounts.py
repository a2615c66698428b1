"""Convert columns of amounts to numbers and to shares of the endowment."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from altruism.arrays import Array
from altruism.errors import AltruismError
from altruism.lab.numbers import ParsedNumbers, parse_numbers
from altruism.lab.readers.raw_table import RawTable, reject_rows

MAX_DECISIONS = 100_000_000


class NumberReader:
    """Reads the numeric columns of a table, which share one decimal mark."""

    def __init__(self, table: RawTable, names: Iterable[str], decimal: str | None) -> None:
        self._table = table
        self.parsed: dict[str, ParsedNumbers] = {
            name: parse_numbers(table.values[name]) for name in names
        }
        marks = {mark for parsed in self.parsed.values() for mark in parsed.decimal_marks}
        self._decimal = decimal or (marks.pop() if len(marks) == 1 else None)
        # In a comma-separated file, a point is a decimal point unless other values contradict it.
        self._trusts_point = table.is_comma_separated and not marks

    def get_values(self, name: str) -> Array:
        """A value for each row, unchecked. It is NaN for a blank or for text."""
        return self.parsed[name].get_values(self._decimal or ".")

    def read_values(self, name: str, is_used: Array) -> Array:
        """The values of the rows where `is_used`, each of which must be an unambiguous number."""
        column, parsed = self._table.values[name], self.parsed[name]
        reject_rows(column, is_used & parsed.is_text, "is not a number")
        reject_rows(column, is_used & parsed.is_blank, "is missing, though the row has an amount")
        if self._decimal is None:
            is_ambiguous = is_used & parsed.is_ambiguous
            if self._trusts_point and is_ambiguous.any():
                is_ambiguous[is_ambiguous] = column[is_ambiguous].str.contains(",")
            problem = 'could be decimals or thousands. Set `decimal` to "." or ","'
            reject_rows(column, is_ambiguous, problem)
        self._reject_encoded_values(name, is_used)
        values: Array = self.get_values(name)[is_used]
        return values

    def _iter_labelled_codes(
        self, name: str, is_used: Array
    ) -> Iterator[tuple[float, str, ParsedNumbers, Array]]:
        """Each numeric code in use, with its value label, that label parsed, and its rows."""
        for code, label in self._table.value_labels.get(name, {}).items():
            is_coded = is_used & (self.get_values(name) == code)
            if not isinstance(code, str) and is_coded.any():
                yield code, label, parse_numbers(pd.Series([label], dtype=str)), is_coded

    def _reject_encoded_values(self, name: str, is_used: Array) -> None:
        """Reject codes whose value labels are other numbers, as after Stata's `encode`."""
        for code, label, parsed, is_coded in self._iter_labelled_codes(name, is_used):
            readings = [parsed.with_point[0], parsed.with_comma[0]]
            # A label such as 20% describes the code, unless the codes only number the labels.
            is_description = parsed.units[0] == "%" and (self.get_values(name) == 0).any()
            if not (np.isnan(readings).all() or is_description or code in readings):
                problem = (
                    f"has the value label {label}, which is another number. Decode the column if "
                    "the labels are the amounts, or drop the labels if the codes are"
                )
                reject_rows(self._table.values[name], is_coded, problem)

    def reject_labelled_amounts(self, name: str, is_used: Array, anchors: list[float]) -> None:
        """Reject codes whose value labels are no numbers, other than `anchors`."""
        if labels := {
            f"{code:g}": label
            for code, label, parsed, _ in self._iter_labelled_codes(name, is_used)
            if np.isnan(parsed.get_values(".")[0]) and code not in anchors
        }:
            raise AltruismError(
                f"`{name}` has amounts whose value labels are no numbers: "
                f"{', '.join(f'{code} ({label})' for code, label in labels.items())}. Add "
                f"`missing: [{', '.join(labels)}]` if they stand for no answer. Once `missing` is "
                "set, even to [], a label on none, half or all of the endowment is accepted."
            )

    def read_counts(self, name: str, is_used: Array) -> Array:
        counts = self.read_values(name, is_used)
        is_invalid = (counts < 0) | (counts % 1 != 0) | (self.parsed[name].units[is_used] != "")
        problem = "is not a count: it should be a whole number of decisions, not a percentage"
        reject_rows(self._table.values[name][is_used], is_invalid, problem)
        if counts.sum() > MAX_DECISIONS:
            raise AltruismError(f"`{name}` sums to more than the limit of {MAX_DECISIONS:,}.")
        return counts

    def read_endowments(self, endowment: str | float, is_used: Array) -> Array:
        """`endowment` is a column name or a fixed amount."""
        if not isinstance(endowment, str):
            return np.full(is_used.sum(), endowment)
        endowments = self.read_values(endowment, is_used)
        problem = (
            "is no endowment: it should be above zero. To leave out such rows, add "
            f"`{endowment}: {{above: 0}}` to `where`"
        )
        reject_rows(self._table.values[endowment][is_used], endowments <= 0, problem)
        return endowments

    def read_amounts(
        self, name: str, endowment: str | float, is_used: Array
    ) -> tuple[Array, Array]:
        """The amounts and their endowments. That of a percentage is 100."""
        column, amounts = self._table.values[name][is_used], self.read_values(name, is_used)
        endowments, units = (
            self.read_endowments(endowment, is_used),
            self.parsed[name].units[is_used],
        )
        is_percentage, has_unit = units == "%", units != ""
        if is_percentage.any():
            is_other = ~is_percentage & (amounts != 0) & (endowments != 100)
            reject_rows(column, is_other, "has no percent sign, unlike other rows. Use one unit")
        if isinstance(endowment, str):
            expected_units = self.parsed[endowment].units[is_used]
        else:
            expected_units = np.full(len(units), units[has_unit.argmax()] if len(units) else "")
        is_mismatch = has_unit & ~is_percentage & (expected_units != "") & (units != expected_units)
        reject_rows(column, is_mismatch, "is not in the endowment's currency. Use one unit")
        if self._table.may_hide_percentages and (endowments != 1).any():
            problem = "may be formatted as a percentage. Save as .xlsx, or set `endowment: 1` if so"
            reject_rows(column, ~is_percentage & (amounts > 0) & (amounts < 1), problem)
        return amounts, np.where(is_percentage, 100, endowments)


def compute_shares(column: pd.Series, amounts: Array, endowments: Array) -> Array:
    remedy = "If it is a code for no answer, list it in `missing`"
    reject_rows(column, amounts < 0, f"is below zero. {remedy}")
    # A spreadsheet's sum can end in ...00000004.
    reject_rows(column, amounts > endowments * (1 + 1e-12), f"is above the endowment. {remedy}")
    shares: Array = np.minimum(amounts / endowments, 1)
    return shares
