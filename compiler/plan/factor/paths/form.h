/* Tables, or panels, whose cells each have a scalar likelihood of one predictor, which is a sum of products,
 *
 *     constant[row, column] + sum over j of weight[row, j] * series[j, column].
 *
 * The first series are known regressors. The rest, one for each level, are Gaussian processes of one number
 * with stationary kernels. The panels' rows are stacked, and their columns lie on one timeline. Amplitudes go
 * to the weights if those have a prior, and else to the kernels, so every wording of a model has one form.
 *
 * Any other latent is small (small.h), and a param stands for its centre in every node here but the priors
 * and `rest`. */
#ifndef TACIT_PLAN_PATHS_FORM_H
#define TACIT_PLAN_PATHS_FORM_H

#include "compiler/plan/factor/paths/small.h"
#include "compiler/plan/factor/paths/timeline.h"

enum { MOST_REGRESSORS = 32, MOST_LEVELS = 64 };

typedef enum { WEIGHT_KNOWN, WEIGHT_POINT, WEIGHT_RANDOM } WeightKind;

/* The rows of the panels that have the same loadings. */
typedef struct {
    Axis *axis;
    long first;
    struct Weights *loadings;                                     /* which multiply the processes */
    const struct Weights *weights[MOST_REGRESSORS + MOST_LEVELS]; /* by series; NULL where they are 0 */
    Node *rest;                                                   /* the terms with a cell for each row */
} RowSet;

/* A variable that gives each row of a set its weights for `count` series, from `first`. */
typedef struct Weights {
    Variable *variable; /* NULL if they are known */
    WeightKind kind;
    RowSet *rows;
    int row_slot; /* -1 if there is one row, with no axis */
    Axes others;  /* its other axes; the series are row-major over these */
    long first, count;
    long entry;  /* its first among the series of all the weights, end to end */
    Node *known; /* over the rows and levels */
    /* The rest are over the variable's axes. A weight is the variable times `gain`, plus `shift`. */
    Node *gain, *shift;
    Node *prior; /* the expected log density, given the variable's value; or NULL */
    bool normal; /* its slopes in a weight's mean and variance give one site everywhere */
    /* The normal with the prior's centre and height there, in which steps are measured; and a number that
     * changes with anything but the prior's scale. */
    Node *centre, *log_variance, *shape;
} Weights;

typedef LIST(const Block *) Blocks;

typedef struct {
    RowSet *rows;
    Axis *column;
    long *places;                /* of its columns on the timeline; NULL if they are all of those, in order */
    bool lacks[MOST_REGRESSORS]; /* regressors that only another panel of its rows has */
    Variable *predictor;
    Node *log, *constant, *mask; /* over the rows and columns; the first is of the predictor */
    Blocks blocks;               /* the params in those */
} Panel;

typedef struct Form {
    Plan *plan;
    LIST(Panel) panels;
    LIST(RowSet *) row_sets; /* the first has an axis of the model's */
    LIST(Weights *) weights;
    long rows, regressor_count, entry_count;
    double *regressors; /* [regressor_count, columns] */
    Variable *function;
    Axis *level;
    int level_slot;           /* among the function's axes, or -1 */
    bool pinned[MOST_LEVELS]; /* by known loadings, which can be neither scaled nor mixed */
    Node *kernel;             /* over the levels, between the process's formals */
    Node *path_scale;         /* the function over its series, over the levels */
    Timeline timeline;
    Smalls smalls;
    LIST(Definition) commons; /* the small latents that have a `common` part, and that */
    Node *rest;               /* the expected sum of the terms that belong to no row */
    Node *hyperprior;         /* the terms that are of `prior_blocks`, but for the weights' priors */
    Blocks cell_blocks;       /* the panels' params that are not weights */
    Blocks prior_blocks;      /* those of the kernels, and the few that set the weights' scales */
    Blocks other_blocks;      /* the others that are not weights */
} Form;

static inline WeightKind kind_of(const Weights *weights) { return weights ? weights->kind : WEIGHT_KNOWN; }
static inline long rows_end(const RowSet *rows) { return rows->first + rows->axis->extent; }

static inline long panel_cells(const Panel *panel) {
    return panel->rows->axis->extent * panel->column->extent;
}

bool blocks_have(Blocks blocks, const Block *block);
/* The slot of a use that runs along an axis, or -1. */
int slot_along(const Node *use, const Axis *axis);
long form_cells(const Form *form);
const RowSet *form_row_set(const Form *form, long row);
/* The weights that a variable is, or NULL. */
const Weights *form_weights(const Form *form, const Variable *variable);
/* The variable's axis along the rows, if it has one, and then its others. */
Axes weights_layout(Graph *graph, const Weights *weights);
/* The step along a dimension among a block's coordinates; 0 if it has none, or `dim` is NULL. */
long block_stride(const Block *block, const Dim *dim);
/* The rows that each have their own part of a block, which no other row's cells read; or NULL. */
const RowSet *block_rows(const Form *form, const Block *block);
/* A use's position among its variable's axes, but for one slot, as one number. */
Node *use_key(Graph *graph, const Node *use, int skipped);
/* The positions along `axes` of cell `index` - `first`, in row-major order, held within their ranges. */
void cell_positions(Graph *graph, Axes axes, Axis *index, long first, Node **positions);

#endif
