#include "compiler/plan/analysis/addends.h"

#include "compiler/ir/monomial.h"

enum { DEEPEST_SUM = 32, MOST_ADDENDS = 200 };

static void add_addends(Graph *graph, Node *node, double weight, Addends *addends, int depth) {
    bool inside = node->uses && depth < DEEPEST_SUM && addends->count < MOST_ADDENDS;
    if (inside && (node->op == OP_ADD || node->op == OP_SUB)) {
        add_addends(graph, node->operands[0], weight, addends, depth + 1);
        add_addends(graph, node->operands[1], node->op == OP_ADD ? weight : -weight, addends, depth + 1);
    } else if (inside && node->op == OP_MUL && node->operands[0]->op == OP_CONST) {
        add_addends(graph, node->operands[1], weight * node->operands[0]->number, addends, depth + 1);
    } else if (node->uses) {
        Axes summed = node->op == OP_SUM ? node->bound : NO_AXES;
        Monomial unknown = monomial_of(graph, summed.count ? node->operands[0] : node),
                 data = monomial_take_data(graph, &unknown);
        PUSH(graph->context, *addends,
             (Addend){weight, node, monomial_node(graph, unknown), .predictor = monomial_node(graph, data),
                      .summed = summed});
    }
}

void addends_of(Graph *graph, Node *node, double weight, Addends *addends) {
    add_addends(graph, node, weight, addends, 0);
}
