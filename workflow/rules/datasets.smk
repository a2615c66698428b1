# Laboratory data, and the model's distance from them.

lazy from altruism.lab.summary import describe_dataset
lazy from altruism.tables.comparison import compare_with_dataset


rule describe_dataset:
    """Read a dataset. Its priority is high, so that an error in the file shows at once."""
    input:
        # The dataset includes the file's checksum, so the file's date does not matter.
        fingerprints=pipeline.track_changes(
            "describe_dataset", "tables", pipeline.get_dataset, pipeline.study.settings.seed
        ),
    output:
        histogram="results/datasets/{dataset}/histogram.csv",
        summary="results/datasets/{dataset}/summary.csv",
        contrasts="results/datasets/{dataset}/contrasts.csv",
    log:
        "results/logs/describe_dataset/{dataset}.log",
    priority: 100
    localrule: True
    params:
        dataset=pipeline.get_dataset,
        seed=pipeline.study.settings.seed,
    run:
        with pipeline.run_step(input, log):
            describe_dataset(
                params.dataset.name,
                params.dataset.settings,
                params.seed,
                summary_path=Path(output.summary),
                histogram_path=Path(output.histogram),
                contrasts_path=Path(output.contrasts),
            )


rule compare_with_dataset:
    """Measure each cell's distance from a dataset."""
    input:
        summary=rules.aggregate_scenario.output.summary,
        headline=rules.aggregate_scenario.output.headline,
        paper_bins=rules.aggregate_scenario.output.paper_bins,
        dataset_summary=rules.describe_dataset.output.summary,
        dataset_histogram=rules.describe_dataset.output.histogram,
        fingerprints=pipeline.track_changes(
            "compare_with_dataset",
            "tables",
            pipeline.get_scenario,
            pipeline.get_dataset,
            pipeline.study.settings.seed,
        ),
    output:
        distances="results/comparisons/{scenario}/{dataset}/distances.csv",
        best="results/comparisons/{scenario}/{dataset}/best.csv",
        histogram="results/comparisons/{scenario}/{dataset}/histogram.csv",
    log:
        "results/logs/compare_with_dataset/{scenario}/{dataset}.log",
    localrule: True
    params:
        scenario=pipeline.get_scenario,
        store=pipeline.plan.index,
    run:
        with pipeline.run_step(input, log):
            compare_with_dataset(
                params.scenario, params.store, get_paths(input), get_paths(output)
            )
