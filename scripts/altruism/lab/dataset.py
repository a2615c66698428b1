"""Read a dataset's decisions. Every row that is left out is counted."""

import re
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from altruism.arrays import Array
from altruism.config.datasets import Condition, DatasetSettings
from altruism.errors import AltruismError
from altruism.lab.amounts import read_amounts, read_counts, read_endowments
from altruism.lab.courses import build_courses, infer_token_count, reject_duplicate_rounds
from altruism.lab.header import (
    OTREE_GROUP_KEY,
    ROUND_NAME,
    find_column,
    find_dataset_layout,
    find_later_headers,
    get_amount_names,
    list_numeric_names,
    list_rounds,
    parse_fixed_endowment,
)
from altruism.lab.numbers import NumberColumn, parse_columns
from altruism.lab.observations import BUILT_IN, Observations
from altruism.lab.readers.formats import read_table
from altruism.lab.readers.raw_table import RawTable, reject_rows
from altruism.lab.row_labels import identify_clusters, identify_treatments, read_row_labels
from altruism.lab.selection import remove_missing_codes, select_rows
from altruism.lab.summary_rows import find_summary_rows
from altruism.statistics.sample import Sample, build_sample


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
    table = read_table(path, partial(find_dataset_layout, settings), settings)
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
    if settings.round_column:
        reject_duplicate_rounds(decisions, treatment_indices, settings.round_column)
    has_whole_amounts = _has_whole_amounts(decisions)
    observations = {}
    for index, treatment in enumerate(treatments):
        rows = decisions[treatment_indices == index]
        donations = _build_sample(rows, "donation")
        if donations is None:
            raise AltruismError(
                f"treatment `{treatment}` has only expectations. Exclude it with `where`."
            )
        endowments = rows["endowment"].unique()
        token_count = round(endowments[0]) if has_whole_amounts and len(endowments) == 1 else None
        if settings.round_column:
            token_count = token_count or infer_token_count(rows)
        observations[treatment] = Observations(
            donations.shares,
            donations.counts,
            donations.clusters,
            source=path.name,
            expectations=_build_sample(rows, "expectation"),
            token_count=settings.token_count or token_count,
            courses=build_courses(rows) if settings.round_column else [],
            pools_rounds=_has_several_rounds(rows[rows["donation"].notna()], settings),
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


def _has_whole_amounts(decisions: pd.DataFrame) -> bool:
    endowments = decisions["endowment"].to_numpy()
    amounts = (endowments * decisions[name].to_numpy() for name in ("donation", "expectation"))
    return not any((abs(values - values.round()) > 1e-6).any() for values in (endowments, *amounts))


def _has_several_rounds(decisions: pd.DataFrame, settings: DatasetSettings) -> bool:
    """By the rounds, if the file has them. Otherwise a cluster may be a subject."""
    if "round" in decisions:
        return bool(decisions["round"].nunique() > 1)
    if settings.subject_column:
        return bool(decisions.filter(["cluster", "subject"]).duplicated().any())
    is_subject = "cluster" in decisions and not settings.session_column
    return is_subject and bool(decisions["cluster"].duplicated().any())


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
        roles = (self._amount_name, settings.expectation_column, settings.received_column)
        answer_names = {names[role] for names in self._rounds for role in roles if role in names}
        remove_missing_codes(table, sorted(answer_names), settings.missing)
        numeric_names = list_numeric_names(settings, self._rounds)
        self._numbers = parse_columns(table, numeric_names, settings.decimal)
        self.left_out: Counter[str] = Counter()

    def read_decisions(self) -> pd.DataFrame:
        """The columns are donation, expectation, count, endowment, and any labels."""
        settings, rounds = self._settings, self._rounds
        if len(rounds) > 1 and settings.round_column:
            raise AltruismError(
                "`round_column` needs a single column of amounts, and a row for each subject and "
                "round. In oTree, that is the export of one app."
            )
        if len(rounds) > 1 and settings.count_column and not settings.unit_columns:
            raise AltruismError(
                "`count_column` needs a single column of amounts, or else `cluster_column`."
            )
        is_selected = self._select_rows(settings.where)
        is_summary = self._find_summary_rows(is_selected.any(axis=0))
        self.left_out.update(
            where=int((~is_selected).sum()), summary=int((is_selected & is_summary).sum())
        )
        return pd.concat(map(self._read_round, rounds, is_selected & ~is_summary, strict=True))

    def _select_rows(self, conditions: dict[str, Condition]) -> Array:
        """Whether each row meets all `conditions`, as (rounds, rows)."""
        is_selected = np.ones((len(self._rounds), len(self._table.values)), bool)
        for name, condition in conditions.items():
            columns = [names[name] for names in self._rounds]
            is_selected &= select_rows(self._table, columns, condition, self._settings.decimal)
        return is_selected

    def _find_summary_rows(self, is_selected: Array) -> Array:
        """A row that only may be a summary is an error, as is a second table."""
        settings, table, names = self._settings, self._table, self._rounds[0]
        name = names[settings.count_column or self._amount_name]
        column, amounts = table.values[name], self._numbers[name].values
        filters = table.values[[names[key] for key in settings.where]]
        problem = (
            "looks like the header of a second table, or a row of units. Put each table in its own "
            "sheet or file, with one header row"
        )
        reject_rows(column, find_later_headers(table.context, filters, ~np.isnan(amounts)), problem)
        labels = table.context.drop(columns=find_column(table.header, name))
        is_summary, is_doubtful = find_summary_rows(labels, amounts, is_selected)
        problem = (
            "is set apart from the decisions, and may be their sum, average or another statistic. "
            "Delete the row, or make it like the other rows if it is a decision"
        )
        reject_rows(column, is_doubtful & is_selected, problem)
        return is_summary

    def _read_round(self, names: dict[str, str], is_selected: Array) -> pd.DataFrame:
        settings, table, numbers = self._settings, self._table, self._numbers
        amount_name = names[self._amount_name]
        if amount_name in table.merged_columns:
            raise AltruismError(
                f"`{amount_name}` has cells that are merged across rows, which could be one "
                "decision or several. Unmerge them, and put the amount in each dictator's row."
            )
        endowment = parse_fixed_endowment(settings) or numbers[names[settings.endowment]]
        has_donation = is_selected & ~numbers[amount_name].is_blank
        donations, expectations, received = np.full((3, len(is_selected)), np.nan)
        is_recipient = np.zeros_like(is_selected)
        if name := settings.received_column:
            has_donation, is_recipient = self._separate_roles(name, has_donation, is_selected)
            is_kept = bool(settings.kept) and name == amount_name
            received[is_recipient] = self._read_shares(
                name, endowment, is_recipient, is_kept=is_kept
            )
        self.left_out["blank"] += int((is_selected & ~has_donation & ~is_recipient).sum())
        donations[has_donation] = self._read_shares(
            amount_name, endowment, has_donation, is_kept=bool(settings.kept)
        )

        # An expectation column that all rounds share is read once.
        name = names.get(settings.expectation_column or "")
        if name and names is next(r for r in self._rounds if name in r.values()):
            has_value = is_selected & ~numbers[name].is_blank
            expectations[has_value] = self._read_shares(name, endowment, has_value)
        if re.search(r"(?i)(^|\.)group\.", amount_name) and not settings.round_column:
            has_donation &= ~self._find_group_copies(amount_name, donations, expectations)
            donations[~has_donation] = np.nan
        is_used = has_donation | is_recipient | ~np.isnan(expectations)
        counts = is_used.astype(np.float64)
        if settings.count_column:
            counts[is_used] = read_counts(numbers[names[settings.count_column]], is_used)
        is_used &= counts > 0

        columns = {"donation": donations, "expectation": expectations, "count": counts}
        decisions = pd.DataFrame(columns, table.values.index)[is_used]
        decisions["endowment"] = read_endowments(endowment, is_used)
        if settings.by:
            decisions["treatment"] = read_row_labels(
                table, names[settings.by], is_used, "treatment"
            )
        for index, name in enumerate(settings.unit_columns):
            decisions[f"cluster_{index}"] = read_row_labels(table, names[name], is_used, "cluster")
        if len(self._rounds) > 1 and not settings.unit_columns:
            decisions["cluster"] = np.flatnonzero(is_used)  # A row's decisions are one subject's.
        if name := settings.subject_column:
            decisions["subject"] = read_row_labels(table, names[name], is_used, "cluster")
        if settings.round_column:
            decisions = decisions.assign(session=decisions["cluster_0"], received=received[is_used])
        return decisions.assign(**self._read_round_numbers(names, is_used))

    def _separate_roles(
        self, received_name: str, has_donation: Array, is_selected: Array
    ) -> tuple[Array, Array]:
        """The rows with a gift, and those with a receipt."""
        is_recipient = is_selected & ~self._numbers[received_name].is_blank
        if conditions := self._settings.dictator_where:
            (is_dictator,) = self._select_rows(conditions)
            return has_donation & is_dictator, is_recipient & ~is_dictator
        problem = (
            f"is in the same row as a gift in `{self._amount_name}`, but a subject has one role in "
            "a round. If the file has amounts for both roles, name the dictators' rows, for "
            "example with `dictator_where: {player.id_in_group: 1}`"
        )
        self._numbers[received_name].read_values(is_recipient)  # A row of units has no role.
        reject_rows(self._table.values[received_name], has_donation & is_recipient, problem)
        return has_donation, is_recipient

    def _read_round_numbers(self, names: dict[str, str], is_used: Array) -> dict[str, object]:
        """The column `round`, if the settings or the file's header tell the rounds apart."""
        table = self._table
        if name := self._settings.round_column:
            values = self._numbers[name].read_values(is_used)
            is_invalid = (values % 1 != 0) | (abs(values) > 1e15)
            reject_rows(table.values[name][is_used], is_invalid, "is not the number of a round")
            return {"round": values.astype(np.int64)}
        if len(self._rounds) > 1:
            return {"round": self._rounds.index(names)}
        indices = [i for i in table.context if re.search(ROUND_NAME, table.header[i])]
        return {"round": table.context[indices[0]].array[is_used]} if indices else {}

    def _read_shares(
        self, name: str, endowment: NumberColumn | float, is_used: Array, *, is_kept: bool = False
    ) -> Array:
        column, has_missing = self._numbers[name], self._settings.missing is not None
        amounts, endowments = read_amounts(column, endowment, is_used, has_missing=has_missing)
        if self._table.may_hide_percentages and (endowments != 1).any():
            is_fraction = (column.units[is_used] != "%") & (amounts > 0) & (amounts < 1)
            problem = "may be formatted as a percentage. Save as .xlsx, or set `endowment: 1` if so"
            reject_rows(column.text[is_used], is_fraction, problem)
        shares: Array = (endowments - amounts if is_kept else amounts) / endowments
        return shares

    def _find_group_copies(self, name: str, donations: Array, expectations: Array) -> Array:
        """oTree repeats a `group.` field on each member's row, though it is one decision.

        The copies are the rows with an expectation. Without those, `where` must name the dictators.
        """
        settings, table, prefix = self._settings, self._table, name.lower().partition("group.")[0]
        keys = table.context.rename(columns=lambda index: table.header[index].lower())
        keys = keys.filter(regex=OTREE_GROUP_KEY).filter(regex=f"^(session|{re.escape(prefix)})")
        has_id = f"{prefix}group.id_in_subsession" in keys
        keys = keys.reset_index(drop=True).assign(donation=donations)[~np.isnan(donations)]
        is_copy = np.zeros(len(donations), bool)
        names_role = re.search(
            "(?i)id_in_group|role", " ".join([*settings.where, settings.by or ""])
        )
        if (names_role and not settings.expectation_column) or (settings.where and not has_id):
            return is_copy
        if has_id and "session.code" in keys and settings.expectation_column:
            keys = keys.iloc[np.argsort(~np.isnan(expectations[keys.index]), stable=True)]
            is_copy[keys.index] = keys.duplicated()
        elif keys.duplicated(keep=False).mean() > 0.9:
            role_name = re.sub(r"(?i)group\..*", "player.id_in_group", self._amount_name)
            raise AltruismError(
                f"`{name}` is a field of oTree's group, which each member's row repeats. Select "
                f"the dictators' rows, for example with `where: {{{role_name}: 1}}`. "
                "If the file has one row for each decision, remove `group.` from the column's name."
            )
        return is_copy
