/* Chooses the nodes to compute in float32, and puts a conversion wherever the two precisions meet.
 *
 * Float32 starts at matrix products and heavy routines, and spreads to their users. It stops at long totals,
 * and never enters what an index or a factorisation rests on. */
#include "compiler/ir/node.h"
#include "compiler/ir/routine.h"
#include "compiler/lower/schedule.h"

#include <float.h>
#include <math.h>

enum { LONG_TOTAL = 1024, HEAVY_ROUTINE = 8 /* flops for each cell of the result */ };

static const Routine *const paired_routines[] = {concat_routines, scan_routines, transform_routines,
                                                 spectral_product_routines};

typedef struct {
    Schedule *schedule;
    Graph *graph;
    Table indexing, factorised; /* what an index rests on, and what a factorisation does */
    Table factors;              /* the results of factorisations, and maps of those */
    Table rebuilt;
} Chooser;

static void mark(const Chooser *chooser, Table *set, Node *node) {
    *ir_note(chooser->graph, set, node) = node;
}

static const Routine *single_routine(const Node *node) {
    for (int i = 0; i < COUNT_OF(paired_routines); i++)
        if (node->routine == paired_routines[i])
            return paired_routines[i] + 1;
    return NULL;
}

static bool is_factorisation(const Node *node) {
    return node->op == OP_CALL && node->bound.count > 1 && !single_routine(node);
}

static bool is_index(const Node *user, int operand) {
    return operand > 0 && (user->op == OP_GATHER || user->op == OP_SCATTER);
}

static bool is_condition(const Node *user, int operand) { return operand == 0 && user->op == OP_SELECT; }
/* A truth value is exact in either precision, so an index asks nothing of what it compares. */
static void mark_exact(Chooser *chooser, Nodes order) {
    for (long n = order.count - 1; n >= 0; n--) {
        Node *node = order.items[n];
        if (op_is_comparison(node->op)) {
            *ir_note(chooser->graph, &chooser->indexing, node) = NULL;
            continue;
        }
        for (int i = 0; i < node->count; i++) {
            if (is_index(node, i) || (ir_noted(&chooser->indexing, node) && !is_condition(node, i)))
                mark(chooser, &chooser->indexing, node->operands[i]);
            if (is_factorisation(node) || ir_noted(&chooser->factorised, node))
                mark(chooser, &chooser->factorised, node->operands[i]);
        }
    }
}

static bool is_matrix_product(const Node *node) {
    const Node *term = node->op == OP_SUM ? node->operands[0] : node;
    return term != node && (term->op == OP_MUL || term->op == OP_GATE) &&
           term->operands[0]->axes.count < term->axes.count &&
           term->operands[1]->axes.count < term->axes.count;
}

static bool is_single(const Chooser *chooser, const Node *node) {
    return ir_noted(&chooser->schedule->singles, node);
}

static bool wants_single(Chooser *chooser, Node *node) {
    bool inherits = false, from_factor = is_factorisation(node);
    for (int i = 0; i < node->count; i++) {
        inherits |= !is_index(node, i) && is_single(chooser, ir_noted(&chooser->rebuilt, node->operands[i]));
        from_factor |= ir_noted(&chooser->factors, node->operands[i]) != NULL;
    }
    if (from_factor && !op_is_reduction(node->op))
        mark(chooser, &chooser->factors, node);
    if (from_factor || ir_noted(&chooser->indexing, node) || ir_noted(&chooser->factorised, node))
        return false;
    if (node->op == OP_CALL)
        return single_routine(node) &&
               (inherits || node->routine->flops(node) > HEAVY_ROUTINE * (double)axes_size(node->made));
    if (is_matrix_product(node))
        return true;
    return inherits &&
           (node->op == OP_MAXIMUM || !op_is_reduction(node->op) || axes_size(node->bound) < LONG_TOTAL);
}

/* A stop has no other work left to do, so one with a payload stands for a conversion. Constants that guard
 * against overflow or against zero must still do so. */
static Node *converted(Chooser *chooser, Node *node, bool single) {
    if (is_single(chooser, node) == single)
        return node;
    if (node->op == OP_CONST && isnormal(node->number))
        node = ir_const(chooser->graph,
                        copysign(fmin(fmax(fabs(node->number), FLT_MIN), FLT_MAX), node->number));
    node = node_intern(chooser->graph,
                       (Node){.op = OP_STOP, .count = 1, .operands = &node, .payload = map_table});
    if (single)
        mark(chooser, &chooser->schedule->singles, node);
    return node;
}

static Node *rebuilt_as(Chooser *chooser, const Node *node, bool single) {
    Node shape = *node;
    shape.operands = NEW(chooser->graph->context, Node *, node->count);
    for (int i = 0; i < node->count; i++) {
        Node *operand = ir_noted(&chooser->rebuilt, node->operands[i]);
        if (single && is_matrix_product(node) && !is_single(chooser, operand))
            operand =
                rebuilt_as(chooser, node->operands[i], true); /* its factors are converted, not its terms */
        shape.operands[i] =
            is_condition(node, i) ? operand : converted(chooser, operand, single && !is_index(node, i));
    }
    if (single && node->op == OP_CALL)
        shape.routine = single_routine(node);
    Node *result = node_intern(chooser->graph, shape);
    if (single)
        mark(chooser, &chooser->schedule->singles, result);
    return result;
}

void choose_precision(Schedule *schedule, Precision precision) {
    Chooser chooser = {.schedule = schedule, .graph = schedule->graph};
    Function *function = &schedule->function;
    Nodes order = ir_postorder(schedule->graph, function->output_count, function->outputs);
    mark_exact(&chooser, order);
    for (int i = 0; i < function->input_count; i++) {
        mark(&chooser, &chooser.rebuilt, function->inputs[i]);
        if (precision == PRECISION_SINGLE)
            mark(&chooser, &schedule->singles, function->inputs[i]);
    }
    for (long n = 0; n < order.count; n++) {
        Node *node = order.items[n];
        if (ir_noted(&chooser.rebuilt, node))
            continue;
        Node *result = rebuilt_as(&chooser, node, wants_single(&chooser, node));
        *ir_note(chooser.graph, &chooser.rebuilt, node) = result;
    }
    Node **outputs = NEW(schedule->context, Node *, function->output_count);
    for (int i = 0; i < function->output_count; i++)
        outputs[i] = converted(&chooser, ir_noted(&chooser.rebuilt, function->outputs[i]),
                               precision == PRECISION_SINGLE);
    function->outputs = outputs;
}
