"""The figures and downloadable files that the report embeds."""

import base64
import gzip
import io
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import pandas as pd
from PIL import Image

from altruism.config.figures import FigureFiles
from altruism.figures.labels import remove_italics
from altruism.report.formatting import italicize_rates
from altruism.report.privacy import read_redacted_bytes, redact_home
from altruism.store.tables import read_csv, write_csv

MAX_REPORT_BYTES = 29_000_000


class EmbeddedFigure(NamedTuple):
    title: str
    caption: str
    image_url: str
    width: int
    height: int
    vector_path: Path
    data_path: Path
    is_empty: bool  # It plots nothing, and its caption says why.

    def count_cells(self) -> int:
        """The number of a scenario's cells that the figure shows."""
        return int(read_csv(self.data_path)["cell"].nunique())


def compress_to_base64(content: bytes) -> str:
    """`content` as gzip in base64, which `decompress` in page.js decodes."""
    return base64.b64encode(gzip.compress(content, compresslevel=6)).decode()


def encode_text_url(text: str) -> str:
    """A URL that holds `text`, for the download of something that no file has."""
    return "data:text/plain;charset=utf-8," + quote(redact_home(str(text)))


def encode_table_url(table: pd.DataFrame, columns: Iterable[str]) -> str:
    """The same for `columns` and their intervals as CSV, with all digits."""
    names = [name + suffix for name in columns for suffix in ("", "_low", "_high")]
    write_csv(table.filter(names), buffer := io.BytesIO())
    return encode_text_url(remove_italics(buffer.getvalue().decode()))


def read_figure(files: FigureFiles) -> EmbeddedFigure:
    title, _, caption = read_redacted_bytes(files.caption).decode().partition("\n")
    caption = italicize_rates(caption).replace("`", "")
    with Image.open(files.preview) as image:
        width, height = image.size
    image_url = "data:image/png;base64," + base64.b64encode(files.preview.read_bytes()).decode()
    is_empty = files.data.read_bytes().count(b"\n") <= 1
    return EmbeddedFigure(
        title, caption, image_url, width, height, files.vector, files.data, is_empty
    )


class Downloads:
    """Records the files that the page links to, and embeds as many as its size limit allows."""

    def __init__(self, report_directory: Path) -> None:
        self._report_directory = report_directory
        self._path_by_url: dict[str, Path] = {}

    def register_file(self, path: Path) -> tuple[str, str]:
        """The link's URL, which is relative to the report, and the name of the saved file."""
        relative_path = path.relative_to(self._report_directory)
        url = quote(relative_path.as_posix())
        self._path_by_url[url] = path
        return url, "_".join(relative_path.parts[1:] or relative_path.parts)

    def encode_files(self, page_bytes: int) -> dict[str, str]:
        """The content by URL, smallest first, until a page of `page_bytes` reaches the limit."""
        content_by_url: dict[str, str] = {}
        for url, path in sorted(self._path_by_url.items(), key=lambda item: item[1].stat().st_size):
            content = compress_to_base64(read_redacted_bytes(path))
            page_bytes += len(url) + len(content)
            if page_bytes > MAX_REPORT_BYTES:
                break
            content_by_url[url] = content
        return content_by_url
