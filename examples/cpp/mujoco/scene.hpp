// The MuJoCo scene: one push of a block.
#ifndef SCENE_HPP
#define SCENE_HPP

#include <mujoco/mujoco.h>

#include <cmath>
#include <memory>
#include <stdexcept>

struct Block {
    double mass, friction;
};

class Scene {
public:
    explicit Scene(const char *path) {
        char error[512];
        model_.reset(mj_loadXML(path, nullptr, error, sizeof error));
        if (!model_) throw std::runtime_error(error);
        data_.reset(mj_makeData(model_.get()));
    }

    void place(Block block) {
        const int body = mj_name2id(model_.get(), mjOBJ_BODY, "block");
        const int pair = mj_name2id(model_.get(), mjOBJ_PAIR, "sliding");
        const double heavier = block.mass / model_->body_mass[body];
        for (int axis = 0; axis < 3; ++axis) model_->body_inertia[3 * body + axis] *= heavier;
        model_->body_mass[body] = block.mass;
        model_->pair_friction[5 * pair] = model_->pair_friction[5 * pair + 1] = block.friction;
        mj_setConst(model_.get(), data_.get());
    }

    // Pushes with `force` newtons for a tenth of a second, and brakes. Returns how far the block slid, up to `limit`.
    double push(double force, double limit) {
        constexpr int rail = 0, along = 1, pushing_steps = 50, most_steps = 3000;
        constexpr double braking = 50, at_rest = 0.005;
        mj_resetData(model_.get(), data_.get());
        for (int step = 0; step < most_steps && data_->qpos[along] < limit; ++step) {
            if (step > pushing_steps && std::abs(data_->qvel[along]) < at_rest) break;
            data_->ctrl[0] = step < pushing_steps ? force : -braking * data_->qvel[rail];
            mj_step(model_.get(), data_.get());
        }
        return std::fmin(std::fmax(data_->qpos[along], 0), limit);
    }

private:
    std::unique_ptr<mjModel, void (*)(mjModel *)> model_{nullptr, mj_deleteModel};
    std::unique_ptr<mjData, void (*)(mjData *)> data_{nullptr, mj_deleteData};
};

#endif
