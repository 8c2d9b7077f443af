// Times Experior's bandit loop through the C and C++ headers, beside plain Thompson sampling written by hand.
// All play the same tasks; Experior's prior is fitted to 500 experts. Run it with `scripts/bench baseline`.
#include <algorithm>
#include <cstdio>
#include <ctime>
#include <random>
#include <vector>

#include "../../examples/c/common.h"
#include "experior.hpp"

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

void play_through_c(const Means &means, experior_agent *agent, experior_policy *policy, uint64_t &luck) {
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

void play_through_cpp(const Means &means, experior::Agent &agent, experior::Policy &policy, uint64_t &luck) {
    agent.reset().value();
    for (int pull = 0; pull < pulls; pull++) {
        agent.sample_policy(policy).value();
        const uint32_t arm = policy.act().value();
        agent.update({arm, double(uniform(&luck) < means[arm])}).value();
    }
}

experior::Prior fit(Population &population, std::mt19937_64 &random) {
    std::vector<uint32_t> choices;
    for (int expert = 0; expert < 500; expert++) {
        Means means = population.task(random);
        choices.push_back(uint32_t(std::max_element(means.begin(), means.end()) - means.begin()));
    }
    experior::BanditSpec spec;
    spec.arms = uint32_t(population.above.size());
    experior::DemoArrays arrays;
    arrays.actions = choices.data();
    arrays.actions_len = choices.size();
    const auto model = experior::Model::bandit(spec).value();
    return experior::Prior::fit(model, experior::Demos::from_arrays(model, arrays).value()).value();
}

template <typename Work>
double ticks(Work work) {
    const std::clock_t start = std::clock();
    work();
    return double(std::clock() - start);
}

}  // namespace

int main() {
    std::mt19937_64 random(1);
    uint64_t luck = 1;
    std::printf("| arms | plain TS, µs | from C, µs | from C++, µs | plain TS ÷ C |\n| --- | --- | --- | --- | --- |\n");
    for (size_t arms : {2, 10, 100, 1000, 10000}) {
        const size_t populations = std::max<size_t>(1, 2000 / arms), tasks = arms > 1000 ? 1 : 4;
        double plain = 0, c = 0, cpp = 0;
        for (size_t index = 0; index < populations; index++) {
            Population population(arms, random);
            auto agent = experior::Agent::create(fit(population, random), index).value();
            auto policy = experior::Policy::create(agent).value();
            for (size_t task = 0; task < tasks; task++) {
                Means means = population.task(random);
                plain += ticks([&] { play_plain(means, random, luck); });
                c += ticks([&] { play_through_c(means, agent.get(), policy.get(), luck); });
                cpp += ticks([&] { play_through_cpp(means, agent, policy, luck); });
            }
        }
        const double unit = 1e6 / CLOCKS_PER_SEC / double(populations * tasks * pulls);
        std::printf("| %zu | %.3f | %.3f | %.3f | %.1f |\n", arms, plain * unit, c * unit, cpp * unit, plain / c);
    }
}
