"""The paper's claims beside our values. The tests and thresholds are ours: see docs/model.md."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from altruism.lab.observations import BUILT_IN
from altruism.paper.experiments import Experiment, find_experiments
from altruism.statistics.distributions import compute_gini
from altruism.store.tables import write_csv

HOLDS, DOES_NOT_HOLD, NOT_TESTED = "holds", "does not hold", "not tested"
_MIN_REPORTED_CHANGE = 1e-3
_ENGEL_MEAN = BUILT_IN["engel"].mean
_ENGEL_GINI = float(compute_gini(BUILT_IN["engel"].histogram))
_MIN_MISMATCH = 0.05  # A mean donation that is further than this from Engel's does not match it.

Experiments = Mapping[str, Experiment]


@dataclass(frozen=True, kw_only=True)
class Claim:
    """A statement of the paper, and the test that decides it."""

    statement: str
    published_text: str
    measure: str
    experiment_names: tuple[str, ...]
    compute_value: Callable[..., float]  # takes an Experiment for each of `experiment_names`
    value_format: str = "{:.3f}"
    relation: Literal["above", "below", "within"]  # to `threshold`; "within" it of `target`
    threshold: float
    target: float = np.nan
    is_target_published: bool = True  # If not, we computed it from Engel's histogram.
    is_about_zero_rates: bool = False  # whether it uses `zero_rate_cells`, or `interior_cells`
    describe_caveat: Callable[[Experiments], str] = lambda _: ""

    def select_cells(self, experiment: Experiment) -> pd.DataFrame:
        return experiment.zero_rate_cells if self.is_about_zero_rates else experiment.interior_cells


def _compute_pooled_mean(experiment: Experiment) -> float:
    return float(experiment.interior_cells["mean_donation"].mean())


def _compute_pooled_gini(experiment: Experiment) -> float:
    return float(compute_gini(experiment.donation_frequencies))


def _compute_mean_change(baseline: Experiment, treated: Experiment) -> float:
    return abs(_compute_pooled_mean(treated) - _compute_pooled_mean(baseline))


def _compute_max_aspiration_gap(experiment: Experiment) -> float:
    cells = experiment.interior_cells
    return float((cells["mean_aspiration"] - cells["mean_donation"]).abs().max())


def _compute_engel_gaps(experiment: Experiment) -> pd.Series:
    return (experiment.zero_rate_cells["mean_donation"] - _ENGEL_MEAN).abs()


def _describe_mean_range(experiments: Experiments) -> str:
    means = experiments["deterministic"].interior_cells["mean_donation"]
    return f"The cells' mean donations range from {means.min():.2f} to {means.max():.2f}."


def _describe_counterexample(experiments: Experiments) -> str:
    """A cell that matches Engel's mean under small noise, without learning or habituation."""
    if "small_noise" not in experiments:
        return "This study lacks small noise, under which the claim need not hold."
    experiment = experiments["small_noise"]
    gaps = _compute_engel_gaps(experiment)
    if gaps.min() > _MIN_MISMATCH:
        return ""
    cell = experiment.zero_rate_cells.iloc[gaps.argmin()]
    return (
        f"It does not hold under small noise: in {experiment.scenario}, the cell with "
        f"l = {cell['learning_rate']:g} and h = {cell['habituation']:g} has a mean of "
        f"{cell['mean_donation']:.3f} and G = {cell['gini_bins']:.3f}. Engel's histogram gives "
        f"{_ENGEL_MEAN:.3f} and {_ENGEL_GINI:.3f}."
    )


def _describe_drift(claim: Claim, experiments: Sequence[Experiment]) -> str:
    """A caveat if the mean of the claim's cells still changes. Their errors are independent."""
    changes = []
    for experiment in experiments:
        cells = claim.select_cells(experiment)
        change = cells["second_half_change"].mean()
        margins = cells["second_half_change_high"] - cells["second_half_change"]
        if abs(change) > max(np.linalg.norm(margins) / len(cells), _MIN_REPORTED_CHANGE):
            direction = "fell" if change < 0 else "rose"
            changes.append(f"{direction} by {abs(change):.3f} in {experiment.scenario}")
    if not changes:
        return ""
    return (
        "The value depends on when the runs stop: in their second half, the mean donation "
        f"{' and '.join(changes)}."
    )


def _list_claims() -> Iterator[Claim]:
    pooled_mean, pooled_gini = "pooled mean donation", "Gini coefficient G of the pooled histogram"

    yield Claim(
        statement="Without noise most give about 30%",
        published_text="Most give about 0.3",
        measure="share of donations in [0.3, 0.4)",
        experiment_names=("deterministic",),
        compute_value=lambda experiment: experiment.donation_frequencies[3],
        value_format="{:.0%} give 0.3 to 0.4",
        relation="above",
        threshold=0.5,
        describe_caveat=_describe_mean_range,
    )
    yield Claim(
        statement="They expect what they give",
        published_text="Both are about 0.3",
        measure="largest gap in a cell between mean aspiration and mean donation",
        experiment_names=("deterministic",),
        compute_value=_compute_max_aspiration_gap,
        value_format="They differ by {:.3f} at most",
        relation="below",
        threshold=0.01,
    )
    yield Claim(
        statement="There is almost no heterogeneity",
        published_text="G is near 1",
        measure="average G of a single run (0.9 at most)",
        experiment_names=("deterministic",),
        compute_value=lambda experiment: experiment.interior_cells["gini_bins_per_run"].mean(),
        value_format="G = {:.3f}",
        relation="above",
        threshold=0.89,
    )
    for noise_size, published_mean, published_gini in (
        ("Small", 0.37, 0.85),
        ("Large", 0.27, 0.71),
    ):
        experiment_names = (f"{noise_size.lower()}_noise",)
        yield Claim(
            statement=f"{noise_size} noise gives a mean of {published_mean}",
            published_text=str(published_mean),
            measure=pooled_mean,
            experiment_names=experiment_names,
            compute_value=_compute_pooled_mean,
            relation="within",
            threshold=0.02,
            target=published_mean,
        )
        yield Claim(
            statement=f"{noise_size} noise gives G = {published_gini}",
            published_text=f"G = {published_gini}",
            measure=pooled_gini,
            experiment_names=experiment_names,
            compute_value=_compute_pooled_gini,
            value_format="G = {:.3f}",
            relation="within",
            threshold=0.02,
            target=published_gini,
        )
    yield Claim(
        statement="Large noise has Engel's mean",
        published_text="The same mean as Engel's",
        measure=pooled_mean,
        experiment_names=("large_noise",),
        compute_value=_compute_pooled_mean,
        relation="within",
        threshold=0.02,
        target=_ENGEL_MEAN,
        is_target_published=False,
    )
    yield Claim(
        statement="Large noise has Engel's heterogeneity",
        published_text="The same heterogeneity as Engel's",
        measure=pooled_gini,
        experiment_names=("large_noise",),
        compute_value=_compute_pooled_gini,
        value_format="G = {:.3f}",
        relation="within",
        threshold=0.05,
        target=_ENGEL_GINI,
        is_target_published=False,
    )
    yield Claim(
        statement="Expectations are close to the laboratory's",
        published_text="Most people expect half",
        measure="share of aspirations in [0.5, 0.6)",
        experiment_names=("large_noise",),
        compute_value=lambda experiment: experiment.aspiration_frequencies[5],
        value_format="{:.2%} expect 0.5 to 0.6",
        relation="above",
        threshold=0.5,
    )
    yield Claim(
        statement="Learning is necessary under large noise",
        published_text="No match without it",
        measure="least distance from Engel's mean with no learning or no habituation",
        experiment_names=("large_noise",),
        compute_value=lambda experiment: _compute_engel_gaps(experiment).min(),
        value_format="Misses by {:.3f} or more",
        relation="above",
        threshold=_MIN_MISMATCH,
        is_about_zero_rates=True,
        describe_caveat=_describe_counterexample,
    )
    yield Claim(
        statement="The results are robust to envy",
        published_text="Little change",
        measure="change in the pooled mean donation",
        experiment_names=("large_noise", "envy"),
        compute_value=_compute_mean_change,
        value_format="Changes by {:.3f}",
        relation="below",
        threshold=0.03,
    )
    yield Claim(
        statement="Free-riders change them greatly",
        published_text="A large change",
        measure="change in the pooled mean donation",
        experiment_names=("large_noise", "free_riders"),
        compute_value=_compute_mean_change,
        value_format="Changes by {:.3f}",
        relation="above",
        threshold=0.1,
    )


def _evaluate_claim(claim: Claim, experiments: Experiments) -> dict[str, str | float]:
    """The claim's row of claims.csv."""
    condition = f"{claim.relation} {claim.threshold}"
    if claim.relation == "within":
        condition += f" of {claim.target:.3g}"
    row: dict[str, str | float] = {
        "claim": claim.statement,
        "measure": claim.measure,
        "holds_when": condition,
        "published": claim.target if claim.is_target_published else np.nan,
        "value": np.nan,
        "gap": np.nan,
        "verdict": NOT_TESTED,
        "published_text": claim.published_text,
        "value_text": "",
        "reason": "",
        "caveat": "",
        "target": claim.target,
        "scenarios": "",
        "cells": "l = 0 or h = 0" if claim.is_about_zero_rates else "0 < l, h < 1",
    }
    if not all(name in experiments for name in claim.experiment_names):
        return row

    arguments = [experiments[name] for name in claim.experiment_names]
    value = claim.compute_value(*arguments)
    gap = value - claim.target
    holds = {
        "above": value > claim.threshold,
        "below": value < claim.threshold,
        "within": abs(gap) <= claim.threshold,
    }[claim.relation]
    reason = f"The {claim.measure} is {'' if holds else 'not '}{condition}"
    reason += "." if np.isnan(gap) else f": the gap is {abs(gap):.3f}."
    if not claim.is_target_published:
        reason += f" We computed {claim.target:.3g} from Engel's histogram."
    caveats = [claim.describe_caveat(experiments), _describe_drift(claim, arguments)]
    return row | {
        "value": value,
        "gap": gap,
        "verdict": HOLDS if holds else DOES_NOT_HOLD,
        "value_text": claim.value_format.format(value),
        "reason": reason,
        "caveat": " ".join(filter(None, caveats)),
        "scenarios": " and ".join(experiment.scenario for experiment in arguments),
    }


def evaluate_claims(
    summary_paths: Sequence[Path],
    paper_bins_paths: Sequence[Path],
    is_shipped_model: bool,
    claims_path: Path,
) -> None:
    """Write each claim's verdict, from the two tables of each scenario.

    `is_shipped_model` is false if rule.py or the engine was edited. No claim is tested then.
    """
    experiments = find_experiments(summary_paths, paper_bins_paths) if is_shipped_model else {}
    rows = [_evaluate_claim(claim, experiments) for claim in _list_claims()]
    write_csv(pd.DataFrame(rows), claims_path)
