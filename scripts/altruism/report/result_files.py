"""The tables and figures that the report reads, and their encoding for the page."""

import base64
import gzip
import io
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import pandas as pd
from PIL import Image

from altruism.config.designs import ScenarioDesign
from altruism.config.figures import FigureFiles, FigureSettings
from altruism.figures.labels import remove_italics
from altruism.measures import Measure, get_measure
from altruism.report.formatting import choose_decimals, italicize_rates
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


@dataclass(frozen=True)
class ResultDirectory:
    """The declared files of one directory. Other files in that directory are never read."""

    paths: dict[str, Path]  # by file name
    figures: dict[str, EmbeddedFigure]  # by stem, in the order of the rule's input

    def read_table(self, file_name: str) -> pd.DataFrame:
        return read_csv(self.paths[file_name])


class ScenarioResults(NamedTuple):
    design: ScenarioDesign
    summary: pd.DataFrame
    directory: ResultDirectory


def read_directory(paths: Sequence[Path], figure_settings: FigureSettings) -> ResultDirectory:
    figures = {}
    for path in paths:
        stem = path.name.partition(".")[0]
        files = figure_settings.get_files(path.with_name(stem))
        if path == files.caption:
            figures[stem] = read_figure(files)
    return ResultDirectory({path.name: path for path in paths}, figures)


def group_by_directory(paths: Iterable[Path]) -> dict[Path, list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        groups[path.parent].append(path)
    return groups


def list_measures(summaries: Iterable[pd.DataFrame]) -> list[Measure]:
    """Every column that has an interval in some summary, a user's own too, with drift last.

    The learners' mean is left out if it equals the mean donation in every cell.
    """
    columns = dict.fromkeys(
        column
        for summary in summaries
        for column in summary
        if f"{column}_low" in summary and summary[column].notna().any()
        if column != "mean_learner_donation" or not summary[column].equals(summary["mean_donation"])
    )
    return sorted(map(get_measure, columns), key=lambda measure: not measure.is_pooled)


def choose_measure_decimals(
    measures: Iterable[Measure], summaries: Sequence[pd.DataFrame]
) -> dict[str, int]:
    """The number of decimals of each measure, which is the same throughout the report."""
    cells = pd.concat(summaries) if summaries else pd.DataFrame()
    return {
        measure.column: measure.decimals or choose_decimals(cells[measure.column])
        for measure in measures
    }
