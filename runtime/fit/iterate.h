/* Maximises separate problems of one size by fixed-point iteration (walk.h), each from several starts.
 *
 * Starts go in waves of fixed sizes, and one is dropped once it cannot be expected to catch the best of the
 * earlier waves. So the answer never depends on the threads, and more starts never lower it. A point with
 * fewer collapsed coordinates beats any with more.
 *
 * Ranks that are in step share out each wave, and all get the answer. Those in the control share out the
 * problems, and the first goes on alone. */
#ifndef TACIT_FIT_ITERATE_H
#define TACIT_FIT_ITERATE_H

#include "runtime/fit/maximise.h"
#include "runtime/fit/walk.h"

enum { COLLAPSES_LOW = 1, COLLAPSES_HIGH = 2 };

typedef struct {
    const SweepMap *map;
    const SweepMap *sample; /* the same on part of the data, for the starts; or NULL */
    long problems;
    bool heavy;            /* one pass of a start keeps the threads busy */
    int starts;            /* unless the control gives a number */
    const char *collapses; /* [size]: the bounds at which the objective would go on rising without limit */
    void *self;
    /* Both are called on the calling thread. `move` changes a converged point into another to try, or returns
     * false when there are no more; `attempt` counts from the last that succeeded. It may be NULL. */
    void (*start)(void *self, long problem, int start, double *point);
    bool (*move)(void *self, long problem, int attempt, double *point);
} Iteration;

Summit iterate(Context *context, const Iteration *iteration, const Control *control);

#endif
