/* Routines along one axis: concatenation, running sums and sorting. */
#include "compiler/ir/routine.h"
#include "runtime/support/sort.h"

#include <string.h>

static double linear_flops(const Node *node) { return (double)node->made.at[0]->extent; }

static void copy_box(const Frame *frame, long to, long to_step, const View *piece, long from, long from_step,
                     long count) {
    bool single = frame->node->routine != concat_routines;
    size_t size = single ? sizeof(float) : sizeof(double);
    if (to_step == 1 && from_step == 1)
        memcpy((char *)frame->result.data + to * size, (char *)piece->data + from * size, count * size);
    else if (single)
        for (long i = 0; i < count; i++)
            frame->result.singles[to + i * to_step] = piece->singles[from + i * from_step];
    else
        for (long i = 0; i < count; i++)
            frame->result.data[to + i * to_step] = piece->data[from + i * from_step];
}

static void concat_run(const Frame *frame) {
    const Node *node = frame->node;
    int last = frame->batch_rank - 1;
    /* Where the last batch axis is the contiguous one, whole runs of it are copied at once. */
    long width = last >= 0 && frame->result.batch[last] == 1 ? frame->batch[last] : 1,
         cells = frame_cells(frame);
    for (long cell = 0; cell < cells; cell += width) {
        long to = frame_offset(frame, &frame->result, cell), step = frame->result.core[0];
        for (int i = 0; i < node->count; i++) {
            const View *piece = &frame->operands[i];
            long from = frame_offset(frame, piece, cell), length = node->bound.at[i]->extent;
            if (width == 1)
                copy_box(frame, to, step, piece, from, piece->core[i], length);
            else if (step == width && piece->core[i] == width && piece->batch[last] == 1)
                copy_box(frame, to, 1, piece, from, 1, length * width);
            else
                for (long k = 0; k < length; k++)
                    copy_box(frame, to + k * step, 1, piece, from + k * piece->core[i], piece->batch[last],
                             width);
            to += length * step;
        }
    }
}

static Node *concat_adjoint(Graph *graph, Node *node, int operand, Node *adjoint) {
    long offset = 0;
    for (int i = 0; i < operand; i++)
        offset += node->bound.at[i]->extent;
    Axis *own = node->bound.at[operand];
    Node *index = ir_shift(graph, (double)offset, ir_iota(graph, own));
    Axes domain = axes_union(graph, call_batch_axes(node), AXES(own));
    return ir_sum(graph, ir_gather(graph, adjoint, node->made, &index),
                  axes_minus(domain, node->operands[operand]->axes));
}

const Routine concat_routines[] = {{"concat", NULL, concat_run, linear_flops, concat_adjoint},
                                   {"concat32", NULL, concat_run, linear_flops, NULL}};

Node *ir_concat(Graph *graph, Node *const *pieces, Axes along, Axis *into) {
    return ir_call(graph, concat_routines, NULL, along.count, pieces, along, AXES(into));
}

static void cumsum_run(const Frame *frame) {
    for (long cell = 0; cell < frame_cells(frame); cell++) {
        const double *from = frame_at(frame, &frame->operands[0], cell);
        double *to = frame_at(frame, &frame->result, cell), total = 0;
        for (long i = 0; i < frame->node->made.at[0]->extent; i++)
            to[i * frame->result.core[0]] = total += from[i * frame->operands[0].core[0]];
    }
}

static Node *reversed(Graph *graph, Node *a, Axis *axis) {
    Node *index = ir_sub(graph, ir_const(graph, (double)(axis->extent - 1)), ir_iota(graph, axis));
    return ir_gather(graph, a, AXES(axis), &index);
}

static Node *cumsum_adjoint(Graph *graph, Node *node, int operand, Node *adjoint) {
    (void)operand;
    Axis *axis = node->made.at[0];
    return reversed(graph, ir_cumsum(graph, reversed(graph, adjoint, axis), axis), axis);
}

const Routine cumsum_routine = {"cumsum", NULL, cumsum_run, linear_flops, cumsum_adjoint};

Node *ir_cumsum(Graph *graph, Node *a, Axis *axis) {
    return ir_call(graph, &cumsum_routine, NULL, 1, &a, AXES(axis), AXES(axis));
}

static void *order_workspace(Context *context, const Node *node, long batch_size) {
    (void)batch_size;
    return NEW(context, Ranked, node->made.at[0]->extent);
}

static void order_run(const Frame *frame) {
    Ranked *ranked = frame->workspace;
    long length = frame->node->made.at[0]->extent;
    for (long cell = 0; cell < frame_cells(frame); cell++) {
        const double *from = frame_at(frame, &frame->operands[0], cell);
        double *to = frame_at(frame, &frame->result, cell);
        for (long i = 0; i < length; i++)
            ranked[i] = (Ranked){from[i * frame->operands[0].core[0]], i};
        sort_ranked(ranked, length);
        for (long i = 0; i < length; i++)
            to[i * frame->result.core[0]] = (double)ranked[i].position;
    }
}

static const Routine order_routine = {"order", order_workspace, order_run, linear_flops, NULL};

Node *ir_sort(Graph *graph, Node *a, Axis *axis) {
    Node *order = ir_call(graph, &order_routine, NULL, 1, &a, AXES(axis), AXES(axis));
    return ir_gather(graph, a, AXES(axis), &order);
}

Node *ir_join(Graph *graph, long count, Node *const *pieces, Axis *const *along, Axis *into) {
    enum { MOST_GROUPS = MAX_AXES / 2 }; /* each takes an axis, and the batch and the result need theirs */
    Node *groups[MOST_GROUPS];
    Axes axes = {0};
    long each = (count + MOST_GROUPS - 1) / MOST_GROUPS;
    for (long first = 0; first < count; first += each) {
        long members = MIN(each, count - first), extent = 0;
        for (long i = 0; i < members; i++)
            extent += along[first + i]->extent;
        Axis *axis = count == 1 ? into : axis_new(graph, "piece", extent, NULL);
        Node *index = ir_iota(graph, axis);
        groups[axes.count] = members > 1 ? ir_join(graph, members, pieces + first, along + first, axis)
                                         : ir_gather(graph, pieces[first], AXES(along[first]), &index);
        /* A piece keeps its own axis unless another has it, since renaming costs a copy. */
        if (members == 1 && count > 1 && !axes_has(axes, along[first])) {
            groups[axes.count] = pieces[first];
            axis = along[first];
        }
        axes.at[axes.count++] = axis;
    }
    return count == 1 ? groups[0] : ir_concat(graph, groups, axes, into);
}
