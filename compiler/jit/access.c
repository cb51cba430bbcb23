/* Loads and stores: of one number, of a vector, or lane by lane. */
#include "compiler/jit/emit.h"

#include <llvm/Config/llvm-config.h>

static LLVMValueRef first_lane(const Writer *writer, Value address) {
    return address.offset ? emit_advance(writer, address, emit_integer(writer, address.offset))
                          : address.value;
}

static unsigned cell_bytes(const Writer *writer, Value address) {
    return address.cell == writer->single ? sizeof(float) : sizeof(double);
}

static LLVMValueRef load(const Writer *writer, Value address) {
    LLVMTypeRef type = address.consecutive ? vector_of(writer, address.cell) : address.cell;
    LLVMValueRef value = LLVMBuildLoad2(writer->builder, type, first_lane(writer, address), "");
    LLVMSetAlignment(value, cell_bytes(writer, address));
    return value;
}

/* A masked load, or a masked store of `value`. Before LLVM 22 the alignment is an argument. */
static LLVMValueRef access_masked(const Writer *writer, Value address, LLVMValueRef mask, LLVMValueRef value,
                                  bool store) {
    LLVMValueRef arguments[4];
    int count = 0;
    if (store)
        arguments[count++] = value;
    arguments[count++] = first_lane(writer, address);
    if (LLVM_VERSION_MAJOR < 22)
        arguments[count++] = LLVMConstInt(writer->index, cell_bytes(writer, address), false);
    arguments[count++] = mask;
    if (!store)
        arguments[count++] = value;
    return emit_intrinsic(writer, store ? "llvm.masked.store" : "llvm.masked.load", 2,
                          (LLVMTypeRef[]){LLVMTypeOf(value), writer->pointer}, count, arguments);
}

static LLVMValueRef load_masked(const Writer *writer, Value address, LLVMValueRef mask, LLVMValueRef others) {
    return access_masked(writer, address, mask, others, false);
}

/* The address of each lane. One that is masked out goes to the start, which is always in range. */
static void lane_addresses(const Writer *writer, Value address, LLVMValueRef mask, Value *addresses) {
    LLVMBuilderRef builder = writer->builder;
    Value start = {.value = first_lane(writer, address), .cell = address.cell};
    LLVMValueRef offsets = emit_ramp(writer->integer, writer->lanes, 0, address.consecutive);
    if (address.spread)
        offsets = LLVMBuildAdd(builder, address.spread, offsets, "");
    if (mask)
        offsets = LLVMBuildSelect(builder, mask, offsets, LLVMConstNull(LLVMTypeOf(offsets)), "");
    for (int lane = 0; lane < writer->lanes; lane++) {
        addresses[lane] = start;
        addresses[lane].value = emit_advance(
            writer, start, LLVMBuildExtractElement(builder, offsets, emit_integer(writer, lane), ""));
    }
}

LLVMValueRef emit_load(const Writer *writer, Value address, LLVMValueRef mask) {
    LLVMTypeRef vector = vector_of(writer, address.cell);
    if (!address.spread) { /* an array may be read VECTOR_BYTES past its end */
        bool overruns =
            mask && address.consecutive && cell_bytes(writer, address) * writer->lanes > VECTOR_BYTES;
        return overruns ? load_masked(writer, address, mask, LLVMConstNull(vector)) : load(writer, address);
    }
    Value addresses[SINGLE_LANES];
    LLVMValueRef result = LLVMGetPoison(vector);
    lane_addresses(writer, address, mask, addresses);
    for (int lane = 0; lane < writer->lanes; lane++)
        result = LLVMBuildInsertElement(writer->builder, result, load(writer, addresses[lane]),
                                        emit_integer(writer, lane), "");
    return result;
}

/* The lanes whose number is below `count`. */
static LLVMValueRef lanes_below(const Writer *writer, LLVMValueRef count) {
    LLVMBuilderRef builder = writer->builder;
    LLVMTypeRef type = writer->integer;
    count =
        emit_intrinsic(writer, "llvm.smax", 1, &type, 2, (LLVMValueRef[]){count, emit_integer(writer, 0)});
    count = emit_intrinsic(writer, "llvm.smin", 1, &type, 2,
                           (LLVMValueRef[]){count, emit_integer(writer, writer->lanes)});
    return LLVMBuildICmp(builder, LLVMIntSLT, emit_ramp(writer->index, writer->lanes, 0, 1),
                         emit_widen(writer, LLVMBuildTrunc(builder, count, writer->index, "")), "");
}

LLVMValueRef emit_slide(const Writer *writer, Value row, LLVMValueRef first, LLVMValueRef extent) {
    LLVMBuilderRef builder = writer->builder;
    Value last = row, start = row;
    last.value = emit_advance(writer, row, extent);
    last.offset--;
    start.value = emit_advance(writer, row, first);
    LLVMValueRef before = lanes_below(writer, LLVMBuildNeg(builder, first, ""));
    LLVMValueRef not_past = lanes_below(writer, LLVMBuildSub(builder, extent, first, ""));
    LLVMValueRef ends = LLVMBuildSelect(builder, before, emit_widen(writer, load(writer, row)),
                                        emit_widen(writer, load(writer, last)), "");
    return load_masked(writer, start, LLVMBuildXor(builder, before, not_past, ""), ends);
}

void emit_prefetch(const Writer *writer, Value address, long ahead) {
    enum { READ = 0, INTO_L2 = 2, DATA = 1 };
    LLVMTypeRef flag = writer->index, pointer = writer->pointer;
    address.offset += ahead;
    Value addresses[SINGLE_LANES] = {address};
    if (address.spread)
        lane_addresses(writer, address, NULL, addresses);
    for (int lane = 0; lane < (address.spread ? writer->lanes : 1); lane++) {
        LLVMValueRef arguments[] = {first_lane(writer, addresses[lane]), LLVMConstInt(flag, READ, false),
                                    LLVMConstInt(flag, INTO_L2, false), LLVMConstInt(flag, DATA, false)};
        emit_intrinsic(writer, "llvm.prefetch", 1, &pointer, COUNT_OF(arguments), arguments);
    }
}

/* Lanes that are masked out land on the first, which is therefore written last. */
static void store_lanes(const Writer *writer, Value address, LLVMValueRef value, LLVMValueRef mask) {
    Value addresses[SINGLE_LANES];
    lane_addresses(writer, address, mask, addresses);
    for (int lane = writer->lanes - 1; lane >= 0; lane--)
        emit_store(writer, addresses[lane],
                   LLVMBuildExtractElement(writer->builder, value, emit_integer(writer, lane), ""), NULL);
}

void emit_store(const Writer *writer, Value address, LLVMValueRef value, LLVMValueRef mask) {
    if (address.spread) {
        store_lanes(writer, address, emit_widen(writer, value), mask);
        return;
    }
    if (address.consecutive)
        value = emit_widen(writer, value);
    if (address.consecutive && mask)
        access_masked(writer, address, mask, value, true);
    else
        LLVMSetAlignment(LLVMBuildStore(writer->builder, value, first_lane(writer, address)),
                         cell_bytes(writer, address));
}

void emit_update(const Writer *writer, Op reduction, Value address, LLVMValueRef value, LLVMValueRef mask) {
    if (!address.spread && (address.consecutive || !is_vector(value))) {
        emit_store(writer, address, emit_combine(writer, reduction, emit_load(writer, address, mask), value),
                   mask);
        return;
    }
    Value addresses[SINGLE_LANES];
    lane_addresses(writer, address, mask, addresses);
    value = emit_widen(writer, value);
    if (mask)
        value = LLVMBuildSelect(writer->builder, mask, value,
                                emit_number_like(writer, value, reduction_identity(reduction)), "");
    for (int lane = 0; lane < writer->lanes; lane++)
        emit_update(writer, reduction, addresses[lane],
                    LLVMBuildExtractElement(writer->builder, value, emit_integer(writer, lane), ""), NULL);
}
