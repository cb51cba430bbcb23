#include "runtime/fit/pool.h"

void pool_trace(Parcel *parcel, Trace *trace) {
    CARRY(parcel, trace->count);
    CARRY(parcel, trace->stride);
    CARRY(parcel, trace->last);
    parcel_carry(parcel, trace->points, (size_t)trace->count * sizeof *trace->points);
}

void pool_counts(Parcel *parcel, History *history) {
    History sent = *history;
    CARRY(parcel, sent);
    if (!parcel->unpacking)
        return;
    History before = parcel->from ? *history : (History){0};
    history->reason = MAX(before.reason, sent.reason);
    history->evaluations = before.evaluations + sent.evaluations;
    history->starts = before.starts + sent.starts;
    history->failed_starts = before.failed_starts + sent.failed_starts;
}

void pool_problems(Context *context, const Control *control, void (*carry)(Parcel *, void *), void *state) {
    context->ranks = control->ranks;
    parcels_exchange(context, carry, state);
    ranks_leave_to(context, 0);
}
