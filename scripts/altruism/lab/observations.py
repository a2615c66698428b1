"""The decisions of one treatment, and the two published datasets."""

from dataclasses import dataclass, field

import numpy as np

from altruism.lab.courses import Course
from altruism.statistics.sample import Sample


@dataclass(frozen=True, eq=False, kw_only=True)
class Observations(Sample):
    """A sample of donations. The `left_out` counts are those of the whole file."""

    source: str
    expectations: Sample | None = None
    token_count: int | None = None  # the endowment, if only whole tokens of it could be given
    courses: list[Course] = field(default_factory=list)  # with `round_column`, by session size
    pools_rounds: bool = False  # whether subjects may have decided in several rounds
    left_out_by_where: int = 0
    left_out_blank: int = 0
    left_out_summary: int = 0


# Percent of dictators who gave 0, 0.1, ..., 1. Rounding makes them sum to 100.01.
_ENGEL = np.array([36.11, 9.14, 8.81, 8.91, 7.23, 16.74, 3.89, 1.97, 1.07, 0.70, 5.44])

# First-round dictators who gave 0, 1, ..., 99 out of 100. None gave all.
_MOBLAB = np.array([
    3458,  575,   89,   50,   33,  158,   34,   29,   32,   32,
     460,   43,   75,   32,   15,  158,   20,   19,   24,   33,
     506,   40,   27,   40,   60,  582,   44,   32,   51,   39,
     502,  129,   28,   66,   69,  252,   77,   79,   75,   71,
     819,   57,   56,   57,   69,  279,   64,   68,  139,  419,
    2572,   80,   19,   10,   14,   26,    8,    3,    4,    7,
      61,    5,    3,    4,    4,    4,    6,    3,    2,   36,
      26,    6,    3,    0,    3,   24,    4,    2,    2,    1,
      19,    4,    1,    3,    3,    7,    2,    3,    3,    2,
      26,    1,    2,    3,    1,    5,    1,    1,    6,   32,
])  # fmt: skip

BUILT_IN = {
    "engel": Observations(
        np.arange(11) / 10,
        _ENGEL / _ENGEL.sum() * 20_813,
        source="Engel (2011), Dictator games: a meta study, Figure 2; from public transcriptions",
        token_count=10,
    ),
    "moblab": Observations(
        np.arange(100) / 100,
        _MOBLAB.astype(np.float64),
        source=(
            "MobLab players in Mei, Xie, Yuan and Jackson (2024); counted from their public data"
        ),
        token_count=100,
    ),
}
