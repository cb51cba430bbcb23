#include "runtime/ranks/ranks.h"

#include <limits.h>
#include <math.h>

/* What a muster takes the maximum of. A call and its negative show whether all are making the same one. */
enum { WORKING, CALLING_ROLL, FINISHED, CALL, NEGATED_CALL, VALUE, SLOTS };
enum { CALL_MOST = 1, CALL_BROADCAST, CALL_RELAY, CALL_GATHER, CALL_KINDS };

static _Noreturn void excuse(Context *context, Ranks *ranks) {
    ranks->excused = true;
    context_abandon(context, STATUS_INPUT);
}

static long muster(Context *context, int kind, long size, long value) {
    Ranks *ranks = context->ranks;
    long call = size * CALL_KINDS + kind;
    long slots[SLOTS] = {[WORKING] = 1, [CALL] = call, [NEGATED_CALL] = -call, [VALUE] = value};
    if (!ranks->excused)
        transport_maximum(slots, SLOTS);
    ranks->deserted = slots[FINISHED] && !slots[CALLING_ROLL];
    if (ranks->excused || slots[CALLING_ROLL] || slots[FINISHED])
        excuse(context, ranks);
    if (slots[CALL] != -slots[NEGATED_CALL])
        context_fail(context, STATUS_INPUT, NOWHERE,
                     "the ranks are out of step; check that all of them see the same model and data files");
    return slots[VALUE];
}

long ranks_most(Context *context, long value) {
    return ranks_count(context->ranks) > 1 ? muster(context, CALL_MOST, 0, value) : value;
}

void ranks_broadcast(Context *context, int from, void *memory, size_t bytes) {
    if (ranks_count(context->ranks) == 1)
        return;
    muster(context, CALL_BROADCAST, (long)bytes, 0);
    transport_broadcast(from, memory, bytes);
}

void ranks_relay(Context *context, void *memory, size_t bytes, void (*add)(void *), void *state) {
    int own = ranks_own(context->ranks), last = ranks_count(context->ranks) - 1;
    if (last)
        muster(context, CALL_RELAY, (long)bytes, 0);
    if (own)
        transport_receive(own - 1, memory, bytes);
    add(state);
    if (own < last)
        transport_send(own + 1, memory, bytes);
    if (last)
        transport_broadcast(last, memory, bytes);
}

Share share_evenly(long count, int rank, int ranks) {
    return (Share){count * rank / ranks, count * (rank + 1) / ranks};
}

void ranks_gather(Context *context, int to, Portions portions) {
    const Ranks *ranks = context->ranks;
    if (ranks_count(ranks) == 1)
        return;
    INVARIANT(context, portions.count <= INT_MAX && portions.item_bytes <= INT_MAX);
    muster(context, CALL_GATHER, portions.count * portions.item_bytes * portions.rows, 0);
    for (int rank = 0; rank < ranks->count; rank++) {
        Share share = portions.share_of(portions.count, rank, ranks->count);
        ranks->firsts[rank] = (int)share.first;
        ranks->counts[rank] = (int)(share.end - share.first);
    }
    for (long row = 0; row < portions.rows; row++)
        transport_gather(to, (char *)portions.items + row * portions.row_bytes, (int)portions.item_bytes,
                         ranks->firsts, ranks->counts);
}

Ranks *ranks_part(Context *context) {
    Ranks *ranks = context->ranks;
    context->ranks = NULL;
    return ranks;
}

void ranks_leave_to(Context *context, int rank) {
    Ranks *ranks = context->ranks;
    if (ranks_count(ranks) == 1)
        return;
    if (ranks->own != rank || ranks->excused)
        excuse(context, ranks);
    ranks->alone = true;
}

void ranks_elect(Context *context, double value, long order) {
    int count = ranks_count(context->ranks), best = 0;
    struct Vote {
        double value;
        long order;
    } *votes = NEW(context, struct Vote, count);
    votes[ranks_own(context->ranks)] = (struct Vote){isnan(value) ? -INFINITY : value, order};
    ranks_gather(context, EVERY_RANK, (Portions){votes, count, sizeof *votes, 1, 0, share_evenly});
    for (int rank = 1; rank < count; rank++)
        if (votes[rank].value > votes[best].value ||
            (votes[rank].value == votes[best].value && votes[rank].order < votes[best].order))
            best = rank;
    ranks_leave_to(context, best);
}

typedef struct {
    Context *context;
    void (*body)(void *);
    void *argument;
} Trial;

/* A rank that left off because it had failed is heard at the roll call. */
static void stop_if_deserted(void *argument) {
    const Trial *trial = argument;
    Context *context = trial->context;
    Ranks *ranks = context->ranks;
    Status status = context_attempt(context, trial->body, trial->argument);
    context->ranks = ranks;
    if (status != STATUS_OK && ranks && ranks->deserted && ranks->own == 0) {
        ranks->deserted = ranks->excused = false;
        status = STATUS_STOPPED;
    }
    if (status != STATUS_OK)
        context_abandon(context, status);
}

bool ranks_try(Context *context, double grace, void (*body)(void *), void *argument) {
    Ranks *ranks = context->ranks;
    if (!context->deadline.sheltered) {
        body(argument);
        return true;
    }
    if (ranks && ranks->stranded)
        return false;
    if (context_try(context, grace, stop_if_deserted, &(Trial){context, body, argument}))
        return true;
    if (ranks && ranks_count(ranks) > 1) {
        ranks_leave_to(context, 0);
        ranks->stranded = true;
    }
    return false;
}

/* The value that a rank brings to a muster once it has stopped working says how fit it is to speak. */
static void stand_by(long slots[SLOTS], int state, long claim) {
    for (int i = 0; i < SLOTS; i++)
        slots[i] = i == state ? 1 : i == VALUE ? claim : 0;
    transport_maximum(slots, SLOTS);
}

/* A rank may have died since it came to the first muster that finds none working, but it misses the second.
 */
void ranks_call_roll(Context *context, Ranks *ranks) {
    long slots[SLOTS];
    for (int quiet = 0; ranks && quiet < 2; quiet += !slots[WORKING])
        stand_by(slots, CALLING_ROLL, 0);
    if (ranks && slots[VALUE] > ranks->count)
        excuse(context, ranks);
}

int ranks_finish(Ranks *ranks, bool failed) {
    long slots[SLOTS], claim = ranks->excused ? 0 : (failed + 1) * ranks->count - ranks->own;
    do
        stand_by(slots, FINISHED, claim);
    while (slots[WORKING] || slots[CALLING_ROLL]);
    ranks->alone = ranks->excused = ranks->deserted = ranks->stranded = false;
    return (int)((2L * ranks->count - slots[VALUE]) % ranks->count);
}
