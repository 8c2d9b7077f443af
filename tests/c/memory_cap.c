// Under a cap of 256 MB, sizes past the limits are refused, and running out of memory is a status.
#define _XOPEN_SOURCE 700
#include <sys/resource.h>
#include <unistd.h>

#include "testing.h"

#define MAKE(family, ...) \
    STATUS(experior_model_##family, (&(experior_##family##_spec){.size = sizeof(experior_##family##_spec), __VA_ARGS__}), &model)

static experior_model *model;

static void sizes_in_a_call(void) {
    const uint32_t huge = 2000000000;
    EXPECT(MAKE(bandit, .arms = huge) == EXPERIOR_LIMIT_EXCEEDED);
    EXPECT(MAKE(linear, .actions = 2, .features = huge) == EXPERIOR_LIMIT_EXCEEDED);
    EXPECT(MAKE(candidates, .candidates = huge, .states = huge, .actions = 2, .horizon = 2) == EXPERIOR_LIMIT_EXCEEDED);
    EXPECT(MAKE(simulator, .context_len = 2, .actions = 2, .particles = huge) == EXPERIOR_LIMIT_EXCEEDED);
    EXPECT(MAKE(tabular, .states = huge, .actions = 2, .horizon = 2, .max_return = 1) == EXPERIOR_LIMIT_EXCEEDED);
    EXPECT(MAKE(neural, .observation_len = huge, .actions = 2, .horizon = 2, .max_return = 1) == EXPERIOR_LIMIT_EXCEEDED);
    EXPECT(model == NULL);
}

static void sizes_in_a_file(void) {
    // A header of format 1 that declares a terabyte, and then one gigabyte.
    uint8_t header[24] = {'E', 'X', 'P', 'E', 'R', 'I', 'O', 'R', 1, [12] = 1, [21] = 1};
    const experior_status refusals[] = {EXPERIOR_LIMIT_EXCEEDED, EXPERIOR_INVALID_FILE};
    for (int round = 0; round < 2; round++) {
        experior_prior *prior;
        FILE *file = fopen("huge.prior", "wb");
        EXPECT(file && fwrite(header, sizeof header, 1, file) == 1 && fclose(file) == 0);
        EXPECT(STATUS(experior_prior_load_file, "huge.prior", NULL, &prior) == refusals[round]);
        header[21] = 0, header[19] = 64;
    }

    // A gigabyte of zeros after a header is one endless row.
    experior_demos *demos;
    FILE *file = fopen("huge.csv", "w");
    EXPECT(file && fputs("action\n", file) >= 0 && fclose(file) == 0 && truncate("huge.csv", 1 << 30) == 0);
    EXPECT(MAKE(bandit, .arms = 2) == EXPERIOR_OK);
    EXPECT(STATUS(experior_demos_read_csv, model, "huge.csv", &demos) == EXPERIOR_LIMIT_EXCEEDED);
    experior_model_free(model);
    remove("huge.csv");
}

// Makes agents of a model that is within the limits, until the memory runs out.
static void exhaust(experior_status status) {
    enum { MOST = 1000 };
    experior_prior *prior = NULL;
    experior_agent *agents[MOST] = {NULL};
    EXPECT(status == EXPERIOR_OK);
    status = STATUS(experior_fit_prior, model, NULL, NULL, &prior);
    for (int index = 0; index < MOST && status == EXPERIOR_OK; index++) {
        status = STATUS(experior_agent_new, prior, 1, NULL, &agents[index]);
    }
    EXPECT(status == EXPERIOR_OUT_OF_MEMORY);
    for (int index = 0; index < MOST; index++) experior_agent_free(agents[index]);
    experior_prior_free(prior);
    experior_model_free(model);
}

int main(void) {
    EXPECT(setrlimit(RLIMIT_AS, &(struct rlimit){256 << 20, 256 << 20}) == 0);
    sizes_in_a_call();
    sizes_in_a_file();
    exhaust(MAKE(bandit, .arms = 65536));
    exhaust(MAKE(linear, .actions = 65536, .features = 128));
    exhaust(MAKE(tabular, .states = 4000000, .actions = 4, .horizon = 10, .max_return = 1));
    exhaust(MAKE(neural, .observation_len = 10000, .actions = 4, .horizon = 10, .max_return = 1, .members = 32));
    experior_prior_free(fitted_prior(3));
    return 0;
}
