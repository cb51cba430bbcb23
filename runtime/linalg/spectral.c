#include "runtime/linalg/spectral.h"

#include <math.h>
#include <string.h>

#ifndef __clang__
#pragma GCC optimize("fp-contract=fast", "no-tree-loop-distribute-patterns")
#endif

enum { PARALLEL_CELLS = 1 << 15, PRODUCT_ROWS = 4 };

/* The lanes of two vectors taken in turn: their first halves, and their second. */
#define LOW_2 0, 2
#define HIGH_2 1, 3
#define LOW_4 0, 4, 1, 5
#define HIGH_4 2, 6, 3, 7
#define LOW_8 0, 8, 1, 9, 2, 10, 3, 11
#define HIGH_8 4, 12, 5, 13, 6, 14, 7, 15
#define LOW_16 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define HIGH_16 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31

#define PASTE(a, b) a##_##b
#define JOIN(a, b) PASTE(a, b)
#define NAME(name) JOIN(name, JOIN(Cell, WIDTH))
#define UNROLLED _Pragma("GCC unroll 16")

static long box_offset(const Box *box, long cell) {
    long offset = 0;
    for (int i = box->rank - 1; i >= 0; cell /= box->extents[i--])
        offset += cell % box->extents[i] * box->steps[i];
    return offset;
}

#define TARGET
#define Cell double
#define WIDTH 2
#include "runtime/linalg/spectral_template.h"
#define Cell float
#define WIDTH 4
#include "runtime/linalg/spectral_template.h"
#undef TARGET

#ifdef __x86_64__
#define TARGET __attribute__((target("avx2,fma")))
#define Cell double
#define WIDTH 4
#include "runtime/linalg/spectral_template.h"
#define Cell float
#define WIDTH 8
#include "runtime/linalg/spectral_template.h"
#undef TARGET

#define TARGET __attribute__((target("avx512f")))
#define Cell double
#define WIDTH 8
#include "runtime/linalg/spectral_template.h"
#define Cell float
#define WIDTH 16
#include "runtime/linalg/spectral_template.h"
#endif

const SpectralEngine *spectral_engine_within(bool single, int vector_bytes) {
#ifdef __x86_64__
    if (vector_bytes >= 64 && __builtin_cpu_supports("avx512f"))
        return single ? &engine_float_16 : &engine_double_8;
    if (vector_bytes >= 32 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return single ? &engine_float_8 : &engine_double_4;
#endif
    (void)vector_bytes;
    return single ? &engine_float_4 : &engine_double_2;
}

const double *spectral_roots(Context *context, long size) {
    double *roots = NEW(context, double, 2 * size);
    for (long i = 0; i < size; i++) {
        roots[2 * i] = cos(2 * M_PI * (double)i / (double)size);
        roots[2 * i + 1] = -sin(2 * M_PI * (double)i / (double)size);
    }
    return roots;
}
