/* A table of logs as a sum of statistics times natural parameters.
 *
 * Natural parameters do not vary over the table's long axes, and statistics are data. An expression that does
 * not part in this way is left whole, as a statistic that uses unknowns. */
#ifndef TACIT_PLAN_DISCRETE_STATISTICS_H
#define TACIT_PLAN_DISCRETE_STATISTICS_H

#include "compiler/ir/ir.h"

/* The sum over `summed` of `statistic` times `natural`, both of which vary over all of `summed`. */
typedef struct {
    Node *statistic, *natural;
    Axes summed;
} Summand;

typedef LIST(Summand) Expansion;

/* Data are centred before they are squared, and a symmetric statistic keeps only its lower half. */
Expansion statistics_expand(Graph *graph, Node *table, Axes long_axes);

#endif
