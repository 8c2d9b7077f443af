// Times Experior's bandit loop from C++ beside plain Thompson sampling as one would write it by hand.
// Both play the same tasks; Experior's prior is fitted to 500 experts. Run it with `scripts/bench baseline`.
#include <algorithm>
#include <cstdio>
#include <ctime>
#include <random>
#include <vector>

#include "../../examples/c/common.h"

namespace {

using Gamma = std::gamma_distribution<double>;
using Means = std::vector<double>;
constexpr int pulls = 1500;

struct Population {
    std::vector<Gamma> above, below;

    Population(size_t arms, std::mt19937_64 &random) {
        std::uniform_real_distribution<double> shape(0.0, 4.0);
        for (size_t arm = 0; arm < arms; arm++) {
            above.emplace_back(shape(random));
            below.emplace_back(shape(random));
        }
    }

    Means task(std::mt19937_64 &random) {
        Means means;
        for (size_t arm = 0; arm < above.size(); arm++) {
            double x = above[arm](random), y = below[arm](random);
            means.push_back(x / (x + y));
        }
        return means;
    }
};

void play_plain(const Means &means, std::mt19937_64 &random, uint64_t &luck) {
    std::vector<Gamma> successes(means.size(), Gamma(1.0)), failures(means.size(), Gamma(1.0));
    for (int pull = 0; pull < pulls; pull++) {
        size_t best = 0;
        double highest = -1.0;
        for (size_t arm = 0; arm < means.size(); arm++) {
            double x = successes[arm](random), y = failures[arm](random), draw = x / (x + y);
            if (draw > highest) highest = draw, best = arm;
        }
        Gamma &counted = uniform(&luck) < means[best] ? successes[best] : failures[best];
        counted.param(Gamma::param_type(counted.alpha() + 1.0));
    }
}

void play_experior(const Means &means, experior_agent *agent, experior_policy *policy, uint64_t &luck) {
    check(experior_agent_reset(agent, &error));
    experior_step step{};
    step.size = sizeof step;
    for (int pull = 0; pull < pulls; pull++) {
        check(experior_sample_policy(agent, policy, &error));
        check(experior_policy_act(policy, nullptr, &step.action, &error));
        step.reward = uniform(&luck) < means[step.action];
        check(experior_update(agent, &step, &error));
    }
}

experior_prior *fit(Population &population, std::mt19937_64 &random) {
    std::vector<uint32_t> choices;
    for (int expert = 0; expert < 500; expert++) {
        Means means = population.task(random);
        choices.push_back(uint32_t(std::max_element(means.begin(), means.end()) - means.begin()));
    }
    experior_bandit_spec spec{};
    spec.size = sizeof spec;
    spec.arms = uint32_t(population.above.size());
    experior_demo_arrays arrays{};
    arrays.size = sizeof arrays;
    arrays.actions = choices.data();
    arrays.actions_len = choices.size();
    experior_model *model;
    experior_demos *demos;
    experior_prior *prior;
    check(experior_model_bandit(&spec, &model, &error));
    check(experior_demos_from_arrays(model, &arrays, &demos, &error));
    check(experior_fit_prior(model, demos, nullptr, &prior, &error));
    experior_demos_free(demos);
    experior_model_free(model);
    return prior;
}

}  // namespace

int main() {
    std::mt19937_64 random(1);
    uint64_t luck = 1;
    std::printf("| arms | plain TS, µs | Experior, µs | ratio |\n| --- | --- | --- | --- |\n");
    for (size_t arms : {2, 10, 100, 1000, 10000}) {
        const size_t populations = std::max<size_t>(1, 2000 / arms), tasks = arms > 1000 ? 1 : 4;
        std::clock_t plain = 0, ours = 0;
        for (size_t index = 0; index < populations; index++) {
            Population population(arms, random);
            experior_prior *prior = fit(population, random);
            experior_agent *agent;
            experior_policy *policy;
            check(experior_agent_new(prior, index, nullptr, &agent, &error));
            check(experior_policy_new(agent, &policy, &error));
            for (size_t task = 0; task < tasks; task++) {
                Means means = population.task(random);
                std::clock_t start = std::clock();
                play_plain(means, random, luck);
                std::clock_t middle = std::clock();
                play_experior(means, agent, policy, luck);
                plain += middle - start;
                ours += std::clock() - middle;
            }
            experior_policy_free(policy);
            experior_agent_free(agent);
            experior_prior_free(prior);
        }
        const double per_step = 1e6 / CLOCKS_PER_SEC / double(populations * tasks * pulls);
        std::printf("| %zu | %.3f | %.3f | %.1f |\n", arms, plain * per_step, ours * per_step, double(plain) / ours);
    }
}
