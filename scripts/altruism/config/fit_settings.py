"""The keys of an entry under `fits`."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from altruism.config.ranges import MAX_CELLS
from altruism.config.types import Ranges, Values, reject_overlap
from altruism.parameters import INTEGER, Replicates

MAX_DEFAULT_TRIALS = 10_000


class FitSettings(Values):
    """The parameters that are held fixed, and a prior for each free one."""

    dataset: str = Field(description="The dataset to fit")
    treatment: str | None = Field(
        None, description="One treatment of a dataset with `by`; by default each is fitted"
    )
    free: Ranges = Field(description="The range of each free parameter's uniform prior, or `{}`")
    budget: Annotated[int, Field(ge=16, le=MAX_CELLS), INTEGER] | None = Field(
        None,
        description="The number of sampled cells, for all treatments together. By default a fit "
        f"goes on until it is precise, up to {MAX_DEFAULT_TRIALS:,}",
    )
    replicates: Replicates = Field(8, description="Replicates of each sampled cell")
    fresh_replicates: Replicates = Field(
        100, description="Further replicates that measure the best cell"
    )

    @model_validator(mode="before")
    @classmethod
    def _reject_tolerance(cls, values: object) -> object:
        if isinstance(values, dict) and "tolerance" in values:
            raise ValueError(
                "`tolerance` was removed in 0.3.0. Delete the key, and read posterior.csv in "
                "place of near_equivalent.csv and parameters.csv"
            )
        return values

    @model_validator(mode="after")
    def _validate_no_overlap(self) -> Self:
        reject_overlap(self, self.free)
        return self
