"""Formats that store typed columns: Parquet, Stata, SPSS and R."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
lazy import pyreadstat
lazy from rdata.conversion import convert
lazy from rdata.parser import RObject, RObjectType, parse_file

from altruism.errors import AltruismError
from altruism.lab.readers.raw_table import Layout, LayoutFinder, RawTable, build_table


def read_frame(frame: pd.DataFrame, find_layout: LayoutFinder) -> RawTable:
    layout = find_layout([list(frame)], has_header=True)
    return _build_typed_table(frame[_list_column_names(layout)], layout, {})


def read_parquet(path: Path, find_layout: LayoutFinder) -> RawTable:
    with pq.ParquetFile(path) as file:
        layout = find_layout([file.schema_arrow.names], has_header=True)
        frame = file.read(_list_column_names(layout)).to_pandas(ignore_metadata=True)
    return _build_typed_table(frame, layout, {})


def read_stata_or_spss(path: Path, find_layout: LayoutFinder, encoding: str | None) -> RawTable:
    read = pyreadstat.read_dta if path.suffix.lower() == ".dta" else pyreadstat.read_sav
    try:
        _, metadata = read(path, metadataonly=True, encoding=encoding)
        layout = find_layout([metadata.column_names], has_header=True)
        frame, metadata = read(path, usecols=_list_column_names(layout), encoding=encoding)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ValueError(error) from None
    for name, storage_type in metadata.readstat_variable_types.items():
        if storage_type == "float" and frame[name].dtype == np.float64:
            frame[name] = frame[name].astype(np.float32)  # So that 0.3 prints as 0.3.
    return _build_typed_table(frame, layout, metadata.variable_value_labels)


def read_r_file(
    path: Path, find_layout: LayoutFinder, encoding: str | None, object_names: list[str] | None
) -> RawTable:
    """Read the only data frame of an .rds or .RData file, or the one in `object_names`."""
    try:
        content = parse_file(path).object
    except Exception as error:  # rdata has no exception type of its own.
        raise ValueError(
            f"{error!r}. In R, save the data frame alone with saveRDS(frame, 'frame.rds')."
        ) from None
    objects = _get_r_items(content) or {path.stem: content}
    frames = {name: item for name, item in objects.items() if "data.frame" in _get_r_classes(item)}
    if not frames:
        raise AltruismError("the file contains no data frame.")
    selected = object_names or list(frames)
    if len(selected) != 1 or selected[0] not in frames:
        raise AltruismError(f"set `sheet` to one of the data frames: {', '.join(frames)}.")
    frame = frames[selected[0]]
    names = _convert_r_vector(_get_r_items(frame.attributes)["names"], encoding).tolist()
    layout = find_layout([names], has_header=True)
    # Only these columns are converted, so no other column or object can cause an error.
    columns, value_labels = {}, {}
    for name in _list_column_names(layout):
        vector = frame.value[names.index(name)]
        columns[name] = _convert_r_vector(vector, encoding)
        if labels := _get_r_items(vector.attributes).get("labels"):
            texts = _convert_r_vector(
                _get_r_items(labels.attributes).get("names", labels), encoding
            )
            value_labels[name] = dict(zip(_convert_r_vector(labels, encoding), texts, strict=True))
    return _build_typed_table(pd.DataFrame(columns), layout, value_labels)


def _get_r_items(node: RObject | None) -> dict[str, RObject]:
    """The items of a pairlist: an object's attributes, or a workspace's objects."""
    items = {}
    while node and node.info.type == RObjectType.LIST and node.tag:
        items[str(convert(node.tag, default_encoding="utf-8"))], node = node.value
    return items


def _get_r_classes(node: RObject) -> set[str]:
    classes = _get_r_items(node.attributes).get("class")
    return set(convert(classes)) if classes else set()


def _convert_r_vector(vector: RObject, encoding: str | None) -> pd.Series:
    """The values as R prints them, with haven's declared missing values as NaN."""
    attributes, classes = _get_r_items(vector.attributes), _get_r_classes(vector)
    if vector.info.type == RObjectType.STR:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Undecodable text.
            values = pd.Series(convert(vector, {}, default_encoding=encoding or "utf-8"), dtype=str)
    elif not isinstance(vector.value, np.ndarray):
        return pd.Series([[]])  # `_build_typed_table` reports it, if the column is used.
    elif "integer64" in classes:
        integers = vector.value.astype(np.float64).view(np.int64)
        values = pd.Series(integers, dtype="Int64").mask(integers == np.iinfo(np.int64).min)
    else:
        values = pd.Series(vector.value)
    if "factor" in classes:
        levels = _convert_r_vector(attributes["levels"], encoding)
        return (values - 1).map(levels)
    if classes & {"Date", "POSIXct"}:
        return pd.to_datetime(values, unit="D" if "Date" in classes else "s", errors="coerce")
    if "na_values" in attributes:
        values = values.mask(values.isin(_convert_r_vector(attributes["na_values"], encoding)))
    if "na_range" in attributes:
        values = values.mask(values.between(*attributes["na_range"].value))
    return values


def _list_column_names(layout: Layout) -> list[str]:
    return [layout.header[index] for index in layout.indices]


def _convert_to_text(column: pd.Series) -> pd.Series:
    """A number is written as it was typed: 1, not 1.0."""
    if column.dtype.kind in "iu":  # Arrow converts integers faster than pandas.
        return pd.Series(pa.array(column).cast(pa.large_string()), dtype=str).fillna("")
    codes, values = pd.factorize(column, use_na_sentinel=False)
    text = pd.Series(values).astype(str).fillna("")
    return (text.str.removesuffix(".0") if values.dtype.kind == "f" else text).take(codes)


def _build_typed_table(
    frame: pd.DataFrame, layout: Layout, value_labels: dict[str, dict[Any, str]]
) -> RawTable:
    """`value_labels` has the labels of each column of `frame`, by their codes."""
    columns = {
        layout.header.index(str(name)): _convert_to_text(column)
        for name, column in frame.items()
        if column.dtype != object or column.map(pd.api.types.is_scalar).all()
    }
    if nested := [name for name, i in layout.column_indices.items() if i not in columns]:
        raise AltruismError(f"`{nested[0]}` holds lists or records, not one value in each row.")
    table = build_table(columns, layout, np.arange(1, len(frame) + 1))
    for name, index in layout.column_indices.items():
        column, labels = frame[layout.header[index]], value_labels.get(layout.header[index], {})
        is_text = pd.api.types.is_string_dtype(
            column.dropna() if column.dtype == object else column
        )
        table.is_stored[name] = np.full(len(frame), not is_text)
        table.value_labels[name] = {str(k).removesuffix(".0"): v for k, v in labels.items()}
    return table
