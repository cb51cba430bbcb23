/* Whether a finished fit has folded the unknown inputs of its random functions.
 *
 * Inputs start from a linear projection of the data, which lays distant parts of a curve over each other, and
 * no gradient parts them again. So the likelihood is expanded to second order in the functions' values, and
 * that table is searched for a better arrangement (runtime/cluster/topographic.h). Inputs of more than two
 * dimensions have room to unfold by themselves. */
#ifndef TACIT_PLAN_POSTERIOR_UNFOLDING_H
#define TACIT_PLAN_POSTERIOR_UNFOLDING_H

#include "compiler/plan/state.h"

/* Adds to `plan->better_starts`, from the problems' mixed `points`, unless a stop comes first. `spent` is the
 * search's number of evaluations. */
void unfolding_suggest(Plan *plan, double *points, long spent);

#endif
