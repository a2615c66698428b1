"""Every key of the config, with its default, its bounds and its meaning."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    model_validator,
)

from altruism.config.datasets import DatasetSettings
from altruism.config.figures import FigureSettings
from altruism.config.fit_settings import FitSettings
from altruism.config.ranges import Section
from altruism.config.types import (
    Count,
    FilledGrid,
    FilledRanges,
    Named,
    Omissible,
    Panels,
    Values,
    reject_overlap,
)
from altruism.parameters import (
    DEFAULT_REPLICATES,
    DEFAULT_SEED,
    INTEGER,
    Replicates,
    Seed,
)


class SampleSettings(Section):
    """Cells drawn from ranges."""

    method: Literal["latin_hypercube", "sobol"] = Field("sobol", description="The sampling method")
    points: Count = Field(description="Cells to draw; best a power of two for `sobol`")
    ranges: FilledRanges = Field(description="A range for each parameter that varies")


class SensitivitySettings(Section):
    """Saltelli's design, for Sobol indices."""

    method: ClassVar[Literal["sensitivity"]] = "sensitivity"
    points: Count = Field(description="Base points, a power of two; each costs ranges + 2 cells")
    ranges: FilledRanges = Field(description="A range for each parameter that varies")

    @model_validator(mode="after")
    def _check_power_of_two(self) -> Self:
        if self.points < 4 or self.points.bit_count() != 1:
            raise ValueError(f"points is {self.points}, but should be 4, 8, 16, 32, ...")
        return self


class ScenarioSettings(Values):
    """Parameters, and at most one design of the scenario's own."""

    grid: Omissible[FilledGrid] = Field(None, description="Replaces the shared grid")
    sample: Omissible[SampleSettings] = Field(
        None, description="A sampled design, in place of a grid"
    )
    sensitivity: Omissible[SensitivitySettings] = Field(
        None, description="Sobol indices, in place of a grid"
    )
    replicates: Replicates | None = Field(None, description="Replaces the shared `replicates`")

    @model_validator(mode="after")
    def _check_single_design(self) -> Self:
        designs = [self.grid, *(d.ranges for d in (self.sample, self.sensitivity) if d)]
        own_designs = [design for design in designs if design]
        if len(own_designs) > 1:
            raise ValueError("give only one of `grid`, `sample` and `sensitivity`")
        for design in own_designs:
            reject_overlap(self, design)
        return self


class MeasureSettings(Section):
    """A function of a replicate's final state that returns a number."""

    path: str = Field(min_length=1, description="The Python file that defines the function")
    function: str | None = Field(None, description="The function's name, if not the measure's")


class ArchiveSettings(Section):
    """What `snakemake write_archive` adds on request."""

    include_data: bool = Field(
        False, description="Add the raw files of datasets and edge lists, with all their columns"
    )
    include_cells: bool = Field(False, description="Add the cell files that the results rest on")


class Settings(Section):
    """The whole config."""

    label: Annotated[str, BeforeValidator(lambda value: "" if value is None else value)] = Field(
        "", max_length=120, description="Shown on every figure and on the report"
    )
    seed: Seed = Field(DEFAULT_SEED, description="The seed of all random numbers")
    replicates: Replicates = Field(DEFAULT_REPLICATES, description="Runs of each cell")
    replicates_per_job: Replicates = Field(
        100, description="The maximum number of replicates in one cell file"
    )
    cells_per_job: Annotated[
        Count | None,
        BeforeValidator(
            lambda value: None if value == "auto" else value,
            json_schema_input_type=Count | Literal["auto"],
        ),
    ] = Field("auto", validate_default=True, description="Cells in each simulation job")
    model: Values = Field(
        {}, validate_default=True, description="Parameters for every scenario and fit"
    )
    grid: Omissible[FilledGrid] = Field(None, description="The values to sweep in every scenario")
    scenarios: Named[ScenarioSettings] = Field({}, description="The experiments, by name")
    bins: Annotated[int, Field(ge=2, le=200), INTEGER] = Field(
        10, description="Bins in histograms; `gini_bins` and distances keep the paper's ten"
    )
    measures: Named[MeasureSettings] = Field({}, description="Your own measures, by name")
    panels: Panels = Field(6, description="Panels along each axis, or the values to show")
    figures: FigureSettings = Field({}, validate_default=True, description="Size, style, formats")
    archive: ArchiveSettings = Field({}, validate_default=True, description="Extras in the archive")
    datasets: Named[DatasetSettings] = Field({}, description="Your laboratory files, by name")
    custom: dict[str, Any] = Field(
        {}, description="Anything that your own rules read from `config`"
    )
    fits: Named[FitSettings] = Field({}, description="Searches for parameters, by name")
