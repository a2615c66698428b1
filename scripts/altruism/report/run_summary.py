"""The lines that a finished run prints."""

import csv
from collections import Counter
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path

from tabulate import tabulate

from altruism import layout


def _read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def format_run_summary(results: Path, label: str, fits: Iterable[str]) -> str:
    """The headline table, and the paths to open."""
    headlines = [row for row in _read_rows(results / layout.HEADLINES.name) if row["cells"] != "0"]
    columns = [*takewhile(lambda name: name != "cells", headlines[0] if headlines else ())]
    columns += ["cells", "mean_donation", "mean_aspiration", "gini_bins"]
    rows = [[row[name] for name in columns] for row in headlines[:30]]
    header = [*columns[:-1], "gini_bins (pooled)"]
    verdicts = Counter(row["verdict"] for row in _read_rows(results / layout.CLAIMS.name))
    lines = [label] if label else []
    if rows:
        lines += [
            tabulate(
                rows, header, floatfmt=["g"] * (len(header) - 3) + [".3f"] * 3, disable_numparse=[0]
            ),
            "",
        ]
    if len(rows) < len(headlines):
        lines += [f"The other {len(headlines) - len(rows)} rows are in {layout.HEADLINES.name}."]
    for directory in (results / layout.FITS.name / name for name in fits):
        lines += [f"Fit:     {directory.resolve()}"]
        for row in _read_rows(directory / "check.csv"):
            prefix = f"{row['treatment'].removeprefix("'")}: " if row["treatment"] else ""
            lines += [f"         {prefix}{row['summary']}"]
    if verdicts.keys() - {"not tested"}:
        lines += ["Claims:  " + ", ".join(f"{name}: {count}" for name, count in verdicts.items())]
    if rows:
        lines += [f"Figures: {(results / layout.SCENARIOS.name).resolve()}"]
    return "\n".join(["", *lines, f"Report:  {(results / layout.REPORT.name).resolve()}", ""])
