/* What the files of this folder share, and how compiled code gets onto the card. */
#ifndef TACIT_GPU_CUDA_H
#define TACIT_GPU_CUDA_H

#include "runtime/gpu/card.h"

/* The folder of the CUDA toolkit: $CUDA_HOME, or /usr/local/cuda. */
const char *cuda_home(void);
/* Keeps the fault for `card_check`, unless there is an earlier one. */
void cuda_fault(const char *format, ...) PRINTF_LIKE(1, 2);
/* What compiled code depends on, beside its text. */
const char *cuda_target(void);

/* The card's machine code for a PTX text, which the caller frees; or NULL. */
void *cuda_assemble(const char *ptx, size_t *size);
void *cuda_load(const void *machine_code);
void cuda_unload(void *module);
CardCode *cuda_find(void *module, const char *name);

/* Loads the library that a step needs, and returns the bytes of scratch memory that it wants. */
size_t library_prepare(const CardStep *step);
/* Adds a prepared step to a stream. */
void library_enqueue(const CardStep *step, void *stream, CardAddress scratch);

#endif
