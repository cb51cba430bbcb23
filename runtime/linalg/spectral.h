/* The parts of a convolution by overlap-save: transforms of blocks, and products frequency by frequency.
 *
 * Channels lie in the vector lanes throughout, so a butterfly needs no shuffle and a product no repacking.
 * Two real blocks share one complex transform, as its real and imaginary parts, which real weights keep
 * apart. Frequencies stay in the order that the butterflies leave them in. Threads never change a bit. */
#ifndef TACIT_LINALG_SPECTRAL_H
#define TACIT_LINALG_SPECTRAL_H

#include "runtime/support/context.h"

/* A thread keeps a strip of samples, and a column of channels, on its stack. */
enum {
    BOX_RANK = 16,
    CHANNEL_UNIT = 16,
    STRIP_LIMIT = 1 << 14,
    CHANNEL_LIMIT = 1 << 12,
    BLOCK_LIMIT = 1 << 12
};

/* How a sequence is cut. Slot n of block b and phase p, for n from `skipped` up, holds the sample at
 * p + dilation (b hop + n - skipped). Any other slot holds 0. */
typedef struct {
    long size; /* of a block: a power of two */
    long length, dilation, hop, skipped;
    long blocks; /* for each phase; a multiple of `framing_strip_blocks` */
    long paired; /* if not, there is one block, and its imaginary part is 0 */
} Framing;

/* For each frequency, a matrix. Each row has its real parts, then its imaginary parts. */
typedef struct {
    long frequencies, rows, channels;
    long halved; /* if so, all frequencies of the first half of the rows come first, and threads keep to a
                    half */
} SpectrumShape;

/* Some axes of an array, counted row-major as if they were one. */
typedef struct {
    int rank;
    long extents[BOX_RANK], steps[BOX_RANK];
} Box;

typedef struct {
    void *cells;
    long step; /* along a sequence */
    Box channels, sequences;
} Signal;

typedef enum {
    PRODUCT_PLAIN,         /* A B */
    PRODUCT_RIGHT_ADJOINT, /* A B* */
    PRODUCT_LEFT_ADJOINT   /* A* B */
} ProductKind;

typedef struct {
    ProductKind kind;
    SpectrumShape left, right, result;
} SpectralProduct;

typedef struct {
    Framing framing;
    SpectrumShape shape;
    const double *roots; /* from `spectral_roots` */
    bool transposed;     /* the adjoint: from the spectrum to the signal, adding where blocks overlap */
} Transform;

/* A row of cells for each of the first lanes of a vector. */
typedef struct {
    void *at[CHANNEL_UNIT];
    long count, step;
} Rows;

/* Copies `count` cells of each row, from `first` on, to or from vectors that are `pitch` cells apart. */
typedef void (*LaneCopy)(void *vectors, long pitch, const Rows *rows, long first, long count);

/* For one type of cell. Nothing here scales its result. */
typedef struct {
    void (*transform)(const Transform *transform, const Signal *signal, void *spectrum, int threads);
    void (*multiply)(const SpectralProduct *product, const void *left, const void *right, void *result,
                     int threads);
    long lanes;
    LaneCopy into_lanes, out_of_lanes; /* the first clears the lanes that have no row */
} SpectralEngine;

/* The engine with the widest vectors that the processor has, up to `vector_bytes`. */
const SpectralEngine *spectral_engine_within(bool single, int vector_bytes);
const double *spectral_roots(Context *context, long size);

/* The fewest blocks whose phases pair up. */
static inline long framing_strip_blocks(const Framing *framing) {
    return framing->paired && framing->dilation % 2 ? 2 : 1;
}
/* The samples that those span. */
static inline long framing_strip(const Framing *framing) {
    return ((framing_strip_blocks(framing) - 1) * framing->hop + framing->size - framing->skipped) *
           framing->dilation;
}
/* Of a spectrum, for each sequence. */
static inline long framing_rows(const Framing *framing) {
    return framing->paired ? framing->blocks * framing->dilation / 2 : 1;
}
static inline long spectrum_width(SpectrumShape shape) {
    return (shape.channels + CHANNEL_UNIT - 1) / CHANNEL_UNIT * CHANNEL_UNIT;
}
static inline long spectrum_halves(SpectrumShape shape) { return shape.halved ? 2 : 1; }
static inline long spectrum_height(SpectrumShape shape) { return shape.rows / spectrum_halves(shape); }
/* Each matrix is followed by zeros, lest all of them share cache sets. */
static inline long spectrum_plane(SpectrumShape shape) {
    return spectrum_height(shape) * 2 * spectrum_width(shape) + CHANNEL_UNIT;
}
static inline long spectrum_planes(SpectrumShape shape) { return spectrum_halves(shape) * shape.frequencies; }
static inline long spectrum_cells(SpectrumShape shape) {
    return spectrum_planes(shape) * spectrum_plane(shape);
}
/* Where a matrix begins. A spectrum that is not halved serves either half. */
static inline long spectrum_matrix(SpectrumShape shape, long half, long frequency) {
    return (half * shape.halved * shape.frequencies + frequency) * spectrum_plane(shape);
}

#endif
