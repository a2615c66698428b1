"""Read a user's file in the format that its extension names."""

import csv
import zipfile
from pathlib import Path

from altruism.errors import AltruismError
from altruism.lab.readers.raw_table import LayoutFinder, RawTable
lazy from altruism.lab.readers import text_files, typed_files, workbooks

MAX_BYTES = 2_000_000_000
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_R_SUFFIXES = (".rds", ".rdata", ".rda")


def read_table(
    path: Path,
    find_layout: LayoutFinder,
    *,
    sheet_names: list[str] | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
) -> RawTable:
    """Read the columns that `find_layout` selects, given the file's first rows."""
    suffix = path.suffix.lower()
    try:
        if path.stat().st_size > MAX_BYTES:
            raise AltruismError(f"the file is over the limit of {MAX_BYTES / 1e9:g} GB.")
        if suffix in _WORKBOOK_SUFFIXES:
            return workbooks.read_workbook(path, find_layout, sheet_names)
        if suffix in _R_SUFFIXES:
            return typed_files.read_r_file(path, find_layout, encoding, sheet_names)
        if sheet_names:
            raise AltruismError("`sheet` is set, but the file is not a workbook.")
        if suffix in (".dta", ".sav", ".zsav"):
            return typed_files.read_stata_or_spss(path, find_layout, encoding)
        if suffix in (".parquet", ".pq"):
            return typed_files.read_parquet(path, find_layout)
        return text_files.read_text_file(
            path, find_layout, encoding=encoding, delimiter=delimiter, decimal=decimal
        )
    except AltruismError:
        raise
    except (OSError, ValueError, csv.Error, zipfile.BadZipFile) as error:
        raise AltruismError(f"the file cannot be read: {error}") from None
