# Functions that the rules share.

import re
from pathlib import Path

from altruism.config.validation import raise_config_error

lazy from altruism.figures.sweep_charts import draw_scenario_figures

LABEL = pipeline.study.settings.label
SCENARIO_RESULTS = {name: [] for name in SCENARIOS}  # filled by `add_scenario_results`


def get_paths(files):
    """A rule's named input or output, as a mapping from names to paths or lists of paths."""
    return {
        name: Path(value) if isinstance(value, str) else [Path(path) for path in value]
        for name, value in files.items()
    }


def match_names(names):
    """A wildcard constraint that matches only `names`."""
    return "|".join(map(re.escape, names)) or "(?!)"


def list_figure_files(stem, category):
    """All files of one figure. `snakemake --report` shows the first format."""
    image, *others = FIGURE_SETTINGS.get_files(stem).paths
    return [report(image, category=category), *others]


def list_scenario_figure_files(name):
    if name in pipeline.study.settings.measures:
        problem = f"measures.{name}: the name is reserved for a built-in figure. Choose another."
        raise_config_error([problem])
    return list_figure_files(f"results/scenarios/{{scenario}}/{name}", "Scenario {scenario}")


def track_scenario_figure(step, *settings):
    return pipeline.track_changes(
        step, "figures", pipeline.get_scenario, LABEL, FIGURE_SETTINGS, *settings
    )


def draw_figures(builders, wildcards, inputs, outputs):
    """`builders` and `outputs` map each figure's name to its function and to its files."""
    design, paths = pipeline.get_scenario(wildcards).design, [Path(path) for path in inputs]
    draw_on_worker(draw_scenario_figures, builders, design, LABEL, FIGURE_SETTINGS, paths, outputs)


def list_primary_measures(scenario):
    return [measure.column for measure in scenario.primary_measures]


def select_scenarios(applies):
    return [name for name, scenario in pipeline.study.scenarios.items() if applies(scenario)]


def add_scenario_results(scenarios, *producers, **wildcards):
    """Make the outputs of the rules `producers` results of `scenarios`.

    The default target builds them, the report shows the figures in this order, and the archive
    has all files.
    """
    patterns = [path for producer in producers for path in producer.output]
    for name in scenarios:
        SCENARIO_RESULTS[name] += expand(patterns, scenario=name, **wildcards)
