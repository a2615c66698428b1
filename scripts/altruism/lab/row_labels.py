"""Columns of labels: treatments, clusters and node names."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from altruism.arrays import Array
from altruism.errors import AltruismError
from altruism.lab.readers.raw_table import RawTable, normalize_text, reject_rows

MAX_TREATMENTS = 24
MISSING_VALUES = ("", "na", "n/a", "#n/a", "nan", "<na>", "null", ".")
_DECIMAL_NUMBER = re.compile(r"[+-]?[0-9]{1,15}([.,][0-9]+)?")


def normalize_labels(text: pd.Series) -> pd.Series:
    """`normalize_text` of each value, less any period that ends a word."""
    codes, labels = pd.factorize(text)
    if labels.str.isascii().all():
        labels = labels.str.lower().str.replace(r"[ \t-\r]+", " ", regex=True).str.strip()
    else:
        labels = labels.map(normalize_text)
    return pd.Series(labels.str.replace(r"([a-z])\.$", r"\1", regex=True)[codes], text.index)


def is_plain_integers(text: pd.Series) -> bool:
    """Whether every value fits in 64 bits, and has no leading zero."""
    lengths, is_digits = text.str.len(), text.str.isdecimal() & text.str.isascii()
    return bool((is_digits & (lengths <= 18) & ~(text.str.startswith("0") & (lengths > 1))).all())


def _parse_decimal(label: str) -> float | None:
    return float(label.replace(",", ".")) if _DECIMAL_NUMBER.fullmatch(label) else None


def match_labels(labels: Iterable[str], requested: str) -> set[str]:
    """The members of `labels` that `requested` selects. All are normalized.

    Labels are text, so 1.1 does not select 1.10 if both exist. A number with only one spelling in
    `labels` is selected by any spelling.
    """
    candidates, number = set(labels), _parse_decimal(requested)
    if requested in candidates:
        return {requested}
    equal = {
        label for label in candidates if number is not None and _parse_decimal(label) == number
    }
    return equal if len(equal) == 1 else set()


def select_treatment(treatments: Iterable[str], requested: str) -> str:
    """The member of `treatments` that a user's `treatment` setting names."""
    names = {normalize_text(name): name for name in treatments}
    if matches := match_labels(names, normalize_text(requested)):
        return names[matches.pop()]
    listed = ", ".join(filter(None, names.values())) or "none; the dataset has no `by`"
    raise AltruismError(f"There is no treatment `{requested}`. The treatments are: {listed}.")


def read_row_labels(table: RawTable, name: str, is_used: Array, kind: str) -> ExtensionArray:
    """The text of the rows where `is_used`. `kind` is "treatment" or "cluster"."""
    column = table.values[name][is_used]
    # NA or null can name a control treatment.
    is_missing = normalize_labels(column).isin(MISSING_VALUES if kind == "cluster" else [""])
    reject_rows(column, is_missing, f"names no {kind}. Fill it in, or exclude the row with `where`")
    # Codes identify clusters, even if they share a label. Treatments are named by their labels.
    return (column if kind == "cluster" else table.apply_labels(name, column)).array


def identify_clusters(label_columns: list[pd.Series]) -> Array:
    """Each row's index among the sorted combinations of normalized labels."""
    ids = np.zeros(len(label_columns[0]), np.int64)
    for labels in label_columns:
        indices = pd.factorize(normalize_labels(labels.astype(str)), sort=True)[0]
        ids = np.unique(ids * len(ids) + indices, return_inverse=True)[1]
    return ids


def identify_treatments(labels: pd.Series, column_name: str) -> tuple[Array, list[str]]:
    """Each row's treatment index, and each treatment's most frequent spelling."""
    indices = identify_clusters([labels])
    treatment_count = indices.max() + 1
    if treatment_count > MAX_TREATMENTS:
        raise AltruismError(
            f"`{column_name}` has {treatment_count:,} treatments. The limit is {MAX_TREATMENTS}."
        )
    names = [" ".join(labels[indices == i].mode()[0].split()) for i in range(treatment_count)]
    return indices, names
