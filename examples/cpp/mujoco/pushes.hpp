// The robot's model: pushes simulated once on a grid of blocks and forces, and interpolated.
//
// An update asks about thousands of blocks and a push takes MuJoCo a millisecond, so the callbacks look here.
#ifndef PUSHES_HPP
#define PUSHES_HPP

#include <algorithm>
#include <array>
#include <vector>

#include "scene.hpp"

// Evenly spaced logarithms.
struct Axis {
    double low, high;
    int points;

    static Axis between(double least, double most, int points) { return {std::log(least), std::log(most), points}; }
    bool holds(double value) const { return low <= value && value <= high; }
    double at(double index) const { return low + (high - low) * index / (points - 1); }

    // The grid point below a value, and how far the value is toward the next.
    std::pair<int, double> locate(double value) const {
        const double index = std::clamp((value - low) / (high - low), 0.0, 1.0) * (points - 1);
        const int below = std::min(static_cast<int>(index), points - 2);
        return {below, index - below};
    }
};

class Pushes {
public:
    static constexpr int force_points = 36;
    // All that the robot knows of a block beforehand: kilograms, and the coefficient of friction.
    const Axis mass = Axis::between(0.1, 5, 12), friction = Axis::between(0.1, 1, 8);
    const Axis force = Axis::between(0.5, 500, force_points);

    // How far one block slides, by the logarithm of the force.
    struct Response {
        const Axis &force;
        std::array<double, force_points> levels;

        double distance(double log_force) const {
            const auto [below, share] = force.locate(log_force);
            return std::exp(levels[below] + share * (levels[below + 1] - levels[below])) - offset;
        }

        // The planner.
        double log_force_for(double distance) const {
            const double level = std::log(distance + offset);
            const auto above = std::lower_bound(levels.begin() + 1, levels.end() - 1, level);
            return force.at(above - levels.begin() - (*above - level) / (*above - above[-1]));
        }
    };

    explicit Pushes(Scene &scene) : levels_(mass.points * friction.points) {
        for (size_t cell = 0; cell < levels_.size(); ++cell) {
            scene.place({std::exp(mass.at(cell / friction.points)), std::exp(friction.at(cell % friction.points))});
            auto &levels = levels_[cell];
            for (int point = 0; point < force_points; ++point) {
                // Far past the table's end, it is enough that the distance grows as the square of the force.
                const bool far = point > 0 && levels[point - 1] > std::log(3.0);
                levels[point] = far ? levels[point - 1] + 2 * (force.at(1) - force.at(0))
                                    : std::log(scene.push(std::exp(force.at(point)), INFINITY) + offset);
            }
        }
    }

    Response response(double log_mass, double log_friction) const {
        const auto [row, down] = mass.locate(log_mass);
        const auto [column, across] = friction.locate(log_friction);
        const auto *upper = &levels_[row * friction.points + column], *lower = upper + friction.points;
        Response response{force, {}};
        for (int point = 0; point < force_points; ++point) {
            response.levels[point] = (1 - down) * ((1 - across) * upper[0][point] + across * upper[1][point]) +
                                     down * ((1 - across) * lower[0][point] + across * lower[1][point]);
        }
        return response;
    }

private:
    // The grid holds ln(distance + offset), which is nearly straight along all three axes.
    static constexpr double offset = 0.05;
    std::vector<std::array<double, force_points>> levels_;
};

#endif
