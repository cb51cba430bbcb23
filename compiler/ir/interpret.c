/* The interpreter, which defines what each operation means. */
#include "compiler/ir/passes.h"
#include "compiler/ir/routine.h"
#include "compiler/ir/spread.h"

#include <math.h>
#include <string.h>

enum { MAX_STREAMS = MAX_AXES + 2 };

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
#pragma omp parallel for firstprivate(walk) num_threads(context->threads) if (axes_size(to) > 1000000)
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

static void run_map(const Node *node, double *const *in, double *out) {
    Walk walk = walk_over(node->axes);
    int last = node->count - 1, middle = MIN(1, last);
    for (int i = 0; i < node->count; i++)
        walk_add(&walk, node->operands[i]->axes, NO_AXES);
    double (*scalar)(double, double, double) = map_table[node->op].scalar;
    do
        for (long i = 0; i < walk.length; i++)
            *out++ = scalar(in[0][walk_at(&walk, 0, i)], in[middle][walk_at(&walk, middle, i)],
                            in[last][walk_at(&walk, last, i)]);
    while (walk_next(&walk));
}

static void run_reduction(const Node *node, const double *in, double *out) {
    long size = axes_size(node->axes);
    for (long i = 0; i < size; i++)
        out[i] = node->op == OP_SUM ? 0 : node->op == OP_PRODUCT ? 1 : -INFINITY;
    if (!axes_size(node->bound))
        return;
    Walk walk = walk_over(node->operands[0]->axes);
    walk_add(&walk, node->axes, NO_AXES);
    do
        for (long i = 0; i < walk.length; i++) {
            double *total = &out[walk_at(&walk, 0, i)], term = *in++;
            if (node->op == OP_SUM)
                *total += term;
            else if (node->op == OP_PRODUCT)
                *total *= term;
            else if (term > *total || isnan(term))
                *total = term;
        }
    while (walk_next(&walk));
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
    Walk walk = walk_over(axes_canonical(box));
    walk_add(&walk, gather ? node->axes : node->operands[0]->axes, NO_AXES);
    long stride[MAX_AXES];
    for (int k = 0; k < indexed.count; k++) {
        walk_add(&walk, node->operands[k + 1]->axes, NO_AXES);
        stride[k] = axes_stride(table, indexed.at[k]);
    }
    walk_add(&walk, table, indexed);
    do
        for (long i = 0; i < walk.length; i++) {
            long cell = walk_at(&walk, indexed.count + 1, i);
            bool inside = true;
            for (int k = 0; k < indexed.count; k++) {
                double index = in[k + 1][walk_at(&walk, k + 1, i)];
                long extent = indexed.at[k]->extent;
                inside &= index >= 0 && index < (double)extent;
                cell += stride[k] * (index >= (double)extent ? extent - 1 : index > 0 ? (long)index : 0);
            }
            if (gather)
                out[walk_at(&walk, 0, i)] = in[0][cell];
            else if (inside)
                out[cell] += in[0][walk_at(&walk, 0, i)];
        }
    while (walk_next(&walk));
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
    Frame frame = {
        .node = node, .batch_rank = batch.count, .operands = operands, .threads = context->threads};
    frame.result = view_of(out, node->axes, node->made, batch);
    for (int i = 0; i < batch.count; i++)
        frame.batch[i] = batch.at[i]->extent;
    if (node->routine->workspace)
        frame.workspace = node->routine->workspace(context, node, axes_size(batch));
    node->routine->run(&frame);
}

static double *computed(Graph *graph, const Node *node, double *const *in) {
    long size = axes_size(node->axes);
    double *out = NEW(graph->context, double, size);
    if (!size)
        return out;
    if (node->op == OP_CONST)
        *out = node->number;
    else if (node->op == OP_IOTA)
        for (long i = 0; i < size; i++)
            out[i] = (double)i;
    else if (op_is_map(node->op))
        run_map(node, in, out);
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
        const double *value = given ? given : computed(graph, node, in);
        *table_value(context, &values, &node->id, sizeof node->id) = (void *)value;
        for (int i = 0; i < function.output_count; i++)
            if (function.outputs[i] == node)
                memcpy(outputs[i], node->op == OP_ARRAY ? ir_array_canonical(graph, node)->payload : value,
                       (size_t)axes_size(node->axes) * sizeof *value);
        if (given)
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
