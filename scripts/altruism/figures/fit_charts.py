"""A fit's figures: the predictive check, the marginals, the pairs and the best cell."""

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.typing import ColorType, LineStyleType
from scipy.ndimage import gaussian_filter1d

from altruism.arrays import Array
from altruism.config.figures import FigureSettings
from altruism.figures.chart import (
    Chart,
    add_legend,
    add_panel_letters,
    build_empty_chart,
    create_blank_figure,
    create_figure,
    set_log_scale,
)
from altruism.figures.histograms import draw_model_over_data
from altruism.figures.labels import format_name, format_parameter_label, format_values
from altruism.figures.output import save_chart
from altruism.figures.style import (
    ASPIRATION_COLOUR,
    DATA_COLOUR,
    DONATION_COLOUR,
    MARKERS,
    get_figure_width,
    get_font_size,
    wrap_text,
)
from altruism.fitting.posterior import (
    FitResult,
    compute_effective_size,
    format_mark,
    resample_indices,
)
from altruism.store.tables import read_csv

_MARGINAL_BIN_COUNT = 400
_MAX_PAIRED_PARAMETERS = 6
_PAIR_DRAW_COUNT = 500  # For all treatments together.
_LINE_STYLES = ("-", "--", "-.", ":")
_NO_PARAMETERS = "This fit has no free parameters."


def _format_title(tables: FitResult, subject: str) -> str:
    """With the fit's mark, since a figure may be shown without the check."""
    fit, dataset = map(format_name, tables.check.iloc[0][["fit", "dataset"]])
    mark = format_mark(tables.check)
    return f"{fit}, fitted to {dataset}: {subject}" + f" ({mark})" * bool(mark)


class _SeriesStyle(NamedTuple):
    label: str
    colour: ColorType
    line_style: LineStyleType
    marker: str


def _list_series_styles(treatments: Iterable[str]) -> dict[str, _SeriesStyle]:
    colours = [DONATION_COLOUR, ASPIRATION_COLOUR, *matplotlib.color_sequences["Dark2"][::2], "k"]
    cycles = map(itertools.cycle, (colours, _LINE_STYLES, MARKERS))
    return {
        treatment: _SeriesStyle(treatment or "Posterior", *style)
        for treatment, *style in zip(treatments, *cycles, strict=False)
    }


def _format_verdict(tables: FitResult, treatment: str) -> str:
    check = tables.check.set_index("treatment").loc[treatment]
    verdict = "Rejected" if check["rejected"] else "Not rejected"
    return f"{treatment}: " * bool(treatment) + f"{verdict}, p = {check['p_value']:.2g}"


def _build_course_chart(tables: FitResult) -> Chart:
    """For each treatment and variable, a panel by round and one by the gift received."""
    groups = tables.predictive.groupby(["treatment", "variable"], sort=False)
    figure, axes = create_figure(2 * len(groups), max_columns=2, aspect=0.6)
    panels = itertools.product(groups, ("round", "received"))
    for ax, (((treatment, variable), table), x) in zip(axes, panels, strict=True):
        rows, name = table.dropna(subset=x), "gift" if variable == "donation" else variable
        band = ax.fill_between(
            rows[x], rows["low"], rows["high"], color=DONATION_COLOUR, alpha=0.25, lw=0
        )
        band.set_label("Model: middle 95%")
        (median,) = ax.plot(rows[x], rows["median"], color=DONATION_COLOUR, label="Model: median")
        (data,) = ax.plot(rows[x], rows["data"], "ko", ms=3, label="Laboratory", clip_on=False)
        ax.set_ylim(0, min(1.1 * tables.predictive[["data", "high"]].max(axis=None), 1))
        # One test covers all panels of a treatment, so only the first has its verdict.
        is_first = (variable, x) == ("donation", "round")
        ax.set_title(_format_verdict(tables, treatment) if is_first else treatment)
        if x == "round":
            ax.set(xlabel="Round", ylabel=f"Mean {name}")
            ax.locator_params("x", integer=True)
        else:
            ax.set(xlabel="Gift received", ylabel=f"Next {name}", xlim=(0, 1))
    add_panel_letters(axes)
    add_legend(figure, [data, median, band])
    caption = (
        "Means, as shares of the endowment, in the data and in experiments of the same design "
        "from the posterior. The next gift or expectation is a subject's first after the gift that "
        "she received. The p-value tests all the fitted statistics of a treatment together."
    )
    return Chart(figure, _format_title(tables, "predictive check"), caption, tables.predictive)


def build_predictive_chart(tables: FitResult) -> Chart:
    if "round" in tables.predictive:
        return _build_course_chart(tables)
    panels = tables.predictive.groupby(["treatment", "variable"], sort=False)
    figure, axes = create_figure(len(panels))
    for ax, ((treatment, variable), rows) in zip(axes, panels, strict=True):
        bin_width = 1 / len(rows)
        centres = (rows["bin"] + 0.5) * bin_width
        bars = ax.bar(
            centres, rows["data"], 0.94 * bin_width, color=DATA_COLOUR, label="Laboratory"
        )
        intervals = ax.errorbar(
            centres,
            rows["median"],
            [rows["median"] - rows["low"], rows["high"] - rows["median"]],
            fmt="o",
            markersize=3,
            color=DONATION_COLOUR,
            label="Samples from the model: median and middle 95%",
        )
        ax.set(
            xlim=(0, 1),
            ylim=(0, 1.05 * tables.predictive[["data", "high"]].max(axis=None)),
            xlabel=f"{variable.capitalize()} (share of endowment)",
            ylabel="Frequency",
            title=_format_verdict(tables, treatment),
        )
    add_panel_letters(axes)
    add_legend(figure, [bars, intervals])
    caption = (
        "Each simulated sample has the data's effective size, and comes from one population drawn "
        "from the posterior."
    )
    return Chart(figure, _format_title(tables, "predictive check"), caption, tables.predictive)


def _compute_bins(prior: pd.Series, values: pd.Series) -> tuple[Array, Array]:
    """The bin edges of a numeric parameter, and each bin's prior probability."""
    spaces: dict[str, Callable[..., Array]] = {"log": np.geomspace}
    space = spaces.get(prior["prior_scale"], np.linspace)
    low, high = prior["prior_low"], prior["prior_high"]
    if low == high:
        return np.array([low - 0.5, high + 0.5]), np.ones(1)
    edges = space(low, high, _MARGINAL_BIN_COUNT + 1)
    prior_sample = space(low, high, 200 * _MARGINAL_BIN_COUNT + 1)[1::2]
    if pd.api.types.is_integer_dtype(values):
        edges = np.unique(np.append(edges[:-1].round(), high + 1)) - 0.5
        prior_sample = prior_sample.round()
    return edges, np.histogram(prior_sample, edges)[0] / len(prior_sample)


def _smooth_probabilities(probabilities: Array, weights: Array) -> Array:
    """A kernel density estimate with Silverman's bandwidth, reflected at the ends of the range."""
    lower, upper = probabilities.cumsum().searchsorted([0.25, 0.75])
    bandwidth = 0.9 * (upper - lower + 1) / 1.34 * compute_effective_size(weights) ** -0.2
    return np.asarray(gaussian_filter1d(probabilities, bandwidth))


def _draw_numeric_marginal(
    ax: Axes, name: str, tables: FitResult, styles: Mapping[str, _SeriesStyle]
) -> list[pd.DataFrame]:
    prior = tables.priors.loc[name]
    edges, prior_probabilities = _compute_bins(prior, tables.samples[name])
    ax.stairs([1], edges[[0, -1]], fill=True, color=DATA_COLOUR)
    plotted = []
    for treatment, samples in tables.samples.groupby("treatment", sort=False):
        probabilities = np.histogram(samples[name], edges, weights=samples["weight"])[0]
        x, repeat_count = edges.repeat(2)[1:-1], 2
        if not pd.api.types.is_integer_dtype(samples[name]):
            probabilities = _smooth_probabilities(probabilities, samples["weight"].to_numpy())
            x, repeat_count = (edges[:-1] + edges[1:]) / 2, 1
        style, densities = (
            styles[treatment],
            (probabilities / prior_probabilities).repeat(repeat_count),
        )
        ax.plot(x, densities, color=style.colour, linestyle=style.line_style, lw=1.2)
        columns = {"bin_start": edges[:-1], "bin_end": edges[1:], "prior": prior_probabilities}
        plotted.append(
            pd.DataFrame({"treatment": treatment, **columns, "posterior": probabilities})
        )
    ax.margins(x=0)
    ax.set_ylabel("Relative density")
    if prior["prior_scale"] == "log":
        set_log_scale(ax)
    return plotted


def _draw_choice_marginal(
    ax: Axes, name: str, tables: FitResult, styles: Mapping[str, _SeriesStyle]
) -> list[pd.DataFrame]:
    table = tables.samples.pivot_table("weight", name, "treatment", aggfunc="sum")
    positions, prior_probability = np.arange(len(table)), 1 / len(table)
    ax.bar(positions, prior_probability, 0.9, color=DATA_COLOUR)
    plotted = []
    for index, (treatment, style) in enumerate(styles.items()):
        offsets = positions + 0.8 * ((index + 0.5) / len(styles) - 0.5)
        ax.vlines(offsets, 0, table[treatment], style.colour, style.line_style)
        ax.plot(offsets, table[treatment], style.marker, color=style.colour, clip_on=False, ms=4)
        columns = {"choice": table.index, "prior": prior_probability}
        plotted.append(
            pd.DataFrame({"treatment": treatment, **columns, "posterior": table[treatment].array})
        )
    ax.set_xticks(positions, format_values(table.index), rotation=30, ha="right")
    ax.set_ylabel("Probability")
    return plotted


def build_posterior_chart(tables: FitResult) -> Chart:
    priors, styles = tables.priors, _list_series_styles(tables.check["treatment"])
    if priors.empty:
        return build_empty_chart(_format_title(tables, "posterior"), _NO_PARAMETERS)
    figure, axes = create_figure(len(priors))
    plotted = []
    for ax, (name, scale) in zip(axes, priors["prior_scale"].items(), strict=True):
        draw_marginal = _draw_choice_marginal if scale == "choice" else _draw_numeric_marginal
        plotted += [part.assign(parameter=name) for part in draw_marginal(ax, name, tables, styles)]
        ax.set_xlabel(format_parameter_label(name))
        if len(styles) == 1 and scale != "choice":
            ax.set_title("{median:.3g} ({low:.3g} to {high:.3g})".format(**priors.loc[name]))
    add_panel_letters(axes)
    lines = [
        Line2D([], [], color=style.colour, linestyle=style.line_style, label=style.label)
        for style in styles.values()
    ]
    add_legend(figure, [Patch(color=DATA_COLOUR, label="Prior"), *lines])
    caption = (
        "Each parameter's posterior density over its prior's, or each choice's probability. "
        "The data do not identify a parameter whose posterior follows its prior."
        + " Titles give the median and the 95% interval."
        * (len(styles) == 1)
    )
    title = _format_title(tables, "posterior")
    return Chart(figure, title, caption, pd.concat(plotted))


def _select_paired_columns(tables: FitResult) -> tuple[list[str], str]:
    """The columns of the samples to plot against each other, and a sentence for the caption."""
    priors = tables.priors
    if len(priors) == 1:
        return [*priors.index, "log_likelihood"], " A single parameter has no pairs."
    widths = tables.posterior.groupby("parameter")["width_ratio"].min().fillna(1)
    narrowest = widths.nsmallest(_MAX_PAIRED_PARAMETERS).index
    note = f" Of the {len(priors)} parameters, these have the narrowest intervals."
    return [name for name in priors.index if name in narrowest], note * (
        len(narrowest) < len(priors)
    )


def _format_pair_axis(ax: Axes, direction: str, name: str, tables: FitResult, width: float) -> None:
    label = wrap_text(format_parameter_label(name), width, get_font_size("axes.labelsize"))
    ax.set(**{f"{direction}label": label})
    priors, axis = tables.priors, ax.xaxis if direction == "x" else ax.yaxis
    if name not in priors.index:
        return
    low, high, scale = priors.loc[name, ["prior_low", "prior_high", "prior_scale"]]
    if scale == "choice":
        choices = np.unique(tables.samples[name])
        axis.set_ticks(
            range(len(choices)), format_values(choices), rotation=90 * (direction == "x")
        )
        ax.set(**{f"{direction}lim": (-0.5, len(choices) - 0.5)})
    elif low < high:
        ax.set(**{f"{direction}scale": scale, f"{direction}lim": (low, high)})
        axis.minorticks_off()
        middle = float(f"{np.sqrt(low * high):.4g}") if scale == "log" else (low + high) / 2
        ticks = [low, middle, high]
        axis.set_ticks(ticks, format_values(map(float, ticks)))


def _get_coordinates(draws: pd.DataFrame, name: str, tables: FitResult) -> Array:
    """The values of the column `name`, or for a parameter with choices their indices."""
    if tables.priors["prior_scale"].get(name) == "choice":
        return np.asarray(np.searchsorted(np.unique(tables.samples[name]), draws[name].to_numpy()))
    return np.asarray(draws[name])


def build_pairs_chart(tables: FitResult) -> Chart:
    if tables.posterior.empty:
        return build_empty_chart(_format_title(tables, "pairs of parameters"), _NO_PARAMETERS)
    names, note = _select_paired_columns(tables)
    styles, rng = _list_series_styles(tables.check["treatment"]), np.random.default_rng(0)
    draw_count = max(_PAIR_DRAW_COUNT // len(styles), 100)
    draws = {
        treatment: rows.iloc[resample_indices(rows["weight"].to_numpy(), draw_count, rng)]
        for treatment, rows in tables.samples.groupby("treatment", sort=False)
    }
    size = len(names) - 1
    figure = create_blank_figure(get_figure_width() * (0.5 if size == 1 else 0.9))
    grid = figure.add_gridspec(size, size)
    for column, row in itertools.combinations_with_replacement(range(size), 2):
        ax, x_name, y_name = figure.add_subplot(grid[row, column]), names[column], names[row + 1]
        for treatment, style in styles.items():
            x, y = (_get_coordinates(draws[treatment], name, tables) for name in (x_name, y_name))
            ax.plot(
                x, y, style.marker, color=style.colour, ms=2.5, mew=0, alpha=0.35, clip_on=False
            )
        for direction, name in (("y", y_name), ("x", x_name)):
            _format_pair_axis(ax, direction, name, tables, 0.7 * get_figure_width() / size)
        ax.label_outer()
    if len(styles) > 1:
        markers = [
            Line2D([], [], color=style.colour, marker=style.marker, ls="", label=style.label)
            for style in styles.values()
        ]
        add_legend(figure, markers)
    caption = (
        f"{draw_count} draws from each posterior, on axes that span the prior. "
        f"A slanted cloud shows parameters that compensate for each other.{note}"
    )
    plotted = pd.concat(draws.values())[["treatment", *names]]
    title = _format_title(tables, "pairs of parameters")
    return Chart(figure, title, caption, plotted)


def build_best_cell_chart(tables: FitResult) -> Chart:
    figure, axes = create_figure(len(tables.best))
    handles, sentences = [], []
    for ax, best in zip(axes, tables.best.itertuples(), strict=True):
        bins = tables.histogram[tables.histogram["treatment"] == best.treatment]
        columns = (bins[name].to_numpy() for name in ("data", "model", "fixed_agents"))
        handles.append(draw_model_over_data(ax, *columns))
        prefix = f"{best.treatment}: " * bool(best.treatment)
        title = f"{prefix}Total variation {best.total_variation:.3f}"
        if pd.notna(best.total_variation_low):
            title += f" ({best.total_variation_low:.3f} to {best.total_variation_high:.3f})"
        ax.set(title=title, ylim=(0, 1.05 * tables.histogram[["data", "model"]].max(axis=None)))
        if best.fixed_share:
            sentences.append(
                f"{prefix}Fixed agents are {best.fixed_share:.1%} of all. With learners in their "
                f"place the distance is {best.total_variation_without_fixed:.3f}."
            )
    add_panel_letters(axes)
    add_legend(figure, max(handles, key=len))
    is_course = "round" in tables.predictive
    subject = (
        "gifts of all rounds in the most likely cell" if is_course else "cell of least distance"
    )
    caption = (
        f"The {subject}, averaged over {best.replicates:,} fresh replicates. The 95% "
        f"interval includes the data's sampling error. {' '.join(sentences)}"
    )
    return Chart(figure, _format_title(tables, "best cell"), caption, tables.histogram)


CHART_BUILDERS: dict[str, Callable[[FitResult], Chart]] = {
    "predictive": build_predictive_chart,
    "posterior": build_posterior_chart,
    "pairs": build_pairs_chart,
    "histogram": build_best_cell_chart,
}


def draw_fit(
    table_paths: Mapping[str, Path],
    figure_paths: Mapping[str, list[Path]],
    settings: FigureSettings,
    label: str,
) -> None:
    """The keys are the fields of `FitResult`, and those of `CHART_BUILDERS`."""
    tables = FitResult(
        **{field.name: read_csv(table_paths[field.name]) for field in fields(FitResult)}
    )
    for name, build_chart in CHART_BUILDERS.items():
        save_chart(functools.partial(build_chart, tables), figure_paths[name], settings, label)
