/* Params along which the objective jumps: thresholds, change points and the edges of supports. No slope leads
 * to them, so they are marked to be scanned, and given the place and size of the data that they are set
 * against.
 */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/start/coordinates.h"

#include <math.h>

static bool is_step(const Node *node) {
    return op_is_comparison(node->op) || node->op == OP_FLOOR || node->op == OP_SIGN;
}

static Block *param_block(const Plan *plan, const Node *node) {
    const Variable *variable = node_variable(node);
    return variable && variable->role == ROLE_PARAM && !variable->weight
               ? coordinates_block(plan->coordinates, variable)
               : NULL;
}

/* Gives a param the place and size of the values at which it would cross the data. */
static void place_among(Plan *plan, Block *block, Node *crossings, Node *mask) {
    Graph *graph = plan->graph;
    Axes axes = axes_union(graph, crossings->axes, mask->axes);
    double count = evaluate_number(graph, ir_sum(graph, mask, axes));
    double mean = evaluate_number(graph, ir_sum(graph, ir_where(graph, mask, crossings), axes)) / count;
    Node *squares = ir_where(graph, mask, ir_square(graph, ir_shift(graph, -mean, crossings)));
    double sd = sqrt(evaluate_number(graph, ir_sum(graph, squares, axes)) / count);
    Transform *transform = &block->transform;
    if (!(sd > 0 && isfinite(sd)) || plan->problem)
        return;
    if (transform->support == SUPPORT_REAL || transform->support == SUPPORT_ORDERED) {
        transform->offset = ir_const(graph, mean);
        transform->scale = ir_const(graph, sd);
    } else if (transform->support == SUPPORT_POSITIVE && mean > 0) {
        transform->scale = ir_const(graph, mean);
    }
}

/* The library's own branches set an expression against a constant, and join without a jump. */
static void read_step(Plan *plan, const Term *term, Node *step) {
    Graph *graph = plan->graph;
    Node *difference =
        step->count == 1 ? step->operands[0] : ir_sub(graph, step->operands[0], step->operands[1]);
    Members members = members_of(graph, plan->free);
    Affine affine;
    if (difference->uses != USES_PARAM || !affine_of(&members, difference, &affine) ||
        !affine.constant->axes.count)
        return;
    for (long i = 0; i < affine.parts.count; i++) {
        const Part *part = &affine.parts.items[i];
        Block *block = param_block(plan, part->use);
        if (!block)
            continue;
        if (!block->stepped && affine.parts.count == 1 && !part->summed.count &&
            !part->coefficient->axes.count)
            place_among(plan, block, ir_neg(graph, ir_div(graph, affine.constant, part->coefficient)),
                        term->mask);
        block->stepped = true;
    }
}

void find_steps(Plan *plan) {
    Graph *graph = plan->graph;
    Nodes logs = {0};
    for (long t = 0; t < plan->original.count; t++) {
        const Term *term = &plan->original.items[t];
        Nodes all = ir_postorder(graph, 1, &term->log);
        for (long n = 0; n < all.count; n++)
            if (is_step(all.items[n]) && all.items[n]->uses & USES_PARAM)
                read_step(plan, term, all.items[n]);
        PUSH(plan->context, logs, term->log);
    }
    /* A param that reaches the objective only through steps has no slope anywhere. */
    Nodes all = ir_postorder(graph, (int)logs.count, logs.items);
    Table sloped = {0};
    Variables smooth = {0};
    for (long t = 0; t < logs.count; t++)
        *ir_note(graph, &sloped, logs.items[t]) = logs.items[t];
    for (long n = all.count - 1; n >= 0; n--) {
        Node *node = all.items[n];
        if (!(node->uses & USES_PARAM) || is_step(node) || !ir_noted(&sloped, node))
            continue;
        for (int i = 0; i < node->count; i++)
            *ir_note(graph, &sloped, node->operands[i]) = node;
        if (param_block(plan, node))
            PUSH(plan->context, smooth, param_block(plan, node)->variable);
    }
    for (long n = 0; n < all.count; n++)
        if (param_block(plan, all.items[n]) && variables_find(smooth, node_variable(all.items[n])) < 0)
            param_block(plan, all.items[n])->stepped = true;
}
