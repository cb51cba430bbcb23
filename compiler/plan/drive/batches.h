/* Minibatches: the terms that lie along one dimension are estimated from a few rows, or from a few windows if
 * they read their neighbours. Only those terms are scaled up. */
#ifndef TACIT_PLAN_BATCHES_H
#define TACIT_PLAN_BATCHES_H

#include "compiler/plan/drive/windows.h"
#include "compiler/plan/state.h"

typedef enum { PORTION_TRAINING, PORTION_VALIDATION, PORTION_COUNT } Portion;

typedef LIST(long) Positions;

typedef struct {
    Plan *plan;
    Windows *windows;
    Reach reach;
    long useful;      /* positions in a window that count */
    bool same_window; /* a negative may come from its own window */
    double ramp;      /* the share of a contrast's negatives that steps use */
    Positions portions[PORTION_COUNT];
    signed char *portion_of; /* each position's, or -1 */
    Node *total;             /* the estimate, of the inputs below and the plan's unknowns */
    Nodes inputs;    /* the positions, each cell's weight, the other terms' weight, the ramp and the picks */
    double **values; /* of the inputs */
    long window_step, kept_step; /* among the weights */
    long *eligible;              /* the cells that may be negatives */
} Batches;

/* The dimension along which the plan's terms can be split, or NULL. */
const Dim *batches_dim(const Plan *plan);
/* With `validate`, a tenth of the positions is kept out of training. */
Batches *batches_create(Plan *plan, const Dim *dim, bool validate);
const char *batches_describe(const Batches *batches);
/* Sets the inputs for a step. */
void batches_draw(Batches *batches, uint64_t stream, long step);
/* How many runs judge a point: they cover the validation part if there is one, else the training part. */
long batches_judged(const Batches *batches);
/* Sets the inputs for one of them. The mean over the runs is on the scale of a step's estimate. */
void batches_judge(Batches *batches, uint64_t stream, long run);

/* The plan's objective at a mixed point, from all positions, with fresh draws. */
double batches_final(Plan *plan, const Dim *dim, bool single, const double *point);

#endif
