"""Paths: of the shipped project files, and of the outputs below the working directory."""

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
