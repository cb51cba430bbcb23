#include "runtime/fit/trace.h"

#include <math.h>
#include <string.h>

enum { SHORTEST_TRACE = 4, LONGEST_TRACE = 1024, POINTS_IN_ALL = 1 << 17 };

Trace *trace_create(Context *context, long count, long problems) {
    long capacity = LONGEST_TRACE;
    while (capacity > SHORTEST_TRACE && capacity * problems > POINTS_IN_ALL)
        capacity /= 2;
    Trace *traces = NEW(context, Trace, count);
    TracePoint *points = NEW(context, TracePoint, capacity * count);
    for (long i = 0; i < count; i++)
        traces[i] = (Trace){.points = points + i * capacity, .capacity = capacity, .stride = 1};
    return traces;
}

void trace_clear(Trace *trace) {
    trace->count = 0;
    trace->stride = 1;
}

void trace_redefine(Trace *trace) { trace->last.objective = -INFINITY; }

void trace_record(Trace *trace, TracePoint point) {
    point.objective = trace->count ? MAX(point.objective, trace->last.objective) : point.objective;
    trace->last = point;
    if (trace->count && point.iteration < trace->points[trace->count - 1].iteration + trace->stride)
        return;
    if (trace->count == trace->capacity) {
        trace->count /= 2;
        trace->stride *= 2;
        for (long k = 1; k < trace->count; k++)
            trace->points[k] = trace->points[2 * k];
    }
    trace->points[trace->count++] = point;
}

void trace_copy(Trace *to, const Trace *from) {
    TracePoint *points = memcpy(to->points, from->points, from->count * sizeof *points);
    *to = *from;
    to->points = points;
}

/* The latest entry at or before an iteration, or else the first. */
static TracePoint point_at(const Trace *trace, long iteration) {
    if (iteration >= trace->last.iteration)
        return trace->last;
    long k = MIN(iteration / trace->stride, trace->count - 1);
    while (k && trace->points[k].iteration > iteration)
        k--;
    return trace->points[k];
}

static TracePoint sum_at(const Trace *traces, long count, long iteration) {
    TracePoint sum = {.iteration = iteration};
    for (long i = 0; i < count; i++)
        if (traces[i].count) {
            TracePoint point = point_at(&traces[i], iteration);
            sum.objective += point.objective;
            sum.seconds = MAX(sum.seconds, point.seconds);
        }
    return sum;
}

void trace_sum(Context *context, const Trace *traces, long count, History *history) {
    const Trace *longest = NULL;
    for (long i = 0; i < count; i++)
        if (traces[i].count && (!longest || traces[i].last.iteration > longest->last.iteration))
            longest = &traces[i];
    if (!longest)
        return;
    history->iterations = longest->last.iteration;
    for (long k = 0; k < longest->count && longest->points[k].iteration < history->iterations; k++)
        PUSH(context, history->trace, sum_at(traces, count, longest->points[k].iteration));
    PUSH(context, history->trace, sum_at(traces, count, history->iterations));
}
