"""Writing a chart's files: images, caption, data and the report's preview."""

import gc
import math
from collections.abc import Callable, Iterable
from pathlib import Path

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from altruism.config.figures import FigureFiles, FigureSettings
from altruism.figures.chart import Chart, freeze_layout, lay_out_figure
from altruism.figures.labels import remove_italics
from altruism.figures.style import apply_settings, use_plain_text
from altruism.store.tables import write_csv

PREVIEW_WIDTH_PIXELS = 1063  # 150 dpi at 180 mm. It keeps a report of 20 scenarios under 30 MB.
# A PNG with more pixels gets a lower resolution. Rendering takes 8 bytes for each pixel.
MAX_PIXEL_COUNT = 100_000_000
_METADATA_WITHOUT_DATE = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}}


def save_chart(
    build_chart: Callable[[], Chart | None],
    paths: Iterable[str | Path],
    settings: FigureSettings,
    label: str,
) -> bool:
    """Write `paths` (`FigureFiles.paths`) in the configured style, if there is a chart."""
    with apply_settings(settings), use_plain_text():
        if (chart := build_chart()) is None:
            return False
        _write_files(chart, FigureFiles.from_paths(paths), settings, label)
    del chart
    gc.collect()  # A figure has reference cycles, which would keep its pixel buffer allocated.
    return True


def _write_files(chart: Chart, files: FigureFiles, settings: FigureSettings, label: str) -> None:
    figure = chart.figure
    lay_out_figure(figure, f"{chart.title}\n{label}".strip() if settings.titles else "")
    freeze_layout(figure)
    _write_raster_images(figure, files, settings.dpi)
    for path in dict.fromkeys([*files.images, files.vector]):
        if path.suffix != ".png":
            figure.savefig(path, dpi=settings.dpi, metadata=_METADATA_WITHOUT_DATE[path.suffix])
    label_sentence = label if label.endswith((".", "?", "!")) or not label else f"{label}."
    lines = (" ".join(text.split()) for text in (chart.title, f"{chart.caption} {label_sentence}"))
    files.caption.write_text(remove_italics("\n".join(lines)) + "\n", encoding="utf-8")
    write_csv(chart.data, files.data)


def _render_image(figure: Figure, dpi: float) -> Image.Image:
    """`figure.dpi` becomes the image's resolution."""
    width, height = figure.get_size_inches()
    figure.set_dpi(min(dpi, math.sqrt(MAX_PIXEL_COUNT / (width * height))))
    canvas = FigureCanvasAgg(figure)
    canvas.draw()  # type: ignore[no-untyped-call]
    pixels = canvas.buffer_rgba()  # type: ignore[no-untyped-call]
    return Image.frombuffer("RGBX", pixels.shape[1::-1], pixels).convert("RGB")


def _write_raster_images(figure: Figure, files: FigureFiles, dpi: int) -> None:
    image = None
    if png_path := next((path for path in files.images if path.suffix == ".png"), None):
        image = _render_image(figure, dpi)
        image.save(png_path, dpi=(figure.dpi, figure.dpi), compress_level=2)
    if image is None or image.width < 0.9 * PREVIEW_WIDTH_PIXELS:
        image = _render_image(figure, PREVIEW_WIDTH_PIXELS / figure.get_figwidth())
    preview = image.reduce(max(1, round(image.width / PREVIEW_WIDTH_PIXELS)))
    preview.quantize(method=Image.Quantize.FASTOCTREE).save(files.preview)
