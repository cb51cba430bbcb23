/* Sparse operations as routines: the engines of runtime/linalg, fed from views with any strides.
 *
 * Whatever reads the factor also names the entries as an operand. The gradient goes straight to them, and
 * none passes through the factor. */
#include "compiler/ir/sparse.h"

#include "compiler/ir/routine.h"
#include "runtime/linalg/engine.h"
#include "runtime/linalg/probe.h"

#include <omp.h>
#include <string.h>

enum { CHUNK_SIDES = 64, CHUNK_QUERIES = 256 };
/* In flops: a run that is too short to share out, and a system that is large enough to be split itself. */
static const double SHORT_RUN = 2e5, LARGE_SYSTEM = 1e8;

/* One thread's memory. The buffers hold arrays whose strides are not the engine's. */
typedef struct {
    double *scratch, *in, *other_in, *out;
    const double *staged; /* the factor that `in` is a copy of */
    Prober *prober;
    Query *queries;
} Slot;

/* A batch is systems times sides: operand 0 varies from one system to the next, and not between sides. */
typedef struct {
    const Pattern *pattern;
    const Engine *engine;
    bool along_sides[MAX_AXES]; /* for each batch axis */
    long chunk;                 /* the sides in one task */
    double task_flops;
    int slot_count;
    Slot *slots;
    double buffer_bytes, scratch_bytes; /* of all the slots */
} Workspace;

/* The engine's width of systems, or fewer at the end of an axis, with a chunk of their sides. */
typedef struct {
    const Frame *frame;
    const Workspace *workspace;
    Slot *slot;
    Work work;
    long system, first_side;
    int lanes, sides;
} Task;

/* How many sides there are, or else how many systems. */
static long extent_of(const Frame *frame, bool sides) {
    const Workspace *workspace = frame->workspace;
    long extent = 1;
    for (int i = 0; i < frame->batch_rank; i++)
        if (workspace->along_sides[i] == sides)
            extent *= frame->batch[i];
    return extent;
}

/* The offset of a side, or else of a system; each are numbered row-major. */
static long offset_of(const Frame *frame, const View *view, bool sides, long cell) {
    const Workspace *workspace = frame->workspace;
    long offset = 0;
    for (int i = frame->batch_rank - 1; cell && i >= 0; i--)
        if (workspace->along_sides[i] == sides) {
            offset += cell % frame->batch[i] * view->batch[i];
            cell /= frame->batch[i];
        }
    return offset;
}

/* A task's part of a view: `count` cells along one core axis, for each lane. */
typedef struct {
    double *data;
    long count, step, lane_step;
} Strip;

static Strip strip_of(const Task *task, const View *view, int side, int core, long count) {
    const Frame *frame = task->frame;

    return (Strip){view->data + offset_of(frame, view, false, task->system) +
                       offset_of(frame, view, true, task->first_side + side),
                   count, view->core[core], frame->batch_rank ? view->batch[frame->batch_rank - 1] : 0};
}

static bool is_natural(const Task *task, Strip strip) {
    int width = task->workspace->engine->width;
    return (strip.step == width || strip.count == 1) && task->lanes == width &&
           (width == 1 || strip.lane_step == 1);
}

/* Copies between strips of `lanes` lanes each. Constant sizes let whole cells move as vectors. */
static void copy(Strip to, Strip from, int lanes) {
    bool packed = lanes == 1 || (to.lane_step == 1 && from.lane_step == 1);
    if (packed && to.step == lanes && from.step == lanes)
        memcpy(to.data, from.data, to.count * lanes * sizeof(double));
    else if (packed && lanes % 4 == 0)
        for (long i = 0; i < to.count; i++)
            for (int lane = 0; lane < lanes; lane += 4)
                memcpy(to.data + i * to.step + lane, from.data + i * from.step + lane, 4 * sizeof(double));
    else if (to.lane_step == 1 && from.lane_step == 0 && lanes % 4 == 0)
        for (long i = 0; i < to.count; i++)
            for (int lane = 0; lane < lanes; lane += 4) {
                double cell = from.data[i * from.step];
                memcpy(to.data + i * to.step + lane, (double[]){cell, cell, cell, cell}, 4 * sizeof(double));
            }
    else
        for (long i = 0; i < to.count; i++)
            for (int lane = 0; lane < lanes; lane++)
                to.data[i * to.step + lane * to.lane_step] = from.data[i * from.step + lane * from.lane_step];
}

/* Spare lanes repeat the first system. */
static double *load(const Task *task, Strip strip, double *buffer) {
    int width = task->workspace->engine->width;
    copy((Strip){buffer, strip.count, width, 1}, strip, task->lanes);
    strip.lane_step = 0;
    if (task->lanes < width)
        copy((Strip){buffer + task->lanes, strip.count, width, 1}, strip, width - task->lanes);
    return buffer;
}

static void store(const Task *task, Strip strip, double *values) {
    if (values != strip.data)
        copy(strip, (Strip){values, strip.count, task->workspace->engine->width, 1}, task->lanes);
}

static const double *readable(const Task *task, Strip strip, double *buffer) {
    return is_natural(task, strip) ? strip.data : load(task, strip, buffer);
}

static double *writable(const Task *task, Strip strip) {
    return is_natural(task, strip) ? strip.data : task->slot->out;
}

static const double *factor_of(const Task *task) {
    Strip strip = strip_of(task, &task->frame->operands[0], 0, 0, engine_factor_size(task->work.pattern));
    if (is_natural(task, strip))
        return strip.data;
    if (task->slot->staged != strip.data)
        load(task, strip, task->slot->in);
    task->slot->staged = strip.data;
    return task->slot->in;
}

/* The tasks of one run: rows of systems, cut into groups of lanes, each with its chunks of sides. */
typedef struct {
    const Frame *frame;
    void (*run)(const Task *task);
    long row, groups, chunks, sides;
    int threads; /* for each task */
} Share;

static void run_share(const Share *share, int thread, long begin, long end) {
    const Workspace *workspace = share->frame->workspace;
    Slot *slot = &workspace->slots[thread];
    Task task = {share->frame, workspace, slot,
                 .work = {workspace->pattern, slot->scratch, share->threads, share->frame->deadline}};
    slot->staged = NULL;
    for (long i = begin; i < end && !deadline_cuts(share->frame->deadline); i++) {
        long group = i / share->chunks, lane = group % share->groups * workspace->engine->width;
        task.system = group / share->groups * share->row + lane;
        task.lanes = (int)MIN(workspace->engine->width, share->row - lane);
        task.first_side = i % share->chunks * workspace->chunk;
        task.sides = (int)MIN(workspace->chunk, share->sides - task.first_side);
        share->run(&task);
    }
}

static void run_tasks(const Frame *frame, void (*run)(const Task *task)) {
    const Workspace *workspace = frame->workspace;
    int width = workspace->engine->width;
    long systems = extent_of(frame, false), sides = extent_of(frame, true);
    if (!systems || !sides)
        return;
    long row = width > 1 ? frame->batch[frame->batch_rank - 1] : 1, groups = (row + width - 1) / width;
    long chunks = (sides + workspace->chunk - 1) / workspace->chunk, count = systems / row * groups * chunks;
    int threads = (int)MIN(count, MIN(frame->threads, workspace->slot_count));
    if ((double)count * workspace->task_flops < SHORT_RUN)
        threads = 1;
    Share share = {frame, run, row, groups, chunks, sides, threads > 1 ? 1 : frame->threads};
    if (threads == 1)
        run_share(&share, 0, 0, count);
    else {
#pragma omp parallel num_threads(threads)
        {
            long thread = omp_get_thread_num(), team = omp_get_num_threads();
            run_share(&share, (int)thread, count * thread / team, count * (thread + 1) / team);
        }
    }
}

/* The most sides in a task, or 0 for a routine that can split one system among threads; then sizes in the
 * engine's cells. */
typedef struct {
    long chunk, scratch, in, other_in, out;
    bool scalar;
} Needs;

static Workspace *make_workspace(Context *context, const Node *node, long batch_size, Axes systems,
                                 Needs needs) {
    const Pattern *pattern = node->payload;
    Workspace *workspace = NEW(context, Workspace, 1);
    Axes batch = call_batch_axes(node);
    for (int i = 0; i < batch.count; i++)
        workspace->along_sides[i] = !axes_has(systems, batch.at[i]);
    const Axis *last = batch.count ? batch.at[batch.count - 1] : NULL;
    const Engine *wide = engine_for_lanes(pattern);
    bool lanes = wide && !needs.scalar && last && axes_has(systems, last) && 2 * last->extent > wide->width;
    workspace->pattern = pattern;
    workspace->engine = lanes ? wide : &scalar_engine;
    workspace->chunk = needs.chunk ? MIN(needs.chunk, MAX(1, axes_size(axes_minus(batch, systems)))) : 1;
    double flops = node->routine->flops(node);
    workspace->task_flops = flops * (double)workspace->chunk;

    long width = workspace->engine->width, tasks = MAX(1, batch_size / width);
    bool splits_itself = !needs.chunk && flops > LARGE_SYSTEM && tasks < 2L * context->threads;
    workspace->slot_count = splits_itself ? 1 : (int)MIN(context->threads, tasks);
    workspace->slots = NEW(context, Slot, workspace->slot_count);
    size_t cell = width * sizeof(double);
    double slots = (double)cell * workspace->slot_count;
    workspace->buffer_bytes = slots * (double)(needs.in + needs.other_in + needs.out * workspace->chunk);
    workspace->scratch_bytes = slots * (double)needs.scratch;
    for (int i = 0; i < workspace->slot_count; i++)
        workspace->slots[i] = (Slot){.scratch = context_alloc(context, needs.scratch, cell),
                                     .in = context_alloc(context, needs.in, cell),
                                     .other_in = context_alloc(context, needs.other_in, cell),
                                     .out = context_alloc(context, needs.out * workspace->chunk, cell)};
    return workspace;
}

/* For a routine from one axis to another. A buffer that is never touched takes no memory. */
static void *factor_workspace(Context *context, const Node *node, long batch_size) {
    Needs needs = {.scratch = engine_front_scratch(node->payload),
                   .in = node->bound.at[0]->extent,
                   .out = node->made.at[0]->extent};
    return make_workspace(context, node, batch_size, node->axes, needs);
}

static void factor_task(const Task *task) {
    const Frame *frame = task->frame;
    Strip entries = strip_of(task, &frame->operands[0], 0, 0, frame->node->bound.at[0]->extent);
    Strip result = strip_of(task, &frame->result, 0, 0, frame->node->made.at[0]->extent);
    double *factor = writable(task, result);
    task->workspace->engine->factorise(task->work, readable(task, entries, task->slot->in), factor);
    store(task, result, factor);
}

static void run_factor(const Frame *frame) { run_tasks(frame, factor_task); }
static double factor_flops(const Node *node) { return engine_front_flops(node->payload); }

/* Leaving the term out would give a wrong number without a word. */
static Node *no_second_derivative(Graph *graph, Node *node, int operand, Node *adjoint) {
    (void)operand, (void)adjoint;
    context_fail(graph->context, STATUS_BUG, node->location,
                 "a bug in Tacit: a sparse system has no second derivative with respect to its entries");
}

static const Routine factor_routine = {"sparse_factor", factor_workspace, run_factor, factor_flops, NULL};

SparseMatrix ir_sparse_matrix(Graph *graph, const Pattern *pattern, Node *entries, Axis *entry,
                              Axis *unknown) {
    Axis *storage = axis_new(graph, "storage", engine_factor_size(pattern), NULL);
    Node *factor = ir_call(graph, &factor_routine, pattern, 1, &entries, AXES(entry), AXES(storage));
    Axis *surveyed = axis_new(graph, "surveyed", MAX(1, probe_survey_size(pattern)), NULL);
    return (SparseMatrix){pattern, entries, entry, unknown, factor, storage, surveyed};
}

static void selected_task(const Task *task) {
    Strip result = strip_of(task, &task->frame->result, 0, 0, task->frame->node->made.at[0]->extent);
    double *gradient = writable(task, result);
    task->workspace->engine->logdet_gradient(task->work, factor_of(task), gradient);
    store(task, result, gradient);
}

static void run_selected(const Frame *frame) { run_tasks(frame, selected_task); }

static const Routine selected_routine = {"sparse_selected_inverse", factor_workspace, run_selected,
                                         factor_flops, no_second_derivative};

/* Operands: the factor and the entries. Bound: storage and entry. */
static void run_logdet(const Frame *frame) {
    for (long cell = 0, cells = frame_cells(frame); cell < cells; cell++)
        *frame_at(frame, &frame->result, cell) = *frame_at(frame, &frame->operands[0], cell);
}

static double logdet_flops(const Node *node) {
    (void)node;
    return 1;
}

static Node *logdet_adjoint(Graph *graph, Node *node, int operand, Node *adjoint) {
    if (operand == 0)
        return NULL;
    return ir_mul(graph, adjoint,
                  ir_call(graph, &selected_routine, node->payload, 1, node->operands, AXES(node->bound.at[0]),
                          AXES(node->bound.at[1])));
}

static const Routine logdet_routine = {"sparse_logdet", NULL, run_logdet, logdet_flops, logdet_adjoint};

Node *ir_sparse_logdet(Graph *graph, const SparseMatrix *matrix) {
    return ir_call(graph, &logdet_routine, matrix->pattern, 2, (Node *[]){matrix->factor, matrix->entries},
                   AXES(matrix->storage, matrix->entry), NO_AXES);
}

/* The gradient of a' M b, for operands a and b. Bound: unknown, then the axes of sides to sum over. */
static long outer_sides(const Node *node) {
    return axes_size(axes_minus(node->bound, AXES(node->bound.at[0])));
}

static void *outer_workspace(Context *context, const Node *node, long batch_size) {
    long vectors = MIN(outer_sides(node), CHUNK_SIDES) * node->bound.at[0]->extent;
    Needs needs = {1, engine_side_scratch(node->payload), vectors, vectors, .out = node->made.at[0]->extent};
    return make_workspace(context, node, batch_size, node->axes, needs);
}

static const double *outer_vectors(const Task *task, int operand, long first, long count, double *buffer) {
    const Axes *bound = &task->frame->node->bound;
    const View *view = &task->frame->operands[operand];
    for (long side = 0; side < count; side++) {
        Strip strip = strip_of(task, view, 0, 0, bound->at[0]->extent);
        long rest = first + side;
        for (int i = bound->count - 1; i > 0; rest /= bound->at[i--]->extent)
            strip.data += rest % bound->at[i]->extent * view->core[i];
        if (count == 1)
            return readable(task, strip, buffer);
        load(task, strip, buffer + side * strip.count * task->workspace->engine->width);
    }
    return buffer;
}

static void outer_task(const Task *task) {
    const Node *node = task->frame->node;
    const Engine *engine = task->workspace->engine;
    Strip result = strip_of(task, &task->frame->result, 0, 0, node->made.at[0]->extent);
    double *gradient = memset(writable(task, result), 0, result.count * engine->width * sizeof(double));
    for (long first = 0, sides = outer_sides(node); first < sides; first += CHUNK_SIDES) {
        long count = MIN(CHUNK_SIDES, sides - first);
        const double *a = outer_vectors(task, 0, first, count, task->slot->in), *b = a;
        if (node->operands[0] != node->operands[1])
            b = outer_vectors(task, 1, first, count, task->slot->other_in);
        engine->add_outer(task->work, count, a, b, gradient);
    }
    store(task, result, gradient);
}

static void run_outer(const Frame *frame) { run_tasks(frame, outer_task); }
static double outer_flops(const Node *node) {
    return engine_side_flops(node->payload) * (double)outer_sides(node);
}

static const Routine outer_routine = {"sparse_outer", outer_workspace, run_outer, outer_flops,
                                      no_second_derivative};

/* The adjoint of the entries is -a b' on the pattern. `node` has the entries as operand 1, and binds entry
 * and unknown last. Sides are summed here, since entries times sides can be a vast array. */
static Node *entries_adjoint(Graph *graph, const Node *node, Node *scale, Node *a, Node *b) {
    Axis *entry = node->bound.at[node->bound.count - 2], *unknown = node->bound.at[node->bound.count - 1];
    Axes sides = axes_minus(call_batch_axes(node), node->operands[1]->axes);
    if (axes_common(scale->axes, sides).count) {
        a = ir_mul(graph, scale, a);
        scale = ir_const(graph, 1);
    }
    Node *outer = ir_call(graph, &outer_routine, node->payload, 2, (Node *[]){a, b},
                          axes_union(graph, AXES(unknown), sides), AXES(entry));
    return ir_mul(graph, ir_neg(graph, scale), outer);
}

/* Operands: the factor, the entries and the right side. Bound: storage, entry and unknown. */
static void *solve_workspace(Context *context, const Node *node, long batch_size) {
    Needs needs = {CHUNK_SIDES, engine_side_scratch(node->payload), engine_factor_size(node->payload),
                   .out = node->made.at[0]->extent};
    return make_workspace(context, node, batch_size, node->operands[0]->axes, needs);
}

static void solve_task(const Task *task) {
    const Frame *frame = task->frame;
    long unknowns = frame->node->made.at[0]->extent, step = unknowns * task->workspace->engine->width;
    double *vectors = task->slot->out;
    if (task->sides == 1)
        vectors = writable(task, strip_of(task, &frame->result, 0, 0, unknowns));
    for (int side = 0; side < task->sides; side++)
        load(task, strip_of(task, &frame->operands[2], side, 2, unknowns), vectors + side * step);
    task->workspace->engine->solve(task->work, factor_of(task), task->sides, vectors);
    for (int side = 0; side < task->sides; side++)
        store(task, strip_of(task, &frame->result, side, 0, unknowns), vectors + side * step);
}

static void run_solve(const Frame *frame) { run_tasks(frame, solve_task); }
static double solve_flops(const Node *node) { return engine_side_flops(node->payload); }

static Node *solve_adjoint(Graph *graph, Node *node, int operand, Node *adjoint) {
    if (operand == 0)
        return NULL;
    Node *solved = ir_rebuild(graph, node, (Node *[]){node->operands[0], node->operands[1], adjoint});
    return operand == 2 ? solved : entries_adjoint(graph, node, ir_const(graph, 1), solved, node);
}

static const Routine solve_routine = {"sparse_solve", solve_workspace, run_solve, solve_flops, solve_adjoint};

Node *ir_sparse_solve(Graph *graph, const SparseMatrix *matrix, Node *right) {
    return ir_call(graph, &solve_routine, matrix->pattern, 3,
                   (Node *[]){matrix->factor, matrix->entries, right},
                   AXES(matrix->storage, matrix->entry, matrix->unknown), AXES(matrix->unknown));
}

/* Operands: the solution, the entries and the right side. Bound: entry and unknown. */
static void run_quadratic(const Frame *frame) {
    const View *solution = &frame->operands[0], *right = &frame->operands[2];
    int last = frame->batch_rank - 1;
    long unknowns = frame->node->bound.at[1]->extent, row = last < 0 ? 1 : frame->batch[last];
    bool across = last >= 0 && solution->batch[last] == 1 && right->batch[last] == 1;
    for (long cell = 0, cells = frame_cells(frame), lanes; cell < cells; cell += lanes) {
        const double *x = frame_at(frame, solution, cell), *r = frame_at(frame, right, cell);
        double sums[LANES] = {0}, *result = frame_at(frame, &frame->result, cell);
        lanes = across && cell % row + LANES <= row ? LANES : 1;
        for (long i = 0; i < unknowns; i++, x += solution->core[1], r += right->core[1])
            if (lanes == 1)
                sums[0] += x[0] * r[0];
            else
#pragma GCC unroll 8
                for (int lane = 0; lane < LANES; lane++)
                    sums[lane] += x[lane] * r[lane];
        for (int lane = 0; lane < lanes; lane++)
            result[lane ? lane * frame->result.batch[last] : 0] = sums[lane];
    }
}

static double quadratic_flops(const Node *node) { return 2 * (double)node->bound.at[1]->extent; }

static Node *quadratic_adjoint(Graph *graph, Node *node, int operand, Node *adjoint) {
    Node *solution = node->operands[0];
    if (operand == 0)
        return NULL;
    if (operand == 1)
        return entries_adjoint(graph, node, adjoint, solution, solution);
    return ir_mul(graph, ir_scale(graph, 2, adjoint), solution);
}

static const Routine quadratic_routine = {"sparse_quadratic", NULL, run_quadratic, quadratic_flops,
                                          quadratic_adjoint};

Node *ir_sparse_quadratic(Graph *graph, const SparseMatrix *matrix, Node *right) {
    Node *operands[] = {ir_sparse_solve(graph, matrix, right), matrix->entries, right};
    return ir_call(graph, &quadratic_routine, matrix->pattern, 3, operands,
                   AXES(matrix->entry, matrix->unknown), NO_AXES);
}

static void *workspace_with_probers(Context *context, const Node *node, long batch_size, Needs needs,
                                    long slots) {
    needs.in = engine_factor_size(node->payload);
    needs.scalar = true;
    Workspace *workspace = make_workspace(context, node, batch_size, node->operands[0]->axes, needs);
    for (Slot *slot = workspace->slots; slot < workspace->slots + workspace->slot_count; slot++) {
        slot->prober = probe_create(context, node->payload, slots);
        slot->queries = NEW(context, Query, workspace->chunk);
    }
    return workspace;
}

static void *survey_workspace(Context *context, const Node *node, long batch_size) {
    return workspace_with_probers(context, node, batch_size, (Needs){.chunk = 1}, 2);
}

static void survey_task(const Task *task) {
    Strip survey = strip_of(task, &task->frame->result, 0, 0, 0);
    probe_survey(task->slot->prober, (Surveyed){factor_of(task), survey.data, survey.step});
}

static void run_survey(const Frame *frame) { run_tasks(frame, survey_task); }

static const Routine survey_routine = {"sparse_survey", survey_workspace, run_survey, solve_flops, NULL};

/* Operands: the factor, the positions, the weights and the survey. Bound: storage, slot and surveyed. */
static void *probe_workspace(Context *context, const Node *node, long batch_size) {
    return workspace_with_probers(context, node, batch_size, (Needs){.chunk = CHUNK_QUERIES},
                                  node->bound.at[1]->extent);
}

static void probe_task(const Task *task) {
    const Frame *frame = task->frame;
    int last = frame->batch_rank - 1;
    while (last >= 0 && !task->workspace->along_sides[last])
        last--;
    /* Along the innermost axis of sides, a query is one step on from the one before. */
    long left = 0;
    for (int side = 0; side < task->sides; side++, left--) {
        if (left) {
            Query *query = &task->slot->queries[side];
            *query = query[-1];
            query->positions += frame->operands[1].batch[last];
            query->weights += frame->operands[2].batch[last];
            query->result += frame->result.batch[last];
            continue;
        }
        left = last < 0 ? 1 : frame->batch[last] - (task->first_side + side) % frame->batch[last];
        Strip positions = strip_of(task, &frame->operands[1], side, 1, 0);
        Strip weights = strip_of(task, &frame->operands[2], side, 1, 0);
        task->slot->queries[side] = (Query){positions.data, weights.data, positions.step, weights.step,
                                            strip_of(task, &frame->result, side, 0, 0).data};
    }
    Strip survey = strip_of(task, &frame->operands[3], 0, 2, 0);
    probe_run(task->slot->prober, (Surveyed){factor_of(task), survey.data, survey.step}, task->sides,
              task->slot->queries);
}

static void run_probe(const Frame *frame) { run_tasks(frame, probe_task); }
static double probe_call_flops(const Node *node) { return probe_flops(node->payload); }

static const Routine probe_routine = {"sparse_probe", probe_workspace, run_probe, probe_call_flops, NULL};

Node *ir_sparse_probe(Graph *graph, const SparseMatrix *matrix, Node *position, Node *weight, Axis *slot) {
    Node *survey = ir_const(graph, 0);
    if (probe_survey_size(matrix->pattern))
        survey = ir_call(graph, &survey_routine, matrix->pattern, 1, &matrix->factor, AXES(matrix->storage),
                         AXES(matrix->surveyed));
    return ir_call(graph, &probe_routine, matrix->pattern, 4,
                   (Node *[]){matrix->factor, position, weight, survey},
                   AXES(matrix->storage, slot, matrix->surveyed), NO_AXES);
}

/* The largest fronts are factorised where they lie, and only their inverses take scratch space. */
double sparse_spare_bytes(const Node *call, const void *workspace) {
    const Routine *routine = call->routine;
    const Workspace *own = workspace;
    if (routine == &factor_routine)
        return own->buffer_bytes + own->scratch_bytes;
    return routine == &selected_routine || routine == &outer_routine || routine == &solve_routine
               ? own->buffer_bytes
               : 0;
}
