"""A user's dataset in the workflow, fits to it, and their figures."""

import dataclasses
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import altruism
from altruism.errors import AltruismError
from altruism.figures import fit_charts as fit_figures
from altruism.fitting.inference import read_fitted_treatments
from altruism.report.fit_section import build_fit_section
from altruism.report.result_files import ResultDirectory
from altruism.statistics.distributions import compute_histograms
from altruism.store.tables import read_csv
from altruism.study.definition import read_study
from support.figure_checks import assert_legible, build_styled
from support.study import Study, parse_job_counts

MODEL = {"agents": 500, "transient": 40, "window": 10, "max_steps": 50, "noise_rule": "additive"}
# By treatment. A label is text, even if it looks like a number or a formula.
TRUTH = {
    "01": {"noise": 0.1, "egalitarian_share": 0.2},
    "=high": {"noise": 0.3, "egalitarian_share": 0.2},
}
FREE = {"noise": [0, 0.6], "egalitarian_share": [0, 0.5]}
FITS = {
    "both": {"dataset": "lab", "free": FREE, "replicates": 6},
    "learners": {
        "dataset": "lab",
        "treatment": "01",
        "free": {
            "noise": {"from": 0.01, "to": 1, "scale": "log"},
            "noise_rule": ["additive", "lapse"],
            "window": [2, 10],
        },
        "budget": 24,
        "fresh_replicates": 2,
    },
}
DATASET = {"path": "lab.csv", "donation": "gave", "endowment": 100, "by": "arm"}
MODEL_WITHOUT_FREE = {k: v for k, v in MODEL.items() if k not in FITS["learners"]["free"]}
RANKING = "results/fit_ranking.csv"


def create_study(directory, **changes):
    study, parts = Study(directory), []
    for treatment, truth in TRUTH.items():
        donations = altruism.simulate(**MODEL, **truth, replicates=1, seed=5)["donations"][0]
        parts.append(pd.DataFrame({"arm": treatment, "gave": 100 * donations}))
    pd.concat(parts).to_csv(directory / "lab.csv", index=False, float_format="%.4f")
    config = {"model": MODEL, "scenarios": {}, "datasets": {"lab": DATASET}, "fits": FITS}
    return study.write_config(**config | changes)


def read_fit_table(study, name, fit="both"):
    return read_csv(study.results / "fits" / fit / f"{name}.csv")


def read_figure_tables(study, fit):
    names = [field.name for field in dataclasses.fields(altruism.FitResult)]
    return altruism.FitResult(*(read_fit_table(study, name, fit) for name in names))


def compute_distance(study, best, replicates):
    """The total variation between these replicates of the cell `best` and the first treatment."""
    parameters = best[[*MODEL, *FREE]]
    donations = altruism.simulate(**parameters, replicates=replicates.stop)["donations"]
    model = compute_histograms(np.stack(donations[replicates.start :])).mean(axis=0)
    data = read_csv(study.results / "datasets/lab/histogram.csv")["frequency"][:10]
    return np.abs(model - data).sum() / 2


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    study = create_study(tmp_path_factory.mktemp("fit"))
    study.run_snakemake(RANKING)
    return study


def test_each_treatment_has_a_posterior_around_its_true_parameters(finished):
    posterior = read_fit_table(finished, "posterior")
    assert list(zip(posterior["treatment"], posterior["parameter"], strict=True)) == [
        (treatment, name) for treatment in TRUTH for name in FREE
    ]
    for row in posterior.itertuples():
        # The width is about four standard deviations. test_fit_coverage.py tests the coverage.
        assert abs(row.median - TRUTH[row.treatment][row.parameter]) < row.high - row.low
        assert row.low < row.median < row.high
        assert [row.prior_low, row.prior_high] == FREE[row.parameter]
    assert (posterior.query("parameter == 'noise'")["width_ratio"] < 0.5).all()
    assert not read_fit_table(finished, "check")["rejected"].any()
    weights = read_fit_table(finished, "samples").groupby("treatment")["weight"].sum()
    assert weights.tolist() == pytest.approx([1, 1])


def test_differences_show_the_parameter_that_the_treatment_changed(finished):
    noise, share = read_fit_table(finished, "differences").itertuples()
    assert (noise.treatment, noise.reference, noise.parameter) == ("=high", "01", "noise")
    assert noise.low > 0 and noise.median == pytest.approx(0.2, abs=0.06)
    assert share.low < 0 < share.high
    assert read_fit_table(finished, "differences", "learners").empty


def test_fits_to_one_treatment_are_ranked(finished):
    ranking = read_csv(finished.directory / RANKING)
    assert ranking[["treatment", "rank", "fit", "rejected"]].to_numpy().tolist() == [
        ["01", 1, "both", False],
        ["01", 2, "learners", True],
        ["=high", 1, "both", False],
    ]
    first, second, _ = ranking["log_evidence"]
    assert ranking["log_bayes_factor"].tolist() == pytest.approx([0, second - first, 0])


def test_the_best_distance_comes_from_fresh_replicates(finished):
    best = read_fit_table(finished, "best").iloc[0]
    assert best["total_variation"] == pytest.approx(compute_distance(finished, best, range(6, 106)))
    assert best["total_variation"] < 0.08
    # The replicates alone would give a margin of about 0.003.
    assert best["total_variation_high"] > best["total_variation"] + 0.02
    donations = altruism.simulate(**best[[*MODEL, *FREE]], replicates=106)["donations"][6:]
    margin = stats.t.ppf(0.975, 99) * stats.sem(np.stack(donations).mean(axis=1))
    assert best["mean_donation_high"] - best["mean_donation_low"] == pytest.approx(2 * margin, 0.1)
    assert best["fixed_share"] == best["egalitarians"] / 500
    assert best["total_variation_without_fixed"] > 0.15
    fitted = read_fit_table(finished, "distances").query("fitted")
    assert fitted["treatment"].tolist() == fitted["fitted_treatment"].tolist() == list(TRUTH)
    assert fitted["total_variation"].iloc[0] == pytest.approx(best["total_variation"])


@pytest.mark.slow
def test_a_fit_resumes_with_the_same_result_and_follows_its_data(finished, tmp_path):
    study = create_study(tmp_path)
    shutil.copytree(finished.results / "cells", study.results / "cells")
    cell_files = read_fit_table(finished, "cells")["file"].tolist()
    other_files = read_fit_table(finished, "cells", "learners")["file"].tolist()
    assert {*cell_files, *other_files} == study.list_cell_files().keys()
    for name in cell_files[-100:]:  # As after a crash.
        (study.results / name).unlink()
    assert study.list_new_cells(RANKING, cores=1) == sorted(cell_files[-100:])
    for path in finished.results.glob("fits/*/*.csv"):
        assert (study.results / path.relative_to(finished.results)).read_text() == path.read_text()

    with (study.directory / "lab.csv").open("a") as stream:
        stream.write("01,95\n" * 500)
    assert study.list_new_cells("results/fits/learners/best.csv")
    assert read_fit_table(study, "cells", "learners")["file"].tolist()[:8] == other_files[:8]
    assert read_fit_table(study, "histogram", "learners")["data"][9] == pytest.approx(0.5)
    best = read_fit_table(study, "best", "learners").iloc[0]
    assert best["total_variation"] == pytest.approx(compute_distance(study, best, range(8, 10)))


@pytest.mark.slow
def test_run_fit_returns_the_workflows_tables(finished, tmp_path):
    settings = {key: value for key, value in FITS["learners"].items() if key != "dataset"}
    table = pd.read_csv(finished.directory / "lab.csv", dtype={"arm": str})
    dataset = {key: value for key, value in DATASET.items() if key != "path"} | {"table": table}
    for results in (None, tmp_path):
        fit = altruism.run_fit(
            dataset, **settings, **MODEL_WITHOUT_FREE, name="learners", results=results
        )
        for name in ("posterior", "samples", "predictive", "histogram", "trials", "check", "best"):
            actual, expected = getattr(fit, name), read_fit_table(finished, name, "learners")
            pd.testing.assert_frame_equal(
                *(frame.drop(columns="dataset", errors="ignore") for frame in (actual, expected))
            )
    assert len(list(tmp_path.glob("cells/*/*.parquet"))) == len(
        read_fit_table(finished, "cells", "learners")
    )
    assert "rejected by the data" in altruism.plot_posterior(fit).get_suptitle()


def test_the_report_describes_and_marks_each_fit(finished):
    both, learners = (
        build_fit_section(ResultDirectory({p.name: p for p in directory.glob("*.csv")}, {}))
        for directory in (finished.results / "fits" / name for name in FITS)
    )
    assert both.label == "Fit: Both" and len(both.differences) == 2
    assert learners.label == "Fit: Learners (rejected by the data; too few samples)"
    free, fixed = both.description.partition("Free: ")[2].split("Held fixed: ")
    assert free == "Noise δ, Egalitarian share. "
    assert "= 500" in fixed and "δ =" not in fixed and "galitarian" not in fixed
    assert "additive noise adds δ z" in fixed and "lapse" not in fixed
    assert "lapse noise replaces" in learners.description
    noise = read_fit_table(finished, "best")["noise"][0]
    assert both.best["settings"][0].startswith(f"δ = {noise:.3g}, ")


def test_the_announced_time_is_of_typical_cells(tmp_path):
    """Without noise, the cell at the upper end of these ranges freezes early, and most do not."""
    fit = {"dataset": "engel", "free": {"learning_rate": [0, 1], "habituation": [0, 1]}}
    study = create_study(tmp_path, model={"agents": 200}, fits={"own": fit | {"budget": 4000}})
    output = study.run_snakemake("results/fits/own/check.csv", "--dry-run", cores=1)
    count, unit = re.search(r"fit own: .* about (\d+) (s|min) on 1 core", output).groups()
    # The games alone: 4,000 cells of 8 runs of 1.1 million games at 2.5 ns, if half are played.
    assert 44 < int(count) * {"s": 1, "min": 60}[unit] < 5 * 44


def test_a_treatment_that_the_dataset_lacks_is_an_error(tmp_path):
    fit = {"dataset": "lab", "treatment": "low", "free": FREE}
    study = create_study(tmp_path, fits={"own": fit})
    with pytest.raises(AltruismError, match=r"fits\.own\.treatment: .*`low`.*01, =high"):
        read_fitted_treatments(read_study([study.config], {}).fits["own"])
    create_study(tmp_path, fits={"own": fit | {"dataset": "engel"}})
    with pytest.raises(AltruismError, match="`engel` has no `by` column"):
        read_study([study.config], {})


def test_the_removed_tolerance_names_the_upgrade_step(tmp_path):
    study = create_study(tmp_path, fits={"own": {"dataset": "lab", "free": FREE, "tolerance": 0.1}})
    with pytest.raises(AltruismError, match=r"fits\.own: `tolerance` was removed.*Delete the key"):
        read_study([study.config], {})


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("name", fit_figures.CHART_BUILDERS)
def test_figures_are_legible(finished, fit, name):
    assert_legible(
        build_styled(fit_figures.CHART_BUILDERS[name], read_figure_tables(finished, fit))
    )


def test_figures_draw_their_tables(finished):
    tables = read_figure_tables(finished, "both")
    predictive, histogram, samples = (
        table.query("treatment == '=high'")
        for table in (tables.predictive, tables.histogram, tables.samples)
    )

    chart = fit_figures.build_predictive_chart(tables)
    bars, (medians, _, (intervals,)) = chart.figure.axes[1].containers
    assert "Warning" not in chart.caption and chart.title.endswith("predictive check")
    assert bars.datavalues.tolist() == predictive["data"].tolist()
    assert medians.get_ydata().tolist() == predictive["median"].tolist()
    ends = np.array(intervals.get_segments())[:, :, 1]
    assert ends == pytest.approx(predictive[["low", "high"]].to_numpy())

    containers = fit_figures.build_best_cell_chart(tables).figure.axes[1].containers
    expected = histogram[["data", "model", "fixed_agents"]].to_numpy().T
    assert [bars.datavalues.tolist() for bars in containers] == expected.tolist()

    ax = fit_figures.build_posterior_chart(tables).figure.axes[0]
    assert ax.get_xlabel().startswith("Noise") and ax.get_xlim() == (0, 0.6)
    noises, densities = ax.lines[1].get_data()
    assert densities.mean() == pytest.approx(1)
    assert noises @ densities / densities.sum() == pytest.approx(
        samples["weight"] @ samples["noise"], abs=1e-3
    )
    assert len(signal.find_peaks(densities, prominence=0.05 * densities.max())[0]) == 1

    (ax,) = fit_figures.build_pairs_chart(tables).figure.axes
    mean = samples["weight"] @ samples[["noise", "egalitarian_share"]]
    draws = ax.lines[1].get_xydata()
    assert (np.abs(draws.mean(axis=0) - mean) < 4 * stats.sem(draws)).all()
    assert ax.get_xlim()[1] >= 0.6 and ax.get_ylabel() == "Egalitarian share"


@pytest.mark.slow
def test_editing_a_file_reruns_only_what_depends_on_it(study):
    data = study.directory / "lab.csv"
    data.write_text("arm,role,gave\n=a,1,3\n=a,2,\nb,1,5\nb,1,\n")
    lab = {
        "path": "lab.csv",
        "donation": "gave",
        "endowment": 10,
        "where": {"role": 1},
        "by": "arm",
    }
    targets = [f"results/comparisons/noisy/{name}/distances.csv" for name in ("lab", "engel")]
    study.write_config(datasets={"lab": lab}).run_snakemake(*targets)
    summary = study.read_table("datasets/lab/summary.csv")
    assert summary[["treatment", "n", "mean_donation", "left_out"]].to_numpy().tolist() == [
        ["'=a", 1, 0.3, 2],
        ["b", 1, 0.5, 2],
    ]
    assert len(study.read_table("comparisons/noisy/lab/distances.csv")) == 8

    data.write_text("arm,role,gave\nb,1,1\nb,1,2\n")
    assert parse_job_counts(study.run_snakemake(*targets)) == {
        "describe_dataset": 1,
        "compare_with_dataset": 1,
        "total": 2,
    }
    assert study.read_table("datasets/lab/histogram.csv")["frequency"][:4].tolist() == [
        0,
        0.5,
        0.5,
        0,
    ]
    data.write_text("arm,role,gave\nb,1,11\n")
    assert "row 2 (11) is above the endowment" in study.run_snakemake(*targets, fails=True)
