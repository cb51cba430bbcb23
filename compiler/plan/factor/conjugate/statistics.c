/* Statistics are told by their values, and the terms that read them by their degree, so no wording matters.
 */
#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/factor/conjugate/family.h"

#include <math.h>

/* Values inside any support, each half of the one before. */
static const double TRIED[] = {0.4, 0.2, 0.1};

static bool agree(double a, double b) { return fabs(a - b) <= 1e-9 * (fabs(a) + fabs(b)); }

static Node *uniform_value(Graph *graph, const ConjugateFactor *factor, double value) {
    Axes event = factor->variable->law->event;
    return factor->matrix ? ir_scale(graph, value,
                                     ir_binary(graph, OP_EQUAL, ir_iota(graph, event.at[0]),
                                               ir_iota(graph, event.at[1])))
                          : ir_const(graph, value);
}

/* The first cell of an expression of the point, at each of the tried values; NaN if it has other unknowns. */
static void try_statistic(Graph *graph, const ConjugateFactor *factor, Node *node, double *values) {
    for (int i = 0; i < COUNT_OF(TRIED); i++) {
        Node *value =
            variable_bind(graph, node, factor->variable->law->point, uniform_value(graph, factor, TRIED[i]));
        values[i] = value->uses ? NAN : *evaluate_array(graph, value, value->axes);
    }
}

static Statistic statistic_of(Graph *graph, const ConjugateFactor *factor, Node *node) {
    double at[COUNT_OF(TRIED)],
        size = factor->matrix ? (double)factor->variable->law->event.at[0]->extent : 1;
    try_statistic(graph, factor, node, at);
    double power = round(2 * log2(at[0] / at[1])) / 2, slope = at[0] / log(TRIED[0]);
    if (power != 0 && agree(at[0], at[1] * exp2(power)) && agree(at[1], at[2] * exp2(power)))
        return (Statistic){STATISTIC_POWER, at[0] / pow(TRIED[0], power), power, node};
    if (agree(at[1], slope * log(TRIED[1])) && agree(at[2], slope * log(TRIED[2])))
        return (Statistic){STATISTIC_LOG, slope / size, 0, node};
    return (Statistic){STATISTIC_OTHER, isnan(at[0]) ? NAN : 1, 0, node};
}

bool conjugate_open(Plan *plan, Variable *variable, ConjugateFactor *factor) {
    const Conjugate *declared = variable->law->conjugate;
    *factor = (ConjugateFactor){variable, declared, .matrix = variable->law->event.count == 2};
    factor->gap = ir_const(plan->graph, 1);
    for (int i = 0; i < declared->count; i++) {
        factor->statistics[i] = statistic_of(plan->graph, factor, declared->statistics[i]);
        if (isnan(factor->statistics[i].coefficient))
            return false;
        if (factor->statistics[i].kind < factor->statistics[factor->matched].kind)
            factor->matched = i;
    }
    const Statistic *matched = &factor->statistics[factor->matched],
                    *other = &factor->statistics[!factor->matched];
    if (factor->matrix)
        return declared->count == 2 && fabs(matched->power) == 1 && other->kind == STATISTIC_LOG;
    return matched->kind != STATISTIC_OTHER && (declared->count == 1 || !variable->law->event.count);
}

Node *conjugate_stand_in(Graph *graph, const ConjugateFactor *factor, Node *expected) {
    const Statistic *matched = &factor->statistics[factor->matched];
    Axes event = factor->variable->law->event;
    expected = ir_scale(graph, 1 / matched->coefficient, expected);
    return matched->kind == STATISTIC_LOG ? ir_exp(graph, expected)
           : matched->power == 1          ? expected
           : factor->matrix               ? ir_inverse(graph, expected, event.at[0], event.at[1])
           : matched->power == -1         ? ir_div(graph, ir_const(graph, 1), expected)
                                  : ir_binary(graph, OP_POW, expected, ir_const(graph, 1 / matched->power));
}

Node *conjugate_at_naturals(Graph *graph, const ConjugateFactor *factor, Node *node) {
    for (int i = 0; i < factor->declared->count; i++)
        node = variable_bind_openly(graph, node, factor->declared->naturals[i],
                                    variable_node(graph, factor->naturals[i]));
    return node;
}

static Node *total_of(Graph *graph, const Variable *variable, Node *node, Axes over) {
    if (node->op == OP_SELECT && !axes_common(node->operands[0]->axes, over).count)
        return ir_select(graph, node->operands[0], total_of(graph, variable, node->operands[1], over),
                         total_of(graph, variable, node->operands[2], over));
    bool whole = node_variable(node) == variable &&
                 node->operands[node->count - 1] == ir_iota(graph, over.at[0]) &&
                 over.at[0]->extent == variable->axes.at[node->count - 1]->extent;
    for (int i = 0; whole && i + 1 < node->count; i++)
        whole = !axes_common(node->operands[i]->axes, over).count;
    return whole ? ir_const(graph, 1) : ir_sum(graph, node, over);
}

static Node *within_support(Graph *graph, Node *node, void *state) {
    const Variable *variable = state;
    Support support = variable->type.support;
    if (node->op == OP_SUM && node->bound.count == 1 && support == SUPPORT_SIMPLEX)
        return total_of(graph, variable, node->operands[0], node->bound);
    if (node->op == OP_SELECT && node_variable(node->operands[0]) == variable &&
        support != SUPPORT_COVARIANCE)
        return node->operands[1];
    if (!op_is_comparison(node->op) || support == SUPPORT_COVARIANCE)
        return node;
    int side = node_variable(node->operands[1]) == variable;
    Node *operands[] = {node->operands[0], node->operands[1]};
    if (node_variable(operands[side]) != variable ||
        !(ir_is(operands[!side], 0) || (ir_is(operands[!side], 1) && support != SUPPORT_POSITIVE)))
        return node;
    operands[side] = ir_const(graph, TRIED[0]);
    return ir_rebuild(graph, node, operands);
}

Node *conjugate_inside(Graph *graph, const ConjugateFactor *factor, Node *log) {
    return ir_rewrite(graph, log, USES_LATENT, within_support, factor->variable);
}

typedef struct {
    Graph *graph;
    const ConjugateFactor *factor;
    Members members;
} Reader;

/* The one use through which a node reads the latent, apart from its places along the event; or NULL. */
static Node *sole_use(Reader *reader, Node *node) {
    Nodes uses = variable_uses(reader->graph, node);
    int plates = reader->factor->variable->axes.count - (reader->factor->matrix ? 2 : 0);
    Node *found = NULL;
    for (long u = 0; u < uses.count; u++) {
        Node *use = uses.items[u];
        if (node_variable(use) != reader->factor->variable)
            continue;
        for (int i = 0; i < plates; i++)
            if ((found && found->operands[i] != use->operands[i]) ||
                axes_minus(use->operands[i]->axes, node->axes).count)
                return NULL;
        found = use;
    }
    return found;
}

/* The k for which scaling the latent by t scales the node by t^k; NaN if there is none. */
static double degree(Reader *reader, Node *node) {
    if (!members_involve(&reader->members, node))
        return 0;
    if (node->op == OP_VARIABLE)
        return node_variable(node) == reader->factor->variable ? 1 : NAN;
    double first = degree(reader, node->operands[0]);
    Node *last = node->operands[node->count - 1];
    switch (node->op) {
    case OP_MUL:
    case OP_GATE:
        return first + degree(reader, last);
    case OP_DIV:
        return first - degree(reader, last);
    case OP_SQRT:
        return first / 2;
    case OP_POW:
        return last->op == OP_CONST ? first * last->number : NAN;
    case OP_ADD:
    case OP_SUB:
        return first == degree(reader, last) ? first : NAN;
    case OP_SELECT:
        return first != 0 ? NAN
               : ir_is(last, 0) || degree(reader, last) == degree(reader, node->operands[1])
                   ? degree(reader, node->operands[1])
                   : NAN;
    case OP_SUM:
    case OP_GATHER:
        return node->count == 1 || degree(reader, last) == 0 ? first : NAN;
    case OP_CALL:
        return first * ir_matrix_power(node);
    default:
        return NAN;
    }
}

static Node *gap_at(const Reader *reader, const Node *use) {
    return ir_at(reader->graph, reader->factor->gap, reader->factor->variable->axes, use->operands);
}

/* The excess of an expression of one number that is affine in the statistic that is not matched; or NULL. */
static Node *excess_by_values(Reader *reader, Node *node, bool logged) {
    const ConjugateFactor *factor = reader->factor;
    const Statistic *other = &factor->statistics[!factor->matched];
    Node *use = sole_use(reader, node);
    if (!use || factor->declared->count == 1 || factor->variable->law->event.count)
        return NULL;
    double own[COUNT_OF(TRIED)], theirs[COUNT_OF(TRIED)];
    for (int i = 0; i < COUNT_OF(TRIED); i++) {
        Node *value = ir_replace(reader->graph, node, 1, &use, (Node *[]){ir_const(reader->graph, TRIED[i])});
        own[i] = value->op != OP_CONST ? NAN : logged ? log(value->number) : value->number;
    }
    try_statistic(reader->graph, factor, other->node, theirs);
    double slope = (own[0] - own[1]) / (theirs[0] - theirs[1]);
    return agree(own[1] - own[2], slope * (theirs[1] - theirs[2]))
               ? ir_scale(reader->graph, slope * other->coefficient, gap_at(reader, use))
               : NULL;
}

typedef Node *(*Excess)(Reader *reader, Node *node);

/* The same operation on the excesses of the operands from `first` up to `end`, if it is linear in those. */
static Node *passed_through(Reader *reader, Node *node, Op op, int first, int end, Excess excess) {
    Node **operands = COPY(reader->graph->context, Node *, node->operands, node->count);
    for (int i = 0; i < node->count; i++) {
        if (i < first || i >= end ? members_involve(&reader->members, operands[i])
                                  : !(operands[i] = excess(reader, operands[i])))
            return NULL;
    }
    return op == node->op ? ir_rebuild(reader->graph, node, operands)
                          : ir_binary(reader->graph, op, operands[0], operands[1]);
}

/* Of the node's log. The diagonal of a matrix's root shares out the log of its determinant. */
static Node *excess_of_log(Reader *reader, Node *node) {
    const ConjugateFactor *factor = reader->factor;
    Graph *graph = reader->graph;
    if (!members_involve(&reader->members, node))
        return ir_const(graph, 0);
    Node *use = sole_use(reader, node), *inner;
    double power = degree(reader, node);
    bool cell = use && (factor->matrix ? node->op == OP_GATHER && node->operands[0]->op == OP_CALL : true);
    if (cell && !isnan(power)) {
        double size = factor->matrix ? (double)factor->variable->law->event.at[0]->extent : 1;
        return factor->statistics[factor->matched].kind == STATISTIC_LOG ? ir_const(graph, 0)
               : factor->statistics[!factor->matched].kind == STATISTIC_LOG
                   ? ir_scale(graph, power / size, gap_at(reader, use))
                   : NULL;
    }
    switch (node->op) {
    case OP_MUL:
    case OP_DIV:
        return passed_through(reader, node, node->op == OP_MUL ? OP_ADD : OP_SUB, 0, 2, excess_of_log);
    case OP_SELECT:
        return passed_through(reader, node, OP_SELECT, 1, 3, excess_of_log);
    case OP_GATHER:
        return passed_through(reader, node, OP_GATHER, 0, 1, excess_of_log);
    case OP_SQRT:
        return (inner = excess_of_log(reader, node->operands[0])) ? ir_scale(graph, 0.5, inner) : NULL;
    default:
        return excess_by_values(reader, node, true);
    }
}

static Node *excess_of(Reader *reader, Node *node) {
    const Statistic *matched = &reader->factor->statistics[reader->factor->matched];
    Node *excess = NULL;
    if (!members_involve(&reader->members, node) ||
        (matched->kind == STATISTIC_POWER && degree(reader, node) == matched->power &&
         sole_use(reader, node)))
        return ir_const(reader->graph, 0);
    switch (node->op) {
    case OP_ADD:
    case OP_SUB:
        return passed_through(reader, node, node->op, 0, 2, excess_of);
    case OP_SELECT:
        return passed_through(reader, node, node->op, 1, 3, excess_of);
    case OP_SUM:
    case OP_GATHER:
    case OP_DIV:
        return passed_through(reader, node, node->op, 0, 1, excess_of);
    case OP_MUL:
    case OP_GATE: {
        int side = members_involve(&reader->members, node->operands[1]);
        return passed_through(reader, node, node->op, side, side + 1, excess_of);
    }
    case OP_LOG:
        excess = excess_of_log(reader, node->operands[0]);
        /* fall through */
    default:
        return excess ? excess : excess_by_values(reader, node, false);
    }
}

Node *conjugate_excess(Graph *graph, const ConjugateFactor *factor, Node *log) {
    Reader reader = {graph, factor, members_of(graph, (Variables){(Variable **)&factor->variable, 1, 1})};
    return excess_of(&reader, log);
}
