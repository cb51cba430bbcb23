#include "compiler/ir/spread.h"

#include "compiler/ir/passes.h"
#include "runtime/ranks/pages.h"
#include "runtime/support/array.h"

#include <stdint.h>

/* A record whose count is 0 is of an array that has been made whole. */
static Portions *record_of(const Graph *graph, const void *values) {
    long number =
        graph->spread.entries.count ? table_find(&graph->spread, (const void *)&values, sizeof values) : -1;
    return number < 0 ? NULL : graph->spread.entries.items[number].value;
}

void spread_record(Graph *graph, double *values, Axes layout, const Axis *along) {
    long step = axes_stride(layout, along), bytes = step * (long)sizeof *values;
    Portions portions = {
        values,     along->extent, bytes, axes_size(layout) / step / along->extent, bytes * along->extent,
        plate_share};
    *table_value(graph->context, &graph->spread, (const void *)&values, sizeof values) =
        COPY(graph->context, Portions, &portions, 1);
}

long spread_extent(const Graph *graph, const void *values) {
    const Portions *portions = record_of(graph, values);
    return portions ? portions->count : 0;
}

bool spread_is_finite(const Graph *graph, const double *values, long size) {
    const Portions *portions = record_of(graph, values);
    if (!portions || !portions->count)
        return all_finite(values, size, graph->context->threads);
    Share own = plate_own(graph->context->ranks, portions->count);
    long step = portions->item_bytes / (long)sizeof *values;
    for (long row = 0; row < size; row += step * portions->count)
        if (!all_finite(values + row + own.first * step, (own.end - own.first) * step,
                        graph->context->threads))
            return false;
    return true;
}

void spread_gather(Graph *graph, const void *values, int to) {
    Portions *portions = record_of(graph, values);
    if (!portions || !portions->count)
        return;
    INVARIANT(graph->context, ranks_count(graph->context->ranks) > 1);
    ranks_gather(graph->context, to, *portions);
    portions->count = 0;
}

void spread_make_all_whole(Graph *graph) {
    for (long i = 0; i < graph->spread.entries.count; i++)
        spread_make_whole(graph, ((const Portions *)graph->spread.entries.items[i].value)->items);
}

static double *arranged_copy(Graph *graph, const Node *array) {
    Context *context = graph->context;
    const Axis *longest = array->axes.at[array->axes.count - 1];
    bool split = plate_is_split(context->ranks, longest->extent);
    if (spread_extent(graph, array->payload) != longest->extent)
        spread_make_whole(graph, array->payload);
    if (!split)
        return ir_arrange(context, array->payload, array->made, array->axes);
    Share own = plate_own(context->ranks, longest->extent);
    double *copy = pages_for_share(context, axes_size(array->axes), sizeof *copy);
    ir_arrange_part(context, array->payload, array->made, array->axes, own.first, own.end, copy);
    spread_record(graph, copy, array->axes, longest);
    return copy;
}

Node *spread_canonical(Graph *graph, Node *array) {
    if (array->op != OP_ARRAY || ir_array_lies(array, array->axes))
        return array;
    uintptr_t key[MAX_AXES + 1] = {(uintptr_t)array->payload};
    for (int i = 0; i < array->made.count; i++)
        key[i + 1] = (uintptr_t)axes_find(array->made, array->axes.at[i]);
    void **copy = table_value(graph->context, &graph->arranged, key, sizeof key);
    if (!*copy)
        *copy = arranged_copy(graph, array);
    return ir_array(graph, array->axes, *copy);
}

Node *ir_array_canonical(Graph *graph, Node *array) {
    array = spread_canonical(graph, array);
    if (array->op == OP_ARRAY)
        spread_make_whole(graph, array->payload);
    return array;
}
