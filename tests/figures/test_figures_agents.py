"""The figures of networks, events and tracked agents draw their tables."""

import json

import numpy as np
import pandas as pd
from matplotlib.colors import same_color
from numpy.testing import assert_allclose

from altruism.figures.facets import select_cells
from altruism.figures.network_charts import build_degree_chart, build_snapshot_chart
from altruism.figures.run_charts import build_event_chart, build_history_chart
from support.figure_checks import assert_legible, build_styled, find_line, get_legend_handles
from support.figure_tables import (
    STEPS,
    TENTHS,
    create_grid_sweep,
    create_source,
    create_trajectories,
)


def build_snapshot(sweep, nodes, edges):
    tables = {"snapshot_nodes.parquet": nodes, "snapshot_edges.parquet": edges}
    return build_styled(build_snapshot_chart, sweep, create_source(sweep, tables))


def test_snapshot_colours_each_agent_and_joins_neighbours():
    sweep = create_grid_sweep(network=["lattice", "watts_strogatz"])
    nodes = pd.DataFrame(
        {"cell": np.repeat([0, 1], 16), "agent": np.tile(range(16), 2), "degree": 2}
    )
    nodes["donation"] = np.random.default_rng(0).uniform(0.2, 0.6, 32)
    nodes["type"] = np.where(nodes["agent"] == 6, "free_rider", "learner")
    ring = pd.DataFrame({"cell": 1, "source": range(16), "target": np.roll(range(16), -1)})
    chart = build_snapshot(sweep, nodes[::-1], ring)
    lattice, graph, _ = chart.figure.axes
    image = lattice.images[0]
    assert_allclose(image.get_array().ravel(), nodes["donation"][:16])
    assert lattice.collections[0].get_offsets().tolist() == [[2, 1]]

    edges, learners, free_riders = graph.collections
    positions = np.insert(learners.get_offsets(), 6, free_riders.get_offsets()[0], axis=0)
    colours = np.insert(learners.get_facecolor(), 6, free_riders.get_facecolor()[0], axis=0)
    assert_allclose(colours, image.to_rgba(nodes["donation"][16:].to_numpy()))
    assert_allclose(edges.get_segments(), positions[ring[["source", "target"]]])
    assert_allclose(chart.data[["x", "y"]][16:], positions, atol=1e-4)
    assert graph.get_title("left") == "(b) network = Watts–Strogatz"
    assert list(get_legend_handles(chart.figure)) == ["Free-rider"]
    assert_legible(chart)

    assert_legible(empty := build_snapshot(sweep, nodes[:0], ring[:0]))
    assert "too many agents" in empty.caption


def test_degree_panels_draw_each_mean_with_its_interval():
    sweep = create_grid_sweep(network=["barabasi_albert", "erdos_renyi"])
    table = pd.DataFrame({"cell": [0, 0, 1, 1], "degree": [2, 90, 0, 9]})
    table["mean_donation"] = [0.1, 0.2, 0.3, 0.35]
    table["mean_donation_low"] = table["mean_donation"] - 0.01
    table["mean_donation_high"] = table["mean_donation"] + 0.02
    chart = build_styled(build_degree_chart, sweep, create_source(sweep, {"degrees.csv": table}))
    for ax, (_, rows) in zip(chart.figure.axes, table.groupby("cell"), strict=True):
        assert_allclose(ax.lines[0].get_xydata(), rows[["degree", "mean_donation"]])
        ends = np.array(ax.collections[0].get_segments())[..., 1]
        assert_allclose(ends, rows[["mean_donation_low", "mean_donation_high"]])
    assert [ax.get_xscale() for ax in chart.figure.axes] == ["log", "linear"]
    assert_legible(chart)


def test_few_panels_of_a_large_grid_show_interior_cells_of_both_axes():
    sweep = create_grid_sweep(learning_rate=TENTHS, habituation=TENTHS)
    shown = sweep.summary.loc[list(select_cells(sweep, range(121))), sweep.axis_names]
    assert len(shown) == 12
    assert ((shown > 0) & (shown < 1)).all(axis=None)
    assert (shown.nunique() >= 4).all()


def test_events_are_marked_beside_the_unscheduled_run():
    schedules = [json.dumps([{"step": step, "free_rider_share": 0.01}]) for step in (100, 1000)]
    sweep = create_grid_sweep(schedule=schedules)
    events = pd.DataFrame(
        {"cell": [0, 1], "step": [100, 1000], "parameter": "free_rider_share", "value": "0.01"}
    )
    unscheduled = create_trajectories(sweep.summary[["cell"]], np.random.default_rng(5))
    files = {"events.csv": events, "unscheduled_trajectories.parquet": unscheduled}
    chart = build_styled(build_event_chart, sweep, create_source(sweep, files))
    event_label = "Event: free-rider share = 0.01"
    tables = {"With events": sweep.trajectories, "Without events": unscheduled}
    for cell, ax in enumerate(chart.figure.axes):
        for label, table in tables.items():
            expected = table.loc[table["cell"] == cell, ["step", "mean_donation"]]
            assert_allclose(find_line(ax, label).get_xydata(), expected)
        assert_allclose(find_line(ax, event_label).get_xdata(), events["step"][cell])
    assert list(get_legend_handles(chart.figure)) == [*tables, event_label]
    assert "step 1,000: free-rider share = 0.01" in chart.caption
    assert_legible(chart)


def test_histories_have_a_line_for_each_agent_of_the_first_replicate():
    index = pd.MultiIndex.from_product(
        [[0, 1], [7, 9], STEPS], names=["replicate", "agent", "step"]
    )
    table = index.to_frame(index=False).assign(cell=0, degree=999)
    table[["donation", "aspiration"]] = np.random.default_rng(0).uniform(size=(len(table), 2))
    table["type"] = np.where(table["agent"] == 9, "envious", "learner")
    sweep = create_grid_sweep(tracked_agent_count=[2])
    source = create_source(sweep, {"histories.parquet": table})
    chart = build_styled(build_history_chart, sweep, source)
    handles = get_legend_handles(chart.figure)
    for ax, column in zip(chart.figure.axes, ["donation", "aspiration"], strict=True):
        assert ax.get_ylabel() == column.capitalize()
        for line, (agent, label) in zip(
            ax.lines, {7: "Learner", 9: "Envious"}.items(), strict=True
        ):
            expected = table[(table["replicate"] == 0) & (table["agent"] == agent)]
            assert_allclose(line.get_xydata(), expected[["step", column]])
            assert same_color(line.get_color(), handles[label].get_color())
    assert_legible(chart)


def test_workflow_draws_the_tables_of_a_scheduled_network(study):
    schedule = [{"step": 10, "free_rider_share": 0.1}]
    scenario = {"network": "erdos_renyi", "schedule": schedule, "tracked_agent_count": 3}
    study.write_config(
        grid={"habituation": 0.5}, scenarios={"all": scenario}, figures={"formats": "pdf"}
    )
    names = ("network", "events", "agent_histories")
    study.run_snakemake(*(f"results/scenarios/all/{name}.pdf" for name in names), cores=1)

    def read_table(name):
        return study.read_table(f"scenarios/all/{name}")

    events = read_table("events.data.csv").set_index("series")
    assert events.loc["Event", "step"] == 10
    histories = read_table("histories.parquet").query("replicate == 0")
    for actual, expected, column in (
        (
            read_table("network.data.csv"),
            read_table("snapshot_nodes.parquet").sort_values("agent"),
            "donation",
        ),
        (read_table("degree.data.csv"), read_table("degrees.csv"), "mean_donation"),
        (events.loc["With events"], read_table("trajectories.parquet"), "mean_donation"),
        (
            events.loc["Without events"],
            read_table("unscheduled_trajectories.parquet"),
            "mean_donation",
        ),
        (
            read_table("agent_histories.data.csv"),
            histories.sort_values(["agent", "step"]),
            "donation",
        ),
    ):
        assert_allclose(actual[column], expected[column], atol=1e-6)


def test_cells_with_one_degree_or_one_colour_get_no_panel():
    sweep = create_grid_sweep(network=["lattice"], noise=[0.0, 0.1])
    degrees = pd.DataFrame({"cell": [0, 1, 1], "degree": [4, 3, 4], "mean_donation": 0.3})
    degrees = degrees.assign(mean_donation_low=0.2, mean_donation_high=0.4)
    nodes = pd.DataFrame({"cell": np.repeat([0, 1], 4), "agent": np.tile(range(4), 2)})
    nodes = nodes.assign(degree=4, type="learner", donation=[0.3] * 7 + [0.4])

    def build_charts(cells):
        source = create_source(sweep, {"degrees.csv": degrees[degrees["cell"].isin(cells)]})
        yield build_styled(build_degree_chart, sweep, source)
        yield build_snapshot(sweep, nodes[nodes["cell"].isin(cells)], nodes[["cell"]][:0])

    for chart in build_charts([0, 1]):
        assert set(chart.data["cell"]) == {1}
        assert "Showing 1 of 2 cells" in chart.caption
    for chart in build_charts([0]):
        assert chart.data.empty
        assert "the same" in chart.caption
        assert_legible(chart)
