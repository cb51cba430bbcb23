/* Loads and stores: of one number, of a vector, or lane by lane. */
#include "compiler/jit/emit.h"

static LLVMValueRef first_lane(const Writer *writer, Value address) {
    return address.offset ? emit_advance(writer, address.value, emit_integer(writer, address.offset))
                          : address.value;
}

static LLVMValueRef alignment(const Writer *writer) {
    return LLVMConstInt(LLVMInt32TypeInContext(writer->llvm), sizeof(double), false);
}

static LLVMValueRef load(const Writer *writer, LLVMTypeRef type, LLVMValueRef pointer) {
    LLVMValueRef value = LLVMBuildLoad2(writer->builder, type, pointer, "");
    LLVMSetAlignment(value, sizeof(double));
    return value;
}

/* The address of each lane. One that is masked out goes to the start, which is always in range. */
static void lane_pointers(const Writer *writer, Value address, LLVMValueRef mask, LLVMValueRef *pointers) {
    LLVMBuilderRef builder = writer->builder;
    LLVMValueRef start = first_lane(writer, address),
                 offsets = emit_ramp(writer->integer, LANES, 0, address.consecutive);
    if (address.spread)
        offsets = LLVMBuildAdd(builder, address.spread, offsets, "");
    if (mask)
        offsets = LLVMBuildSelect(builder, mask, offsets, LLVMConstNull(LLVMTypeOf(offsets)), "");
    for (int lane = 0; lane < LANES; lane++)
        pointers[lane] = emit_advance(
            writer, start, LLVMBuildExtractElement(builder, offsets, emit_integer(writer, lane), ""));
}

LLVMValueRef emit_load(const Writer *writer, Value address, LLVMValueRef mask) {
    if (!address.spread) /* an array may be read a vector past its end */
        return load(writer, address.consecutive ? writer->vector : writer->real, first_lane(writer, address));
    LLVMValueRef pointers[LANES], result = LLVMGetPoison(writer->vector);
    lane_pointers(writer, address, mask, pointers);
    for (int lane = 0; lane < LANES; lane++)
        result = LLVMBuildInsertElement(writer->builder, result, load(writer, writer->real, pointers[lane]),
                                        emit_integer(writer, lane), "");
    return result;
}

void emit_prefetch(const Writer *writer, Value address, long ahead) {
    enum { READ = 0, INTO_L2 = 2, DATA = 1 };
    LLVMTypeRef flag = LLVMInt32TypeInContext(writer->llvm), pointer = writer->pointer;
    address.offset += ahead;
    LLVMValueRef arguments[] = {first_lane(writer, address), LLVMConstInt(flag, READ, false),
                                LLVMConstInt(flag, INTO_L2, false), LLVMConstInt(flag, DATA, false)};
    emit_intrinsic(writer, "llvm.prefetch", 1, &pointer, COUNT_OF(arguments), arguments);
}

void emit_store(const Writer *writer, Value address, LLVMValueRef value, LLVMValueRef mask) {
    LLVMValueRef pointer = first_lane(writer, address);
    if (address.consecutive)
        value = emit_widen(writer, value);
    if (address.consecutive && mask)
        emit_intrinsic(writer, "llvm.masked.store", 2, (LLVMTypeRef[]){writer->vector, writer->pointer}, 4,
                       (LLVMValueRef[]){value, pointer, alignment(writer), mask});
    else
        LLVMSetAlignment(LLVMBuildStore(writer->builder, value, pointer), sizeof(double));
}

void emit_update(const Writer *writer, Op reduction, Value address, LLVMValueRef value, LLVMValueRef mask) {
    if (!address.spread && (address.consecutive || !is_vector(value))) {
        emit_store(writer, address, emit_combine(writer, reduction, emit_load(writer, address, mask), value),
                   mask);
        return;
    }
    LLVMValueRef pointers[LANES];
    lane_pointers(writer, address, mask, pointers);
    value = emit_widen(writer, value);
    if (mask) {
        LLVMValueRef identity =
            emit_widen(writer, LLVMConstReal(writer->real, reduction_identity(reduction)));
        value = LLVMBuildSelect(writer->builder, mask, value, identity, "");
    }
    for (int lane = 0; lane < LANES; lane++)
        emit_update(writer, reduction, (Value){.value = pointers[lane]},
                    LLVMBuildExtractElement(writer->builder, value, emit_integer(writer, lane), ""), NULL);
}
