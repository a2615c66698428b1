"""Access to the engine below `altruism.simulate`."""

from pathlib import Path

import numpy as np

from altruism.parameters import Parameters
from altruism.simulation.batch import Batch, PhasePlan, plan_phases
from altruism.simulation.compiler.program import build_program
from altruism.simulation.model import Model
from altruism.simulation.replicates import simulate_replicates
from altruism.simulation.rules import load_rule
from altruism.simulation.seeds import CellSeed

SEED = 1
PROBE_RULE_PATH = Path(__file__).parents[1] / "data/probe_rule.py"
ID_SCALE = 2**24


def build_model(*, edges=None, start_donations=None, start_weights=None, steps=None, **values):
    """`edges` and `start_donations` imply their parameters. `steps` fixes the length of a run."""
    if edges is not None:
        edges = np.array(edges)
        values |= {"network": "edge_list", "edge_list_path": "edges.csv"}
        values.setdefault("agents", edges.max() + 1)
    if start_donations is not None:
        values |= {"start": "dataset", "start_dataset": "observed"}
    if steps is not None:
        values |= {"transient": steps - 2, "window": 2, "max_steps": steps}
    rule = load_rule(values.get("rule_file"))
    return Model(rule.parameter_class(**values), rule, edges, start_donations, start_weights)


def simulate_records(replicate_count=1, **values):
    return simulate_replicates(build_model(**values), SEED, range(replicate_count))


def create_batch(model, replicate_count=1):
    seed = CellSeed(model.parameters, SEED)
    return Batch(model, plan_phases(model), seed, range(replicate_count))


def order_by_node(records, key):
    """An array of `records` with the agents in the order of their nodes."""
    return np.take_along_axis(records[key], np.argsort(records["agent_index"]), axis=1)


def assert_records_equal(actual, expected):
    for key, values in expected.items():
        np.testing.assert_array_equal(actual[key], values, err_msg=key, strict=True)


class MatchingProbe:
    """Replays the random numbers of a model with the probe rule, which reveals who met whom."""

    def __init__(self, model, replicate_count=1):
        self.batch = create_batch(model, replicate_count)
        self.initial_agents = self.batch.agents
        values = {name: getattr(model.parameters, name) for name in ("noise", "noise_rule")}
        self.program = build_program(load_rule(PROBE_RULE_PATH), Parameters(**values))
        self.shape = (replicate_count, model.parameters.agents)
        self.batch.plans, self.step = [], 0
        self.reset_identities()

    def reset_identities(self):
        """Number the agents by their present slots."""
        self.identities = np.broadcast_to(np.arange(self.shape[1]), self.shape)

    def play_step(self):
        """For each game: the replicate, the recipient, the dictator and the recipient's draw."""
        batch = self.batch
        batch.agents = {
            "aspiration": self.identities / ID_SCALE,
            "donation": np.zeros(self.shape),
            "dictator": np.full(self.shape, -1),
            "draw": np.zeros(self.shape),
            "type": np.zeros(self.shape, np.uint8),
        }
        batch.plans.append(
            PhasePlan(self.step, self.step + 1, batch.model.parameters, self.program)
        )
        batch.play_phase(batch.plans[-1], np.zeros(1, np.uint8))
        self.step += 1
        self.identities = (batch.agents["aspiration"] * ID_SCALE).astype(int)
        has_received = batch.agents["dictator"] >= 0
        return (
            np.nonzero(has_received)[0],
            self.identities[has_received],
            (batch.agents["dictator"][has_received] * ID_SCALE).astype(int),
            batch.agents["draw"][has_received].astype(float),
        )

    def sample_matchings(self, step_count):
        """Rows that give each agent's dictator, or -1 if she received no gift in that step."""
        matchings = np.full((step_count, *self.shape), -1)
        for dictator_of in matchings:
            self.reset_identities()
            replicates, recipients, dictators, _ = self.play_step()
            dictator_of[replicates, recipients] = dictators
        return matchings.reshape(-1, self.shape[1])
