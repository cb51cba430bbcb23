/* Data that a model cannot produce, whatever its unknowns are. */
#ifndef TACIT_PLAN_IMPOSSIBLE_H
#define TACIT_PLAN_IMPOSSIBLE_H

#include "compiler/plan/state.h"

/* Fails, naming the cell and the reason, if the data make a cell of a factor's term minus infinity. */
void require_possible_cells(Plan *plan, const Term *term);
/* The same for every factor, with the held params at their values. It also fails at the first observation
 * that leaves a discrete unknown with no level, or a chain with no path. */
void require_possible_data(const Plan *given);
/* The first observation of a term at which `log`, which is data, is not finite; or NULL. */
const char *describe_unlikely(Plan *plan, const Term *term, Node *log);

#endif
