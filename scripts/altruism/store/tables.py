"""Reading and writing the tables under results/.

Arrow must never receive a Python file object. It releases one on its own threads, which then wait
for the GIL for ever if Python is exiting. Some versions of pandas pass one even for a path.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from altruism.arrays import Array
from altruism.layout import TEXT_COLUMNS

# In memory, a CSV table goes to an `io.BytesIO`, and a Parquet table to Arrow's own stream.
type Destination = Path | BinaryIO | pa.BufferOutputStream

_FORMULA_START = r"^(?=[=+\-@\t\r'])"
_FORMULA_START_EXCEPT_NUMBERS = re.compile(_FORMULA_START + r"(?!-[\d.]+(e[-+]\d+)?$)")
_ROWS_PER_GROUP = 50_000


def _escape_formula(value: object) -> object:
    return _FORMULA_START_EXCEPT_NUMBERS.sub("'", value) if isinstance(value, str) else value


def write_csv(table: pd.DataFrame, path: Destination) -> None:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    escaped = table.copy(deep=False)
    for name, column in table.items():
        if name in TEXT_COLUMNS:
            escaped[name] = column.astype(str).str.replace(_FORMULA_START, "'", regex=True)
        elif column.dtype in ("str", object):  # A rule file's parameter, for example.
            escaped[name] = np.array([*map(_escape_formula, column)], object)
    escaped.to_csv(path, index=False)


def read_csv(path: Destination) -> pd.DataFrame:
    """The inverse of `write_csv`."""
    table = pd.read_csv(
        path, dtype=dict.fromkeys(TEXT_COLUMNS, str), keep_default_na=False, na_values=[""]
    )
    for name in table.select_dtypes("str"):
        column = table[name].fillna("") if name in TEXT_COLUMNS else table[name]
        table[name] = column.str.removeprefix("'")
    return table


def write_parquet(table: pd.DataFrame, path: Path) -> None:
    pq.write_table(pa.Table.from_pandas(table, preserve_index=False), path, compression="zstd")


def read_parquet(
    source: Path | pa.Buffer,
    columns: Sequence[str] | None = None,
    filters: Sequence[tuple[str, str, object]] | None = None,
) -> pd.DataFrame:
    """The rows that pass all `filters`, such as ("cell", "in", [0, 4])."""
    table = pq.read_table(source, columns=columns, filters=filters, partitioning=None)
    return table.to_pandas()


def read_frequencies(path: Path, state: str = "donation") -> Array:
    """A scenario's table of histograms, as (cells, bins)."""
    column = f"{state}_frequency"
    rows = read_parquet(path, columns=["bin", column])
    frequencies: Array = rows[column].to_numpy().reshape(-1, rows["bin"].max() + 1)
    return frequencies


class ParquetTableWriter:
    """Writes a table incrementally, from blocks of rows in which some columns are constant."""

    def __init__(self, path: Path | pa.BufferOutputStream) -> None:
        self._path = path
        self._writer: pq.ParquetWriter | None = None
        self._constants: dict[str, list[object]] = defaultdict(list)
        self._arrays: dict[str, list[Array]] = defaultdict(list)
        self._block_lengths: list[int] = []
        self._row_count = 0

    def append(self, constants: Mapping[str, object], arrays: Mapping[str, Array]) -> None:
        for name, value in constants.items():
            self._constants[name].append(value)
        for name, values in arrays.items():
            self._arrays[name].append(values)
        self._block_lengths.append(len(next(iter(arrays.values()))))
        self._row_count += self._block_lengths[-1]
        if self._row_count >= _ROWS_PER_GROUP:
            self._write_row_group()

    def _write_row_group(self) -> None:
        block_indices = np.repeat(np.arange(len(self._block_lengths)), self._block_lengths)
        table = pa.table(
            {name: pa.array(values).take(block_indices) for name, values in self._constants.items()}
            | {name: np.concatenate(arrays) for name, arrays in self._arrays.items()}
        )
        self._writer = self._writer or pq.ParquetWriter(
            self._path, table.schema, compression="zstd"
        )
        self._writer.write_table(table)
        self._constants.clear()
        self._arrays.clear()
        self._block_lengths, self._row_count = [], 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._row_count:
            self._write_row_group()
        if self._writer:
            self._writer.close()
