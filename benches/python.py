"""Times every family through Python, at a small size, a usual one and ten times that: `scripts/bench python`."""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import experior

random = np.random.default_rng(0)


@dataclass
class Workload:
    """A model, with a source of observations and the experts' choice at each."""

    model: experior.Model
    experts: int
    steps: int
    observe: Callable[[int], Any] | None
    choose: Callable[[Any, Any], Any]


def bandit(size: int) -> Workload:
    return Workload(experior.bandit(size, "gaussian"), 500, 1, None, lambda _, kinds: kinds % size)


def linear(size: int) -> Workload:
    tastes = random.normal(size=(3, size)) / size**0.5

    def choose(options: Any, kinds: Any) -> Any:
        return (np.einsum("naf,nf->na", options, tastes[kinds]) + random.gumbel(size=options.shape[:2])).argmax(axis=1)

    return Workload(experior.linear(5, size), 500, 8, lambda rows: random.normal(size=(rows, 5, size)), choose)


def candidates(size: int) -> Workload:
    transitions = np.indices((size, 6, 3, 6)).reshape(4, -1).T
    chances = random.dirichlet(np.ones(6), size * 18)
    rewards = random.uniform(0.1, 0.9, chances.size)
    model = experior.candidates(size, 6, 3, 20, transitions=transitions, probabilities=chances, rewards=rewards)
    return Workload(model, 500, 20, lambda rows: random.integers(6, size=rows), lambda seen, kinds: (seen + kinds) % 3)


def simulator(size: int) -> Workload:
    model = experior.simulator(
        3,
        actions=3,
        particles=size,
        draw_reference=lambda normals, _: normals,
        score_reference=lambda contexts: -0.5 * np.einsum("ij,ij->i", contexts, contexts),
        score_step=lambda contexts, step: -0.5 * (contexts[:, step.action] - step.reward) ** 2,
        action_values=lambda contexts, *_: contexts,
    )
    return Workload(model, 500, 1, None, lambda _, kinds: kinds)


def tabular(size: int) -> Workload:
    model = experior.tabular(size, 3, 40, 0, 40)
    return Workload(model, 500, 40, lambda rows: random.integers(size, size=rows), lambda seen, kind: (seen + kind) % 3)


def neural(size: int) -> Workload:
    def choose(seen: Any, kinds: Any) -> Any:
        return (kinds + (seen[:, 0] > 0)) % 3

    return Workload(experior.neural(size, 3, 40, 0, 40), 100, 40, lambda rows: random.normal(size=(rows, size)), choose)


SIZES = {
    bandit: (2, 30, 300),
    linear: (2, 6, 64),
    candidates: (4, 100, 1000),
    simulator: (256, 4096, 40960),
    tabular: (10, 500, 5000),
    neural: (3, 20, 200),
}


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """The least time of several runs, or of one if it is long, and the result."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 0.3:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def measure(workload: Workload) -> list[float]:
    model, steps = workload.model, workload.steps
    episodes = np.arange(workload.experts * steps) // steps
    observations = workload.observe(len(episodes)) if workload.observe else None
    actions = workload.choose(observations, random.choice(3, workload.experts, p=[0.6, 0.3, 0.1])[episodes])
    reading, demos = timed(lambda: experior.Demos(model, actions, episodes=episodes, observations=observations))
    fitting = [timed(partial(experior.fit_prior, model, demos, threads=count, progress=False)) for count in (1, 2)]
    prior = fitting[0][1]
    making, agent = timed(lambda: experior.Agent(prior, 0))

    policy = agent.sample_policy()
    seen = [None] * 401 if observations is None else [row if row.ndim else int(row) for row in observations[:401]]

    def play() -> None:
        for index in range(400):
            step = index % steps
            if step == 0:
                agent.sample_policy(policy)
            action = policy.act(seen[index], step)
            agent.update(action, (index + action) % 3 == 0, seen[index], seen[index + 1], step + 1 == steps, time=step)

    playing, asking = timed(play)[0] / 400, timed(lambda: agent.action_probabilities(seen[0]))[0]
    saving, saved = timed(agent.to_bytes)
    loading = timed(lambda: experior.Agent.from_bytes(saved, model))[0]
    return [reading, fitting[0][0], fitting[1][0], making, playing, asking, saving, loading]


def shown(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{seconds * scale:.2g}'):g} {unit}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help="default: all")
    chosen = parser.parse_args().families
    print("| family, size | demonstrations | fit | on two threads | new agent | step | probabilities | save | load |")
    print("| --- " * 9 + "|")
    for family, sizes in SIZES.items():
        for size in sizes if family.__name__ in chosen or not chosen else ():
            print(f"| {family.__name__}, {size:,} | {' | '.join(map(shown, measure(family(size))))} |", flush=True)


if __name__ == "__main__":
    main()
