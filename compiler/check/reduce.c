/* Reductions, which keep the value that they have on the fitted rows. So they skip new positions, and those
 * that read data skip held-out ones. One of data alone also skips missing cells, and if it is a mean or an
 * extreme that has only held-out cells, it uses those. */
#include "compiler/check/checker.h"
#include "compiler/ir/routine.h"
#include "runtime/io/bind.h"

#include <float.h>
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

static const Statement *root_statement(const Checker *checker) {
    const Binding *root = checker->now.active;
    while (root && root->needed_by)
        root = root->needed_by;
    return root ? root->statement : NULL;
}

static bool runs_along(Axes axes, const Axis *axis) {
    for (int i = 0; i < axes.count; i++)
        if (axes.at[i]->dim && axis->dim && dim_whole(axes.at[i]->dim) == dim_whole(axis->dim))
            return true;
    return false;
}

/* Whether the terms compute with a position that they are reduced over, as in `j < t`. */
static bool uses_position(const Reducer *reducer, Node *terms) {
    Nodes parts = ir_postorder(reducer->checker->graph, 1, &terms);
    for (long n = 0; n < parts.count; n++)
        for (int i = 0; op_is_map(parts.items[n]->op) && i < parts.items[n]->count; i++) {
            const Node *operand = parts.items[n]->operands[i];
            if (operand->op == OP_IOTA && axes_has(reducer->over, operand->made.at[0]))
                return true;
        }
    return false;
}

/* 1 at the new terms, and with `held_out` at those that are held out. A sum over the past, which has a total
 * for each position of the same dimension, skips them only for the fitted positions. */
static Node *unfitted_terms(const Reducer *reducer, const Value *terms, bool held_out) {
    Checker *checker = reducer->checker;
    Graph *graph = checker->graph;
    Axes others = axes_minus(axes_union(graph, terms->axes, terms->node->axes), reducer->over),
         alike = NO_AXES;
    bool masked = false;
    for (int i = 0; i < reducer->over.count; i++)
        masked |= reducer->over.at[i]->dim->held_out != NULL;
    Node *skipped = held_out && masked ? held_out_cells(checker, reducer->over, others) : ir_const(graph, 0);
    if (!within_entry(checker))
        skipped = gap_either(checker, skipped, new_cells(checker, reducer->over));
    for (int i = 0; i < others.count; i++)
        if (runs_along(reducer->over, others.at[i]))
            alike = axes_union(graph, alike, AXES(others.at[i]));
    if (ir_is(skipped, 0) || !alike.count ||
        (node_is_data(terms->node) && !uses_position(reducer, terms->node) &&
         !reads_scored(checker, terms->node)))
        return skipped;
    Node *unfitted =
        gap_either(checker, held_out ? held_out_cells(checker, alike, others) : ir_const(graph, 0),
                   new_cells(checker, alike));
    return ir_and(graph, skipped, ir_not(graph, unfitted));
}

static Node *kept_cells(const Reducer *reducer, const Value *terms, bool needs_a_cell) {
    Graph *graph = reducer->checker->graph;
    Node *present = ir_not(graph, terms->gap), *skipped = unfitted_terms(reducer, terms, true);
    Node *kept = ir_and(graph, present, ir_not(graph, skipped));
    return needs_a_cell && !ir_is(skipped, 0) ? ir_select(graph, none_kept(reducer, kept), present, kept)
                                              : kept;
}

/* Whether it runs along a dimension of scored data. Any other, such as a window of lags, needs all its cells.
 */
static bool is_along_data(const Reducer *reducer) {
    const Dataset *dataset = &reducer->checker->declarations->dataset;
    for (long v = 0; v < dataset->variables.count; v++)
        for (int i = 0; dataset->variables.items[v]->scored && i < reducer->over.count; i++)
            if (dataset_lies_over(dataset->variables.items[v], dim_whole(reducer->over.at[i]->dim)))
                return true;
    return false;
}

/* Whether it runs along every dimension with a mask that its terms do, and so takes in whole held-out rows.
 */
static bool covers_masks(const Reducer *reducer, Node *terms) {
    bool masked = false;
    for (int i = 0; i < terms->axes.count; i++) {
        const Axis *axis = terms->axes.at[i];
        if (axis->dim && axis->dim->held_out && !runs_along(reducer->over, axis))
            return false;
        masked |= axis->dim && axis->dim->held_out;
    }
    return masked;
}

/* A reduction that skips no missing cell. */
static void reduce_strictly(const Reducer *reducer, Reduction reduction, const Value *terms, Value *result) {
    Checker *checker = reducer->checker;
    Graph *graph = checker->graph;
    const Statement *root = root_statement(checker);
    bool sampled = false, is_data = node_is_data(terms->node);
    for (int i = 0; i < reducer->over.count; i++)
        sampled |= reducer->over.at[i]->sampled;
    Node *kept = ir_const(graph, 1), *gap = terms->gap;
    if (sampled) { /* its positions are drawn from those that the goal counts */
        gap = gap_beyond(checker, gap, GAP_WITHHELD);
    } else if (!spans_event(reducer)) {
        bool by_rows = covers_masks(reducer, terms->node);
        bool is_objective = !is_data && root && root->kind == STATEMENT_FACTOR &&
                            !root->head.axes.count; /* whose new terms tell of the new latents */
        if (!is_objective)
            kept =
                ir_not(graph, unfitted_terms(reducer, terms, by_rows && reads_scored(checker, terms->node)));
        if (by_rows)
            kept = ir_and(graph, kept, ir_not(graph, gap_up_to(checker, gap, GAP_WITHHELD)));
    }
    result->node = reduce_kept(reducer, reduction, terms->node, kept);
    result->gap = gap_any(checker, ir_where(graph, kept, gap), reducer->over);
}

/* Whether this is an output's tally over the positions of a discrete unknown, such as an inertia. */
static bool is_tally(const Reducer *reducer, Node *terms) {
    const Statement *root = root_statement(reducer->checker);
    if (!root || root->kind != STATEMENT_OUTPUT)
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
        if (axis->dim->first_new && axis->dim->held_out)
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
        reduce_strictly(reducer, reduction, terms, result);
        return result;
    }
    bool needs_a_cell = reduction != REDUCE_SUM && reduction != REDUCE_PRODUCT;
    result->node = reduce_kept(reducer, reduction, terms->node, kept_cells(reducer, terms, needs_a_cell));
    if (ir_is(terms->gap, 0))
        return result;
    Node *present = ir_not(graph, terms->gap), *count = total(reducer, present);
    Node *unknown = gap_up_to(checker, terms->gap, GAP_LEFT_OUT);
    Node *culprit =
        gap_any(checker, ir_where(graph, none_kept(reducer, present), needs_a_cell ? terms->gap : unknown),
                reducer->over);
    if (needs_a_cell)
        result->node = ir_where(graph, count, result->node);
    result->gap = ir_where(graph, ir_not(graph, count), culprit);
    if (!is_along_data(reducer))
        result->gap = gap_either(checker, result->gap, gap_any(checker, unknown, reducer->over));
    Node *awaited = gap_beyond(checker, unknown, GAP_WITHHELD); /* by a sum over the past */
    if (!ir_is(new_cells(checker, reducer->over), 0)) {
        awaited = ir_where(graph, ir_not(graph, unfitted_terms(reducer, terms, true)), awaited);
        result->gap = gap_either(checker, result->gap, gap_any(checker, awaited, reducer->over));
    }
    return result;
}

const Value *reduce_inner(Checker *checker, const Value *terms, Axis *axis) {
    Value *result = value_array(checker, NULL, axes_minus(terms->axes, AXES(axis)));
    reduce_strictly(&(Reducer){checker, AXES(axis), NULL, NULL}, REDUCE_SUM, terms, result);
    return result;
}

static Node *sort_among(Graph *graph, Node *terms, Node *among, double others, Axis *axis) {
    return ir_sort(graph, ir_select(graph, among, terms, ir_const(graph, others)), axis);
}

/* The fitted values are spread evenly over all the positions that are not new, so that a quantile stays in
 * its place. The new values follow, in their own order. */
const Value *reduce_sort(Checker *checker, const Value *terms, const Value *among) {
    Graph *graph = checker->graph;
    Axis *axis = terms->axes.at[terms->axes.count - 1];
    const Value *values[] = {terms, among};
    Value *result = value_array(checker, NULL, shape_broadcast(checker, among ? 2 : 1, values));
    terms = values[0];
    if (among) {
        result->node = sort_among(graph, terms->node, values[1]->node, DBL_MAX, axis);
        Node *gap = gap_select(checker, values[1]->node, terms->gap, ir_const(graph, 0));
        result->gap = gap_any(checker, gap_either(checker, gap, values[1]->gap), AXES(axis));
        return result;
    }
    Reducer reducer = {checker, AXES(axis), NULL, NULL};
    Node *kept = ir_not(
        graph, unfitted_terms(&reducer, terms, axis->dim->held_out && reads_scored(checker, terms->node)));
    if (ir_is(kept, 1)) {
        result->node = ir_sort(graph, terms->node, axis);
        result->gap = gap_any(checker, terms->gap, AXES(axis));
        return result;
    }
    kept = ir_or(graph, kept, none_kept(&reducer, kept));
    Node *fresh = new_cells(checker, AXES(axis)), *size = fitted_size(checker, AXES(axis))->node;
    Node *rank = ir_unary(graph, OP_FLOOR,
                          ir_div(graph, ir_mul(graph, ir_iota(graph, axis), total(&reducer, kept)), size));
    Axis *source = axis_clone(graph, axis);
    Node *fitted =
        ir_relabel(graph, sort_among(graph, terms->node, kept, DBL_MAX, axis), AXES(axis), AXES(source));
    result->node = ir_select(graph, fresh, sort_among(graph, terms->node, fresh, -DBL_MAX, axis),
                             ir_gather(graph, fitted, AXES(source), &rank));
    result->gap = ir_select(graph, fresh, gap_any(checker, ir_where(graph, fresh, terms->gap), AXES(axis)),
                            gap_any(checker, ir_where(graph, kept, terms->gap), AXES(axis)));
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
