// A writer that is killed, or runs out of room, leaves the old file whole. Run it in an empty folder.
#define _XOPEN_SOURCE 700
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "testing.h"

static const char *const path = "robot.agent";

static experior_agent *new_agent(uint32_t arms) {
    experior_bandit_spec spec = {.size = sizeof spec, .arms = arms};
    experior_model *model;
    experior_prior *prior;
    experior_agent *agent;
    OK(experior_model_bandit, &spec, &model);
    OK(experior_fit_prior, model, NULL, NULL, &prior);
    OK(experior_agent_new, prior, 1, NULL, &agent);
    experior_prior_free(prior);
    experior_model_free(model);
    return agent;
}

static size_t saved_len(const experior_agent *agent) {
    size_t len;
    OK(experior_agent_save, agent, NULL, 0, &len);
    return len;
}

static size_t len_on_disk(void) {
    experior_agent *loaded;
    OK(experior_agent_load_file, path, NULL, &loaded);
    size_t len = saved_len(loaded);
    experior_agent_free(loaded);
    return len;
}

int main(void) {
    experior_agent *old = new_agent(2), *large = new_agent(5000);
    OK(experior_agent_save_file, old, path);

    // A limit on the size of files stands in for a full disk. With its signal ignored, the write fails halfway.
    struct rlimit usual, tight;
    EXPECT(getrlimit(RLIMIT_FSIZE, &usual) == 0);
    tight = usual, tight.rlim_cur = saved_len(large) / 2;
    signal(SIGXFSZ, SIG_IGN);
    EXPECT(setrlimit(RLIMIT_FSIZE, &tight) == 0);
    EXPECT(STATUS(experior_agent_save_file, large, path) == EXPERIOR_IO_ERROR && strstr(error.message, path));
    EXPECT(setrlimit(RLIMIT_FSIZE, &usual) == 0);
    EXPECT(len_on_disk() == saved_len(old));

    for (long round = 0; round < 20; round++) {
        pid_t writer = fork();
        EXPECT(writer >= 0);
        while (writer == 0) OK(experior_agent_save_file, large, path);
        nanosleep(&(struct timespec){.tv_nsec = round * 500000}, NULL);
        EXPECT(kill(writer, SIGKILL) == 0 && waitpid(writer, NULL, 0) == writer);
        size_t len = len_on_disk();
        EXPECT(len == saved_len(old) || len == saved_len(large));
    }
    experior_agent_free(old);
    experior_agent_free(large);
    return 0;
}
