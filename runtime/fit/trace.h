/* The objective of one run by iteration, in bounded memory: when the record is full, every other entry goes.
 */
#ifndef TACIT_FIT_TRACE_H
#define TACIT_FIT_TRACE_H

#include "runtime/fit/control.h"

typedef struct {
    TracePoint *points; /* at least `stride` iterations apart */
    long count, capacity;
    long stride; /* a power of two */
    TracePoint last;
} Trace;

/* `count` empty traces, each the shorter the more `problems` there are. */
Trace *trace_create(Context *context, long count, long problems);
void trace_clear(Trace *trace);
/* Iterations come in order, and may repeat. The record never falls, unless it is told that the objective has
 * been redefined. */
void trace_record(Trace *trace, TracePoint point);
void trace_redefine(Trace *trace);
/* Both were created for the same number of problems. */
void trace_copy(Trace *to, const Trace *from);
/* Fills in the history's trace and iterations from the sum of `count` traces. One that has ended counts with
 * its last value, and an empty one is left out. */
void trace_sum(Context *context, const Trace *traces, long count, History *history);

#endif
