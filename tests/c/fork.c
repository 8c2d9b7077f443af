// A child forked after a fit can fit and play, and decides like its parent until it reseeds.
#define _POSIX_C_SOURCE 200809L
#include <sys/wait.h>
#include <unistd.h>

#include "testing.h"

int main(void) {
    experior_prior *prior = fitted_prior(4);
    experior_agent *agent, *twin;
    OK(experior_agent_new, prior, 1, NULL, &agent);
    OK(experior_agent_clone, agent, &twin);
    uint64_t expected = play(twin, 50);

    for (int reseeds = 0; reseeds <= 1; reseeds++) {
        pid_t child = fork();
        EXPECT(child >= 0);
        if (child == 0) {
            if (reseeds) OK(experior_agent_reseed, agent, 2);
            EXPECT((play(agent, 50) != expected) == reseeds);
            experior_prior_free(fitted_prior(3));
            break;
        }
        int status;
        EXPECT(waitpid(child, &status, 0) == child && status == 0);
    }
    experior_prior_free(prior);
    experior_agent_free(agent);
    experior_agent_free(twin);
    return 0;
}
