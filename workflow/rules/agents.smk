# Tables for the scenarios that have networks, schedules or tracked agents.
# They read the store. summary.csv is their input since it is written once all cells are there.

lazy from altruism.tables.extension_tables import (
    aggregate_events,
    aggregate_histories,
    aggregate_networks,
)

NETWORK_SCENARIOS = [name for name in SCENARIOS if pipeline.study.scenarios[name].has_network]
SCHEDULED_SCENARIOS = [name for name in SCENARIOS if pipeline.study.scenarios[name].has_schedule]
TRACKED_SCENARIOS = [
    name for name in SCENARIOS if pipeline.study.scenarios[name].has_tracked_agents
]


rule aggregate_networks:
    """Tabulate donations by degree, and the first replicate of a few networks."""
    input:
        summary=rules.aggregate_scenario.output.summary,
        fingerprints=pipeline.track_changes("aggregate_networks", "tables", pipeline.get_scenario),
    output:
        degrees="results/scenarios/{scenario}/degrees.csv",
        snapshot_nodes="results/scenarios/{scenario}/snapshot_nodes.parquet",
        snapshot_edges="results/scenarios/{scenario}/snapshot_edges.parquet",
    log:
        "results/logs/aggregate_networks/{scenario}.log",
    wildcard_constraints:
        scenario=match_scenarios(NETWORK_SCENARIOS),
    localrule: True
    params:
        scenario=pipeline.get_scenario,
        store=pipeline.plan.index,
    run:
        with pipeline.run_step(input, log):
            aggregate_networks(params.scenario, params.store, **get_paths(output))


rule aggregate_events:
    """Tabulate the events, and compare each run with its pair without them."""
    input:
        summary=rules.aggregate_scenario.output.summary,
        fingerprints=pipeline.track_changes("aggregate_events", "tables", pipeline.get_scenario),
    output:
        events="results/scenarios/{scenario}/events.csv",
        trajectories="results/scenarios/{scenario}/unscheduled_trajectories.parquet",
        effects="results/scenarios/{scenario}/effects.csv",
        cells="results/scenarios/{scenario}/unscheduled_cells.csv",
    log:
        "results/logs/aggregate_events/{scenario}.log",
    wildcard_constraints:
        scenario=match_scenarios(SCHEDULED_SCENARIOS),
    localrule: True
    params:
        scenario=pipeline.get_scenario,
        store=pipeline.plan.index,
    run:
        with pipeline.run_step(input, log):
            aggregate_events(params.scenario, params.store, **get_paths(output))


rule aggregate_histories:
    """Tabulate the states of the tracked agents."""
    input:
        summary=rules.aggregate_scenario.output.summary,
        fingerprints=pipeline.track_changes("aggregate_histories", "tables", pipeline.get_scenario),
    output:
        histories="results/scenarios/{scenario}/histories.parquet",
    log:
        "results/logs/aggregate_histories/{scenario}.log",
    wildcard_constraints:
        scenario=match_scenarios(TRACKED_SCENARIOS),
    localrule: True
    params:
        scenario=pipeline.get_scenario,
        store=pipeline.plan.index,
    run:
        with pipeline.run_step(input, log):
            aggregate_histories(params.scenario, params.store, **get_paths(output))
