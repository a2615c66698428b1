"""The power of an experiment against its number of sessions."""

import pandas as pd
from matplotlib.axes import Axes

from altruism.figures.chart import Chart, create_figure, get_root_figure
from altruism.figures.style import NEUTRAL_COLOUR

POWER_COLUMNS = ("sessions", "power", "power_low", "power_high")
CONVENTIONAL_POWER = 0.8
_MARKERS = "osD^v"


def build_power_chart(power: pd.DataFrame, ax: Axes | None, label: str | None) -> Chart:
    """A line with its intervals. Each further line on `ax` has its own colour and marker."""
    ax = ax or create_figure()[1][0]
    data = power.sort_values("sessions")
    sessions, estimates, lows, highs = data[list(POWER_COLUMNS)].to_numpy().T
    if not ax.containers:
        ax.axhline(CONVENTIONAL_POWER, color=NEUTRAL_COLOUR, linestyle="dotted")
    errors = estimates - lows, highs - estimates
    marker = _MARKERS[len(ax.containers) % len(_MARKERS)]
    ax.errorbar(sessions, estimates, errors, marker=marker, markersize=4, capsize=3, label=label)
    ax.set(xlabel="Sessions in each arm", ylabel="Power", ylim=(0, 1.02))
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    if label:
        ax.legend(loc="lower right")
    caption = f"Bars are 95% intervals. The dotted line marks a power of {CONVENTIONAL_POWER}."
    return Chart(get_root_figure(ax), "Power of Welch's test at the 5% level", caption, data)
