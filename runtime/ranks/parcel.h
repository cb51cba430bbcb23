/* Results that ranks have found apart, passed to all the others.
 *
 * One function describes what a rank sends. It runs there to pack a parcel, and on every rank to unpack
 * it into the same places, so the two cannot disagree. */
#ifndef TACIT_RANKS_PARCEL_H
#define TACIT_RANKS_PARCEL_H

#include "runtime/ranks/ranks.h"

typedef struct {
    Context *context;
    int from; /* the rank that sends it */
    bool unpacking;
    char *bytes; /* NULL while it is being measured */
    size_t used;
} Parcel;

/* Each rank packs its own, and then unpacks them all in order, so all end up the same. */
void parcels_exchange(Context *context, void (*carry)(Parcel *parcel, void *state), void *state);

/* Whether the sender is the one that a task was dealt to. */
static inline bool parcel_has(const Parcel *parcel, long task) {
    return ranks_owner(parcel->context->ranks, task) == parcel->from;
}

void parcel_carry(Parcel *parcel, void *memory, size_t bytes);
#define CARRY(parcel, object) parcel_carry(parcel, (void *)&(object), sizeof(object))
/* These return the same, or a new copy when unpacking. NULL stays NULL. */
void *parcel_array(Parcel *parcel, const void *items, long count, size_t size);
const char *parcel_text(Parcel *parcel, const char *text);
#define CARRY_ARRAY(parcel, items, count) ((items) = parcel_array(parcel, items, count, sizeof *(items)))
#define CARRY_LIST(parcel, list)                                                                             \
    (CARRY(parcel, (list).count), (list).capacity = (list).count,                                            \
     CARRY_ARRAY(parcel, (list).items, (list).count))
/* Of a message whose own bytes have been carried, what it points to. */
void parcel_message(Parcel *parcel, Message *message);

#endif
