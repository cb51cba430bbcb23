/* Hard assignment whose only term is minus a squared Euclidean distance from data to a param's row, which
 * Lloyd's algorithm maximises. */
#ifndef TACIT_PLAN_DISCRETE_KMEANS_H
#define TACIT_PLAN_DISCRETE_KMEANS_H

#include "compiler/plan/state.h"

/* If the discrete param is such an assignment, takes it and sets `plan->kmeans`. */
bool kmeans_take(Plan *plan, const Variable *variable);

#endif
