"""A fit's definition, and its validation against the rest of the study."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from altruism.config.columns import check_fit_columns
from altruism.config.designs import Point, Varied, get_point
from altruism.config.fit_settings import MAX_DEFAULT_TRIALS, FitSettings
from altruism.config.ranges import Interval
from altruism.config.rule_parameters import get_own_fields
from altruism.config.settings import Settings
from altruism.config.validation import raise_config_error
from altruism.errors import AltruismError
from altruism.parameters import STOP_RULE_PARAMETERS
from altruism.simulation.rules import Rule
from altruism.store.cells import Cell
from altruism.store.inputs import CellInputs
from altruism.study.cell_builder import CellBuilder, check_unread_inputs
from altruism.study.input_files import Dataset

# Without a `budget`, the trials for each unfinished treatment in each posterior round.
_DEFAULT_ROUND_SIZES = (64, 64, 128, 256, 512, 1024, 2048, MAX_DEFAULT_TRIALS)
_MIN_ROUND_SIZE = 24
_CLOSEST_TRIAL_COUNT = 16  # for each treatment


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
        return list({id(inputs.rule): inputs.rule for inputs in self.inputs}.values())

    @property
    def is_course(self) -> bool:
        """Whether the dataset's sessions are fitted round by round, and not as a histogram."""
        return bool(self.dataset.settings and self.dataset.settings.round_column)

    def build_cell(self, point: Point) -> Cell:
        return self.builder.build_cell(self.fixed | point)

    def build_largest_cell(self) -> Cell:
        """The cell at the upper end of every range, from which sizes and costs are estimated."""
        return self.build_cell(get_point(self.free, [1] * len(self.free)))

    @property
    def max_trial_count(self) -> int:
        return self.settings.budget or MAX_DEFAULT_TRIALS

    def list_round_sizes(self, treatment_count: int) -> list[int]:
        """The most trials in each round: from the prior, the posterior, and the closest region."""
        limit = self.max_trial_count
        closest_size = min(_CLOSEST_TRIAL_COUNT * treatment_count, limit // 8)
        # The first round is a power of two, for the balance of the Sobol sequence.
        if self.settings.budget is None:
            choices = (prior for prior in self.free.values() if not isinstance(prior, Interval))
            # The statistics of a course are nearly linear in the parameters, and need fewer.
            doubling_count = min(len(self.free), 2 if self.is_course else 4)
            size = max(32 << doubling_count, 32 * math.prod(map(len, choices)))
            sizes = [min(size * treatment_count, limit) for size in _DEFAULT_ROUND_SIZES]
            return [_round_to_power_of_two(min(size, limit // 4)), *sizes, closest_size]
        prior_size = _round_to_power_of_two(max(limit // 4, 8))
        remainder = limit - prior_size - closest_size
        round_count = min(max(remainder // _MIN_ROUND_SIZE, 1), len(_DEFAULT_ROUND_SIZES))
        return [prior_size, *[remainder // round_count] * round_count, closest_size]


def _round_to_power_of_two(count: int) -> int:
    return 1 << count.bit_length() - 1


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
    if dataset.settings and dataset.settings.round_column:
        own_names = fit_settings.get_specified_values().keys() & STOP_RULE_PARAMETERS
        if names := sorted(own_names | (free.keys() & {"agents", "rounds", *STOP_RULE_PARAMETERS})):
            raise AltruismError(
                f"{key}: the dataset has `round_column`, so its sessions give the size and the "
                f"length of each run. Remove {', '.join(names)}."
            )
        fixed = {name: value for name, value in fixed.items() if name not in STOP_RULE_PARAMETERS}
    if errors := list(
        check_unread_inputs(free | fit_settings.get_specified_values(), fixed | free)
    ):
        raise_config_error(f"{key}.{error}" for error in errors)
    # The inner position finds a range that needs special values, such as an even mean_degree.
    positions = [*itertools.product((0, 1), repeat=len(free)), [0.37] * len(free)]
    builder.build_cells(key, (fixed | get_point(free, position) for position in positions))
    inputs = builder.list_inputs(free, fixed)
    check_fit_columns(
        key, (name for used in inputs for name in get_own_fields(used.rule.parameter_class))
    )
    return Fit(name, fit_settings, dataset, fixed, settings.seed, free, inputs, builder)
