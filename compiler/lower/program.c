#include "compiler/lower/program.h"

#include "compiler/ir/routine.h"
#include "compiler/jit/jit.h"
#include "compiler/lower/call.h"
#include "compiler/lower/run.h"
#include "runtime/support/memory.h"

#include <string.h>

enum { LANE_RUNS = 100000, FLOPS_TO_SEND_A_CELL = 20 };
static const double MOST_FLOPS = 1e16; /* about a day of a large node */

struct Program {
    Schedule schedule;
    double runs;
    Table listings; /* of the distinct kernels */
    LIST(const Kernel *) kernels;
    const KernelCode *code;
};

/* Without inputs there is one answer. Separate problems come in their thousands. */
static double guess_runs(const Schedule *schedule) {
    for (long i = 0; i < schedule->groups.count; i++)
        if (schedule->groups.items[i]->lane && schedule->groups.items[i]->lane->lanes)
            return LANE_RUNS;
    return schedule->function.input_count ? USUAL_RUNS : 1;
}

void program_expect_runs(Program *program, double runs) { program->runs = runs; }

static Program *lower(Graph *graph, Function function, Precision precision, const Axes *layouts) {
    Context *context = graph->context;
    Program *program = NEW(context, Program, 1);
    Schedule *schedule = &program->schedule;
    function.inputs = COPY(context, Node *, (const void *)function.inputs, function.input_count);
    function.outputs = COPY(context, Node *, (const void *)function.outputs, function.output_count);
    *schedule = (Schedule){.graph = graph, .context = context, .function = function, .layouts = layouts};
    if (precision != PRECISION_DOUBLE)
        choose_precision(schedule, precision);
    choose_statements(schedule);
    for (long i = 0; i < schedule->statements.count; i++) {
        context_poll(context);
        build_kernel(schedule, schedule->statements.items[i]);
    }
    form_groups(schedule);
    recompute_large_arrays(schedule);
    cut_tiles(schedule);
    lay_out_memory(schedule);
    program->runs = guess_runs(schedule);
    return program;
}

Program *program_lower_in(Graph *graph, Function function, Precision precision) {
    return lower(graph, function, precision, NULL);
}

Program *program_lower_arranged(Graph *graph, Function function, const Axes *layouts) {
    return lower(graph, function, PRECISION_DOUBLE, layouts);
}

Program *program_lower(Graph *graph, Function function) {
    return program_lower_in(graph, function, PRECISION_DOUBLE);
}

Program *program_lower_single(Graph *graph, Function function) {
    return program_lower_in(graph, function, PRECISION_MIXED);
}

ProgramCost program_cost(const Program *program) {
    return (ProgramCost){schedule_flops(&program->schedule), schedule_bytes(&program->schedule, 1)};
}

double program_routine_bytes(const Program *program, int threads) {
    const Schedule *schedule = &program->schedule;
    double bytes = 0;
    for (long i = 0; i < schedule->statements.count; i++) {
        const Statement *statement = schedule->statements.items[i];
        if (!statement_is_call(statement))
            continue;
        double left = memory_left();
        const Call *call = call_prepare(schedule, statement, threads, NULL);
        bytes += (left - memory_left() - call_spare_bytes(call)) *
                 (double)MAX(MIN(threads, statement->group->threads), 1);
    }
    return bytes + schedule_bytes(schedule, schedule_workers(schedule, threads)) -
           schedule_bytes(schedule, 1);
}

/* Builds the kernels for the memory as it is laid out, and numbers the distinct ones. */
static void finish_kernels(Program *program) {
    Schedule *schedule = &program->schedule;
    Context *context = schedule->context;
    Text text = {0};
    bool done = program->kernels.count > 0;
    for (long i = 0; i < schedule->statements.count && !done; i++) {
        Statement *statement = schedule->statements.items[i];
        if (statement_is_call(statement))
            continue;
        context_poll(context);
        build_kernel(schedule, statement);
        choose_jam(statement, program->runs, jit_target()->registers);
        text.count = 0;
        kernel_print(context, &text, &statement->kernel);
        statement->code = (int)table_add(context, &program->listings, text.items, (size_t)text.count);
        if (statement->code == program->kernels.count)
            PUSH(context, program->kernels, &statement->kernel);
    }
}

static const char *listing_of(const Program *program, long kernel) {
    return program->listings.entries.items[kernel].bytes;
}

/* Where the graph keeps the address of a kernel's code, which is NULL until some program has compiled it. */
static const KernelCode **shared_code(const Program *program, long kernel) {
    const char *listing = listing_of(program, kernel);
    return (const KernelCode **)table_value(program->schedule.context, &program->schedule.graph->code,
                                            listing, strlen(listing));
}

static Kernels list_kernels(Program *program, bool only_new) {
    Context *context = program->schedule.context;
    finish_kernels(program);
    const Kernel **kernels = NEW(context, const Kernel *, program->kernels.count);
    int count = 0;
    Text text = {0};
    for (long i = 0; i < program->kernels.count; i++)
        if (!only_new || !*shared_code(program, i)) {
            text_append(context, &text, "kernel %d\n%s", count, listing_of(program, i));
            kernels[count++] = program->kernels.items[i];
        }
    return (Kernels){count, kernels, text_string(&text)};
}

/* Programs of one graph have many kernels in common, as a pass over a sample has with one over all the rows.
 */
static const KernelCode *compile(Program *program) {
    Context *context = program->schedule.context;
    const KernelCode *fresh = jit_compile(context, list_kernels(program, true));
    KernelCode *code = NEW(context, KernelCode, program->kernels.count);
    for (long i = 0; i < program->kernels.count; i++) {
        const KernelCode **shared = shared_code(program, i);
        *shared = *shared ? *shared : fresh++;
        code[i] = **shared;
    }
    return code;
}

static void print_statement(Context *context, Text *text, const Statement *statement) {
    static const char *const homes[] = {"input", "output", "known", "whole", "tile"};
    const Place *target = &statement->target;
    text_append(context, text, "  %s%s b%d[", homes[target->buffer->home],
                target->buffer->single ? " float32" : "", target->buffer->slot);
    for (int i = 0; i < target->layout.count; i++)
        text_append(context, text, i ? ", %s" : "%s", target->layout.at[i]->name);
    if (statement_is_call(statement))
        text_append(context, text, "] = %s(", statement->node->routine->name);
    else
        text_append(context, text, "] = kernel %d(", statement->code);
    for (long i = 0; i < statement->reads.count; i++)
        text_append(context, text, i ? ", b%d" : "b%d", statement->reads.items[i].buffer->slot);
    text_append(context, text, "), %.3g flops\n", statement->flops);
}

static const char *print_schedule(const Schedule *schedule, const char *kernels) {
    Context *context = schedule->context;
    Text text = {0};
    for (long i = 0; i < schedule->groups.count; i++) {
        const Group *group = schedule->groups.items[i];
        text_append(context, &text, "group");
        if (group->lane)
            text_append(context, &text, " along %s of %ld", group->lane->name, group->lane->extent);
        if (group->tile)
            text_append(context, &text, ", tiles of %ld, %ld chunks", group->tile, group->chunks);
        if (group->halved)
            text_append(context, &text, " in halves of %s", group->halved->name);
        text_append(context, &text, "\n");
        for (int j = 0; j < group->count; j++)
            print_statement(context, &text, schedule->statements.items[group->first + j]);
    }
    text_append(context, &text, "\n%s", kernels);
    return text_string(&text);
}

const char *program_emit(Program *program, Emit what) {
    Kernels kernels = list_kernels(program, false);
    if (what == EMIT_LOOPS)
        return print_schedule(&program->schedule, kernels.listing);
    return jit_print(program->schedule.context, kernels, what == EMIT_ASSEMBLY);
}

static Workspace *workspace_for(Program *program, int threads, const Split *split) {
    const Schedule *schedule = &program->schedule;
    if (program_cost(program).flops > MOST_FLOPS)
        context_fail(schedule->context, STATUS_INPUT, NOWHERE,
                     "one pass over this model takes %.2g operations, and the limit is %g",
                     program_cost(program).flops, MOST_FLOPS);
    double limit = memory_limit() * (split ? ranks_count(schedule->context->ranks) : 1);
    while (threads > 1 && schedule_bytes(schedule, schedule_workers(schedule, threads)) > limit)
        threads /= 2;
    if (schedule_bytes(schedule, 1) > limit)
        context_fail(schedule->context, STATUS_INPUT, NOWHERE,
                     "this computation needs %.3g GB of working memory, and only %.3g GB can be used",
                     schedule_bytes(schedule, 1) / 1e9, limit / 1e9);
    if (!program->code)
        program->code = compile(program);
    return workspace_create(schedule, program->code, threads, split);
}

Workspace *program_workspace(Program *program, int threads) {
    const Schedule *schedule = &program->schedule;
    for (long i = 0; i < schedule->buffers.count; i++)
        spread_make_whole(schedule->graph, schedule->buffers.items[i]->known);
    return workspace_for(program, threads, NULL);
}

bool program_splits(const Program *program) {
    if (ranks_count(program->schedule.context->ranks) == 1)
        return false;
    Split split = split_schedule(&program->schedule, NULL);
    return 2 * split.flops > program_cost(program).flops &&
           split.flops > FLOPS_TO_SEND_A_CELL * split.exchanged;
}

Workspace *program_workspace_split(Program *program, int threads, Axis **spread_outputs) {
    const Schedule *schedule = &program->schedule;
    if (ranks_count(schedule->context->ranks) == 1)
        return program_workspace(program, threads);
    finish_kernels(program);
    Split split = split_schedule(schedule, spread_outputs);
    for (long i = 0; i < split.known.count; i++)
        spread_make_whole(schedule->graph, split.known.items[i]);
    return workspace_for(program, threads, COPY(schedule->context, Split, &split, 1));
}
