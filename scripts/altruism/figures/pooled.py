"""Every scenario's pooled distribution, side by side."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from altruism.config.figures import FigureSettings
from altruism.figures.chart import (
    Chart,
    add_legend,
    add_panel_letters,
    build_empty_chart,
    create_figure,
)
from altruism.figures.histograms import NOTE_DEFINITIONS, draw_histogram, format_notes
from altruism.figures.labels import format_name, list_settings
from altruism.figures.output import save_chart
from altruism.figures.style import get_small_font_size
from altruism.store.tables import read_csv
from altruism.tables.headlines import select_headline_cells

MAX_POOLED_PANELS = 36
_MAX_TITLE_LENGTH = 45  # characters, apart from the noise and what differs within a scenario
_TITLE = "Pooled distributions"


class PooledDistribution(NamedTuple):
    """The average over some cells of a scenario."""

    scenario: str
    cells: pd.DataFrame  # The rows of summary.csv that were pooled.
    histogram: pd.DataFrame  # A row for each bin.
    mean_donation: float
    gini_bins: float


def list_pooled_distributions(
    summary: pd.DataFrame, headlines: pd.DataFrame, histograms: pd.DataFrame
) -> list[PooledDistribution]:
    """The pools of one scenario, from its summary.csv, headline.csv and pooled.csv."""
    distributions = []
    for headline in headlines[headlines["cells"] > 0].to_dict("records"):
        distributions.append(
            PooledDistribution(
                headline["scenario"],
                select_headline_cells(summary, headlines, headline["pool"]),
                histograms[histograms["pool"] == headline["pool"]],
                headline["mean_donation"],
                headline["gini_bins"],
            )
        )
    return distributions


def _intersect_lists(lists: Sequence[list[str]]) -> list[str]:
    return [item for item in lists[0] if all(item in other for other in lists)]


def build_pooled_chart(distributions: Sequence[PooledDistribution]) -> Chart:
    """A panel for each distribution. Its title has the noise, and what else sets it apart."""
    if not distributions:
        return build_empty_chart(_TITLE, "No scenario is pooled: see each scenario's summary.csv.")
    shown = distributions[:MAX_POOLED_PANELS]
    settings = [list_settings(pool.cells) for pool in shown]
    shared = _intersect_lists(settings)
    # Settings that would make a title long go in the caption, once for each scenario.
    captioned: dict[str, list[str]] = {}
    for name in dict.fromkeys(pool.scenario for pool in shown):
        own = _intersect_lists(
            [s for s, pool in zip(settings, shown, strict=True) if pool.scenario == name]
        )
        own = [text for text in own if text not in shared and not text.startswith("δ")]
        captioned[name] = own if len(", ".join(own)) > _MAX_TITLE_LENGTH else []
    figure, axes = create_figure(len(shown), 3 if len(shown) <= 15 else 4, aspect=0.8)
    for ax, distribution, texts in zip(axes, shown, settings, strict=True):
        handles = draw_histogram(ax, distribution.histogram)
        omitted = [*shared, *captioned[distribution.scenario]]
        specific = [text for text in texts if text not in omitted or text.startswith("δ")]
        ax.set_title(f"{format_name(distribution.scenario)}\n{', '.join(specific)}")
        ax.set(ylim=(0, 1), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
        notes = format_notes(distribution.mean_donation, distribution.gini_bins, digits=3)
        ax.text(1, 1, "\n".join(notes), ha="right", va="top", size=get_small_font_size())
    add_panel_letters(axes)
    add_legend(figure, handles)

    replicate_counts = sorted({pool.cells["replicates"].iloc[0] for pool in shown})
    caption = (
        "Final distributions of aspirations (left bar of each bin) and donations (right bar), "
        "pooled over the cells that differ only in 𝑙 and ℎ. Cells with 𝑙 or ℎ at 0 or 1 are "
        "left out, unless there are no others. "
        f"{NOTE_DEFINITIONS} "
        f"Parameters: {', '.join([*shared, 'those above each panel'])}; "
        f"{' or '.join(f'{count:,}' for count in replicate_counts)} replicates per cell."
    )
    for name, texts in captioned.items():
        caption += f" {format_name(name)}: {', '.join(texts)}." if texts else ""
    if len(shown) < len(distributions):
        caption += f" Showing the first {len(shown)} of {len(distributions)} distributions."
    data = pd.concat(
        pd.DataFrame({"scenario": name, "mean_donation": mean, "gini_bins": gini, **histogram})
        for name, _, histogram, mean, gini in shown
    )
    return Chart(figure, _TITLE, caption, data)


def draw_pooled(
    label: str, settings: FigureSettings, inputs: Mapping[str, list[Path]], output: list[Path]
) -> None:
    """Each input has a path for every scenario."""
    paths = zip(inputs["summaries"], inputs["headlines"], inputs["pooled"], strict=True)
    distributions = [
        distribution
        for scenario_paths in paths
        for distribution in list_pooled_distributions(*map(read_csv, scenario_paths))
    ]
    save_chart(partial(build_pooled_chart, distributions), output, settings, label)
