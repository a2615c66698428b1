"""Rule files, edge lists and start datasets in the config, the cell keys and the manifests."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import altruism
from altruism.config.columns import check_rule_columns
from altruism.errors import AltruismError
from altruism.parameters import PARAMETER_NAMES
from altruism.store.prune import StoreUsage
from altruism.store.tables import read_csv, write_csv
from altruism.study.cell_builder import build_partitions
from altruism.tables.sweep import list_parameter_columns
from support.extension_support import (
    LAB_DATASET,
    SHIFT_RULE,
    SHORT_RUN,
    read_config_text,
    run_scenario,
    write_input_files,
)
from support.study import replace_text

ALL_INPUTS = f"""
datasets: {LAB_DATASET}
scenarios:
  a: &inputs
    rule_file: shift.py
    shift: 0.01
    network: edge_list
    edge_list_path: friends.csv
    start: dataset
    start_dataset: lab
fits:
  b: {{<<: *inputs, dataset: engel, free: {{noise: [0, 1]}}}}
"""
FRIENDS = "network: edge_list, edge_list_path: friends.csv"
VALUE_EDITS = [
    ("shift.py", "+ sign", "+ 2 * sign"),
    ("friends.csv", "dee,eli", "ana,eli"),
    ("lab.csv", "5", "6"),
]


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "study").mkdir()
    return write_input_files(tmp_path / "study")


def list_values(scenario, name):
    return [getattr(cell.parameters, name, None) for cell in scenario.cells]


def list_file_names(study):
    return [partition.name for partition in study.scenarios["a"].partitions]


@pytest.mark.parametrize(
    ("name", "axis", "expected"),
    [
        ("shift", "{from: 0, to: 0.2, step: 0.1}", [0, 0.1, 0.2]),
        ("shift", "[1e-1, .1, -0.0]", [0, 0.1]),
        ("period", "{from: 1, to: 100, points: 3, scale: log}", [1, 10, 100]),
        ("direction", "[up, down]", ["down", "up"]),
        ("level", "[2, 1]", [1, 2]),
        ("enabled", "[true, no]", [False, True]),
    ],
)
def test_a_rule_parameter_can_be_an_axis(directory, name, axis, expected):
    text = f"scenarios: {{a: {{rule_file: shift.py, grid: {{{name}: {axis}}}}}}}"
    assert list_values(read_config_text(directory, text).scenarios["a"], name) == expected


def test_a_rule_parameter_can_be_sampled_fitted_and_scheduled(directory):
    study = read_config_text(
        directory,
        """
        model: {rule_file: shift.py}
        scenarios:
          a: {sample: {method: latin_hypercube, points: 5, ranges: {shift: [0, 0.5]}}}
          b: {schedule: [{step: 1e1, shift: .25}]}
        fits:
          c: {dataset: engel, direction: down, free: {shift: [0, 0.5]}}
        """,
    )
    shifts = list_values(study.scenarios["a"], "shift")
    assert sorted(int(10 * shift) for shift in shifts) == [0, 1, 2, 3, 4]
    assert study.scenarios["b"].cells[0].parameters.events == [(10, {"shift": 0.25})]
    columns = study.fits["c"].build_cell({"shift": 0.3}).columns
    assert (columns["shift"], columns["direction"]) == (0.3, "down")


def test_shared_sections_apply_only_where_the_rule_declares_the_parameter(directory):
    study = read_config_text(
        directory,
        """
        model: {memory_decay: 0.5}
        grid: {shift: [0, 0.1]}
        scenarios: {a: {rule_file: shift.py}, b: {rule_file: memory.py}, c: {}}
        """,
    )
    a, b, c = study.scenarios.values()
    assert list_values(a, "shift") == [0, 0.1]
    assert (list_values(b, "memory_decay"), b.design.axes) == ([0.5], ())
    assert c.cells[0].parameters == altruism.Parameters(**SHORT_RUN)


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        (
            "{rule_file: shift.py, shfit: 1}",
            "a.shfit: unknown key, set to 1. Did you mean `shift`?",
        ),
        ("{rule_file: shift.py, nosie: 1}", "Did you mean `noise`?"),
        ("{rule_file: shift.py, grid: {shfit: [1]}}", "a.grid.shfit: unknown key"),
        ("{rule_file: shift.py, shift: 1}", "a.shift: found 1. Allowed: a number from 0 to 0.5."),
        ("{rule_file: shift.py, shift: true}", "a.shift: found true"),
        ("{rule_file: shift.py, period: 0.5}", "a.period: found 0.5. Allowed: a whole number"),
        ("{rule_file: shift.py, grid: {direction: [left]}}", "Allowed: `up`, `down`"),
        ("{rule_file: shift.py, shift: 0, grid: {shift: [0]}}", "shift is both set and varied"),
        ("{rule_file: shift.py, schedule: [{step: 1, shift: 2}]}", "shift is 2 in event 1"),
        ("{shift: 0.1}, b: {rule_file: shift.py}", "a.shift: is a parameter of shift.py"),
        ("{shift: 0.1}", "a.shift: unknown key"),
        ("{rule_values: {shift: 0.1}}", "a.rule_values: unknown key"),
        ("{rule_file: absent.py}", "scenarios.a.rule_file: no file at"),
        ("{rule_file: [shift.py]}", "a.rule_file: found ['shift.py']"),
        ("{rule_file: memory.py, reciprocator_share: 1, envious_share: 0.5}", "agents is 16"),
        ("{network: edge_list}", "edge_list_path is not set"),
        ("{edge_list_path: friends.csv}", "has no effect unless network is edge_list"),
        ("{edge_list_settings: {weight: w}}", "has no effect unless network is edge_list"),
        (f"{{{FRIENDS}, edge_list_settings: {{wieght: w}}}}", "Did you mean `weight`?"),
        (f"{{{FRIENDS}, edge_list_settings: {{source: 1}}}}", "give both `source` and `target`"),
        (f"{{{FRIENDS}, edge_list_settings: matrix}}", "found matrix. Allowed: a mapping"),
        (f"{{{FRIENDS}, grid: {{edge_list_settings: [{{header: no}}]}}}}", "cannot be varied"),
        ("{start_dataset: engel}", "has no effect unless start is dataset"),
        ("{start: dataset, start_dataset: lab}", "found lab. Allowed: engel, moblab"),
        ("{network: lattice, agents: 1000}", "Use 961 or 1,024"),
        (
            "{agents: 1e4, tracked_agent_count: 1000, replicates: 1e5, grid: {noise: [0, 0.5, 1]}}",
            "tracked states",
        ),
        ("{network: erdos_renyi, agents: 1e4, mean_degree: 5e3, replicates: 1e5}", "edges in all"),
    ],
)
def test_invalid_settings_are_refused_with_their_key(directory, scenario, message):
    with pytest.raises(AltruismError, match=re.escape(message)):
        read_config_text(directory, f"scenarios: {{a: {scenario}}}")


def test_a_fit_is_refused_if_only_the_ends_of_a_range_are_valid(directory):
    text = "fits: {a: {dataset: engel, network: watts_strogatz, free: {mean_degree: [2, 8]}}}"
    with pytest.raises(AltruismError, match="needs an even number"):
        read_config_text(directory, text)


def test_rule_file_is_an_axis_and_every_cell_has_the_same_columns(directory):
    study = read_config_text(
        directory,
        "scenarios: {a: {grid: {rule_file: [null, shift.py, memory.py], shift: [0, 0.1]}}}",
    )
    scenario, results = study.scenarios["a"], directory / "results"
    run_scenario(scenario, results)
    summary = read_csv(results / "scenarios/a/summary.csv")
    assert scenario.design.cell_of_point == (0, 0, 1, 1, 2, 3)
    assert summary["rule_file"].tolist() == ["", "memory.py", "shift.py", "shift.py"]
    assert summary["shift"].fillna(-1).tolist() == [-1, -1, 0, 0.1]
    assert summary[["learners", "reciprocator_count"]].iloc[1].tolist() == [14, 2]
    # A rule that changes nothing has the paper's random numbers, but computes in float64.
    paper, _, unshifted, shifted = summary["mean_donation"]
    assert unshifted == pytest.approx(paper, abs=float(np.finfo(np.float32).eps))
    assert shifted != pytest.approx(paper, abs=0.01)
    parameter_names = list_parameter_columns(summary)
    for name in ("replicates", "histograms", "trajectories"):
        table = pd.read_parquet(results / f"scenarios/a/{name}.parquet")
        assert [column for column in table if column in parameter_names] == parameter_names


def test_no_column_can_be_replaced_by_a_rule_parameter(directory):
    text = "scenarios: {a: {network: lattice, tracked_agent_count: 1, habituation_dispersion: 1}}"
    results = directory / "results"
    run_scenario(read_config_text(directory, text).scenarios["a"], results)
    tables = [*map(pd.read_parquet, results.rglob("*.parquet"))]
    tables += [read_csv(results / f"scenarios/a/{name}.csv") for name in ("summary", "headline")]
    # The rule loader refuses the others.
    names = {name for table in tables for name in table}
    names -= {*PARAMETER_NAMES, "seed", "step", "replicates"}
    for name in names:
        with pytest.raises(AltruismError, match="reserved"):
            check_rule_columns(
                directory, [name], ["learners", "envious", "free_riders", "egalitarians"]
            )
    replace_text(directory / "shift.py", "period", "mean_donation")
    with pytest.raises(AltruismError, match="The name mean_donation is reserved"):
        read_config_text(directory, "scenarios: {a: {rule_file: shift.py}}")


@pytest.mark.parametrize("name", ["weight", "budget"])
def test_a_name_that_only_fits_use_is_refused_only_in_a_fit(directory, name):
    replace_text(directory / "shift.py", "period", name)
    study = read_config_text(directory, f"scenarios: {{a: {{rule_file: shift.py, {name}: 3}}}}")
    assert list_values(study.scenarios["a"], name) == [3]
    text = "fits: {a: {dataset: engel, rule_file: shift.py, free: {noise: [0, 1]}}}"
    with pytest.raises(AltruismError, match=f"fits.a: its rule file has a parameter `{name}`"):
        read_config_text(directory, text)


def test_moving_the_study_or_reformatting_its_files_renames_no_cell(directory, tmp_path):
    before = read_config_text(directory, ALL_INPUTS)
    moved = shutil.move(directory, tmp_path / "Ana's copy")
    replace_text(moved / "shift.py", "    sign =", "    # A comment.\n    sign =")
    replace_text(moved / "friends.csv", "ana,ben\nben,cai", "cai,ben\nben,ana\nana,ben")
    replace_text(moved / "lab.csv", "2\n5", "5\n2")
    after = read_config_text(moved, ALL_INPUTS.replace(" shift.py", f" {moved}/shift.py"))
    assert list_file_names(after) == list_file_names(before)
    assert repr(after.scenarios) == repr(before.scenarios)


@pytest.mark.parametrize(("name", "old", "new"), VALUE_EDITS)
def test_an_edit_changes_the_keys_and_the_fingerprints(directory, name, old, new):
    before = read_config_text(directory, ALL_INPUTS)
    replace_text(directory / name, old, new)
    after = read_config_text(directory, ALL_INPUTS)
    assert list_file_names(after) != list_file_names(before)
    assert repr(after.scenarios) != repr(before.scenarios)
    assert repr(after.fits) != repr(before.fits)


@pytest.mark.parametrize(("name", "old", "new"), VALUE_EDITS)
def test_a_job_reads_its_manifest_and_refuses_an_edited_file(directory, name, old, new):
    partitions = read_config_text(directory, ALL_INPUTS).scenarios["a"].partitions
    records = json.loads(json.dumps([partition.to_json() for partition in partitions]))
    assert build_partitions(records) == partitions
    replace_text(directory / name, old, new)
    with pytest.raises(AltruismError, match=f"^{name[:3]}.* was edited after this job was queued"):
        build_partitions(records)


def test_edge_list_settings_change_a_key_only_through_the_graph(directory, monkeypatch):
    def build_partition(settings):
        text = f"scenarios: {{a: {{{FRIENDS}, edge_list_settings: {settings}}}}}"
        return read_config_text(directory, text).scenarios["a"].partitions[0]

    plain, subset = build_partition("null"), build_partition("{where: {source: {not: dee}}}")
    assert build_partition("{source: 2, target: source}").name == plain.name != subset.name
    assert subset.cell.parameters.agents == 4
    assert build_partitions(json.loads(json.dumps([subset.to_json()]))) == [subset]

    monkeypatch.chdir(directory)
    cell = {"network": "edge_list", "edge_list_path": "friends.csv", **SHORT_RUN}
    cell["edge_list_settings"] = {"where": {"source": {"not": "dee"}}}
    assert len(altruism.build_graph(**cell)) == 4
    summary = altruism.run_sweep(replicates=2, **cell).summary
    assert summary["agents"].tolist() == [4]
    assert "edge_list_settings" not in summary


def test_description_of_an_edge_list(directory):
    (directory / "friends.csv").write_text("from,to\na,b\nb,a\nb,c\nd,e\nf,f\ng,g\n")
    study = read_config_text(directory, f"scenarios: {{a: {{{FRIENDS}}}}}")
    assert study.describe_edge_lists() == [
        "a: friends.csv has 7 nodes, 3 edges, 2 isolates, 4 components. "
        "Left out: 2 joining a node to itself, 1 repeated or reversed."
    ]


def test_an_edit_during_a_run_does_not_change_the_stored_values(directory):
    scenario = read_config_text(directory, ALL_INPUTS).scenarios["a"]
    run_scenario(read_config_text(directory, ALL_INPUTS).scenarios["a"], directory / "expected")
    for name, old, new in VALUE_EDITS:
        replace_text(directory / name, old, new)
    run_scenario(scenario, directory / "actual")
    actual, expected = (altruism.load_agents(directory / n, "a") for n in ("actual", "expected"))
    pd.testing.assert_frame_equal(actual, expected)
    assert next((directory / "actual").rglob("shift.py")).read_text() == SHIFT_RULE


def test_files_with_one_name_get_distinct_labels_and_no_path_is_stored(directory):
    for name in ("first", "second", "third"):
        (directory / name).mkdir()
        (directory / name / "r=1 é.py").write_text(SHIFT_RULE.replace("0.0,", f"0.{len(name)}/9,"))
    typed = ["first/r=1 é.py", "second/r=1 é.py", f"{directory}/third/r=1 é.py"]
    text = json.dumps({"scenarios": {"a": {"grid": {"rule_file": typed}}}})
    scenario, results = read_config_text(directory, text).scenarios["a"], directory / "results"
    _, names = run_scenario(scenario, results)
    assert list_values(scenario, "rule_file") == [typed[0], "r=1 é.py (3)", typed[1]]
    assert all(re.fullmatch(r"[\w.+-]*rule_file-r_1_/[\w.-]+", name, re.ASCII) for name in names)
    for path in filter(lambda path: path.is_file(), results.rglob("*")):
        assert str(directory).encode() not in path.read_bytes()


def test_the_store_keeps_the_sources_and_stays_one_parquet_dataset(directory):
    text = ALL_INPUTS.replace("scenarios:", "scenarios:\n  plain: {}")
    study, store = read_config_text(directory, text), directory / "results/cells"
    for scenario in study.scenarios.values():
        run_scenario(scenario, store.parent)
        (rule,) = scenario.rules
        for source in rule.sources:
            assert (store / "_rules" / rule.digest / source.name).read_text() == source.text
    rows = pd.read_parquet(store)
    assert rows["other_parameters"].value_counts().tolist() == [3, 3]
    shutil.rmtree(store.parent / "scenarios/a")
    unused = StoreUsage(store, []).unused
    assert [path.suffix for path in unused] == [".parquet", ".parquet"]


def test_a_text_parameter_is_not_a_spreadsheet_formula(tmp_path):
    table = pd.DataFrame({"note": ["=1+1", "'a", "-x"], "value": ["-0.5", "-1e-05", "2"]})
    write_csv(table, tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_text().split()[1:] == ["'=1+1,-0.5", "''a,-1e-05", "'-x,2"]
    actual = read_csv(tmp_path / "table.csv")
    pd.testing.assert_frame_equal(actual, table.astype({"value": float}))
