/* Chooses a grid by a rough model of a card, in clock cycles and in instructions issued. */
#include "compiler/gpu/grid.h"

#include <math.h>

enum {
    ISSUED_A_CYCLE = 16384,
    SHARED_LOAD = 4, /* of one cell by a whole warp */
    ROW_LOAD = 10,   /* of neighbouring cells */
    STRAY_LOAD = 48,
    FOLD_COST = 40,
    THREAD_COST = 80,
    MEMORY_WAIT = 120, /* for each trip, with a few in flight */
    LAUNCH_WAIT = 5000,
    CODE_COST = 20 /* for each copy, which takes time to compile */
};

const Instruction *kernel_base(const Kernel *kernel, int address) {
    const Instruction *instruction = &kernel->instructions.items[address];
    return instruction->action == DO_BUFFER ? instruction : kernel_base(kernel, instruction->operands[0]);
}

long kernel_step(const Kernel *kernel, const KernelArgument *arguments, int address, int loop) {
    const Instruction *instruction = &kernel->instructions.items[address];
    if (instruction->action == DO_BUFFER)
        return 0;
    bool moves = instruction->action == DO_ADVANCE && instruction->loop == loop;
    return (moves ? quantity_of(instruction->quantity, arguments) : 0) +
           kernel_step(kernel, arguments, instruction->operands[0], loop);
}

/* `across` is the loop along which neighbouring threads differ. */
static double instruction_cost(const Kernel *kernel, const KernelArgument *arguments,
                               const Instruction *instruction, int across) {
    if (instruction->action != DO_LOAD)
        return instruction->action == DO_MAP ? op_cost(instruction->op) : instruction->action != DO_ADVANCE;
    int address = instruction->operands[0];
    if (across == NONE || !(instruction->varies >> across & 1))
        return SHARED_LOAD;
    long step = kernel_step(kernel, arguments, address, across);
    return step < -2 || step > 2                  ? STRAY_LOAD
           : kernel_base(kernel, address)->single ? ROW_LOAD
                                                  : 2 * ROW_LOAD;
}

static double count_blocks(const Kernel *kernel, const KernelArgument *arguments) {
    double blocks = 1;
    for (int i = 0; i < kernel->outer_count; i++)
        blocks *= ceil((double)quantity_of(kernel->loops[i].extent, arguments) / kernel->loops[i].jam);
    return blocks;
}

/* The instructions of one trip through the inner loops. */
static double trip_cost(const Grid *grid, const KernelArgument *arguments) {
    const Kernel *kernel = &grid->kernel;
    int across = grid->folds ? kernel->loop_count - 1 : kernel->outer_count - 1;
    double cost = 2 + kernel_copies(kernel, ~0U) * (kernel->single ? 1 : 2);
    for (long i = 0; i < kernel->instructions.count; i++) {
        const Instruction *instruction = &kernel->instructions.items[i];
        if (instruction->varies >> kernel->outer_count)
            cost += instruction_cost(kernel, arguments, instruction, across) *
                    kernel_copies(kernel, instruction->varies);
    }
    return cost;
}

static double cycles(const Grid *grid, const KernelArgument *arguments, double trip) {
    const Kernel *kernel = &grid->kernel;
    double trips = 1, copies = kernel_copies(kernel, ~0U), threads = (double)grid->threads;
    for (int i = kernel->outer_count; i < kernel->loop_count; i++)
        trips *= ceil((double)quantity_of(kernel->loops[i].extent, arguments) /
                      (double)(i == kernel->loop_count - 1 ? grid->ways : 1));
    double ends = THREAD_COST + copies * (grid->folds ? FOLD_COST : ROW_LOAD);
    double busy = threads * (trips * trip + ends) / ISSUED_A_CYCLE,
           alone = trips * (trip + MEMORY_WAIT) + 2 * ends;
    double parts = (double)grid_parts(grid), totals = threads * copies / (grid->folds ? WARP : 1);
    double merging =
        parts > 1 ? LAUNCH_WAIT + totals * STRAY_LOAD / ISSUED_A_CYCLE + parts * MEMORY_WAIT / WARP : 0;
    return hypot(busy, alone) + merging + CODE_COST * copies;
}

typedef struct {
    Grid grid;
    double cycles;
    const KernelArgument *arguments;
    bool whole;
} Search;

/* Returns whether some number of ways makes these jams the best so far. */
static bool try_jams(Search *search, Grid grid) {
    const Kernel *kernel = &grid.kernel;
    long extent = quantity_of(kernel->loops[kernel->loop_count - 1].extent, search->arguments);
    double before = search->cycles, blocks = count_blocks(kernel, search->arguments);
    for (int folds = 0; folds < 2; folds++) {
        grid.folds = folds;
        double trip = trip_cost(&grid, search->arguments);
        for (grid.ways = folds ? WARP : 1;
             grid.ways < 2 * extent && blocks * (double)grid.ways <= MOST_THREADS; grid.ways *= 2) {
            grid.threads = (long)blocks * grid.ways;
            double time = cycles(&grid, search->arguments, trip);
            if (time < search->cycles && !(search->whole && grid_parts(&grid) > 1)) {
                search->grid = grid;
                search->cycles = time;
            }
        }
    }
    return search->cycles < before;
}

/* Changes the one jam that gains most. */
static bool improve_jams(Search *search) {
    static const int jams[] = {1, 2, 3, 4, 5, 6, 8, 10, 16};
    Grid from = search->grid;
    bool improved = false;
    for (int i = 0; i < from.kernel.outer_count; i++)
        for (int j = 0;
             j < COUNT_OF(jams) && jams[j] <= quantity_of(from.kernel.loops[i].extent, search->arguments);
             j++) {
            Grid grid = from;
            grid.kernel.loops[i].jam = jams[j];
            if (kernel_copies(&grid.kernel, ~0U) <= GRID_COPIES / (grid.kernel.single ? 1 : 2))
                improved |= try_jams(search, grid);
        }
    return improved;
}

Grid grid_choose(const Kernel *kernel, const KernelArgument *arguments, bool whole) {
    Search search = {{*kernel, (long)fmin(count_blocks(kernel, arguments), 2.0 * MOST_THREADS), 1, false},
                     INFINITY,
                     arguments,
                     whole};
    bool improved = kernel->outer_count < kernel->loop_count && try_jams(&search, search.grid);
    while (improved && !kernel->accumulates)
        improved = improve_jams(&search);
    return search.grid;
}

void grid_print(Context *context, Text *text, const Grid *grid) {
    text_append(context, text, "  over threads%s%s%s\n", grid->ways > 1 ? ", in several ways" : "",
                grid->folds ? ", folded" : "", grid_parts(grid) > 1 ? ", in parts" : "");
    kernel_print(context, text, &grid->kernel);
}
