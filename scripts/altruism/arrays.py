"""Replicates in memory: named arrays, with one replicate along the first axis."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Records = dict[str, Array]


def concatenate_records(parts: Sequence[Records]) -> Records:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
