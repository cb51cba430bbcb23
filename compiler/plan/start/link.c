#include "compiler/plan/start/link.h"

#include "compiler/ir/monomial.h"

typedef struct {
    Graph *graph;
    Members *members;
    Node *mask;
    Axes problems;
    Linearised at;
} Peeler;

bool affine_is_data(const Affine *affine) {
    bool data = !affine->constant->uses && affine->parts.count;
    for (long i = 0; i < affine->parts.count; i++) {
        const Part *part = &affine->parts.items[i];
        data &= !part->coefficient->uses;
        for (int k = 0; k < part->use->count; k++)
            data &= !part->use->operands[k]->uses;
    }
    return data;
}

static bool step(Peeler *peeler, Node *inner, Node *target, Node *slope) {
    peeler->at.predictor = inner;
    peeler->at.target = target;
    peeler->at.slope = ir_mul(peeler->graph, peeler->at.slope, slope);
    return true;
}

static bool undo_exponential(Peeler *peeler, Node *exponent) {
    peeler->at.exponential = true;
    peeler->at.one_sided = false;
    return step(peeler, exponent, ir_log(peeler->graph, peeler->at.target), peeler->at.target);
}

/* A root is steepest at 0, where noise would then give a few rows all the weight, so its slope is left out.
 */
static bool undo_power(Peeler *peeler, Node *base, double power) {
    Graph *graph = peeler->graph;
    Node *target = ir_binary(graph, OP_POW, peeler->at.target, ir_const(graph, 1 / power));
    peeler->at.one_sided = true;
    return step(peeler, base, target,
                power > 0 && power < 1 ? ir_const(graph, 1) : ir_div(graph, peeler->at.target, target));
}

/* The log of an exponential, or of a power that has data for its base or exponent; else NULL. */
static Node *exponent_of(Graph *graph, Node *node) {
    if (node->op == OP_POW &&
        (!node->operands[0]->uses || (!node->operands[1]->uses && node->operands[1]->axes.count)))
        return ir_mul(graph, node->operands[1], ir_log(graph, node->operands[0]));
    return node->op == OP_EXP ? node->operands[0] : NULL;
}

/* A real amplitude takes the sign of the larger data. */
static bool take_sign(Peeler *peeler, const Variable *amplitude, int power) {
    Graph *graph = peeler->graph;
    if (power % 2 == 0 || axes_size(amplitude->axes) != axes_size(peeler->problems) || peeler->at.sign)
        return false;
    Node *target = peeler->at.target, *size = ir_unary(graph, OP_ABS, target);
    Node *counted = ir_and(graph, peeler->mask, ir_binary(graph, OP_LESS, size, ir_const(graph, 1e150)));
    Node *votes = ir_where(graph, counted, ir_mul(graph, target, size));
    peeler->at.sign =
        ir_unary(graph, OP_SIGN, ir_sum(graph, votes, axes_minus(votes->axes, peeler->problems)));
    peeler->at.amplitude = amplitude;
    peeler->at.target = ir_mul(graph, peeler->at.sign, target);
    return true;
}

static bool undo_product(Peeler *peeler, Monomial unknown) {
    Graph *graph = peeler->graph;
    Node *sum = ir_const(graph, 0);
    const Variable *amplitude = NULL;
    for (long i = 0; i < unknown.factors.count; i++) {
        Power factor = unknown.factors.items[i];
        Node *log = exponent_of(graph, factor.node);
        if (!log) {
            if (amplitude || variables_find(peeler->members->variables, node_variable(factor.node)) < 0)
                return false;
            amplitude = node_variable(factor.node);
            if (amplitude->type.support == SUPPORT_REAL && !take_sign(peeler, amplitude, factor.power))
                return false;
            log = ir_log(graph, factor.node);
        }
        sum = ir_add(graph, sum, ir_scale(graph, factor.power, log));
    }
    return undo_exponential(peeler, sum);
}

static bool undo_factors(Peeler *peeler, Node *node) {
    Graph *graph = peeler->graph;
    Monomial unknown = monomial_of(graph, node);
    Node *known = monomial_node(graph, monomial_take_data(graph, &unknown));
    step(peeler, node, ir_div(graph, peeler->at.target, known), known);
    if (unknown.factors.count != 1)
        return unknown.factors.count && undo_product(peeler, unknown);
    Power only = unknown.factors.items[0];
    peeler->at.predictor = only.node;
    return only.power == 1 ? only.node != node : undo_power(peeler, only.node, only.power);
}

/* Undoes the outermost operation, if it has an inverse. */
static bool undo(Peeler *peeler) {
    Graph *graph = peeler->graph;
    Node *node = peeler->at.predictor, *target = peeler->at.target, *one = ir_const(graph, 1);
    Node *a = node->count ? node->operands[0] : NULL, *b = node->count > 1 ? node->operands[1] : NULL;
    if (exponent_of(graph, node))
        return undo_exponential(peeler, exponent_of(graph, node));
    switch (a ? node->op : OP_CONST) {
    case OP_ADD:
    case OP_SUB: {
        if (!b || (a->uses && b->uses))
            return false;
        b = node->op == OP_SUB ? ir_neg(graph, b) : b;
        peeler->at.one_sided = false;
        return step(peeler, a->uses ? a : b, ir_sub(graph, target, a->uses ? b : a), one);
    }
    case OP_MUL:
    case OP_DIV:
        return undo_factors(peeler, node);
    case OP_POW:
        return b && b->op == OP_CONST && undo_power(peeler, a, b->number);
    case OP_SQRT:
        return undo_power(peeler, a, 0.5);
    case OP_ABS:
        return undo_power(peeler, a, 1);
    case OP_LOG:
        peeler->at.one_sided = true;
        return step(peeler, a, ir_exp(graph, target), ir_exp(graph, ir_neg(graph, target)));
    case OP_SIGMOID:
        peeler->at.logistic = true;
        peeler->at.one_sided = false;
        return step(peeler, a, ir_log(graph, ir_div(graph, target, ir_sub(graph, one, target))),
                    ir_mul(graph, target, ir_sub(graph, one, target)));
    default:
        return false;
    }
}

typedef struct {
    const Variable *variable;
    bool to_zero;
} Unlogging;

static Node *unlogged(Graph *graph, Node *node, void *state) {
    const Unlogging *unlogging = state;
    if (node->op != OP_LOG || node_variable(node->operands[0]) != unlogging->variable)
        return node;
    return unlogging->to_zero ? ir_const(graph, 0) : node->operands[0];
}

/* Whether the predictor is affine, once each member that it reads only through its log stands for that. */
static bool is_linear(Peeler *peeler) {
    Graph *graph = peeler->graph;
    Linearised found = peeler->at;
    for (long i = 0; i < peeler->members->variables.count; i++) {
        Variable **member = &peeler->members->variables.items[i];
        Members one = members_of(graph, (Variables){member, 1, 1});
        if (!members_involve(&one, found.predictor) ||
            members_involve(
                &one, ir_rewrite(graph, found.predictor, USES_PARAM, unlogged, &(Unlogging){*member, true})))
            continue;
        found.predictor =
            ir_rewrite(graph, found.predictor, USES_PARAM, unlogged, &(Unlogging){*member, false});
        PUSH(graph->context, found.logged, *member);
    }
    if (!affine_of(peeler->members, found.predictor, &found.affine) || !affine_is_data(&found.affine))
        return false;
    peeler->at = found;
    return true;
}

bool linearise(Members *members, Node *node, Node *target, Node *mask, Axes problems, bool positive,
               Linearised *result) {
    Peeler peeler = {
        members->graph, members, mask, problems,
        .at = {node, .target = target, .slope = ir_const(members->graph, 1), .one_sided = positive}};
    while (!is_linear(&peeler))
        if (!members_involve(members, peeler.at.predictor) || !undo(&peeler))
            return false;
    *result = peeler.at;
    return true;
}
