#include "compiler/plan/start/positive.h"

#include "compiler/ir/monomial.h"
#include "compiler/plan/analysis/positive_link.h"

#include <math.h>

static void convert(Plan *plan, Node *scale) {
    Graph *graph = plan->graph;
    Link link = link_of(graph, scale);
    const Variable *real = link.argument ? node_variable(link.argument) : NULL;
    long place = real ? variables_find(plan->free, real) : -1;
    if (place < 0 || real->type.support != SUPPORT_REAL || real->weight || real->start || real->start_law ||
        real->initial)
        return;
    Variable *positive = plan->free.items[place] = plan_new_latent(plan, real, real->axes);
    positive->name = context_format(plan->context, "%s(%s)", link.soft ? "softplus" : "exp", real->name);
    positive->role = ROLE_PARAM;
    positive->type.support = SUPPORT_POSITIVE;
    plan_define(plan, real, link_inverse(graph, link, variable_node(graph, positive)));
}

/* The scales of a density are its divisors. */
static void convert_divisors(Plan *plan, Node *log) {
    Nodes all = ir_postorder(plan->graph, 1, &log);
    for (long n = 0; n < all.count; n++) {
        Monomial divisor =
            all.items[n]->op == OP_DIV ? monomial_of(plan->graph, all.items[n]->operands[1]) : (Monomial){0};
        for (long i = 0; i < divisor.factors.count; i++) {
            Node *factor = divisor.factors.items[i].node;
            convert(plan, factor->op == OP_SQRT ? factor->operands[0] : factor);
        }
    }
}

static void convert_spread(Plan *plan, Node *spread) {
    Nodes all = ir_postorder(plan->graph, 1, &spread);
    for (long n = 0; n < all.count; n++)
        convert(plan, all.items[n]);
}

void convert_log_scales(Plan *plan) {
    NormalPrior prior;
    for (long i = 0; i < plan->pending.count; i++)
        if (plan_normal_prior(plan, plan->pending.items[i], &prior))
            convert_spread(plan, prior.spread);
    for (const Term *term = plan->terms.items; term < plan->terms.items + plan->terms.count; term++)
        if (term->covariance)
            convert_spread(plan, term->covariance);
        else
            convert_divisors(plan, term->log);
}

static bool reads_every_cell(const Node *use) {
    const Variable *variable = node_variable(use);
    bool every = use->axes.count == use->count;
    for (int i = 0; i < use->count; i++)
        every &= use->operands[i]->op == OP_IOTA &&
                 use->operands[i]->made.at[0]->extent == variable->axes.at[i]->extent;
    return every;
}

/* A branch that unknowns choose may be guarding against the very case. */
static bool is_under_log(Graph *graph, Node *node, const Variable *variable, Table *seen) {
    if (!(node->uses & USES_PARAM) || ir_noted(seen, node) ||
        (node->op == OP_SELECT && node->operands[0]->uses))
        return false;
    *ir_note(graph, seen, node) = node;
    if ((node->op == OP_LOG || node->op == OP_SQRT) && node_variable(node->operands[0]) == variable)
        return reads_every_cell(node->operands[0]);
    for (int i = 0; i < node->count; i++)
        if (is_under_log(graph, node->operands[i], variable, seen))
            return true;
    return false;
}

bool must_be_positive(Plan *plan, const Variable *variable) {
    Table seen = {0};
    for (long t = 0; t < plan->original.count && !variable->weight; t++)
        if (is_under_log(plan->graph, plan->original.items[t].log, variable, &seen))
            return true;
    return false;
}
