/* Whether a finished fit had enough inducing points (prepare/basis.h). There are two tests.
 *
 * At the fitted kernel, the residual must cost the bound little. But too few points also draw the kernel
 * toward long lengths, at which they do leave little, and the detail passes for noise. So the objective's
 * slopes in the function's values, which are all but independent under a right fit, must not agree between
 * neighbouring inputs at any scale. That is a score test for a further, rougher function. */
#ifndef TACIT_PLAN_POSTERIOR_ADEQUACY_H
#define TACIT_PLAN_POSTERIOR_ADEQUACY_H

#include "compiler/plan/state.h"

/* Measures each open basis at the problems' mixed `points`, unless a stop comes first. */
void adequacy_measure(Plan *plan, double *points);

#endif
