/* Which unknowns are eliminated together: the elimination tree, cut into fronts of one sign. */
#ifndef TACIT_LINALG_TREE_H
#define TACIT_LINALG_TREE_H

#include "runtime/linalg/pattern.h"

/* A front eliminates its pivots, and leaves an update on its boundary for its parent. */
typedef struct {
    int pivots, boundary;
    int parent;                    /* or -1 */
    int class;                     /* see fronts.h */
    int first_child, next_sibling; /* or -1 */
    int *unknowns;                 /* in order of elimination: the pivots, then the boundary */
} Front;

typedef struct {
    int count;
    Front *fronts; /* in postorder */
    int *owner;    /* the front that eliminates each unknown */
} Tree;

/* Sets each front's sizes and relatives. */
Tree tree_build(Context *context, int unknowns, const bool *negative, long count, const Triplet *triplets);

/* `count` copies of -1. */
int *tree_unset(Context *context, long count);

#endif
