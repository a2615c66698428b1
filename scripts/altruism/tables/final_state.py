"""The argument of a user's measure, and the evaluation of measures on replicates."""

import inspect
import math
import numbers
import reprlib
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from altruism.arrays import Array, Records
from altruism.errors import AltruismError
from altruism.parameters import Parameters
from altruism.store.cell_files import Header, build_header
from altruism.store.cells import Cell, Partition
from altruism.study.user_measures import UserMeasure
lazy from altruism.tables.agent_rows import build_agent_table, rebuild_edges


@dataclass(frozen=True, eq=False)
class FinalState:
    """One replicate at the end of its run: the argument of a measure.

    Attributes:
        donations: Each agent's donation as a share of the endowment, by agent index. Read-only.
        aspirations: Each agent's aspiration, likewise.
        replicate: The replicate's index within its cell.
    """

    donations: Array
    aspirations: Array
    replicate: int
    _cell: Cell = field(repr=False)
    _row_group: Records = field(repr=False)
    _row: int = field(repr=False)

    @property
    def parameters(self) -> Parameters:
        """The cell's parameters, such as `state.parameters.noise`, before any scheduled event."""
        return self._cell.parameters

    @cached_property
    def agents(self) -> pd.DataFrame:
        """A row for each agent, with the columns of `altruism.simulate_agents`."""
        edge_list = self._cell.inputs.edge_list
        return build_agent_table(*self._select_row(), edge_list.node_names if edge_list else ())

    @cached_property
    def edges(self) -> Array:
        """The network's edges: an (edges, 2) array of agent indices."""
        return rebuild_edges(*self._select_row(), self._cell.inputs.edge_list)

    def _select_row(self) -> tuple[Header, Records]:
        header = build_header(Partition(self._cell, range(self.replicate, self.replicate + 1)))
        return header, {name: values[[self._row]] for name, values in self._row_group.items()}


def _iter_final_states(cell: Cell, records: Records) -> Iterator[FinalState]:
    states = np.array([records["donations"], records["aspirations"]], np.float64)
    if "agent_index" in records:
        states = np.take_along_axis(states, np.argsort(records["agent_index"])[None], axis=2)
    states.flags.writeable = False
    for row, replicate in enumerate(records["replicate"].tolist()):
        yield FinalState(states[0, row], states[1, row], replicate, cell, records, row)


def evaluate_measures(measures: Sequence[UserMeasure], cell: Cell, records: Records) -> Records:
    """The value of each of `measures` in each replicate of `records`.

    Each measure gets its own states, so one that edits `agents` cannot affect another.
    """
    return {
        measure.name: np.array(
            [_evaluate_measure(measure, state) for state in _iter_final_states(cell, records)]
        )
        for measure in measures
    }


def _evaluate_measure(measure: UserMeasure, state: FinalState) -> float:
    try:
        return _convert_to_float(measure.function(state))
    except (Exception, SystemExit) as error:
        values = state.parameters.non_default_values
        cell = ", ".join(f"{name} = {value}" for name, value in values.items())
        raise AltruismError(
            f"The measure `{measure.name}` failed in replicate {state.replicate} of the cell with "
            f"{cell or 'the default parameters'}.\n"
            f"{_format_location(measure, error)}{type(error).__name__}: {error}"
        ) from None


def _convert_to_float(value: object) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, numbers.Real | np.bool_) or math.isinf(value):
        description = f"an array of shape {value.shape}" if isinstance(value, np.ndarray) else ""
        raise ValueError(
            f"it returned {description or reprlib.repr(value)}. Return one finite number, or NaN "
            "where the measure is undefined."
        )
    return float(value)


def _format_location(measure: UserMeasure, error: BaseException) -> str:
    """The innermost line of the user's code in the traceback, or else the function's first line."""
    code = getattr(inspect.unwrap(measure.function), "__code__", None)
    frames = (
        [traceback.FrameSummary(code.co_filename, code.co_firstlineno, code.co_name)]
        if code
        else []
    )
    file_names = {str(source.path) for source in measure.sources} or {f.filename for f in frames}
    frames += [f for f in traceback.extract_tb(error.__traceback__) if f.filename in file_names]
    return "".join(
        f"{frame.filename}, line {frame.lineno}, in {frame.name}:\n    {frame.line}\n"
        for frame in frames[-1:]
    )
