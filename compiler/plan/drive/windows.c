#include "compiler/plan/drive/windows.h"

#include "compiler/ir/affine.h"
#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/drive/contrast.h"

/* The positions of a tile share their negatives, which makes the scores a matrix product. */
enum { TILE = 32, LIGHT_CELLS = 1 << 18 };

typedef struct {
    Node *node;
    Reach reach;
} Restricted;

/* The largest node under one, and the largest array. */
typedef struct {
    long node, array;
} Bulk;

Windows *windows_create(Graph *graph, WindowShape shape) {
    Windows *windows = NEW(graph->context, Windows, 1);
    long kept = shape.length - shape.lead - shape.trail;
    *windows = (Windows){.graph = graph,
                         .shape = shape,
                         .window = axis_new(graph, "window", shape.count, NULL),
                         .time = axis_new(graph, "time", shape.length, NULL),
                         .tile = axis_new(graph, "tile", shape.count * ((kept + TILE - 1) / TILE), NULL),
                         .place = axis_new(graph, "place", TILE, NULL),
                         .negative = axis_new(graph, "negative", MAX(shape.negatives, 1), NULL)};
    Axes each = shape.count > 1 ? AXES(windows->window) : NO_AXES;
    windows->kept = kept < shape.length ? axis_new(graph, "kept", kept, NULL) : windows->time;
    windows->cells = axes_union(graph, each, AXES(windows->kept));
    windows->input = ir_input(graph, "position", shape.scattered ? windows->cells : each);
    windows->position =
        shape.scattered ? windows->input : ir_add(graph, windows->input, ir_iota(graph, windows->time));
    return windows;
}

Axes long_axes(const Dim *dim, Axes axes) {
    Axes found = {0};
    for (int i = 0; i < axes.count; i++)
        if (axes.at[i]->dim == dim && axes.at[i]->extent == dim->size)
            found.at[found.count++] = axes.at[i];
    return found;
}

long windows_start(const Windows *windows, Reach reach, long first) {
    WindowShape shape = windows->shape;
    long start = MIN(first - reach.back, shape.dim->size + shape.trail - shape.length);
    return MAX(start, -shape.lead);
}

Node *windows_keep(const Windows *windows, Node *restricted) {
    Node *time =
        ir_shift(windows->graph, (double)windows->shape.lead, ir_iota(windows->graph, windows->kept));
    return ir_gather(windows->graph, restricted, AXES(windows->time), &time);
}

/* Where a window overhangs, values are those of the nearest position, and so as finite as they are. */
static Node *nearest_position(const Windows *windows) {
    Graph *graph = windows->graph;
    if (windows->kept == windows->time)
        return windows->position;
    return ir_binary(graph, OP_MIN, ir_binary(graph, OP_MAX, windows->position, ir_const(graph, 0)),
                     ir_const(graph, (double)(windows->shape.dim->size - 1)));
}

static Bulk bulk_of(Windows *windows, const Node *node) {
    Context *context = windows->graph->context;
    const Bulk *known = *table_value(context, &windows->bulks, &node->id, sizeof node->id);
    if (known)
        return *known;
    Bulk bulk = {axes_size(node->axes), node->op == OP_ARRAY ? axes_size(node->axes) : 0};
    for (int i = 0; i < node->count; i++) {
        Bulk part = bulk_of(windows, node->operands[i]);
        bulk = (Bulk){MAX(bulk.node, part.node), MAX(bulk.array, part.array)};
    }
    *table_value(context, &windows->bulks, &node->id, sizeof node->id) = COPY(context, Bulk, &bulk, 1);
    return bulk;
}

bool windows_is_light(Windows *windows, Node *node) {
    Bulk bulk = node->uses ? (Bulk){0} : bulk_of(windows, node);
    return !node->uses && bulk.node <= MAX(LIGHT_CELLS, bulk.array);
}

static void widen(Reach *reach, Reach by) {
    *reach = (Reach){MAX(reach->back, by.back), MAX(reach->ahead, by.ahead), reach->recurrent || by.recurrent,
                     reach->sampled || by.sampled};
}

/* Indices and guards stay affine, as any position is safe in them and convolutions are found by that form. */
static Node **restricted_operands(Windows *windows, const Node *node, int first, Reach *reach) {
    Node **operands = COPY(windows->graph->context, Node *, node->operands, node->count);
    for (int i = first; i < node->count; i++) {
        Axes own = long_axes(windows->shape.dim, operands[i]->axes);
        bool safe = (node->op == OP_GATHER && i) || node->op == OP_LESS || node->op == OP_LESS_EQUAL;
        operands[i] = safe && own.count == 1 && ir_is_affine(operands[i])
                          ? ir_at(windows->graph, operands[i], own, &windows->position)
                          : windows_restrict(windows, operands[i], reach);
    }
    return operands;
}

/* The index less the position along `axis`, if that is the same everywhere along it; else NULL. */
static Node *shift_of(const Windows *windows, Node *index, Axis *axis) {
    long slope;
    if (index->uses || !ir_slope(index, axis, &slope) || slope != 1)
        return NULL;
    return ir_at1(windows->graph, index, axis, ir_const(windows->graph, 0));
}

static long greatest(Graph *graph, Node *data) {
    return (long)evaluate_number(graph, ir_reduce(graph, OP_MAXIMUM, data, data->axes));
}

/* The operand by which a gather reads its source at a fixed lag, or 0. */
static int lagging_operand(Windows *windows, const Node *gather, Axis *axis) {
    if (gather->op != OP_GATHER || windows_is_light(windows, gather->operands[0]))
        return 0;
    Axes own = long_axes(windows->shape.dim, gather->operands[0]->axes);
    int operand = own.count == 1 ? axes_find(gather->bound, own.at[0]) + 1 : 0;
    return operand && shift_of(windows, gather->operands[operand], axis) ? operand : 0;
}

/* It reads 0 wherever `present` is. */
static Node *lagged_read(Windows *windows, const Node *gather, Axis *axis, Node *present, Reach *reach) {
    int operand = lagging_operand(windows, gather, axis);
    Graph *graph = windows->graph;
    Node *shift = shift_of(windows, gather->operands[operand], axis);
    Node *source = windows_restrict(windows, gather->operands[0], reach), *indices[MAX_AXES];
    reach->back = MAX(0, reach->back + greatest(graph, ir_neg(graph, shift)));
    reach->ahead = MAX(0, reach->ahead + greatest(graph, shift));
    reach->sampled |= has_sample(graph, gather->operands[0]);
    Axes bound = gather->bound;
    bound.at[operand - 1] = windows->time;
    for (int i = 1; i < gather->count; i++)
        indices[i - 1] = i == operand
                             ? ir_at1(graph, gather->operands[i], axis, ir_iota(graph, windows->time))
                             : windows_restrict(windows, gather->operands[i], reach);
    return ir_gather(graph, ir_where(graph, present, source), bound, indices);
}

/* Whether the node is a lagged read, and 0 just where that would be before the start. */
static bool guards_a_lag(Windows *windows, const Node *node, Axis *axis) {
    Graph *graph = windows->graph;
    if (node->op != OP_SELECT || node->operands[0]->op != OP_LESS_EQUAL || !ir_is(node->operands[2], 0))
        return false;
    int operand = lagging_operand(windows, node->operands[1], axis);
    Node *room = ir_sub(graph, node->operands[0]->operands[1], node->operands[0]->operands[0]);
    Node *shift = operand && ir_is_affine(room) ? shift_of(windows, room, axis) : NULL;
    return shift &&
           ir_is(evaluate_node(graph, ir_sub(graph, shift,
                                             shift_of(windows, node->operands[1]->operands[operand], axis))),
                 0);
}

/* Such a read in the forms that convolutions are fastest in. With a lead, the zeros go into the source. With
 * none, each window has a start of its own. */
static Node *guarded_read(Windows *windows, const Node *node, Axis *axis, Reach *reach) {
    Graph *graph = windows->graph;
    if (windows->shape.lead)
        return lagged_read(windows, node->operands[1], axis,
                           ir_binary(graph, OP_LESS_EQUAL, ir_const(graph, 0), windows->position), reach);
    return ir_where(graph, ir_at1(graph, node->operands[0], axis, ir_iota(graph, windows->time)),
                    windows_restrict(windows, node->operands[1], reach));
}

static Node *picks_of(Windows *windows, long extent) {
    for (long i = 0; i < windows->picks.count; i++)
        if (windows->picks.items[i].extent == extent)
            return windows->picks.items[i].input;

    Node *input = ir_input(windows->graph, "negative", AXES(windows->tile, windows->negative));
    PUSH(windows->graph->context, windows->picks, (Picks){extent, input});
    return input;
}

/* A reduction over a sampled axis, at each position of a long one. */
typedef struct {
    Windows *windows;
    Axis *own, *sampled;
    Reach *reach;
    Table done;
} Pairing;

/* Reads by a number that counts the cells of all windows, `each` for a window. The half keeps the quotient
 * from rounding down. */
static Node *at_cell(const Windows *windows, Node *restricted, Node *cell, long each) {
    Graph *graph = windows->graph;
    Node *window = ir_unary(graph, OP_FLOOR, ir_scale(graph, 1 / (double)each, ir_shift(graph, 0.5, cell)));
    return ir_gather(graph, windows_keep(windows, restricted), AXES(windows->window, windows->kept),
                     (Node *[]){window, ir_sub(graph, cell, ir_scale(graph, (double)each, window))});
}

static Node *by_tile(const Windows *windows, Node *restricted) {
    Graph *graph = windows->graph;
    Node *cell =
        ir_add(graph, ir_scale(graph, TILE, ir_iota(graph, windows->tile)), ir_iota(graph, windows->place));
    return at_cell(windows, restricted, cell, TILE * windows_tiles(windows));
}

static Node *at_negatives(Pairing *pairing, Node *node) {
    Windows *windows = pairing->windows;
    Graph *graph = windows->graph;
    if (!long_axes(windows->shape.dim, AXES(pairing->sampled)).count)
        return ir_at1(graph, node, pairing->sampled, picks_of(windows, pairing->sampled->extent));
    return at_cell(windows, windows_restrict(windows, node, pairing->reach), picks_of(windows, 0),
                   windows->kept->extent);
}

static Node *paired(Pairing *pairing, Node *node) {
    Windows *windows = pairing->windows;
    Graph *graph = windows->graph;
    Axes both = AXES(pairing->own, pairing->sampled);
    if (!axes_has(node->axes, pairing->sampled))
        return by_tile(windows, windows_restrict(windows, node, pairing->reach));
    if (!axes_has(node->axes, pairing->own))
        return at_negatives(pairing, node);
    Node *result = ir_noted(&pairing->done, node);
    if (result)
        return result;
    bool reads_pairs =
        node->op == OP_GATHER && axes_common(axes_minus(node->operands[0]->axes, node->bound), both).count;
    Node *opened =
        node->op == OP_GATHER && node->operands[0]->uses && long_axes(windows->shape.dim, node->bound).count
            ? ir_at(graph, node->operands[0], node->bound, node->operands + 1)
            : node;
    if (opened != node) {
        result = paired(pairing, opened);
    } else if (node->made.count ||
               (node->op != OP_GATHER && long_axes(windows->shape.dim, node->bound).count) ||
               (reads_pairs && axes_common(node->bound, both).count)) {
        result = ir_at(graph, node, both,
                       (Node *[]){by_tile(windows, windows->position),
                                  at_negatives(pairing, ir_iota(graph, pairing->sampled))});
    } else {
        Node **operands = COPY(graph->context, Node *, node->operands, node->count);
        for (int i = node->op == OP_GATHER && !reads_pairs; i < node->count; i++)
            operands[i] = paired(pairing, operands[i]);
        result = ir_rebuild(graph, node, operands);
    }
    return *ir_note(graph, &pairing->done, node) = result;
}

Axis *sampled_axis(const Node *node, const Dim *dim, long negatives) {
    Axes spanned = long_axes(dim, node->bound);
    if (!negatives || (node->op != OP_SUM && node->op != OP_MAXIMUM) || spanned.count > 1)
        return NULL;
    if (spanned.count)
        return spanned.at[0]->sampled ? spanned.at[0] : NULL;
    for (int i = 0; i < node->bound.count; i++)
        if (node->bound.at[i]->sampled && node->bound.at[i]->extent > negatives)
            return node->bound.at[i];
    return NULL;
}

Node *sample_reduce(Graph *graph, const Node *node, Node *terms, Axis *sampled, Axis *negative) {
    Axes over = axes_union(graph, axes_minus(node->bound, AXES(sampled)), AXES(negative));
    double scale = node->op == OP_SUM ? (double)sampled->extent / (double)negative->extent : 1;
    return ir_scale(graph, scale, ir_reduce(graph, node->op, terms, over));
}

static Node *estimated(Windows *windows, const Node *node, Axis *own, Axis *sampled, Reach *reach) {
    Graph *graph = windows->graph;
    Pairing pairing = {.windows = windows, .own = own, .sampled = sampled, .reach = reach};
    Node *tiled = sample_reduce(graph, node, paired(&pairing, node->operands[0]), sampled, windows->negative);
    Node *time = ir_shift(graph, (double)-windows->shape.lead, ir_iota(graph, windows->time)),
         *tile = ir_unary(graph, OP_FLOOR, ir_scale(graph, 1.0 / TILE, time));
    Node *place = ir_sub(graph, time, ir_scale(graph, TILE, tile));
    if (windows->shape.count > 1)
        tile = ir_add(graph, tile,
                      ir_scale(graph, (double)windows_tiles(windows), ir_iota(graph, windows->window)));
    return ir_gather(graph, tiled, AXES(windows->tile, windows->place), (Node *[]){tile, place});
}

static Node *restricted(Windows *windows, Node *node, Axis *axis, Reach *reach) {
    Graph *graph = windows->graph;
    const Dim *dim = windows->shape.dim;
    if (node->op == OP_IOTA)
        return nearest_position(windows);
    if (guards_a_lag(windows, node, axis))
        return guarded_read(windows, node, axis, reach);
    if (windows_is_light(windows, node) && bulk_of(windows, node).array)
        return ir_gather(graph, node, AXES(axis), &windows->position);
    if (lagging_operand(windows, node, axis))
        return lagged_read(windows, node, axis, ir_const(graph, 1), reach);
    Axis *sampled = sampled_axis(node, dim, windows->shape.negatives);
    if (sampled)
        return estimated(windows, node, axis, sampled, reach);
    if (ir_scan_time(node) == axis && long_axes(dim, node->bound).count == 1) {
        Node **operands = restricted_operands(windows, node, 0, reach);
        reach->back += windows->shape.memory;
        reach->recurrent = true;
        return ir_scan_over(graph, node, operands, windows->time);
    }
    bool spans = long_axes(dim, node->bound).count || long_axes(dim, node->made).count;
    if (!spans)
        return ir_rebuild(graph, node, restricted_operands(windows, node, 0, reach));
    if (node->op == OP_GATHER && !axes_has(axes_minus(node->operands[0]->axes, node->bound), axis))
        return ir_rebuild(graph, node, restricted_operands(windows, node, 1, reach));
    return ir_at1(graph, node, axis, nearest_position(windows));
}

Node *windows_restrict(Windows *windows, Node *node, Reach *reach) {
    Graph *graph = windows->graph;
    Axes own = long_axes(windows->shape.dim, node->axes);
    if (!own.count)
        return node;
    INVARIANT(graph->context, own.count == 1);
    Restricted *known = *table_value(graph->context, &windows->done, &node->id, sizeof node->id);
    if (!known) {
        known = NEW(graph->context, Restricted, 1);
        known->node = restricted(windows, node, own.at[0], &known->reach);
        *table_value(graph->context, &windows->done, &node->id, sizeof node->id) = known;
    }
    widen(reach, known->reach);
    return known->node;
}
