"""`run_sweep` and `load_sweep`, and their agreement with the workflow."""

import io
import os
import pydoc
import shutil
import signal
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest

import altruism
from altruism.store.prune import StoreUsage
from support.study import HEADLINES, SMALL, Study

MODEL = SMALL["model"]
TABLES = ("summary", "replicates", "histograms", "trajectories")
MEASURE_FILE = """
def top_donation(state):
    from helper import SCALE

    return SCALE * state.donations.max()
"""
RULE_FILE = """
import altruism
from altruism.simulation import rule as paper

class Parameters(altruism.Parameters):
    cap: float = 1.0

def update_recipient(agent, gift, draws, model):
    aspiration, donation = paper.update_recipient(agent, gift, draws, model)
    return aspiration, min(donation, model.cap)
"""
SCENARIOS = {
    "noisy": {"noise": 0.1, "grid": {"learning_rate": [0.1, 0.3], "agents": [10, 20]}},
    "sobol": {"sensitivity": {"points": 4, "ranges": {"noise": [0, 0.2], "habituation": [0, 1]}}},
}


def run_small_sweep(**arguments):
    return altruism.run_sweep(**MODEL | {"replicates": 4} | arguments)


def run_scenario(name, directory, **arguments):
    swept = SCENARIOS[name].get("grid", {})
    model = {key: value for key, value in MODEL.items() if key not in swept}
    measures = {"top_donation": {"path": directory / "measures.py"}}
    return altruism.run_sweep(
        **model, **SCENARIOS[name], replicates=4, bins=25, measures=measures, name=name, **arguments
    )


def assert_same_tables(actual, expected):
    for name in TABLES:
        pd.testing.assert_frame_equal(
            getattr(actual, name), getattr(expected, name), check_exact=True
        )


def list_cell_files(results):
    return {path: path.stat().st_ino for path in (results / "cells").rglob("*.parquet")}


def test_workflow_and_run_sweep_share_cells_tables_and_measures(tmp_path):
    study = Study(tmp_path).write_config(
        scenarios=SCENARIOS, bins=25, measures={"top_donation": {"path": "measures.py"}}
    )
    (tmp_path / "measures.py").write_text(MEASURE_FILE)
    (tmp_path / "helper.py").write_text("SCALE = 1\n")
    targets = [HEADLINES, "results/scenarios/sobol/sensitivity.csv"]

    # The workflow reuses the cells of a sweep, and a sweep those of the workflow.
    run_scenario("noisy", tmp_path, results=study.results)
    assert len(study.list_cell_files()) == 4
    assert len(study.list_new_cells(*targets)) == 16
    cell_files = study.list_cell_files()
    for name in SCENARIOS:
        expected = altruism.load_sweep(study.results, name)
        assert_same_tables(run_scenario(name, tmp_path, results=study.results), expected)
        assert_same_tables(actual := run_scenario(name, tmp_path), expected)
        assert (actual.design, actual.axes) == (expected.design, expected.axes)
    pd.testing.assert_frame_equal(actual.sensitivity, expected.sensitivity)
    assert "top_donation" in set(actual.sensitivity["measure"])
    assert study.list_cell_files() == cell_files

    # An edit of a file that the measure imports rebuilds the tables, and simulates nothing.
    before = study.read_replicates()["top_donation"]
    (tmp_path / "helper.py").write_text("SCALE = 2\n")
    assert study.list_new_cells(HEADLINES) == []
    assert study.read_replicates()["top_donation"].equals(2 * before)
    assert altruism.load_sweep(study.results, "sobol").sensitivity is None, "it is out of date"


def test_without_results_nothing_is_written_or_printed(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    sweep = run_small_sweep(sample={"points": 8, "ranges": {"noise": (0, 0.2)}})
    assert (len(sweep.summary), len(sweep.replicates), sweep.is_sampled) == (8, 32, True)
    assert list(tmp_path.iterdir()) == []
    assert capsys.readouterr() == ("", "")


def test_one_cell_has_the_rows_of_simulate():
    rows = altruism.simulate(**MODEL, noise=0.1, replicates=4)
    actual = run_small_sweep(noise=0.1, threads=1).replicates
    pd.testing.assert_frame_equal(actual, rows[actual.columns], check_exact=True)


@pytest.mark.parametrize(
    "values",
    [
        np.linspace(0.1, 0.4, 4),
        np.array([0.1, 0.2, 0.3, 0.4], np.float32),
        pd.Series([0.4, 0.3, 0.2, 0.1]),
        map((0.1).__mul__, range(1, 5)),
        {"from": 0.1, "to": 0.4, "step": 0.1},
    ],
    ids=["linspace", "float32", "series", "iterator", "range"],
)
def test_computed_grid_values_are_the_decimals_of_a_config(values):
    sweep = run_small_sweep(grid={"learning_rate": values}, replicates=np.int64(1))
    assert sweep.replicates["learning_rate"].tolist() == [0.1, 0.2, 0.3, 0.4]


def test_values_that_are_not_decimals_keep_every_digit():
    values = [0.12345678901234, 1 / 3]
    sweep = run_small_sweep(grid={"learning_rate": values}, replicates=1)
    assert sweep.replicates["learning_rate"].tolist() == values
    assert sweep.summary["learning_rate"].tolist() == values


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"nois": 0.1}, "- nois: unknown key, set to 0.1. Did you mean `noise`"),
        ({"grid": {"noise": [0, 2]}}, "- grid.noise: found 2. Allowed: a number from 0 to 1"),
        ({"grid": {"noise": [0, 1]}, "noise": 0.1}, "noise is both set and varied"),
        ({"grid": {}}, "- grid: is empty"),
        ({"grid": {"window": range(10**12)}}, "grid.window: has more values than the limit"),
        (
            {"grid": dict.fromkeys(["noise", "habituation"], np.linspace(0, 1, 999))},
            "998,001 cells",
        ),
        (
            {"grid": {"noise": np.linspace(0, 1, 600)}, "replicates": 10**5},
            "rows to hold in memory",
        ),
        ({"threads": 0}, "threads: found 0"),
        ({"name": "../up"}, "name: a name becomes"),
        ({"results": True}, "Give the path of a results directory"),
        ({"measures": [len]}, "should map names to functions"),
        ({"measures": {"noise": len}}, "measures.noise: the name is reserved"),
    ],
)
def test_invalid_arguments_are_refused(arguments, message):
    with pytest.raises(altruism.AltruismError, match=message):
        run_small_sweep(**arguments)


def test_rule_files_and_their_parameters_can_be_axes(tmp_path):
    path = tmp_path / "capped.py"
    path.write_text(RULE_FILE)
    grid = {"rule_file": [None, path], "cap": [0.1, 0.2]}
    sweep = run_small_sweep(grid=grid, measures={"top": lambda state: state.donations.max()})
    assert sweep.summary["rule_file"].tolist() == ["", "capped.py", "capped.py"]
    uncapped, low, high = sweep.summary["top"]
    assert low <= 0.1 < high <= 0.2 < uncapped
    with pytest.raises(altruism.AltruismError, match="a rule file adds a column of this name"):
        run_small_sweep(rule_file=path, measures={"cap": len})


def test_prune_keeps_the_cells_of_a_sweep_until_its_directory_is_deleted(tmp_path):
    for noise in (0.1, 0.2):
        run_small_sweep(noise=noise, results=tmp_path, name="trial")
    assert StoreUsage(tmp_path / "cells", []).unused == []
    shutil.rmtree(tmp_path / "sweeps" / "trial")
    assert StoreUsage(tmp_path / "cells", []).unused == sorted(list_cell_files(tmp_path))
    assert len(list_cell_files(tmp_path)) == 2


def test_more_replicates_extend_the_stored_ones(tmp_path):
    run_small_sweep(noise=0.1, results=tmp_path)
    before = list_cell_files(tmp_path)
    actual = run_small_sweep(noise=0.1, results=tmp_path, replicates=7, bins=30)
    assert before.items() < list_cell_files(tmp_path).items()
    assert_same_tables(actual, run_small_sweep(noise=0.1, replicates=7, bins=30))


def test_load_sweep_names_what_is_wrong(tmp_path):
    scenario = tmp_path / "results" / "scenarios" / "noisy"
    scenario.mkdir(parents=True)
    (tmp_path / "results" / "cells").mkdir()
    (scenario / "cells.csv").write_text("cell\n0\n")
    for results, name, message in [
        (tmp_path, "noisy", "is a study's directory"),
        (tmp_path / "results", "quiet", "It has: noisy"),
        (tmp_path / "results", "noisy", "is missing or damaged"),
    ]:
        with pytest.raises(altruism.AltruismError, match=message):
            altruism.load_sweep(results, name)


def test_a_terminal_shows_progress(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    run_small_sweep(grid={"noise": [0, 0.1]})
    assert "8/8" in sys.stderr.getvalue()


def test_sigint_stops_the_threads_and_the_next_sweep_works():
    def send_sigint(state):
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
        return 0

    # The first cell ends at once, and the second would take hours.
    with pytest.raises(KeyboardInterrupt):
        altruism.run_sweep(
            {"transient": [10, 900_000_000]},
            max_steps=1_000_000_000,
            window=10,
            slope_tolerance=1,
            noise=0.1,
            replicates=1,
            measures={"signal": send_sigint},
        )
    assert not [each for each in threading.enumerate() if each.name.startswith("simulation")]
    assert len(run_small_sweep().replicates) == 4


def test_import_is_light_and_lists_the_public_names():
    code = (
        "import sys, altruism; assert set(altruism.__all__) <= set(dir(altruism));"
        "print(*{'numpy', 'pandas', 'matplotlib', 'pydantic', 'llvmlite'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_help_documents_every_public_name():
    text = pydoc.plaintext.docmodule(altruism)
    for name in altruism.__all__:
        assert f"{name}(" in text or f"class {name}" in text
