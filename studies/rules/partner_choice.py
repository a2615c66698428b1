"""Partner choice: an agent leaves a neighbour who gives much less than she does, for a stranger."""

import numpy as np
from pydantic import Field

import altruism


class Parameters(altruism.Parameters):
    switch_threshold: float = Field(0.1, ge=0, description="The gap in donations that ends a tie")


# Plain NumPy, called every `population_update_interval` steps. It needs a `network`.
def update_population(population, rng, model):
    edges, donations = population.edges, population.donations
    if edges is None:
        raise ValueError("Partner choice needs a network, such as `network: erdos_renyi`.")
    gaps = donations[edges[:, 0]] - donations[edges[:, 1]]
    rows = np.flatnonzero(np.abs(gaps) > model.switch_threshold)

    # The more generous agent of each such edge proposes to a random agent.
    choosers = np.where(gaps[rows] > 0, edges[rows, 0], edges[rows, 1])
    proposals = np.sort(np.column_stack([choosers, rng.integers(model.agents, size=len(rows))]))

    # A self-loop or a repeated edge would be an error, so such a proposal leaves the old edge.
    keys = np.concatenate([edges, proposals]) @ [model.agents, 1]
    is_first = np.zeros(len(keys), bool)
    is_first[np.unique(keys, return_index=True)[1]] = True
    is_accepted = is_first[len(edges) :] & (proposals[:, 0] != proposals[:, 1])
    edges[rows[is_accepted]] = proposals[is_accepted]
