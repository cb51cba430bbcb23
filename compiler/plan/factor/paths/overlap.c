/* What independent paths leave out of the posterior's covariance at one point.
 *
 * Where rows weigh two paths alike, the data fix their sum better than either. With H the curvature of an
 * average cell of the lattice and S the paths' spectra, the joint posterior at each frequency has the
 * covariance inv(inv(S) + H), and the fit's is that with H's diagonal alone. The difference of their means
 * over the frequencies is added at each point, as far as the data there have narrowed each path. */
#include "compiler/plan/factor/paths/fit.h"
#include "runtime/linalg/dense.h"

#include <math.h>

/* A frequency's signal against its noise, and a change of a covariance against the sds, that count for
 * nothing. */
static const double DROWNED = 1e-3, SLIGHT = 0.02;

/* [paths, paths] */
static double *usual_curvature(Fit *fit) {
    const State *state = &fit->state;
    const Timeline *timeline = &fit->form->timeline;
    long paths = state->count - state->fixed, columns = state->columns, observed = 0;
    ColumnModel model = {NEW(fit->context, double, state->room *columns),
                         NEW(fit->context, double, pair_count(state->room) * columns)};
    cells_by_column(fit->cells, state, &fit->scores, &model);
    for (long t = 0; t < columns; t++)
        observed += timeline_is_observed(timeline, t);
    double *curvature = NEW(fit->context, double, paths *paths);
    double share = timeline->step / timeline->gap / (double)MAX(observed, 1);
    for (long cell = 0; cell < paths * paths; cell++) {
        long pair = pair_index(state->fixed + cell / paths, state->fixed + cell % paths);
        for (long t = 0; t < columns; t++)
            curvature[cell] += share * model.curvature[pair * columns + t];
    }
    context_release(fit->context, model.pull);
    context_release(fit->context, model.curvature);
    return curvature;
}

/* Adds `weight` times one frequency's difference to `excess`, where `roots` are those of its spectra. */
static void add_frequency(long paths, const double *curvature, const double *roots, double weight,
                          double *matrix, double *excess) {
    for (long cell = 0; cell < paths * paths; cell++)
        matrix[cell] =
            (cell % (paths + 1) == 0) + roots[cell / paths] * roots[cell % paths] * curvature[cell];
    if (!dense_cholesky((int)paths, matrix, (int)paths) ||
        !dense_lower_inverse((int)paths, matrix, (int)paths))
        return;
    for (long cell = 0; cell < paths * paths; cell++) {
        long a = cell / paths, b = cell % paths;
        double entry = a == b ? -1 / (1 + roots[a] * roots[a] * curvature[cell]) : 0;
        for (long k = MAX(a, b); k < paths; k++)
            entry += matrix[k * paths + a] * matrix[k * paths + b];
        excess[cell] += weight * roots[a] * roots[b] * entry;
    }
}

Overlap fit_overlap(Fit *fit) {
    Context *context = fit->context;
    const State *state = &fit->state;
    long paths = state->count - state->fixed, levels = fit->form->level->extent, count = 0;
    if (paths < 2)
        return (Overlap){0};
    const double *curvature = usual_curvature(fit), **spectra = NEW(context, const double *, paths);
    const long *source = state->source + state->fixed;
    for (long j = 0; j < paths; j++)
        spectra[j] = fit_spectrum(fit, state->fixed + j, &count);
    double *excess = NEW(context, double, paths *paths), *matrix = NEW(context, double, paths *paths);
    double *roots = NEW(context, double, paths);
    Overlap overlap = {NEW(context, double, levels *levels), NEW(context, double, levels)};
    for (long k = 0; k < count; k++) {
        double weight = (k && k < count - 1 ? 1 : 0.5) / (double)(count - 1), strongest = 0;
        for (long j = 0; j < paths; j++) {
            double signal = spectra[j][k] * curvature[j * (paths + 1)];
            roots[j] = sqrt(spectra[j][k]);
            strongest = MAX(strongest, signal);
            overlap.usual[source[j] - state->fixed] += weight * spectra[j][k] / (1 + signal);
        }
        if (strongest > DROWNED)
            add_frequency(paths, curvature, roots, weight, matrix, excess);
    }
    bool matters = false;
    for (long cell = 0; cell < paths * paths; cell++) {
        long a = source[cell / paths] - state->fixed, b = source[cell % paths] - state->fixed;
        overlap.excess[a * levels + b] = excess[cell];
        matters |= fabs(excess[cell]) > SLIGHT * sqrt(overlap.usual[a] * overlap.usual[b]);
    }
    return matters ? overlap : (Overlap){0};
}

/* This keeps the covariance positive, and every variance within its prior's. */
double overlap_gain(double usual, double prior, double variance) {
    return sqrt(variance < usual   ? variance / usual
                : variance < prior ? (prior - variance) / (prior - usual)
                                   : 0);
}
