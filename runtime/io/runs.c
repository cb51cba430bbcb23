#include "runtime/io/runs.h"

#include "runtime/io/cell.h"

#include <limits.h>
#include <math.h>

/* In steps. Labels that were rounded are a little uneven. */
static const double GAP = 1.5;

static bool is_cut(const double *runs, long before, long after) {
    return runs && runs[before] != runs[after];
}

static void adopt(Context *context, Dim *dim, double *runs, long count) {
    dim->runs = runs[count - 1] > 0 ? runs : NULL;
    if (!dim->runs)
        context_release(context, runs);
}

void runs_after_take(Context *context, Dim *dim, const long *kept, long count) {
    long step = LONG_MAX;
    for (long i = 1; i < count; i++)
        step = MIN(step, kept[i] - kept[i - 1]);
    double *runs = NEW(context, double, count);
    for (long i = 1; i < count; i++)
        runs[i] = runs[i - 1] + (kept[i] - kept[i - 1] > step || is_cut(dim->runs, kept[i - 1], kept[i]));
    adopt(context, dim, runs, count);
}

/* The distance of each label from the one before; NULL unless all are numbers, and go one way. */
static double *label_steps(Context *context, const Dim *dim) {
    double previous, number, direction = 0;
    if (!dim->labels || dim->size < 3 || !cell_number(dim->labels[0], '.', &previous))
        return NULL;
    double *steps = NEW(context, double, dim->size);
    for (long i = 1; i < dim->size; i++, previous = number) {
        if (!cell_number(dim->labels[i], '.', &number) || (number - previous) * direction < 0 ||
            !(fabs(number - previous) > 0)) {
            context_release(context, steps);
            return NULL;
        }
        direction = number - previous;
        steps[i] = fabs(direction);
    }
    return steps;
}

void runs_from_labels(Context *context, Dim *dim, long first) {
    double *steps = dim->from_data ? label_steps(context, dim) : NULL, least = INFINITY;
    if (!steps)
        return;
    for (long i = 1; i < dim->size; i++)
        least = MIN(least, steps[i]);
    double *runs = NEW(context, double, dim->size);
    long gaps = 0;
    for (long i = 1; i < dim->size; i++) {
        gaps += steps[i] > GAP * least;
        runs[i] = runs[i - 1] + ((i >= first && steps[i] > GAP * least) || is_cut(dim->runs, i - 1, i));
    }
    context_release(context, steps);
    if (2 * gaps < dim->size - 1) /* else they have no usual step, like doses of 1, 2, 5 and 10 */
        adopt(context, dim, runs, dim->size);
}

void runs_extend(Context *context, Dim *dim, long fitted, const double *added) {
    double *runs = NEW(context, double, dim->size);
    for (long i = 1; i < dim->size; i++)
        runs[i] = runs[i - 1] + (i < fitted ? is_cut(dim->runs, i - 1, i)
                                            : i > fitted && is_cut(added, i - fitted - 1, i - fitted));
    adopt(context, dim, runs, dim->size);
    runs_from_labels(context, dim, fitted);
}
