/* A kernel spread over a card's threads.
 *
 * The outer loops are numbered over the threads, the last one fastest, and each thread runs the inner loops
 * for its jammed copies. Where that leaves too few threads, several ways share the last inner loop. Their
 * totals are combined in a fixed order, and a scatter adds in fixed point, so every run gives the same bits.
 */
#ifndef TACIT_GPU_GRID_H
#define TACIT_GPU_GRID_H

#include "compiler/lower/loops.h"
#include "runtime/gpu/card.h"

enum { GRID_COPIES = 64, MOST_THREADS = 2000000000 };

/* The arguments that come before the kernel's own. In those, a buffer is an address and not a slot. */
enum {
    GRID_THREADS,
    GRID_WAYS,
    GRID_PITCH,    /* cells from one part's totals to the next's */
    GRID_TALLY,    /* the address of TALLY_WORDS for each cell of a scatter's target, all 0 between runs */
    GRID_HEADROOM, /* bits, for the most terms that one cell can get */
    GRID_PHASE,
    GRID_ARGUMENTS
};

/* A scatter is launched once for each. The last has a thread for each cell of the target. */
enum { PHASE_MEASURE, PHASE_ADD, PHASE_FINISH, PHASE_COUNT };
enum { TALLY_PEAK, TALLY_HIGH, TALLY_LOW, TALLY_WORDS };

typedef struct {
    Kernel kernel; /* it has no lane loop, and accumulates only if it is a scatter */
    long threads, ways;
    bool folds; /* neighbouring threads are ways, and each warp combines its own */
} Grid;

/* The sets of totals that are left for a second kernel to combine, if above 1. */
static inline long grid_parts(const Grid *grid) {
    return grid->kernel.accumulates ? 1 : grid->folds ? grid->ways / WARP : grid->ways;
}

static inline long quantity_of(Quantity quantity, const KernelArgument *arguments) {
    return quantity.argument == NONE ? quantity.constant : arguments[quantity.argument].integer;
}

/* The instruction that an address starts from. */
const Instruction *kernel_base(const Kernel *kernel, int address);
/* The step of an address along a loop, leaving out what it looks up. */
long kernel_step(const Kernel *kernel, const KernelArgument *arguments, int address, int loop);

/* The choice rests on sizes alone, never on the card. With `whole`, it leaves no parts. */
Grid grid_choose(const Kernel *kernel, const KernelArgument *arguments, bool whole);
void grid_print(Context *context, Text *text, const Grid *grid);

#endif
