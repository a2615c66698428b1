"""The decisions of one treatment."""

from dataclasses import dataclass

from altruism.statistics.sample import Sample


@dataclass(frozen=True, eq=False, kw_only=True)
class Observations(Sample):
    """A sample of donations. The `left_out` counts are those of the whole file."""

    source: str
    expectations: Sample | None = None
    token_count: int | None = None  # the endowment, if only whole tokens of it could be given
    left_out_by_where: int = 0
    left_out_blank: int = 0
    left_out_summary: int = 0
