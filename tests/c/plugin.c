// Loads the shared library given as the argument, fits with it on a thread that then ends, and unloads it, in a loop.
#define _POSIX_C_SOURCE 200809L
#include <dlfcn.h>
#include <pthread.h>

#include "testing.h"

#define LOADED(function) (*(__typeof__(function) **)&(void *){dlsym(library, #function)})

static void *load_fit_and_unload(void *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    EXPECT(library != NULL);
    uint32_t actions[] = {0, 1, 1, 2};
    experior_bandit_spec spec = {.size = sizeof spec, .arms = 3};
    experior_demo_arrays arrays = {.size = sizeof arrays, .actions = actions, .actions_len = 4};
    experior_fit_options options = {.size = sizeof options, .threads = 2, .beta = 2, .lambda = 5};
    experior_model *model;
    experior_demos *demos;
    experior_prior *prior;
    OK(LOADED(experior_model_bandit), &spec, &model);
    OK(LOADED(experior_demos_from_arrays), model, &arrays, &demos);
    OK(LOADED(experior_fit_prior), model, demos, &options, &prior);
    LOADED(experior_prior_free)(prior);
    LOADED(experior_demos_free)(demos);
    LOADED(experior_model_free)(model);
    EXPECT(dlclose(library) == 0);
    return NULL;
}

int main(int argc, char **argv) {
    EXPECT(argc == 2);
    for (int round = 0; round < 10; round++) {
        pthread_t thread;
        EXPECT(pthread_create(&thread, NULL, load_fit_and_unload, argv[1]) == 0 && pthread_join(thread, NULL) == 0);
    }
    return 0;
}
