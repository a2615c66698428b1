"""What an experimenter would observe of a final state: gifts and expectations, in whole tokens."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from altruism.arrays import Array, Records
from altruism.simulation.responses import report_expectations, round_to_tokens
from altruism.simulation.seeds import CellSeed
from altruism.statistics.distributions import PAPER_BINS, compute_histograms
from altruism.store.cells import Cell
from altruism.study.scenarios import Scenario
lazy from altruism.simulation.compiler.program import build_programs
lazy from altruism.simulation.compiler.verification import apply_function
lazy from altruism.simulation.networks import build_edges, list_groups

type TokenCount = int | None  # None if amounts are continuous

_GIFT_STREAM, _EXPECTATION_STREAM = 100, 101  # distinct from each `Stream` of the simulation


def compute_gifts(cell: Cell, records: Records) -> Array:
    """Each agent's gift in her final state, with noise and rounding, as (replicates, agents)."""
    model, donations = cell.model, records["donations"]
    if model.rule.has_paper_code and not cell.parameters.changes_responses:
        return donations
    function = build_programs(model.rule, model.parameters, model.own_rates)[-1].gift
    if function.inputs == ("dictator.donation",) and function.results[0].operation == "input":
        return donations

    seed = CellSeed(cell.parameters, cell.seed)
    rngs = list(seed.create_generators(records["replicate"].tolist(), _GIFT_STREAM))
    agent_count, inputs = donations.shape[1], {}
    for name, distribution in function.draws.items():
        draws = [getattr(rng, distribution)(size=agent_count) for rng in rngs]
        inputs[name] = np.array(draws)
    if any(name.startswith("recipient.") for name in function.inputs):
        partners = np.array([_draw_partners(cell, records, *item) for item in enumerate(rngs)])
    for name in function.inputs:
        role, _, field = name.partition(".")
        if role == "dictator":
            inputs[name] = _read_agent_field(cell, records, field)
        elif role == "recipient":
            inputs[name] = np.take_along_axis(_read_agent_field(cell, records, field), partners, 1)
    steps: Any = records["steps"][:, None]  # It is broadcast like the other inputs.
    return apply_function(function, inputs, donations.shape, steps)["gift"]


def _draw_partners(cell: Cell, records: Records, row: int, rng: np.random.Generator) -> Array:
    """The position in the records of each agent's recipient: any other agent, or a neighbour.

    An agent without a neighbour is her own partner.
    """
    positions = np.arange(agent_count := cell.parameters.agents)
    if not cell.model.has_network:
        return (positions + rng.integers(1, agent_count, agent_count)) % agent_count
    if "final_edges" in records:
        edges = records["final_edges"][row].reshape(-1, 2)
    else:
        edges = build_edges(cell.model, cell.seed, int(records["replicate"][row]))
    edges = np.argsort(records["agent_index"][row])[edges]
    dictators, recipients = rng.permutation(np.concatenate([edges, edges[:, ::-1]])).T
    connected, first_edges = np.unique(dictators, return_index=True)
    positions[connected] = recipients[first_edges]
    return positions


def _read_agent_field(cell: Cell, records: Records, field: str) -> Array:
    if field == "group" and "agent_state_group" not in records:
        return np.asarray(list_groups(cell.parameters)[records["agent_index"]])
    names = (f"agent_state_{field}", f"agent_{field}", f"{field}s")
    values = next((records[name] for name in names if name in records), None)
    if values is None:  # No type changes, so the types follow from the order of the agents.
        counts = cell.model.rule.count_agent_types(cell.parameters)
        return np.broadcast_to(np.arange(len(counts)).repeat(counts), records["donations"].shape)
    # A state is stored as float32, in which 0.7 would fail a rule's test for `>= 0.7`.
    decimals = values.astype(np.float64).round(6)
    return np.where(decimals.astype(values.dtype) == values, decimals, values)


def compute_expectations(cell: Cell, records: Records) -> Array:
    """The expectation that each agent would report in her final state, as (replicates, agents)."""
    if not cell.parameters.changes_responses:
        return records["aspirations"]
    seed, agent_count = CellSeed(cell.parameters, cell.seed), cell.parameters.agents
    rngs = seed.create_generators(records["replicate"].tolist(), _EXPECTATION_STREAM)
    draws = np.array([rng.standard_normal(agent_count) for rng in rngs])
    amounts, types = (_read_agent_field(cell, records, name) for name in ("aspiration", "type"))
    report_expectations(cell.model, amounts, types.astype(np.intp), draws)
    return amounts


def compute_response_histograms(
    cell: Cell, records: Records, token_counts: Iterable[TokenCount], variable_count: int = 1
) -> Array:
    """The frequencies of the gifts, and with a second variable those of the expectations.

    The shape is (token counts, variables, replicates, bins).
    """
    variables = [f(cell, records) for f in (compute_gifts, compute_expectations)[:variable_count]]
    return np.array(
        [
            [compute_histograms(round_to_tokens(shares, token_count)) for shares in variables]
            for token_count in token_counts
        ]
    )


class MeanResponses:
    """The mean `compute_response_histograms` of each cell of a scenario, gathered from a stream."""

    def __init__(
        self, scenario: Scenario, token_counts: Iterable[TokenCount], variable_count: int = 1
    ) -> None:
        self._scenario, self._variable_count = scenario, variable_count
        self._token_counts = list(dict.fromkeys(token_counts))
        shape = len(scenario.cells), len(self._token_counts), variable_count, PAPER_BINS
        self._frequencies = np.zeros(shape)

    def observe_cell(self, cell_index: int, row_groups: Iterable[Records]) -> Iterator[Records]:
        """Yield `row_groups`, so that another reader can share them."""
        cell, counts = self._scenario.cells[cell_index], 0
        for records in row_groups:
            histograms = compute_response_histograms(
                cell, records, self._token_counts, self._variable_count
            )
            # A sum of whole numbers does not depend on the division into row groups.
            counts += np.rint(histograms * cell.parameters.agents).sum(axis=2)
            yield records
        self._frequencies[cell_index] = counts / cell.parameters.agents / self._scenario.replicates

    def get_frequencies(self, token_count: TokenCount) -> Array:
        """Of shape (variables, cells, bins)."""
        return self._frequencies[:, self._token_counts.index(token_count)].swapaxes(0, 1)
