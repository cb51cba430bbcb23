/* Where data alone settle an expression, whatever its unknowns are: a product with an exposure of 0, say, or
 * a sum that holds log 0. Unknowns are taken to be finite, and inside their types. */
#ifndef TACIT_PLAN_KNOWN_H
#define TACIT_PLAN_KNOWN_H

#include "compiler/check/model.h"

/* All three are data. */
typedef struct {
    Node *where;    /* 1 at the cells that are settled; it may miss some */
    Node *value;    /* at those cells */
    Node *infinite; /* 1 where that is infinite; the constant 0 if it never is */
} Known;

Known known_cells(Graph *graph, Node *node);
/* 1 where the node is sure to be `number`; the constant 0 if that is nowhere. */
Node *known_to_be(Graph *graph, Node *node, double number);
/* The same, where it is infinite of either sign but by chance, as `(shape - 1) * log(0)` is. */
Node *known_unbounded(Graph *graph, Node *node);

/* The same value wherever the data `needed` is 1, with no infinite data under a part that they settle. A rule
 * may then take `exp(log(exposure) + x)` apart, and meet no infinity. */
Node *known_without_infinities(Graph *graph, Node *node, Node *needed);

#endif
