#include "compiler/lower/run.h"

#include "compiler/lower/call.h"
#include "runtime/ranks/pages.h"
#include "runtime/support/team.h"

#include <math.h>
#include <omp.h>
#include <stdatomic.h>
#include <string.h>

/* In flops. A shorter run is over before a stop could be missed. */
static const double LONG_RUN = 1e7;

/* All that a statement needs at each run, kept small. */
typedef struct {
    KernelCode code;
    const KernelArgument *arguments[2]; /* for each half */
    Call *call;
    const Statement *special; /* set if the target must be cleared first or mirrored after */
} Step;

typedef struct {
    double **slots;
    double *scratch;
    Step *steps;
    atomic_long *taken; /* how many chunks of its own stretch have been begun; on a cache line of its own */
} Worker;

struct Workspace {
    const Schedule *schedule;
    double *arena;
    int worker_count;
    Worker *workers;
    double **slots;     /* as the workers', but never pointed at partial results */
    const Split *split; /* or NULL */
    char *parts;        /* a group's running totals, and then the partial results of each own chunk */
    Deadline *deadline; /* NULL if runs are short */
};

int schedule_workers(const Schedule *schedule, int threads) {
    long chunks = 1;
    for (long i = 0; i < schedule->groups.count; i++)
        chunks = MAX(chunks, schedule->groups.items[i]->threads);
    return (int)MIN(chunks, MAX(threads, 1));
}

double schedule_bytes(const Schedule *schedule, int workers) {
    return ((double)schedule->arena_cells + (double)schedule->scratch_cells * workers) * sizeof(double);
}

double schedule_flops(const Schedule *schedule) {
    double flops = 0;
    for (long i = 0; i < schedule->statements.count; i++)
        flops += schedule->statements.items[i]->flops;
    return flops;
}

static Step step_for_kernel(Context *context, const Statement *statement, KernelCode code) {
    KernelArgument *second = statement->arguments.items, *first = second;
    if (statement->group->halved && statement->halved) {
        first = COPY(context, KernelArgument, second, statement->arguments.count);
        first->integer = 0;
    }
    return (Step){code, {first, second}, NULL, NULL};
}

static Worker prepare_worker(const Workspace *workspace, const KernelCode *code, int index, int threads) {
    const Schedule *schedule = workspace->schedule;
    Context *context = schedule->context;
    Worker worker = {COPY(context, double *, (void *)workspace->slots, schedule->buffers.count),
                     NEW(context, double, schedule->scratch_cells),
                     NEW(context, Step, schedule->statements.count), NEW(context, atomic_long, LANES)};
    for (long i = 0; i < schedule->statements.count; i++) {
        const Statement *statement = schedule->statements.items[i];
        const Buffer *target = statement->target.buffer;
        if (target->home == HOME_TILE)
            worker.slots[target->slot] = worker.scratch + target->offset;
        if (!statement_is_call(statement))
            worker.steps[i] = step_for_kernel(context, statement, code[statement->code]);
        else if (index == 0 || index < statement->group->threads)
            worker.steps[i].call = call_prepare(schedule, statement, threads, workspace->deadline);
        bool whole = !statement_is_tiled(statement) || target->home == HOME_TILE;
        if (whole && (statement_is_scatter(statement) || statement->mirror[0]))
            worker.steps[i].special = statement;
    }
    return worker;
}

static bool is_split(const Workspace *workspace, const Group *group) {
    return workspace->split && group->plate;
}

static Share own_chunks(const Workspace *workspace, const Group *group) {
    return is_split(workspace, group) ? ranks_share(workspace->schedule->context->ranks, group->chunks)
                                      : (Share){.end = group->chunks};
}

static long part_bytes(const Statement *statement) {
    const Buffer *buffer = statement->target.buffer;
    return statement_is_partial(statement) ? round_up(buffer->size * cell_size(buffer), VECTOR_BYTES) : 0;
}

static long chunk_bytes(const Schedule *schedule, const Group *group) {
    long bytes = 0;
    for (int i = group->first; i < group->first + group->count; i++)
        bytes += part_bytes(schedule->statements.items[i]);
    return bytes;
}

/* Where each chunk's partial results are kept until all are done, no thread waits its turn to add them. */
static bool keeps_parts(const Workspace *workspace, const Group *group) {
    enum { MOST_BYTES = 1 << 20 };
    return is_split(workspace, group) ||
           (MIN(workspace->worker_count, group->threads) > 1 &&
            group->chunks * chunk_bytes(workspace->schedule, group) <= MOST_BYTES);
}

static void prepare_parts(Workspace *workspace) {
    const Schedule *schedule = workspace->schedule;
    long bytes = 0;
    for (long g = 0; g < schedule->groups.count; g++) {
        const Group *group = schedule->groups.items[g];
        Share own = own_chunks(workspace, group);
        bytes =
            MAX(bytes,
                keeps_parts(workspace, group) ? (1 + own.end - own.first) * chunk_bytes(schedule, group) : 0);
    }
    workspace->parts = NEW(schedule->context, char, bytes);
}

Workspace *workspace_create(const Schedule *schedule, const KernelCode *code, int threads,
                            const Split *split) {
    Context *context = schedule->context;
    Workspace *workspace = NEW(context, Workspace, 1);
    int count = schedule_workers(schedule, threads);
    double *arena = (split ? pages_for_share : context_alloc)(context, schedule->arena_cells, sizeof *arena);
    *workspace = (Workspace){schedule,
                             arena,
                             count,
                             NEW(context, Worker, count),
                             NEW(context, double *, schedule->buffers.count),
                             .split = split};
    workspace->deadline = schedule_flops(schedule) >= LONG_RUN ? &context->deadline : NULL;
    prepare_parts(workspace);
    for (long i = 0; i < schedule->buffers.count; i++) {
        const Buffer *buffer = schedule->buffers.items[i];
        workspace->slots[i] =
            buffer->home == HOME_ARENA ? workspace->arena + buffer->offset : (double *)buffer->known;
    }
    for (int i = 0; i < count; i++)
        workspace->workers[i] = prepare_worker(workspace, code, i, MAX(threads, 1));
    return workspace;
}

void program_release(Workspace *workspace) {
    if (!workspace)
        return;
    Context *context = workspace->schedule->context;
    context_release(context, workspace->arena);
    context_release(context, workspace->parts);
    for (int i = 0; i < workspace->worker_count; i++) {
        const Worker *worker = &workspace->workers[i];
        context_release(context, worker->scratch);
        for (long j = 0; j < workspace->schedule->statements.count; j++)
            if (worker->steps[j].call)
                call_release(context, worker->steps[j].call);
    }
}

/* Clearing, merging and mirroring, for an array of either type. The axes that are mirrored are neighbours in
 * an array without padding, and its upper half is filled from the lower. */
#define DEFINE_UPKEEP(Cell)                                                                                  \
    static void clear_##Cell(const Statement *statement, Cell cells[]) {                                     \
        Cell identity = (Cell)reduction_identity(statement->kernel.reduction);                               \
        long size = statement->target.buffer->size;                                                          \
        _Pragma("omp simd") for (long i = 0; i < size; i++) cells[i] = identity;                             \
    }                                                                                                        \
    static void merge_##Cell(const Statement *statement, Cell total[], const Cell part[]) {                  \
        Op reduction = statement->kernel.reduction;                                                          \
        long size = statement->target.buffer->size;                                                          \
        if (reduction == OP_SUM) {                                                                           \
            _Pragma("omp simd") for (long i = 0; i < size; i++) total[i] += part[i];                         \
            return;                                                                                          \
        }                                                                                                    \
        for (long i = 0; i < size; i++)                                                                      \
            if (reduction == OP_PRODUCT)                                                                     \
                total[i] *= part[i];                                                                         \
            else if (part[i] > total[i] || isnan(part[i]))                                                   \
                total[i] = part[i];                                                                          \
    }                                                                                                        \
    static void mirror_##Cell(const Statement *statement, Cell cells[]) {                                    \
        long order = statement->mirror[0]->extent,                                                           \
             inner = place_stride(&statement->target, statement->mirror[1]);                                 \
        for (long at = 0; at < statement->target.buffer->size; at += order * order * inner)                  \
            for (long row = 0; row < order; row++)                                                           \
                for (long column = row + 1; column < order; column++)                                        \
                    for (long i = at; i < at + inner; i++)                                                   \
                        cells[(row * order + column) * inner + i] =                                          \
                            cells[(column * order + row) * inner + i];                                       \
    }

DEFINE_UPKEEP(double)
DEFINE_UPKEEP(float)

static void clear(const Statement *statement, void *cells) {
    statement->target.buffer->single ? clear_float(statement, cells) : clear_double(statement, cells);
}

static void merge(const Statement *statement, void *total, const void *part) {
    statement->target.buffer->single ? merge_float(statement, total, part)
                                     : merge_double(statement, total, part);
}

static void mirror(const Statement *statement, void *cells) {
    statement->target.buffer->single ? mirror_float(statement, cells) : mirror_double(statement, cells);
}

/* A step may take positions from the one before, so none follows one that was cut. */
static void run_steps(const Worker *worker, const Group *group, long half, long begin, long end) {
    double *const *slots = worker->slots;
    for (const Step *step = worker->steps + group->first, *last = step + group->count; step < last; step++) {
        const Statement *special = step->special;
        if (special && !special->mirror[0])
            clear(special, slots[special->target.buffer->slot]);
        if (!step->call)
            step->code(slots, step->arguments[half], begin, end);
        else if (!call_run(step->call, slots, begin, end))
            return;
        if (special && special->mirror[0])
            mirror(special, slots[special->target.buffer->slot]);
    }
}

static long halves_of(const Group *group) { return group->halved ? 2 : 1; }

/* Along the lane axis, of a chunk as it is counted within its half. */
static long chunk_start(const Group *group, long chunk) {
    if (group->plate)
        return plate_chunk_start(group->lane->extent, chunk);
    return MIN(group->tiles * chunk / (group->chunks / halves_of(group)) * group->tile, group->lane->extent);
}

static void run_chunk(const Workspace *workspace, const Worker *worker, const Group *group, long chunk) {
    Statement *const *statements = workspace->schedule->statements.items + group->first;
    for (int i = 0; i < group->count && chunk > 0; i++)
        if (statement_is_partial(statements[i])) {
            double *part = worker->scratch + statements[i]->partial;
            worker->slots[statements[i]->target.buffer->slot] = part;
            clear(statements[i], part);
        }
    long halves = halves_of(group), end = chunk_start(group, chunk / halves + 1);
    for (long at = chunk_start(group, chunk / halves); at < end && !deadline_cuts(workspace->deadline);
         at += group->tile)
        run_steps(worker, group, chunk % halves, at, MIN(at + group->tile, end));
}

/* The first chunk accumulates straight into the results, and the others are added in turn. */
static void merge_chunk(const Workspace *workspace, const Worker *worker, const Group *group, long chunk) {
    Statement *const *statements = workspace->schedule->statements.items + group->first;
    for (int i = 0; i < group->count && chunk > 0; i++)
        if (statement_is_partial(statements[i])) {
            int slot = statements[i]->target.buffer->slot;
            merge(statements[i], workspace->slots[slot], worker->slots[slot]);
            worker->slots[slot] = workspace->slots[slot];
        }
}

static int threads_for(const Workspace *workspace, const Group *group) {
    return team_size((int)MIN(workspace->worker_count, group->threads));
}

static void run_chunks(const Workspace *workspace, const Group *group) {
    int threads = threads_for(workspace, group);
    if (threads == 1) {
        for (long chunk = 0; chunk < group->chunks; chunk++) {
            run_chunk(workspace, workspace->workers, group, chunk);
            merge_chunk(workspace, workspace->workers, group, chunk);
        }
        return;
    }
#pragma omp parallel for ordered schedule(static, 1) num_threads(threads)
    for (long chunk = 0; chunk < group->chunks; chunk++) {
        const Worker *worker = &workspace->workers[omp_get_thread_num()];
        run_chunk(workspace, worker, group, chunk);
#pragma omp ordered
        merge_chunk(workspace, worker, group, chunk);
    }
}

typedef struct {
    const Workspace *workspace;
    const Group *group;
    Share own;
    long bytes; /* of one chunk's partial results */
} Relay;

/* Copies a group's partial results between where `slots` has them and one packed stretch. */
static void copy_parts(const Relay *relay, double **slots, char *packed, bool packing) {
    Statement *const *statements = relay->workspace->schedule->statements.items + relay->group->first;
    for (int i = 0; i < relay->group->count; packed += part_bytes(statements[i++])) {
        const Buffer *buffer = statements[i]->target.buffer;
        if (!statement_is_partial(statements[i]))
            continue;
        void *cells = slots[buffer->slot];
        memcpy(packing ? packed : cells, packing ? cells : packed,
               (size_t)(buffer->size * cell_size(buffer)));
        slots[buffer->slot] = relay->workspace->slots[buffer->slot];
    }
}

static void add_own_chunks(void *state) {
    const Relay *relay = state;
    Statement *const *statements = relay->workspace->schedule->statements.items + relay->group->first;
    for (long chunk = relay->own.first; chunk < relay->own.end; chunk++) {
        char *total = relay->workspace->parts, *part = total + (1 + chunk - relay->own.first) * relay->bytes;
        if (!chunk)
            memcpy(total, part, (size_t)relay->bytes);
        for (long i = 0, at = 0; chunk && i < relay->group->count; at += part_bytes(statements[i++]))
            if (statement_is_partial(statements[i]))
                merge(statements[i], total + at, part + at);
    }
}

/* A thread begins with the same stretch of every group, which its cache may hold, and then helps the others.
 */
static void take_chunks(const Relay *relay, int thread, int threads) {
    const Workspace *workspace = relay->workspace;
    const Worker *worker = &workspace->workers[thread];
    long count = relay->own.end - relay->own.first, halves = halves_of(relay->group), each = count / halves;
    for (int i = 0; i < threads; i++) {
        int owner = (thread + i) % threads;
        Share stretch = share_evenly(count, owner, threads);
        for (long next; (next = stretch.first + (*workspace->workers[owner].taken)++) < stretch.end;) {
            long chunk = next % each * halves + next / each;
            run_chunk(workspace, worker, relay->group, relay->own.first + chunk);
            copy_parts(relay, worker->slots, workspace->parts + (1 + chunk) * relay->bytes, true);
        }
    }
}

/* The totals pass from rank to rank, so that chunks are added in the same order as in one process. */
static void run_own_chunks(const Workspace *workspace, const Group *group) {
    Relay relay = {workspace, group, own_chunks(workspace, group), chunk_bytes(workspace->schedule, group)};
    int threads = threads_for(workspace, group);
    for (int i = 0; i < threads; i++)
        *workspace->workers[i].taken = 0;
#pragma omp parallel num_threads(threads)
    take_chunks(&relay, omp_get_thread_num(), threads);
    if (!relay.bytes)
        return;
    if (is_split(workspace, group))
        ranks_relay(workspace->schedule->context, workspace->parts, (size_t)relay.bytes, add_own_chunks,
                    &relay);
    else
        add_own_chunks(&relay);
    copy_parts(&relay, workspace->slots, workspace->parts, false);
}

static void gather_spread(const Workspace *workspace, long group) {
    Writers writers = workspace->split ? workspace->split->gathers[group] : (Writers){0};
    for (long i = 0; i < writers.count; i++)
        ranks_gather(
            workspace->schedule->context, EVERY_RANK,
            split_portions(writers.items[i], workspace->slots[writers.items[i]->target.buffer->slot]));
}

/* Most of the time of clearing a large array is the system's, in providing its pages. */
static void touch_pages(const Workspace *workspace, const Buffer *buffer) {
    enum { PAGE = 4096, MANY_BYTES = 1 << 23 };
    long bytes = buffer->size * cell_size(buffer);
    if (bytes < MANY_BYTES)
        return;
    char *cells = (char *)workspace->slots[buffer->slot];
#pragma omp parallel for num_threads(workspace->worker_count)
    for (long at = 0; at < bytes; at += PAGE)
        cells[at] = 0;
}

static void run_tiled(const Workspace *workspace, const Group *group) {
    Statement *const *statements = workspace->schedule->statements.items + group->first;
    for (int i = 0; i < group->count; i++)
        if (statements[i]->kernel.accumulates && statements[i]->target.buffer->home != HOME_TILE) {
            touch_pages(workspace, statements[i]->target.buffer);
            clear(statements[i], workspace->slots[statements[i]->target.buffer->slot]);
        }
    (keeps_parts(workspace, group) ? run_own_chunks : run_chunks)(workspace, group);
    for (int i = 0; i < group->count; i++)
        if (statements[i]->mirror[0])
            mirror(statements[i], workspace->slots[statements[i]->target.buffer->slot]);
}

static void bind_arguments(double **slots, Function function, const double *const *inputs,
                           double *const *outputs) {
    for (int i = 0; i < function.input_count; i++)
        slots[i] = (double *)inputs[i];
    for (int i = 0; i < function.output_count; i++)
        slots[function.input_count + i] = outputs[i];
}

static void spoil(const Schedule *schedule, double *const *outputs) {
    for (long i = 0; i < schedule->buffers.count; i++) {
        const Buffer *buffer = schedule->buffers.items[i];
        long output = buffer->slot - schedule->function.input_count;
        if (output >= 0 && output < schedule->function.output_count) /* all ones are a NaN of either width */
            memset(outputs[output], -1, (size_t)(buffer->size * cell_size(buffer)));
    }
}

/* Ranks that split a run make all of its exchanges, and agree on whether it was cut. */
static void conclude(const Workspace *workspace, double *const *outputs) {
    Context *context = workspace->schedule->context;
    bool cut = context->deadline.cut && (context->deadline.trying || !context->deadline.sheltered);
    context_poll(context);
    if (workspace->split && ranks_most(context, cut))
        cut = context->deadline.cut = true;
    if (cut)
        spoil(workspace->schedule, outputs);
}

void program_run(Workspace *workspace, const double *const *inputs, double *const *outputs) {
    const Schedule *schedule = workspace->schedule;
    bind_arguments(workspace->slots, schedule->function, inputs, outputs);
    for (int i = 0; i < workspace->worker_count; i++)
        bind_arguments(workspace->workers[i].slots, schedule->function, inputs, outputs);
    for (long i = 0; i < schedule->groups.count; i++) {
        const Group *group = schedule->groups.items[i];
        gather_spread(workspace, i);
        if (group->tile)
            run_tiled(workspace, group);
        else if (!deadline_cuts(workspace->deadline))
            run_steps(workspace->workers, group, 0, 0, 0);
        if (group->threads > 1 && workspace->worker_count > 1)
            team_review(workspace->worker_count);
    }
    gather_spread(workspace, schedule->groups.count);
    if (workspace->deadline)
        conclude(workspace, outputs);
}

/* A short run is not cut halfway, but it is skipped, as there may be one for each of many problems. */
void program_try(Workspace *workspace, const double *const *inputs, double *const *outputs) {
    Deadline *deadline = &workspace->schedule->context->deadline;
    bool tries = deadline->sheltered && (workspace->deadline || deadline_reason(deadline));
    if (tries)
        deadline->trying++;
    if (tries && !workspace->split && deadline_cuts(deadline))
        spoil(workspace->schedule, outputs);
    else
        program_run(workspace, inputs, outputs);
    if (tries)
        deadline->trying--;
}
