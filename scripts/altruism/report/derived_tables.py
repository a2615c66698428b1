"""The tables that the report derives from the workflow's: overviews, distances and estimates."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from pandas.api.types import is_string_dtype

from altruism.figures.labels import (
    format_name,
    format_parameter_label,
    format_setting,
    list_settings,
)
from altruism.measures import get_measure
from altruism.report.fit_section import format_fit_label, read_best_cells
from altruism.report.formatting import (
    describe_cells,
    italicize_rates,
)
from altruism.report.result_files import ResultDirectory, ScenarioResults
from altruism.statistics.distributions import DISTANCES
from altruism.tables.headlines import list_treatment_columns, select_headline_cells

_POOLED_AXES = {"learning_rate", "habituation"}
# The label of a setting also depends on these columns, even where they are constant.
_LABEL_COLUMNS = r"^(network|agents|schedule)$|_(share|count)$"
_USUAL_FRACTION = 0.75  # A setting that this many scenarios have is stated once.
_NAME_LABELS = {
    "scenario": format_name,
    "dataset": format_name,
    "fit": format_name,
    "parameter": format_parameter_label,
    "measure": lambda column: get_measure(column).label,
}


def label_names(frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` with the labels that the figures use for scenarios, parameters and measures."""
    names = [name for name in _NAME_LABELS if name in frame and is_string_dtype(frame[name])]
    return frame.assign(**{name: frame[name].map(_NAME_LABELS[name]) for name in names})


def concatenate_tables(directories: Iterable[ResultDirectory], file_name: str) -> pd.DataFrame:
    return pd.concat(
        [directory.read_table(file_name) for directory in directories], ignore_index=True
    )


def describe_scenarios(scenarios: Sequence[ScenarioResults]) -> tuple[pd.DataFrame, str]:
    """A row for each scenario with the settings that set it apart, and the usual settings."""
    settings = [list_settings(summary, design.axes) for design, summary, _ in scenarios]
    names = [{text.partition(" = ")[0] for text in own} for own in settings]
    shared = [
        text
        for text, count in Counter(itertools.chain(*settings)).items()
        # A scenario that differs must name the parameter, or it would seem to have the usual value.
        if count >= _USUAL_FRACTION * len(settings)
        and all(text.partition(" = ")[0] in own for own in names)
    ]
    table = pd.DataFrame(
        {
            "scenario": format_name(design.name),
            "settings": ", ".join(text for text in own if text not in shared),
            "cells": len(summary),
            "replicates": summary["replicates"].iloc[0],
            "drifting": summary["drifting"].sum(),
            "unconverged": summary["unconverged"].sum(),
        }
        for (design, summary, _), own in zip(scenarios, settings, strict=True)
    )
    return table, ", ".join(shared)


def describe_headlines(
    headlines: pd.DataFrame, scenarios: Iterable[ScenarioResults]
) -> pd.DataFrame:
    """headlines.csv with each schedule's pooled effect, and two columns of text.

    `settings` distinguishes a scenario's rows, and `drifting` marks those with drifting cells.
    """
    settings, drifting, effects = pd.Series("", headlines.index), pd.Series("", headlines.index), []
    for design, summary, directory in scenarios:
        pools = headlines[(headlines["scenario"] == design.name) & (headlines["cells"] > 0)]
        names = [name for name in design.axis_names if name in list_treatment_columns(headlines)]
        # A column that another scenario leaves blank was read as float, so the types are restored.
        values = pools[names].astype(summary[names].dtypes)
        for name in summary.filter(regex=_LABEL_COLUMNS).columns.difference(names):
            values[name] = summary[name].iloc[0]
        settings[pools.index] = describe_cells(values, names, design.is_sampled)
        own_headlines = directory.read_table("headline.csv")
        for index, pool in zip(pools.index, pools["pool"], strict=True):
            flags = select_headline_cells(summary, own_headlines, pool)["drifting"]
            drifting[index] = f"† {flags.sum():,} of {len(flags):,}" if flags.any() else ""
        if "pooled_effects.csv" in directory.paths:
            effects.append(directory.read_table("pooled_effects.csv").assign(scenario=design.name))
    if effects:
        headlines = headlines.merge(pd.concat(effects), "left", on=["scenario", "pool"])
    ranges = headlines["pooled_over"].map(italicize_rates)
    return headlines.assign(settings=settings, drifting=drifting, pooled_over=ranges)


def describe_effects(scenario: ScenarioResults) -> pd.DataFrame:
    """effects.csv, with each cell's axis values and its events as text."""
    events = scenario.directory.read_table("events.csv")
    texts = [
        f"step {event.step:,}: {format_setting(event.parameter, event.value)}"
        for event in events.itertuples()
    ]
    events_by_cell = events.assign(events=texts).groupby("cell")["events"].agg("; ".join)
    axis_names = [name for name in scenario.design.axis_names if name != "schedule"]
    effects = scenario.directory.read_table("effects.csv")
    cells = scenario.summary.iloc[effects["cell"]]
    settings = describe_cells(cells, axis_names, scenario.design.is_sampled)
    return effects.assign(settings=settings).join(events_by_cell, on="cell")


def rank_distances(
    dataset_name: str,
    dataset: ResultDirectory,
    scenarios: Iterable[tuple[ScenarioResults, ResultDirectory]],
    fits: Mapping[str, ResultDirectory],
) -> pd.DataFrame:
    """The closest cell of each scenario and fit, by treatment and then by total variation.

    `scenarios` pairs each scenario with its comparison to the dataset.
    """
    sampling = dataset.read_table("summary.csv")
    sampling_error = {name: sampling[f"sampling_{name}"] for name in DISTANCES}
    parts = [sampling[["treatment"]].assign(model="Sampling error alone", **sampling_error)]
    for (design, _, _), comparison in scenarios:
        cells = comparison.read_table("best.csv")
        if not design.axis_names or not _POOLED_AXES.issuperset(design.axis_names):
            cells = cells.drop(columns="pooled_total_variation")
        settings = describe_cells(cells, design.axis_names, design.is_sampled)
        parts.append(cells.assign(model=format_name(design.name), settings=settings))
    parts += [_read_fit_distances(fit, dataset_name) for fit in fits.values()]

    distances = pd.concat(parts, ignore_index=True)
    treatment_index = pd.Index(sampling["treatment"]).get_indexer(distances["treatment"])
    return distances.iloc[np.lexsort([distances["total_variation"], treatment_index])]


def _read_fit_distances(fit: ResultDirectory, dataset_name: str) -> pd.DataFrame:
    """The distances of a fit's best cells to a dataset, which need not be the fitted one."""
    cells, checks = read_best_cells(fit), fit.read_table("check.csv")
    cells["model"] = [format_fit_label(checks.iloc[[row]]) for row in range(len(checks))]
    fitted_dataset = cells["dataset"].iloc[0]
    if fitted_dataset == dataset_name:
        return cells
    cells["model"] += [
        f", fitted to {name or format_name(fitted_dataset)}" for name in cells["treatment"]
    ]
    distances = fit.read_table("distances.csv")
    labels = cells.set_index("treatment")[["model", "settings"]]
    return distances[distances["dataset"] == dataset_name].join(labels, on="fitted_treatment")
