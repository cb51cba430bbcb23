/* Float32 distances from points to centres, with the points in the vector lanes, for each instruction set. */
#ifndef TACIT_CLUSTER_DISTANCE_H
#define TACIT_CLUSTER_DISTANCE_H

#include "runtime/cluster/points.h"

/* Kernels take points a tile at a time and centres a group at a time, and write whole tiles. */
enum { DISTANCE_TILE = 32, DISTANCE_GROUP = 4 };

/* Centres in the frame of the points' rows, padded to whole groups with infinite norms. */
typedef struct {
    int count;
    float *slopes; /* [count, features]: -2 times the centre */
    float *norms;  /* squared */
} Targets;

/* `tile` is scratch of `distance_scratch` floats. */
typedef struct {
    /* For each listed point, its nearest centre, and a lower bound on how much farther every other one is.
     * The label is certain only where that margin is above 0. */
    void (*nearest)(const Points *points, const Targets *targets, const int *listed, long count, float *tile,
                    int *labels, float *margins);
    /* For each candidate point, every point's squared distance to it, or `least` where that is smaller, in
     * rows `stride` apart; and the sum of each row. `least` is 0 past the last point. */
    void (*closer)(const Points *points, const long *candidates, int count, const float *least, float *tile,
                   float *rows, long stride, double *sums);
    /* Lists the points from `first` up to `end` whose `due` is not above what their label has `reached`, and
     * returns how many they are. */
    int (*overdue)(const float *due, const int *labels, const float *reached, int first, int end,
                   int *listed);
} DistanceKernels;

extern const DistanceKernels portable_distances, avx2_distances, avx512_distances;

static inline long distance_scratch(const Points *points) {
    return (points->features + DISTANCE_TILE) * DISTANCE_TILE;
}

static inline const DistanceKernels *distance_kernels(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq"))
        return &avx512_distances;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return &avx2_distances;
#endif
    return &portable_distances;
}

#endif
