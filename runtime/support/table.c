#include "runtime/support/table.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t table_hash(const void *bytes, size_t length) { return XXH3_64bits(bytes, length); }

/* The slot that holds the key's number plus one, or the empty one where it would go. */
static int *slot_of(const Table *table, const void *bytes, size_t length, uint64_t hash) {
    for (uint64_t at = hash;; at++) {
        int *slot = &table->slots[at & (uint64_t)(table->slot_count - 1)];
        if (!*slot)
            return slot;
        const TableEntry *entry = &table->entries.items[*slot - 1];
        if (entry->hash == hash && entry->length == length && !memcmp(entry->bytes, bytes, length))
            return slot;
    }
}

long table_find(const Table *table, const void *bytes, size_t length) {
    return table->slot_count ? *slot_of(table, bytes, length, table_hash(bytes, length)) - 1 : -1;
}

static void enlarge(Context *context, Table *table) {
    long count = MAX(4 * table->slot_count, 16);
    int *slots = NEW(context, int, count); /* first, so that a stop leaves the table whole */
    context_release(context, table->slots);
    table->slots = slots;
    table->slot_count = count;
    for (int i = 0; i < table->entries.count; i++) {
        const TableEntry *entry = &table->entries.items[i];
        *slot_of(table, entry->bytes, entry->length, entry->hash) = i + 1;
    }
}

long table_add(Context *context, Table *table, const void *bytes, size_t length) {
    if (2 * table->entries.count >= table->slot_count)
        enlarge(context, table);
    uint64_t hash = table_hash(bytes, length);
    int *slot = slot_of(table, bytes, length, hash);
    if (!*slot) {
        void *key = memcpy(NEW(context, char, (long)length + 1), bytes, length);
        PUSH(context, table->entries, (TableEntry){key, length, hash, NULL});
        *slot = (int)table->entries.count;
    }
    return *slot - 1;
}

void **table_value(Context *context, Table *table, const void *bytes, size_t length) {
    long number = table_add(context, table, bytes, length);
    return &table->entries.items[number].value;
}

Table table_copy(Context *context, const Table *table) {
    long count = table->entries.count;
    return (Table){{COPY(context, TableEntry, table->entries.items, count), count, count},
                   COPY(context, int, table->slots, table->slot_count),
                   table->slot_count};
}

void table_release(Context *context, Table *table) {
    context_release(context, table->slots);
    context_release(context, table->entries.items);
    *table = (Table){0};
}
