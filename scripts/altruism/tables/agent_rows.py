"""A cell's records as tables with a row for each agent, and the graph of a stored replicate."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from altruism.arrays import Array, Records
from altruism.errors import AltruismError
from altruism.parameters import Parameters, ParameterValue
from altruism.simulation.model import Model
from altruism.simulation.networks import build_edges, list_groups
from altruism.store.cell_files import Header
from altruism.store.inputs import EdgeList

_BUILT_IN_TYPES = ("learner", "envious", "free_rider", "egalitarian")
_STATE_PREFIX = "agent_state_"


class _StoredParameters(Parameters):
    """A cell file's parameters, which can be read without the rule file that declared them."""

    stored_non_default_values: dict[str, ParameterValue]

    @classmethod
    def from_header(cls, header: Header) -> Parameters:
        values = header["parameters"]
        non_default = {name: values[name] for name in header.get("non_default_parameters", ())}
        return cls.model_construct(None, **values, stored_non_default_values=non_default)  # type: ignore[arg-type]

    @property
    def non_default_values(self) -> dict[str, ParameterValue]:
        return self.stored_non_default_values


def _build_type_column(header: Header, type_indices: Array) -> pd.Categorical:
    return pd.Categorical.from_codes(type_indices, header.get("agent_types", _BUILT_IN_TYPES))


def _insert_node_names(table: pd.DataFrame, column: str, node_names: Sequence[str]) -> None:
    """Add the edge list's name of each node in `column`."""
    if node_names:
        names = pd.Categorical.from_codes(table[column], node_names)
        table.insert(table.columns.get_loc(column) + 1, f"{column}_name", names)


def build_agent_table(
    header: Header, records: Records, node_names: Sequence[str] = ()
) -> pd.DataFrame:
    """Each agent's final row, in order of replicate and agent."""
    parameters = _StoredParameters.from_header(header)
    final_parameters = parameters.apply_events()[-1][1]
    shape = records["donations"].shape
    indices = records.get("agent_index", np.arange(parameters.agents, dtype=np.int32))
    order = np.argsort(np.broadcast_to(indices, shape))

    def order_by_agent(values: Array | np.generic) -> Array:
        return np.take_along_axis(np.broadcast_to(values, shape), order, 1).ravel()

    types = records.get("agent_type")
    if types is None:  # The agents are sorted by type, and no type changes.
        types = np.repeat(np.arange(len(_BUILT_IN_TYPES), dtype=np.int8), parameters.type_counts)
    columns = {
        "replicate": np.repeat(records["replicate"], parameters.agents),
        "agent": order_by_agent(indices),
        "type": _build_type_column(header, order_by_agent(types)),
        "degree": order_by_agent(records.get("agent_degree", np.int32(parameters.agents - 1))),
    }
    if parameters.network == "groups":
        columns["group"] = list_groups(parameters)[columns["agent"]].astype(np.int32)
    for name in ("learning_rate", "habituation"):
        shared_rate = np.float32(getattr(final_parameters, name))
        columns[name] = order_by_agent(records.get(f"agent_{name}", shared_rate))
    columns |= {name: order_by_agent(records[f"{name}s"]) for name in ("aspiration", "donation")}
    for name in records:
        if name.startswith(_STATE_PREFIX):
            columns[name.removeprefix("agent_")] = order_by_agent(records[name])
    table = pd.DataFrame(columns, copy=False)
    _insert_node_names(table, "agent", node_names)
    return table


def build_history_table(
    header: Header, records: Records, node_names: Sequence[str] = ()
) -> pd.DataFrame:
    """A row for each replicate, tracked agent and recorded step that the run reached."""
    indices, steps = records["tracked_index"], records["trajectory_steps"]
    states = {
        name: records[f"tracked_{name}"].reshape(*steps.shape, -1).mT
        for name in ("aspiration", "donation", "type")
    }
    is_reached = ~np.isnan(states["donation"])
    rows, agents, points = np.nonzero(is_reached)
    well_mixed_degrees = np.full_like(indices, int(header["parameters"]["agents"]) - 1)
    table = pd.DataFrame(
        {
            "replicate": records["replicate"][rows],
            "agent": indices[rows, agents],
            "step": steps[rows, points],
            "aspiration": states["aspiration"][is_reached],
            "donation": states["donation"][is_reached],
            "type": _build_type_column(header, states["type"][is_reached].astype(np.int8)),
            "degree": records.get("tracked_degree", well_mixed_degrees)[rows, agents],
        },
        copy=False,
    )
    _insert_node_names(table, "agent", node_names)
    return table


def build_edge_table(edges: Array, node_names: Sequence[str] = ()) -> pd.DataFrame:
    table = pd.DataFrame(edges, columns=["source", "target"])
    for column in ("source", "target"):
        _insert_node_names(table, column, node_names)
    return table


def rebuild_edges(header: Header, records: Records, edge_list: EdgeList | None) -> Array:
    """The final graph of the first replicate of `records`. Unless stored, it is generated again."""
    if "final_edges" in records:
        final_edges: Array = records["final_edges"][0].reshape(-1, 2).copy()
        return final_edges
    if header["parameters"].get("network") == "edge_list" and edge_list is None:
        raise AltruismError(
            f"The store has no copy of the edge list {header['parameters']['edge_list_path']}. "
            "Pass the file to altruism.build_graph instead."
        )
    listed_edges = edge_list.edges if edge_list else None
    model = Model(_StoredParameters.from_header(header), edges=listed_edges)
    edges = build_edges(model, header["seed"], int(records["replicate"][0]))
    degrees = np.bincount(edges.ravel(), minlength=model.parameters.agents)
    if not np.array_equal(degrees[records["agent_index"][0]], records["agent_degree"][0]):
        versions = ", ".join(f"{name} {version}" for name, version in header["versions"].items())
        raise AltruismError(
            f"The seed of {header['name']} now gives another graph than the one that was "
            f"simulated. Use the code and libraries that wrote the file: {versions}."
        )
    return edges
