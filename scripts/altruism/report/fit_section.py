"""A fit in words, and its tables, as the report shows them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from altruism.figures.labels import format_name, format_parameter_label, list_settings
from altruism.fitting.posterior import format_mark
from altruism.report.formatting import describe_cells, format_interval, format_significant
from altruism.report.result_files import ResultDirectory

_NOISE_EFFECTS = {
    "multiplicative": "multiplies an agent's donation by 1 + δ z",
    "additive": "adds δ z to an agent's donation",
    "lapse": "replaces an agent's donation with a uniform draw, with probability δ",
}


class FitSection(NamedTuple):
    label: str  # the name and any mark, for each table
    checks: pd.DataFrame
    description: str
    posterior: pd.DataFrame
    differences: pd.DataFrame
    best: pd.DataFrame
    is_course: bool


def format_fit_label(checks: pd.DataFrame) -> str:
    """The fit's name, with the mark of these rows of its check.csv."""
    mark = format_mark(checks)
    return f"Fit: {format_name(checks['fit'].iloc[0])}" + f" ({mark})" * bool(mark)


def read_best_cells(directory: ResultDirectory) -> pd.DataFrame:
    """best.csv, with the free parameters as the text `settings`."""
    best = directory.read_table("best.csv")
    names = list(directory.read_table("posterior.csv")["parameter"].unique())
    return best.assign(settings=describe_cells(best, names, is_sampled=True))


def build_fit_section(directory: ResultDirectory) -> FitSection:
    checks, posterior = directory.read_table("check.csv"), directory.read_table("posterior.csv")
    # With several treatments, each row says whether the fit's mark applies to it.
    marks = {
        name: format_mark(rows) for name, rows in checks.groupby("treatment") if len(checks) > 1
    }
    best = read_best_cells(directory)
    return FitSection(
        format_fit_label(checks),
        checks,
        " ".join(_describe_fit(directory, best, list(posterior["parameter"].unique()))),
        _format_estimates(posterior).assign(mark=posterior["treatment"].map(marks)),
        _format_estimates(directory.read_table("differences.csv")),
        best.assign(mark=best["treatment"].map(marks)),
        "round" in directory.read_table("predictive.csv"),
    )


def _describe_fit(directory: ResultDirectory, best: pd.DataFrame, free: list[str]) -> Iterator[str]:
    predictive = directory.read_table("predictive.csv")
    has_expectations = predictive["variable"].nunique() > 1
    dataset = format_name(best["dataset"].iloc[0])
    if "round" in predictive:
        method = (
            "Simulated sessions of the same sizes and lengths were fitted to the course of the "
            f"gifts{' and expectations' * has_expectations} in {dataset}, round by round"
        )
    else:
        method = (
            "The gifts of one simulated population, at the end of its run, were fitted to the "
            f"histogram of donations in {dataset}"
        ) + ", and its aspirations to that of expectations" * has_expectations
    yield method + (", for each treatment apart." if len(best) > 1 else ".")
    if "round" in predictive:
        yield "The data give the tokens and the agents' starting states, unless those are set."
        yield "This method is not the paper's, and is validated on simulated sessions only."
    yield f"Free: {', '.join(map(format_parameter_label, free)) or 'nothing'}."
    parameters = best.loc[:, "treatment":].rename(columns={"treatment": "cell"})
    fixed = list_settings(parameters.assign(**dict.fromkeys(free, math.nan)))
    yield f"Held fixed: {', '.join([*fixed, 'every other parameter at its default'])}."
    yield _describe_noise(directory.read_table("trials.csv"))


def _describe_noise(trials: pd.DataFrame) -> str:
    if not trials["noise"].any():
        return "The noise δ is 0."
    effects = [
        f"{name} noise {_NOISE_EFFECTS[name]}" for name in trials["noise_rule"].drop_duplicates()
    ]
    return (
        f"After each game as recipient, {'; '.join(effects)}."
        + " Here z is a standard normal draw." * (set(trials["noise_rule"]) != {"lapse"})
        + " The change stays in her state, so δ is neither an error of measurement nor the spread "
        "of the donations." + " A rule file may use δ in another way." * ("rule_file" in trials)
    )


def _format_estimates(posterior: pd.DataFrame) -> pd.DataFrame:
    """Add the text columns `estimate` and, if `posterior` has the prior's range, `prior`."""
    if posterior.empty:
        return posterior
    texts = posterior.select_dtypes("number").astype(float).map(format_significant)
    estimates = [f"{row.median} {format_interval(row.low, row.high)}" for row in texts.itertuples()]
    posterior = posterior.assign(estimate=estimates)
    if "prior_scale" not in posterior:
        return posterior
    is_choice = posterior["prior_scale"] == "choice"
    priors = texts["prior_low"] + " to " + texts["prior_high"]
    priors = priors.mask(posterior["prior_scale"] == "log", priors + ", logarithmic")
    choices = posterior["choice_probabilities"].astype(object).fillna("Too few samples")
    return posterior.assign(
        estimate=posterior["estimate"].mask(is_choice, choices),
        prior=priors.mask(is_choice, "Equal probabilities"),
    )
