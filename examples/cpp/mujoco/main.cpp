// A robot slides blocks to targets on a table, in MuJoCo. It cannot see a block's mass or friction. Experts who could
// have left logs of the forces that they used, with no outcomes, and most blocks are of a few kinds.
//
//     scripts/example mujoco [--brief] [--seed N] [--plot FILE.svg]
#include <cinttypes>
#include <cstdio>
#include <functional>
#include <random>

#include "model.hpp"
#include "report.hpp"

namespace {

constexpr int pushes_per_block = 10, pushes_per_expert = 4;
// A push succeeds within this many metres of its target.
constexpr double tolerance = 0.05;

// What the robot does not know: the blocks, and the noise. All but the camera's are relative.
constexpr Block carton{0.2, 0.45}, tin{0.45, 0.25}, book{0.8, 0.35}, brick{2.5, 0.8};
constexpr double kind_spread = 0.05, expert_noise = 0.02, motor_noise = 0.01, camera_noise = 0.005;

class Random {
public:
    explicit Random(uint64_t seed) : engine_(seed) {}
    double uniform() { return (engine_() >> 11) * 0x1p-53; }
    double normal() {
        const double radius = std::sqrt(-2 * std::log(1 - uniform()));
        return radius * std::cos(6.28318530718 * uniform());
    }
    double target() { return 0.4 + 0.6 * uniform(); }
    Block like(Block kind) {
        return {kind.mass * std::exp(kind_spread * normal()), kind.friction * std::exp(kind_spread * normal())};
    }
    Block usual_block() {
        const double quantile = uniform();
        return like(quantile < 0.5 ? carton : quantile < 0.8 ? tin : book);
    }

private:
    std::mt19937_64 engine_;
};

double best_log_force(const Pushes &pushes, Block block, double target) {
    return pushes.response(std::log(block.mass), std::log(block.friction)).log_force_for(target);
}

struct Logs {
    std::vector<uint64_t> experts;
    std::vector<double> targets, log_forces;

    Logs(const Pushes &pushes, int count, Random &random) {
        for (int expert = 0; expert < count; ++expert) {
            const Block block = random.usual_block();
            for (int push = 0; push < pushes_per_expert; ++push) {
                experts.push_back(expert);
                targets.push_back(random.target());
                log_forces.push_back(best_log_force(pushes, block, targets.back()) + expert_noise * random.normal());
            }
        }
    }

    experior::Demos demos(const experior::Model &model) const {
        experior::DemoArrays arrays;
        arrays.episodes = experts.data();
        arrays.observations = targets.data();
        arrays.continuous_actions = log_forces.data();
        arrays.episodes_len = arrays.observations_len = arrays.continuous_actions_len = experts.size();
        return experior::Demos::from_arrays(model, arrays).value();
    }

    // Behaviour cloning: the median force that experts used for targets near this one.
    double cloned(double target) const {
        std::vector<double> near;
        for (double reach = 0.03; near.size() < 15; reach *= 2) {
            near.clear();
            for (size_t row = 0; row < targets.size(); ++row) {
                if (std::abs(targets[row] - target) < reach) near.push_back(log_forces[row]);
            }
        }
        std::sort(near.begin(), near.end());
        return near[near.size() / 2];
    }
};

// A way to choose forces. It is shown the block only so that one of them can be the expert.
struct Method {
    const char *name;
    std::function<double(Block, double target)> log_force;
    experior::Agent *learner = nullptr;
};

// Posterior sampling: draw a block, and push as would be best for it.
Method sampling(const char *name, const Pushes &pushes, experior::Agent &agent, experior::Policy &policy) {
    const auto log_force = [&](Block, double target) {
        double drawn[2];
        agent.sample_policy(policy).value();
        policy.context(drawn).value();
        return pushes.response(drawn[0], drawn[1]).log_force_for(target);
    };
    return {name, log_force, &agent};
}

struct Trial {
    std::array<double, pushes_per_block> misses;
    // The log-probability that the learner gave to its first two outcomes.
    double early_evidence = 0;
};

// `luck` is a copy, so that every method meets the same targets and noise.
Trial try_block(Scene &scene, Block block, const Method &method, Random luck) {
    Trial trial;
    scene.place(block);
    if (method.learner) method.learner->reset().value();
    for (int push = 0; push < pushes_per_block; ++push) {
        const double target[] = {luck.target()}, action[] = {method.log_force(block, *target)};
        const double slid = scene.push(std::exp(*action + motor_noise * luck.normal()), table_length);
        const double seen[] = {slid + camera_noise * luck.normal()};
        trial.misses[push] = std::abs(slid - *target);
        if (method.learner) {
            const experior::Observation before(target), after(seen);
            method.learner->update({&before, action, -std::abs(*seen - *target), &after}).value();
            if (push == 1) trial.early_evidence = method.learner->report().value().log_evidence;
        }
    }
    return trial;
}

// Prints a row for each method, and returns their mean misses. Regret is the summed miss, less the last method's.
std::vector<Curve> compare(Scene &scene, const std::vector<Block> &blocks, const std::vector<Method> &methods,
                           uint64_t seed) {
    std::vector<std::vector<Trial>> trials(methods.size());
    for (size_t method = 0; method < methods.size(); ++method) {
        for (size_t block = 0; block < blocks.size(); ++block) {
            trials[method].push_back(try_block(scene, blocks[block], methods[method], Random(seed + block)));
        }
    }
    std::printf("%-24s %15s %18s %6s %14s\n", "", "regret, m", "pushes to success", "never", "log-evidence");
    std::vector<Curve> curves;
    for (size_t method = 0; method < methods.size(); ++method) {
        Mean regret, to_success, evidence;
        int never = 0;
        curves.push_back({methods[method].name, std::vector<Mean>(pushes_per_block)});
        for (size_t block = 0; block < blocks.size(); ++block) {
            const auto &[misses, early_evidence] = trials[method][block];
            double excess = 0;
            for (int push = 0; push < pushes_per_block; ++push) {
                excess += misses[push] - trials.back()[block].misses[push];
                curves.back().points[push].add(misses[push]);
            }
            const auto succeeds = [](double miss) { return miss < tolerance; };
            const auto success = std::find_if(misses.begin(), misses.end(), succeeds);
            never += success == misses.end();
            to_success.add(success - misses.begin() + 1);
            regret.add(excess);
            evidence.add(early_evidence);
        }
        std::printf("%-24s %8.2f ± %.2f %11.2f ± %.2f %6d", methods[method].name, regret.value(), regret.error(),
                    to_success.value(), to_success.error(), never);
        if (methods[method].learner) std::printf(" %8.1f ± %.1f", evidence.value(), evidence.error());
        std::printf("\n");
    }
    return curves;
}

struct Options {
    int experts = 200, blocks = 100;
    uint64_t seed = 1;
    std::string plot = OUTPUT_FOLDER "/mujoco.svg";

    Options(int count, char **arguments) {
        for (int index = 1; index < count; ++index) {
            const std::string name = arguments[index];
            if (name == "--brief") {
                experts = 50, blocks = 10;
            } else if (name == "--plot" && index + 1 < count) {
                plot = arguments[++index];
            } else if (name != "--seed" || index + 1 == count ||
                       std::sscanf(arguments[++index], "%" SCNu64, &seed) != 1) {
                throw std::runtime_error("the options are --brief, --seed N and --plot FILE.svg");
            }
        }
    }
};

}  // namespace

int main(int count, char **arguments) try {
    const Options options(count, arguments);
    Scene scene(SCENE_FILE);
    const Pushes pushes(scene);
    Random random(options.seed);
    const Logs logs(pushes, options.experts, random);

    const experior::Model model = pushing_model(pushes);
    const experior::Prior prior = experior::Prior::fit(model, logs.demos(model)).value();
    experior::Agent taught = experior::Agent::create(prior, options.seed).value();
    experior::Agent untaught = experior::Agent::create(experior::Prior::reference(model).value(), options.seed).value();
    experior::Policy policy = experior::Policy::create(taught).value();
    std::printf("MuJoCo %s. %d experts, whose forces are estimated to err by %.1f%%.\n", mj_versionString(),
                options.experts, 100 / std::sqrt(prior.report().value().beta));

    const std::vector<Method> methods{
        sampling("with demonstrations", pushes, taught, policy),
        sampling("without demonstrations", pushes, untaught, policy),
        {"behaviour cloning", [&](Block, double target) { return logs.cloned(target); }},
        {"knowing the block", [&](Block block, double target) { return best_log_force(pushes, block, target); }},
    };
    std::vector<Block> usual(options.blocks), unusual(options.blocks);
    for (Block &block : usual) block = random.usual_block();
    for (Block &block : unusual) block = random.like(brick);

    std::printf("\n%d blocks like the experts', %d pushes each\n", options.blocks, pushes_per_block);
    plot(options.plot, "Mean distance from the target, in metres", compare(scene, usual, methods, options.seed << 20));
    std::printf("\n%d bricks, unlike any block that the experts saw\n", options.blocks);
    compare(scene, unusual, methods, options.seed << 20);
    std::printf("\nA success is within %.0f cm; never succeeding counts as %d pushes. The log-evidence is that of the "
                "first two pushes.\nWrote %s\n", 100 * tolerance, pushes_per_block + 1, options.plot.c_str());
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
