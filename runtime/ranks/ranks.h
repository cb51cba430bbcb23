/* The processes of one run under mpirun.
 *
 * Ranks on a context are in step: each runs the same code on the same values, so all reach the same calls
 * here in the same order. Whatever can differ between them, such as a clock, a signal or a number of threads,
 * must be agreed on before it steers anything. Every call begins with a muster, at which a rank that has
 * failed is noticed; the others then abandon their context, and are excused from giving a reason.
 *
 * Without ranks, or once one goes on alone, every call does nothing. None is made in a parallel region. */
#ifndef TACIT_RANKS_RANKS_H
#define TACIT_RANKS_RANKS_H

#include "runtime/ranks/transport.h"
#include "runtime/support/context.h"

typedef struct Ranks {
    int own, count;
    bool alone;           /* the others have left the rest of the command to this one */
    bool excused;         /* this one has left it to another */
    bool deserted;        /* it did so because another had left off, and none went on alone */
    bool stranded;        /* it is alone, with only its own share of what is split */
    int *firsts, *counts; /* scratch, for each rank */
} Ranks;

static inline int ranks_count(const Ranks *ranks) { return ranks && !ranks->alone ? ranks->count : 1; }
static inline int ranks_own(const Ranks *ranks) { return ranks && !ranks->alone ? ranks->own : 0; }
/* Tasks are dealt out in turn. */
static inline int ranks_owner(const Ranks *ranks, long task) { return (int)(task % ranks_count(ranks)); }
static inline bool ranks_take(const Ranks *ranks, long task) {
    return ranks_owner(ranks, task) == ranks_own(ranks);
}

/* The largest of the ranks' values. */
long ranks_most(Context *context, long value);
void ranks_broadcast(Context *context, int from, void *memory, size_t bytes);
/* Each rank in turn takes the memory as the one before left it and calls `add`. All get what the last leaves.
 * `add` must not fail, as the next rank is already waiting. */
void ranks_relay(Context *context, void *memory, size_t bytes, void (*add)(void *), void *state);

/* The items from `first` up to `end`. */
typedef struct {
    long first, end;
} Share;

/* Fills in the other ranks' shares of `rows` arrays that lie `row_bytes` apart, on the rank `to` or on
 * EVERY_RANK. `share_of` is given `count`, which like `item_bytes` must fit in an int. */
typedef struct {
    void *items;
    long count, item_bytes, rows, row_bytes;
    Share (*share_of)(long count, int rank, int ranks);
} Portions;
void ranks_gather(Context *context, int to, Portions portions);
/* Shares that are as equal as can be. */
Share share_evenly(long count, int rank, int ranks);
static inline Share ranks_share(const Ranks *ranks, long count) {
    return share_evenly(count, ranks_own(ranks), ranks_count(ranks));
}

/* Takes the ranks off the context, so that each can do work of its own there. Put them back to meet again. */
Ranks *ranks_part(Context *context);
/* Returns on one rank, which goes on alone. */
void ranks_leave_to(Context *context, int rank);
/* The same, for the rank with the highest value; of equal ones, that with the lowest order. */
void ranks_elect(Context *context, double value, long order);
/* As `context_try`. If any rank is cut, this returns false on the first, which goes on alone with only its
 * own share of whatever is split, and so tries nothing more. */
bool ranks_try(Context *context, double grace, void (*body)(void *), void *argument);
/* For a rank that is alone: returns only if all the others are still alive, and none has failed. */
void ranks_call_roll(Context *context, Ranks *ranks);
/* Waits for every rank to end the command, and returns the one that speaks for all: the first that failed, or
 * else the first that was not excused. */
int ranks_finish(Ranks *ranks, bool failed);

#endif
