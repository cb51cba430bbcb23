/* Moves between ways of grouping positions: merging two levels that overlap, and splitting one into an empty
 * one. A random move empties a small level, and splits a large one into it. */
#ifndef TACIT_PLAN_CATEGORICAL_REGROUP_H
#define TACIT_PLAN_CATEGORICAL_REGROUP_H

#include "runtime/fit/search.h"

/* Each position's log responsibilities, up to a constant, in an array whose levels are `stride` apart. */
typedef struct {
    double *logits;
    long positions, levels, stride;
} Grouping;

/* Puts each position in the level that `labels` gives it, with `other` times as much in each of the rest; or
 * evenly in all for -1. */
void grouping_assign(Grouping grouping, const double *labels, double other);
/* Makes the move, of which the most promising come first; false if there is none. */
bool grouping_move(Context *context, Grouping grouping, Move *move);
/* Gives a run of equal labels another level, the longest runs first. Returns whether there is such an
 * attempt. */
bool grouping_relabel(Grouping grouping, const double *labels, int attempt);

#endif
