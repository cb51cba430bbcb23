/* Reductions. One of data alone skips missing cells and held-out ones, so that adding new data to predict
 * at changes nothing that was fitted. A mean or an extreme that has only held-out cells uses those. */
#include "compiler/check/checker.h"

#include <math.h>

typedef struct {
    Checker *checker;
    Axes over;
    Axis *groups; /* with `label`, for a total for each label; or NULL */
    Node *label;
} Reducer;

static Node *total(const Reducer *reducer, Node *terms) {
    Graph *graph = reducer->checker->graph;
    return reducer->groups ? ir_scatter(graph, terms, reducer->over, AXES(reducer->groups), &reducer->label)
                           : ir_sum(graph, terms, reducer->over);
}

/* 1 at each cell whose total has no cell that `kept` marks. */
static Node *none_kept(const Reducer *reducer, Node *kept) {
    Graph *graph = reducer->checker->graph;
    Node *none = ir_not(graph, total(reducer, kept));
    return reducer->groups ? ir_gather(graph, none, AXES(reducer->groups), &reducer->label) : none;
}

static Node *reduce_kept(const Reducer *reducer, Reduction reduction, Node *terms, Node *kept) {
    static const double neutral[] = {[REDUCE_PRODUCT] = 1,
                                     [REDUCE_MAX] = -INFINITY,
                                     [REDUCE_MIN] = INFINITY,
                                     [REDUCE_LOGSUMEXP] = -INFINITY};
    Graph *graph = reducer->checker->graph;
    terms = ir_select(graph, kept, terms, ir_const(graph, neutral[reduction]));
    switch (reduction) {
    case REDUCE_SUM:
        return total(reducer, terms);
    case REDUCE_MEAN:
        return ir_div(graph, total(reducer, terms), total(reducer, kept));
    case REDUCE_PRODUCT:
        return ir_reduce(graph, OP_PRODUCT, terms, reducer->over);
    case REDUCE_MAX:
        return ir_reduce(graph, OP_MAXIMUM, terms, reducer->over);
    case REDUCE_MIN:
        return ir_neg(graph, ir_reduce(graph, OP_MAXIMUM, ir_neg(graph, terms), reducer->over));
    default:
        return ir_logsumexp(graph, terms, reducer->over);
    }
}

/* A density needs the whole of its event. */
static bool spans_event(const Reducer *reducer) {
    const Axes *event = reducer->checker->now.event;
    for (int i = 0; event && i < reducer->over.count; i++)
        if (shape_count(*event, reducer->over.at[i]->dim))
            return true;
    return false;
}

static Node *held_out_terms(const Reducer *reducer, const Value *terms) {
    Checker *checker = reducer->checker;
    Axes others = axes_minus(axes_union(checker->graph, terms->axes, terms->node->axes), reducer->over);
    for (int i = 0; i < reducer->over.count; i++)
        if (reducer->over.at[i]->dim->held_out)
            return held_out_cells(checker, reducer->over, others);
    return ir_const(checker->graph, 0);
}

static Node *kept_cells(const Reducer *reducer, const Value *terms, bool needs_a_cell) {
    Graph *graph = reducer->checker->graph;
    Node *present = ir_not(graph, terms->gap), *held_out = held_out_terms(reducer, terms);
    Node *kept = ir_and(graph, present, ir_not(graph, held_out));
    return needs_a_cell && !ir_is(held_out, 0) ? ir_select(graph, none_kept(reducer, kept), present, kept)
                                               : kept;
}

/* Whether this is an output's tally over the positions of a discrete unknown, such as an inertia. */
static bool is_tally(const Reducer *reducer, Node *terms) {
    const Binding *root = reducer->checker->now.active;
    while (root && root->needed_by)
        root = root->needed_by;
    if (!root || root->statement->kind != STATEMENT_OUTPUT)
        return false;
    Nodes all = ir_postorder(reducer->checker->graph, 1, &terms);
    for (long i = 0; i < all.count; i++) {
        const Variable *variable = node_variable(all.items[i]);
        if (variable && variable->type.levels && axes_common(all.items[i]->axes, reducer->over).count)
            return true;
    }
    return false;
}

/* A tally is of the cells that are present, and in a prediction, of the new ones. */
static Node *tallied(const Reducer *reducer, const Value *terms) {
    Graph *graph = reducer->checker->graph;
    Node *kept = ir_not(graph, terms->gap);
    for (int i = 0; i < reducer->over.count; i++) {
        Axis *axis = reducer->over.at[i];
        if (axis->dim->first_new)
            kept = ir_and(graph, kept,
                          ir_binary(graph, OP_LESS_EQUAL, ir_const(graph, (double)axis->dim->first_new),
                                    ir_iota(graph, axis)));
    }
    return kept;
}

static Value *reduce(const Reducer *reducer, Reduction reduction, const Value *terms) {
    Checker *checker = reducer->checker;
    Graph *graph = checker->graph;
    Axes axes = axes_minus(terms->axes, reducer->over);
    if (reducer->groups)
        axes = shape_append(checker, axes, AXES(reducer->groups));
    Value *result = value_array(checker, NULL, axes);
    if (is_tally(reducer, terms->node)) {
        Node *kept = tallied(reducer, terms);
        result->node = reduce_kept(reducer, reduction, terms->node, kept);
        Node *none = ir_not(graph, total(reducer, kept));
        result->gap = ir_where(graph, none, gap_any(checker, terms->gap, reducer->over));
        return result;
    }
    if (!node_is_data(terms->node) || spans_event(reducer)) {
        result->node = reduce_kept(reducer, reduction, terms->node, ir_const(graph, 1));
        result->gap = gap_any(checker, terms->gap, reducer->over);
        return result;
    }
    bool needs_a_cell = reduction != REDUCE_SUM && reduction != REDUCE_PRODUCT;
    result->node = reduce_kept(reducer, reduction, terms->node, kept_cells(reducer, terms, needs_a_cell));
    if (needs_a_cell && !ir_is(terms->gap, 0)) {
        Node *present = ir_not(graph, terms->gap), *count = total(reducer, present);
        Node *culprit =
            gap_any(checker, ir_where(graph, none_kept(reducer, present), terms->gap), reducer->over);
        result->node = ir_where(graph, count, result->node);
        result->gap = ir_where(graph, ir_not(graph, count), culprit);
    }
    return result;
}

const Value *apply_counted(Checker *checker, Actuals actuals, int variant) {
    (void)variant;
    Graph *graph = checker->graph;
    const Value *terms = expect_array(checker, actuals.items[0]);
    if (!node_is_data(terms->node))
        return value_array(checker, ir_const(graph, 1), terms->axes);
    return value_array(checker, kept_cells(&(Reducer){checker, terms->axes, NULL, NULL}, terms, true),
                       terms->axes);
}

const Value *apply_reduction(Checker *checker, Actuals actuals, int reduction) {
    const Value *terms = expect_array(checker, actuals.items[0]);
    int generated = actuals.items[0].generated;
    Reducer reducer = {checker, generated ? shape_part(terms->axes, 0, generated) : terms->axes, NULL, NULL};
    return reducer.over.count ? reduce(&reducer, (Reduction)reduction, terms) : terms;
}

const Value *apply_grouped(Checker *checker, Actuals actuals, int reduction) {
    Actual factor = actuals.items[1];
    const Value *values[] = {expect_array(checker, actuals.items[0]), expect_array(checker, factor)};
    if (!factor.value->inside || !factor.value->axes.count || !node_is_data(factor.value->node))
        REJECT(checker, factor.location, "pass a `data` whose type is a dimension, without indices",
               "%s is not an array of labels", quote(checker, factor.location));
    Axes axes = shape_broadcast(checker, 2, values);
    Value *terms = value_new(checker, *values[0]);
    terms->axes = axes;
    terms->gap = gap_either(checker, terms->gap, values[1]->gap);
    Reducer reducer = {checker, values[1]->axes, dim_axis(checker, factor.value->levels, NULL),
                       values[1]->node};
    return reduce(&reducer, (Reduction)reduction, terms);
}
