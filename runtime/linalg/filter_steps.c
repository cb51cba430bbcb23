#include "runtime/linalg/filter_steps.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

#ifndef __clang__
#pragma GCC optimize("fp-contract=fast")
#endif

/* Each instruction set gets its own copy of the steps, and each common size of mode its own loops. */
#define INLINED static inline __attribute__((always_inline))
/* NOLINTBEGIN(bugprone-macro-parentheses): the first arguments are names to declare or to call */
#define EACH_TOUCH(touch, n)                                                                                 \
    for (const Touch *touch = first_touch(filter, n), *touch##_end = first_touch(filter, (n) + 1);           \
         touch < touch##_end; touch++)
#define EACH(i) _Pragma("GCC unroll 3") for (int i = 0; i < states; i++)
#define SIZED(function, touch, ...)                                                                          \
    ((touch)->mode->states == 1   ? function(1, touch, __VA_ARGS__)                                          \
     : (touch)->mode->states == 2 ? function(2, touch, __VA_ARGS__)                                          \
                                  : function((touch)->mode->states, touch, __VA_ARGS__))
/* NOLINTEND(bugprone-macro-parentheses) */
#define AT(vector, m) (*(Stretch *)((vector) + (m)))

typedef double Stretch __attribute__((vector_size(FILTER_LANES * sizeof(double)), aligned(8), may_alias));

/* Adding and taking away this keeps what dies away, and its square, out of the slow subnormal range. */
static const double NEGLIGIBLE = 1e-130;

INLINED void add(long width, double scale, const double *from, double *to) {
    for (long m = 0; m < width; m += FILTER_LANES)
        AT(to, m) += scale * AT(from, m);
}

INLINED void copy(long width, double scale, const double *from, double *to) {
    for (long m = 0; m < width; m += FILTER_LANES)
        AT(to, m) = scale * AT(from, m);
}

INLINED double dot(long count, const double *a, const double *b) {
    Stretch sums = {0};
    long m = 0;
    for (; m + FILTER_LANES <= count; m += FILTER_LANES)
        sums += AT(a, m) * AT(b, m);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]) + vector_dot(count - m, a + m, b + m);
}

INLINED const Touch *first_touch(const Filter *filter, long row) {
    return filter->schedule->touches + filter->schedule->rows[row].first_touch;
}

INLINED double left_of(const Filter *filter, const Touch *touch, int state) {
    return filter->values[touch->weight] * setting_of(filter->values, touch->mode->left[state], touch->copy);
}

/* l' times a vector. */
INLINED double reading_of(const Filter *filter, long row, const double *vector) {
    double sum = 0;
    EACH_TOUCH(touch, row) {
        for (int i = 0; i < touch->mode->states; i++)
            sum += left_of(filter, touch, i) * vector[touch->slot + i];
    }
    return sum;
}

INLINED void add_left(const Filter *filter, long row, double scale, double *vector) {
    EACH_TOUCH(touch, row) {
        for (int i = 0; i < touch->mode->states; i++)
            vector[touch->slot + i] += scale * left_of(filter, touch, i);
    }
}

INLINED double *kept_rows(const Filter *filter, const Touch *touch) {
    return filter->trail + touch->trail + (long)touch->mode->states * touch->mode->states;
}

/* Multiplies a vector by a touch's T, or its transpose. */
INLINED void turn(int states, const Touch *touch, const Filter *filter, bool transposed, double *vector) {
    const double *matrix = filter->trail + touch->trail;
    double turned[MOST_MODE_STATES];
    EACH(i) {
        turned[i] = NEGLIGIBLE;
        EACH(j) turned[i] += matrix[transposed ? j * states + i : i * states + j] * vector[touch->slot + j];
    }
    EACH(i) vector[touch->slot + i] = turned[i] - NEGLIGIBLE;
}

/* The same for each column of a matrix. */
INLINED void turn_rows(int states, const Touch *touch, const Filter *filter, bool transposed, double *rows) {
    const double *matrix = filter->trail + touch->trail;
    long width = filter->width;
    rows += touch->slot * width;
    for (long m = 0; m < width; m += FILTER_LANES) {
        Stretch turned[MOST_MODE_STATES];
        EACH(i) {
            turned[i] = (Stretch){0} + NEGLIGIBLE;
            EACH(j)
            turned[i] += matrix[transposed ? j * states + i : i * states + j] * AT(rows + j * width, m);
        }
        EACH(i) AT(rows + i * width, m) = turned[i] - NEGLIGIBLE;
    }
}

/* Copies a touch's rows to its columns, in the first `count` rows. */
INLINED void mirror(int states, const Touch *touch, long width, int count, double *matrix) {
    long slot = touch->slot;
    for (long m = 0; m < count; m++)
        EACH(i) matrix[m * width + slot + i] = matrix[(slot + i) * width + m];
}

INLINED void carry_touch(int states, const Touch *touch, Filter *filter) {
    long width = filter->width;
    double *rows = filter->explained + touch->slot * width;
    mode_matrix(touch->mode, filter->values, touch->copy, touch->distance, filter->trail + touch->trail);
    if (filter->reversible)
        copy(states * width, 1, rows, kept_rows(filter, touch));
    turn_rows(states, touch, filter, false, filter->explained);
    EACH(i) turn(states, touch, filter, false, rows + i * width);
    mirror(states, touch, width, filter->size, filter->explained);
    if (touch->mode->weight)
        rows[touch->slot] = -1;
    for (int k = 0; k < filter->deferred; k++) {
        turn(states, touch, filter, false, filter->gains + k * width);
        turn(states, touch, filter, false, filter->products + k * width);
    }
}

INLINED void carry(Filter *filter, long row) {
    EACH_TOUCH(touch, row) {
        if (touch->distance != 0)
            SIZED(carry_touch, touch, filter);
    }
}

INLINED double update(Filter *filter, long row) {
    const FilterRow *given = &filter->schedule->rows[row];
    long width = filter->width;
    double *gain = filter->gains + filter->deferred * width, *kept = filter->trail + given->trail;
    for (long m = 0; m < width; m += FILTER_LANES)
        AT(gain, m) = (Stretch){0};
    EACH_TOUCH(touch, row) {
        bool keeps = touch_has_slopes(touch) && !filter->reversible;
        for (int i = 0; i < touch->mode->states; i++) {
            double *own = keeps ? kept_rows(filter, touch) + i * width : filter->scratch;
            copy(width, 1, filter->explained + (touch->slot + i) * width, own);
            for (int k = 0; k < filter->deferred; k++)
                add(width, filter->products[k * width + touch->slot + i], filter->gains + k * width, own);
            add(width, -left_of(filter, touch, i), own, gain);
        }
    }
    EACH_TOUCH(touch, row) gain[touch->slot] += touch->mode->weight ? 0 : filter->values[touch->weight];
    gain[filter->size] += filter->values[given->residual];
    double variance = filter->values[given->variance], pivot = variance + reading_of(filter, row, gain);
    double volume = given->cancels ? -pivot / variance / variance : pivot;
    kept[width] = volume > 0 ? 1 / pivot : NAN;
    copy(width, 1, gain, kept);
    copy(width, kept[width], gain, filter->products + filter->deferred++ * width);
    return -(log(volume) + gain[filter->size] * gain[filter->size] * kept[width]) / 2;
}

INLINED void flush(Filter *filter) {
    int width = (int)filter->width;
    if (filter->deferred > 1)
        cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, filter->size, width, filter->deferred, 1,
                    filter->products, width, filter->gains, width, 1, filter->explained, width);
    for (long i = 0; i < filter->size && filter->deferred == 1; i++)
        add(width, filter->products[i], filter->gains, filter->explained + i * width);
    filter->deferred = 0;
}

INLINED void combine(const Filter *filter, const double *weights, const double *matrix, double *sum) {
    long width = filter->width;
    for (long m = 0; m < width; m += FILTER_LANES)
        AT(sum, m) = (Stretch){0};
    for (int i = 0; i < filter->size; i++)
        if (weights[i] != 0)
            add(width, weights[i], matrix + i * width, sum);
}

INLINED void prepare(Filter *filter, long first, long end) {
    int width = (int)filter->width;
    filter->deferred = (int)(end - first);
    for (long row = first; row < end; row++)
        copy(width, 1, filter->trail + filter->schedule->rows[row].trail,
             filter->gains + (row - first) * width);
    if (filter->deferred > 1)
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, filter->deferred, width, filter->size, 1,
                    filter->gains, width, filter->curvature, width, 0, filter->products, width);
    else
        combine(filter, filter->gains, filter->curvature, filter->products);
}

/* `pulled` is L w, then b'w, and `bend` is w'L w. The gradient in S is (L - b b') / 2. */
INLINED void add_row_slopes(const Filter *filter, long row, const double *pulled, double bend) {
    const FilterRow *given = &filter->schedule->rows[row];
    int size = filter->size;
    long width = filter->width;
    const double *gain = filter->trail + given->trail;
    double precision = gain[width], surprise = (gain[size] - pulled[size]) * precision;
    double pivot_slope = (surprise * surprise - precision * (1 + bend * precision)) / 2;
    double *gain_slope = filter->scratch, *slopes = filter->slopes;
    slopes[given->variance] += pivot_slope;
    slopes[given->residual] -= surprise;
    copy(width, precision, pulled, gain_slope);
    add(width, surprise, filter->curvature + size * width, gain_slope);
    add_left(filter, row, pivot_slope, gain_slope);
    EACH_TOUCH(touch, row) {
        slopes[touch->weight] += touch->mode->weight ? 0 : gain_slope[touch->slot];
        for (int i = 0; i < touch->mode->states && touch_has_slopes(touch); i++) {
            FilterSetting left = touch->mode->left[i];
            const double *own = kept_rows(filter, touch) + i * width;
            double slope =
                pivot_slope * gain[touch->slot + i] - dot(size, own, gain_slope) + own[size] * surprise;
            slopes[touch->weight] += slope * setting_of(filter->values, left, touch->copy);
            slopes[left.first + (long)touch->copy * left.step] += slope * filter->values[touch->weight];
        }
    }
}

/* With F = I - w l' / d, L becomes F'L F + l l' / d, and b becomes F'b + l e / d. That is L - (l h' + h l') /
 * d for some h. Only b and the touched rows are brought up to date, until `back_carry` mirrors those. */
INLINED void back_update(Filter *filter, long row) {
    int size = filter->size;
    long width = filter->width;
    const double *gain = filter->trail + filter->schedule->rows[row].trail;
    double precision = gain[width], *pulled = filter->products + --filter->deferred * width;
    double bend = dot(size, gain, pulled);
    if (filter->reversible)
        for (int i = 0; i < size; i++)
            add(width, -(precision * gain[i]), gain, filter->explained + i * width);
    else
        add_row_slopes(filter, row, pulled, bend);
    pulled[size] -= gain[size];
    add_left(filter, row, -(1 + bend * precision) / 2, pulled);
    double *left = filter->scratch;
    for (long m = 0; m < width; m += FILTER_LANES)
        AT(left, m) = (Stretch){0};
    add_left(filter, row, -precision, left);
    EACH_TOUCH(touch, row) {
        for (int i = touch->slot; i < touch->slot + touch->mode->states && !touch->repeats; i++)
            for (long m = 0; m < width; m += FILTER_LANES)
                AT(filter->curvature + i * width, m) += left[i] * AT(pulled, m) + pulled[i] * AT(left, m);
    }
    add(width, pulled[size], left, filter->curvature + size * width);
    for (int k = 0; k < filter->deferred; k++) {
        const double *earlier = filter->gains + k * width;
        double along = -precision * reading_of(filter, row, earlier), across = dot(size, pulled, earlier);
        for (long m = 0; m < width; m += FILTER_LANES)
            AT(filter->products + k * width, m) += along * AT(pulled, m) + across * AT(left, m);
    }
}

/* The gradient in T, times T', is (L - b b') S + b f'. A rate scales T, and a frequency turns its rows. */
INLINED void add_mode_slopes(const Filter *filter, const Touch *touch) {
    const FilterMode *mode = touch->mode;
    int size = filter->size, waves = mode->states / mode->powers;
    long width = filter->width;
    double slopes[2] = {0};
    for (int j = 0; j < mode->states; j++) {
        const double *carried = kept_rows(filter, touch) + j * width;
        double mean = carried[size] - dot(size, filter->curvature + size * width, carried);
        for (int wave = 0; wave < waves; wave++) {
            int i = !wave ? j : j < mode->powers ? j + mode->powers : j - mode->powers;
            const double *own = filter->curvature + (touch->slot + i) * width;
            double slope = dot(size, own, carried) + own[size] * mean;
            slopes[wave] += i < j ? -slope : slope;
        }
    }
    filter->slopes[mode->rate.first + (long)touch->copy * mode->rate.step] += slopes[0] * touch->distance;
    filter->slopes[mode->frequency.first + (long)touch->copy * mode->frequency.step] +=
        slopes[1] * touch->distance;
}

/* L becomes T'L T, and so each L w becomes T'(L w + L (T w - w)). */
INLINED void back_carry_touch(int states, const Touch *touch, Filter *filter, long row) {
    const double *matrix = filter->trail + touch->trail;
    long width = filter->width;
    for (int k = 0; k < filter->deferred; k++) {
        const double *gain = filter->gains + k * width + touch->slot;
        EACH(i) {
            add(width, vector_dot(states, matrix + (long)i * states, gain) - gain[i],
                filter->curvature + (touch->slot + i) * width, filter->products + k * width);
        }
        turn(states, touch, filter, true, filter->products + k * width);
    }
    turn_rows(states, touch, filter, true, filter->curvature);
    EACH_TOUCH(other, row) {
        for (int i = other->slot; i < other->slot + other->mode->states && !other->repeats; i++)
            turn(states, touch, filter, true, filter->curvature + i * width);
    }
    if (!filter->reversible)
        return;
    copy(states * width, 1, kept_rows(filter, touch), filter->explained + touch->slot * width);
    mirror(states, touch, width, filter->size, filter->explained);
}

INLINED void back_carry(Filter *filter, long row) {
    EACH_TOUCH(touch, row) {
        if (touch->distance > 0 && !touch->mode->white && !filter->reversible)
            add_mode_slopes(filter, touch);
    }
    for (const Touch *touch = first_touch(filter, row + 1), *first = first_touch(filter, row); touch > first;)
        if ((--touch)->distance != 0)
            SIZED(back_carry_touch, touch, filter, row);
    EACH_TOUCH(touch, row) SIZED(mirror, touch, filter->width, filter->size + 1, filter->curvature);
}

void filter_pull_update(const Filter *filter, long row, double *gradient) {
    const double *gain = filter->trail + filter->schedule->rows[row].trail;
    add_left(filter, row, -dot(filter->size, gain, gradient) * gain[filter->width], gradient);
}

/* A row moves each slot at most once, so their order is free. */
void filter_pull_carry(const Filter *filter, long row, double *gradient) {
    EACH_TOUCH(touch, row) {
        if (touch->distance != 0)
            SIZED(turn, touch, filter, true, gradient);
    }
}

#define DEFINE_STEPS(name, ...)                                                                              \
    __VA_ARGS__ static void name##_carry(Filter *filter, long row) { carry(filter, row); }                   \
    __VA_ARGS__ static double name##_update(Filter *filter, long row) { return update(filter, row); }        \
    __VA_ARGS__ static void name##_flush(Filter *filter) { flush(filter); }                                  \
    __VA_ARGS__ static void name##_prepare(Filter *filter, long first, long end) {                           \
        prepare(filter, first, end);                                                                         \
    }                                                                                                        \
    __VA_ARGS__ static void name##_back_update(Filter *filter, long row) { back_update(filter, row); }       \
    __VA_ARGS__ static void name##_back_carry(Filter *filter, long row) { back_carry(filter, row); }         \
    __VA_ARGS__ static void name##_combine(const Filter *filter, const double *weights,                      \
                                           const double *matrix, double *sum) {                              \
        combine(filter, weights, matrix, sum);                                                               \
    }                                                                                                        \
    static const FilterSteps name##_steps = {name##_carry,   name##_update,      name##_flush,               \
                                             name##_prepare, name##_back_update, name##_back_carry,          \
                                             name##_combine};

DEFINE_STEPS(portable, __attribute__(()))
#ifdef __x86_64__
DEFINE_STEPS(avx2, __attribute__((target("avx2,fma"))))
#endif

const FilterSteps *filter_steps(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return &avx2_steps;
#endif
    return &portable_steps;
}
