#include "compiler/plan/start/long_form.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/classes.h"
#include "compiler/plan/start/components.h"
#include "compiler/plan/start/wild.h"

#include <math.h>

Nodes other_factors(Graph *graph, Node *node, const Node *position) {
    Nodes uses = variable_uses(graph, node), factors = {0};
    for (long u = 0; u < uses.count; u++)
        for (int i = 0; i < uses.items[u]->count; i++) {
            Node *index = uses.items[u]->operands[i];
            if (index != position && ir_array_lies(index, position->axes))
                PUSH(graph->context, factors, index);
        }
    return factors;
}

/* The place among a use's indices of the one that is a factor over the term's only plate, or -1. */
static int factor_slot(const Term *term, const Node *use) {
    for (int i = 0; i < use->count && term->plates.count == 1; i++)
        if (ir_array_lies(use->operands[i], term->plates))
            return i;
    return -1;
}

static bool has_row_effect(Nodes uses, const Node *use, const Node *position) {
    bool found = false;
    for (long u = 0; u < uses.count; u++)
        found |= uses.items[u] != use && uses.items[u]->count == 1 && uses.items[u]->operands[0] == position;
    return found;
}

static SparseTable table_of(Graph *graph, const Term *term, Node *position, long rows, Nodes factors) {
    Node *mask = ir_and(graph, term->mask, term->present);
    Classes columns = classes_of(graph, term->plates, mask, (int)factors.count, factors.items);
    const double *row_of = evaluate_array(graph, position, term->plates);
    const double *values = evaluate_array(
        graph, has_heavy_tails(term) ? tamed(graph, term->value, mask) : term->value, term->plates);
    SparseTable table = {rows, columns.axis->extent, .cells = NEW(graph->context, Cell, columns.live)};
    for (long i = 0; i < axes_size(term->plates); i++)
        if (columns.of_cell[i] >= 0 && row_of[i] >= 0 && row_of[i] < (double)rows && isfinite(values[i]))
            table.cells[table.count++] = (Cell){(int)row_of[i], columns.of_cell[i], values[i]};
    context_release(graph->context, columns.of_cell);
    return table;
}

Node *long_form_scores(Plan *plan, const Variable *latent) {
    Graph *graph = plan->graph;
    for (const Term *term = plan->original.items; term < plan->original.items + plan->original.count;
         term++) {
        Nodes uses = term->factor && term->law && !term->law->event.count && latent->axes.count <= 2
                         ? variable_uses(graph, term->log)
                         : (Nodes){0};
        for (Node **use = uses.items; use < uses.items + uses.count; use++) {
            int slot = node_variable(*use) == latent ? factor_slot(term, *use) : -1;
            Node *position = slot < 0 ? NULL : (*use)->operands[slot];
            Nodes factors = position ? other_factors(graph, term->log, position) : (Nodes){0};
            if (!factors.count)
                continue;
            Axis *row = latent->axes.at[slot];
            Axes level = axes_minus(latent->axes, AXES(row));
            SparseTable table = table_of(graph, term, position, row->extent, factors);
            const double *scores = sparse_scores(plan->context, table, (int)axes_size(level),
                                                 has_row_effect(uses, *use, position));
            context_release(plan->context, table.cells);
            return scores ? ir_array(graph, axes_union(graph, AXES(row), level), scores) : NULL;
        }
    }
    return NULL;
}
