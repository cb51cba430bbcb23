#include "compiler/plan/analysis/classes.h"

#include "compiler/lower/evaluate.h"
#include "runtime/support/array.h"

#include <limits.h>
#include <string.h>

typedef struct NumberingSlot {
    uint64_t bits;
    int group, number; /* the number plus one, or 0 if the slot is empty */
} NumberingSlot;

static NumberingSlot *slot_for(const Numbering *numbering, int group, uint64_t bits) {
    uint64_t hash = (bits ^ bits >> 32) * 0x9E3779B97F4A7C15ULL + (uint64_t)group * 0xC2B2AE3D27D4EB4FULL;
    hash = (hash ^ hash >> 29) * 0xBF58476D1CE4E5B9ULL;
    for (uint64_t at = hash >> 32;; at++) {
        NumberingSlot *slot = &numbering->slots[at & (uint64_t)(numbering->slot_count - 1)];
        if (!slot->number || (slot->bits == bits && slot->group == group))
            return slot;
    }
}

static uint64_t bits_of(double value) {
    uint64_t bits;
    value += 0.0; /* one zero, not two */
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

int numbering_add(Context *context, Numbering *numbering, int group, double value) {
    if (2L * numbering->count >= numbering->slot_count) {
        Numbering old = *numbering;
        numbering->slot_count = MAX(4 * old.slot_count, 16);
        numbering->slots = NEW(context, NumberingSlot, numbering->slot_count);
        for (long i = 0; i < old.slot_count; i++)
            if (old.slots[i].number)
                *slot_for(numbering, old.slots[i].group, old.slots[i].bits) = old.slots[i];
        context_release(context, old.slots);
    }
    NumberingSlot *slot = slot_for(numbering, group, bits_of(value));
    if (!slot->number)
        *slot = (NumberingSlot){bits_of(value), group, ++numbering->count};
    return slot->number - 1;
}

int numbering_find(const Numbering *numbering, int group, double value) {
    return numbering->slot_count ? slot_for(numbering, group, bits_of(value))->number - 1 : -1;
}

Node *integer_array(Graph *graph, Axes axes, const int *values) {
    long size = axes_size(axes);
    double *numbers = NEW(graph->context, double, size);
#pragma omp parallel for num_threads(graph->context->threads) if (size >= LONG_LOOP)
    for (long i = 0; i < size; i++)
        numbers[i] = values[i];
    return ir_array(graph, axes, numbers);
}

/* Splits the classes by a value for each cell, and returns how many there now are. */
static long refine(Context *context, int *of_cell, long cells, long live, const double *values) {
    enum { SAMPLE = 1 << 18 };
    Numbering numbering = {0};
    long seen = 0;
    for (long i = 0; i < cells; i++) {
        if (of_cell[i] < 0)
            continue;
        of_cell[i] = numbering_add(context, &numbering, of_cell[i], values[i]);
        /* Where hardly any cells agree, finding the few that do would cost more than it saves. */
        if (++seen == SAMPLE && numbering.count > SAMPLE - SAMPLE / 50) {
            for (long k = 0, next = 0; k < cells; k++)
                of_cell[k] = of_cell[k] < 0 ? -1 : (int)next++;
            numbering.count = (int)live;
            break;
        }
    }
    context_release(context, numbering.slots);
    return numbering.count;
}

/* An array that has other axes too, as one value for each of its cells in the domain. */
static Node *condensed(Graph *graph, Node *array, Axes domain) {
    Axes own = axes_common(array->axes, domain), others = axes_minus(array->axes, domain);
    if (!others.count)
        return array;
    long cells = axes_size(own), columns = axes_size(others), count = 1;
    int *of_cell = NEW(graph->context, int, cells);
    double *column = NEW(graph->context, double, cells);
    const double *values = ir_array_canonical(graph, array)->payload;
    for (long k = 0; k < columns && count < cells; k++) {
        for (long i = 0; i < cells; i++) {
            long offset = 0, in_own = i, in_others = k, stride = 1;
            for (int a = array->axes.count - 1; a >= 0; stride *= array->axes.at[a--]->extent) {
                long *rest = axes_has(own, array->axes.at[a]) ? &in_own : &in_others;
                offset += *rest % array->axes.at[a]->extent * stride;
                *rest /= array->axes.at[a]->extent;
            }
            column[i] = values[offset];
        }
        count = refine(graph->context, of_cell, cells, cells, column);
    }
    context_release(graph->context, column);
    return integer_array(graph, own, of_cell);
}

static Classes live_cells(Graph *graph, Axes domain, Node *live) {
    long cells = axes_size(domain);
    if (cells > INT_MAX)
        context_fail(graph->context, STATUS_INPUT, graph->here, "exact inference here would need %.3g cells",
                     (double)cells);
    Classes classes = {.domain = domain, .of_cell = NEW(graph->context, int, cells), .live = cells};
    live = evaluate_node(graph, ir_reduce(graph, OP_MAXIMUM, live, axes_minus(live->axes, domain)));
    const double *mask = ir_is(live, 1) ? NULL : evaluate_array(graph, live, domain);
    for (long i = 0; mask && i < cells; i++)
        if (mask[i] == 0) {
            classes.of_cell[i] = -1;
            classes.live--;
        }
    return classes;
}

static void choose_representatives(Graph *graph, Classes *classes, long count) {
    Axes domain = classes->domain;
    long cells = axes_size(domain);
    if (domain.count == 1 && count == cells) {
        classes->axis = domain.at[0];
        classes->representative[0] = ir_iota(graph, domain.at[0]);
        return;
    }
    classes->axis = axis_new(graph, "distinct", count, NULL);
    for (int a = 0; a < domain.count; a++) {
        long stride = axes_stride(domain, domain.at[a]);
        double *positions = NEW(graph->context, double, count);
        for (long i = 0, next = 0; i < cells && next < count; i++)
            if (classes->of_cell[i] == next) {
                long position = i / stride % domain.at[a]->extent;
                positions[next++] = (double)position;
            }
        classes->representative[a] = ir_array(graph, AXES(classes->axis), positions);
    }
}

Classes classes_each(Graph *graph, Axes domain, Node *live) {
    Classes classes = live_cells(graph, domain, live);
    for (long i = 0, next = 0, cells = axes_size(domain); i < cells; i++)
        classes.of_cell[i] = classes.of_cell[i] < 0 ? -1 : (int)next++;
    choose_representatives(graph, &classes, classes.live);
    return classes;
}

Classes classes_of(Graph *graph, Axes domain, Node *live, int count, Node *const *nodes) {
    Classes classes = live_cells(graph, domain, live);
    Nodes all = ir_postorder(graph, count, nodes), keys = {0};
    for (long n = 0; n < all.count; n++) {
        Node *node = all.items[n];
        Axes made = axes_common(node->made, domain);
        for (int i = 0; node->op != OP_ARRAY && i < made.count; i++)
            PUSH(graph->context, keys, ir_iota(graph, made.at[i]));
        if (node->op == OP_ARRAY && made.count)
            PUSH(graph->context, keys, node);
    }
    long found = MIN(classes.live, 1);
    for (long k = 0; k < keys.count && found < classes.live; k++) {
        Node *key = evaluate_node(graph, condensed(graph, keys.items[k], domain));
        const double *values = evaluate_array(graph, key, domain);
        found = refine(graph->context, classes.of_cell, axes_size(domain), classes.live, values);
        if (values != key->payload)
            context_release(graph->context, values);
    }
    choose_representatives(graph, &classes, found);
    return classes;
}

Node *classes_node(Graph *graph, const Classes *classes) {
    return integer_array(graph, classes->domain, classes->of_cell);
}

bool slots_of(Graph *graph, Node *group, Axis *groups, long most_padding, GroupSlots *slots) {
    Axis *row = group->axes.at[0];
    const double *owner = evaluate_array(graph, group, AXES(row));
    int *count = NEW(graph->context, int, groups->extent), *slot = NEW(graph->context, int, row->extent),
        widest = 1;
    for (long i = 0; i < row->extent; i++) {
        if (!(owner[i] >= 0 && owner[i] < (double)groups->extent))
            return false;
        slot[i] = count[(long)owner[i]]++;
        widest = MAX(widest, slot[i] + 1);
    }
    if (widest * groups->extent > most_padding * row->extent)
        return false;
    int *rows = NEW(graph->context, int, widest * groups->extent);
    for (int i = 0; i < row->extent; i++)
        rows[(long)owner[i] * widest + slot[i]] = i;
    for (long k = 0; k < widest * groups->extent; k++)
        rows[k] = k % widest && k % widest >= count[k / widest] ? rows[k - 1] : rows[k];
    Axis *axis = axis_new(graph, row->name, widest, NULL);
    *slots = (GroupSlots){
        axis, integer_array(graph, AXES(groups, axis), rows),
        ir_binary(graph, OP_LESS, ir_iota(graph, axis), integer_array(graph, AXES(groups), count)),
        integer_array(graph, AXES(row), slot)};
    return true;
}
