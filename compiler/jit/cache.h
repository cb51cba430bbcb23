/* The cache of compiled code, in $XDG_CACHE_HOME/tacit or ~/.cache/tacit.
 *
 * Nothing here fails: an entry that is missing, damaged or cannot be written only costs time. */
#ifndef TACIT_JIT_CACHE_H
#define TACIT_JIT_CACHE_H

#include "runtime/support/context.h"

typedef struct {
    const char *bytes;
    size_t size;
} Blob;

/* An entry is several blobs end to end, each after its size. */
Blob blobs_join(Context *context, long count, const Blob *parts);
/* Takes the first off. */
Blob blobs_take(Blob *joined);

/* The file for the entry that `key` describes, or NULL if there is no home for a cache. */
char *cache_path(Context *context, const char *key);
/* No bytes if there is no sound entry. */
Blob cache_read(Context *context, const char *path);
void cache_write(Context *context, const char *path, Blob blob);
/* Removes the entries beside `path` that were used longest ago, until the rest fit in `limit` bytes. Writes
 * do this now and then. */
void cache_prune(Context *context, const char *path, long limit);

#endif
