/* A table whose cells have a scalar likelihood of one predictor, which is a sum of products,
 *
 *     constant[row, column] + sum over j of weight[row, j] * series[j, column].
 *
 * The first series are known regressors. The rest, one for each level, are Gaussian processes of one number
 * with stationary kernels. Amplitudes go to the weights if those have a prior, and else to the kernels, so
 * every wording of a model has one form. */
#ifndef TACIT_PLAN_PATHS_FORM_H
#define TACIT_PLAN_PATHS_FORM_H

#include "compiler/plan/factor/paths/timeline.h"
#include "compiler/plan/start/coordinates.h"

typedef enum { WEIGHT_KNOWN, WEIGHT_POINT, WEIGHT_RANDOM } WeightKind;

/* A variable that gives each row its weights for `count` series, from `first`. */
typedef struct {
    Variable *variable; /* NULL if they are known */
    WeightKind kind;
    int row_slot;
    Axes others; /* its other axes; the series are row-major over these */
    long first, count;
    Node *mean, *variance; /* of a normal prior on the weights, over `others`; or NULL */
    Node *gain;            /* a weight over the variable, over `others` */
} Weights;

typedef struct Form {
    Plan *plan;
    Axis *row, *column, *level;
    Variable *predictor;
    Node *log, *constant, *mask; /* over the rows and columns; the first is of the predictor */
    Node *rest, *row_rest;       /* the terms of params alone; the second is over the rows */
    LIST(Weights) weights;       /* the loadings, which multiply the processes, come last */
    long regressor_count;
    double *regressors; /* [regressor_count, columns] */
    Node *known;        /* the loadings over the rows and levels, if they are known */
    Variable *function;
    int level_slot;   /* among the function's axes, or -1 */
    Node *kernel;     /* over the levels, between the process's formals */
    Node *path_scale; /* the function over its series, over the levels */
    Timeline timeline;
    LIST(const Block *) prior_blocks; /* the params of the kernels and of the weights' priors */
    LIST(const Block *) cell_blocks;  /* the other params that are not weights */
} Form;

static inline const Weights *form_loadings(const Form *form) {
    return &form->weights.items[form->weights.count - 1];
}

/* The weights that a series belongs to. */
const Weights *form_weights(const Form *form, long series);
/* The step along a dimension among a block's coordinates; 0 if it has none, or `dim` is NULL. */
long block_stride(const Block *block, const Dim *dim);
/* A use's position among its variable's axes, but for one slot, as one number. */
Node *use_key(Graph *graph, const Node *use, int skipped);
/* The positions along `axes` of cell `index` - `first`, in row-major order, held within their ranges. */
void cell_positions(Graph *graph, Axes axes, Axis *index, long first, Node **positions);

#endif
