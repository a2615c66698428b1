from pathlib import Path

from snakemake.utils import min_version

from altruism.execution.drawing_workers import reset_interactive_backend
from altruism.pipeline.rule_functions import Pipeline

min_version("9.27")

reset_interactive_backend()
pipeline = Pipeline(workflow, config)
SCENARIOS = list(pipeline.study.scenarios)
DATASETS = list(pipeline.study.datasets)
FITS = list(pipeline.study.fits)
FIGURE_SETTINGS = pipeline.study.settings.figures


report: "report.rst"


wildcard_constraints:
    scenario="[^/]+",
    dataset="[^/]+",
    fit="[^/]+",
    part=r"\d+",


include: "rules/common.smk"
include: "rules/simulate.smk"
include: "rules/tables.smk"
include: "rules/datasets.smk"
include: "rules/figures.smk"
include: "rules/scenario_outputs.smk"
include: "rules/fits.smk"
include: "rules/report.smk"
include: "rules/prune.smk"


onstart:
    pipeline.start_run()


onsuccess:
    pipeline.finish_run()
