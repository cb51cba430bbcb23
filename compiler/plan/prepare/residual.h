/* What inducing points leave of a function: a process of mean zero, whose posterior is taken to be its prior.
 *
 * Every term must be quadratic in it, and gains Titsias's trace correction, so later rules see only the
 * weights. Under Gaussian sites the correction is -t var(r) / 2, so the slope in the site's precision t
 * counts the residual in the predictor's variance. */
#ifndef TACIT_PLAN_RESIDUAL_H
#define TACIT_PLAN_RESIDUAL_H

#include "compiler/plan/prepare/basis.h"

/* Also leaves the record that adds its variance to outputs and predictions, and tells an open basis what it
 * costs. */
void residual_expect(Plan *plan, Variable *residual, Basis *basis);

/* For a basis that has every input of the terms, where the residual is only jitter. */
void residual_drop(Plan *plan, Variable *residual);

#endif
