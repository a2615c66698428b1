"""Everything that defines the simulation of one cell, apart from its seed."""

from dataclasses import dataclass, field

from altruism.arrays import Array
from altruism.parameters import Parameters
from altruism.simulation.rules import Rule, load_rule
from altruism.simulation.rules.declarations import RATE_FIELDS

MAX_SHORT_RUN_ROUNDS = 1000
_TRAJECTORY_OFFSETS = sorted({round(10 ** (exponent / 10)) for exponent in range(91)})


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
        """The rates of which each agent draws her own value."""
        return tuple(name for name in RATE_FIELDS if getattr(self.parameters, f"{name}_dispersion"))

    @property
    def own_rates(self) -> tuple[str, ...]:
        """The rates that each agent stores, because they are dispersed or may be updated."""
        dispersed, rule = self.dispersed_rates, self.rule
        return tuple(
            name for name in RATE_FIELDS if name in dispersed or rule.can_update(f"{name}s")
        )

    @property
    def can_rewire(self) -> bool:
        return self.has_network and self.rule.can_update("edges")

    @property
    def extra_field_count(self) -> int:
        """The number of values that an agent has besides her aspiration, donation and type."""
        return len(self.own_rates) + len(self.rule.state_fields)


def list_trajectory_steps(parameters: Parameters) -> list[int]:
    """Ten steps a decade from the start and from each event, and the first and last possible stop.

    The steps of a run with a schedule include all those of the run without it. A short run
    has every step.
    """
    if 0 < parameters.rounds <= MAX_SHORT_RUN_ROUNDS:
        return list(range(parameters.rounds + 1))
    max_steps, event_steps = parameters.max_step_count, [event.step for event in parameters.events]
    steps = {0, *_TRAJECTORY_OFFSETS, parameters.min_step_count, max_steps, *event_steps}
    for start, stop in zip(event_steps, [*event_steps[1:], max_steps], strict=False):
        steps.update(start + offset for offset in _TRAJECTORY_OFFSETS if start + offset < stop)
    return sorted(step for step in steps if step <= max_steps)
