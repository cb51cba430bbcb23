/* Machine code for kernels, from LLVM. Safe to use from several threads, each with its own context.
 *
 * Code is made for this processor, or for AVX2 if the environment sets TACIT_TARGET=avx2. */
#ifndef TACIT_JIT_JIT_H
#define TACIT_JIT_JIT_H

#include "compiler/jit/loops.h"

typedef struct {
    const char *llvm_version;
    const char *triple, *cpu, *features;
    int width;                /* float64s in one of its vectors */
    int registers;            /* vectors of LANES that it holds */
    const char *sleef_suffix; /* SLEEF's name for its instruction set */
} Target;

const Target *jit_target(void);

typedef struct {
    int count;
    const Kernel *const *at;
    const char *listing; /* all of them printed, by which their code is cached */
} Kernels;

/* One function for each kernel, valid as long as the context. */
const KernelCode *jit_compile(Context *context, Kernels kernels);
/* As LLVM IR, or as assembly. */
const char *jit_print(Context *context, Kernels kernels, bool assembly);

#endif
