/* Writes grids as LLVM IR for NVPTX. Like emit.h, nothing here touches a Context. */
#ifndef TACIT_JIT_THREADS_H
#define TACIT_JIT_THREADS_H

#include "compiler/gpu/grid.h"
#include "compiler/jit/emit.h"

/* All that the code asks of the card itself. */
#define BLOCK_NUMBER "llvm.nvvm.read.ptx.sreg.ctaid.x"
#define BLOCK_SIZE "llvm.nvvm.read.ptx.sreg.ntid.x"
#define THREAD_IN_BLOCK "llvm.nvvm.read.ptx.sreg.tid.x"
#define SHUFFLE_DOWN "llvm.nvvm.shfl.sync.down.i32"

/* A function of one array of arguments. `values` has room for each copy of each instruction. */
void emit_grid(const Writer *writer, const Grid *grid, int number, Value *values);

/* Sums of float64 terms that threads add in any order. Each cell's largest term is measured first, and the
 * terms are then added as integers of two words at that scale, which no order can change. */
typedef struct {
    const Writer *writer;
    Value words;
    LLVMValueRef headroom;
} Tally;

void tally_measure(Tally tally, LLVMValueRef cell, LLVMValueRef term);
void tally_add(Tally tally, LLVMValueRef cell, LLVMValueRef term);
/* Returns the sum, and clears the cell. */
LLVMValueRef tally_take(Tally tally, LLVMValueRef cell);

#endif
