"""The model of Pereda et al. (2017), "The emergence of altruism as a social norm".

    sweep = altruism.run_sweep(grid={"learning_rate": [0.2, 0.4]}, noise=0.1)
    sweep = altruism.load_sweep("results", "large_noise")
    altruism.plot_heatmap(sweep, "mean_donation")

`run_sweep` and `load_sweep` return a scenario's tables, and the `plot_` functions draw them.
`run_fit` estimates parameters from data. `simulate` and `load` return every agent's final state.
`simulate_sessions` and `estimate_power` serve experimenters. docs/python.md is the manual.
"""

# Snakemake imports this package at every start, so each name is loaded on first use.
from altruism.errors import AltruismError
lazy from altruism.api.cell_calls import (
    build_graph,
    load,
    load_agents,
    load_graph,
    simulate,
    simulate_agents,
    simulate_histories,
)
lazy from altruism.api.fit_calls import run_fit
lazy from altruism.api.session_calls import estimate_power, simulate_sessions
lazy from altruism.api.sweep_calls import load_sweep, run_sweep
lazy from altruism.figures.plots import (
    plot_heatmap,
    plot_histograms,
    plot_posterior,
    plot_power,
    plot_trajectories,
)
lazy from altruism.fitting.posterior import FitResult
lazy from altruism.parameters import Parameters
lazy from altruism.statistics.distributions import assign_bins
lazy from altruism.tables.final_state import FinalState
lazy from altruism.tables.sweep import Sweep

__all__ = [
    "AltruismError",
    "FinalState",
    "FitResult",
    "Parameters",
    "Sweep",
    "assign_bins",
    "build_graph",
    "estimate_power",
    "load",
    "load_agents",
    "load_graph",
    "load_sweep",
    "plot_heatmap",
    "plot_histograms",
    "plot_posterior",
    "plot_power",
    "plot_trajectories",
    "run_fit",
    "run_sweep",
    "simulate",
    "simulate_agents",
    "simulate_histories",
    "simulate_sessions",
]
