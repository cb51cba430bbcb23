#include "runtime/cluster/points.h"

#include "runtime/ranks/pages.h"

#include <math.h>

enum { GLANCE = 1024, BLOCK = 512, WORTH_THREADS = 1 << 17 };

/* Any origin and scale give the same answers, so a glance at the points is enough. */
static void choose_frame(Context *context, Points *points) {
    long step = MAX(1, points->count / GLANCE), seen = (points->count + step - 1) / step;
    double widest = 0;
    points->origin = NEW(context, double, points->features);
    for (long d = 0; d < points->features; d++) {
        for (long n = 0; n < points->count; n += step)
            points->origin[d] += points_at(points, n, d) / (double)seen;
        for (long n = 0; n < points->count; n += step)
            widest = fmax(widest, fabs(points_at(points, n, d) - points->origin[d]));
    }
    points->scale = isnormal(widest) ? 1 / widest : 1;
}

/* The values are read in the order in which they lie. */
static void narrow_block(const Points *points, long first, long end) {
    long features = points->features;
    const double *origin = points->origin, scale = points->scale;
    for (long n = first; n < end && points->feature_step == 1; n++) {
        const double *values = points->values + n * points->point_step;
#pragma omp simd
        for (long d = 0; d < features; d++)
            points->copy[n * features + d] = (float)((values[d] - origin[d]) * scale);
    }
    for (long d = 0; d < features && points->feature_step != 1; d++)
        for (long n = first; n < end; n++)
            points->copy[n * features + d] = (float)((points_at(points, n, d) - origin[d]) * scale);
}

void points_split(Context *context, Points *points, int clusters) {
    long chunks = plate_chunks(points->count);
    points->plate = chunks && points->count >= chunks * POINTS_FOR_EACH_SUM * clusters;
    points->together = points->plate && plate_is_split(context->ranks, points->count) ? context : NULL;
}

void points_prepare(Context *context, Points *points) {
    if (!points->origin)
        choose_frame(context, points);
    long count = points->count, features = points->features;
    points->shift = NEW(context, float, features);
    points->gain = (float)points->scale;
    if (points->rows && isnormal(points->gain)) {
        points->scale = points->gain;
        for (long d = 0; d < features; d++)
            points->origin[d] = points->shift[d] = (float)points->origin[d];
        return;
    }
    points->gain = 1;
    points->rows = points->copy = pages_for_share(context, count * features, sizeof(float));
    Share own = points_own(points);
#pragma omp parallel for num_threads(context->threads) if (count * features > WORTH_THREADS)
    for (long first = own.first; first < own.end; first += BLOCK)
        narrow_block(points, first, MIN(first + BLOCK, own.end));
}

long points_stratum(long count, long stretches, long stretch, Random *random) {
    long first = stretch * count / stretches;
    return first + random_below(random, (stretch + 1) * count / stretches - first);
}

Points points_sample(Context *context, const Points *points, long count, int clusters, Random *random) {
    double *values = pages_for_share(context, count * points->features, sizeof *values);
    Points sample = {.count = count,
                     .features = points->features,
                     .values = values,
                     .point_step = points->features,
                     .feature_step = 1};
    points_split(context, &sample, clusters);
    Share own = points_own(&sample);
    long *chosen = NEW(context, long, own.end);
    for (long i = 0; i < own.end; i++)
        chosen[i] = points_stratum(points->count, count, i, random);
#pragma omp parallel for num_threads(context->threads) if (count * points->features > WORTH_THREADS)
    for (long i = own.first; i < own.end; i++)
        points_read(points, chosen[i], values + i * points->features);
    context_release(context, chosen);
    if (sample.plate) { /* no rank can glance at all of it */
        sample.origin = points->origin;
        sample.scale = points->scale;
    }
    points_prepare(context, &sample);
    return sample;
}

void points_read(const Points *points, long point, double *to) {
    for (long d = 0; d < points->features; d++)
        to[d] = points_at(points, point, d);
}

double points_distance(const Points *points, long point, const double *centre) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (long d = 0; d < points->features; d++) {
        double difference = points_at(points, point, d) - centre[d];
        sum += difference * difference;
    }
    return sum;
}
