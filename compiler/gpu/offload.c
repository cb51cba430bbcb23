#include "compiler/gpu/offload.h"

#include "compiler/gpu/expand.h"
#include "compiler/jit/ptx.h"

#include <stdlib.h>
#include <string.h>

/* In the flops that the processor would do meanwhile. */
static const double RUN_COST = 1e6, CELL_COST = 30, VISIT_COST = 1e6, COMPILE_COST = 2e9;
/* In flops of all runs: the products that repay loading cuBLAS, and the least that it is given. */
static const double LIBRARY_WORK = 1e12, LARGE_PRODUCT = 5e7;
/* Arrays get memory of their own, so that tasks can overlap, while all of them take less than this. The
 * second is for DEVICE_GPU_ALWAYS, which tests both ways. */
static const double ROOMY_BYTES = 2e9, ROOMY_IN_TESTS = 1e6;
enum { STEADY_CELLS = 1 << 22 };

/* A card lays spectra out in its own way, so none may come from outside or leave. */
static bool can_offload(const Schedule *schedule) {
    Function function = schedule->function;
    Nodes order = ir_postorder(schedule->graph, function.output_count, function.outputs);
    for (long n = 0; n < order.count; n++) {
        const Node *node = order.items[n];
        if (axes_are_opaque(node->axes) && !op_is_map(node->op) && node->op != OP_CALL)
            return false;
    }
    for (int i = 0; i < function.output_count; i++)
        if (axes_are_opaque(function.outputs[i]->axes))
            return false;
    return true;
}

static double cells_of(int count, Node *const *nodes) {
    double cells = 0;
    for (int i = 0; i < count; i++)
        cells += (double)axes_size(nodes[i]->axes);
    return cells;
}

bool offload_repays(const Schedule *schedule, double runs) {
    Function function = schedule->function;
    double gain = -RUN_COST - CELL_COST * (cells_of(function.input_count, function.inputs) +
                                           cells_of(function.output_count, function.outputs));
    double known = 0;
    for (long i = 0; i < schedule->statements.count; i++) {
        const Statement *statement = schedule->statements.items[i];
        const Node *node = statement->node;
        if (statement_is_call(statement) && !call_suits_card(schedule->graph, node))
            gain -= statement->flops + VISIT_COST +
                    CELL_COST * (cells_of(node->count, node->operands) + (double)axes_size(node->axes));
        else
            gain += statement->flops;
        for (long j = 0; j < statement->reads.count; j++)
            if (statement->reads.items[j].buffer->known)
                known = MAX(known, (double)statement->reads.items[j].cells);
    }
    bool wanted =
        gain * runs > COMPILE_COST + CELL_COST * known || schedule->context->device == DEVICE_GPU_ALWAYS;
    return wanted && function.output_count && can_offload(schedule);
}

static bool calls_library(const Statement *statement) {
    return statement_is_call(statement) && call_action(statement->node) != CARD_HOST;
}

static void set_layout(Schedule *schedule, Statement *statement, Axes layout) {
    statement->target.layout = layout;
    if (!statement->copies)
        fact_of(schedule, statement->node)->place = statement->target;
}

/* An operand is written as the library wants it, unless it is not ours to arrange. Then it is copied. */
static Place arrange_operand(Offload *offload, const Node *operand, Axes layout, Table *arranged) {
    Schedule *schedule = &offload->schedule;
    Buffer *buffer = fact_of(schedule, operand)->place.buffer;
    Statement *writer = buffer->writer;
    INVARIANT(schedule->context, operand->axes.count == layout.count);
    long before = arranged->entries.count;
    if (buffer->home != HOME_ARENA || statement_is_call(writer) || statement_is_scatter(writer) ||

        table_add(schedule->context, arranged, &buffer->slot, sizeof buffer->slot) < before) {
        writer = statement_new(schedule, operand, buffer_new(schedule, HOME_ARENA), true);
        PUSH(schedule->context, offload->tasks, (Task){.statement = writer});
    }
    set_layout(schedule, writer, layout);
    return writer->target;
}

static void arrange_libraries(Offload *offload) {
    Schedule *schedule = &offload->schedule;
    Table arranged = {0};
    for (long t = 0; t < offload->tasks.count; t++) {
        Statement *statement = offload->tasks.items[t].statement;
        const Node *node = statement->node;
        if (!calls_library(statement))
            continue;
        Axes layout = axes_union(schedule->graph, call_batch_axes(node), node->made);
        set_layout(schedule, statement, layout);
        for (int i = 0; i < node->count; i++) {
            Place place = arrange_operand(offload, node->operands[i], layout, &arranged);
            offload->tasks.items[t].operands[i] = place;
            PUSH(schedule->context, statement->reads, (Read){.buffer = place.buffer});
        }
    }
}

static int compare_tasks(const void *left, const void *right) {
    const Statement *a = ((const Task *)left)->statement, *b = ((const Task *)right)->statement;
    int by_node = a->node->id - b->node->id, by_kind = a->copies - b->copies;
    return by_node ? by_node : by_kind ? by_kind : a->target.buffer->slot - b->target.buffer->slot;
}

static bool is_steady(const Offload *offload, const Statement *statement) {
    bool steady =
        offload->schedule.function.input_count && axes_size(statement->target.layout) <= STEADY_CELLS;
    for (long i = 0; i < statement->reads.count; i++) {
        const Buffer *buffer = statement->reads.items[i].buffer;
        steady &= buffer->writer ? offload->tasks.items[buffer->first].steady : buffer->home == HOME_KNOWN;
    }
    return steady;
}

/* Steady arrays are live throughout, and so are all while there is room. */
static void place_arrays(Offload *offload) {
    Schedule *schedule = &offload->schedule;
    int count = (int)offload->tasks.count;
    double bytes = 0;
    find_lifetimes(schedule);
    for (int t = 0; t < count; t++) {
        Task *task = &offload->tasks.items[t];
        task->steady = is_steady(offload, task->statement);
        bytes += (double)axes_size(task->statement->target.layout) *
                 (double)cell_size(task->statement->target.buffer);
    }
    offload->serial = bytes > (schedule->context->device == DEVICE_GPU_ALWAYS ? ROOMY_IN_TESTS : ROOMY_BYTES);
    for (int t = 0; t < count; t++)
        if (!offload->serial || offload->tasks.items[t].steady) {
            Buffer *buffer = offload->tasks.items[t].statement->target.buffer;
            buffer->first = 0;
            buffer->last = count;
        }
    lay_out_whole(schedule);
}

static Launch launch_of(Offload *offload, const Kernel *kernel, const KernelArgument *arguments, bool whole) {
    Context *context = offload->schedule.context;
    Launch launch = {grid_choose(kernel, arguments, whole), arguments, 0};
    if (launch.grid.threads > MOST_THREADS)
        context_fail(context, STATUS_INPUT, NOWHERE,
                     "this computation has an array of more than %.0g cells, too many for --device gpu",
                     (double)MOST_THREADS);
    Text text = {0};
    grid_print(context, &text, &launch.grid);
    launch.code = (int)table_add(context, &offload->listings, text.items, (size_t)text.count);
    if (launch.code == offload->grids.count)
        PUSH(context, offload->grids, COPY(context, Grid, &launch.grid, 1));
    return launch;
}

/* target[cell] = the reduction of parts[part, cell]. */
static Launch merge_of(Offload *offload, const Statement *statement, long parts) {
    enum { CELLS, PARTS, FROM, TO };
    enum { CELL, PART };
    Context *context = offload->schedule.context;
    const Buffer *target = statement->target.buffer;
    KernelArgument arguments[] = {
        [CELLS] = {target->size}, [PARTS] = {parts}, [FROM] = {NONE}, [TO] = {target->slot}};
    Instruction instructions[] = {
        {DO_BUFFER, .loop = NONE, .quantity = {0, FROM}, .single = target->single},
        {DO_ADVANCE, .count = 1, .operands = {0}, .loop = CELL, .varies = 1, .quantity = {1, NONE}},
        {DO_ADVANCE, .count = 1, .operands = {1}, .loop = PART, .varies = 3, .quantity = {0, CELLS}},
        {DO_LOAD, .count = 1, .operands = {2}, .loop = NONE, .varies = 3, .quantity = {0, NONE}},
        {DO_BUFFER, .loop = NONE, .quantity = {0, TO}, .single = target->single},
        {DO_ADVANCE, .count = 1, .operands = {4}, .loop = CELL, .varies = 1, .quantity = {1, NONE}}};
    Kernel kernel = {.loop_count = 2,
                     .outer_count = 1,
                     .loops = {{{0, CELLS}, 1, .limit = NONE}, {{0, PARTS}, 1, .limit = NONE}},
                     .lane = NONE,
                     .single = target->single,
                     .argument_count = COUNT_OF(arguments),
                     .instructions = {COPY(context, Instruction, instructions, COUNT_OF(instructions)),
                                      .count = COUNT_OF(instructions)},
                     .reduction = statement->kernel.reduction,
                     .value = 3,
                     .factor = NONE,
                     .target = 5};
    return launch_of(offload, &kernel, COPY(context, KernelArgument, arguments, COUNT_OF(arguments)), true);
}

static void choose_grid(Offload *offload, Task *task) {
    const Statement *statement = task->statement;
    long cells = statement->target.buffer->size;
    task->step = (CardStep){.action = CARD_KERNEL};
    task->launch = launch_of(offload, &statement->kernel, statement->arguments.items, false);
    long parts = grid_parts(&task->launch.grid);
    task->scratch = offload->scratch_cells;
    if (parts > 1)
        task->merge = merge_of(offload, statement, parts);
    offload->scratch_cells += round_up(statement->kernel.accumulates ? TALLY_WORDS * cells
                                       : parts > 1                   ? parts * cells
                                                                     : 0,
                                       WARP);
}

static void choose_methods(Offload *offload, double runs) {
    const Schedule *schedule = &offload->schedule;
    bool always = schedule->context->device == DEVICE_GPU_ALWAYS;
    double products = 0;
    for (long t = 0; t < offload->tasks.count; t++) {
        Task *task = &offload->tasks.items[t];
        const Statement *statement = task->statement;
        if (statement_is_call(statement))
            task->step = (CardStep){call_action(statement->node), .single = statement->target.buffer->single};
        else if ((always || statement->flops >= LARGE_PRODUCT) && offload_as_product(schedule, task))
            products += statement->flops * (task->steady ? 1 : runs);
    }
    for (long t = 0; t < offload->tasks.count; t++) {
        Task *task = &offload->tasks.items[t];
        if (task->step.action == CARD_KERNEL ||
            (task->step.action == CARD_PRODUCT && !always && products < LIBRARY_WORK))
            choose_grid(offload, task);
    }
}

Offload *offload_create(Graph *graph, Function function, const Axes *layouts, Precision precision,
                        double runs) {
    Context *context = graph->context;
    Offload *offload = NEW(context, Offload, 1);
    Schedule *schedule = &offload->schedule;
    *schedule = (Schedule){.graph = graph,
                           .context = context,
                           .function = expand_for_card(graph, function),
                           .layouts = layouts,
                           .card = true};
    if (precision != PRECISION_DOUBLE)
        choose_precision(schedule, precision);
    choose_statements(schedule);
    for (long i = 0; i < schedule->statements.count; i++)
        PUSH(context, offload->tasks, (Task){.statement = schedule->statements.items[i]});
    arrange_libraries(offload);
    qsort(offload->tasks.items, (size_t)offload->tasks.count, sizeof(Task), compare_tasks);
    schedule->statements.count = 0;
    for (long t = 0; t < offload->tasks.count; t++) {
        Statement *statement = offload->tasks.items[t].statement;
        statement->lane = NULL;
        if (!calls_library(statement))
            build_kernel(schedule, statement);
        PUSH(context, schedule->statements, statement);
    }
    place_arrays(offload);
    choose_methods(offload, runs);
    return offload;
}

static Grids grids_of(const Offload *offload) {
    Text text = {0};
    for (long i = 0; i < offload->grids.count; i++)
        text_append(offload->schedule.context, &text, "kernel %ld\n%s", i,
                    (const char *)offload->listings.entries.items[i].bytes);
    return (Grids){(int)offload->grids.count, offload->grids.items, text_string(&text)};
}

void offload_compile(Offload *offload) {
    if (!offload->code && offload->grids.count)
        offload->code = ptx_compile(offload->schedule.context, grids_of(offload));
}

const char *offload_emit(Offload *offload, Emit what) {
    Context *context = offload->schedule.context;
    if (what != EMIT_LOOPS)
        return ptx_print(context, grids_of(offload), what == EMIT_ASSEMBLY);
    Text text = {0};
    for (long t = 0; t < offload->tasks.count; t++) {
        const Task *task = &offload->tasks.items[t];
        CardAction action = task->step.action;
        const char *name = action == CARD_PRODUCT ? "cublas_product"
                           : action == CARD_KERNEL
                               ? context_format(context, "kernel %d on %ld threads", task->launch.code,
                                                task->launch.grid.threads)
                               : task->statement->node->routine->name;
        text_append(context, &text, "%s", action == CARD_HOST ? "cpu " : task->steady ? "once" : "gpu ");
        statement_print(context, &text, task->statement, name);
    }
    text_append(context, &text, "\n%s", grids_of(offload).listing);
    return text_string(&text);
}

const char *offload_describe(const Offload *offload) {
    static const char *const libraries[] = {[CARD_PRODUCT] = "cuBLAS",
                                            [CARD_FOURIER] = "cuFFT",
                                            [CARD_CHOLESKY] = "cuSOLVER",
                                            [CARD_SOLVE] = "cuBLAS"};
    Context *context = offload->schedule.context;
    Text card = {0}, host = {0};
    Table seen = {0};
    long kernels = 0;
    for (long t = 0; t < offload->tasks.count; t++) {
        const Task *task = &offload->tasks.items[t];
        CardAction action = task->step.action;
        kernels += action == CARD_KERNEL && !task->steady;
        const char *name = action == CARD_HOST ? task->statement->node->routine->name : libraries[action];
        long before = seen.entries.count;
        if (name && table_add(context, &seen, name, strlen(name)) == before)
            text_append(context, action == CARD_HOST ? &host : &card,
                        action == CARD_HOST && !host.count ? "%s" : ", %s", name);
    }
    return context_format(context, "on the GPU (%ld kernels%s)%s%s%s", kernels, text_string(&card),
                          host.count ? ", but for " : "", text_string(&host),
                          host.count ? " on the CPU" : "");
}
