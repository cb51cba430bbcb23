#include "runtime/linalg/periodogram.h"
#include "runtime/support/sort.h"

#include <math.h>
#include <string.h>

/* The times are put on a grid with so many steps to a gap, which is then padded to so many times its span. */
enum { STEPS_IN_A_GAP = 4, PADDING = 4, MOST_STEPS = 1 << 19, FEWEST_TIMES = 8 };
/* In cycles over the span: how far a peak's surroundings reach at the least, and its own side lobes. */
enum { SURROUNDINGS = 10, LOBES = 3 };
enum { TREND_TERMS = 3 };

typedef struct {
    double first, span;
    long steps;
} Grid;

static bool is_seen(Series series, long row) {
    bool seen = false;
    for (long c = 0; c < series.columns; c++)
        seen |= isfinite(series.values[c * series.rows + row]);
    return seen && isfinite(series.times[row]);
}

/* It has no steps if the times are too few. */
static Grid grid_of(Context *context, Series series) {
    double *times = NEW(context, double, series.rows);
    long count = 0, gaps = 0;
    for (long i = 0; i < series.rows; i++)
        if (is_seen(series, i))
            times[count++] = series.times[i];
    sort_numbers(times, count);
    Grid grid = {count ? times[0] : 0, count ? times[count - 1] - times[0] : 0, 0};
    for (long i = 1; i < count; i++)
        if (times[i] - times[i - 1] > 1e-12 * grid.span)
            times[gaps++] = times[i] - times[i - 1];
    sort_numbers(times, gaps);
    if (gaps >= FEWEST_TIMES && isfinite(grid.span))
        grid.steps = lround(fmin(STEPS_IN_A_GAP * grid.span / times[gaps / 2], MOST_STEPS));
    context_release(context, times);
    return grid;
}

static void remove_along(long count, const double *direction, double *vector) {
    double along = 0, square = 0;
    for (long i = 0; i < count; i++) {
        along += direction[i] * vector[i];
        square += direction[i] * direction[i];
    }
    for (long i = 0; i < count && square > 0; i++)
        vector[i] -= along / square * direction[i];
}

/* Spreads one column over the grid, less its quadratic trend and with a sum of squares of 1. `work` holds the
 * trend's terms and then the column. */
static void spread_column(Series series, long column, Grid grid, double *work, double *signal) {
    long rows = series.rows;
    const double *values = series.values + column * rows;
    double *rest = work + TREND_TERMS * rows, square = 0;
    for (long i = 0; i < rows; i++) {
        bool seen = isfinite(values[i]) && isfinite(series.times[i]);
        double place = seen ? (series.times[i] - grid.first) / grid.span : 0;
        for (int k = 0; k < TREND_TERMS; k++)
            work[k * rows + i] = k ? work[(k - 1) * rows + i] * place : seen;
        rest[i] = seen ? values[i] : 0;
    }
    for (int k = 0; k < TREND_TERMS; k++)
        for (int later = k + 1; later <= TREND_TERMS; later++)
            remove_along(rows, work + k * rows, work + later * rows);
    for (long i = 0; i < rows; i++)
        square += rest[i] * rest[i];
    for (long i = 0; i < rows && square > 0; i++) {
        if (work[i] == 0)
            continue;
        double place = (series.times[i] - grid.first) / grid.span * (double)grid.steps, whole = floor(place);
        signal[(long)whole] += (1 + whole - place) * rest[i] / sqrt(square);
        signal[(long)whole + 1] += (place - whole) * rest[i] / sqrt(square);
    }
}

static double *power_of(Context *context, const Fourier *fourier, Series series, Grid grid, long length,
                        long bins) {
    double *signal = NEW(context, double, length), *modes = NEW(context, double, length + 2);
    double *work = NEW(context, double, (TREND_TERMS + 1) * series.rows), *power = NEW(context, double, bins);
    for (long c = 0; c < series.columns; c++) {
        memset(signal, 0, (size_t)length * sizeof *signal);
        spread_column(series, c, grid, work, signal);
        fourier_forward(fourier, signal, modes);
        for (long k = 0; k < bins; k++)
            power[k] += modes[2 * k] * modes[2 * k] + modes[2 * k + 1] * modes[2 * k + 1];
    }
    context_release(context, signal);
    context_release(context, modes);
    context_release(context, work);
    return power;
}

/* For each local maximum of the log power, its height above the mean around it; elsewhere, minus infinity. */
static double *prominences(Context *context, const double *logs, long bins) {
    double *sums = NEW(context, double, bins + 1), *heights = NEW(context, double, bins);
    for (long k = 0; k < bins; k++)
        sums[k + 1] = sums[k] + logs[k];
    for (long k = 0; k < bins; k++) {
        long reach = MAX(k / 2, SURROUNDINGS * PADDING);
        long low = MAX(k - reach, PADDING), high = MIN(k + reach, bins);
        bool peak = k >= PADDING && k + 1 < bins && logs[k] > logs[k - 1] && logs[k] >= logs[k + 1];
        heights[k] = peak ? logs[k] - (sums[high] - sums[low]) / (double)(high - low) : -INFINITY;
    }
    context_release(context, sums);
    return heights;
}

void periodogram_peaks(Context *context, Fourier **fourier, Series series, long count, double *frequencies) {
    for (long i = 0; i < count; i++)
        frequencies[i] = NAN;
    Grid grid = grid_of(context, series);
    if (!grid.steps)
        return;
    long length = fourier_length(PADDING * grid.steps), bins = length / (2 * STEPS_IN_A_GAP);
    *fourier = fourier_plan(context, *fourier, length);
    double *logs = power_of(context, *fourier, series, grid, length, bins);
    for (long k = 0; k < bins; k++)
        logs[k] = log(logs[k] + 1e-300);
    double *heights = prominences(context, logs, bins);
    for (long i = 0; i < count; i++) {
        long top = 0;
        for (long k = 0; k < bins; k++)
            top = heights[k] > heights[top] ? k : top;
        if (!top)
            break;
        double before = logs[top - 1], after = logs[top + 1];
        double vertex = (double)top + (after - before) / (2 * (2 * logs[top] - before - after));
        frequencies[i] = 2 * M_PI * vertex / (double)length * (double)grid.steps / grid.span;
        for (long k = MAX(top - LOBES * PADDING, 0); k < MIN(top + LOBES * PADDING, bins); k++)
            heights[k] = -INFINITY;
    }
    context_release(context, logs);
    context_release(context, heights);
}
