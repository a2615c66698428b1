"""Histograms of donations on ordinary axes."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.container import BarContainer

from altruism.arrays import Array
from altruism.figures.labels import SHARE_LABEL
from altruism.figures.style import ASPIRATION_COLOUR, DATA_COLOUR, DONATION_COLOUR

BAR_WIDTH = 0.45  # As a fraction of a bin, like the offsets below.
# Column: (legend label, colour, offset of the bar's left edge).
HISTOGRAM_SERIES = frozendict(
    aspiration_frequency=("Aspirations", ASPIRATION_COLOUR, 0.05),
    donation_frequency=("Donations", DONATION_COLOUR, 0.5),
)


def draw_histogram(ax: Axes, histogram: pd.DataFrame) -> list[BarContainer]:
    """Draw aspirations beside donations, from a row for each bin. Returns the legend handles."""
    bin_width = 1 / len(histogram)
    handles = [
        ax.bar(
            histogram["bin_start"] + offset * bin_width,
            histogram[column],
            BAR_WIDTH * bin_width,
            align="edge",
            color=colour,
            linewidth=0,
            label=label,
        )
        for column, (label, colour, offset) in HISTOGRAM_SERIES.items()
    ]
    ax.set(xlim=(0, 1), xlabel=SHARE_LABEL, ylabel="Frequency")
    return handles


def draw_model_over_data(
    ax: Axes, data: Array, model: Array, fixed: Array | None = None
) -> list[BarContainer]:
    """Draw the model's frequencies over a dataset's. Returns the legend handles.

    `fixed` is the part of `model` that is due to agents who do not learn.
    """
    bin_width = 1 / len(data)
    centres = (np.arange(len(data)) + 0.5) * bin_width
    model_width = BAR_WIDTH * bin_width
    handles = [
        ax.bar(centres, data, 0.94 * bin_width, color=DATA_COLOUR, label="Laboratory"),
        ax.bar(centres, model, model_width, color=DONATION_COLOUR, label="Model"),
    ]
    if fixed is not None and fixed.any():
        handles.append(
            ax.bar(
                centres,
                fixed,
                model_width,
                color="white",
                edgecolor=DONATION_COLOUR,
                hatch="/////",
                label="of which fixed agents",
            )
        )
    ax.set(xlim=(0, 1), xlabel="Donation (share of endowment)", ylabel="Frequency")
    return handles
