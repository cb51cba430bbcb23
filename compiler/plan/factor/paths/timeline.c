#include "compiler/plan/factor/paths/timeline.h"

#include "runtime/linalg/fourier.h"
#include "runtime/support/sort.h"

#include <math.h>
#include <stdlib.h>

/* In steps. Times that were stored in single precision, or to the millisecond, still count as a grid. */
static const double ROUNDING = 0.02;
/* Irregular inputs get this many cells between neighbours, as a rule. */
enum { REFINEMENT = 6 };

void timeline_add(Context *context, Timeline *timeline, int copy, double time) {
    if (numbering_add(context, &timeline->distinct, copy, time) == timeline->first_point.count)
        PUSH(context, timeline->first_point, timeline->time.count);
    PUSH(context, timeline->copy, copy);
    PUSH(context, timeline->time, time);
}

long timeline_find(const Timeline *timeline, int copy, double time) {
    int number = numbering_find(&timeline->distinct, copy, time);
    return number < 0 ? -1 : timeline->first_point.items[number];
}

static int by_place(const void *left, const void *right, void *state) {
    const Timeline *timeline = state;
    long a = *(const long *)left, b = *(const long *)right;
    const int *copy = timeline->copy.items;
    const double *time = timeline->time.items;
    return copy[a] != copy[b] ? copy[a] - copy[b] : (time[a] > time[b]) - (time[a] < time[b]);
}

/* The gaps between neighbouring columns, in rising order. */
static double *sorted_gaps(Context *context, const Timeline *timeline, long *count) {
    double *gaps = NEW(context, double, timeline->columns + 1);
    for (long i = 0, before = -1; i < timeline->time.count; i++) {
        long point = timeline->order[i];
        if (point >= timeline->columns)
            continue;
        if (before >= 0 && timeline->copy.items[before] == timeline->copy.items[point] &&
            timeline->time.items[point] > timeline->time.items[before])
            gaps[(*count)++] = timeline->time.items[point] - timeline->time.items[before];
        before = point;
    }
    if (!*count)
        gaps[(*count)++] = 1;
    sort_numbers(gaps, *count);
    return gaps;
}

/* Sets the positions for the present step, and says whether every column is on a cell. */
static bool place_points(Timeline *timeline) {
    long count = timeline->time.count, *order = timeline->order;
    bool on_cells = true;
    timeline->span = 1;
    for (long first = 0, end = 0; first < count; first = end) {
        while (end < count && timeline->copy.items[order[end]] == timeline->copy.items[order[first]])
            end++;
        long anchor = first;
        while (anchor + 1 < end && order[anchor] >= timeline->columns)
            anchor++;
        double origin = timeline->time.items[order[anchor]], lowest = 0;
        for (long i = first; i < end; i++) {
            double position = (timeline->time.items[order[i]] - origin) / timeline->step;
            bool near = fabs(position - round(position)) <= ROUNDING;
            on_cells &= near || order[i] >= timeline->columns;
            position = near ? round(position) : position;
            lowest = i == first ? floor(position) : lowest;
            timeline->position[order[i]] = position - lowest;
            timeline->span = MAX(timeline->span, (long)fmin(ceil(position - lowest) + 1, 1e15));
        }
    }
    return on_cells;
}

void timeline_measure(Context *context, Timeline *timeline) {
    long points = timeline->time.count, count = 0;
    timeline->order = NEW(context, long, points);
    timeline->position = NEW(context, double, points);
    for (long i = 0; i < points; i++)
        timeline->order[i] = i;
    qsort_r(timeline->order, (size_t)points, sizeof(long), by_place, timeline);
    double *gaps = sorted_gaps(context, timeline, &count), time = 0, steps = 0;
    for (long i = 0; i < count && gaps[i] < 8 * gaps[count / 2]; i++) {
        time += gaps[i];
        steps += round(gaps[i] / gaps[count / 2]);
    }
    timeline->gap = timeline->step = time / steps;
    timeline->regular = place_points(timeline);
    if (!timeline->regular) {
        timeline->gap = gaps[count * 2 / 3];
        timeline->step = timeline->gap / REFINEMENT;
        place_points(timeline);
    }
    context_release(context, gaps);
}

Layout timeline_lay_out(Context *context, const Timeline *timeline, long pad) {
    long points = timeline->time.count, last = -pad;
    Layout layout = {.pad = pad, .cell = NEW(context, long, points), .share = NEW(context, double, points)};
    double offset = 0;
    for (long i = 0; i < points; i++) {
        long point = timeline->order[i];
        double position = timeline->position[point], whole = floor(position);
        if (!i || timeline->copy.items[timeline->order[i - 1]] != timeline->copy.items[point] ||
            whole + offset > (double)(last + pad))
            offset = (double)(last + pad) - whole;
        layout.cell[point] = (long)(whole + offset);
        layout.share[point] = position - whole;
        last = layout.cell[point] + (position > whole);
    }
    layout.length = fourier_length(MAX(last + 1, pad) + pad);
    return layout;
}
