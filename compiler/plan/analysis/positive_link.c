#include "compiler/plan/analysis/positive_link.h"

#include "compiler/ir/monomial.h"

#include <math.h>

Link link_of(Graph *graph, Node *node) {
    for (int i = 0; node->op == OP_ADD && i < node->count; i++) {
        const Node *ramp = node->operands[i];
        if (ramp->op == OP_SELECT && node->operands[!i]->op == OP_LOG1P &&
            ir_softplus(graph, ramp->operands[2]) == node)
            return (Link){ramp->operands[2], 1, true};
    }
    Monomial exponent = node->op == OP_EXP ? monomial_of(graph, node->operands[0]) : (Monomial){0};
    double size = fabs(exponent.coefficient);
    bool plain = exponent.factors.count == 1 && exponent.factors.items[0].power == 1 &&
                 (size == 0.5 || size == 1 || size == 2);
    return (Link){plain ? exponent.factors.items[0].node : NULL, exponent.coefficient, false};
}

Node *link_inverse(Graph *graph, Link link, Node *value) {
    if (!link.soft)
        return ir_log(graph, value);
    return ir_add(graph, value,
                  ir_log(graph, ir_neg(graph, ir_unary(graph, OP_EXPM1, ir_neg(graph, value)))));
}

Node *cancel_link(Graph *graph, Node *node) {
    Link link = link_of(graph, node);
    for (int i = 0; link.argument && i < link.argument->count; i++) {
        Node *use = link.argument->operands[i];
        if (node_variable(use) && node_variable(use)->type.support == SUPPORT_POSITIVE &&
            link_inverse(graph, link, use) == link.argument)
            return ir_binary(graph, OP_POW, use, ir_const(graph, link.power));
    }
    return node;
}
