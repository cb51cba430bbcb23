#include "compiler/ir/ir.h"

#include <limits.h>

Axis *axis_new(Graph *graph, const char *name, long extent, const struct Dim *dim) {
    Axis *axis = NEW(graph->context, Axis, 1);
    *axis = (Axis){.id = graph->axis_count++, .extent = extent, .name = name ? name : "i", .dim = dim};
    return axis;
}

Axis *axis_clone(Graph *graph, const Axis *axis) {
    Axis *clone = axis_new(graph, axis->name, axis->extent, axis->dim);
    clone->sampled = axis->sampled;
    return clone;
}

bool axis_before(const Axis *a, const Axis *b) {
    if (a->lanes != b->lanes)
        return b->lanes;
    return a->extent != b->extent ? a->extent < b->extent : a->id < b->id;
}

int axes_find(Axes axes, const Axis *axis) {
    for (int i = 0; i < axes.count; i++)
        if (axes.at[i] == axis)
            return i;
    return -1;
}

Axes axes_union(Graph *graph, Axes a, Axes b) {
    for (int i = 0; i < b.count; i++) {
        if (axes_has(a, b.at[i]))
            continue;
        if (a.count == MAX_AXES)
            context_fail(graph->context, STATUS_INPUT, graph->here,
                         "this varies over more than %d axes at once", MAX_AXES);
        a.at[a.count++] = b.at[i];
    }
    return a;
}

static Axes filtered(Axes a, Axes b, bool in_b) {
    Axes kept = {0};
    for (int i = 0; i < a.count; i++)
        if (axes_has(b, a.at[i]) == in_b)
            kept.at[kept.count++] = a.at[i];
    return kept;
}

Axes axes_minus(Axes a, Axes b) { return filtered(a, b, false); }

Axes axes_common(Axes a, Axes b) { return filtered(a, b, true); }

Axes axes_canonical(Axes axes) {
    for (int i = 1; i < axes.count; i++)
        for (int j = i; j > 0 && axis_before(axes.at[j], axes.at[j - 1]); j--) {
            Axis *earlier = axes.at[j];
            axes.at[j] = axes.at[j - 1];
            axes.at[j - 1] = earlier;
        }
    return axes;
}

Axes axes_clone(Graph *graph, Axes axes) {
    for (int i = 0; i < axes.count; i++)
        axes.at[i] = axis_clone(graph, axes.at[i]);
    return axes;
}

long axes_size(Axes axes) {
    long size = 1;
    for (int i = 0; i < axes.count; i++)
        if (__builtin_mul_overflow(size, axes.at[i]->extent, &size))
            return LONG_MAX;
    return size;
}

long axes_stride(Axes layout, const Axis *axis) {
    long stride = 1;
    for (int i = layout.count - 1; i >= 0; stride *= layout.at[i--]->extent)
        if (layout.at[i] == axis)
            return stride;
    return 0;
}
