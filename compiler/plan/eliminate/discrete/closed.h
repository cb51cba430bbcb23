/* The maximum of a small function in one block of unknowns, in closed form where it has one.
 *
 * The forms are recognised by how the function's gradient behaves, tested at random values, so its wording
 * does not matter. */
#ifndef TACIT_PLAN_DISCRETE_CLOSED_H
#define TACIT_PLAN_DISCRETE_CLOSED_H

#include "compiler/plan/drive/sweep.h"
#include "runtime/support/random.h"

/* A value is over its variable's axes, with the plan's own in place of the one over separate problems. */
typedef LIST(Definition) Definitions;

/* `node` reading the values as from stored arrays, so that their work is shared. */
Node *closed_bind(Plan *plan, Node *node, Definitions values);
/* Uniform between -1 and 1. */
Node *closed_noise(Plan *plan, Axes axes, Random *random);
/* A value within its support for each free unknown. */
Definitions closed_random_values(Plan *plan, Random *random);

/* `function` is over the problems, and `trial` gives every variable in it a value that is not special. The
 * update's value is NULL if there is no closed form. */
Update closed_maximum(Plan *plan, Node *function, const Block *block, Definitions trial);
/* Replaces the updates of several real blocks by their joint maximum, if the function is quadratic in them
 * all. */
bool closed_jointly(Plan *plan, Node *function, long count, Update *updates, Definitions trial);

#endif
