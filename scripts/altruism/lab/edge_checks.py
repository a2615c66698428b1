"""Refuse a network file that could stand for another graph, and name the setting that decides."""

import re
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from altruism.arrays import Array
from altruism.config.datasets import EdgeListSettings
from altruism.errors import AltruismError
from altruism.lab.readers.raw_table import Row, is_below_blank_row, normalize_text, reject_rows
from altruism.lab.row_labels import MISSING_VALUES, normalize_labels
from altruism.lab.summary_rows import TOTAL_PATTERN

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

    def match_names(self, text: pd.Series) -> Array:
        """Whether each value is a node's name. pandas' `isin` takes seconds for a million names."""
        return np.asarray(pc.is_in(pa.array(text.astype(str)), pa.array(self.names)))


def simplify_name(cell: str) -> str:
    return re.sub(r"[\W_]", "", normalize_text(cell))


def read_ties(column: pd.Series) -> Array:
    """Whether each weight is a tie. Zero, a blank, `no` and `false` are none."""
    codes, text = pd.factorize(column.str.lower())
    has_tie: Array = ~(text.isin([*MISSING_VALUES, "-", "n"]) | text.str.fullmatch(_NO_TIE))[codes]
    is_valid = text.str.fullmatch(f"{_POSITIVE_NUMBER}|true|yes|y|x")[codes]
    problem = (
        "is neither a weight of zero or more, nor yes or no. In `edge_list_settings`, list the "
        "values that are no tie in `missing`, or select the ties with `where`"
    )
    reject_rows(column, has_tie & ~is_valid, problem)
    return has_tie


def check_edge_rows(
    rows: EdgeRows, settings: EdgeListSettings, *, has_known_columns: bool, has_declared_nodes: bool
) -> None:
    """`has_declared_nodes` is true for a graph file, which leaves no doubt about any name."""
    others = dict(_iter_other_columns(rows))
    if not has_declared_nodes:
        if not any(rows.header) and settings.header is None:
            _check_first_row(rows)
        if others and not settings.source:
            _check_node_columns(rows, others, has_known_columns)
        has_no_source = (rows.nodes[0] < 0) & (rows.nodes >= 0).any(axis=0)
        reject_rows(rows.columns.iloc[:, 0], has_no_source, "is not a node name. Fill it in")
        for names, problem in _find_invalid_names(rows, has_missing=settings.missing is not None):
            for (_, column), nodes in zip(rows.columns.items(), rows.nodes, strict=True):
                reject_rows(column, np.isin(nodes, names.index), problem)
    if others and not settings.weight and len(rows.nodes) == 2:
        _check_tie_columns(rows, others)


def _format_keys(*names: str) -> str:
    """The columns `names` as a setting gives them."""
    keys = (re.sub(r"^column (?=\d+$)", "", name) for name in names)
    return ", ".join(key if re.fullmatch(r"[\w. ]+", key) else repr(key) for key in keys)


def _raise_setting_error(rows: EdgeRows, problem: str, *choices: str) -> NoReturn:
    """`choices` are the settings that each resolve `problem`."""
    is_square = abs(len(rows.columns) - len(rows.header)) <= 1
    hint = " If the file is an adjacency matrix, add only `layout: matrix`." if is_square else ""
    raise AltruismError(f"{problem}. Add {', or '.join(choices)}, in `edge_list_settings`.{hint}")


def _check_first_row(rows: EdgeRows) -> None:
    """Refuse a file without a header whose first row may be something other than an edge."""
    first, later = rows.nodes[:, 0], rows.nodes[:, 1:]
    cells = [cell for cell in (*rows.columns.iloc[0], *rows.other_columns.iloc[0]) if cell]
    is_in_first_row = np.isin(later, first[first >= 0])
    is_connected = (is_in_first_row.any(axis=0) & ~is_in_first_row.all(axis=0)).any()
    is_name = not is_connected and not rows.names.str.isdecimal().all()
    is_count = cells[-1:] == [str(later.shape[1])] and cells[0].isdecimal()
    is_count = is_count and int(cells[0]) >= len(np.unique(later))
    if is_name or is_count or len(cells) < 2:
        alternative = "the numbers of nodes and edges" if is_count else "a header"
        row = f"row {rows.columns.index[0][1]} ({', '.join(cells)})"
        choices = "`header: true` to skip it", "`header: false` if it is part of the graph"
        _raise_setting_error(rows, f"{row} could be an edge, or {alternative}", *choices)


def _iter_other_columns(rows: EdgeRows) -> Iterator[tuple[str, pd.Series]]:
    """The distinct values, in the rows with a target, of each unused column that varies."""
    for name in map(str, rows.other_columns):
        is_row_number = name == "column 1" and any(rows.header)
        if not is_row_number and simplify_name(name) not in _INDEX_NAMES:
            text = pd.Series(rows.other_columns[name].array[rows.nodes[1] >= 0].unique())
            if len(text) > 1:
                yield name, text


def _check_node_columns(rows: EdgeRows, others: dict[str, pd.Series], is_known: bool) -> None:
    """Refuse a file in which `others` may hold nodes. `is_known` is true for a known header."""
    (source, target), counts = rows.columns, [rows.count_nodes(row) for row in rows.nodes]
    # A column of nominees is named like the first, or has about as many of the nodes.
    minimum_count, nominees = min(map(np.count_nonzero, counts)) / 4, []
    for name, text in others.items():
        stems = {simplify_name(cell).rstrip("0123456789") for cell in (name, target)}
        if (len(stems) == 1 and name in rows.header) or (
            simplify_name(name) not in _WEIGHT_NAMES
            and rows.match_names(text).sum() >= max((text != "").sum() / 2, minimum_count)
        ):
            nominees.append(name)
    setting = f"`source: {_format_keys(source)}, target: [{_format_keys(target, *nominees)}]`"
    is_connected = np.minimum(*counts).any()
    if not is_known and (any(rows.header) or not is_connected):
        listed = ", ".join([source, target, *rows.other_columns][:50])
        problem = f"it is unclear which columns hold the nodes. The columns are: {listed}"
        example = f"such as {setting}" if is_connected else "by name or by number"
        _raise_setting_error(rows, problem, f"`source` and `target`, {example}")
    if nominees:
        choices = (
            f"{setting} if they are nominees",
            f"`ignored_columns: [{_format_keys(*nominees)}]`",
        )
        _raise_setting_error(rows, f"`{nominees[0]}` holds node names too", *choices)


def _check_tie_columns(rows: EdgeRows, others: dict[str, pd.Series]) -> None:
    """Refuse a file in which one of `others` may say which rows are ties."""
    node_count, is_complete, suspects = len(rows.names), False, {}
    if node_count > 3 and len(rows.columns) >= (pair_count := node_count * (node_count - 1) // 2):
        pairs = np.unique(np.sort(rows.nodes, axis=0), axis=1)
        is_complete = ((pairs[0] >= 0) & (pairs[0] != pairs[1])).sum() == pair_count
    for name, text in others.items():
        text, key = text.str.lower(), _format_keys(name)
        is_blank, is_number = text.isin(MISSING_VALUES), text.str.fullmatch(_POSITIVE_NUMBER)
        if text.str.fullmatch(f"{_NO_TIE}|-{_POSITIVE_NUMBER}").any():
            suspects[name] = "has values of zero or less", f"weight: {key}"
        elif is_blank.any() and (len(text) < 4 or (is_blank | is_number).all()):
            suspects[name] = "is blank in some rows", f"weight: {key}"
        elif is_complete:
            suspects[name] = (
                "varies in a file that lists every pair of nodes",
                f"where: {{{key}: VALUES}}",
            )
    for name, (reason, setting) in suspects.items():
        choices = f"`{setting}` if so", f"`ignored_columns: [{_format_keys(*suspects)}]`"
        _raise_setting_error(
            rows, f"`{name}` {reason}, so it may say which rows are ties", *choices
        )


def _find_invalid_names(rows: EdgeRows, *, has_missing: bool) -> Iterator[tuple[pd.Series, str]]:
    """The names that would add or merge nodes, each kind with its error message."""
    names = rows.names
    words = names[~(names.str.isdecimal() & names.str.isascii())]
    for pattern, problem in _INVALID_NAMES.items():
        yield words[words.str.contains(pattern)], problem
    if not has_missing:
        codes = _find_missing_codes(rows)
        problem = (
            f"may be a code for nobody. Add `missing: {codes[:10].tolist()}` to "
            "`edge_list_settings` if so, or `missing: []` if it is a node"
        )
        yield codes, problem
    if words.empty:
        return

    # 1.0 and 1E+00 are spellings of 1, but 01 and 1.10 are names of their own.
    is_float = words.str.fullmatch(r"[0-9]+\.0|[0-9](\.[0-9]+)?[eE]\+[0-9]{2}")
    keys = normalize_labels(words)
    keys[is_float] = words[is_float].map(lambda name: f"{float(name):.0f}").astype(str)
    keys = pd.concat([names.drop(words.index), keys])
    problem = "may be one node with several spellings. Use one, or make the names distinct"
    yield keys[keys.duplicated(keep=False)], problem

    lists = words[words.str.contains(r"[,;|]|^[0-9 ]+$")]
    parts = lists.str.split(r"\s*[,;|]\s*|(?<=\d) +(?=\d)", regex=True).explode()
    problem = "lists several nodes. Give each its own column, and list those columns in `target`"
    yield lists.drop(parts.index[~rows.match_names(parts)]), problem

    # A row of words that occur nowhere else is suspect among integers, or if it stands apart.
    single_words = words[rows.count_nodes(rows.nodes)[words.index] == 1]
    is_note = np.isin(rows.nodes, [*single_words.index, -1]).all(axis=0)
    if 2 * len(words) > len(names):
        is_sentence = np.isin(rows.nodes[0], words.index[words.str.contains(": |(?: .*){4}")])
        is_note &= is_sentence | is_below_blank_row(rows.columns.index)
        is_note &= (rows.nodes[1:] < 0).all(axis=0)
    is_total = single_words.str.fullmatch(TOTAL_PATTERN) & (single_words.str.len() > 1)
    is_suspect = single_words.index.isin(rows.nodes[0, is_note])
    is_suspect |= is_total & single_words.index.isin(rows.nodes[:, -1])
    problem = "looks like a note, a row of totals or a second table. Delete or move the row"
    yield single_words[is_suspect], problem


def _find_missing_codes(rows: EdgeRows) -> pd.Series:
    """Punctuation, and names such as -99 that are nominated but nominate nobody."""
    names = rows.names
    targets = names[rows.count_nodes(rows.nodes[0]) == 0]
    is_code = targets.str.fullmatch(r"(?i)-[0-9]+|n/?a|#n/a|nan|null|none|nobody|no one")
    if (is_integer := names.str.isdecimal().to_numpy()).mean() > 0.5:
        nominated_by_words = rows.nodes[1:, ~is_integer[rows.nodes[0]]].ravel()
        is_code |= targets.str.fullmatch(r"[^\d#]+") & ~targets.index.isin(nominated_by_words)
    # A number is a code only if it is not part of a series of IDs.
    for index, name in targets[targets.str.fullmatch(r"9{2,}[78]?|7{3,}|8{3,}")].items():
        is_code[index] = names.get(index - 1) != str(int(name) - 1)
    if any(rows.header) or len(rows.nodes) > 2:  # A survey, whose IDs do not start at 0.
        is_code |= (targets == "0") & (rows.count_nodes(rows.nodes)[targets.index] > 1)
    is_punctuation = names.str.fullmatch(r"[!-/:-@\[-`{-~–—]+")
    return names[is_punctuation | names.index.isin(targets.index[is_code])]
