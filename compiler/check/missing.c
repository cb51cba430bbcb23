/* Data as values, and their missing cells.
 *
 * A missing cell is filled with a stand-in, so that arithmetic stays finite, and the value's `gap` holds a
 * code for it: its kind, and then the cell, counted from 1. Gaps combine by their maximum, so the least
 * acceptable kind wins, and wherever one is forbidden it still names a cell. Withheld cells all have the
 * code 1. */
#include "compiler/check/checker.h"
#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "runtime/io/holdout.h"
#include "runtime/ranks/pages.h"

#include <math.h>

static const double CODES_OF_A_KIND = 0x1p48;

static bool is_held_out(const DataVariable *variable, long offset) {
    for (int i = variable->rank - 1; i >= 0; offset /= variable->dims[i--]->size)
        if (variable->dims[i]->held_out && variable->dims[i]->held_out[offset % variable->dims[i]->size] == 0)
            return false;
    return true;
}

/* Where the masks say which cells are withheld, the gap varies only along their axes. */
static Node *gap_of(Checker *checker, const DataVariable *variable, Axes axes) {
    const double *cells = variable->values.data;
    long size = array_size(&variable->values), missing = 0;
    while (missing < size && (!isnan(cells[missing]) || cell_is_withheld(cells[missing])))
        missing++;
    if (missing == size && variable->withheld)
        return held_out_cells(checker, axes, NO_AXES);
    double first = 1;
    for (long i = 0; i < checker->gaps.count; i++)
        first += (double)array_size(&checker->gaps.items[i].variable->values);
    if (missing < size)
        PUSH(checker->context, checker->gaps, (Gaps){variable, first});
    bool optional =
        checker->declarations->simulating || dataset_masks(&checker->declarations->dataset, variable);
    double *codes = pages_on_disk(checker->context, size, sizeof *codes);
    for (long i = 0; i < size; i++) {
        if (!isnan(cells[i]))
            continue;
        GapKind kind = !variable->observed                    ? GAP_COVARIATE
                       : optional && is_held_out(variable, i) ? GAP_LEFT_OUT
                                                              : GAP_OBSERVED;
        codes[i] = cell_is_withheld(cells[i]) ? 1 : kind * CODES_OF_A_KIND + first + (double)i;
    }
    return ir_array(checker->graph, axes, codes);
}

static bool has_gaps(Context *context, const Array *array) {
    Share own = ranks_share(context->ranks, array_size(array));
    long missing = 0;
#pragma omp parallel for simd num_threads(context->threads) if (parallel : own.end - own.first >= LONG_LOOP) \
    reduction(+ : missing)
    for (long i = own.first; i < own.end; i++)
        missing += array->data[i] != array->data[i];
    return ranks_most(context, missing) > 0;
}

const Value *data_value(Checker *checker, const DataVariable *variable) {
    Value *value = value_array(checker, NULL, NO_AXES);
    for (int i = 0; i < variable->rank; i++)
        value->axes.at[value->axes.count++] = dim_axis(checker, variable->dims[i], NULL);
    const double *cells = variable->values.data;
    if (cells && has_gaps(checker->context, &variable->values)) {
        value->gap = gap_of(checker, variable, value->axes);
        cells = stand_in_values(checker->context, variable);
    }
    value->node = cells ? ir_array(checker->graph, value->axes, cells)
                        : ir_input(checker->graph, variable->name, value->axes);
    value->levels = variable->levels;
    value->inside = variable->levels != NULL;
    const void *payload = value->node->payload;
    if (variable->levels && payload)
        *table_value(checker->context, &checker->factors, (const void *)&payload, sizeof payload) =
            variable->levels;
    if (variable->scored && payload)
        table_add(checker->context, &checker->scored, (const void *)&payload, sizeof payload);
    cut_note_clock(checker, variable, value->node);
    return value;
}

Node *gap_either(Checker *checker, Node *a, Node *b) {
    return ir_is(a, 0) || a == b ? b : ir_is(b, 0) ? a : ir_binary(checker->graph, OP_MAX, a, b);
}

Node *gap_select(Checker *checker, Node *condition, Node *yes, Node *no) {
    return yes != no && node_is_data(condition) ? ir_select(checker->graph, condition, yes, no)
                                                : gap_either(checker, yes, no);
}

Node *gap_any(Checker *checker, Node *gap, Axes over) {
    over = axes_common(over, gap->axes);
    return over.count ? ir_reduce(checker->graph, OP_MAXIMUM, gap, over) : gap;
}

Node *gap_onward(Checker *checker, Node *gap, Axis *axis) {
    if (!axes_has(gap->axes, axis))
        return gap;
    return ir_where(checker->graph, ir_cumsum(checker->graph, gap, axis), gap_any(checker, gap, AXES(axis)));
}

static Node *is_up_to(Checker *checker, Node *gap, GapKind kind) {
    return ir_binary(checker->graph, OP_LESS, gap, ir_const(checker->graph, (kind + 1) * CODES_OF_A_KIND));
}

Node *gap_up_to(Checker *checker, Node *gap, GapKind kind) {
    return checker->gaps.count ? ir_where(checker->graph, is_up_to(checker, gap, kind), gap) : gap;
}

Node *gap_beyond(Checker *checker, Node *gap, GapKind kind) {
    Node *none = ir_const(checker->graph, 0);
    bool covariates = false;
    for (long i = 0; i < checker->gaps.count; i++)
        covariates |= !checker->gaps.items[i].variable->observed;
    return !checker->gaps.count || (kind == GAP_OBSERVED && !covariates)
               ? none
               : ir_select(checker->graph, is_up_to(checker, gap, kind), none, gap);
}

long count_marked(Checker *checker, Node *mask, Axes axes) {
    Graph *graph = checker->graph;
    if (ir_is(mask, 0) || mask->uses)
        return 0;
    return (long)evaluate_number(
        graph, ir_sum(graph, node_truth(checker, mask), axes_union(graph, axes, mask->axes)));
}

const Value *encoder_input(Checker *checker, const Value *value) {
    Graph *graph = checker->graph;
    if (value->kind != VALUE_ARRAY || ir_is(value->gap, 0) || value->gap->uses)
        return value;
    Value *input = value_new(checker, *value);
    input->gap = gap_beyond(checker, value->gap, GAP_OBSERVED);
    if (value->levels)
        return input;
    Node *zero = ir_const(graph, 0);
    if (!node_is_data(value->node)) {
        input->node = ir_select(graph, value->gap, zero, value->node);
        return input;
    }
    Node *finite = ir_binary(graph, OP_LESS, ir_unary(graph, OP_ABS, value->node), ir_const(graph, INFINITY));
    Node *spoilt = ir_where(graph, value->gap, ir_not(graph, finite));
    if (count_marked(checker, spoilt, NO_AXES))
        input->node = ir_select(graph, spoilt, zero, value->node);
    return input;
}

bool reads_scored(Checker *checker, Node *node) {
    Nodes parts = ir_postorder(checker->graph, 1, &node);
    for (long i = 0; i < parts.count; i++)
        if (parts.items[i]->op == OP_ARRAY &&
            table_find(&checker->scored, (const void *)&parts.items[i]->payload, sizeof(void *)) >= 0)
            return true;
    return false;
}

void gap_forbid(Checker *checker, Node *gap, Node *needed, GapKind accepted, Location location) {
    if (!checker->gaps.count || ir_is(gap, 0) || gap->uses || needed->uses)
        return;
    gap = ir_where(checker->graph, needed, gap);
    double code = evaluate_number(checker->graph, gap_any(checker, gap, gap->axes));
    if (code < (accepted + 1) * CODES_OF_A_KIND)
        return;
    bool left_out = code < GAP_OBSERVED * CODES_OF_A_KIND;
    code = fmod(code, CODES_OF_A_KIND);
    const Gaps *gaps = &checker->gaps.items[checker->gaps.count - 1];
    while (gaps->first > code)
        gaps--;
    REJECT(checker, location,
           left_out && checker->declarations->purpose == PURPOSE_FORECAST
               ? "a forecast draws what is on the left of `~`, so write the right side in terms of that"
           : gaps->variable->observed
               ? "only the left of `~` may be missing; to impute what is also on the right, make it "
                 "a `latent` and observe that with a little noise"
               : "fill it in or remove its row; only a value that is observed may be missing",
           "this needs a value of `%s` that is missing: %s", gaps->variable->name,
           dataset_describe_cell(checker->context, gaps->variable, (long)(code - gaps->first)));
}

static Node *marked_along(Checker *checker, const Dim *dim, Axes axes) {
    Node *marked = ir_const(checker->graph, 0);
    for (int i = 0; i < axes.count; i++)
        if (axes.at[i]->dim && dim_whole(axes.at[i]->dim) == dim) {
            Node *mask = ir_array(checker->graph, AXES(axes.at[i]), axes.at[i]->dim->held_out);
            marked = ir_is(marked, 0) ? mask : ir_or(checker->graph, marked, mask);
        }
    return marked;
}

Node *held_out_cells(Checker *checker, Axes axes, Axes others) {
    const Dataset *dataset = &checker->declarations->dataset;
    Node *cells = NULL;
    for (long i = 0; i < dataset->dims.count; i++) {
        const Dim *dim = dataset->dims.items[i];
        if (!dim->held_out)
            continue;
        Node *marked = marked_along(checker, dim, axes);
        marked = ir_is(marked, 0) ? marked_along(checker, dim, others) : marked;
        if (ir_is(marked, 0))
            return marked;
        cells = cells ? ir_and(checker->graph, cells, marked) : marked;
    }
    return cells ? cells : ir_const(checker->graph, 0);
}
