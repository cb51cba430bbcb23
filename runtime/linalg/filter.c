#include "runtime/linalg/filter_steps.h"

#include <math.h>
#include <string.h>

/* Adding and taking away this keeps what dies away, and its square, out of the slow subnormal range. */
static const double NEGLIGIBLE = 1e-130;

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a name to declare, and attributes */
#define EACH_TOUCH(touch, n)                                                                                 \
    for (const Touch *touch = first_touch(filter, n), *end = first_touch(filter, (n) + 1); touch < end;      \
         touch++)

/* The two loops over a whole matrix get a copy for each instruction set. */
#define DEFINE_LOOPS(name, ...)                                                                              \
    __VA_ARGS__ static void name##_combine(int size, long width, const double *weights,                      \
                                           const double *matrix, double *sum) {                              \
        for (int i = 0; i < size; i++)                                                                       \
            if (weights[i] != 0)                                                                             \
                vector_add(width, weights[i], matrix + i * width, sum);                                      \
    }                                                                                                        \
    __VA_ARGS__ static void name##_add_outer(int size, long width, double scale, const double *vector,       \
                                             double *matrix) {                                               \
        for (int i = 0; i < size; i++)                                                                       \
            vector_add(width, scale *vector[i], vector, matrix + i * width);                                 \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_LOOPS(portable, __attribute__(()))
#ifdef __x86_64__
DEFINE_LOOPS(avx2, __attribute__((target("avx2"))))
#define LOOP(name) (__builtin_cpu_supports("avx2") ? avx2_##name : portable_##name)
#else
#define LOOP(name) portable_##name
#endif

void filter_combine(const Filter *filter, const double *weights, const double *matrix, double *sum) {
    memset(sum, 0, (size_t)filter->width * sizeof *sum);
    LOOP(combine)(filter->size, filter->width, weights, matrix, sum);
}

Filter *filter_create(Context *context, long count, const FilterSchedule *schedules, long values) {
    int size = 0;
    long trail = 0, rows = 0;
    for (long i = 0; i < count; i++) {
        size = MAX(size, schedules[i].states);
        rows = MAX(rows, schedules[i].row_count);
        trail = MAX(trail, schedules[i].trail);
    }
    long width = filter_width(size);
    Filter filter = {.value_count = values,
                     .most_rows = rows,
                     .most_states = size,
                     .values = NEW(context, double, values),
                     .slopes = NEW(context, double, values + 1),
                     .explained = NEW(context, double, size *width),
                     .curvature = NEW(context, double, size *width),
                     .trail = NEW(context, double, trail),
                     .scratch = NEW(context, double, MOST_MODE_STATES *width)};
    return COPY(context, Filter, &filter, 1);
}

void filter_begin(Filter *filter, const FilterSchedule *schedule, const double *values, long step) {
    filter->schedule = schedule;
    for (long i = 0; i < filter->value_count; i++)
        filter->values[i] = values[i * step];
    filter->size = schedule->states;
    filter->width = filter_width(schedule->states);
    memset(filter->explained, 0, (size_t)(filter->size * filter->width) * sizeof(double));
    memset(filter->curvature, 0, (size_t)(filter->size * filter->width) * sizeof(double));
}

/* (s + t)^k expands by the binomial theorem, and the cosine and sine turn by an angle. */
void mode_matrix(const FilterMode *mode, const double *values, int copy, double distance, double *matrix) {
    int size = mode->states, powers = mode->powers;
    if (distance <= 0 || mode->white || mode->weight) {
        for (int k = 0; k < size * size; k++)
            matrix[k] = k % (size + 1) == 0 && (distance == 0 || (distance > 0 && mode->weight));
        return;
    }
    matrix[0] = exp(setting_of(values, mode->rate, copy) * distance);
    for (int j = 1; j < powers; j++)
        matrix[j] = 0;
    for (int i = 1; i < powers; i++)
        for (int j = 0; j < powers; j++)
            matrix[i * size + j] =
                distance * matrix[(i - 1) * size + j] + (j ? matrix[(i - 1) * size + j - 1] : 0);
    if (size == powers)
        return;
    double angle = setting_of(values, mode->frequency, copy) * distance, cosine = cos(angle),
           sine = sin(angle);
    for (int i = 0; i < powers; i++)
        for (int j = 0; j < powers; j++) {
            double plain = matrix[i * size + j];
            matrix[i * size + j] = matrix[(i + powers) * size + j + powers] = cosine * plain;
            matrix[(i + powers) * size + j] = sine * plain;
            matrix[i * size + j + powers] = -sine * plain;
        }
}

static const Touch *first_touch(const Filter *filter, long row) {
    return filter->schedule->touches + filter->schedule->rows[row].first_touch;
}

static double left_of(const Filter *filter, const Touch *touch, int state) {
    return filter->values[touch->weight] * setting_of(filter->values, touch->mode->left[state], touch->copy);
}

/* Multiplies a vector by T, or its transpose, in place. */
static inline void turn(int size, const double *matrix, bool transposed, double *vector) {
    double turned[MOST_MODE_STATES];
    for (int i = 0; i < size; i++) {
        turned[i] = 0;
        for (int j = 0; j < size; j++)
            turned[i] += matrix[transposed ? j * size + i : i * size + j] * vector[j];
    }
    for (int i = 0; i < size; i++)
        vector[i] = turned[i] + NEGLIGIBLE - NEGLIGIBLE;
}

static void mirror(const Filter *filter, const Touch *touch, double *matrix) {
    for (int i = touch->slot; i < touch->slot + touch->mode->states; i++)
        for (int m = 0; m < filter->size; m++)
            matrix[m * filter->width + i] = matrix[i * filter->width + m];
}

/* M becomes T M T', or T'M T, and its rows as they were are left in `old`. */
static void transform(const Filter *filter, const Touch *touch, bool transposed, double *matrix,
                      double *old) {
    const double *transition = filter->trail + touch->trail;
    int size = touch->mode->states;
    long width = filter->width;
    double *rows = matrix + touch->slot * width;
    memcpy(old, rows, (size_t)(size * width) * sizeof *old);
    for (int i = 0; i < size; i++) {
        for (long m = 0; m < width; m += 4) {
            double sum[4] = {0};
            for (int j = 0; j < size; j++)
                vector_add(4, transition[transposed ? j * size + i : i * size + j], old + j * width + m, sum);
            for (int k = 0; k < 4; k++)
                rows[i * width + m + k] = sum[k] + NEGLIGIBLE - NEGLIGIBLE;
        }
        turn(size, transition, transposed, rows + i * width + touch->slot);
    }
    mirror(filter, touch, matrix);
}

static double *rows_before(const Filter *filter, const Touch *touch) {
    return filter->trail + touch->trail + (long)touch->mode->states * touch->mode->states;
}

void filter_carry(Filter *filter, long row) {
    EACH_TOUCH(touch, row) {
        if (touch->distance == 0)
            continue;
        mode_matrix(touch->mode, filter->values, touch->copy, touch->distance, filter->trail + touch->trail);
        transform(filter, touch, false, filter->explained, rows_before(filter, touch));
        if (touch->mode->weight)
            filter->explained[touch->slot * (filter->width + 1)] = -1;
    }
}

double filter_update(Filter *filter, long row) {
    const FilterRow *given = &filter->schedule->rows[row];
    long width = filter->width;
    double *gain = filter->trail + given->trail, pivot = filter->values[given->variance];
    memset(gain, 0, (size_t)width * sizeof *gain);
    gain[filter->size] = filter->values[given->residual];
    EACH_TOUCH(touch, row) {
        gain[touch->slot] += touch->mode->weight ? 0 : filter->values[touch->weight];
        for (int i = 0; i < touch->mode->states; i++)
            vector_add(width, -left_of(filter, touch, i), filter->explained + (touch->slot + i) * width,
                       gain);
    }
    EACH_TOUCH(touch, row) {
        for (int i = 0; i < touch->mode->states; i++)
            pivot += left_of(filter, touch, i) * gain[touch->slot + i];
    }
    gain[width] = pivot > 0 ? 1 / pivot : NAN;
    LOOP(add_outer)(filter->size, width, gain[width], gain, filter->explained);
    return -(log(pivot) + gain[filter->size] * gain[filter->size] * gain[width]) / 2;
}

/* `pulled` is L w, then b'w, and `bend` is w'L w. The gradient in S is (L - b b') / 2. */
static void add_row_slopes(const Filter *filter, long row, const double *pulled, double bend,
                           double *slopes) {
    const FilterRow *given = &filter->schedule->rows[row];
    int size = filter->size;
    long width = filter->width;
    const double *gain = filter->trail + given->trail;
    double precision = gain[width], surprise = (gain[size] - pulled[size]) * precision;
    double pivot_slope = (surprise * surprise - precision * (1 + bend * precision)) / 2;
    double *gain_slope = filter->scratch + width;
    slopes[given->variance] += pivot_slope;
    slopes[given->residual] -= surprise;
    for (int i = 0; i < size; i++)
        gain_slope[i] = pulled[i] * precision + filter->curvature[i * width + size] * surprise;
    gain_slope[size] = -surprise;
    EACH_TOUCH(touch, row) {
        for (int i = 0; i < touch->mode->states; i++)
            gain_slope[touch->slot + i] += pivot_slope * left_of(filter, touch, i);
    }
    EACH_TOUCH(touch, row) {
        slopes[touch->weight] += touch->mode->weight ? 0 : gain_slope[touch->slot];
        for (int i = 0; i < touch->mode->states; i++) {
            FilterSetting left = touch->mode->left[i];
            double slope = pivot_slope * gain[touch->slot + i] -
                           vector_dot(size + 1, filter->explained + (touch->slot + i) * width, gain_slope);
            slopes[touch->weight] += slope * setting_of(filter->values, left, touch->copy);
            slopes[left.first + (long)touch->copy * left.step] += slope * filter->values[touch->weight];
        }
    }
}

/* With F = I - w l' / d, L becomes F'L F + l l' / d, and b becomes F'b + l e / d. */
void filter_undo_update(Filter *filter, long row, double *slopes) {
    int size = filter->size;
    long width = filter->width;
    const double *gain = filter->trail + filter->schedule->rows[row].trail;
    double precision = gain[width], *pulled = filter->scratch;
    LOOP(add_outer)(size, width, -precision, gain, filter->explained);
    filter_combine(filter, gain, filter->curvature, pulled);
    double bend = vector_dot(size, gain, pulled);
    if (slopes)
        add_row_slopes(filter, row, pulled, bend, slopes);
    pulled[size] -= gain[size];
    EACH_TOUCH(touch, row) {
        for (int i = 0; i < touch->mode->states; i++)
            pulled[touch->slot + i] -= left_of(filter, touch, i) * (1 + bend * precision) / 2;
    }
    EACH_TOUCH(touch, row) {
        for (int i = touch->slot; i < touch->slot + touch->mode->states; i++) {
            double scale = -precision * left_of(filter, touch, i - touch->slot);
            vector_add(width, scale, pulled, filter->curvature + i * width);
            for (int m = 0; m < size; m++)
                filter->curvature[m * width + i] += scale * pulled[m];
        }
    }
}

/* The gradient in T is (L - b b') T S + b f'. A rate scales T, and a frequency turns its rows. */
static void add_mode_slopes(const Filter *filter, const Touch *touch, double *slopes) {
    const FilterMode *mode = touch->mode;
    int size = filter->size, states = mode->states;
    long width = filter->width;
    const double *transition = filter->trail + touch->trail, *old = rows_before(filter, touch);
    double *carried = filter->scratch, rate = 0, frequency = 0;
    for (int j = 0; j < states; j++) {
        memcpy(carried, old + j * width, (size_t)width * sizeof *carried);
        turn(states, transition, false, carried + touch->slot);
        for (int m = 0; m < size; m++)
            carried[size] -= filter->curvature[m * width + size] * carried[m];
        for (int i = 0; i < states; i++) {
            double slope = vector_dot(size + 1, filter->curvature + (touch->slot + i) * width, carried);
            rate += slope * transition[i * states + j];
            if (states > mode->powers)
                frequency += i < mode->powers ? -slope * transition[(i + mode->powers) * states + j]
                                              : slope * transition[(i - mode->powers) * states + j];
        }
    }
    slopes[mode->rate.first + (long)touch->copy * mode->rate.step] += rate * touch->distance;
    slopes[mode->frequency.first + (long)touch->copy * mode->frequency.step] += frequency * touch->distance;
}

void filter_undo_carry(Filter *filter, long row, double *slopes) {
    for (long t = filter->schedule->rows[row + 1].first_touch;
         t-- > filter->schedule->rows[row].first_touch;) {
        const Touch *touch = &filter->schedule->touches[t];
        if (touch->distance == 0)
            continue;
        if (slopes && touch->distance > 0 && !touch->mode->white)
            add_mode_slopes(filter, touch, slopes);
        transform(filter, touch, true, filter->curvature, filter->scratch);
        memcpy(filter->explained + touch->slot * filter->width, rows_before(filter, touch),
               (size_t)(touch->mode->states * filter->width) * sizeof(double));
        mirror(filter, touch, filter->explained);
    }
}

void filter_pull_update(const Filter *filter, long row, double *gradient) {
    const double *gain = filter->trail + filter->schedule->rows[row].trail;
    double along = vector_dot(filter->size, gain, gradient) * gain[filter->width];
    EACH_TOUCH(touch, row) {
        for (int i = 0; i < touch->mode->states; i++)
            gradient[touch->slot + i] -= along * left_of(filter, touch, i);
    }
}

/* A row moves each slot at most once, so their order is free. */
void filter_pull_carry(const Filter *filter, long row, double *gradient) {
    EACH_TOUCH(touch, row) {
        if (touch->distance != 0)
            turn(touch->mode->states, filter->trail + touch->trail, true, gradient + touch->slot);
    }
}

const double *filter_density(Filter *filter) {
    const FilterSchedule *schedule = filter->schedule;
    double *slopes = memset(filter->slopes, 0, (size_t)filter->value_count * sizeof *slopes);
    long double total = 0;
    for (long row = 0; row < schedule->row_count; row++) {
        filter_carry(filter, row);
        total += filter_update(filter, row);
    }
    for (long row = schedule->row_count - 1; row >= 0; row--) {
        filter_undo_update(filter, row, slopes);
        filter_undo_carry(filter, row, slopes);
    }
    slopes[filter->value_count] = (double)total;
    return slopes;
}
