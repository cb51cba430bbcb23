/* A module being written, and the parts of a kernel that do not depend on its loops. */
#include "compiler/jit/emit.h"

#include <string.h>

Writer writer_open(const char *triple) {
    LLVMContextRef llvm = LLVMContextCreate();
    Writer writer = {llvm,
                     LLVMModuleCreateWithNameInContext("tacit", llvm),
                     LLVMCreateBuilderInContext(llvm),
                     LLVMDoubleTypeInContext(llvm),
                     LLVMFloatTypeInContext(llvm),
                     LLVMInt64TypeInContext(llvm),
                     LLVMInt32TypeInContext(llvm),
                     LLVMPointerTypeInContext(llvm, 0),
                     .lanes = LANES};
    LLVMSetTarget(writer.module, triple);
    return writer;
}

LLVMMemoryBufferRef writer_print(const Writer *writer) {
    char *text = LLVMPrintModuleToString(writer->module);
    LLVMMemoryBufferRef buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(text, strlen(text), "");
    LLVMDisposeMessage(text);
    return buffer;
}

void writer_close(const Writer *writer) {
    LLVMDisposeBuilder(writer->builder);
    LLVMContextDispose(writer->llvm);
}

LLVMValueRef emit_phi(const Writer *writer, LLVMValueRef first, LLVMBasicBlockRef from) {
    LLVMValueRef phi = LLVMBuildPhi(writer->builder, LLVMTypeOf(first), "");
    LLVMAddIncoming(phi, &first, &from, 1);
    return phi;
}

LLVMValueRef emit_arithmetic(const Writer *writer, const Instruction *instruction, LLVMValueRef *operands,
                             LLVMValueRef quantity) {
    switch (instruction->action) {
    case DO_NUMBER:
        return instruction->quantity.argument == NONE
                   ? LLVMConstReal(writer->real, instruction->number)
                   : LLVMBuildBitCast(writer->builder, quantity, writer->real, "");
    case DO_MAP:
        return emit_map(writer, instruction->op, operands);
    case DO_FMA:
        return emit_fma(writer, operands[0], operands[1], operands[2]);
    default:
        return emit_convert(writer, operands[0]);
    }
}

LLVMValueRef emit_identity(const Writer *writer, const Kernel *kernel) {
    return LLVMConstReal(kernel->single ? writer->single : writer->real,
                         reduction_identity(kernel->reduction));
}

LLVMValueRef emit_term(const Writer *writer, const Kernel *kernel, LLVMValueRef total, LLVMValueRef term,
                       LLVMValueRef factor, LLVMValueRef mask) {
    if (kernel->gated)
        return emit_gated_fma(writer, term, factor, total, mask);
    LLVMValueRef next;
    if (kernel->outer_count == kernel->loop_count)
        next = factor ? emit_map(writer, OP_MUL, (LLVMValueRef[3]){term, factor}) : term;
    else
        next = factor ? emit_fma(writer, term, factor, total)
                      : emit_combine(writer, kernel->reduction, total, term);
    return mask ? LLVMBuildSelect(writer->builder, mask, next, total, "") : next;
}
