"""Delimited text. chardet detects the encoding, and `csv` parses."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import chardet

from altruism.errors import AltruismError
from altruism.lab.readers.raw_table import (
    BATCH_SIZE,
    MAX_HEADER_ROW,
    Layout,
    LayoutFinder,
    RawTable,
    Row,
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
) -> RawTable:
    encoding = encoding or _detect_encoding(path)
    csv.field_size_limit(_MAX_FIELD_LENGTH)
    try:
        with path.open(encoding=encoding) as file:
            # A byte-order mark survives a codec such as `utf-8`, which the user may name.
            sample = "".join(itertools.islice(file, _SAMPLE_LINE_COUNT)).removeprefix("\ufeff")
            delimiter = delimiter or _choose_delimiter(sample, find_layout)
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


def _choose_delimiter(sample: str, find_layout: LayoutFinder) -> str:
    """The delimiter that yields the requested columns, and then splits the rows most evenly."""

    def compute_score(delimiter: str) -> tuple[bool, float, int]:
        rows = list(csv.reader(sample.split("\n"), delimiter=delimiter, skipinitialspace=True))
        widths = Counter(len(row) for row in rows if len(row) > 1)
        evenness = widths.total() / max(sum(map(bool, rows)), 1), max(widths.values(), default=0)
        try:
            find_layout(rows[:MAX_HEADER_ROW])
        except AltruismError:
            return False, *evenness
        return True, *evenness

    return max("\t;|,", key=compute_score)


def _parse_lines(
    lines: Iterable[str], find_layout: LayoutFinder, delimiter: str, decimal: str | None
) -> RawTable:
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
