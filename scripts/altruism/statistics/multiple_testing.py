"""Corrections of p-values for multiple comparisons."""

import numpy as np

from altruism.arrays import Array


def adjust_benjamini_hochberg(p_values: Array) -> Array:
    """Adjusted p-values that control the false discovery rate.

    SciPy has the same function in `scipy.stats`, whose import would slow every aggregation.
    """
    order = np.argsort(-p_values)
    scaled = p_values[order] * len(order) / np.arange(len(order), 0, -1)
    adjusted: Array = np.minimum.accumulate(scaled)[np.argsort(order)]
    return adjusted
