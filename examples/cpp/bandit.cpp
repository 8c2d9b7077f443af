// The whole loop in C++: fit a prior to experts' favourite arms, then learn one task with it and without it.
//
//     scripts/example bandit.cpp
#include <cstdio>
#include <random>

#include "experior.hpp"

// Each arm's chance of paying in this task, which the agent is not told.
constexpr double chances[] = {0.3, 0.2, 0.6, 0.4, 0.7, 0.3, 0.5, 0.2};
constexpr double best = 0.7;
constexpr int pulls = 200, runs = 100;

static double mean_regret(const experior::Prior &prior) {
    experior::Agent agent = experior::Agent::create(prior, /*seed=*/1).value();
    experior::Policy policy = experior::Policy::create(agent).value();
    std::mt19937 random;
    double regret = 0;
    for (int run = 0; run < runs; ++run) {
        agent.reset().value();
        for (int pull = 0; pull < pulls; ++pull) {
            agent.sample_policy(policy).value();
            const uint32_t arm = policy.act().value();
            agent.update({arm, std::bernoulli_distribution(chances[arm])(random) ? 1.0 : 0.0}).value();
            regret += best - chances[arm];
        }
    }
    return regret / runs;
}

int main() try {
    experior::BanditSpec spec;
    spec.arms = std::size(chances);
    const experior::Model model = experior::Model::bandit(spec).value();

    // The arm that each expert pulled, in a task of their own.
    const uint32_t favourites[] = {4, 2, 4, 4, 2, 4, 2, 2, 4, 4, 6, 4, 2, 4, 4, 2, 4, 2, 4, 4};
    experior::DemoArrays arrays;
    arrays.actions = favourites;
    arrays.actions_len = std::size(favourites);
    const experior::Demos demos = experior::Demos::from_arrays(model, arrays).value();

    std::printf("mean regret over %d pulls\n", pulls);
    std::printf("with the experts  %5.1f\n", mean_regret(experior::Prior::fit(model, demos).value()));
    std::printf("without them      %5.1f\n", mean_regret(experior::Prior::reference(model).value()));
} catch (const experior::Error &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
