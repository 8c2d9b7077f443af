// Times sample, act and update among 10 options of 8 features, for people in three clusters. Prints rows of a table.
#include <math.h>
#include <time.h>

#include "../../examples/c/common.h"

enum { ACTIONS = 10, FEATURES = 8, VALUES = ACTIONS * FEATURES, EXPERTS = 500, CHOICES = 10, ROWS = EXPERTS * CHOICES };
enum { STEPS = 200, REPEATS = 7 };

static double options[ROWS * VALUES], weights[EXPERTS][FEATURES], noise[ROWS];
static uint32_t chosen[ROWS];
static uint64_t experts[ROWS], luck = 1;

static double normal(void) { return sqrt(-2 * log(1 - uniform(&luck))) * cos(6.283185307179586 * uniform(&luck)); }

static double worth(int row, uint32_t action, int person) {
    double sum = 0;
    for (int at = 0; at < FEATURES; at++) sum += options[row * VALUES + action * FEATURES + at] * weights[person][at];
    return sum;
}

static void simulate(void) {
    for (int at = 0; at < ROWS * VALUES; at++) options[at] = normal();
    for (int at = 0; at < EXPERTS * FEATURES; at++) {
        weights[at / FEATURES][at % FEATURES] = 0.5 * options[at % (3 * FEATURES)] + 0.125 * normal();
    }
    for (int row = 0; row < ROWS; row++) {
        double best = -INFINITY;
        for (uint32_t action = 0; action < ACTIONS; action++) {
            double score = worth(row, action, row / CHOICES) - log(-log(uniform(&luck)));
            if (score > best) best = score, chosen[row] = action;
        }
        experts[row] = (uint64_t)(row / CHOICES), noise[row] = normal();
    }
}

static double microseconds(experior_agent *agent, experior_policy *policy) {
    clock_t started = clock();
    for (int count = 0; count < EXPERTS * STEPS; count++) {
        int row = count % ROWS;
        if (count % STEPS == 0) check(experior_agent_reset(agent, &error));
        experior_observation offer = {.size = sizeof offer, .values = options + row * VALUES, .len = VALUES};
        experior_step step = {.size = sizeof step, .observation = &offer};
        check(experior_sample_policy(agent, policy, &error));
        check(experior_policy_act(policy, &offer, &step.action, &error));
        step.reward = worth(row, step.action, count / STEPS) + noise[row];
        check(experior_update(agent, &step, &error));
    }
    return 1e6 * (double)(clock() - started) / CLOCKS_PER_SEC / (EXPERTS * STEPS);
}

int main(void) {
    simulate();
    experior_linear_spec spec = {.size = sizeof spec, .actions = ACTIONS, .features = FEATURES};
    experior_demo_arrays arrays = {
        .size = sizeof arrays,
        .actions = chosen, .actions_len = ROWS,
        .episodes = experts, .episodes_len = ROWS,
        .observations = options, .observations_len = ROWS * VALUES,
    };
    experior_model *model;
    experior_demos *demos;
    check(experior_model_linear(&spec, &model, &error));
    check(experior_demos_from_arrays(model, &arrays, &demos, &error));
    for (int fitted = 1; fitted >= 0; fitted--) {
        experior_prior *prior;
        experior_agent *agent;
        experior_policy *policy;
        check(experior_fit_prior(model, fitted ? demos : NULL, NULL, &prior, &error));
        check(experior_agent_new(prior, 1, NULL, &agent, &error));
        check(experior_policy_new(agent, &policy, &error));
        size_t normals;
        check(experior_prior_component_count(prior, &normals, &error));
        double best = INFINITY;
        for (int repeat = 0; repeat < REPEATS; repeat++) best = fmin(best, microseconds(agent, policy));
        printf("| Experior, %s prior (normals: %zu) | %.2f |\n", fitted ? "fitted" : "reference", normals, best);
        experior_policy_free(policy);
        experior_agent_free(agent);
        experior_prior_free(prior);
    }
    experior_demos_free(demos);
    experior_model_free(model);
    return 0;
}
