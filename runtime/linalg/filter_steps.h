/* The steps of the filter (filter.h), which its density and its queries share.
 *
 * A step works on the rows of S or L that it touches. Its one loop over the whole matrix, to add w w' / d or
 * to form L w, may be put together with those of its neighbours as a matrix product. */
#ifndef TACIT_LINALG_FILTER_STEPS_H
#define TACIT_LINALG_FILTER_STEPS_H

#include "runtime/linalg/filter.h"

enum { FILTER_LANES = 4, MOST_DEFERRED = 12, ROWS_BETWEEN_POLLS = 256 };

/* S and L have two more columns, which every step treats alike: f or b, and one for a query to use. */
static inline long filter_width(int states) {
    return (states + 1L + FILTER_LANES) / FILTER_LANES * FILTER_LANES;
}

struct Filter {
    const FilterSchedule *schedule;
    long value_count, most_rows;
    int most_states;
    double *values, *slopes;
    int size;
    long width;
    double *explained, *curvature; /* S, and L with b as one more row */
    /* For a touch, its T and its rows of S once they are carried; for a row, w, e and 1 / d. */
    double *trail;
    bool reversible; /* the trail has the rows of S before they are carried, and there are no slopes */
    /* Rows whose loop is done together. Forward they are w and w / d, not yet in S; backward, w and L w. */
    int deferred;
    double *gains, *products;
    double *scratch;
};

static inline bool filter_is_cut(long row, Deadline *deadline) {
    return row % ROWS_BETWEEN_POLLS == ROWS_BETWEEN_POLLS - 1 && deadline_cuts(deadline);
}

static inline bool touch_has_slopes(const Touch *touch) { return !touch->mode->weight || !touch->known; }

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

typedef struct {
    /* The two halves of a row. The second defers the row, and returns its log density. */
    void (*carry)(Filter *filter, long row);
    double (*update)(Filter *filter, long row);
    /* Adds the deferred rows to S. */
    void (*flush)(Filter *filter);
    /* Defers the rows from `first` to before `end`, which must then be gone back over, last first. */
    void (*prepare)(Filter *filter, long first, long end);
    void (*back_update)(Filter *filter, long row);
    void (*back_carry)(Filter *filter, long row);
    /* Sets `sum` to the rows of S or L times their weights. */
    void (*combine)(const Filter *filter, const double *weights, const double *matrix, double *sum);
} FilterSteps;

/* For the widest vectors that the processor has. */
const FilterSteps *filter_steps(void);

/* What each half of a row does to a gradient in f, once the row has been filtered. */
void filter_pull_update(const Filter *filter, long row, double *gradient);
void filter_pull_carry(const Filter *filter, long row, double *gradient);

#endif
