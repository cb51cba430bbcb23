/* The delta method: a mean that moves with the params gains their uncertainty in its sd,
 *
 *     sd^2 = variance given the params + sum over their deviations of (slope of the mean)^2.
 *
 * Slopes come from differences, so all that it needs is a way to get the means at other params. */
#ifndef TACIT_PLAN_POSTERIOR_DELTA_H
#define TACIT_PLAN_POSTERIOR_DELTA_H

#include "compiler/check/model.h"
#include "runtime/io/result.h"

typedef struct {
    long count;            /* of deviations */
    const double *reaches; /* along each, the standard errors that make a large step; 0 to skip it */
    bool rough; /* the means come from a search or from discrete draws, and a tiny step shows only that */
    void *self;
    /* Values by name, with the params moved by so many standard errors; NULL if they cannot be. They last
     * until the next step of that sign. */
    const Result *(*moved)(void *self, long deviation, double step);
} Delta;

/* Whether it is of a kind that has an sd, or would if it rested on params. */
bool delta_applies(const Value *value);
bool delta_has_discrete_latents(const Model *model);
/* How often `delta_widen` will ask for the means. */
double delta_runs(const Delta *delta);
/* Adds variances, if there are any, to a value's sds and intervals. */
void delta_add_share(Context *context, Value *value, const double *share);
/* Returns false, and changes nothing, if some deviation cannot be followed. */
bool delta_widen(Context *context, const Delta *delta, Result *result);

#endif
