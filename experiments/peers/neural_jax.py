"""Times an ensemble's training step in Experior, then the same step compiled by JAX, on one core.

JAX is spared all that it can be: its batch is already gathered and normalised, and the prior functions' values are
given. Both are timed by their CPU time, at their best.
"""

import argparse
import os
import re
import subprocess
import time
from functools import partial

ACTIONS = 2
SHAPE = r"((\d+) (dense|one-hot), (\d+) units, (\d+) members, batch (\d+)): best ([\d.]+) µs, (.*)"


def time_jax(inputs: int, one_hot: bool, units: int, members: int, batch: int) -> float:
    """Seconds per step. JAX is imported here, so that it sees only the core to which the process is pinned."""
    import jax
    import jax.numpy as jnp
    import numpy
    import optax

    random = numpy.random.default_rng(0)

    def normal(*shape: int) -> jax.Array:
        return jnp.asarray(0.1 * random.standard_normal(shape), jnp.float32)

    def observations() -> jax.Array:
        return jax.nn.one_hot(random.integers(inputs, size=batch), inputs) if one_hot else normal(batch, inputs)

    def values(layers: list, rows: jax.Array) -> jax.Array:
        for weights, biases in layers[:-1]:
            rows = jax.nn.relu(rows @ weights + biases)
        return rows @ layers[-1][0] + layers[-1][1]

    def loss(layers: list, target: list, own: tuple, shared: tuple) -> jax.Array:
        (priors, next_priors, weights), (seen, actions, rewards, seen_next) = own, shared
        future = (values(target, seen_next) + next_priors).max(axis=1)
        taken = ((values(layers, seen) + priors) * actions).sum(axis=1)
        return (weights * (taken - rewards - 0.99 * future) ** 2).mean()

    adam = optax.adam(2e-3)

    @partial(jax.jit, donate_argnums=(0, 1))
    def step(layers: list, moments: tuple, target: list, own: tuple, shared: tuple) -> tuple:
        gradient = jax.vmap(jax.grad(loss), (0, 0, 0, None))(layers, target, own, shared)
        changes, moments = adam.update(gradient, moments)
        return optax.apply_updates(layers, changes), moments

    sizes = [(inputs, units), (units, units), (units, ACTIONS)]
    layers, target = ([(normal(members, *size), normal(members, size[1])) for size in sizes] for _ in range(2))
    own = (normal(members, batch, ACTIONS), normal(members, batch, ACTIONS), 1 + normal(members, batch))
    actions = jax.nn.one_hot(random.integers(ACTIONS, size=batch), ACTIONS)
    shared, moments = (observations(), actions, normal(batch), observations()), adam.init(layers)
    times = []
    for _ in range(100):
        started = time.process_time()
        layers, moments = jax.block_until_ready(step(layers, moments, target, own, shared))
        times.append(time.process_time() - started)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ours", nargs=argparse.REMAINDER, help="the command that runs the `neural` benchmark")
    arguments = parser.parse_args()
    if not arguments.ours:
        parser.error("give the benchmark's command, such as: scripts/bench neural")
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    printed = subprocess.run([*arguments.ours, "neural training"], check=True, stdout=subprocess.PIPE, text=True).stdout
    print("| step | Experior, µs | JAX, µs | times as fast | share of the peak |\n| --- | --- | --- | --- | --- |")
    for name, inputs, kind, units, members, batch, ours, share in re.findall(SHAPE, printed):
        theirs = 1e6 * time_jax(int(inputs), kind == "one-hot", int(units), int(members), int(batch))
        print(f"| {name} | {float(ours):.0f} | {theirs:.0f} | {theirs / float(ours):.1f} | {share} |")


if __name__ == "__main__":
    main()
