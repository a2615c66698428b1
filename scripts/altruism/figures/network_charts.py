"""Donations on a network: a snapshot of one replicate, and the mean donation by degree."""

import itertools
import math

import numpy as np
import pandas as pd
import rustworkx
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D

from altruism.arrays import Array
from altruism.figures.chart import (
    Chart,
    add_legend,
    add_panel_letters,
    build_empty_chart,
    create_figure,
    measure_panel,
    set_log_scale,
)
from altruism.figures.facets import MAX_CELL_PANELS, select_cells
from altruism.figures.labels import LEARNER_TYPE, format_agent_type, format_name
from altruism.figures.measure_charts import MAX_VECTOR_ELEMENTS, add_colour_bar
from altruism.figures.panel_grid import round_up_limit
from altruism.figures.style import (
    ASPIRATION_COLOUR,
    DONATION_COLOUR,
    NEUTRAL_COLOUR,
    get_colour_map,
)
from altruism.figures.sweep_charts import TableSource, create_sweep_chart
from altruism.tables.sweep import Sweep

MAX_DRAWN_NODES = 6000  # in all panels together
MAX_DRAWN_EDGES = 20_000  # in each panel
_MIN_DONATION_RANGE = 0.05  # Keeps the colours from magnifying rounding errors.
_MIN_VISIBLE_RANGE = 0.001  # A lattice with less variation would be a square of one colour.
_MAX_LINEAR_DEGREE = 30
# By whether any donation is (below, above) the colour scale.
_COLOUR_BAR_ENDS = frozendict(
    {(False, False): "neither", (True, False): "min", (False, True): "max", (True, True): "both"}
)
_TYPE_MARKERS = "^sDvPXph<>*"


def compute_layout(agent_count: int, edges: Array) -> Array:
    """(agent_count, 2) positions in the unit disc, by Fruchterman and Reingold's algorithm."""
    graph = rustworkx.PyGraph()
    graph.add_nodes_from(range(agent_count))
    graph.add_edges_from_no_data(list(map(tuple, edges.tolist())))
    # Rings and groups have consecutive indices, so a circle is a start with few crossings.
    start = dict(rustworkx.circular_layout(graph))
    iteration_count = 60 if agent_count <= 1000 else 30  # Each takes time in agent_count².
    layout = rustworkx.spring_layout(graph, pos=start, num_iter=iteration_count, seed=0)
    positions = np.array([layout[index] for index in range(agent_count)])
    positions -= np.median(positions, axis=0)
    # Small components drift far from the largest. Compress the outermost radii.
    largest = max(map(list, rustworkx.connected_components(graph)), key=len)
    radii = np.linalg.norm(positions, axis=1, keepdims=True)
    scale = 1.2 * np.quantile(radii[largest], 0.95) or 1
    positions *= np.tanh(radii / scale) / np.maximum(radii, 1e-12)
    scaled: Array = positions / np.linalg.norm(positions, axis=1).max()
    return scaled


def _compute_colour_limits(nodes: pd.DataFrame) -> tuple[float, float]:
    """The range of 98% of the agents who have a neighbour. The others keep their first donation."""
    low, high = nodes.loc[nodes["degree"] > 0, "donation"].quantile([0.01, 0.99])
    low = min(low, 1 - _MIN_DONATION_RANGE)
    return low, max(high, low + _MIN_DONATION_RANGE)


def build_snapshot_chart(sweep: Sweep, source: TableSource) -> Chart:
    """A panel for each of a few cells, with the agents of its first replicate."""
    subject, nodes = "Donations on the network", source.read_table("snapshot_nodes.parquet")
    networks = sweep.summary.set_index("cell")["network"]
    reason = "No snapshot: every network has too many agents to draw."
    if len(nodes):
        reason = "No snapshot: in each cell, all agents on the lattice end with the same donation."
        donations = nodes.groupby("cell")["donation"]
        is_uniform = donations.transform("max") - donations.transform("min") < _MIN_VISIBLE_RANGE
        nodes = nodes[~(is_uniform & (nodes["cell"].map(networks) == "lattice"))]
    if nodes.empty:
        return build_empty_chart(f"{format_name(sweep.name)}: {subject}", reason)
    max_count = np.clip(MAX_DRAWN_NODES // nodes["cell"].value_counts().max(), 1, MAX_CELL_PANELS)
    titles = select_cells(sweep, nodes["cell"], max_count)
    nodes = nodes[nodes["cell"].isin(titles)]
    edges = source.read_table("snapshot_edges.parquet", cell=titles)
    figure, axes = create_figure(len(titles), aspect=1)
    low, high = _compute_colour_limits(nodes)
    colours = ScalarMappable(Normalize(low, high), get_colour_map())
    other_types = sorted(set(nodes["type"]) - {LEARNER_TYPE})
    markers = dict(zip(other_types, itertools.cycle(_TYPE_MARKERS)))
    tables = []
    for ax, (cell, panel_title) in zip(axes, titles.items(), strict=True):
        agents = nodes[nodes["cell"] == cell].sort_values("agent")
        spacing = min(measure_panel(ax)) / math.sqrt(len(agents))
        if networks[cell] == "lattice":
            agents = _draw_lattice(ax, agents, colours)
        else:
            pairs = edges.loc[edges["cell"] == cell, ["source", "target"]].to_numpy()
            agents = _draw_graph(ax, agents, pairs, colours, spacing)
        for agent_type, marker in markers.items():
            members = agents[agents["type"] == agent_type]
            ax.scatter(
                members["x"],
                members["y"],
                s=np.clip(0.7 * spacing, 4 if len(members) > 20 else 6.5, 10) ** 2,
                c=colours.to_rgba(members["donation"].to_numpy()),
                marker=marker,
                edgecolors=ASPIRATION_COLOUR,
                linewidths=0.8,
                zorder=3,
            )
        ax.set(title=panel_title, aspect="equal")
        ax.set_axis_off()
        tables.append(agents)
    add_panel_letters(axes)
    overflow = (bool(nodes["donation"].min() < low), bool(nodes["donation"].max() > high))
    add_colour_bar(colours, axes, "Donation (share of endowment)", _COLOUR_BAR_ENDS[overflow])
    if markers:
        style = {"linestyle": "", "markerfacecolor": "none", "color": ASPIRATION_COLOUR}
        handles = [
            Line2D([], [], marker=marker, label=format_agent_type(name), **style)  # type: ignore[arg-type]
            for name, marker in markers.items()
        ]
        add_legend(figure, handles)

    is_lattice = networks[list(titles)] == "lattice"
    sentences = ["Each agent's final donation in the first replicate."]
    if any(overflow):
        sentences.append("The few donations beyond the colour scale have the colour of its end.")
    if is_lattice.any():
        sentences.append("A lattice has a square for each agent, and wraps around at its borders.")
    if not is_lattice.all():
        sentences.append("Graphs have a force-directed layout, and larger nodes a higher degree.")
    if (edges["cell"].value_counts() > MAX_DRAWN_EDGES).any():
        sentences.append(f"At most {MAX_DRAWN_EDGES:,} edges of each graph are drawn.")
    data = pd.concat(tables)[["cell", "agent", "type", "degree", "donation", "x", "y"]]
    return create_sweep_chart(sweep, figure, subject, sentences, data.round({"x": 4, "y": 4}))


def _draw_lattice(ax: Axes, agents: pd.DataFrame, colours: ScalarMappable) -> pd.DataFrame:
    """Returns `agents` with their positions `x` and `y`."""
    side = math.isqrt(len(agents))
    donations = agents["donation"].to_numpy().reshape(side, side)
    ax.imshow(donations, colours.cmap, Normalize(*colours.get_clim()), interpolation="none")
    return agents.assign(x=agents["agent"] % side, y=agents["agent"] // side)


def _draw_graph(
    ax: Axes, agents: pd.DataFrame, pairs: Array, colours: ScalarMappable, spacing: float
) -> pd.DataFrame:
    """Draw the edges and the learners. Returns `agents` with their positions `x` and `y`."""
    if len(pairs) > MAX_DRAWN_EDGES:
        pairs = np.random.default_rng(0).choice(pairs, MAX_DRAWN_EDGES, replace=False)
    positions = compute_layout(len(agents), pairs)
    agents = agents.assign(x=positions[:, 0], y=positions[:, 1])
    is_large = len(pairs) > MAX_VECTOR_ELEMENTS
    edge_alpha = min(0.5, 0.07 * spacing * len(agents) / len(pairs))  # Fainter where denser.
    lines = LineCollection(
        list(positions[pairs]), colors=NEUTRAL_COLOUR, linewidths=0.3, alpha=edge_alpha, zorder=1
    )
    lines.set_rasterized(is_large)
    ax.add_collection(lines)
    learners = agents[agents["type"] == LEARNER_TYPE]
    relative_degrees = np.clip(learners["degree"] / agents["degree"].mean(), 0.5, 6)
    ax.scatter(
        learners["x"],
        learners["y"],
        s=min(0.45 * spacing, 10) ** 2 * relative_degrees,
        c=colours.to_rgba(learners["donation"].to_numpy()),
        linewidths=0,
        zorder=2,
        rasterized=is_large,
    )
    ax.set(xlim=(-1.05, 1.05), ylim=(-1.05, 1.05))
    return agents


def build_degree_chart(sweep: Sweep, source: TableSource) -> Chart:
    """A panel for each of a few cells whose learners differ in degree."""
    subject, degrees = "Donation by degree", source.read_table("degrees.csv")
    degrees = degrees[degrees.duplicated("cell", keep=False)]
    if degrees.empty:
        reason = "No comparison of degrees: in each cell, all learners have the same degree."
        return build_empty_chart(f"{format_name(sweep.name)}: {subject}", reason)
    titles = select_cells(sweep, degrees["cell"])
    data = degrees[degrees["cell"].isin(titles)]
    figure, axes = create_figure(len(titles))
    for ax, (cell, panel_title) in zip(axes, titles.items(), strict=True):
        rows = data[data["cell"] == cell]
        degree, mean = rows["degree"].to_numpy(), rows["mean_donation"].to_numpy()
        low, high = rows[["mean_donation_low", "mean_donation_high"]].to_numpy(float).T
        ax.vlines(degree, low, high, color=DONATION_COLOUR, linewidth=0.7, alpha=0.5)
        ax.plot(degree, mean, "o", color=DONATION_COLOUR, markersize=3, clip_on=False)
        if degree.max() > _MAX_LINEAR_DEGREE and 0 < 10 * degree.min() <= degree.max():
            set_log_scale(ax)
        else:
            ax.set_xlim(degree.min() - 1, degree.max() + 1)
            ax.locator_params(axis="x", integer=True, nbins=6)
        ax.set(title=panel_title, xlabel="Degree", ylabel="Mean donation")
        ax.set_ylim(0, round_up_limit(1.1 * data["mean_donation"].max()))
    add_panel_letters(axes)
    caption = (
        "The mean final donation of the learners with each degree, as a share of the endowment. "
        "Vertical lines are 95% confidence intervals over replicates, cut off at the top of the "
        "panel."
    )
    return create_sweep_chart(sweep, figure, subject, [caption], data)
