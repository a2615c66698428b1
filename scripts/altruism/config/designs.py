"""From a grid or a sampled design to its points."""

import itertools
import math
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
lazy from SALib.sample import sobol
lazy from scipy.stats import qmc

from altruism.arrays import Array
from altruism.config.ranges import Interval, SteppedInterval
from altruism.config.settings import SampleSettings, ScenarioSettings, SensitivitySettings, Settings
from altruism.parameters import ParameterValue

Point = dict[str, ParameterValue]
Varied = dict[str, Any]  # for each parameter, a list of values or a range


class Axis(NamedTuple):
    """A parameter that varies. A sampled one lists no values."""

    name: str
    values: tuple[ParameterValue, ...]
    log: bool


class Design(NamedTuple):
    """What a scenario varies, before it is expanded."""

    varied: Varied
    sampling: SampleSettings | SensitivitySettings | None

    @classmethod
    def from_settings(cls, scenario: ScenarioSettings, settings: Settings) -> Design:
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

    def list_axes(self) -> list[Axis]:
        axes = []
        for name, spec in self.varied.items():
            values = () if self.sampling else list_axis_values(spec)
            log = spec.scale == "log" if isinstance(spec, Interval) else is_logarithmic(values)
            if len(values) != 1:
                axes.append(Axis(name, values, log))
        return axes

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
