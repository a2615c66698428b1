"""The report's number formats, without a browser."""

import math

import pandas as pd
import pytest

from altruism.report.formatting import (
    choose_decimals,
    format_column,
    format_number,
    format_significant,
    format_table,
    italicize_rates,
)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (0.0, "< 0.001"),
        (0.00099, "< 0.001"),
        (0.001, "0.001"),
        (0.0094, "0.009"),
        (0.09, "0.090"),
        (1.0, "1.000"),
        (math.nan, "–"),
    ],
)
@pytest.mark.parametrize("column", ["p_value", "distribution_p_value"])
def test_only_a_p_value_below_a_thousandth_is_printed_as_a_bound(column, value, expected):
    assert format_column(pd.DataFrame({column: [value]}), column, {}) == [(expected, "")]


@pytest.mark.parametrize(
    ("value", "decimals", "expected"),
    [(0.3706, 3, "0.371"), (-0.0004, 3, "0.000"), (-0.0004, 4, "−0.0004"), (1234.5, 1, "1,234.5")],
)
def test_number_is_rounded_and_zero_has_no_sign(value, decimals, expected):
    assert format_number(value, decimals) == expected


@pytest.mark.parametrize(
    ("value", "expected"),
    [(0.000012345, "0.0000123"), (12345, "12300"), (-0.5, "−0.5"), (-0.0, "0"), (math.nan, "–")],
)
def test_parameter_has_three_significant_digits(value, expected):
    assert format_significant(value) == expected


@pytest.mark.parametrize(
    ("values", "expected"),
    [([0.5, 900], 3), ([0.001, -0.012], 4), ([2e-6, math.inf], 8), ([0.0], 3), ([math.nan], 3)],
)
def test_decimals_give_the_largest_value_three_digits(values, expected):
    assert choose_decimals(pd.Series(values)) == expected


def test_table_formats_each_column_by_its_type_and_omits_blank_ones():
    frame = pd.DataFrame(
        {
            "name": ["a", None],
            "blank": "",
            "n": [1000, 7],
            "rejected": [True, False],
            "drift": [-0.00126, 0.5],
            "drift_low": [-0.002, math.nan],
            "drift_high": [0.00001, math.nan],
        }
    )
    headers = {name: name.upper() for name in ("drift", "name", "blank", "absent", "n", "rejected")}
    assert format_table(frame, headers, {"drift": 4}) == (
        ["DRIFT", "NAME", "N", "REJECTED"],
        [
            (("−0.0013", "[−0.0020, 0.0000]"), ("a", ""), ("1,000", ""), ("yes", "")),
            (("0.5000", ""), ("", ""), ("7", ""), ("no", "")),
        ],
    )


def test_only_the_rates_are_italicized():
    assert italicize_rates("all l and h = 1, l from 0") == "all 𝑙 and ℎ = 1, 𝑙 from 0"
