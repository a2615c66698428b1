"""The Sobol indices of a sensitivity design."""

import numpy as np
import pandas as pd

from altruism.figures.chart import (
    Chart,
    add_legend,
    add_panel_letters,
    create_figure,
    hide_inner_y_labels,
)
from altruism.figures.labels import describe_sweep, format_name, format_parameter_label
from altruism.figures.style import ASPIRATION_COLOUR, DONATION_COLOUR, NEUTRAL_COLOUR
from altruism.figures.sweep_charts import TableSource
from altruism.measures import get_measure
from altruism.tables.sweep import Sweep

# Column: (legend label, colour, offset from the parameter's tick).
_INDICES = frozendict(
    first_order=("First order", DONATION_COLOUR, -0.2), total=("Total", ASPIRATION_COLOUR, 0.2)
)


def _describe_sampling_error(indices: pd.DataFrame) -> str:
    rows = indices.drop_duplicates("measure").set_index("measure")
    shares = rows.reindex(columns=["sampling_share"])["sampling_share"].dropna()
    if shares.empty:
        return "Sampling error is not subtracted, and raises every total index."
    texts = (f"{get_measure(str(column)).label}, {share:.1%}" for column, share in shares.items())
    return f"Sampling error is subtracted. Its share of the variance: {'; '.join(texts)}."


def build_sensitivity_chart(sweep: Sweep, source: TableSource) -> Chart:
    """A panel for each measure."""
    indices = source.read_table("sensitivity.csv")
    groups = indices.groupby("measure", sort=False)
    aspect = 0.25 + 0.17 * indices["parameter"].nunique()
    figure, axes = create_figure(groups.ngroups, aspect=aspect)
    bounds = np.nan_to_num(indices.filter(regex="_low|_high").to_numpy(float))
    estimates = np.nan_to_num(indices[list(_INDICES)].to_numpy(float))
    # With few points an interval can be so wide that it would dwarf every bar.
    limits = np.append(bounds.clip(-0.5, 1.5), [*estimates.flat, 0, 1])
    for ax, (column, rows) in zip(axes, groups, strict=True):
        positions = np.arange(len(rows))
        handles = [
            ax.barh(
                positions + offset,
                rows[name],
                0.38,
                xerr=np.abs([rows[name] - rows[f"{name}_low"], rows[f"{name}_high"] - rows[name]]),
                color=colour,
                error_kw={"ecolor": NEUTRAL_COLOUR, "elinewidth": 0.8},
                label=label,
            )
            for name, (label, colour, offset) in _INDICES.items()
        ]
        ax.set_yticks(positions, map(format_parameter_label, rows["parameter"]))
        hide_inner_y_labels(ax)
        ax.axvline(0, color=NEUTRAL_COLOUR, linewidth=0.6)
        ax.set(
            title=get_measure(column).label
            + (" (undefined)" if rows["total"].isna().all() else ""),
            xlabel="Sobol index",
            xlim=(limits.min(), limits.max()),
            ylim=(len(rows) - 0.5, -0.5),
        )
    add_panel_letters(axes)
    add_legend(figure, handles)
    caption = (
        "The share of the variance between cells that is due to a parameter alone (first order), "
        "and to the parameter with its interactions (total), with approximate bootstrap intervals. "
        f"{_describe_sampling_error(indices)} {describe_sweep(sweep)}"
    )
    return Chart(figure, f"{format_name(sweep.name)}: Sobol indices", caption, indices)
