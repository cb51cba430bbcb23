/* Weighted least squares on a design that is given as data expressions, for each of the separate problems. */
#ifndef TACIT_PLAN_START_DESIGN_H
#define TACIT_PLAN_START_DESIGN_H

#include "compiler/ir/ir.h"
#include "runtime/linalg/envelope.h"

enum { LARGEST_DENSE_DESIGN = 400 };

/* In each row, `value` is added to the column at `place`, for each position of `summed`. */
typedef struct {
    Node *value, *place;
    Axes summed;
} Regressor;

typedef struct {
    Graph *graph;
    long size; /* its columns */
    LIST(Regressor) regressors;
    Axes rows, problems;
    Node *weight, *target; /* a row of weight 0 may hold anything */
    /* [problems, size]: a normal prior on each coefficient, in the units of the weights; or NULL. */
    const double *prior_mean, *prior_precision;
} Design;

typedef struct {
    double *solution; /* [problems, size] */
    /* The Cholesky factor of each problem's normal matrix, whose row i is the design's column order[i]. It is
     * NULL if there was no room for it, and each coefficient was then fitted alone. */
    double *factors;
    Envelope envelope;
    long *order;
    double least_pivot; /* 1 if the columns are orthogonal, and near 0 if some are nearly collinear */
} Regression;

/* Whether some regressor is more than an indicator. Only such a large design is solved jointly. */
bool design_has_predictors(const Design *design);
Regression design_solve(const Design *design);

#endif
