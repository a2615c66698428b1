"""A fit's definition, and its validation against the rest of the study."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from altruism.config.columns import check_fit_columns
from altruism.config.designs import Point, Varied, get_point
from altruism.config.fits import FitSettings
from altruism.config.rule_parameters import get_own_fields
from altruism.config.settings import Settings
from altruism.config.validation import raise_config_error
from altruism.errors import AltruismError
from altruism.simulation.rules import Rule
from altruism.store.cells import Cell, Partition
from altruism.store.inputs import CellInputs
from altruism.study.cell_builder import CellBuilder, check_unread_inputs
from altruism.study.datasets import Dataset


@dataclass(frozen=True)
class Fit:
    name: str
    settings: FitSettings
    dataset: Dataset
    fixed: Point
    seed: int
    free: Varied
    inputs: list[CellInputs]  # so that `repr` changes with the content of a file
    builder: CellBuilder = field(repr=False, compare=False)

    @property
    def rules(self) -> list[Rule]:
        return list({id(each.rule): each.rule for each in self.inputs}.values())

    def build_cell(self, point: Point) -> Cell:
        return self.builder.build_cell(self.fixed | point)

    def build_largest_cell(self) -> Cell:
        """The cell at the upper end of every range, from which sizes and costs are estimated."""
        return self.build_cell(get_point(self.free, [1] * len(self.free)))


def build_fit(
    name: str, settings: Settings, datasets: Mapping[str, Dataset], builder: CellBuilder
) -> Fit:
    key, fit_settings = f"fits.{name}", settings.fits[name]
    if fit_settings.dataset not in datasets:
        raise AltruismError(
            f"{key}.dataset: found {fit_settings.dataset}. Allowed: {', '.join(datasets)}."
        )
    dataset = datasets[fit_settings.dataset]
    if fit_settings.treatment is not None and not (dataset.settings and dataset.settings.by):
        raise AltruismError(
            f"{key}.treatment: the dataset `{dataset.name}` has no `by` column, so it has no "
            "treatments. Remove `treatment`, or set `by`."
        )
    fixed = settings.model.get_specified_values() | fit_settings.get_specified_values()
    free = builder.label_files(fit_settings.free.get_specified_values())
    if errors := list(
        check_unread_inputs(free | fit_settings.get_specified_values(), fixed | free)
    ):
        raise_config_error(f"{key}.{error}" for error in errors)
    # The inner position finds a range that needs special values, such as an even mean_degree.
    positions = [*itertools.product((0, 1), repeat=len(free)), [0.37] * len(free)]
    builder.build_cells(key, (fixed | get_point(free, position) for position in positions))
    inputs = builder.list_inputs(free, fixed)
    check_fit_columns(
        key, (k for each in inputs for k in get_own_fields(each.rule.parameter_class))
    )
    return Fit(name, fit_settings, dataset, fixed, settings.seed, free, inputs, builder)


_MIN_ROUND_SIZE = 24
_MAX_ADAPTIVE_ROUNDS = 20


class SearchSchedule(NamedTuple):
    """The number of cells in each round of the sampler."""

    prior_size: int  # The first round, a Sobol sample of the prior.
    adaptive_round_count: int
    adaptive_round_size: int

    @classmethod
    def from_budget(cls, budget: int) -> Self:
        # The largest power of two within a quarter of the budget, for the balance of the sequence.
        prior_size = max(8, 2 ** (budget // 4).bit_length() // 2)
        remainder = budget - prior_size
        round_count = min(max(remainder // _MIN_ROUND_SIZE, 1), _MAX_ADAPTIVE_ROUNDS)
        return cls(prior_size, round_count, remainder // round_count)

    @property
    def round_sizes(self) -> list[int]:
        return [self.prior_size] + [self.adaptive_round_size] * self.adaptive_round_count

    def minimizes_distance(self, round_index: int) -> bool:
        """The last quarter of the adaptive rounds sample near the cells of least distance."""
        return round_index > self.adaptive_round_count - self.adaptive_round_count // 4


def list_largest_rounds(fit: Fit, treatment_count: int) -> list[list[Partition]]:
    """For each round, partitions that are as large as its own can be."""
    settings, cell = fit.settings, fit.build_largest_cell()
    sizes = SearchSchedule.from_budget(settings.budget).round_sizes
    validation = [Partition(cell, range(settings.fresh_replicates))] * 2 * treatment_count
    return [*([Partition(cell, range(settings.replicates))] * size for size in sizes), validation]
