/* Code for a card: LLVM's NVPTX target writes PTX, and the card's driver compiles that. */
#ifndef TACIT_JIT_PTX_H
#define TACIT_JIT_PTX_H

#include "compiler/gpu/grid.h"

typedef struct {
    int count;
    const Grid *const *at;
    const char *listing; /* all of them printed, by which their code is cached */
} Grids;

/* One function for each grid, valid as long as the context. The card must be open. */
CardCode *const *ptx_compile(Context *context, Grids grids);
/* As LLVM IR, or as PTX that only declares the maths functions. It needs neither a card nor CUDA. */
const char *ptx_print(Context *context, Grids grids, bool assembly);

#endif
