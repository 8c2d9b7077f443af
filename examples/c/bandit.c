// Recommends film genres to new people, with and without a prior fitted to other people's favourites.
//
//     scripts/example bandit [FAVOURITES.csv RATINGS.csv]
//
// FAVOURITES has a column `action`: each expert's favourite genre, counted from 0. RATINGS is the table of
// tasks: a header, then one row per new person with a rating from 1 to 5 for each genre, between commas.
// The agent never sees those ratings, only whether a recommendation was liked. The default files are simulated.
#include <string.h>

#include "common.h"

enum { MAX_GENRES = 256, MAX_LINE = 8192, PULLS = 50, EARLY_PULLS = 20, REPEATS = 16 };

typedef struct {
    double early, total;
} regrets;

// Serves one person, who likes each genre with the given chance.
static void serve(experior_agent *agent, experior_policy *policy, const double *chances, uint32_t genres,
                  uint64_t luck, regrets *regret) {
    double best = 0;
    for (uint32_t genre = 0; genre < genres; genre++) best = chances[genre] > best ? chances[genre] : best;

    check(experior_agent_reset(agent, &error));
    for (int pull = 0; pull < PULLS; pull++) {
        uint32_t genre;
        check(experior_sample_policy(agent, policy, &error));
        check(experior_policy_act(policy, NULL, &genre, &error));
        experior_step step = {.size = sizeof step, .action = genre, .reward = uniform(&luck) < chances[genre]};
        check(experior_update(agent, &step, &error));

        regret->total += best - chances[genre];
        if (pull < EARLY_PULLS) regret->early += best - chances[genre];
    }
}

static void stop(const char *path, const char *cause) {
    fprintf(stderr, "%s: %s\n", path, cause);
    exit(EXIT_FAILURE);
}

// Reads the next person's ratings as chances, and says whether there was one.
static int read_person(FILE *table, const char *path, double *chances, uint32_t genres) {
    for (uint32_t genre = 0; genre < genres; genre++) {
        double rating;
        int found = fscanf(table, genre == 0 ? "%lf" : " ,%lf", &rating);
        if (found == EOF && genre == 0) return 0;
        if (found != 1 || !(rating >= 1 && rating <= 5)) stop(path, "each row needs a rating from 1 to 5 per genre, between commas");
        chances[genre] = (rating - 0.5) / 5;
    }
    return 1;
}

int main(int argc, char **argv) {
    if (argc != 1 && argc != 3) stop(argv[0], "give no arguments, or FAVOURITES.csv and RATINGS.csv");
    const char *favourites = argc == 3 ? argv[1] : EXAMPLES_FOLDER "/data/simulated_favourites.csv";
    const char *ratings = argc == 3 ? argv[2] : EXAMPLES_FOLDER "/data/simulated_ratings.csv";

    FILE *table = fopen(ratings, "r");
    char header[MAX_LINE];
    if (!table || !fgets(header, sizeof header, table)) stop(ratings, "could not be read");
    uint32_t genres = 1;
    for (const char *comma = header; (comma = strchr(comma, ',')); comma++) genres++;
    if (genres < 2 || genres > MAX_GENRES) stop(ratings, "the header needs 2 to 256 genres, between commas");

    experior_bandit_spec spec = {.size = sizeof spec, .arms = genres};
    experior_model *model;
    experior_demos *demos;
    check(experior_model_bandit(&spec, &model, &error));
    check(experior_demos_read_csv(model, favourites, &demos, &error));

    // Without demonstrations the prior is uniform, and the agent is plain Thompson sampling.
    enum { WITH, WITHOUT, AGENTS };
    experior_agent *agents[AGENTS];
    for (int which = 0; which < AGENTS; which++) {
        experior_prior *prior;
        check(experior_fit_prior(model, which == WITH ? demos : NULL, NULL, &prior, &error));
        check(experior_agent_new(prior, 1, NULL, &agents[which], &error));
        experior_prior_free(prior);
    }
    experior_policy *policy;
    check(experior_policy_new(agents[WITH], &policy, &error));

    regrets regret[AGENTS] = {{0, 0}, {0, 0}};
    double chances[MAX_GENRES];
    uint64_t runs = 0;
    while (read_person(table, ratings, chances, genres)) {
        for (int repeat = 0; repeat < REPEATS; repeat++, runs++) {
            for (int which = 0; which < AGENTS; which++) serve(agents[which], policy, chances, genres, runs, &regret[which]);
        }
    }
    if (runs == 0) stop(ratings, "has no rows");

    size_t experts;
    check(experior_demos_count(demos, &experts, &error));
    printf("%zu experts, %u genres, %d new people\n\n", experts, (unsigned)genres, (int)(runs / REPEATS));
    printf("mean regret       %d pulls  %d pulls\n", EARLY_PULLS, PULLS);
    printf("with the experts  %8.2f  %8.2f\n", regret[WITH].early / runs, regret[WITH].total / runs);
    printf("without them      %8.2f  %8.2f\n", regret[WITHOUT].early / runs, regret[WITHOUT].total / runs);
    printf("ratio             %8.2f  %8.2f\n", regret[WITH].early / regret[WITHOUT].early, regret[WITH].total / regret[WITHOUT].total);

    fclose(table);
    experior_policy_free(policy);
    for (int which = 0; which < AGENTS; which++) experior_agent_free(agents[which]);
    experior_demos_free(demos);
    experior_model_free(model);
    return 0;
}
