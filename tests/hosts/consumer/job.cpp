#include <cstdio>
#include <experior.hpp>

int main(int, char **argv) {
    experior::BanditSpec spec;
    spec.arms = 8;
    const auto model = experior::Model::bandit(spec).value();
    const auto demos = experior::Demos::read_csv(model, argv[1]).value();
    auto agent = experior::Agent::create(experior::Prior::fit(model, demos).value(), 7).value();
    auto policy = experior::Policy::create(agent).value();
    for (uint32_t pull = 0; pull < 200; pull++) {
        agent.sample_policy(policy).value();
        const uint32_t arm = policy.act().value();
        agent.update({arm, pull % 8 < arm ? 1.0 : 0.0}).value();
        std::printf("%u", arm);
    }
}
