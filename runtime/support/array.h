/* A dense float64 array, last axis fastest. */
#ifndef TACIT_SUPPORT_ARRAY_H
#define TACIT_SUPPORT_ARRAY_H

#include <stdbool.h>

enum { MAX_RANK = 8 };

typedef struct {
    int rank;
    long shape[MAX_RANK];
    double *data;
} Array;

static inline long array_size(const Array *array) {
    long size = 1;
    for (int i = 0; i < array->rank; i++)
        size *= array->shape[i];
    return size;
}

/* Cells that repay waking the threads for the lightest of loops. */
enum { LONG_LOOP = 1 << 18 };

static inline bool all_finite(const double *numbers, long count, int threads) {
    double sum = 0;
#pragma omp parallel for simd num_threads(threads) if (parallel : count >= LONG_LOOP) reduction(+ : sum)
    for (long i = 0; i < count; i++)
        sum += numbers[i] * 0;
    return sum == 0;
}

#endif
