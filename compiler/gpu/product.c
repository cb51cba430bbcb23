/* Finds the kernels that are a batch of matrix products, from how their three addresses move with the loops.
 */
#include "compiler/gpu/offload.h"

#include <limits.h>

enum { LEFT, RIGHT, RESULT, MATRICES };
enum { THINNEST = 8 };

typedef struct {
    long extent, steps[MATRICES];
} Direction;

typedef struct {
    int count;
    Direction at[MAX_AXES];
} Directions;

/* Whether an address is a buffer's start plus multiples of positions. Adds the rest to `offset`. */
static bool is_regular(const Statement *statement, int address, long *offset) {
    const Instruction *instruction = &statement->kernel.instructions.items[address];
    if (instruction->action != DO_ADVANCE)
        return instruction->action == DO_BUFFER;
    *offset += instruction->loop == NONE ? quantity_of(instruction->quantity, statement->arguments.items) : 0;
    return is_regular(statement, instruction->operands[0], offset);
}

/* Two loops are one if every address runs on from the end of one into the next step of the other. */
static void join_directions(Directions *directions) {
    for (int i = 0; i < directions->count; i++)
        for (int j = 0; j < directions->count; j++) {
            Direction *inner = &directions->at[i], outer = directions->at[j];
            bool nested = i != j;
            for (int m = 0; m < MATRICES; m++)
                nested &= outer.steps[m] == inner->steps[m] * inner->extent;
            if (!nested)
                continue;
            inner->extent *= outer.extent;
            directions->at[j] = directions->at[--directions->count];
            join_directions(directions);
            return;
        }
}

/* Removes and returns the longest direction that one matrix does not move along; its extent is 0 if none. */
static Direction take_direction(Directions *directions, int still) {
    int best = NONE;
    for (int i = 0; i < directions->count; i++)
        if (!directions->at[i].steps[still] &&
            (best == NONE || directions->at[i].extent > directions->at[best].extent))
            best = i;
    if (best == NONE)
        return (Direction){0};
    Direction taken = directions->at[best];
    directions->at[best] = directions->at[--directions->count];
    return taken;
}

/* Whether its rows or its columns are contiguous, and do not overlap. */
static bool set_matrix(CardMatrix *matrix, int which, Direction rows, Direction columns, Direction batch) {
    matrix->row_step = rows.steps[which];
    matrix->column_step = columns.steps[which];
    matrix->batch_step = batch.steps[which];
    bool fits =
        MAX(matrix->row_step, matrix->column_step) <= INT_MAX && MAX(rows.extent, columns.extent) <= INT_MAX;
    return fits && MIN(rows.extent, columns.extent) >= THINNEST && matrix->batch_step >= 0 &&
           (matrix->column_step == 1 ? matrix->row_step >= columns.extent
                                     : matrix->row_step == 1 && matrix->column_step >= rows.extent);
}

/* `addresses` are the instructions of the three matrices. Until the step is placed, its addresses are
 * offsets. */
static bool match(const Schedule *schedule, Task *task, const int *addresses) {
    const Statement *statement = task->statement;
    const Kernel *kernel = &statement->kernel;
    const KernelArgument *arguments = statement->arguments.items;
    Directions directions = {.count = kernel->loop_count};
    for (int i = 0; i < kernel->loop_count; i++) {
        directions.at[i].extent = quantity_of(kernel->loops[i].extent, arguments);
        for (int m = 0; m < MATRICES; m++)
            directions.at[i].steps[m] = kernel_step(kernel, arguments, addresses[m], i);
    }
    join_directions(&directions);
    Direction depth = take_direction(&directions, RESULT), rows = take_direction(&directions, RIGHT);
    Direction columns = take_direction(&directions, LEFT),
              batch = directions.count ? *directions.at : (Direction){.extent = 1};
    CardStep step = {
        CARD_PRODUCT, .single = kernel->single,
        .product = {
            .rows = rows.extent, .columns = columns.extent, .depth = depth.extent, .batch = batch.extent}};
    CardMatrix *matrices[] = {&step.product.left, &step.product.right};
    bool fits = directions.count <= 1 && (!directions.count || batch.steps[RESULT]) &&
                columns.steps[RESULT] == 1 && set_matrix(matrices[LEFT], LEFT, rows, depth, batch) &&
                set_matrix(matrices[RIGHT], RIGHT, depth, columns, batch) &&
                set_matrix(&step.product.result, RESULT, rows, columns, batch) &&
                (!directions.count || batch.steps[RESULT] >= rows.extent * step.product.result.row_step);
    for (int m = LEFT; m <= RIGHT && fits; m++) {
        long offset = 0;
        Buffer *buffer =
            schedule->buffers.items[quantity_of(kernel_base(kernel, addresses[m])->quantity, arguments)];
        fits = is_regular(statement, addresses[m], &offset);
        task->operands[m].buffer = buffer;
        matrices[m]->address = (CardAddress)(offset * cell_size(buffer));
    }
    task->step = fits ? step : task->step;
    return fits;
}

bool offload_as_product(const Schedule *schedule, Task *task) {
    const Kernel *kernel = &task->statement->kernel;
    if (kernel->factor == NONE || kernel->gated)
        return false;
    const Instruction *a = &kernel->instructions.items[kernel->value],
                      *b = &kernel->instructions.items[kernel->factor];
    return a->action == DO_LOAD && b->action == DO_LOAD &&
           (match(schedule, task, (int[]){a->operands[0], b->operands[0], kernel->target}) ||
            match(schedule, task, (int[]){b->operands[0], a->operands[0], kernel->target}));
}
