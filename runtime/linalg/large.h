/* The steps on one front of doubles that are worth giving to OpenBLAS: those on a large front, and those on
 * many vectors at once. small_template.h states the mathematics. Work is cut into tiles by size alone, so
 * threads do not change the bits. */
#ifndef TACIT_LINALG_LARGE_H
#define TACIT_LINALG_LARGE_H

#include "runtime/linalg/engine.h"
#include "runtime/linalg/fronts.h"

enum {
    SMALL_PIVOTS = 16,  /* the most that plain loops take */
    MANY_COLUMNS = 12,  /* the fewest vectors that are worth gathering into a matrix */
    LARGE_COLUMNS = 128 /* the most that are gathered at once */
};

/* The vectors that a class acts on: each member's unknowns, in each of `sides` arrays `step` apart. */
typedef struct {
    double *values;
    long step, sides;
    const int *const *members;
    long member_count;
} Columns;

static inline bool class_is_large(const Class *class) {
    return class->pivots > SMALL_PIVOTS || (class->pivots > 2 && class->pivots * class_size(class) > 300);
}

/* A large class with no children and several parents keeps W W' in its block, which no other uses. */
static inline bool class_keeps_square(const Class *class) {
    return !class->child_count && class->parent_count > 1 && class_is_large(class);
}

static inline bool large_sweep_pays(const Class *class, Columns columns) {
    return class->pivots > SMALL_PIVOTS ||
           (class->pivots > 2 && columns.sides * columns.member_count >= MANY_COLUMNS);
}

/* Returns log |det F11|, or NaN. */
double large_factorise(const Class *class, double *panel, Work work);
/* The lower triangle of W W'. */
void large_square(const Class *class, const double *panel, double *square, Work work);
/* Needs only the lower triangle of Z22. */
void large_invert(const Class *class, const double *panel, double *front, double *slopes, Work work);
void large_sweep(const Class *class, const double *panel, Columns columns, bool forward, double *scratch);
void large_add_outer(const Class *class, Columns a, Columns b, double *gradient, double *scratch);

/* The scalar engine's forward step on a front of any size. */
void scalar_forward(const Class *class, const double *factor, Columns columns, double *scratch);

#endif
