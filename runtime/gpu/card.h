/* An NVIDIA card: its memory, and tapes of steps that are recorded once and played as one CUDA graph.
 *
 * The driver and the libraries are loaded when first needed, so building needs no CUDA. There is one card for
 * the process, the first that CUDA_VISIBLE_DEVICES leaves, and any thread may use it. A fault of the card
 * spoils everything on it, so the first is kept, and `card_check` reports it. */
#ifndef TACIT_GPU_CARD_H
#define TACIT_GPU_CARD_H

#include "runtime/support/context.h"

#include <stdint.h>

enum { WARP = 32 };

typedef uint64_t CardAddress;
typedef struct CardTape CardTape;
typedef struct CardCode CardCode;

/* Fails if there is no card. Every function below needs this first. */
void card_open(Context *context);
void card_check(Context *context);
const char *card_name(void);

double card_free_bytes(void);
/* Zeroed memory, or 0 if there is not enough. */
CardAddress card_alloc(size_t bytes);
void card_free(CardAddress address);
/* Memory of the host that steps can copy to and from, or NULL. */
void *card_alloc_pinned(size_t bytes);
void card_free_pinned(void *memory);
void card_upload(CardAddress to, const void *from, size_t bytes);

typedef enum {
    CARD_KERNEL,
    CARD_COPY,
    CARD_HOST,     /* a function on the processor */
    CARD_PRODUCT,  /* of matrices, by cuBLAS */
    CARD_FOURIER,  /* by cuFFT, without scaling */
    CARD_CHOLESKY, /* by cuSOLVER */
    CARD_SOLVE     /* by cuBLAS */
} CardAction;

/* Steps are in cells. One of the first two is 1. */
typedef struct {
    CardAddress address;
    long row_step, column_step, batch_step;
} CardMatrix;

typedef struct {
    CardAction action;
    LIST(long) after; /* the earlier steps that it waits for */
    bool single;      /* a library's numbers are float32 */
    union {
        struct {
            CardCode *code;
            long threads;
            int64_t *arguments; /* as many as its code takes */
        } kernel;
        struct {
            CardAddress to, from; /* on the card, or pinned */
            size_t bytes;
        } copy;
        struct {
            void (*function)(void *);
            void *argument;
        } host;
        struct {
            CardMatrix left, right, result; /* the result's `column_step` is 1 */
            long rows, columns, depth, batch;
        } product;
        /* The rest are `batch` problems that lie end to end. */
        struct {
            CardAddress from, to; /* of complex numbers */
            long size, batch;
            bool inverse;
        } fourier;
        /* Row-major, and float64. Only the lower half of `from` is read. CARD_CHOLESKY factorises `to` in
         * place, each matrix followed by a row whose first cell was 0 and stays so unless that fails.
         * CARD_SOLVE multiplies `to` by the inverse of `from`. */
        struct {
            CardAddress from, to;
            long size, batch;
        } matrix;
    };
} CardStep;

/* The steps must outlive the tape. */
CardTape *card_record(const CardStep *steps, long count);
/* Returns once all of it has run; false after any fault. */
bool card_play(const CardTape *tape);
void card_erase(CardTape *tape);

#endif
