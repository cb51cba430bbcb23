/* EM from adjoints, for whatever rule has marked its tables (`local_mark`).
 *
 * Each table is parted into statistics times natural parameters h (statistics.h). The total is convex in h,
 * so with S its gradient in h, held at the current values, it rises whenever this does:
 *
 *     Q = S'h + the terms that have no table.
 *
 * S is the expected statistics, and Q never touches the data. Params are updated in turn to their maximum of
 * Q where it has a closed form (closed.h), and otherwise climb Q. */
#ifndef TACIT_PLAN_DISCRETE_MSTEP_H
#define TACIT_PLAN_DISCRETE_MSTEP_H

#include "compiler/plan/state.h"

/* Once no latent is pending: takes the marks out of the terms, and registers the updates. */
void mstep_derive(Plan *plan);

#endif
