/* Sampling a density: the warm-up, and then draws until they are enough.
 *
 * The warm-up is short, as the chains start from an approximation and pool what they learn. The first draws
 * test it, and count as more warm-up if they diverge or mix badly. Effort is counted in evaluations and not
 * by the clock, so that a run can be repeated. */
#ifndef TACIT_SAMPLE_NUTS_H
#define TACIT_SAMPLE_NUTS_H

#include "runtime/sample/diagnostics.h"
#include "runtime/sample/modes.h"

/* A run that meets these needs no warning. */
#define WANTED_DRAWS 1000.0
#define WANTED_R_HAT 1.01
/* Evaluations that even an easy density takes. */
#define FEWEST_EVALUATIONS 2e4

typedef struct {
    /* The density's coordinates are about standard normal, so its home is 0. */
    Scouting scouting;
    uint64_t seed;
    double flops;                  /* of one evaluation for one chain */
    double evaluations;            /* at most */
    double unnoticed;              /* so many may go to more draws than are needed */
    long fewest_draws, most_draws; /* to keep; the first wins */
    /* The quantities that are judged, [count, draws], at points that are [draws, size]. The last call is with
     * the draws that are kept. It is given the scouting's `self`. */
    const double *(*quantities)(void *self, const double *points, long draws, long *count);
} NutsTask;

/* The result has no draws if there was no finite start, or the evaluations would have run out too soon. */
Diagnostics nuts_run(Context *context, const NutsTask *nuts);

#endif
