"""The plot functions, `Sweep`, the `figures` settings, and the files of a figure."""

import io
import os
import pickle
import re
import subprocess
import sys
import tarfile
from dataclasses import replace
from functools import partial

import matplotlib
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from PIL import Image

from altruism.config.figures import FigureFiles, FigureSettings
from altruism.config.settings import Settings
from altruism.config.validation import validate_settings
from altruism.errors import AltruismError
from altruism.figures.measure_charts import build_measure_chart
from altruism.figures.output import save_chart
from altruism.figures.plots import plot_heatmap, plot_histograms, plot_trajectories
from altruism.figures.style import apply_settings, use_plain_text
from altruism.tables.sweep import read_sweep
from support.figure_checks import list_drawn_texts
from support.figure_tables import create_grid_sweep, create_sampled_sweep, create_sweep_of_points
from support.study import ROOT

PLOT_FUNCTIONS = (plot_histograms, plot_heatmap, plot_trajectories)


@pytest.fixture(scope="module")
def sweep():
    return create_grid_sweep(learning_rate=[0.1, 0.3], habituation=[0.2, 0.4, 0.6])


def test_importing_the_plot_functions_changes_no_global_state():
    script = """
import gc, sys, matplotlib
matplotlib.rcParams["font.size"] = 17
before = matplotlib.rcParams.copy(), gc.get_freeze_count()
import altruism.figures.plots, altruism.figures.sweep_charts
assert dict.__eq__(before[0], matplotlib.rcParams) and gc.get_freeze_count() == before[1]
assert "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT / "scripts")


@pytest.mark.parametrize("plot", PLOT_FUNCTIONS)
def test_plot_function_follows_rc_params_and_shows_in_a_notebook(sweep, plot):
    style = {"font.family": ["monospace"], "font.size": 12, "figure.figsize": (9, 3)}
    with matplotlib.rc_context(style):
        before = dict(dict.items(matplotlib.rcParams))
        figure = plot(sweep)
        assert dict(dict.items(matplotlib.rcParams)) == before
    assert figure.get_figwidth() == 9
    texts = {text.get_text(): text for text, _ in list_drawn_texts(figure)}
    assert texts["Learning rate 𝑙"].get_fontsize() == 12
    assert texts["Learning rate 𝑙"].get_fontfamily()[0] == "monospace"
    assert figure.get_suptitle().startswith("Large noise: ")
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_plot_functions_draw_one_panel_on_the_given_axes(sweep):
    figure = Figure((9, 3))
    axes = figure.subplots(1, 3)
    cell = sweep.select(learning_rate=0.1 + 0.2, habituation=0.4)
    assert plot_histograms(cell, ax=axes[0]) is figure
    assert plot_trajectories(cell, ax=axes[1]) is figure
    assert plot_heatmap(sweep, "gini_bins", ax=axes[2]) is figure
    expected = sweep.histograms.query("cell == 4")["donation_frequency"].tolist()
    assert [bar.get_height() for bar in axes[0].containers[1]] == expected
    assert len(axes[1].lines) == 3
    assert (
        axes[2].collections[0].get_array().ravel().tolist() == sweep.summary["gini_bins"].tolist()
    )
    assert (tuple(figure.get_size_inches()), figure.get_suptitle()) == ((9, 3), "")
    figure.draw_without_rendering()  # A missing glyph would warn.


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda sweep: plot_heatmap(sweep, "gini"),
            "Unknown measure 'gini'.*mean_donation, gini_bins",
        ),
        (lambda sweep: plot_heatmap(sweep.summary), "sweep is a DataFrame"),
        (lambda sweep: plot_histograms(sweep, ax=Figure().subplots()), "this figure has 6"),
        (lambda sweep: plot_histograms(sweep, panels=0), "panels is 0"),
        (lambda sweep: plot_histograms(sweep, panels={"l": 0.1}), "Unknown parameter 'l'"),
        (lambda sweep: sweep.select(habituation=0.5), "No cell has habituation = 0.5"),
    ],
)
def test_bad_argument_is_explained(sweep, call, message):
    with pytest.raises(AltruismError, match=message):
        call(sweep)


def test_caller_can_add_mathtext_to_a_figure(sweep):
    ax = plot_heatmap(replace(sweep, name="$5 or $\\10")).axes[0]
    assert ax.set_xlabel(r"$\eta$").get_parse_math()
    ax.figure.draw_without_rendering()  # The name is invalid as mathtext.


def test_axes_are_inferred_from_released_tables(tmp_path):
    with tarfile.open(ROOT / "tests/data/released_study.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    sweep = read_sweep(tmp_path / "results/scenarios/noisy")
    assert [(axis.name, axis.values) for axis in sweep.axes] == [
        ("learning_rate", (0.2, 0.6)),
        ("habituation", (0.5, 1)),
    ]
    assert len(sweep.select(habituation=sweep.axes[1].values[0]).replicates) < len(sweep.replicates)
    assert plot_histograms(sweep).get_suptitle() == "Noisy: Aspirations and donations"


def test_sample_is_told_from_a_grid(sweep):
    assert not sweep.is_sampled
    assert create_sampled_sweep().is_sampled
    assert create_sweep_of_points({"noise": noise} for noise in (0.3, 0.1, 0.2)).is_sampled


def test_size_of_an_edge_list_is_not_an_axis():
    points = [{"edge_list_path": "a.csv", "agents": 30}, {"edge_list_path": "b.csv", "agents": 20}]
    assert create_sweep_of_points(points).axis_names == ["edge_list_path"]


def save_heatmap(sweep, stem, label="", **settings):
    settings = FigureSettings(**settings)
    files = settings.get_files(stem)
    assert FigureFiles.from_paths(files.paths) == files
    save_chart(
        partial(build_measure_chart, sweep, None, "mean_donation"), files.paths, settings, label
    )
    return files


def test_files_have_the_configured_width_and_resolution(sweep, tmp_path):
    formats = ["svg", "PNG", "pdf"]
    files = save_heatmap(sweep, tmp_path / "map", "Pilot", width_mm=127, dpi=100, formats=formats)
    with Image.open(tmp_path / "map.png") as image:
        assert (image.width, round(image.info["dpi"][0])) == (500, 100)
    assert 'width="360pt"' in (tmp_path / "map.svg").read_text()
    assert re.search(rb"/MediaBox \[ 0 0 360 ", (tmp_path / "map.pdf").read_bytes())
    title, caption = files.caption.read_text(encoding="utf-8").splitlines()
    assert title == "Large noise: Mean donation"
    assert caption.endswith(
        "N = 1,000, δ = 0.1, l = 0.1 to 0.3, h = 0.2 to 0.6; 100 replicates per cell. Pilot."
    )
    data = pd.read_csv(files.data)
    pd.testing.assert_frame_equal(data, sweep.summary[data.columns])


def test_png_has_the_pixels_that_matplotlib_writes(sweep, tmp_path):
    settings = FigureSettings(width_mm=101, dpi=97)
    with apply_settings(settings), use_plain_text():
        chart = build_measure_chart(sweep, None, "mean_donation")
    save_chart(lambda: chart, settings.get_files(tmp_path / "map").paths, settings, "")
    with apply_settings(settings), use_plain_text():
        chart.figure.savefig(tmp_path / "expected.png", dpi=97)
    with Image.open(tmp_path / "map.png") as image:
        image.verify()  # The checksum of every chunk.
    with Image.open(tmp_path / "map.png") as image, Image.open(tmp_path / "expected.png") as other:
        assert (image.mode, image.size) == ("RGB", other.size)
        assert image.tobytes() == other.convert("RGB").tobytes()


@pytest.mark.parametrize("rc_params", [{}, {"figure.autolayout": True}])
def test_saved_figure_is_laid_out_again_after_an_edit(sweep, rc_params):
    with matplotlib.rc_context(rc_params):
        figure = plot_heatmap(sweep)
        figure.savefig(io.BytesIO())
        figure = pickle.loads(pickle.dumps(figure))
        figure.axes[0].set_ylabel("A label\nof\nseveral\nlines")
        figure.savefig(io.BytesIO())
    assert 0 <= figure.axes[0].yaxis.label.get_window_extent().x0 < 10
    positions = [ax.get_position().extents for ax in figure.axes]
    figure.set_layout_engine("constrained")
    figure.draw_without_rendering()
    assert_allclose(positions, [ax.get_position().extents for ax in figure.axes], atol=0.005)


@pytest.mark.parametrize("titles", [True, False])
def test_style_and_titles_apply_and_user_text_stays_literal(sweep, tmp_path, titles):
    label, rc_params = r"Stakes of $5 or $\10", {"svg.fonttype": "none"}
    settings = {"formats": "svg", "style": "ggplot", "rc_params": rc_params, "titles": titles}
    save_heatmap(sweep, tmp_path / "map", label, **settings)
    svg = (tmp_path / "map.svg").read_text(encoding="utf-8")
    assert "#555555" in svg  # The colour of ggplot's labels.
    assert (f">{label}<" in svg) == ("Large noise" in svg) == titles
    assert {path.name.removeprefix("map.") for path in tmp_path.iterdir()} == {
        "svg",
        "caption.txt",
        "data.csv",
        "preview.png",
        "preview.pdf",
    }


@pytest.mark.parametrize(
    ("figures", "message"),
    [
        ({"width_mm": 7}, "figures.width_mm: found 7.*from 80 to 500"),
        ({"formats": ["tiff"]}, "figures.formats: found tiff.*`png`, `pdf`, `svg`"),
        ({"style": "nature"}, "figures.style: unknown Matplotlib style.*ggplot"),
        ({"rc_params": {"font.sise": 9}}, "`font.sise` is not a Matplotlib rcParam"),
        ({"rc_params": {"font.size": "big"}}, "font.size"),
    ],
)
def test_bad_setting_is_explained(figures, message):
    with pytest.raises(AltruismError, match=message):
        validate_settings(Settings, {"figures": figures})


def test_workflow_draws_its_tables_under_a_notebook_backend(study):
    stem = study.results / "scenarios/noisy/histograms"
    # Like Jupyter's backend in an environment without matplotlib-inline.
    environment = os.environ | {"MPLBACKEND": "uninstalled_inline"}
    study.write_config(figures={"formats": "svg", "style": "grayscale"}, panels=1)
    study.run_snakemake("results/scenarios/noisy/histograms.svg", env=environment)
    assert not stem.with_suffix(".png").exists()
    expected = study.read_table("scenarios/noisy/histograms.parquet")
    for name, rows in (("histograms", expected[:10]), ("histograms_all", expected)):
        actual = study.read_table(f"scenarios/noisy/{name}.data.csv")
        shared = actual.columns.intersection(rows.columns)
        pd.testing.assert_frame_equal(actual[shared], rows[shared], atol=1e-6)
