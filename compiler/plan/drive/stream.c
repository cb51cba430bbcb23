#include "compiler/plan/drive/stream.h"

#include "compiler/ir/convolution.h"
#include "compiler/lower/evaluate.h"
#include "compiler/lower/program.h"
#include "compiler/plan/drive/contrast.h"
#include "compiler/plan/drive/windows.h"

#include <math.h>
#include <string.h>

/* A stretch has about STRETCH_CELLS in its widest array. */
enum {
    STRETCH_CELLS = 1 << 19,
    SHORTEST_STRETCH = 32,
    FIRST_MEMORY = 256,
    MEMORY_GROWTH = 8,
    RECURRENT_WINDOWS = 8
};
static const double SEAM_TOLERANCE = 1e-4;

typedef struct {
    Graph *graph;
    Windows *whole;
    bool single;
    Table seen;
    Nodes from, to; /* the nodes to replace, and their heavy parts' reductions */
    Nodes parts;
} Streamer;

/* Whether a node can be stored whole: it has one long axis, and no pairs that are to be sampled. */
static bool is_part(Graph *graph, const Dim *dim, Node *node) {
    Axes own = long_axes(dim, node->axes), others = axes_minus(node->axes, own);
    for (int i = 0; i < others.count; i++)
        if (others.at[i]->sampled)
            return false;
    return own.count == 1 && !has_sample(graph, node);
}

static void find_parts(Streamer *streamer, Node *node) {
    Graph *graph = streamer->graph;
    const Dim *dim = streamer->whole->shape.dim;
    if (ir_noted(&streamer->seen, node) || windows_is_light(streamer->whole, node))
        return;
    *ir_note(graph, &streamer->seen, node) = node;
    Axes spanned = op_is_reduction(node->op) ? long_axes(dim, node->bound) : NO_AXES;
    Node *part = spanned.count
                     ? ir_reduce(graph, node->op, node->operands[0], axes_minus(node->bound, spanned))
                     : node;
    if (is_part(graph, dim, part)) {
        PUSH(graph->context, streamer->from, node);
        PUSH(graph->context, streamer->parts, part);
        return;
    }
    for (int i = 0; i < node->count; i++)
        find_parts(streamer, node->operands[i]);
}

/* The most cells for each position in any array but the terms of a sum. */
static long widest(const Streamer *streamer) {
    const Dim *dim = streamer->whole->shape.dim;
    Nodes order = ir_postorder(streamer->graph, (int)streamer->parts.count, streamer->parts.items);
    long width = 1;
    for (long n = 0; n < order.count; n++) {
        const Node *node = order.items[n];
        if (!op_is_map(node->op) && node->op != OP_GATHER && long_axes(dim, node->axes).count == 1)
            width = MAX(width, axes_size(node->axes) / dim->size);
    }
    return width;
}

static WindowShape choose_shape(const Streamer *streamer, long memory, Reach *reach) {
    WindowShape shape = streamer->whole->shape;
    shape.memory = memory;
    Windows *trial = windows_create(streamer->graph, shape);
    for (long i = 0; i < streamer->parts.count; i++)
        windows_restrict(trial, streamer->parts.items[i], reach);
    reach->back += reach->recurrent; /* one position is computed twice, to check the seam */
    long count = reach->recurrent ? RECURRENT_WINDOWS : 1, margin = reach->back + reach->ahead;
    long useful = MAX(STRETCH_CELLS / widest(streamer) / count, MAX(SHORTEST_STRETCH, 3 * margin));
    shape.length = MIN(useful + margin, shape.dim->size);
    shape.count = MIN(count, (shape.dim->size + useful - 1) / useful);
    shape.count = shape.length == shape.dim->size ? 1 : shape.count;
    return shape;
}

static Axes other_axes(const Streamer *streamer, const Node *part) {
    return axes_minus(part->axes, long_axes(streamer->whole->shape.dim, part->axes));
}

/* Copies a window's useful part into `whole`, [rows, size]. Returns whether the position before it agrees
 * with what the last window gave. */
static bool keep_window(const double *window, long row_step, long rows, long first, long count, long size,
                        double *whole, bool checked) {
    double miss = 0, scale = 0;
    for (long r = 0; r < rows; r++) {
        memcpy(whole + r * size + first, window + r * row_step, (size_t)count * sizeof *whole);
        if (!checked)
            continue;
        miss = fmax(miss, fabs(window[r * row_step - 1] - whole[r * size + first - 1]));
        for (long i = -1; i < MIN(count, SHORTEST_STRETCH); i++)
            scale = fmax(scale, fabs(window[r * row_step + i]));
    }
    return miss <= SEAM_TOLERANCE * scale;
}

static Workspace *compile(const Streamer *streamer, Windows *windows, Node **outputs, long runs) {
    Graph *graph = streamer->graph;
    int count = (int)streamer->parts.count;
    for (int i = 0; i < count; i++)
        outputs[i] = windows_restrict(windows, streamer->parts.items[i], &(Reach){0});
    ir_convolutions(graph, count, outputs);
    evaluate_hoist(graph, count, outputs);
    for (int i = 0; i < count; i++)
        outputs[i] =
            ir_broadcast(graph, outputs[i],
                         axes_union(graph, other_axes(streamer, streamer->parts.items[i]), windows->cells));
    Function function = {1, &windows->input, count, outputs};
    Program *program =
        streamer->single ? program_lower_single(graph, function) : program_lower(graph, function);
    program_expect_runs(program, (double)runs);
    return program_workspace(program, graph->context->threads);
}

/* Returns false as soon as a recurrence turns out to remember more than `memory` positions. */
static bool stream_parts(const Streamer *streamer, long memory, double *const *wholes) {
    Graph *graph = streamer->graph;
    Context *context = graph->context;
    Reach reach = {0};
    WindowShape shape = choose_shape(streamer, memory, &reach);
    Windows *windows = windows_create(graph, shape);
    long size = shape.dim->size, count = streamer->parts.count;
    long useful = shape.length == size ? size : shape.length - reach.back - reach.ahead;
    Node **outputs = NEW(context, Node *, count);
    Workspace *workspace = compile(streamer, windows, outputs, 1 + size / (useful * shape.count));
    double *starts = NEW(context, double, MAX(shape.count, LANES)), **values = NEW(context, double *, count);
    for (long i = 0; i < count; i++)
        values[i] = NEW(context, double, axes_size(outputs[i]->axes));
    bool sound = true;
    for (long first = 0; first < size && sound; first += useful * shape.count) {
        for (long w = 0; w < shape.count; w++)
            starts[w] = (double)windows_start(windows, reach, first + w * useful);
        program_run(workspace, (const double *[]){starts}, values);
        for (long i = 0; i < count; i++) {
            Axes others = other_axes(streamer, streamer->parts.items[i]);
            double *arranged =
                ir_arrange(context, values[i], outputs[i]->axes, axes_union(graph, others, windows->cells));
            for (long w = 0, at = first; w < shape.count && at < size; w++, at += useful)
                sound &= keep_window(arranged + w * shape.length + at - (long)starts[w],
                                     shape.count * shape.length, axes_size(others), at,
                                     MIN(useful, size - at), size, wholes[i], reach.recurrent && at);
            context_release(context, arranged);
        }
    }
    program_release(workspace);
    return sound;
}

void stream_nodes(Graph *graph, const Dim *dim, bool single, int count, Node **nodes) {
    Context *context = graph->context;
    Streamer streamer = {.graph = graph, .single = single};
    streamer.whole = windows_create(graph, (WindowShape){.dim = dim, .count = 1, .length = dim->size});
    for (int i = 0; i < count; i++)
        find_parts(&streamer, nodes[i]);
    if (!streamer.parts.count)
        return;
    double **wholes = NEW(context, double *, streamer.parts.count);
    for (long i = 0; i < streamer.parts.count; i++)
        wholes[i] = NEW(context, double, axes_size(streamer.parts.items[i]->axes));
    for (long memory = FIRST_MEMORY; !stream_parts(&streamer, memory, wholes);)
        memory *= MEMORY_GROWTH;
    for (long i = 0; i < streamer.parts.count; i++) {
        const Node *node = streamer.from.items[i], *part = streamer.parts.items[i];
        Axes own = long_axes(dim, part->axes);
        Node *array = ir_array(graph, axes_union(graph, other_axes(&streamer, part), own), wholes[i]);
        PUSH(context, streamer.to, part == node ? array : ir_reduce(graph, node->op, array, own));
    }
    for (int i = 0; i < count; i++)
        nodes[i] =
            ir_replace(graph, nodes[i], (int)streamer.from.count, streamer.from.items, streamer.to.items);
}
