/* Data as values, and their missing cells.
 *
 * A missing cell is filled with a value that is present, so that arithmetic stays finite, and the value's
 * `gap` holds a code for it. Gaps combine by their maximum, so wherever one is forbidden it still names a
 * cell. Codes count cells from 1; those of cells that new data merely left out are the lower ones. */
#include "compiler/check/checker.h"
#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "runtime/ranks/pages.h"

#include <math.h>

static const double NOT_NEW = 0x1p48;

static bool lies_over(const DataVariable *variable, const Dim *dim) {
    for (int i = 0; i < variable->rank; i++)
        if (variable->dims[i] == dim)
            return true;
    return false;
}

static bool may_be_left_out(const Dataset *dataset, const DataVariable *variable) {
    bool masked = false;
    for (long i = 0; i < dataset->dims.count; i++) {
        const Dim *dim = dataset->dims.items[i];
        if (dim->held_out && !lies_over(variable, dim))
            return false;
        masked |= dim->held_out != NULL;
    }
    return masked && variable->observed;
}

static bool is_held_out(const DataVariable *variable, long offset) {
    for (int i = variable->rank - 1; i >= 0; offset /= variable->dims[i--]->size)
        if (variable->dims[i]->held_out && variable->dims[i]->held_out[offset % variable->dims[i]->size] == 0)
            return false;
    return true;
}

/* Returns the filled values, and sets the value's gap. */
static const double *fill_gaps(Checker *checker, const DataVariable *variable, Value *value) {
    const double *cells = variable->values.data;
    long size = array_size(&variable->values), present = 0;
    double first = 1;
    for (long i = 0; i < checker->gaps.count; i++)
        first += (double)array_size(&checker->gaps.items[i].variable->values);
    PUSH(checker->context, checker->gaps, (Gaps){variable, first});
    while (present < size && isnan(cells[present]))
        present++;
    double filler = present < size                          ? cells[present]
                    : variable->support == SUPPORT_INTERVAL ? (variable->low + variable->high) / 2
                                                            : variable->support == SUPPORT_POSITIVE;
    bool optional = checker->declarations->simulating
                        ? variable->observed
                        : may_be_left_out(&checker->declarations->dataset, variable);
    double *filled = pages_on_disk(checker->context, size, sizeof *filled);
    double *codes = pages_on_disk(checker->context, size, sizeof *codes);
    for (long i = 0; i < size; i++) {
        filled[i] = isnan(cells[i]) ? filler : cells[i];
        if (isnan(cells[i]))
            codes[i] = first + (double)i + (optional && is_held_out(variable, i) ? 0 : NOT_NEW);
    }
    value->gap = ir_array(checker->graph, value->axes, codes);
    return filled;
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
    if (cells && has_gaps(checker->context, &variable->values))
        cells = fill_gaps(checker, variable, value);
    value->node = cells ? ir_array(checker->graph, value->axes, cells)
                        : ir_input(checker->graph, variable->name, value->axes);
    value->levels = variable->levels;
    value->inside = variable->levels != NULL;
    const void *payload = value->node->payload;
    if (variable->levels && payload)
        *table_value(checker->context, &checker->factors, (const void *)&payload, sizeof payload) =
            variable->levels;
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

void gap_forbid(Checker *checker, Node *gap, Node *needed, bool excuse_new, Location location) {
    if (ir_is(gap, 0) || gap->uses || needed->uses)
        return;
    gap = ir_where(checker->graph, needed, gap);
    double code = evaluate_number(checker->graph, gap_any(checker, gap, gap->axes));
    if (code == 0 || (excuse_new && code < NOT_NEW))
        return;
    code = fmod(code, NOT_NEW);
    const Gaps *gaps = &checker->gaps.items[checker->gaps.count - 1];
    while (gaps->first > code)
        gaps--;
    REJECT(
        checker, location,
        gaps->variable->observed
            ? "only the left of `~` may be missing; to forecast or impute what is also on the right, make it "
              "a `latent` and observe that with a little noise"
            : "fill it in or remove its row; only a value that is observed may be missing",
        "this needs a value of `%s` that is missing: %s", gaps->variable->name,
        dataset_describe_cell(checker->context, gaps->variable, (long)(code - gaps->first)));
}

static Node *marked_along(Checker *checker, const Dim *dim, Axes axes) {
    Node *marked = ir_const(checker->graph, 0);
    for (int i = 0; i < axes.count; i++)
        if (axes.at[i]->dim == dim) {
            Node *mask = ir_array(checker->graph, AXES(axes.at[i]), dim->held_out);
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
        Node *marked = marked_along(checker, dim, shape_count(axes, dim) ? axes : others);
        if (ir_is(marked, 0))
            return marked;
        cells = cells ? ir_and(checker->graph, cells, marked) : marked;
    }
    return cells ? cells : ir_const(checker->graph, 0);
}
