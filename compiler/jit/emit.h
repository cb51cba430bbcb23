/* Writes kernels as LLVM IR that needs no optimisation: in SSA form, vectorised, hoisted and unrolled.
 *
 * Nothing here touches a Context, so that modules can be written on several threads. */
#ifndef TACIT_JIT_EMIT_H
#define TACIT_JIT_EMIT_H

#include "compiler/jit/jit.h"

#include <llvm-c/Core.h>

/* Generated code calls map_table's scalar functions by their names with this in front. */
#define SCALAR_PREFIX "tacit_scalar_"
#define KERNEL_NAME "kernel%d"
enum { NAME_ROOM = 64 };

typedef struct {
    LLVMContextRef llvm;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    LLVMTypeRef real, single, integer, index, pointer; /* `index` is an integer of 32 bits */
    int lanes;                                         /* of the kernel being written */
} Writer;

/* A module in an LLVM context of its own. */
Writer writer_open(const char *triple);
LLVMMemoryBufferRef writer_print(const Writer *writer);
void writer_close(const Writer *writer);

/* A number or a vector, in `value`; or an address for each lane, which is the sum of all four. */
typedef struct {
    LLVMValueRef value;
    long offset;         /* kept apart so that it folds into the instruction that uses it */
    bool consecutive;    /* each lane adds its own number */
    LLVMValueRef spread; /* and its element of this vector, if there is one */
    LLVMTypeRef cell;    /* what is at the address */
} Value;

/* `values` has room for each argument, and each copy of each instruction. */
void emit_kernel(Writer *writer, const Kernel *kernel, int number, Value *values);

LLVMValueRef emit_phi(const Writer *writer, LLVMValueRef first, LLVMBasicBlockRef from);
/* An instruction that needs neither a position nor memory, given the value of its quantity. */
LLVMValueRef emit_arithmetic(const Writer *writer, const Instruction *instruction, LLVMValueRef *operands,
                             LLVMValueRef quantity);
LLVMValueRef emit_identity(const Writer *writer, const Kernel *kernel);
/* The total with one more of the kernel's terms, where `mask` holds. That and `factor` may be NULL. */
LLVMValueRef emit_term(const Writer *writer, const Kernel *kernel, LLVMValueRef total, LLVMValueRef term,
                       LLVMValueRef factor, LLVMValueRef mask);

/* Arithmetic on scalars and vectors alike: the result is a vector if any operand is. */
LLVMValueRef emit_map(const Writer *writer, Op op, LLVMValueRef *operands);
LLVMValueRef emit_fma(const Writer *writer, LLVMValueRef a, LLVMValueRef b, LLVMValueRef c);
/* The total, plus a b where a is not 0 and `mask`, if there is one, holds. */
LLVMValueRef emit_gated_fma(const Writer *writer, LLVMValueRef a, LLVMValueRef b, LLVMValueRef total,
                            LLVMValueRef mask);
/* To the other precision. */
LLVMValueRef emit_convert(const Writer *writer, LLVMValueRef value);
LLVMValueRef emit_double_log1p(const Writer *writer, LLVMValueRef x);
LLVMValueRef emit_single_exp(const Writer *writer, LLVMValueRef x);
LLVMValueRef emit_single_tanh(const Writer *writer, LLVMValueRef x);
/* Digamma for order 0 and trigamma for 1, in float64. */
LLVMValueRef emit_polygamma(const Writer *writer, int order, LLVMValueRef x);
/* The rise from `a` to `a + n` of lgamma for order 0 and of digamma for 1, in float64. */
LLVMValueRef emit_gamma_rise(const Writer *writer, int order, LLVMValueRef a, LLVMValueRef n);
LLVMValueRef emit_number_like(const Writer *writer, LLVMValueRef model, double number);
LLVMValueRef emit_combine(const Writer *writer, Op reduction, LLVMValueRef total, LLVMValueRef term);
/* Replaces each vector by the reduction of its lanes; or, if `run` is above 1, the first of each run of that
 * many by a short vector of their reductions. */
void emit_fold_lanes(const Writer *writer, Op reduction, int count, int run, LLVMValueRef *vectors);
LLVMValueRef emit_widen(const Writer *writer, LLVMValueRef value);
/* The constant vector first, first + step, ... of `count` integers or reals. */
LLVMValueRef emit_ramp(LLVMTypeRef type, int count, int first, int step);
/* `types` are those that the intrinsic is overloaded on. */
LLVMValueRef emit_intrinsic(const Writer *writer, const char *name, int type_count, LLVMTypeRef *types,
                            int count, LLVMValueRef *arguments);

/* Memory. A lane that `mask` leaves out touches nothing out of range; NULL leaves out none. */
LLVMValueRef emit_load(const Writer *writer, Value address, LLVMValueRef mask);
/* The cells of a row from `first` on, those outside it being its nearer end. */
LLVMValueRef emit_slide(const Writer *writer, Value row, LLVMValueRef first, LLVMValueRef extent);
void emit_prefetch(const Writer *writer, Value address, long ahead);
void emit_store(const Writer *writer, Value address, LLVMValueRef value, LLVMValueRef mask);
/* Combines `value` into memory. Lanes may share an address. */
void emit_update(const Writer *writer, Op reduction, Value address, LLVMValueRef value, LLVMValueRef mask);

static inline bool is_vector(LLVMValueRef value) {
    return LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMVectorTypeKind;
}
static inline LLVMTypeRef vector_of(const Writer *writer, LLVMTypeRef element) {
    return LLVMVectorType(element, (unsigned)writer->lanes);
}
/* `element`, or a vector of it if `model` is a vector. */
static inline LLVMTypeRef type_like(const Writer *writer, LLVMValueRef model, LLVMTypeRef element) {
    return is_vector(model) ? vector_of(writer, element) : element;
}
static inline LLVMValueRef emit_integer(const Writer *writer, long value) {
    return LLVMConstInt(writer->integer, (unsigned long long)value, true);
}
static inline LLVMValueRef emit_advance(const Writer *writer, Value address, LLVMValueRef cells) {
    return LLVMBuildGEP2(writer->builder, address.cell, address.value, &cells, 1, "");
}

#endif
