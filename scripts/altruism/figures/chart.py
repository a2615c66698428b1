"""Creating a figure, and the parts that figures share: title, panel letters and legend."""

import io
import itertools
import math
import string
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.container import Container
from matplotlib.figure import Figure

from altruism.figures.style import (
    POINTS_PER_INCH,
    get_figure_width,
    get_font_size,
    measure_text_width,
    wrap_text,
)

LINE_SPACING = 1.3  # The height of a line of text, as a multiple of the font size.
# The following are multiples of the font size.
MAX_CATEGORY_WIDTH = 11
_MIN_PANEL_WIDTH = 15.5
_AXIS_LABEL_MARGIN = 5.5
_LEGEND_HANDLE_WIDTH = 5


class NotebookFigure(Figure):
    """A figure that Jupyter displays without pyplot, and that pyplot does not keep alive."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


class Chart(NamedTuple):
    """A figure with its title, its caption and the numbers that it plots."""

    figure: Figure
    title: str
    caption: str
    data: pd.DataFrame


def create_blank_figure(height: float) -> Figure:
    """A figure as wide as `figure.figsize`, and `height` points high."""
    size = (get_figure_width() / POINTS_PER_INCH, height / POINTS_PER_INCH)
    return NotebookFigure(size, layout="constrained")


def create_figure(
    panel_count: int = 1, max_columns: int = 3, aspect: float = 0.75
) -> tuple[Figure, list[Axes]]:
    """A figure of equal panels in reading order. `aspect` is a panel's height over its width."""
    width, font_size = get_figure_width(), get_font_size()
    fitting_columns = max(1, int(width / (_MIN_PANEL_WIDTH * font_size)))
    row_count = math.ceil(panel_count / min(max_columns, fitting_columns))
    column_count = math.ceil(panel_count / row_count)
    margin = _AXIS_LABEL_MARGIN * font_size
    figure = create_blank_figure(row_count * (aspect * (width / column_count - margin) + margin))
    grid = figure.add_gridspec(row_count, column_count)
    return figure, [figure.add_subplot(grid[index]) for index in range(panel_count)]


def get_root_figure(ax: Axes) -> Figure:
    figure = ax.get_figure(root=True)
    assert figure is not None
    return figure


def estimate_panel_width(ax: Axes) -> float:
    """The width in points that `ax` will have after layout, without running the layout."""
    figure, spec = get_root_figure(ax), ax.get_subplotspec()
    if not isinstance(figure, NotebookFigure) or spec is None:
        return float(ax.bbox.width / figure.dpi * POINTS_PER_INCH)
    row_count, column_count = spec.get_gridspec().get_geometry()
    colour_bar_count = sum(other.get_subplotspec() is None for other in figure.axes)
    margin_count = column_count + math.ceil(colour_bar_count / row_count)
    margins = margin_count * _AXIS_LABEL_MARGIN * get_font_size()
    return (figure.get_figwidth() * POINTS_PER_INCH - margins) / column_count


def _increase_height(figure: Figure, points: float) -> None:
    figure.set_figheight(figure.get_figheight() + points / POINTS_PER_INCH)


def add_title(figure: Figure, title: str) -> None:
    """Add a title above the panels, which keep their size."""
    font_size = get_font_size("figure.titlesize")
    text = wrap_text(title, 0.95 * get_figure_width(), font_size)
    figure.suptitle(text)
    _increase_height(figure, (text.count("\n") + 1.5) * LINE_SPACING * font_size)


def add_legend(figure: Figure, handles: Sequence[Artist | Container]) -> None:
    """Add a legend below the panels, which keep their size."""
    font_size = get_font_size("legend.fontsize")
    handle_width = _LEGEND_HANDLE_WIDTH * font_size
    max_label_width = get_figure_width() - handle_width
    labels = [wrap_text(str(each.get_label()), max_label_width, font_size) for each in handles]
    widths = [measure_text_width(label, font_size) + handle_width for label in labels]
    fits_one_row = sum(widths) <= get_figure_width()
    column_count = len(handles) if fits_one_row else max(1, int(get_figure_width() / max(widths)))
    figure.legend(handles, labels, loc="outside lower center", ncols=column_count)  # type: ignore[call-overload]
    _increase_height(figure, (1.6 * math.ceil(len(handles) / column_count) + 1) * font_size)


def generate_panel_letters() -> Iterator[str]:
    """(a), (b), ..., (z), (aa), (ab), ..."""
    for length in itertools.count(1):
        for letters in itertools.product(string.ascii_lowercase, repeat=length):
            yield f"({''.join(letters)})"


def add_panel_letters(axes: Sequence[Axes]) -> None:
    """Prefix each panel's title with a letter, if there are several, and wrap it to fit."""
    font_size = get_font_size("axes.titlesize")
    max_line_count = 1
    for ax, letter in zip(axes, generate_panel_letters(), strict=False):
        title = ax.get_title("center") or ax.get_title("left") or ax.get_title("right")
        title = f"{letter} {title}".strip() if len(axes) > 1 else title
        title = wrap_text(title, estimate_panel_width(ax), font_size)
        ax.set_title("", loc="center")
        ax.set_title("", loc="right")
        ax.set_title(title, loc="left")
        max_line_count = max(max_line_count, title.count("\n") + 1)
    if isinstance(figure := get_root_figure(axes[0]), NotebookFigure):
        row_count = max(ax.get_gridspec().nrows for ax in axes)  # type: ignore[union-attr]
        _increase_height(figure, row_count * (max_line_count - 1) * LINE_SPACING * font_size)


def wrap_vertical_label(ax: Axes, label: str) -> str:
    """`label` in lines no longer than `ax` is high."""
    figure, grid = get_root_figure(ax), ax.get_gridspec()
    row_height = figure.get_figheight() * POINTS_PER_INCH / (grid.nrows if grid else 1)
    font_size = get_font_size("axes.labelsize")
    return wrap_text(label, row_height - 2 * font_size, font_size)


def hide_inner_y_labels(ax: Axes) -> None:
    """Remove the y label and the y tick labels, unless `ax` is in the first column."""
    if (spec := ax.get_subplotspec()) and not spec.is_first_col():
        ax.set_ylabel("")
        ax.tick_params(labelleft=False)


def set_category_ticks(
    ax: Axes, positions: Sequence[float], labels: Sequence[str], pitch: float
) -> None:
    """Label categories `pitch` points apart on the x axis, vertically if a word is too wide."""
    font_size = get_font_size("xtick.labelsize")
    words = " ".join(labels).split() or [""]
    if max(measure_text_width(word, font_size) for word in words) < pitch - 3:
        ax.set_xticks(positions, [wrap_text(label, pitch - 3, font_size) for label in labels])
        return
    max_width = MAX_CATEGORY_WIDTH * font_size
    ax.set_xticks(
        positions, [wrap_text(label, max_width, font_size) for label in labels], rotation=90
    )
    if isinstance(figure := get_root_figure(ax), NotebookFigure) and (grid := ax.get_gridspec()):
        _increase_height(figure, 0.7 * max_width / grid.ncols)


def set_log_scale(ax: Axes) -> None:
    """Make the x axis logarithmic, with tick labels that need no mathtext."""
    ax.set_xscale("log")
    low, high = ax.get_xlim()
    labelled_digits = "25" if high < 40 * low else ""
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] in labelled_digits else "")
