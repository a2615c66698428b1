# Functions that the rules share.

import re
from pathlib import Path


def get_paths(files):
    """A rule's named input or output, as a mapping from names to paths or lists of paths."""
    return {
        name: Path(value) if isinstance(value, str) else [Path(path) for path in value]
        for name, value in files.items()
    }


def match_scenarios(names):
    """A wildcard constraint that matches only `names`."""
    return "|".join(map(re.escape, names)) or "(?!)"


def list_figure_files(stem, category):
    """All files of one figure. `snakemake --report` shows the first format."""
    image, *others = FIGURE_SETTINGS.get_files(stem).paths
    return [report(image, category=category), *others]


def list_scenario_figure_files(name):
    return list_figure_files(f"results/scenarios/{{scenario}}/{name}", "Scenario {scenario}")


def track_scenario_figure(step, *settings):
    return pipeline.track_changes(
        step, "figures", pipeline.get_scenario, pipeline.get_plot_spec, FIGURE_SETTINGS, *settings
    )


def draw_figures(builders, wildcards, inputs, outputs):
    """`builders` and `outputs` map each figure's name to its function and to its files."""
    spec, paths = pipeline.get_plot_spec(wildcards), [Path(path) for path in inputs]
    draw_on_worker(draw_scenario_figures, builders, spec, FIGURE_SETTINGS, paths, outputs)


def list_scenario_results(name, scenario):
    """The report shows a scenario's figures in this order."""
    producers = [rules.aggregate_scenario, rules.draw_histograms, rules.draw_measures]
    if scenario.plot_spec.sensitivity:
        producers += [rules.analyze_sensitivity, rules.draw_sensitivity]
    if scenario.has_network:
        producers += [rules.aggregate_networks, rules.draw_networks]
    if scenario.has_schedule:
        producers += [rules.aggregate_events, rules.draw_events]
    if scenario.has_tracked_agents:
        producers += [rules.aggregate_histories, rules.draw_agent_histories]
    measures = [*(NETWORK_MEASURES if scenario.has_network else []), *USER_MEASURES]
    paths = expand([path for each in producers for path in each.output], scenario=name)
    return paths + expand(rules.draw_measure.output, scenario=name, measure=measures)
