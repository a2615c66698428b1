"""A grid of small panels, one for each cell, as in the paper's Figure 2.

All panels share one Axes, which draws many times faster than an Axes for each. Its data
coordinates are points, and y is negative downwards from the top edge.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.collections import LineCollection, PolyCollection

from altruism.arrays import Array
from altruism.figures.chart import LINE_SPACING, create_blank_figure, generate_panel_letters
from altruism.figures.facets import NO_CELL, Facet
from altruism.figures.labels import format_values
from altruism.figures.style import (
    get_figure_width,
    get_font_size,
    get_small_font_size,
    measure_text_width,
    wrap_text,
)

# In points.
_FIGURE_PADDING = 6  # Constrained layout's padding on both sides together.
_TICK_LENGTH = 2
_TEXT_PADDING = 2
_PAGE_HEIGHT = 580  # Panels shrink to fit a page, within the following limits.
_PANEL_HEIGHT_LIMITS = (50, 150)
_MAX_LETTERED_PANELS = 26
_HEADER_COLOUR = (0.5, 0.5, 0.5, 0.17)  # Translucent, so that it suits any background.
# The narrowest column for which facets are placed side by side, as a multiple of the font size.
_MIN_COLUMN_WIDTH = 7


class Scale(NamedTuple):
    """An axis that all panels share. `ticks` maps a position from 0 to 1 to its label."""

    label: str
    ticks: Mapping[float, str]


class Panel(NamedTuple):
    """The position of one cell's panel. `row_index` refers to the summary table."""

    row_index: int
    origin: tuple[float, float]
    size: tuple[float, float]

    def transform_points(self, x: Array, y: Array) -> Array:
        """(n, 2) grid coordinates, for panel coordinates from 0 to 1."""
        vertices: Array = self.origin + np.column_stack([x, y]) * self.size
        return vertices


def round_up_limit(value: float) -> float:
    """The round number at which a shared scale of shares ends."""
    return next((limit for limit in (0.1, 0.2, 0.4, 0.6, 0.8) if value <= limit), 1.0)


def create_share_scale(label: str, upper_limit: float) -> Scale:
    return Scale(label, {position: f"{position * upper_limit:g}" for position in (0, 0.5, 1)})


def _count_lines(texts: Sequence[str]) -> int:
    return max((text.count("\n") + 1 for text in texts if text), default=0)


class PanelGrid:
    """A figure with the frames and labels of a panel for each cell in `facets`.

    `notes` holds short texts for each summary row. They stand above its panel, side by side or
    stacked, and are omitted if the panels are too narrow: see `has_notes`.
    """

    def __init__(
        self, facets: Sequence[Facet], x: Scale, y: Scale, notes: Mapping[int, Sequence[str]]
    ) -> None:
        self._x, self._y = x, y
        self._small_size, self._label_size = get_small_font_size(), get_font_size()
        self._small_line = LINE_SPACING * self._small_size
        self._label_line = LINE_SPACING * self._label_size + _TEXT_PADDING
        self._row_count, self._column_count = facets[0].cells.shape
        width = get_figure_width() - _FIGURE_PADDING

        self._left_margin = self._label_line + self._measure_width(list(y.ticks.values())) + 6
        min_facet_width = 2 * self._left_margin + (
            self._column_count * _MIN_COLUMN_WIDTH * self._label_size
        )
        facet_row_count = math.ceil(len(facets) / max(1, int(width / min_facet_width)))
        facets_per_row = math.ceil(len(facets) / facet_row_count)
        self._facet_width = width / facets_per_row
        row_height = _PAGE_HEIGHT / (facet_row_count * self._row_count) - 3 * self._small_line
        self._compute_panel_size(facets[0], np.clip(row_height, *_PANEL_HEIGHT_LIMITS))
        self._compose_texts(facets, notes)

        self._pitch_y = self._height + self._small_line * (
            _count_lines(list(self._panel_titles.values())) + (1.6 if facets[0].captions else 0.9)
        )
        self._top_margin = self._label_line * _count_lines(self._facet_titles)
        if facets[0].columns:
            self._top_margin += self._label_line + self._measure_headers(self._headers[1])
        facet_height = (self._top_margin + self._row_count * self._pitch_y + self._small_line) + (
            2 if facet_row_count > 1 else 1.3
        ) * self._label_line

        self.figure = create_blank_figure(facet_row_count * facet_height + _FIGURE_PADDING)
        self.ax = self.figure.add_subplot(
            xlim=(0, width), ylim=(-facet_row_count * facet_height, 0)
        )
        self.ax.set_axis_off()
        self.panels: list[Panel] = []
        for index, facet in enumerate(facets):
            row, column = divmod(index, facets_per_row)
            self._draw_facet(
                facet, self._facet_titles[index], column * self._facet_width, -row * facet_height
            )
        self._draw_frames()

    def _measure_width(self, texts: Sequence[str]) -> float:
        """The approximate width of the widest of `texts`, in the small font."""
        longest = max((line for text in texts for line in text.split("\n")), key=len, default="")
        return measure_text_width(longest, self._small_size)

    def _measure_headers(self, headers: Sequence[str]) -> float:
        """The thickness of the strip behind `headers`."""
        return self._small_line * _count_lines(headers) + _TEXT_PADDING

    def _compute_panel_size(self, facet: Facet, max_height: float) -> None:
        """Set the panels' size and pitch, and the row and column headers, which depend on it."""
        right_margin = self._label_line + 2 * self._small_line if facet.rows else self._small_line
        self._headers: tuple[list[str], list[str]] = ([], [])
        for _ in range(2):  # Row headers that wrap to more lines widen the right margin once.
            available = self._facet_width - self._left_margin - right_margin
            gap = min(2 * self._small_size, 0.25 * available / self._column_count)
            self._pitch_x = (available + gap) / self._column_count
            self._width = self._pitch_x - gap
            self._height = min(max(0.75 * self._width, 2 * self._small_size), max_height)
            if not (facet.rows and facet.columns):
                return
            self._headers = (
                self._format_headers(facet.rows.values, self._height + self._small_line),
                self._format_headers(facet.columns.values, self._pitch_x),
            )
            right_margin = self._label_line + self._small_line * (
                _count_lines(self._headers[0]) + 1
            )

    def _format_headers(self, values: Sequence[float | str], pitch: float) -> list[str]:
        """A label for each value. Text is wrapped to `pitch`, and numbers are thinned out."""
        labels = format_values(values)
        if any(isinstance(value, str) for value in values):
            return [wrap_text(label, pitch - _TEXT_PADDING, self._small_size) for label in labels]
        stride = math.ceil((self._measure_width(labels) + _TEXT_PADDING) / pitch)
        return [label if index % stride == 0 else "" for index, label in enumerate(labels)]

    def _compose_texts(self, facets: Sequence[Facet], notes: Mapping[int, Sequence[str]]) -> None:
        """Set the text above each panel and above each facet."""
        overhang = _TICK_LENGTH + _TEXT_PADDING  # Any more would reach the y tick labels.
        max_width = min(self._pitch_x - 2 * _TEXT_PADDING, self._width + 2 * overhang)
        texts: dict[int, str] = {}
        for separator in (", ", "\n"):
            texts = {index: separator.join(parts) for index, parts in notes.items()}
            if self._measure_width(list(texts.values())) <= max_width:
                break
        else:
            texts = dict.fromkeys(notes, "")
        self.has_notes = any(texts.values())
        letters = generate_panel_letters()
        for index, caption in facets[0].captions.items():
            letter = next(letters) if len(texts) <= _MAX_LETTERED_PANELS else ""
            title = wrap_text(f"{letter} {caption}".strip(), max_width, self._small_size)
            texts[index] = f"{title}\n{texts[index]}".strip()
        self._panel_titles = texts
        self._facet_titles = [
            wrap_text(f"{letter} {facet.title}", 0.95 * self._facet_width, self._label_size)
            if len(facets) > 1
            else facet.title
            for letter, facet in zip(generate_panel_letters(), facets, strict=False)
        ]

    def _add_text(
        self,
        text: str,
        x: float,
        y: float,
        ha: str = "center",
        va: str = "center",
        size: float | None = None,
        rotation: float = 0,
    ) -> None:
        if text:
            size = size or self._small_size
            self.ax.text(x, y, text, ha=ha, va=va, size=size, rotation=rotation, in_layout=False)

    def _draw_facet(self, facet: Facet, title: str, left: float, top: float) -> None:
        xs: Array = left + self._left_margin + self._pitch_x * np.arange(self._column_count)
        ys: Array = top - self._top_margin - self._pitch_y * np.arange(1, self._row_count + 1)
        for (row, column), index in np.ndenumerate(facet.cells):
            if index != NO_CELL:
                x, y = float(xs[column]), float(ys[row])
                self.panels.append(Panel(int(index), (x, y), (self._width, self._height)))
                title_y = y + self._height + _TEXT_PADDING
                title_x = x + self._width / 2
                self._add_text(self._panel_titles[index], title_x, title_y, va="bottom")
        self._draw_tick_labels(facet, xs, ys)

        right = xs[-1] + self._width
        middle_x, middle_y = (xs[0] + right) / 2, (ys[-1] + ys[0] + self._height) / 2
        size = self._label_size
        self._add_text(title, left, top, "left", "top", size)
        self._add_text(self._x.label, middle_x, ys[-1] - self._small_line - 6, va="top", size=size)
        self._add_text(self._y.label, left, middle_y, "left", size=size, rotation=90)
        if facet.rows and facet.columns:
            row_headers, column_headers = self._headers
            strip_width, strip_height = map(self._measure_headers, self._headers)
            strip_x, strip_y = right + 2 * _TEXT_PADDING, top - self._top_margin
            column_boxes = [(x, strip_y, self._width, strip_height) for x in xs]
            row_boxes = [(strip_x, y, strip_width, self._height) for y in ys]
            self._draw_headers(column_headers, column_boxes, rotation=0)
            self._draw_headers(row_headers, row_boxes, rotation=270)
            label_x, label_y = strip_x + strip_width, strip_y + strip_height
            self._add_text(facet.column_label, middle_x, label_y + 1, va="bottom", size=size)
            self._add_text(facet.row_label, label_x + 1, middle_y, "left", size=size, rotation=270)

    def _draw_headers(
        self, headers: Sequence[str], boxes: Sequence[tuple[float, ...]], rotation: float
    ) -> None:
        """Draw each header on a shaded box, given as (x, y, width, height)."""
        polygons = []
        for header, (x, y, width, height) in zip(headers, boxes, strict=True):
            self._add_text(header, x + width / 2, y + height / 2, rotation=rotation)
            polygons.append([(x, y), (x + width, y), (x + width, y + height), (x, y + height)])
        strips = PolyCollection(polygons, facecolors=[_HEADER_COLOUR], linewidths=0)
        self.ax.add_collection(strips, autolim=False)

    def _draw_tick_labels(self, facet: Facet, xs: Array, ys: Array) -> None:
        """Label the left column and the lowest panels, with as many ticks as fit."""
        label_width = self._measure_width(list(self._x.ticks.values()))
        x_ticks = _subsample_ticks(self._x.ticks, (label_width + _TEXT_PADDING) / self._width)
        y_ticks = _subsample_ticks(self._y.ticks, self._small_line / self._height)
        end_label_width = self._measure_width([x_ticks[max(x_ticks)]])
        stride = 1 if self._pitch_x - self._width * max(x_ticks) > end_label_width + 1 else 2
        for column in range(0, self._column_count, stride):
            for row in np.flatnonzero(facet.cells[:, column] != NO_CELL)[-1:]:
                for position, label in x_ticks.items():
                    x = xs[column] + position * self._width
                    self._add_text(label, x, ys[row] - _TICK_LENGTH - _TEXT_PADDING, va="top")
        for y in ys:
            for position, label in y_ticks.items():
                x = xs[0] - _TICK_LENGTH - _TEXT_PADDING
                self._add_text(label, x, y + position * self._height, "right")

    def _draw_frames(self) -> None:
        width, height = self._width, self._height
        strokes: list[list[tuple[float, float]]] = [[(0, height), (0, 0), (width, 0)]]
        strokes += [[(x * width, 0), (x * width, -_TICK_LENGTH)] for x in self._x.ticks]
        strokes += [[(0, y * height), (-_TICK_LENGTH, y * height)] for y in self._y.ticks]
        frames = LineCollection(
            [np.add(stroke, panel.origin) for panel in self.panels for stroke in strokes],
            colors=matplotlib.rcParams["xtick.color"],
            linewidths=0.5,
            zorder=3,
        )
        self.ax.add_collection(frames, autolim=False)


def _subsample_ticks(ticks: Mapping[float, str], min_distance: float) -> dict[float, str]:
    """The first and last tick, and those between that are `min_distance` from their neighbours."""
    first, *inner, last = sorted(ticks)
    kept = [first]
    for position in inner:
        if min(position - kept[-1], last - position) >= min_distance:
            kept.append(position)
    return {position: ticks[position] for position in (*kept, last)}
