"""The function behind each rule that draws: it reads tables, and saves charts.

`inputs` and `outputs` map the names in the rule to paths. An output is one figure's list of paths.
"""

import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from altruism.config.figures import FigureSettings
from altruism.errors import AltruismError
from altruism.figures.cell_panels import select_cells
from altruism.figures.chart import Chart
from altruism.figures.distances import Comparison, build_distance_chart
from altruism.figures.events import build_event_chart
from altruism.figures.facets import Facet, arrange_facets, arrange_panels, list_row_indices
from altruism.figures.histograms import build_histogram_chart
from altruism.figures.histories import build_history_chart, select_history_cells
from altruism.figures.measures import build_measure_chart
from altruism.figures.networks import build_degree_chart, build_snapshot_chart
from altruism.figures.output import save_chart
from altruism.figures.pooled import build_pooled_chart, list_pooled_distributions
from altruism.figures.sensitivity import build_sensitivity_chart
from altruism.figures.trajectories import build_trajectory_chart
from altruism.store.tables import read_csv, read_frequencies, read_parquet
from altruism.study.scenarios import ScenarioPlotSpec
from altruism.tables.sweep import Sweep, read_sweep

Inputs = Mapping[str, Path]
Outputs = Mapping[str, Sequence[Path]]

# The limits of `histograms_all`.
_MAX_VALUES_PER_AXIS = 21
_MAX_GRID_CELLS = 625
_MAX_SAMPLED_CELLS = 64


def _read_summary(spec: ScenarioPlotSpec, inputs: Inputs) -> Sweep:
    return read_sweep(spec.name, inputs["summary"], axes=spec.axes)


def _read_cells(path: Path, cells: Iterable[int]) -> pd.DataFrame:
    """Only the rows of `cells`, since a sweep can have 200,000 cells."""
    return read_parquet(path, filters=[("cell", "in", list(cells))])


def _read_shown_rows(path: Path, sweep: Sweep, facets: Sequence[Facet]) -> pd.DataFrame:
    return _read_cells(path, sweep.summary["cell"].iloc[list_row_indices(facets)])


def draw_histograms(
    spec: ScenarioPlotSpec, settings: FigureSettings, inputs: Inputs, outputs: Outputs
) -> None:
    def save_grid(
        name: str, build: Callable[[Sweep, list[Facet]], Chart], facets: list[Facet]
    ) -> None:
        save_chart(lambda: build(sweep, facets), outputs[name], settings, spec.label)

    sweep = _read_summary(spec, inputs)
    selected = arrange_panels(sweep, spec.panels)
    max_cells = _MAX_SAMPLED_CELLS if sweep.is_sampled else _MAX_GRID_CELLS
    complete = arrange_facets(sweep, _MAX_VALUES_PER_AXIS, max_cells)
    sweep = replace(
        sweep,
        histograms=_read_shown_rows(inputs["histograms"], sweep, [*selected, *complete]),
        trajectories=_read_shown_rows(inputs["trajectories"], sweep, selected),
    )
    save_grid("histograms", build_histogram_chart, selected)
    save_grid("trajectories", build_trajectory_chart, selected)
    if len(list_row_indices(selected)) < len(sweep.summary):
        save_grid("histograms_all", build_histogram_chart, complete)
    else:
        for paths in zip(outputs["histograms"], outputs["histograms_all"], strict=True):
            shutil.copyfile(*paths)


def draw_measures(
    spec: ScenarioPlotSpec, settings: FigureSettings, inputs: Inputs, outputs: Outputs
) -> None:
    """Each key of `outputs` is a column of the summary."""
    sweep = _read_summary(spec, inputs)
    for column, paths in outputs.items():
        if column not in sweep.summary:
            raise AltruismError(f"Scenario {spec.name} has no measure {column} in summary.csv.")
        save_chart(partial(build_measure_chart, sweep, column), paths, settings, spec.label)


def draw_sensitivity(
    spec: ScenarioPlotSpec, settings: FigureSettings, inputs: Inputs, outputs: Outputs
) -> None:
    build = partial(
        build_sensitivity_chart, _read_summary(spec, inputs), read_csv(inputs["indices"])
    )
    save_chart(build, outputs["sensitivity"], settings, spec.label)


def draw_comparison(
    spec: ScenarioPlotSpec, settings: FigureSettings, inputs: Inputs, outputs: Outputs
) -> None:
    distances = read_csv(inputs["distances"])
    treatments = read_csv(inputs["dataset_histogram"]).groupby("treatment", sort=False)
    comparison = Comparison(
        dataset=distances["dataset"].iloc[0],
        distances=distances,
        data_frequencies={name: rows["frequency"].to_numpy() for name, rows in treatments},
        model_frequencies=read_frequencies(inputs["paper_bins"]),
    )
    build = partial(build_distance_chart, _read_summary(spec, inputs), comparison)
    save_chart(build, outputs["distances"], settings, spec.label)


def draw_pooled(
    label: str, settings: FigureSettings, inputs: Mapping[str, Sequence[Path]], outputs: Outputs
) -> None:
    """Each input has a path for every scenario."""
    paths = zip(inputs["summaries"], inputs["headlines"], inputs["pooled"], strict=True)
    distributions = [
        distribution
        for scenario_paths in paths
        for distribution in list_pooled_distributions(*map(read_csv, scenario_paths))
    ]
    save_chart(partial(build_pooled_chart, distributions), outputs["pooled"], settings, label)


def draw_networks(
    spec: ScenarioPlotSpec, settings: FigureSettings, inputs: Inputs, outputs: Outputs
) -> None:
    sweep = _read_summary(spec, inputs)
    nodes, edges = read_parquet(inputs["nodes"]), read_parquet(inputs["edges"])
    for name, build in (
        ("network", partial(build_snapshot_chart, sweep, nodes, edges)),
        ("degree", partial(build_degree_chart, sweep, read_csv(inputs["degrees"]))),
    ):
        save_chart(build, outputs[name], settings, spec.label)


def draw_events(
    spec: ScenarioPlotSpec, settings: FigureSettings, inputs: Inputs, outputs: Outputs
) -> None:
    sweep, events = _read_summary(spec, inputs), read_csv(inputs["events"])
    cells = select_cells(sweep, events["cell"])
    sweep = replace(sweep, trajectories=_read_cells(inputs["trajectories"], cells))
    build = partial(build_event_chart, sweep, events, _read_cells(inputs["unscheduled"], cells))
    save_chart(build, outputs["events"], settings, spec.label)


def draw_agent_histories(
    spec: ScenarioPlotSpec, settings: FigureSettings, inputs: Inputs, outputs: Outputs
) -> None:
    sweep = _read_summary(spec, inputs)
    filters = [("cell", "in", list(select_history_cells(sweep))), ("replicate", "==", 0)]
    build = partial(build_history_chart, sweep, read_parquet(inputs["histories"], filters=filters))
    save_chart(build, outputs["agent_histories"], settings, spec.label)
