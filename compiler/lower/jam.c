/* Register blocking: unrolls up to two outer loops of a reduction into its innermost one, so that each
 * loaded value serves several accumulators and the additions do not wait on each other. */
#include "compiler/lower/schedule.h"

#include <math.h>

enum {
    HOT_FLOPS = 1 << 24, /* over all runs: what repays a millisecond of the optimising code generator */
    JAM_FLOPS = 1 << 28,
    MAX_JAM = 8,
    MAX_LANE_JAM = 4,
    MAX_BODY = 128,
    LATENCY = 4
};

static long trips(const Statement *statement, int loop) {
    const Kernel *kernel = &statement->kernel;
    Quantity extent = kernel->loops[loop].extent;
    long length =
        extent.argument == NONE ? extent.constant : statement->arguments.items[extent.argument].integer;
    if (loop != kernel->lane)
        return length;
    return round_up(kernel->tiled ? statement->group->tile : length, kernel->lanes) / kernel->lanes;
}

/* Cycles for each term with the jams as they stand, on two ports for loads and two for arithmetic. */
static double estimate(const Statement *statement, double flops) {
    const Kernel *kernel = &statement->kernel;
    int copies = kernel_copies(kernel, ~0U);
    double loads = 0, arithmetic = copies, waste = 1;
    for (int i = 0; i < kernel->instructions.count; i++) {
        const Instruction *instruction = &kernel->instructions.items[i];
        if (!(instruction->varies >> kernel->outer_count))
            continue;
        int count = kernel_copies(kernel, instruction->varies);
        if (instruction->action == DO_LOAD || instruction->action == DO_SLIDE)
            loads +=
                count * (instruction->varies >> kernel->lane & 1 ? 2 : 1); /* a vector is often not in L1 */
        else if (instruction->action <= DO_CONVERT)
            arithmetic += count * (instruction->action == DO_MAP ? op_cost(instruction->op) : 1);
    }
    for (int i = 0; i < kernel->outer_count; i++) {
        long length = trips(statement, i), jam = kernel->loops[i].jam;
        waste *= (double)round_up(length, jam) / (double)length;
    }
    if (copies > 1 && loads + arithmetic > MAX_BODY)
        return INFINITY;
    double cycles = MAX(MAX(loads, arithmetic) / 2, LATENCY) + loads / 8 + 1;
    if (kernel->lane >= kernel->outer_count && kernel_run(kernel) % 4) /* its totals are written in pieces */
        waste *= 1.05;
    /* Code takes time to compile, so each copy must earn its place. */
    return waste * cycles / copies * (1 + copies * MIN(0.1, JAM_FLOPS / 8.0 / flops));
}

static bool can_jam(const Kernel *kernel) {
    if (kernel->outer_count == kernel->loop_count)
        return false;
    for (int i = 0; i < kernel->instructions.count; i++) {
        const Instruction *instruction = &kernel->instructions.items[i];
        if (op_is_call(instruction->op) ||
            (instruction->action == DO_LOOKUP && instruction->varies >> kernel->lane & 1))
            return false;
    }
    return true;
}

static int most_jam(const Statement *statement, int loop) {
    return (int)MIN(trips(statement, loop), loop == statement->kernel.lane ? MAX_LANE_JAM : MAX_JAM);
}

typedef struct {
    double flops;
    int registers;
    double cycles;
    Kernel kernel; /* the best so far, with its cycles */
} Jamming;

/* Tries each jam of the loops from `loop` on, of which `left` more may be jammed. */
static void search(Statement *statement, int loop, int left, Jamming *best) {
    Kernel *kernel = &statement->kernel;
    if (loop == kernel->outer_count || left == 0) {
        double cycles = estimate(statement, best->flops);
        if (cycles < best->cycles)
            *best = (Jamming){best->flops, best->registers, cycles, *kernel};
        return;
    }
    search(statement, loop + 1, left, best);
    int copies = kernel_copies(kernel, ~0U);
    for (int jam = 2; jam <= most_jam(statement, loop); jam++) {
        /* Beside the accumulators, a row of the inner loop's operands stays in registers. */
        int needed = copies * jam + (copies > 1 ? jam : 1) + 1;
        if (copies * jam > MAX_COPIES || needed > best->registers)
            break;
        kernel->loops[loop].jam = jam;
        search(statement, loop + 1, left - 1, best);
    }
    kernel->loops[loop].jam = 1;
}

void choose_jam(Statement *statement, double runs, int registers) {
    Kernel *kernel = &statement->kernel;
    double flops = statement->flops * runs;
    kernel->hot = flops >= HOT_FLOPS;
    if (flops < JAM_FLOPS || statement_is_scatter(statement) || !can_jam(kernel))
        return;
    Jamming best = {flops, registers, INFINITY, *kernel};
    search(statement, 0, 2, &best);
    *kernel = best.kernel;
}
