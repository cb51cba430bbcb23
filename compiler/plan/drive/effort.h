/* What a search may spend, from what one of its steps costs. */
#ifndef TACIT_PLAN_DRIVE_EFFORT_H
#define TACIT_PLAN_DRIVE_EFFORT_H

#include "compiler/plan/start/coordinates.h"

typedef enum { BY_GRADIENT, BY_SWEEPS, BY_SITES, BY_FIXED_DRAWS, BY_ONE_START } Ascending;

/* `flops` are of one step of one problem, which may share its evaluation with those in other `lanes`. */
Effort effort_choose(const Plan *plan, Ascending ascending, double flops, int lanes);
/* Threads go to separate evaluations, of which there are so many at a time, unless one is large enough to
 * keep them all busy. */
int effort_workers(const Plan *plan, long evaluations, double flops, double bytes);

#endif
