/* Principal components: the start for a product of two unknowns behind a table of data. */
#ifndef TACIT_PLAN_COMPONENTS_H
#define TACIT_PLAN_COMPONENTS_H

#include "compiler/ir/ir.h"

/* The table is about the sum over `level` of scores times loadings. All three are data. */
typedef struct {
    Node *scores;   /* over the rows and `level`: uncorrelated, with a mean square of 1 */
    Node *loadings; /* over `column` and `level`, the largest first */
    Node *residual; /* over `column`: the root mean square that is left */
    double noise;   /* the sd that the components leave, as a share of the table's */
} Components;

typedef struct {
    bool standardise; /* weigh each column by its own size, as when each has its own noise */
    bool varimax;     /* rotate so that the scores are as sparse as they can be */
} ComponentOptions;

/* `table`, data over `rows` and `column`, is not centred here, and is filled in from its components where
 * `mask` is 0. Levels past the table's rank get small random values. */
Components principal_components(Graph *graph, Node *table, Node *mask, Axes rows, Axis *column, Axis *level,
                                ComponentOptions options);
/* Projects the rows of a matrix, row-major, on its `rank` leading directions. */
void keep_leading_components(Context *context, double *values, int rows, int columns, int rank);

#endif
