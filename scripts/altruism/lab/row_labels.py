"""Columns of labels: treatments, clusters and node names."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from altruism.arrays import Array
from altruism.errors import AltruismError
from altruism.lab.readers.raw_table import RawTable, ValueLabels, normalize_text, reject_rows

MAX_TREATMENTS = 24
MISSING_VALUES = ("", "na", "n/a", "#n/a", "nan", "<na>", "null", ".")
_DECIMAL_NUMBER = re.compile(r"[+-]?[0-9]{1,15}([.,][0-9]+)?")


def factorize_text(
    column: pd.Series, value_labels: ValueLabels | None = None
) -> tuple[Array, pd.Series]:
    """A code for each row, and each code's text, so that text is processed once per value.

    A missing value is "". A stored number is written as it was typed: 1, not 1.0.
    """
    codes, values = pd.factorize(column, use_na_sentinel=False)
    text = pd.Series(values).astype(str).fillna("")
    if pd.api.types.is_float_dtype(values):
        text = text.str.removesuffix(".0")
    if value_labels:
        text = pd.Series(values).map(value_labels).fillna(text).astype(str)
    return codes, text


def convert_integers(column: pd.Series) -> pd.Series:
    """Text that holds only plain integers, as numbers, which are much faster to compare."""
    if column.dtype != "str" or not (column.str.isdecimal() & column.str.isascii()).all():
        return column
    lengths = column.str.len()
    if lengths.max() > 18 or (column.str.startswith("0") & (lengths > 1)).any():
        return column
    return column.astype("int64[pyarrow]").astype(np.int64)


def normalize_labels(text: pd.Series) -> pd.Series:
    """`normalize_text` of each value, less any period that ends a word."""
    if text.str.isascii().all():
        text = text.str.lower().str.replace(r"[ \t-\r]+", " ", regex=True).str.strip()
    else:
        text = text.map(normalize_text)
    return text.str.replace(r"([a-z])\.$", r"\1", regex=True)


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


def get_row_labels(
    table: RawTable, name: str, is_used: Array, kind: str
) -> pd.api.extensions.ExtensionArray:
    """The text of the rows where `is_used`. `kind` is "treatment" or "cluster"."""
    column = table.values[name][is_used]
    # Codes identify clusters, even if they share a label. Treatments are named by their labels.
    codes, text = factorize_text(
        column, table.value_labels.get(name) if kind == "treatment" else None
    )
    # NA or null can name a control treatment.
    missing = MISSING_VALUES if kind == "cluster" else [""]
    is_missing = normalize_labels(text).isin(missing).to_numpy()[codes]
    reject_rows(column, is_missing, f"names no {kind}. Fill it in, or exclude the row with `where`")
    return text.array.take(codes)


def _index_labels(labels: pd.Series) -> Array:
    """Each row's index among the sorted, normalized labels."""
    codes, text = factorize_text(labels)
    indices: Array = pd.factorize(normalize_labels(text), sort=True)[0][codes]
    return indices


def identify_clusters(label_columns: list[pd.Series]) -> Array:
    """An integer ID for each row's combination of labels."""
    ids = np.zeros(len(label_columns[0]), np.int64)
    for labels in label_columns:
        ids = np.unique(ids * len(ids) + _index_labels(labels), return_inverse=True)[1]
    return ids


def identify_treatments(labels: pd.Series, column_name: str) -> tuple[Array, list[str]]:
    """Each row's treatment index, and each treatment's most frequent spelling."""
    indices = _index_labels(labels)
    treatment_count = indices.max() + 1
    if treatment_count > MAX_TREATMENTS:
        raise AltruismError(
            f"`{column_name}` has {treatment_count:,} treatments. The limit is {MAX_TREATMENTS}."
        )
    names = [" ".join(labels[indices == i].mode()[0].split()) for i in range(treatment_count)]
    return indices, names
