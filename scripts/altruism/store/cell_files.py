"""The format of a cell file: Parquet, with a row for each replicate.

The columns are the cell's own, `other_parameters`, and then the arrays of its records.
"""

import contextlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from altruism.arrays import Array, Records
from altruism.errors import AltruismError
from altruism.parameters import CORE_PARAMETER_NAMES, ParameterValue
from altruism.store.cells import FORMAT_VERSION, Cell, Partition
from altruism.store.files import write_atomically
from altruism.store.inputs import write_inputs
from altruism.store.model_version import get_library_versions

_FIRST_RECORD_COLUMN = "replicate"
_AGENT_ARRAY_PREFIXES = ("aspirations", "donations", "agent_", "tracked_")


class Header(TypedDict):
    """A cell file's metadata. Files of version 0.1 lack the optional entries."""

    format_version: int
    name: str
    parameters: dict[str, ParameterValue]
    seed: int
    replicates: list[int]  # start and stop
    code_digest: str
    versions: dict[str, str]
    inputs: NotRequired[dict[str, str]]  # `CellInputs.digests`
    rule_digest: NotRequired[str]
    agent_types: NotRequired[list[str]]
    non_default_parameters: NotRequired[list[str]]


def build_header(partition: Partition) -> Header:
    record, cell = partition.to_json(), partition.cell
    return {
        "format_version": FORMAT_VERSION,
        "name": record["name"],
        "parameters": record["parameters"],
        "seed": record["seed"],
        "replicates": record["replicates"],
        "code_digest": record["code_digest"],
        "versions": get_library_versions(),
        "inputs": record["inputs"],
        "rule_digest": cell.inputs.rule.digest,
        "agent_types": list(cell.inputs.rule.agent_types),
        "non_default_parameters": list(cell.non_default_values),
    }


def _format_other_parameters(cell: Cell) -> str:
    """JSON that tells cells apart when a whole store is read with the first file's columns."""
    values = {k: v for k, v in cell.stored_values.items() if k not in CORE_PARAMETER_NAMES}
    return json.dumps(values | {f"{k}_digest": v for k, v in cell.inputs.digests.items()})


def _build_column(values: Array) -> pa.Array:
    if values.dtype == object:  # An array of any length for each replicate.
        return pa.array(values, pa.large_list(pa.int32()))
    if values.ndim == 1:
        return pa.array(values)
    offsets = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
    return pa.ListArray.from_arrays(offsets, values.ravel())


def _build_table(partition: Partition, records: Records) -> pa.Table:
    cell, row_count = partition.cell, len(records["replicate"])
    shared = cell.columns | {"other_parameters": _format_other_parameters(cell)}
    columns = {name: pa.repeat(value, row_count) for name, value in shared.items()}
    names = dict.fromkeys([_FIRST_RECORD_COLUMN, *records])
    columns |= {name: _build_column(records[name]) for name in names}
    return pa.table(columns, metadata={"altruism": json.dumps(build_header(partition))})


def write_partition(root: Path, partition: Partition, groups: Iterable[Records]) -> None:
    """Write a row group for each of `groups`. The file is renamed into place at the end."""
    write_inputs(root, partition.cell.inputs)
    with write_atomically(root / partition.name) as path, contextlib.ExitStack() as stack:
        writer = None
        for records in groups:
            table = _build_table(partition, records)
            writer = writer or stack.enter_context(
                pq.ParquetWriter(
                    path,
                    table.schema,
                    compression="zstd",
                    use_dictionary=False,
                    use_byte_stream_split=[
                        f"{name}.list.element"
                        for name, values in records.items()
                        if name.startswith(_AGENT_ARRAY_PREFIXES) and values.itemsize == 4
                    ],
                    write_statistics=list(partition.cell.columns),
                    write_page_checksum=True,
                )
            )
            writer.write_table(table)


@contextlib.contextmanager
def _open_cell_file(path: Path) -> Iterator[tuple[pq.ParquetFile, Header]]:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True, pre_buffer=False) as file:
            yield file, _validate_header(file, path)
    except AltruismError:
        raise
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
        raise AltruismError(
            f"{path} is missing, damaged or not the cell that its name says ({error}). "
            "Delete it and run the command again: the cell is rebuilt with the same values."
        ) from None


def read_header(path: Path) -> Header:
    with _open_cell_file(path) as (_, header):
        return header


def read_records(
    path: Path, replicates: range, excluded_prefixes: tuple[str, ...] = ()
) -> Iterator[Records]:
    """The given replicates of a cell file, a row group at a time.

    An array whose name starts with one of `excluded_prefixes` is not read.
    """
    with _open_cell_file(path) as (file, header):
        names = file.schema_arrow.names
        names = names[names.index(_FIRST_RECORD_COLUMN) :]
        names = [name for name in names if not name.startswith(excluded_prefixes)]
        first = header["replicates"][0]
        for group in range(file.num_row_groups):
            stop = first + file.metadata.row_group(group).num_rows
            if selected := range(max(first, replicates.start), min(stop, replicates.stop)):
                table = file.read_row_group(group, names, use_threads=False)
                rows = table.slice(selected.start - first, len(selected))
                yield _convert_to_records(rows, selected)
            first = stop


def _validate_header(file: pq.ParquetFile, path: Path) -> Header:
    """Check that the header matches the file's name and its number of rows."""
    text = (file.metadata.metadata or {}).get(b"altruism")
    if text is None:
        raise ValueError("it has no header")
    header: Header = json.loads(text)
    if header["format_version"] > FORMAT_VERSION:
        raise AltruismError(f"{path} has a later format. Upgrade altruism to read it.")
    if Path(header["name"]).name != path.name:
        raise ValueError(f"it holds {header['name']}")
    row_count = len(range(*header["replicates"]))
    if file.metadata.num_rows != row_count:
        raise ValueError(f"it has {file.metadata.num_rows} rows of {row_count}")
    return header


def _convert_to_records(table: pa.Table, replicates: range) -> Records:
    records = {
        name: column.chunk(0).flatten().to_numpy().reshape(len(table), -1)
        if pa.types.is_list(column.type)
        else column.to_numpy()
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
    if not np.array_equal(records["replicate"], replicates):
        raise ValueError("its replicates are out of order")
    return records
