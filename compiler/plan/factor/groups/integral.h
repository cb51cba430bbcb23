/* The evidence of groups.h and its gradient, compiled, at any rung of its ladder. */
#ifndef TACIT_PLAN_GROUPS_INTEGRAL_H
#define TACIT_PLAN_GROUPS_INTEGRAL_H

#include "compiler/plan/factor/groups/groups.h"

typedef struct Integral Integral;

typedef struct {
    int rung;
    const double *point; /* coordinates that are not yet mixed */
    double *placements;  /* moved onto the posteriors, unless the nodes are shared */
    bool smooth;      /* they move at least once, so that differences of the gradient include their motion */
    double *gradient; /* of the total; or NULL, and the total is then only that of the groups */
    double *evidence; /* of each group; or NULL */
} Evaluation;

/* Sets the function that the plan's driver shows, and the explanation's costs. */
Integral *integral_build(Plan *plan);
/* NULL above the highest rung that is affordable. The first two always are. */
const NodeRule *integral_rule(Integral *integral, int rung);
/* Returns the total, which is -INFINITY where it cannot be computed. */
double integral_evaluate(Integral *integral, Evaluation evaluation);

#endif
