/* One fixed-point iteration within bounds, such as EM, that never lowers its objective.
 *
 * A sweep takes each stage's step in turn, shortened if need be, and gives the other coordinates a few
 * quasi-Newton steps. Every second sweep is extrapolated (SQUAREM), and the leap is undone if it ends lower.
 * Only `walk_create` and `walks_create` allocate. */
#ifndef TACIT_FIT_WALK_H
#define TACIT_FIT_WALK_H

#include "runtime/fit/climb.h"
#include "runtime/fit/method.h"

typedef struct {
    long size;
    const double *lower, *upper;
    int stages;
    const bool *damped; /* [stages] */
    long climbers;      /* coordinates that no stage moves */
    const long *climbing;
    bool surrogate;   /* `slope` is of a function that the last stage's call has set up, not the objective */
    bool plain;       /* no extrapolation, and one idle sweep ends the walk */
    bool dear;        /* a sweep costs too much to take one only to see that it is idle */
    double tolerance; /* a gain in nats that counts as none */
    int workers;      /* calls that may run at once */
    void *self;
    /* Returns the objective at `point`, and changes in `next`, a copy of it, the coordinates that it moves.
     */
    double (*stage)(void *self, int worker, long problem, int stage, const double *point, double *next);
    /* Returns the value at `point`, and writes at least the climbers' entries of its gradient. */
    double (*slope)(void *self, int worker, long problem, const double *point, double *gradient);
    bool split; /* every rank takes part in each call, and there is one worker */
} SweepMap;

typedef struct {
    double *point;
    double *next; /* where the coming stage would move it */
    double value;
} Iterate;

typedef struct {
    const SweepMap *map;
    int worker;
    long problem;
    const double *lower, *upper; /* the map's, unless they are changed before a walk begins */
    Iterate here;
    bool converged;
    long iterations, evaluations;
    double pace; /* the most that the latest rounds gained */

    Iterate trial, kept;
    double *origin, *middle; /* the two points before a leap */
    double *fractions;       /* [stages]: how much of its step a damped stage took last */
    double *full, *gradient, *slopes;
    Climb *climb;
    double *climb_lower, *climb_upper;
    bool climbed;
    int phase; /* 0, 1 or 2 sweeps into a round */
    double reach, round_began, last_gain;
} Walk;

Walk *walk_create(Context *context, const SweepMap *map, int worker);
/* The value is -INFINITY if the start is not usable. */
void walk_begin(Walk *walk, long problem, const double *start);
/* One iteration. */
void walk_advance(Walk *walk);
/* Walks as a method of ascent, one for each of the map's workers. */
Method *walks_create(Context *context, const SweepMap *map);

#endif
