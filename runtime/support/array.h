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

static inline bool all_finite(const double *numbers, long count) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (long i = 0; i < count; i++)
        sum += numbers[i] * 0;
    return sum == 0;
}

#endif
