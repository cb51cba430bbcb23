/* Where a fit of form.h stands: its params, and normal posteriors for each row's weights and for each path.
 */
#ifndef TACIT_PLAN_PATHS_STATE_H
#define TACIT_PLAN_PATHS_STATE_H

#include "compiler/plan/factor/paths/form.h"

/* The series are the regressors, and then the paths that are alive. */
typedef struct {
    long rows, columns, fixed, count, room; /* `fixed` of the `count` series are regressors */
    long *source;                           /* each one's place among all of the form's */
    double *point;
    /* Like the point, for small latents: the curvature of the panels and paths, and a variance that allows
     * for what it trades off with. */
    double *bend, *marginal;
    double *series, *variance, *dual, *precision; /* [room, columns]; a path is K times its dual */
    double *mean;                                 /* [rows, room] */
    double *covariance;                           /* [rows, room, room] */
    double path_cost;                             /* the paths' divergence from their priors */
} State;

State state_create(const Form *form);
void state_release(Context *context, const State *state);
/* The params and the weights alone; and with the paths. */
void state_copy_rows(const Form *form, State *to, const State *from);
void state_copy(const Form *form, State *to, const State *from);
/* From the information on `size` numbers, of which the first `count` are the coordinates `at`. Returns
 * whether it left the inverse of its lower root there. */
bool state_take_marginals(State *state, long count, const long *at, long size, double *information);
/* Puts the last series in the place of one that has died. */
void state_drop(State *state, long series);
/* The same for a vector, and for a square matrix, over the series. */
void drop_entry(const State *state, double *vector, long series);
void drop_row_and_column(const State *state, double *matrix, long series);

/* Those of a set of rows for a series, or NULL. */
static inline const Weights *state_weights(const State *state, const RowSet *rows, long series) {
    return rows->weights[state->source[series]];
}
static inline double *state_mean(const State *state, long row) { return state->mean + row * state->room; }
static inline double *state_covariance(const State *state, long row) {
    return state->covariance + row * state->room * state->room;
}
static inline double second_moment(const State *state, long row, long series) {
    double mean = state_mean(state, row)[series];
    return mean * mean + state_covariance(state, row)[series * (state->room + 1)];
}
static inline long pair_count(long series) { return series * (series + 1) / 2; }
static inline long pair_index(long a, long b) { return pair_count(MAX(a, b)) + MIN(a, b); }

#endif
