"""The table that every file format is read into, and errors that name its rows."""

import operator
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa

from altruism.arrays import Array
from altruism.errors import AltruismError

MAX_HEADER_ROW = 100
# Small enough that the rows of a batch are freed before the garbage collector scans them twice.
BATCH_SIZE = 500
_BATCHES_PER_CHUNK = 100
_MAX_REPORTED_ROWS = 10

# A workbook's fractions stay floats, because a stored number has no ambiguous decimal mark.
type Row = Sequence[str | float]
type ValueLabels = Mapping[Any, str]  # By code, which is a number or a string.


class Layout(NamedTuple):
    """The location of the data in a file. Indices start at 0."""

    first_row_index: int
    header: Row
    column_indices: dict[str, int]
    context_indices: Sequence[int] = ()  # Columns that are read only to check the rows.
    numeric_indices: Sequence[int] = ()  # The columns of `column_indices` that are not labels.


class LayoutFinder(Protocol):
    def __call__(self, head: Sequence[Row], *, has_header: bool = False) -> Layout:
        """`has_header` is true for a format that stores the names of its columns."""


class RawTable(NamedTuple):
    """Columns of a file, indexed by (sheet, row number)."""

    values: pd.DataFrame
    context: pd.DataFrame
    header: Row
    value_labels: dict[str, ValueLabels]  # By column, as Stata and SPSS store them.
    merged_columns: frozenset[str] = frozenset()  # Those with a cell that spans several rows.
    is_comma_separated: bool = False
    may_hide_percentages: bool = False  # An .xlsb workbook, whose number formats cannot be read.


def normalize_text(text: object) -> str:
    """Fold letter case, Unicode forms and whitespace."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).casefold().split())


def reject_rows(column: pd.Series, is_invalid: Array, problem: str) -> None:
    """Raise an error that lists the rows of `column` where `is_invalid`, if there are any."""
    if not is_invalid.any():
        return
    listed = ", ".join(
        f"{f'sheet {sheet} ' if sheet else ''}row {row} ({value.strip()[:40] or 'blank'})"
        for (sheet, row), value in column[is_invalid][:_MAX_REPORTED_ROWS]
        .astype(str)
        .fillna("")
        .items()
    )
    unlisted_count = int(is_invalid.sum()) - _MAX_REPORTED_ROWS
    suffix = f" and {unlisted_count:,} more" if unlisted_count > 0 else ""
    raise AltruismError(f"`{column.name}` in {listed}{suffix} {problem}.")


def build_table(
    columns: dict[int, pd.Series], layout: Layout, row_numbers: Array, sheet: str = ""
) -> RawTable:
    """Assemble a table from `columns`, which are keyed by their index in the file."""
    index = pd.MultiIndex(
        [[sheet], row_numbers],
        [np.zeros(len(row_numbers), np.int8), np.arange(len(row_numbers))],
        verify_integrity=False,
    )
    values = {name: columns[i].array for name, i in layout.column_indices.items()}
    context = {i: columns[i].array for i in layout.context_indices}
    frames = pd.DataFrame(values, index, copy=False), pd.DataFrame(context, index, copy=False)
    return RawTable(*frames, layout.header, {})


def collect_rows(
    batches: Iterable[Sequence[Row]], layout: Layout, dtype: type, sheet: str = ""
) -> RawTable:
    """Collect `batches`, from the first data row on. Skip blank rows and repeated headers."""
    width = len(layout.header)
    indices = {*layout.column_indices.values(), *layout.context_indices}
    chunks: dict[int, list[pd.Series]] = {index: [] for index in indices}
    cells: dict[int, list[str | float]] = {index: [] for index in indices}
    is_data: list[Array] = []

    def flush_cells() -> None:
        for index in indices:
            # Arrow converts a list of strings several times faster than pandas.
            values = pa.array(cells[index], pa.large_string()) if dtype is str else cells[index]
            chunks[index].append(pd.Series(values, dtype=dtype))
            cells[index] = []

    for rows in _pad_rows(batches, layout):
        # In a file with one column, an empty cell is a blank value.
        is_data.append(np.fromiter(map(any if width > 1 else len, rows), bool, len(rows)))
        if layout.first_row_index and layout.header in rows:
            is_data[-1] &= [row != layout.header for row in rows]
        for index in indices:
            cells[index] += map(operator.itemgetter(index), rows)
        if len(is_data) % _BATCHES_PER_CHUNK == 0:
            flush_cells()
    flush_cells()
    if not any(mask.any() for mask in is_data):
        raise AltruismError(f"there are no rows below the header{sheet and f' of sheet {sheet}'}.")
    mask = np.concatenate(is_data)
    columns = {index: pd.concat(chunks[index], ignore_index=True)[mask] for index in indices}
    return build_table(columns, layout, np.flatnonzero(mask) + layout.first_row_index + 1, sheet)


def _pad_rows(batches: Iterable[Sequence[Row]], layout: Layout) -> Iterator[Sequence[Row]]:
    """Give each row the header's width. A row with values beyond that width is an error."""
    width, row_count = len(layout.header), layout.first_row_index
    for rows in batches:
        if set(map(len, rows)) != {width}:
            for row_number, row in enumerate(rows, row_count + 1):
                if any(map(normalize_text, row[width:])):
                    raise AltruismError(
                        f"row {row_number} has {len(row)} fields, but the header has {width}. "
                        "Name every column in the header, and quote any text that contains the "
                        "delimiter. For a dataset with one column of decimal commas, set `decimal`."
                    )
            rows = [[*row[:width], *[""] * (width - len(row))] for row in rows]
        row_count += len(rows)
        yield rows
