"""Read a user's file in the format that its extension names."""

import csv
import gzip
import tempfile
import zipfile
import zlib
from pathlib import Path

from altruism.config.datasets import EdgeListSettings, FileSettings
from altruism.errors import AltruismError
from altruism.lab.readers.raw_table import LayoutFinder, RawTable
lazy from altruism.lab.readers import graph_files, text_files, typed_files, workbooks

MAX_BYTES = 2_000_000_000
GRAPH_SUFFIXES = (".graphml", ".gml", ".net", ".paj", ".pajek")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_R_SUFFIXES = (".rds", ".rdata", ".rda")


def read_table(path: Path, find_layout: LayoutFinder, settings: FileSettings) -> RawTable:
    """Read the columns that `find_layout` selects, given the file's first rows."""
    suffix = path.suffix.lower()
    try:
        if path.stat().st_size > MAX_BYTES:
            raise AltruismError(f"the file is over the limit of {MAX_BYTES / 1e9:g} GB.")
        if suffix == ".gz":
            return _read_gzip_file(path, find_layout, settings)
        if suffix in _WORKBOOK_SUFFIXES:
            return workbooks.read_workbook(path, find_layout, settings.sheet)
        if suffix in _R_SUFFIXES:
            return typed_files.read_r_file(path, find_layout, settings.encoding, settings.sheet)
        if settings.sheet:
            raise AltruismError("`sheet` is set, but the file is not a workbook.")
        if suffix in (".dta", ".sav", ".zsav"):
            return typed_files.read_stata_or_spss(path, find_layout, settings.encoding)
        if suffix in (".parquet", ".pq"):
            return typed_files.read_parquet(path, find_layout)
        if suffix in GRAPH_SUFFIXES and isinstance(settings, EdgeListSettings):
            return typed_files.read_frame(graph_files.read_graph_file(path), find_layout)
        if suffix in (".gexf", ".gephi", ".dot", ".gv", ".dl", ".zip", ".bz2"):
            raise AltruismError(f"{suffix} files are not supported. Save it as CSV or GraphML.")
        return text_files.read_text_file(path, find_layout, settings)
    except AltruismError:
        raise
    except (OSError, EOFError, ValueError, csv.Error, zipfile.BadZipFile, zlib.error) as error:
        raise AltruismError(f"the file cannot be read: {error}") from None


def _read_gzip_file(path: Path, find_layout: LayoutFinder, settings: FileSettings) -> RawTable:
    with tempfile.TemporaryDirectory() as directory, gzip.open(path) as stream:
        content_path = Path(directory, path.stem)
        content_path.write_bytes(stream.read(MAX_BYTES + 1))
        return read_table(content_path, find_layout, settings)
