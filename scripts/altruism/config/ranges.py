"""Sections of the config, and ranges of a parameter's values."""

import math
from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from altruism.parameters import INTEGER, NUMBER

MAX_CELLS = 200_000


class Section(BaseModel):
    """A part of the config. A key with nothing after it is an empty section."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _convert_blank_to_empty(cls, value: object) -> object:
        return {} if value is None else value


class Interval[T: float](Section):
    """All values between two, both included."""

    low: T = Field(alias="from")
    high: T = Field(alias="to")
    scale: Literal["linear", "log"] = "linear"

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.low > self.high:
            raise ValueError("`from` should not be above `to`")
        if self.scale == "log" and self.low <= 0:
            raise ValueError("a log scale needs `from` above 0")
        return self

    def compute_value(self, position: float) -> float:
        """The value at `position` from 0 to 1, rounded to six digits for portability."""
        if self.scale == "log":
            value = self.low * math.pow(self.high / self.low, position)
        else:
            value = self.low + (self.high - self.low) * position
        rounded: float = round(value) if isinstance(self.low, int) else float(f"{value:.6g}")
        bounds: list[float] = [self.low, self.high]
        return min(max(rounded, bounds[0]), bounds[1])

    def compute_position(self, value: float) -> float:
        """The inverse of `compute_value`."""
        low, high = float(self.low), float(self.high)
        if self.scale == "log":
            low, high, value = math.log(low), math.log(high), math.log(value)
        return (value - low) / (high - low) if high > low else 0.0


class SteppedInterval[T: float](Interval[T]):
    """Evenly spaced values, by their `step` or by how many `points` there are."""

    step: Annotated[float, Field(gt=0, allow_inf_nan=False), NUMBER] | None = None
    points: Annotated[int, Field(ge=2, le=MAX_CELLS), INTEGER] | None = None

    @model_validator(mode="after")
    def _check_spacing(self) -> Self:
        if (self.step is None) == (self.points is None):
            raise ValueError("give either `step` or `points`")
        if self.step and self.scale == "log":
            raise ValueError("a log scale takes `points`, not `step`")
        if self.step and isinstance(self.low, int) and not self.step.is_integer():
            raise ValueError("this parameter needs a whole `step`")
        if self.size > MAX_CELLS:
            raise ValueError(f"this is more than the limit of {MAX_CELLS:,} cells")
        return self

    @property
    def size(self) -> int:
        width = Decimal(str(self.high)) - Decimal(str(self.low))
        return self.points or int(width / Decimal(str(self.step))) + 1

    def list_values(self) -> list[float]:
        if self.points:
            return [self.compute_value(k / (self.points - 1)) for k in range(self.points)]
        # In decimal, so that 3 × 0.1 equals the literal 0.3.
        low, step = Decimal(str(self.low)), Decimal(str(self.step))
        return [type(self.low)(low + k * step) for k in range(self.size)]
