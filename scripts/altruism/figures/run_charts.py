"""The course of a few cells' runs: the response to events, and the histories of tracked agents."""

import itertools
from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from altruism.figures.chart import Chart, add_legend, add_panel_letters, create_figure
from altruism.figures.facets import select_cells
from altruism.figures.labels import LEARNER_TYPE, format_agent_type, format_name, format_setting
from altruism.figures.panel_grid import round_up_limit
from altruism.figures.style import ASPIRATION_COLOUR, DONATION_COLOUR, NEUTRAL_COLOUR
from altruism.figures.sweep_charts import TableSource, create_sweep_chart
from altruism.figures.trajectory_charts import (
    Series,
    draw_series,
    set_step_scale,
)
from altruism.tables.sweep import Sweep

MAX_HISTORY_CELLS = 4
MAX_DRAWN_AGENTS = 30
_OTHER_TYPE_STYLES = (
    (ASPIRATION_COLOUR, "dashed"),
    (NEUTRAL_COLOUR, "dotted"),
    ("#009e73", "dashdot"),
    ("#cc79a7", "solid"),
)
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


def build_event_chart(sweep: Sweep, source: TableSource) -> Chart:
    """A panel for each of a few cells with events, beside the paired runs without them."""
    events = source.read_table("events.csv")
    titles = select_cells(sweep, events["cell"])
    described = _describe_events(events[events["cell"].isin(titles)])
    figure, axes = create_figure(len(titles))
    files = {_SCHEDULED: "trajectories.parquet", _UNSCHEDULED: "unscheduled_trajectories.parquet"}
    runs = pd.concat(
        source.read_table(name, cell=titles)[["cell", "step", *series.columns]].assign(
            series=series.label
        )
        for series, name in files.items()
    )
    upper_limit = round_up_limit(runs[_SCHEDULED.columns].to_numpy().max())
    for ax, (cell, panel_title) in zip(axes, titles.items(), strict=True):
        rows = runs[runs["cell"] == cell]
        handles = [
            draw_series(ax, rows[rows["series"] == series.label], series) for series in files
        ]
        set_step_scale(ax, rows["step"], is_linear=True)
        ax.set(title=panel_title, ylabel="Mean donation", ylim=(0, upper_limit))
    handles += _mark_events(axes, list(titles), described)
    add_panel_letters(axes)
    add_legend(figure, handles)
    caption = (
        "The mean donation, as a share of the endowment, with and without the events. Both use the "
        "same random numbers, so they agree up to the first event. Lines are means over "
        "replicates, in bands that contain 90% of the runs."
    )
    markers = described.rename(columns={"description": "event"}).assign(series="Event")
    data = pd.concat([runs.round(dict.fromkeys(_SCHEDULED.columns, 6)), markers])
    data = data.sort_values("cell", kind="stable")
    return create_sweep_chart(sweep, figure, "Response to the events", [caption], data)


def _classify_agent(types: pd.Series) -> str:
    """The last type other than learner that an agent had, since events can change it."""
    others = types[types != LEARNER_TYPE]
    return str(others.iloc[-1]) if len(others) else LEARNER_TYPE


def build_history_chart(sweep: Sweep, source: TableSource) -> Chart:
    """Two panels for each of a few cells, from their first replicate."""
    tracked = sweep.summary[sweep.summary["tracked_agent_count"] > 0]
    titles = select_cells(sweep, tracked["cell"], MAX_HISTORY_CELLS)
    data = source.read_table("histories.parquet", cell=titles, replicate=[0])
    agent_ranks = data.groupby("cell")["agent"].rank(method="dense")
    data = data[agent_ranks <= MAX_DRAWN_AGENTS].dropna(subset="donation").sort_values("step")
    other_types = sorted(set(data["type"]) - {LEARNER_TYPE})
    styles = {LEARNER_TYPE: (DONATION_COLOUR, "solid")} | dict(
        zip(other_types, itertools.cycle(_OTHER_TYPE_STYLES))
    )
    has_schedule = "schedule" in sweep.summary and sweep.summary["schedule"].fillna("").any()
    figure, axes = create_figure(2 * len(titles), max_columns=2, aspect=0.55)
    handles: dict[str, Line2D] = {}
    panels = itertools.product(titles, ("donation", "aspiration"))
    for ax, (cell, column) in zip(axes, panels, strict=True):
        rows = data[data["cell"] == cell]
        for _, history in rows.groupby("agent"):
            agent_type = _classify_agent(history["type"])
            colour, line_style = styles[agent_type]
            (handles[agent_type],) = ax.plot(
                history["step"].to_numpy(),
                history[column].to_numpy(),
                color=colour,
                linestyle=line_style,
                linewidth=0.6 if agent_type == LEARNER_TYPE else 1,
                alpha=0.6 if agent_type == LEARNER_TYPE else 1,
                label=format_agent_type(agent_type),
            )
        set_step_scale(ax, rows["step"], is_linear=has_schedule)
        ax.set(title=titles[cell], ylabel=format_name(column), ylim=(-0.02, 1.02))
    add_panel_letters(axes)
    add_legend(figure, [handles[name] for name in styles if name in handles])
    sentences = [
        "Each line is one randomly chosen agent in the first replicate, at the recorded steps. "
        "Amounts are shares of the endowment."
    ]
    if has_schedule and other_types:
        sentences.append("An agent who changed type is drawn as her last type other than learner.")
    if agent_ranks.max() > MAX_DRAWN_AGENTS:
        sentences.append(f"At most {MAX_DRAWN_AGENTS} of the tracked agents are drawn.")
    data = data.sort_values(["cell", "agent", "step"])
    return create_sweep_chart(sweep, figure, "Histories of tracked agents", sentences, data)
