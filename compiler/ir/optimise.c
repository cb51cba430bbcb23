/* Regrouping: contractions are ordered, factors leave the sums that they do not vary over, and functions
 * of gathered values are applied before the gather. A value that is shared is opened only where its parts
 * are smaller than it is, as the work would otherwise be done twice. */
#include "compiler/ir/affine.h"
#include "compiler/ir/monomial.h"
#include "compiler/ir/passes.h"

#include <stdlib.h>

typedef struct {
    Graph *graph;
    Table sole_user; /* a node with several users, or a root, is noted as its own */
    Table done;
} Optimiser;

static Node *optimised(Optimiser *optimiser, Node *node);

static bool is_shared(const Optimiser *optimiser, const Node *node) {
    return ir_noted(&optimiser->sole_user, node) == node;
}

static bool outgrows_an_operand(const Node *node) {
    return node->operands[0]->axes.count < node->axes.count ||
           node->operands[1]->axes.count < node->axes.count;
}

static bool is_product(const Node *node) { return node->op == OP_MUL || node->op == OP_DIV; }

/* Inside a sum even a shared product is worth opening, since its factors may leave. */
static void collect(Optimiser *optimiser, Monomial *monomial, Node *node, int power, bool in_sum, int depth) {
    bool opens = is_product(node) && depth < 12 && abs(power) < 64 &&
                 (!depth || !is_shared(optimiser, node) || (in_sum && outgrows_an_operand(node)));
    if (opens) {
        collect(optimiser, monomial, node->operands[0], power, in_sum, depth + 1);
        collect(optimiser, monomial, node->operands[1], node->op == OP_MUL ? power : -power, in_sum,
                depth + 1);
        return;
    }
    Node *factor = optimised(optimiser, node);
    if (is_product(factor) && !is_product(node) && outgrows_an_operand(factor)) {
        monomial_times(optimiser->graph, monomial, factor->operands[0], power);
        monomial_times(optimiser->graph, monomial, factor->operands[1],
                       factor->op == OP_MUL ? power : -power);
    } else {
        monomial_times(optimiser->graph, monomial, factor, power);
    }
}

static bool is_additive(const Node *node) { return node->op == OP_ADD || node->op == OP_SUB; }

/* Whether summing the terms one by one would let some of them be summed over less, or just once. */
static bool worth_splitting(const Optimiser *optimiser, const Node *node, int depth) {
    if (!is_additive(node) || depth > 8)
        return false;
    if (outgrows_an_operand(node))
        return true;
    if (is_shared(optimiser, node))
        return false;
    for (int i = 0; i < 2; i++) {
        const Node *term = node->operands[i];
        if ((node->uses && !term->uses) || worth_splitting(optimiser, term, depth + 1) ||
            (is_product(term) && term->operands[0]->op != OP_CONST && outgrows_an_operand(term)))
            return true;
    }
    return false;
}

static Node *optimised_sum(Optimiser *optimiser, Node *body, Axes over) {
    Graph *graph = optimiser->graph;
    if (worth_splitting(optimiser, body, 0))
        return ir_binary(graph, body->op, optimised_sum(optimiser, body->operands[0], over),
                         optimised_sum(optimiser, body->operands[1], over));
    if (body->op == OP_MUL && body->operands[0]->op == OP_CONST)
        return ir_mul(graph, body->operands[0], optimised_sum(optimiser, body->operands[1], over));
    Monomial monomial = {.coefficient = 1};
    collect(optimiser, &monomial, body, 1, true, 1);
    return monomial_sum(graph, monomial, over);
}

static Node *optimised_scatter(Optimiser *optimiser, const Node *node, Node *const *operands) {
    Graph *graph = optimiser->graph;
    Monomial outside = {.coefficient = 1};
    collect(optimiser, &outside, node->operands[0], 1, true, 1);
    Monomial inside = monomial_take(graph, &outside, node->bound);
    Node *scatter = ir_scatter(graph, monomial_node(graph, inside), node->bound, node->made, operands + 1);
    monomial_times(graph, &outside, ir_scatter_as_gather(graph, scatter), 1);
    return monomial_node(graph, outside);
}

/* f(table[index]) as f(table)[index], where the table is the smaller. */
static Node *lifted(Graph *graph, Node *node) {
    if (!op_is_map(node->op) || !node->uses)
        return node;
    Node *gather = NULL, *operands[3];
    for (int i = 0; i < node->count; i++) {
        Node *operand = node->operands[i];
        if (operand->op == OP_GATHER && (!gather || gather == operand))
            gather = operand;
        else if (operand->axes.count)
            return node;
        operands[i] = operand == gather ? gather->operands[0] : operand;
    }
    if (!gather || axes_size(gather->operands[0]->axes) > axes_size(gather->axes) / 2)
        return node;
    return ir_gather(graph, lifted(graph, ir_rebuild(graph, node, operands)), gather->bound,
                     gather->operands + 1);
}

static Node *regrouped(Optimiser *optimiser, Node *node) {
    Graph *graph = optimiser->graph;
    if (node->op == OP_SUM)
        return optimised_sum(optimiser, node->operands[0], node->bound);
    if (is_product(node) && node->uses) {
        Monomial monomial = {.coefficient = 1};
        collect(optimiser, &monomial, node, 1, false, 0);
        return lifted(graph, monomial_node(graph, monomial));
    }
    Node **operands = NEW(graph->context, Node *, node->count);
    for (int i = 0; i < node->count; i++)
        operands[i] = optimised(optimiser, node->operands[i]);
    if (node->op == OP_SUB && ir_is(operands[0], 1) &&
        operands[1]->op == OP_EXP) /* keeps a tiny chance from 0 */
        return lifted(graph,
                      ir_neg(graph, lifted(graph, ir_unary(graph, OP_EXPM1, operands[1]->operands[0]))));
    if (node->op == OP_SCATTER)
        return optimised_scatter(optimiser, node, operands);
    return lifted(graph, ir_rebuild(graph, node, operands));
}

static Node *optimised(Optimiser *optimiser, Node *node) {
    Graph *graph = optimiser->graph;
    Node *result = ir_noted(&optimiser->done, node);
    if (result)
        return result;
    Location outer = graph->here;
    graph->here = node->location;
    result = regrouped(optimiser, node);
    graph->here = outer;
    return *ir_note(graph, &optimiser->done, node) = result;
}

void ir_optimise(Graph *graph, int count, Node **roots) {
    Optimiser optimiser = {.graph = graph};
    Nodes order = ir_postorder(graph, count, roots);
    for (long n = 0; n < order.count; n++)
        for (int i = 0; i < order.items[n]->count; i++) {
            Node *user = order.items[n], *operand = user->operands[i];
            Node **noted = ir_note(graph, &optimiser.sole_user, operand);
            *noted = !*noted || *noted == user ? user : operand;
        }
    for (int i = 0; i < count; i++)
        *ir_note(graph, &optimiser.sole_user, roots[i]) = roots[i];
    for (int i = 0; i < count; i++)
        roots[i] = optimised(&optimiser, roots[i]);
}
