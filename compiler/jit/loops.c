#include "compiler/jit/loops.h"

#include <math.h>

int kernel_copies(const Kernel *kernel, unsigned varies) {
    int copies = 1;
    for (int i = 0; i < kernel->outer_count; i++)
        if (varies >> i & 1)
            copies *= kernel->loops[i].jam;
    return copies;
}

int kernel_copy_along(const Kernel *kernel, int copy, int loop) {
    return copy / kernel_copies(kernel, ~1U << loop) % kernel->loops[loop].jam;
}

int kernel_first_copy(const Kernel *kernel, int copy, unsigned varies) {
    int first = 0;
    for (int i = 0; i < kernel->outer_count && copy; i++)
        first = first * kernel->loops[i].jam + (varies >> i & 1 ? kernel_copy_along(kernel, copy, i) : 0);
    return first;
}

int kernel_run(const Kernel *kernel) {
    const Instruction *target = &kernel->instructions.items[kernel->target];
    bool contiguous = target->action == DO_ADVANCE && target->loop != NONE &&
                      target->loop == kernel->outer_count - 1 && target->quantity.constant == 1;
    return contiguous && kernel->lane >= kernel->outer_count ? kernel->loops[target->loop].jam : 1;
}

bool op_is_call(Op op) { return map_table[op].transcendental; }

int op_cost(Op op) {
    if (op_is_call(op))
        return 40;
    return op == OP_DIV || op == OP_SQRT ? 12 : op != OP_STOP;
}

double reduction_identity(Op reduction) {
    return reduction == OP_MAXIMUM ? -INFINITY : reduction == OP_PRODUCT;
}

static void print_quantity(Context *context, Text *text, Quantity quantity) {
    if (quantity.argument == NONE)
        text_append(context, text, " %ld", quantity.constant);
    else
        text_append(context, text, " $%ld", quantity.argument);
}

static void print_loop(Context *context, Text *text, const Kernel *kernel, int i) {
    const Loop *loop = &kernel->loops[i];
    text_append(context, text, "  %s i%d in", i < kernel->outer_count ? "for" : "reduce", i);
    if (i == kernel->lane && kernel->tiled)
        text_append(context, text, " tile");
    else
        print_quantity(context, text, loop->extent);
    if (i == kernel->lane)
        text_append(context, text, " by %svectors of %d", kernel->ragged ? "ragged " : "", kernel->lanes);
    if (loop->halved)
        text_append(context, text, " from $0");
    if (loop->jam > 1)
        text_append(context, text, " jam %d", loop->jam);
    if (loop->limit != NONE)
        text_append(context, text, " up to i%d", loop->limit);
    text_append(context, text, "\n");
}

static void print_instruction(Context *context, Text *text, const Instruction *instruction, int id) {
    static const char *const names[] = {"number", "position", "map",  "fma",     "convert", "load",
                                        "slide",  "buffer",   "tile", "advance", "lookup"};
    Action action = instruction->action;
    text_append(context, text, "    v%d = %s", id,
                action == DO_MAP ? map_table[instruction->op].name : names[action]);
    for (int i = 0; i < instruction->count; i++)
        text_append(context, text, " v%d", instruction->operands[i]);
    if (instruction->loop != NONE)
        text_append(context, text, " i%d", instruction->loop);
    if (action == DO_NUMBER && instruction->quantity.argument == NONE)
        text_append(context, text, " %.17g", instruction->number);
    else if (action == DO_NUMBER || action >= DO_SLIDE || instruction->quantity.constant)
        print_quantity(context, text, instruction->quantity);
    text_append(context, text, instruction->single ? " of float32\n" : "\n");
}

void kernel_print(Context *context, Text *text, const Kernel *kernel) {
    static const char *const reductions[] = {"sum", "product", "maximum"};
    for (int i = 0; i < kernel->loop_count; i++)
        print_loop(context, text, kernel, i);
    for (int i = 0; i < kernel->instructions.count; i++)
        print_instruction(context, text, &kernel->instructions.items[i], i);
    text_append(context, text, "    %s v%d, %s v%d", kernel->accumulates ? "accumulate" : "store",
                kernel->target, reductions[kernel->reduction - OP_SUM], kernel->value);
    if (kernel->factor != NONE)
        text_append(context, text, kernel->gated ? " gating v%d" : " * v%d", kernel->factor);
    text_append(context, text, "%s%s\n", kernel->padded ? ", padded" : "", kernel->hot ? ", hot" : "");
}
