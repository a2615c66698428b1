# Fits to laboratory data. Each round is proposed here, and simulated by `simulate_batch`.

from altruism.execution.drawing_workers import draw_on_worker

lazy from altruism.figures.fit_charts import draw_fit
lazy from altruism.fitting.results import rank_fits, report_fit


rule propose_fit_round:
    """Choose the cells of a fit's next round."""
    input:
        previous_round=pipeline.get_previous_round,
    output:
        manifest=".snakemake/altruism/{batch}.json",
    log:
        "results/logs/propose_fit_round/{batch}.log",
    wildcard_constraints:
        batch=r"fit-\w+-\d+",
    localrule: True
    params:
        rounds=pipeline.get_fit_rounds,
        max_replicate_count=pipeline.study.settings.replicates_per_job,
    run:
        with pipeline.run_step(input, log):
            params.rounds.propose_round(
                wildcards.batch, Path(output.manifest), params.max_replicate_count
            )


rule report_fit:
    """Write the tables of a finished fit."""
    input:
        unpack(pipeline.get_fit_inputs),
        # An error in a dataset is reported by the rule that describes it.
        datasets=expand(rules.describe_dataset.output.summary, dataset=DATASETS),
    output:
        check="results/fits/{fit}/check.csv",
        predictive="results/fits/{fit}/predictive.csv",
        posterior="results/fits/{fit}/posterior.csv",
        samples="results/fits/{fit}/samples.csv",
        differences="results/fits/{fit}/differences.csv",
        best="results/fits/{fit}/best.csv",
        distances="results/fits/{fit}/distances.csv",
        histogram="results/fits/{fit}/histogram.csv",
        trials="results/fits/{fit}/trials.csv",
        cells="results/fits/{fit}/cells.csv",
    log:
        "results/logs/report_fit/{fit}.log",
    localrule: True
    params:
        fit=pipeline.get_fit,
    run:
        with pipeline.run_step(input, log):
            report_fit(
                pipeline.fit_rounds[params.fit.name].advance_search(),
                pipeline.plan.index.root,
                pipeline.study.datasets.values(),
                get_paths(output),
            )


rule rank_fits:
    """Rank the fits that share a dataset by their evidence."""
    input:
        checks=expand(rules.report_fit.output.check, fit=FITS),
        fingerprints=pipeline.track_changes("rank_fits", "tables", pipeline.study.fits),
    output:
        ranking="results/fit_ranking.csv",
    log:
        "results/logs/rank_fits.log",
    localrule: True
    run:
        with pipeline.run_step(input, log):
            rank_fits(get_paths(input)["checks"], Path(output.ranking))


rule draw_fit:
    """Draw a fit's predictive check, its posterior and its best cell."""
    input:
        **dict(rules.report_fit.output.items()),
        fingerprints=pipeline.track_changes(
            "draw_fit", "figures", pipeline.get_fit, FIGURE_SETTINGS, pipeline.study.settings.label
        ),
    output:
        predictive=list_figure_files("results/fits/{fit}/predictive", "Fit {fit}"),
        posterior=list_figure_files("results/fits/{fit}/posterior", "Fit {fit}"),
        pairs=list_figure_files("results/fits/{fit}/pairs", "Fit {fit}"),
        histogram=list_figure_files("results/fits/{fit}/histogram", "Fit {fit}"),
    log:
        "results/logs/draw_fit/{fit}.log",
    localrule: True
    params:
        settings=FIGURE_SETTINGS,
        label=lambda wildcards: pipeline.study.settings.label,
    run:
        with pipeline.run_step(input, log):
            draw_on_worker(
                draw_fit, get_paths(input), get_paths(output), params.settings, params.label
            )
