// Learns a traveller's taste in flights from their first few bookings: scripts/example linear
//
// Each flight has three features in their own units. Past travellers' bookings give a prior; it finds by itself that
// there are two kinds of traveller. A new traveller's bookings then tell the agent which kind, and which one of them.
#include <math.h>

#include "common.h"

enum { FLIGHTS = 4, FEATURES = 3, VALUES = FLIGHTS * FEATURES, PAST = 400, BOOKINGS = 6, NEW = 500 };
enum { ROWS = PAST * BOOKINGS };

// The simulated world, which the agent never sees: what a euro, an hour and a stop are worth to a traveller.
static void meet(uint64_t *luck, double *taste) {
    static const double kinds[2][FEATURES] = {{-0.04, -0.1, -0.2}, {-0.002, -0.9, -2.0}};
    const double *kind = kinds[uniform(luck) < 0.4];
    for (int feature = 0; feature < FEATURES; feature++) taste[feature] = kind[feature] * (0.6 + 0.8 * uniform(luck));
}

// Makes up some flights, and returns the one that the traveller books.
static uint32_t book(uint64_t *luck, const double *taste, double *flights) {
    uint32_t booked = 0;
    double best = -INFINITY;
    for (uint32_t flight = 0; flight < FLIGHTS; flight++) {
        double stops = floor(3 * uniform(luck)), hours = 2 + 1.5 * stops + 4 * uniform(luck);
        double euros = 480 - 35 * hours + 150 * uniform(luck);
        double *features = flights + flight * FEATURES;
        features[0] = euros, features[1] = hours, features[2] = stops;
        double whim = -log(-log(uniform(luck))), worth = taste[0] * euros + taste[1] * hours + taste[2] * stops + whim;
        if (worth > best) best = worth, booked = flight;
    }
    return booked;
}

// One row per booking; rows with the same episode are one traveller.
static experior_prior *fit(const experior_model *model) {
    static double flights[ROWS * VALUES];
    static uint32_t booked[ROWS];
    static uint64_t traveller[ROWS];
    uint64_t luck = 1;
    double taste[FEATURES];
    for (int row = 0; row < ROWS; row++) {
        if (row % BOOKINGS == 0) meet(&luck, taste);
        booked[row] = book(&luck, taste, flights + row * VALUES);
        traveller[row] = (uint64_t)(row / BOOKINGS);
    }
    experior_demo_arrays arrays = {
        .size = sizeof arrays,
        .actions = booked, .actions_len = ROWS,
        .episodes = traveller, .episodes_len = ROWS,
        .observations = flights, .observations_len = ROWS * VALUES,
    };
    experior_demos *demos;
    experior_prior *prior;
    check(experior_demos_from_arrays(model, &arrays, &demos, &error));
    check(experior_fit_prior(model, demos, NULL, &prior, &error));
    experior_demos_free(demos);
    return prior;
}

static void describe(const experior_prior *prior) {
    size_t kinds;
    check(experior_prior_component_count(prior, &kinds, &error));
    for (size_t kind = 0; kind < kinds; kind++) {
        double share, mean[FEATURES], covariance[FEATURES * FEATURES];
        check(experior_prior_component(prior, kind, &share, mean, FEATURES, covariance, FEATURES * FEATURES, &error));
        printf("%2.0f%% of travellers weigh 100 euros at %5.2f, an hour at %5.2f and a stop at %5.2f\n", 100 * share,
               100 * mean[0], mean[1], mean[2]);
    }
}

// Prints how often the flight shown first is the one booked, and the chance that the agent gave the booking.
static void serve(const char *name, const experior_prior *prior) {
    experior_agent *agent;
    experior_policy *policy;
    check(experior_agent_new(prior, 1, NULL, &agent, &error));
    check(experior_policy_new(agent, &policy, &error));

    uint64_t luck = 2;
    double taste[FEATURES], flights[VALUES], chances[FLIGHTS], hits[BOOKINGS] = {0}, foreseen[BOOKINGS] = {0};
    experior_observation offer = {.size = sizeof offer, .values = flights, .len = VALUES};
    for (int traveller = 0; traveller < NEW; traveller++) {
        meet(&luck, taste);
        check(experior_agent_reset(agent, &error));
        for (int booking = 0; booking < BOOKINGS; booking++) {
            uint32_t booked = book(&luck, taste, flights), shown;
            // A booking teaches as much whatever was shown first, so there is no need to explore.
            check(experior_greedy_policy(agent, policy, &error));
            check(experior_policy_act(policy, &offer, &shown, &error));
            check(experior_agent_choice_probabilities(agent, &offer, chances, FLIGHTS, &error));
            hits[booking] += shown == booked;
            foreseen[booking] += chances[booked];

            experior_step step = {.size = sizeof step, .observation = &offer, .action = booked, .expert_choice = 1};
            check(experior_update(agent, &step, &error));
        }
    }
    printf("%-22s", name);
    for (int at = 0; at < BOOKINGS; at++) printf("  %2.0f%% (%.2f)", 100 * hits[at] / NEW, foreseen[at] / NEW);
    printf("\n");
    experior_policy_free(policy);
    experior_agent_free(agent);
}

int main(void) {
    experior_linear_spec spec = {.size = sizeof spec, .actions = FLIGHTS, .features = FEATURES};
    experior_model *model;
    experior_prior *fitted, *reference;
    check(experior_model_linear(&spec, &model, &error));
    check(experior_fit_prior(model, NULL, NULL, &reference, &error));
    fitted = fit(model);
    describe(fitted);

    printf("\nFirst flight shown is booked (mean chance given to the booking), at bookings 1 to %d:\n", BOOKINGS);
    serve("with past travellers", fitted);
    serve("without", reference);
    experior_prior_free(fitted);
    experior_prior_free(reference);
    experior_model_free(model);
    return 0;
}
