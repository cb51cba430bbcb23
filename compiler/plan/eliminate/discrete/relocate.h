/* Split and merge moves for a discrete unknown: one level gives up its positions, and takes others.
 *
 * The first moves take the level that is least set apart. It gets half of a level that fits badly, the
 * positions that fit worst, or half of the largest level. So it may come to cover a cluster that the starts
 * overlooked. Random moves give a level the neighbours of one position, which finds clusters of a few. */
#ifndef TACIT_PLAN_DISCRETE_RELOCATE_H
#define TACIT_PLAN_DISCRETE_RELOCATE_H

#include "runtime/support/context.h"
#include "runtime/support/random.h"

enum { WAYS_TO_RELOCATE = 3 }; /* for each level, in turn */

typedef struct {
    const double *logs; /* [positions, levels]: the density of each position at each of two or more levels */
    long positions, levels;
    bool chained; /* consecutive positions tend to share a level */
} LevelTable;

/* Each returns the level that moves, and marks the positions that it takes. `number` is below
 * WAYS_TO_RELOCATE times the levels. */
long relocate_level(Context *context, LevelTable table, int number, bool *taken);
long relocate_at_random(Context *context, LevelTable table, Random *random, bool *taken);

#endif
