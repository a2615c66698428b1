# The further tables and figures of a scenario. Each section says which scenarios have them, gives
# their rules, and adds their files to the results. A rule that reads the store has summary.csv as
# its input, since that is written once all cells are there.

lazy from altruism.figures.network_charts import build_degree_chart, build_snapshot_chart
lazy from altruism.figures.run_charts import build_event_chart, build_history_chart
lazy from altruism.figures.sobol_chart import build_sensitivity_chart
lazy from altruism.tables.extension_tables import (
    aggregate_events,
    aggregate_histories,
    aggregate_networks,
)
lazy from altruism.tables.sensitivity import analyze_sensitivity

# Sobol indices
SENSITIVITY_SCENARIOS = select_scenarios(lambda scenario: scenario.design.method == "sensitivity")


rule analyze_sensitivity:
    """Compute Sobol indices."""
    input:
        summary=rules.aggregate_scenario.output.summary,
        fingerprints=pipeline.track_changes("analyze_sensitivity", "tables", pipeline.get_scenario),
    output:
        indices="results/scenarios/{scenario}/sensitivity.csv",
    log:
        "results/logs/analyze_sensitivity/{scenario}.log",
    wildcard_constraints:
        scenario=match_names(SENSITIVITY_SCENARIOS),
    localrule: True
    params:
        scenario=pipeline.get_scenario,
    run:
        with pipeline.run_step(input, log):
            analyze_sensitivity(params.scenario, Path(input.summary), Path(output.indices))


rule draw_sensitivity:
    """Draw the Sobol indices."""
    input:
        summary=rules.aggregate_scenario.output.summary,
        indices=rules.analyze_sensitivity.output.indices,
        fingerprints=track_scenario_figure("draw_sensitivity"),
    output:
        sensitivity=list_scenario_figure_files("sensitivity"),
    log:
        "results/logs/draw_sensitivity/{scenario}.log",
    localrule: True
    run:
        with pipeline.run_step(input, log):
            builders = {"sensitivity": build_sensitivity_chart}
            draw_figures(builders, wildcards, input, get_paths(output))


add_scenario_results(SENSITIVITY_SCENARIOS, rules.analyze_sensitivity, rules.draw_sensitivity)

# Networks
NETWORK_SCENARIOS = select_scenarios(lambda scenario: scenario.has_network)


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
        scenario=match_names(NETWORK_SCENARIOS),
    localrule: True
    params:
        scenario=pipeline.get_scenario,
        store=pipeline.plan.index,
    run:
        with pipeline.run_step(input, log):
            aggregate_networks(params.scenario, params.store, **get_paths(output))


rule draw_networks:
    """Draw one replicate's network, and donations by degree."""
    input:
        summary=rules.aggregate_scenario.output.summary,
        nodes=rules.aggregate_networks.output.snapshot_nodes,
        edges=rules.aggregate_networks.output.snapshot_edges,
        degrees=rules.aggregate_networks.output.degrees,
        fingerprints=track_scenario_figure("draw_networks"),
    output:
        network=list_scenario_figure_files("network"),
        degree=list_scenario_figure_files("degree"),
    log:
        "results/logs/draw_networks/{scenario}.log",
    localrule: True
    run:
        with pipeline.run_step(input, log):
            builders = {"network": build_snapshot_chart, "degree": build_degree_chart}
            draw_figures(builders, wildcards, input, get_paths(output))


add_scenario_results(NETWORK_SCENARIOS, rules.aggregate_networks, rules.draw_networks)

# Schedules
SCHEDULED_SCENARIOS = select_scenarios(lambda scenario: scenario.has_schedule)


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
        pooled_effects="results/scenarios/{scenario}/pooled_effects.csv",
    log:
        "results/logs/aggregate_events/{scenario}.log",
    wildcard_constraints:
        scenario=match_names(SCHEDULED_SCENARIOS),
    localrule: True
    params:
        scenario=pipeline.get_scenario,
        store=pipeline.plan.index,
    run:
        with pipeline.run_step(input, log):
            aggregate_events(params.scenario, params.store, **get_paths(output))


rule draw_events:
    """Draw the runs with their events beside the runs without them."""
    input:
        summary=rules.aggregate_scenario.output.summary,
        trajectories=rules.aggregate_scenario.output.trajectories,
        events=rules.aggregate_events.output.events,
        unscheduled=rules.aggregate_events.output.trajectories,
        fingerprints=track_scenario_figure("draw_events"),
    output:
        events=list_scenario_figure_files("events"),
    log:
        "results/logs/draw_events/{scenario}.log",
    localrule: True
    run:
        with pipeline.run_step(input, log):
            builders = {"events": build_event_chart}
            draw_figures(builders, wildcards, input, get_paths(output))


add_scenario_results(SCHEDULED_SCENARIOS, rules.aggregate_events, rules.draw_events)

# Tracked agents
TRACKED_SCENARIOS = select_scenarios(lambda scenario: scenario.has_tracked_agents)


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
        scenario=match_names(TRACKED_SCENARIOS),
    localrule: True
    params:
        scenario=pipeline.get_scenario,
        store=pipeline.plan.index,
    run:
        with pipeline.run_step(input, log):
            aggregate_histories(params.scenario, params.store, **get_paths(output))


rule draw_agent_histories:
    """Draw the histories of the tracked agents."""
    input:
        summary=rules.aggregate_scenario.output.summary,
        histories=rules.aggregate_histories.output.histories,
        fingerprints=track_scenario_figure("draw_agent_histories"),
    output:
        agent_histories=list_scenario_figure_files("agent_histories"),
    log:
        "results/logs/draw_agent_histories/{scenario}.log",
    localrule: True
    run:
        with pipeline.run_step(input, log):
            builders = {"agent_histories": build_history_chart}
            draw_figures(builders, wildcards, input, get_paths(output))


add_scenario_results(TRACKED_SCENARIOS, rules.aggregate_histories, rules.draw_agent_histories)
