// The main job, which each language in this folder does alike: fit to a file, play, and print the arms pulled.
#include <experior.h>
#include <stdio.h>

int main(int argc, char **argv) {
    experior_bandit_spec spec = {.size = sizeof spec, .arms = 8};
    experior_model *model;
    experior_demos *demos;
    experior_prior *prior;
    experior_agent *agent;
    experior_policy *policy;
    if (argc != 2 || experior_model_bandit(&spec, &model, NULL) || experior_demos_read_csv(model, argv[1], &demos, NULL) ||
        experior_fit_prior(model, demos, NULL, &prior, NULL) || experior_agent_new(prior, 7, NULL, &agent, NULL) ||
        experior_policy_new(agent, &policy, NULL))
        return 1;
    for (uint32_t pull = 0; pull < 200; pull++) {
        experior_step step = {.size = sizeof step};
        if (experior_sample_policy(agent, policy, NULL) || experior_policy_act(policy, NULL, &step.action, NULL)) return 1;
        step.reward = pull % 8 < step.action;
        if (experior_update(agent, &step, NULL)) return 1;
        printf("%u", (unsigned)step.action);
    }
    return 0;
}
