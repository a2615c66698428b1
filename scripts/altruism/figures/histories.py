"""The donations and aspirations of tracked agents during one run."""

import itertools

import pandas as pd
from matplotlib.lines import Line2D

from altruism.figures.cell_panels import add_axis_columns, describe_cells, select_cells
from altruism.figures.chart import Chart, add_legend, add_panel_letters, create_figure
from altruism.figures.labels import LEARNER_TYPE, format_agent_type, format_name
from altruism.figures.style import (
    ASPIRATION_COLOUR,
    DONATION_COLOUR,
    NEUTRAL_COLOUR,
    use_plain_text,
)
from altruism.figures.trajectories import set_linear_step_scale, set_step_scale
from altruism.tables.sweep import Sweep

MAX_HISTORY_CELLS = 4
MAX_DRAWN_AGENTS = 30
_OTHER_TYPE_STYLES = (
    (ASPIRATION_COLOUR, "dashed"),
    (NEUTRAL_COLOUR, "dotted"),
    ("#009e73", "dashdot"),
    ("#cc79a7", "solid"),
)


def select_history_cells(sweep: Sweep) -> dict[int, str]:
    """The cells that `build_history_chart` shows, each with its title."""
    tracked = sweep.summary[sweep.summary["tracked_agent_count"] > 0]
    return select_cells(sweep, tracked["cell"], MAX_HISTORY_CELLS)


def _classify_agent(types: pd.Series) -> str:
    """The last type other than learner that an agent had, since events can change it."""
    others = types[types != LEARNER_TYPE]
    return str(others.iloc[-1]) if len(others) else LEARNER_TYPE


@use_plain_text()
def build_history_chart(sweep: Sweep, histories: pd.DataFrame) -> Chart:
    """Two panels for each of a few cells, from replicate 0 of the table histories.parquet."""
    titles = select_history_cells(sweep)
    data = histories[histories["cell"].isin(titles) & (histories["replicate"] == 0)]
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
        (set_linear_step_scale if has_schedule else set_step_scale)(ax, rows["step"].max())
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
    caption = " ".join([*sentences, describe_cells(sweep, len(titles))])
    data = data.sort_values(["cell", "agent", "step"])
    title = f"{format_name(sweep.name)}: Histories of tracked agents"
    return Chart(figure, title, caption, add_axis_columns(sweep, data))
