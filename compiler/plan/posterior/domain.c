#include "compiler/plan/posterior/domain.h"

#include "compiler/check/support.h"
#include "compiler/lower/evaluate.h"

#include <math.h>

static const Domain LINE = {.known = true, .low = -INFINITY, .high = INFINITY};

/* `side` is 1 for an upper end, and -1 for a lower. */
static double outermost(Plan *plan, Node *end, double side) {
    Graph *graph = plan->graph;
    end = ir_scale(graph, side, plan_expand(plan, end));
    return side *
           (end->uses ? INFINITY : evaluate_number(graph, ir_reduce(graph, OP_MAXIMUM, end, end->axes)));
}

Domain domain_of_variable(Plan *plan, const Variable *variable) {
    Support support = variable->type.support;
    Domain domain = LINE;
    domain.known = !variable_is_choice(variable);
    domain.point = variable->role == ROLE_PARAM;
    domain.diagonal = support == SUPPORT_COVARIANCE;
    domain.whole = support == SUPPORT_COUNT;
    if (support == SUPPORT_INTERVAL) {
        domain.low = outermost(plan, variable->type.low, -1);
        domain.high = outermost(plan, variable->type.high, 1);
    } else if (support != SUPPORT_REAL && support != SUPPORT_ORDERED) {
        domain.low = support == SUPPORT_CORRELATION ? -1 : 0;
        domain.high = support == SUPPORT_CORRELATION || support == SUPPORT_SIMPLEX ? 1 : INFINITY;
    }
    return domain;
}

Domain domain_of_expression(Plan *plan, Node *node) {
    while (node->op == OP_GATHER)
        node = node->operands[0];
    const Variable *variable = node_variable(node);
    Domain domain = variable && !variable->process ? domain_of_variable(plan, variable) : LINE;
    if (variable && !domain.diagonal)
        return domain;
    domain = LINE;
    domain.known = !op_is_comparison(node->op);
    domain.point = !(node->uses & USES_LATENT);
    /* An estimate that may be 0, such as a square, has no logarithm to speak of. */
    if (support_sign(node) >= (domain.point ? SIGN_POSITIVE : SIGN_NOT_NEGATIVE))
        domain.low = 0;
    if (node->op == OP_SIGMOID)
        domain.high = 1;
    return domain;
}

Domain domain_of_prediction(Plan *plan, const Law *law) {
    Node *mean, *sd;
    return law_entry(law, "normal_mean") || law_is_normal(plan->graph, law, &mean, &sd) ? LINE : (Domain){0};
}
