/* The Kalman smoother (runtime/linalg/smoother.h) as nodes, over inputs in the order that it takes them. */
#ifndef TACIT_PLAN_KALMAN_ROUTINE_H
#define TACIT_PLAN_KALMAN_ROUTINE_H

#include "compiler/ir/ir.h"
#include "runtime/linalg/smoother.h"

/* The log density of all the rows, which can be differentiated once. */
Node *kalman_density(Graph *graph, const StateShape *shape, Node *const *inputs, Axis *row);
/* The series of `state_series`, over `series` and `row`. */
Node *kalman_posterior(Graph *graph, const StateShape *shape, Node *const *inputs, Axis *row, Axis *series);

#endif
