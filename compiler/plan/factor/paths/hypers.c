/* The step (fit.h) of the params that no panel reads: the scales of the weights' priors by MacKay's update,
 * with the weights maximised out, and any others by L-BFGS on the terms of rest.h. */
#include "compiler/plan/factor/paths/fit.h"

#include <cblas.h>
#include <math.h>

enum { ROUNDS = 3, MOST_ITERATIONS = 20 };
static const double LONGEST_STEP = 2, FLAT_SHAPE = 1e-6;

/* The slopes in each of the priors' coordinates. */
typedef struct {
    double *levers; /* [coordinates, entries]: of the log variances */
    double *hyperprior, *bend;
    bool *shapes; /* [coordinates, series]: whether it changes that path's kernel */
    bool *scales; /* it changes the scale of some prior, and nothing else of any */
} PriorSlopes;

static PriorSlopes take_prior_slopes(Fit *fit) {
    const State *state = &fit->state;
    Context *context = fit->context;
    long count = fit->priors.count, entries = fit->form->entry_count;
    PriorSlopes prior = {NEW(context, double, count *entries), NEW(context, double, count),
                         NEW(context, double, count), NEW(context, bool, count * state->room),
                         NEW(context, bool, count)};
    for (long i = 0; i < count; i++) {
        prior.bend[i] = priors_slopes(&fit->priors, state->point, i, 1, &fit->slopes);
        prior.hyperprior[i] = fit->slopes.rest;
        prior.scales[i] = fit_only_scales(fit);
        cblas_dcopy((int)entries, fit->slopes.log_variance, 1, prior.levers + i * entries, 1);
        for (long j = state->fixed; j < state->room; j++) {
            long level = state->source[j] - state->fixed;
            prior.shapes[i * state->room + j] =
                priors_kernel(&fit->priors, &fit->slopes, level, fit->slopes.lags, NULL) >
                FLAT_KERNEL * priors_kernel(&fit->priors, &fit->values, level, 1, NULL);
        }
    }
    return prior;
}

bool fit_only_scales(const Fit *fit) {
    bool scales = false;
    for (long e = 0; e < fit->form->entry_count; e++) {
        if (fabs(fit->slopes.shape[e]) > FLAT_SHAPE)
            return false;
        scales |= fit->slopes.log_variance[e] != 0;
    }
    return scales;
}

/* The first lever of a coordinate on the series from `first` to before `end`, or 0. */
static double lever_on(const Fit *fit, PriorSlopes prior, long coordinate, long first, long end) {
    for (long r = 0; r < fit->form->row_sets.count; r++)
        for (long j = first; j < end; j++) {
            long entry = fit_entry(fit, fit->form->row_sets.items[r], j);
            if (entry >= 0 && prior.levers[coordinate * fit->form->entry_count + entry] != 0)
                return prior.levers[coordinate * fit->form->entry_count + entry];
        }
    return 0;
}

static bool shapes_a_path(const Fit *fit, PriorSlopes prior, long coordinate) {
    for (long j = fit->state.fixed; j < fit->state.count; j++)
        if (prior.shapes[coordinate * fit->state.room + j])
            return true;
    return false;
}

static bool is_living_scale(const Fit *fit, PriorSlopes prior, long coordinate) {
    return prior.scales[coordinate] && !shapes_a_path(fit, prior, coordinate) &&
           lever_on(fit, prior, coordinate, 0, fit->state.count) != 0;
}

/* MacKay's update, as a scoring step, so that it serves variances that are shared, or functions of params. */
static void step_scales(Fit *fit, PriorSlopes prior, double *information, double *step) {
    State *state = &fit->state;
    long count = fit->priors.count, entries = fit->form->entry_count;
    for (long i = 0; i < count * count; i++)
        information[i] = i % (count + 1)                          ? 0
                         : is_living_scale(fit, prior, i / count) ? prior.bend[i / count]
                                                                  : FROZEN;
    for (long i = 0; i < count; i++)
        step[i] = fit->terms.gradient[fit->priors.at[i]];
    for (long r = 0; r < fit->form->row_sets.count; r++)
        for (long j = 0; j < state->count; j++) {
            const RowSet *rows = fit->form->row_sets.items[r];
            long entry = fit_entry(fit, rows, j);
            if (entry < 0)
                continue;
            double squares = 1e-30, known = 1e-30;
            for (long row = rows->first; row < rows_end(rows); row++) {
                PriorSite site = fit->terms.sites[row * state->room + j];
                squares += MAX(-site.slope * site.departure, 0);
                known += MAX(1 - state_covariance(state, row)[j * (state->room + 1)] * site.precision, 0);
            }
            double ratio = log(squares / known);
            cblas_dger(CblasRowMajor, (int)count, (int)count,
                       (fabs(ratio) > 1e-6 ? (squares - known) / ratio : known) / 2, prior.levers + entry,
                       (int)entries, prior.levers + entry, (int)entries, information, (int)count);
        }
    priors_step(&fit->priors, state->point, count, information, step, LONGEST_STEP);
    for (long i = 0; i < count; i++)
        state->point[fit->priors.at[i]] += is_living_scale(fit, prior, i) ? step[i] : 0;
}

/* The coordinates of the priors, and then those of the other blocks. */
typedef struct Others {
    LIST(long) at;
    double *lower, *upper, *gradient;
    Climb *climb;
} Others;

static Others *others_of(Fit *fit) {
    if (fit->others)
        return fit->others;
    Others *others = fit->others = NEW(fit->context, Others, 1);
    for (long i = 0; i < fit->priors.count; i++)
        PUSH(fit->context, others->at, fit->priors.at[i]);
    for (long b = 0; b < fit->form->other_blocks.count; b++)
        for (long i = 0; i < fit->form->other_blocks.items[b]->size; i++)
            PUSH(fit->context, others->at, fit->form->other_blocks.items[b]->first + i);
    double **arrays[] = {&others->lower, &others->upper, &others->gradient};
    for (int i = 0; i < COUNT_OF(arrays); i++)
        *arrays[i] = NEW(fit->context, double, others->at.count);
    others->climb = climb_create(fit->context, others->at.count, others->lower, others->upper);
    return others;
}

/* With the weights held. Returns whether anything moved. */
static bool climb_others(Fit *fit, const PriorSlopes *prior) {
    const Coordinates *coordinates = fit->form->plan->coordinates;
    State *state = &fit->state;
    Others *others = others_of(fit);
    Climb *climb = others->climb;
    bool sloped = false;
    for (long i = 0; i < others->at.count; i++) {
        long at = others->at.items[i];
        bool held = i < fit->priors.count && (!prior || prior->scales[i] || shapes_a_path(fit, *prior, i));
        climb->trial[i] = state->point[at];
        others->lower[i] = held ? state->point[at] : coordinates->lower[at];
        others->upper[i] = held ? state->point[at] : coordinates->upper[at];
        sloped |= !held && fit->terms.gradient[at] != 0;
    }
    if (!sloped)
        return false;
    climb_begin(climb, MOST_ITERATIONS);
    for (bool last = false; !last;) {
        last = climb->state != CLIMB_RUNNING;
        for (long i = 0; i < others->at.count; i++)
            state->point[others->at.items[i]] = last ? climb->point[i] : climb->trial[i];
        rest_evaluate(fit->rest, state, &fit->terms);
        for (long i = 0; i < others->at.count; i++)
            others->gradient[i] =
                others->lower[i] < others->upper[i] ? fit->terms.gradient[others->at.items[i]] : 0;
        if (!last)
            climb_tell(climb, fit->terms.total, others->gradient, 1);
    }
    return true;
}

void fit_step_hypers(Fit *fit) {
    long count = fit->priors.count;
    bool scaled = count && fit->state.count > fit->state.fixed;
    PriorSlopes prior = scaled ? take_prior_slopes(fit) : (PriorSlopes){0};
    double *information = NEW(fit->context, double, count *(count + 1));
    for (int round = 0; round < ROUNDS; round++) {
        if (scaled) {
            step_scales(fit, prior, information, information + count * count);
            rest_evaluate(fit->rest, &fit->state, &fit->terms);
            fit_solve_rows(fit);
        }
        if (climb_others(fit, scaled ? &prior : NULL))
            fit_solve_rows(fit);
    }
    context_release(fit->context, information);
    context_release(fit->context, prior.levers);
    priors_evaluate(&fit->priors, &fit->state, &fit->values);
}

void fit_reset_priors(Fit *fit, long dead, const double *point) {
    const Coordinates *coordinates = fit->form->plan->coordinates;
    State *state = &fit->state;
    PriorSlopes prior = take_prior_slopes(fit);
    for (long i = 0; i < fit->priors.count; i++) {
        bool own = !shapes_a_path(fit, prior, i) && lever_on(fit, prior, i, 0, state->count) == 0;
        long at = fit->priors.at[i];
        double lever = lever_on(fit, prior, i, dead, dead + 1);
        double end = lever > 0 ? coordinates->lower[at] + 1e-3 : coordinates->upper[at] - 1e-3;
        if (own && point && (lever != 0 || prior.shapes[i * state->room + dead]))
            state->point[at] = point[at];
        else if (own && lever != 0 && prior.hyperprior[i] == 0 && isfinite(end))
            state->point[at] = end;
    }
}
