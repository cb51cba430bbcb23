/* Observations so far from the rest that a heavy-tailed likelihood will ignore them, as its starts must too.
 */
#ifndef TACIT_PLAN_START_WILD_H
#define TACIT_PLAN_START_WILD_H

#include "compiler/plan/state.h"

/* Whether a term is a real observation's, under a law that declares no variance. */
bool has_heavy_tails(const Term *term);
/* The data, with each cell drawn in to a few times the usual distance from the median. `mask` marks those
 * that count. */
Node *tamed(Graph *graph, Node *value, Node *mask);
/* How far each cell lies beyond that, in such distances. */
Node *wildness(Graph *graph, Node *value, Node *mask);

#endif
