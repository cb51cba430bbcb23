/* The interpreter, which defines what each operation means. */
#include "compiler/ir/passes.h"
#include "compiler/ir/routine.h"
#include "compiler/ir/spread.h"

#include <math.h>
#include <string.h>

enum { MAX_STREAMS = MAX_AXES + 2, WORTH_THREADS = 1 << 17, PIECE = 1 << 13 };

/* Steps several arrays through a box of axes, one run along its last axis at a time. */
typedef struct {
    Axes box;
    int count;
    long length; /* of a run */
    long position[MAX_AXES];
    long stride[MAX_STREAMS][MAX_AXES];
    long offset[MAX_STREAMS], step[MAX_STREAMS];
} Walk;

static Walk walk_over(Axes box) {
    return (Walk){.box = box, .length = box.count ? box.at[box.count - 1]->extent : 1};
}

/* Adds an array that is row-major over `layout`, and stays put along `still`. */
static void walk_add(Walk *walk, Axes layout, Axes still) {
    int stream = walk->count++;
    for (int i = 0; i < walk->box.count; i++)
        walk->step[stream] = walk->stride[stream][i] =
            axes_has(still, walk->box.at[i]) ? 0 : axes_stride(layout, walk->box.at[i]);
}

static bool walk_next(Walk *walk) {
    for (int i = walk->box.count - 2; i >= 0; i--) {
        bool wraps = ++walk->position[i] == walk->box.at[i]->extent;
        for (int stream = 0; stream < walk->count; stream++)
            walk->offset[stream] += walk->stride[stream][i] * (wraps ? 1 - walk->position[i] : 1);
        if (!wraps)
            return true;
        walk->position[i] = 0;
    }
    return false;
}

static long walk_at(const Walk *walk, int stream, long along) {
    return walk->offset[stream] + along * walk->step[stream];
}

void ir_arrange_part(Context *context, const double *values, Axes from, Axes to, long begin, long end,
                     double *result) {
    enum { BLOCK = 256 }; /* of the longest axis, so that neither array is swept with a long stride */
    Walk walk = walk_over(axes_canonical(to));
    walk_add(&walk, from, NO_AXES);
    walk_add(&walk, to, NO_AXES);
#pragma omp parallel for firstprivate(walk) num_threads(context->threads) if (axes_size(to) >= WORTH_THREADS)
    for (long first = begin; first < end; first += BLOCK) {
        do
            for (long i = first; i < MIN(first + BLOCK, end); i++)
                result[walk_at(&walk, 1, i)] = values[walk_at(&walk, 0, i)];
        while (walk_next(&walk));
    }
}

double *ir_arrange(Context *context, const double *values, Axes from, Axes to) {
    double *result = NEW(context, double, axes_size(to));
    if (axes_size(to))
        ir_arrange_part(context, values, from, to, 0, walk_over(axes_canonical(to)).length, result);
    return result;
}

static void walk_seek(Walk *walk, long run) {
    for (int i = walk->box.count - 2; i >= 0; run /= walk->box.at[i--]->extent) {
        walk->position[i] = run % walk->box.at[i]->extent;
        for (int stream = 0; stream < walk->count; stream++)
            walk->offset[stream] += walk->stride[stream][i] * walk->position[i];
    }
}

/* One operation on its way through its box, whose first stream is the result's, or a scatter's terms. */
typedef struct Job {
    void (*run)(const struct Job *job, long begin, long end); /* on part of the walk's current run */
    const Node *node;
    double *const *in, *out;
    Walk walk;
    Axes indexed;
    long stride[MAX_AXES]; /* of the table, along `indexed` */
} Job;

static void run_cells(Job job, long begin, long end) {
    long length = job.walk.length;
    walk_seek(&job.walk, begin / length);
    for (long first = begin - begin % length; first < end; first += length, walk_next(&job.walk))
        job.run(&job, MAX(begin - first, 0), MIN(end - first, length));
}

/* For operations in which no two cells of the box write to one place. */
static void run_shared(const Context *context, const Job *job) {
    long size = axes_size(job->walk.box);
    if (size < WORTH_THREADS || context->threads == 1) {
        run_cells(*job, 0, size);
        return;
    }
#pragma omp parallel for num_threads(context->threads)
    for (long first = 0; first < size; first += PIECE)
        run_cells(*job, first, MIN(first + PIECE, size));
}

static void map_cells(const Job *job, long begin, long end) {
    const double *in[3];
    long steps[3];
    for (int i = 0; i < 3; i++) {
        int operand = MIN(i, job->node->count - 1);
        in[i] = job->in[operand] + walk_at(&job->walk, operand + 1, begin);
        steps[i] = job->walk.step[operand + 1];
    }
    map_table[job->node->op].strided(end - begin, in, steps, job->out + walk_at(&job->walk, 0, begin));
}

static void run_map(const Context *context, const Node *node, double *const *in, double *out) {
    Job job = {map_cells, node, in, out, .walk = walk_over(node->axes)};
    walk_add(&job.walk, node->axes, NO_AXES);
    for (int i = 0; i < node->count; i++)
        walk_add(&job.walk, node->operands[i]->axes, NO_AXES);
    run_shared(context, &job);
}

static double reduced(Op op, double total, double term) {
    if (op == OP_MAXIMUM)
        return term > total || isnan(term) ? term : total;
    return op == OP_SUM ? total + term : total * term;
}

static void run_reduction(const Node *node, const double *in, double *out) {
    Op op = node->op;
    long size = axes_size(node->axes);
    for (long i = 0; i < size; i++)
        out[i] = op == OP_SUM ? 0 : op == OP_PRODUCT ? 1 : -INFINITY;
    if (!axes_size(node->bound))
        return;
    Walk walk = walk_over(node->operands[0]->axes);
    walk_add(&walk, node->axes, NO_AXES);
    long step = walk.step[0], length = walk.length;
    do {
        double *totals = out + walk.offset[0], total = *totals;
        for (long i = 0; i < length && step; i++)
            totals[i * step] = reduced(op, totals[i * step], in[i]);
        for (long i = 0; i < length && !step; i++)
            *totals = total = reduced(op, total, in[i]);
        in += length;
    } while (walk_next(&walk));
}

/* The table's cells are worked out a block at a time, so that reads far apart can be under way together. */
static void index_cells(const Job *job, long begin, long end) {
    enum { BLOCK = 256 };
    const Walk *walk = &job->walk;
    int table = job->indexed.count + 1;
    for (long first = begin; first < end; first += BLOCK) {
        long count = MIN(BLOCK, end - first), cells[BLOCK];
        bool outside[BLOCK] = {0};
        for (long i = 0; i < count; i++)
            cells[i] = walk_at(walk, table, first + i);
        for (int k = 0; k < job->indexed.count; k++) {
            const double *indices = job->in[k + 1] + walk_at(walk, k + 1, first);
            long extent = job->indexed.at[k]->extent, step = walk->step[k + 1], stride = job->stride[k];
            for (long i = 0; i < count; i++) {
                double index = indices[i * step];
                outside[i] |= !(index >= 0 && index < (double)extent);
                cells[i] += stride * (index >= (double)extent ? extent - 1 : index > 0 ? (long)index : 0);
            }
        }
        long at = walk_at(walk, 0, first), step = walk->step[0];
        const double *in = job->in[0];
        for (long i = 0; i < count && job->node->op == OP_GATHER; i++)
            job->out[at + i * step] = in[cells[i]];
        for (long i = 0; i < count && job->node->op == OP_SCATTER; i++)
            if (!outside[i])
                job->out[cells[i]] += in[at + i * step];
    }
}

/* A gather reads from, and a scatter adds to, a table at positions that the indices give along `indexed`. */
static void run_indexed(Graph *graph, const Node *node, double *const *in, double *out) {
    bool gather = node->op == OP_GATHER;
    Axes indexed = gather ? node->bound : node->made, table = gather ? node->operands[0]->axes : node->axes;
    if (gather && node->operands[0]->op == OP_ARRAY)
        table = node->operands[0]->made;
    Axes box = gather ? node->axes : axes_union(graph, axes_minus(node->axes, node->made), node->bound);
    if (!axes_size(box))
        return;
    Job job = {index_cells, node, in, out, walk_over(axes_canonical(box)), .indexed = indexed};
    walk_add(&job.walk, gather ? node->axes : node->operands[0]->axes, NO_AXES);
    for (int k = 0; k < indexed.count; k++) {
        walk_add(&job.walk, node->operands[k + 1]->axes, NO_AXES);
        job.stride[k] = axes_stride(table, indexed.at[k]);
    }
    walk_add(&job.walk, table, indexed);
    if (gather)
        run_shared(graph->context, &job);
    else
        run_cells(job, 0, axes_size(box));
}

static View view_of(double *data, Axes layout, Axes core, Axes batch) {
    View view = {.data = data};
    for (int i = 0; i < core.count; i++)
        view.core[i] = axes_stride(layout, core.at[i]);
    for (int i = 0; i < batch.count; i++)
        view.batch[i] = axes_stride(layout, batch.at[i]);
    return view;
}

static void run_call(Context *context, const Node *node, double *const *in, double *out) {
    Axes batch = call_batch_axes(node);
    View *operands = NEW(context, View, node->count);
    for (int i = 0; i < node->count; i++)
        operands[i] = view_of(in[i], node->operands[i]->axes, node->bound, batch);
    Frame frame = {.node = node,
                   .batch_rank = batch.count,
                   .operands = operands,
                   .threads = context->threads,
                   .deadline = &context->deadline};
    frame.result = view_of(out, node->axes, node->made, batch);
    for (int i = 0; i < batch.count; i++)
        frame.batch[i] = batch.at[i]->extent;
    if (node->routine->workspace)
        frame.workspace = node->routine->workspace(context, node, axes_size(batch));
    node->routine->run(&frame);
}

/* The output that a node can be computed straight into, as it sets every cell and no input can be in the way;
 * or NULL. */
static double *own_output(Function function, double *const *outputs, const Node *node) {
    bool direct = !function.input_count && (op_is_map(node->op) || node->op == OP_GATHER);
    for (int i = 0; i < function.output_count && direct; i++)
        if (function.outputs[i] == node)
            return outputs[i];
    return NULL;
}

static double *computed(Graph *graph, const Node *node, double *const *in, double *out) {
    long size = axes_size(node->axes);
    out = out ? out : NEW(graph->context, double, size);
    if (!size)
        return out;
    if (node->op == OP_CONST)
        *out = node->number;
    else if (node->op == OP_IOTA)
        for (long i = 0; i < size; i++)
            out[i] = (double)i;
    else if (op_is_map(node->op))
        run_map(graph->context, node, in, out);
    else if (op_is_reduction(node->op))
        run_reduction(node, in[0], out);
    else if (node->op == OP_GATHER || node->op == OP_SCATTER)
        run_indexed(graph, node, in, out);
    else if (node->op == OP_CALL)
        run_call(graph->context, node, in, out);
    else
        INVARIANT(graph->context, node->op != OP_VARIABLE && node->op != OP_INPUT);
    return out;
}

void ir_interpret(Graph *graph, Function function, const double *const *inputs, double *const *outputs) {
    Context *context = graph->context;
    Nodes order = ir_postorder(graph, function.output_count, function.outputs);
    Table values = {0}, last_user = {0};
    for (long n = 0; n < order.count; n++)
        for (int i = 0; i < order.items[n]->count; i++)
            *ir_note(graph, &last_user, order.items[n]->operands[i]) = order.items[n];

    for (long n = 0; n < order.count; n++) {
        Node *node = order.items[n];
        double **in = NEW(context, double *, node->count);
        for (int i = 0; i < node->count; i++) {
            in[i] = *table_value(context, &values, &node->operands[i]->id, sizeof node->id);
            if (node->operands[i]->op == OP_ARRAY &&
                (node->op != OP_GATHER || i)) /* a gather reads it as it lies */
                in[i] = (double *)ir_array_canonical(graph, node->operands[i])->payload;
        }
        const double *given = node->op == OP_ARRAY ? node->payload : NULL;
        spread_make_whole(graph, given);
        for (int i = 0; i < function.input_count; i++)
            given = function.inputs[i] == node ? inputs[i] : given;
        double *output = own_output(function, outputs, node);
        const double *value = given ? given : computed(graph, node, in, output);
        context_poll(context);
        *table_value(context, &values, &node->id, sizeof node->id) = (void *)value;
        for (int i = 0; i < function.output_count; i++)
            if (function.outputs[i] == node && outputs[i] != output)
                memcpy(outputs[i], node->op == OP_ARRAY ? ir_array_canonical(graph, node)->payload : value,
                       (size_t)axes_size(node->axes) * sizeof *value);
        if (given || output)
            *ir_note(graph, &last_user, node) = node;
        else if (!ir_noted(&last_user, node))
            context_release(context, value);
        for (int i = 0; i < node->count; i++)
            if (ir_noted(&last_user, node->operands[i]) == node) {
                context_release(context, in[i]);
                *ir_note(graph, &last_user, node->operands[i]) = node->operands[i];
            }
    }
}
