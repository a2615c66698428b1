"""Bootstrap samples of a histogram that respect clusters."""

import numpy as np

from altruism.arrays import Array
from altruism.statistics.sample import Sample

_MAX_RESAMPLED_CLUSTERS = 1000


def resample_histograms(sample: Sample, count: int, rng: np.random.Generator) -> Array:
    """Histograms of shape (count, bins), from units drawn with replacement.

    With many clusters they are drawn from the bootstrap's normal limit.
    """
    if sample.clusters is None:
        probabilities = sample.histogram / sample.histogram.sum()
        return rng.multinomial(sample.n, probabilities, count) / sample.n
    cluster_count = sample.unit_count
    if cluster_count > _MAX_RESAMPLED_CLUSTERS:
        return rng.multivariate_normal(sample.histogram, sample.histogram_covariance, count)
    draws = rng.multinomial(cluster_count, np.full(cluster_count, 1 / cluster_count), count)
    bin_counts = draws @ sample.unit_bin_counts
    histograms: Array = bin_counts / bin_counts.sum(axis=1, keepdims=True)
    return histograms
