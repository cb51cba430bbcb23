#include "compiler/plan/factor/paths/form.h"

bool blocks_have(Blocks blocks, const Block *block) {
    for (long b = 0; b < blocks.count; b++)
        if (blocks.items[b] == block)
            return true;
    return false;
}

int slot_along(const Node *use, const Axis *axis) {
    for (int slot = 0; slot < node_variable(use)->axes.count; slot++)
        if (use->operands[slot]->op == OP_IOTA && use->operands[slot]->made.at[0] == axis)
            return slot;
    return -1;
}

long form_cells(const Form *form) {
    long cells = 0;
    for (long p = 0; p < form->panels.count; p++)
        cells += panel_cells(&form->panels.items[p]);
    return cells;
}

const RowSet *form_row_set(const Form *form, long row) {
    RowSet *const *rows = form->row_sets.items;
    while (row >= rows_end(*rows))
        rows++;
    return *rows;
}

const Weights *form_weights(const Form *form, const Variable *variable) {
    for (long w = 0; variable && w < form->weights.count; w++)
        if (form->weights.items[w]->variable == variable)
            return form->weights.items[w];
    return NULL;
}

Axes weights_layout(Graph *graph, const Weights *weights) {
    return axes_union(graph, axes_minus(weights->variable->axes, weights->others), weights->others);
}

long block_stride(const Block *block, const Dim *dim) {
    for (int a = 0; dim && a < block->own.count; a++)
        if (block->own.at[a]->dim == dim)
            return axes_stride(block->own, block->own.at[a]);
    return 0;
}

const RowSet *block_rows(const Form *form, const Block *block) {
    const RowSet *rows = NULL;
    for (const Panel *panel = form->panels.items; panel < form->panels.items + form->panels.count; panel++) {
        if (!blocks_have(panel->blocks, block))
            continue;
        if ((rows && rows != panel->rows) || !block_stride(block, panel->rows->axis->dim))
            return NULL;
        rows = panel->rows;
    }
    return rows;
}

Node *use_key(Graph *graph, const Node *use, int skipped) {
    Axes axes = node_variable(use)->axes;
    Node *key = ir_const(graph, 0);
    for (int slot = 0; slot < axes.count; slot++)
        if (slot != skipped)
            key = ir_add(graph, ir_scale(graph, (double)axes.at[slot]->extent, key), use->operands[slot]);
    return key;
}

void cell_positions(Graph *graph, Axes axes, Axis *index, long first, Node **positions) {
    for (int a = 0; a < axes.count; a++) {
        double *values = NEW(graph->context, double, index->extent);
        for (long i = 0, stride = axes_stride(axes, axes.at[a]), last = axes_size(axes) - 1;
             i < index->extent; i++) {
            long position = MAX(MIN(i - first, last), 0) / stride % axes.at[a]->extent;
            values[i] = (double)position;
        }
        positions[a] = ir_array(graph, AXES(index), values);
    }
}
