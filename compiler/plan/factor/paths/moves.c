/* The scoring step of fit.h, in the priors' params and in a matrix R that takes the weights to W R.
 *
 * The table then sees R z in place of the series z, so the columns' quadratic changes with no pass over it.
 * An entry of R rescales a path, mixes two, or shifts one by a regressor. The gradient is exact. The
 * information is that of the paths seen as noisy data: its average form within one path, and its spectral
 * form between two. */
#include "compiler/plan/factor/paths/fit.h"
#include "runtime/linalg/dense.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

enum { MOST_ATTEMPTS = 3 };
static const double LONGEST_STEP = 0.5, LONGEST_MIX = 0.3, LEAST_TRUST = 1.0 / 16;
static const double VAGUE = 0.5; /* information that keeps a variance finite where the curvature is flat */

/* One path's part of the step: first for its own scale, then for each coordinate that shapes its kernel. */
typedef struct {
    LIST(long) coordinates;
    Room kernels, white, scratch, gradient, information;
    double *shift_information; /* by regressor */
    double scale_variance;     /* of the log of its entry on R's diagonal */
} Share;

typedef struct Scoring {
    Share *shares; /* by series */
    double *information, *step;
    /* [room, room]: minus the slope of the weights' log priors in each entry of R, and about its own slope */
    double *prior_slopes, *prior_bends;
    double *sizes;                    /* of each path's weights, with each set of rows in its own units */
    double *mixing, *shifts;          /* the entries of R between two paths, and from a path to a regressor */
    double *matrix, *pairs, *product; /* R; what it does to pairs; scratch */
    double *slopes, *inverse,
        *across; /* of each mixing: its slope, and its inverse information with itself and its mirror image */
    double *variances; /* of each mixing, for standard errors */
    /* Pairs interact where the paths' precisions are correlated, which is learnt from one sweep to the next.
     */
    Curvature curvature;
    long learnt_count; /* among so many series */
    double *guess;
    int *swaps;
} Scoring;

static void precondition_pairs(const void *state, double *mixing) {
    const Fit *fit = state;
    const Scoring *scoring = fit->scoring;
    for (long a = 0, room = fit->state.room; a < room; a++)
        for (long b = 0; b < a; b++) {
            long ab = a * room + b, ba = b * room + a;
            double there = mixing[ab], back = mixing[ba];
            mixing[ab] = scoring->inverse[ab] * there + scoring->across[ab] * back;
            mixing[ba] = scoring->inverse[ba] * back + scoring->across[ab] * there;
        }
}

static Scoring *scoring_of(Fit *fit) {
    if (fit->scoring)
        return fit->scoring;
    Context *context = fit->context;
    long room = fit->state.room, size = fit->priors.count + room, pairs = pair_count(room);
    Scoring *scoring = fit->scoring = NEW(context, Scoring, 1);
    *scoring = (Scoring){.shares = NEW(context, Share, room),
                         .information = NEW(context, double, size *size),
                         .step = NEW(context, double, size),
                         .guess = NEW(context, double, room * fit->state.columns),
                         .swaps = NEW(context, int, room),
                         .pairs = NEW(context, double, pairs *pairs),
                         .curvature = curvature_create(context, room * room, precondition_pairs, fit)};
    double **squares[] = {&scoring->prior_slopes, &scoring->prior_bends, &scoring->sizes,    &scoring->mixing,
                          &scoring->shifts,       &scoring->matrix,      &scoring->product,  &scoring->slopes,
                          &scoring->inverse,      &scoring->across,      &scoring->variances};
    for (int i = 0; i < COUNT_OF(squares); i++)
        *squares[i] = NEW(context, double, room *room);
    for (long j = 0; j < room; j++)
        scoring->shares[j].shift_information = NEW(context, double, room);
    return scoring;
}

static double dot(long count, const double *a, const double *b) { return cblas_ddot((int)count, a, 1, b, 1); }

/* The count of rows whose entropy rises with the log of R's determinant. */
static double random_rows(const Fit *fit) {
    long count = 0;
    for (long r = 0; r < fit->form->row_sets.count; r++) {
        const RowSet *rows = fit->form->row_sets.items[r];
        count += rows->loadings->kind == WEIGHT_RANDOM ? rows->axis->extent : 0;
    }
    return (double)count;
}

static bool is_pinned(const Fit *fit, long series) {
    return fit->form->pinned[fit->state.source[series] - fit->state.fixed];
}

/* A shift needs every predictor to have a weight that can undo it. */
static bool can_shift(const Form *form, long regressor) {
    for (const Panel *panel = form->panels.items; panel < form->panels.items + form->panels.count; panel++)
        if (!panel->rows->weights[regressor] || panel->lacks[regressor])
            return false;
    return true;
}

static void sum_moments(const Fit *fit) {
    const State *state = &fit->state;
    const Scoring *scoring = fit->scoring;
    long room = state->room;
    for (long i = 0; i < room * room; i++)
        scoring->prior_slopes[i] = scoring->prior_bends[i] = scoring->sizes[i] = 0;
    for (long r = 0; r < fit->form->row_sets.count; r++) {
        const RowSet *rows = fit->form->row_sets.items[r];
        double all = 1e-300;
        for (long row = rows->first; row < rows_end(rows); row++)
            for (long a = state->fixed; a < state->count; a++)
                all += second_moment(state, row, a) / (double)rows->axis->extent;
        for (long row = rows->first; row < rows_end(rows); row++)
            for (long a = state->fixed; a < state->count; a++) {
                const PriorSite *sites = fit->terms.sites + row * room;
                double moment = second_moment(state, row, a);
                scoring->sizes[a] += moment / all;
                for (long b = 0; b < state->count; b++) {
                    scoring->prior_slopes[a * room + b] +=
                        (b < state->fixed ? 0
                                          : state_covariance(state, row)[a * room + b] * sites[b].precision) -
                        state_mean(state, row)[a] * sites[b].slope;
                    scoring->prior_bends[a * room + b] += moment * sites[b].stiffness;
                }
            }
    }
}

/* The slope in R[a, b] of the quadratic and of the weights' cost, for a path `a`. */
static double mixing_slope(const Fit *fit, const ColumnModel *model, long a, long b) {
    const State *state = &fit->state;
    long columns = state->columns;
    return dot(columns, state->dual + a * columns, state->series + b * columns) -
           dot(columns, model->curvature + pair_index(a, b) * columns, state->variance + b * columns) -
           fit->scoring->prior_slopes[a * state->room + b] + (a == b ? random_rows(fit) : 0);
}

/* Takes each coordinate's slopes. `levers` gets those of the weights' log variances, by entry. */
static void differentiate_priors(Fit *fit, long size, double *levers) {
    const State *state = &fit->state;
    Scoring *scoring = fit->scoring;
    long lags = 1;
    for (long j = state->fixed; j < state->count; j++) {
        scoring->shares[j].coordinates.count = 0;
        lags = MAX(lags, fit_path(fit, j)->reach);
    }
    for (long i = 0; i < fit->priors.count; i++) {
        double bend = priors_slopes(&fit->priors, state->point, i, lags, &fit->slopes);
        bool moves = fit_only_scales(fit);
        for (long r = 0; r < fit->form->row_sets.count; r++)
            for (long j = 0; j < state->fixed; j++) {
                long entry = fit_entry(fit, fit->form->row_sets.items[r], j);
                moves &= entry < 0 || fit->slopes.log_variance[entry] == 0;
            }
        cblas_dcopy((int)fit->form->entry_count, fit->slopes.log_variance, 1, levers + i, (int)size);
        scoring->step[i] = fit->terms.gradient[fit->priors.at[i]];
        for (long j = state->fixed; j < state->count; j++) {
            const Path *path = fit_path(fit, j);
            Share *share = &scoring->shares[j];
            long level = state->source[j] - state->fixed, used = share->coordinates.count * path->reach;
            if (priors_kernel(&fit->priors, &fit->slopes, level, path->reach, NULL) <
                FLAT_KERNEL * path->kernel.at[0])
                continue;
            double *kernels = room_extended(fit->context, &share->kernels, used, used + path->reach);
            priors_kernel(&fit->priors, &fit->slopes, level, path->reach, kernels + used);
            PUSH(fit->context, share->coordinates, i);
            moves = true;
        }
        scoring->information[i * size + i] = moves ? bend : FROZEN;
        fit->kernel_bends[fit->priors.at[i]] = 0;
    }
}

static void make_room(Fit *fit, long series) {
    Share *share = &fit->scoring->shares[series];
    const Path *path = fit_path(fit, series);
    long count = share->coordinates.count + 1;
    room_for(fit->context, &share->white, count * path->anchors.count);
    room_for(fit->context, &share->scratch,
             fit->state.columns + path->reach + fit->lattice.layout.length / 2 + 1);
    room_for(fit->context, &share->gradient, count);
    room_for(fit->context, &share->information, count * count);
}

/* A change dK has the slope (a' dK a - d log det B) / 2, and moves the path's data by dK a. */
static void score_path(const Fit *fit, long series) {
    const State *state = &fit->state;
    const Share *share = &fit->scoring->shares[series];
    Path *path = fit_path(fit, series);
    long columns = state->columns, count = share->coordinates.count + 1, anchors = path->anchors.count;
    const double *dual = state->dual + series * columns, *precision = state->precision + series * columns;
    double *moved = share->scratch.at, *slopes = moved + columns, *white = share->white.at;
    for (long p = 0; p < state->fixed; p++) {
        path_whiten(path, state->series + p * columns, white);
        share->shift_information[p] =
            dot(anchors, white, white) + path_roughness(path, precision, state->series + p * columns);
    }
    path_whiten(path, state->series + series * columns, white);
    cblas_dscal((int)anchors, 2, white, 1);
    path_kernel_slopes(path, slopes);
    for (long i = 1; i < count; i++) {
        const double *kernel = share->kernels.at + (i - 1) * path->reach;
        path_convolve_with(path, kernel, dual, slopes + path->reach, moved);
        share->gradient.at[i] = dot(columns, dual, moved) / 2 + dot(path->reach, slopes, kernel);
        path_whiten(path, moved, white + i * anchors);
    }
    for (long i = 0; i < count * count; i++)
        share->information.at[i] = dot(anchors, white + i / count * anchors, white + i % count * anchors) / 2;
}

/* The weights' priors tie a path's scale, at `place` in the step, to the coordinates that set theirs. */
static void inform_scale(const Fit *fit, long series, long place, long size, double *levers) {
    const State *state = &fit->state;
    for (long r = 0; r < fit->form->row_sets.count; r++) {
        const RowSet *rows = fit->form->row_sets.items[r];
        long entry = fit_entry(fit, rows, series);
        if (entry < 0)
            continue;
        double *lever = levers + entry * size, spent = 0;
        for (long row = rows->first; row < rows_end(rows); row++)
            spent +=
                second_moment(state, row, series) * fit->terms.sites[row * state->room + series].stiffness;
        lever[place] = -2;
        spent = MAX(spent, rows->loadings->kind == WEIGHT_RANDOM ? (double)rows->axis->extent : 0);
        cblas_dger(CblasRowMajor, (int)size, (int)size, spent / 2, lever, 1, lever, 1,
                   fit->scoring->information, (int)size);
    }
}

/* Standard errors and small latents' sds must allow for the paths and their weights being rescaled. */
static void take_marginals(Fit *fit, long size) {
    double *factor = COPY(fit->context, double, fit->scoring->information, size *size);
    for (long i = 0; i < size; i++)
        factor[i * (size + 1)] += i < fit->priors.count ? VAGUE : 1;
    bool inverted = state_take_marginals(&fit->state, fit->priors.count, fit->priors.at, size, factor);
    for (long i = fit->priors.count; i < size; i++) {
        const double *column = factor + i * (size + 1);
        fit->scoring->shares[fit->state.count - size + i].scale_variance =
            inverted ? cblas_ddot((int)(size - i), column, (int)size, column, (int)size) : 0;
    }
    context_release(fit->context, factor);
}

/* The step in the priors' coordinates, and after those in the log of each diagonal entry of R. */
static void step_scales(Fit *fit) {
    const State *state = &fit->state;
    Scoring *scoring = fit->scoring;
    long own = fit->priors.count - state->fixed, size = own + state->count;
    double *levers = NEW(fit->context, double, fit->form->entry_count *size),
           *information = scoring->information;
    memset(information, 0, (size_t)(size * size) * sizeof *information);
    differentiate_priors(fit, size, levers);
    for (long j = state->fixed; j < state->count; j++)
        make_room(fit, j);
#pragma omp parallel for schedule(dynamic) num_threads(fit->threads)
    for (long j = state->fixed; j < state->count; j++)
        score_path(fit, j);
    for (long j = state->fixed; j < state->count; j++) {
        const Share *share = &scoring->shares[j];
        long count = share->coordinates.count + 1;
        for (long i = 0; i < count * count; i++) {
            long a = i / count ? share->coordinates.items[i / count - 1] : own + j;
            long b = i % count ? share->coordinates.items[i % count - 1] : own + j;
            information[a * size + b] += share->information.at[i];
            scoring->step[a] += i / count && a == b ? share->gradient.at[i / count] : 0;
            if (i / count && a == b)
                fit->kernel_bends[fit->priors.at[a]] += share->information.at[i];
        }
        scoring->step[own + j] = mixing_slope(fit, &fit->columns, j, j);
        inform_scale(fit, j, own + j, size, levers);
        if (is_pinned(fit, j))
            information[(own + j) * (size + 1)] = FROZEN;
    }
    take_marginals(fit, size);
    for (long i = 0; i < size; i++)
        information[i * (size + 1)] += 1;
    priors_step(&fit->priors, state->point, size, information, scoring->step, LONGEST_STEP);
    context_release(fit->context, levers);
}

/* A path as noisy data at each frequency. */
typedef struct {
    const double *spectrum;
    double precision, cells; /* the mean of a cell that has any, and how many do */
} Seen;

static Seen seen_path(Fit *fit, long series, long *count) {
    const Timeline *timeline = &fit->form->timeline;
    const double *precision = fit->state.precision + series * fit->state.columns;
    Seen seen = {fit_spectrum(fit, series, count), 0, 0};
    for (long t = 0; t < fit->state.columns; t++) {
        seen.precision += precision[t];
        seen.cells += precision[t] > 0 ? timeline->gap / timeline->step : 0;
    }
    seen.precision /= MAX(seen.cells, 1);
    return seen;
}

/* R[a, b] and R[b, a] together. Posteriors that ignore the paths' correlation also pay for creating any. */
static void inform_pair(const Fit *fit, long a, long b, Seen first, Seen second, long count) {
    const double *bends = fit->scoring->prior_bends;
    long room = fit->state.room;
    double own_aa = bends[a * room + b] + VAGUE, own_bb = bends[b * room + a] + VAGUE;
    double aa = 0, ab = 0, bb = 0, la = first.precision, lb = second.precision;
    for (long k = 0; k < count; k++) {
        double pa = first.spectrum[k], pb = second.spectrum[k];
        double weight = first.cells / (double)count / ((1 + la * pa) * (1 + lb * pb));
        aa += weight * la * pb * (lb * pb + la * pa);
        ab += weight * 2 * la * lb * pa * pb;
        bb += weight * lb * pa * (la * pa + lb * pb);
        own_aa += weight * la * lb * pb * pb;
        own_bb += weight * la * lb * pa * pa;
    }
    fit->scoring->variances[a * room + b] = own_bb / (own_aa * own_bb - ab * ab / 4);
    fit->scoring->variances[b * room + a] = own_aa / (own_aa * own_bb - ab * ab / 4);
    double size_a = fit->scoring->sizes[a], size_b = fit->scoring->sizes[b];
    ab += random_rows(fit);
    aa = (aa + bends[a * room + b]) * 1.001 + 1 + size_a / size_b;
    bb = (bb + bends[b * room + a]) * 1.001 + 1 + size_b / size_a;
    ab = is_pinned(fit, a) || is_pinned(fit, b) ? 0 : fmin(ab, 0.999 * sqrt(aa * bb));
    double determinant = aa * bb - ab * ab;
    bool finite = isfinite(determinant);
    fit->scoring->inverse[a * room + b] = finite ? bb / determinant : 0;
    fit->scoring->inverse[b * room + a] = finite ? aa / determinant : 0;
    fit->scoring->across[a * room + b] = finite ? -ab / determinant : 0;
}

static void take_mixing_slopes(const Fit *fit, const ColumnModel *model, double *slopes) {
    const State *state = &fit->state;
    memset(slopes, 0, (size_t)(state->room * state->room) * sizeof *slopes);
#pragma omp parallel for num_threads(fit->threads)
    for (long a = state->fixed; a < state->count; a++)
        for (long b = state->fixed; b < state->count; b++)
            slopes[a * state->room + b] = a == b || is_pinned(fit, a) ? 0 : mixing_slope(fit, model, a, b);
}

static void inform_mixing(Fit *fit) {
    const State *state = &fit->state;
    Scoring *scoring = fit->scoring;
    long count = 0;
    Seen *seen = NEW(fit->context, Seen, state->room);
    for (long a = state->fixed; a < state->count; a++) {
        seen[a] = seen_path(fit, a, &count);
        for (long b = state->fixed; b < a; b++)
            inform_pair(fit, a, b, seen[a], seen[b], count);
    }
    take_mixing_slopes(fit, &fit->columns, scoring->slopes);
    if (scoring->learnt_count != state->count)
        curvature_reset(&scoring->curvature, 1);
    scoring->learnt_count = state->count;
}

/* A faint path's weights must not be swamped by a strong one's. */
static void step_mixing(const Fit *fit) {
    const State *state = &fit->state;
    Scoring *scoring = fit->scoring;
    long room = state->room;
    double *mixing = scoring->mixing;
    curvature_apply(&scoring->curvature, scoring->slopes, mixing);
    for (long a = state->fixed; a < state->count; a++)
        for (long b = state->fixed; b < a; b++) {
            double ratio = sqrt(scoring->sizes[a] / scoring->sizes[b]);
            double *there = &mixing[a * room + b], *back = &mixing[b * room + a];
            double longest = fmax(fabs(*there) * fmax(1, ratio), fabs(*back) * fmax(1, 1 / ratio));
            *there *= fmin(1, LONGEST_MIX / longest);
            *back *= fmin(1, LONGEST_MIX / longest);
        }
}

/* From the slopes after a share of the step. */
static void learn_mixing(const Fit *fit, double share) {
    Scoring *scoring = fit->scoring;
    long size = fit->state.room * fit->state.room;
    double *step = scoring->mixing, *change = scoring->product;
    sum_moments(fit);
    take_mixing_slopes(fit, &fit->mixed, change);
    for (long i = 0; i < size; i++) {
        step[i] *= share;
        change[i] = scoring->slopes[i] - change[i];
    }
    double expected = share * dot(size, step, scoring->slopes);
    if (expected > 0 && dot(size, step, change) > 0.2 * expected)
        curvature_update(&scoring->curvature, step, change);
}

/* The information is the model's own, without what a step pays for the posterior's independence. */
double fit_mixing_variance(const Fit *fit, long a, long b) {
    const Scoring *scoring = fit->scoring;
    long room = fit->state.room;
    if (!scoring || scoring->learnt_count != fit->state.count)
        return 0;
    if (b >= fit->state.fixed)
        return a == b ? scoring->shares[a].scale_variance : scoring->variances[a * room + b];
    double information = scoring->shares[a].shift_information[b] + scoring->prior_bends[a * room + b];
    return can_shift(fit->form, b) && information > 0 ? 1 / information : 0;
}

static void step_shifts(const Fit *fit) {
    const State *state = &fit->state;
    const Scoring *scoring = fit->scoring;
    for (long a = state->fixed; a < state->count; a++)
        for (long p = 0, i = a * state->room; p < state->fixed; p++, i++) {
            double information =
                scoring->shares[a].shift_information[p] + fit->shift_bends[i] + scoring->prior_bends[i];
            double slope = mixing_slope(fit, &fit->columns, a, p) + fit->shift_slopes[i];
            scoring->shifts[i] = information > 0 && can_shift(fit->form, p)
                                     ? slope / information / sqrt((double)state->fixed)
                                     : 0;
        }
}

/* The quadratic in z of the one in R z. */
static void transform_model(const Fit *fit) {
    const State *state = &fit->state;
    const Scoring *scoring = fit->scoring;
    const double *r = scoring->matrix;
    long room = state->room;
    int count = (int)state->count, pairs = (int)pair_count(count), columns = (int)state->columns;
    for (long a = 0; a < count; a++)
        for (long b = 0; b <= a; b++)
            for (long c = 0; c < count; c++)
                for (long d = 0; d <= c; d++)
                    scoring->pairs[pair_index(a, b) * pairs + pair_index(c, d)] =
                        r[c * room + a] * r[d * room + b] + (c == d ? 0 : r[d * room + a] * r[c * room + b]);
#pragma omp parallel for num_threads(fit->threads)
    for (int first = 0; first < columns; first += 2048) {
        int length = MIN(2048, columns - first);
        cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, count, length, count, 1, r, (int)room,
                    fit->columns.pull + first, columns, 0, fit->mixed.pull + first, columns);
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, pairs, length, pairs, 1, scoring->pairs, pairs,
                    fit->columns.curvature + first, columns, 0, fit->mixed.curvature + first, columns);
    }
}

/* The series that R takes to the summit's. */
static bool guess_paths(const Fit *fit) {
    const Scoring *scoring = fit->scoring;
    int count = (int)fit->state.count, columns = (int)fit->state.columns;
    for (long a = 0; a < count; a++)
        cblas_dcopy(count, scoring->matrix + a * fit->state.room, 1, scoring->product + a * count, 1);
    if (!dense_inverse(count, scoring->product, scoring->swaps, scoring->pairs))
        return false;
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, count, columns, count, 1, scoring->product, count,
                fit->summit.series, columns, 0, scoring->guess, columns);
    return true;
}

/* A shift moves only the weights' means, as a regressor's weight may have no variance. */
static void transform_weights(Fit *fit) {
    State *state = &fit->state;
    const Scoring *scoring = fit->scoring;
    int room = (int)state->room, count = (int)state->count;
    double *r = scoring->matrix;
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, (int)state->rows, count, count, 1,
                fit->summit.mean, room, r, room, 0, state->mean, room);
    for (long a = state->fixed; a < count; a++)
        memset(r + a * room, 0, (size_t)state->fixed * sizeof *r);
    for (long row = 0; row < state->rows; row++) {
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, count, count, count, 1,
                    state_covariance(&fit->summit, row), room, r, room, 0, scoring->product, room);
        cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, count, count, count, 1, r, room,
                    scoring->product, room, 0, state_covariance(state, row), room);
    }
}

/* Takes a share of the step from the summit, and returns the new height; or NaN. */
static double take_step(Fit *fit, double share) {
    State *state = &fit->state;
    const Scoring *scoring = fit->scoring;
    long room = state->room, columns = state->columns, first = state->fixed * columns;
    int paths = (int)(state->count - state->fixed);
    for (long i = 0; i < fit->priors.count; i++)
        state->point[fit->priors.at[i]] = fit->summit.point[fit->priors.at[i]] + share * scoring->step[i];
    if (!fit_prepare(fit, false))
        return NAN;
    double left_out = 0;
    for (long i = 0; i < room * room; i++) {
        double shift = i / room < state->count ? share * scoring->shifts[i] : 0;
        scoring->matrix[i] = share * scoring->mixing[i] + shift;
        left_out += shift * (fit->shift_slopes[i] - shift * fit->shift_bends[i] / 2);
    }
    for (long j = 0; j < state->count; j++)
        scoring->matrix[j * room + j] =
            j < state->fixed ? 1 : exp(share * scoring->step[fit->priors.count + j - state->fixed]);
    transform_model(fit);
    if (!guess_paths(fit))
        return NAN;
    transform_weights(fit);
    cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, paths, (int)columns, paths, 1,
                scoring->matrix + state->fixed * (room + 1), (int)room, fit->summit.dual + first,
                (int)columns, 0, state->dual + first, (int)columns);
#pragma omp parallel for schedule(dynamic) num_threads(fit->threads)
    for (long j = state->fixed; j < state->count; j++)
        path_convolve(fit_path(fit, j), state->dual + j * columns, columns, state->series + j * columns);
    return fit_solve(fit, &fit->mixed, scoring->guess) + left_out + fit_rest(fit);
}

bool fit_move(Fit *fit, double height) {
    Scoring *scoring = scoring_of(fit);
    height += fit_rest(fit);
    sum_moments(fit);
    step_scales(fit);
    step_shifts(fit);
    inform_mixing(fit);
    state_copy(fit->form, &fit->summit, &fit->state);
    for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        step_mixing(fit);
        double reached = take_step(fit, fit->trust);
        if (isfinite(reached))
            learn_mixing(fit, fit->trust);
        if (reached > height - fit->tolerance) {
            fit->trust = fmin(1, 2 * fit->trust);
            return true;
        }
        fit->trust = fmax(fit->trust / 2, LEAST_TRUST);
        if (attempt)
            curvature_reset(&scoring->curvature, 1);
    }
    state_copy(fit->form, &fit->state, &fit->summit);
    fit_prepare(fit, false);
    fit_covariances(fit);
    return false;
}
