"""Delimited text. chardet detects the encoding, DuckDB the delimiter, and `csv` parses."""

import csv
import itertools
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import chardet
import duckdb

from altruism.errors import AltruismError
from altruism.lab.readers.raw_table import (
    BATCH_SIZE,
    MAX_HEADER_ROW,
    Layout,
    LayoutFinder,
    Row,
    Table,
    collect_rows,
)

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_SAMPLE_LINE_COUNT = 1000
_MAX_FIELD_LENGTH = 2**31 - 1
_NUMBER = re.compile(r"\W*\d[\d.,]*\W*")


def read_text_file(
    path: Path,
    find_layout: LayoutFinder,
    *,
    encoding: str | None,
    delimiter: str | None,
    decimal: str | None,
) -> Table:
    encoding = encoding or _detect_encoding(path)
    csv.field_size_limit(_MAX_FIELD_LENGTH)
    try:
        with path.open(encoding=encoding) as file:
            # A byte-order mark survives a codec such as `utf-8`, which the user may name.
            sample = "".join(itertools.islice(file, _SAMPLE_LINE_COUNT)).removeprefix("\ufeff")
            delimiter = delimiter or _detect_delimiter(sample)
            lines = itertools.chain(re.findall(r".*\n|.+", sample), file)
            return _parse_lines(lines, find_layout, delimiter, decimal)
    except UnicodeError as error:
        raise AltruismError(
            f"the file is not {encoding} text ({error}). Set `encoding`, or save it as CSV UTF-8."
        ) from None


def _detect_encoding(path: Path) -> str:
    content = path.read_bytes()
    detected = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)
    if detected["encoding"] is None:
        raise AltruismError(
            "the file is not text in UTF-8, UTF-16 or Windows-1252. Check that its extension "
            "matches its format, or set `encoding`."
        )
    return detected["encoding"]


def _detect_delimiter(sample: str) -> str:
    if sample.count('"') % 2:  # The sample must not end inside a quoted field.
        sample = sample.rpartition('"')[0]
    with tempfile.TemporaryDirectory() as directory, duckdb.connect() as connection:
        sample_path = Path(directory, "sample.csv")
        sample_path.write_text(sample or "\n", encoding="utf-8")
        query = """
            SELECT Delimiter FROM sniff_csv(?, all_varchar = true, null_padding = true,
                strict_mode = false, quote = '"', escape = '"', comment = '')
        """
        try:
            return str(connection.execute(query, [str(sample_path)]).fetchall()[0][0])
        except duckdb.Error:
            raise AltruismError(
                "the delimiter cannot be detected. Check for an unclosed quotation mark, or set "
                "`delimiter`."
            ) from None


def _parse_lines(
    lines: Iterable[str], find_layout: LayoutFinder, delimiter: str, decimal: str | None
) -> Table:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    head = list(itertools.islice(reader, MAX_HEADER_ROW))
    layout = find_layout(head)

    def read_batches() -> Iterator[Sequence[Row]]:
        rows, row_count, line_count = head[layout.first_row_index :], layout.first_row_index, 0
        while rows or (rows := list(itertools.islice(reader, BATCH_SIZE))):
            if reader.line_num - line_count != len(rows):
                for row_number, row in enumerate(rows, row_count + 1):
                    _reject_quoted_rows(row, row_number, layout, delimiter)
            if decimal == delimiter and len(layout.header) == 1:
                rows = [[delimiter.join(row)] for row in rows]
            yield rows
            rows, row_count, line_count = [], row_count + len(rows), reader.line_num

    return collect_rows(read_batches(), layout, str)._replace(is_comma_separated=delimiter == ",")


def _reject_quoted_rows(row: list[str], row_number: int, layout: Layout, delimiter: str) -> None:
    """Reject a multi-line field whose lines are data rows, which a stray quotation mark causes."""
    lines = [line for line in delimiter.join(row).split("\n")[1:] if line.strip()]
    data_line_count = 0
    for line in lines:
        fields = line.split(delimiter)
        indices = layout.column_indices.values()
        data_line_count += len(fields) > max(indices) and (
            len(fields) >= len(layout.header) - 1
            and any(_NUMBER.fullmatch(fields[index]) for index in indices)
        )
    if lines and 3 * data_line_count >= len(lines):
        raise AltruismError(
            f"a quotation mark in row {row_number} opens a field that contains the next "
            f"{len(lines):,} line(s), which look like data rows. Remove the quotation mark, or "
            "the line breaks if they are part of the field."
        )
