"""The table of text that every file format is read into, and errors that name its rows."""

import operator
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa

from altruism.arrays import Array
from altruism.errors import AltruismError

MAX_HEADER_ROW = 100
# Small enough that the rows of a batch are freed before the garbage collector scans them twice.
BATCH_SIZE = 500
_MAX_REPORTED_ROWS = 10

type Row = Sequence[str]


class Layout(NamedTuple):
    """The location of the data in a file. Indices start at 0."""

    first_row_index: int
    header: Row
    column_indices: dict[str, int]
    context_indices: Sequence[int] = ()  # Columns that are read only to check the rows.
    numeric_indices: Sequence[int] = ()  # The columns of `column_indices` that are not labels.

    @property
    def indices(self) -> list[int]:
        """All columns to read."""
        return sorted({*self.column_indices.values(), *self.context_indices})


class LayoutFinder(Protocol):
    def __call__(self, head: Sequence[Row], *, has_header: bool = False) -> Layout:
        """`has_header` is true for a format that stores the names of its columns."""


class RawTable(NamedTuple):
    """Columns of stripped text, indexed by (sheet, row number). A missing value is ""."""

    values: pd.DataFrame
    context: pd.DataFrame
    header: Row
    is_stored: pd.DataFrame  # The cells stored as numbers, whose decimal mark is not ambiguous.
    value_labels: dict[str, dict[str, str]]  # By column and code, as Stata and SPSS store them.
    merged_columns: frozenset[str] = frozenset()  # Those with a cell that spans several rows.
    is_comma_separated: bool = False
    may_hide_percentages: bool = False  # An .xlsb workbook, whose number formats cannot be read.

    def apply_labels(self, name: str, codes: pd.Series) -> pd.Series:
        """`codes` of the column `name`, each replaced by its value label if it has one."""
        labels = self.value_labels.get(name)
        return codes.map(labels).fillna(codes).astype(str) if labels else codes


def normalize_text(text: str) -> str:
    """Fold letter case, Unicode forms and whitespace."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def is_below_blank_row(index: pd.Index) -> Array:
    row_numbers = index.get_level_values(1).to_numpy()
    is_below: Array = np.diff(row_numbers, prepend=row_numbers[0]) > 1
    return is_below


def reject_rows(column: pd.Series, is_invalid: Array | pd.Series, problem: str) -> None:
    """Raise an error that lists the rows of `column` where `is_invalid`, if there are any."""
    if not is_invalid.any():
        return
    listed = ", ".join(
        f"{f'sheet {sheet} ' if sheet else ''}row {row} ({value[:40] or 'blank'})"
        for (sheet, row), value in column[is_invalid][:_MAX_REPORTED_ROWS].items()
    )
    unlisted_count = int(is_invalid.sum()) - _MAX_REPORTED_ROWS
    suffix = f" and {unlisted_count:,} more" if unlisted_count > 0 else ""
    raise AltruismError(f"`{column.name}` in {listed}{suffix} {problem}.")


def build_table(
    columns: dict[int, pd.Series], layout: Layout, row_numbers: Array, sheet: str = ""
) -> RawTable:
    """Assemble a table from `columns`, which are keyed by their index in the file."""
    if not len(row_numbers):
        raise AltruismError(f"there are no rows below the header{sheet and f' of sheet {sheet}'}.")
    codes = [np.zeros(len(row_numbers), np.int8), np.arange(len(row_numbers))]
    index = pd.MultiIndex([[sheet], row_numbers], codes, verify_integrity=False)
    text = {i: column.str.strip().array for i, column in columns.items()}
    values = pd.DataFrame({name: text[i] for name, i in layout.column_indices.items()}, index)
    context = pd.DataFrame({i: text[i] for i in layout.context_indices if i in text}, index)
    return RawTable(values, context, layout.header, pd.DataFrame(), {})


def collect_rows(batches: Iterable[Sequence[Row]], layout: Layout, sheet: str = "") -> RawTable:
    """Collect `batches`, from the first data row on. Skip blank rows and repeated headers."""
    width = len(layout.header)
    chunks = {index: [pa.array([], pa.large_string())] for index in layout.indices}
    masks, row_count = [np.zeros(0, bool)], layout.first_row_index
    for rows in batches:
        if set(map(len, rows)) != {width}:
            rows = [_pad_row(row, number, width) for number, row in enumerate(rows, row_count + 1)]
        row_count += len(rows)
        # In a file with one column, an empty cell is a blank value.
        masks.append(np.fromiter(map(any if width > 1 else len, rows), bool, len(rows)))
        if layout.header in rows:
            masks[-1] &= [row != layout.header for row in rows]
        for index, chunk in chunks.items():
            chunk.append(pa.array(list(map(operator.itemgetter(index), rows)), pa.large_string()))
    is_data = np.concatenate(masks)
    arrays = {index: pa.concat_arrays(chunk) for index, chunk in chunks.items()}
    columns = {index: pd.Series(array, dtype=str)[is_data] for index, array in arrays.items()}
    return build_table(columns, layout, np.flatnonzero(is_data) + layout.first_row_index + 1, sheet)


def _pad_row(row: Row, row_number: int, width: int) -> Row:
    """Give `row` the header's `width`. A value beyond that width is an error."""
    if any(map(normalize_text, row[width:])):
        raise AltruismError(
            f"row {row_number} has {len(row)} fields, but the header has {width}. Name every "
            "column in the header, and quote any text that contains the delimiter. For a dataset "
            "with one column of decimal commas, set `decimal`."
        )
    return [*row[:width], *[""] * (width - len(row))]
