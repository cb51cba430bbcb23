/* Starts for a model with a discrete unknown: the other unknowns are fitted to seeded assignments (seed.h).
 */
#ifndef TACIT_PLAN_DISCRETE_STEER_H
#define TACIT_PLAN_DISCRETE_STEER_H

#include "compiler/plan/state.h"

/* The same table of logs over `plates` and `level`, except while a start is being made, when every level but
 * the seeded one is barred. Use the result only in terms. A finished fit tries moving levels that
 * are little needed. */
Node *steer_table(Plan *plan, const Variable *variable, Axes plates, Axis *level, Node *table, bool chained);

#endif
