# The paper's claims, the report and the archive.

lazy from altruism.paper.claims import evaluate_claims
lazy from altruism.paper.experiments import is_shipped_model
lazy from altruism.report.archive import write_archive
lazy from altruism.report.description import describe_study, list_source_texts
lazy from altruism.report.page import write_report
lazy from altruism.report.reproducibility import describe_commits


rule evaluate_claims:
    """Compare the paper's claims with our values."""
    input:
        summaries=expand(rules.aggregate_scenario.output.summary, scenario=SCENARIOS),
        paper_bins=expand(rules.aggregate_scenario.output.paper_bins, scenario=SCENARIOS),
        fingerprints=pipeline.track_changes("evaluate_claims", "tables", pipeline.study.scenarios),
    output:
        claims=report("results/claims.csv", category="Headlines"),
    log:
        "results/logs/evaluate_claims.log",
    localrule: True
    run:
        with pipeline.run_step(input, log):
            paths = get_paths(input)
            evaluate_claims(
                paths["summaries"], paths["paper_bins"], is_shipped_model(), Path(output.claims)
            )


# Every table and figure of this config, by the kind of directory that it is in.
RESULT_FILES = {
    "overview_paths": [
        *rules.evaluate_claims.output,
        *rules.collect_headlines.output,
        *(rules.draw_pooled.output if SCENARIOS else []),
        *(rules.rank_fits.output if FITS else []),
    ],
    "scenario_paths": [path for paths in SCENARIO_RESULTS.values() for path in paths],
    "dataset_paths": expand(rules.describe_dataset.output, dataset=DATASETS),
    "comparison_paths": expand(
        [*rules.compare_with_dataset.output, *rules.draw_comparison.output],
        scenario=SCENARIOS,
        dataset=DATASETS,
    ),
    "fit_paths": expand([*rules.report_fit.output, *rules.draw_fit.output], fit=FITS),
}


rule write_report:
    """Write one HTML file that works offline."""
    input:
        **RESULT_FILES,
        fingerprints=pipeline.track_changes(
            "write_report",
            "report",
            pipeline.study,
            pipeline.study.describe_edge_lists(),
            lambda _: list_source_texts(pipeline.study),
        ),
    output:
        "results/report.html",
    log:
        "results/logs/write_report.log",
    localrule: True
    run:
        with pipeline.run_step(input, log):
            paths = {name: [*map(Path, input[name])] for name in RESULT_FILES}
            write_report(describe_study(pipeline.study), **paths, report_path=Path(output[0]))


rule write_archive:
    """Write one zip file with the results, and the config and code that reproduce them."""
    input:
        results=[
            *rules.write_report.output,
            *(path for paths in RESULT_FILES.values() for path in paths),
        ],
        fingerprints=pipeline.track_changes(
            "write_archive",
            "report",
            pipeline.study,
            lambda _: describe_commits(pipeline.study.config_paths),
        ),
    output:
        archive="results/archive.zip",
    log:
        "results/logs/write_archive.log",
    localrule: True
    run:
        with pipeline.run_step(input, log):
            result_paths = get_paths(input)["results"]
            write_archive(describe_study(pipeline.study), result_paths, Path(output.archive))
        logger.info(f"Archive: {Path(output.archive).resolve()}")
