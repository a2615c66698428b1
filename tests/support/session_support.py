"""Simulated experiments as datasets, and their fits."""

import altruism
from altruism.api.runs import build_own_study, open_datasets
from altruism.fitting.course_likelihood import iter_replicate_numbers
from altruism.fitting.inference import start_inference

COLUMNS = {
    "donation": "gave",
    "session_column": "session",
    "subject_column": "subject",
    "round_column": "round",
    "received_column": "received",
    "expectation_column": "expected",
}
DESIGN = {"sessions": 10, "agents": 16, "rounds": 15, "token_count": 10}
NOISES = {"noise": (0, 0.2), "response_noise": (0, 0.1)}
RATES = {"learning_rate": (0, 1), "habituation": (0, 1)}


def simulate_games(**settings):
    return altruism.simulate_sessions(**DESIGN | {"threads": 1} | settings)


def build_dataset(games, **keys):
    return {"table": games, "endowment": 1, **COLUMNS, **keys}


def start_fit(dataset, free, seed=2017, **settings):
    """The inference of `run_fit`, before its first round."""
    with open_datasets({"data": dataset}) as datasets:
        own = {"dataset": "data", "free": free, **settings}
        study = build_own_study("fits", "fit", own, {"seed": seed, "datasets": datasets})
        return start_inference(study.fits["fit"])


def estimate_fit(dataset, free, **settings):
    """The estimate of `run_fit`, without the rounds and the tables of the closest cell."""
    inference = start_fit(dataset, free, **settings)
    while inference.round < len(inference.fit.list_round_sizes(1)) - 1:
        inference.complete_round(iter_replicate_numbers)
    return inference.estimates[""]
