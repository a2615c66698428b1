"""Creating a figure and laying it out, and the parts that figures share."""

import functools
import io
import itertools
import math
import string
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Concatenate, NamedTuple

import matplotlib
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.container import Container
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.transforms import Bbox

from altruism.arrays import Array
from altruism.figures.style import (
    POINTS_PER_INCH,
    get_figure_width,
    get_font_size,
    measure_text_width,
    wrap_text,
)

LINE_SPACING = 1.3  # The height of a line of text, as a multiple of the font size.
_PADDING = 6  # In points: that of constrained layout, on both sides together.
# The following are multiples of the font size.
MAX_CATEGORY_WIDTH = 11
_MIN_PANEL_WIDTH = 15.5
_LEGEND_HANDLE_WIDTH = 5
# Otherwise a figure whose layout engine is set to None gets another.
_NO_DEFAULT_LAYOUT: Any = {"figure.autolayout": False, "figure.constrained_layout.use": False}


class Size(NamedTuple):
    """In points."""

    width: float
    height: float


def _cache_margins(axis: Axis) -> Callable[..., Bbox]:
    """A `get_tightbbox` that measures `axis` once, and then keeps its margins around the axes."""
    measure, frame = axis.get_tightbbox, axis.axes.bbox
    margins: Array | None = None

    def get_tightbbox(*args: Any, **kwargs: Any) -> Bbox:
        nonlocal margins
        if margins is None:
            box = Bbox.union([frame, measure(*args, **kwargs) or frame])
            margins = box.get_points() - frame.get_points()
        return Bbox(frame.get_points() + margins)

    return get_tightbbox


class _LayoutEngine(ConstrainedLayoutEngine):
    """Constrained layout that measures each axis once, and not two to four times."""

    def execute(self, fig: Figure) -> None:
        axis_artists = [axis for ax in fig.axes for axis in (ax.xaxis, ax.yaxis)]
        for axis in axis_artists:
            vars(axis)["get_tightbbox"] = _cache_margins(axis)
        try:
            super().execute(fig)
        finally:
            for axis in axis_artists:
                del vars(axis)["get_tightbbox"]


class _Canvas(FigureCanvasAgg):
    """Keeps the sizes of texts when the figure is resized, which replaces its renderer."""

    def __init__(self, figure: Figure) -> None:
        super().__init__(figure)
        self._create_text_measurer = functools.cache(
            lambda dpi: functools.cache(RendererAgg(1, 1, dpi).get_text_width_height_descent)  # type: ignore[no-untyped-call]
        )

    def get_renderer(self) -> RendererAgg:
        renderer: RendererAgg = super().get_renderer()  # type: ignore[no-untyped-call]
        vars(renderer)["get_text_width_height_descent"] = self._create_text_measurer(renderer.dpi)
        return renderer


def freeze_layout(figure: Figure) -> None:
    """Run the layout for the last time. Matplotlib would draw the figure once more to do that."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    with matplotlib.rc_context(_NO_DEFAULT_LAYOUT):
        figure.set_layout_engine(None)


class ChartFigure(Figure):
    """A figure that Jupyter displays without pyplot, and that pyplot does not keep alive."""

    def __init__(self, height: float, panel_aspect: float) -> None:
        size = (get_figure_width() / POINTS_PER_INCH, height / POINTS_PER_INCH)
        super().__init__(size, layout=_LayoutEngine())
        self.panel_aspect = panel_aspect  # A panel's height over its width, after layout.
        self.size_callbacks: list[Callable[[Size], None]] | None = []  # None after layout.

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        engine = self.get_layout_engine()
        freeze_layout(self)
        try:
            with matplotlib.rc_context(_NO_DEFAULT_LAYOUT):
                super().savefig(*args, **kwargs)
        finally:
            if engine:
                self.set_layout_engine(engine)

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
    """A figure as wide as `figure.figsize`, whose panels are about `height` points high in all."""
    return ChartFigure(height, (height - _PADDING) / (get_figure_width() - _PADDING))


def create_figure(
    panel_count: int = 1, max_columns: int = 3, aspect: float = 0.75
) -> tuple[Figure, list[Axes]]:
    """A figure of equal panels in reading order. `aspect` is a panel's height over its width.

    A single panel is wide, and gets two thirds of `aspect`.
    """
    width, font_size = get_figure_width(), get_font_size()
    fitting_columns = max(1, int(width / (_MIN_PANEL_WIDTH * font_size)))
    max_columns = min(max_columns, fitting_columns, 2 if panel_count == 4 else panel_count)
    row_count = math.ceil(panel_count / max_columns)
    column_count = math.ceil(panel_count / row_count)
    aspect *= 2 / 3 if panel_count == 1 else 1
    figure = ChartFigure(row_count * (aspect * width / column_count + 2 * font_size), aspect)
    grid = figure.add_gridspec(row_count, column_count)
    axes = [figure.add_subplot(grid[index]) for index in range(panel_count)]
    for ax in axes:
        ax.spines[:].set_in_layout(False)  # To measure a spine, Matplotlib updates every tick.
    return figure, axes


def build_empty_chart(title: str, reason: str) -> Chart:
    """The figure of a rule that has nothing to draw, and says why."""
    figure, (ax,) = create_figure(aspect=0.15)
    ax.set_axis_off()
    text = wrap_text(reason, 0.9 * get_figure_width(), get_font_size())
    ax.text(0.5, 0.5, text, ha="center", va="center")
    return Chart(figure, title, reason, pd.DataFrame(columns=["cell"]))


def get_root_figure(ax: Axes) -> Figure:
    figure = ax.get_figure(root=True)
    assert figure is not None
    return figure


def measure_panel(ax: Axes) -> Size:
    """The space that `ax` has at present."""
    box = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
    return Size(*(length / ax.figure.dpi * POINTS_PER_INCH for length in box.size))


def fit_to_panel[**P](
    function: Callable[Concatenate[Axes, Size, P], None],
) -> Callable[Concatenate[Axes, P], None]:
    """Pass `function` the size of its axes: the present one, and later the one after layout."""

    @functools.wraps(function)
    def call_with_size(ax: Axes, /, *args: P.args, **kwargs: P.kwargs) -> None:
        function(ax, measure_panel(ax), *args, **kwargs)
        if (callbacks := getattr(get_root_figure(ax), "size_callbacks", None)) is not None:
            callbacks.append(lambda size: function(ax, size, *args, **kwargs))

    return call_with_size


def lay_out_figure(figure: Figure, title: str) -> None:
    """Add `title`, measure the panels, and fit the figure's height and its text to their width."""
    engine, grid = figure.get_layout_engine(), figure.axes[0].get_gridspec()
    assert isinstance(figure, ChartFigure) and engine and grid
    _Canvas(figure)
    if title:
        font_size = get_font_size("figure.titlesize")
        figure.suptitle(wrap_text(title, 0.95 * get_figure_width(), font_size))
    # Without room for these, the layout could leave the panels no height.
    extents = [artist.get_window_extent() for artist in (*figure.texts, *figure.legends)]
    figure.set_figheight(figure.get_figheight() + sum(box.height for box in extents) / figure.dpi)
    engine.execute(figure)
    width, height = measure_panel(figure.axes[0])
    size = Size(width, figure.panel_aspect * width)
    missing_height = grid.nrows * (size.height - height) / POINTS_PER_INCH
    figure.set_figheight(figure.get_figheight() + missing_height)
    for callback in figure.size_callbacks or ():
        callback(size)
    figure.size_callbacks = None


def add_legend(figure: Figure, handles: Sequence[Artist | Container]) -> None:
    """Add a legend below the panels."""
    font_size = get_font_size("legend.fontsize")
    handle_width = _LEGEND_HANDLE_WIDTH * font_size
    max_label_width = get_figure_width() - handle_width
    labels = [wrap_text(str(handle.get_label()), max_label_width, font_size) for handle in handles]
    widths = [measure_text_width(label, font_size) + handle_width for label in labels]
    fits_one_row = sum(widths) <= get_figure_width()
    column_count = len(handles) if fits_one_row else max(1, int(get_figure_width() / max(widths)))
    figure.legend(handles, labels, loc="outside lower center", ncols=column_count)  # type: ignore[call-overload]


def generate_panel_letters() -> Iterator[str]:
    """(a), (b), ..., (z), (aa), (ab), ..."""
    for length in itertools.count(1):
        for letters in itertools.product(string.ascii_lowercase, repeat=length):
            yield f"({''.join(letters)})"


def add_panel_letters(axes: Sequence[Axes]) -> None:
    """Prefix each panel's title with a letter, if there are several, and wrap it to fit."""
    for ax, letter in zip(axes, generate_panel_letters(), strict=False):
        title = ax.get_title("center") or ax.get_title("left") or ax.get_title("right")
        ax.set_title("", loc="center")
        ax.set_title("", loc="right")
        _set_left_title(ax, f"{letter} {title}".strip() if len(axes) > 1 else title)


@fit_to_panel
def _set_left_title(ax: Axes, size: Size, title: str) -> None:
    ax.set_title(wrap_text(title, size.width, get_font_size("axes.titlesize")), loc="left")


@fit_to_panel
def set_vertical_label(ax: Axes, size: Size, set_label: Callable[[str], object], text: str) -> None:
    """Call `set_label` with `text`, in lines that extend little beyond the height of `ax`."""
    font_size = get_font_size("axes.labelsize")
    set_label(wrap_text(text, size.height + 3 * font_size, font_size))


def hide_inner_y_labels(ax: Axes) -> None:
    """Remove the y label and the y tick labels, unless `ax` is in the first column."""
    if (spec := ax.get_subplotspec()) and not spec.is_first_col():
        ax.set_ylabel("")
        ax.tick_params(labelleft=False)


@fit_to_panel
def set_category_ticks(ax: Axes, size: Size, labels: Sequence[str], offset: float = 0) -> None:
    """Label x = `offset`, `offset` + 1 and so on, vertically if a word is too wide."""
    font_size, max_width = get_font_size("xtick.labelsize"), size.width / len(labels) - 3
    words = " ".join(labels).split() or [""]
    is_vertical = max(measure_text_width(word, font_size) for word in words) >= max_width
    if is_vertical:
        max_width = MAX_CATEGORY_WIDTH * font_size
    ax.set_xticks(
        [index + offset for index in range(len(labels))],
        [wrap_text(label, max_width, font_size) for label in labels],
        rotation=90 if is_vertical else 0,
    )


@fit_to_panel
def limit_tick_count(ax: Axes, size: Size, widest_label: str) -> None:
    """Leave each tick of the x axis room for `widest_label`. Matplotlib assumes three digits."""
    label_width = measure_text_width(widest_label, get_font_size("xtick.labelsize"))
    ax.locator_params(axis="x", nbins=min(max(int(size.width / (1.4 * label_width)), 1), 8))


def set_log_scale(ax: Axes) -> None:
    """Make the x axis logarithmic, with tick labels that need no mathtext."""
    ax.set_xscale("log")
    low, high = ax.get_xlim()
    labelled_digits = "25" if high < 40 * low else ""
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] in labelled_digits else "")
