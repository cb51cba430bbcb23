/* Indices that are whole multiples of positions plus a whole number. */
#ifndef TACIT_IR_AFFINE_H
#define TACIT_IR_AFFINE_H

#include "compiler/ir/ir.h"

/* Whether the node is such a multiple of the position along `axis`, plus terms that do not vary over it. If
 * so, sets `slope` to the multiple. */
bool ir_slope(const Node *node, const Axis *axis, long *slope);
/* Whether the node is a sum of a whole number and whole multiples of positions. */
bool ir_is_affine(const Node *node);
/* Some whole numbers: those from `begin` up to, but not including, `end`. */
typedef struct {
    long begin, end;
} Stretch;
/* What an affine node's values lie within, while `axis` (which may be NULL) keeps to `along`. Any other node
 * gets a stretch past every extent. */
Stretch ir_stretch(const Node *node, const Axis *axis, Stretch along);
/* A scatter that only shifts its terms along an axis, as a sum of gathers, which can go by whole vectors. Any
 * other node is returned as it is. */
Node *ir_scatter_as_gather(Graph *graph, Node *node);

#endif
