"""The workflow's small font draws like the font that it is cut from."""

import pytest

from altruism.config.figures import FigureSettings
from altruism.figures.style import apply_settings, measure_text_width, use_plain_text


@pytest.mark.parametrize("text", ["AVTo Wa", "𝑙 = 0.2, ℎ = −1, δ, 𝑁, 𝑑, 𝐺", "10⁴", "Пилот, Łódź"])
def test_text_has_the_width_that_the_full_fonts_give(text):
    widths = []
    for settings in (FigureSettings(), FigureSettings(rc_params={"font.family": "DejaVu Sans"})):
        with apply_settings(settings), use_plain_text():
            widths.append(measure_text_width(text, 10))  # A missing glyph would warn.
    assert widths[0] == pytest.approx(widths[1], rel=0.01)
