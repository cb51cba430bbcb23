/* The levels of a finished fit, from the largest to the smallest. */
#include "compiler/plan/factor/paths/fit.h"

#include <math.h>

double fit_size(const Fit *fit, long series) {
    const State *state = &fit->state;
    double sum = 0;
    long rows = fit->form->row_sets.items[0]->axis->extent;
    for (long row = 0; row < rows; row++)
        sum += second_moment(state, row, series);
    long level = state->source[series] - state->fixed;
    return sqrt(sum / (double)rows * priors_kernel(&fit->priors, &fit->values, level, 1, NULL));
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

/* A copy of an array that is like the point. */
static double *moved(const Form *form, const long *ranks, const double *from) {
    const Coordinates *coordinates = form->plan->coordinates;
    double *to = COPY(form->plan->context, double, from, coordinates->size);
    for (long b = 0; b < coordinates->blocks.count; b++) {
        const Block *block = coordinates->blocks.items[b];
        long stride = blocks_have(form->cell_blocks, block) ? 0 : block_stride(block, form->level->dim);
        for (long i = 0; stride && i < block->size; i++) {
            long level = i / stride % form->level->extent;
            to[block->first + i + (ranks[level] - level) * stride] = from[block->first + i];
        }
    }
    return to;
}

static bool agree(double a, double b) { return fabs(a - b) <= 1e-10 * (fabs(a) + fabs(b)); }

/* Whether each level has taken its priors along. */
static bool priors_moved(const Fit *fit, const long *ranks, const PriorValues *after) {
    const PriorValues *before = &fit->values;
    long lags = MIN(before->lags, after->lags);
    double *old = NEW(fit->context, double, lags), *new = NEW(fit->context, double, lags);
    bool same = true;
    for (long level = 0; level < fit->form->level->extent; level++) {
        for (long r = 0; r < fit->form->row_sets.count; r++) {
            long entry = fit->form->row_sets.items[r]->loadings->entry;
            same &= agree(before->log_variance[entry + level], after->log_variance[entry + ranks[level]]);
        }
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
    for (long r = 0; r < form->row_sets.count; r++)
        if (form->row_sets.items[r]->loadings->known)
            return;
    if (!priors_evaluate(&fit->priors, &sorted, &fit->values))
        return;
    const long *ranks = ranks_of(fit);
    sorted.point = moved(form, ranks, sorted.point);
    sorted.bend = moved(form, ranks, sorted.bend);
    sorted.marginal = moved(form, ranks, sorted.marginal);
    sorted.source = COPY(fit->context, long, sorted.source, sorted.room);
    for (long j = sorted.fixed; j < sorted.room; j++)
        sorted.source[j] = sorted.fixed + ranks[sorted.source[j] - sorted.fixed];
    rest_evaluate(fit->rest, &fit->state, &fit->terms);
    rest_evaluate(fit->rest, &sorted, &fit->trial);
    if (!agree(fit->terms.total, fit->trial.total) || !priors_evaluate(&fit->priors, &sorted, &fit->slopes) ||
        !priors_moved(fit, ranks, &fit->slopes))
        return;
    const Path *paths = COPY(fit->context, Path, fit->paths, form->level->extent);
    for (long level = 0; level < form->level->extent; level++)
        fit->paths[ranks[level]] = paths[level];
    fit->state = sorted;
}
