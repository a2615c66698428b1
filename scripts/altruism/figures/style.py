"""Colours, font sizes and the rcParams under which figures are drawn."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import matplotlib.style
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.typing import RcKeyType

from altruism.config.figures import FigureSettings
from altruism.figures.small_font import SMALL_FONT, register_small_font

# The paper's blue and red, with different lightness so that they differ in greyscale.
DONATION_COLOUR = "#08519c"
ASPIRATION_COLOUR = "#f4795b"
DATA_COLOUR = "#c9c9c9"
NEUTRAL_COLOUR = "#666666"
COLOUR_MAP = "cividis"
MARKERS = "os^Dv"  # For series that must also differ in greyscale.

MIN_FONT_SIZE = 7.0
POINTS_PER_INCH = 72
MILLIMETRES_PER_INCH = 25.4

_SYMBOL_FONT = "DejaVu Serif"  # Ships with Matplotlib, and has the mathematical italics.
_JOURNAL_STYLE = {
    "font.size": 8,
    "figure.titlesize": 10,
    "axes.titlesize": "medium",
    "xtick.labelsize": MIN_FONT_SIZE,
    "ytick.labelsize": MIN_FONT_SIZE,
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.2,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titley": 1.0,  # A fixed position saves measuring every tick label on each draw.
    "legend.frameon": False,
    "image.cmap": COLOUR_MAP,
    "text.hinting": "no_hinting",  # Faster, and text has the same extent in every format.
    "pdf.fonttype": 42,  # Some journals reject the default, Type 3.
    "svg.hashsalt": "altruism",  # Makes the element IDs reproducible.
}


@contextmanager
def apply_settings(settings: FigureSettings) -> Iterator[None]:
    """The workflow's rcParams. They ignore any matplotlibrc, so figures are reproducible."""
    width = settings.width_mm / MILLIMETRES_PER_INCH
    required = {
        "figure.figsize": (width, width),
        "savefig.bbox": "standard",  # "tight" would change the width.
    }
    named_style = settings.style if settings.style not in (None, "default") else {}
    styles: list[Any] = ["default", _JOURNAL_STYLE, named_style]
    if not named_style and not settings.rc_params:  # These could ask for another font or weight.
        register_small_font()
        styles.append({"font.family": [SMALL_FONT, "DejaVu Sans"]})
    overrides: dict[Any, object] = settings.rc_params | required
    with matplotlib.style.context(styles), matplotlib.rc_context(overrides):
        yield


def add_symbol_font(families: Iterable[str]) -> list[str]:
    families = list(families)
    has_symbols = SMALL_FONT in families or _SYMBOL_FONT in families
    return families if has_symbols else [*families, _SYMBOL_FONT]


@contextmanager
def use_plain_text() -> Iterator[None]:
    """Draw text literally, with a fallback font for symbols. Also usable as a decorator."""
    overrides: dict[Any, object] = {
        "text.parse_math": False,
        "text.usetex": False,
        "axes.formatter.use_mathtext": False,
        "font.family": add_symbol_font(matplotlib.rcParams["font.family"]),
    }
    with matplotlib.rc_context(overrides):
        yield


def get_font_size(rc_key: RcKeyType = "font.size") -> float:
    """The size in points that an rcParam such as `axes.titlesize` stands for."""
    return FontProperties(size=matplotlib.rcParams[rc_key]).get_size_in_points()


def get_small_font_size() -> float:
    """The size of annotations. It is under 7 pt only if `font.size` is."""
    font_size = get_font_size()
    return max(0.8 * font_size, min(font_size, MIN_FONT_SIZE))


def get_figure_width() -> float:
    """The width of a new figure, in points."""
    return float(matplotlib.rcParams["figure.figsize"][0] * POINTS_PER_INCH)


def get_colour_map() -> str:
    """The caller's `image.cmap`, or `COLOUR_MAP` if that is at Matplotlib's default."""
    name: str = matplotlib.rcParams["image.cmap"]
    return COLOUR_MAP if name == matplotlib.rcParamsDefault["image.cmap"] else name


def measure_text_width(text: str, font_size: float) -> float:
    """The width of the longest line of `text`, in points."""
    font = FontProperties(size=font_size)
    return max(
        text_to_path.get_text_width_height_descent(line, font, ismath=False)[0]
        for line in text.split("\n")
    )


def wrap_text(text: str, max_width: float, font_size: float) -> str:
    """`text` in lines of at most `max_width` points, broken after commas where possible."""
    if not text or measure_text_width(text, font_size) <= max_width:
        return text
    lines = []
    for paragraph in text.split("\n"):
        line, *clauses = re.split(r"(?<=,) ", paragraph)
        for clause in clauses:
            if measure_text_width(f"{line} {clause}", font_size) <= max_width:
                line = f"{line} {clause}"
            else:
                lines.append(line)
                line = clause
        lines.append(line)
    return "\n".join(_wrap_words(line, max_width, font_size) for line in lines)


def _wrap_words(text: str, max_width: float, font_size: float) -> str:
    wrapped, max_length = text, len(text)
    while (width := measure_text_width(wrapped, font_size)) > max_width and max_length > 1:
        max_length = max(1, min(max_length - 1, int(max_length * max_width / width) + 1))
        wrapped = textwrap.fill(text, max_length)
    return wrapped
