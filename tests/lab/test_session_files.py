"""Long files with a row for each subject and round."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from altruism.config.datasets import DatasetSettings
from altruism.errors import AltruismError
from altruism.lab.dataset import read_dataset
from altruism.statistics.contrasts import compare_samples
from support.session_support import COLUMNS, simulate_games

NAN = np.nan
HEADER = "session,round,subject,gave,received,expected\n"
# Two sessions of two rounds. The second has three subjects, and starts at round 5.
ROWS = [
    *("a,1,1,4,,5", "a,1,2,,4,3", "a,2,1,,7,6", "a,2,2,7,,"),
    *("b,5,1,0,,1", "b,5,2,,0,2", "b,5,3,,,9", "b,6,1,,,3", "b,6,2,,2,4", "b,6,3,2,,8"),
]
SESSIONS = Path(__file__).parents[1] / "data/sessions.csv"


@pytest.fixture
def read(tmp_path):
    def read_text(text, **keys):
        (path := tmp_path / "lab.csv").write_text(text)
        return read_dataset(
            "lab", DatasetSettings(path=str(path), **{"endowment": "10"} | COLUMNS | keys)
        )

    return read_text


def assert_same_courses(actual, expected):
    np.testing.assert_equal(actual[""].courses, expected[""].courses)


@pytest.mark.parametrize("rows", [ROWS, ROWS[::-1], ROWS[1::2] + ROWS[::2]])
def test_rows_in_any_order_give_a_course_for_each_size(read, rows):
    data = read(HEADER + "\n".join(rows))[""]
    pair, triple = data.courses
    np.testing.assert_equal(pair.gave, [[[0.4, NAN], [NAN, 0.7]]])
    np.testing.assert_equal(pair.received, [[[NAN, 0.4], [0.7, NAN]]])
    np.testing.assert_equal(pair.expected, [[[0.5, 0.3], [0.6, NAN]]])
    np.testing.assert_equal(triple.gave, [[[0, NAN, NAN], [NAN, NAN, 0.2]]])
    assert (data.n, data.unit_count, data.token_count, data.left_out_blank) == (4, 2, 10, 2)


def test_a_missing_code_applies_to_receipts(read):
    rows = "\n".join(ROWS)
    coded = read(HEADER + rows.replace("b,6,1,,,3", "b,6,1,-99,-99,3"), missing="-99")
    assert_same_courses(coded, read(HEADER + rows))


@pytest.mark.parametrize(
    "keys",
    [
        {"donation": "group.sent", "received_column": "group.sent"},
        {"donation": None, "kept": "group.kept", "received_column": "group.kept"},
        {"donation": None, "kept": "group.kept", "received_column": "player.payoff"},
    ],
)
def test_an_otree_export_gives_the_same_course_as_a_plain_file(read, keys):
    games = pd.read_csv(SESSIONS).query("session <= 2")
    sent, is_dictator = games["gave"].fillna(games["received"]), games["gave"].notna()
    export = pd.DataFrame(
        {
            "participant.id_in_session": games["subject"],
            "participant.code": "p" + games["subject"].astype(str),
            "participant.label": "",
            "player.id_in_group": 2 - is_dictator,
            "player.payoff": sent.mask(is_dictator, 10 - sent),
            "player.expected": games["expected"],
            "group.sent": sent,
            "group.kept": 10 - sent,
            "subsession.round_number": games["round"],
            "session.code": "s" + games["session"].astype(str),
        }
    ).to_csv(index=False)
    keys = keys | {
        "session_column": "session.code",
        "subject_column": "participant.code",
        "round_column": "subsession.round_number",
        "expectation_column": "player.expected",
    }
    with pytest.raises(AltruismError, match=r"row 2 .*one role.*dictator_where"):
        read(export, **keys)
    actual = read(export, **keys, dictator_where={"player.id_in_group": "1"})
    assert_same_courses(actual, read(games.to_csv(index=False)))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,1.0,2,,3,3", r"`round` in row 3 \(1\), row 12 \(1\) repeats the round of a subject"),
        ("a,2.5,2,,3,3", r"row 12 \(2.5\) is not the number of a round"),
        ("a,,2,,3,3", r"`round` in row 12 \(blank\) is missing"),
        ("a,3,2,,11,3", r"`received` in row 12 \(11\) is above the endowment"),
        ("a,20240101,2,,3,3", "span 20,240,101 rounds"),
    ],
)
def test_an_invalid_row_is_named(read, row, message):
    with pytest.raises(AltruismError, match=message):
        read(HEADER + "\n".join([*ROWS, row]))


@pytest.mark.parametrize("unit", ["tokens", "€"])
def test_a_row_of_units_is_named(read, unit):
    with pytest.raises(AltruismError, match=rf"row 2 \({unit}\) is not a number"):
        read(HEADER + "\n".join([f",,,{unit},{unit},{unit}", *ROWS]))


def test_round_column_names_the_keys_that_it_needs():
    with pytest.raises(ValidationError, match="needs `session_column` and `received_column`"):
        DatasetSettings(path="a", donation="x", endowment="1", round_column="r", subject_column="s")


def test_a_simulated_table_has_its_tokens_and_its_confederate_last(read):
    games = simulate_games(sessions=2, free_rider_share=1 / 16, response_noise=0.05)
    games["subject"] = 17 - games["subject"]
    data = read(games.to_csv(index=False), endowment="1")[""]
    (course,) = data.courses
    assert data.token_count == 10
    assert (course.expected[..., -1] == 1).all()
    assert np.nanmax(course.gave[..., -1]) == 0


@pytest.mark.verify
def test_sessions_as_units_keep_the_level_that_subjects_exceed(read):
    """The arms of 408 experiments have equal parameters and six sessions. A file holds 24 arms."""
    games = simulate_games(sessions=34 * 24 * 6, noise=0.1, response_noise=0.05)
    games = games[["session", "subject", "gave"]].assign(arm=games["session"] % 24).dropna()
    keys = dict.fromkeys(COLUMNS) | {"donation": "gave", "endowment": "1", "by": "arm"}
    units = {
        "session": {"session_column": "session", "subject_column": "subject"},
        "subject": {"cluster_column": ["session", "subject"]},
    }
    rng, p_values = np.random.default_rng(0), {name: [] for name in units}
    for index, rows in games.groupby((games["session"] - 1) // (24 * 6)):
        for name in units if index < 10 else ["session"]:
            arms = read(rows.to_csv(index=False), **keys | units[name]).values()
            for pair in itertools.batched(arms, 2, strict=True):
                p_values[name].append(compare_samples(*pair, rng, 199)["p_value_unadjusted"])
    rates = {name: np.mean(np.array(values) <= 0.05) for name, values in p_values.items()}
    print(rates)
    assert 0.025 <= rates["session"] <= 0.075
    assert rates["subject"] > 0.15
