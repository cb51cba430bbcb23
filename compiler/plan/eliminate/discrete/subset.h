/* The last resort for discrete params whose positions act together, as in choosing a subset: change one
 * position at a time, refit the rest, and keep each change that ends higher. */
#ifndef TACIT_PLAN_DISCRETE_SUBSET_H
#define TACIT_PLAN_DISCRETE_SUBSET_H

#include "compiler/plan/state.h"

/* If params are to be searched and the plan's driver does not try moves, has it run once for each. */
void subset_wrap_driver(Plan *plan);

#endif
