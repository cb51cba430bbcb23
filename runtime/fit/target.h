/* A smooth objective of separate problems, with its gradient, and a means of looking at it here and there. */
#ifndef TACIT_FIT_TARGET_H
#define TACIT_FIT_TARGET_H

#include "runtime/support/context.h"

/* What is known of a coordinate. */
enum {
    COORDINATE_LOOSE = 1,   /* its bounds are a guess, and no part of the model */
    COORDINATE_LOG = 2,     /* it is a log or a logit, and so levels out far from 0 */
    COORDINATE_STEPPED = 4, /* the objective may jump along it */
    COORDINATE_PLACE = 8    /* it places one of several like parts, as the centre of a peak does */
};

typedef struct Target {
    long size;
    const double *lower, *upper;
    const char *traits; /* [size]; or NULL */
    int lanes;          /* points that one evaluation takes */
    int workers;        /* evaluations that may run at once */
    bool split;         /* every rank takes part in each evaluation, of which there is one at a time */
    bool settled;       /* each evaluation is itself an iteration, and so has fewer digits */
    void *self;
    /* `problem` and `value` are [lanes]; `point` and `gradient` are [size, lanes]. Idle lanes repeat some
     * valid point. A value or gradient that is not finite rejects the point. */
    void (*evaluate)(void *self, int worker, const double *problem, const double *point, double *value,
                     double *gradient);
    /* Gives the state that goes with a point, before evaluations near it; may be NULL. */
    void (*focus)(void *self, double *state);
} Target;

/* One worker's evaluations of one problem. Only `target_probe` allocates. */
typedef struct {
    const Target *target;
    int worker;
    double *lower, *upper; /* every point is moved within these */
    long evaluations;
    double *best, highest;                         /* of the points so far */
    double *problem, *points, *values, *gradients; /* in lanes */
} Probe;

/* Points at `distances` from `centre`, along directions that lie `stride` apart, which is 0 for one line. */
typedef struct {
    const double *centre;
    long count;
    const double *directions; /* NULL for the centre itself */
    long stride;
    const double *distances;
} Rays;

Probe *target_probe(Context *context, const Target *target, int worker);
/* Restores the target's bounds, widened to hold `point`, and forgets the best point. */
void probe_begin(Probe *probe, long problem, const double *point);
/* A value is -INFINITY where the point is rejected. `gradients` is [count, size], or NULL. */
void probe_rays(Probe *probe, Rays rays, double *values, double *gradients);
double probe_point(Probe *probe, const double *point, double *gradient);

#endif
