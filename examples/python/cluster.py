"""Spreads a population of agents over Dask workers, and brings them back trained. Agents and priors pickle."""

import numpy as np
from distributed import Client
from numpy.typing import NDArray

import experior

TYPICAL = np.array([1.0, 6.0, 3.0, 1.0, 0.5])


def serve(agent: experior.Agent, chances: NDArray[np.float64], seed: int) -> experior.Agent:
    """Runs on a worker: one customer, who likes each offer with the given chance."""
    random = np.random.default_rng(seed)
    for _ in range(500):
        offer = agent.decide()
        agent.update(offer, random.random() < chances[offer])
    return agent


def main() -> None:
    random = np.random.default_rng(0)
    model = experior.bandit(len(TYPICAL))
    favourites = random.beta(TYPICAL, 3, (300, len(TYPICAL))).argmax(axis=1)
    prior = experior.fit_prior(model, experior.Demos(model, favourites))

    customers = random.beta(TYPICAL, 3, (32, len(TYPICAL)))
    agents = [experior.Agent(prior, seed) for seed in range(len(customers))]
    # For a cluster, give Client its scheduler's address.
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        agents = client.gather(client.map(serve, agents, list(customers), range(len(customers))))

    found = [agent.greedy_policy().act() for agent in agents] == customers.argmax(axis=1)
    print(f"{found.sum()} of {len(agents)} agents found their customer's best offer")


if __name__ == "__main__":
    main()
