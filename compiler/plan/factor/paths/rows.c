/* The step of the rows (fit.h): each one's weights, and the panels' params. */
#include "compiler/plan/factor/paths/fit.h"
#include "runtime/linalg/dense.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

enum { MOST_SERIES = MOST_REGRESSORS + MOST_LEVELS, MOST_RETREATS = 10, MOST_SITE_UPDATES = 20 };
static const double LONGEST_STEP = 1;
/* The relative change of a weight's variance at which the priors' sites have settled. */
static const double SETTLED = 1e-3;
/* A path is dead once its whole part in the predictors is worth this many nats. */
static const double DEAD = 0.01;

/* The series for which a row's weights are of at least this kind. */
static int series_from(const Fit *fit, long row, WeightKind kind, long *chosen) {
    const RowSet *rows = form_row_set(fit->form, row);
    int count = 0;
    for (long j = 0; j < fit->state.count; j++)
        if (kind_of(state_weights(&fit->state, rows, j)) >= kind)
            chosen[count++] = j;
    return count;
}

/* The lower Cholesky factor of some rows and columns of a matrix over the series. */
static bool factor_part(const Fit *fit, const double *matrix, const long *chosen, int count, double *factor) {
    for (int a = 0; a < count; a++)
        for (int b = 0; b < count; b++)
            factor[a * count + b] = b <= a ? matrix[chosen[a] * fit->state.room + chosen[b]] : 0;
    return !count || dense_cholesky(count, factor, count);
}

static double row_entropy(const Fit *fit, const State *state, long row) {
    double factor[MOST_SERIES * MOST_SERIES], entropy = 0;
    long random[MOST_SERIES] = {0};
    int count = series_from(fit, row, WEIGHT_RANDOM, random);
    if (!factor_part(fit, state_covariance(state, row), random, count, factor))
        return -INFINITY;
    for (int a = 0; a < count; a++)
        entropy += log(factor[a * count + a]) + (1 + log(2 * M_PI)) / 2;
    return entropy;
}

double fit_rest(Fit *fit) {
    rest_evaluate(fit->rest, &fit->state, &fit->terms);
    double total = fit->terms.total;
    for (long row = 0; row < fit->state.rows; row++)
        total += row_entropy(fit, &fit->state, row);
    return total;
}

/* A row that says nothing of a weight, as a silent one comes to, leaves it where it is. Returns the largest
 * relative change of a variance. */
static double solve_row(Fit *fit, long row, const double *ridges) {
    State *state = &fit->state;
    long room = state->room, free[MOST_SERIES], random[MOST_SERIES];
    double precision[MOST_SERIES * MOST_SERIES], factor[MOST_SERIES * MOST_SERIES], step[MOST_SERIES];
    const double *before = state_mean(&fit->before, row),
                 *curvature = fit->rows.curvature + row * room * room;
    const PriorSite *sites = fit->terms.sites + row * room;
    double *mean = state_mean(state, row), *covariance = state_covariance(state, row), change = 0;
    memcpy(precision, curvature, (size_t)(room * room) * sizeof *precision);
    int count = series_from(fit, row, WEIGHT_POINT, free);
    for (int a = 0; a < count; a++) {
        long j = free[a];
        step[a] = fit->rows.pull[row * room + j] -
                  cblas_ddot((int)state->count, curvature + j * room, 1, before, 1) + sites[j].slope +
                  sites[j].stiffness * (mean[j] - before[j]);
        precision[j * room + j] += sites[j].stiffness > 0 ? sites[j].stiffness : ridges[j];
    }
    if (!count || !factor_part(fit, precision, free, count, factor))
        return 0;
    cblas_dtrsv(CblasRowMajor, CblasLower, CblasNoTrans, CblasNonUnit, count, factor, count, step, 1);
    cblas_dtrsv(CblasRowMajor, CblasLower, CblasTrans, CblasNonUnit, count, factor, count, step, 1);
    for (int a = 0; a < count; a++)
        mean[free[a]] = before[free[a]] + step[a];
    count = series_from(fit, row, WEIGHT_RANDOM, random);
    for (int a = 0; a < count; a++) { /* a heavy tail's site is negative, and may not outweigh the data */
        long j = random[a];
        precision[j * room + j] =
            fmax(curvature[j * room + j] + sites[j].precision, precision[j * room + j] / 2);
    }
    if (!count || !factor_part(fit, precision, random, count, factor) ||
        !dense_lower_inverse(count, factor, count))
        return 0;
    for (int a = 0; a < count; a++)
        for (int b = 0; b < count; b++) {
            double entry = cblas_ddot(count, factor + a, count, factor + b, count);
            change = a == b ? fmax(change, fabs(covariance[random[a] * (room + 1)] / entry - 1)) : change;
            covariance[random[a] * room + random[b]] = entry;
        }
    return change;
}

static double solve_row_set(Fit *fit, const RowSet *rows) {
    enum { ROWS_FOR_THREADS = 256 };
    const State *state = &fit->state;
    double ridges[MOST_SERIES] = {0}, change = 0;
    for (long row = rows->first; row < rows_end(rows); row++)
        for (long j = 0; j < state->count; j++)
            ridges[j] += 1e-9 * fit->rows.curvature[(row * state->room + j) * state->room + j] /
                         (double)rows->axis->extent;
#pragma omp parallel for num_threads(fit->context->threads)                                                  \
    reduction(max : change) if (rows->axis->extent >= ROWS_FOR_THREADS)
    for (long row = rows->first; row < rows_end(rows); row++)
        change = fmax(change, solve_row(fit, row, ridges));
    return change;
}

void fit_solve_rows(Fit *fit) {
    bool normal = true;
    for (long w = 0; w < fit->form->weights.count; w++) {
        const Weights *weights = fit->form->weights.items[w];
        normal &= !weights->prior || (weights->normal && weights->kind == WEIGHT_RANDOM);
    }
    for (int update = 0; update < MOST_SITE_UPDATES; update++) {
        double change = 0;
        for (long r = 0; r < fit->form->row_sets.count; r++)
            change = fmax(change, solve_row_set(fit, fit->form->row_sets.items[r]));
        rest_evaluate(fit->rest, &fit->state, &fit->terms);
        if (normal || (update && change < SETTLED))
            break;
    }
}

/* The rest's part of a block's curvature is the change of its gradient as the whole block moves. */
static void step_cell_block(Fit *fit, const Block *block, double *stepped) {
    const Coordinates *coordinates = fit->form->plan->coordinates;
    double *point = fit->state.point;
    for (long i = block->first; i < block->first + block->size; i++)
        point[i] += NUDGE;
    rest_evaluate(fit->rest, &fit->state, &fit->trial);
    for (long i = block->first; i < block->first + block->size; i++) {
        double slope = fit->rows.slope[i] + fit->terms.gradient[i];
        double bend = fit->rows.steepest[i] + (fit->terms.gradient[i] - fit->trial.gradient[i]) / NUDGE;
        point[i] = stepped[i];
        stepped[i] += slope / (fmax(bend, fabs(slope) / LONGEST_STEP) + 1e-9);
        stepped[i] = fmax(coordinates->lower[i], fmin(stepped[i], coordinates->upper[i]));
    }
}

/* Scales move last: one over small latents that had not yet left their start would fall to 0. */
static void propose(Fit *fit) {
    fit_solve_rows(fit);
    long size = fit->form->plan->coordinates->size;
    double *stepped = COPY(fit->context, double, fit->state.point, size);
    for (long b = 0; b < fit->form->cell_blocks.count; b++)
        step_cell_block(fit, fit->form->cell_blocks.items[b], stepped);
    cblas_dcopy((int)size, stepped, 1, fit->state.point, 1);
    context_release(fit->context, stepped);
    rest_evaluate(fit->rest, &fit->state, &fit->terms);
    fit_step_hypers(fit);
}

/* Takes the latest curvatures for the small latents, whose sds can be no wider than those allow. */
static void take_bends(Fit *fit) {
    State *state = &fit->state;
    Smalls smalls = fit->form->smalls;
    for (const Small *small = smalls.items; small < smalls.items + smalls.count; small++)
        for (long i = 0, at = small->block->first; i < small->block->size; i++, at++) {
            double *log_sd = &state->point[small->spread->first + i];
            state->bend[at] = fmax(fit->rows.steepest[at] + fit->kernel_bends[at], 0);
            *log_sd = fmin(*log_sd, -log(state->bend[at]) / 2);
        }
    fit->bound = fit->scores.total - state->path_cost + fit_rest(fit);
}

static void shorten(double *value, const double *before, long count, double share) {
    for (long i = 0; i < count; i++)
        value[i] = share > 0 ? before[i] + share * (value[i] - before[i]) : before[i];
}

/* Brings each row back to its share of the step, and whatever belongs to no row to `shared`. */
static void retreat(Fit *fit, const double *shares, double shared) {
    const Form *form = fit->form;
    State *state = &fit->state;
    for (long row = 0; row < state->rows; row++) {
        shorten(state_mean(state, row), state_mean(&fit->before, row), state->room, shares[row]);
        shorten(state_covariance(state, row), state_covariance(&fit->before, row), state->room * state->room,
                shares[row]);
    }
    for (long b = 0; b < form->plan->coordinates->blocks.count; b++) {
        const Block *block = form->plan->coordinates->blocks.items[b];
        const RowSet *rows = block_rows(form, block);
        long stride = rows ? block_stride(block, rows->axis->dim) : 0;
        for (long i = 0; i < block->size; i++)
            shorten(state->point + block->first + i, fit->before.point + block->first + i, 1,
                    rows ? shares[rows->first + i / stride % rows->axis->extent] : shared);
    }
    priors_evaluate(&fit->priors, state, &fit->values);
}

bool fit_pass(Fit *fit, bool by_row) {
    if (by_row)
        cells_by_row(fit->cells, &fit->state, &fit->scores, &fit->rows);
    else
        cells_by_column(fit->cells, &fit->state, &fit->scores, &fit->columns);
    fit->bound = fit->scores.total - fit->state.path_cost + fit_rest(fit);
    return isfinite(fit->bound);
}

/* Shifting a path by a regressor leaves each predictor's mean as it was, but not its variance. */
static void weigh_shifts(Fit *fit) {
    const State *state = &fit->state;
    long room = state->room;
    for (long a = state->fixed; a < state->count; a++)
        for (long p = 0; p < state->fixed; p++) {
            fit->shift_slopes[a * room + p] = fit->shift_bends[a * room + p] = 0;
            for (long row = 0; row < state->rows; row++) {
                const double *covariance = state_covariance(state, row) + a * room;
                const double *curvature = fit->rows.curvature + (row * room + p) * room;
                fit->shift_slopes[a * room + p] += cblas_ddot((int)state->count, covariance, 1, curvature, 1);
                fit->shift_bends[a * room + p] += covariance[a] * curvature[p];
            }
        }
}

/* Marks the rows that fell for a retreat, and returns what they lost. A change of the priors is not theirs.
 */
static double judge_rows(Fit *fit, double *shares) {
    State before = fit->before;
    before.point = COPY(fit->context, double, fit->state.point, fit->form->plan->coordinates->size);
    for (long b = 0; b < fit->form->cell_blocks.count; b++) {
        const Block *block = fit->form->cell_blocks.items[b];
        cblas_dcopy((int)block->size, fit->before.point + block->first, 1, before.point + block->first, 1);
    }
    before.source = fit->state.source;
    before.count = fit->state.count;
    rest_evaluate(fit->rest, &before, &fit->trial);
    context_release(fit->context, before.point);
    double lost = 0;
    for (long row = 0; row < fit->state.rows; row++) {
        double gain = fit->scores.row[row] + fit->terms.row[row] + row_entropy(fit, &fit->state, row) -
                      fit->earlier.row[row] - fit->trial.row[row] - row_entropy(fit, &before, row);
        bool fell = !(gain > -1e-3);
        shares[row] = fell ? (gain > -1e4 ? 0.4 : 0.1) : 1;
        lost += fell ? (isfinite(gain) ? -gain : INFINITY) : 0;
    }
    return lost;
}

/* A param that rows have in common raises some and lowers others, even in a good step. */
static bool rows_stand_apart(const Form *form) {
    for (long b = 0; b < form->cell_blocks.count; b++)
        if (!block_rows(form, form->cell_blocks.items[b]))
            return false;
    return true;
}

void fit_step_rows(Fit *fit) {
    State *state = &fit->state;
    if (fit->form->smalls.count)
        take_bends(fit);
    double before = fit->bound, *shares = fit->row_shares;
    state_copy_rows(fit->form, &fit->before, state);
    memcpy(fit->earlier.row, fit->scores.row, (size_t)state->rows * sizeof(double));
    propose(fit);
    for (int attempt = 1;; attempt++) {
        fit_pass(fit, state->count == state->fixed);
        double lost = judge_rows(fit, shares), gain = fit->bound - before;
        bool few_fell = lost < 0.2 * fabs(gain) + fit->tolerance || !rows_stand_apart(fit->form);
        if (attempt > MOST_RETREATS || (gain > -fit->tolerance && few_fell))
            break;
        /* If the rows that fell do not explain the fall, then what they share overshot. */
        double shared = attempt == MOST_RETREATS         ? 0
                        : isinf(lost) && attempt < 5     ? 1
                        : gain + lost > 0 && attempt < 5 ? 1
                                                         : 0.4;
        for (long row = 0; row < state->rows; row++)
            shares[row] = fmin(shares[row], shared);
        retreat(fit, shares, shared);
    }
    weigh_shifts(fit);
}

void fit_drop_paths(Fit *fit) {
    State *state = &fit->state;
    bool mortal = true;
    for (long s = 0; s < fit->form->smalls.count; s++)
        mortal &= !fit->form->smalls.items[s].sizes_loadings;
    for (long r = 0; r < fit->form->row_sets.count; r++) {
        const Weights *loadings = fit->form->row_sets.items[r]->loadings;
        mortal &= loadings->kind != WEIGHT_POINT || !loadings->prior;
    }
    long room = state->room, count = state->count;
    for (long j = count - 1; mortal && j >= state->fixed && state->count > state->fixed + 1; j--) {
        double worth = 0;
        for (long row = 0; row < state->rows; row++)
            worth += fit->rows.curvature[(row * room + j) * room + j] * second_moment(state, row, j) / 2;
        if (!(worth < DEAD))
            continue;
        for (long row = 0; row < state->rows; row++) {
            drop_entry(state, fit->rows.pull + row * room, j);
            drop_row_and_column(state, fit->rows.curvature + row * room * room, j);
        }
        state_drop(state, j);
        fit_reset_priors(fit, state->count, NULL);
    }
    if (state->count == count)
        return;
    fit_prepare(fit, false);
    fit_covariances(fit);
    fit->bound = fit->scores.total - state->path_cost + fit_rest(fit) - DEAD * (double)(count - state->count);
}
