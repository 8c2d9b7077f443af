// Opens the saved agents and priors given as arguments, which another platform may have written.
// Eight threads share each prior.
#include <pthread.h>

#include "testing.h"

typedef struct {
    const experior_prior *prior;
    uint64_t actions;
} job;

static void *work(void *argument) {
    job *own = argument;
    experior_agent *agent, *loaded;
    OK(experior_agent_new, own->prior, 7, NULL, &agent);
    play(agent, 20);

    size_t len;
    OK(experior_agent_save, agent, NULL, 0, &len);
    uint8_t *bytes = malloc(len);
    OK(experior_agent_save, agent, bytes, len, &len);
    OK(experior_agent_load, bytes, len, NULL, &loaded);
    own->actions = play(agent, 30);
    EXPECT(play(loaded, 30) == own->actions);

    free(bytes);
    experior_agent_free(agent);
    experior_agent_free(loaded);
    return NULL;
}

int main(int argc, char **argv) {
    EXPECT(argc > 1);
    for (int file = 1; file < argc; file++) {
        enum { THREADS = 8 };
        experior_prior *prior;
        pthread_t threads[THREADS];
        job jobs[THREADS];
        puts(argv[file]);
        if (strstr(argv[file], ".agent")) {
            experior_agent *agent;
            OK(experior_agent_load_file, argv[file], NULL, &agent);
            play(agent, 20);
            experior_agent_free(agent);
            continue;
        }
        OK(experior_prior_load_file, argv[file], NULL, &prior);
        for (int index = 0; index < THREADS; index++) {
            jobs[index].prior = prior;
            EXPECT(pthread_create(&threads[index], NULL, work, &jobs[index]) == 0);
        }
        for (int index = 0; index < THREADS; index++) {
            EXPECT(pthread_join(threads[index], NULL) == 0 && jobs[index].actions == jobs[0].actions);
        }
        experior_prior_free(prior);
    }
    return 0;
}
