/* A long sum that is quadratic in its rows of data depends on them only through their mean and covariance.
 * It is replaced by a sum over a few made-up rows with the same two, so that its cost no longer grows with
 * the data. */
#ifndef TACIT_PLAN_CONDENSE_H
#define TACIT_PLAN_CONDENSE_H

#include "compiler/ir/ir.h"

Node *condense_sums(Graph *graph, Node *root);

#endif
