/* Rules of quadrature in up to three dimensions, on ladders of rising accuracy.
 *
 * A rule is the product of one line of nodes. It integrates f(z) dz, where f is about as wide as a standard
 * normal. */
#ifndef TACIT_PLAN_GROUPS_NODES_H
#define TACIT_PLAN_GROUPS_NODES_H

#include "compiler/ir/ir.h"

enum { MOST_EFFECTS = 3, NODE_RUNGS = 9, MOST_HERMITE = 20 };
/* Code is compiled for so many nodes, and runs once for each such block of a rule. */
enum { NODE_BLOCK = 9 };

typedef enum {
    NODES_NORMAL, /* Gauss-Hermite, while that wastes few nodes on the tails; longer lines are like the next
                   */
    NODES_HEAVY,  /* the trapezoid rule in asinh z, which minds kinks and heavy tails less */
    NODES_EVEN    /* the trapezoid rule in z */
} NodeKind;

typedef struct {
    int size;         /* its dimensions */
    long each, count; /* nodes along a line, and in all; the first dimension runs fastest */
    const double *line;
    double spacing;               /* at the middle of the line */
    double *points[MOST_EFFECTS]; /* [count], and 0 from there to the end of the block */
    double *log_weights;
    /* Weights on the nodes under which even heavy tails have moments, and the factor that undoes them for a
     * standard normal's variance. They are 1 for the other kinds. */
    double *taper, untaper;
} NodeRule;

/* The nodes along a line at a rung, or 0 above the top. */
long nodes_at_rung(int size, NodeKind kind, int rung);
NodeRule nodes_rule(Graph *graph, int size, NodeKind kind, long each);

#endif
