"""Gymnasium's slippery FrozenLake, unmodified, on lakes whose holes the agent cannot see.

Each lake has holes in three of eight places, and some layouts are far more common than others. Experts who saw the
holes left logs without rewards. Every layout is a candidate MDP; the logs tell which are common.
"""

import argparse
import itertools
from typing import Any

import gymnasium
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from tqdm import tqdm

import experior

SIDE, ACTIONS, HORIZON, EXPERTS, EPISODES = 4, 4, 100, 200, 12
LAYOUTS = list(itertools.combinations([2, 3, 5, 6, 7, 8, 9, 12], 3))


def make_lake(holes: tuple[int, ...]) -> Any:
    cells = "S" + "".join("H" if cell in holes else "F" for cell in range(1, SIDE * SIDE - 1)) + "G"
    return gymnasium.make("FrozenLake-v1", desc=[cells[row : row + SIDE] for row in range(0, len(cells), SIDE)])


def candidates(lakes: list[Any]) -> experior.Model:
    """A model of the lakes, from Gymnasium's own tables."""
    rows = [
        (index, state, action, following, chance, reward)
        for index, lake in enumerate(lakes)
        for state, outcomes in lake.unwrapped.P.items()
        for action in range(ACTIONS)
        for chance, following, reward, _ in outcomes[action]
    ]
    table = np.array(rows)
    terminals = [np.isin(lake.unwrapped.desc, [b"H", b"G"]) for lake in lakes]
    sizes = len(lakes), SIDE * SIDE, ACTIONS, HORIZON
    return experior.candidates(
        *sizes, transitions=table[:, :4], probabilities=table[:, 4], rewards=table[:, 5], terminals=terminals
    )


def play(lake: Any, policy: experior.Policy, random: np.random.Generator) -> list[experior.Step]:
    state, _ = lake.reset(seed=int(random.integers(2**31)))
    steps: list[experior.Step] = []
    while not steps or not (steps[-1].terminated or steps[-1].truncated):
        action = policy.act(state, time=len(steps))
        following, reward, terminated, truncated, _ = lake.step(action)
        steps.append(experior.Step(action, reward, state, following, terminated, truncated, time=len(steps)))
        state = following
    return steps


def expert_logs(lakes: list[Any], met: NDArray[np.int64], random: np.random.Generator) -> dict[str, list[int]]:
    rows = []
    for expert, index in enumerate(met):
        knows_the_lake = experior.Agent(experior.fit_prior(candidates([lakes[index]])))
        steps = play(lakes[index], knows_the_lake.greedy_policy(), random)
        rows += [(expert, step.observation, step.action) for step in steps]
    return dict(zip(["episode", "state", "action"], map(list, zip(*rows, strict=True)), strict=True))


def successes(prior: experior.Prior, lake: Any, seed: int) -> list[float]:
    agent, random, rewards = experior.Agent(prior, seed), np.random.default_rng(seed), []
    for _ in range(EPISODES):
        steps = play(lake, agent.sample_policy(), random)
        agent.update_batch(steps)
        rewards.append(steps[-1].reward)
    return rewards


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=200, help="new lakes to learn")
    parser.add_argument("--plot", default="frozen_lake.png")
    arguments = parser.parse_args()

    random = np.random.default_rng(0)
    lakes = [make_lake(holes) for holes in LAYOUTS]
    population = random.dirichlet(np.full(len(lakes), 0.05))
    model = candidates(lakes)
    logs = expert_logs(lakes, random.choice(len(lakes), EXPERTS, p=population), random)
    prior = experior.fit_prior(model, experior.Demos.from_frame(model, logs))

    figure = Figure(figsize=(10, 3.6), layout="constrained")
    weights, curves = figure.subplots(1, 2)
    weights.bar(range(len(lakes)), population, color="lightgrey", label="true")
    weights.plot(prior.candidate_weights(), ".", label="fitted")
    weights.set(title="The prior", xlabel="layout", ylabel="probability")
    tasks = random.choice(len(lakes), arguments.tasks, p=population)
    for label, start in {"with experts": prior, "without experts": experior.fit_prior(model)}.items():
        runs = np.array([successes(start, lakes[task], seed) for seed, task in enumerate(tqdm(tasks, disable=None))])
        curves.errorbar(range(1, EPISODES + 1), runs.mean(axis=0), runs.std(axis=0) / len(runs) ** 0.5, label=label)
        print(f"{label}: {runs.mean():.3f} of the first {EPISODES} episodes reach the goal")
    curves.set(title="Learning a new lake", xlabel="episode", ylabel="share that reach the goal")
    weights.legend()
    curves.legend()
    figure.savefig(arguments.plot)
    print(f"wrote {arguments.plot}")


if __name__ == "__main__":
    main()
