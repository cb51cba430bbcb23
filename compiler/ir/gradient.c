/* Reverse-mode differentiation, from IR to IR.
 *
 * An adjoint that has passed through a choice may be exactly 0 where the forward value is not finite, as in
 * a branch not taken. From there on, products with it are gated, so that they stay 0. */
#include "compiler/ir/passes.h"
#include "compiler/ir/routine.h"

#include <math.h>

static Node *equals(Graph *graph, Node *a, Node *b) { return ir_binary(graph, OP_EQUAL, a, b); }

/* The product of all the other factors, also where some are 0. */
static Node *product_of_others(Graph *graph, Node *a, Axes over) {
    Node *zero = ir_not(graph, a), *safe = ir_add(graph, a, zero);
    Node *others = ir_div(graph, ir_reduce(graph, OP_PRODUCT, safe, over), safe);
    return ir_where(graph, equals(graph, ir_sum(graph, zero, over), zero), others);
}

static Node *through_scatter(Graph *graph, Node *node, Node *adjoint) {
    Node *inside = ir_const(graph, 1);
    for (int i = 0; i < node->made.count; i++) {
        Node *index = node->operands[i + 1], *extent = ir_const(graph, (double)node->made.at[i]->extent);
        Node *in_range = ir_and(graph, ir_binary(graph, OP_LESS_EQUAL, ir_const(graph, 0), index),
                                ir_binary(graph, OP_LESS, index, extent));
        inside = ir_and(graph, inside, in_range);
    }
    Node *read = ir_where(graph, inside, ir_gather(graph, adjoint, node->made, node->operands + 1));
    Axes domain = axes_union(graph, axes_minus(node->axes, node->made), node->bound);
    return ir_sum(graph, read, axes_minus(domain, node->operands[0]->axes));
}

static Node *through_map(Graph *graph, Node *node, int operand, Node *adjoint, bool gated) {
    Node *zero = ir_const(graph, 0), *slope = map_table[node->op].slope(graph, node, operand), *local;
    if (node->op == OP_SELECT && operand > 0)
        local =
            ir_select(graph, node->operands[0], operand == 1 ? adjoint : zero, operand == 1 ? zero : adjoint);
    else if (slope)
        local = ir_binary(graph, gated ? OP_GATE : OP_MUL, adjoint, slope);
    else
        return NULL;
    return ir_sum(graph, local, axes_minus(node->axes, node->operands[operand]->axes));
}

static Node *contribution(Graph *graph, Node *node, int operand, Node *adjoint, bool gated) {
    Node *a = node->operands[operand];
    if (op_is_map(node->op))
        return through_map(graph, node, operand, adjoint, gated);
    if (node->op == OP_CALL) {
        Node *back = node->routine->adjoint ? node->routine->adjoint(graph, node, operand, adjoint) : NULL;
        return back ? ir_sum(graph, back, axes_minus(back->axes, a->axes)) : NULL;
    }
    switch (operand ? OP_IOTA : node->op) {
    case OP_SUM:
        return adjoint;
    case OP_PRODUCT:
        return ir_mul(graph, adjoint, product_of_others(graph, a, node->bound));
    case OP_MAXIMUM: {
        Node *wins = equals(graph, a, node);
        return ir_mul(graph, wins, ir_div(graph, adjoint, ir_sum(graph, wins, node->bound)));
    }
    case OP_GATHER:
        return ir_scatter(graph, adjoint, axes_minus(node->axes, axes_minus(a->axes, node->bound)),
                          node->bound, node->operands + 1);
    case OP_SCATTER:
        return through_scatter(graph, node, adjoint);
    default:
        return NULL;
    }
}

static bool is_choice(const Node *node) {
    return node->op == OP_SELECT || node->op == OP_GATE || node->op == OP_MIN || node->op == OP_MAX ||
           node->op == OP_MAXIMUM;
}

/* A gate is only needed where the slope itself can fail to be finite. */
static bool slope_is_safe(const Node *node, int operand) {
    if (node->op == OP_ADD || node->op == OP_SUB || node->op == OP_ABS)
        return true;
    const Node *other = node->op == OP_MUL ? node->operands[1 - operand] : NULL;
    return other && (other->op == OP_INPUT || (other->op == OP_CONST && isfinite(other->number)));
}

void ir_gradient(Graph *graph, Node *output, Node *seed, int count, Node *const *inputs, Node **gradients) {
    Nodes order = ir_postorder(graph, 1, &output);
    Table active = {0}, adjoints = {0}, gated = {0};
    for (int i = 0; i < count; i++)
        *ir_note(graph, &active, inputs[i]) = inputs[i];
    for (long n = 0; n < order.count; n++) {
        Node *node = order.items[n];
        for (int i = 0; i < node->count && node->op != OP_STOP; i++)
            if (ir_noted(&active, node->operands[i]))
                *ir_note(graph, &active, node) = node;
    }

    Location outer = graph->here;
    *ir_note(graph, &adjoints, output) = ir_sum(graph, seed, axes_minus(seed->axes, output->axes));
    for (long n = order.count - 1; n >= 0; n--) {
        Node *node = order.items[n], *adjoint = ir_noted(&adjoints, node);
        graph->here = node->location;
        for (int i = 0; adjoint && i < node->count; i++) {
            Node *operand = node->operands[i];
            if (!ir_noted(&active, operand))
                continue;
            bool after_choice = ir_noted(&gated, node);
            Node *part = contribution(graph, node, i, adjoint, after_choice && !slope_is_safe(node, i));
            if (!part)
                continue;
            Node *before = ir_noted(&adjoints, operand);
            *ir_note(graph, &adjoints, operand) = before ? ir_add(graph, before, part) : part;
            if (after_choice || is_choice(node))
                *ir_note(graph, &gated, operand) = operand;
        }
    }
    graph->here = outer;
    for (int i = 0; i < count; i++)
        gradients[i] = ir_noted(&adjoints, inputs[i]) ? ir_noted(&adjoints, inputs[i]) : ir_const(graph, 0);
}
