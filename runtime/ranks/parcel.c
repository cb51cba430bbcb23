#include "runtime/ranks/parcel.h"

#include <string.h>

void parcels_exchange(Context *context, void (*carry)(Parcel *parcel, void *state), void *state) {
    int count = ranks_count(context->ranks), own = ranks_own(context->ranks);
    if (count == 1)
        return;
    Parcel measured = {.context = context, .from = own};
    carry(&measured, state);
    char *packed = NEW(context, char, (long)measured.used);
    carry(&(Parcel){context, own, false, packed, 0}, state);
    size_t *sizes = NEW(context, size_t, count);
    sizes[own] = measured.used;
    ranks_gather(context, EVERY_RANK, (Portions){sizes, count, sizeof *sizes, 1, 0, share_evenly});
    for (int from = 0; from < count; from++) {
        char *bytes = from == own ? packed : NEW(context, char, (long)sizes[from]);
        ranks_broadcast(context, from, bytes, sizes[from]);
        carry(&(Parcel){context, from, true, bytes, 0}, state);
        context_release(context, bytes);
    }
}

void parcel_carry(Parcel *parcel, void *memory, size_t bytes) {
    if (bytes && parcel->unpacking)
        memcpy(memory, parcel->bytes + parcel->used, bytes);
    else if (bytes && parcel->bytes)
        memcpy(parcel->bytes + parcel->used, memory, bytes);
    parcel->used += bytes;
}

void *parcel_array(Parcel *parcel, const void *items, long count, size_t size) {
    bool present = items != NULL;
    CARRY(parcel, present);
    if (!present)
        return NULL;
    void *carried = parcel->unpacking ? context_alloc(parcel->context, count, size) : (void *)items;
    parcel_carry(parcel, carried, (size_t)count * size);
    return carried;
}

const char *parcel_text(Parcel *parcel, const char *text) {
    long bytes = text && !parcel->unpacking ? (long)strlen(text) + 1 : 0;
    CARRY(parcel, bytes);
    return parcel_array(parcel, text, bytes, 1);
}

void parcel_message(Parcel *parcel, Message *message) {
    message->text = parcel_text(parcel, message->text);
    message->fix = parcel_text(parcel, message->fix);
    Source *source = (Source *)CARRY_ARRAY(parcel, message->location.source, 1);
    if (source) {
        source->path = parcel_text(parcel, source->path);
        CARRY_ARRAY(parcel, source->text, source->length + 1);
    }
}
