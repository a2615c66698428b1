"""Formats that store typed columns: Parquet, Stata, SPSS and R."""

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
lazy import pyreadstat
lazy import rdata

from altruism.arrays import Array
from altruism.errors import AltruismError
from altruism.lab.readers.raw_table import Layout, LayoutFinder, RawTable, build_table


class _LabelledVector(NamedTuple):
    """An R vector of the class `haven_labelled`."""

    values: Array
    labels: dict[float, str]


class _RDataFrame(dict[str, Array | _LabelledVector]):
    """The columns of an R data frame."""


def read_parquet(path: Path, find_layout: LayoutFinder) -> RawTable:
    with pq.ParquetFile(path) as file:
        names = file.schema_arrow.names
        layout = _find_typed_layout(find_layout, names)
        frame = file.read(_list_column_names(layout)).to_pandas(ignore_metadata=True)
    return _build_typed_table(frame, layout, {})


def read_stata_or_spss(path: Path, find_layout: LayoutFinder, encoding: str | None) -> RawTable:
    read = pyreadstat.read_dta if path.suffix.lower() == ".dta" else pyreadstat.read_sav
    try:
        _, metadata = read(path, metadataonly=True, encoding=encoding)
        layout = _find_typed_layout(find_layout, metadata.column_names)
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
    read = rdata.read_rds if path.suffix.lower() == ".rds" else rdata.read_rda
    constructors: dict[str | bytes, Callable[..., object]] = {
        "factor": rdata.conversion.DEFAULT_CLASS_MAP["factor"],
        "data.frame": lambda columns, _: _RDataFrame(columns),
        "haven_labelled": _convert_labelled_vector,
    }
    try:
        # rdata warns of each class that it reads as its base type, such as a tibble or a date.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            content = read(
                path, constructor_dict=constructors, default_encoding=encoding or "utf-8"
            )
    except Exception as error:  # rdata has no exception type of its own.
        raise ValueError(str(error) or type(error).__name__) from None
    objects = content if type(content) is dict else {path.stem: content}
    frames = {str(name): item for name, item in objects.items() if isinstance(item, _RDataFrame)}
    if not frames:
        raise AltruismError("the file contains no data frame.")
    selected = object_names or list(frames)
    if len(selected) != 1 or selected[0] not in frames:
        raise AltruismError(f"set `sheet` to one of the data frames: {', '.join(frames)}.")
    vectors = frames[selected[0]]
    layout = _find_typed_layout(find_layout, list(map(str, vectors)))
    columns, value_labels = {}, {}
    for name in _list_column_names(layout):
        vector = vectors[name]
        if isinstance(vector, _LabelledVector):
            vector, value_labels[name] = vector
        columns[name] = pd.Series(vector if np.ndim(vector) == 1 else list(vector))
    return _build_typed_table(pd.DataFrame(columns), layout, value_labels)


def _convert_labelled_vector(values: Array, attributes: Mapping[str, object]) -> _LabelledVector:
    labels = attributes.get("labels")  # A named vector, which rdata reads as an xarray.DataArray.
    names = labels.to_series().items() if hasattr(labels, "to_series") else ()
    return _LabelledVector(values, {code: str(name) for name, code in names})


def _find_typed_layout(find_layout: LayoutFinder, names: list[str]) -> Layout:
    """The column `names` are the header, even if `find_layout` takes them for data."""
    return find_layout([names])._replace(header=names)


def _list_column_names(layout: Layout) -> list[str]:
    indices = {*layout.column_indices.values(), *layout.context_indices}
    return [str(layout.header[index]) for index in sorted(indices)]


def _build_typed_table(
    frame: pd.DataFrame, layout: Layout, value_labels: dict[str, dict[float, str]]
) -> RawTable:
    if frame.empty:
        raise AltruismError("there are no rows below the header.")
    columns = {layout.header.index(name): frame[name] for name in frame}
    nested_indices = {
        index
        for index, column in columns.items()
        if column.dtype == object and not column.map(pd.api.types.is_scalar).all()
    }
    for name, index in layout.column_indices.items():
        if index in nested_indices:
            raise AltruismError(f"`{name}` holds lists or records, not one value in each row.")
    layout = layout._replace(context_indices=sorted({*layout.context_indices} - nested_indices))
    return build_table(columns, layout, np.arange(1, len(frame) + 1))._replace(
        value_labels={
            name: value_labels[str(layout.header[index])]
            for name, index in layout.column_indices.items()
            if layout.header[index] in value_labels
        }
    )
