"""A scenario, expanded into its cells."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from altruism.config.designs import Axis, ParameterSpace, Point, ScenarioDesign
from altruism.config.rule_parameters import get_own_fields
from altruism.config.settings import Settings
from altruism.config.validation import raise_config_error
from altruism.measures import Measure, get_measure, select_measures
from altruism.parameters import CORE_PARAMETER_NAMES, DEFAULTS, Parameters, ParameterValue
from altruism.simulation.rules import Rule
from altruism.store.cells import Cell, Partition, list_count_columns
from altruism.study.cell_builder import CellBuilder, check_unread_inputs
from altruism.study.user_measures import UserMeasure


@dataclass(frozen=True)
class Scenario:
    """Its `repr` covers all that determines its tables, and is what their fingerprint digests."""

    name: str
    design: ScenarioDesign
    cells: list[Cell]
    replicates: int
    bins: int
    user_measures: tuple[UserMeasure, ...] = ()
    specified_names: tuple[str, ...] = ()  # the non-core parameters that the config sets or varies

    @property
    def partitions(self) -> list[Partition]:
        return [Partition(cell, range(self.replicates)) for cell in self.cells]

    @cached_property
    def unscheduled_partitions(self) -> dict[int, Partition]:
        """The paired runs without the schedule, by the index of the cell that has one."""
        return {
            index: Partition(cell.remove_schedule(), range(self.replicates))
            for index, cell in enumerate(self.cells)
            if cell.parameters.schedule
        }

    @property
    def required_partitions(self) -> list[Partition]:
        """All that the store must hold for this scenario's tables."""
        if not self.has_schedule:
            return self.partitions
        return list(dict.fromkeys([*self.partitions, *self.unscheduled_partitions.values()]))

    @cached_property
    def measures(self) -> list[Measure]:
        """The built-in measures that apply, and then the user's."""
        built_in = select_measures(cell.parameters for cell in self.cells)
        return built_in + [get_measure(measure.name) for measure in self.user_measures]

    @cached_property
    def primary_measures(self) -> list[Measure]:
        """The measures that get a figure."""
        return [
            measure
            for measure in self.measures
            if measure.is_primary
            and (
                not measure.is_informative
                or any(measure.is_informative(c.model) for c in self.cells)
            )
        ]

    @cached_property
    def has_network(self) -> bool:
        return any(cell.parameters.network != "well_mixed" for cell in self.cells)

    @cached_property
    def has_schedule(self) -> bool:
        return any(cell.parameters.schedule for cell in self.cells)

    @cached_property
    def has_tracked_agents(self) -> bool:
        return any(cell.parameters.tracked_agent_count for cell in self.cells)

    @cached_property
    def rules(self) -> list[Rule]:
        """The distinct rules of the cells."""
        return list({id(cell.inputs.rule): cell.inputs.rule for cell in self.cells}.values())

    def list_cell_columns(self) -> list[dict[str, ParameterValue]]:
        """The first columns of each cell's rows, with the same names and types for all cells.

        A parameter of another cell's rule file is NaN or empty text.
        """
        names = set(self.specified_names).union(*(cell.stored_values for cell in self.cells))
        # Each column's value in a cell that lacks it.
        template: dict[str, ParameterValue] = {k: DEFAULTS[k] for k in DEFAULTS if k in names}
        own_types = _find_own_column_types(self.rules)
        template |= {name: "" if cls is str else math.nan for name, cls in own_types.items()}
        for rule in self.rules:
            template |= dict.fromkeys(list_count_columns(rule.agent_types), 0)
        rows = [template | cell.columns for cell in self.cells]
        for name, column_type in own_types.items():
            for row in rows:
                row[name] = column_type(row[name])
        return rows


def _find_own_column_types(rules: Sequence[Rule]) -> dict[str, Callable[..., ParameterValue]]:
    """The type of the column of each parameter that one of `rules` adds."""
    types_by_name: dict[str, list[type]] = {}
    for rule in rules:
        defaults = rule.parameter_class()
        for name in get_own_fields(rule.parameter_class):
            types_by_name.setdefault(name, []).append(type(getattr(defaults, name)))
    column_types: dict[str, Callable[..., ParameterValue]] = {}
    for name, types in types_by_name.items():
        is_uniform = len(types) == len(rules) and len(set(types)) == 1
        column_types[name] = str if str in types else types[0] if is_uniform else float
    return column_types


def resolve_parameter_space(name: str, settings: Settings, builder: CellBuilder) -> ParameterSpace:
    """What the scenario `name` varies, in terms of the rule files that it uses."""
    scenario_settings = settings.scenarios[name]
    space = ParameterSpace.from_settings(scenario_settings, settings)
    fixed = settings.model.get_specified_values() | scenario_settings.get_specified_values()
    return space._replace(varied=builder.resolve_axes(space.varied, fixed))


def build_scenario(
    name: str, space: ParameterSpace, settings: Settings, builder: CellBuilder
) -> Scenario:
    """Precedence: the scenario's values, then its design, then `model`."""
    key, scenario_settings = f"scenarios.{name}", settings.scenarios[name]
    shared = settings.model.get_specified_values()
    fixed = scenario_settings.get_specified_values()
    specified_names = tuple(shared | space.varied | fixed)
    if errors := list(check_unread_inputs(space.varied | fixed, specified_names)):
        raise_config_error(f"{key}.{error}" for error in errors)

    points = space.list_points(settings.seed)
    all_cells = builder.build_cells(key, (shared | point | fixed for point in points))
    cells: list[Cell] = []
    index_by_parameters: dict[Parameters, int] = {}
    cell_of_point = []
    for cell in all_cells:
        cell_of_point.append(index_by_parameters.setdefault(cell.parameters, len(cells)))
        if cell_of_point[-1] == len(cells):
            cells.append(cell)
    design = ScenarioDesign(
        name,
        space.sampling.method if space.sampling else "grid",
        tuple(_normalize_axis(axis, points, all_cells) for axis in space.list_axes()),
        space.sampling.points if space.sampling else None,
        tuple(cell_of_point),
    )
    replicates = scenario_settings.replicates or settings.replicates
    extra_names = tuple(
        sorted(set(specified_names).difference(CORE_PARAMETER_NAMES, ["edge_list_settings"]))
    )
    return Scenario(name, design, cells, replicates, settings.bins, specified_names=extra_names)


def _normalize_axis(axis: Axis, points: Sequence[Point], cells: Sequence[Cell]) -> Axis:
    """Give an axis of schedules the canonical text that the cells' columns have."""
    if axis.name != "schedule":
        return axis
    canonical = {p["schedule"]: c.parameters.schedule for p, c in zip(points, cells, strict=True)}
    return axis._replace(values=tuple(canonical[value] for value in axis.values))
