"""Write the tables of a finished fit."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from altruism.arrays import Array
from altruism.fitting.best_cell import tabulate_best_cell
from altruism.fitting.inference import HistogramReader, Inference, read_state_histograms
from altruism.fitting.likelihood import SIGNIFICANCE_LEVEL, VARIABLES, PredictiveCheck
from altruism.fitting.posterior import (
    MIN_EFFECTIVE_SAMPLES,
    Posterior,
    summarize_differences,
    summarize_marginals,
)
from altruism.lab.observations import Observations
from altruism.store.index import StoreIndex
from altruism.store.tables import read_csv, write_csv

_QUANTILE_COLUMNS = ["parameter", "median", "low", "high"]
_POSTERIOR_COLUMNS = [
    *_QUANTILE_COLUMNS,
    "prior_low",
    "prior_high",
    "prior_scale",
    "width_ratio",
    "choice_probabilities",
]
_DIFFERENCE_COLUMNS = ["treatment", "reference", *_QUANTILE_COLUMNS, "probability_positive"]
_MIN_SAMPLES_FOR_VERDICT = 10  # With fewer, a check that does not reject shows nothing.


def report_fit(
    inference: Inference,
    store: Path,
    dataset_histogram_paths: Iterable[Path],
    output_paths: Mapping[str, Path],
) -> None:
    """Write each table to the entry of `output_paths` that has its name."""
    index = StoreIndex(store)
    # This comes first, since it raises an error for a round that is still incomplete.
    tables = {"cells": _tabulate_cell_files(inference, index)}
    histograms_by_dataset = _read_dataset_histograms(dataset_histogram_paths)
    read_histograms = functools.lru_cache(4096)(functools.partial(read_state_histograms, index))
    parts_by_name = defaultdict(list)
    for treatment in inference.treatments:
        parts = tabulate_posterior(inference, treatment, read_histograms)
        parts |= tabulate_best_cell(inference, treatment, index, histograms_by_dataset)
        for name, part in parts.items():
            if "treatment" not in part:
                part.insert(0, "treatment", treatment)
            parts_by_name[name].append(part)
    tables |= {name: pd.concat(parts) for name, parts in parts_by_name.items()}
    tables["differences"] = tabulate_differences(inference)
    for name, table in tables.items():
        write_csv(table, output_paths[name])


def tabulate_posterior(
    inference: Inference, treatment: str, read_histograms: HistogramReader
) -> dict[str, pd.DataFrame]:
    fit, posterior = inference.fit, inference.build_posterior(treatment)
    predictive_check = inference.check_predictions(treatment, read_histograms)
    is_rejected = predictive_check.p_value <= SIGNIFICANCE_LEVEL
    has_too_few_samples = posterior.effective_size < MIN_EFFECTIVE_SAMPLES
    check = {
        "fit": fit.name,
        "dataset": fit.dataset.name,
        "treatment": treatment,
        "summary": _format_summary(
            predictive_check.p_value, is_rejected, posterior, has_too_few_samples
        ),
        "p_value": predictive_check.p_value,
        "rejected": is_rejected,
        "effective_samples": posterior.effective_size,
        "too_few_samples": has_too_few_samples,
        "log_evidence": posterior.log_evidence,
        "log_evidence_standard_error": posterior.log_evidence_standard_error,
        "parameter_count": len(fit.free),
    }
    marginals = summarize_marginals(posterior, fit.free)
    return {
        "check": pd.DataFrame([check]),
        "predictive": _tabulate_predictions(predictive_check, inference.treatments[treatment]),
        "posterior": pd.DataFrame(marginals, columns=_POSTERIOR_COLUMNS),
        "samples": posterior.samples.assign(
            weight=posterior.weights, log_likelihood=inference.get_log_likelihoods(treatment)
        ),
    }


def tabulate_differences(inference: Inference) -> pd.DataFrame:
    posteriors = {name: inference.build_posterior(name) for name in inference.treatments}
    rng = np.random.default_rng(inference.fit.seed)
    rows = [
        {"treatment": treatment, "reference": reference, **row}
        for reference, treatment in itertools.combinations(posteriors, 2)
        for row in summarize_differences(
            posteriors[treatment], posteriors[reference], inference.fit.free, rng
        )
    ]
    return pd.DataFrame(rows, columns=_DIFFERENCE_COLUMNS)


def _format_summary(
    p_value: float, is_rejected: bool, posterior: Posterior, has_too_few_samples: bool
) -> str:
    statistic = f"posterior predictive p = {p_value:.2g}"
    if is_rejected:
        summary = (
            f"The data reject the model ({statistic}). The posterior shows only which values "
            "misfit least, so do not read it as an estimate."
        )
    elif posterior.effective_size < _MIN_SAMPLES_FOR_VERDICT:
        summary = f"The predictive check is inconclusive ({statistic})."
    else:
        summary = f"The data do not reject the model ({statistic})."
    if has_too_few_samples:
        summary += (
            " Warning: the effective number of posterior samples is "
            f"{int(posterior.effective_size)}, below {MIN_EFFECTIVE_SAMPLES}, so the intervals and "
            "this check are imprecise. Increase `budget` or `replicates`, or narrow the ranges."
        )
    return summary


def _tabulate_predictions(check: PredictiveCheck, data: Observations) -> pd.DataFrame:
    """The data's frequencies beside the middle 95% of those of the simulated samples."""
    median, low, high = np.quantile(check.frequencies, [0.5, 0.025, 0.975], axis=0)
    return pd.concat(
        pd.DataFrame(
            {
                "variable": VARIABLES[index],
                "bin": range(len(sample.histogram)),
                "data": sample.histogram,
                "median": median[index],
                "low": low[index],
                "high": high[index],
            }
        )
        for index, sample in enumerate((data, data.expectations))
        if sample is not None
    )


def _read_dataset_histograms(paths: Iterable[Path]) -> dict[str, dict[str, Array]]:
    histograms: dict[str, dict[str, Array]] = defaultdict(dict)
    table = pd.concat(map(read_csv, paths))
    for (dataset, treatment), rows in table.groupby(["dataset", "treatment"], sort=False):
        histograms[dataset][treatment] = rows["frequency"].to_numpy()
    return histograms


def _tabulate_cell_files(inference: Inference, index: StoreIndex) -> pd.DataFrame:
    rows = dict.fromkeys(
        (path.relative_to(index.root.parent).as_posix(), replicates[0], replicates[-1])
        for partition in inference.used + inference.pending
        for path, replicates in index.find_files(partition)
    )
    return pd.DataFrame(list(rows), columns=["file", "first_replicate", "last_replicate"])


_RANKING_COLUMNS = [
    "dataset",
    "treatment",
    "rank",
    "fit",
    "parameter_count",
    "log_evidence",
    "log_evidence_standard_error",
    "log_bayes_factor",
    "rejected",
    "too_few_samples",
]


def rank_fits(check_paths: Iterable[Path], ranking_path: Path) -> None:
    """Rank by evidence. As a mean over the prior, it falls with each parameter to be tuned."""
    checks = pd.concat(map(read_csv, check_paths), ignore_index=True)
    evidence = checks.groupby(["dataset", "treatment"])["log_evidence"]
    ranking = checks.assign(
        rank=evidence.rank(ascending=False, method="min").astype(int),
        log_bayes_factor=checks["log_evidence"] - evidence.transform("max"),
    )
    write_csv(
        ranking[_RANKING_COLUMNS].sort_values(["dataset", "treatment", "rank", "fit"]), ranking_path
    )
