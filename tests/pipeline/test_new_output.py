"""The steps of docs/architecture.md that add a table and a figure."""

import re
import textwrap
import zipfile

import pytest

import altruism
from support.study import ROOT

STEP = re.compile(r"`([\w/.]+)`:\n\n   ```python\n(.*?)   ```", re.DOTALL)


@pytest.mark.slow
def test_three_files_add_a_table_and_a_figure_to_the_report_and_the_archive(clone):
    steps = STEP.findall((ROOT / "docs/architecture.md").read_text())
    assert len(steps) == 3
    for path, code in steps:
        with (clone.directory / path).open("a") as stream:
            stream.write(textwrap.dedent(code))
    clone.write_config(
        grid={"learning_rate": [0.1, 0.5]},
        scenarios={"noisy": {"noise": 0.1}, "quiet": {"noise": 0}},
        figures={"formats": "png", "dpi": 50},
    ).run_snakemake("write_archive")

    replicates = altruism.load(clone.results, "noisy")
    expected = replicates["donations"].map(max).groupby(replicates["learning_rate"]).max()
    table = clone.read_table("scenarios/noisy/top_donations.csv")
    assert table["top_donation"].tolist() == pytest.approx(expected.tolist())
    assert "The largest final donation" in (clone.results / "report.html").read_text()
    with zipfile.ZipFile(clone.results / "archive.zip") as archive:
        names = [name.partition("scenarios/")[2] for name in archive.namelist()]
    assert {"noisy/top_donations.csv", "noisy/top_donations.png"} <= set(names)
    assert "quiet/top_donations.csv" not in names
