/* The symbolic analysis of a sparse symmetric matrix that is factorised without pivoting: in the order of
 * its unknowns, or in a fill-reducing one (ordering.h) if that is cheaper.
 *
 * Each unknown's pivot has a sign known beforehand. Values are named by entry numbers, so parts of the
 * matrix that name the same entries in the same arrangement are factorised once. */
#ifndef TACIT_LINALG_PATTERN_H
#define TACIT_LINALG_PATTERN_H

#include "runtime/support/context.h"

/* M[row, column] and its mirror image gain entries[entry]. Either order of row and column will do. */
typedef struct {
    int row, column, entry;
} Triplet;

typedef struct {
    double flops; /* to factorise, solve once and take the gradient */
    double bytes;
    long fronts, distinct_fronts;
    int largest_front;
} PatternCost;

typedef struct Pattern Pattern;

/* `negative[i]` says that unknown i's pivot is below zero. Keeps neither array. */
Pattern *pattern_analyse(Context *context, int unknowns, const bool *negative, int entries, long count,
                         const Triplet *triplets);
PatternCost pattern_cost(const Pattern *pattern);

#endif
