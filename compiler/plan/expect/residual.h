/* What inducing points leave of a function: a process of mean zero, whose posterior is taken to be its prior.
 *
 * It is integrated out of every term at once, so later rules see only the weights. A term that is quadratic in
 * it gains Titsias's trace correction. In any other, the likelihood is averaged over the residual's variance,
 * which leaves a function of the same affine predictor. */
#ifndef TACIT_PLAN_RESIDUAL_H
#define TACIT_PLAN_RESIDUAL_H

#include "compiler/plan/state.h"

/* Also leaves the record that adds its variance to outputs and predictions. */
void residual_expect(Plan *plan, Variable *residual);

#endif
