/* The smoother's sweeps along a block: some chunks of rows, one in each vector lane. */
#ifndef TACIT_LINALG_SWEEPS_H
#define TACIT_LINALG_SWEEPS_H

#include "runtime/linalg/smoother.h"

enum { CHUNKS_IN_BLOCK = 8 };

typedef double Lanes __attribute__((vector_size(CHUNKS_IN_BLOCK * sizeof(double)), may_alias));

/* A series within a block. */
typedef struct {
    Lanes *at;
    long step;
} Track;

/* What joins a chunk to its neighbours: matrices of the state's size, each followed by a vector. */
typedef enum {
    SEAM_START, /* S and f before its first row */
    /* What `summarise` gives. If the first f gains x, the log density gains h'x - x'J x / 2, and the last F
       x. */
    SEAM_END,      /* S and f after its last row */
    SEAM_EVIDENCE, /* J and h */
    SEAM_TRANSFER, /* F */
    SEAM_SLOTS,
    /* The gradients in S and f: `smooth` is given those at the end, and gives those at the start. */
    SEAM_END_SLOPE = SEAM_EVIDENCE,
    SEAM_START_SLOPE = SEAM_TRANSFER
} SeamSlot;

static inline long seam_index(int states, int slot, int row, int column) {
    return ((long)slot * (states + 1) + row) * states + column;
}

typedef struct {
    const StateShape *shape;
    long rows;
    Lanes *seam, *log_density;
    Track live;                                             /* 0 for a row past the end, else 1 */
    Track in[MOST_STATE_INPUTS], slopes[MOST_STATE_INPUTS]; /* the slopes are added to */
    Lanes *filtered,
        *pulled; /* the halves of the posterior, `rows` for each series; the second may be NULL */
} SweepBlock;

typedef struct {
    void (*summarise)(const SweepBlock *block);
    void (*smooth)(const SweepBlock *block);
} Sweeps;

/* For the widest vectors that the processor has. */
const Sweeps *sweeps_here(void);

#endif
