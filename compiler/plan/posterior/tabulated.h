/* The moments of a law of one number that has no formulas for them, as sums over nodes about its `centre`. */
#ifndef TACIT_PLAN_POSTERIOR_TABULATED_H
#define TACIT_PLAN_POSTERIOR_TABULATED_H

#include "compiler/plan/state.h"

/* They are over the law's plates. Where a tail may be heavy they are its median, and a variance of NULL. */
Moments tabulated_moments(Graph *graph, const Law *law);

#endif
