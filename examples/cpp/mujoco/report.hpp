// Means with their standard errors, and a line plot as SVG.
#ifndef REPORT_HPP
#define REPORT_HPP

#include <algorithm>
#include <cmath>
#include <fstream>
#include <stdexcept>
#include <string>
#include <vector>

class Mean {
public:
    void add(double sample) { ++count_, sum_ += sample, squares_ += sample * sample; }
    double value() const { return sum_ / count_; }
    double error() const { return std::sqrt(std::max(squares_ / count_ - value() * value(), 0.0) / (count_ - 1)); }

private:
    double count_ = 0, sum_ = 0, squares_ = 0;
};

struct Curve {
    std::string label;
    std::vector<Mean> points;
};

// Draws up to four curves over the pushes 1, 2, ..., with bars of one standard error.
inline void plot(const std::string &path, const char *title, const std::vector<Curve> &curves) {
    constexpr int left = 50, right = 620, top = 50, bottom = 310;
    constexpr double tick = 0.2;
    const char *const colours[] = {"#0072b2", "#d55e00", "#009e73", "#000000"};
    double highest = tick;
    for (const Curve &curve : curves) {
        for (const Mean &point : curve.points) highest = std::max(highest, point.value() + point.error());
    }
    const size_t pushes = curves[0].points.size();
    const auto x = [&](size_t push) { return left + 15 + (right - left - 30) * push / (pushes - 1); };
    const auto y = [&](double value) { return std::lround(bottom - (bottom - top) * value / highest); };

    std::ofstream svg(path);
    const auto text = [&](long across, long down, const char *anchor, const char *colour, const auto &words) {
        svg << "<text x='" << across << "' y='" << down << "' text-anchor='" << anchor << "' fill='" << colour << "'>"
            << words << "</text>\n";
    };
    svg << "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 640 360' font-family='sans-serif' font-size='14'>\n"
        << "<rect width='640' height='360' fill='white'/>\n";
    text(320, 26, "middle", "black", title);
    text((left + right) / 2, bottom + 42, "middle", "black", "push");
    for (size_t push = 0; push < pushes; ++push) text(x(push), bottom + 20, "middle", "black", push + 1);
    for (double level = 0; level <= highest; level += tick) {
        svg << "<path stroke='#ddd' d='M" << left << ' ' << y(level) << 'H' << right << "'/>\n";
        text(left - 8, y(level) + 5, "end", "black", level);
    }
    for (size_t index = 0; index < curves.size(); ++index) {
        svg << "<path fill='none' stroke-width='2' stroke='" << colours[index] << "' d='";
        for (size_t push = 0; push < pushes; ++push) {
            const Mean &point = curves[index].points[push];
            svg << (push == 0 ? 'M' : 'L') << x(push) << ' ' << y(point.value());
            for (const int errors : {1, -1, 0}) svg << 'V' << y(point.value() + errors * point.error());
        }
        svg << "'/>\n";
        text(right, top + 14 + 18 * index, "end", colours[index], curves[index].label);
    }
    if (!(svg << "</svg>\n" << std::flush)) throw std::runtime_error("could not write " + path);
}

#endif
