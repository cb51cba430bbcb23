/* A product as a coefficient times whole powers of distinct factors. */
#ifndef TACIT_IR_MONOMIAL_H
#define TACIT_IR_MONOMIAL_H

#include "compiler/ir/ir.h"

typedef struct {
    Node *node;
    int power; /* never 0 */
} Power;

typedef struct {
    double coefficient;
    LIST(Power) factors;
} Monomial;

/* Multiplies by `node` as one factor. */
void monomial_times(Graph *graph, Monomial *monomial, Node *node, int power);
/* Multiplies by `node`, looking inside its products and quotients. */
void monomial_expand(Graph *graph, Monomial *monomial, Node *node, int power);
Monomial monomial_of(Graph *graph, Node *node);
/* The product, with the factors over the fewest cells meeting first, and data before the rest. */
Node *monomial_node(Graph *graph, Monomial monomial);
/* Its sum over `over`, each factor kept outside every sum that it does not vary over. */
Node *monomial_sum(Graph *graph, Monomial monomial, Axes over);
/* Removes and returns the factors that vary over any of the axes. */
Monomial monomial_take(Graph *graph, Monomial *monomial, Axes axes);
/* Removes and returns the coefficient and the factors that are data. */
Monomial monomial_take_data(Graph *graph, Monomial *monomial);

#endif
