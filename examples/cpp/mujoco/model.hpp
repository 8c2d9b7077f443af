// The pushing task as an Experior model. This is all that a simulator's owner has to write.
//
// The context is a block's (ln mass, ln friction), the observation is the target's distance, and the action is
// ln force. After its own pushes, the robot also observes where the block stopped.
#ifndef MODEL_HPP
#define MODEL_HPP

#include "experior.hpp"
#include "pushes.hpp"

constexpr double table_length = 2;

inline double log_normal(double miss, double deviation) {
    return -0.5 * std::pow(miss / deviation, 2) - std::log(2.50662827463 * deviation);
}

// `pushes` must outlive the model.
inline experior::Model pushing_model(const Pushes &pushes) {
    using experior::Context, experior::per_context;
    experior::Simulator simulator;

    // The reference prior is uniform over the grid. Contexts arrive as standard normal numbers.
    simulator.draw_reference = [&pushes](uint64_t, experior::Batch<double> blocks) {
        const auto uniform = [](const Axis &axis, double normal) {
            return axis.low + (axis.high - axis.low) * 0.5 * std::erfc(-normal / std::sqrt(2));
        };
        for (size_t index = 0; index < blocks.size(); ++index) {
            blocks[index][0] = uniform(pushes.mass, blocks[index][0]);
            blocks[index][1] = uniform(pushes.friction, blocks[index][1]);
        }
    };
    simulator.score_reference = per_context([&pushes](Context block) {
        return pushes.mass.holds(block[0]) && pushes.friction.holds(block[1]) ? 0.0 : -INFINITY;
    });

    // The deviation covers the camera, the motor and the grid's own error.
    simulator.score_step = per_context([&pushes](Context block, const experior_step &step) {
        const double slid = pushes.response(block[0], block[1]).distance(step.continuous_action[0]);
        const double expected = std::min(slid, table_length);
        return log_normal(step.next_observation->values[0] - expected, std::hypot(0.01, 0.04 * expected));
    });

    // An expert uses the planner's force, with an error of precision beta.
    simulator.score_demonstration =
        per_context([&pushes](Context block, experior::Span<const experior_step> steps, double beta) {
            const Pushes::Response response = pushes.response(block[0], block[1]);
            double squares = 0;
            for (const experior_step &step : steps) {
                squares += std::pow(step.continuous_action[0] - response.log_force_for(step.observation->values[0]), 2);
            }
            return 0.5 * (steps.size() * std::log(beta) - beta * squares);
        });

    experior::SimulatorSpec spec;
    spec.context_len = 2;
    spec.observation_len = 1;
    spec.continuous_action_len = 1;
    spec.thread_safe = 1;
    return experior::Model::simulator(spec, std::move(simulator)).value();
}

#endif
