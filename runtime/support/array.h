/* A dense float64 array, last axis fastest. */
#ifndef TACIT_SUPPORT_ARRAY_H
#define TACIT_SUPPORT_ARRAY_H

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

#endif
