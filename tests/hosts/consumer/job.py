import sys

import experior

model = experior.bandit(8)
agent = experior.Agent(experior.fit_prior(model, experior.Demos.read_csv(model, sys.argv[1])), seed=7)
for pull in range(200):
    arm = agent.decide()
    agent.update(arm, pull % 8 < arm)
    print(arm, end="")
