// What the C tests share. Each is a program that exits with a failure at the first unmet expectation.
#ifndef TESTING_H
#define TESTING_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "experior.h"

static _Thread_local experior_error error;

#define EXPECT(condition) \
    ((condition) ? (void)0 \
                 : (fprintf(stderr, "%s:%d: %s; last error: %s\n", __FILE__, __LINE__, #condition, error.message), exit(1)))

// Calls a function with `&error` as its last argument.
#define STATUS(function, ...) function(__VA_ARGS__, &error)
#define OK(function, ...) EXPECT(STATUS(function, __VA_ARGS__) == EXPERIOR_OK)

// Plays episodes of one step with an agent of any family, and returns a hash of the actions.
static inline uint64_t play(experior_agent *agent, int episodes) {
    experior_prior *prior;
    experior_model *model;
    experior_policy *policy;
    experior_shape shape = {.size = sizeof shape};
    OK(experior_agent_prior, agent, &prior);
    OK(experior_prior_model, prior, &model);
    OK(experior_model_shape, model, &shape);
    OK(experior_policy_new, agent, &policy);

    double *values = calloc(shape.observation_len + 1, sizeof *values);
    for (size_t index = 0; index < shape.observation_len; index++) values[index] = (double)(index % 3);
    experior_observation seen = {.size = sizeof seen, .values = values, .len = shape.observation_len};
    uint64_t hash = 0;
    for (int episode = 0; episode < episodes; episode++) {
        experior_step step = {.size = sizeof step, .observation = &seen, .next_observation = &seen, .truncated = 1};
        OK(experior_sample_policy, agent, policy);
        OK(experior_policy_act, policy, &seen, &step.action);
        step.reward = (episode + step.action) % 3 == 0;
        // A model may rule out this made-up step, or learn from choices alone.
        experior_status status = STATUS(experior_update, agent, &step);
        EXPECT(status == EXPERIOR_OK || status == EXPERIOR_IMPOSSIBLE_STEP || status == EXPERIOR_UNSUPPORTED);
        hash = hash * 31 + step.action;
    }
    free(values);
    experior_policy_free(policy);
    experior_model_free(model);
    experior_prior_free(prior);
    return hash;
}

// A bandit prior whose fit takes long enough to use threads.
static inline experior_prior *fitted_prior(uint32_t arms) {
    enum { ROWS = 600 };
    uint32_t actions[ROWS];
    uint64_t episodes[ROWS];
    for (uint32_t row = 0; row < ROWS; row++) actions[row] = row * row / 7 % 3, episodes[row] = row / 6;
    experior_bandit_spec spec = {.size = sizeof spec, .arms = arms};
    experior_demo_arrays arrays = {
        .size = sizeof arrays, .actions = actions, .actions_len = ROWS, .episodes = episodes, .episodes_len = ROWS};
    experior_fit_options options = {.size = sizeof options, .threads = 2, .beta = 2, .lambda = 5};
    experior_model *model;
    experior_demos *demos;
    experior_prior *prior;
    OK(experior_model_bandit, &spec, &model);
    OK(experior_demos_from_arrays, model, &arrays, &demos);
    OK(experior_fit_prior, model, demos, &options, &prior);
    experior_model_free(model);
    experior_demos_free(demos);
    return prior;
}

#endif
