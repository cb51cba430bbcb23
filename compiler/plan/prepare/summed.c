#include "compiler/plan/prepare/summed.h"

#include "compiler/ir/monomial.h"

#include <math.h>

/* A product of more probabilities than this might underflow. */
enum { MOST_FACTORS = 3, MOST_COMPONENTS = 1000 };

/* What `ir_logsumexp` made the node of, with its one axis; else NULL. */
static Node *logsumexp_table(Graph *graph, Node *node, Axis **level) {
    for (int i = 0; node->op == OP_ADD && i < 2; i++) {
        Node *sum = node->operands[i]->op == OP_LOG ? node->operands[i]->operands[0] : NULL;
        if (!sum || sum->op != OP_SUM || sum->bound.count != 1 || sum->operands[0]->op != OP_EXP)
            continue;
        Node *shifted = sum->operands[0]->operands[0];
        *level = sum->bound.at[0];
        if (shifted->op == OP_SUB && ir_logsumexp(graph, shifted->operands[0], sum->bound) == node)
            return shifted->operands[0];
    }
    return NULL;
}

/* The log of a product, factor by factor, if each is sure to be positive; else NULL. */
static Node *log_of_positive(Graph *graph, Node *node) {
    Monomial product = monomial_of(graph, node);
    Node *sum = product.coefficient > 0 ? ir_const(graph, log(product.coefficient)) : NULL;
    for (long i = 0; sum && i < product.factors.count; i++) {
        Node *factor = product.factors.items[i].node;
        const Variable *variable = node_variable(factor);
        bool positive = factor->op == OP_EXP || factor->op == OP_SQRT ||
                        (variable && (variable->type.support == SUPPORT_POSITIVE ||
                                      variable->type.support == SUPPORT_SIMPLEX));
        sum = positive
                  ? ir_add(graph, sum, ir_scale(graph, product.factors.items[i].power, ir_log(graph, factor)))
                  : NULL;
    }
    return sum;
}

/* The logs of the components, if the node is the log of their sum and they have params of their own. */
static Node *components_of(Graph *graph, Node *node, Axis **level) {
    Node *table = logsumexp_table(graph, node, level);
    if (node->op == OP_LOG && node->operands[0]->op == OP_SUM && node->operands[0]->bound.count == 1) {
        *level = node->operands[0]->bound.at[0];
        table = log_of_positive(graph, node->operands[0]->operands[0]);
    }
    if (!table || !(*level)->dim || (*level)->extent != (*level)->dim->size ||
        (*level)->extent > MOST_COMPONENTS)
        return NULL;
    Nodes uses = variable_uses(graph, table);
    bool own = false;
    for (long u = 0; u < uses.count; u++)
        own |= axes_has(uses.items[u]->axes, *level);
    return own ? table : NULL;
}

/* The node with the first mixture that it adds replaced by its components, over `level`; or NULL. */
static Node *opened(Graph *graph, Node *node, Axis **level) {
    Node *table = components_of(graph, node, level);
    for (int i = 0; !table && i < (node->op == OP_ADD ? 2 : node->op == OP_SUB); i++) {
        Node *operands[] = {node->operands[0], node->operands[1]};
        operands[i] = opened(graph, operands[i], level);
        if (operands[i] && !axes_has(operands[!i]->axes, *level))
            table = ir_rebuild(graph, node, operands);
    }
    return table;
}

static void lift_term(Plan *plan, long place) {
    Graph *graph = plan->graph;
    Term term = plan->terms.items[place];
    if (term.log->op == OP_SUM) {
        term.plates = axes_union(graph, term.plates, term.log->bound);
        term.log = term.log->operands[0];
    }
    Axis *level;
    Node *table = opened(graph, term.log, &level);
    if (!table || !axes_minus(term.plates, plan_problems(plan)).count)
        return;
    Variable like = {.name = context_format(plan->context, "the component of %s", term.factor->name),
                     .location = term.location};
    Variable *choice = plan_new_latent(plan, &like, axes_clone(graph, term.plates));
    choice->type = (Type){.support = SUPPORT_POSITION, .levels = (Dim *)level->dim};
    Node *use = ir_rename(graph, variable_node(graph, choice), choice->axes, term.plates);
    term.log = ir_at1(graph, table, level, use);
    plan->terms.items[place] = term;
    /* A cell that does not count would otherwise add 1 for each component. */
    Term idle = {term.plates, ir_const(graph, -log((double)level->extent)), ir_not(graph, term.mask),
                 .location = term.location};
    if (!ir_is(term.mask, 1))
        PUSH(plan->context, plan->terms, idle);
    PUSH(plan->context, plan->pending, choice);
    plan_decision(plan, choice);
}

void lift_mixtures(Plan *plan) {
    bool plain = plan->goal == GOAL_FIT && !plan->pending.count && !plan->alone;
    for (long i = 0; i < plan->free.count; i++)
        plain &= !plan->free.items[i]->weight;
    for (long t = 0; plain && t < plan->terms.count; t++) {
        const Term *term = &plan->terms.items[t];
        if (term->factor && term->factor->kind == FACTOR_TERM && term->log->uses == USES_PARAM)
            lift_term(plan, t);
    }
}

typedef struct {
    Graph *graph;
    Axis *level;
    Node *product; /* of what varies over the levels */
    Node *rest;    /* the logs of what does not */
    int factors;
} Gatherer;

static bool gather_logs(Gatherer *gatherer, Node *node, Node *live, bool negated) {
    Graph *graph = gatherer->graph;
    if (!axes_has(node->axes, gatherer->level)) {
        gatherer->rest =
            ir_binary(graph, negated ? OP_SUB : OP_ADD, gatherer->rest, ir_where(graph, live, node));
        return true;
    }
    if (node->op == OP_ADD || node->op == OP_SUB)
        return gather_logs(gatherer, node->operands[0], live, negated) &&
               gather_logs(gatherer, node->operands[1], live, negated != (node->op == OP_SUB));
    if (node->op == OP_SELECT && !axes_has(node->operands[0]->axes, gatherer->level) &&
        ir_is(node->operands[2], 0))
        return gather_logs(gatherer, node->operands[1], ir_and(graph, live, node->operands[0]), negated);
    if (node->op != OP_LOG || ++gatherer->factors > MOST_FACTORS)
        return false;
    gatherer->product = ir_binary(graph, negated ? OP_DIV : OP_MUL, gatherer->product,
                                  ir_select(graph, live, node->operands[0], ir_const(graph, 1)));
    return true;
}

Node *without_logs(Graph *graph, Node *node) {
    Gatherer gatherer = {.graph = graph, .product = ir_const(graph, 1), .rest = ir_const(graph, 0)};
    Node *table = logsumexp_table(graph, node, &gatherer.level);
    if (!table || !gather_logs(&gatherer, table, ir_const(graph, 1), false))
        return node;
    return ir_add(graph, gatherer.rest, ir_log(graph, ir_sum(graph, gatherer.product, AXES(gatherer.level))));
}
