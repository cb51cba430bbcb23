#include "compiler/plan/analysis/known.h"

#include "compiler/check/support.h"
#include "compiler/lower/evaluate.h"

#include <math.h>

enum { DEEPEST = 10 };

typedef struct {
    Graph *graph;
    Table known, tainted, done;
    Node *needed;
} Analysis;

/* These keep a constant 0 in sight, so that most models evaluate nothing. */
static Node *either(Graph *graph, Node *a, Node *b) {
    return ir_is(a, 0) || ir_is(b, 1) ? b : ir_is(b, 0) || ir_is(a, 1) ? a : ir_or(graph, a, b);
}

static Node *ever(Graph *graph, Node *condition) {
    if (condition->op == OP_CONST)
        return condition;
    bool never = evaluate_number(graph, ir_reduce(graph, OP_MAXIMUM, condition, condition->axes)) == 0;
    return never ? ir_const(graph, 0) : condition;
}

static Node *equals(Graph *graph, Known known, double number) {
    return ir_and(graph, known.where, ir_binary(graph, OP_EQUAL, known.value, ir_const(graph, number)));
}

static Node *is_positive(Graph *graph, const Node *node) {
    return ir_const(graph, support_sign(node) == SIGN_POSITIVE);
}

/* The cells that `known` has not settled yet get `value` where the condition holds. */
static Known settled(Graph *graph, Known known, Node *condition, Node *value) {
    if (!ir_is(condition, 0))
        known.value = ir_select(graph, known.where, known.value, value);
    known.where = either(graph, known.where, condition);
    return known;
}

static Known through_choice(Graph *graph, const Known *parts) {
    Known test = parts[0], yes = parts[1], no = parts[2];
    Node *agree =
        ir_and(graph, ir_and(graph, yes.where, no.where), ir_binary(graph, OP_EQUAL, yes.value, no.value));
    Node *where = ir_select(graph, test.where, ir_select(graph, test.value, yes.where, no.where), agree);
    return (Known){
        where, ir_select(graph, test.value, yes.value, no.value),
        ever(graph, ir_and(graph, where, ir_select(graph, test.value, yes.infinite, no.infinite)))};
}

static Known through_map(Graph *graph, Node *node, const Known *parts) {
    Known a = parts[0], b = parts[node->count - 1];
    Node *zero = ir_const(graph, 0), *pole = zero, *left = node->operands[0],
         *right = node->operands[node->count - 1];
    Known known = {ir_and(graph, a.where, node->count > 1 ? b.where : ir_const(graph, 1)), zero, zero};
    if (!ir_is(known.where, 0))
        known.value = ir_rebuild(graph, node, (Node *[]){a.value, b.value});
    switch (node->op) {
    case OP_ADD:
    case OP_SUB:
        known = settled(graph, known, a.infinite, a.value);
        if (!ir_is(b.infinite, 0))
            known = settled(graph, known, b.infinite,
                            ir_select(graph, a.infinite, a.value, ir_binary(graph, node->op, zero, b.value)));
        break;
    case OP_MUL:
    case OP_GATE:
        known = settled(graph, known, ir_and(graph, b.infinite, is_positive(graph, left)), b.value);
        known = settled(graph, known, ir_and(graph, a.infinite, is_positive(graph, right)), a.value);
        known = settled(graph, known, either(graph, equals(graph, a, 0), equals(graph, b, 0)), zero);
        break;
    case OP_DIV:
        known = settled(graph, known, ir_and(graph, a.infinite, is_positive(graph, right)), a.value);
        known = settled(graph, known, equals(graph, a, 0), zero);
        pole = equals(graph, b, 0);
        break;
    case OP_POW:
        known = settled(graph, known, ir_and(graph, equals(graph, a, 0), is_positive(graph, right)), zero);
        break;
    case OP_LOG_RISING:
        known = settled(graph, known, equals(graph, b, 0), zero);
        break;
    case OP_LOG:
    case OP_LOG1P:
        pole = equals(graph, a, node->op == OP_LOG ? 0 : -1);
        break;
    default:
        break;
    }
    Node *suspect =
        either(graph, ever(graph, ir_and(graph, known.where, pole)), either(graph, a.infinite, b.infinite));
    if (!ir_is(suspect, 0))
        known.infinite = ever(
            graph, equals(graph, (Known){known.where, ir_unary(graph, OP_ABS, known.value), zero}, INFINITY));
    return known;
}

static Known through_reduction(Graph *graph, const Node *node, Known part) {
    Node *all = ir_not(graph, ir_reduce(graph, OP_MAXIMUM, ir_not(graph, part.where), node->bound));
    Node *any = ir_reduce(graph, OP_MAXIMUM, part.infinite, node->bound);
    Known known = {node->op == OP_SUM ? either(graph, all, any) : all,
                   ir_reduce(graph, node->op, ir_where(graph, part.where, part.value), node->bound), any};
    if (!ir_is(any, 0))
        known.infinite = ever(
            graph, equals(graph, (Known){known.where, ir_unary(graph, OP_ABS, known.value), any}, INFINITY));
    return known;
}

static Known analyse(Analysis *analysis, Node *node) {
    Graph *graph = analysis->graph;
    const Known *earlier = (const Known *)ir_noted(&analysis->known, node);
    if (earlier)
        return *earlier;
    Node *zero = ir_const(graph, 0);
    Known known = {zero, zero, ir_const(graph, node->op == OP_CONST && isinf(node->number))}, parts[3] = {0};
    bool plain_gather = node->op == OP_GATHER;
    for (int i = 1; plain_gather && i < node->count; i++)
        plain_gather = !node->operands[i]->uses;
    if (op_is_map(node->op)) {
        for (int i = 0; i < node->count; i++)
            parts[i] = analyse(analysis, node->operands[i]);
        known = node->op == OP_SELECT ? through_choice(graph, parts) : through_map(graph, node, parts);
    } else if (op_is_reduction(node->op)) {
        known = through_reduction(graph, node, analyse(analysis, node->operands[0]));
    } else if (plain_gather) {
        known = analyse(analysis, node->operands[0]);
        Node **each[] = {&known.where, &known.value, &known.infinite};
        for (int i = 0; i < COUNT_OF(each); i++)
            *each[i] = ir_gather(graph, *each[i], node->bound, node->operands + 1);
    }
    if (!node->uses)
        known = (Known){ir_const(graph, 1), node, known.infinite};
    else if (ir_is(known.where, 0))
        known.value = zero;
    *ir_note(graph, &analysis->known, node) = (Node *)COPY(graph->context, Known, &known, 1);
    return known;
}

Known known_cells(Graph *graph, Node *node) { return analyse(&(Analysis){.graph = graph}, node); }

Node *known_to_be(Graph *graph, Node *node, double number) {
    Known known = known_cells(graph, node);
    known.where = isinf(number) ? known.infinite : ever(graph, known.where);
    return ever(graph, equals(graph, known, number));
}

/* Whether a continuous unknown moves it, so that it has any one value only by chance. */
static bool moves_freely(const Node *node, int depth) {
    const Variable *variable = node_variable(node);
    if (variable)
        return !variable_is_choice(variable) && variable->type.support != SUPPORT_COUNT;
    bool sum = node->op == OP_ADD || node->op == OP_SUB, product = node->op == OP_MUL || node->op == OP_DIV;
    if (!depth || !(sum || product || node->op == OP_EXP || node->op == OP_GATHER))
        return false;
    const Node *left = node->operands[0];
    bool first = moves_freely(left, depth - 1);
    if (!sum && !product)
        return first;
    const Node *right = node->operands[1];
    bool second = moves_freely(right, depth - 1);
    return (first || second) && (sum || ((first || support_sign(left) == SIGN_POSITIVE) &&
                                         (second || support_sign(right) == SIGN_POSITIVE)));
}

static Node *unbounded(Analysis *analysis, Node *node) {
    Graph *graph = analysis->graph;
    Node *cells = ir_noted(&analysis->done, node), *const *operands = node->operands;
    if (cells)
        return cells;
    cells = analyse(analysis, node).infinite;
    bool sum = node->op == OP_ADD || node->op == OP_SUB;
    for (int i = 0; i < 2 && node->uses && (sum || node->op == OP_MUL); i++)
        if (sum || moves_freely(operands[!i], DEEPEST))
            cells = either(graph, cells, unbounded(analysis, operands[i]));
    if (node->op == OP_SELECT && node->uses) {
        Known test = analyse(analysis, operands[0]);
        Node *yes = unbounded(analysis, operands[1]), *no = unbounded(analysis, operands[2]);
        cells = ever(graph, ir_select(graph, test.where, ir_select(graph, test.value, yes, no),
                                      moves_freely(operands[0], DEEPEST) ? yes : ir_and(graph, yes, no)));
    }
    return *ir_note(graph, &analysis->done, node) = cells;
}

Node *known_unbounded(Graph *graph, Node *node) { return unbounded(&(Analysis){.graph = graph}, node); }

/* 1 at the cells of an expression of unknowns that read infinite data. */
static Node *tainted(Analysis *analysis, Node *node) {
    Graph *graph = analysis->graph;
    Node *taint = ir_noted(&analysis->tainted, node);
    if (taint)
        return taint;
    taint = !node->uses && node->axes.count ? analyse(analysis, node).infinite : ir_const(graph, 0);
    for (int i = 0; node->uses && (op_is_map(node->op) || op_is_reduction(node->op)) && i < node->count; i++)
        taint = either(graph, taint,
                       ir_reduce(graph, OP_MAXIMUM, tainted(analysis, node->operands[i]), node->bound));
    return *ir_note(graph, &analysis->tainted, node) = taint;
}

/* The node with 0 in place of the infinite data that `tainted` counts. */
static Node *cleaned(Analysis *analysis, Node *node, Table *done) {
    Graph *graph = analysis->graph;
    Node *result = ir_noted(done, node), *taint = tainted(analysis, node), *operands[3];
    if (result || ir_is(taint, 0))
        return result ? result : node;
    for (int i = 0; node->uses && i < node->count; i++)
        operands[i] = cleaned(analysis, node->operands[i], done);
    result = node->uses ? ir_rebuild(graph, node, operands)
                        : evaluate_node(graph, ir_select(graph, taint, ir_const(graph, 0), node));
    return *ir_note(graph, done, node) = result;
}

static Node *without_infinities(Analysis *analysis, Node *node) {
    Graph *graph = analysis->graph;
    Node *result = ir_noted(&analysis->done, node), *taint = tainted(analysis, node), *operands[3];
    if (result || !node->uses || ir_is(taint, 0))
        return result ? result : node;
    Node *needed =
        ir_reduce(graph, OP_MAXIMUM, analysis->needed, axes_minus(analysis->needed->axes, node->axes));
    Known known = analyse(analysis, node);
    taint = evaluate_node(graph, ir_and(graph, taint, needed));
    if (ir_is(ever(graph, ir_and(graph, taint, ir_not(graph, known.where))), 0)) {
        result = ir_select(graph, taint, evaluate_node(graph, ir_where(graph, taint, known.value)),
                           cleaned(analysis, node, &(Table){0}));
    } else {
        for (int i = 0; i < node->count; i++)
            operands[i] = without_infinities(analysis, node->operands[i]);
        result = ir_rebuild(graph, node, operands);
    }
    return *ir_note(graph, &analysis->done, node) = result;
}

Node *known_without_infinities(Graph *graph, Node *node, Node *needed) {
    return without_infinities(&(Analysis){.graph = graph, .needed = needed}, node);
}
