"""Laboratory sessions as a NumPy user would write them, with all sessions in one batch."""

import numpy as np
import pandas as pd


def simulate_sessions(
    sessions: int,
    agents: int,
    rounds: int,
    token_count: int,
    learning_rate: float,
    habituation: float,
    noise: float,
    response_noise: float,
) -> pd.DataFrame:
    """The table of `altruism.simulate_sessions`, for an even number of learners."""
    rng = np.random.default_rng(1)

    def report_amounts(amounts: np.ndarray) -> np.ndarray:
        noisy: np.ndarray = (amounts + rng.normal(0, response_noise, amounts.size)).clip(0, 1)
        rounded: np.ndarray = np.rint(noisy * token_count) / token_count
        return rounded

    shape = (sessions, rounds, agents)
    gave, received, expected = np.full(shape, np.nan), np.full(shape, np.nan), np.empty(shape)
    partner, role = np.empty(shape, np.int32), np.zeros(shape, np.int8)
    aspirations = rng.random(sessions * agents)
    donations = 1 - aspirations
    order = np.arange(sessions * agents).reshape(sessions, agents)
    session_of_pair = np.arange(sessions).repeat(agents // 2)
    for step in range(rounds):
        expected[:, step] = report_amounts(aspirations).reshape(sessions, agents)
        rng.permuted(order, axis=1, out=order)
        dictators, recipients = order[:, ::2].ravel(), order[:, 1::2].ravel()
        gift, aspiration = report_amounts(donations[dictators]), aspirations[recipients]
        loss = np.maximum(np.minimum(gift - aspiration, 0) / np.maximum(1 - aspiration, 1e-300), -1)
        aspiration += learning_rate * (np.maximum(gift - aspiration, 0) + aspiration * loss)
        donation = (1 - habituation) * donations[recipients] + habituation * gift
        donation = np.minimum(donation, 1 - aspiration) * rng.normal(1, noise, gift.size)
        aspirations[recipients], donations[recipients] = aspiration, donation.clip(0, 1)

        offsets = (session_of_pair * (rounds - 1) + step) * agents
        dictator_rows, recipient_rows = dictators + offsets, recipients + offsets
        gave.ravel()[dictator_rows] = received.ravel()[recipient_rows] = gift
        role.ravel()[recipient_rows] = 1
        partner.ravel()[dictator_rows] = recipients - session_of_pair * agents + 1
        partner.ravel()[recipient_rows] = dictators - session_of_pair * agents + 1

    numbers = np.indices(shape, np.int32).reshape(3, -1)
    numbers += 1
    columns = dict(zip(("session", "round", "subject"), numbers, strict=True)) | {
        "partner": partner.ravel(),
        "role": pd.Categorical.from_codes(role.ravel(), ["dictator", "recipient"]),
        "type": pd.Categorical.from_codes(np.zeros(role.size, np.int8), ["learner"]),
        "gave": gave.ravel(),
        "received": received.ravel(),
        "expected": expected.ravel(),
    }
    return pd.DataFrame(columns, copy=False)
