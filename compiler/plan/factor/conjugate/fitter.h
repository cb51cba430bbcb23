/* The state of one collapsed part's fit (collapsed.h), which its bound, its search and its driver share. */
#ifndef TACIT_PLAN_CONJUGATE_FITTER_H
#define TACIT_PLAN_CONJUGATE_FITTER_H

#include "compiler/plan/drive/pass.h"
#include "compiler/plan/factor/conjugate/collapsed.h"
#include "runtime/cluster/membership.h"
#include "runtime/fit/climb.h"

typedef struct {
    const Collapsed *collapsed;
    Plan own;     /* with the part's coordinates */
    Driver rest;  /* of the plan */
    Pass *pass;   /* the bound less the entropy, its slopes, and last each table's prior */
    Nodes census; /* inputs: for each table, the chances and sizes of its cells, and then of its totals */
    Tokens tokens;
    Membership membership;
    Climb *climb;
    double *slopes;
    const double **priors, **guides; /* for each table; there are no guides unless a start was given */
    bool labelled;                   /* a start was given for some tokens' levels */
    uint64_t seed;
    double copies, tolerance;
    double best, *best_point; /* of any run */
    bool leads;               /* the membership is of that run */
    float *spare;             /* and otherwise these are its responsibilities */
    Ranked *pairs;            /* of its levels, once moves have begun */
    const Ranked *merged;     /* by the coming run, if that is a move */
    double sweeps_left;       /* for moves that nothing calls for */
} Fitter;

static inline Axes table_layout(Graph *graph, const CollapsedTable *table) {
    return axes_union(graph, table_rows(table), AXES(table->level));
}

/* Whether the first start is the user's or an earlier fit's. */
static inline bool fitter_is_given(const Fitter *fitter) {
    return fitter->own.goal != GOAL_FIT || fitter->guides || fitter->labelled;
}

void fitter_build_bound(Fitter *fitter);
/* Generates its code, once there is a membership for it to read. */
void fitter_connect_bound(Fitter *fitter);
/* At the last census. It leaves its slopes in the fitter. */
double fitter_bound(const Fitter *fitter, const double *point);
/* Sets the priors to those of the point at which the bound was last taken. */
void fitter_read_priors(Fitter *fitter);

/* The tokens must have been gathered. Leaves the membership and the priors at the summit. */
Summit fitter_search(Fitter *fitter, Control control);

#endif
