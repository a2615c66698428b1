"""The levels of the quantiles and intervals in a dataset's summary."""

import numpy as np
import pytest
from scipy import stats

from altruism.lab.observations import Observations
from altruism.lab.summary import summarize_dataset
from altruism.statistics.sample import build_sample

SIZE = 10_000


@pytest.fixture(scope="module", params=["independent", "clustered"])
def summary(request):
    """Half give 0.05 and half 0.55. A cluster repeats one decision, so it adds no information."""
    clusters = np.arange(SIZE) if request.param == "clustered" else None
    counts = np.full(SIZE, 1 if clusters is None else 3)
    sample = build_sample(np.resize([0.05, 0.55], SIZE), counts, clusters)
    data = Observations(
        sample.shares, sample.counts, sample.clusters, source="test", expectations=sample
    )
    return summarize_dataset("lab", {"": data}, seed=0)[0].iloc[0]


@pytest.mark.parametrize(("name", "bin_distance"), [("total_variation", 1), ("wasserstein", 0.5)])
def test_sampling_distance_has_its_mean_and_95_percent_quantile(summary, name, bin_distance):
    # The 90% quantile is 16% lower, and the 97.5% quantile 14% higher.
    expected = stats.halfnorm(scale=bin_distance * 0.5 / SIZE**0.5)
    assert summary[f"sampling_{name}"] == pytest.approx(expected.mean(), rel=0.06)
    assert summary[f"sampling_{name}_q95"] == pytest.approx(expected.ppf(0.95), rel=0.06)


@pytest.mark.parametrize("name", ["mean_donation", "mean_expectation"])
def test_mean_has_a_95_percent_interval(summary, name):
    half_width = stats.norm.ppf(0.975) * 0.25 / SIZE**0.5
    actual = (0.3 - summary[f"{name}_low"], summary[f"{name}_high"] - 0.3)
    assert actual == pytest.approx((half_width, half_width), rel=0.02)
