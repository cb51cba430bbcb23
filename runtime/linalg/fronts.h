/* The inside of a Pattern, for the numeric code.
 *
 * A front is the dense matrix [[F11, F21'], [F21, F22]] over its pivots and its boundary. Fronts that hold
 * the same numbers form a class, and a class is factorised once. With s its sign and F11 = s L L', its
 * panel is inv(L), zero above the diagonal, on top of W = F21 inv(L)', and its update is F22 - s W W'.
 * Matrices are row-major, and a symmetric one keeps its lower triangle.
 *
 * A factor is log |det M|, which is NaN after a failure, and then the panels. */
#ifndef TACIT_LINALG_FRONTS_H
#define TACIT_LINALG_FRONTS_H

#include "runtime/linalg/tree.h"

/* Each member of `parent` has `copies` children in `child` whose boundaries lie at its places `map`. */
typedef struct {
    int child, parent, copies;
    const int *map;
} Edge;

typedef struct {
    int pivots, boundary;
    int member_count, child_count, parent_count;
    int sign;
    long panel; /* where it starts in a factor */
    /* Where its whole front starts in the scratch space. A class with no children has none to keep: its
     * parent forms its update, and it borrows the space that is free for any step. */
    long block;
    long cell_count, mirrored_count; /* those off the diagonal come first */
    const Triplet *cells;            /* rows and columns are places in the front, and a column is a pivot's */
    const Edge *children, *parents;
    const int **members; /* each one's unknowns */
} Class;

struct Pattern {
    int unknowns, entries;
    Tree tree;
    int *place; /* of each unknown among its front's pivots */
    int class_count;
    Class *classes;      /* children first */
    const int *identity; /* 0, 1, 2... as far as the largest front */
    long storage;        /* cells in a factor */
    long blocks;         /* cells of scratch space that blocks take; the free space follows */
    int most_pivots;
    long longest_path; /* the most pivots between a front and its root */
    double front_flops, side_flops;
    /* Landmarks are fronts spaced out along very long paths, at which a probe can stop. For each front: the
     * nearest at or above it, or -1, and where a landmark's cells start. NULL if there are none. */
    int *landmark;
    long *landmark_start, landmark_cells;
    PatternCost cost;
};

enum { LANDMARK_SPACING = 8, LANDMARK_BOUNDARY = 64 };

static inline long class_size(const Class *class) { return class->pivots + class->boundary; }

#endif
