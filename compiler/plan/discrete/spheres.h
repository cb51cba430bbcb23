/* Hard assignment whose only term is minus a squared Euclidean distance from data to a param's row, which
 * Lloyd's algorithm maximises. */
#ifndef TACIT_PLAN_SPHERES_H
#define TACIT_PLAN_SPHERES_H

#include "compiler/plan/state.h"

/* If the discrete param is such an assignment, takes it and sets `plan->spheres`. */
bool spheres_take(Plan *plan, const Variable *variable);

#endif
