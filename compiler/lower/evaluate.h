/* Values that are needed once. Small graphs are interpreted, and those that repay it are compiled. */
#ifndef TACIT_LOWER_EVALUATE_H
#define TACIT_LOWER_EVALUATE_H

#include "compiler/ir/passes.h"

/* The cells of an array that is too large to copy lightly. */
enum { HUGE_ARRAY = 1 << 21 };

/* Replaces each node, which must be data, by an array or a constant. */
void evaluate_nodes(Graph *graph, int count, Node **nodes);
/* The same, where each will be read row-major over orders[i]. A huge one is then written in that order.
 * Unless `orders` is NULL they are results, which one rank will hold whole. They may be spread
 * (compiler/ir/spread.h). */
void evaluate_spread(Graph *graph, int count, Node **nodes, const Axes *orders);
Node *evaluate_node(Graph *graph, Node *node);
/* A data node's values, row-major over `order`, which holds all of its axes. They may be shared. */
const double *evaluate_array(Graph *graph, Node *node, Axes order);
double evaluate_number(Graph *graph, Node *node);

/* Optimises the roots, and computes now what does not depend on their inputs. A huge array less a small one
 * is left to be read as it lies, a tile at a time, and so are products of such differences. The roots may
 * hold spread arrays. */
void evaluate_hoist(Graph *graph, int count, Node **roots);

#endif
