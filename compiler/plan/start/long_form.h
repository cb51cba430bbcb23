/* Observations in long form: each row of data names, by factors, the positions of the unknowns that it reads.
 */
#ifndef TACIT_PLAN_START_LONG_FORM_H
#define TACIT_PLAN_START_LONG_FORM_H

#include "compiler/plan/state.h"

/* The factors, other than `position`, by which a node's unknowns are indexed. */
Nodes other_factors(Graph *graph, Node *node, const Node *position);
/* The principal components of the sparse table that has a row for each of a latent's, and a column for each
 * combination of the other factors. They are over the latent's axes; NULL if no term makes such a table. */
Node *long_form_scores(Plan *plan, const Variable *latent);

#endif
