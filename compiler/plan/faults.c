#include "compiler/plan/faults.h"

#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "runtime/support/text.h"

#include <math.h>
#include <string.h>

const char *describe_cell(Context *context, const char *name, Axes axes, long cell) {
    Text text = {0};
    text_append(context, &text, "%s", name);
    for (int i = 0; i < axes.count; i++) {
        const Dim *dim = axes.at[i]->dim;
        long position = cell / axes_stride(axes, axes.at[i]) % axes.at[i]->extent;
        if (dim && dim->labels && position < dim->size)
            text_append(context, &text, "%s%s", i ? ", " : "[", dim->labels[position]);
        else
            text_append(context, &text, "%s%ld", i ? ", " : "[", position);
    }
    text_append(context, &text, "%s", axes.count ? "]" : "");
    return text_string(&text);
}

long first_cell(Graph *graph, Node *where, Axes axes) {
    if (evaluate_number(graph, ir_reduce(graph, OP_MAXIMUM, where, where->axes)) == 0)
        return -1;
    const double *values = evaluate_array(graph, where, axes);
    long cell = 0;
    while (values[cell] == 0)
        cell++;
    return cell;
}

const char *describe_first(Graph *graph, const char *name, Node *where, Axes axes) {
    long cell = first_cell(graph, where, axes);
    return cell < 0 ? NULL : describe_cell(graph->context, name, axes, cell);
}

static Node *at_most(Graph *graph, Node *a, Node *b) { return ir_binary(graph, OP_LESS_EQUAL, a, b); }
static Node *is_finite(Graph *graph, Node *a) {
    return ir_binary(graph, OP_LESS, ir_unary(graph, OP_ABS, a), ir_const(graph, INFINITY));
}

Node *finite_or(Graph *graph, Node *a, Node *b) { return ir_select(graph, is_finite(graph, a), a, b); }
static Node *is_whole(Graph *graph, Node *a) {
    return ir_binary(graph, OP_EQUAL, a, ir_unary(graph, OP_FLOOR, a));
}
static Node *is_near(Graph *graph, Node *a, Node *b, Node *size) {
    return at_most(graph, ir_unary(graph, OP_ABS, ir_sub(graph, a, b)), ir_scale(graph, 1e-6, size));
}

static Node *is_covariance(Graph *graph, Node *value, Axis *row, Axis *column) {
    Node *mirror = ir_relabel(graph, value, AXES(row, column), AXES(column, row));
    Node *size = ir_reduce(graph, OP_MAXIMUM, ir_unary(graph, OP_ABS, value), AXES(row, column));
    return ir_and(graph, is_near(graph, value, mirror, size),
                  is_finite(graph, ir_cholesky(graph, value, row, column)));
}

/* 1 where the value is allowed. An observed 0 may still be possible under a law of positive values. */
static Node *in_support(Plan *plan, Type type, Node *value, Axes axes, bool closed, const char **allowed) {
    Graph *graph = plan->graph;
    Node *zero = ir_const(graph, 0), *one = ir_const(graph, 1), *natural = at_most(graph, zero, value);
    Axis *last = axes.count ? axes.at[axes.count - 1] : NULL,
         *before = axes.count > 1 ? axes.at[axes.count - 2] : NULL;
    switch (type.support) {
    case SUPPORT_POSITIVE:
        *allowed = "above 0";
        return closed ? natural : ir_binary(graph, OP_LESS, zero, value);
    case SUPPORT_INTERVAL: {
        Node *low = plan_expand(plan, type.low), *high = plan_expand(plan, type.high);
        *allowed = NULL; /* it depends on the cell */
        return ir_and(graph, low->uses ? one : at_most(graph, low, value),
                      high->uses ? one : at_most(graph, value, high));
    }
    case SUPPORT_COUNT:
        *allowed = "a count: a whole number, 0 or more";
        return ir_and(graph, natural, is_whole(graph, value));
    case SUPPORT_BINARY:
    case SUPPORT_POSITION: {
        double top = type.support == SUPPORT_BINARY ? 1 : (double)type.levels->size - 1;
        *allowed = context_format(plan->context, "a whole number from 0 to %g", top);
        return ir_and(graph, ir_and(graph, natural, is_whole(graph, value)),
                      at_most(graph, value, ir_const(graph, top)));
    }
    case SUPPORT_SIMPLEX:
        *allowed = "one of weights that are 0 or more and sum to 1";
        return ir_and(graph, natural, is_near(graph, ir_sum(graph, value, AXES(last)), one, one));
    case SUPPORT_ORDERED:
        *allowed = "in ascending order";
        return at_most(
            graph, ir_gather(graph, value, AXES(last), (Node *[]){ir_shift(graph, -1, ir_iota(graph, last))}),
            value);
    case SUPPORT_COVARIANCE:
        *allowed = "part of a symmetric, positive definite matrix";
        return is_covariance(graph, value, before, last);
    case SUPPORT_CORRELATION:
        *allowed = "part of a symmetric, positive definite matrix with ones on its diagonal";
        return ir_and(graph, is_covariance(graph, value, before, last),
                      ir_select(graph,
                                ir_binary(graph, OP_EQUAL, ir_iota(graph, before), ir_iota(graph, last)),
                                is_near(graph, value, one, one), one));
    default:
        *allowed = "a finite number";
        return one;
    }
}

const char *describe_origin_of(const Plan *plan, const char *name, Axes axes, long cell, double value) {
    const Dataset *dataset = plan->model->dataset;
    for (long i = 0; i < dataset->variables.count; i++) {
        const DataVariable *data = dataset->variables.items[i];
        if (data->rank == axes.count && !strcmp(data->name, name) && data->values.data[cell] == value)
            return context_format(plan->context, " (%s)", dataset_describe_cell(plan->context, data, cell));
    }
    return "";
}

static const char *describe_interval(Plan *plan, Type type, Axes axes, long cell) {
    Node *low = plan_expand(plan, type.low), *high = plan_expand(plan, type.high);
    double from = low->uses ? NAN : evaluate_array(plan->graph, low, axes)[cell];
    double to = high->uses ? NAN : evaluate_array(plan->graph, high, axes)[cell];
    return !isfinite(from) ? context_format(plan->context, "at most %.15g", to)
           : !isfinite(to) ? context_format(plan->context, "at least %.15g", from)
                           : context_format(plan->context, "between %.15g and %.15g", from, to);
}

void require_support(Plan *plan, const char *name, Type type, Node *value, Axes axes, Node *needed,
                     Location location) {
    Graph *graph = plan->graph;
    const char *allowed;
    bool observed = true;
    for (long i = 0; i < plan->model->variables.count; i++)
        observed &= plan->model->variables.items[i]->name != name;
    Node *sound = in_support(plan, type, value, axes, observed, &allowed);
    if (value->op != OP_ARRAY || !observed)
        sound = ir_and(graph, sound, is_finite(graph, value));
    long cell = first_cell(graph, ir_where(graph, needed, ir_not(graph, sound)), axes);
    if (cell < 0)
        return;
    double found = evaluate_array(graph, value, axes)[cell];
    context_fail(plan->context, STATUS_INPUT, location, "%s is %.15g%s, but must be %s",
                 describe_cell(plan->context, name, axes, cell), found,
                 describe_origin_of(plan, name, axes, cell, found),
                 allowed ? allowed : describe_interval(plan, type, axes, cell));
}

static Node *faulty_cells(Graph *graph, Node *node, Node *needed) {
    needed = ir_reduce(graph, OP_MAXIMUM, needed, axes_minus(needed->axes, node->axes));
    return ir_where(graph, needed, ir_not(graph, is_finite(graph, node)));
}

static Node *needed_of(Graph *graph, const Node *node, int operand, Node *needed) {
    if (!op_is_map(node->op) && !op_is_reduction(node->op))
        return ir_const(graph, 1);
    if ((node->op != OP_SELECT && node->op != OP_GATE) || !operand)
        return needed;
    Node *not_taken = ir_not(graph, node->operands[0]);
    return ir_and(graph, needed, operand == 2 ? not_taken : ir_not(graph, not_taken));
}

static const char *cause_of(Graph *graph, Node *node, long cell) {
    if (node->op == OP_CALL)
        return ir_scan_time(node) ? "the recurrence overflows, or has no value"
               : ir_inverts(node) ? "a matrix is singular"
                                  : "a covariance is singular or not positive definite";
    if (!op_is_map(node->op))
        return "a sum overflows";
    if (node->op == OP_SELECT)
        return "the model gives this value no probability";
    Text text = {0};
    text_append(graph->context, &text, "%s(", map_table[node->op].name);
    for (int i = 0; i < node->count; i++)
        text_append(graph->context, &text, "%s%g", i ? ", " : "",
                    evaluate_array(graph, node->operands[i], node->axes)[cell]);
    text_append(graph->context, &text, ") gives %g", evaluate_array(graph, node, node->axes)[cell]);
    return text_string(&text);
}

void blame_non_finite(Plan *plan, Node *node, bool certain, const char *what) {
    Graph *graph = plan->graph;
    Node *needed = ir_const(graph, 1);
    Location location = node->location;
    if (first_cell(graph, faulty_cells(graph, node, needed), node->axes) < 0)
        context_fail(plan->context, STATUS_NUMERICAL, location, "%s has a gradient that is not finite", what);
    for (int i = 0; i < node->count; i++) {
        Node *operand = node->operands[i], *inner = needed_of(graph, node, i, needed);
        if (operand->count && first_cell(graph, faulty_cells(graph, operand, inner), operand->axes) >= 0) {
            node = operand;
            needed = inner;
            location = node->location.source ? node->location : location;
            i = -1;
        }
    }
    long cell = first_cell(graph, faulty_cells(graph, node, needed), node->axes);
    const char *where =
        node->axes.count && node->op != OP_CALL ? describe_cell(plan->context, " at ", node->axes, cell) : "";
    context_fail(plan->context, node->op == OP_CALL || !certain ? STATUS_NUMERICAL : STATUS_INPUT, location,
                 "%s is not finite: %s%s", what, cause_of(graph, node, cell), where);
}

static void blame_data_under(Plan *plan, Node *node, Node *needed, bool infinite_too, Table *seen) {
    Graph *graph = plan->graph;
    if (!node->count || ir_noted(seen, node))
        return;
    *ir_note(graph, seen, node) = node;
    if (!node->uses && !infinite_too)
        needed = ir_and(graph, needed, ir_not(graph, ir_binary(graph, OP_EQUAL, node, node)));
    if (!node->uses && first_cell(graph, faulty_cells(graph, node, needed), node->axes) >= 0)
        blame_non_finite(plan, ir_where(graph, needed, node), true, "a value computed from the data");
    bool data_decide = (node->op != OP_SELECT && node->op != OP_GATE) || !node->operands[0]->uses;
    for (int i = 0; node->uses && data_decide && i < node->count; i++)
        blame_data_under(plan, node->operands[i], needed_of(graph, node, i, needed), infinite_too, seen);
}

void blame_undefined_data(Plan *plan, const Term *term) {
    blame_data_under(plan, term->log, term->mask, false, &(Table){0});
}

void blame_data(Plan *plan) {
    plan->require_possible_data(plan);
    Table seen = {0};
    for (long i = 0; i < plan->original.count; i++)
        blame_data_under(plan, plan->original.items[i].log, plan->original.items[i].mask, true, &seen);
}

enum { MOST_NAMED = 4 };
