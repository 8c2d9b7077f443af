// What the examples share: stopping on a failure, and random numbers for their simulated tasks.
#ifndef EXAMPLES_COMMON_H
#define EXAMPLES_COMMON_H

#include <stdio.h>
#include <stdlib.h>

#include "experior.h"

static experior_error error;

// Give every call `&error` as its last argument.
static inline void check(experior_status status) {
    if (status != EXPERIOR_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(EXIT_FAILURE);
    }
}

// A number from 0 up to 1, the same on every platform.
static inline double uniform(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (double)(*state >> 11) / 9007199254740992.0;
}

#endif
