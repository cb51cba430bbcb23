/* Split and merge moves for a discrete unknown, as new labels for its positions.
 *
 * The level that is least set apart gives up its positions to their next best. It then takes half of a level
 * that fits badly, the positions that fit worst, or half of the largest level. So it may come to cover a
 * cluster that the starts overlooked. */
#ifndef TACIT_PLAN_DISCRETE_RELOCATE_H
#define TACIT_PLAN_DISCRETE_RELOCATE_H

#include "runtime/support/context.h"

enum { WAYS_TO_RELOCATE = 3 }; /* for each level, in turn */

/* `table` has the log density of each position at each of two or more levels. Writes each position's level
 * under the move of that number, which is below WAYS_TO_RELOCATE times the levels. */
void relocate_level(Context *context, const double *table, long positions, long levels, int number,
                    double *labels);

#endif
