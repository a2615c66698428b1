"""Excel and OpenDocument workbooks. Calamine reads the values, and openpyxl the cell formats."""

import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError
lazy import openpyxl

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

_OPEN_XML_SUFFIXES = (".xlsx", ".xlsm")

type _Grid = list[list[str | float]]


def read_workbook(path: Path, find_layout: LayoutFinder, sheet_names: list[str] | None) -> RawTable:
    """Read the only sheet in use, or pool those in `sheet_names`."""
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            sheets = _select_sheets(workbook, sheet_names, path.suffix.lower() != ".ods")
            tables = [_read_sheet(path, sheet, find_layout) for sheet in sheets]
    except CalamineError as error:
        raise AltruismError(
            f"the file is not a readable workbook ({error}). Raw z-Tree output is named .xls, but "
            "is text with several tables: export the `subjects` table as CSV, with one header row."
        ) from None
    return RawTable(
        pd.concat(table.values for table in tables).fillna(""),
        pd.concat(table.context for table in tables).fillna(""),
        {},
        frozenset().union(*(table.merged_columns for table in tables)),
        may_hide_percentages=path.suffix.lower() not in _OPEN_XML_SUFFIXES,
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


def _convert_cell(value: object) -> str | float:
    if type(value) is float:
        return f"{value:.0f}" if value.is_integer() else value
    return value.value if type(value) is CellError else str(value).strip()


def _read_sheet(path: Path, sheet: CalamineSheet, find_layout: LayoutFinder) -> RawTable:
    # Without `preserve_errors`, #REF! and other formula errors are read as blanks.
    grid = [
        list(map(_convert_cell, row))
        for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
    ]
    layout = find_layout(grid[:MAX_HEADER_ROW])
    if path.suffix.lower() in _OPEN_XML_SUFFIXES:
        _apply_cell_formats(path, sheet.name, grid, layout)
    if path.suffix.lower() == ".ods":
        _reject_merged_ods_rows(path, grid, layout)
        merged_columns: frozenset[str] = frozenset()
    else:
        merged_columns = _fill_merged_cells(sheet, grid, layout)
    batches = itertools.batched(grid[layout.first_row_index :], BATCH_SIZE, strict=False)
    return collect_rows(batches, layout, object, sheet.name)._replace(merged_columns=merged_columns)


def _fill_merged_cells(sheet: CalamineSheet, grid: _Grid, layout: Layout) -> frozenset[str]:
    """Copy each merged cell's value to all its rows. Return the names of the affected columns."""
    merged_indices = set()
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        if layout.first_row_index <= top < min(bottom, len(grid)) and left < len(grid[top]):
            for row in grid[top + 1 : bottom + 1]:
                row[left] = grid[top][left]
            if grid[top][left] != "":
                merged_indices.add(left)
    return frozenset(name for name, i in layout.column_indices.items() if i in merged_indices)


def _read_archive_members(path: Path, name_pattern: str) -> Iterator[bytes]:
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if re.fullmatch(name_pattern, name):
                yield archive.read(name)


def _search_archive(path: Path, name_pattern: str, pattern: bytes) -> bool:
    return any(re.search(pattern, member) for member in _read_archive_members(path, name_pattern))


def _reject_merged_ods_rows(path: Path, grid: _Grid, layout: Layout) -> None:
    """Calamine cannot locate these, so any blank label may be part of a merged cell."""
    label_indices = {*layout.column_indices.values()} - {*layout.numeric_indices}
    rows = filter(any, grid[layout.first_row_index :])
    has_blank_label = any(row[index] == "" for row in rows for index in label_indices)
    if has_blank_label and _search_archive(path, r"content\.xml", rb'number-rows-spanned="(?!1")'):
        raise AltruismError(
            "cells that are merged across rows cannot be read from an .ods file. Save it as .xlsx."
        )


def _apply_cell_formats(path: Path, sheet_name: str, grid: _Grid, layout: Layout) -> None:
    """Give percent cells their sign in `grid`, and reject formulas that have no stored value."""
    # openpyxl is much slower than Calamine, so it runs only if the file may have such cells.
    has_percentages = _search_archive(path, r"xl/styles\.xml", rb'numFmtId="(9|10)"|Code="[^"]*%')
    # XlsxWriter stores 0 for every formula, and asks the spreadsheet program to recalculate.
    is_stale = _search_archive(path, r"xl/workbook\.xml", rb'fullCalcOnLoad="(1|true)"')
    formula = rb"</(\w+:)?f>" + (b"" if is_stale else rb"(?!\s*<(\w+:)?v>[^<])")
    if not has_percentages and not _search_archive(path, r"xl/worksheets/.*\.xml", formula):
        return
    with (
        warnings.catch_warnings(action="ignore", category=UserWarning),  # Unsupported extensions.
        closing(openpyxl.load_workbook(path, read_only=True)) as formulas,
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as values,
    ):
        formulas[sheet_name].reset_dimensions()
        blank_formulas = set()
        for cells in formulas[sheet_name].iter_rows(min_row=layout.first_row_index + 1):
            for index in layout.column_indices.values():
                if index >= len(cells) or cells[index].value is None:
                    continue
                cell = cells[index]
                row = grid[cell.row - 1] if cell.row <= len(grid) else []
                value = row[index] if index < len(row) else ""
                if cell.data_type == "f" and (value == "" or (is_stale and value == "0")):
                    blank_formulas.add(cell.coordinate)
                elif index in layout.numeric_indices and _is_percentage(cell.number_format, value):
                    # With this many decimals, the point cannot be a thousands separator.
                    row[index] = f"{float(value) * 100:.8f}%"
        if blank_formulas:
            # A formula that evaluated to "" has the type `str`.
            values[sheet_name].reset_dimensions()
            missing = [
                cell.coordinate
                for cells in values[sheet_name].iter_rows()
                for cell in cells
                if getattr(cell, "coordinate", None) in blank_formulas and cell.data_type == "n"
            ]
            if missing:
                raise AltruismError(
                    f"{len(missing):,} formula(s) in sheet {sheet_name} have no stored value: "
                    f"{', '.join(missing[:10])}. Open the file in a spreadsheet program, "
                    "recalculate it and save it."
                )


def _is_percentage(number_format: str, value: str | float) -> bool:
    """Whether a cell shows 100 times its value. A quoted or escaped % is only a suffix."""
    is_number = isinstance(value, float) or value.isdecimal()
    return is_number and "%" in re.sub(r'"[^"]*"|\\.', "", number_format)
