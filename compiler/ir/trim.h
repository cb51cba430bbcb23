/* Computes each node only over the stretch of an axis that reaches a root.
 *
 * Under a stack of lagged reads, as in a causal network, each layer is needed at fewer positions than the one
 * below it. */
#ifndef TACIT_IR_TRIM_H
#define TACIT_IR_TRIM_H

#include "compiler/ir/ir.h"

/* An equal root, in which each node has an axis of its own stretch in place of `axis`. Only a gather at
 * affine indices needs less than the whole of its source. Call it before differentiating. */
Node *ir_trim(Graph *graph, Node *root, Axis *axis);

#endif
