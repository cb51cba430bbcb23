#include "compiler/plan/factor/paths/path.h"

#include "runtime/linalg/lanczos.h"

#include <cblas.h>
#include <lapacke.h>
#include <math.h>
#include <string.h>

/* The share of the variance that a draw may gain where the spectrum is taken as no less than 0. */
static const double TOLERATED_NEGATIVE = 1e-5;

double *room_extended(Context *context, Room *room, long kept, long count) {
    if (count <= room->room)
        return room->at;
    double *before = room->at;
    room->room = before ? count + count / 2 : MAX(count, 8);
    room->at = NEW(context, double, room->room);
    cblas_dcopy((int)kept, before, 1, room->at, 1);
    context_release(context, before);
    return room->at;
}

static void clear(double *numbers, long count) { memset(numbers, 0, (size_t)count * sizeof *numbers); }

static double kernel_at(const Path *path, long lag) {
    return labs(lag) < path->reach ? path->kernel.at[labs(lag)] : 0;
}

static double kernel_between(const Path *path, long point, long other) {
    const Layout *layout = &path->lattice->layout;
    long lag = layout->cell[point] - layout->cell[other];
    double a = layout->share[point], b = layout->share[other], centre = kernel_at(path, lag);
    if (a == 0 && b == 0)
        return centre;
    return centre + a * (1 - b) * (kernel_at(path, lag + 1) - centre) +
           b * (1 - a) * (kernel_at(path, lag - 1) - centre);
}

static double distance(const Timeline *timeline, long from, long to) {
    return timeline->copy.items[from] == timeline->copy.items[to]
               ? timeline->position[to] - timeline->position[from]
               : INFINITY;
}

/* Each anchor is the farthest observed column within a stride of the last one, or else the next column. */
static void place_anchors(Context *context, Path *path) {
    const Timeline *timeline = path->lattice->timeline;
    long points = timeline->time.count, last = -1, candidate = -1;
    path->anchors.count = 0;
    for (long i = 0; i < points; i++) {
        long point = timeline->order[i];
        if (!timeline_is_observed(timeline, point))
            continue;
        if (candidate >= 0 && distance(timeline, last, point) > (double)path->stride) {
            PUSH(context, path->anchors, last = candidate);
            candidate = -1;
        }
        if (last < 0 || distance(timeline, last, point) > (double)path->stride)
            PUSH(context, path->anchors, last = point);
        else if (distance(timeline, last, point) > 0)
            candidate = point;
    }
    if (candidate >= 0 || last < 0)
        PUSH(context, path->anchors, MAX(candidate, 0));
    if (!path->anchor) {
        path->anchor = NEW(context, long, points);
        path->share = NEW(context, double, points);
    }
    const Layout *layout = &path->lattice->layout;
    for (long i = 0, at = 0; i < points; i++) {
        long point = timeline->order[i], *next = path->anchors.items + at + 1;
        for (; at + 1 < path->anchors.count && (double)(layout->cell[point] - layout->cell[*next]) >=
                                                   layout->share[*next] - layout->share[point];
             next++)
            at++;
        double past = timeline_is_observed(timeline, point) ? distance(timeline, next[-1], point) : 0;
        path->anchor[point] = at;
        path->share[point] = past > 0 ? past / distance(timeline, next[-1], *next) : 0;
    }
    path->placed_stride = path->stride;
}

static long anchor_cell(const Path *path, long anchor) {
    return path->lattice->layout.cell[path->anchors.items[anchor]];
}

/* Two anchors within reach of one point are at most this far apart. */
static long wide_band(const Path *path) { return MIN(2 * path->band + 3, path->anchors.count - 1); }

void path_prepare(Context *context, Path *path, const double *kernel, long reach, bool exact) {
    const Layout *layout = &path->lattice->layout;
    if (path->placed_stride != path->stride)
        place_anchors(context, path);
    memcpy(room_for(context, &path->kernel, reach), kernel, (size_t)reach * sizeof *kernel);
    path->reach = reach;
    path->band = 0;
    long count = path->anchors.count;
    for (long i = 0; i + path->band + 1 < count; i++)
        while (i + path->band + 1 < count &&
               anchor_cell(path, i + path->band + 1) - anchor_cell(path, i) <= reach)
            path->band++;
    room_for(context, &path->spectrum, layout->length / 2 + 1);
    room_for(context, &path->signal, layout->length + 1);
    room_for(context, &path->modes, layout->length + 2);
    room_for(context, &path->root, count + 1);
    room_for(context, &path->pooled, count + 1);
    room_for(context, &path->factor, count * (path->band + 1));
    room_for(context, &path->inverse, count * ((exact ? wide_band(path) : path->band) + 1));
}

static void take_spectrum(Path *path, const double *kernel, double *spectrum) {
    long length = path->lattice->layout.length;
    double *signal = path->signal.at;
    clear(signal, length);
    for (long lag = 0; lag < path->reach; lag++)
        signal[lag] = signal[(length - lag) % length] = kernel[lag] / (double)length;
    fourier_forward(path->lattice->fourier, signal, path->modes.at);
    for (long k = 0; k <= length / 2; k++)
        spectrum[k] = path->modes.at[2 * k];
}

void path_transform(Path *path) { take_spectrum(path, path->kernel.at, path->spectrum.at); }

/* Convolves the signal in place. */
static void filter(Path *path, const double *spectrum) {
    long modes = path->lattice->layout.length / 2 + 1;
    double *mode = path->modes.at;
    fourier_forward(path->lattice->fourier, path->signal.at, mode);
#pragma omp simd
    for (long k = 0; k < modes; k++) {
        mode[2 * k] *= spectrum[k];
        mode[2 * k + 1] *= spectrum[k];
    }
    fourier_backward(path->lattice->fourier, mode, path->signal.at);
}

static void spread_points(Path *path, long count, const double *values) {
    const Timeline *timeline = path->lattice->timeline;
    const Layout *layout = &path->lattice->layout;
    double *signal = path->signal.at;
    clear(signal, layout->length + 1);
    for (long t = 0; t < count && timeline->regular; t++)
        signal[layout->cell[t]] += values[t];
    for (long t = 0; t < count && !timeline->regular; t++) {
        signal[layout->cell[t]] += (1 - layout->share[t]) * values[t];
        signal[layout->cell[t] + 1] += layout->share[t] * values[t];
    }
}

static void read_points(const Path *path, long count, double *values) {
    const Layout *layout = &path->lattice->layout;
    for (long t = 0; t < count; t++) {
        const double *pair = path->signal.at + layout->cell[t];
        values[t] = pair[0] + layout->share[t] * (pair[1] - pair[0]);
    }
}

void path_convolve(Path *path, const double *dual, long count, double *result) {
    spread_points(path, path->lattice->timeline->columns, dual);
    filter(path, path->spectrum.at);
    read_points(path, count, result);
}

void path_convolve_with(Path *path, const double *kernel, const double *dual, double *scratch,
                        double *result) {
    take_spectrum(path, kernel, scratch);
    spread_points(path, path->lattice->timeline->columns, dual);
    filter(path, scratch);
    read_points(path, path->lattice->timeline->columns, result);
}

static void pool(const Path *path, const double *precision, double *pooled) {
    clear(pooled, path->anchors.count + 1);
    for (long t = 0; t < path->lattice->timeline->columns; t++) {
        pooled[path->anchor[t]] += (1 - path->share[t]) * precision[t];
        pooled[path->anchor[t] + 1] += path->share[t] * precision[t];
    }
}

/* Bands are stored by column, from the diagonal down, as LAPACK has them. */
bool path_factorise(Path *path, const double *precision) {
    long count = path->anchors.count, band = path->band;
    const long *anchors = path->anchors.items;
    double *root = path->root.at, *factor = path->factor.at;
    pool(path, precision, root);
    path->precision = cblas_dasum((int)count, root, 1);
    for (long i = 0; i < count; i++)
        root[i] = sqrt(MAX(root[i], 0));
    for (long i = 0; i < count; i++)
        for (long k = 0; k <= MIN(band, count - 1 - i); k++)
            factor[i * (band + 1) + k] =
                !k + root[i] * root[i + k] * kernel_between(path, anchors[i + k], anchors[i]);
    if (LAPACKE_dpbtrf_work(LAPACK_COL_MAJOR, 'L', (int)count, (int)band, factor, (int)band + 1))
        return false;
    path->log_determinant = 0;
    for (long i = 0; i < count; i++)
        path->log_determinant += 2 * log(factor[i * (band + 1)]);
    return isfinite(path->log_determinant);
}

static void solve_factor(const Path *path, enum CBLAS_TRANSPOSE how, double *vector) {
    cblas_dtbsv(CblasColMajor, CblasLower, how, CblasNonUnit, (int)path->anchors.count, (int)path->band,
                path->factor.at, (int)path->band + 1, vector, 1);
}

/* The entries of inv(B) up to `width` from the diagonal, by Takahashi's recurrence. */
static void invert_band(Path *path, long width) {
    long count = path->anchors.count;
    for (long i = count - 1; i >= 0; i--) {
        const double *lower = path->factor.at + i * (path->band + 1);
        double *column = path->inverse.at + i * (width + 1), pivot = 1 / lower[0], diagonal = pivot;
        long below = MIN(path->band, count - 1 - i), wanted = MIN(width, count - 1 - i);
        clear(column, width + 1);
        for (long k = 1; k <= below; k++) {
            const double *later = path->inverse.at + (i + k) * (width + 1) - k;
            double weight = lower[k], across = 0;
#pragma omp simd reduction(+ : across)
            for (long r = k + 1; r <= below; r++) {
                column[r] += weight * later[r];
                across += lower[r] * later[r];
            }
            for (long r = below + 1; r <= wanted; r++)
                column[r] += weight * later[r];
            column[k] += weight * later[k] + across;
        }
        for (long r = 1; r <= wanted; r++)
            column[r] *= -pivot;
        for (long r = 1; r <= below; r++)
            diagonal -= lower[r] * column[r];
        column[0] = diagonal * pivot;
    }
}

/* The weight of each lag in the variance above the anchors' highest frequency: a windowed high-pass filter.
 */
static double unseen_weight(const Path *path, long lag) {
    double stride = (double)path->stride, turns = (double)lag / stride;
    return lag ? -2 * sin(M_PI * turns) / (M_PI * (double)lag) * exp(-turns * turns / 8) : 1 - 1 / stride;
}

static long unseen_lags(const Path *path) { return path->coarse ? MIN(path->reach, 14 * path->stride) : 0; }

static double unseen_variance(const Path *path) {
    double sum = 0;
    for (long lag = 0; lag < unseen_lags(path); lag++)
        sum += unseen_weight(path, lag) * path->kernel.at[lag];
    return MAX(sum, 0);
}

double path_penalty(const Path *path) {
    return path->log_determinant + path->precision * unseen_variance(path);
}

double path_variances(Path *path, double *variance) {
    long count = path->anchors.count;
    double prior = path->kernel.at[0], unseen = unseen_variance(path), explained = 0,
           *at_anchor = path->pooled.at;
    invert_band(path, path->band);
    for (long i = 0; i < count; i++) {
        double share = 1 - path->inverse.at[i * (path->band + 1)],
               precision = path->root.at[i] * path->root.at[i];
        explained += share;
        at_anchor[i] = precision * prior > 1e-8 ? MIN(MAX(share / precision, 0) + unseen, prior) : prior;
    }
    at_anchor[count] = 0;
    for (long t = 0; t < path->lattice->timeline->columns; t++) {
        const double *pair = at_anchor + path->anchor[t];
        variance[t] = pair[0] + path->share[t] * (pair[1] - pair[0]);
    }
    return (path->log_determinant - explained) / 2;
}

void path_kernel_slopes(const Path *path, double *slopes) {
    const double *share = path->lattice->layout.share, *root = path->root.at;
    long count = path->anchors.count;
    clear(slopes, path->reach);
    for (long lag = 0; lag < unseen_lags(path); lag++)
        slopes[lag] = -path->precision * unseen_weight(path, lag) / 2;
    for (long i = 0; i < count; i++)
        for (long k = 0; k <= MIN(path->band, count - 1 - i); k++) {
            double slope =
                -(k ? 1 : 0.5) * root[i] * root[i + k] * path->inverse.at[i * (path->band + 1) + k];
            double a = share[path->anchors.items[i + k]], b = share[path->anchors.items[i]];
            double weights[] = {a * b + (1 - a) * (1 - b), a * (1 - b), b * (1 - a)};
            long lag = anchor_cell(path, i + k) - anchor_cell(path, i),
                 lags[] = {lag, lag + 1, labs(lag - 1)};
            for (int side = 0; side < (weights[0] == 1 ? 1 : 3); side++)
                if (lags[side] < path->reach)
                    slopes[lags[side]] += weights[side] * slope;
        }
}

/* Takes from `dual` sqrt(L) inv(B) sqrt(L) times `values` at the anchors, plus noise if it has a source. */
static void explain_away(Path *path, const double *values, Random *random, double *dual) {
    double *pooled = path->pooled.at;
    for (long i = 0; i < path->anchors.count; i++)
        pooled[i] = path->root.at[i] * values[path->anchors.items[i]] + (random ? random_normal(random) : 0);
    solve_factor(path, CblasNoTrans, pooled);
    solve_factor(path, CblasTrans, pooled);
    for (long i = 0; i < path->anchors.count; i++)
        dual[path->anchors.items[i]] -= path->root.at[i] * pooled[i];
}

void path_precondition(Path *path, const double *residual, double *dual, double *result) {
    long columns = path->lattice->timeline->columns;
    path_convolve(path, residual, columns, result);
    memcpy(dual, residual, (size_t)columns * sizeof *dual);
    explain_away(path, result, NULL, dual);
    path_convolve(path, dual, columns, result);
}

void path_whiten(const Path *path, const double *u, double *white) {
    for (long i = 0; i < path->anchors.count; i++)
        white[i] = path->root.at[i] * u[path->anchors.items[i]];
    solve_factor(path, CblasNoTrans, white);
}

double path_roughness(const Path *path, const double *precision, const double *u) {
    double sum = 0;
    for (long t = 0; t < path->lattice->timeline->columns; t++) {
        const long *pair = path->anchors.items + path->anchor[t];
        double missed = u[t] - u[pair[0]] - path->share[t] * (u[pair[path->share[t] > 0]] - u[pair[0]]);
        sum += precision[t] * missed * missed;
    }
    return sum;
}

void path_marginals(Path *path, double *scratch, double *variance) {
    long width = wide_band(path);
    invert_band(path, width);
    for (long point = 0; point < path->lattice->timeline->time.count; point++) {
        long first = MAX(path->anchor[point] - path->band - 1, 0);
        long count = MIN(path->anchor[point] + path->band + 3, path->anchors.count) - first;
        for (long i = 0; i < count; i++)
            scratch[i] =
                path->root.at[first + i] * kernel_between(path, point, path->anchors.items[first + i]);
        double left = kernel_between(path, point, point);
        for (long i = 0; i < count; i++) {
            const double *column = path->inverse.at + (first + i) * (width + 1) - i;
            double below = 0;
#pragma omp simd reduction(+ : below)
            for (long k = i + 1; k < count; k++)
                below += column[k] * scratch[k];
            left -= scratch[i] * (column[i] * scratch[i] + 2 * below);
        }
        variance[point] = MAX(left, 0);
    }
}

static void multiply_points(void *matrix, const double *vector, double *product) {
    Path *path = matrix;
    long points = path->lattice->timeline->time.count;
    spread_points(path, points, vector);
    filter(path, path->spectrum.at);
    read_points(path, points, product);
}

/* A kernel that has not died away by the end of the inputs is cut off there, and is then no covariance round
 * the circle, though it still is one among the points. */
static void draw_prior(Context *context, Path *path, Random *random, double *draw) {
    long length = path->lattice->layout.length, points = path->lattice->timeline->time.count;
    double negative = 0;
    for (long k = 0; k <= length / 2; k++)
        negative -= MIN(path->spectrum.at[k], 0);
    if (negative > TOLERATED_NEGATIVE * path->kernel.at[0]) {
        for (long point = 0; point < points; point++)
            draw[point] = random_normal(random);
        double *basis = room_for(context, &path->basis, (LANCZOS_STEPS + 1) * points);
        lanczos_root(multiply_points, path, points, basis, draw);
        return;
    }
    for (long k = 0; k < length + 2; k++) {
        bool real = k < 2 || k >= length;
        path->modes.at[k] = sqrt(MAX(path->spectrum.at[k / 2], 0) / (real ? 1 : 2)) * random_normal(random);
    }
    fourier_backward(path->lattice->fourier, path->modes.at, path->signal.at);
    read_points(path, points, draw);
}

/* A draw from the prior, corrected by the sites (Matheron's rule). */
void path_draw(Context *context, Path *path, Random *random, double *scratch, double *draw) {
    const Timeline *timeline = path->lattice->timeline;
    draw_prior(context, path, random, draw);
    clear(scratch, timeline->columns);
    explain_away(path, draw, random, scratch);
    path_convolve(path, scratch, timeline->time.count, scratch);
    for (long point = 0; point < timeline->time.count; point++)
        draw[point] += scratch[point];
}
