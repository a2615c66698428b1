"""The paper's five experiments, identified among a study's scenarios by their parameters."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from altruism.arrays import Array
from altruism.parameters import DEFAULT_REPLICATES, DEFAULTS
from altruism.simulation.rules import load_rule
from altruism.store.model_version import is_shipped_source
from altruism.store.tables import read_csv, read_frequencies
from altruism.tables.headlines import is_interior

_GRID_AXES = ["learning_rate", "habituation"]
_GRID_VALUES = [index / 10 for index in range(11)]
# Every other parameter has its default. docs/model.md says how these values were reconstructed.
EXPERIMENT_PARAMETERS: dict[str, dict[str, float]] = {
    "deterministic": {},
    "small_noise": {"noise": 0.01},
    "large_noise": {"noise": 0.1},
    "envy": {"noise": 0.1, "envious_share": 0.05},
    "free_riders": {"noise": 0.1, "free_rider_share": 0.001},
}


class Experiment(NamedTuple):
    """The results of one experiment. The frequencies are pooled over `interior_cells`."""

    scenario: str  # the name of the scenario that has the experiment's cells
    interior_cells: pd.DataFrame  # the rows of summary.csv with 0 < l, h < 1
    zero_rate_cells: pd.DataFrame  # the rows with l = 0 or h = 0
    donation_frequencies: Array
    aspiration_frequencies: Array


def is_shipped_model() -> bool:
    """Whether neither rule.py nor the engine was edited, apart from comments and formatting."""
    return is_shipped_source() and load_rule().is_paper_rule


def _select_cells(summary: pd.DataFrame, parameters: dict[str, float]) -> pd.DataFrame:
    """The rows on the paper's grid that have `parameters`, and defaults for all others."""
    expected = pd.Series(DEFAULTS | parameters).drop(_GRID_AXES)
    expected = expected[expected.index.isin(summary.columns)]
    actual = summary[expected.index].astype(object).fillna("")
    selected: pd.DataFrame = summary[
        (actual == expected).all(axis=1)
        & summary[_GRID_AXES].isin(_GRID_VALUES).all(axis=1)
        & (summary["replicates"] >= DEFAULT_REPLICATES)
    ]
    return selected


def find_experiments(
    summary_paths: Iterable[Path], paper_bins_paths: Iterable[Path]
) -> dict[str, Experiment]:
    """The experiments, by name, for which one scenario has all 121 cells.

    Each path is in a directory with the name of its scenario.
    """
    experiments = {}
    for summary_path, paper_bins_path in zip(summary_paths, paper_bins_paths, strict=True):
        summary = read_csv(summary_path)
        for name, parameters in EXPERIMENT_PARAMETERS.items():
            cells = _select_cells(summary, parameters)
            if len(cells) != len(_GRID_VALUES) ** 2:
                continue
            interior_cells = cells[is_interior(cells["learning_rate"], cells["habituation"])]
            donations, aspirations = (
                read_frequencies(paper_bins_path, state)[interior_cells["cell"]].mean(axis=0)
                for state in ("donation", "aspiration")
            )
            zero_rate_cells = cells[(cells[_GRID_AXES] == 0).any(axis=1)]
            experiments[name] = Experiment(
                summary_path.parent.name, interior_cells, zero_rate_cells, donations, aspirations
            )
    return experiments
