"""Users' measures, and the public binning."""

import math
import re

import numpy as np
import pytest
from scipy import stats

import altruism
from altruism.config.columns import check_measure_name
from altruism.study.definition import read_study
from support.study import SMALL


def run_sweep(measures, **arguments):
    return altruism.run_sweep(
        **SMALL["model"], noise=0.1, replicates=5, measures=measures, **arguments
    )


def describe_scenario(directory):
    """The text that the fingerprint of the scenario's tables digests."""
    config = SMALL | {"measures": {"top": {"path": "measures.py"}}}
    return repr(read_study([], config, [directory]).scenarios["noisy"])


def test_a_measure_has_its_values_and_an_unbounded_student_interval():
    sweep = run_sweep({"gap": lambda s: 100 * (s.donations.min() - s.aspirations.max())})
    rows = altruism.simulate(**SMALL["model"], noise=0.1, replicates=5)
    expected = [
        100 * float(row.donations.min() - row.aspirations.max()) for row in rows.itertuples()
    ]
    assert sweep.replicates["gap"].tolist() == pytest.approx(expected)
    low, high = stats.ttest_1samp(expected, 0).confidence_interval()
    assert low < -1
    actual = sweep.summary.loc[0, ["gap", "gap_low", "gap_high"]].tolist()
    assert actual == pytest.approx([np.mean(expected), low, high])


def test_a_state_knows_its_cell_and_replicate():
    measures = {"key": lambda state: state.replicate + state.parameters.habituation}
    rows = run_sweep(measures, grid={"habituation": [0.25, 0.5]}).replicates
    assert rows["key"].equals(rows["replicate"] + rows["habituation"])


def test_a_state_has_its_agents_and_edges_in_one_order():
    def compute_correlation(state):
        assert np.array_equal(state.agents["donation"], state.donations)
        source, target = state.donations[state.edges].T
        return np.corrcoef(np.r_[source, target], np.r_[target, source])[0, 1]

    measures = {
        "correlation": compute_correlation,
        "envious_count": lambda state: (state.agents["type"] == "envious").sum(),
    }
    rows = run_sweep(measures, network="watts_strogatz", envious_share=0.1).replicates
    np.testing.assert_allclose(rows["correlation"], rows["edge_correlation"], atol=1e-6)
    assert set(rows["envious_count"]) == {2}


def test_undefined_replicates_are_left_out_of_the_mean():
    measures = {
        "odd": lambda state: state.replicate if state.replicate % 2 else math.nan,
        "never": lambda state: math.nan,
        "is_first": lambda state: np.bool_(state.replicate == 0),
    }
    summary = run_sweep(measures).summary.iloc[0]
    assert (summary["odd"], summary["is_first"]) == (2, 0.2)
    assert summary[["never", "never_low", "never_high"]].isna().all()


@pytest.mark.parametrize(
    ("body", "line_number", "message"),
    [
        ("return 1 / (2 - state.replicate)", 2, "ZeroDivisionError"),
        ("return np.concatenate([])", 2, "ValueError: need at least one array"),
        ("state.donations.sort()", 2, "read-only"),
        ("raise SystemExit", 2, "SystemExit"),
        ("state.donations.mean()", 1, "it returned None"),
        ("return state.donations", 1, "it returned an array of shape (20,)"),
        ("return np.inf", 1, "it returned inf"),
    ],
)
def test_an_error_names_the_file_line_and_cell(tmp_path, body, line_number, message):
    path = tmp_path / "measures.py"
    path.write_text(f"def compute(state):\n    {body}\nimport numpy as np\n")
    with pytest.raises(altruism.AltruismError) as error:
        run_sweep({"mine": {"path": path, "function": "compute"}})
    cell, location, source, cause = str(error.value).splitlines()
    assert re.match(r"The measure `mine` failed in replicate \d of the cell with noise = 0.1", cell)
    assert location == f"{path}, line {line_number}, in compute:"
    assert source.strip() == path.read_text().splitlines()[line_number - 1].strip()
    assert message in cause


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "measures.top.path: no file at"),
        ("def tpo(state): return 0", "has no function `top`. It defines: tpo"),
        ("\ndef top(state:", r"measures\.py, line 2"),
        ("import not_installed", r"line 1, in <module>: ModuleNotFoundError"),
    ],
)
def test_an_invalid_file_is_refused_with_the_config(tmp_path, text, message):
    if text:
        (tmp_path / "measures.py").write_text(text)
    with pytest.raises(altruism.AltruismError, match=f"(?s)Nothing was run.*{message}"):
        describe_scenario(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "import tools.helper\ndef top(state): return tools.helper.VALUE",
        "lazy from tools import helper\ndef top(state): return helper.VALUE",
        "def top(state):\n    from tools.helper import VALUE\n    return VALUE",
    ],
)
def test_an_edit_of_an_imported_file_is_seen_but_a_comment_is_not(tmp_path, text):
    (tmp_path / "tools").mkdir()
    (tmp_path / "measures.py").write_text(text)
    descriptions, values = [], []
    for helper in ("VALUE = 1", "VALUE = 1  # comment", "VALUE = 2"):
        (tmp_path / "tools" / "helper.py").write_text(helper)
        descriptions.append(describe_scenario(tmp_path))
        values.append(run_sweep({"top": {"path": tmp_path / "measures.py"}}).summary["top"][0])
    assert descriptions[0] == descriptions[1] != descriptions[2]
    assert values == [1, 1, 2]


def test_every_built_in_column_is_reserved():
    sweep = run_sweep({}, network="watts_strogatz")
    for name in [*sweep.summary, *sweep.replicates]:
        (error,) = check_measure_name(name)
        assert "is reserved" in error


def test_a_measure_cannot_replace_a_built_in_figure(study):
    (study.directory / "measures.py").write_text("def degree(state): return 0")
    output = study.write_config(measures={"degree": {"path": "measures.py"}}).run_snakemake(
        "-n", fails=True
    )
    assert "measures.degree: the name is reserved for a built-in figure" in output


def test_assign_bins_counts_agents_just_below_an_edge():
    shares = [0, 0.3, 0.4999, 0.4999998, 0.5, 1]
    assert altruism.assign_bins(shares).tolist() == [0, 3, 4, 5, 5, 9]
    assert altruism.assign_bins(0.4999998, bins=4) == 2


def test_assign_bins_reproduces_the_histograms():
    sweep = run_sweep({"fifth": lambda state: (altruism.assign_bins(state.donations) == 4).mean()})
    assert 0 < sweep.summary["fifth"][0] == pytest.approx(sweep.histograms["donation_frequency"][4])


@pytest.mark.parametrize(("shares", "bins"), [([50], 10), ([math.nan], 10), ("a", 10), (0, 2.5)])
def test_assign_bins_refuses_invalid_arguments(shares, bins):
    with pytest.raises(altruism.AltruismError):
        altruism.assign_bins(shares, bins)
