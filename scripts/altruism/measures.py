"""Every measure, declared once. The tables, figures, report and reserved names follow from it."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np

from altruism.arrays import Array, Records
from altruism.parameters import Parameters
from altruism.statistics.distributions import COLLAPSED, compute_gini, compute_histograms
lazy from altruism.statistics import drift, intervals

TRAJECTORY_MEASURES = ("mean_donation", "mean_aspiration", "spread")  # along each trajectory
RUN_COLUMNS = ("replicate", "steps", "converged")  # before the measures in replicates.parquet


class CellModel(Protocol):
    """What a measure reads of `simulation.model.Model`, which is in a higher layer."""

    @property
    def parameters(self) -> Parameters: ...

    @property
    def rule(self) -> Any: ...


class Measure(NamedTuple):
    """A column of summary.csv. With the defaults, it is a user's measure.

    Attributes:
        compute: The value in each replicate, from their records and the cell's model. That is a
            column of replicates.parquet.
        estimate: The columns of summary.csv, from the columns of replicates.parquet and the
            (replicates, bins) histograms of donations. The default is the mean with its interval.
        bounds: The possible values, which limit the default interval.
        applies: Whether a cell has the measure. A scenario has it if any of its cells does.
        is_informative: Whether it can differ from all other measures in a cell. Unless it can in
            one of a scenario's cells, it gets no figure and no Sobol indices.
        is_pooled: Whether headlines.csv has it.
        is_primary: Whether the default run draws it. If all cells have it, it gets Sobol indices.
        upper_limit: If set, the scale of a figure runs from 0 to at least this value.
        decimals: In the report. By default they depend on the size of the values.
        other_columns: Those of summary.csv that belong to it, apart from the interval.
    """

    column: str
    label: str
    description: str
    compute: Callable[[Records, CellModel], Array] | None = None
    estimate: Callable[[Records, Array], dict[str, float]] | None = None
    bounds: tuple[float, float] = (-math.inf, math.inf)
    applies: Callable[[Parameters], bool] | None = None
    is_informative: Callable[[CellModel], bool] | None = None
    is_pooled: bool = True
    is_primary: bool = False
    upper_limit: float | None = None
    decimals: int | None = None
    other_columns: tuple[str, ...] = ()


def _declare_network_measure(column: str, label: str, description: str) -> Measure:
    """A measure that the simulation records on a network. It is NaN in a well-mixed cell."""
    return Measure(
        column,
        label,
        description,
        compute=lambda records, _: records.get(column, np.full(len(records["steps"]), math.nan)),
        applies=lambda parameters: parameters.network != "well_mixed",
        is_primary=True,
    )


def _has_fixed_agents(model: CellModel) -> bool:
    """Whether any agent can have a fixed state at the end of a run."""
    counts = model.rule.count_agent_types(model.parameters.apply_events()[-1][1])
    return bool(model.rule.has_fixed_state @ counts or model.rule.can_update("types"))


def _compute_mean_learner_donation(records: Records, model: CellModel) -> Array:
    """The mean over the agents without a fixed state, or NaN if there is none."""
    if (types := records.get("agent_type")) is None:  # The agents are sorted by type.
        counts = model.rule.count_agent_types(model.parameters)
        types = np.repeat(np.arange(len(counts)), counts)
    is_counted = ~model.rule.has_fixed_state[types]
    totals = (records["donations"] * is_counted).astype(np.float64).sum(axis=1)
    with np.errstate(invalid="ignore"):
        means: Array = totals / is_counted.sum(axis=-1)
    return means


# In the order of the columns of summary.csv.
MEASURES = (
    Measure(
        "mean_donation",
        "Mean donation",
        "The mean donation at the end of a run, as a share of the endowment.",
        compute=lambda records, _: records["donations"].astype(np.float64).mean(axis=1),
        bounds=(0, 1),
        is_primary=True,
        upper_limit=0.5,
        decimals=3,
    ),
    Measure(
        "mean_learner_donation",
        "Mean donation of learners",
        "The mean donation without the agents of fixed state, such as free-riders. It shows their "
        "effect on the others, whereas the mean donation also counts their own donations.",
        compute=_compute_mean_learner_donation,
        bounds=(0, 1),
        is_informative=_has_fixed_agents,
        is_primary=True,
        upper_limit=0.5,
        decimals=3,
    ),
    Measure(
        "mean_aspiration",
        "Mean aspiration",
        "The mean aspiration at the end of a run, as a share of the endowment.",
        compute=lambda records, _: records["aspirations"].astype(np.float64).mean(axis=1),
        bounds=(0, 1),
        upper_limit=0.5,
        decimals=3,
    ),
    Measure(
        "gini_bins",
        "Gini of bin frequencies",
        "The paper's Gini coefficient, of the ten bin frequencies of a cell's averaged histogram: "
        "0.9 when all donations lie in one bin, and 0 when the histogram is flat.",
        compute=lambda records, _: compute_gini(compute_histograms(records["donations"])),
        estimate=lambda _, histograms: intervals.compute_gini_bins_interval(histograms),
        is_primary=True,
        upper_limit=0.9,
        decimals=3,
    ),
    Measure(
        "gini_bins_per_run",
        "Gini of bin frequencies, per run",
        "The paper's Gini coefficient, of the ten bin frequencies of each run's own histogram.",
        estimate=lambda runs, histograms: intervals.compute_gini_bins_per_run_interval(
            runs["gini_bins"], histograms
        ),
        upper_limit=0.9,
        decimals=3,
    ),
    Measure(
        "gini_donations",
        "Gini of donations",
        "The standard Gini coefficient of a run's donations: 0 when all agents give the same.",
        compute=lambda records, _: compute_gini(records["donations"]),
        bounds=(0, 1),
        is_primary=True,
        upper_limit=0.5,
        decimals=3,
    ),
    Measure(
        "mean_steps",
        "Mean steps",
        "The mean length of the runs.",
        estimate=lambda runs, _: {"mean_steps": runs["steps"].mean()},
        is_pooled=False,
    ),
    Measure(
        "unconverged",
        "Unconverged runs",
        "The number of runs that reached the step limit without passing the stop rule.",
        estimate=lambda runs, _: {"unconverged": int((~runs["converged"]).sum())},
        is_pooled=False,
    ),
    Measure(
        "collapsed_share",
        "Share of collapsed runs",
        f"The share of runs whose mean donation ended below {COLLAPSED}.",
        estimate=lambda runs, _: {"collapsed_share": (runs["mean_donation"] < COLLAPSED).mean()},
        is_pooled=False,
        upper_limit=1.0,
    ),
    Measure(
        "drift",
        "Drift",
        "The change in the mean donation during a run's last window.",
        compute=lambda records, _: records["drift"],
        estimate=lambda runs, _: drift.estimate_change("drift", runs["drift"]),
        is_pooled=False,
        decimals=4,
        other_columns=("drift_p_value",),
    ),
    Measure(
        "second_half_change",
        "Change in the second half",
        "The change in the mean donation during the second half of a run. A cell is drifting if "
        "this differs significantly from zero although its runs passed the stop rule.",
        compute=lambda records, model: drift.compute_second_half_change(records, model.parameters),
        estimate=lambda runs, _: drift.estimate_change(
            "second_half_change", runs["second_half_change"]
        ),
        is_pooled=False,
        decimals=4,
        other_columns=("second_half_change_p_value", "drifting"),
    ),
    _declare_network_measure(
        "edge_correlation",
        "Correlation across edges",
        "The correlation between the final donations of neighbours in the network.",
    ),
    _declare_network_measure(
        "idle_share",
        "Share of unmatched agents",
        "The share of agents who find no unmatched neighbour in a step, and so do not play.",
    ),
)

# Columns of distances.csv, which compare a cell with a dataset.
DISTANCE_MEASURES = (
    Measure(
        "total_variation",
        "Total variation distance",
        "The share of people who would have to change bins for two histograms to agree.",
    ),
    Measure(
        "wasserstein",
        "Wasserstein distance",
        "How far donations would have to move on average, as a share of the endowment.",
    ),
)


def get_measure(column: str) -> Measure:
    """The built-in measure of this name, or else the entry for a user's measure."""
    for measure in (*MEASURES, *DISTANCE_MEASURES):
        if measure.column == column:
            return measure
    label = column[:1].upper() + column[1:].replace("_", " ")
    return Measure(column, label, f"{label}.", is_primary=True)


def select_measures(cells: Iterable[Parameters]) -> list[Measure]:
    """The built-in measures that at least one of `cells` has."""
    cells = list(cells)
    return [m for m in MEASURES if m.applies is None or any(map(m.applies, cells))]


def compute_measures(measures: Iterable[Measure], records: Records, model: CellModel) -> Records:
    """The columns of replicates.parquet that follow the parameters, without a user's measures."""
    return {name: records[name] for name in RUN_COLUMNS} | {
        measure.column: measure.compute(records, model) for measure in measures if measure.compute
    }


def estimate_measures(
    measures: Iterable[Measure], runs: Records, donation_histograms: Array
) -> dict[str, float]:
    """The columns of summary.csv. A mean is over the replicates whose value is not NaN."""
    columns: dict[str, float] = {}
    for measure in measures:
        if measure.estimate:
            columns |= measure.estimate(runs, donation_histograms)
            continue
        values = runs[measure.column][~np.isnan(runs[measure.column])]
        columns |= intervals.compute_confidence_interval(
            measure.column,
            values if values.size else np.array([math.nan]),
            lower_bound=measure.bounds[0],
            upper_bound=measure.bounds[1],
        )
    return columns
