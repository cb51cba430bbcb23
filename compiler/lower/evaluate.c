#include "compiler/lower/evaluate.h"

#include "compiler/ir/routine.h"
#include "compiler/ir/spread.h"
#include "compiler/lower/program.h"
#include "runtime/ranks/pages.h"

#include <string.h>

/* In cells that the interpreter could have computed meanwhile. */
static const double COMPILER_START = 3e6, COMPILING_A_NODE = 8e4;
/* Data that a hoisted value may outgrow its sources to. */
static const double SMALL_ARRAY = 1 << 18;

static bool repays_compiling(Graph *graph, Function function) {
    Nodes order = ir_postorder(graph, function.output_count, function.outputs);
    double saved = -COMPILER_START;
    for (long n = 0; n < order.count; n++) {
        const Node *node = order.items[n];
        if (!node->count)
            continue;
        long cells = axes_size(node->axes);
        for (int i = node->op == OP_GATHER; i < (node->op == OP_SCATTER ? node->count : 1); i++)
            cells = MAX(cells, axes_size(node->operands[i]->axes));
        saved += (double)cells - COMPILING_A_NODE;
    }
    return saved > 0;
}

static bool same_along(const double *values, Axes layout, const Axis *axis) {
    long stride = axes_stride(layout, axis), span = stride * axis->extent, size = axes_size(layout);
    for (long first = 0; first < size; first += span)
        for (long i = stride; i < span; i++)
            if (values[first + i] != values[first + i - stride])
                return false;
    return size > 0;
}

/* The array, less the axes that its values turn out not to vary over. */
static Node *squeezed(Graph *graph, double *values, Axes axes) {
    long size = axes_size(axes);
    for (int i = axes.count - 1; i >= 0; i--) {
        Axis *axis = axes.at[i];
        if (!same_along(values, axes, axis))
            continue;
        long stride = axes_stride(axes, axis);
        axes = axes_minus(axes, AXES(axis));
        for (long to = 0; to < axes_size(axes); to += stride)
            memmove(values + to, values + to * axis->extent, (size_t)stride * sizeof *values);
    }
    if (axes_size(axes) == size)
        return ir_array(graph, axes, values);
    double *smaller = COPY(graph->context, double, values, axes_size(axes));
    context_release(graph->context, values);
    return ir_array(graph, axes, smaller);
}

/* Whether this rank's share of an array varies along an axis. */
static bool varies_in_share(const double *values, Axes layout, const Axis *plate, Share own,
                            const Axis *axis) {
    long step = axes_stride(layout, plate), stride = axes_stride(layout, axis);
    long first = axis == plate ? own.first + 1 : own.first;
    for (long row = 0; row < axes_size(layout); row += step * plate->extent)
        for (long i = row + first * step; i < row + own.end * step; i++)
            if ((axis == plate || i / stride % axis->extent) && values[i] != values[i - stride])
                return true;
    return false;
}

/* The first position of the plate, if every rank's share holds nothing else; or NULL. */
static double *common_slice(Graph *graph, const double *values, Axes layout, const Axis *plate, Share own) {
    Context *context = graph->context;
    if (ranks_most(context, varies_in_share(values, layout, plate, own, plate)))
        return NULL;
    long step = axes_stride(layout, plate), size = axes_size(layout) / plate->extent;
    double *slice = NEW(context, double, size), *mine = NEW(context, double, size);
    for (long i = 0; i < size && own.first < own.end; i++)
        slice[i] = mine[i] = values[(i / step * plate->extent + own.first) * step + i % step];
    ranks_broadcast(context, ranks_count(context->ranks) - 1, slice, (size_t)size * sizeof *slice);
    bool differs = false;
    for (long i = 0; i < size && own.first < own.end; i++)
        differs |= slice[i] != mine[i];
    return ranks_most(context, differs) ? NULL : slice;
}

/* As `squeezed`, and it stays spread if it loses no axis. */
static Node *spread_squeezed(Graph *graph, double *values, Axes axes, Axis *plate) {
    Context *context = graph->context;
    Share own = plate_own(context->ranks, plate->extent);
    double *slice = common_slice(graph, values, axes, plate, own);
    if (slice) {
        context_release(context, values);
        return squeezed(graph, slice, axes_minus(axes, AXES(plate)));
    }
    spread_record(graph, values, axes, plate);
    for (int i = 0; i < axes.count; i++)
        if (axes.at[i] != plate &&
            !ranks_most(context, varies_in_share(values, axes, plate, own, axes.at[i]))) {
            spread_make_whole(graph, values);
            return squeezed(graph, values, axes);
        }
    return ir_array(graph, axes, values);
}

static bool is_value(const Node *node) { return node->op == OP_CONST || node->op == OP_ARRAY; }

static bool is_centred_array(const Node *node) {
    return node->op == OP_SUB && node->operands[0]->op == OP_ARRAY && node->operands[1]->op == OP_ARRAY &&
           axes_size(node->operands[0]->axes) >= HUGE_ARRAY &&
           axes_size(node->operands[1]->axes) < SMALL_ARRAY;
}

static bool is_streamed(const Node *node) {
    if (node->op == OP_MUL)
        return is_streamed(node->operands[0]) && is_streamed(node->operands[1]);
    return is_centred_array(node->op == OP_GATHER && axes_size(node->axes) >= HUGE_ARRAY ? node->operands[0]
                                                                                         : node);
}

static Node *operands_in_order(Graph *graph, Node *node, void *state) {
    (void)state;
    if (is_centred_array(node))
        return node;
    Node **operands = NEW(graph->context, Node *, node->count);
    for (int i = 0; i < node->count; i++)
        operands[i] = spread_canonical(graph, node->operands[i]);
    return ir_rebuild(graph, node, operands);
}

/* A large array that is read just once can be read as it lies. */
static Node *in_order_if_reused(Graph *graph, Node *node, void *state) {
    (void)state;
    Node *operands[3];
    for (int i = 0; op_is_map(node->op) && i < node->count; i++) {
        bool reused = node->operands[i]->axes.count < node->axes.count;
        operands[i] = reused ? spread_canonical(graph, node->operands[i]) : node->operands[i];
    }
    return op_is_map(node->op) ? ir_rebuild(graph, node, operands) : node;
}

static Axes layout_for(const Node *root, Axes order) {
    bool free = op_is_map(root->op) || root->op == OP_GATHER;
    return free && axes_size(root->axes) >= HUGE_ARRAY && !axes_minus(root->axes, order).count
               ? axes_common(order, root->axes)
               : root->axes;
}

void evaluate_spread(Graph *graph, int count, Node **nodes, const Axes *orders) {
    Context *context = graph->context;
    Nodes wanted = {0};
    Table listed = {0};
    Axes *layouts = NULL;
    for (int i = 0; i < count; i++) {
        INVARIANT(context, !nodes[i]->uses);
        if (!is_value(nodes[i]) && !ir_noted(&graph->values, nodes[i]) && !ir_noted(&listed, nodes[i])) {
            *ir_note(graph, &listed, nodes[i]) = nodes[i];
            layouts = layouts ? layouts : NEW(context, Axes, count);
            layouts[wanted.count] = orders ? orders[i] : nodes[i]->axes;
            PUSH(context, wanted, nodes[i]);
        }
    }
    Node **roots = COPY(context, Node *, wanted.items, wanted.count);
    Function function = {.output_count = (int)wanted.count, .outputs = roots};
    ir_optimise(graph, function.output_count, roots);
    for (long i = 0; i < wanted.count; i++)
        roots[i] = ir_rewrite(graph, roots[i], 0, in_order_if_reused, NULL);
    double **outputs = NEW(context, double *, wanted.count);
    bool compiled = repays_compiling(graph, function);
    for (long i = 0; i < wanted.count; i++) {
        outputs[i] =
            (orders ? pages_on_disk : pages_for_share)(context, axes_size(roots[i]->axes), sizeof(double));
        layouts[i] = compiled ? layout_for(roots[i], layouts[i]) : roots[i]->axes;
    }
    Axis **plates = NEW(context, Axis *, wanted.count);
    if (compiled) {
        Workspace *workspace = program_workspace_split(program_lower_arranged(graph, function, layouts),
                                                       context->threads, plates);
        program_run(workspace, NULL, outputs);
        program_release(workspace);
    } else {
        ir_interpret(graph, function, NULL, outputs);
    }
    for (long i = 0; i < wanted.count; i++) {
        Node *value = plates[i] ? spread_squeezed(graph, outputs[i], layouts[i], plates[i])
                                : squeezed(graph, outputs[i], layouts[i]);
        *ir_note(graph, &graph->values, wanted.items[i]) = value;
    }
    for (int i = 0; i < count; i++)
        nodes[i] = is_value(nodes[i]) ? nodes[i] : ir_noted(&graph->values, nodes[i]);
}

void evaluate_nodes(Graph *graph, int count, Node **nodes) {
    evaluate_spread(graph, count, nodes, NULL);
    for (int i = 0; i < count; i++)
        spread_make_whole(graph, nodes[i]->payload);
}

Node *evaluate_node(Graph *graph, Node *node) {
    evaluate_nodes(graph, 1, &node);
    return node;
}

const double *evaluate_array(Graph *graph, Node *node, Axes order) {
    node = evaluate_node(graph, node);
    if (ir_array_lies(node, order))
        return node->payload;
    INVARIANT(graph->context, !axes_minus(node->axes, order).count);
    return ir_arrange(graph->context, node->op == OP_CONST ? &node->number : node->payload, node->made,
                      order);
}

double evaluate_number(Graph *graph, Node *node) {
    node = evaluate_node(graph, node);
    INVARIANT(graph->context, node->op == OP_CONST);
    return node->number;
}

typedef struct {
    Graph *graph;
    Table seen;
    Table largest_source;
    Nodes found;
} Hoister;

/* Arithmetic on positions is cheaper to redo than to load, and so is an outer product of smaller data. */
static bool worth_storing(const Hoister *hoister, const Node *node) {
    const Node *source = ir_noted(&hoister->largest_source, node);
    if (node->uses || !node->count || (!source && op_is_map(node->op)) || is_streamed(node))
        return false;
    double allowed = op_is_map(node->op) || node->op == OP_GATHER ? SMALL_ARRAY : 64 * SMALL_ARRAY;
    return (double)axes_size(node->axes) <= MAX(allowed, source ? (double)axes_size(source->axes) : 0);
}

static void find_data(Hoister *hoister, Node *node) {
    if (ir_noted(&hoister->seen, node))
        return;
    *ir_note(hoister->graph, &hoister->seen, node) = node;
    if (worth_storing(hoister, node))
        PUSH(hoister->graph->context, hoister->found, node);
    else
        for (int i = 0; i < node->count; i++)
            find_data(hoister, node->operands[i]);
}

void evaluate_hoist(Graph *graph, int count, Node **roots) {
    ir_optimise(graph, count, roots);
    Hoister hoister = {.graph = graph};
    Nodes order = ir_postorder(graph, count, roots);
    for (long n = 0; n < order.count; n++) {
        Node *node = order.items[n], *largest = node->op == OP_ARRAY ? node : NULL;
        for (int i = 0; i < node->count; i++) {
            Node *source = ir_noted(&hoister.largest_source, node->operands[i]);
            if (source && (!largest || axes_size(source->axes) > axes_size(largest->axes)))
                largest = source;
        }
        *ir_note(graph, &hoister.largest_source, node) = largest;
    }
    for (int i = 0; i < count; i++)
        find_data(&hoister, roots[i]);
    Node **values = COPY(graph->context, Node *, hoister.found.items, hoister.found.count);
    evaluate_spread(graph, (int)hoister.found.count, values, NULL);
    for (int i = 0; i < count; i++) {
        roots[i] = ir_replace(graph, roots[i], (int)hoister.found.count, hoister.found.items, values);
        roots[i] = spread_canonical(graph, ir_rewrite(graph, roots[i], 0, operands_in_order, NULL));
    }
}
