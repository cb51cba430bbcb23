/* The log terms that a discrete unknown enters, gathered into a table over its positions and its levels.
 *
 * A rule takes the terms, tabulates each, reduces the table along the levels (logsumexp, a maximum, or a scan
 * along a chain), and adds the result to the plan as a term. */
#ifndef TACIT_PLAN_DISCRETE_LOCAL_H
#define TACIT_PLAN_DISCRETE_LOCAL_H

#include "compiler/plan/state.h"

/* A new axis over the values 0, 1, ... that the variable can take, or NULL if they are not finitely many. */
Axis *local_levels(Plan *plan, const Variable *variable);
/* Whether the axis is such a one, or a clone of it. */
bool local_is_level(const Axis *axis);
/* Why the variable may not be removed from the terms as they stand; NULL if it may. */
const char *local_declined(Plan *plan, const Variable *variable);
/* The variable's axes, with the plan's own in place of the one that runs over separate problems. */
Axes local_plates(Plan *plan, const Variable *variable);

/* The same expression, with the variable read directly wherever it was read through a stored array. */
Node *local_direct(Graph *graph, Node *node, const Variable *variable);
/* The distinct OP_VARIABLE nodes by which a term reads the variable. */
Nodes local_uses(Plan *plan, const Term *term, const Variable *variable);
/* Why a use does not read one position, known from data, at each cell of its term; NULL if it does. */
const char *local_obstacle(const Term *term, const Node *use);
/* Removes and returns the terms that involve the variable. */
Terms local_take(Plan *plan, const Variable *variable);

/* The term with uses[i] at level levels.at[i], summed into the positions that uses[0] reads. The result is
 * over `plates`, which stand for the variable's axes, and over `levels` (and the plan's problems). */
Node *local_table(Plan *plan, const Term *term, Node *const *uses, Axes levels, Axes plates);

/* Marks a table of logs, so that M-steps are derived from its adjoint (mstep.h). The total must be convex in
 * the table, as it is through logsumexp, a maximum or a forward pass. Use the result only in terms, and keep
 * the table itself for records. */
Node *local_mark(Plan *plan, Node *table);
/* Marks a value that is a natural parameter as it stands: the total is jointly convex in it and the tables.
 */
Node *local_natural(Plan *plan, Node *value);
Node *local_unmarked(Plan *plan, Node *node);
/* For the record of the last latent: the same table, but for what is common to the levels. If its data are
 * huge it is parted into statistics times natural parameters, which is less work, and copies no data. */
Node *local_parted(Plan *plan, Node *table, Axis *level);

/* The probabilities of the levels, from a table of their logs up to a constant. */
Node *local_softmax(Plan *plan, Node *table, Axis *level);
/* The first level at which a table is largest. */
Node *local_best(Graph *graph, Node *table, Axis *level);
/* The moments of `node` under weights that sum to 1 over those axes. */
Moments local_weighted(Graph *graph, Node *node, Node *weight, Axes over);
/* The moments of `node`, which is over `axes`, if it has one use of the variable and reads it cell by cell or
 * in a scaled sum. Otherwise the mean is NULL. `probability` is over the variable's own axes and `level`. */
Moments local_one_by_one(Plan *plan, const Variable *variable, Axis *level, Node *probability, Node *node,
                         Axes axes);
/* A new axis over draws of so many positions. Nodes of quadrature share the draws out, so each needs its own.
 */
Axis *local_draws(Plan *plan, long positions);
/* Leaves the record of an unknown whose positions are independent given the latents that remain, with
 * `probability` over `plates` and `level`. For a chain, it serves quantities that read one position. */
void local_record(Plan *plan, const Variable *variable, Axes plates, Axis *level, Node *probability);
/* The same for a latent whose posterior is independent of those that `rule` goes on to integrate out. */
void local_record_beside(Plan *plan, const Variable *variable, Axes plates, Axis *level, Node *probability,
                         bool (*rule)(Plan *));

/* Has the fit's levels sorted by falling weight, if the model turns out to be symmetric in them. */
void order_levels(Plan *plan, const Variable *variable);

#endif
