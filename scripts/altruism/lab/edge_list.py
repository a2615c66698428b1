"""A user's network: rows of node pairs or of nominations, an adjacency matrix, or a graph file."""

import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from altruism.arrays import Array
from altruism.config.datasets import EdgeListSettings
from altruism.errors import AltruismError
from altruism.lab.edge_checks import EdgeRows, check_edge_rows, read_ties, simplify_name
from altruism.lab.header import find_column, find_header_index
from altruism.lab.readers.formats import GRAPH_SUFFIXES, read_table
from altruism.lab.readers.raw_table import Layout, RawTable, Row, reject_rows
from altruism.lab.row_labels import MISSING_VALUES, is_plain_integers
from altruism.lab.selection import remove_missing_codes, select_rows

_HEADERS = (
    *(("source", "target"), ("source", "destination"), ("from", "to"), ("src", "dst")),
    *(("ego", "alter"), ("sender", "receiver")),
    *(("node1", "node2"), ("nodea", "nodeb"), ("id1", "id2")),
)


class Graph(NamedTuple):
    """An undirected graph that does not depend on its file's format or on the order of its rows."""

    node_names: list[str]  # Sorted. Integers come first, in numeric order.
    edges: Array  # Sorted int32 rows of (smaller index, larger index).
    left_out: dict[str, int]  # The number of rows or nominations that gave no edge, by reason.


def read_edge_list(path: str | os.PathLike[str], settings: EdgeListSettings | None = None) -> Graph:
    settings = settings or EdgeListSettings()
    try:
        if settings.layout == "matrix":
            return _read_matrix(Path(path), settings)
        return _read_rows(Path(path), settings)
    except AltruismError as error:
        raise AltruismError(f"Edge list {path}: {error}") from None


def _is_comment(row: Row) -> bool:
    """Whether `row` is blank, Excel's `sep=` line, or a comment."""
    text = [cell for cell in row if cell]
    # A formula error is data, as is a pair of names such as #topic.
    is_data = re.match(r"#[A-Z/0]+[!?]|#N/A|#[^\W\d][^\t]*\t#", "\t".join(text))
    return not text or (text[0].startswith(("#", "%", "sep=")) and not is_data)


def _find_known_columns(row: Row) -> list[int]:
    names = [] if not row or row[0] in ("#", "%") else list(map(simplify_name, row))
    pairs = (pair for pair in _HEADERS if all(names.count(name) == 1 for name in pair))
    return [names.index(name) for name in next(pairs, ())]


def _get_column_index(header: Row, key: str) -> int:
    if not key.isdecimal():
        return find_column(header, key)
    if not 0 < int(key) <= len(header):
        raise AltruismError(f"there is no column {key}. The file has {len(header)} column(s).")
    return int(key) - 1


def _find_node_columns(settings: EdgeListSettings, header: Row) -> list[int]:
    """The source column and the target columns. R and pandas put row numbers in an unnamed one."""
    if settings.source and settings.target:
        return [_get_column_index(header, key) for key in (settings.source, *settings.target)]
    is_numbered = len(header) > 2 and header[0] == "" and header[1] != ""
    return _find_known_columns(header) or ([1, 2] if is_numbered else [0, 1])


def _name_columns(header: Row) -> list[str]:
    return [
        name if name and header.count(name) == 1 else f"column {number}"
        for number, name in enumerate(header, 1)
    ]


def _find_header(settings: EdgeListSettings, head: Sequence[Row], keys: list[str]) -> int | None:
    """The index of the header row, if there is one. `keys` are the columns that the user names."""
    rows = {index: row for index, row in enumerate(head) if not _is_comment(row)}
    if names := [key for key in keys if not key.isdecimal()]:
        return find_header_index(head, names)
    if settings.header is False:
        return None
    if known := [index for index, row in enumerate(head) if _find_known_columns(row)]:
        return known[0]
    index, first_row = next(iter(rows.items()))
    columns = _find_node_columns(settings, first_row)
    first, *others = ([row[i].strip() for i in columns if i < len(row)] for row in rows.values())
    is_words = len(first) > 1 and not any(re.fullmatch(r"[-\d.]*", cell) for cell in first)
    is_integers = all(re.fullmatch(r"-?\d*|NA", cell) for row in others for cell in row)
    is_header = settings.header or (is_words and others and (is_integers or first_row[0] == ""))
    return index if is_header else None


def _find_layout(
    settings: EdgeListSettings, head: Sequence[Row], *, has_header: bool = False
) -> Layout:
    rows = {index: row for index, row in enumerate(head) if has_header or not _is_comment(row)}
    if not rows:
        raise AltruismError("the file has no edges.")
    width = max(2, *map(len, rows.values()))
    # KONECT declares the kind of graph in its first line.
    if kind := re.match(r"% +(sym|asym|bip)\b", " ".join(head[0])):
        if kind[1] == "bip":
            raise AltruismError("the graph is bipartite, so one number names two different nodes.")
        head = [["source", "target", "weight", "time", *[""] * width][:width], *head[1:]]
    head = [[re.sub(r"^[#%] (?=.)", "", row[0]), *row[1:]] if row else row for row in head]
    keys = [*filter(None, [settings.weight]), *settings.where, *settings.ignored_columns]
    node_keys = [settings.source, *settings.target] if settings.source and settings.target else []
    header_index = 0 if has_header else _find_header(settings, head, [*node_keys, *keys])
    header = [""] * width if header_index is None else list(head[header_index])
    if settings.header:
        header += [""] * (width - len(header))
    node_indices = _find_node_columns(settings, header)
    if max(node_indices) >= len(header):
        raise AltruismError("the header has one column. Set `delimiter` if it should have more.")
    if len(set(node_indices)) < len(node_indices):
        raise AltruismError("`source` and `target` name the same column twice.")
    indices = {f"node {number}": index for number, index in enumerate(node_indices, 1)}
    indices |= {key: _get_column_index(header, key) for key in keys}
    first_row_index = next((i for i in rows if header_index is None or i > header_index), len(head))
    return Layout(
        first_row_index, header, indices, sorted({*range(len(header))} - {*indices.values()})
    )


def _read_rows(path: Path, settings: EdgeListSettings) -> Graph:
    table = read_table(path, partial(_find_layout, settings), settings)
    names = _name_columns(table.header)
    node_columns = [names[index] for index in _find_node_columns(settings, table.header)]
    is_selected = np.ones(len(table.values), bool)
    for key, condition in settings.where.items():
        is_selected &= select_rows(table, [key], condition)[0]
    answer_keys = [*table.values.columns[: len(node_columns)], *filter(None, [settings.weight])]
    remove_missing_codes(table, answer_keys, settings.missing)
    values, others = table.values[is_selected], table.context[is_selected]
    has_tie = read_ties(values[settings.weight]) if settings.weight else np.True_

    columns = values.iloc[:, : len(node_columns)].set_axis(node_columns, axis=1)
    nodes, node_names = _index_nodes(columns)
    if node_names.empty:
        raise AltruismError("the file has no edges.")
    is_known = bool(settings.source or _find_known_columns(table.header))
    is_declared = Path(path.name.lower().removesuffix(".gz")).suffix in GRAPH_SUFFIXES
    rows = EdgeRows(
        columns, others.rename(columns=names.__getitem__), table.header, nodes, node_names
    )
    check_edge_rows(rows, settings, has_known_columns=is_known, has_declared_nodes=is_declared)
    has_target = (nodes[0] >= 0) & (nodes[1:] >= 0)
    is_edge = has_target & has_tie
    left_out = {
        "blank or commented out": int(
            (np.diff(table.values.index.get_level_values(1)) - 1).clip(0).sum()
        ),
        "excluded by `where`": int((~is_selected).sum()),
        "with no second node": int((~has_target.any(axis=0)).sum()),
        "with no weight": int((has_target & ~has_tie).sum()),
    }
    sources = np.broadcast_to(nodes[0], is_edge.shape)[is_edge]
    return _build_graph(node_names, sources, nodes[1:][is_edge], left_out)


def _index_nodes(columns: pd.DataFrame) -> tuple[Array, pd.Series]:
    """The node indices, of shape (columns, rows), and the sorted names. A blank is -1."""
    cells = pd.concat([columns[name] for name in columns], ignore_index=True)
    if is_plain_integers(cells):  # Numbers are much faster to compare than text.
        codes, integers = pd.factorize(cells.astype("int64[pyarrow]").to_numpy(np.int64), sort=True)
        names = pd.Series(pa.array(integers).cast(pa.large_string()), dtype=str)
        return codes.astype(np.int32).reshape(columns.shape[::-1]), names
    cell_codes, distinct = pd.factorize(cells)
    text = pd.Series(distinct)
    if not text.str.isascii().all():
        text = text.str.normalize("NFC")
    is_missing = text.str.lower().isin(MISSING_VALUES)
    # Among names other than integers, NA may be a person's initials.
    is_blank = is_missing if (is_missing | text.str.isdecimal()).all() else text == ""
    codes, distinct = pd.factorize(text.mask(is_blank), sort=True)
    lengths = np.where(distinct.str.isdecimal(), distinct.str.len(), np.iinfo(np.int32).max)
    order = np.argsort(lengths, stable=True)
    indices = np.append(np.argsort(order), -1).astype(np.int32)[codes]
    return indices[cell_codes].reshape(columns.shape[::-1]), pd.Series(distinct[order])


def _build_graph(
    node_names: pd.Series, sources: Array, targets: Array, left_out: dict[str, int]
) -> Graph:
    is_loop = sources == targets
    keys = np.minimum(sources, targets).astype(np.int64) << 32 | np.maximum(sources, targets)
    keys = np.sort(keys[~is_loop])
    is_new = np.diff(keys, prepend=-1) > 0
    if not len(keys := keys[is_new]):
        raise AltruismError("the file has no edges between two different nodes.")
    left_out |= {
        "joining a node to itself": int(is_loop.sum()),
        "repeated or reversed": int((~is_new).sum()),
    }
    edges = np.stack([keys >> 32, keys & 0xFFFFFFFF], axis=1).astype(np.int32)
    return Graph(node_names.tolist(), edges, {k: count for k, count in left_out.items() if count})


def _find_matrix_layout(head: Sequence[Row], *, has_header: bool = False) -> Layout:
    """Without `has_header`, any row of labels is read as data."""
    index = next((i for i, row in enumerate(head) if has_header or not _is_comment(row)), 0)
    width = max(map(len, head[index:]), default=0)
    header = head[0] if has_header else [""] * width
    return Layout(index, header, {name: i for i, name in enumerate(_name_columns(header))})


def _split_matrix(table: RawTable, has_header: bool | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The square of ties, and the name of each node as a row and as a column."""
    cells, column_labels = table.values, pd.Series(table.header, dtype=str)
    if not any(table.header):
        first_row = cells.iloc[0]
        if has_header is None:
            has_corner = first_row.iloc[1:].is_unique and not first_row.iloc[0].isdecimal()
            has_header = len(cells) + has_corner > cells.shape[1]
        if first_row.iloc[-1] == "":  # R's write.table leaves out the corner.
            first_row = first_row.shift()
        cells, column_labels = (cells.iloc[1:], first_row) if has_header else (cells, None)
    size = len(cells)
    if cells.shape[1] - size not in (0, 1):
        raise AltruismError(
            f"the matrix has {size:,} rows and {cells.shape[1]:,} columns, but should be square."
        )
    numbers = pd.Series(range(1, size + 1)).astype(str)
    columns = numbers if column_labels is None else column_labels.iloc[-size:].set_axis(range(size))
    rows = columns
    if cells.shape[1] > size:
        rows = cells.iloc[:, 0].set_axis(range(size))
        # R turns the column name 7 into X7.
        if column_labels is None or all(map(str.endswith, columns, rows, strict=True)):
            columns = rows
    if not rows.is_unique or (rows == "").any() or set(rows) != set(columns):
        raise AltruismError("the matrix should have one row and one column with each node's name.")
    return cells.iloc[:, -size:], pd.DataFrame({"row": rows, "column": columns})


def _read_matrix(path: Path, settings: EdgeListSettings) -> Graph:
    table = read_table(path, _find_matrix_layout, settings)
    cells, labels = _split_matrix(table, settings.header)
    remove_missing_codes(table._replace(values=cells), list(cells), settings.missing)
    rows, columns = np.nonzero(np.stack([read_ties(column) for _, column in cells.items()], axis=1))
    nodes, node_names = _index_nodes(labels)
    reject_rows(cells.iloc[:, 0], nodes[0] < 0, "belongs to a node with no name")
    return _build_graph(node_names, nodes[0, rows], nodes[1, columns], {})
