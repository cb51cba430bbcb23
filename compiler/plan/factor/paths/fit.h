/* Coordinate ascent on the bound of form.h. A sweep is two passes over the panels, each of which checks the
 * step before it and gives a quadratic for the next:
 *
 *  1. The paths move to the summit of theirs. With the paths maximised out, the kernels' params and a mixing
 * of the series take a scoring step, which never touches the data.
 *  2. Each row's weights and params take a Newton step. With the weights maximised out, so do their priors'
 * scales, and then the params that are left climb the terms that read no path.
 *
 * A step that lowers the bound is shortened, and a path that has lost all its weight is dropped. */
#ifndef TACIT_PLAN_PATHS_FIT_H
#define TACIT_PLAN_PATHS_FIT_H

#include "compiler/plan/factor/paths/cells.h"
#include "compiler/plan/factor/paths/priors.h"
#include "compiler/plan/factor/paths/rest.h"
#include "runtime/fit/climb.h"

enum { SOLVER_VECTORS = 5 };

typedef struct {
    const Form *form;
    Context *context;
    int threads;
    Cells *cells;
    Priors priors;
    PriorValues values, slopes; /* the first are at the state's point */
    Rest *rest;
    RestValues terms, trial; /* the first are the state's */
    double *kernel_bends;    /* like the point: the paths' information, from the last scoring step */
    Lattice lattice;
    Path *paths;                 /* by level */
    State state, before, summit; /* the last is where a scoring step sets out from */
    Scores scores, earlier;
    double bound;     /* of the state */
    double tolerance; /* the gain that is worth no further work within a step */
    ColumnModel columns, mixed;
    double *vectors; /* for conjugate gradients, each like the state's series */
    RowModel rows;
    double *shift_slopes, *shift_bends; /* [room, room]: what the columns' quadratic leaves out of a shift */
    double trust;                       /* the share of a scoring step that is taken */
    double *row_shares;
    const double *first_point; /* where the paths were born; NULL if the loadings were given */
    bool astray, own_lengths; /* the lengths that were given do not suit the inputs; they are being ignored */
    int *runs;                /* these two are scratch for the starts */
    Room start_room;
    struct Solver *solver;
    struct Scoring *scoring;
    struct Others *others;
} Fit;

static inline Path *fit_path(const Fit *fit, long series) {
    return &fit->paths[fit->state.source[series] - fit->state.fixed];
}

/* Where a series' prior is among the priors' values, for a set of rows; -1 if it has none. */
static inline long fit_entry(const Fit *fit, const RowSet *rows, long series) {
    const Weights *weights = state_weights(&fit->state, rows, series);
    return weights && weights->prior ? weights->entry + fit->state.source[series] - weights->first : -1;
}

/* Evaluates the priors at the state's point, and readies each path for them. False if they are out of range.
 */
bool fit_prepare(Fit *fit, bool exact);
/* Spaces each path's anchors for its kernel and its precisions. Returns about what that does to the bound. */
double fit_space_anchors(Fit *fit);
/* Twice as closely, for the final posterior. */
void fit_refine_anchors(Fit *fit);
/* Sets the variances and the divergence from the state's precisions and duals; the paths must be K times
 * those. Returns the sum of the penalties, or NaN. */
double fit_covariances(Fit *fit);
/* Moves the paths to the summit of a quadratic, and returns its height there less their divergence. `guess`,
 * which may be NULL, is like the state's series. */
double fit_solve(Fit *fit, const ColumnModel *model, const double *guess);
/* The scoring step from that summit. Returns whether it was taken. */
bool fit_move(Fit *fit, double height);
/* The variance, as that step saw it, of how much of path `a`'s weights goes into series `b`'s. */
double fit_mixing_variance(const Fit *fit, long a, long b);
/* A kernel's spectrum at `count` frequencies up to the highest, as a copy of finite length shows it. */
const double *fit_spectrum(Fit *fit, long series, long *count);

/* The terms of rest.h, which it brings up to date, plus the weights' entropy. */
double fit_rest(Fit *fit);
/* Moves the weights to the summit of the rows' quadratic under their priors. The terms must be up to date,
 * and are again after it. */
void fit_solve_rows(Fit *fit);
/* The step of the params that no panel reads, from that summit to the next. */
void fit_step_hypers(Fit *fit);
/* Whether the `slopes` are those of a coordinate that changes the scale of some prior, and no shape. */
bool fit_only_scales(const Fit *fit);
/* A pass over the table, which sets the bound and says whether that is finite. */
bool fit_pass(Fit *fit, bool by_row);
/* The step of the rows, from a pass by row. It ends with one by column, or by row if there are no paths yet.
 */
void fit_step_rows(Fit *fit);
/* Drops the paths that count for nothing, from a pass by row. */
void fit_drop_paths(Fit *fit);

/* Takes the coordinates that are a dead series' alone from `point`; with none, sends its variance to the
 * floor. */
void fit_reset_priors(Fit *fit, long dead, const double *point);

void fit_start_point(const Fit *fit, uint64_t seed, int start, double *point);
/* From the state's point, leaves a state, its bound, and a pass by column. False if that is not finite. */
bool fit_start(Fit *fit, int start);
/* The same with one more path, if one is dead and the residuals have a striking component; else false, with
 * the state perhaps spoilt. */
bool fit_revive(Fit *fit);
/* The step of the paths, from a pass by column. It ends with one by row. */
void fit_step_paths(Fit *fit, bool with_moves);

/* The root mean square that a path adds to the predictors; and that of each level, 0 for the dead. */
double fit_size(const Fit *fit, long series);
double *fit_sizes(const Fit *fit);
/* Puts the levels in order of size, if the model treats them alike. */
void fit_sort_levels(Fit *fit);
/* The covariance of two paths at a point is the fit's, plus their `excess` times each one's gain there. */
typedef struct {
    double *excess; /* [levels, levels]; NULL if it is slight */
    double *usual;  /* by level: the fit's variance at an average point */
} Overlap;

Overlap fit_overlap(Fit *fit);
double overlap_gain(double usual, double prior, double variance);
/* Works out the posterior at every point, leaves its record, and returns the bound, properly evaluated.
 * `errors` may be NULL. */
struct ParamErrors;
double fit_finish(Fit *fit, const struct ParamErrors *errors);

#endif
