"""The default target, for each shape of study."""

import re
import zipfile

import numpy as np
import pandas as pd
import pytest

import altruism
from support.study import HEADLINES, SUMMARY, Study, parse_job_counts

FIGURES = (
    "histograms",
    "histograms_all",
    "trajectories",
    "mean_donation",
    "gini_bins",
    "gini_donations",
)
RANGES = {"learning_rate": [0.1, 0.9], "max_steps": [1000, 100_000]}
SHAPES = {
    "noisy": {"noise": 0.1},
    "single": {"learning_rate": 0.5, "habituation": 0, "replicates": 1},
    "one $axis$": {"grid": {"agents": {"from": 5, "to": 500, "points": 3, "scale": "log"}}},
    "facets": {
        "grid": {
            "habituation": [0.2, 0.8],
            "start": ["complement", "independent"],
            "agents": [9, 10],
        }
    },
    "2020": {"sensitivity": {"points": 16, "ranges": RANGES}},
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("shapes")).write_config(scenarios=SHAPES, label="A trial")
    study.output = study.run_snakemake()
    return study


def test_the_run_is_brief_and_ends_with_the_headlines(finished):
    lines = finished.output.splitlines()
    assert len(lines) < 70
    assert re.search(r"^noisy +2 +0\.\d{3} +0\.\d{3} +0\.\d{3}$", finished.output, re.M)
    assert f"Report:  {finished.results}/report.html" in lines
    assert set(finished.read_table("claims.csv")["verdict"]) == {"not tested"}
    assert "Nothing to be done" in finished.run_snakemake()


@pytest.mark.parametrize("scenario", SHAPES)
def test_every_shape_gets_every_figure(finished, scenario):
    for name in FIGURES:
        stem = finished.results / "scenarios" / scenario / name
        assert stem.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
        assert stem.with_suffix(".pdf").read_bytes().startswith(b"%PDF")


def test_the_tables_agree_with_the_agents(finished):
    rows = altruism.load(finished.results, "noisy")
    cell = rows.query("learning_rate == 0.5 and habituation == 0.5")
    donations = np.stack(cell["donations"]).astype(float)
    frequencies = np.histogram(donations, np.arange(11) / 10)[0] / donations.size
    summary = finished.read_table("scenarios/noisy/summary.csv").iloc[2]
    assert summary["mean_donation"] == pytest.approx(donations.mean())
    half = 3.182446 * donations.mean(axis=1).std(ddof=1) / 2
    assert summary["mean_donation_high"] == pytest.approx(donations.mean() + half)
    assert summary["gini_bins"] == pytest.approx(
        np.abs(frequencies[:, None] - frequencies).sum() / 20
    )
    bars = finished.read_table("scenarios/noisy/histograms.parquet").query("cell == 2")
    assert bars["donation_frequency"].tolist() == pytest.approx(frequencies)

    last = finished.read_table("scenarios/noisy/trajectories.parquet").query(
        "cell == 2 and step == 40"
    )
    assert set(cell["steps"]) == {40}
    assert last["mean_donation"].item() == pytest.approx(donations.mean())
    assert last["spread"].item() == pytest.approx(donations.std(axis=1).mean())

    headline = finished.read_table("headlines.csv").iloc[0]
    assert headline["mean_donation"] == pytest.approx(
        rows.query("habituation < 1")["mean_donation"].mean()
    )
    engel = finished.read_table("datasets/engel/histogram.csv")["frequency"]
    distances = finished.read_table("comparisons/noisy/engel/distances.csv")
    # Engel's gifts are whole tokens of ten, and ten tokens share the last bin with nine.
    tokens = np.rint(donations * 10).astype(int).clip(max=9)
    gifts = np.bincount(tokens.ravel(), minlength=10) / tokens.size
    assert distances["total_variation"][2] == pytest.approx(np.abs(gifts - engel).sum() / 2)
    best = finished.read_table("comparisons/noisy/engel/best.csv")
    assert best["total_variation"].item() == distances["total_variation"].min()


def test_a_parameter_with_no_effect_has_no_sensitivity(finished):
    table = finished.read_table("scenarios/2020/sensitivity.csv").set_index(
        ["measure", "parameter"]
    )
    assert (table.loc["mean_donation", "max_steps"].drop("sampling_share") == 0).all()
    # The only other parameter accounts for all variance that is not sampling error.
    learning_rate = table.loc["mean_donation", "learning_rate"]
    assert learning_rate["total"] > 0
    assert learning_rate["total_low"] < 1 < learning_rate["total_high"]


def test_snakemakes_own_report_and_linter(finished):
    finished.run_snakemake("--report", str(finished.directory / "report.zip"))
    names = zipfile.ZipFile(finished.directory / "report.zip").namelist()
    assert sum(name.endswith("/histograms.png") for name in names) == len(SHAPES)
    # A script would cost a process for each job, so the rules keep their short `run` blocks.
    lints = set(re.findall(r"^ +\* (.+):$", finished.run_snakemake("--lint", fails=True), re.M))
    assert lints == {"Migrate long run directives into scripts or notebooks"}


def test_load_lists_the_scenarios_that_there_are(finished):
    with pytest.raises(altruism.AltruismError, match="2020, facets, noisy"):
        altruism.load(finished.results, "nosy")


def test_drift_collapse_and_unconverged_runs_are_reported(study):
    model = {
        "agents": 200,
        "transient": 100,
        "window": 100,
        "max_steps": 400,
        "slope_tolerance": 0.001,
    }
    one = {"grid": {"habituation": 0.5}}
    scenarios = {
        "stationary": one,
        "drifting": one | {"free_rider_share": 0.01},
        "collapsed": one | {"free_rider_share": 0.5},
        "unconverged": one | {"noise": 0.1, "slope_tolerance": 0},
    }
    study.write_config(model=model, scenarios=scenarios, replicates=10).run_snakemake(HEADLINES)
    rows = pd.concat(study.read_table(f"scenarios/{name}/summary.csv") for name in scenarios)
    assert rows["drifting"].tolist() == [False, True, False, False]
    assert rows["collapsed_share"].tolist() == [0, 0, 1, 0]
    assert rows["unconverged"].tolist() == [0, 0, 0, 10]


def test_many_small_cells_share_jobs(study):
    sample = {"method": "latin_hypercube", "points": 2000, "ranges": RANGES}
    study.write_config(scenarios={"noisy": {"sample": sample}})
    assert parse_job_counts(study.run_snakemake(SUMMARY, "-n"))["simulate_batch"] < 20
