/* Pools what ranks have found from their own starts and problems. */
#ifndef TACIT_FIT_POOL_H
#define TACIT_FIT_POOL_H

#include "runtime/fit/trace.h"
#include "runtime/ranks/parcel.h"

/* Into a trace that was created for the same number of problems. */
void pool_trace(Parcel *parcel, Trace *trace);
/* Adds up the counts of starts and evaluations, and keeps the worst reason to stop. */
void pool_counts(Parcel *parcel, History *history);

/* For work whose ranks are apart, in `control->ranks`, each on its own problems. The first rank goes on
 * alone, once it has the others' parcels. */
void pool_problems(Context *context, const Control *control, void (*carry)(Parcel *, void *), void *state);

#endif
