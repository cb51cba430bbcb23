/* Densities that have two forms: `if huge(size) then careful else textbook`. The two are equal but for
 * rounding. Rules and starts read the textbook form, whose terms are about size log(size) and all but cancel.
 *
 * So each `huge` in a term is settled for all of its cells at once. Where the size is data, its mean decides.
 * Where it rests on unknowns it is taken to be small, and a fit that proves otherwise is made again, with the
 * model marked `careful`. */
#ifndef TACIT_PLAN_ROUNDING_H
#define TACIT_PLAN_ROUNDING_H

#include "compiler/plan/state.h"

/* The node with every size taken to be small. */
Node *rounding_textbook(Graph *graph, Node *node);
/* Settles each `huge` in the terms, and gives the original terms their textbook form. */
void rounding_settle(Plan *plan);
/* Whether a size that was taken to be small is huge at the result's estimates. */
bool rounding_misjudged(const Model *model, const Result *result);
/* A factor whose barrier the estimates press against; or NULL. */
const Factor *rounding_at_barrier(const Model *model, const Result *result);
/* Warns of each likelihood that the held params take beyond a barrier. */
void rounding_warn_of_barriers(const Model *model);

#endif
