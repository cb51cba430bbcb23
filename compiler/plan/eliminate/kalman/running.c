#include "compiler/plan/eliminate/kalman/running.h"

#include "compiler/ir/monomial.h"

#include <math.h>

/* A part that is summed over `from`, as far as the cell's own position along `to`. */
typedef struct {
    Axis *from, *to;
    Op order;
    Node *weight; /* its coefficient, without that condition */
} Running;

/* A choice between a weight and 0 is a product too, if its condition is a comparison. */
static Monomial factors_of(Graph *graph, Node *coefficient) {
    Monomial all = monomial_of(graph, coefficient), opened = {.coefficient = all.coefficient};
    for (const Power *factor = all.factors.items; factor < all.factors.items + all.factors.count; factor++) {
        Node *const *choice = factor->node->operands;
        bool masks = factor->power == 1 && factor->node->op == OP_SELECT && op_is_comparison(choice[0]->op) &&
                     ir_is(choice[2], 0);
        monomial_expand(graph, &opened, masks ? ir_mul(graph, choice[0], choice[1]) : factor->node,
                        factor->power);
    }
    return opened;
}

static Running running_of(const System *system, Part part) {
    Graph *graph = system->graph;
    Monomial all = factors_of(graph, part.coefficient);
    for (long i = 0; i < all.factors.count; i++) {
        const Node *test = all.factors.items[i].node;
        if ((test->op != OP_LESS && test->op != OP_LESS_EQUAL) || test->operands[0]->op != OP_IOTA ||
            test->operands[1]->op != OP_IOTA)
            continue;
        Axis *from = test->operands[0]->made.at[0], *to = test->operands[1]->made.at[0];
        Monomial rest = factors_of(graph, part.coefficient);
        if (axes_has(part.summed, from) && !axes_has(part.summed, to) && !axes_has(part.use->axes, to) &&
            !axes_has(system->batch, to) && from->extent == to->extent &&
            monomial_take(graph, &rest, AXES(to)).factors.count == 1)
            return (Running){from, to, test->op, monomial_node(graph, rest)};
    }
    return (Running){0};
}

/* Adds the part's terms before `first`, and those from there to the cell at `within`. */
static void add_halves(Graph *graph, Affine *affine, Part part, Running running, Node *first, Axis *within) {
    Axis *step = axis_clone(graph, within);
    Node *before = ir_binary(graph, OP_LESS, ir_iota(graph, running.from), first);
    Node *reached = ir_binary(graph, running.order, ir_iota(graph, step), ir_iota(graph, within));
    Node *position = ir_binary(graph, OP_MIN, ir_add(graph, first, ir_iota(graph, step)),
                               ir_const(graph, (double)running.from->extent - 1));
    part.coefficient = running.weight;
    Part near = part_at(graph, part, AXES(running.from), &position);
    near.summed = axes_union(graph, axes_minus(part.summed, AXES(running.from)), AXES(step));
    near.coefficient = ir_where(graph, reached, near.coefficient);
    part.coefficient = ir_where(graph, before, part.coefficient);
    PUSH(graph->context, affine->parts, part);
    PUSH(graph->context, affine->parts, near);
}

Moments running_moments(const Filtering *filtering, Affine affine) {
    Graph *graph = filtering->system->graph;
    Axis *along = NULL;
    for (long i = 0; i < affine.parts.count && !along; i++)
        along = running_of(filtering->system, affine.parts.items[i]).to;
    if (!along)
        return filtering_moments(filtering, affine);
    long length = 2 * (long)sqrt((double)along->extent);
    Axis *block = axis_new(graph, "block", (along->extent - 1) / length + 1, NULL);
    Axis *within = axis_new(graph, "within", length, NULL);
    Node *first = ir_scale(graph, (double)length, ir_iota(graph, block));
    Node *position = ir_binary(graph, OP_MIN, ir_add(graph, first, ir_iota(graph, within)),
                               ir_const(graph, (double)along->extent - 1));
    Affine cut = {.constant = ir_const(graph, 0)};
    for (long i = 0; i < affine.parts.count; i++) {
        Part part = affine.parts.items[i];
        Running running = running_of(filtering->system, part);
        if (running.to == along)
            add_halves(graph, &cut, part, running, first, within);
        else
            PUSH(graph->context, cut.parts, part_at(graph, part, AXES(along), &position));
    }
    Moments moments = filtering_moments(filtering, cut);
    Node *cell = ir_iota(graph, along);
    Node *own = ir_unary(graph, OP_FLOOR, ir_scale(graph, 1 / (double)length, ir_shift(graph, 0.5, cell)));
    Node *place[] = {own, ir_sub(graph, cell, ir_scale(graph, (double)length, own))};
    return (Moments){
        ir_add(graph, affine.constant, ir_gather(graph, moments.mean, AXES(block, within), place)),
        ir_gather(graph, moments.variance, AXES(block, within), place)};
}
