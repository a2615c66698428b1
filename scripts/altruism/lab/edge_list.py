"""A user's network: a file with a pair of node names in each row."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from altruism.arrays import Array
from altruism.errors import AltruismError
from altruism.lab.labels import MISSING_VALUES, factorize_text, normalize_labels
from altruism.lab.readers.files import read_table
from altruism.lab.readers.raw_table import Layout, Row, normalize_text, reject_rows
from altruism.lab.summary_rows import TOTAL_PATTERN

_HEADERS = (
    ("source", "target"),
    ("from", "to"),
    ("ego", "alter"),
    ("sender", "receiver"),
    ("src", "dst"),
    ("node1", "node2"),
    ("nodea", "nodeb"),
    ("id1", "id2"),
)
_HEADER_REMEDY = "Make `source,target` the file's header"


def read_edge_list(path: str | os.PathLike[str]) -> tuple[list[str], Array]:
    """Read an undirected graph.

    Returns the sorted node names, and the edges as an int32 array of shape (edges, 2). Each edge
    occurs once, as (smaller index, larger index), and the rows are sorted. So the result does not
    depend on the file's format or on the order of its rows.
    """
    try:
        return _read_edges(Path(path))
    except AltruismError as error:
        raise AltruismError(f"Edge list {path}: {error}") from None


def _find_layout(head: Sequence[Row]) -> Layout:
    """Without a known header, the columns are called `first` and `second`."""
    for index, row in enumerate(head):
        names = [re.sub(r"[\W_]", "", normalize_text(cell)) for cell in row]
        for source, target in _HEADERS:
            if names.count(source) == names.count(target) == 1:
                columns = {"source": names.index(source), "target": names.index(target)}
                return Layout(index + 1, row, columns)
    for index, row in enumerate(head):
        cells = [cell for cell in row if cell != ""]
        if not cells or re.match(r"[#%](\s|$)|sep=", str(cells[0])):
            continue
        if len(row) == 1:
            return Layout(index, [""], {"pair": 0})
        if len(cells) > 2:
            raise AltruismError(
                f"row {index + 1} has {len(cells)} values. Name the two columns of nodes `source` "
                "and `target` in a header row."
            )
        return Layout(index, [""] * len(row), {"first": 0, "second": 1})
    raise AltruismError("the file has no edges.")


def _read_edges(path: Path) -> tuple[list[str], Array]:
    table = read_table(path, _find_layout).values
    if "pair" in table:
        table = _split_pairs(table["pair"])
    nodes, names = _index_nodes(table)
    if "first" in table and _is_header(nodes, names, table.index[0][1]):
        table = table.iloc[1:]
        nodes, names = _index_nodes(table)
    for is_invalid, problem in _check_names(names):
        for (_, column), indices in zip(table.items(), nodes, strict=True):
            reject_rows(column, is_invalid.to_numpy()[indices], problem)
    source = table.iloc[:, 0]
    reject_rows(source, nodes[0] == nodes[1], "joins a node to itself. Delete the self-loop")
    _reject_totals_row(source, nodes, names)

    keys = np.sort(nodes.min(axis=0).astype(np.int64) << 32 | nodes.max(axis=0))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return names.tolist(), np.stack([keys >> 32, keys & 0xFFFFFFFF], axis=1).astype(np.int32)


def _split_pairs(column: pd.Series) -> pd.DataFrame:
    """Split rows such as `1 2` or `1 2 {}`, which NetworkX and igraph write."""
    text = column.astype(str).str.strip()
    text = text[text != ""]
    pattern = r"^(\S+)\s+(\S+)(?:\s+\{.*\})?$"
    reject_rows(text, ~text.str.fullmatch(pattern).to_numpy(), "should be two node names")
    table = pd.DataFrame(
        {
            "first": text.str.replace(r"\s.*", "", regex=True),
            "second": text.str.replace(r"^\S+\s+(\S+).*", r"\1", regex=True),
        }
    )
    if tuple(map(normalize_text, table.iloc[0])) in _HEADERS and len(table) > 1:
        return table.iloc[1:].set_axis(["source", "target"], axis=1)
    return table


def _index_nodes(table: pd.DataFrame) -> tuple[Array, pd.Series]:
    """The node indices, of shape (2, rows), and the sorted names."""
    (source_codes, sources), (target_codes, targets) = (
        factorize_text(column) for _, column in table.items()
    )
    text = pd.concat([sources, targets], ignore_index=True).str.strip()
    if not text.str.isascii().all():
        text = text.str.normalize("NFC")
    codes, distinct = pd.factorize(text, sort=True)
    # Integers come first, in numeric order.
    lengths = np.where(distinct.str.isdecimal(), distinct.str.len(), np.iinfo(np.int32).max)
    order = np.argsort(lengths, stable=True)
    indices = np.argsort(order).astype(np.int32)[codes]
    nodes = np.stack([indices[source_codes], indices[len(sources) :][target_codes]])
    return nodes, pd.Series(distinct[order])


def _is_header(nodes: Array, names: pd.Series, row_number: int) -> bool:
    """Whether the first row, which is not a known header, is a header and not an edge."""
    first_row = nodes[:, 0]
    is_integer = names.str.isdecimal().to_numpy()
    is_in_first_row = np.isin(nodes, first_row)
    if is_integer.all() or (is_in_first_row[0] != is_in_first_row[1]).any():
        return False
    if len(names) > 2 and is_integer.sum() == len(names) - 2 and not is_integer[first_row].any():
        return True
    if (names[first_row] == "").any() or first_row[0] == first_row[1]:
        return False  # The caller reports these.
    raise AltruismError(
        f"row {row_number} ({', '.join(names[first_row])}) could be a header or an edge, because "
        f"no other edge has these names. {_HEADER_REMEDY}."
    )


def _check_names(names: pd.Series) -> Iterator[tuple[pd.Series, str]]:
    """Masks of the names that would silently add a node, each with its error message."""
    is_integer, is_missing = names.str.isdecimal(), names.str.lower().isin(MISSING_VALUES)
    is_invalid = (names == "") | names.str.contains(r"[\x00-\x1f]| \{'|^#[A-Z/0]+[!?]$")
    if (is_integer | is_missing).all():  # Among other names, NA may be a person's initials.
        is_invalid |= is_missing
    yield is_invalid, "is not a node name. Check for a stray quotation mark, or for edge attributes"

    # 1.0 and 1E+00 are spellings of 1, but 01 and 1.10 are names of their own.
    text = names[~is_integer]
    is_float = text.str.fullmatch(r"[0-9]+\.0|[0-9](\.[0-9]+)?[eE]\+[0-9]{2}")
    keys = normalize_labels(text)
    keys[is_float] = text[is_float].map(lambda name: f"{float(name):.0f}").astype(str)
    is_repeated = pd.concat([names[is_integer], keys]).duplicated(keep=False).sort_index()
    yield is_repeated, "may be one node with several spellings. Use one, or make the names distinct"


def _reject_totals_row(source: pd.Series, nodes: Array, names: pd.Series) -> None:
    is_last_row = np.arange(len(source)) == len(source) - 1
    for index in nodes[:, -1]:
        if (
            re.fullmatch(TOTAL_PATTERN, normalize_text(names[index]))
            and (nodes == index).sum() == 1
        ):
            reject_rows(source, is_last_row, "looks like a row of totals. Delete or move the row")
