"""Readable labels for scenarios and parameters. This module needs no Matplotlib."""

import itertools
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pandas as pd

from altruism.config.designs import Axis
from altruism.parameters import DEFAULTS, ParameterValue, count_members
from altruism.tables.sweep import Sweep, find_ignoring_rows, list_parameter_columns

LEARNER_TYPE = "learner"
SHARE_LABEL = "Share of the endowment"
# Unicode mathematical italics, which need no mathtext. A sans-serif l looks like a capital I.
SYMBOLS = frozendict(learning_rate="𝑙", habituation="ℎ", noise="δ", agents="𝑁")
_UPRIGHT_LETTERS = str.maketrans("𝑙ℎ𝑁𝑑𝐺", "lhNdG")
_ALWAYS_STATED = ("agents", "noise", "learning_rate", "habituation", "network", "mean_degree")
_PROPER_NAMES = frozendict(moblab="MobLab")
_PARAMETER_LABELS = frozendict(
    agents="Population size",
    free_rider_share="Free-rider share",
    between_group_share="Between-group share",
    edge_list_path="Edge list",
    max_steps="Maximum steps",
)
_NETWORK_LABELS = frozendict(
    well_mixed="well-mixed",
    erdos_renyi="Erdős–Rényi",
    watts_strogatz="Watts–Strogatz",
    barabasi_albert="Barabási–Albert",
)
_MEMBER_NOUNS = frozendict(
    envious_share="envious agent", free_rider_share="free-rider", egalitarian_share="egalitarian"
)
# Labels give a type's count if rounding changes its share by more than this fraction.
_SHARE_TOLERANCE = 0.1
_MAX_LISTED_VALUES = 4


def remove_italics(text: str) -> str:
    return text.translate(_UPRIGHT_LETTERS)


def format_name(name: str) -> str:
    """`large_noise` as "Large noise"."""
    text = _PROPER_NAMES.get(name) or name.replace("_", " ")
    return text[:1].upper() + text[1:]


def format_agent_type(name: str) -> str:
    return "Free-rider" if name == "free_rider" else format_name(name)


def format_parameter_label(name: str) -> str:
    """`learning_rate` as "Learning rate 𝑙"."""
    label = _PARAMETER_LABELS.get(name) or format_name(name)
    return f"{label} {SYMBOLS[name]}" if name in SYMBOLS else label


def format_values(values: Iterable[ParameterValue]) -> list[str]:
    """A label for each value. Numbers have six significant digits, or more to be distinct."""
    values = list(values)
    distinct = {value for value in values if isinstance(value, float) and not pd.isna(value)}
    digits = next(
        count
        for count in range(6, 18)
        if len({f"{value:.{count}g}" for value in distinct}) == len(distinct)
    )
    return [_format_value(value, digits) for value in values]


def _format_value(value: ParameterValue, digits: int) -> str:
    if pd.isna(value) or value == "":
        return "none"
    if isinstance(value, str) and value.startswith('[{"step"'):
        return "[" + "; ".join(map(_format_event, json.loads(value))) + "]"
    if isinstance(value, str):
        # An identifier is a choice such as `highest_degree`. A file name stays as typed.
        choice = _NETWORK_LABELS.get(value, value.replace("_", " "))
        return choice if value.isidentifier() else value
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.{digits}g}" if isinstance(value, float) else f"{value:,}"


def _format_event(event: dict[str, ParameterValue]) -> str:
    changes = (format_setting(name, value) for name, value in event.items() if name != "step")
    return f"step {event['step']:,}: {', '.join(changes)}"


def format_setting(
    name: str, value: ParameterValue, other_values: Sequence[ParameterValue] = ()
) -> str:
    """For example "δ = 0.1", with enough digits to differ from `other_values`."""
    label = format_parameter_label(name)
    symbol = SYMBOLS.get(name) or label[:1].lower() + label[1:]
    return f"{symbol} = {format_values([value, *other_values])[0]}"


class _Membership(NamedTuple):
    """A type's share as the user set it, and the number of members that it gives."""

    share: float
    member_count: int
    agent_count: int

    @property
    def is_distorted(self) -> bool:
        return (
            abs(self.member_count / self.agent_count - self.share) > _SHARE_TOLERANCE * self.share
        )


def _find_rounded_types(table: pd.DataFrame) -> dict[str, list[_Membership]]:
    """The memberships in `table` and its schedules, for each type with a distorted share."""
    if "agents" not in table:
        return {}
    own_types = [name.removesuffix("_count") for name in table if name.endswith("_count")]
    nouns = {
        f"{name}_share": f"{name.replace('_', ' ')} agent" for name in own_types
    } | _MEMBER_NOUNS
    names = [name for name in ("agents", "schedule", *nouns) if name in table]
    memberships = defaultdict(set)
    for values in set(zip(*(table[name].tolist() for name in names), strict=True)):
        row = dict(zip(names, values, strict=True))
        schedule = row.get("schedule")
        events = json.loads(schedule) if schedule and isinstance(schedule, str) else []
        for settings, (name, noun) in itertools.product([row, *events], nouns.items()):
            if (share := settings.get(name, math.nan)) >= 0:
                count = count_members(share, row["agents"])
                memberships[noun].add(_Membership(share, count, row["agents"]))
    return {
        noun: sorted(entries)
        for noun, entries in sorted(memberships.items())
        if any(entry.is_distorted for entry in entries)
    }


def _format_counts(counts: Iterable[int], noun: str, max_listed: int = _MAX_LISTED_VALUES) -> str:
    """For example "1 free-rider", "12 or 16 agents" or "1 to 20 agents"."""
    *others, last = (f"{count:,}" for count in sorted(set(counts)))
    if not others:
        return f"{last} {noun}{'' if last == '1' else 's'}"
    if len(others) < max_listed:
        return f"{', '.join(others)} or {last} {noun}s"
    return f"{others[0]} to {last} {noun}s"


def list_member_counts(table: pd.DataFrame) -> list[str]:
    """For example "1 free-rider", for each type whose share rounding changes by much."""
    return [  # On an axis, a list of counts would read as one for each tick.
        _format_counts((entry.member_count for entry in entries), noun, max_listed=1)
        for noun, entries in _find_rounded_types(table).items()
    ]


def has_member_count_parameter(names: Iterable[str]) -> bool:
    """Whether the number of a type's members depends on any of the parameters `names`."""
    return any(name in ("agents", "schedule") or name.endswith("_share") for name in names)


def append_member_counts(label: str, table: pd.DataFrame, names: Iterable[str]) -> str:
    """`label` with the counts in `table`, if they depend on any of the parameters `names`."""
    counts = list_member_counts(table) if has_member_count_parameter(names) else []
    return f"{label} ({'; '.join(counts)})" if counts else label


def format_axis_label(name: str, table: pd.DataFrame) -> str:
    """For example "Population size 𝑁 (1 free-rider)", for an axis over the cells in `table`."""
    return append_member_counts(format_parameter_label(name), table, [name])


def describe_rounding(table: pd.DataFrame) -> str:
    """A sentence with a leading space on the shares that rounding changes by much, if any."""
    agent_counts = defaultdict(list)
    for noun, entries in _find_rounded_types(table).items():
        for share, member_count, agent_count in (e for e in entries if e.is_distorted):
            agent_counts[share, _format_counts([member_count], noun)].append(agent_count)
    clauses = [
        f"{share:g} gives {members} among {_format_counts(counts, 'agent')}"
        for (share, members), counts in agent_counts.items()
    ]
    if len(clauses) > _MAX_LISTED_VALUES:
        clauses = [f"for example, {clauses[0]}"]
    return f" Shares are rounded to whole agents: {'; '.join(clauses)}." if clauses else ""


def format_cell(sweep: Sweep, row_index: int) -> str:
    """The axis values of one row of `sweep.summary`, such as "𝑙 = 0.2, ℎ = 0.4".

    A sampled cell has too many digits for a title, and is named by its number.
    """
    if sweep.is_sampled:
        return f"cell {sweep.summary['cell'].iloc[row_index]}"
    label = ", ".join(
        format_setting(axis.name, sweep.summary[axis.name].iloc[[row_index]].item(), axis.values)
        for axis in sweep.axes
        if not find_ignoring_rows(sweep.summary, axis.name).iloc[row_index]
    )
    return append_member_counts(label, sweep.summary.iloc[[row_index]], sweep.axis_names)


def _list_used_values(table: pd.DataFrame, name: str) -> list[ParameterValue]:
    return list(table.loc[~find_ignoring_rows(table, name), name].fillna("").unique().tolist())


def _format_range(name: str, values: Sequence[ParameterValue]) -> str:
    """For example "δ = 0.1", "δ = 0 to 0.1" or "network = lattice or groups"."""
    if len(values) == 1:
        return format_setting(name, values[0])
    if isinstance(values[0], str):
        *others, last = format_values(values)
        prefix = format_setting(name, values[0]).partition(" = ")[0]
        return f"{prefix} = {', '.join(others)} or {last}"
    low, high = min(values), max(values)
    return f"{format_setting(name, low, [high])} to {format_values([high, low])[0]}"


def describe_range(axis: Axis, table: pd.DataFrame) -> str:
    """The values of `axis`. A sampled one has the design's range, and not the sample's extremes."""
    text = _format_range(axis.name, axis.bounds or _list_used_values(table, axis.name))
    return f"{text} (logarithmic)" if axis.bounds and axis.log else text


def list_settings(table: pd.DataFrame, axes: Iterable[Axis] = ()) -> list[str]:
    """N, the noise, and every other parameter that varies or is not at its default.

    The counts of the types whose share rounding changes by much come last.
    """
    settings, sampled = [], {axis.name: axis for axis in axes if axis.bounds}
    for name in dict.fromkeys(["agents", "noise", *list_parameter_columns(table)]):
        values = _list_used_values(table, name)
        is_default = values in ([""], [DEFAULTS.get(name)])
        if name in sampled:
            settings.append(describe_range(sampled[name], table))
        elif values and (name in _ALWAYS_STATED or not is_default):
            settings.append(_format_range(name, values))
    return settings + [f"with {counts}" for counts in list_member_counts(table)]


def describe_sweep(sweep: Sweep) -> str:
    """The end of each caption: the parameters and the number of replicates."""
    replicate_count = sweep.summary["replicates"].iloc[0]
    replicates = f"{replicate_count:,} replicate{'' if replicate_count == 1 else 's'} per cell"
    parameters = ", ".join(list_settings(sweep.summary, sweep.axes))
    return f"Parameters: {parameters}; {replicates}.{describe_rounding(sweep.summary)}"
