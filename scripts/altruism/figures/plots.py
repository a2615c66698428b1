"""The public plot functions. They follow the caller's rcParams, and change none."""

from collections.abc import Callable, Mapping

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from matplotlib.text import Text

from altruism.errors import AltruismError
from altruism.figures.chart import Chart, create_figure, get_root_figure, lay_out_figure
from altruism.figures.facets import (
    DEFAULT_PANEL_COUNT,
    AxisValues,
    arrange_panels,
    list_row_indices,
)
from altruism.figures.histograms import build_histogram_chart
from altruism.figures.labels import list_settings
from altruism.figures.measure_charts import build_measure_chart, list_measure_panels
from altruism.figures.style import MARKERS, NEUTRAL_COLOUR, add_symbol_font, use_plain_text
from altruism.figures.sweep_charts import TableSource
from altruism.figures.trajectory_charts import build_trajectory_chart
from altruism.figures.user_axes import add_layer, list_data_artists
from altruism.tables.sweep import Selection, Sweep, list_values
lazy from altruism.figures.fit_charts import build_posterior_chart
lazy from altruism.fitting.posterior import FitResult

MAX_PANELS_PER_AXIS = 25
POWER_COLUMNS = ("sessions", "power", "power_low", "power_high")
CONVENTIONAL_POWER = 0.8


def plot_histograms(
    sweep: Sweep,
    *,
    panels: int | Mapping[str, Selection] = DEFAULT_PANEL_COUNT,
    ax: Axes | None = None,
    title: bool = True,
) -> Figure:
    """Plot each cell's final aspirations and donations, as in the paper's Figure 2.

    Args:
        sweep: From `run_sweep` or `load_sweep`.
        panels: The number of panels along each axis, or the values to show for each parameter.
        ax: The axes to draw on, beside any earlier sweep. This needs a single cell: see
            `Sweep.select`.
        title: Whether a new figure gets a title.
    """
    selection = _validate_panels(sweep, panels, ax)
    source = TableSource({"histograms.parquet": sweep.histograms})
    return _plot_chart(
        lambda: build_histogram_chart(sweep, source, selection, ax), ax, title, sweep
    )


def plot_trajectories(
    sweep: Sweep,
    *,
    panels: int | Mapping[str, Selection] = DEFAULT_PANEL_COUNT,
    ax: Axes | None = None,
    title: bool = True,
) -> Figure:
    """Plot each cell's mean donation, mean aspiration and spread against the step.

    The arguments are those of `plot_histograms`.
    """
    selection = _validate_panels(sweep, panels, ax)
    source = TableSource({"trajectories.parquet": sweep.trajectories})
    return _plot_chart(
        lambda: build_trajectory_chart(sweep, source, selection, ax), ax, title, sweep
    )


def plot_heatmap(
    sweep: Sweep, measure: str = "mean_donation", *, ax: Axes | None = None, title: bool = True
) -> Figure:
    """Plot a measure over the axes: a heat map for two, a line for one, points for a sample.

    Args:
        sweep: From `run_sweep` or `load_sweep`.
        measure: Any numeric column of `sweep.summary`.
        ax: The axes to draw on. This needs a grid of at most two axes: see `Sweep.select`.
        title: Whether a new figure gets a title.
    """
    _check_sweep(sweep)
    numeric = sweep.summary.select_dtypes(["number", "bool"])
    if measure not in list(numeric):
        names = [n for n in numeric.loc[:, "replicates":] if not n.endswith(("_low", "_high"))]
        raise AltruismError(f"Unknown measure {measure!r}. Use one of: {', '.join(names[1:])}.")
    _check_panel_count(sweep, len(list_measure_panels(sweep)), ax)
    return _plot_chart(
        lambda: build_measure_chart(sweep, TableSource({}), measure, ax), ax, title, sweep
    )


def plot_posterior(fit: FitResult, *, title: bool = True) -> Figure:
    """Plot each free parameter's posterior over its prior.

    Args:
        fit: From `run_fit`.
        title: Whether the figure gets a title.
    """
    if not isinstance(fit, FitResult):
        raise AltruismError(f"fit is a {type(fit).__name__}. Pass the result of run_fit.")
    return _plot_chart(lambda: build_posterior_chart(fit), None, title)


def plot_power(
    power: pd.DataFrame, *, ax: Axes | None = None, label: str | None = None, title: bool = True
) -> Figure:
    """Plot the power of an experiment against its sessions, with a dotted line at 0.8.

    Args:
        power: From `estimate_power`.
        ax: The axes to draw on, beside any earlier line.
        label: The name of this line in a legend.
        title: Whether a new figure gets a title.
    """
    if not isinstance(power, pd.DataFrame) or not {*power} >= {*POWER_COLUMNS}:
        raise AltruismError(
            f"power lacks one of {', '.join(POWER_COLUMNS)}. Pass the result of estimate_power."
        )
    return _plot_chart(lambda: _build_power_chart(power, ax, label), ax, title)


def _build_power_chart(power: pd.DataFrame, ax: Axes | None, label: str | None) -> Chart:
    """A line with its intervals. Each further line on `ax` has its own colour and marker."""
    ax = ax or create_figure()[1][0]
    sessions, estimates, lows, highs = power.sort_values("sessions")[[*POWER_COLUMNS]].to_numpy().T
    if not ax.containers:
        ax.axhline(CONVENTIONAL_POWER, color=NEUTRAL_COLOUR, linestyle="dotted")
    errors = estimates - lows, highs - estimates
    marker = MARKERS[len(ax.containers) % len(MARKERS)]
    ax.errorbar(sessions, estimates, errors, marker=marker, markersize=4, capsize=3, label=label)
    ax.set(xlabel="Sessions in each arm", ylabel="Power", ylim=(0, 1.02))
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    if label:
        ax.legend(loc="lower right")
    return Chart(get_root_figure(ax), "Power of Welch's test at the 5% level", "", power)


def _check_sweep(sweep: object) -> None:
    if not isinstance(sweep, Sweep):
        raise AltruismError(
            f"sweep is a {type(sweep).__name__}. Pass the result of run_sweep or load_sweep."
        )


def _check_panel_count(sweep: Sweep, panel_count: int, ax: Axes | None) -> None:
    if ax is not None and panel_count > 1:
        raise AltruismError(
            f"ax holds one panel, but this figure has {panel_count}. Omit ax, or fix some of "
            f"{', '.join(sweep.axis_names)} with sweep.select(NAME=VALUE)."
        )


def _validate_panels(
    sweep: Sweep, panels: int | Mapping[str, Selection], ax: Axes | None
) -> int | AxisValues:
    _check_sweep(sweep)
    selection: int | AxisValues
    if isinstance(panels, Mapping):
        if sweep.is_sampled:
            raise AltruismError("This sweep is a sample and not a grid. Give panels as a number.")
        sweep.select(**panels)  # Raises for an unknown parameter or value.
        selection = {name: list_values(panels[name]) for name in panels}
    elif panels in range(1, MAX_PANELS_PER_AXIS + 1):
        selection = int(panels)
    else:
        raise AltruismError(
            f"panels is {panels!r}. Give a whole number from 1 to {MAX_PANELS_PER_AXIS}, or a "
            "mapping from parameters to values."
        )
    _check_panel_count(sweep, len(list_row_indices(arrange_panels(sweep, selection))), ax)
    return selection


def _plot_chart(
    build_chart: Callable[[], Chart], ax: Axes | None, title: bool, sweep: Sweep | None = None
) -> Figure:
    """Build a chart whose own text is literal, while text that the caller sets may be mathtext."""
    previous_texts = {text: text.get_text() for text in ax.findobj(Text)} if ax else {}
    previous_artists = set(list_data_artists(ax) if ax else ())
    parse_math = matplotlib.rcParams["text.parse_math"]
    with use_plain_text():
        chart = build_chart()
        if ax is None:
            lay_out_figure(chart.figure, chart.title if title else "")
        elif sweep and not ax.findobj(QuadMesh):  # A heat map has no legend and no overlay.
            artists = [artist for artist in list_data_artists(ax) if artist not in previous_artists]
            add_layer(ax, [*chart.title.split(": "), *list_settings(sweep.summary)], artists)
    for text in (ax or chart.figure).findobj(Text):
        if text.get_text() != previous_texts.get(text):
            text.set_parse_math(parse_math and "$" not in text.get_text())
            text.set_usetex(False)
            text.set_fontfamily(add_symbol_font(text.get_fontfamily()))
    return chart.figure
