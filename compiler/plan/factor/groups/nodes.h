/* Rules of quadrature in up to three dimensions, on ladders of rising accuracy.
 *
 * A rule is the product of one line of nodes. It integrates f(z) dz, where f is about as wide as a standard
 * normal. */
#ifndef TACIT_PLAN_GROUPS_NODES_H
#define TACIT_PLAN_GROUPS_NODES_H

#include "compiler/ir/ir.h"

enum { MOST_EFFECTS = 3, NODE_RUNGS = 9 };
/* Code is compiled for so many nodes, and runs once for each such block of a rule. */
enum { NODE_BLOCK = 9 };

typedef struct {
    int size;         /* its dimensions */
    long each, count; /* nodes along a line, and in all; the first dimension runs fastest */
    const double *line;
    double spacing;               /* at the middle of the line */
    double *points[MOST_EFFECTS]; /* [count], and 0 from there to the end of the block */
    double *log_weights;
} NodeRule;

/* The nodes along a line at a rung, or 0 above the top. `even` ones are for groups that share them. */
long nodes_at_rung(int size, bool even, int rung);
/* Gauss-Hermite, while that wastes few nodes on the tails. Longer lines are the trapezoid rule in
 * asinh(z), which minds kinks and heavy tails less. `even` ones are that rule in z. */
NodeRule nodes_rule(Graph *graph, int size, bool even, long each);

#endif
