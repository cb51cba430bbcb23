#include "runtime/linalg/lanes.h"
#include "runtime/linalg/large.h"

const Engine *engine_for_lanes(const Pattern *pattern) {
    if (pattern->most_pivots > LANE_PIVOTS || pattern->cost.largest_front > LANE_FRONT)
        return NULL;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f"))
        return &avx512_engine;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return &avx2_engine;
#endif
    return &portable_engine;
}

long engine_factor_size(const Pattern *pattern) { return pattern->storage; }

/* Besides the blocks: a childless front, and a matrix of its boundary by its pivots. */
long engine_front_scratch(const Pattern *pattern) {
    long side = pattern->cost.largest_front;
    return pattern->blocks + side * side + side * side / 4;
}

long engine_side_scratch(const Pattern *pattern) { return 2L * LARGE_COLUMNS * pattern->cost.largest_front; }

double engine_front_flops(const Pattern *pattern) { return pattern->front_flops; }
double engine_side_flops(const Pattern *pattern) { return pattern->side_flops; }
