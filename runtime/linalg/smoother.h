/* A Gaussian density whose covariance is carried by a small state, in time linear in its length: the Kalman
 * filter, and its reverse sweep, which is both the smoother and the gradient.
 *
 *     C[n, n] = diagonal[n],    C[n, m] = left[n]' T[n] T[n - 1] ... T[m + 1] right[m]   for n > m
 *
 * The filter keeps S, the covariance that the rows so far explain, and the mean f. With P = T S T', p = T f,
 *
 *     w = right - P left,   d = diagonal - left' P left,   e = residual - left' p,
 *     S = P + w w' / d,     f = p + w e / d,               log density += -(log d + e^2 / d) / 2.
 *
 * The rows are cut into chunks, which go side by side in vector lanes and threads and are joined exactly. The
 * cuts depend on the length alone, so threads never change a bit. */
#ifndef TACIT_LINALG_SMOOTHER_H
#define TACIT_LINALG_SMOOTHER_H

#include "runtime/support/context.h"

enum { MOST_STATES = 12, MOST_STATE_INPUTS = MOST_STATES * (MOST_STATES + 2) + 2 };

typedef struct {
    int states, entries;
    struct {
        int row, column;
    } transition[MOST_STATES * MOST_STATES]; /* where T is not 0 */
} StateShape;

/* The series that go in are T's entries, `left`, `right`, `diagonal` and `residual`. */
static inline int state_inputs(const StateShape *shape) { return shape->entries + 2 * shape->states + 2; }

/* Where each series of the posterior is. A matrix gives its lower triangle. */
typedef struct {
    int mean, covariance;             /* f and S, after each row */
    int mean_slope, covariance_slope; /* the density's gradients in p and P, before each row */
    int count;
} StateSeries;

static inline int lower_index(int i, int j) { return i >= j ? i * (i + 1) / 2 + j : j * (j + 1) / 2 + i; }

static inline StateSeries state_series(int states) {
    int half = states + lower_index(states, 0);
    return (StateSeries){0, states, half, half + states, 2 * half};
}

/* A value for each row, or with a step of 0 one for them all. */
typedef struct {
    double *data;
    long step;
} Series;

typedef struct Smoother Smoother;

/* For runs on up to the context's threads. `context_release` frees it. */
Smoother *smoother_create(Context *context, const StateShape *shape, long length);
/* Returns the log density, which is NaN if a pivot is not positive. Unless they are NULL, it fills the series
 * of the `posterior`, and `slopes` with the gradient in each input. A slope without data is not wanted, and
 * slopes with the same data are added up. */
double smoother_run(Smoother *smoother, const Series *in, const Series *slopes, const Series *posterior,
                    int threads);

#endif
