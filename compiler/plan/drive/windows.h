/* An expression over a long dimension, restricted to a few windows of it.
 *
 * Every axis over that dimension becomes the same two, so a net is computed once however it is indexed. A
 * read at a fixed lag stays inside its window, and is right once the window's first `back` positions have
 * passed. Whatever cannot be restricted is computed whole, and read at the windows' positions.
 *
 * A window may give up its `lead` and `trail`, which then hang over the ends of the dimension if need be.
 * What is kept is always at the same place in it, so `ir_trim` can shorten each node to what reaches that. */
#ifndef TACIT_PLAN_WINDOWS_H
#define TACIT_PLAN_WINDOWS_H

#include "compiler/check/model.h"

/* How far a value reads before and after its own position. */
typedef struct {
    long back, ahead;
    bool recurrent; /* `back` holds a guess at a recurrence's memory */
    bool sampled;   /* it reads an estimate from negatives at a lag */
} Reach;

typedef struct {
    const Dim *dim;
    long count, length; /* of the windows */
    bool scattered;     /* there is one, and its positions need not be neighbours */
    long memory;        /* the positions after which a recurrence is taken to have forgotten its start */
    long negatives;     /* drawn for each tile of neighbouring positions */
    long lead, trail;   /* not kept, of the length; 0 if the reach is recurrent or sampled */
} WindowShape;

/* Where the negatives of one sampled dimension are. */
typedef struct {
    long extent; /* of that dimension; 0 for the long one, whose negatives are cells of the windows */
    Node *input; /* over the tiles and the negatives */
} Picks;

typedef struct {
    Graph *graph;
    WindowShape shape;
    Axis *window, *time, *kept, *tile, *place, *negative;
    Axes cells;     /* that are kept */
    Node *input;    /* each window's first position, or each scattered position */
    Node *position; /* at each time, which may be outside the dimension */
    LIST(Picks) picks;
    Table done, bulks;
} Windows;

/* In each window. One axis runs over the tiles of all windows, so that a few tiles' scores fit in the cache.
 */
static inline long windows_tiles(const Windows *windows) {
    return windows->tile->extent / windows->shape.count;
}

Windows *windows_create(Graph *graph, WindowShape shape);
/* Those that run over all of `dim`. */
Axes long_axes(const Dim *dim, Axes axes);
/* A node with one long axis, over the windows and their time instead. Widens `reach` to cover it. */
Node *windows_restrict(Windows *windows, Node *node, Reach *reach);
/* A restricted node, over the cells. */
Node *windows_keep(const Windows *windows, Node *restricted);
/* The one sampled axis over which a reduction is worth estimating from that many negatives, or NULL. */
Axis *sampled_axis(const Node *node, const Dim *dim, long negatives);
/* That estimate, from the reduction's terms with `negative` in place of `sampled`. */
Node *sample_reduce(Graph *graph, const Node *node, Node *terms, Axis *sampled, Axis *negative);
/* Whether the node is data that cost no more to compute whole than their sources do to hold. */
bool windows_is_light(Windows *windows, Node *node);
/* The first position of the window whose useful part begins at `first`. */
long windows_start(const Windows *windows, Reach reach, long first);

#endif
