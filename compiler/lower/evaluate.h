/* Values that are needed once. Small graphs are interpreted, and those that repay it are compiled. */
#ifndef TACIT_LOWER_EVALUATE_H
#define TACIT_LOWER_EVALUATE_H

#include "compiler/ir/passes.h"

/* Replaces each node, which must be data, by an array or a constant. */
void evaluate_nodes(Graph *graph, int count, Node **nodes);
Node *evaluate_node(Graph *graph, Node *node);
/* A data node's values, row-major over `order`, which holds all of its axes. They may be shared. */
const double *evaluate_array(Graph *graph, Node *node, Axes order);
double evaluate_number(Graph *graph, Node *node);

/* Optimises the roots, and computes now what does not depend on their inputs. */
void evaluate_hoist(Graph *graph, int count, Node **roots);

#endif
