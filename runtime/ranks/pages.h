/* Memory for long arrays, of which each rank uses only a part. Without ranks these are plain allocations. */
#ifndef TACIT_RANKS_PAGES_H
#define TACIT_RANKS_PAGES_H

#include "runtime/ranks/ranks.h"

/* For an array of which this rank will touch only its share. */
void *pages_for_share(Context *context, long count, size_t size);
/* For one that must be readable throughout. A huge one lives in a nameless file under TMPDIR, so the system
 * need keep in memory only the part that is in use. */
void *pages_on_disk(Context *context, long count, size_t size);
/* Such a file, with or without ranks. */
void *pages_in_file(Context *context, long count, size_t size);
/* The same for bytes that are in a file already, which must not be written. NULL if they are better read. */
const void *pages_of_file(Context *context, int descriptor, long offset, long bytes);

#endif
