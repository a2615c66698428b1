"""Choosing a few cells of a scenario, for figures that cannot show them all."""

import pandas as pd

from altruism.tables.headlines import is_interior


def select_example_cells(cells: pd.DataFrame, max_count: int) -> list[int]:
    """The index values of up to `max_count` evenly spaced rows of `cells`.

    If some must be omitted, those with l or h at 0 or 1 go first: most of them collapse to zero.
    """
    if len(cells) > max_count:
        interior = cells[is_interior(cells["learning_rate"], cells["habituation"])]
        cells = cells if interior.empty else interior
    count = min(len(cells), max_count)
    return [int(cells.index[int((k + 0.5) * len(cells) / count)]) for k in range(count)]
