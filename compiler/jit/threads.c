/* What one of a card's threads does in a grid. LLVM optimises this afterwards. */
#include "compiler/jit/threads.h"

#include <stdio.h>
#include <string.h>

enum { GLOBAL_MEMORY = 1, KERNEL_CONVENTION = 71 };

typedef struct {
    const Writer *writer;
    LLVMBuilderRef builder;
    const Grid *grid;
    const Kernel *kernel;
    LLVMValueRef function;
    LLVMBasicBlockRef done;
    Value *values;
    int copies;
    LLVMValueRef id, way;                          /* of 32 bits */
    LLVMValueRef positions[MAX_AXES][GRID_COPIES]; /* for each copy along each loop */
    LLVMValueRef totals[GRID_COPIES];
} Thread;

static LLVMValueRef small(const Thread *thread, long value) {
    return LLVMConstInt(thread->writer->index, (unsigned long long)value, true);
}

static LLVMValueRef narrow(const Thread *thread, LLVMValueRef value) {
    return LLVMBuildTrunc(thread->builder, value, thread->writer->index, "");
}

static LLVMValueRef widen(const Thread *thread, LLVMValueRef value) {
    return LLVMBuildZExt(thread->builder, value, thread->writer->integer, "");
}

static LLVMValueRef argument(const Thread *thread, long number) {
    return LLVMBuildExtractValue(thread->builder, LLVMGetParam(thread->function, 0), (unsigned)number, "");
}

static LLVMValueRef amount(const Thread *thread, Quantity quantity) {
    return quantity.argument == NONE ? emit_integer(thread->writer, quantity.constant)
                                     : argument(thread, GRID_ARGUMENTS + quantity.argument);
}

static LLVMValueRef below(const Thread *thread, LLVMValueRef a, LLVMValueRef b) {
    return LLVMBuildICmp(thread->builder, LLVMIntULT, a, b, "");
}

static LLVMValueRef least(const Thread *thread, LLVMValueRef a, LLVMValueRef b) {
    return LLVMBuildSelect(thread->builder, below(thread, a, b), a, b, "");
}

static LLVMBasicBlockRef new_block(const Thread *thread) {
    return LLVMAppendBasicBlockInContext(thread->writer->llvm, thread->function, "");
}

/* The thread goes on only if the condition holds. */
static void require(const Thread *thread, LLVMValueRef condition) {
    LLVMBasicBlockRef next = new_block(thread);
    LLVMBuildCondBr(thread->builder, condition, next, thread->done);
    LLVMPositionBuilderAtEnd(thread->builder, next);
}

static Value *value_of(const Thread *thread, int id, int copy) {
    unsigned varies = thread->kernel->instructions.items[id].varies;
    return &thread->values[id * thread->copies + kernel_first_copy(thread->kernel, copy, varies)];
}

static LLVMValueRef position(const Thread *thread, int loop, int copy) {
    return thread->positions[loop][kernel_copy_along(thread->kernel, copy, loop)];
}

static Value array_at(const Thread *thread, LLVMValueRef address, LLVMTypeRef cell) {
    LLVMTypeRef pointer = LLVMPointerTypeInContext(thread->writer->llvm, GLOBAL_MEMORY);
    return (Value){.value = LLVMBuildIntToPtr(thread->builder, address, pointer, ""), .cell = cell};
}

static Value advanced(const Thread *thread, Value address, LLVMValueRef steps, LLVMValueRef stride) {
    address.value =
        emit_advance(thread->writer, address, LLVMBuildNSWMul(thread->builder, steps, stride, ""));
    return address;
}

static Value address_value(const Thread *thread, const Instruction *instruction, int copy) {
    const Writer *writer = thread->writer;
    LLVMValueRef quantity = amount(thread, instruction->quantity);
    if (instruction->action == DO_BUFFER)
        return array_at(thread, quantity, instruction->single ? writer->single : writer->real);
    LLVMValueRef steps = emit_integer(writer, 1);
    if (instruction->action == DO_LOOKUP)
        steps = widen(thread, LLVMBuildFPToUI(thread->builder,
                                              value_of(thread, instruction->operands[1], copy)->value,
                                              writer->index, ""));
    else if (instruction->loop != NONE)
        steps = widen(thread, position(thread, instruction->loop, copy));
    return advanced(thread, *value_of(thread, instruction->operands[0], copy), steps, quantity);
}

/* Nothing that a kernel reads is written while it runs, so loads may go through the read-only cache. */
static LLVMValueRef load(const Thread *thread, Value address) {
    static const char kind[] = "invariant.load";
    LLVMContextRef llvm = thread->writer->llvm;
    LLVMValueRef value = emit_load(thread->writer, address, NULL);
    LLVMSetMetadata(value, LLVMGetMDKindIDInContext(llvm, kind, sizeof kind - 1),
                    LLVMMetadataAsValue(llvm, LLVMMDNodeInContext2(llvm, NULL, 0)));
    return value;
}

static LLVMValueRef plain_value(const Thread *thread, const Instruction *instruction, int copy) {
    const Writer *writer = thread->writer;
    LLVMValueRef operands[3] = {0};
    for (int i = 0; i < instruction->count; i++)
        operands[i] = value_of(thread, instruction->operands[i], copy)->value;
    if (instruction->action == DO_LOAD)
        return load(thread, *value_of(thread, instruction->operands[0], copy));
    if (instruction->action == DO_POSITION)
        return LLVMBuildUIToFP(thread->builder, position(thread, instruction->loop, copy), writer->real, "");
    return emit_arithmetic(writer, instruction, operands, amount(thread, instruction->quantity));
}

/* The instructions whose innermost loop is from `first` up to, but without, `end`; NONE is no loop. */
static void emit_instructions(const Thread *thread, int first, int end) {
    for (int id = 0; id < thread->kernel->instructions.count; id++) {
        const Instruction *instruction = &thread->kernel->instructions.items[id];
        if (instruction->varies >> end || (first != NONE && !(instruction->varies >> first)))
            continue;
        for (int copy = 0; copy < thread->copies; copy++)
            if (kernel_first_copy(thread->kernel, copy, instruction->varies) == copy)
                *value_of(thread, id, copy) = instruction->action >= DO_BUFFER
                                                  ? address_value(thread, instruction, copy)
                                                  : (Value){.value = plain_value(thread, instruction, copy)};
    }
}

/* Copies along the loop that neighbouring threads follow lie far apart, so that each is read in a row. Past
 * the end of a loop, copies repeat positions. Returns what is left of the thread's number. */
static LLVMValueRef place_along(Thread *thread, int loop, LLVMValueRef number) {
    LLVMBuilderRef builder = thread->builder;
    int jam = thread->kernel->loops[loop].jam;
    LLVMValueRef extent = narrow(thread, amount(thread, thread->kernel->loops[loop].extent));
    LLVMValueRef blocks = LLVMBuildUDiv(builder, LLVMBuildAdd(builder, extent, small(thread, jam - 1), ""),
                                        small(thread, jam), "");
    LLVMValueRef rest = LLVMBuildUDiv(builder, number, blocks, ""),
                 at = LLVMBuildURem(builder, number, blocks, "");
    bool apart = loop == thread->kernel->outer_count - 1 && !thread->grid->folds;
    if (!apart && jam > 1)
        at = least(thread, LLVMBuildMul(builder, at, small(thread, jam), ""),
                   LLVMBuildSub(builder, extent, small(thread, jam), ""));
    for (int i = 0; i < jam; i++) {
        thread->positions[loop][i] =
            apart && i ? least(thread, at, LLVMBuildSub(builder, extent, small(thread, 1), "")) : at;
        at = LLVMBuildNUWAdd(builder, at, apart ? blocks : small(thread, 1), "");
    }
    return rest;
}

static void place_thread(Thread *thread) {
    LLVMValueRef number = thread->id, ways = narrow(thread, argument(thread, GRID_WAYS));
    if (thread->grid->folds) {
        thread->way = LLVMBuildURem(thread->builder, number, ways, "");
        number = LLVMBuildUDiv(thread->builder, number, ways, "");
    }
    for (int loop = thread->kernel->outer_count - 1; loop >= 0; loop--)
        number = place_along(thread, loop, number);
    thread->way = thread->grid->folds ? thread->way : number;
}

static void add_terms(Thread *thread) {
    const Kernel *kernel = thread->kernel;
    for (int copy = 0; copy < thread->copies; copy++)
        thread->totals[copy] = emit_term(
            thread->writer, kernel, thread->totals[copy], value_of(thread, kernel->value, copy)->value,
            kernel->factor == NONE ? NULL : value_of(thread, kernel->factor, copy)->value, NULL);
}

/* The inner loops from `loop` on. */
static void emit_loops(Thread *thread, int loop) {
    if (loop == thread->kernel->loop_count) {
        add_terms(thread);
        return;
    }
    LLVMBuilderRef builder = thread->builder;
    bool shared = loop == thread->kernel->loop_count - 1 && thread->grid->ways > 1;
    LLVMValueRef step = shared ? narrow(thread, argument(thread, GRID_WAYS)) : small(thread, 1),
                 phis[GRID_COPIES] = {0};
    LLVMValueRef extent = narrow(thread, amount(thread, thread->kernel->loops[loop].extent));
    LLVMBasicBlockRef before = LLVMGetInsertBlock(builder), head = new_block(thread),
                      body = new_block(thread), after = new_block(thread);
    LLVMBuildBr(builder, head);
    LLVMPositionBuilderAtEnd(builder, head);
    LLVMValueRef counter = thread->positions[loop][0] =
        emit_phi(thread->writer, shared ? thread->way : small(thread, 0), before);
    for (int i = 0; i < thread->copies; i++)
        phis[i] = thread->totals[i] = emit_phi(thread->writer, thread->totals[i], before);
    LLVMBuildCondBr(builder, below(thread, counter, extent), body, after);
    LLVMPositionBuilderAtEnd(builder, body);
    emit_instructions(thread, loop, loop + 1);
    emit_loops(thread, loop + 1);
    LLVMValueRef next = LLVMBuildNUWAdd(builder, counter, step, "");
    LLVMBasicBlockRef last = LLVMGetInsertBlock(builder);
    LLVMBuildBr(builder, head);
    LLVMAddIncoming(counter, &next, &last, 1);
    for (int i = 0; i < thread->copies; i++) {
        LLVMAddIncoming(phis[i], &thread->totals[i], &last, 1);
        thread->totals[i] = phis[i];
    }
    LLVMPositionBuilderAtEnd(builder, after);
}

/* The value that the thread `distance` further on in the warp has, a word at a time. */
static LLVMValueRef from_later_thread(const Thread *thread, LLVMValueRef value, int distance) {
    LLVMBuilderRef builder = thread->builder;
    unsigned count = thread->kernel->single ? 1 : 2;
    LLVMValueRef words = LLVMBuildBitCast(builder, value, LLVMVectorType(thread->writer->index, count), "");
    for (unsigned i = 0; i < count; i++) {
        LLVMValueRef operands[] = {small(thread, -1),
                                   LLVMBuildExtractElement(builder, words, small(thread, i), ""),
                                   small(thread, distance), small(thread, WARP - 1)};
        LLVMValueRef word =
            emit_intrinsic(thread->writer, SHUFFLE_DOWN, 0, NULL, COUNT_OF(operands), operands);
        words = LLVMBuildInsertElement(builder, words, word, small(thread, i), "");
    }
    return LLVMBuildBitCast(builder, words, LLVMTypeOf(value), "");
}

/* Only the first thread of each warp goes on, and `way` becomes the warp's part. */
static void fold_warp(Thread *thread) {
    for (int distance = WARP / 2; distance; distance /= 2)
        for (int i = 0; i < thread->copies; i++)
            thread->totals[i] = emit_combine(thread->writer, thread->kernel->reduction, thread->totals[i],
                                             from_later_thread(thread, thread->totals[i], distance));
    require(thread,
            LLVMBuildIsNull(thread->builder,
                            LLVMBuildURem(thread->builder, thread->way, small(thread, WARP), ""), ""));
    thread->way = LLVMBuildUDiv(thread->builder, thread->way, small(thread, WARP), "");
}

static Tally tally_of(const Thread *thread) {
    return (Tally){thread->writer, array_at(thread, argument(thread, GRID_TALLY), thread->writer->integer),
                   argument(thread, GRID_HEADROOM)};
}

static Value target_array(const Thread *thread) {
    return address_value(thread, kernel_base(thread->kernel, thread->kernel->target), 0);
}

static LLVMValueRef in_phase(const Thread *thread, int phase) {
    return LLVMBuildICmp(thread->builder, LLVMIntEQ, argument(thread, GRID_PHASE),
                         emit_integer(thread->writer, phase), "");
}

/* Opens the code for one phase, and returns the block where the others go on. */
static LLVMBasicBlockRef open_phase(const Thread *thread, int phase) {
    LLVMBasicBlockRef own = new_block(thread), others = new_block(thread);
    LLVMBuildCondBr(thread->builder, in_phase(thread, phase), own, others);
    LLVMPositionBuilderAtEnd(thread->builder, own);
    return others;
}

static void close_phase(const Thread *thread, LLVMBasicBlockRef others) {
    LLVMBuildBr(thread->builder, thread->done);
    LLVMPositionBuilderAtEnd(thread->builder, others);
}

static void finish_scatter(const Thread *thread) {
    LLVMBasicBlockRef others = open_phase(thread, PHASE_FINISH);
    LLVMValueRef cell = widen(thread, thread->id), total = tally_take(tally_of(thread), cell);
    emit_store(thread->writer, advanced(thread, target_array(thread), cell, emit_integer(thread->writer, 1)),
               thread->kernel->single ? emit_convert(thread->writer, total) : total, NULL);
    close_phase(thread, others);
}

static void scatter_total(const Thread *thread) {
    const Writer *writer = thread->writer;
    Value target = *value_of(thread, thread->kernel->target, 0);
    LLVMValueRef term = thread->kernel->single ? emit_convert(writer, *thread->totals) : *thread->totals;
    require(thread, LLVMBuildFCmp(thread->builder, LLVMRealUNE, term, LLVMConstNull(writer->real), ""));
    LLVMValueRef cell =
        LLVMBuildPtrDiff2(thread->builder, target.cell, target.value, target_array(thread).value, "");
    LLVMBasicBlockRef others = open_phase(thread, PHASE_MEASURE);
    tally_measure(tally_of(thread), cell, term);
    close_phase(thread, others);
    tally_add(tally_of(thread), cell, term);
}

static void store_totals(const Thread *thread) {
    for (int copy = 0; copy < thread->copies; copy++) {
        Value target = *value_of(thread, thread->kernel->target, copy);
        if (grid_parts(thread->grid) > 1)
            target = advanced(thread, target, widen(thread, thread->way), argument(thread, GRID_PITCH));
        emit_store(thread->writer, target, thread->totals[copy], NULL);
    }
}

static LLVMValueRef thread_number(const Thread *thread) {
    static const char *const names[] = {BLOCK_NUMBER, BLOCK_SIZE, THREAD_IN_BLOCK};
    LLVMValueRef values[COUNT_OF(names)];
    for (int i = 0; i < COUNT_OF(names); i++)
        values[i] = emit_intrinsic(thread->writer, names[i], 0, NULL, 0, NULL);
    return LLVMBuildAdd(thread->builder, LLVMBuildMul(thread->builder, values[0], values[1], ""), values[2],
                        "");
}

void emit_grid(const Writer *writer, const Grid *grid, int number, Value *values) {
    const Kernel *kernel = &grid->kernel;
    char name[NAME_ROOM];
    (void)snprintf(name, sizeof name, KERNEL_NAME, number);
    LLVMTypeRef arguments =
        LLVMArrayType(writer->integer, (unsigned)(GRID_ARGUMENTS + kernel->argument_count));
    Thread thread = {
        writer,
        writer->builder,
        grid,
        kernel,
        LLVMAddFunction(writer->module, name,
                        LLVMFunctionType(LLVMVoidTypeInContext(writer->llvm), &arguments, 1, false)),
        .values = values,
        .copies = kernel_copies(kernel, ~0U)};
    LLVMSetFunctionCallConv(thread.function, KERNEL_CONVENTION);
    LLVMPositionBuilderAtEnd(thread.builder, new_block(&thread));
    thread.done = new_block(&thread);
    thread.id = thread_number(&thread);
    require(&thread, below(&thread, thread.id, narrow(&thread, argument(&thread, GRID_THREADS))));
    if (kernel->accumulates)
        finish_scatter(&thread);
    place_thread(&thread);
    emit_instructions(&thread, NONE, kernel->outer_count);
    for (int copy = 0; copy < thread.copies; copy++)
        thread.totals[copy] = emit_identity(writer, kernel);
    emit_loops(&thread, kernel->outer_count);
    if (grid->folds)
        fold_warp(&thread);
    kernel->accumulates ? scatter_total(&thread) : store_totals(&thread);
    close_phase(&thread, thread.done);
    LLVMBuildRetVoid(thread.builder);
}
