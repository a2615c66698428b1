"""The predictive check of a fit of sessions."""

from types import SimpleNamespace

import pandas as pd

from altruism.figures.fit_charts import build_predictive_chart
from support.figure_checks import assert_legible, build_styled


def test_each_treatment_states_its_one_test_once():
    predictive = pd.DataFrame(
        {"treatment": treatment, "variable": variable, x: value}
        for treatment in ("early", "late")
        for variable in ("donation", "expectation")
        for x, value in [("round", 1), ("round", 2), ("received", 0.1), ("received", 0.3)]
    ).assign(data=0.4, low=0.3, median=0.4, high=0.5)
    check = pd.DataFrame(
        {"treatment": ["early", "late"], "rejected": [False, True], "p_value": [0.56, 0.01]}
    ).assign(fit="course", dataset="lab", too_few_samples=False)
    chart = build_styled(
        build_predictive_chart, SimpleNamespace(predictive=predictive, check=check)
    )
    assert [ax.get_title("left") for ax in chart.figure.axes] == [
        "(a) early: Not rejected, p = 0.56",
        "(b) early",
        "(c) early",
        "(d) early",
        "(e) late: Rejected, p = 0.01",
        "(f) late",
        "(g) late",
        "(h) late",
    ]
    assert_legible(chart)
