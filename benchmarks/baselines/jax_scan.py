"""The model as a JAX user would write it: python jax_scan.py L H NOISE STEPS REPLICATES.

`scan` runs the steps, `vmap` the replicates, and `jit` compiles both. Compilation is not timed.
"""

import sys
import time
from functools import partial

import jax
import jax.numpy as jnp

AGENT_COUNT = 1000


def play_step(parameters, state, key):
    learning_rate, habituation, noise = parameters
    aspirations, donations = state
    order_key, noise_key = jax.random.split(key)
    dictators, recipients = jax.random.permutation(order_key, AGENT_COUNT).reshape(2, -1)
    gift, aspiration, donation = (
        donations[dictators],
        aspirations[recipients],
        donations[recipients],
    )
    stimulus = jnp.where(aspiration < 1, jnp.maximum((gift - aspiration) / (1 - aspiration), -1), 0)
    aspiration += jnp.where(stimulus >= 0, 1 - aspiration, aspiration) * learning_rate * stimulus
    donation = jnp.minimum(donation + habituation * (gift - donation), 1 - aspiration)
    donation *= 1 + noise * jax.random.normal(noise_key, gift.shape)
    aspirations = aspirations.at[recipients].set(aspiration, unique_indices=True)
    donations = donations.at[recipients].set(jnp.clip(donation, 0, 1), unique_indices=True)
    return (aspirations, donations), None


def run_replicate(step_count, parameters, key):
    start_key, step_key = jax.random.split(key)
    aspirations = jax.random.uniform(start_key, (AGENT_COUNT,))
    step_keys = jax.random.split(step_key, step_count)
    return jax.lax.scan(partial(play_step, parameters), (aspirations, 1 - aspirations), step_keys)[
        0
    ]


if __name__ == "__main__":
    parameters = tuple(map(float, sys.argv[1:4]))
    step_count, replicate_count = map(int, sys.argv[4:6])
    keys = jax.random.split(jax.random.key(1), replicate_count)
    run_replicates = jax.jit(jax.vmap(partial(run_replicate, step_count), in_axes=(None, 0)))
    compiled = run_replicates.lower(parameters, keys).compile()
    start_time = time.process_time()
    jax.block_until_ready(compiled(parameters, keys))
    game_count = step_count * replicate_count * AGENT_COUNT // 2
    print(f"{(time.process_time() - start_time) / game_count * 1e9:.1f} ns per game")
