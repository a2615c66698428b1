"""A scenario's design, and the points of a grid or a sample."""

import itertools
import json
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import TypeAdapter
lazy from SALib.sample import sobol
lazy from scipy.stats import qmc

from altruism.arrays import Array
from altruism.config.ranges import Interval, SteppedInterval
from altruism.config.settings import SampleSettings, ScenarioSettings, SensitivitySettings, Settings
from altruism.parameters import ParameterValue

Point = dict[str, ParameterValue]
Varied = dict[str, Any]  # for each parameter, a list of values or a range


class Axis(NamedTuple):
    """A parameter that varies. A sampled one lists no values, and has `bounds` if it is a range."""

    name: str
    values: tuple[ParameterValue, ...]
    log: bool
    bounds: tuple[float, float] | None = None


@dataclass(frozen=True)
class ScenarioDesign:
    """How a scenario's cells were chosen. It is stored beside the tables, as design.json.

    Attributes:
        method: `sample` stands for an unknown method, in tables from before version 0.3.
        point_count: The `points` of a sampled design.
        cell_of_point: Several points can give one cell. A grid's run in row-major order of `axes`.
    """

    name: str
    method: Literal["grid", "sobol", "latin_hypercube", "sensitivity", "sample"]
    axes: tuple[Axis, ...]
    point_count: int | None = None
    cell_of_point: tuple[int, ...] = ()

    @property
    def axis_names(self) -> list[str]:
        return [axis.name for axis in self.axes]

    @property
    def is_sampled(self) -> bool:
        return self.method != "grid"

    def to_json(self) -> str:
        return json.dumps(vars(self) | {"axes": [axis._asdict() for axis in self.axes]}) + "\n"

    @classmethod
    def from_json(cls, text: bytes) -> ScenarioDesign:
        return TypeAdapter(cls).validate_json(text)


class ParameterSpace(NamedTuple):
    """What a scenario varies, before it is expanded into points."""

    varied: Varied
    sampling: SampleSettings | SensitivitySettings | None

    @classmethod
    def from_settings(cls, scenario: ScenarioSettings, settings: Settings) -> ParameterSpace:
        if sampling := scenario.sample or scenario.sensitivity:
            return cls(sampling.ranges.get_specified_values(), sampling)
        grid = scenario.grid or settings.grid
        varied = grid.get_specified_values() if grid else {}
        return cls(
            {k: v for k, v in varied.items() if k not in scenario.get_specified_values()}, None
        )

    @property
    def size(self) -> int:
        if isinstance(self.sampling, SensitivitySettings):
            return self.sampling.points * (len(self.varied) + 2)
        if self.sampling:
            return self.sampling.points
        return math.prod(
            v.size if isinstance(v, SteppedInterval) else len(v) for v in self.varied.values()
        )

    def list_axes(self) -> Iterator[Axis]:
        for name, spec in self.varied.items():
            values = () if self.sampling else list_axis_values(spec)
            if len(values) == 1:
                continue
            if isinstance(spec, Interval):
                yield Axis(
                    name, values, spec.scale == "log", None if values else (spec.low, spec.high)
                )
            else:
                yield Axis(name, values, is_logarithmic(values))

    def list_points(self, seed: int) -> list[Point]:
        if self.sampling:
            positions = _sample_positions(self.sampling, list(self.varied), seed)
            return [get_point(self.varied, position) for position in positions]
        product = itertools.product(*map(list_axis_values, self.varied.values()))
        return [dict(zip(self.varied, values, strict=True)) for values in product]


def list_axis_values(spec: SteppedInterval[Any] | list[Any]) -> tuple[ParameterValue, ...]:
    """The distinct values of an axis, sorted."""
    return tuple(sorted(set(spec.list_values() if isinstance(spec, SteppedInterval) else spec)))


def is_logarithmic(values: Sequence[Any]) -> bool:
    if len(values) < 3 or isinstance(values[0], str) or values[0] <= 0:
        return False
    return bool(values[-1] >= 100 * values[0] and values[-1] >= 1.5 * values[-2])


def get_point(ranges: Varied, position: Iterable[float]) -> Point:
    """The parameters at a position in the unit cube."""
    point: Point = {}
    for (name, spec), x in zip(ranges.items(), map(float, position), strict=True):
        if isinstance(spec, Interval):
            point[name] = spec.compute_value(x)
        else:
            choices = list_axis_values(spec)
            point[name] = choices[min(int(x * len(choices)), len(choices) - 1)]
    return point


def build_unit_problem(names: Sequence[str]) -> dict[str, object]:
    """SALib's description of the unit cube."""
    return {"num_vars": len(names), "names": list(names), "bounds": [[0, 1]] * len(names)}


def sample_sobol_points(dimensions: int, count: int, seed: int) -> Array:
    """A prefix of one scrambled sequence, so a larger sample contains every smaller one."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The balance properties")
        return np.asarray(qmc.Sobol(dimensions, rng=seed).random(count))


def _sample_positions(
    sampling: SampleSettings | SensitivitySettings, names: list[str], seed: int
) -> Array:
    if isinstance(sampling, SensitivitySettings):
        problem = build_unit_problem(names)
        return np.asarray(
            sobol.sample(problem, sampling.points, calc_second_order=False, seed=seed)
        )
    if sampling.method == "sobol":
        return sample_sobol_points(len(names), sampling.points, seed)
    return np.asarray(qmc.LatinHypercube(len(names), rng=seed).random(sampling.points))
