#include "compiler/gpu/remote.h"

#include "compiler/ir/routine.h"
#include "compiler/lower/call.h"

#include <math.h>
#include <string.h>

enum { COPIED_BYTES = 1 << 17 /* by one thread at a time */ };

/* A known array's copy on the card. */
typedef struct {
    CardAddress address;
    long users;
} Resident;

/* Some of an input or output, for one thread to copy. */
typedef struct {
    int which;
    long first, count; /* in bytes */
    char *pinned;
} Piece;

typedef LIST(Piece) Pieces;
typedef LIST(CardStep) Steps;

/* The card's block is the inputs, the outputs, the arena and the scratch. The pinned one is the inputs, the
 * outputs, and whatever else the processor's routines read or write. */
struct Remote {
    const Offload *offload;
    Context *context;
    int threads;
    long *places; /* of each slot in the pinned block, in doubles; NONE if it is not there */
    long input_cells, output_cells, pinned_cells;
    CardAddress block, scratch, *addresses;
    double *pinned, **mirrors;
    LIST(Resident *) residents;
    Pieces inputs, outputs;
    CardTape *tape;
};

static long doubles_in(const Buffer *buffer) {
    return round_up(buffer->size * cell_size(buffer), VECTOR_BYTES) / (long)sizeof(double);
}

static void pin(Remote *remote, const Buffer *buffer) {
    if (remote->places[buffer->slot] != NONE || buffer->known)
        return;
    remote->places[buffer->slot] = remote->pinned_cells;
    remote->pinned_cells += doubles_in(buffer);
}

static void choose_pinned(Remote *remote) {
    const Offload *offload = remote->offload;
    const Schedule *schedule = &offload->schedule;
    Function function = schedule->function;
    remote->places = NEW(remote->context, long, schedule->buffers.count);
    for (long i = 0; i < schedule->buffers.count; i++)
        remote->places[i] = NONE;
    for (int i = 0; i < function.input_count + function.output_count; i++) {
        pin(remote, schedule->buffers.items[i]);
        remote->input_cells = i < function.input_count ? remote->pinned_cells : remote->input_cells;
    }
    remote->output_cells = remote->pinned_cells - remote->input_cells;
    for (long t = 0; t < offload->tasks.count; t++) {
        const Statement *statement = offload->tasks.items[t].statement;
        if (offload->tasks.items[t].step.action != CARD_HOST)
            continue;
        pin(remote, statement->target.buffer);
        for (long i = 0; i < statement->reads.count; i++)
            pin(remote, statement->reads.items[i].buffer);
    }
}

static Resident *resident_of(const Remote *remote, const Buffer *buffer) {
    uintptr_t key[] = {(uintptr_t)buffer->known, (uintptr_t)buffer->size};
    void **resident =
        table_value(remote->context, &remote->offload->schedule.graph->residents, key, sizeof key);
    if (!*resident)
        *resident = NEW(remote->context, Resident, 1);
    return *resident;
}

static CardAddress take_memory(const Remote *remote, double bytes, double needed, double spare) {
    CardAddress address = needed <= spare ? card_alloc((size_t)bytes) : 0;
    card_check(remote->context);
    if (address)
        return address;
    context_report(remote->context, SEVERITY_ERROR, NOWHERE,
                   "this computation needs %.3g GB of the GPU's memory, and the %s has %.3g GB free",
                   needed / 1e9, card_name(), spare / 1e9)
        ->fix = "use --device cpu, which works through large arrays a part at a time";
    context_abandon(remote->context, STATUS_INPUT);
}

static void allocate(Remote *remote) {
    const Schedule *schedule = &remote->offload->schedule;
    long shared = remote->input_cells + remote->output_cells;
    double own = (double)(shared + schedule->arena_cells + remote->offload->scratch_cells) * sizeof(double);
    double needed = own, spare = card_free_bytes();
    for (long i = 0; i < schedule->buffers.count; i++) {
        const Buffer *buffer = schedule->buffers.items[i];
        needed +=
            buffer->known && !resident_of(remote, buffer)->users ? (double)buffer->size * sizeof(double) : 0;
    }
    remote->block = take_memory(remote, own, needed, spare);
    remote->scratch = remote->block + (shared + schedule->arena_cells) * sizeof(double);
    remote->pinned = card_alloc_pinned((size_t)remote->pinned_cells * sizeof(double) + VECTOR_BYTES);
    if (!remote->pinned)
        context_fail(remote->context, STATUS_INPUT, NOWHERE,
                     "%.3g GB of memory cannot be set aside for copies to the GPU",
                     (double)remote->pinned_cells * sizeof(double) / 1e9);
    remote->addresses = NEW(remote->context, CardAddress, schedule->buffers.count);
    remote->mirrors = NEW(remote->context, double *, schedule->buffers.count);
    for (long i = 0; i < schedule->buffers.count; i++) {
        const Buffer *buffer = schedule->buffers.items[i];
        remote->mirrors[i] =
            remote->places[i] == NONE ? (double *)buffer->known : remote->pinned + remote->places[i];
        remote->addresses[i] =
            remote->block +
            sizeof(double) * (buffer->home == HOME_ARENA ? shared + buffer->offset : remote->places[i]);
        if (!buffer->known)
            continue;
        Resident *resident = resident_of(remote, buffer);
        if (!resident->users) {
            resident->address = take_memory(remote, (double)buffer->size * sizeof(double), needed, spare);
            card_upload(resident->address, buffer->known, (size_t)buffer->size * sizeof(double));
        }
        resident->users++;
        PUSH(remote->context, remote->residents, resident);
        remote->addresses[i] = resident->address;
    }
}

/* A tape in the making. For each slot, it knows the step after which the card has it, and the host. */
typedef struct {
    Remote *remote;
    Steps steps;
    long *on_card, *on_host;
} Recorder;

enum { ABSENT = -2 }; /* where NONE means from the start */

static void await(const Recorder *recorder, CardStep *step, long earlier) {
    for (long i = 0; i < step->after.count; i++)
        earlier = step->after.items[i] == earlier ? NONE : earlier;
    if (earlier >= 0)
        PUSH(recorder->remote->context, step->after, earlier);
}

static long append(Recorder *recorder, CardStep step) {
    if (recorder->remote->offload->serial) {
        step.after.count = 0;
        await(recorder, &step, recorder->steps.count - 1);
    }
    PUSH(recorder->remote->context, recorder->steps, step);
    return recorder->steps.count - 1;
}

static long append_after(Recorder *recorder, CardStep step, long earlier) {
    await(recorder, &step, earlier);
    return append(recorder, step);
}

static CardStep copy_step(CardAddress to, CardAddress from, long bytes) {
    return (CardStep){CARD_COPY, .copy = {to, from, (size_t)bytes}};
}

static CardStep launch_step(const Remote *remote, const Task *task, const Launch *launch, int phase) {
    const Kernel *kernel = &launch->grid.kernel;
    CardAddress scratch = remote->scratch + task->scratch * sizeof(double);
    long cells = task->statement->target.buffer->size,
         threads = phase == PHASE_FINISH ? cells : launch->grid.threads;
    int64_t *arguments = NEW(remote->context, int64_t, GRID_ARGUMENTS + kernel->argument_count),
            *own = arguments + GRID_ARGUMENTS;
    arguments[GRID_THREADS] = threads;
    arguments[GRID_WAYS] = launch->grid.ways;
    arguments[GRID_PITCH] = cells;
    arguments[GRID_TALLY] = (int64_t)scratch;
    arguments[GRID_HEADROOM] = ilogb((double)launch->grid.threads) + 1;
    arguments[GRID_PHASE] = phase;
    for (int i = 0; i < kernel->argument_count; i++)
        own[i] = launch->arguments[i].integer;
    for (long i = 0; i < kernel->instructions.count; i++) {
        const Instruction *instruction = &kernel->instructions.items[i];
        if (instruction->action != DO_BUFFER)
            continue;
        long slot = quantity_of(instruction->quantity, launch->arguments);
        bool parts = slot == NONE ||
                     (grid_parts(&launch->grid) > 1 && instruction == kernel_base(kernel, kernel->target));
        own[instruction->quantity.argument] = (int64_t)(parts ? scratch : remote->addresses[slot]);
    }
    return (CardStep){CARD_KERNEL, .kernel = {remote->offload->code[launch->code], threads, arguments}};
}

static CardStep library_step(const Remote *remote, const Task *task) {
    const Node *node = task->statement->node;
    CardStep step = task->step;
    CardAddress from = remote->addresses[task->operands[0].buffer->slot],
                to = remote->addresses[task->statement->target.buffer->slot];
    if (step.action == CARD_PRODUCT) {
        step.product.left.address += from;
        step.product.right.address += remote->addresses[task->operands[1].buffer->slot];
        step.product.result.address = to;
        return step;
    }
    long batch = axes_size(call_batch_axes(node));
    if (step.action == CARD_FOURIER)
        return (CardStep){step.action, .single = step.single,
                          .fourier = {from, to, node->made.at[0]->extent, batch, node->payload != NULL}};
    return (CardStep){step.action, .matrix = {from, to, node->made.at[1]->extent, batch}};
}

/* A task's steps, which go one after another. Returns how many. */
static int card_steps(const Remote *remote, const Task *task, CardStep steps[PHASE_COUNT]) {
    const Statement *statement = task->statement;
    int count = 0;
    if (task->step.action == CARD_KERNEL) {
        for (; count < (statement->kernel.accumulates ? PHASE_COUNT : 1); count++)
            steps[count] = launch_step(remote, task, &task->launch, count);
        if (grid_parts(&task->launch.grid) > 1)
            steps[count++] = launch_step(remote, task, &task->merge, 0);
        return count;
    }
    const Buffer *target = statement->target.buffer;
    if (task->step.action >= CARD_CHOLESKY) /* these work in place, on the last operand */
        steps[count++] = copy_step(remote->addresses[target->slot],
                                   remote->addresses[task->operands[statement->node->count - 1].buffer->slot],
                                   target->size * cell_size(target));
    steps[count++] = library_step(remote, task);
    return count;
}

static void record_on_card(Recorder *recorder, const Task *task) {
    const Statement *statement = task->statement;
    CardStep steps[PHASE_COUNT];
    int count = card_steps(recorder->remote, task, steps);
    for (long i = 0; i < statement->reads.count; i++)
        await(recorder, steps, recorder->on_card[statement->reads.items[i].buffer->slot]);
    long last = NONE;
    for (int i = 0; i < count; i++)
        last = append_after(recorder, steps[i], last);
    recorder->on_card[statement->target.buffer->slot] = last;
}

typedef struct {
    Call *call;
    double *const *slots;
} Visit;

static void run_visit(void *argument) {
    const Visit *visit = argument;
    call_run(visit->call, visit->slots, 0, 0);
}

static long transfer(Recorder *recorder, const Buffer *buffer, bool to_card, long earlier) {
    CardAddress card = recorder->remote->addresses[buffer->slot],
                host = (uintptr_t)recorder->remote->mirrors[buffer->slot];
    return append_after(
        recorder, copy_step(to_card ? card : host, to_card ? host : card, buffer->size * cell_size(buffer)),
        earlier);
}

static void record_on_host(Recorder *recorder, const Statement *statement) {
    const Remote *remote = recorder->remote;
    Visit visit = {call_prepare(&remote->offload->schedule, statement, remote->threads), remote->mirrors};
    CardStep step = {CARD_HOST, .host = {run_visit, COPY(remote->context, Visit, &visit, 1)}};
    for (long i = 0; i < statement->reads.count; i++) {
        const Buffer *buffer = statement->reads.items[i].buffer;
        if (buffer->writer && recorder->on_host[buffer->slot] == ABSENT)
            recorder->on_host[buffer->slot] =
                transfer(recorder, buffer, false, recorder->on_card[buffer->slot]);
        await(recorder, &step, recorder->on_host[buffer->slot]);
    }
    int slot = statement->target.buffer->slot;
    recorder->on_host[slot] = append(recorder, step);
    recorder->on_card[slot] = transfer(recorder, statement->target.buffer, true, recorder->on_host[slot]);
}

/* Every step leads to the last one, which brings the outputs back. */
static void record(Remote *remote, bool steady) {
    const Offload *offload = remote->offload;
    long slots = offload->schedule.buffers.count, inputs = remote->input_cells * (long)sizeof(double),
         upload = NONE;
    Recorder recorder = {remote, .on_card = NEW(remote->context, long, slots),
                         .on_host = NEW(remote->context, long, slots)};
    if (!steady && inputs)
        upload = append(&recorder, copy_step(remote->block, (uintptr_t)remote->pinned, inputs));
    for (long i = 0; i < slots; i++) {
        recorder.on_card[i] = offload->schedule.buffers.items[i]->home == HOME_INPUT ? upload : NONE;
        recorder.on_host[i] = ABSENT;
    }
    for (long t = 0; t < offload->tasks.count; t++) {
        const Task *task = &offload->tasks.items[t];
        if (task->steady == steady)
            task->step.action == CARD_HOST ? record_on_host(&recorder, task->statement)
                                           : record_on_card(&recorder, task);
    }
    bool *awaited = NEW(remote->context, bool, recorder.steps.count);
    CardStep last = copy_step((uintptr_t)remote->pinned + inputs, remote->block + inputs,
                              (steady ? 1 : remote->output_cells) * (long)sizeof(double));
    for (long i = recorder.steps.count - 1; i >= 0; i--) {
        for (long j = 0; j < recorder.steps.items[i].after.count; j++)
            awaited[recorder.steps.items[i].after.items[j]] = true;
        await(&recorder, &last, awaited[i] ? NONE : i);
    }
    append(&recorder, last);
    card_erase(remote->tape);
    remote->tape = card_record(recorder.steps.items, recorder.steps.count);
}

static Pieces cut_pieces(const Remote *remote, int first, int count) {
    Pieces pieces = {0};
    for (int i = 0; i < count; i++) {
        const Buffer *buffer = remote->offload->schedule.buffers.items[first + i];
        for (long at = 0, bytes = buffer->size * cell_size(buffer); at < bytes; at += COPIED_BYTES)
            PUSH(remote->context, pieces,
                 (Piece){i, at, MIN(COPIED_BYTES, bytes - at), (char *)remote->mirrors[buffer->slot] + at});
    }
    return pieces;
}

void remote_release(Remote *remote) {
    card_erase(remote->tape);
    card_free(remote->block);
    card_free_pinned(remote->pinned);
    for (long i = 0; i < remote->residents.count; i++)
        if (--remote->residents.items[i]->users == 0)
            card_free(remote->residents.items[i]->address);
    *remote = (Remote){0};
}

static void release(void *remote) { remote_release(remote); }

Remote *remote_create(Offload *offload, int threads) {
    Context *context = offload->schedule.context;
    Function function = offload->schedule.function;
    card_open(context);
    Remote *remote = COPY(context, Remote, (&(Remote){offload, context, .threads = MAX(threads, 1)}), 1);
    context_defer(context, release, remote);
    choose_pinned(remote);
    allocate(remote);
    offload_compile(offload);
    record(remote, true);
    card_play(remote->tape);
    record(remote, false);
    card_check(context);
    remote->inputs = cut_pieces(remote, 0, function.input_count);
    remote->outputs = cut_pieces(remote, function.input_count, function.output_count);
    return remote;
}

static int copying_threads(const Remote *remote, long cells) {
    return cells * sizeof(double) > 2L * COPIED_BYTES ? remote->threads : 1;
}

void remote_run(const Remote *remote, const double *const *inputs, double *const *outputs) {
#pragma omp parallel for schedule(dynamic) num_threads(copying_threads(remote, remote->input_cells))
    for (long i = 0; i < remote->inputs.count; i++) {
        Piece piece = remote->inputs.items[i];
        memcpy(piece.pinned, (const char *)inputs[piece.which] + piece.first, (size_t)piece.count);
    }
    if (!card_play(remote->tape)) /* all ones are NaN in either precision */
        memset(remote->pinned + remote->input_cells, ~0, (size_t)remote->output_cells * sizeof(double));
#pragma omp parallel for schedule(dynamic) num_threads(copying_threads(remote, remote->output_cells))
    for (long i = 0; i < remote->outputs.count; i++) {
        Piece piece = remote->outputs.items[i];
        memcpy((char *)outputs[piece.which] + piece.first, piece.pinned, (size_t)piece.count);
    }
}
