/* Which indices move inward, and which read from a stored array.
 *
 * An index normally moves in as far as the variables, where the planner can see it. That would copy a network
 * for every use, and exponentially often through stacked layers. So what rests on weights is read in place,
 * except along the axes of the latents in it. */
#include "compiler/check/checker.h"
#include "compiler/ir/indexing.h"

static bool has_weights(Checker *checker, Node *node) {
    if (!(node->uses & USES_PARAM) || !checker->weights.entries.count)
        return false;
    Node *known = ir_noted(&checker->weighted, node);
    if (known)
        return known == node;
    bool found = node_variable(node) && node_variable(node)->weight;
    for (int i = 0; i < node->count && !found; i++)
        found = has_weights(checker, node->operands[i]);
    Node *note = found ? node : ir_const(checker->graph, 0);
    *ir_note(checker->graph, &checker->weighted, node) = note;
    return found;
}

static Axes latent_axes(Checker *checker, Node *node) {
    Axes axes = NO_AXES;
    Nodes parts = node->uses & USES_LATENT ? variable_uses(checker->graph, node) : (Nodes){0};
    for (long i = 0; i < parts.count; i++)
        if (node_variable(parts.items[i])->role == ROLE_LATENT)
            axes = axes_union(checker->graph, axes, axes_common(parts.items[i]->axes, node->axes));
    return axes;
}

static bool is_shifted(const Node *index) { return index->op == OP_ADD || index->op == OP_SUB; }

/* A read of a read is one read. */
static Node *read_in_place(Graph *graph, Node *node, const Indexing *outer) {
    if (node->op != OP_GATHER || !outer->axes.count)
        return ir_gather(graph, node, outer->axes, outer->indices);
    Node *source = node->operands[0];
    Indexing merged = {0};
    for (int i = 0; i < source->axes.count; i++) {
        Axis *axis = source->axes.at[i];
        int inner = axes_find(node->bound, axis);
        Node *index = inner < 0 ? ir_iota(graph, axis) : node->operands[inner + 1];
        indexing_add(&merged, axis, ir_at(graph, index, outer->axes, outer->indices));
    }
    return ir_gather(graph, source, merged.axes, merged.indices);
}

Node *node_at(Checker *checker, Node *node, Axes axes, Node *const *indices) {
    Graph *graph = checker->graph;
    bool weighted = has_weights(checker, node);
    /* A formal may stand for a recurrence's earlier steps, which are never a stored array. */
    if (node->op == OP_VARIABLE || node_is_data(node) || node->uses & USES_FORMAL ||
        (!weighted && node->uses & USES_LATENT))
        return ir_at(graph, node, axes, indices);
    Axes visible = weighted ? latent_axes(checker, node) : node->axes, brought = NO_AXES;
    Indexing moved = {0}, read = {0};
    for (int i = 0; i < axes.count; i++) {
        if (!axes_has(node->axes, axes.at[i]))
            continue;
        bool moves = axes_has(visible, axes.at[i]) && !is_shifted(indices[i]);
        indexing_add(moves ? &moved : &read, axes.at[i], indices[i]);
        if (moves)
            brought = axes_union(graph, brought, indices[i]->axes);
    }
    if (axes_common(brought, read.axes).count) /* the two steps would not be independent */
        return ir_at(graph, node, axes, indices);
    return read_in_place(graph, ir_at(graph, node, moved.axes, moved.indices), &read);
}
