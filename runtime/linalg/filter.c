#include "runtime/linalg/filter_steps.h"

#include <math.h>
#include <string.h>

/* A smaller state stays in the nearest cache, and gains nothing from matrix products. */
enum { SMALLEST_DEFERRING = 48 };

Filter *filter_create(Context *context, long count, const FilterSchedule *schedules, long values) {
    int size = 0;
    long trail = 0, rows = 0;
    for (long i = 0; i < count; i++) {
        size = MAX(size, schedules[i].states);
        rows = MAX(rows, schedules[i].row_count);
        trail = MAX(trail, schedules[i].trail);
    }
    long width = filter_width(size), matrix = (size + 1) * width, deferred = MOST_DEFERRED * width;
    Filter filter = {.value_count = values,
                     .most_rows = rows,
                     .most_states = size,
                     .values = NEW(context, double, values),
                     .slopes = NEW(context, double, values + 1),
                     .explained = NEW(context, double, matrix),
                     .curvature = NEW(context, double, matrix),
                     .trail = NEW(context, double, trail),
                     .gains = NEW(context, double, deferred),
                     .products = NEW(context, double, deferred),
                     .scratch = NEW(context, double, width)};
    return COPY(context, Filter, &filter, 1);
}

void filter_begin(Filter *filter, const FilterSchedule *schedule, const double *values, long step) {
    filter->schedule = schedule;
    for (long i = 0; i < filter->value_count; i++)
        filter->values[i] = values[i * step];
    filter->deferred = 0;
    filter->size = schedule->states;
    filter->width = filter_width(schedule->states);
    memset(filter->explained, 0, (size_t)((filter->size + 1) * filter->width) * sizeof(double));
    memset(filter->curvature, 0, (size_t)((filter->size + 1) * filter->width) * sizeof(double));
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

const double *filter_density(Filter *filter, Deadline *deadline) {
    const FilterSteps *steps = filter_steps();
    long rows = filter->schedule->row_count, together = filter->size < SMALLEST_DEFERRING ? 1 : MOST_DEFERRED;
    long double total = 0;
    filter->slopes[filter->value_count] = NAN;
    for (long row = 0; row < rows; row++) {
        if (filter_is_cut(row, deadline))
            return filter->slopes;
        steps->carry(filter, row);
        total += steps->update(filter, row);
        if (filter->deferred == together)
            steps->flush(filter);
    }
    filter->deferred = 0;
    memset(filter->slopes, 0, (size_t)filter->value_count * sizeof(double));
    for (long row = rows - 1; row >= 0; row--) {
        if (filter_is_cut(row, deadline))
            return filter->slopes;
        if (!filter->deferred)
            steps->prepare(filter, MAX(row + 1 - together, 0), row + 1);
        steps->back_update(filter, row);
        steps->back_carry(filter, row);
    }
    filter->slopes[filter->value_count] = (double)total;
    return filter->slopes;
}
