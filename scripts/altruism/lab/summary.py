"""Write a dataset's summary, histograms and contrasts."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from altruism.config.datasets import DatasetSettings
from altruism.lab.dataset import read_dataset
from altruism.lab.observations import Observations
from altruism.statistics.contrasts import compute_contrasts
from altruism.statistics.distributions import DISTANCES, PAPER_BINS
from altruism.statistics.intervals import build_interval
from altruism.statistics.sample import Sample, describe_sample, estimate_mean, resample_histograms
from altruism.store.tables import write_csv

_RESAMPLE_COUNT = 2000


def _compute_sampling_distances(sample: Sample, seed: int) -> dict[str, float]:
    histograms = resample_histograms(sample, _RESAMPLE_COUNT, np.random.default_rng(seed))
    columns = {}
    for name, compute_distance in DISTANCES.items():
        distances = compute_distance(histograms, sample.histogram)
        if sample.unit_count < 2:  # A single unit shows no sampling error.
            distances *= math.nan
        columns[f"sampling_{name}"] = float(distances.mean())
        columns[f"sampling_{name}_q95"] = float(np.quantile(distances, 0.95))
    return columns


def _describe_expectations(sample: Sample | None) -> dict[str, float]:
    if sample is None:
        estimates = build_interval("mean_expectation", math.nan, math.nan)
        return {"expectation_n": 0, "expectation_effective_n": 0, **estimates}
    estimates = estimate_mean(sample, "mean_expectation")
    return {"expectation_n": sample.n, "expectation_effective_n": sample.effective_n, **estimates}


def _summarize_treatment(observations: Observations, seed: int) -> dict[str, object]:
    left_out = {
        "left_out_by_where": observations.left_out_by_where,
        "left_out_blank": observations.left_out_blank,
        "left_out_summary": observations.left_out_summary,
    }
    return {
        **describe_sample(observations),
        **_compute_sampling_distances(observations, seed),
        **_describe_expectations(observations.expectations),
        "token_count": observations.token_count,
        "left_out": sum(left_out.values()),
        **left_out,
        "source": observations.source,
    }


def _tabulate_histogram(name: str, treatment: str, observations: Observations) -> pd.DataFrame:
    expectations = observations.expectations
    return pd.DataFrame(
        {
            "dataset": name,
            "treatment": treatment,
            "bin": np.arange(PAPER_BINS),
            "bin_start": np.arange(PAPER_BINS) / PAPER_BINS,
            "frequency": observations.histogram,
            "expectation_frequency": math.nan if expectations is None else expectations.histogram,
            **{f"covariance_{k}": row for k, row in enumerate(observations.histogram_covariance)},
        }
    )


def summarize_dataset(
    name: str, treatments: Mapping[str, Observations], seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The tables of summary.csv and histogram.csv."""
    summary = pd.DataFrame(
        {"dataset": name, "treatment": treatment, **_summarize_treatment(observations, seed)}
        for treatment, observations in treatments.items()
    )
    histograms = [_tabulate_histogram(name, *item) for item in treatments.items()]
    return summary.astype({"token_count": "Int64"}), pd.concat(histograms)


def describe_dataset(
    name: str,
    settings: DatasetSettings | None,
    seed: int,
    *,
    summary_path: Path,
    histogram_path: Path,
    contrasts_path: Path,
) -> None:
    treatments = read_dataset(name, settings)
    summary, histogram = summarize_dataset(name, treatments, seed)
    contrasts = compute_contrasts(treatments, seed)
    contrasts.insert(0, "dataset", name)
    write_csv(summary, summary_path)
    write_csv(histogram, histogram_path)
    write_csv(contrasts, contrasts_path)
