import subprocess
import sys

import pytest

from altruism.config.sources import format_config
from altruism.errors import AltruismError
from altruism.parameters import Parameters
from altruism.study.definition import read_study
from support.study import HEADLINES, ROOT


@pytest.fixture
def read_settings(tmp_path):
    def read_text(text, **overrides):
        (tmp_path / "own.yaml").write_bytes(text.encode())
        return read_study([ROOT / "config.yaml", tmp_path / "own.yaml"], overrides)

    return read_text


def list_values(study, name, scenario="a"):
    return [getattr(cell.parameters, name) for cell in study.scenarios[scenario].cells]


def test_the_shipped_config_is_the_papers_protocol(read_settings):
    study = read_settings("")
    assert [(len(s.cells), s.replicates) for s in study.scenarios.values()] == [(121, 100)] * 5
    assert study.scenarios["large_noise"].cells[60].parameters == Parameters(noise=0.1)


@pytest.mark.parametrize("path", sorted((ROOT / "studies").glob("*.yaml")), ids=lambda p: p.stem)
def test_shipped_studies_are_valid_and_labelled(path):
    assert read_study([ROOT / "config.yaml", path], {}).settings.label


@pytest.mark.parametrize(
    ("name", "axis", "expected"),
    [
        ("noise", "{from: 0.2, to: 0.3, step: 0.025}", [0.2, 0.225, 0.25, 0.275, 0.3]),
        ("noise", "{from: 0, to: 0.35, step: 0.1}", [0, 0.1, 0.2, 0.3]),
        ("noise", "{from: 1e-3, to: 1e-1, points: 3, scale: log}", [0.001, 0.01, 0.1]),
        ("noise", "{from: 0, to: 0.6, points: 3}", [0, 0.3, 0.6]),
        ("noise", '[1, 1.0, "1", 1e-1, .1, -0.0, 0]', [0, 0.1, 1]),
        ("noise", "1e-4", [0.0001]),
        ("agents", "[010, 1e3, 1_000, 20.0]", [10, 20, 1000]),
        ("agents", "{from: 10, to: 1e3, points: 3, scale: log}", [10, 100, 1000]),
        ("start", "[independent, complement]", ["complement", "independent"]),
    ],
)
def test_axes(read_settings, name, axis, expected):
    study = read_settings(f"\ufeffgrid:\r\n  {name}: {axis}\r\nscenarios:\r\n  a:\r\n")
    assert list_values(study, name) == expected


def test_a_scenario_beats_the_grid_which_beats_the_model(read_settings):
    study = read_settings(
        "model: {noise: 0.3, habituation: 0.9}\ngrid: {noise: [0.1, 0.2]}\n"
        "scenarios: {a: {}, no: {noise: 0.5}, 2020: {grid: {agents: [5, 6]}}}"
    )
    assert [list_values(study, "noise", name) for name in ("a", "no", "2020")] == [
        [0.1, 0.2],
        [0.5],
        [0.3, 0.3],
    ]
    assert list_values(study, "habituation") == [0.9, 0.9]
    assert study.scenarios["no"].design.axes == ()


def test_the_config_in_the_report_reads_back_the_same(read_settings):
    study = read_settings(
        "label: 'yes: <b>'\nscenarios: {a: &base {noise: 1e-2}, b: {<<: *base, agents: 9}}", seed=5
    )
    assert read_settings(format_config(study.merged_config)).settings == study.settings
    assert set(list_values(study, "noise", "b")) == {0.01}


@pytest.mark.parametrize("design", ["sample", "sensitivity"])
def test_doubling_a_sobol_design_keeps_its_cells(read_settings, design):
    text = (
        "scenarios: {a: {%s: {points: %d, ranges: {noise: [0, 1], "
        "agents: {from: 10, to: 1000, scale: log}, start: [complement, independent]}}}}"
    )
    small, large = (read_settings(text % (design, n)).scenarios["a"].cells for n in (8, 16))
    assert set(small) < set(large)


def test_a_latin_hypercube_has_a_point_in_each_slice(read_settings):
    study = read_settings(
        "scenarios: {a: {sample: {method: latin_hypercube, points: 10, ranges: {noise: [0, 1]}}}}"
    )
    assert sorted(int(10 * noise) for noise in list_values(study, "noise")) == list(range(10))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "model: {agents: 1e9}",
            "model.agents: found 1000000000. Allowed: a whole number from 2 to 10,000,000",
        ),
        ("model: {agents: 10.5}", "model.agents: found 10.5"),
        ("model: {noise: nan}", "model.noise: found nan"),
        ("model: {noise: }", "model.noise: found nothing"),
        ("model: {start: random}", "Allowed: `complement`, `below_bound`, `independent`"),
        ("model: {transient: 1e5}", "max_steps is 100000, but should be at least"),
        ("model: {envious_share: 0.6, egalitarian_share: 0.6}", "600 + 0 + 600 agents"),
        ("grid: {}", "grid: is empty"),
        ("grid:", "grid: is empty"),
        ("grid: {noise: []}", "grid.noise: found []"),
        ("grid: {noise: {from: 0, to: 1, step: 1e-300}}", "limit of 200,000 cells"),
        (
            "grid: {noise: {from: 0, to: 1, points: 1e5}, agents: {from: 2, to: 1e5, step: 1}}",
            "The limit is 200,000",
        ),
        ("grid: {noise: {from: 1, to: 0, step: 0.1}}", "`from` should not be above `to`"),
        ("grid: {noise: {from: 0, to: 1, points: 3, scale: log}}", "`from` above 0"),
        ("grid: {noise: {from: 0, to: 1, stp: 1}}", "Did you mean `step`"),
        ("scenarios: {}", "needs a scenario"),
        ("scenarios: {a: {noise: 0, grid: {noise: [1]}}}", "both set and varied"),
        ("scenarios: {a: {sensitivity: {points: 100, ranges: {noise: [0, 1]}}}}", "4, 8, 16"),
        ("scenarios: {'a/b': {}}", "a name becomes a"),
        ("scenarios: {'=1+1': {}}", "a name becomes a"),
        ("scenarios: {NUL: {}}", "a name becomes a"),
        ("panels: {habituation: [0.55]}", "no grid sweeps 0.55"),
        ("cells_per_job: 0", "or `auto`"),
        ("datasets: {Engel: {path: x, kept: y, endowment: 1}}", "the built-in `engel`"),
        ("datasets: {a: {path: absent.csv, kept: y, endowment: 1}}", "no file at"),
        ("datasets: {a: {path: x, endowment: 1}}", "either `donation` or `kept`"),
        ("fits: {a: {dataset: lab, free: {noise: [0, 1]}}}", "Allowed: engel, moblab"),
        (
            "fits: {a: {dataset: engel, free: {envious_share: [0, 1], free_rider_share: [0, 1]}}}",
            "but agents is 1000",
        ),
        ("seed: [", "cannot be read as YAML"),
    ],
)
def test_bad_settings_are_named(read_settings, text, message):
    with pytest.raises(AltruismError) as error:
        read_settings(text)
    assert message in str(error.value)


def test_the_command_refuses_a_bad_config_with_every_error_at_once(study):
    study.config.write_text(
        "replicats: 3\nseed: 1\nseed: 2\nmodel: {noise: .nan, agents: true, envious_share: 1.5}\n"
        "grid: {habituation: {from: 0, to: 1, step: 0}, learning_rate: []}\n"
        "scenarios: {../up: {}, Envy: {}, envy: {}}\n"
    )
    output = study.run_snakemake("--config", "replicates=True", fails=True)
    for words in (
        "replicats: unknown key, set to 3. Did you mean `replicates`?",
        "seed: duplicate key, on lines 2 and 3",
        "model.noise: found .nan",
        "model.agents: found true",
        "model.envious_share: found 1.5. Allowed: a number from 0 to 1",
        "grid.habituation.step: found 0. Allowed: a number above 0",
        "grid.learning_rate: found []",
        "scenarios.../up",
        "scenarios.envy: would share a directory with `Envy`",
        "replicates: found True",
    ):
        assert words in output
    assert not study.results.exists()


def test_the_command_takes_ordinary_spellings(study):
    study.config.write_bytes(
        b"\xef\xbb\xbfreplicates: 1\r\ngrid:\r\n"
        b"  habituation: {from: 0.2, to: 0.3, step: 0.025}\r\n"
        b"  noise: 1e-1\r\nscenarios:\r\n  noisy:\r\n"
    )
    study.run_snakemake(
        HEADLINES, "--config", "model={agents: 010, transient: 1e1, slope_tolerance: 1e-2}"
    )
    rows = study.read_replicates()
    assert rows["habituation"].tolist() == [0.2, 0.225, 0.25, 0.275, 0.3]
    assert rows[["agents", "transient", "window", "noise"]].iloc[0].tolist() == [10, 10, 1000, 0.1]


def test_the_schema_and_the_reference_page_are_up_to_date():
    script = ROOT / "scripts/write_reference.py"
    assert subprocess.run([sys.executable, script, "--check"]).returncode == 0, (
        "run `make reference`"
    )
