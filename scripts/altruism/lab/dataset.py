"""Read a dataset's decisions. Every row that is left out is counted."""

from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from altruism.arrays import Array
from altruism.config.datasets import DatasetSettings
from altruism.errors import AltruismError
from altruism.lab.amounts import NumberReader, compute_shares
from altruism.lab.built_in import BUILT_IN
from altruism.lab.columns import (
    find_dataset_layout,
    get_amount_names,
    list_numeric_names,
    list_rounds,
    parse_fixed_endowment,
)
from altruism.lab.labels import (
    get_row_labels,
    identify_clusters,
    identify_treatments,
    select_rows,
    select_treatment,
)
from altruism.lab.observations import Observations
from altruism.lab.readers.files import read_table
from altruism.lab.readers.raw_table import RawTable, reject_rows
from altruism.lab.summary_rows import find_summary_rows, find_unlabelled_summary_rows
from altruism.statistics.sample import Sample, build_sample

__all__ = ["read_dataset", "read_donation_distribution", "select_treatment"]

_SUMMARY_REMEDY = "Delete the row, or give it an ordinary label or ID if it is a decision"


def read_dataset(name: str, settings: DatasetSettings | None) -> dict[str, Observations]:
    """The observations of each treatment. Without `by` there is one, named "".

    `settings` is None for a built-in dataset.
    """
    if settings is None:
        return {"": BUILT_IN[name]}
    try:
        return _read_observations(settings)
    except AltruismError as error:
        raise AltruismError(f"Dataset `{name}`, {settings.path}: {error}") from None


def read_donation_distribution(name: str, settings: DatasetSettings | None) -> tuple[Array, Array]:
    """The distinct shares in ascending order, and weights that sum to 1, over all treatments."""
    treatments = read_dataset(name, settings).values()
    pooled = build_sample(
        np.concatenate([observations.shares for observations in treatments]),
        np.concatenate([observations.counts for observations in treatments]),
    )
    return pooled.shares, pooled.weights


def _read_observations(settings: DatasetSettings) -> dict[str, Observations]:
    path = Path(settings.path)
    table = read_table(
        path,
        partial(find_dataset_layout, settings),
        sheet_names=settings.sheet,
        encoding=settings.encoding,
        delimiter=settings.delimiter,
        decimal=settings.decimal,
    )
    reader = _DecisionReader(settings, table)
    decisions, left_out = reader.read_decisions(), reader.left_out
    if decisions["donation"].isna().all():
        raise AltruismError(
            f"no donation is left: {left_out['where']:,} rows fail `where`; "
            f"{left_out['blank']:,} are blank."
        )

    treatment_indices, treatments = np.zeros(len(decisions), int), [""]
    if settings.by:
        treatment_indices, treatments = identify_treatments(decisions["treatment"], settings.by)
    if cluster_labels := [column for _, column in decisions.filter(like="cluster_").items()]:
        decisions["cluster"] = identify_clusters(cluster_labels)
    observations = {}
    for index, treatment in enumerate(treatments):
        rows = decisions[treatment_indices == index]
        donations = _build_sample(rows, "donation")
        if donations is None:
            raise AltruismError(
                f"treatment `{treatment}` has only expectations. Exclude it with `where`."
            )
        observations[treatment] = Observations(
            donations.shares,
            donations.counts,
            donations.clusters,
            source=path.name,
            expectations=_build_sample(rows, "expectation"),
            left_out_by_where=left_out["where"],
            left_out_blank=left_out["blank"],
            left_out_summary=left_out["summary"],
        )
    if settings.expectation_column and decisions["expectation"].isna().all():
        raise AltruismError(
            f"`{settings.expectation_column}` is blank in every row that `where` selects. If the "
            "recipients' rows hold the expectations, select those rows too."
        )
    return observations


def _build_sample(decisions: pd.DataFrame, column: str) -> Sample | None:
    rows = decisions[decisions[column].notna()]
    if rows.empty:
        return None
    clusters = rows["cluster"].to_numpy() if "cluster" in rows else None
    return build_sample(rows[column].to_numpy(), rows["count"].to_numpy(), clusters)


class _DecisionReader:
    """Converts a table to a row for each decision. A *round* is one column of amounts."""

    def __init__(self, settings: DatasetSettings, table: RawTable) -> None:
        self._settings, self._table = settings, table
        self._amount_name = get_amount_names(settings)[0]
        self._rounds = list_rounds(settings, list(table.values))
        numeric_names = list_numeric_names(settings, self._rounds)
        self._numbers = NumberReader(table, numeric_names, settings.decimal)
        self.left_out: Counter[str] = Counter()

    def read_decisions(self) -> pd.DataFrame:
        """The columns are donation, expectation, count, and any treatment and cluster labels."""
        settings, table, rounds = self._settings, self._table, self._rounds
        if len(rounds) > 1 and settings.count_column and not settings.cluster_column:
            raise AltruismError(
                "`count_column` needs a single column of amounts, or else `cluster_column`."
            )
        is_selected = np.ones((len(rounds), len(table.values)), bool)
        for name, values in settings.where.items():
            is_selected &= select_rows(table, [names[name] for names in rounds], values)
        summed_name = rounds[0][settings.count_column or self._amount_name]
        is_summary, is_doubtful = find_summary_rows(
            table.context, self._numbers.get_values(summed_name)
        )
        problem = f"is labelled as a total or an average. {_SUMMARY_REMEDY}"
        reject_rows(table.values[summed_name], is_doubtful & is_selected.any(axis=0), problem)
        self.left_out.update(
            where=int((~is_selected).sum()), summary=int((is_selected & is_summary).sum())
        )
        return pd.concat(map(self._read_round, rounds, is_selected & ~is_summary, strict=True))

    def _read_round(self, names: dict[str, str], is_selected: Array) -> pd.DataFrame:
        settings, table, numbers = self._settings, self._table, self._numbers
        amount_name = names[self._amount_name]
        if amount_name in table.merged_columns:
            raise AltruismError(
                f"`{amount_name}` has cells that are merged across rows, which could be one "
                "decision or several. Unmerge them, and put the amount in each dictator's row."
            )
        endowment = parse_fixed_endowment(settings) or names[settings.endowment]
        has_donation = is_selected & ~numbers.parsed[amount_name].is_blank
        self.left_out["blank"] += int((is_selected & ~has_donation).sum())
        donations, expectations = np.full((2, len(is_selected)), np.nan)
        donations[has_donation] = self._read_donations(amount_name, endowment, has_donation)

        # An expectation column that all rounds share is read once.
        name = names.get(settings.expectation_column or "")
        if name and names is next(r for r in self._rounds if name in r.values()):
            has_value = is_selected & ~numbers.parsed[name].is_blank
            expectations[has_value] = compute_shares(
                table.values[name][has_value], *numbers.read_amounts(name, endowment, has_value)
            )
        is_used = has_donation | ~np.isnan(expectations)
        counts = is_used.astype(np.float64)
        if settings.count_column:
            counts[is_used] = numbers.read_counts(names[settings.count_column], is_used)
        is_used &= counts > 0

        columns = {"donation": donations, "expectation": expectations, "count": counts}
        decisions = pd.DataFrame(columns)[is_used]
        if settings.by:
            decisions["treatment"] = get_row_labels(table, names[settings.by], is_used, "treatment")
        for index, name in enumerate(settings.cluster_column or []):
            decisions[f"cluster_{index}"] = get_row_labels(table, names[name], is_used, "cluster")
        if len(self._rounds) > 1 and not settings.cluster_column:
            decisions["cluster"] = np.flatnonzero(is_used)  # A row's decisions are one subject's.
        return decisions

    def _read_donations(self, name: str, endowment: str | float, is_used: Array) -> Array:
        amounts, endowments = self._numbers.read_amounts(name, endowment, is_used)
        column = self._table.values[name][is_used]
        is_summary = find_unlabelled_summary_rows(self._table.context[is_used], amounts, endowments)
        problem = f"is the sum, average or count of the rows above it. {_SUMMARY_REMEDY}"
        reject_rows(column, is_summary, problem)
        shares = compute_shares(column, amounts, endowments)
        if self._settings.kept:
            shares = np.maximum(endowments - amounts, 0) / endowments
        return shares
