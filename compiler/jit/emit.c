/* The loop nest of a kernel.
 *
 * A jammed loop needs no code for a remainder: its last block moves back to end with the loop, and
 * repeats some positions. Storing those again is harmless, and accumulating skips them. */
#include "compiler/jit/emit.h"

#include <stdio.h>
#include <string.h>

enum { SLOTS, ARGUMENTS, BEGIN, END };

typedef struct {
    LLVMValueRef counter;
    LLVMValueRef start; /* of the block; below the counter if the block has moved back */
    LLVMValueRef end;
} Cursor;

typedef struct {
    const Writer *writer;
    LLVMBuilderRef builder;
    const Kernel *kernel;
    LLVMValueRef function;
    Value *values;
    int copies;
    Cursor cursors[MAX_AXES];
    LLVMValueRef lane_starts[MAX_COPIES], masks[MAX_COPIES]; /* for each copy along the lane loop */
    Value *arguments;
    LLVMValueRef totals[MAX_COPIES];
} Nest;

static void emit_level(Nest *nest, int level);

static LLVMValueRef load_at(const Nest *nest, LLVMTypeRef type, int parameter, LLVMValueRef index) {
    LLVMValueRef table = LLVMGetParam(nest->function, (unsigned)parameter);
    return LLVMBuildLoad2(nest->builder, type, LLVMBuildGEP2(nest->builder, type, table, &index, 1, ""), "");
}

static LLVMValueRef quantity_value(const Nest *nest, Quantity quantity) {
    if (quantity.argument == NONE)
        return emit_integer(nest->writer, quantity.constant);
    return nest->arguments[quantity.argument].value;
}

static LLVMValueRef plus(const Nest *nest, LLVMValueRef value, long constant) {
    return constant ? LLVMBuildNSWAdd(nest->builder, value, emit_integer(nest->writer, constant), "") : value;
}

static LLVMValueRef times(const Nest *nest, LLVMValueRef value, Quantity quantity) {
    if (quantity.constant == 1)
        return value;
    LLVMValueRef by = quantity_value(nest, quantity);
    return LLVMBuildNSWMul(nest->builder, value, is_vector(value) ? emit_widen(nest->writer, by) : by, "");
}

static LLVMValueRef smaller(const Nest *nest, LLVMValueRef a, LLVMValueRef b) {
    return LLVMBuildSelect(nest->builder, LLVMBuildICmp(nest->builder, LLVMIntSLT, a, b, ""), a, b, "");
}

static Value *value_of(const Nest *nest, int id, int copy) {
    return &nest->values[id * nest->copies +
                         kernel_first_copy(nest->kernel, copy, nest->kernel->instructions.items[id].varies)];
}

static LLVMValueRef mask_of(const Nest *nest, int copy) {
    return nest->kernel->ragged ? nest->masks[kernel_copy_along(nest->kernel, copy, nest->kernel->lane)]
                                : NULL;
}

static Value add_spread(const Nest *nest, Value address, LLVMValueRef spread) {
    address.spread = address.spread ? LLVMBuildAdd(nest->builder, address.spread, spread, "") : spread;
    return address;
}

static LLVMValueRef block_start(const Nest *nest, int loop) {
    LLVMValueRef start = nest->cursors[loop].start;
    return nest->kernel->loops[loop].halved
               ? LLVMBuildNSWAdd(nest->builder, start, nest->arguments->value, "")
               : start;
}

static Value advance(const Nest *nest, const Instruction *instruction, int copy) {
    Value address = *value_of(nest, instruction->operands[0], copy);
    Quantity stride = instruction->quantity;
    int loop = instruction->loop, along = loop == NONE ? 1 : kernel_copy_along(nest->kernel, copy, loop);
    LLVMValueRef position = loop == NONE ? emit_integer(nest->writer, 0) : block_start(nest, loop);
    if (loop != NONE && loop == nest->kernel->lane) {
        position = nest->lane_starts[along];
        if (stride.constant == 1)
            address.consecutive = true;
        else
            address =
                add_spread(nest, address,
                           times(nest, emit_ramp(nest->writer->integer, nest->kernel->lanes, 0, 1), stride));
    } else if (stride.argument == NONE) {
        address.offset += along * stride.constant;
    } else {
        position = plus(nest, position, along);
    }
    if (!LLVMIsNull(position))
        address.value = emit_advance(nest->writer, address, times(nest, position, stride));
    return address;
}

static Value look_up(const Nest *nest, const Instruction *instruction, int copy) {
    Value address = *value_of(nest, instruction->operands[0], copy);
    LLVMValueRef index = value_of(nest, instruction->operands[1], copy)->value;
    LLVMTypeRef type = type_like(nest->writer, index, nest->writer->integer);
    LLVMValueRef cells = times(nest, LLVMBuildFPToSI(nest->builder, index, type, ""), instruction->quantity);
    if (is_vector(index))
        return add_spread(nest, address, cells);
    address.value = emit_advance(nest->writer, address, cells);
    return address;
}

static LLVMValueRef position_value(const Nest *nest, int loop, int copy) {
    const Writer *writer = nest->writer;
    int along = kernel_copy_along(nest->kernel, copy, loop);
    if (loop != nest->kernel->lane)
        return LLVMBuildSIToFP(nest->builder, plus(nest, block_start(nest, loop), along), writer->real, "");
    LLVMValueRef first = LLVMBuildSIToFP(nest->builder, nest->lane_starts[along], writer->real, "");
    return emit_map(writer, OP_ADD, (LLVMValueRef[3]){first, emit_ramp(writer->real, writer->lanes, 0, 1)});
}

static LLVMValueRef plain_value(const Nest *nest, const Instruction *instruction, int copy) {
    const Writer *writer = nest->writer;
    LLVMValueRef operands[3] = {0};
    for (int i = 0; i < instruction->count; i++)
        operands[i] = value_of(nest, instruction->operands[i], copy)->value;
    switch (instruction->action) {
    case DO_POSITION:
        return position_value(nest, instruction->loop, copy);
    case DO_SLIDE: {
        LLVMValueRef first =
            LLVMBuildAdd(nest->builder, LLVMBuildFPToSI(nest->builder, operands[1], writer->integer, ""),
                         nest->lane_starts[kernel_copy_along(nest->kernel, copy, instruction->loop)], "");
        return emit_slide(writer, *value_of(nest, instruction->operands[0], copy), first,
                          quantity_value(nest, instruction->quantity));
    }
    case DO_LOAD:
        if (instruction->quantity.constant)
            emit_prefetch(writer, *value_of(nest, instruction->operands[0], copy),
                          instruction->quantity.constant);
        return emit_load(writer, *value_of(nest, instruction->operands[0], copy), mask_of(nest, copy));
    default:
        return emit_arithmetic(writer, instruction, operands, quantity_value(nest, instruction->quantity));
    }
}

static Value buffer_address(const Nest *nest, const Instruction *instruction) {
    const Writer *writer = nest->writer;
    Value buffer = {.value =
                        load_at(nest, writer->pointer, SLOTS, quantity_value(nest, instruction->quantity)),
                    .cell = instruction->single ? writer->single : writer->real};
    if (instruction->action == DO_TILE)
        buffer.value = emit_advance(writer, buffer,
                                    LLVMBuildNeg(nest->builder, LLVMGetParam(nest->function, BEGIN), ""));
    return buffer;
}

/* One copy of the instructions that belong inside `level` loops and no more. */
static void emit_instructions(const Nest *nest, int level, int copy) {
    for (int id = 0; id < nest->kernel->instructions.count; id++) {
        const Instruction *instruction = &nest->kernel->instructions.items[id];
        unsigned varies = instruction->varies;
        if ((level ? varies >> (level - 1) != 1 : varies != 0) ||
            kernel_first_copy(nest->kernel, copy, varies) != copy)
            continue;
        Value *value = value_of(nest, id, copy);
        if (instruction->action == DO_ADVANCE)
            *value = advance(nest, instruction, copy);
        else if (instruction->action == DO_LOOKUP)
            *value = look_up(nest, instruction, copy);
        else if (instruction->action >= DO_BUFFER)
            *value = buffer_address(nest, instruction);
        else
            *value = (Value){.value = plain_value(nest, instruction, copy)};
    }
}

static void add_term(Nest *nest, int copy) {
    const Kernel *kernel = nest->kernel;
    const Writer *writer = nest->writer;
    LLVMValueRef term = value_of(nest, kernel->value, copy)->value;
    LLVMValueRef factor = kernel->factor == NONE ? NULL : value_of(nest, kernel->factor, copy)->value;
    LLVMValueRef mask = kernel->lane >= kernel->outer_count ? mask_of(nest, copy) : NULL;
    LLVMValueRef next = emit_term(writer, kernel, nest->totals[copy], term, factor, mask);
    nest->totals[copy] = kernel->lane == NONE ? next : emit_widen(writer, next);
}

/* The total, or the identity where a block that moved back has accumulated it already. A vector across the
 * last outer loop holds that loop's copies. */
static LLVMValueRef unless_repeated(const Nest *nest, const Writer *writer, int copy, bool across) {
    LLVMValueRef total = nest->totals[copy];
    for (int i = 0; i < nest->kernel->outer_count; i++) {
        const Cursor *cursor = &nest->cursors[i];
        if (cursor->start == cursor->counter)
            continue;
        LLVMValueRef places = emit_integer(writer, kernel_copy_along(nest->kernel, copy, i));
        LLVMValueRef back = LLVMBuildSub(nest->builder, cursor->counter, cursor->start, "");
        if (across && i == nest->kernel->outer_count - 1) {
            places = emit_ramp(writer->integer, writer->lanes, 0, 1);
            back = emit_widen(writer, back);
        }
        total = LLVMBuildSelect(nest->builder, LLVMBuildICmp(nest->builder, LLVMIntSLT, places, back, ""),
                                emit_number_like(writer, total, reduction_identity(nest->kernel->reduction)),
                                total, "");
    }
    return total;
}

static void write_totals(Nest *nest) {
    const Kernel *kernel = nest->kernel;
    bool folds = kernel->lane >= kernel->outer_count;
    int run = kernel_run(kernel);
    Writer writer = *nest->writer;
    if (folds)
        emit_fold_lanes(&writer, kernel->reduction, nest->copies, run, nest->totals);
    if (run > 1)
        writer.lanes = run;
    for (int copy = 0; copy < nest->copies; copy += run) {
        Value target = *value_of(nest, kernel->target, copy);
        target.consecutive |= run > 1;
        LLVMValueRef mask = folds ? NULL : mask_of(nest, copy);
        if (kernel->accumulates)
            emit_update(&writer, kernel->reduction, target, unless_repeated(nest, &writer, copy, run > 1),
                        mask);
        else
            emit_store(&writer, target, nest->totals[copy], kernel->padded ? NULL : mask);
    }
}

/* A copy past the end of the lane loop repeats its last vector. */
static void place_lanes(Nest *nest, const Cursor *cursor, bool masked) {
    const Writer *writer = nest->writer;
    for (int i = 0; i < nest->kernel->loops[nest->kernel->lane].jam; i++) {
        LLVMValueRef start = plus(nest, cursor->counter, (long)i * writer->lanes);
        if (i > 0)
            start = smaller(nest, start,
                            LLVMBuildAnd(nest->builder, plus(nest, cursor->end, -1),
                                         emit_integer(writer, -writer->lanes), ""));
        nest->lane_starts[i] = start;
        nest->masks[i] = NULL;
        if (masked) {
            LLVMValueRef left = emit_widen(writer, LLVMBuildSub(nest->builder, cursor->end, start, ""));
            nest->masks[i] = LLVMBuildICmp(nest->builder, LLVMIntSLT,
                                           emit_ramp(writer->integer, writer->lanes, 0, 1), left, "");
        }
    }
}

static void emit_iteration(Nest *nest, int level, LLVMValueRef counter, bool masked) {
    const Loop *loop = &nest->kernel->loops[level];
    Cursor *cursor = &nest->cursors[level];
    cursor->start = cursor->counter = counter;
    if (level == nest->kernel->lane)
        place_lanes(nest, cursor, masked);
    else if (loop->jam > 1 && (loop->extent.argument != NONE || loop->extent.constant % loop->jam))
        cursor->start = smaller(nest, counter, plus(nest, cursor->end, -loop->jam));
    emit_level(nest, level + 1);
}

/* Runs from `begin` while below `stop`, and at least once. */
static void emit_repeat(Nest *nest, int level, LLVMValueRef begin, LLVMValueRef stop, long step,
                        bool masked) {
    LLVMBuilderRef builder = nest->builder;
    LLVMBasicBlockRef before = LLVMGetInsertBlock(builder);
    LLVMBasicBlockRef body = LLVMAppendBasicBlockInContext(nest->writer->llvm, nest->function, "");
    LLVMBuildBr(builder, body);
    LLVMPositionBuilderAtEnd(builder, body);
    int carried = level >= nest->kernel->outer_count ? nest->copies : 0;
    LLVMValueRef counter = emit_phi(nest->writer, begin, before), phis[MAX_COPIES];
    for (int i = 0; i < carried; i++)
        phis[i] = nest->totals[i] = emit_phi(nest->writer, nest->totals[i], before);
    emit_iteration(nest, level, counter, masked);
    LLVMValueRef next = plus(nest, counter, step);
    LLVMBasicBlockRef last = LLVMGetInsertBlock(builder);
    LLVMBasicBlockRef after = LLVMAppendBasicBlockInContext(nest->writer->llvm, nest->function, "");
    LLVMAddIncoming(counter, &next, &last, 1);
    for (int i = 0; i < carried; i++)
        LLVMAddIncoming(phis[i], &nest->totals[i], &last, 1);
    LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntSLT, next, stop, ""), body, after);
    LLVMPositionBuilderAtEnd(builder, after);
}

static void emit_loop(Nest *nest, int level) {
    const Kernel *kernel = nest->kernel;
    const Loop *loop = &kernel->loops[level];
    bool lane = level == kernel->lane, tiled = lane && kernel->tiled, masked = lane && kernel->ragged;
    long step = (long)loop->jam * (lane ? kernel->lanes : 1);
    LLVMValueRef begin = tiled ? LLVMGetParam(nest->function, BEGIN) : emit_integer(nest->writer, 0);
    LLVMValueRef stop = tiled ? LLVMGetParam(nest->function, END) : quantity_value(nest, loop->extent);
    nest->cursors[level].end = stop;
    if (loop->limit != NONE)
        stop = plus(nest, nest->cursors[loop->limit].start, kernel->loops[loop->limit].jam);
    if (!tiled && loop->extent.argument == NONE && loop->extent.constant <= step)
        emit_iteration(nest, level, begin, masked);
    else
        emit_repeat(nest, level, begin, stop, step, masked);
}

/* Copy by copy, which keeps few values alive at once. */
static void emit_level(Nest *nest, int level) {
    const Kernel *kernel = nest->kernel;
    for (int copy = 0; copy < nest->copies; copy++) {
        emit_instructions(nest, level, copy);
        if (level == kernel->outer_count)
            nest->totals[copy] = emit_widen(nest->writer, emit_identity(nest->writer, kernel));
        if (level == kernel->loop_count)
            add_term(nest, copy);
    }
    if (level < kernel->loop_count)
        emit_loop(nest, level);
    if (level == kernel->outer_count)
        write_totals(nest);
}

static void add_attribute(const Nest *nest, const char *name) {
    unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
    LLVMAddAttributeAtIndex(nest->function, LLVMAttributeFunctionIndex,
                            LLVMCreateEnumAttribute(nest->writer->llvm, kind, 0));
}

void emit_kernel(Writer *writer, const Kernel *kernel, int number, Value *values) {
    writer->lanes = kernel->lanes;
    char name[NAME_ROOM];
    (void)snprintf(name, sizeof name, KERNEL_NAME, number);
    LLVMTypeRef parameters[] = {writer->pointer, writer->pointer, writer->integer, writer->integer};
    LLVMTypeRef type =
        LLVMFunctionType(LLVMVoidTypeInContext(writer->llvm), parameters, COUNT_OF(parameters), false);
    Nest nest = {writer,
                 writer->builder,
                 kernel,
                 LLVMAddFunction(writer->module, name, type),
                 values + kernel->argument_count,
                 kernel_copies(kernel, ~0U),
                 .arguments = values};
    add_attribute(&nest, "nounwind");
    LLVMPositionBuilderAtEnd(nest.builder, LLVMAppendBasicBlockInContext(writer->llvm, nest.function, ""));
    for (int i = 0; i < kernel->argument_count; i++)
        nest.arguments[i].value = load_at(&nest, writer->integer, ARGUMENTS, emit_integer(writer, i));
    emit_level(&nest, 0);
    LLVMBuildRetVoid(nest.builder);
}
