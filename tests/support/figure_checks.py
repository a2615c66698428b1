"""Checks that apply to every figure."""

import itertools

from matplotlib.text import Text

from altruism.config.figures import FigureSettings
from altruism.figures.chart import freeze_layout, lay_out_figure
from altruism.figures.style import apply_settings, use_plain_text


def build_styled(build_chart, *arguments, settings=None, **keywords):
    """The chart as the workflow lays it out, by default at 180 mm."""
    with apply_settings(settings or FigureSettings()), use_plain_text():
        chart = build_chart(*arguments, **keywords)
        lay_out_figure(chart.figure, chart.title)
        freeze_layout(chart.figure)
    return chart


def list_drawn_texts(figure):
    """(Text, bounding box in pixels) for all that a draw renders, without unused tick labels."""
    drawn = {}
    original_draw = Text.draw

    def record_draw(text, renderer):
        if text.get_visible() and text.get_text().strip():
            drawn[text] = text.get_window_extent(renderer)

    Text.draw = record_draw
    try:
        figure.draw_without_rendering()
    finally:
        Text.draw = original_draw
    return list(drawn.items())


def assert_legible(chart, width_mm=180):
    """No text is under 7 pt, extends beyond the figure, or overlaps other text."""
    figure = chart.figure
    assert round(figure.get_figwidth() * 25.4, 6) == width_mm
    with apply_settings(FigureSettings(width_mm=width_mm)):  # Tick locators read rcParams.
        texts = list_drawn_texts(figure)
    assert texts
    small = [text for text, _ in texts if text.get_fontsize() < 7]
    assert not small, f"{chart.title}: under 7 pt: {small}"
    bounds = figure.bbox.padded(0.5)
    clipped = [text for text, box in texts if bounds.count_contains(box.corners()) < 4]
    assert not clipped, f"{chart.title}: clipped: {clipped}"
    extents = [(text, *box.padded(-0.5).extents.tolist()) for text, box in texts]
    overlapping = [
        (a[0], b[0])
        for a, b in itertools.combinations(extents, 2)
        if a[1] < b[3] and b[1] < a[3] and a[2] < b[4] and b[2] < a[4]
    ]
    assert not overlapping, f"{chart.title}: overlapping: {overlapping}"


def get_legend_handles(figure):
    """The handles of the figure's one legend, by label."""
    (legend,) = [*figure.legends, *filter(None, (ax.get_legend() for ax in figure.axes))]
    return dict(zip((text.get_text() for text in legend.texts), legend.legend_handles, strict=True))


def find_line(ax, label):
    (line,) = [line for line in ax.lines if line.get_label() == label]
    return line
