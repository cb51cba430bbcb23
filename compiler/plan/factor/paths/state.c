#include "compiler/plan/factor/paths/state.h"

#include "runtime/linalg/dense.h"

#include <cblas.h>
#include <string.h>

static void copy(double *to, const double *from, long count) {
    memmove(to, from, (size_t)count * sizeof *to);
}

State state_create(const Form *form) {
    Context *context = form->plan->context;
    long rows = form->rows, columns = form->timeline.columns;
    long room = form->regressor_count + form->level->extent;
    State state = {rows, columns, form->regressor_count, room, room, .source = NEW(context, long, room)};
    double **arrays[] = {&state.series, &state.variance, &state.dual, &state.precision};
    for (int i = 0; i < COUNT_OF(arrays); i++)
        *arrays[i] = NEW(context, double, room *columns);
    state.point = NEW(context, double, form->plan->coordinates->size);
    state.bend = NEW(context, double, form->plan->coordinates->size);
    state.marginal = NEW(context, double, form->plan->coordinates->size);
    state.mean = NEW(context, double, rows *room);
    state.covariance = NEW(context, double, rows *room *room);
    for (long j = 0; j < room; j++)
        state.source[j] = j;
    copy(state.series, form->regressors, state.fixed * columns);
    return state;
}

void state_release(Context *context, const State *state) {
    const double *arrays[] = {state->series,    state->variance, state->dual,
                              state->precision, state->mean,     state->covariance};
    for (int i = 0; i < COUNT_OF(arrays); i++)
        context_release(context, arrays[i]);
}

void state_copy_rows(const Form *form, State *to, const State *from) {
    copy(to->point, from->point, form->plan->coordinates->size);
    copy(to->bend, from->bend, form->plan->coordinates->size);
    copy(to->marginal, from->marginal, form->plan->coordinates->size);
    copy(to->mean, from->mean, from->rows * from->room);
    copy(to->covariance, from->covariance, from->rows * from->room * from->room);
}

static void copy_series(State *to, long place, const State *from, long first, long count) {
    double *const targets[] = {to->series, to->variance, to->dual, to->precision};
    const double *const sources[] = {from->series, from->variance, from->dual, from->precision};
    for (int i = 0; i < COUNT_OF(targets); i++)
        copy(targets[i] + place * to->columns, sources[i] + first * to->columns, count * to->columns);
}

void state_copy(const Form *form, State *to, const State *from) {
    state_copy_rows(form, to, from);
    copy_series(to, from->fixed, from, from->fixed, from->count - from->fixed);
    memcpy(to->source, from->source, (size_t)from->room * sizeof *to->source);
    to->count = from->count;
    to->path_cost = from->path_cost;
}

bool state_take_marginals(State *state, long count, const long *at, long size, double *information) {
    if (!size || !dense_cholesky((int)size, information, (int)size) ||
        !dense_lower_inverse((int)size, information, (int)size))
        return false;
    for (long i = 0; i < count; i++) {
        const double *column = information + i * (size + 1);
        state->marginal[at[i]] = cblas_ddot((int)(size - i), column, (int)size, column, (int)size);
    }
    return true;
}

void drop_entry(const State *state, double *vector, long series) {
    vector[series] = vector[state->count - 1];
    vector[state->count - 1] = 0;
}

void drop_row_and_column(const State *state, double *matrix, long series) {
    double *last = matrix + (state->count - 1) * state->room;
    copy(matrix + series * state->room, last, state->room);
    memset(last, 0, (size_t)state->room * sizeof *last);
    for (long j = 0; j < state->count; j++)
        drop_entry(state, matrix + j * state->room, series);
}

void state_drop(State *state, long series) {
    for (long row = 0; row < state->rows; row++) {
        drop_entry(state, state_mean(state, row), series);
        drop_row_and_column(state, state_covariance(state, row), series);
    }
    long last = --state->count, dead = state->source[series];
    copy_series(state, series, state, last, 1);
    state->source[series] = state->source[last];
    state->source[last] = dead;
}
