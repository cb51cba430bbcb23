/* The params' uncertainty at a summit, as directions whose outer products sum to their covariance.
 *
 * That is the inverse of minus the objective's Hessian in the params, with the coordinates of any approximate
 * posterior following at their best, so a direction moves those too. Separate problems share each direction's
 * number. */
#ifndef TACIT_PLAN_POSTERIOR_DEVIATIONS_H
#define TACIT_PLAN_POSTERIOR_DEVIATIONS_H

#include "compiler/plan/start/coordinates.h"
#include "runtime/fit/survey.h"

typedef struct Deviations {
    long count;
    double
        *directions; /* [count, problems, size], not yet mixed; a determined one is a standard error long */
    DirectionKind *kinds; /* [count, problems] */
    bool inspected;       /* those that are not determined were looked along, so their kinds say why */
    bool
        marginal; /* they give each param's standard error, or 0 for none, but not how params vary together */
} Deviations;

/* NULL if there are none, and then `absence` says why. All the ranks take part. */
const Deviations *deviations_find(Plan *plan, const Summit *summit, Uncertainty *absence);
/* Zeroed, and so determined. */
Deviations *deviations_create(const Plan *plan, long count);
/* The length of one problem's part of a direction, in the params' coordinates. */
double deviations_length(const Plan *plan, const Deviations *deviations, long k, long problem);

/* The flops that the search took, about. */
double search_work(const Plan *plan, const Summit *summit);

#endif
