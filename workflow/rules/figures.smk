# From tables to figures.

import re
from functools import partial

from altruism.execution.drawing_workers import draw_on_worker

lazy from altruism.figures.distances import build_distance_chart
lazy from altruism.figures.histograms import build_complete_histogram_chart, build_histogram_chart
lazy from altruism.figures.measure_charts import build_measure_chart
lazy from altruism.figures.network_charts import build_degree_chart, build_snapshot_chart
lazy from altruism.figures.pooled import draw_pooled
lazy from altruism.figures.run_charts import build_event_chart, build_history_chart
lazy from altruism.figures.sobol_chart import build_sensitivity_chart
lazy from altruism.figures.sweep_charts import draw_scenario_figures
lazy from altruism.figures.trajectory_charts import build_trajectory_chart

FIGURE_SETTINGS = pipeline.study.settings.figures
# The columns of summary.csv that `draw_measure` can draw.
USER_MEASURES = list(pipeline.study.settings.measures)
NETWORK_MEASURES = ["edge_correlation", "idle_share"]
OPTIONAL_MEASURES = ["mean_aspiration", "collapsed_share", *NETWORK_MEASURES, *USER_MEASURES]


rule draw_histograms:
    """Draw the paper's Figure 2, the same for all cells, and the trajectories."""
    input:
        summary=rules.aggregate_scenario.output.summary,
        histograms=rules.aggregate_scenario.output.histograms,
        trajectories=rules.aggregate_scenario.output.trajectories,
        fingerprints=track_scenario_figure("draw_histograms"),
    output:
        histograms=list_scenario_figure_files("histograms"),
        histograms_all=list_scenario_figure_files("histograms_all"),
        trajectories=list_scenario_figure_files("trajectories"),
    log:
        "results/logs/draw_histograms/{scenario}.log",
    localrule: True
    run:
        with pipeline.run_step(input, log):
            panels = pipeline.get_plot_spec(wildcards).panels
            builders = {
                "histograms": partial(build_histogram_chart, panels=panels),
                "histograms_all": partial(build_complete_histogram_chart, panels=panels),
                "trajectories": partial(build_trajectory_chart, panels=panels),
            }
            draw_figures(builders, wildcards, input, get_paths(output))


rule draw_measures:
    """Draw the mean donation and both Gini measures over the scenario's axes."""
    input:
        summary=rules.aggregate_scenario.output.summary,
        fingerprints=track_scenario_figure("draw_measures"),
    output:
        mean_donation=list_scenario_figure_files("mean_donation"),
        gini_bins=list_scenario_figure_files("gini_bins"),
        gini_donations=list_scenario_figure_files("gini_donations"),
    log:
        "results/logs/draw_measures/{scenario}.log",
    localrule: True
    run:
        with pipeline.run_step(input, log):
            builders = {name: partial(build_measure_chart, column=name) for name in output.keys()}
            draw_figures(builders, wildcards, input, get_paths(output))


rule draw_measure:
    """Draw another column of summary.csv over the scenario's axes."""
    input:
        summary=rules.aggregate_scenario.output.summary,
        fingerprints=track_scenario_figure("draw_measure"),
    output:
        measure=list_scenario_figure_files("{measure}"),
    log:
        "results/logs/draw_measure/{scenario}/{measure}.log",
    wildcard_constraints:
        measure="|".join(map(re.escape, OPTIONAL_MEASURES)),
    localrule: True
    run:
        with pipeline.run_step(input, log):
            builders = {"measure": partial(build_measure_chart, column=wildcards.measure)}
            draw_figures(builders, wildcards, input, get_paths(output))


rule draw_sensitivity:
    """Draw the Sobol indices."""
    input:
        summary=rules.aggregate_scenario.output.summary,
        indices=rules.analyze_sensitivity.output.indices,
        fingerprints=track_scenario_figure("draw_sensitivity"),
    output:
        sensitivity=list_scenario_figure_files("sensitivity"),
    log:
        "results/logs/draw_sensitivity/{scenario}.log",
    localrule: True
    run:
        with pipeline.run_step(input, log):
            builders = {"sensitivity": build_sensitivity_chart}
            draw_figures(builders, wildcards, input, get_paths(output))


rule draw_networks:
    """Draw one replicate's network, and donations by degree."""
    input:
        summary=rules.aggregate_scenario.output.summary,
        nodes=rules.aggregate_networks.output.snapshot_nodes,
        edges=rules.aggregate_networks.output.snapshot_edges,
        degrees=rules.aggregate_networks.output.degrees,
        fingerprints=track_scenario_figure("draw_networks"),
    output:
        network=list_scenario_figure_files("network"),
        degree=list_scenario_figure_files("degree"),
    log:
        "results/logs/draw_networks/{scenario}.log",
    localrule: True
    run:
        with pipeline.run_step(input, log):
            builders = {"network": build_snapshot_chart, "degree": build_degree_chart}
            draw_figures(builders, wildcards, input, get_paths(output))


rule draw_events:
    """Draw the runs with their events beside the runs without them."""
    input:
        summary=rules.aggregate_scenario.output.summary,
        trajectories=rules.aggregate_scenario.output.trajectories,
        events=rules.aggregate_events.output.events,
        unscheduled=rules.aggregate_events.output.trajectories,
        fingerprints=track_scenario_figure("draw_events"),
    output:
        events=list_scenario_figure_files("events"),
    log:
        "results/logs/draw_events/{scenario}.log",
    localrule: True
    run:
        with pipeline.run_step(input, log):
            builders = {"events": build_event_chart}
            draw_figures(builders, wildcards, input, get_paths(output))


rule draw_agent_histories:
    """Draw the histories of the tracked agents."""
    input:
        summary=rules.aggregate_scenario.output.summary,
        histories=rules.aggregate_histories.output.histories,
        fingerprints=track_scenario_figure("draw_agent_histories"),
    output:
        agent_histories=list_scenario_figure_files("agent_histories"),
    log:
        "results/logs/draw_agent_histories/{scenario}.log",
    localrule: True
    run:
        with pipeline.run_step(input, log):
            builders = {"agent_histories": build_history_chart}
            draw_figures(builders, wildcards, input, get_paths(output))


rule draw_comparison:
    """Draw a scenario's distances from a dataset, and its best cell."""
    input:
        summary=rules.aggregate_scenario.output.summary,
        paper_bins=rules.aggregate_scenario.output.paper_bins,
        distances=rules.compare_with_dataset.output.distances,
        dataset_histogram=rules.describe_dataset.output.histogram,
        fingerprints=track_scenario_figure("draw_comparison", pipeline.get_dataset),
    output:
        distances=list_figure_files(
            "results/comparisons/{scenario}/{dataset}/distances", "Scenario {scenario}"
        ),
    log:
        "results/logs/draw_comparison/{scenario}/{dataset}.log",
    localrule: True
    run:
        with pipeline.run_step(input, log):
            builders = {"distances": build_distance_chart}
            draw_figures(builders, wildcards, input, get_paths(output))


rule draw_pooled:
    """Draw the scenarios' pooled distributions side by side."""
    input:
        summaries=expand(rules.aggregate_scenario.output.summary, scenario=SCENARIOS),
        headlines=expand(rules.aggregate_scenario.output.headline, scenario=SCENARIOS),
        pooled=expand(rules.aggregate_scenario.output.pooled, scenario=SCENARIOS),
        fingerprints=pipeline.track_changes(
            "draw_pooled",
            "figures",
            pipeline.study.scenarios,
            pipeline.study.settings.label,
            FIGURE_SETTINGS,
        ),
    output:
        pooled=list_figure_files("results/pooled", "Headlines"),
    log:
        "results/logs/draw_pooled.log",
    localrule: True
    run:
        with pipeline.run_step(input, log):
            label = pipeline.study.settings.label
            paths = get_paths(output)["pooled"]
            draw_on_worker(draw_pooled, label, FIGURE_SETTINGS, get_paths(input), paths)
