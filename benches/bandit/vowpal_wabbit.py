"""Times a bandit's decision and update from Python beside Vowpal Wabbit's: `scripts/bench vowpal-wabbit`."""

import bisect
import itertools
import random
import time
from collections.abc import Callable

import vowpalwabbit

import experior

STEPS = 20_000


def ours(means: list[float]) -> Callable[[], None]:
    model = experior.bandit(len(means))
    favourites = random.choices(range(len(means)), [mean**8 for mean in means], k=500)
    agent = experior.Agent(experior.fit_prior(model, experior.Demos(model, favourites)), 0)

    def step() -> None:
        arm = agent.decide()
        agent.update(arm, random.random() < means[arm])

    return step


def theirs(means: list[float]) -> Callable[[], None]:
    learner = vowpalwabbit.Workspace(f"--cb_explore {len(means)} --epsilon 0.05 --quiet")

    def step() -> None:
        chances = learner.predict("|")
        arm = min(bisect.bisect(list(itertools.accumulate(chances)), random.random()), len(means) - 1)
        learner.learn(f"{arm + 1}:{-int(random.random() < means[arm])}:{chances[arm]} |")

    return step


def microseconds(step: Callable[[], None]) -> float:
    start = time.process_time()
    for _ in range(STEPS):
        step()
    return (time.process_time() - start) / STEPS * 1e6


if __name__ == "__main__":
    random.seed(0)
    print("| arms | Vowpal Wabbit, µs | Experior, µs | ratio |\n| --- | --- | --- | --- |")
    for arms in (10, 100):
        means = [random.random() for _ in range(arms)]
        peer, own = (min(microseconds(make(means)) for _ in range(3)) for make in (theirs, ours))
        print(f"| {arms} | {peer:.1f} | {own:.2f} | {peer / own:.1f} |")
