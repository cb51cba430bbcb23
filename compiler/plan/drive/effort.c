#include "compiler/plan/drive/effort.h"

#include "runtime/support/memory.h"

#include <math.h>

/* Budgets are flops for one step of every start: for the designed starts of one problem, and for the random
 * ones of all the problems. */
static const struct {
    double overhead; /* of a step, with its share of making the start */
    double for_designed, for_random;
    int most, fewest_if_symmetric, most_if_symmetric;
    int first_wave;
} table[] = {
    [BY_GRADIENT] = {0, 1e11, 2.4e7, LANES, 2, LANES, 32},
    [BY_SWEEPS] = {1e6, 6e7, 1e9, 1, 4, 16, 2},
    [BY_SITES] = {2e5, 3e8, 0, 1, 1, 1, 1},
    [BY_FIXED_DRAWS] = {0, 2e9, 1.2e7, 4, 1, 4, LANES},
    [BY_ONE_START] = {INFINITY, 0, 0, 1, 1, 1, LANES},
};

/* A wave has a narrow peak for each phase, and a threshold one for each place. */
enum { RUGGED_STARTS = 32, FURTHER_STARTS = 24, RESCUE_STARTS = 64, MANY_COORDINATES = 100 };
/* Flops: for one step that keeps the threads busy, and for one that may be taken from dozens of starts; for a
 * whole search that nobody waits for; and what any evaluation costs at least. */
static const double WORTH_THREADS = 5e7, CHEAP = 3e7, UNNOTICED = 5e8, LEAST_FLOPS = 2e4;
/* A search may take so many times as long once its starts disagree. */
static const double DISPUTED = 10;
/* One random move seldom pays, so they fall off fast below so many evaluations. */
static const double RANDOM_MOVES = 48, AMPLE = 250;

Effort effort_choose(const Plan *plan, Ascending ascending, double flops, int lanes) {
    const Coordinates *coordinates = plan->coordinates;
    bool all_given = ascending != BY_FIXED_DRAWS, symmetric = false, rugged = coordinates->peak != NULL;
    bool unsure = false;
    for (long b = 0; b < coordinates->blocks.count; b++) {
        const Block *block = coordinates->blocks.items[b];
        all_given &= block->given != NULL;
        symmetric |= block->symmetric && !block->given && !(block->suggested && ascending == BY_GRADIENT);
        rugged |= block->stepped && !block->given;
        unsure |= block->guessed;
    }
    double one = fmax(flops + table[ascending].overhead, 1), all = one * (double)coordinates->problems;
    double designed =
        fmin(table[ascending].for_designed / one, MIN(coordinates_designed_starts(coordinates), LANES));
    double random = fmin(table[ascending].for_random / all,
                         symmetric ? table[ascending].most_if_symmetric : table[ascending].most);
    if (ascending == BY_GRADIENT)
        random = coordinates->problems > LANES                        ? 1
                 : rugged && all * RUGGED_STARTS < CHEAP              ? RUGGED_STARTS
                 : lanes > 1 && all < CHEAP                           ? LANES
                 : coordinates->size > MANY_COORDINATES && lanes == 1 ? fmin(random, 2)
                                                                      : fmax(random, all < CHEAP ? 2 : 1);
    double starts = fmax(fmax(designed, random), symmetric ? table[ascending].fewest_if_symmetric : 1);
    double evaluations = UNNOTICED / (all + LEAST_FLOPS * (double)coordinates->problems);
    return (Effort){.starts = all_given ? 1 : (int)starts,
                    .first_wave = flops > WORTH_THREADS ? 1 : table[ascending].first_wave,
                    .further_starts = all_given || ascending == BY_ONE_START ? 0 : FURTHER_STARTS,
                    .rescue_starts = all <= CHEAP && coordinates->size ? RESCUE_STARTS : 0,
                    .random_moves = (int)(RANDOM_MOVES * pow(fmin(1, evaluations / AMPLE), 2)),
                    .disputed =
                        ascending == BY_GRADIENT || ascending == BY_SWEEPS ? DISPUTED * evaluations : 0,
                    .unsure = unsure,
                    .evaluations = evaluations};
}

int effort_workers(const Plan *plan, long evaluations, double flops, double bytes) {
    int threads = plan->context->threads;
    return flops > WORTH_THREADS || bytes * threads > memory_limit() / 8 ? 1 : (int)MIN(threads, evaluations);
}
