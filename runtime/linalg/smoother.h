/* A Gaussian density whose covariance is carried by a small state, in time linear in its length: the Kalman
 * filter, and its reverse sweep, which is both the smoother and the gradient.
 *
 *     C[n, n] = diagonal[n],    C[n, m] = left[n]' T[n] T[n - 1] ... T[m + 1] right[m]   for n > m
 *
 * The filter keeps S, the covariance that the rows so far explain, and the mean f. With P = T S T' and p = T
 * f,
 *
 *     w = right - P left,   d = diagonal - left' P left,   e = residual - left' p,
 *     S = P + w w' / d,     f = p + w e / d,               log density += -(log d + e^2 / d) / 2. */
#ifndef TACIT_LINALG_SMOOTHER_H
#define TACIT_LINALG_SMOOTHER_H

enum { MOST_STATES = 12 };

/* The series that go in, each of one value a row, are T's entries, `left`, `right`, `diagonal` and
 * `residual`. */
typedef struct {
    int states, entries;
    struct {
        int row, column;
    } transition[MOST_STATES * MOST_STATES]; /* where T is not 0 */
} StateShape;

/* Where each series that comes out is. First are the density's gradients in those that went in. */
typedef struct {
    int inputs, log_density, mean, covariance; /* f, and S's lower triangle, after each row */
    int mean_slope, covariance_slope;          /* the gradients in p and P before each row */
    int count;
} StateSeries;

static inline int lower_index(int i, int j) { return i >= j ? i * (i + 1) / 2 + j : j * (j + 1) / 2 + i; }

static inline StateSeries state_series(const StateShape *shape) {
    int states = shape->states, triangle = lower_index(states, 0), inputs = shape->entries + 2 * states + 2;
    return (StateSeries){inputs,
                         inputs,
                         inputs + 1,
                         inputs + 1 + states,
                         inputs + 1 + states + triangle,
                         inputs + 1 + 2 * states + triangle,
                         inputs + 1 + 2 * states + 2 * triangle};
}

typedef struct {
    double *data;
    long step;
} Series;

/* A pivot that is not positive makes the log density NaN. */
void smooth(const StateShape *shape, long length, const Series *in, const Series *out);

#endif
