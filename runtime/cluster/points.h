/* Points to cluster: their exact values, and float32 rows that decide all but the near ties. */
#ifndef TACIT_CLUSTER_POINTS_H
#define TACIT_CLUSTER_POINTS_H

#include "runtime/ranks/plate.h"
#include "runtime/support/random.h"

enum { POINTS_FOR_EACH_SUM = 16 };

typedef struct {
    long count, features;
    const double *values;
    long point_step, feature_step;
    const float
        *rows; /* [count, features]: the same values, where they are float32; else NULL until prepared */
    /* Set by `points_split`. */
    bool plate;        /* they are worked on in the chunks of a plate */
    Context *together; /* whose ranks each take their share of those, and have only its rows; or NULL */
    /* Set by `points_prepare`. The kernels' frame is (value - origin) * scale, which is (row - shift) * gain.
     */
    double *origin, scale;
    float *shift, gain;
    float *copy; /* the rows, if they had to be made */
} Points;

/* Before they are prepared: treats them as a plate, if each chunk would have many points for each cluster. */
void points_split(Context *context, Points *points, int clusters);
static inline Share points_own(const Points *points) {
    return plate_own(points->together ? points->together->ranks : NULL, points->count);
}
void points_prepare(Context *context, Points *points);
/* A random position in one of the equal stretches that `count` positions are cut into. */
long points_stratum(long count, long stretches, long stretch, Random *random);
/* One point from each of `count` equal stretches, in order, split and prepared. */
Points points_sample(Context *context, const Points *points, long count, int clusters, Random *random);

static inline double points_at(const Points *points, long point, long feature) {
    return points->values[point * points->point_step + feature * points->feature_step];
}

void points_read(const Points *points, long point, double *to);
/* Squared, and exact. */
double points_distance(const Points *points, long point, const double *centre);

#endif
