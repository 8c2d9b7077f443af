// Results, ownership, views and saved state, on a bandit.
#include <array>
#include <filesystem>
#include <fstream>
#include <random>
#include <stdexcept>

#include "check.hpp"

using namespace experior;

template <class... Handles>
constexpr bool move_only =
    ((std::is_nothrow_move_constructible_v<Handles> && std::is_nothrow_move_assignable_v<Handles> &&
      !std::is_copy_constructible_v<Handles> && sizeof(Handles) == sizeof(void *)) &&
     ...);
static_assert(move_only<Model, Demos, Prior, Agent, Policy>);
static_assert(!std::is_constructible_v<Span<double>, const std::vector<double> &>, "a constant array is no output");
static_assert(!std::is_constructible_v<Span<const double>, std::vector<float> &>, "elements are never converted");

static Result<Model> bandit(uint32_t arms) {
    BanditSpec spec;
    spec.arms = arms;
    return Model::bandit(spec);
}

// The model and the prior are gone by the time it returns.
static Agent fresh_agent() { return Agent::create(Prior::reference(bandit(2).value()).value(), 1).value(); }

static std::vector<uint32_t> play(Agent &agent) {
    Policy policy = Policy::create(agent).value();
    std::vector<uint32_t> arms;
    for (int pull = 0; pull < 50; ++pull) {
        agent.sample_policy(policy).value();
        arms.push_back(policy.act().value());
        agent.update({arms.back(), pull % 3 == 0 ? 1.0 : 0.0}).value();
    }
    return arms;
}

static void a_failure_has_a_status_and_a_message() {
    CHECK(failed(bandit(0), EXPERIOR_INVALID_ARGUMENT, "arms"));
    CHECK(bandit(2).status() == EXPERIOR_OK && *bandit(2).message() == '\0');
    Agent agent = fresh_agent();
    double two[2], three[3];
    CHECK(failed(agent.update({0, NAN}), EXPERIOR_INVALID_ARGUMENT, "reward"));
    CHECK(failed(agent.context_moments(two, three), EXPERIOR_INVALID_ARGUMENT, "differ in length"));
#ifdef __cpp_exceptions
    try {
        bandit(0).value();
        CHECK(false);
    } catch (const Error &error) {
        CHECK(error.status() == EXPERIOR_INVALID_ARGUMENT && std::strstr(error.what(), "arms"));
    }
#endif
}

static void an_empty_handle_fails_its_calls() {
    Agent first = fresh_agent(), second = std::move(first);
    CHECK(!first && second);
    CHECK(failed(first.reset(), EXPERIOR_INVALID_ARGUMENT, "NULL"));
    CHECK(failed(first.save(), EXPERIOR_INVALID_ARGUMENT, "NULL"));
    CHECK(failed(Prior::fit(bandit(2).value(), Demos()), EXPERIOR_INVALID_ARGUMENT, "NULL"));
    first = Agent(second.release());
    CHECK(first.reset() && !second && first.prior().value().model().value().shape().value().actions == 2);
}

static void steps_and_masks_reach_the_agent() {
    Agent agent = fresh_agent();
    std::array<double, 2> chances{}, means{}, deviations{};
    agent.update({0, 1.0}).value();
    CHECK(agent.action_probabilities(Observation(), chances).value() == 1 && near(chances[0], 2.0 / 3, 1e-3));

    const std::vector<Step> steps{{1, 1.0}, {1, 1.0}, {1, 1.0}};
    agent.update_batch(steps).value();
    agent.context_moments(means, deviations).value();
    CHECK(near(means[1], 0.8, 0.02));

    Policy policy = Policy::create(agent).value();
    const uint8_t only_first[] = {1, 0};
    agent.greedy_policy(policy).value();
    CHECK(policy.act().value() == 1 && policy.act(Observation({}, 0, only_first)).value() == 0);

    agent.forget(1.0).value();
    CHECK(agent.action_probabilities(Observation(), chances) && near(chances[0], 0.5, 1e-3));
}

static void saved_and_cloned_agents_go_on_identically(const std::filesystem::path &file) {
    Agent agent = fresh_agent();
    play(agent);
    const std::vector<uint8_t> bytes = agent.save().value();
    std::vector<uint8_t> buffer(bytes.size());
    CHECK(agent.save({}).value() == bytes.size() && agent.save(buffer) && buffer == bytes);
    agent.save_file(file).value();

    Agent copies[] = {agent.clone().value(), Agent::load(bytes).value(), Agent::load_file(file.string()).value()};
    Agent reseeded = agent.clone().value();
    const std::vector<uint32_t> arms = play(agent);
    for (Agent &copy : copies) CHECK(play(copy) == arms);
    CHECK(reseeded.reseed(2) && play(reseeded) != arms);
    CHECK(failed(Agent::load(bytes, bandit(3).value()), EXPERIOR_MODEL_MISMATCH, ""));
}

static void a_fit_reports_its_progress_and_can_be_saved(const std::filesystem::path &file) {
    const Model model = bandit(2).value();
    std::ofstream(file) << "action\n1\n1\n1\n0\n";
    const Demos demos = Demos::read_csv(model, file).value();
    double done = 0;
    const Prior prior = Prior::fit(model, demos, {}, [&](double fraction) { done = fraction; }).value();
    CHECK(done == 1 && demos.count().value() == 4 && prior.report().value().demonstrations == 4);
    CHECK(model.memory().value() > 0 && demos.memory().value() > 0 && prior.memory().value() > 0);

    prior.save_file(file).value();
    CHECK(Prior::load_file(file).value().score(demos).value() == prior.score(demos).value());
    CHECK(Prior::load(prior.save().value()).value().save({}).value() == std::filesystem::file_size(file));

    CHECK(failed(Prior::fit(model, demos, {}, [](double) { return false; }), EXPERIOR_CANCELLED, "cancelled"));
#ifdef __cpp_exceptions
    const auto interrupt = [](double) { throw std::runtime_error("interrupted"); };
    CHECK(failed(Prior::fit(model, demos, {}, interrupt), EXPERIOR_CANCELLED, "interrupted"));
#endif
}

int main() {
    const auto file = std::filesystem::temp_directory_path() / ("experior-" + std::to_string(std::random_device()()));
    CHECK(std::strchr(version(), '.'));
    a_failure_has_a_status_and_a_message();
    an_empty_handle_fails_its_calls();
    steps_and_masks_reach_the_agent();
    saved_and_cloned_agents_go_on_identically(file);
    a_fit_reports_its_progress_and_can_be_saved(file);
    std::filesystem::remove(file);
}
