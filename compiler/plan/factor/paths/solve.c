/* The paths under a quadratic: their covariances one by one, and their means together by conjugate gradients.
 */
#include "compiler/plan/factor/paths/fit.h"

#include <cblas.h>
#include <float.h>
#include <math.h>
#include <string.h>

enum { MOST_GRADIENT_STEPS = 30, MOST_RETREATS = 6, TILE = 1024 };
/* A spectrum is taken to end where it is this share of its peak, and this share of the noise. */
static const double FAINT = 0.01, DROWNED = 0.03;
/* The error that cutting a kernel short may leave in B. */
static const double TRUNCATION = 0.01;
/* Multiplications that factorising may take: for each column, and in any case. */
static const double WORK_PER_COLUMN = 8000, WORK = 1e8;

typedef struct Solver {
    double *residual, *step, *step_dual, *direction, *direction_dual; /* each like the state's series */
    double *sums;                                                     /* for each series */
    Room kernel, signal, modes;
    Room *spectra;
    long length;
    Fourier *fourier;
} Solver;

static Solver *solver_of(Fit *fit) {
    if (fit->solver)
        return fit->solver;
    Solver *solver = fit->solver = NEW(fit->context, Solver, 1);
    double **arrays[] = {&solver->residual, &solver->step, &solver->step_dual, &solver->direction,
                         &solver->direction_dual};
    for (int i = 0; i < COUNT_OF(arrays); i++)
        *arrays[i] = fit->vectors + i * fit->state.room * fit->state.columns;
    solver->sums = NEW(fit->context, double, 2 * fit->state.room);
    solver->spectra = NEW(fit->context, Room, fit->state.room);
    return solver;
}

static long reach_of(const Fit *fit, long series) {
    return fit->values.reach[fit->state.source[series] - fit->state.fixed];
}

static long longest_reach(const Fit *fit) {
    long longest = 1;
    for (long j = fit->state.fixed; j < fit->state.count; j++)
        longest = MAX(longest, reach_of(fit, j));
    return longest;
}

static bool widen_lattice(Fit *fit) {
    Lattice *lattice = &fit->lattice;
    long reach = longest_reach(fit);
    if (reach <= lattice->layout.pad && 4 * reach > lattice->layout.pad)
        return true;
    Layout layout =
        timeline_lay_out(fit->context, lattice->timeline, MIN(3 * reach / 2, lattice->timeline->span));
    bool affordable = layout.length <= MAX(256 * lattice->timeline->time.count, 1 << 22);
    context_release(fit->context, affordable ? lattice->layout.cell : layout.cell);
    context_release(fit->context, affordable ? lattice->layout.share : layout.share);
    if (affordable && layout.length != lattice->layout.length)
        lattice->fourier = fourier_plan(fit->context, lattice->fourier, layout.length);
    lattice->layout = affordable ? layout : lattice->layout;
    return affordable;
}

static double *kernel_of(Fit *fit, long series) {
    double *kernel = room_for(fit->context, &solver_of(fit)->kernel, reach_of(fit, series));
    priors_kernel(&fit->priors, &fit->values, fit->state.source[series] - fit->state.fixed,
                  reach_of(fit, series), kernel);
    return kernel;
}

/* The least stride at which the band's factorisation is affordable. */
static long affordable_stride(const Fit *fit, long series) {
    const Timeline *timeline = &fit->form->timeline;
    double columns = (double)timeline->columns, spacing = timeline->gap / timeline->step;
    double reach = fmin((double)reach_of(fit, series) / spacing, columns);
    double thinning = cbrt(columns * reach * reach / (WORK_PER_COLUMN * columns + WORK));
    return thinning > 1 ? (long)ceil(thinning * spacing) : 1;
}

bool fit_prepare(Fit *fit, bool exact) {
    const State *state = &fit->state;
    if (!priors_evaluate(&fit->priors, state, &fit->values) || !widen_lattice(fit))
        return false;
    for (long j = state->fixed; j < state->count; j++) {
        Path *path = fit_path(fit, j);
        path->lattice = &fit->lattice;
        path->stride = MAX(path->stride, (affordable_stride(fit, j) + 1) / 2);
        path_prepare(fit->context, path, kernel_of(fit, j), reach_of(fit, j), exact);
    }
#pragma omp parallel for schedule(dynamic) num_threads(fit->threads)
    for (long j = state->fixed; j < state->count; j++)
        path_transform(fit_path(fit, j));
    return true;
}

const double *fit_spectrum(Fit *fit, long series, long *count) {
    Solver *solver = solver_of(fit);
    long least = MAX(2 * longest_reach(fit), 256);
    if (solver->length < least || solver->length > 8 * least)
        solver->fourier =
            fourier_plan(fit->context, solver->fourier, solver->length = fourier_length(2 * least));
    double *signal = room_for(fit->context, &solver->signal, solver->length);
    double *modes = room_for(fit->context, &solver->modes, solver->length + 2);
    double *spectrum = room_for(fit->context, &solver->spectra[series], *count = solver->length / 2 + 1);
    const double *kernel = kernel_of(fit, series), span = (double)fit->form->timeline.span;
    bool cut_short = reach_of(fit, series) == fit->form->timeline.span;
    memset(signal, 0, (size_t)solver->length * sizeof *signal);
    for (long lag = 0; lag < reach_of(fit, series); lag++)
        signal[lag] = signal[(solver->length - lag) % solver->length] =
            kernel[lag] * (cut_short ? exp(-9 * pow((double)lag / span, 2)) : 1);
    fourier_forward(solver->fourier, signal, modes);
    for (long k = 0; k < *count; k++)
        spectrum[k] = MAX(modes[2 * k], 0);
    return spectrum;
}

/* The widest stride whose anchors see every frequency that matters. */
static long ideal_stride(Fit *fit, long series) {
    const Timeline *timeline = &fit->form->timeline;
    const double *precision = fit->state.precision + series * fit->state.columns;
    double sum = 1e-300, squares = 0, peak = 0;
    for (long t = 0; t < fit->state.columns; t++) {
        sum += precision[t];
        squares += precision[t] * precision[t];
    }
    long count;
    const double *spectrum = fit_spectrum(fit, series, &count);
    for (long k = 0; k < count; k++)
        peak = MAX(peak, spectrum[k]);
    double faint = fmin(FAINT * peak, DROWNED * sum / squares * timeline->gap / timeline->step);
    long end = MAX(count - 1, 1);
    while (end > 1 && spectrum[end - 1] < faint)
        end--;
    return (count - 1) / end;
}

/* The greater the precision, the further out a kernel must be followed. */
static void sharpen_kernels(Fit *fit) {
    State *state = &fit->state;
    double negligible = fit->priors.negligible;
    for (long j = state->fixed; j < state->count; j++) {
        const double *precision = fit->columns.curvature + pair_index(j, j) * state->columns;
        double signal =
            precision[cblas_idamax((int)state->columns, precision, 1)] * fit_path(fit, j)->kernel.at[0];
        negligible = fmin(negligible, TRUNCATION / (signal * (double)reach_of(fit, j)));
    }
    if (!(negligible < fit->priors.negligible && fit->priors.negligible > DBL_EPSILON))
        return;
    fit->priors.negligible = fmax(negligible / 100, DBL_EPSILON);
    fit_prepare(fit, false);
    for (long j = state->fixed, first = j * state->columns; j < state->count; j++, first += state->columns)
        path_convolve(fit_path(fit, j), state->dual + first, state->columns, state->series + first);
    fit_covariances(fit);
}

double fit_space_anchors(Fit *fit) {
    double change = 0;
    for (long j = fit->state.fixed; j < fit->state.count; j++) {
        Path *path = fit_path(fit, j);
        long ideal = ideal_stride(fit, j), stride = MAX(ideal, affordable_stride(fit, j));
        if (5 * stride >= 4 * path->stride && 2 * stride < 3 * path->stride &&
            (path->coarse || 2 * path->stride < 3 * ideal + 1))
            continue;
        double before = path_penalty(path);
        path->stride = stride;
        path->coarse = 2 * stride > 3 * ideal;
        path_prepare(fit->context, path, kernel_of(fit, j), reach_of(fit, j), false);
        if (path_factorise(path, fit->state.precision + j * fit->state.columns))
            change -= (path_penalty(path) - before) / 2;
    }
    return change;
}

void fit_refine_anchors(Fit *fit) {
    for (long j = fit->state.fixed; j < fit->state.count; j++)
        fit_path(fit, j)->stride = MAX(MAX(ideal_stride(fit, j) / 2, 1), affordable_stride(fit, j));
}

static double sum_over_paths(const Fit *fit, const double *values) {
    double sum = 0;
    for (long j = fit->state.fixed; j < fit->state.count; j++)
        sum += values[j];
    return sum;
}

static double dot(const State *state, const double *a, const double *b, long series) {
    return cblas_ddot((int)state->columns, a + series * state->columns, 1, b + series * state->columns, 1);
}

static double mean_cost(const State *state) {
    double cost = 0;
    for (long j = state->fixed; j < state->count; j++)
        cost += dot(state, state->dual, state->series, j) / 2;
    return cost;
}

double fit_covariances(Fit *fit) {
    State *state = &fit->state;
    double *sums = solver_of(fit)->sums, *penalties = sums + state->room;
#pragma omp parallel for schedule(dynamic) num_threads(fit->threads)
    for (long j = state->fixed; j < state->count; j++) {
        Path *path = fit_path(fit, j);
        bool done = path_factorise(path, state->precision + j * state->columns);
        sums[j] = done ? path_variances(path, state->variance + j * state->columns) : NAN;
        penalties[j] = done ? path_penalty(path) : NAN;
    }
    state->path_cost = sum_over_paths(fit, sums) + mean_cost(state);
    return sum_over_paths(fit, penalties);
}

/* The curvature times `values`, among the series from `first`. */
static void apply_curvature(const Fit *fit, const ColumnModel *model, long first, const double *values,
                            double *result) {
    long columns = fit->state.columns, count = fit->state.count;
#pragma omp parallel for num_threads(fit->threads)
    for (long begin = 0; begin < columns; begin += TILE) {
        long length = MIN(TILE, columns - begin);
        for (long a = first; a < count; a++) {
            double *sum = result + a * columns + begin;
            memset(sum, 0, (size_t)length * sizeof *sum);
            for (long b = first; b < count; b++) {
                const double *curvature = model->curvature + pair_index(a, b) * columns + begin;
                const double *value = values + b * columns + begin;
#pragma omp simd
                for (long t = 0; t < length; t++)
                    sum[t] += curvature[t] * value[t];
            }
        }
    }
}

/* Preconditions the residual, and returns its product with the result: about twice the nats left to gain. */
static double precondition(const Fit *fit) {
    const State *state = &fit->state;
    const Solver *solver = fit->solver;
#pragma omp parallel for schedule(dynamic) num_threads(fit->threads)
    for (long j = state->fixed; j < state->count; j++) {
        long first = j * state->columns;
        path_precondition(fit_path(fit, j), solver->residual + first, solver->step_dual + first,
                          solver->step + first);
        solver->sums[j] = dot(state, solver->residual, solver->step, j);
    }
    return sum_over_paths(fit, solver->sums);
}

/* Every vector is kept with its dual, so K is never inverted. Returns the gain. */
static double conjugate_gradients(Fit *fit, const ColumnModel *model) {
    State *state = &fit->state;
    const Solver *solver = fit->solver;
    long first = state->fixed * state->columns, end = state->count * state->columns;
    double gain = 0, last = INFINITY, *product = solver->step;
    for (int step = 0; step < MOST_GRADIENT_STEPS; step++) {
        double promise = precondition(fit), kept = promise / last;
        if (!(promise > 0))
            break;
#pragma omp parallel for simd num_threads(fit->threads)
        for (long i = first; i < end; i++) {
            solver->direction[i] = solver->step[i] + (step ? kept * solver->direction[i] : 0);
            solver->direction_dual[i] = solver->step_dual[i] + (step ? kept * solver->direction_dual[i] : 0);
        }
        apply_curvature(fit, model, state->fixed, solver->direction, product);
        double bend = 0;
        for (long j = state->fixed; j < state->count; j++)
            bend += dot(state, solver->direction, product, j) +
                    dot(state, solver->direction, solver->direction_dual, j);
        if (!(bend > 0))
            break;
        double length = promise / bend;
#pragma omp parallel for simd num_threads(fit->threads)
        for (long i = first; i < end; i++) {
            state->series[i] += length * solver->direction[i];
            state->dual[i] += length * solver->direction_dual[i];
            solver->residual[i] -= length * (product[i] + solver->direction_dual[i]);
        }
        gain += length * promise / 2;
        last = promise;
        if (length * promise / 2 < fit->tolerance)
            break;
    }
    return gain;
}

/* Draws each path alone toward `target`, wherever its precision is high. */
static void approach(const Fit *fit, const double *target) {
    const State *state = &fit->state;
    const Solver *solver = fit->solver;
#pragma omp parallel for schedule(dynamic) num_threads(fit->threads)
    for (long j = state->fixed; j < state->count; j++) {
        long first = j * state->columns, end = first + state->columns;
        for (long i = first; i < end; i++)
            solver->residual[i] = state->precision[i] * (target[i] - state->series[i]);
        path_precondition(fit_path(fit, j), solver->residual + first, solver->step_dual + first,
                          solver->step + first);
        double bend = 0;
        for (long i = first; i < end; i++)
            bend += solver->step[i] * (state->precision[i] * solver->step[i] + solver->step_dual[i]);
        double length = bend > 0 ? dot(state, solver->residual, solver->step, j) / bend : 0;
        cblas_daxpy((int)state->columns, length, solver->step + first, 1, state->series + first, 1);
        cblas_daxpy((int)state->columns, length, solver->step_dual + first, 1, state->dual + first, 1);
    }
}

double fit_solve(Fit *fit, const ColumnModel *model, const double *guess) {
    State *state = &fit->state;
    double *residual = solver_of(fit)->residual, height = 0;
    long columns = state->columns;
    for (long j = state->fixed; j < state->count; j++)
        cblas_dcopy((int)columns, model->curvature + pair_index(j, j) * columns, 1,
                    state->precision + j * columns, 1);
    double penalty = fit_covariances(fit);
    if (isnan(penalty))
        return NAN;
    state->path_cost -= mean_cost(state);
    if (guess)
        approach(fit, guess);
    height -= mean_cost(state) + penalty / 2;
    apply_curvature(fit, model, 0, state->series, residual);
    for (long j = 0; j < state->count; j++)
        height += dot(state, model->pull, state->series, j) - dot(state, residual, state->series, j) / 2;
#pragma omp simd
    for (long i = state->fixed * columns; i < state->count * columns; i++)
        residual[i] = model->pull[i] - residual[i] - state->dual[i];
    height += conjugate_gradients(fit, model);
    state->path_cost += mean_cost(state);
    return height;
}

/* Brings the paths back to a share of their step. */
static void retreat(Fit *fit, double share) {
    State *state = &fit->state;
    double *const arrays[] = {state->series, state->dual, state->precision};
    const double *const before[] = {fit->before.series, fit->before.dual, fit->before.precision};
    for (int k = 0; k < COUNT_OF(arrays); k++)
        for (long i = state->fixed * state->columns; i < state->count * state->columns; i++)
            arrays[k][i] = before[k][i] + share * (arrays[k][i] - before[k][i]);
    fit_covariances(fit);
}

static void restore(Fit *fit) {
    state_copy(fit->form, &fit->state, &fit->before);
    fit_prepare(fit, false);
}

void fit_step_paths(Fit *fit, bool with_moves) {
    sharpen_kernels(fit);
    double change = fit_space_anchors(fit);
    double least = fit->bound + change - fabs(change) - fit->tolerance;
    state_copy(fit->form, &fit->before, &fit->state);
    double height = fit_solve(fit, &fit->columns, NULL);
    bool moved = with_moves && isfinite(height) && fit_move(fit, height);
    fit_pass(fit, true);
    if (moved && !(fit->bound >= least)) {
        fit->trust /= 2;
        restore(fit);
        fit_solve(fit, &fit->columns, NULL);
        retreat(fit, 0.6);
        fit_pass(fit, true);
    }
    for (int attempt = 1; !(fit->bound >= least) && attempt <= MOST_RETREATS; attempt++) {
        if (attempt == MOST_RETREATS)
            restore(fit);
        retreat(fit, 0.4);
        fit_pass(fit, true);
    }
}
