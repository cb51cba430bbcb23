#include "runtime/sample/nuts.h"

#include "runtime/sample/chains.h"
#include "runtime/support/sort.h"

#include <math.h>
#include <string.h>

/* Until the metric is roughly right, long trajectories cost much and teach little. */
static const struct {
    int length, deepest;
} windows[] = {{4, 4}, {4, 5}, {6, 6}, {10, 7}, {16, 8}, {28, 9}};
static const double acceptances[] = {0.8, 0.9, 0.96, 0.99};
enum {
    TUNING = 16,
    TRIAL_DRAWS = 100,
    FEWEST_DRAWS = 250,
    LEAST_ROOM = 400,
    MOST_TRIALS = 4,
    MOST_STARTS = 24
};
/* Of the transitions; and the R-hat of a trial that has not found its way. */
static const double MANY_DIVERGENCES = 0.003, MANY_IRREVERSIBLE = 0.1, ASTRAY = 1.1;
/* Fewer effective draws than this are no better than the approximation that they would replace. */
static const double LEAST_USEFUL = 100;
/* Chains that are each worth so few draws, well past so many transitions, are in different places for good.
 */
static const double STUCK = 4, LONG_RUN = 1500;

typedef struct {
    Context *context;
    const NutsTask *nuts;
    Chains *chains;
    Modes modes;
    Tally tally; /* since the last warm-up */
    Diagnostics diagnostics;
} Run;

/* Each failure draws the next start nearer home. */
static bool start_chains(Run *run) {
    const Target *target = run->nuts->scouting.target;
    Probe *probe = target_probe(run->context, target, 0);
    probe_begin(probe, 0, run->nuts->scouting.home);
    double *point = NEW(run->context, double, target->size);
    Random random = {.seed = run->nuts->seed};
    for (int c = 0, failures = 0; c < CHAINS && failures < MOST_STARTS;) {
        for (long i = 0; i < target->size; i++)
            point[i] = random_normal(&random) * pow(0.5, failures);
        if (run->modes.list.count && !failures)
            modes_draw(&run->modes, 0, &random, point);
        if (probe_point(probe, point, NULL) == -INFINITY) {
            failures++;
            continue;
        }
        chains_place(run->chains, c, point);
        if (++c == CHAINS)
            return true;
    }
    return false;
}

/* A chain that is far below most others is lost in the tail, or caught where there is no mass. */
static void recall_stragglers(const Run *run) {
    Chains *chains = run->chains;
    long size = chains->target->size;
    Ranked ranked[CHAINS];
    for (int c = 0; c < CHAINS; c++)
        ranked[c] = (Ranked){chains->chains[c].trajectory->draw->value, c};
    sort_ranked(ranked, CHAINS);
    double floor = ranked[CHAINS - 3].value - 15 - 6 * sqrt((double)size);
    for (int low = 0; ranked[low].value < floor; low++) {
        const Phase *leader = chains->chains[ranked[CHAINS - 1 - low % 3].position].trajectory->draw;
        Chain *lost = &chains->chains[ranked[low].position];
        memcpy(lost->trajectory->draw->position, leader->position, (size_t)size * sizeof(double));
        lost->tally.transitions = 0;
    }
}

static double evaluations_left(const Run *run) { return run->nuts->evaluations - run->chains->evaluations; }

static bool warm_up(const Run *run) {
    for (int w = 0; w < COUNT_OF(windows); w++) {
        if (!chains_run(run->chains, (Round){windows[w].length, acceptances[0], windows[w].deepest,
                                             run->nuts->evaluations / 3}))
            return false;
        if (w)
            recall_stragglers(run);
        chains_fit_metric(run->chains);
    }
    run->chains->modes = run->modes;
    return true;
}

static void diagnose(Run *run, long length) {
    const Chains *chains = run->chains;
    long size = chains->target->size, count;
    double *points = NEW(run->context, double, CHAINS *length *size);
    for (int c = 0; c < CHAINS; c++)
        memcpy(points + c * length * size, chains->chains[c].draws, (size_t)(length * size) * sizeof(double));
    const double *values = run->nuts->quantities(run->nuts->scouting.self, points, CHAINS * length, &count);
    context_release(run->context, points);
    run->diagnostics =
        (Diagnostics){DRAWN_BY_NUTS, CHAINS * length, .chains = CHAINS, .transitions = run->tally.transitions,
                      .divergences = run->tally.divergences};
    diagnose_chains(run->context, values, count, CHAINS, length, &run->diagnostics);
}

static bool draw(Run *run, long length) {
    if (!chains_run(run->chains, (Round){length, 0, DEEPEST_TREE, run->nuts->evaluations}))
        return false;
    run->tally = chains_tally(run->chains, run->tally);
    return true;
}

/* Returns the evaluations that one transition of every chain takes; 0 if they ran out. */
static double try_out(Run *run) {
    for (int trial = 1, care = 0;; trial++) {
        if (!chains_run(run->chains, (Round){(long)TUNING * (1 + care), acceptances[care], DEEPEST_TREE,
                                             run->nuts->evaluations / 2}))
            return 0;
        Tally tuning = chains_tally(run->chains, (Tally){0});
        double before = run->chains->evaluations;
        run->tally = (Tally){0};
        if ((double)tuning.leapfrogs / (double)tuning.transitions * CHAINS * TRIAL_DRAWS >
                evaluations_left(run) ||
            !draw(run, TRIAL_DRAWS))
            return 0;
        diagnose(run, TRIAL_DRAWS);
        double cost = run->chains->evaluations - before;
        double transitions = (double)run->tally.transitions;
        bool diverges = (double)run->tally.divergences > MANY_DIVERGENCES * transitions ||
                        (double)run->tally.irreversible > MANY_IRREVERSIBLE * transitions;
        bool astray = run->diagnostics.r_hat > ASTRAY && trial <= 2;
        if (!(diverges || astray) || trial == MOST_TRIALS || 8 * cost > evaluations_left(run))
            return cost / TRIAL_DRAWS;
        care += diverges;
        if (run->modes.list.count <= 1)
            chains_fit_metric(run->chains);
    }
}

/* How many times as long the run should be. The largest of many R-hats is higher by chance alone. */
static double shortfall(const Run *run) {
    double excess = (WANTED_R_HAT - 1) * (1 + log10((double)run->chains->target->size) / 4);
    return fmax(WANTED_DRAWS / run->diagnostics.effective, (run->diagnostics.r_hat - 1) / excess);
}

/* Lengths are one chain's transitions. Draws are thinned as far as their room demands. */
static void draw_enough(Run *run, double cost) {
    Chains *chains = run->chains;
    double least = fmin((double)chains->capacity, fmax(FEWEST_DRAWS, run->nuts->unnoticed / cost));
    long kept = (run->nuts->fewest_draws + CHAINS - 1) / CHAINS;
    for (double length = TRIAL_DRAWS;
         shortfall(run) > 1 || length < floor(least) || run->diagnostics.draws < kept * CHAINS;) {
        double affordable = length + 0.85 * evaluations_left(run) / cost;
        double next = shortfall(run) > 1 ? length * fmin(fmax(1.1 * shortfall(run), 1.2), 4) : length;
        next = fmin(fmax(next, least), affordable);
        if (affordable < 1.1 * length ||
            (length > FEWEST_DRAWS && run->diagnostics.effective * affordable / length < LEAST_USEFUL))
            return;
        while (next > 1.1 * (double)(chains->capacity * chains->thinning))
            chains_thin(chains);
        long draws = MIN(MAX((long)ceil(next / (double)chains->thinning), kept), chains->capacity);
        if (draws == chains->chains->kept) {
            chains_thin(chains);
            draws = MAX(draws * 3 / 5, kept);
        }
        if (!draw(run, draws))
            return;
        diagnose(run, draws);
        if (length > LONG_RUN && run->diagnostics.effective < STUCK * CHAINS)
            return;
        length = (double)(draws * chains->thinning);
    }
}

Diagnostics nuts_run(Context *context, const NutsTask *nuts) {
    const Target *target = nuts->scouting.target;
    long most_rank = 16 + (long)(nuts->flops / (2 * (double)target->size));
    Run run = {context, nuts,
               chains_create(context, target, most_rank,
                             MAX(MAX(nuts->most_draws, nuts->fewest_draws + CHAINS - 1) / CHAINS, LEAST_ROOM),
                             nuts->seed),
               .modes = modes_find(context, &nuts->scouting)};
    double cost = start_chains(&run) && warm_up(&run) ? try_out(&run) : 0;
    if (cost == 0)
        return (Diagnostics){0};
    draw_enough(&run, cost);
    return run.diagnostics;
}
