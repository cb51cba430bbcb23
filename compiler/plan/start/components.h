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

typedef struct {
    int row, column;
    double value;
} Cell;

/* Cells that are not listed are missing, and any may be listed twice. */
typedef struct {
    long rows, columns, count;
    Cell *cells;
} SparseTable;

/* Scores as above, [rows, levels], of a table whose columns are centred here, and its rows too if asked. Its
 * values are overwritten. NULL if it has fewer components. */
double *sparse_scores(Context *context, SparseTable table, int levels, bool centre_rows);

#endif
