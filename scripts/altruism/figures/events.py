"""Trajectories with a schedule's events marked, beside the paired runs without them."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from altruism.figures.cell_panels import (
    add_axis_columns,
    create_cell_panels,
    describe_cells,
    select_cells,
)
from altruism.figures.chart import Chart, add_legend, add_panel_letters
from altruism.figures.labels import format_name, format_setting
from altruism.figures.panel_grid import round_up_limit
from altruism.figures.style import (
    ASPIRATION_COLOUR,
    DONATION_COLOUR,
    NEUTRAL_COLOUR,
    use_plain_text,
)
from altruism.figures.trajectories import Series, draw_series, set_linear_step_scale
from altruism.tables.sweep import Sweep

_SCHEDULED = Series("mean_donation", "With events", DONATION_COLOUR, "solid")
_UNSCHEDULED = Series("mean_donation", "Without events", ASPIRATION_COLOUR, "dashed")
_EVENT_MARKERS = "voDsP"  # With more distinct events, all share one marker and legend entry.


def _describe_events(events: pd.DataFrame) -> pd.DataFrame:
    """`cell`, `step` and `description` for each event, from a row for each changed parameter."""
    numbers = pd.to_numeric(events["value"], errors="coerce").astype(float)
    settings = [
        format_setting(name, text if pd.isna(number) else number)
        for name, text, number in zip(events["parameter"], events["value"], numbers, strict=True)
    ]
    changes = events.assign(description=settings).groupby(["cell", "step"], as_index=False)
    return changes["description"].agg(", ".join)


def _mark_events(axes: Sequence[Axes], cells: Sequence[int], events: pd.DataFrame) -> list[Line2D]:
    """Draw a vertical line with a marker at each event. Returns the legend handles."""
    distinct = list(events["description"].unique())
    handles = {}
    for cell, step, description in events.itertuples(index=False):
        has_own_marker = len(distinct) <= len(_EVENT_MARKERS)
        label = f"Event: {description}" if has_own_marker else "Event"
        handles[label] = axes[cells.index(cell)].axvline(
            step,
            color=NEUTRAL_COLOUR,
            linestyle="dotted",
            linewidth=0.8,
            marker=_EVENT_MARKERS[distinct.index(description) if has_own_marker else 0],
            markersize=4,
            markevery=[1],
            clip_on=False,
            label=label,
        )
    return list(handles.values())


@use_plain_text()
def build_event_chart(sweep: Sweep, events: pd.DataFrame, unscheduled: pd.DataFrame) -> Chart:
    """A panel for each of a few cells in `events`. `unscheduled` has their pairs' trajectories."""
    titles = select_cells(sweep, events["cell"])
    described = _describe_events(events[events["cell"].isin(titles)])
    figure, axes = create_cell_panels(len(titles), aspect=0.75)
    runs = pd.concat(
        table.loc[table["cell"].isin(titles), ["cell", "step", *series.columns]].assign(
            series=series.label
        )
        for series, table in ((_SCHEDULED, sweep.trajectories), (_UNSCHEDULED, unscheduled))
    )
    upper_limit = round_up_limit(runs[_SCHEDULED.columns].to_numpy().max())
    for ax, (cell, panel_title) in zip(axes, titles.items(), strict=True):
        rows = runs[runs["cell"] == cell]
        handles = [
            draw_series(ax, rows[rows["series"] == series.label], series)
            for series in (_SCHEDULED, _UNSCHEDULED)
        ]
        set_linear_step_scale(ax, rows["step"].max())
        ax.set(title=panel_title, ylabel="Mean donation", ylim=(0, upper_limit))
    handles += _mark_events(axes, list(titles), described)
    add_panel_letters(axes)
    add_legend(figure, handles)
    caption = (
        "The mean donation, as a share of the endowment, with and without the events. Both use the "
        "same random numbers, so they agree up to the first event. Lines are means over "
        f"replicates, in bands that contain 90% of the runs. {describe_cells(sweep, len(titles))}"
    )
    markers = described.rename(columns={"description": "event"}).assign(series="Event")
    data = pd.concat([runs.round(dict.fromkeys(_SCHEDULED.columns, 6)), markers])
    title = f"{format_name(sweep.name)}: Response to the events"
    return Chart(figure, title, caption, add_axis_columns(sweep, data))
