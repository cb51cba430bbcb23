/* Expectations in closed form. An expression is multiplied out until the factors that hold the family's
 * latents are single cells and exponentials; products of those have known means. */
#include "compiler/plan/factor/normal/family.h"

enum { MOST_SUMMANDS = 2000 };

typedef struct {
    Family *family;
    Graph *graph;
    Axes axes;
    Summands *result;
} Expansion;

Marginal *family_marginal(const Family *family, const Node *use) {
    long place = variables_find(family->members.variables, node_variable(use));
    return place < 0 ? NULL : &family->marginals.items[place];
}

Node *marginal_at(Graph *graph, Node *expression, const Node *use) {
    return ir_at(graph, expression, node_variable(use)->axes, use->operands);
}

Axis *family_twin(Family *family, Axis *axis) {
    void **twin = table_value(family->graph->context, &family->twins, &axis->id, sizeof axis->id);
    if (!*twin)
        *twin = axis_clone(family->graph, axis);
    return *twin;
}

/* A new summand: this one times node^power. */
static Summand times(Graph *graph, Summand summand, Node *node, int power) {
    Monomial *product = &summand.product;
    product->factors.capacity = product->factors.count;
    product->factors.items = COPY(graph->context, Power, product->factors.items, product->factors.count);
    monomial_expand(graph, product, node, power);
    return summand;
}

static bool emit(const Expansion *expansion, Summand summand) {
    if (summand.product.coefficient != 0)
        PUSH(expansion->graph->context, *expansion->result, summand);
    return expansion->result->count <= MOST_SUMMANDS;
}

static bool in_same_row(const Node *a, const Node *b, int slot) {
    for (int i = 0; i < a->count; i++)
        if (i != slot && a->operands[i] != b->operands[i])
            return false;
    return a->payload == b->payload;
}

/* A cell's mean and variance, spike included. */
static Moments cell_moments(const Expansion *expansion, const Node *use, const Tilt *tilt) {
    Graph *graph = expansion->graph;
    const Marginal *marginal = family_marginal(expansion->family, use);
    Node *parts[] = {marginal->mean, marginal->variance, marginal->on};
    for (int i = 0; i < COUNT_OF(parts); i++)
        parts[i] = marginal_at(graph, parts[i], use);
    if (tilt->use && tilt->use->payload == use->payload) {
        Node *tilted[] = {tilt->mean, tilt->variance, tilt->on};
        for (int i = 0; i < COUNT_OF(parts); i++) {
            parts[i] = tilted[i];
            for (int slot = 0; slot < use->count; slot++)
                if (tilt->axis && tilt->use->operands[slot] == ir_iota(graph, tilt->axis))
                    parts[i] = ir_gather(graph, tilted[i], AXES(tilt->axis), &use->operands[slot]);
        }
    }
    Node *off = ir_sub(graph, ir_const(graph, 1), parts[2]);
    Node *spread = ir_add(graph, parts[1], ir_mul(graph, off, ir_square(graph, parts[0])));
    return (Moments){ir_mul(graph, parts[2], parts[0]), ir_mul(graph, parts[2], spread)};
}

static bool follows_tilt(Graph *graph, const Node *use, const Tilt *tilt) {
    if (!tilt->use || tilt->use->payload != use->payload)
        return true;
    int along = -1;
    for (int slot = 0; tilt->axis && slot < use->count; slot++)
        along = tilt->use->operands[slot] == ir_iota(graph, tilt->axis) ? slot : along;
    return in_same_row(use, tilt->use, along);
}

static Node *probed_mean(const Expansion *expansion, const Node *use, const Tilt *tilt) {
    Graph *graph = expansion->graph;
    const Variable *probe = family_marginal(expansion->family, use)->first_probe;
    Node *mean = cell_moments(expansion, use, tilt).mean;
    return probe ? ir_add(graph, mean, marginal_at(graph, variable_node(graph, probe), use)) : mean;
}

/* Learns along which axis two cells of one latent differ, and gives their probe, if there is one. */
static Node *note_pair(const Expansion *expansion, const Node *a, const Node *b) {
    Family *family = expansion->family;
    Graph *graph = expansion->graph;
    Marginal *marginal = family_marginal(family, a);
    Axes axes = marginal->variable->axes;
    for (int slot = 0; slot < a->count && !marginal->along; slot++)
        if (a->operands[slot] != b->operands[slot])
            marginal->along = axes.at[slot];
    int slot = axes_find(axes, marginal->along);
    family->conjugate &= in_same_row(a, b, slot) && (slot < 0 || axes.at[slot]->extent <= LONGEST_ROW);
    if (!marginal->second_probe)
        return ir_const(graph, 0);
    Node *probe = marginal_at(graph, variable_node(graph, marginal->second_probe), a);
    return slot < 0 ? probe : ir_at1(graph, probe, marginal->beside, b->operands[slot]);
}

/* The summand where two uses are one cell, times that cell's variance. */
static Summand on_diagonal(Graph *graph, Summand summand, const Node *a, const Node *b, Node *variance) {
    summand = times(graph, summand, variance, 1);
    for (int slot = 0; slot < a->count; slot++) {
        Node *index = b->operands[slot];
        if (index == a->operands[slot])
            continue;
        bool long_sum = index->op == OP_IOTA && axes_has(summand.summed, index->made.at[0]) &&
                        index->made.at[0]->extent > LONGEST_ROW && in_same_row(a, b, slot) &&
                        index->made.at[0]->extent == node_variable(a)->axes.at[slot]->extent;
        if (!long_sum) {
            summand = times(graph, summand, ir_binary(graph, OP_EQUAL, a->operands[slot], index), 1);
            continue;
        }
        Node *whole = ir_at(graph, monomial_node(graph, summand.product), index->made, &a->operands[slot]);
        summand = (Summand){monomial_of(graph, whole), axes_minus(summand.summed, index->made)};
    }
    return summand;
}

/* Multiplies by the mean of a product of cells. Different latents are independent. */
static bool expect_cells(const Expansion *expansion, Summand summand, Nodes cells, const Tilt *tilt) {
    Graph *graph = expansion->graph;
    if (!cells.count)
        return emit(expansion, summand);
    Node *first = cells.items[0], *second = NULL;
    Nodes others = {0};
    for (long i = 1; i < cells.count; i++) {
        if (cells.items[i]->payload != first->payload)
            PUSH(graph->context, others, cells.items[i]);
        else if (second)
            return false;
        else
            second = cells.items[i];
    }
    if (!follows_tilt(graph, first, tilt) || (second && !follows_tilt(graph, second, tilt)))
        return false;
    if (!second)
        return expect_cells(expansion, times(graph, summand, probed_mean(expansion, first, tilt), 1), others,
                            tilt);
    Moments own = cell_moments(expansion, first, tilt);
    Summand means =
        times(graph, times(graph, summand, own.mean, 1), cell_moments(expansion, second, tilt).mean, 1);
    return expect_cells(expansion, means, others, tilt) &&
           expect_cells(expansion, on_diagonal(graph, summand, first, second, own.variance), others, tilt) &&
           expect_cells(expansion, times(graph, summand, note_pair(expansion, first, second), 1), others,
                        tilt);
}

static bool has_plain_indices(Family *family, const Node *use) {
    for (int i = 0; i < use->count; i++)
        if (members_involve(&family->members, use->operands[i]))
            return false;
    return true;
}

static bool expect_atoms(const Expansion *expansion, Summand summand) {
    Family *family = expansion->family;
    Graph *graph = expansion->graph;
    Summand rest = {{.coefficient = summand.product.coefficient}, summand.summed};
    Node *exponent = ir_const(graph, 0);
    Nodes cells = {0};
    for (long i = 0; i < summand.product.factors.count; i++) {
        Power factor = summand.product.factors.items[i];
        if (!members_involve(&family->members, factor.node))
            monomial_times(graph, &rest.product, factor.node, factor.power);
        else if (factor.node->op == OP_EXP)
            exponent = ir_add(graph, exponent, ir_scale(graph, factor.power, factor.node->operands[0]));
        else if (factor.power < 0 || !family_marginal(family, factor.node) ||
                 !has_plain_indices(family, factor.node))
            return false;
        else
            for (int k = 0; k < factor.power; k++)
                PUSH(graph->context, cells, factor.node);
    }
    Tilt tilt = {0};
    if (!ir_is(exponent, 0)) {
        family->conjugate = false;
        if (!family_tilt(family, exponent, summand.summed, &tilt))
            return false;
        monomial_times(graph, &rest.product, tilt.value, 1);
    }
    return expect_cells(expansion, rest, cells, &tilt);
}

static bool expand(const Expansion *expansion, Summand summand);

/* The addends that hold no member stay together in `plain`, so that a residual is formed before squaring. */
static bool expand_addends(const Expansion *expansion, Summand rest, Node *node, double sign, Node **plain) {
    Graph *graph = expansion->graph;
    if (!members_involve(&expansion->family->members, node)) {
        *plain = ir_add(graph, *plain, ir_scale(graph, sign, node));
        return true;
    }
    if (node->op != OP_ADD && node->op != OP_SUB)
        return expand(expansion, times(graph, rest, ir_scale(graph, sign, node), 1));
    return expand_addends(expansion, rest, node->operands[0], sign, plain) &&
           expand_addends(expansion, rest, node->operands[1], node->op == OP_ADD ? sign : -sign, plain);
}

static bool expand_sum(const Expansion *expansion, Summand rest, const Node *sum) {
    Graph *graph = expansion->graph;
    Axes opened = sum->bound, taken = axes_union(graph, expansion->axes, rest.summed);
    if (taken.count + opened.count >= MAX_AXES - 1)
        return false;
    for (int i = 0; i < opened.count; i++)
        while (axes_has(taken, opened.at[i]))
            opened.at[i] = family_twin(expansion->family, opened.at[i]);
    rest.summed = axes_union(graph, rest.summed, opened);
    return expand(expansion, times(graph, rest, ir_rename(graph, sum->operands[0], sum->bound, opened), 1));
}

/* E (if x != 0 then a else b) = E a + P(x = 0) (b - a at 0), where x is the only latent value in reach. */
static bool expand_spike(const Expansion *expansion, Summand rest, const Node *choice) {
    Graph *graph = expansion->graph;
    Family *family = expansion->family;
    Node *use = choice->operands[0], *zero = ir_const(graph, 0);
    const Marginal *marginal = family_marginal(family, use);
    if (!marginal)
        return false;
    Node *jump = ir_replace(graph, ir_sub(graph, choice->operands[2], choice->operands[1]), 1, &use, &zero);
    Node *on = marginal->on_probe ? ir_add(graph, marginal->on, variable_node(graph, marginal->on_probe))
                                  : marginal->on;
    Node *off = ir_sub(graph, ir_const(graph, 1), marginal_at(graph, on, use));
    if (members_involve(&family->members, ir_mul(graph, jump, monomial_node(graph, rest.product))))
        return false;
    return expand(expansion, times(graph, rest, choice->operands[1], 1)) &&
           (off == zero || emit(expansion, times(graph, rest, ir_mul(graph, off, jump), 1)));
}

static bool expand_choice(const Expansion *expansion, Summand rest, const Node *choice) {
    Graph *graph = expansion->graph;
    if (members_involve(&expansion->family->members, choice->operands[0]))
        return expand_spike(expansion, rest, choice);
    Node *no = ir_not(graph, choice->operands[0]);
    return expand(expansion, times(graph, rest, ir_mul(graph, ir_not(graph, no), choice->operands[1]), 1)) &&
           expand(expansion, times(graph, rest, ir_mul(graph, no, choice->operands[2]), 1));
}

/* `rest` times one factor that is not an atom. */
static bool expand_factor(const Expansion *expansion, Summand rest, Node *node) {
    Graph *graph = expansion->graph;
    Node *plain = ir_const(graph, 0), *inner = node->operands[0];
    switch (node->op) {
    case OP_ADD:
    case OP_SUB:
        return expand_addends(expansion, rest, node, 1, &plain) &&
               expand(expansion, times(graph, rest, plain, 1));
    case OP_SUM:
        return expand_sum(expansion, rest, node);
    case OP_SELECT:
        return expand_choice(expansion, rest, node);
    case OP_GATHER:
        for (int i = 1; i < node->count; i++)
            if (members_involve(&expansion->family->members, node->operands[i]))
                return false;
        return expand(expansion, times(graph, rest, ir_at(graph, inner, node->bound, node->operands + 1), 1));
    case OP_PRODUCT:
        return inner->op == OP_EXP &&
               expand(expansion,
                      times(graph, rest, ir_exp(graph, ir_sum(graph, inner->operands[0], node->bound)), 1));
    case OP_EQUAL: /* with 0, as in the probability of a spike */
        return ir_is(inner, 0) && family_marginal(expansion->family, node->operands[1]) &&
               expand_spike(expansion, rest, ir_select(graph, node->operands[1], plain, ir_const(graph, 1)));
    default:
        return false;
    }
}

static bool expand(const Expansion *expansion, Summand summand) {
    for (long i = 0; i < summand.product.factors.count && summand.product.coefficient != 0; i++) {
        Power factor = summand.product.factors.items[i];
        if (factor.node->op != OP_EXP && factor.node->op != OP_VARIABLE &&
            members_involve(&expansion->family->members, factor.node))
            return factor.power > 0 &&
                   expand_factor(expansion, times(expansion->graph, summand, factor.node, -1), factor.node);
    }
    return summand.product.coefficient == 0 || expect_atoms(expansion, summand);
}

bool family_expect(Family *family, Node *node, Axes axes, Summands *result) {
    Expansion expansion = {family, family->graph, axes_union(family->graph, axes, node->axes), result};
    return expand(&expansion, (Summand){.product = monomial_of(family->graph, node)});
}

/* Sums over the axes that pass through a gather are taken inside it, where a symmetric statistic is packed.
 */
Node *family_sum(Graph *graph, Monomial product, Axes over) {
    for (long i = 0; i < product.factors.count; i++) {
        Node *gather = product.factors.items[i].node;
        if (gather->op != OP_GATHER || product.factors.items[i].power != 1)
            continue;
        Axes steering = {0};
        for (int k = 1; k < gather->count; k++)
            steering = axes_union(graph, steering, gather->operands[k]->axes);
        Axes rows = axes_minus(axes_common(gather->axes, over), steering);
        Monomial outside = times(graph, (Summand){.product = product}, gather, -1).product;
        Monomial inside = monomial_take(graph, &outside, rows);
        Axes met = monomial_node(graph, inside)->axes;
        if (!rows.count || steering.count < 2 ||
            axes_common(met, axes_union(graph, steering, gather->bound)).count)
            continue;
        monomial_times(graph, &inside, gather->operands[0], 1);
        Node *packed = monomial_sum(graph, inside, rows);
        monomial_times(graph, &outside, ir_gather(graph, packed, gather->bound, gather->operands + 1), 1);
        return monomial_sum(graph, outside, axes_minus(over, rows));
    }
    return monomial_sum(graph, product, over);
}
