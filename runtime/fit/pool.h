/* Pools what ranks have found from their own starts and problems. */
#ifndef TACIT_FIT_POOL_H
#define TACIT_FIT_POOL_H

#include "runtime/fit/trace.h"
#include "runtime/ranks/parcel.h"

/* Into a trace that was created for the same number of problems. */
void pool_trace(Parcel *parcel, Trace *trace);
/* Adds up the counts of starts and evaluations, and keeps the worst reason to stop. */
void pool_counts(Parcel *parcel, History *history);

/* For a search whose ranks are apart, in `control->ranks`; one of them goes on alone. In the first, that is
 * the rank with the highest value, or of equal ones the earliest start; a rank that took none gives INT_MAX.
 * In the second it is the first rank, once it has the others' parcels. */
void pool_starts(Context *context, const Control *control, double value, int start, History *counts);
void pool_problems(Context *context, const Control *control, void (*carry)(Parcel *, void *), void *state);

#endif
