"""The paths of the shipped project files, and the layout of the results."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel has the rules and examples inside the package; a clone has them at its top level.
PROJECT = _PACKAGE / "_project" if (_PACKAGE / "_project").is_dir() else _PACKAGE.parents[1]
WORKFLOW = PROJECT / "workflow" / "main.smk"

RESULTS = Path("results")
STORE = RESULTS / "cells"
FINGERPRINTS = RESULTS / ".fingerprints"
SCENARIOS = RESULTS / "scenarios"
DATASETS = RESULTS / "datasets"
COMPARISONS = RESULTS / "comparisons"
FITS = RESULTS / "fits"
HEADLINES = RESULTS / "headlines.csv"
CLAIMS = RESULTS / "claims.csv"
REPORT = RESULTS / "report.html"

# Columns of user-supplied text, which may look like numbers, blanks or formulas.
TEXT_COLUMNS = (
    *("scenario", "dataset", "treatment", "fitted_treatment", "reference", "fit", "label"),
    *("source", "rule_file", "edge_list_path", "start_dataset", "schedule"),
)
