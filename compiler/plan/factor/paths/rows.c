/* The step of the rows (fit.h): each one's weights and params, and the params of the weights' priors. */
#include "compiler/plan/factor/paths/fit.h"
#include "runtime/linalg/dense.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

enum { MOST_SERIES = 96, PRIOR_STEPS = 3, MOST_RETREATS = 10 };
static const double LONGEST_STEP = 1, LONGEST_PRIOR_STEP = 2;
/* A path is dead once its whole part in the predictors is worth this many nats. */
static const double DEAD = 0.01;

static const Weights *weights_at(const Fit *fit, long series) {
    return form_weights(fit->form, fit->state.source[series]);
}

/* The series whose weights are of at least this kind. */
static int series_from(const Fit *fit, WeightKind kind, long *chosen) {
    int count = 0;
    for (long j = 0; j < fit->state.count; j++)
        if (weights_at(fit, j)->kind >= kind)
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

static double row_cost(const Fit *fit, const State *state, long row) {
    const double *mean = state_mean(state, row), *covariance = state_covariance(state, row);
    double factor[MOST_SERIES * MOST_SERIES], cost = 0;
    long random[MOST_SERIES] = {0};
    int count = series_from(fit, WEIGHT_RANDOM, random);
    if (!factor_part(fit, covariance, random, count, factor))
        return INFINITY;
    for (int a = 0; a < count; a++)
        cost -= log(factor[a * count + a]) + (1 + log(2 * M_PI)) / 2;
    for (long j = 0; j < fit->state.count; j++) {
        long source = fit->state.source[j];
        double square = pow(mean[j] - fit->values.mean[source], 2) + covariance[j * state->room + j];
        double log_variance = fit->values.log_variance[source];
        cost += weights_at(fit, j)->variance
                    ? (square * exp(-log_variance) + log_variance + log(2 * M_PI)) / 2
                    : 0;
    }
    return cost;
}

double fit_weight_cost(const Fit *fit) {
    double cost = 0;
    for (long row = 0; row < fit->state.rows; row++)
        cost += row_cost(fit, &fit->state, row);
    return cost;
}

/* A row that says nothing of a weight, as a silent one comes to, leaves it where it is. */
static void solve_row(Fit *fit, long row, const double *ridges) {
    State *state = &fit->state;
    long room = state->room, free[MOST_SERIES], random[MOST_SERIES];
    double precision[MOST_SERIES * MOST_SERIES], factor[MOST_SERIES * MOST_SERIES], step[MOST_SERIES];
    const double *before = state_mean(&fit->before, row);
    memcpy(precision, fit->rows.curvature + row * room * room, (size_t)(room * room) * sizeof *precision);
    int count = series_from(fit, WEIGHT_POINT, free);
    for (int a = 0; a < count; a++) {
        long j = free[a], source = state->source[j];
        double prior = weights_at(fit, j)->variance ? exp(-fit->values.log_variance[source]) : 0;
        step[a] = fit->rows.pull[row * room + j] -
                  cblas_ddot((int)state->count, precision + j * room, 1, before, 1) +
                  prior * (fit->values.mean[source] - before[j]);
        precision[j * room + j] += prior + (prior > 0 ? 0 : ridges[j]);
    }
    if (!count || !factor_part(fit, precision, free, count, factor))
        return;
    cblas_dtrsv(CblasRowMajor, CblasLower, CblasNoTrans, CblasNonUnit, count, factor, count, step, 1);
    cblas_dtrsv(CblasRowMajor, CblasLower, CblasTrans, CblasNonUnit, count, factor, count, step, 1);
    for (int a = 0; a < count; a++)
        state_mean(state, row)[free[a]] = before[free[a]] + step[a];
    count = series_from(fit, WEIGHT_RANDOM, random);
    if (!count || !factor_part(fit, precision, random, count, factor) ||
        !dense_lower_inverse(count, factor, count))
        return;
    for (int a = 0; a < count; a++)
        for (int b = 0; b < count; b++)
            state_covariance(state, row)[random[a] * room + random[b]] =
                cblas_ddot(count, factor + a, count, factor + b, count);
}

static void solve_rows(Fit *fit) {
    enum { ROWS_FOR_THREADS = 256 };
    const State *state = &fit->state;
    double ridges[MOST_SERIES] = {0};
    for (long row = 0; row < state->rows; row++)
        for (long j = 0; j < state->count; j++)
            ridges[j] +=
                1e-9 * fit->rows.curvature[(row * state->room + j) * state->room + j] / (double)state->rows;
#pragma omp parallel for num_threads(fit->context->threads) if (state->rows >= ROWS_FOR_THREADS)
    for (long row = 0; row < state->rows; row++)
        solve_row(fit, row, ridges);
}

/* The priors' slopes, [series, coordinates]. A coordinate that changes a living kernel is frozen. */
typedef struct {
    double *log_variance, *mean, *rest, *bend;
    bool *shapes; /* whether it changes that path's kernel */
} PriorSlopes;

static PriorSlopes take_prior_slopes(Fit *fit) {
    const State *state = &fit->state;
    long count = fit->priors.count;
    PriorSlopes prior = {NEW(fit->context, double, state->room *count),
                         NEW(fit->context, double, state->room *count), NEW(fit->context, double, count),
                         NEW(fit->context, double, count), NEW(fit->context, bool, state->room *count)};
    for (long i = 0; i < count; i++) {
        prior.bend[i] = priors_slopes(&fit->priors, state->point, i, 1, &fit->slopes);
        prior.rest[i] = fit->slopes.rest;
        for (long j = 0; j < state->room; j++) {
            long level = state->source[j] - state->fixed;
            prior.log_variance[j * count + i] = fit->slopes.log_variance[state->source[j]];
            prior.mean[j * count + i] = fit->slopes.mean[state->source[j]];
            prior.shapes[j * count + i] =
                level >= 0 && priors_kernel(&fit->priors, &fit->slopes, level, fit->slopes.lags, NULL) >
                                  FLAT_KERNEL * priors_kernel(&fit->priors, &fit->values, level, 1, NULL);
            prior.bend[i] = j < state->count && prior.shapes[j * count + i] ? FROZEN : prior.bend[i];
        }
    }
    return prior;
}

static void add_lever(long count, const double *lever, double slope, double weight, double *gradient,
                      double *information) {
    cblas_daxpy((int)count, slope, lever, 1, gradient, 1);
    cblas_dger(CblasRowMajor, (int)count, (int)count, weight, lever, 1, lever, 1, information, (int)count);
}

/* MacKay's update, as a scoring step, so that it serves variances that are shared, or functions of params. */
static void step_weight_priors(Fit *fit, PriorSlopes prior, double *information, double *step) {
    State *state = &fit->state;
    long count = fit->priors.count;
    for (long i = 0; i < count * count; i++)
        information[i] = i % (count + 1) ? 0 : prior.bend[i / count];
    for (long i = 0; i < count; i++)
        step[i] =
            prior.rest[i] - (prior.bend[i] < FROZEN ? prior.bend[i] : 0) *
                                (state->point[fit->priors.at[i]] - fit->before.point[fit->priors.at[i]]);
    for (long j = 0; j < state->count; j++) {
        double precision = exp(-fit->values.log_variance[state->source[j]]), sum = 0, squares = 1e-30,
               known = 1e-30;
        for (long row = 0; row < state->rows && weights_at(fit, j)->variance; row++) {
            double departure = state_mean(state, row)[j] - fit->values.mean[state->source[j]];
            sum += departure * precision;
            squares += departure * departure * precision;
            known += MAX(1 - state_covariance(state, row)[j * (state->room + 1)] * precision, 0);
        }
        double ratio = log(squares / known), slope = (squares - known) / 2;
        add_lever(count, prior.log_variance + j * count, slope,
                  fabs(ratio) > 1e-6 ? slope / ratio : known / 2, step, information);
        add_lever(count, prior.mean + j * count, sum, known * precision, step, information);
    }
    priors_step(&fit->priors, state->point, count, information, step, LONGEST_PRIOR_STEP);
    for (long i = 0; i < count; i++)
        state->point[fit->priors.at[i]] += prior.bend[i] < FROZEN ? step[i] : 0;
    priors_evaluate(&fit->priors, state, &fit->values);
}

static void propose(Fit *fit) {
    const Coordinates *coordinates = fit->form->plan->coordinates;
    State *state = &fit->state;
    long count = fit->priors.count;
    solve_rows(fit);
    if (count && state->count > state->fixed) {
        PriorSlopes prior = take_prior_slopes(fit);
        double *information = NEW(fit->context, double, count *count),
               *step = NEW(fit->context, double, count);
        for (int round = 0; round < PRIOR_STEPS; round++) {
            step_weight_priors(fit, prior, information, step);
            solve_rows(fit);
        }
        context_release(fit->context, information);
    }
    for (long b = 0; b < fit->form->cell_blocks.count; b++) {
        const Block *block = fit->form->cell_blocks.items[b];
        for (long i = block->first; i < block->first + block->size; i++) {
            double slope = fit->rows.slope[i];
            double step = slope / (fmax(fit->rows.steepest[i], fabs(slope) / LONGEST_STEP) + 1e-9);
            state->point[i] =
                fmax(coordinates->lower[i], fmin(state->point[i] + step, coordinates->upper[i]));
        }
    }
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
        long stride = block_stride(block, form->row->dim);
        for (long i = 0; i < block->size; i++)
            shorten(state->point + block->first + i, fit->before.point + block->first + i, 1,
                    stride ? shares[i / stride % state->rows] : shared);
    }
    priors_evaluate(&fit->priors, state, &fit->values);
}

bool fit_pass(Fit *fit, bool by_row) {
    if (by_row)
        cells_by_row(fit->cells, &fit->state, &fit->scores, &fit->rows);
    else
        cells_by_column(fit->cells, &fit->state, &fit->scores, &fit->columns);
    fit->bound = fit->scores.total - fit->state.path_cost - fit_weight_cost(fit);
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

/* Marks the rows that fell for a retreat, and returns what they lost. */
static double judge_rows(Fit *fit, double *shares) {
    double lost = 0;
    for (long row = 0; row < fit->state.rows; row++) {
        double gain = fit->scores.row[row] - row_cost(fit, &fit->state, row) - fit->earlier.row[row] +
                      row_cost(fit, &fit->before, row);
        bool fell = !(gain > -1e-3);
        shares[row] = fell ? (gain > -1e4 ? 0.4 : 0.1) : 1;
        lost += fell ? (isfinite(gain) ? -gain : INFINITY) : 0;
    }
    return lost;
}

/* A param that rows have in common raises some and lowers others, even in a good step. */
static bool rows_stand_apart(const Form *form) {
    for (long b = 0; b < form->cell_blocks.count; b++)
        if (!block_stride(form->cell_blocks.items[b], form->row->dim))
            return false;
    return true;
}

void fit_step_rows(Fit *fit) {
    State *state = &fit->state;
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

void fit_reset_priors(Fit *fit, long dead, const double *point) {
    const Coordinates *coordinates = fit->form->plan->coordinates;
    State *state = &fit->state;
    PriorSlopes prior = take_prior_slopes(fit);
    for (long i = 0, count = fit->priors.count; i < count; i++) {
        bool own = prior.bend[i] < FROZEN;
        for (long j = 0; j < state->count; j++)
            own &= prior.log_variance[j * count + i] == 0 && prior.mean[j * count + i] == 0;
        long at = fit->priors.at[i];
        double lever = prior.log_variance[dead * count + i];
        double end = lever > 0 ? coordinates->lower[at] + 1e-3 : coordinates->upper[at] - 1e-3;
        if (own && point && (lever != 0 || prior.shapes[dead * count + i]))
            state->point[at] = point[at];
        else if (own && lever != 0 && prior.rest[i] == 0 && isfinite(end))
            state->point[at] = end;
    }
}

void fit_drop_paths(Fit *fit) {
    State *state = &fit->state;
    const Weights *loadings = form_loadings(fit->form);
    long room = state->room, count = state->count;
    for (long j = count - 1; j >= state->fixed && state->count > state->fixed + 1; j--) {
        double worth = loadings->kind == WEIGHT_POINT && loadings->variance ? INFINITY : 0;
        for (long row = 0; row < state->rows; row++)
            worth += fit->rows.curvature[(row * room + j) * room + j] *
                     (pow(state_mean(state, row)[j], 2) + state_covariance(state, row)[j * room + j]) / 2;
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
    fit->bound =
        fit->scores.total - state->path_cost - fit_weight_cost(fit) - DEAD * (double)(count - state->count);
}
