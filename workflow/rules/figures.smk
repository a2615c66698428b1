# The figures that every scenario has, and those that compare scenarios or datasets.

from functools import partial

from altruism.execution.drawing_workers import draw_on_worker
from altruism.measures import MEASURES

lazy from altruism.figures.distances import build_distance_chart
lazy from altruism.figures.histograms import build_complete_histogram_chart, build_histogram_chart
lazy from altruism.figures.measure_charts import build_measure_chart
lazy from altruism.figures.pooled import draw_pooled
lazy from altruism.figures.trajectory_charts import build_trajectory_chart

# Every scenario has a figure of each shared measure. `draw_measure` draws any other on request.
SHARED_MEASURES = [
    m.column for m in MEASURES if m.is_primary and not (m.applies or m.is_informative)
]
OTHER_MEASURES = [m.column for m in MEASURES if m.column not in SHARED_MEASURES]
OTHER_MEASURES += pipeline.study.settings.measures


rule draw_histograms:
    """Draw the paper's Figure 2, the same for all cells, and the trajectories."""
    input:
        summary=rules.aggregate_scenario.output.summary,
        histograms=rules.aggregate_scenario.output.histograms,
        trajectories=rules.aggregate_scenario.output.trajectories,
        fingerprints=track_scenario_figure("draw_histograms", pipeline.study.panels),
    output:
        histograms=list_scenario_figure_files("histograms"),
        histograms_all=list_scenario_figure_files("histograms_all"),
        trajectories=list_scenario_figure_files("trajectories"),
    log:
        "results/logs/draw_histograms/{scenario}.log",
    localrule: True
    run:
        with pipeline.run_step(input, log):
            panels = pipeline.study.panels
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
        **{name: list_scenario_figure_files(name) for name in SHARED_MEASURES},
    log:
        "results/logs/draw_measures/{scenario}.log",
    localrule: True
    run:
        with pipeline.run_step(input, log):
            builders = {
                name: partial(build_measure_chart, column=name) for name in output.keys()
            }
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
        measure=match_names(OTHER_MEASURES),
    localrule: True
    run:
        with pipeline.run_step(input, log):
            builders = {"measure": partial(build_measure_chart, column=wildcards.measure)}
            draw_figures(builders, wildcards, input, get_paths(output))


add_scenario_results(SCENARIOS, rules.draw_histograms, rules.draw_measures)
for measure_name in OTHER_MEASURES:
    add_scenario_results(
        select_scenarios(lambda scenario: measure_name in list_primary_measures(scenario)),
        rules.draw_measure,
        measure=measure_name,
    )


rule draw_comparison:
    """Draw a scenario's distances from a dataset, and its best cell."""
    input:
        summary=rules.aggregate_scenario.output.summary,
        distances=rules.compare_with_dataset.output.distances,
        histogram=rules.compare_with_dataset.output.histogram,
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
            LABEL,
            FIGURE_SETTINGS,
        ),
    output:
        pooled=list_figure_files("results/pooled", "Headlines"),
    log:
        "results/logs/draw_pooled.log",
    localrule: True
    run:
        with pipeline.run_step(input, log):
            paths = get_paths(output)["pooled"]
            draw_on_worker(draw_pooled, LABEL, FIGURE_SETTINGS, get_paths(input), paths)
