/* The levels of a finished fit, from the largest to the smallest. */
#include "compiler/plan/factor/paths/fit.h"

#include <math.h>

double fit_size(const Fit *fit, long series) {
    const State *state = &fit->state;
    double sum = 0;
    for (long row = 0; row < state->rows; row++)
        sum +=
            pow(state_mean(state, row)[series], 2) + state_covariance(state, row)[series * (state->room + 1)];
    long level = state->source[series] - state->fixed;
    return sqrt(sum / (double)state->rows * priors_kernel(&fit->priors, &fit->values, level, 1, NULL));
}

double *fit_sizes(const Fit *fit) {
    const State *state = &fit->state;
    double *sizes = NEW(fit->context, double, fit->form->level->extent);
    for (long j = state->fixed; j < state->count; j++)
        sizes[state->source[j] - state->fixed] = fit_size(fit, j);
    return sizes;
}

/* The place that each level moves to. */
static long *ranks_of(const Fit *fit) {
    long levels = fit->form->level->extent, *ranks = NEW(fit->context, long, levels);
    const double *sizes = fit_sizes(fit);
    for (long a = 0; a < levels; a++)
        for (long b = 0; b < levels; b++)
            ranks[a] += sizes[b] > sizes[a] || (sizes[b] == sizes[a] && b < a);
    return ranks;
}

static void move_coordinates(const Form *form, const long *ranks, const double *from, double *to) {
    for (long b = 0; b < form->prior_blocks.count; b++) {
        const Block *block = form->prior_blocks.items[b];
        long stride = block_stride(block, form->level->dim);
        for (long i = 0; stride && i < block->size; i++) {
            long level = i / stride % form->level->extent;
            to[block->first + i + (ranks[level] - level) * stride] = from[block->first + i];
        }
    }
}

static bool agree(double a, double b) { return fabs(a - b) <= 1e-10 * (fabs(a) + fabs(b)); }

/* Whether each level has taken its priors along. */
static bool priors_moved(const Fit *fit, const long *ranks, const PriorValues *after) {
    const PriorValues *before = &fit->values;
    long fixed = fit->state.fixed, lags = MIN(before->lags, after->lags);
    double *old = NEW(fit->context, double, lags), *new = NEW(fit->context, double, lags);
    bool same = agree(before->rest, after->rest);
    for (long level = 0; level < fit->form->level->extent; level++) {
        same &= agree(before->log_variance[fixed + level], after->log_variance[fixed + ranks[level]]);
        priors_kernel(&fit->priors, before, level, lags, old);
        priors_kernel(&fit->priors, after, ranks[level], lags, new);
        for (long lag = 0; lag < lags; lag++)
            same &= fabs(old[lag] - new[lag]) <= 1e-10 * old[0];
    }
    return same;
}

void fit_sort_levels(Fit *fit) {
    const Form *form = fit->form;
    State sorted = fit->state;
    if (form_loadings(form)->kind == WEIGHT_KNOWN || !priors_evaluate(&fit->priors, &sorted, &fit->values))
        return;
    const long *ranks = ranks_of(fit);
    sorted.point = COPY(fit->context, double, sorted.point, form->plan->coordinates->size);
    sorted.source = COPY(fit->context, long, sorted.source, sorted.room);
    move_coordinates(form, ranks, fit->state.point, sorted.point);
    for (long j = sorted.fixed; j < sorted.room; j++)
        sorted.source[j] = sorted.fixed + ranks[sorted.source[j] - sorted.fixed];
    if (!priors_evaluate(&fit->priors, &sorted, &fit->slopes) || !priors_moved(fit, ranks, &fit->slopes))
        return;
    const Path *paths = COPY(fit->context, Path, fit->paths, form->level->extent);
    for (long level = 0; level < form->level->extent; level++)
        fit->paths[ranks[level]] = paths[level];
    fit->state = sorted;
}
