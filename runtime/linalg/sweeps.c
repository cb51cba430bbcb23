#include "runtime/linalg/sweeps.h"

#include <math.h>

#ifndef __clang__
#pragma GCC optimize("fp-contract=fast")
#endif

/* Each instruction set, and each size of state that is common, gets its own copy of the loops, which then
 * unroll into registers. A larger state skips the zeros of its transition instead. */
enum { UNROLLED_STATES = 3, MANTISSA_BITS = 52, EXPONENT_BIAS = 1023 };
#define INLINED static inline __attribute__((always_inline))
/* NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name to declare */
#define EACH(i) _Pragma("GCC unroll 3") for (int i = 0; (i) < states; (i)++)
#define LINKED(i, j) (states <= UNROLLED_STATES || entries->linked[i][j])
#define AT(track, n) ((track).at[(n) * (track).step])
#define SEAM(slot, i, j) (block->seam[seam_index(states, slot, i, j)])
#define ZERO ((Lanes){0})

/* Adding and taking away this keeps what dies away out of the slow subnormal range. */
static const double NEGLIGIBLE = 1e-100;

typedef long long Bits __attribute__((vector_size(sizeof(Lanes))));
typedef Lanes Square[MOST_STATES][MOST_STATES];

/* Every entry of T, and its slope. */
typedef struct {
    Track value[MOST_STATES][MOST_STATES], slope[MOST_STATES][MOST_STATES];
    bool linked[MOST_STATES][MOST_STATES];
    Lanes zero, unwanted;
} Entries;

/* One row's inputs and innovation. */
typedef struct {
    Square transition, carried, explained;                                              /* T, T S and P */
    Lanes left[MOST_STATES], mean[MOST_STATES], pulled[MOST_STATES], gain[MOST_STATES]; /* p, P left and w */
    Lanes pivot, precision, error;
} Step;

static void find_entries(const SweepBlock *block, Entries *entries) {
    const StateShape *shape = block->shape;
    entries->zero = entries->unwanted = ZERO;
    for (int i = 0; i < shape->states; i++)
        for (int j = 0; j < shape->states; j++) {
            entries->value[i][j] = (Track){&entries->zero, 0};
            entries->slope[i][j] = (Track){&entries->unwanted, 0};
            entries->linked[i][j] = false;
        }
    for (int k = 0; k < shape->entries; k++) {
        int i = shape->transition[k].row, j = shape->transition[k].column;
        entries->value[i][j] = block->in[k];
        entries->slope[i][j] = block->slopes[k];
        entries->linked[i][j] = true;
    }
}

/* T, or its transpose, times a matrix or its transpose. */
INLINED void carry(int states, const Entries *entries, const Step *step, bool backward, Square matrix,
                   bool turned, Square product) {
    EACH(i) {
        EACH(j) product[i][j] = ZERO;
        EACH(k) {
            int row = backward ? k : i, column = backward ? i : k;
            if (LINKED(row, column)) {
                EACH(j)
                product[i][j] += step->transition[row][column] * (turned ? matrix[j][k] : matrix[k][j]);
            }
        }
    }
}

/* `covariance` and `mean` are S and f before row n. A row past the end has a pivot of 1 and no precision. */
INLINED void predict(int states, const SweepBlock *block, const Entries *entries, long n, Square covariance,
                     const Lanes *mean, Step *step) {
    const Track *in = block->in + block->shape->entries;
    step->pivot = AT(in[2L * states], n);
    step->error = AT(in[2L * states + 1], n);
    EACH(i) {
        step->left[i] = AT(in[i], n);
        step->mean[i] = step->pulled[i] = ZERO;
        EACH(j) if (LINKED(i, j)) {
            step->transition[i][j] = AT(entries->value[i][j], n);
            step->mean[i] += step->transition[i][j] * mean[j];
        }
    }
    carry(states, entries, step, false, covariance, false, step->carried);
    carry(states, entries, step, false, step->carried, true, step->explained);
    EACH(i) {
        EACH(j) step->pulled[i] += step->explained[MAX(i, j)][MIN(i, j)] * step->left[j];
        step->gain[i] = AT(in[states + i], n) - step->pulled[i];
        step->pivot -= step->left[i] * step->pulled[i];
        step->error -= step->left[i] * step->mean[i];
    }
    Lanes live = AT(block->live, n);
    step->pivot = live * step->pivot + (1 - live);
    step->precision = live / step->pivot;
}

INLINED void update(int states, const Step *step, Square covariance, Lanes *mean) {
    EACH(i) {
        mean[i] = step->mean[i] + step->gain[i] * step->error * step->precision;
        EACH(j) if (j <= i) {
            covariance[i][j] = covariance[j][i] =
                step->explained[i][j] + step->gain[i] * step->gain[j] * step->precision;
        }
    }
}

INLINED void read_seam(int states, const SweepBlock *block, int slot, Square matrix, Lanes *vector) {
    EACH(i) {
        vector[i] = SEAM(slot, states, i);
        EACH(j) matrix[i][j] = SEAM(slot, i, j);
    }
}

INLINED void write_seam(int states, const SweepBlock *block, int slot, Square matrix, const Lanes *vector) {
    EACH(i) {
        SEAM(slot, states, i) = vector[i];
        EACH(j) SEAM(slot, i, j) = matrix[i][j];
    }
}

INLINED void summarise(int states, const SweepBlock *block, const Entries *entries) {
    Square covariance, transfer, moved, bend;
    Lanes mean[MOST_STATES], pull[MOST_STATES], seen[MOST_STATES];
    Step step;
    read_seam(states, block, SEAM_START, covariance, mean);
    EACH(i) {
        pull[i] = ZERO;
        EACH(j) {
            bend[i][j] = ZERO;
            transfer[i][j] = ZERO + (double)(i == j);
        }
    }
    for (long n = 0; n < block->rows; n++) {
        predict(states, block, entries, n, covariance, mean, &step);
        update(states, &step, covariance, mean);
        carry(states, entries, &step, false, transfer, false, moved);
        EACH(j) {
            seen[j] = ZERO;
            EACH(i) seen[j] += step.left[i] * moved[i][j];
            Lanes weighed = seen[j] * step.precision;
            pull[j] += weighed * step.error;
            EACH(i) {
                transfer[i][j] = moved[i][j] - step.gain[i] * weighed + NEGLIGIBLE - NEGLIGIBLE;
                if (i <= j)
                    bend[i][j] = bend[j][i] += weighed * seen[i];
            }
        }
    }
    write_seam(states, block, SEAM_END, covariance, mean);
    write_seam(states, block, SEAM_EVIDENCE, bend, pull);
    write_seam(states, block, SEAM_TRANSFER, transfer, pull);
}

INLINED void record(int states, Lanes *series, long rows, Square matrix, const Lanes *vector) {
    EACH(i) {
        series[i * rows] = vector[i];
        EACH(j) if (j <= i) series[(states + lower_index(i, j)) * rows] = matrix[i][j];
    }
}

/* The pivots are multiplied up with their exponents kept apart, so that one log serves a chunk. */
INLINED void sweep_forward(int states, const SweepBlock *block, const Entries *entries) {
    Square covariance;
    Lanes mean[MOST_STATES], misfit = ZERO, product = ZERO + 1;
    Bits exponents = {0}, signs = {0}, one = (Bits)product;
    Step step;
    read_seam(states, block, SEAM_START, covariance, mean);
    for (long n = 0; n < block->rows; n++) {
        predict(states, block, entries, n, covariance, mean, &step);
        update(states, &step, covariance, mean);
        record(states, block->filtered + n, block->rows, covariance, mean);
        product *= step.pivot;
        misfit += step.error * step.error * step.precision + 0 * product; /* NaN if that is infinite */
        signs |= (Bits)product;
        exponents += ((Bits)product >> MANTISSA_BITS) - EXPONENT_BIAS;
        product = (Lanes)(((Bits)product & ((1LL << MANTISSA_BITS) - 1)) | one);
    }
    for (int lane = 0; lane < CHUNKS_IN_BLOCK; lane++)
        (*block->log_density)[lane] =
            signs[lane] < 0 ? NAN
                            : -(misfit[lane] + log(product[lane]) + M_LN2 * (double)exponents[lane]) / 2;
}

/* Takes the gradients in S and f after row n to those in P and p before it, and adds to those in its inputs.
 */
INLINED void absorb(int states, const Step *step, Square slope, Lanes *mean_slope, const Track *out, long n) {
    Lanes precision = step->precision, ratio = step->error * precision, along = ZERO, bend = ZERO;
    Lanes gain_slope[MOST_STATES], pulled_slope[MOST_STATES];
    EACH(i) {
        Lanes turned = ZERO;
        EACH(j) turned += slope[i][j] * step->gain[j];
        gain_slope[i] = 2 * precision * turned + mean_slope[i] * ratio;
        bend += turned * step->gain[i];
        along += mean_slope[i] * step->gain[i];
    }
    Lanes error_slope = along * precision - ratio;
    Lanes pivot_slope = (ratio * ratio - precision) / 2 - (bend * precision + along * ratio) * precision;
    AT(out[2L * states], n) += pivot_slope;
    AT(out[2L * states + 1], n) += error_slope;
    EACH(i) pulled_slope[i] = -gain_slope[i] - pivot_slope * step->left[i];
    EACH(i) {
        Lanes left_slope = -error_slope * step->mean[i] - pivot_slope * step->pulled[i];
        EACH(j) {
            left_slope += step->explained[MAX(i, j)][MIN(i, j)] * pulled_slope[j];
            if (j <= i)
                slope[j][i] = slope[i][j] +=
                    (pulled_slope[i] * step->left[j] + pulled_slope[j] * step->left[i]) / 2;
        }
        mean_slope[i] -= error_slope * step->left[i];
        AT(out[i], n) += left_slope;
        AT(out[states + i], n) += gain_slope[i];
    }
}

/* Takes the gradients in P and p to those in T, and in S and f before it. */
INLINED void step_back(int states, const Entries *entries, const Step *step, const Lanes *mean, Square slope,
                       Lanes *mean_slope, long n) {
    Square turned;
    Lanes earlier[MOST_STATES];
    EACH(j) {
        earlier[j] = ZERO;
        EACH(i) if (LINKED(i, j)) {
            Lanes sum = ZERO;
            EACH(m) sum += slope[i][m] * step->carried[m][j];
            AT(entries->slope[i][j], n) += 2 * sum + mean_slope[i] * mean[j];
            earlier[j] += step->transition[i][j] * mean_slope[i];
        }
    }
    EACH(i) mean_slope[i] = earlier[i];
    carry(states, entries, step, true, slope, false, turned);
    carry(states, entries, step, true, turned, true, slope);
    EACH(i) EACH(j) if (j < i) slope[j][i] = slope[i][j];
}

INLINED void sweep_backward(int states, const SweepBlock *block, const Entries *entries) {
    Square covariance, slope;
    Lanes mean[MOST_STATES], mean_slope[MOST_STATES];
    Step step;
    long rows = block->rows;
    read_seam(states, block, SEAM_END_SLOPE, slope, mean_slope);
    for (long n = rows - 1; n >= 0; n--) {
        EACH(i) {
            mean[i] = n ? block->filtered[i * rows + n - 1] : SEAM(SEAM_START, states, i);
            EACH(j)
            covariance[i][j] =
                n ? block->filtered[(states + lower_index(i, j)) * rows + n - 1] : SEAM(SEAM_START, i, j);
        }
        predict(states, block, entries, n, covariance, mean, &step);
        absorb(states, &step, slope, mean_slope, block->slopes + block->shape->entries, n);
        if (block->pulled)
            record(states, block->pulled + n, rows, slope, mean_slope);
        step_back(states, entries, &step, mean, slope, mean_slope, n);
    }
    write_seam(states, block, SEAM_START_SLOPE, slope, mean_slope);
}

INLINED void sweep_sized(int states, const SweepBlock *block, const Entries *entries, bool smoothing) {
    if (!smoothing) {
        summarise(states, block, entries);
        return;
    }
    sweep_forward(states, block, entries);
    sweep_backward(states, block, entries);
}

INLINED void sweep(const SweepBlock *block, bool smoothing) {
    Entries entries;
    find_entries(block, &entries);
    int states = block->shape->states;
    if (states > UNROLLED_STATES)
        sweep_sized(states, block, &entries, smoothing);
    else if (states == 3)
        sweep_sized(3, block, &entries, smoothing);
    else if (states == 2)
        sweep_sized(2, block, &entries, smoothing);
    else
        sweep_sized(1, block, &entries, smoothing);
}

#define DEFINE_SWEEPS(name, ...)                                                                             \
    __VA_ARGS__ static void name##_summarise(const SweepBlock *block) { sweep(block, false); }               \
    __VA_ARGS__ static void name##_smooth(const SweepBlock *block) { sweep(block, true); }                   \
    static const Sweeps name##_sweeps = {name##_summarise, name##_smooth};

DEFINE_SWEEPS(portable, __attribute__(()))
#ifdef __x86_64__
DEFINE_SWEEPS(avx2, __attribute__((target("avx2,fma"))))
DEFINE_SWEEPS(avx512, __attribute__((target("avx512f"))))
#endif

const Sweeps *sweeps_here(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f"))
        return &avx512_sweeps;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return &avx2_sweeps;
#endif
    return &portable_sweeps;
}
