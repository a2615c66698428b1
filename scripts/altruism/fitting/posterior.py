"""Weighted samples, their summaries, and the tables of a fit."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtrit

from altruism.arrays import Array
from altruism.config.designs import Varied, list_axis_values
from altruism.config.ranges import Interval

Row = dict[str, object]

_DIFFERENCE_DRAW_COUNT = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class FitResult:
    """The workflow's tables of these names for one fit. docs/fitting.md defines their columns."""

    check: pd.DataFrame
    posterior: pd.DataFrame
    samples: pd.DataFrame
    differences: pd.DataFrame
    predictive: pd.DataFrame
    best: pd.DataFrame
    histogram: pd.DataFrame
    distances: pd.DataFrame
    trials: pd.DataFrame

    def __repr__(self) -> str:
        lines = (f"{row.treatment}: {row.summary}" for row in self.check.itertuples())
        return "\n".join(
            [f"FitResult({self.check['fit'][0]!r})", *(s.removeprefix(": ") for s in lines)]
        )

    @property
    def priors(self) -> pd.DataFrame:
        """The first row of `posterior` for each free parameter, indexed by its name."""
        return self.posterior.drop_duplicates("parameter").set_index("parameter")


def format_mark(checks: pd.DataFrame) -> str:
    """What makes these rows of check.csv unreliable, or an empty text."""
    marks = {"rejected": "rejected by the data", "too_few_samples": "too few samples"}
    return "; ".join(
        mark + f" in {count} of {len(checks)} treatments" * (count < len(checks))
        for column, mark in marks.items()
        if (count := int(checks[column].sum()))
    )


class Posterior(NamedTuple):
    """A weighted sample of the free parameters."""

    samples: pd.DataFrame  # a column for each free parameter
    weights: Array
    effective_size: float


def summarize_marginals(posterior: Posterior, ranges: Varied) -> Iterator[Row]:
    """The rows of posterior.csv. A parameter with a list of choices has no quantiles."""
    for name, prior in ranges.items():
        values = posterior.samples[name].to_numpy()
        if isinstance(prior, Interval):
            interval = compute_credible_interval(
                values, posterior.weights, posterior.effective_size
            )
            width = prior.compute_position(interval["high"]) - prior.compute_position(
                interval["low"]
            )
            yield {
                "parameter": name,
                **interval,
                "prior_low": prior.low,
                "prior_high": prior.high,
                "prior_scale": prior.scale,
                "width_ratio": width / 0.95,
            }
        else:
            probabilities = ", ".join(
                f"{choice}: {posterior.weights[values == choice].sum():.2f}"
                for choice in list_axis_values(prior)
            )
            yield {
                "parameter": name,
                "prior_scale": "choice",
                "choice_probabilities": probabilities,
            }


def summarize_differences(
    treatment: Posterior, reference: Posterior, ranges: Varied, rng: np.random.Generator
) -> Iterator[Row]:
    """The rows of differences.csv: `treatment` minus `reference`, taken as independent."""
    first, second = (
        rng.permutation(resample_indices(posterior.weights, _DIFFERENCE_DRAW_COUNT, rng))
        for posterior in (treatment, reference)
    )
    effective_size = min(treatment.effective_size, reference.effective_size)
    for name, prior in ranges.items():
        if isinstance(prior, Interval):
            differences = (
                treatment.samples[name].to_numpy()[first]
                - reference.samples[name].to_numpy()[second]
            )
            yield {
                "parameter": name,
                **compute_credible_interval(differences, np.ones(len(first)), effective_size),
                "probability_positive": np.mean(differences > 0),
            }


def compute_effective_size(weights: Array) -> Array:
    """Kish's effective sample size."""
    effective_size: Array = 1 / (weights**2).sum(axis=-1)
    return effective_size


def resample_indices(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Systematic resampling: `count` ascending indices, each in proportion to its weight."""
    cumulative: Array = weights.cumsum()
    levels = (np.arange(count) + rng.random()) / count * cumulative[-1]
    return np.asarray(cumulative.searchsorted(levels))


def compute_credible_interval(
    values: Array, weights: Array, effective_size: float
) -> dict[str, float]:
    """The median and the central 95% interval.

    The quantiles of a small sample cover too seldom. So their level is that of Student's
    prediction interval at `effective_size`, which tends to 2.5% as that size grows.
    """
    student_quantile = stdtrit(max(effective_size - 1, 1), 0.025)
    tail = ndtr(student_quantile * math.sqrt(1 + 1 / effective_size))
    quantiles = np.quantile(values, [0.5, tail, 1 - tail], weights=weights, method="inverted_cdf")
    return dict(zip(("median", "low", "high"), map(float, quantiles), strict=True))
