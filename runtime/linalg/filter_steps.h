/* The steps of the filter (filter.h), which its density and its queries share. */
#ifndef TACIT_LINALG_FILTER_STEPS_H
#define TACIT_LINALG_FILTER_STEPS_H

#include "runtime/linalg/filter.h"

/* S and L have two more columns, which every step treats alike: f or b, and one for a query to use. */
static inline long filter_width(int states) { return (states + 2L + 3) / 4 * 4; }

struct Filter {
    const FilterSchedule *schedule;
    long value_count, most_rows;
    int most_states;
    double *values, *slopes;
    int size;
    long width;
    double *explained, *curvature; /* S and L */
    double *trail; /* for a touch that moves, its T and the rows of S before it; for a row, w, e and 1 / d */
    double *scratch;
};

static inline double setting_of(const double *values, FilterSetting setting, int copy) {
    return values[setting.first + (long)copy * setting.step];
}

static inline double vector_dot(long count, const double *a, const double *b) {
    double sum = 0;
    for (long i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static inline void vector_add(long count, double scale, const double *restrict from, double *restrict to) {
#pragma omp simd
    for (long i = 0; i < count; i++)
        to[i] += scale * from[i];
}

/* T, row by row; 0 if the distance is negative. */
void mode_matrix(const FilterMode *mode, const double *values, int copy, double distance, double *matrix);
/* Sets `sum` to the rows of S or L times their weights. */
void filter_combine(const Filter *filter, const double *weights, const double *matrix, double *sum);

/* The two halves of a row. The second returns its log density. */
void filter_carry(Filter *filter, long row);
double filter_update(Filter *filter, long row);
/* Their reverses, which add to `slopes` unless it is NULL. */
void filter_undo_update(Filter *filter, long row, double *slopes);
void filter_undo_carry(Filter *filter, long row, double *slopes);
/* What each does to a gradient in f, for a row that has been filtered. */
void filter_pull_update(const Filter *filter, long row, double *gradient);
void filter_pull_carry(const Filter *filter, long row, double *gradient);

#endif
