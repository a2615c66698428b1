"""Laboratory files as users save them."""

import re
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import rdata
from pydantic import ValidationError

from altruism.config.datasets import DatasetSettings
from altruism.errors import AltruismError
from altruism.lab.dataset import read_dataset, read_donation_distribution
from altruism.lab.row_labels import select_treatment

CASES = Path(__file__).parents[1] / "data" / "lab_cases"
ROWS = [
    ["name", "player.role", "player.gave", "pie"],
    ["José", 1, 90, 300],
    ["Zoë", 2, None, 300],
    ["Ann", 1, 2.5, 10],
    ["Bo, Jr", 1, None, 10],
    ["Cy", 1, 0, 10],
    ["Di", 1, 3, 10],
]
FRAME = pd.DataFrame(ROWS[1:], columns=ROWS[0])
CLEAN = FRAME.to_csv(index=False)
SETTINGS = {"donation": "player.gave", "endowment": "pie", "where": {"player.role": 1}}


def read_file(path, content=None, **settings):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_dataset("lab", DatasetSettings(path=str(path), **settings))


def list_shares(data):
    return np.repeat(data.shares, np.rint(data.weights * data.n).astype(int)).tolist()


def check_file(path, content=None, **settings):
    data = read_file(path, content, **SETTINGS | settings)[""]
    assert list_shares(data) == pytest.approx([0, 0.25, 0.3, 0.3])
    assert data.histogram[:4].tolist() == [0.25, 0, 0.25, 0.5]
    assert (data.left_out_by_where, data.left_out_blank) == (1, 1)


FORMS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "latin-1": CLEAN.encode("latin-1"),
    "utf-16 tabs": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "semicolons and decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "excel's hint": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "write.table": '"name" "player.role" "player.gave" "pie"\n'
    + FRAME.rename(index=str).to_csv(sep=" ", header=False, quoting=2),
    "NA": FRAME.to_csv(index=False, na_rep="NA"),
    "all quoted": FRAME.to_csv(index=False, quoting=1),
    "title": "Session 3, Madrid\n\n" + CLEAN,
    "blank rows": CLEAN.replace("Ann", "\n,,,\nAnn") + "\n\n",
    "case and spaces": CLEAN.replace("player.gave,pie", " Player.Gave , PIE\u00a0").replace(
        ",2.5", ", 2.5 "
    ),
    "repeated names": pd.concat([FRAME, FRAME["name"]], axis=1).to_csv(),
    "full-width digits": CLEAN.replace("2.5", "２．５"),
    "float roles": CLEAN.replace(",1,", ",1.0,"),
    "thousands": CLEAN.replace("90.0,300", '900,"3,000"'),
}


@pytest.mark.parametrize("form", FORMS)
def test_text_files(tmp_path, form):
    check_file(tmp_path / "lab.csv", FORMS[form])


def test_workbooks(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "lab.xlsx"
    for name, rows in (
        ("One", [["Title"], [], *ROWS[:3]]),
        ("Two", [ROWS[0], [], *ROWS[3:]]),
        ("All", ROWS),
    ):
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    check_file(path, sheet="all")
    check_file(path, sheet=["One", "Two"])
    with pytest.raises(AltruismError, match=r"set `sheet` .* One, Two, All"):
        check_file(path)
    with pytest.raises(AltruismError, match=r"sheet One row 4 \(90"):
        check_file(path, sheet="One", endowment=50)


def test_boolean_cell_is_rejected_with_its_row_number(tmp_path):
    book = openpyxl.Workbook()
    book.active["C3"], book.active["C4"], book.active["C5"] = "gave", 1, True
    book.save(tmp_path / "lab.xlsx")
    with pytest.raises(AltruismError, match=r"row 5 \(True\) is not"):
        read_file(tmp_path / "lab.xlsx", donation="gave", endowment=10)


def test_formula_errors_are_read_as_in_csv(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "lab.xlsx"
    for row in (["gave", "other"], [3, "#REF!"], ["#N/A", 1], [5, 1]):
        book.active.append(row)
    book.save(path)
    data = read_file(path, donation="gave", endowment=10)[""]
    assert (list_shares(data), data.left_out_blank) == ([0.3, 0.5], 1)
    book.active["A4"] = "#DIV/0!"
    book.save(path)
    with pytest.raises(AltruismError, match=r"row 4 \(#DIV/0!\) is not a number"):
        read_file(path, donation="gave", endowment=10)


def test_nested_column_is_rejected(tmp_path):
    pd.DataFrame({"gave": [[1, 2], [3]]}).to_parquet(tmp_path / "lab.parquet")
    with pytest.raises(AltruismError, match="`gave` holds lists"):
        read_file(tmp_path / "lab.parquet", donation="gave", endowment=10)


def test_parquet_and_stata(tmp_path):
    FRAME.to_parquet(tmp_path / "lab.parquet")
    check_file(tmp_path / "lab.parquet")
    stata = FRAME.set_axis(["name", "role", "gave", "pie"], axis=1).astype({"gave": "float32"})
    labels = {"role": {1: "Dictator", 2: "Recipient"}}
    stata.to_stata(tmp_path / "lab.dta", value_labels=labels, version=118)
    for role in (1, "dictator"):
        check_file(tmp_path / "lab.dta", donation="gave", where={"role": role})


def test_stored_numbers_are_taken_as_typed(tmp_path):
    pd.DataFrame({"gave": np.float32([1.125, 1.2])}).to_stata(tmp_path / "lab.dta")
    assert list_shares(read_file(tmp_path / "lab.dta", donation="gave", endowment=1.2)[""]) == [
        0.9375,
        1,
    ]


def test_amounts_kept_and_treatments(tmp_path):
    content = (
        "arm,kept\nDouble blind,10\n=A1,7\ndouble blind ,9\nDouble blind.,10\nDouble blind,10\n"
        "None,5\n"
    )
    data = read_file(tmp_path / "lab.csv", content, kept="kept", endowment=10, by="arm")
    assert {name: list_shares(rows) for name, rows in data.items()} == {
        "=A1": [0.3],
        "Double blind": [0, 0, 0, 0.1],
        "None": [0.5],
    }


@pytest.mark.parametrize(
    ("content", "settings", "expected"),
    [
        ("gave\n1,5\n3\n", {"decimal": ","}, [1.5, 3]),
        ("id;gave\n1;1.500\n", {"decimal": ","}, [1500]),
        ("id;gave\n1;1.500\n2;2,5\n", {}, [2.5, 1500]),
        ("id;gave\n1;1,500\n2;2,5\n", {}, [1.5, 2.5]),
        ("id,gave\n1,1.500\n", {}, [1.5]),
        ("id;gave\n1;1 500\n2;1e3\n", {}, [1000, 1500]),
    ],
)
def test_decimal_marks(tmp_path, content, settings, expected):
    data = read_file(tmp_path / "lab.csv", content, donation="gave", endowment=2000, **settings)[""]
    assert list_shares(data) == pytest.approx(np.divide(expected, 2000))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("gave,pie\n1,10\n\n-1,10\n-2,10\n", "`gave` in row 4 (-1), row 5 (-2) is below zero"),
        ("gave,pie\n11,10\n", "row 2 (11) is above the endowment"),
        ("gave,pie\n1,10\n0,0\n", "`pie` in row 3 (0) is no endowment"),
        ("gave,pie\n1,\n2,10\n", "`pie` in row 2 (blank) is missing"),
        ("gave,pie\n1,10\nhalf,10\ninf,10\n", "row 3 (half), row 4 (inf) is not a number"),
        ("gave;pie\n1,500;2000\n", "row 2 (1,500) could be decimals or thousands"),
        ("gave,pie\n1,10\n2,10\n3,10\n2,5,10\n", "row 5 has 3 fields"),
        ('gave,pie,note\n1,10,"open\n2,10,x\n', "quotation mark in row 2"),
        ("Title\ngiven,pie\n1,10\n", "no column `gave`. The columns are: given, pie"),
        ("gave,gave,pie\n1,2,10\n", "2 columns are called `gave`"),
        ("gave,pie\nNA,10\n", "no donation is left"),
        ("gave,pie\n", "no rows below the header"),
        ("gave,pie\n1,10\n2,10\n0,10\n3,30\n", "row 5 (3) is set apart from the decisions"),
        ("id,gave,pie\n1,1,10\n2,5,10\n3,0,10\n,2,10\n", "row 5 (2) is set apart"),
        ("id,gave,pie\nAl,1,10\nBo,5,10\nCy,0,10\nMean,4,10\n", "row 5 (4) is set apart"),
        ("note,gave,pie\nok,1,10\nok,3,10\naverage,2,10\nok,5,10\n", "row 4 (2) is set apart"),
        ("gave,pie\n1,10\n2,10\n3,10\nall,10\n", "row 5 (all) is not a number"),
        ("gave,pie\n$1,$10\n£2,$10\n", "row 3 (£2) is not in the endowment's currency"),
        ("gave,pie\n10%,10\n2,10\n", "row 3 (2) has no percent sign"),
        ("gave,pie\n-$1,10\n", "row 2 (-$1) is below zero"),
        ('note,gave,pie\n"a,1,10\nb,2,10\nc",3,10\n', "quotation mark in row 2"),
        ("", "no column `gave`"),
    ],
)
def test_errors_name_their_rows(tmp_path, content, message):
    with pytest.raises(AltruismError) as error:
        read_file(tmp_path / "lab.csv", content, donation="gave", endowment="pie")
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("suffix", "message"),
    [("xls", "z-Tree.*export"), *((x, "cannot be read") for x in ("dta", "parquet", "sav", "rds"))],
)
def test_content_does_not_match_extension(tmp_path, suffix, message):
    with pytest.raises(AltruismError, match=message):
        check_file(
            tmp_path / f"lab.{suffix}", "170101\t1\tglobals\tPeriod\n170101\t1\tsubjects\tGave\n"
        )


def test_filter_without_match_lists_values(tmp_path):
    with pytest.raises(
        AltruismError, match=r"no row has `player\.role` = 3\. Its values include: 1, 2"
    ):
        check_file(tmp_path / "lab.csv", CLEAN, where={"player.role": 3})


def read_tens(path, content=None, **settings):
    return read_file(path, content, **{"donation": "gave", "endowment": 10} | settings)


def save_workbook(path, rows, merged=(), formats=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cell_range in merged:
        book.active.merge_cells(cell_range)
    for coordinate, number_format in (formats or {}).items():
        book.active[coordinate].number_format = number_format
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("total_fixed.csv", {}, {"": (6, 0.1)}),
        ("average_row.csv", {}, {"": (4, 0.2)}),
        ("merged.xlsx", {"where": {"arm": "A"}}, {"": (3, 0.4)}),
        ("pct.xlsx", {"endowment": 100}, {"": (4, 0.3)}),
        ("percent.xls", {}, {"": (4, 0.425)}),
        ("percent.xls", {"donation": "tokens"}, {"": (4, 0.0425)}),
        ("total_below_gap.csv", {"donation": "fund_a"}, {"": (6, 0.075)}),
        ("total_below_gap.ods", {"donation": "fund_a"}, {"": (6, 0.075)}),
        ("overall.csv", {}, {"": (12, 26 / 120)}),
        ("apa.csv", {}, {"": (12, 26 / 120)}),
        (
            "treatment_means_blank_id.csv",
            {"by": "treatment"},
            {"Control": (6, 0.25), "Frame": (6, 11 / 60)},
        ),
        ("spss_missing.rds", {"endowment": 100}, {"": (4, 0.275)}),
        ("spss_missing_range.rds", {"endowment": 100}, {"": (4, 0.275)}),
        ("labelled_refusal.dta", {"endowment": 100, "missing": 99}, {"": (4, 0.275)}),
        ("labelled_refusal.dta", {"endowment": 100, "missing": "refused"}, {"": (4, 0.275)}),
        ("integer64.rds", {"endowment": 100}, {"": (5, 0.22)}),
        (
            "date.rds",
            {"endowment": 100, "by": "tr"},
            {"2024-03-02": (3, 0.1), "2024-03-03": (3, 0.4)},
        ),
        ("tagged.rds", {"endowment": 100, "by": "tr"}, {"Control": (2, 0.05), "Treat": (3, 0.4)}),
        ("addna.rds", {"endowment": 100}, {"": (6, 0.25)}),
        ("pct.xlsx", {"endowment": 1}, {"": (4, 0.3)}),
        ("numeric_labels.csv", {"by": "arm"}, {"1.1": (2, 0.1), "1.10": (2, 0.9)}),
        ("numeric_labels.csv", {"where": {"arm": "1.10"}}, {"": (2, 0.9)}),
        ("counts.csv", {"count_column": "count"}, {"": (65, 12.5 / 65)}),
        ("qualtrics.csv", {"donation": "Q5"}, {"": (4, 0.3)}),
        ("semicolons_in_field.csv", {}, {"": (40, 0.3)}),
        ("multiline.csv", {}, {"": (4, 0.3)}),
        ("quote_start.tsv", {}, {"": (4, 0.3)}),
        ("copy{old}.csv", {}, {"": (4, 0.3)}),
        ("small.sav", {}, {"": (4, 0.3)}),
        ("small.rds", {}, {"": (4, 0.3)}),
        ("currency.csv", {}, {"": (4, 0.3)}),
        ("percent.csv", {"endowment": 100}, {"": (4, 0.3)}),
        ("euro_cp1252.csv", {"by": "arm"}, {"5€": (2, 0.3), "10€": (2, 0.3)}),
        ("repeated_labels.dta", {"by": "arm"}, {"control": (1, 0.2), "treated": (3, 1 / 3)}),
    ],
)
def test_sample_files(name, settings, expected):
    actual = {key: (x.n, x.mean) for key, x in read_tens(CASES / name, **settings).items()}
    assert actual == {key: pytest.approx(values) for key, values in expected.items()}


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("stray_quotes.tsv", {}, "quotation mark in row 2 .* next 2 line"),
        ("uncached.xlsx", {}, r"formula.* have no stored value: [A-Z]\d"),
        (
            "stacked_tables.xlsx",
            {"donation": "Sent", "endowment": 100, "where": {"Role": 1}},
            r"row 6 \(Age\) looks like the header of a second table",
        ),
        ("labelled_refusal.dta", {"endowment": 100}, r"99 \(Refused\). Add `missing: \[99\]`"),
        ("labelled_refusal.dta", {"endowment": 100, "missing": 98}, r"99 \(Refused\)"),
        ("workspace.RData", {"endowment": 100}, "saveRDS"),
        ("encoded_role.dta", {"where": {"role": 1}}, "`role` = 1 is ambiguous"),
        ("encoded_donation.dta", {}, "has the value label .* Decode the column"),
    ],
)
def test_ambiguous_sample_files(name, settings, message):
    with pytest.raises(AltruismError, match=message):
        read_tens(CASES / name, **settings)


def test_line_break_in_a_field_before_the_amount(tmp_path):
    content = 'id,name,age,gave,day\n1,"Ann\nLee",20,2,3\n2,Bo,21,5,3\n'
    assert list_shares(read_tens(tmp_path / "lab.csv", content)[""]) == [0.2, 0.5]


def test_long_field(tmp_path):
    content = f'id,gave,trace\n1,2,short\n2,5,"{"12,34;" * 30_000}"\n'
    assert list_shares(read_tens(tmp_path / "lab.csv", content)[""]) == [0.2, 0.5]


@pytest.mark.parametrize(
    ("content", "summary_count"),
    [
        ("id,gave\n1,1\n2,2\n3,0\n4,5\n\nSum,8\nMean:,2\nN,4\nStd. dev.,2.16\n", 4),
        ("name,gave\nAl,1\nBo,2\nCy,0\nMax,5\nGrand Total,8\nSD,2.16\n", 2),
        ("name,gave\nAl,1\nBo,2\nCy,0\nDi,5\nN,4\n", 1),
        ("name,gave\nTotal,8\nAl,1\nBo,2\nCy,0\nDi,5\n", 1),
        ("arm,gave\nA,1\nA,2\nA Total,3\nB,0\nB,5\nB Total,5\nGrand Total,8\n", 3),
        ("gave,id\n1,1\n2,2\n0,3\n5,4\n2,Mittelwert\n", 1),
        ("id,gave,note\n1,1,\n2,2,\n3,0,\n4,5,\n,8,total\n", 1),
        ("arm,gave\nLow,1\nLow,2\nAverage,0\nAverage,5\n", 0),
        ("name,gave\nAl,1\nBo,2\nCy,0\nMax,5\n", 0),
        ("gave,note\n1,\n2,\n0,\n5,I gave the average of what I saw\n", 0),
        ("id,gave\n1,1\n2,2\nid,gave\n3,0\n4,5\n", 0),
    ],
)
def test_summary_rows_are_left_out_and_counted(tmp_path, content, summary_count):
    data = read_tens(tmp_path / "lab.csv", content)[""]
    assert (list_shares(data), data.left_out_summary) == ([0, 0.1, 0.2, 0.5], summary_count)


GIFTS = [0, 0, 5, 5, 3, 2, 1, 0, 5, 4, 0, 1]  # The sum is 26, and the mean 2.17.
NAMES = "Al Bo Cy Di Ed Flo Gus Hal Ida Jo Kai Max".split()  # noqa: SIM905


def format_decisions(ids, footer):
    return "id,gave\n" + "".join(f"{a},{b}\n" for a, b in zip(ids, GIFTS, strict=True)) + footer


@pytest.mark.parametrize("ids", [range(12), NAMES, [f"P{k}" for k in range(12)]])
@pytest.mark.parametrize(
    "footer",
    [
        *("Everyone,2.17", "Keskiarvo,2.2", "Yhteensä,26", ",26", "\n,26\n,2.1667", "Median,1.5"),
        *("M,2.17\nSD,2.12", "Mean,2.17\nMin,0\nHighest,5", "Total,25", "N,12", "\nSD,2.12"),
    ],
)
def test_summary_is_never_a_decision(tmp_path, ids, footer):
    try:
        data = read_tens(tmp_path / "lab.csv", format_decisions(ids, footer), endowment=100)[""]
    except AltruismError as error:
        assert re.search(r"in row 1[4-6] .* is set apart", str(error))
    else:
        assert (data.n, data.left_out_summary) == (12, len(footer.split()))


@pytest.mark.parametrize("label", ["Total", "Yhteensä", ""])
@pytest.mark.parametrize("ids", [range(12), NAMES])
def test_subtotals_are_found_among_decisions_with_blank_cells(tmp_path, ids, label):
    ages = [20, "", 21, 20, 21, 20, 21, 21, 20, "", 20, 21]
    rows = [f"{id_},{age},{gift}\n" for id_, age, gift in zip(ids, ages, GIFTS, strict=True)]
    content = "".join(["id,age,gave\n", *rows[:6], f"{label},20,15\n", *rows[6:], f"{label},21,11"])
    data = read_tens(tmp_path / "lab.csv", content, endowment=100)[""]
    assert (data.n, data.left_out_summary) == (12, 2)


@pytest.mark.parametrize("label", ["", "Overall", "M"])
def test_subtotals_among_random_codes_are_never_decisions(tmp_path, label):
    stems = ["a1bc2d", "efgabc", "3de4fa", "b5cdef", "gabdce", "c6d7ea"]
    codes = [stem + suffix for suffix in "xy" for stem in stems]
    rows = [f"{code},{gift}\n" for code, gift in zip(codes, GIFTS, strict=True)]
    content = "".join(["id,gave\n", *rows[:6], f"{label},2.5\n", *rows[6:], f"{label},1.83"])
    try:
        assert read_tens(tmp_path / "lab.csv", content)[""].n == 12
    except AltruismError as error:
        assert re.search(r"row 8 .* is set apart", str(error))


def test_a_last_row_called_max_that_lacks_a_value_and_has_the_maximum_stops_the_run(tmp_path):
    content = "id,arm,gave\nAl,A,0\nBo,A,5\nCy,A,10\nDi,B,5\nEd,B,1\nFlo,B,2\nMax,,10\n"
    with pytest.raises(AltruismError, match=r"row 8 \(10\) is set apart"):
        read_tens(tmp_path / "lab.csv", content)


@pytest.mark.parametrize("single_count", [3, 12])
def test_subjects_who_decide_once_after_others_who_decide_twice_are_decisions(
    tmp_path, single_count
):
    rows = [f"{k // 2},{'AB'[k % 2]},{GIFTS[k % 12]}\n" for k in range(80)]
    rows += [f"{40 + k},C,{(1, 3, 2)[k % 3]}\n" for k in range(single_count)]
    data = read_tens(tmp_path / "lab.csv", "id,arm,gave\n" + "".join(rows))[""]
    assert data.n == 80 + single_count


def test_row_between_two_summaries_is_not_read_as_a_decision(tmp_path):
    content = "id,arm,gave\nAl,A,0\nBo,A,5\nCy,B,10\nDi,B,5\nMedian,,5\nMax,,10\nSum,,20\n"
    with pytest.raises(AltruismError, match=r"row 7 \(10\) is set apart"):
        read_tens(tmp_path / "lab.csv", content, endowment=100)


@pytest.mark.parametrize("row", [",0", ",5", ",2", "pilot,7", "\n13,3", "13,10", "13,0.75"])
def test_unusual_last_row_is_a_decision(tmp_path, row):
    assert read_tens(tmp_path / "lab.csv", format_decisions(range(12), row))[""].n == 13


def test_random_decisions_are_not_taken_for_summaries(tmp_path):
    rng = np.random.default_rng(0)
    for size in rng.integers(12, 80, 40):
        frame = pd.DataFrame(
            {
                "code": ["".join(rng.choice(list("abcdefg12"), 6)) for _ in range(size)],
                "age": np.where(rng.random(size) < 0.1, np.nan, rng.integers(18, 30, size)),
                "student": rng.choice(["Y", "N"], size),
                "gave": rng.choice([0, 0, 0, 1, 2, 2.5, 3, 4, 5, 5, 10], size),
            }
        )
        assert read_tens(tmp_path / "lab.csv", frame.to_csv(index=False))[""].n == size


@pytest.mark.parametrize(("size", "name"), [(4, "Average"), (8, "Control"), (30, "plain")])
def test_last_treatment_that_differs_from_the_others_is_no_summary(tmp_path, size, name):
    rng = np.random.default_rng(size)
    for _ in range(8):
        frame = pd.DataFrame({"arm": np.repeat(["T1", "T2", name], size)})
        frame["gave"] = rng.integers(0, 6, len(frame))
        data = read_tens(tmp_path / "lab.csv", frame.to_csv(index=False), by="arm")
        assert [x.n for x in data.values()] == [size] * 3


def test_second_table_that_where_hides(tmp_path):
    first = "role,gave\nA,4\nB,none given\nA,5\nB,none given\n"
    assert read_tens(tmp_path / "lab.csv", f"{first}A,3\n", where={"role": "A"})[""].n == 3
    with pytest.raises(AltruismError, match=r"row 7 \(rating\) looks like the header"):
        read_tens(tmp_path / "lab.csv", f"{first}\ngroup,rating\nA,7\n", where={"role": "A"})


def test_row_of_units_that_where_excludes(tmp_path):
    content = "role,gave,pie\n,tokens,tokens\nA,4,10\nB,,10\nA,5,10\n"
    data = read_tens(tmp_path / "lab.csv", content, endowment="pie", where={"role": "A"})[""]
    assert list_shares(data) == [0.4, 0.5]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ({"not": 0}, [0.1, 0.2, 0.3]),
        ({"above": 0}, [0.1, 0.2, 0.3]),
        ({"from": 20}, [0.2, 0.3]),
        ({"above": 0, "to": 20}, [0.1, 0.2]),
        ({"below": 30, "not": [0, 10]}, [0.2]),
        ({"in": [10, 30], "above": 10}, [0.3]),
    ],
)
def test_conditions(tmp_path, condition, expected):
    path, content = tmp_path / "lab.csv", "pie,gave\n0,0\n10,1\n20,4\n30,9\n"
    with pytest.raises(AltruismError, match=r"add `pie: \{above: 0\}` to `where`"):
        read_tens(path, content, endowment="pie")
    settings = DatasetSettings(
        path=str(path), donation="gave", endowment="pie", where={"pie": condition}
    )
    restored = DatasetSettings.model_validate_json(settings.model_dump_json(exclude_defaults=True))
    data = read_dataset("lab", restored)[""]
    assert (list_shares(data), data.left_out_by_where) == (expected, 4 - len(expected))


def test_missing_codes_apply_to_amounts_and_expectations(tmp_path):
    content = "gave,guess,n\n2,-9,99\n99.0,3,1\nrefused,,1\n"
    settings = {"missing": [99, -9, "Refused"], "expectation_column": "guess", "count_column": "n"}
    data = read_tens(tmp_path / "lab.csv", content, **settings)[""]
    assert (data.n, data.left_out_blank, list_shares(data.expectations)) == (99, 2, [0.3])


OTREE = """participant.code,player.id_in_group,player.guess,group.gave,group.id_in_subsession,\
subsession.round_number,session.code
a1,1,,2,1,1,s1
b2,2,5,2,1,1,s1
c3,2,3,2,2,1,s1
d4,1,,2,2,1,s1
e5,1,,4,1,1,s2
f6,2,,4,1,1,s2
"""


def test_otree_group_field_counts_once(tmp_path):
    path, settings = tmp_path / "lab.csv", {"donation": "group.gave"}
    trimmed = "".join(",".join(line.split(",")[:4]) + "\n" for line in OTREE.splitlines())
    for content, where in ((trimmed, {}), (OTREE, {}), (OTREE, {"session.code": "s1"})):
        with pytest.raises(AltruismError, match=r"where: \{player.id_in_group: 1\}"):
            read_tens(path, content, where=where, **settings)
    data = read_tens(path, where={"player.id_in_group": 1}, **settings)[""]
    assert list_shares(data) == [0.2, 0.2, 0.4]
    data = read_tens(path, expectation_column="player.guess", **settings)[""]
    assert (list_shares(data), list_shares(data.expectations)) == ([0.2, 0.2, 0.4], [0.3, 0.5])
    dictators = "".join(line for line in OTREE.splitlines(True) if line[2:5] != ",2,")
    assert read_tens(path, dictators, **settings)[""].n == 3


def test_otree_wide_export(tmp_path):
    fields = ("player.id_in_group", "group.gave", "group.id_in_subsession")
    header = ",".join(f"game.{number}.{field}" for number in (1, 2) for field in fields)
    rows = "s,1,2,1,2,7,1\ns,2,2,1,1,0,2\ns,1,5,2,1,7,1\ns,2,5,2,2,0,2\n"
    path, settings = tmp_path / "lab.csv", {"donation": "game.*.group.gave"}
    with pytest.raises(AltruismError, match=r"game\.\*\.player.id_in_group: 1"):
        read_tens(path, f"session.code,{header}\n{rows}", **settings)
    data = read_tens(path, where={"game.*.player.id_in_group": 1}, **settings)[""]
    assert list_shares(data) == [0, 0.2, 0.5, 0.7]


def test_frequency_table(tmp_path):
    path = tmp_path / "lab.csv"
    data = read_tens(path, "gave,n\n0,2\n3,0\n5,1\nTotal,3\n", count_column="n")[""]
    assert (list_shares(data), data.left_out_summary) == ([0, 0, 0.5], 1)
    for count in ("1.5", "-1", "36%"):
        with pytest.raises(AltruismError, match=r"row 3 .* is not a count"):
            read_tens(path, f"gave,n\n0,2\n5,{count}\n", count_column="n")


def test_treatment_labels_are_text(tmp_path):
    path, content = tmp_path / "lab.csv", "arm,gave\n01,1\n1,2\n007,3\n"
    data = read_tens(path, content, by="arm")
    assert {key: x.mean for key, x in data.items()} == {"007": 0.3, "01": 0.1, "1": 0.2}
    assert [select_treatment(data, name) for name in ("01", "1", "7")] == ["01", "1", "007"]
    assert read_tens(path, where={"arm": "01"})[""].mean == 0.1
    with pytest.raises(AltruismError, match="The treatments are: 007, 01, 1"):
        select_treatment(data, "001")
    settings = DatasetSettings(path=str(path), donation="gave", endowment=10, by="arm")
    shares, weights = read_donation_distribution("lab", settings)
    assert (shares.tolist(), weights.tolist()) == ([0.1, 0.2, 0.3], [1 / 3] * 3)


@pytest.mark.parametrize(
    "cells",
    [
        ("2,50 €", "€5", "0"),
        ("US$ 2.50", "US$5", "0"),
        ("2.5 tokens", "5 Tokens", "0 token"),
        ("25%", "50 %", "0"),
    ],
)
def test_units(tmp_path, cells):
    content = "id;gave\n" + "".join(f"{index};{cell}\n" for index, cell in enumerate(cells))
    assert list_shares(read_tens(tmp_path / "lab.csv", content)[""]) == [0, 0.25, 0.5]


def test_delimiter_and_encoding_override_detection(tmp_path):
    content = "gave:группа\n2:первая\n".encode("cp1251")
    data = read_tens(tmp_path / "lab.txt", content, by="группа", delimiter=":", encoding="cp1251")
    assert data["первая"].mean == 0.2
    with pytest.raises(AltruismError, match=r"not utf-8 text .* Set `encoding`"):
        read_tens(tmp_path / "lab.txt", encoding="utf-8")
    data = read_tens(
        tmp_path / "lab.txt", "\ufeffgave\tx\n2\t1\n", delimiter="tab", encoding="utf-8"
    )
    assert data[""].mean == 0.2
    for settings in ({"delimiter": ";;"}, {"encoding": "zip"}, {"cluster_column": ["a", "a"]}):
        with pytest.raises(ValidationError, match=next(iter(settings))):
            read_tens(tmp_path / "lab.txt", **settings)


def test_non_ascii_text_late_in_a_file(tmp_path):
    content = "gave,arm\n" + "1,plain text label\n" * 12_000 + "2,Málaga\n"
    for encoding in ("utf-8", "cp1252"):
        assert "Málaga" in read_tens(tmp_path / "lab.csv", content.encode(encoding), by="arm")


WIDE = """code,game.1.role,game.1.gave,game.2.role,game.2.gave,guess
a,1,1,2,9,3
b,2,1,1,9,
c,1,4,1,,5
"""


def test_wide_file_has_a_cluster_for_each_row(tmp_path):
    path = tmp_path / "lab.csv"
    data = read_tens(path, WIDE, donation=["game.1.gave", "game.2.gave"])[""]
    assert (list_shares(data), data.unit_count) == ([0.1, 0.1, 0.4, 0.9, 0.9], 3)
    data = read_tens(path, donation="Game.*.gave", where={"game.*.role": 1})[""]
    assert (list_shares(data), data.left_out_by_where, data.left_out_blank) == (
        [0.1, 0.4, 0.9],
        2,
        1,
    )
    data = read_tens(path, donation="game.*.gave", expectation_column="guess")[""]
    assert list_shares(data.expectations) == [0.3, 0.5]
    data = read_tens(path, donation="game.*.gave", by="game.*.role")
    assert {key: x.n for key, x in data.items()} == {"1": 3, "2": 2}
    with pytest.raises(AltruismError, match="cannot also be another amount"):
        read_tens(path, donation=["game.*.gave", "game.1.gave"])


def test_clusters_and_expectations(tmp_path):
    path = tmp_path / "lab.csv"
    content = "session,subject,gave,guess\n1,1,2,\n1,1,4,\n2,1,6,\n2,2,,3\n"
    data = read_tens(
        path, content, cluster_column=["session", "subject"], expectation_column="guess"
    )[""]
    assert (data.n, data.unit_count, list_shares(data.expectations)) == (3, 2, [0.3])
    assert read_tens(path, cluster_column="subject")[""].unit_count == 1
    with pytest.raises(AltruismError, match="`guess` is blank in every row"):
        read_tens(path, where={"subject": 1}, expectation_column="guess")
    with pytest.raises(AltruismError, match=r"`id` in row 3 \(NA\) names no cluster"):
        read_tens(path, "id,gave\n1,2\nNA,3\n", cluster_column="id")


def test_workbook_formats_and_merged_cells(tmp_path):
    rows = [["id", "gave"], [1, 0.125], [2, 1], [3, 0]]
    path = save_workbook(tmp_path / "a.xlsx", rows, formats={"B2": "0.0%", "B3": "0%"})
    assert list_shares(read_tens(path)[""]) == [0, 0.125, 1]
    path = save_workbook(tmp_path / "b.xlsx", rows, formats={"B2": '0"%"', "A2": "0%"})
    assert list_shares(read_tens(path, decimal=",")[""]) == [0, 0.0125, 0.1]
    assert list(read_tens(path, by="id")) == ["1", "2", "3"]
    path = save_workbook(tmp_path / "c.xlsx", rows, merged=["B2:B3"])
    with pytest.raises(AltruismError, match="`gave` has cells that are merged"):
        read_tens(path)


def test_percent_cell_has_no_ambiguous_decimal_mark(tmp_path):
    path = save_workbook(tmp_path / "a.xlsx", [["gave"], [0.12345]], formats={"A2": "0%"})
    assert read_tens(path)[""].mean == pytest.approx(0.12345)


def test_spss_labels_and_missing_codes(tmp_path):
    frame = pd.DataFrame({"gave": [2, 99, 5, 0], "arm": [1, 1, 2, 2]})
    labels = {"arm": {1: "Control", 2: "Gift"}, "gave": {0: "Nothing", 5: "5 tokens"}}
    path = tmp_path / "lab.sav"
    pyreadstat.write_sav(frame, path, variable_value_labels=labels, missing_ranges={"gave": [99]})
    with pytest.raises(AltruismError, match=r"no numbers: 0 \(Nothing\). Add `missing: \[0\]`"):
        read_tens(path)
    data = read_tens(path, by="arm", missing=[])
    assert {key: list_shares(x) for key, x in data.items()} == {"Control": [0.2], "Gift": [0, 0.5]}
    assert list_shares(read_tens(path, where={"arm": 2}, missing=[])[""]) == [0, 0.5]


def test_r_workspace(tmp_path):
    frame = pd.DataFrame(
        {
            "gave": pd.Categorical(["10", "2", None], pd.Index(["10", "2"], object)),
            "role": pd.array([1, 1, None], "Int32"),
            "arm": pd.array(["é", "b", "b"], "string[python]"),
        }
    )
    frame.columns = frame.columns.astype(object)  # rdata cannot write Arrow strings.
    path = tmp_path / "lab.RData"
    rdata.write_rda(path, {"main": frame, "seed": np.array([1.0])})
    data = read_tens(path, by="arm", where={"role": 1})
    assert {key: x.mean for key, x in data.items()} == {"b": 0.2, "é": 1}
    rdata.write_rda(path, {"main": frame, "pilot": frame[:1]})
    assert read_tens(path, sheet="pilot")[""].n == 1
    with pytest.raises(AltruismError, match="data frames: main, pilot"):
        read_tens(path)


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_delimiter_sample_ends_inside_a_field(tmp_path, delimiter):
    comment = "one, two; three\n" * 700
    content = f'gave{delimiter}why\n2{delimiter}"{comment}"\n4{delimiter}"{comment}"\n'
    assert list_shares(read_tens(tmp_path / "lab.csv", content)[""]) == [0.2, 0.4]


def test_open_document_spreadsheet(tmp_path):
    text = '<table:table-cell office:value-type="string"{}><text:p>{}</text:p></table:table-cell>'
    number = '<table:table-cell office:value-type="percentage" office:value="{}"/>'
    rows = [
        text.format("", "arm") + text.format("", "gave"),
        text.format(' table:number-rows-spanned="2"', "A") + number.format(0.2),
        "<table:covered-table-cell/>" + number.format(0.5),
    ]
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    blank_rows = (
        '<table:table-row table:number-rows-repeated="2"><table:table-cell/></table:table-row>'
    )
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    path = tmp_path / "lab.ods"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        table = f'<table:table table:name="Data">{blank_rows}{body}</table:table>'
        archive.writestr("content.xml", f"<office:body {namespaces}>{table}</office:body>")
    for endowment in (1, 10, 100):
        data = read_tens(path, endowment=endowment, where={"arm": "A"})
        assert list_shares(data[""]) == [0.2, 0.5]


def test_formulas_with_stored_values(tmp_path):
    """openpyxl stores no values, so the test adds them as a spreadsheet program would."""
    source = save_workbook(tmp_path / "a.xlsx", [["id", "gave"], [1, "=1+1"], [2, '=""'], [3, 0]])
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new:
        for name in old.namelist():
            content = re.sub(r"1\+1</f><v ?(/>|></v>)", "1+1</f><v>2</v>", old.read(name).decode())
            new.writestr(name, content.replace('<c r="B3"', '<c r="B3" t="str"'))
    data = read_tens(tmp_path / "b.xlsx")[""]
    assert (list_shares(data), data.left_out_blank) == ([0, 0.2], 1)


def test_typed_columns_beside_the_amounts(tmp_path):
    frame = pd.DataFrame(
        {
            "date": pd.to_datetime(["2020-01-01", None]),
            "clicks": [[1], [2, 3]],
            "is_dictator": [True, False],
            "arm": pd.Categorical([1.5, 2.0]),
            "gave": [Decimal("2.500"), Decimal(5)],
        }
    )
    frame.to_parquet(tmp_path / "lab.parquet")
    data = read_tens(tmp_path / "lab.parquet", by="arm")
    assert {key: x.mean for key, x in data.items()} == {"1.5": 0.25, "2": 0.5}
    assert read_tens(tmp_path / "lab.parquet", where={"is_dictator": "true"})[""].mean == 0.25
