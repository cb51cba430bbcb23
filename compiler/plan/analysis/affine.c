#include "compiler/plan/analysis/affine.h"

#include "compiler/ir/monomial.h"
#include "compiler/ir/routine.h"

Members members_of(Graph *graph, Variables variables) {
    return (Members){.graph = graph, .variables = variables};
}

static bool is_member(const Members *members, const Node *node) {
    return variables_find(members->variables, node_variable(node)) >= 0;
}

bool members_involve(Members *members, Node *node) {
    if (!(node->uses & USES_VARIABLE))
        return false;
    Node *known = ir_noted(&members->involved, node);
    if (known)
        return known == node;
    bool involved = is_member(members, node);
    for (int i = 0; i < node->count && !involved; i++)
        involved = members_involve(members, node->operands[i]);
    *ir_note(members->graph, &members->involved, node) = involved ? node : ir_const(members->graph, 0);
    return involved;
}

bool node_involves(Graph *graph, Node *node, const Variable *variable) {
    Members one = members_of(graph, (Variables){(Variable **)&variable, 1, 1});
    return node && members_involve(&one, node);
}

static bool refuse(Members *members, Node *obstacle) {
    members->obstacle = obstacle;
    return false;
}

Part part_at(Graph *graph, Part part, Axes axes, Node *const *indices) {
    part.use = ir_at(graph, part.use, axes, indices);
    part.coefficient = ir_at(graph, part.coefficient, axes, indices);
    return part;
}

static Part part_renamed(Graph *graph, Part part, Axes from, Axes to) {
    part.use = ir_rename(graph, part.use, from, to);
    part.coefficient = ir_rename(graph, part.coefficient, from, to);
    part.summed = axes_union(graph, axes_minus(part.summed, from), to);
    return part;
}

Part part_refreshed(Graph *graph, Part part) {
    return part_renamed(graph, part, part.summed, axes_clone(graph, part.summed));
}

/* The part summed over more axes. Those that its indices ignore are summed at once. */
static Part part_summed(Graph *graph, Part part, Axes over) {
    over = axes_union(graph, part.summed, over);
    part.coefficient = ir_sum(graph, part.coefficient, axes_minus(over, part.use->axes));
    part.summed = axes_common(over, part.use->axes);
    return part;
}

Part part_spread(Graph *graph, Part part, int slot) {
    Axis *axis = axis_clone(graph, node_variable(part.use)->axes.at[slot]);
    Node **operands = COPY(graph->context, Node *, part.use->operands, part.use->count);
    operands[slot] = ir_iota(graph, axis);
    Node *chosen = ir_binary(graph, OP_EQUAL, operands[slot], part.use->operands[slot]);
    part.coefficient = ir_mul(graph, chosen, part.coefficient);
    part.use = ir_rebuild(graph, part.use, operands);
    return part_summed(graph, part, AXES(axis));
}

void affine_add(Graph *graph, Affine *affine, Part part) {
    if (ir_is(part.coefficient, 0))
        return;
    for (long i = 0; i < affine->parts.count; i++) {
        Part *earlier = &affine->parts.items[i];
        bool alike = earlier->use->payload == part.use->payload && earlier->summed.count == part.summed.count;
        for (int k = 0; alike && k < part.summed.count; k++)
            alike = earlier->summed.at[k]->extent == part.summed.at[k]->extent;
        if (alike && ir_rename(graph, part.use, part.summed, earlier->summed) == earlier->use) {
            Node *coefficient = ir_rename(graph, part.coefficient, part.summed, earlier->summed);
            earlier->coefficient = ir_add(graph, earlier->coefficient, coefficient);
            return;
        }
    }
    PUSH(graph->context, affine->parts, part);
}

Affine affine_at(Graph *graph, Affine affine, Axes axes, Node *const *indices) {
    Affine moved = {.constant = ir_at(graph, affine.constant, axes, indices)};
    for (long i = 0; i < affine.parts.count; i++)
        PUSH(graph->context, moved.parts, part_at(graph, affine.parts.items[i], axes, indices));
    return moved;
}

unsigned linear_operands(Members *members, Node *node) {
    switch (node->op) {
    case OP_ADD:
    case OP_SUB:
        return 3;
    case OP_MUL:
        return members_involve(members, node->operands[0]) ? 1 : 2;
    case OP_SELECT:
        return 6;
    case OP_DIV:
    case OP_SUM:
    case OP_GATHER:
    case OP_SCATTER:
        return 1;
    default:
        return node->op == OP_CALL && node->routine == &cumsum_routine;
    }
}

/* What a linear operation makes of one part of one operand. */
static Part part_through(Graph *graph, Node *node, unsigned linear, int operand, Part part) {
    if (op_is_map(node->op)) {
        Node *operands[3];
        for (int i = 0; i < node->count; i++)
            operands[i] = i == operand      ? part.coefficient
                          : linear >> i & 1 ? ir_const(graph, 0)
                                            : node->operands[i];
        part.coefficient = ir_rebuild(graph, node, operands);
        return part;
    }
    if (node->op == OP_GATHER)
        return part_at(graph, part, node->bound, node->operands + 1);
    Axes fresh = axes_clone(graph, node->bound);
    part = part_renamed(graph, part, node->bound, fresh);
    for (int i = 0; i < node->made.count; i++) {
        Node *from = node->op == OP_SCATTER ? ir_rename(graph, node->operands[i + 1], node->bound, fresh)
                                            : ir_iota(graph, fresh.at[0]);
        Op lands = node->op == OP_SCATTER ? OP_EQUAL : OP_LESS_EQUAL;
        part.coefficient =
            ir_mul(graph, part.coefficient, ir_binary(graph, lands, from, ir_iota(graph, node->made.at[i])));
    }
    return part_summed(graph, part, NO_AXES);
}

static bool analyse_affine(Members *members, Node *node, Table *done, Affine *affine) {
    Graph *graph = members->graph;
    *affine = (Affine){.constant = node};
    if (!members_involve(members, node))
        return true;
    const Affine *known = (const Affine *)ir_noted(done, node);
    if (known) {
        *affine = *known;
        return true;
    }
    unsigned linear = linear_operands(members, node);
    Node **constants = COPY(graph->context, Node *, node->operands, node->count);
    for (int i = 0; i < node->count; i++) {
        Affine inner;
        if (!(linear >> i & 1) && members_involve(members, node->operands[i]))
            return refuse(members, node->operands[i]);
        if (!analyse_affine(members, node->operands[i], done, &inner))
            return false;
        constants[i] = inner.constant;
        for (long k = 0; k < inner.parts.count; k++)
            affine_add(graph, affine, part_through(graph, node, linear, i, inner.parts.items[k]));
    }
    if (node->op == OP_VARIABLE)
        affine_add(graph, affine, (Part){.use = node, .coefficient = ir_const(graph, 1)});
    affine->constant = node->op == OP_VARIABLE ? ir_const(graph, 0) : ir_rebuild(graph, node, constants);
    *ir_note(graph, done, node) = (Node *)COPY(graph->context, Affine, affine, 1);
    return true;
}

bool affine_of(Members *members, Node *node, Affine *affine) {
    Table done = {0};
    return analyse_affine(members, node, &done, affine);
}

/* `at` carries the axes, mask and scale under which `node` is added. */
static bool analyse_quadratic(Members *members, Node *node, Product at, Quadratic *quadratic);

static bool add_product(Members *members, Node *left, Node *right, Product at, Quadratic *quadratic) {
    at.square = left == right;
    if (!affine_of(members, left, &at.left))
        return false;
    at.right = at.left;
    if (!at.square && !affine_of(members, right, &at.right))
        return false;
    PUSH(members->graph->context, quadratic->products, at);
    return true;
}

static bool analyse_product(Members *members, Node *node, Product at, Quadratic *quadratic) {
    Graph *graph = members->graph;
    Monomial all = monomial_of(graph, node), scale = monomial_of(graph, at.scale);
    scale.coefficient *= all.coefficient;
    Node *linear[2];
    int degree = 0;
    for (long i = 0; i < all.factors.count; i++) {
        Power factor = all.factors.items[i];
        if (!members_involve(members, factor.node))
            monomial_times(graph, &scale, factor.node, factor.power);
        else if (factor.power < 0 || degree + factor.power > 2)
            return refuse(members, factor.node);
        else
            for (int k = 0; k < factor.power; k++)
                linear[degree++] = factor.node;
    }
    at.scale = monomial_node(graph, scale);
    if (degree == 2)
        return add_product(members, linear[0], linear[1], at, quadratic);
    return analyse_quadratic(members, degree ? linear[0] : ir_const(graph, 1), at, quadratic);
}

static bool analyse_quadratic(Members *members, Node *node, Product at, Quadratic *quadratic) {
    Graph *graph = members->graph;
    Node *const *operands = node->operands;
    if (!members_involve(members, node)) {
        Node *term = ir_where(graph, at.mask, ir_mul(graph, at.scale, node));
        quadratic->rest = ir_add(graph, quadratic->rest, ir_sum(graph, term, at.axes));
        return true;
    }
    Product other = at;
    if (node->op == OP_ADD || node->op == OP_SUB) {
        other.scale = node->op == OP_SUB ? ir_neg(graph, at.scale) : at.scale;
        return analyse_quadratic(members, operands[0], at, quadratic) &&
               analyse_quadratic(members, operands[1], other, quadratic);
    }
    if (node->op == OP_SELECT && !operands[0]->uses) {
        other.mask = ir_and(graph, at.mask, ir_not(graph, operands[0]));
        at.mask = ir_and(graph, at.mask, ir_not(graph, ir_not(graph, operands[0])));
        return analyse_quadratic(members, operands[1], at, quadratic) &&
               analyse_quadratic(members, operands[2], other, quadratic);
    }
    if (node->op == OP_SUM) {
        Axes fresh = axes_clone(graph, node->bound);
        at.axes = axes_union(graph, at.axes, fresh);
        return analyse_quadratic(members, ir_rename(graph, operands[0], node->bound, fresh), at, quadratic);
    }
    if (node->op == OP_MUL || node->op == OP_DIV)
        return analyse_product(members, node, at, quadratic);
    return add_product(members, node, ir_const(graph, 1), at, quadratic);
}

bool quadratic_of(Members *members, Node *node, Quadratic *quadratic) {
    Node *one = ir_const(members->graph, 1);
    *quadratic = (Quadratic){.rest = ir_const(members->graph, 0)};
    return analyse_quadratic(members, node, (Product){.mask = one, .scale = one}, quadratic);
}

bool law_is_normal(Graph *graph, const Law *law, Node **mean, Node **sd) {
    Variable *point = law->point;
    Members members = members_of(graph, (Variables){&point, 1, 1});
    Quadratic quadratic;
    if (law->event.count || law->type.support != SUPPORT_REAL ||
        !quadratic_of(&members, law->logpdf, &quadratic) || quadratic.products.count != 1)
        return false;
    const Product *product = quadratic.products.items;
    if (!product->square || product->axes.count || !ir_is(product->mask, 1) || product->left.parts.count != 1)
        return false;
    Node *slope = product->left.parts.items[0].coefficient;
    *mean = ir_neg(graph, ir_div(graph, product->left.constant, slope));

    Monomial variance = {.coefficient = -0.5}, root = {.coefficient = 1}, odd = {.coefficient = 1};
    monomial_expand(graph, &variance, product->scale, -1);
    monomial_expand(graph, &variance, slope, -2);
    odd.coefficient = variance.coefficient;
    for (long i = 0; i < variance.factors.count; i++) {
        Power factor = variance.factors.items[i];
        monomial_times(graph, factor.power % 2 ? &odd : &root, factor.node,
                       factor.power % 2 ? factor.power : factor.power / 2);
    }
    *sd = ir_mul(graph, monomial_node(graph, root), ir_sqrt(graph, monomial_node(graph, odd)));
    return true;
}
