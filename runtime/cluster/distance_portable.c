/* The distance kernels for any processor. */
#include "runtime/cluster/distance.h"

#include <math.h>

#define WIDTH 4
#define KERNELS portable_distances
#define TARGET
#define ZIP_LOW 0, 4, 1, 5
#define ZIP_HIGH 2, 6, 3, 7

typedef float Four __attribute__((vector_size(16)));

static inline Four floats_min(Four a, Four b) {
    return (Four){MIN(a[0], b[0]), MIN(a[1], b[1]), MIN(a[2], b[2]), MIN(a[3], b[3])};
}
static inline Four floats_max(Four a, Four b) { return -floats_min(-a, -b); }
static inline Four floats_root(Four a) { return (Four){sqrtf(a[0]), sqrtf(a[1]), sqrtf(a[2]), sqrtf(a[3])}; }
static inline Four floats_gather(const float *table, int __attribute__((vector_size(16))) at) {
    return (Four){table[at[0]], table[at[1]], table[at[2]], table[at[3]]};
}
static inline int floats_above(Four a, Four b) {
    return (a[0] > b[0]) | (a[1] > b[1]) << 1 | (a[2] > b[2]) << 2 | (a[3] > b[3]) << 3;
}
static inline Four floats_fma(Four a, Four b, Four c) { return a * b + c; }

#include "runtime/cluster/distance_template.h"
