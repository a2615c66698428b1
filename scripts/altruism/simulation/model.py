"""Everything that defines the simulation of one cell, apart from its seed."""

from dataclasses import dataclass, field

from altruism.arrays import Array
from altruism.parameters import Parameters
from altruism.simulation.rules import Rule, load_rule


@dataclass(frozen=True, eq=False)
class Model:
    """The engine reads no file, so this holds the content of each file that a parameter names."""

    parameters: Parameters
    rule: Rule = field(default_factory=load_rule)
    # For `network: edge_list`: node indices below `parameters.agents`, of shape (edges, 2).
    edges: Array | None = None
    # For `start: dataset`: the distinct donations in ascending order, and their frequencies.
    start_donations: Array | None = None
    start_weights: Array | None = None  # None gives each donation the same weight.

    @property
    def has_network(self) -> bool:
        return self.parameters.network != "well_mixed"

    @property
    def edge_count(self) -> int:
        """The number of edges in a replicate's graph, at most."""
        return self.parameters.edge_count if self.edges is None else len(self.edges)

    @property
    def dispersed_rates(self) -> tuple[str, ...]:
        """The rates of which each agent has her own value."""
        names = ("learning_rate", "habituation")
        return tuple(name for name in names if getattr(self.parameters, f"{name}_dispersion"))
