/* A sum, read as the coefficients and predictors of a regression. */
#ifndef TACIT_PLAN_ANALYSIS_ADDENDS_H
#define TACIT_PLAN_ANALYSIS_ADDENDS_H

#include "compiler/ir/ir.h"

/* `weight` times `node`, which is `coefficient` times the data `predictor`. */
typedef struct {
    double weight;
    Node *node, *coefficient, *predictor;
    bool moved;  /* an intercept or a slope has taken up part of its predictor */
    bool power;  /* `node` is the exponential of that product, as a power */
    Axes summed; /* of a dot product, which `node` is the sum of that product over */
} Addend;

typedef LIST(Addend) Addends;

/* Adds those of `weight` times `node` that use unknowns. */
void addends_of(Graph *graph, Node *node, double weight, Addends *addends);

#endif
