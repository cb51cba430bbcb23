/* The making of nodes, for the builders in this folder. Nothing here simplifies. */
#ifndef TACIT_IR_NODE_H
#define TACIT_IR_NODE_H

#include "compiler/ir/ir.h"

/* The one node equal to `shape`, whose id, axes and location need not be set. */
Node *node_intern(Graph *graph, Node shape);
/* The same operation on other operands and axes, through the simplifying builders. */
Node *node_remake(Graph *graph, const Node *node, Node *const *operands, Axes bound, Axes made);
/* The sum or difference `op` of `a` and `b` with a pair of lgammas joined into one operation; or NULL. */
Node *rising_in_sum(Graph *graph, Op op, Node *a, Node *b);

#endif
