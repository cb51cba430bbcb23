/* Predictors far from zero, where a mixing (mixing.h) cannot help: their coefficients are not plain real
 * params, or a rule may update those in its own way.
 *
 * In `a + f x` or `A exp(f x)`, with x near c and f any function of other params, a new param stands for `a +
 * f c` or `A exp(f c)`, and the model's own is defined by that. Slopes on such predictors then take up what
 * they share with the later ones in the same way, which is Gram and Schmidt's method. */
#ifndef TACIT_PLAN_START_CENTRE_H
#define TACIT_PLAN_START_CENTRE_H

#include "compiler/plan/start/reading.h"

/* The reading is left in terms of the new params and the centred predictors. */
void centre_predictors(Plan *plan, Reading *reading);

#endif
