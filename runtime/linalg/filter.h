/* The Kalman filter of smoother.h, for a state of any size of which each row touches a few parts.
 *
 * The state holds copies of sources. A source is a function of one input, whose kernel is a sum of modes
 * (left' T(distance) right), or a standard normal weight. A copy has a place in the state only from its first
 * row to its last, and is carried forward only when a row touches it. So a row costs the square of the
 * state's size, not its cube. With l and r the sums of its touches' vectors, and S and f already carried to
 * it,
 *
 *     w = r - S l,   d = variance + l'w,   e = residual - l'f,   S += w w' / d,   f += w e / d.
 *
 * A weight has r = 0 and starts at S = -1, so that a vague prior never has to cancel. The reverse sweep
 * carries b and L, the gradient and curvature in f of the later rows' log density. */
#ifndef TACIT_LINALG_FILTER_H
#define TACIT_LINALG_FILTER_H

#include "runtime/support/context.h"

enum { MOST_POWERS = 5, MOST_MODE_STATES = 2 * MOST_POWERS };

/* Every number that may vary is in one array, the values. A source's copy has this one at first + copy *
 * step.
 */
typedef struct {
    int first, step;
} FilterSetting;

/* Its states are t^k exp(rate t) for each power k; if they are twice as many, times the cosine and the sine.
 */
typedef struct {
    int powers, states;
    bool white, weight;
    FilterSetting rate, frequency, left[MOST_MODE_STATES];
} FilterMode;

typedef struct {
    LIST(FilterMode) modes;
    int number, states, first_copy;
} FilterSource;

typedef struct {
    const FilterSource *source;
    int slot;         /* in the state */
    int component;    /* copies in different ones are independent */
    int first, count; /* of the rows that touch it, among the visits */
} FilterCopy;

/* A row reads one mode of one copy, times the value at `weight`. */
typedef struct {
    const FilterMode *mode;
    int copy; /* among its source's */
    int slot, weight;
    bool repeats, known; /* the row has touched this copy already; the value needs no gradient */
    double distance;     /* from the copy's last touch; negative at its first */
    long trail;
} Touch;

typedef struct {
    int variance, residual; /* among the values */
    long first_touch, trail;
    double input;
    bool cancels;
} FilterRow;

typedef struct {
    int states;
    long row_count, copy_count, trail;
    FilterRow *rows; /* and one more, where the touches end */
    Touch *touches;
    FilterCopy *copies;
    int *visits;
} FilterSchedule;

/* A row as it is given: it reads copies, all at one input. */
typedef struct {
    int copy, weight;
    bool known;
} RowRead;

typedef struct {
    double input;
    int variance, residual;
    long first_read;
    int reads, component;
    /* Its variance is -V, to take away the prior of a weight whose sd is sqrt(V). Its pivot is then negative,
     * and it adds log V. */
    bool cancels;
} GivenRow;

/* Sorts the rows, and gives each copy a slot. Of `copies`, only the sources need be set. */
FilterSchedule filter_schedule(Context *context, long row_count, GivenRow *rows, const RowRead *reads,
                               long copy_count, FilterCopy *copies);
/* For the log density and its gradient, counting what a touch costs beside its arithmetic. */
double filter_flops(const FilterSchedule *schedule);

/* One thread's memory for any of some schedules. */
typedef struct Filter Filter;

Filter *filter_create(Context *context, long count, const FilterSchedule *schedules, long values);
/* The values are `step` apart. */
void filter_begin(Filter *filter, const FilterSchedule *schedule, const double *values, long step);
/* The gradient in each value, and then the log density less its powers of 2 pi, which is NaN if a pivot is
 * not positive. They last until the next run. */
const double *filter_density(Filter *filter, Deadline *deadline);

#endif
