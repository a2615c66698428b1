# From cell files to each scenario's tables, and the headlines.

lazy from altruism.tables.aggregation import aggregate_scenario
lazy from altruism.tables.headlines import collect_headlines


rule aggregate_scenario:
    """Stream a scenario's cells into its tables."""
    input:
        unpack(pipeline.get_scenario_inputs),
    output:
        replicates="results/scenarios/{scenario}/replicates.parquet",
        summary="results/scenarios/{scenario}/summary.csv",
        histograms="results/scenarios/{scenario}/histograms.parquet",
        paper_bins="results/scenarios/{scenario}/paper_bins.parquet",
        trajectories="results/scenarios/{scenario}/trajectories.parquet",
        headline="results/scenarios/{scenario}/headline.csv",
        pooled="results/scenarios/{scenario}/pooled.csv",
        design="results/scenarios/{scenario}/design.json",
        cells="results/scenarios/{scenario}/cells.csv",
    log:
        "results/logs/aggregate_scenario/{scenario}.log",
    priority: 10
    localrule: True
    params:
        scenario=pipeline.get_scenario,
        store=pipeline.plan.index,
        old_indices=lambda wildcards, output: Path(output.summary).with_name("sensitivity.csv"),
    run:
        with pipeline.run_step(input, log):
            params.old_indices.unlink(missing_ok=True)  # The design may no longer have any.
            aggregate_scenario(params.scenario, params.store, get_paths(output))


add_scenario_results(SCENARIOS, rules.aggregate_scenario)


rule collect_headlines:
    """Concatenate every scenario's pooled values."""
    input:
        headlines=expand(rules.aggregate_scenario.output.headline, scenario=SCENARIOS),
        fingerprints=pipeline.track_changes(
            "collect_headlines", "tables", pipeline.study.scenarios, pipeline.study.settings.label
        ),
    output:
        headlines=report("results/headlines.csv", category="Headlines"),
    log:
        "results/logs/collect_headlines.log",
    localrule: True
    params:
        label=lambda wildcards: pipeline.study.settings.label,
    run:
        with pipeline.run_step(input, log):
            collect_headlines(map(Path, input.headlines), params.label, Path(output.headlines))
