/* A plate is an axis that is long enough to be split among ranks.
 *
 * Every pass along it is cut into the same chunks, whatever it computes and however many ranks there are. A
 * rank takes a run of them, so it reads the rows that it wrote, and sums come out as they do in one process.
 */
#ifndef TACIT_RANKS_PLATE_H
#define TACIT_RANKS_PLATE_H

#include "runtime/ranks/ranks.h"

#include <limits.h>

enum { SHORTEST_PLATE = 1 << 16, PLATE_UNIT = 32 }; /* chunks begin at multiples of the unit */

/* 0 if the axis is no plate. */
static inline long plate_chunks(long extent) {
    if (extent < SHORTEST_PLATE || extent > INT_MAX)
        return 0;
    return 64 * MIN(1 + (extent >> 21), 64);
}

/* Of any chunk, or of the end. */
static inline long plate_chunk_start(long extent, long chunk) {
    long chunks = plate_chunks(extent);
    return chunk == chunks ? extent : extent * chunk / chunks / PLATE_UNIT * PLATE_UNIT;
}

static inline Share plate_share(long extent, int rank, int ranks) {
    Share chunks = share_evenly(plate_chunks(extent), rank, ranks);
    return (Share){plate_chunk_start(extent, chunks.first), plate_chunk_start(extent, chunks.end)};
}

static inline bool plate_is_split(const Ranks *ranks, long extent) {
    return ranks_count(ranks) > 1 && plate_chunks(extent) > 0;
}

/* The rows that this rank works on, which are all of them unless the axis is split. */
static inline Share plate_own(const Ranks *ranks, long extent) {
    return plate_is_split(ranks, extent) ? plate_share(extent, ranks->own, ranks->count) : (Share){0, extent};
}

#endif
