"""Excel and OpenDocument workbooks. Calamine reads the values, but not the cell formats."""

import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError
lazy import openpyxl
lazy import xlrd

from altruism.errors import AltruismError
from altruism.lab.readers.raw_table import (
    BATCH_SIZE,
    MAX_HEADER_ROW,
    Layout,
    LayoutFinder,
    RawTable,
    collect_rows,
    normalize_text,
)

_ODS_PREFIX = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

type _Grid = list[list[Any]]  # The cells as Calamine types them.
type _Position = tuple[int, int]  # Row and column, from 0.
type _Range = tuple[_Position, _Position]  # Top left and bottom right.


def read_workbook(path: Path, find_layout: LayoutFinder, sheet_names: list[str] | None) -> RawTable:
    """Read the only sheet in use, or pool those in `sheet_names`."""
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            sheets = _select_sheets(workbook, sheet_names, path.suffix.lower() != ".ods")
            tables = [_read_sheet(path, sheet, find_layout) for sheet in sheets]
    except (CalamineError, ElementTree.ParseError) as error:
        raise AltruismError(
            f"the file is not a readable workbook ({error}). Raw z-Tree output is named .xls, but "
            "is text with several tables: export the `subjects` table as CSV, with one header row."
        ) from None
    return RawTable(
        pd.concat(table.values for table in tables).fillna(""),
        pd.concat(table.context for table in tables).fillna(""),
        tables[0].header,
        pd.concat(table.is_stored for table in tables).eq(True),
        {},
        frozenset().union(*(table.merged_columns for table in tables)),
        may_hide_percentages=path.suffix.lower() == ".xlsb",
    )


def _select_sheets(
    workbook: CalamineWorkbook, requested_names: list[str] | None, load_merged_cells: bool
) -> list[CalamineSheet]:
    requested = set(map(normalize_text, requested_names or []))
    sheets = [
        workbook.get_sheet_by_name(name, load_merged_cells=load_merged_cells)
        for name in workbook.sheet_names
        if not requested or normalize_text(name) in requested
    ]
    if not requested:
        sheets = [sheet for sheet in sheets if sheet.height] or sheets[:1]
    if len(sheets) != (len(requested) or 1):
        raise AltruismError(f"set `sheet` to one or more of: {', '.join(workbook.sheet_names)}.")
    return sheets


def _format_cell(value: object) -> str:
    if type(value) is float and value.is_integer() and abs(value) < 1e16:
        return f"{value:.0f}"
    return value.value if type(value) is CellError else str(value).strip()


def _read_sheet(path: Path, sheet: CalamineSheet, find_layout: LayoutFinder) -> RawTable:
    # Without `preserve_errors`, #REF! and other formula errors are read as blanks.
    grid: _Grid = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    layout = find_layout([list(map(_format_cell, row)) for row in grid[:MAX_HEADER_ROW]])
    suffix = path.suffix.lower()
    if suffix == ".ods":
        percent_cells, merged_ranges = _scan_ods(path, sheet.name)
    else:
        scan = _scan_xls if suffix == ".xls" else _scan_xlsx
        percent_cells = list(scan(path, sheet.name, grid, layout))
        merged_ranges = sheet.merged_cell_ranges
    for row, column in percent_cells:
        value = _get_cell(grid, row, column)
        if column in layout.numeric_indices and type(value) in (int, float):
            # With this many decimals, the point cannot be a thousands separator.
            grid[row][column] = f"{value * 100:.8f}%"
    merged_columns = _fill_merged_cells(merged_ranges, grid, layout)
    rows = (list(map(_format_cell, row)) for row in grid[layout.first_row_index :])
    table = collect_rows(itertools.batched(rows, BATCH_SIZE, strict=False), layout, sheet.name)
    data_rows = [grid[number - 1] for number in table.values.index.get_level_values(1)]
    for name, index in layout.column_indices.items():
        table.is_stored[name] = [type(row[index]) is float for row in data_rows]
    return table._replace(merged_columns=merged_columns)


def _get_cell(grid: _Grid, row: int, column: int) -> Any:
    return grid[row][column] if row < len(grid) and column < len(grid[row]) else ""


def _fill_merged_cells(ranges: list[_Range], grid: _Grid, layout: Layout) -> frozenset[str]:
    """Copy each merged cell's value to all its rows. Return the names of the affected columns."""
    merged_indices = set()
    for (top, left), (bottom, _) in ranges:
        if layout.first_row_index <= top < bottom and _get_cell(grid, top, left) != "":
            for row in grid[top + 1 : bottom + 1]:
                row[left] = grid[top][left]
            merged_indices.add(left)
    return frozenset(name for name, i in layout.column_indices.items() if i in merged_indices)


def _search_archive(path: Path, name_pattern: str, pattern: bytes) -> bool:
    with zipfile.ZipFile(path) as archive:
        names = filter(re.compile(name_pattern).fullmatch, archive.namelist())
        return any(re.search(pattern, archive.read(name)) for name in names)


def _scan_ods(path: Path, sheet_name: str) -> tuple[list[_Position], list[_Range]]:
    """The percent cells and the merged ranges."""
    percent_cells: list[_Position] = []
    merged_ranges, top = [], 0
    if not _search_archive(path, r"content\.xml", rb'"percentage"|rows-spanned="(?!1")'):
        return [], []
    tables = ElementTree.fromstring(zipfile.Path(path, "content.xml").read_bytes()).iter()
    table = next(node for node in tables if node.get(f"{_ODS_PREFIX}name") == sheet_name)
    for row in table.iter(f"{_ODS_PREFIX}table-row"):
        height, left = int(row.get(f"{_ODS_PREFIX}number-rows-repeated", 1)), 0
        for cell in row:
            width = int(cell.get(f"{_ODS_PREFIX}number-columns-repeated", 1))
            if "percentage" in cell.attrib.values():
                rows, columns = range(top, top + height), range(left, left + width)
                percent_cells += itertools.product(rows, columns)
            if span := cell.get(f"{_ODS_PREFIX}number-rows-spanned"):
                merged_ranges.append(((top, left), (top + int(span) - 1, left)))
            left += width
        top += height
    return percent_cells, merged_ranges


def _scan_xls(path: Path, sheet_name: str, grid: _Grid, layout: Layout) -> Iterator[_Position]:
    """Yield the percent cells."""
    try:
        book = xlrd.open_workbook(path, io.StringIO(), formatting_info=True)
    except Exception as error:  # xlrd's exceptions have no common base class.
        raise ValueError(f"{error}. Save it as .xlsx.") from None
    sheet = book.sheet_by_name(sheet_name)
    for row, column in itertools.product(range(sheet.nrows), layout.numeric_indices):
        style = book.xf_list[sheet.cell_xf_index(row, column)]
        if _is_percent_format(book.format_map[style.format_key].format_str or ""):
            yield row, column


def _scan_xlsx(path: Path, sheet_name: str, grid: _Grid, layout: Layout) -> Iterator[_Position]:
    """Yield the percent cells, and reject formulas that have no stored value."""
    # openpyxl is much slower than Calamine, so it runs only if the file may have such cells.
    has_percentages = _search_archive(path, r"xl/styles\.xml", rb'numFmtId="(9|10)"|Code="[^"]*%')
    # XlsxWriter stores 0 for every formula, and asks the spreadsheet program to recalculate.
    is_stale = _search_archive(path, r"xl/workbook\.xml", rb'fullCalcOnLoad="(1|true)"')
    formula = rb"</(\w+:)?f>" + (b"" if is_stale else rb"(?!\s*<(\w+:)?v>[^<])")
    if not has_percentages and not _search_archive(path, r"xl/worksheets/.*\.xml", formula):
        return
    blank_formulas, blank_values = set(), ("", 0) if is_stale else ("",)
    for row, column, cell in _iter_xlsx_cells(path, sheet_name, layout, data_only=False):
        if cell.data_type == "f" and _get_cell(grid, row, column) in blank_values:
            blank_formulas.add((row, column))
        elif _is_percent_format(cell.number_format or ""):
            yield row, column
    # A formula that evaluated to "" has the type `str`.
    if missing := blank_formulas and [
        cell.coordinate
        for row, column, cell in _iter_xlsx_cells(path, sheet_name, layout, data_only=True)
        if (row, column) in blank_formulas and cell.data_type == "n"
    ]:
        raise AltruismError(
            f"{len(missing):,} formula(s) in sheet {sheet_name} have no stored value: "
            f"{', '.join(missing[:10])}. Open the file in a spreadsheet program, recalculate it "
            "and save it."
        )


def _iter_xlsx_cells(
    path: Path, sheet_name: str, layout: Layout, *, data_only: bool
) -> Iterator[tuple[int, int, openpyxl.cell.ReadOnlyCell]]:
    with (
        warnings.catch_warnings(action="ignore", category=UserWarning),  # Unsupported extensions.
        closing(openpyxl.load_workbook(path, read_only=True, data_only=data_only)) as book,
    ):
        book[sheet_name].reset_dimensions()
        rows = book[sheet_name].iter_rows(min_row=layout.first_row_index + 1)
        for row, cells in enumerate(rows, layout.first_row_index):
            yield from (
                (row, i, cells[i]) for i in layout.column_indices.values() if i < len(cells)
            )


def _is_percent_format(number_format: str) -> bool:
    """Whether a cell shows 100 times its value. A quoted or escaped % is only a suffix."""
    return "%" in re.sub(r'"[^"]*"|\\.', "", number_format)
