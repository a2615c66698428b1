"""Refuse a network file that could stand for another graph, and name the setting that decides."""

import re
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

import numpy as np
import pandas as pd

from altruism.arrays import Array
from altruism.config.datasets import EdgeListSettings
from altruism.errors import AltruismError
from altruism.lab.readers.raw_table import Row, normalize_text, reject_rows
from altruism.lab.row_labels import MISSING_VALUES, factorize_text, normalize_labels
from altruism.lab.summary_rows import TOTAL_PATTERN, is_below_blank_row

_NO_TIE = r"[+-]?0+(?:[.,]0*)?(?:e[+-]?[0-9]+)?|false|no"
_POSITIVE_NUMBER = r"\+?[0-9.,]*[0-9]\.?(?:e[+-]?[0-9]+)?"
# The values of these columns may equal node names by chance.
_INDEX_NAMES = ("id", "index", "unnamed0", "edgeid")
_WEIGHT_NAMES = ("weight", "n", "count", "value", "frequency", "time", "timestamp")
_INVALID_NAMES = {
    r"[\x00-\x08\n-\x1f]": "has a line break or a control code. Check for a stray quotation mark",
    r"\t": "has a tab. Set `delimiter` in `edge_list_settings`",
    r"^#[A-Z/0]+[!?]$|^# ": "is a formula error or a comment, not a node name",
    # The exponent is above the number of decimals. Spreadsheets use one from twelve digits on.
    r"(?i)^[1-9](?:[.,]\d{1,10})?e\+1[1-9]$|^[1-9][.,]\d{1,15}e\+(?:1[6-9]|[2-9]\d)$": (
        "is an ID that a spreadsheet has rounded. Export the IDs again, as text"
    ),
}


class EdgeRows(NamedTuple):
    columns: pd.DataFrame  # The source column, and then the target columns.
    other_columns: pd.DataFrame  # Those that no setting names.
    header: Row  # Blank if the file has none.
    nodes: Array  # Indices into `names`, of shape (columns, rows). A blank is -1.
    names: pd.Series

    def count_nodes(self, indices: Array) -> Array:
        """How often each node occurs in `indices`."""
        return np.bincount(indices.ravel() + 1, minlength=len(self.names) + 1)[1:]

    def reject_nodes(self, indices: pd.Index, problem: str) -> None:
        """Raise an error that lists the rows with one of the nodes `indices`, if there are any."""
        if len(indices):
            for (_, column), nodes in zip(self.columns.items(), self.nodes, strict=True):
                reject_rows(column, np.isin(nodes, indices), problem)


def simplify_name(cell: object) -> str:
    return re.sub(r"[\W_]", "", normalize_text(cell))


def read_ties(column: pd.Series) -> Array:
    """Whether each weight is a tie. Zero, a blank, `no` and `false` are none."""
    codes, text = factorize_text(column)
    text = text.str.strip().str.lower()
    is_absent = text.isin([*MISSING_VALUES, "-", "n"]) | text.str.fullmatch(_NO_TIE)
    is_valid = is_absent | text.str.fullmatch(f"{_POSITIVE_NUMBER}|true|yes|y|x")
    problem = (
        "is neither a weight of zero or more, nor yes or no. In `edge_list_settings`, list the "
        "values that are no tie in `missing`, or select the ties with `where`"
    )
    reject_rows(column, ~is_valid.to_numpy()[codes], problem)
    has_tie: Array = ~is_absent.to_numpy()[codes]
    return has_tie


def check_edge_rows(
    rows: EdgeRows, settings: EdgeListSettings, *, has_known_columns: bool, has_declared_nodes: bool
) -> None:
    """`has_declared_nodes` is true for a graph file, which leaves no doubt about any name."""
    if not len(rows.names):
        raise AltruismError("the file has no edges.")
    if not has_declared_nodes:
        if not any(rows.header) and settings.header is None:
            _check_first_row(rows)
        if not settings.source and len(rows.other_columns.columns):
            _check_node_columns(rows, has_known_columns)
        has_no_source = (rows.nodes[0] < 0) & (rows.nodes >= 0).any(axis=0)
        reject_rows(rows.columns.iloc[:, 0], has_no_source, "is not a node name. Fill it in")
        if settings.missing is None:
            _check_missing_codes(rows)
        if len(words := rows.names[~(rows.names.str.isdecimal() & rows.names.str.isascii())]):
            _check_words(rows, words)
    if not settings.weight and len(rows.nodes) == 2:
        _check_tie_columns(rows)


def _format_keys(rows: EdgeRows, names: list[str]) -> str:
    """The columns `names` as a setting gives them."""
    keys = (name if name in rows.header else name.removeprefix("column ") for name in names)
    return ", ".join(key if re.fullmatch(r"[\w. ]+", key) else repr(key) for key in keys)


def _raise_column_error(rows: EdgeRows, message: str, ignorable_names: list[str]) -> NoReturn:
    if ignorable_names:
        message += f", or else `ignored_columns: [{_format_keys(rows, ignorable_names)}]`"
    is_square = abs(len(rows.columns) - len(rows.header)) <= 1
    hint = " If the file is an adjacency matrix, add only `layout: matrix`." if is_square else ""
    raise AltruismError(f"{message}.{hint}")


def _iter_other_columns(rows: EdgeRows) -> Iterator[tuple[str, pd.Series]]:
    """The distinct values, in the rows with a target, of each unused column that varies."""
    for name, column in rows.other_columns.items():
        is_row_number = name == "column 1" and any(rows.header)
        if not is_row_number and simplify_name(name) not in _INDEX_NAMES:
            text = factorize_text(column[rows.nodes[1] >= 0])[1]
            if len(text) > 1:
                yield str(name), text.str.strip()


def _check_node_columns(rows: EdgeRows, has_known_columns: bool) -> None:
    """Refuse a file in which other columns than the two that were chosen may hold nodes."""
    (source, target), others = rows.columns, list(_iter_other_columns(rows))
    counts = [rows.count_nodes(indices) for indices in rows.nodes]
    # A column of nominees is named like the first, or has about as many of the nodes.
    minimum_count, nominees = min(map(np.count_nonzero, counts)) / 4, []
    for name, text in others:
        stems = {simplify_name(cell).rstrip("0123456789") for cell in (name, target)}
        if (len(stems) == 1 and name in rows.header) or (
            simplify_name(name) not in _WEIGHT_NAMES
            and text.isin(rows.names).sum() >= max((text != "").sum() / 2, minimum_count)
        ):
            nominees.append(name)
    source_key, target_keys = _format_keys(rows, [source]), _format_keys(rows, [target, *nominees])
    setting = f"`source: {source_key}, target: [{target_keys}]`"
    is_connected = np.minimum(*counts).any()
    if others and not has_known_columns and (any(rows.header) or not is_connected):
        message = (
            "it is unclear which columns hold the nodes. The columns are: "
            f"{', '.join([source, target, *rows.other_columns][:50])}. Set `source` and `target` "
            "in `edge_list_settings`, by name or by number"
        )
        _raise_column_error(rows, f"{message}, such as {setting}" if is_connected else message, [])
    if nominees:
        message = (
            f"`{nominees[0]}` holds node names too. In `edge_list_settings`, set `source` and "
            f"`target` to the columns of nodes, such as {setting}"
        )
        _raise_column_error(rows, message, nominees)


def _check_tie_columns(rows: EdgeRows) -> None:
    """Refuse an unused column that may say which rows are ties."""
    node_count, suspects = len(rows.names), {}
    is_complete = False
    if node_count > 3 and len(rows.columns) >= (pair_count := node_count * (node_count - 1) // 2):
        pairs = np.unique(np.sort(rows.nodes, axis=0), axis=1)
        is_complete = ((pairs[0] >= 0) & (pairs[0] != pairs[1])).sum() == pair_count
    for name, text in _iter_other_columns(rows):
        text = text.str.lower()
        is_blank = text.isin(MISSING_VALUES)
        if text.str.fullmatch(f"{_NO_TIE}|-{_POSITIVE_NUMBER}").any():
            suspects[name] = "has values of zero or less"
        elif is_blank.any() and (
            len(text) < 4 or text[~is_blank].str.fullmatch(_POSITIVE_NUMBER).all()
        ):
            suspects[name] = "is blank in some rows"
        elif is_complete:
            suspects[name] = "varies, and the file lists every pair of nodes"
    for name, reason in suspects.items():
        key = _format_keys(rows, [name])
        setting = f"where: {{{key}: VALUES}}" if "varies" in reason else f"weight: {key}"
        message = (
            f"`{name}` {reason}, so it may say which rows are ties. Add `{setting}` to "
            "`edge_list_settings` if so"
        )
        _raise_column_error(rows, message, list(suspects))


def _check_first_row(rows: EdgeRows) -> None:
    """Refuse a file without a header whose first row may be something other than an edge."""
    first, later = rows.nodes[:, 0], rows.nodes[:, 1:]
    cells = [str(cell) for cell in (*rows.columns.iloc[0], *rows.other_columns.iloc[0]) if cell]
    is_in_first_row = np.isin(later, first[first >= 0])
    is_connected = (is_in_first_row.any(axis=0) & ~is_in_first_row.all(axis=0)).any()
    is_name = not is_connected and not rows.names.str.isdecimal().all()
    is_count = cells[-1:] == [str(later.shape[1])] and cells[0].isdecimal()
    is_count = is_count and int(cells[0]) >= len(np.unique(later))
    if is_name or is_count or len(cells) < 2:
        alternative = "the numbers of nodes and edges" if is_count else "a header"
        message = (
            f"row {rows.columns.index[0][1]} ({', '.join(cells)}) could be an edge, or "
            f"{alternative}. Add `header: true` to `edge_list_settings` to skip it, or "
            "`header: false` if it is part of the graph"
        )
        _raise_column_error(rows, message, [])


def _check_missing_codes(rows: EdgeRows) -> None:
    """Refuse a name such as -99, which is nominated but nominates nobody."""
    targets = rows.names[rows.count_nodes(rows.nodes[0]) == 0]
    is_code = targets.str.fullmatch(r"(?i)-[0-9]+|n/?a|#n/a|nan|null|none|nobody|no one")
    is_integer = rows.names.str.isdecimal().to_numpy()
    if is_integer.mean() > 0.5:  # Then so is a word that only integers nominate.
        is_code |= targets.str.fullmatch(r"[^\d#]+") & ~targets.index.isin(
            rows.nodes[1:, ~is_integer[rows.nodes[0]]].ravel()
        )
    # A number is a code only if it is not part of a series of IDs.
    for index, name in targets[targets.str.fullmatch(r"0|9{2,}[78]?|7{3,}|8{3,}")].items():
        if name == "0":
            is_survey = any(rows.header) or len(rows.nodes) > 2
            is_code[index] = is_survey and (rows.nodes == index).sum() > 1
        else:
            is_code[index] = rows.names.get(index - 1) != str(int(name) - 1)
    punctuation = rows.names[rows.names.str.fullmatch(r"[!-/:-@\[-`{-~–—]+")]
    codes = pd.concat([targets[is_code], punctuation]).drop_duplicates()
    problem = (
        f"may be a code for nobody. Add `missing: {codes[:10].tolist()}` to `edge_list_settings` "
        "if so, or `missing: []` if it is a node"
    )
    rows.reject_nodes(codes.index, problem)


def _check_words(rows: EdgeRows, words: pd.Series) -> None:
    """Refuse `words`, the names that are not integers, if they would add or merge nodes."""
    for pattern, problem in _INVALID_NAMES.items():
        rows.reject_nodes(words.index[words.str.contains(pattern)], problem)

    # 1.0 and 1E+00 are spellings of 1, but 01 and 1.10 are names of their own.
    is_float = words.str.fullmatch(r"[0-9]+\.0|[0-9](\.[0-9]+)?[eE]\+[0-9]{2}")
    keys = normalize_labels(words)
    keys[is_float] = words[is_float].map(lambda name: f"{float(name):.0f}").astype(str)
    keys = pd.concat([rows.names.drop(words.index), keys])
    problem = "may be one node with several spellings. Use one, or make the names distinct"
    rows.reject_nodes(keys.index[keys.duplicated(keep=False)], problem)

    lists = words[words.str.contains(r"[,;|]|^[0-9 ]+$")]
    parts = lists.str.split(r"\s*[,;|]\s*|(?<=\d) +(?=\d)", regex=True).explode()
    problem = "lists several nodes. Give each its own column, and list those columns in `target`"
    rows.reject_nodes(lists.index.difference(parts.index[~parts.isin(rows.names)]), problem)

    # A row of words that occur nowhere else is suspect among integers, or if it stands apart.
    single_words = words[rows.count_nodes(rows.nodes)[words.index] == 1]
    is_note = np.isin(rows.nodes, [*single_words.index, -1]).all(axis=0) & (rows.nodes[0] >= 0)
    if 2 * len(words) > len(rows.names):
        is_sentence = np.isin(rows.nodes[0], words.index[words.str.contains(": |(?: .*){4}")])
        is_note &= is_sentence | is_below_blank_row(rows.columns.index)
        is_note &= (rows.nodes[1:] < 0).all(axis=0)
    last_words = single_words[single_words.index.isin(rows.nodes[:, -1])]
    is_note[-1] |= (last_words.str.fullmatch(TOTAL_PATTERN) & (last_words.str.len() > 1)).any()
    problem = "looks like a note, a row of totals or a second table. Delete or move the row"
    reject_rows(rows.columns.iloc[:, 0], is_note, problem)
