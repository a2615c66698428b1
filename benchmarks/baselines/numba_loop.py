"""The model as a Numba user would write it: python numba_loop.py L H NOISE STEPS REPLICATES."""

import sys
import time

import numba
import numpy as np

AGENT_COUNT = 1000


@numba.njit
def run_replicate(learning_rate, habituation, noise, step_count, rng):
    aspirations = rng.random(AGENT_COUNT)
    donations = 1 - aspirations
    order = np.arange(AGENT_COUNT)
    for _ in range(step_count):
        for index in range(AGENT_COUNT - 1, 0, -1):  # Numba's own shuffle is much slower.
            other = int(rng.random() * (index + 1))
            order[index], order[other] = order[other], order[index]
        for index in range(0, AGENT_COUNT, 2):
            gift, recipient = donations[order[index]], order[index + 1]
            aspiration = aspirations[recipient]
            if gift >= aspiration:
                aspiration += learning_rate * (gift - aspiration)
            else:
                stimulus = max((gift - aspiration) / max(1 - aspiration, 1e-300), -1.0)
                aspiration += learning_rate * aspiration * stimulus
            donation = (1 - habituation) * donations[recipient] + habituation * gift
            donation = min(donation, 1 - aspiration) * rng.normal(1.0, noise)
            aspirations[recipient], donations[recipient] = aspiration, min(max(donation, 0.0), 1.0)
    return donations.mean()


if __name__ == "__main__":
    rates = [float(argument) for argument in sys.argv[1:4]]
    step_count, replicate_count = map(int, sys.argv[4:6])
    rng = np.random.default_rng(1)
    run_replicate(*rates, 1, rng)  # This compiles the function.
    start_time = time.process_time()
    means = [run_replicate(*rates, step_count, rng) for _ in range(replicate_count)]
    game_count = step_count * replicate_count * AGENT_COUNT // 2
    print(f"mean donation {np.mean(means):.4f}")
    print(f"{(time.process_time() - start_time) / game_count * 1e9:.1f} ns per game")
