/* Moves between ways of grouping positions: merging two levels that overlap, and splitting one into an empty
 * one. */
#ifndef TACIT_PLAN_CATEGORICAL_REGROUP_H
#define TACIT_PLAN_CATEGORICAL_REGROUP_H

#include "runtime/support/context.h"

#include <stdint.h>

/* Each position's log responsibilities, up to a constant, in an array whose levels are `stride` apart. */
typedef struct {
    double *logits;
    long positions, levels, stride;
} Grouping;

/* Puts each position in the level that `labels` gives it, with `other` times as much in each of the rest; or
 * evenly in all for -1. */
void grouping_assign(Grouping grouping, const double *labels, double other);
/* Makes the move numbered `attempt`, the most promising first; false if there is none. */
bool grouping_move(Context *context, Grouping grouping, uint64_t seed, int attempt);
/* Gives a run of equal labels another level, the longest runs first. Returns whether there is such an
 * attempt. */
bool grouping_relabel(Grouping grouping, const double *labels, int attempt);

#endif
