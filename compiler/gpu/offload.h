/* A function scheduled for a card. It stores the nodes that the processor would, but whole, and each
 * statement is a task: a grid, a call to a library, or a routine that the processor runs on copies. */
#ifndef TACIT_GPU_OFFLOAD_H
#define TACIT_GPU_OFFLOAD_H

#include "compiler/gpu/grid.h"
#include "compiler/lower/schedule.h"

typedef struct {
    Grid grid;
    const KernelArgument *arguments;
    int code; /* its number among the distinct grids */
} Launch;

typedef struct {
    Statement *statement;
    CardStep step;     /* as far as it is known without addresses */
    bool steady;       /* it rests on data alone, and runs once */
    Launch launch;     /* of a kernel */
    Launch merge;      /* combines its parts, which are in slot NONE */
    long scratch;      /* where its parts or its tally start, in doubles */
    Place operands[2]; /* of a library */
} Task;

typedef struct {
    Schedule schedule;
    LIST(Task) tasks;
    bool serial; /* buffers share memory, so the tasks go one at a time */
    long scratch_cells;
    Table listings;
    LIST(const Grid *) grids;
    CardCode *const *code;
} Offload;

/* Whether the work of a schedule for the processor would be done sooner on a card, copies and compiling
 * included. */
bool offload_repays(const Schedule *schedule, double runs);
/* `layouts` are those of the outputs, or NULL. */
Offload *offload_create(Graph *graph, Function function, const Axes *layouts, Precision precision,
                        double runs);
/* Makes the task a product of matrices, if its kernel is one that cuBLAS can take. */
bool offload_as_product(const Schedule *schedule, Task *task);

const char *offload_emit(Offload *offload, Emit what);
/* What runs where, in a few words. */
const char *offload_describe(const Offload *offload);
/* The card must be open. */
void offload_compile(Offload *offload);

#endif
