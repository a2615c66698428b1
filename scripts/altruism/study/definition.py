"""A study: the config, validated as a whole and expanded into cells."""

import math
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from altruism.config.datasets import BUILT_IN_DATASETS
from altruism.config.designs import ParameterSpace, list_axis_values
from altruism.config.rule_parameters import validate_rule_parameters
from altruism.config.settings import Settings
from altruism.config.sources import Config, read_config
from altruism.config.validation import (
    ConfigError,
    check_limits,
    raise_config_error,
    validate_settings,
)
from altruism.errors import AltruismError
from altruism.parameters import ParameterValue
from altruism.store.cells import format_value
from altruism.study.cell_builder import CellBuilder
from altruism.study.fits import Fit, build_fit
from altruism.study.input_files import Dataset, InputFiles, locate_dataset
from altruism.study.scenarios import Scenario, build_scenario, resolve_parameter_space
from altruism.study.user_measures import check_measure_names, load_measures

type PanelSelection = int | dict[str, tuple[ParameterValue, ...]]  # a count, or values by axis

_TYPICAL_BUDGET = 1000  # The limits count a fit without a `budget` as this many cells.


@dataclass(frozen=True)
class Study:
    settings: Settings = field(repr=False)
    scenarios: dict[str, Scenario]
    datasets: dict[str, Dataset]
    fits: dict[str, Fit]
    panels: PanelSelection = 1
    merged_config: Config = field(default_factory=dict)
    config_paths: tuple[Path, ...] = field(default=(), repr=False)
    search_path: tuple[Path, ...] = field(default=(), repr=False)  # for the config's file names

    def get_scenario(self, name: str) -> Scenario:
        return _get_configured_entry("scenario", name, self.scenarios)

    def get_dataset(self, name: str) -> Dataset:
        return _get_configured_entry("dataset", name, self.datasets)

    def get_fit(self, name: str) -> Fit:
        return _get_configured_entry("fit", name, self.fits)

    def describe_edge_lists(self) -> list[str]:
        """A line for each network file of each scenario and fit."""
        inputs = [(name, cell.inputs) for name, s in self.scenarios.items() for cell in s.cells]
        inputs += [(f"fit {name}", used) for name, fit in self.fits.items() for used in fit.inputs]
        lines = (f"{name}: {used.edge_list.description}" for name, used in inputs if used.edge_list)
        return list(dict.fromkeys(lines))

    def list_other_outputs(self, results: Path) -> list[Path]:
        """The directories in `results` of scenarios, datasets and fits that this study lacks."""
        configured: dict[str, Container[str]] = {
            "scenarios": self.scenarios,
            "datasets": self.datasets,
            "fits": self.fits,
            "comparisons": self.scenarios,
            **{f"comparisons/{name}": self.datasets for name in self.scenarios},
        }
        return [
            path
            for directory, names in configured.items()
            for path in sorted((results / directory).glob("*/"))
            if path.name not in names
        ]


def _get_configured_entry[T](kind: str, name: str, configured: Mapping[str, T]) -> T:
    if name not in configured:
        names = ", ".join(configured) or "none"
        raise AltruismError(f"Unknown {kind} {name!r}. Configured {kind}s: {names}.")
    return configured[name]


def read_study(
    files: Sequence[Path], overrides: Mapping[str, object], directories: Iterable[Path] = ()
) -> Study:
    """Read the config `files`. Data files are sought in `directories`, and beside `files`."""
    config, errors = read_config(files, overrides)
    return build_study(config, directories, files, errors)


def build_study(
    config: Config, directories: Iterable[Path], files: Sequence[Path], errors: list[str]
) -> Study:
    """Validate and expand `config`, which was merged from `files` with `errors`."""
    search_path = [*directories, *(file.parent for file in files)]
    input_files = InputFiles(search_path)
    settings = _validate_config(config, input_files, [*errors, *_check_names(config)])
    errors = []
    datasets = {name: Dataset(name) for name in BUILT_IN_DATASETS} | _build_entries(
        settings.datasets,
        lambda name: locate_dataset(name, settings.datasets[name], search_path),
        errors,
    )
    # A dataset whose file is missing has its own error, which its fits need not repeat.
    declared = {
        name: Dataset(name, dataset) for name, dataset in settings.datasets.items()
    } | datasets
    builder = CellBuilder(settings.seed, input_files, declared)
    spaces = {name: resolve_parameter_space(name, settings, builder) for name in settings.scenarios}
    if size_errors := list(_check_design_sizes(settings, spaces)):
        raise_config_error([*errors, *size_errors])

    scenarios = _build_entries(
        spaces, lambda name: build_scenario(name, spaces[name], settings, builder), errors
    )
    all_cells = (cell for scenario in scenarios.values() for cell in scenario.cells)
    errors += check_measure_names(settings.measures, all_cells)
    measures = load_measures(settings.measures, search_path, errors)
    scenarios = {
        name: replace(scenario, user_measures=measures) for name, scenario in scenarios.items()
    }
    fits = _build_entries(
        settings.fits, lambda name: build_fit(name, settings, declared, builder), errors
    )
    panels = _resolve_panels(settings, builder)
    errors += _check_panels(panels, scenarios.values())
    errors += _check_cell_sizes(scenarios.values(), fits.values())
    if errors:
        raise_config_error(errors)
    return Study(
        settings, scenarios, datasets, fits, panels, config, tuple(files), tuple(search_path)
    )


def _validate_config(config: Config, input_files: InputFiles, errors: list[str]) -> Settings:
    """Load the rule files first, since they decide which keys the config may have."""
    file_errors: list[str] = []
    input_files.add_config(config, file_errors)
    if file_errors:
        raise_config_error([*errors, *file_errors])
    config = validate_rule_parameters(
        config, lambda value: input_files.get_rule(value).parameter_class, errors
    )
    return validate_settings(Settings, config, errors, input_files.rule_parameters)


def _build_entries[T](
    names: Iterable[str], build: Callable[[str], T], errors: list[str]
) -> dict[str, T]:
    """Call `build` for each name. Failures go to `errors`, so that all are reported at once."""
    built = {}
    for name in names:
        try:
            built[name] = build(name)
        except ConfigError as error:
            errors += error.problems
        except AltruismError as error:
            errors.append(str(error))
    return built


def _check_names(config: Config) -> Iterator[str]:
    for section, reserved in (("scenarios", ()), ("datasets", BUILT_IN_DATASETS), ("fits", ())):
        seen = {name: f"the built-in `{name}`" for name in reserved}
        for name in config[section] if isinstance(config.get(section), Mapping) else ():
            if other := seen.get(str(name).casefold()):
                yield (
                    f"{section}.{name}: would share a directory with {other}. Names must differ "
                    "in more than letter case."
                )
            seen[str(name).casefold()] = f"`{name}`"


def _check_design_sizes(settings: Settings, spaces: Mapping[str, ParameterSpace]) -> Iterator[str]:
    """The limits that can be checked before the designs are expanded."""
    sizes = [
        (space.size, settings.scenarios[name].replicates or settings.replicates)
        for name, space in spaces.items()
    ] + [(fit.budget or _TYPICAL_BUDGET, fit.replicates) for fit in settings.fits.values()]
    yield from check_limits(
        "The study",
        scenarios=len(spaces),
        cells=sum(cell_count for cell_count, _ in sizes),
        runs=sum(cell_count * replicates for cell_count, replicates in sizes),
        files=sum(
            cell_count * math.ceil(replicates / settings.replicates_per_job)
            for cell_count, replicates in sizes
        ),
    )
    if not (spaces or settings.fits or settings.datasets):
        yield "scenarios: is empty, but the study needs a scenario, a dataset or a fit."


def _check_cell_sizes(scenarios: Iterable[Scenario], fits: Iterable[Fit]) -> Iterator[str]:
    """The limits that depend on each cell's parameters."""
    runs = [(cell, scenario.replicates) for scenario in scenarios for cell in scenario.cells]
    for fit in fits:
        largest_cell = fit.build_largest_cell()
        run_count = (fit.settings.budget or _TYPICAL_BUDGET) * fit.settings.replicates
        run_count += fit.settings.fresh_replicates
        runs.append((largest_cell, run_count))
    return check_limits(
        "The study",
        stored_states=sum(count * cell.parameters.agents for cell, count in runs),
        histories=sum(count * cell.history_length for cell, count in runs),
        edges=sum(count * cell.edge_count for cell, count in runs),
    )


def _resolve_panels(settings: Settings, builder: CellBuilder) -> PanelSelection:
    if isinstance(settings.panels, int):
        return settings.panels
    specified = builder.label_files(settings.panels.get_specified_values())
    return {name: list_axis_values(values) for name, values in specified.items()}


def _check_panels(panels: PanelSelection, scenarios: Collection[Scenario]) -> Iterator[str]:
    if not scenarios or isinstance(panels, int):
        return
    axes = [axis for scenario in scenarios for axis in scenario.design.axes]
    for name, values in panels.items():
        swept = {value for axis in axes if axis.name == name for value in axis.values}
        if absent := [format_value(value) for value in values if value not in swept]:
            yield f"panels.{name}: no grid sweeps {', '.join(absent)}. Choose values of a grid."
