#include "runtime/linalg/smoother.h"

#include <math.h>

/* Each size of state that is common gets its own copy of the loops, which then unroll into registers. */
#define INLINED static inline __attribute__((always_inline))
/* NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name to declare */
#define EACH(i) _Pragma("GCC unroll 4") for (int i = 0; (i) < states; (i)++)

typedef double Square[MOST_STATES][MOST_STATES];

/* One row's inputs and innovation. */
typedef struct {
    Square transition, carried, explained;                                               /* T, T S and P */
    double left[MOST_STATES], mean[MOST_STATES], pulled[MOST_STATES], gain[MOST_STATES]; /* p, P left and w */
    double pivot, error;
} Step;

INLINED double *cell(const Series *series, long n) { return series->data + n * series->step; }

/* `covariance` and `mean` are S and f before row n. */
INLINED void predict(int states, const StateShape *shape, const Series *in, long n, Square covariance,
                     const double *mean, Step *step) {
    for (int k = 0; k < shape->entries; k++)
        step->transition[shape->transition[k].row][shape->transition[k].column] = *cell(in++, n);
    step->pivot = *cell(&in[2L * states], n);
    step->error = *cell(&in[2L * states + 1], n);
    EACH(i) {
        step->left[i] = *cell(&in[i], n);
        step->mean[i] = step->pulled[i] = 0;
        EACH(j) {
            step->mean[i] += step->transition[i][j] * mean[j];
            step->carried[i][j] = 0;
            EACH(k) step->carried[i][j] += step->transition[i][k] * covariance[k][j];
        }
    }
    EACH(i) {
        EACH(j) {
            step->explained[i][j] = 0;
            EACH(k) step->explained[i][j] += step->carried[i][k] * step->transition[j][k];
            step->pulled[i] += step->explained[i][j] * step->left[j];
        }
        step->gain[i] = *cell(&in[states + i], n) - step->pulled[i];
        step->pivot -= step->left[i] * step->pulled[i];
        step->error -= step->left[i] * step->mean[i];
    }
}

INLINED void sweep_forward(int states, const StateShape *shape, long length, const Series *in,
                           const Series *out) {
    StateSeries at = state_series(shape);
    Square covariance = {{0}};
    double mean[MOST_STATES] = {0}, product = 1;
    Step step = {0};
    for (long n = 0; n < length; n++) {
        predict(states, shape, in, n, covariance, mean, &step);
        double precision = step.pivot > 0 ? 1 / step.pivot : NAN,
               density = step.error * step.error * precision;
        product *= step.pivot; /* one log serves many rows */
        if (n + 1 == length || !(product > 1e-100 && product < 1e100)) {
            density += log(product);
            product = 1;
        }
        *cell(&out[at.log_density], n) = -density / 2;
        EACH(i) {
            *cell(&out[at.mean + i], n) = mean[i] = step.mean[i] + step.gain[i] * step.error * precision;
            EACH(j) if (j <= i) {
                covariance[i][j] = covariance[j][i] =
                    step.explained[i][j] + step.gain[i] * step.gain[j] * precision;
                *cell(&out[at.covariance + lower_index(i, j)], n) = covariance[i][j];
            }
        }
    }
}

/* Takes the gradients in S and f after row n to those in P and p before it, and writes those in its inputs.
 */
INLINED void absorb(int states, const Step *step, Square slope, double *mean_slope, const Series *out,
                    long n) {
    double precision = 1 / step->pivot, ratio = step->error * precision, along = 0, bend = 0;
    double gain_slope[MOST_STATES], pulled_slope[MOST_STATES];
    EACH(i) {
        double turned = 0;
        EACH(j) turned += slope[i][j] * step->gain[j];
        gain_slope[i] = 2 * turned * precision + mean_slope[i] * ratio;
        bend += turned * step->gain[i];
        along += mean_slope[i] * step->gain[i];
    }
    double error_slope = along * precision - ratio;
    double pivot_slope = (ratio * ratio - precision) / 2 - (bend * precision + along * ratio) * precision;
    *cell(&out[2L * states], n) = pivot_slope;
    *cell(&out[2L * states + 1], n) = error_slope;
    EACH(i) pulled_slope[i] = -gain_slope[i] - pivot_slope * step->left[i];
    EACH(i) {
        double left_slope = -error_slope * step->mean[i] - pivot_slope * step->pulled[i];
        EACH(j) {
            left_slope += step->explained[i][j] * pulled_slope[j];
            slope[i][j] += (pulled_slope[i] * step->left[j] + pulled_slope[j] * step->left[i]) / 2;
        }
        mean_slope[i] -= error_slope * step->left[i];
        *cell(&out[i], n) = left_slope;
        *cell(&out[states + i], n) = gain_slope[i];
    }
}

INLINED void sweep_backward(int states, const StateShape *shape, long length, const Series *in,
                            const Series *out) {
    StateSeries at = state_series(shape);
    Square covariance, slope = {{0}}, turned;
    double mean[MOST_STATES], mean_slope[MOST_STATES] = {0}, earlier[MOST_STATES];
    Step step = {0};
    for (long n = length - 1; n >= 0; n--) {
        EACH(i) {
            mean[i] = n ? *cell(&out[at.mean + i], n - 1) : 0;
            EACH(j) covariance[i][j] = n ? *cell(&out[at.covariance + lower_index(i, j)], n - 1) : 0;
        }
        predict(states, shape, in, n, covariance, mean, &step);
        absorb(states, &step, slope, mean_slope, out + shape->entries, n);
        for (int k = 0; k < shape->entries; k++) {
            int i = shape->transition[k].row, j = shape->transition[k].column;
            double sum = mean_slope[i] * mean[j];
            EACH(m) sum += 2 * slope[i][m] * step.carried[m][j];
            *cell(&out[k], n) = sum;
        }
        EACH(i) {
            *cell(&out[at.mean_slope + i], n) = mean_slope[i];
            earlier[i] = 0;
            EACH(j) {
                if (j <= i)
                    *cell(&out[at.covariance_slope + lower_index(i, j)], n) = slope[i][j];
                earlier[i] += step.transition[j][i] * mean_slope[j];
                turned[i][j] = 0;
                EACH(k) turned[i][j] += slope[i][k] * step.transition[k][j];
            }
        }
        EACH(i) {
            mean_slope[i] = earlier[i];
            EACH(j) {
                slope[i][j] = 0;
                EACH(k) slope[i][j] += step.transition[k][i] * turned[k][j];
            }
        }
    }
}

INLINED void sweep(int states, const StateShape *shape, long length, const Series *in, const Series *out) {
    sweep_forward(states, shape, length, in, out);
    sweep_backward(states, shape, length, in, out);
}

void smooth(const StateShape *shape, long length, const Series *in, const Series *out) {
    if (shape->states == 1)
        sweep(1, shape, length, in, out);
    else if (shape->states == 2)
        sweep(2, shape, length, in, out);
    else if (shape->states == 3)
        sweep(3, shape, length, in, out);
    else
        sweep(shape->states, shape, length, in, out);
}
