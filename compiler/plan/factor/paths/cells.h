/* Passes over the panels of form.h, generated from their own log densities. Nothing as large as a panel is
 * stored.
 *
 * Each cell's predictor is taken as normal, with its exact mean and variance. With g and -h / 2 the slopes of
 * the expected log density in those two, a pass gives the quadratic that matches it, as a function of either
 * the weights or the series:   pull' z - z' curvature z / 2. */
#ifndef TACIT_PLAN_PATHS_CELLS_H
#define TACIT_PLAN_PATHS_CELLS_H

#include "compiler/lower/program.h"
#include "compiler/plan/factor/paths/state.h"

typedef struct Cells Cells;

/* The expected log density: the part that is each row's, and the whole. */
typedef struct {
    double *row, total;
} Scores;

typedef struct {
    double *pull;      /* [series, columns] */
    double *curvature; /* [pairs of series, columns] */
} ColumnModel;

typedef struct {
    double *pull;      /* [rows, room] */
    double *curvature; /* [rows, room, room] */
    double *slope,
        *steepest; /* for each coordinate of the cells' params: the gradient, and minus its slope */
} RowModel;

/* Sets the function that the plan's driver shows, and the explanation's costs. */
Cells *cells_create(const Form *form);
/* These compile narrower passes once enough paths have died to repay it. */
void cells_by_column(Cells *all, const State *state, Scores *scores, ColumnModel *model);
void cells_by_row(Cells *all, const State *state, Scores *scores, RowModel *model);
/* The expected log density, with no assumption that the predictors are normal. */
double cells_evaluate(Cells *all, const State *state);
/* The slopes g, summed within the blocks that `block` puts the timeline's columns in: [rows, blocks]. */
const double *cells_pooled_slopes(Cells *all, const State *state, const int *block, Axis *blocks);
/* An expression of the params in which to look for the cause of a value that is not finite. */
Node *cells_suspect(const Form *form);

#endif
