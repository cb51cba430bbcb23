/* The uncertainty of a fit's params (fit.h), from the blocks of curvature that its last sweep has left.
 *
 * Weights that are params vary with the other weights of their row, and that is what a predictor feels of
 * them. On their own they also vary as the paths are shifted, rescaled and mixed, which no predictor feels.
 */
#ifndef TACIT_PLAN_PATHS_ERRORS_H
#define TACIT_PLAN_PATHS_ERRORS_H

#include "compiler/plan/factor/paths/fit.h"

typedef struct ParamErrors {
    /* Like the state's covariance, with the weights that are params: in a predictor, and on their own. */
    double *joint, *marginal;
    double *bends; /* like the point, for the cells' params */
} ParamErrors;

/* Those of the state, which a sweep has just reached. */
ParamErrors *errors_measure(const Fit *fit);
/* Leaves the standard errors of the params that are not weights in the plan. */
void errors_leave(const Fit *fit, const ParamErrors *errors);

#endif
