#include "compiler/simulate/paths.h"

#include "runtime/support/random.h"

#include <math.h>
#include <stdlib.h>

static const double ROUNDING = 1e-11;

double impulse_at(long path, long index, long normals) {
    if (path <= normals)
        return path == index + 1;
    Random random = {0, (uint64_t)path, (uint64_t)index << 16};
    return random_normal(&random) * pow(10, (double)(path - normals - 1));
}

Paths paths_of_impulses(Context *context, long normals) {
    Paths paths = {context, 1 + normals + PROBES, normals, NEW(context, double, PROBES *normals),
                   .centre = NEW(context, double, normals)};
    for (long i = 0; i < PROBES * normals; i++)
        paths.probes[i] = impulse_at(1 + normals + i / normals, i % normals, normals);
    return paths;
}

Paths paths_at_random(Context *context, long count) {
    Paths paths = {context, count, .weights = NEW(context, double, count)};
    for (long p = 0; p < count; p++)
        paths.weights[p] = 1 / (double)count;
    return paths;
}

/* d'z. */
static double response(const Paths *paths, const double *values, const double *z) {
    double sum = 0;
    for (long k = 0; k < paths->normals; k++)
        sum += (values[k + 1] - values[0]) * z[k];
    return sum;
}

bool paths_are_linear(const Paths *paths, const double *values) {
    for (long probe = 0; probe < PROBES; probe++) {
        const double *z = paths->probes + probe * paths->normals;
        double scale = fabs(values[0]), found = values[1 + paths->normals + probe];
        for (long k = 0; k < paths->normals; k++)
            scale += values[k + 1] == values[0] ? 0 : fabs(values[k + 1] * z[k]) + fabs(values[0] * z[k]);
        if (!isfinite(scale) || !(fabs(values[0] + response(paths, values, z) - found) <= ROUNDING * scale))
            return false;
    }
    return true;
}

/* Sets `rest` to the part of d that is not known yet, and returns its length. */
static double unknown_part(const Paths *paths, const double *values, double *rest) {
    for (long k = 0; k < paths->normals; k++)
        rest[k] = values[k + 1] - values[0];
    for (long j = 0; j < paths->directions.count; j++) {
        double known = response(paths, values, paths->directions.items[j]);
        for (long k = 0; known != 0 && k < paths->normals; k++)
            rest[k] -= known * paths->directions.items[j][k];
    }
    double square = 0;
    for (long k = 0; k < paths->normals; k++)
        square += rest[k] * rest[k];
    return sqrt(square);
}

void paths_condition(Paths *paths, const double *values, double known) {
    double *direction = NEW(paths->context, double, paths->normals);
    double length = unknown_part(paths, values, direction);
    double surprise = known - values[0] - response(paths, values, paths->centre);
    if (!(length > 0))
        return;
    for (long k = 0; k < paths->normals; k++) {
        direction[k] /= length;
        paths->centre[k] += direction[k] * surprise / length;
    }
    PUSH(paths->context, paths->directions, direction);
}

double paths_weigh(Paths *paths, const double *log_likelihoods) {
    double most = -INFINITY, sum = 0, squares = 0;
    for (long p = 0; p < paths->count; p++)
        most = fmax(most, log_likelihoods[p]);
    for (long p = 0; p < paths->count; p++)
        sum += paths->weights[p] = isnan(log_likelihoods[p]) ? 0 : exp(log_likelihoods[p] - most);
    for (long p = 0; p < paths->count; p++)
        squares += pow(paths->weights[p] /= sum, 2);
    return 1 / squares;
}

void paths_moments(const Paths *paths, const double *values, double *mean, double *sd) {
    if (paths->normals) {
        double *rest = NEW(paths->context, double, paths->normals);
        *mean = values[0] + response(paths, values, paths->centre);
        *sd = unknown_part(paths, values, rest);
        context_release(paths->context, rest);
        return;
    }
    double shift = 0, variance = 0;
    for (long p = 0; p < paths->count; p++)
        shift += paths->weights[p] * (values[p] - values[0]);
    *mean = values[0] + shift;
    for (long p = 0; p < paths->count; p++)
        variance += paths->weights[p] * (values[p] - *mean) * (values[p] - *mean);
    *sd = sqrt(variance);
}

typedef struct {
    double value, weight;
} Weighted;

static int compare_values(const void *left, const void *right) {
    const Weighted *a = left, *b = right;
    return (a->value > b->value) - (a->value < b->value);
}

double paths_median(const Paths *paths, const double *values) {
    Weighted *sorted = NEW(paths->context, Weighted, paths->count);
    for (long p = 0; p < paths->count; p++)
        sorted[p] = (Weighted){values[p], paths->weights[p]};
    qsort(sorted, (size_t)paths->count, sizeof *sorted, compare_values);
    long middle = 0;
    double below = sorted[0].weight;
    while (below < 0.5 && middle + 1 < paths->count)
        below += sorted[++middle].weight;
    double median = sorted[middle].value;
    context_release(paths->context, sorted);
    return median;
}
