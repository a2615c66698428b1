"""The tables of a finished fit, and the ranking of several."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from altruism.fitting.best_cell import tabulate_best_cell
from altruism.fitting.estimate import MIN_EFFECTIVE_SAMPLES, Estimate
from altruism.fitting.inference import CellReader, Inference, iter_stored_cells
from altruism.fitting.posterior import summarize_differences, summarize_marginals
from altruism.lab.dataset import read_dataset
from altruism.store.index import StoreIndex
from altruism.store.tables import read_csv, write_csv
from altruism.study.input_files import Dataset

_SIGNIFICANCE_LEVEL = 0.05
_MIN_SAMPLES_FOR_VERDICT = 10  # With fewer, a check that does not reject shows nothing.
_QUANTILE_COLUMNS = ["parameter", "median", "low", "high"]
_POSTERIOR_COLUMNS = [
    *_QUANTILE_COLUMNS,
    *("prior_low", "prior_high", "prior_scale", "width_ratio", "choice_probabilities"),
]
_DIFFERENCE_COLUMNS = ["treatment", "reference", *_QUANTILE_COLUMNS, "probability_positive"]
_RANKING_COLUMNS = [
    *("dataset", "treatment", "rank", "fit", "parameter_count"),
    *("log_evidence", "log_evidence_standard_error", "log_bayes_factor"),
    *("rejected", "too_few_samples"),
]


def report_fit(
    inference: Inference, store: Path, datasets: Iterable[Dataset], output_paths: Mapping[str, Path]
) -> None:
    """Write each table to the entry of `output_paths` that has its name."""
    index = StoreIndex(store)
    # This comes first, since it raises an error for a round that is still incomplete.
    tables = {"cells": _tabulate_cell_files(inference, index)}
    tables |= tabulate_fit(inference, partial(iter_stored_cells, index), datasets)
    for name, table in tables.items():
        write_csv(table, output_paths[name])


def tabulate_fit(
    inference: Inference, read_cells: CellReader, datasets: Iterable[Dataset]
) -> dict[str, pd.DataFrame]:
    """The tables by name. The best cells are compared with each of `datasets`."""
    observations = {
        dataset.name: read_dataset(dataset.name, dataset.settings) for dataset in datasets
    }
    parts_by_name = defaultdict(list)
    for treatment in inference.treatments:
        parts = tabulate_posterior(inference, treatment)
        parts |= tabulate_best_cell(inference, treatment, read_cells, observations)
        for name, part in parts.items():
            if "treatment" not in part:
                part.insert(0, "treatment", treatment)
            parts_by_name[name].append(part)
    tables = {name: pd.concat(parts, ignore_index=True) for name, parts in parts_by_name.items()}
    return tables | {"differences": tabulate_differences(inference)}


def _is_rejected(estimate: Estimate) -> bool:
    return estimate.predictive_check[0] <= _SIGNIFICANCE_LEVEL


def _has_too_few_samples(estimate: Estimate) -> bool:
    return estimate.posterior.effective_size < MIN_EFFECTIVE_SAMPLES


def tabulate_posterior(inference: Inference, treatment: str) -> dict[str, pd.DataFrame]:
    fit, estimate = inference.fit, inference.estimates[treatment]
    posterior, (p_value, predictions) = estimate.posterior, estimate.predictive_check
    log_evidence, standard_error = estimate.compute_log_evidence()
    check = {
        "fit": fit.name,
        "dataset": fit.dataset.name,
        "treatment": treatment,
        "summary": _format_summary(estimate, fit.settings.budget),
        "p_value": p_value,
        "rejected": _is_rejected(estimate),
        "effective_samples": posterior.effective_size,
        "too_few_samples": _has_too_few_samples(estimate),
        "log_evidence": log_evidence,
        "log_evidence_standard_error": standard_error,
        "parameter_count": len(fit.free),
    }
    marginals = pd.DataFrame(summarize_marginals(posterior, fit.free), columns=_POSTERIOR_COLUMNS)
    if _has_too_few_samples(estimate):
        marginals["choice_probabilities"] = math.nan
    median, low, high = np.quantile(predictions, [0.5, 0.025, 0.975], axis=0)
    return {
        "check": pd.DataFrame([check]),
        "predictive": estimate.likelihood.tabulate_data().assign(median=median, low=low, high=high),
        "posterior": marginals,
        "samples": posterior.samples.assign(
            weight=posterior.weights, log_likelihood=estimate.sample.log_likelihoods
        ),
    }


def tabulate_differences(inference: Inference) -> pd.DataFrame:
    """The rows of the pairs in which neither fit is rejected or has too few samples."""
    posteriors = {
        name: estimate.posterior
        for name, estimate in inference.estimates.items()
        if not (_is_rejected(estimate) or _has_too_few_samples(estimate))
    }
    rng = np.random.default_rng(inference.fit.seed)
    rows = [
        {"treatment": treatment, "reference": reference, **row}
        for reference, treatment in itertools.combinations(posteriors, 2)
        for row in summarize_differences(
            posteriors[treatment], posteriors[reference], inference.fit.free, rng
        )
    ]
    return pd.DataFrame(rows, columns=_DIFFERENCE_COLUMNS)


def _format_summary(estimate: Estimate, budget: int | None) -> str:
    statistic = f"posterior predictive p = {estimate.predictive_check[0]:.2g}"
    effective_size = estimate.posterior.effective_size
    if _is_rejected(estimate):
        summary = (
            f"The data reject the model ({statistic}). The posterior shows only which values "
            "misfit least, so do not read it as an estimate."
        )
    elif effective_size < _MIN_SAMPLES_FOR_VERDICT:
        summary = f"The predictive check is inconclusive ({statistic})."
    else:
        summary = f"The data do not reject the model ({statistic})."
    if _has_too_few_samples(estimate):
        remedy = "Remove or increase `budget`" if budget else "Increase `replicates`"
        summary += (
            f" Warning: the effective number of posterior samples is {int(effective_size)}, below "
            f"{MIN_EFFECTIVE_SAMPLES}, so the intervals and this check are imprecise. {remedy}, "
            "or narrow the ranges."
        )
    return summary


def _tabulate_cell_files(inference: Inference, index: StoreIndex) -> pd.DataFrame:
    rows = dict.fromkeys(
        (path.relative_to(index.root.parent).as_posix(), replicates[0], replicates[-1])
        for partition in inference.used + inference.pending
        if not inference.fit.is_course
        for path, replicates in index.find_files(partition)
    )
    return pd.DataFrame(list(rows), columns=["file", "first_replicate", "last_replicate"])


def rank_fits(check_paths: Iterable[Path], ranking_path: Path) -> None:
    """Rank by evidence. As a mean over the prior, it falls with each parameter to be tuned."""
    checks = pd.concat(map(read_csv, check_paths), ignore_index=True)
    evidence = checks.groupby(["dataset", "treatment"])["log_evidence"]
    ranking = checks.assign(
        rank=evidence.rank(ascending=False, method="min").astype(int),
        log_bayes_factor=checks["log_evidence"] - evidence.transform("max"),
    ).sort_values(["dataset", "treatment", "rank", "fit"])
    write_csv(ranking[_RANKING_COLUMNS], ranking_path)
