/* A fill-reducing order of elimination, by constrained approximate minimum degree. */
#ifndef TACIT_LINALG_ORDERING_H
#define TACIT_LINALG_ORDERING_H

#include "runtime/linalg/pattern.h"

/* The unknown that is eliminated at each step; or NULL if the matrix is too large to be ordered. An unknown
 * moves only within its run of pivots of one sign. Such a run's block is definite when its turn comes, so
 * every pivot keeps its sign. */
int *ordering_find(Context *context, int unknowns, const bool *negative, long count, const Triplet *triplets);

#endif
