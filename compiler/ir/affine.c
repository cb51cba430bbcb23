#include "compiler/ir/affine.h"

#include <math.h>

enum { MAX_DEPTH = 8, SLOPE_LIMIT = 1 << 30, SPARSE_TARGET = 8 };

static bool is_scaling(const Node *node) {
    return node->op == OP_MUL && node->operands[0]->op == OP_CONST &&
           fabs(node->operands[0]->number) < SLOPE_LIMIT &&
           node->operands[0]->number == floor(node->operands[0]->number);
}

static bool is_sum(const Node *node) { return node->op == OP_ADD || node->op == OP_SUB; }

/* NaN if it has none. */
static double slope_along(const Node *node, const Axis *axis, int depth) {
    if (!axes_has(node->axes, axis) || node->op == OP_IOTA)
        return axes_has(node->axes, axis);
    if (depth == MAX_DEPTH || !(is_scaling(node) || is_sum(node)))
        return NAN;
    double second = slope_along(node->operands[1], axis, depth + 1);
    if (is_scaling(node))
        return node->operands[0]->number * second;
    return slope_along(node->operands[0], axis, depth + 1) + (node->op == OP_ADD ? second : -second);
}

bool ir_slope(const Node *node, const Axis *axis, long *slope) {
    double found = slope_along(node, axis, 0);
    *slope = fabs(found) < SLOPE_LIMIT ? (long)found : 0;
    return fabs(found) < SLOPE_LIMIT;
}

static bool is_affine(const Node *node, int depth) {
    if (node->op == OP_CONST || node->op == OP_IOTA)
        return node->op == OP_IOTA || node->number == floor(node->number);
    return depth < MAX_DEPTH && (is_scaling(node) || is_sum(node)) &&
           is_affine(node->operands[0], depth + 1) && is_affine(node->operands[1], depth + 1);
}

bool ir_is_affine(const Node *node) { return is_affine(node, 0); }

static double value_at_origin(const Node *node) {
    if (!node->count)
        return node->number;
    return map_table[node->op].scalar(value_at_origin(node->operands[0]), value_at_origin(node->operands[1]),
                                      0);
}

Stretch ir_stretch(const Node *node, const Axis *axis, Stretch along) {
    double least = ir_is_affine(node) ? value_at_origin(node) : NAN, most = least;
    for (int i = 0; i < node->axes.count; i++) {
        const Axis *own = node->axes.at[i];
        Stretch run = own == axis ? along : (Stretch){0, own->extent};
        double slope = slope_along(node, own, 0);
        least += slope * (double)(slope > 0 ? run.begin : run.end - 1);
        most += slope * (double)(slope > 0 ? run.end - 1 : run.begin);
    }
    return (Stretch){(long)fmin(fmax(least, -0x1p53), 0x1p53), (long)fmax(fmin(most, 0x1p53), -0x1p53) + 1};
}

/* The node read at another position. A map over `others` would be as large as all the terms together, so the
 * read moves inside it. */
static Node *moved(Graph *graph, Node *node, Axis *axis, Node *index, Axes others, int depth) {
    if (!axes_has(node->axes, axis))
        return node;
    if (ir_is_affine(node))
        return ir_replace(graph, node, 1, (Node *[]){ir_iota(graph, axis)}, &index);
    if (!op_is_map(node->op) || !axes_common(node->axes, others).count || depth == MAX_DEPTH)
        return ir_gather(graph, node, AXES(axis), &index);
    Node *operands[3];
    for (int i = 0; i < node->count; i++)
        operands[i] = moved(graph, node->operands[i], axis, index, others, depth + 1);
    return ir_rebuild(graph, node, operands);
}

/* The summed axis along which the scatter's index `which` is a shift, and no other index varies. */
static Axis *shifted_axis(const Node *node, int which) {
    const Node *index = node->operands[which + 1];
    for (int i = node->bound.count - 1; i >= 0 && ir_is_affine(index); i--) {
        Axis *axis = node->bound.at[i], *target = node->made.at[which];
        long slope;
        bool alone = ir_slope(index, axis, &slope) && slope == 1 &&
                     target->extent <= SPARSE_TARGET * axis->extent &&
                     (axis == target || !axes_has(node->bound, target));
        for (int j = 0; j < node->made.count; j++)
            alone &= j == which || (!axes_has(node->operands[j + 1]->axes, axis) && node->made.at[j] != axis);
        if (alone)
            return axis;
    }
    return NULL;
}

Node *ir_scatter_as_gather(Graph *graph, Node *node) {
    for (int which = 0; node->op == OP_SCATTER && which < node->made.count; which++) {
        Axis *axis = shifted_axis(node, which), *target = node->made.at[which];
        if (!axis)
            continue;
        Node *zero = ir_const(graph, 0), *position = ir_iota(graph, axis), *rest[MAX_AXES];
        Node *from = ir_sub(graph, ir_iota(graph, target),
                            ir_replace(graph, node->operands[which + 1], 1, &position, &zero));
        Axes others = axes_minus(node->bound, AXES(axis));
        Node *term = moved(graph, node->operands[0], axis, from, others, 0);
        Stretch read = ir_stretch(from, NULL, (Stretch){0});
        if (read.end > axis->extent)
            term =
                ir_where(graph, ir_binary(graph, OP_LESS, from, ir_const(graph, (double)axis->extent)), term);
        if (read.begin < 0)
            term = ir_where(graph, ir_binary(graph, OP_LESS_EQUAL, zero, from), term);
        for (int i = 0; i + 1 < node->made.count; i++)
            rest[i] = node->operands[i + 1 + (i >= which)];
        return ir_scatter_as_gather(
            graph, ir_scatter(graph, term, others, axes_minus(node->made, AXES(target)), rest));
    }
    return node;
}
