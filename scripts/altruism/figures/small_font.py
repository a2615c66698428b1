"""A small copy of the default font, with which a figure takes a third less time to draw.

Matplotlib parses a font's shaping tables again for each text, and the whole font for each PDF.
"""

import io
from functools import cache
from pathlib import Path

import matplotlib
from matplotlib.font_manager import FontEntry, fontManager
lazy from fontTools import merge, subset, ttLib

from altruism.digests import compute_digest
from altruism.store.files import write_atomically

SMALL_FONT = "DejaVu Sans Latin"
_TIMESTAMP = 3_600_000_000  # Fixed, so that PDF files are reproducible. In seconds since 1904.
_CHARACTERS_BY_FILE = frozendict(
    {
        "DejaVuSans.ttf": "".join(map(chr, range(32, 256))) + "őδℎ−–…⁰⁴⁵⁶⁷⁸⁹",
        "DejaVuSerif.ttf": "𝑙𝑁𝑑𝐺",
    }
)


def _subset_font(file_name: str, characters: str) -> io.BytesIO:
    """Without hinting and shaping tables. The older table `kern` still spaces the letters."""
    options = subset.Options(hinting=False, legacy_kern=True, glyph_names=True)
    options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB", "MATH"]
    subsetter = subset.Subsetter(options)
    subsetter.populate(text=characters)
    path = Path(matplotlib.get_data_path(), "fonts", "ttf", file_name)
    with subset.load_font(path, options) as font:
        subsetter.subset(font)
        # The merger keeps only the character maps of platform 3, and warns of others.
        font["cmap"].tables = [table for table in font["cmap"].tables if table.platformID == 3]
        font.save(buffer := io.BytesIO())
    return buffer


@cache
def register_small_font() -> None:
    """Make the family `SMALL_FONT` available. Its file is kept in Matplotlib's cache directory."""
    digest = compute_digest(Path(__file__).read_text(encoding="utf-8"), matplotlib.__version__)
    path = Path(matplotlib.get_cachedir(), f"altruism-{digest}.ttf")
    if not path.exists():
        parts = [_subset_font(*item) for item in _CHARACTERS_BY_FILE.items()]
        font = merge.Merger().merge(parts)
        font["kern"] = ttLib.TTFont(parts[0])["kern"]  # The merger drops this table.
        font["head"].created = font["head"].modified = _TIMESTAMP
        font.recalcTimestamp = False
        with write_atomically(path) as temporary_path:
            font.save(temporary_path)
    fontManager.ttflist.append(FontEntry(fname=str(path), name=SMALL_FONT, size="scalable"))
