// A robot delivers parcels to one of the doors along a corridor, and is not told which.
// Couriers who knew their door left logs of their moves. Most went to door 9, and some to door 2.
#include "common.h"

enum { DOORS = 12, LOBBY = 5, DONE = DOORS, STATES, HORIZON = 10, COURIERS = 40, TASKS = 200 };
enum { LEFT, RIGHT, KNOCK, ACTIONS };

static uint32_t after(uint32_t state, uint32_t action) {
    if (action == KNOCK) return DONE;
    return action == LEFT ? state - (state > 0) : state + (state < DOORS - 1);
}

static double reward(uint32_t door, uint32_t state, uint32_t action) {
    return action != KNOCK ? -0.1 : state == door ? 1.0 : 0.0;
}

static uint32_t draw_door(uint64_t *random) { return uniform(random) < 0.8 ? 9 : 2; }

// One candidate MDP for each door. Moves are certain, so no probabilities are given.
static experior_model *make_model(void) {
    enum { COUNT = DOORS * DOORS * ACTIONS };
    uint32_t transitions[COUNT][4];
    double rewards[COUNT];
    for (uint32_t row = 0; row < COUNT; row++) {
        uint32_t door = row / (DOORS * ACTIONS), state = row / ACTIONS % DOORS, action = row % ACTIONS;
        transitions[row][0] = door;
        transitions[row][1] = state;
        transitions[row][2] = action;
        transitions[row][3] = after(state, action);
        rewards[row] = reward(door, state, action);
    }
    const uint8_t terminals[STATES] = {[DONE] = 1};
    experior_candidates_spec spec = {
        .size = sizeof spec, .candidates = DOORS, .states = STATES, .actions = ACTIONS, .horizon = HORIZON,
        .transitions = transitions[0], .transitions_len = 4 * COUNT,
        .rewards = rewards, .rewards_len = COUNT, .noise = 0.1,
        .terminals = terminals, .terminals_len = STATES,
    };
    experior_model *model;
    check(experior_model_candidates(&spec, &model, &error));
    return model;
}

static experior_demos *record_couriers(const experior_model *model, uint64_t *random) {
    uint32_t actions[COURIERS * HORIZON];
    uint64_t episodes[COURIERS * HORIZON];
    double states[COURIERS * HORIZON];
    size_t rows = 0;
    for (uint64_t courier = 0; courier < COURIERS; courier++) {
        for (uint32_t door = draw_door(random), state = LOBBY; state != DONE; state = after(state, actions[rows++])) {
            episodes[rows] = courier;
            states[rows] = state;
            actions[rows] = state == door ? KNOCK : state < door ? RIGHT : LEFT;
        }
    }
    experior_demo_arrays arrays = {
        .size = sizeof arrays, .actions = actions, .actions_len = rows,
        .episodes = episodes, .episodes_len = rows, .observations = states, .observations_len = rows,
    };
    experior_demos *demos;
    check(experior_demos_from_arrays(model, &arrays, &demos, &error));
    return demos;
}

// Plays one episode, and returns whether the parcel arrived.
static int deliver(experior_agent *agent, experior_policy *policy, uint32_t door) {
    double state = LOBBY, next;
    experior_observation seen = {.size = sizeof seen, .values = &state, .len = 1};
    experior_observation seen_next = {.size = sizeof seen_next, .values = &next, .len = 1};
    experior_step step = {.size = sizeof step, .observation = &seen, .next_observation = &seen_next};
    check(experior_sample_policy(agent, policy, &error));
    for (; !step.terminated && seen.time < HORIZON; seen.time++, state = next) {
        check(experior_policy_act(policy, &seen, &step.action, &error));
        next = after((uint32_t)state, step.action);
        step.reward = reward(door, (uint32_t)state, step.action);
        step.terminated = next == DONE;
        check(experior_update(agent, &step, &error));
    }
    return step.reward > 0;
}

// The mean number of trips until the first delivery. NULL demos give the reference prior.
static double mean_trips(const experior_model *model, const experior_demos *demos) {
    experior_prior *prior;
    experior_agent *agent;
    experior_policy *policy;
    check(experior_fit_prior(model, demos, NULL, &prior, &error));
    check(experior_agent_new(prior, 1, NULL, &agent, &error));
    check(experior_policy_new(agent, &policy, &error));
    uint64_t random = 2;
    int trips = 0;
    for (int task = 0; task < TASKS; task++) {
        uint32_t door = draw_door(&random);
        check(experior_agent_reset(agent, &error));
        do trips++;
        while (!deliver(agent, policy, door));
    }
    experior_policy_free(policy);
    experior_agent_free(agent);
    experior_prior_free(prior);
    return (double)trips / TASKS;
}

int main(void) {
    uint64_t random = 1;
    experior_model *model = make_model();
    experior_demos *demos = record_couriers(model, &random);
    printf("trips to the first delivery, without the couriers' logs: %.2f\n", mean_trips(model, NULL));
    printf("trips to the first delivery, with them: %.2f\n", mean_trips(model, demos));
    experior_demos_free(demos);
    experior_model_free(model);
}
