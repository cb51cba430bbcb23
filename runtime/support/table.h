/* Numbers distinct keys 0, 1, 2... in order of first appearance. A key is a string of bytes, and is copied.
 */
#ifndef TACIT_SUPPORT_TABLE_H
#define TACIT_SUPPORT_TABLE_H

#include "runtime/support/context.h"

#include <stdint.h>

typedef struct {
    const void *bytes; /* followed by a zero byte */
    size_t length;
    uint64_t hash;
    void *value; /* the caller's to use; starts as NULL */
} TableEntry;

/* Zero-initialise it. */
typedef struct {
    LIST(TableEntry) entries;
    int *slots;
    long slot_count;
} Table;

uint64_t table_hash(const void *bytes, size_t length);
/* The key's number, or -1. */
long table_find(const Table *table, const void *bytes, size_t length);
/* The key's number, which is the next one if the key is new. */
long table_add(Context *context, Table *table, const void *bytes, size_t length);
/* Where the key's value is kept, until the next key is added. */
void **table_value(Context *context, Table *table, const void *bytes, size_t length);
/* A table that grows apart from this one, whose keys it shares. */
Table table_copy(Context *context, const Table *table);
void table_release(Context *context, Table *table);

#endif
