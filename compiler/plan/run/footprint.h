/* The memory that a fit will take, foreseen once it is planned. */
#ifndef TACIT_PLAN_FOOTPRINT_H
#define TACIT_PLAN_FOOTPRINT_H

#include "compiler/plan/plan.h"

/* The peak resident bytes of a process that has made this plan and goes on to fit and save it. What it holds
 * already is measured: the program, the data, and the plan's patterns. */
double footprint_peak(Plan *plan);
/* Fails, with a cheaper way, if the search and its results cannot fit in the memory that is left. */
void footprint_require_room(const Plan *plan);

#endif
