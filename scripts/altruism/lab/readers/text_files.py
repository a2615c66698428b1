"""Delimited text. chardet detects the encoding, and `csv` parses."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import chardet

from altruism.config.datasets import EdgeListSettings, FileSettings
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
_BLOCK_SIZE = 2**20
# Where names such as #topic are nodes, only a `#` before a space starts a comment. A formula
# error such as #REF! never does.
_HASHTAG = re.compile(r'^(?![#%]\s).*[,;|\t ]"?#[^\W\d]', re.MULTILINE)


def read_text_file(path: Path, find_layout: LayoutFinder, settings: FileSettings) -> RawTable:
    encoding = settings.encoding or _detect_encoding(path)
    csv.field_size_limit(_MAX_FIELD_LENGTH)
    try:
        with path.open(encoding=encoding) as file:
            # A byte-order mark survives a codec such as `utf-8`, which the user may name.
            sample = "".join(itertools.islice(file, _SAMPLE_LINE_COUNT)).removeprefix("\ufeff")
            blocks: Iterable[str] = iter(lambda: file.read(_BLOCK_SIZE) + file.readline(), "")
            comments = ""
            if isinstance(settings, EdgeListSettings):
                # The leading comments are kept, since one of them may be the header.
                marker = r"[#%](?!\S)" if _HASHTAG.search(sample) else "%|#(?![A-Z/0]+[!?]|N/A)"
                comments = re.findall(rf"\A(?:[ \t]*(?:(?:{marker}).*)?\n)*", sample)[0]
                sample = _remove_comments(sample.removeprefix(comments), marker)
                blocks = (_remove_comments(block, marker) for block in blocks)
                comments = re.sub(r'(?m)^[ \t]*[#%]|"', lambda m: m[0].strip(' \t"'), comments)
            delimiter = settings.delimiter or _choose_delimiter(comments, sample, find_layout)
            blocks = itertools.chain([comments, sample], blocks)
            if delimiter == " ":
                blocks = (block.replace("\t", " ") for block in blocks)
            lines = itertools.chain.from_iterable(map(io.StringIO, blocks))
            return _parse_lines(lines, find_layout, delimiter, getattr(settings, "decimal", None))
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


def _remove_comments(text: str, marker: str) -> str:
    """Remove comments, and the dictionaries of attributes that NetworkX writes. Lines stay."""
    if "#" in text or "%" in text or "{" in text:
        pattern = rf"^[ \t]*(?:{marker}).*|(?<=\d)[ \t]+# .*|[ \t,]\{{(?:'.*)?\}}$"
        return re.sub(pattern, "", text, flags=re.MULTILINE)
    return text


def _choose_delimiter(comments: str, sample: str, find_layout: LayoutFinder) -> str:
    """The delimiter that yields the requested columns, and then splits the rows most evenly."""

    def compute_score(delimiter: str) -> tuple[bool, float, int]:
        text = comments + sample
        lines = (text.replace("\t", " ") if delimiter == " " else text).split("\n")
        rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        widths = [len(row) for row in rows[comments.count("\n") :] if row] or [0]
        counts = Counter(width for width in widths if width > 1)
        share = counts.total() / len(widths) if delimiter != " " or widths[0] > 1 else -1
        try:
            find_layout(rows[:MAX_HEADER_ROW])
        except AltruismError:
            return False, share, max(counts.values(), default=0)
        return True, share, max(counts.values(), default=0)

    scores = {delimiter: compute_score(delimiter) for delimiter in "\t;|, "}
    best = max("\t;|,", key=scores.__getitem__)
    # Spaces also occur within fields, so they must do better than any other delimiter.
    has_punctuation = best != "\t" and scores[best][1] >= 0.5
    has_only_numbers = re.fullmatch(r"[\d\s.+-]*", sample) and re.search(r"\d \d", sample)
    is_better = has_only_numbers or scores[" "][:2] > scores[best][:2]
    return " " if is_better and not has_punctuation else best


def _parse_lines(
    lines: Iterator[str], find_layout: LayoutFinder, delimiter: str, decimal: str | None
) -> RawTable:
    first_lines = list(itertools.islice(lines, 2))
    reader = csv.reader(
        itertools.chain(first_lines, lines), delimiter=delimiter, skipinitialspace=True
    )
    head = list(itertools.islice(reader, MAX_HEADER_ROW))
    # R's write.table quotes its row numbers, and gives their column no name.
    is_numbered = re.match(r'".*\n"\d+"', "".join(first_lines))
    if is_numbered and {len(row) for row in head[1:] if row} == {len(head[0]) + 1}:
        head[0].insert(0, "")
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

    return collect_rows(read_batches(), layout)._replace(is_comma_separated=delimiter == ",")


def _reject_quoted_rows(row: list[str], row_number: int, layout: Layout, delimiter: str) -> None:
    """Reject a multi-line field whose lines are data rows, which a stray quotation mark causes."""
    indices = layout.column_indices.values()
    if not any("\n" in field and field.count(delimiter) >= max(indices) for field in row):
        return
    lines = [line for line in delimiter.join(row).split("\n")[1:] if line.strip()]
    data_line_count = sum(
        len(fields) >= max(max(indices) + 1, len(layout.header) - 1)
        and any(_NUMBER.fullmatch(fields[index]) for index in indices)
        for fields in (line.split(delimiter) for line in lines)
    )
    if lines and 3 * data_line_count >= len(lines):
        raise AltruismError(
            f"a quotation mark in row {row_number} opens a field that contains the next "
            f"{len(lines):,} line(s), which look like data rows. Remove the quotation mark, or "
            "the line breaks if they are part of the field."
        )
