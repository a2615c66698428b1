"""Read the tables that `describe_dataset` writes."""

from pathlib import Path
from typing import NamedTuple

from altruism.arrays import Array
from altruism.statistics.measures import PAPER_BINS
from altruism.store.tables import read_csv

COVARIANCE_COLUMNS = [f"covariance_{index}" for index in range(PAPER_BINS)]


class TreatmentSummary(NamedTuple):
    """A treatment's histogram of donations, with its sampling error, and that of expectations."""

    frequencies: Array
    covariance: Array  # Of `frequencies`. It is NaN if there is only one cluster.
    degrees_of_freedom: float
    sample_size: int
    effective_sample_size: float
    expectation_frequencies: Array | None
    expectation_effective_sample_size: float


def read_treatments(summary_path: Path, histogram_path: Path) -> dict[str, TreatmentSummary]:
    histograms = read_csv(histogram_path).groupby("treatment")
    treatments = {}
    for row in read_csv(summary_path).itertuples():
        bins = histograms.get_group(row.treatment)
        treatments[row.treatment] = TreatmentSummary(
            bins["frequency"].to_numpy(float),
            bins[COVARIANCE_COLUMNS].to_numpy(float),
            row.degrees_of_freedom,
            row.n,
            row.effective_n,
            bins["expectation_frequency"].to_numpy(float) if row.expectation_n else None,
            row.expectation_effective_n,
        )
    return treatments
