/* Traversal, substitution of axes, and replacement of nodes. */
#include "compiler/ir/affine.h"
#include "compiler/ir/node.h"

static void visit_postorder(Graph *graph, Node *node, Table *seen, Nodes *order) {
    if (ir_noted(seen, node))
        return;
    *ir_note(graph, seen, node) = node;
    for (int i = 0; i < node->count; i++)
        visit_postorder(graph, node->operands[i], seen, order);
    PUSH(graph->context, *order, node);
}

Nodes ir_postorder(Graph *graph, int count, Node *const *roots) {
    Table seen = {0};
    Nodes order = {0};
    for (int i = 0; i < count; i++)
        visit_postorder(graph, roots[i], &seen, &order);
    table_release(graph->context, &seen);
    return order;
}

typedef struct {
    Graph *graph;
    unsigned uses;
    Rewrite visit;
    void *state;
    Table done;
} Rewriter;

static Node *rewritten(Rewriter *rewriter, Node *node) {
    Graph *graph = rewriter->graph;
    Node *result = ir_noted(&rewriter->done, node);
    if (result)
        return result;
    if (rewriter->uses && !(node->uses & rewriter->uses))
        return node;
    Node **operands = NEW(graph->context, Node *, node->count);
    for (int i = 0; i < node->count; i++)
        operands[i] = rewritten(rewriter, node->operands[i]);
    result = ir_rebuild(graph, node, operands);
    if (rewriter->visit) {
        Location outer = graph->here;
        graph->here = node->location;
        result = rewriter->visit(graph, result, rewriter->state);
        graph->here = outer;
    }
    return *ir_note(graph, &rewriter->done, node) = result;
}

Node *ir_rewrite(Graph *graph, Node *root, unsigned uses, Rewrite visit, void *state) {
    Rewriter rewriter = {.graph = graph, .uses = uses, .visit = visit, .state = state};
    Node *result = rewritten(&rewriter, root);
    table_release(graph->context, &rewriter.done);
    return result;
}

Node *ir_replace(Graph *graph, Node *root, int count, Node *const *from, Node *const *to) {
    Rewriter rewriter = {.graph = graph};
    for (int i = 0; i < count; i++)
        *ir_note(graph, &rewriter.done, from[i]) = to[i];
    Node *result = rewritten(&rewriter, root);
    table_release(graph->context, &rewriter.done);
    return result;
}

typedef struct {
    Graph *graph;
    Axes axes;
    Node *indices[MAX_AXES];
    Table *done; /* shared under binders too, or stacked ones would be walked exponentially often */
} Substitution;

static void substitution_add(Substitution *substitution, Axis *axis, Node *index) {
    substitution->axes = axes_union(substitution->graph, substitution->axes, AXES(axis));
    substitution->indices[axes_find(substitution->axes, axis)] = index;
}

static Substitution restricted(const Substitution *whole, Axes to) {
    Substitution part = {.graph = whole->graph, .done = whole->done};
    for (int i = 0; i < whole->axes.count; i++)
        if (axes_has(to, whole->axes.at[i]))
            substitution_add(&part, whole->axes.at[i], whole->indices[i]);
    return part;
}

static Axes brought_in(const Substitution *substitution) {
    Axes axes = {0};
    for (int i = 0; i < substitution->axes.count; i++)
        axes = axes_union(substitution->graph, axes, substitution->indices[i]->axes);
    return axes;
}

static Node *substituted(Substitution *substitution, Node *node);

/* Moves the indices under a node that binds or makes axes, renaming any that they would be caught by. */
static Node *under_binder(Substitution *outer, Node *node) {
    Graph *graph = outer->graph;
    int inside = node->op == OP_GATHER ? 1 : node->count;
    Axes passing = axes_minus(node->op == OP_GATHER ? node->operands[0]->axes : node->axes,
                              axes_union(graph, node->bound, node->made));
    Substitution inner = restricted(outer, passing), after = restricted(outer, node->made);
    Axes caught = axes_common(axes_union(graph, node->bound, node->made), brought_in(&inner));
    Axes bound = node->bound, made = node->made;
    for (int i = 0; i < caught.count; i++) {
        Axis *old = caught.at[i], *fresh = axis_clone(graph, old);
        if (axes_has(bound, old)) {
            bound.at[axes_find(bound, old)] = fresh;
            substitution_add(&inner, old, ir_iota(graph, fresh));
        }
        if (axes_has(made, old)) {
            made.at[axes_find(made, old)] = fresh;
            int place = axes_find(after.axes, old);
            if (place >= 0)
                after.axes.at[place] = fresh;
            else
                substitution_add(&after, fresh, ir_iota(graph, old));
        }
    }
    Node **operands = NEW(graph->context, Node *, node->count);
    for (int i = 0; i < node->count; i++)
        operands[i] = substituted(i < inside ? &inner : outer, node->operands[i]);
    return ir_gather(graph, node_remake(graph, node, operands, bound, made), after.axes, after.indices);
}

/* One gather does the work of a gather from a gather. */
static Node *merged_gather(Substitution *substitution, const Node *gather) {
    Node *source = gather->operands[0];
    Substitution merged = restricted(substitution, axes_minus(source->axes, gather->bound));
    for (int i = 0; i < gather->bound.count; i++)
        substitution_add(&merged, gather->bound.at[i], substituted(substitution, gather->operands[i + 1]));
    return ir_gather(substitution->graph, source, merged.axes, merged.indices);
}

/* Whether to compute the node where it is and read from that, as the indices would repeat its cells. */
static bool cheaper_to_read(const Substitution *active, const Node *node) {
    if (node->uses & USES_VARIABLE || ir_is_affine(node))
        return false;
    Axes after = axes_union(active->graph, axes_minus(node->axes, active->axes), brought_in(active));
    bool lanes = false; /* the few lanes are filled afresh for every problem */
    for (int i = 0; i < after.count; i++)
        lanes |= after.at[i]->lanes && !node->uses;
    return !node->count || lanes || axes_size(after) / 2 >= axes_size(node->axes);
}

/* Where the result for a node under the indices of its own axes is kept, until the next is. */
static Node **result_slot(const Substitution *substitution, const Node *node) {
    int key[MAX_AXES + 1] = {node->id};
    for (int i = 0; i < node->axes.count; i++) {
        int place = axes_find(substitution->axes, node->axes.at[i]);
        key[i + 1] = place < 0 ? -1 : substitution->indices[place]->id;
    }
    return (Node **)table_value(substitution->graph->context, substitution->done, key,
                                (size_t)(node->axes.count + 1) * sizeof *key);
}

static Node *substituted(Substitution *substitution, Node *node) {
    Graph *graph = substitution->graph;
    if (!axes_common(node->axes, substitution->axes).count)
        return node;
    Node *result = *result_slot(substitution, node);
    if (result)
        return result;
    Substitution active = restricted(substitution, node->axes);
    if (node->op == OP_IOTA) {
        result = active.indices[0];
    } else if (cheaper_to_read(&active, node) &&
               (node->op != OP_GATHER || node->operands[1]->op != OP_IOTA)) {
        result = ir_gather(graph, node, active.axes, active.indices);
    } else if (node->op == OP_GATHER && !(node->operands[0]->uses & USES_VARIABLE)) {
        result = merged_gather(substitution, node);
    } else if (node->bound.count || node->made.count) {
        result = under_binder(substitution, node);
    } else {
        Node **operands = NEW(graph->context, Node *, node->count);
        for (int i = 0; i < node->count; i++)
            operands[i] = substituted(substitution, node->operands[i]);
        result = ir_rebuild(graph, node, operands);
    }
    return *result_slot(substitution, node) = result;
}

Node *ir_at(Graph *graph, Node *a, Axes axes, Node *const *indices) {
    Table done = {0};
    Substitution substitution = {.graph = graph, .done = &done};
    for (int i = 0; i < axes.count; i++)
        if (indices[i]->op != OP_IOTA || indices[i]->made.at[0] != axes.at[i])
            substitution_add(&substitution, axes.at[i], indices[i]);
    Node *result = substituted(&substitution, a);
    table_release(graph->context, &done);
    return result;
}

Node *ir_rename(Graph *graph, Node *a, Axes from, Axes to) {
    Node *indices[MAX_AXES];
    for (int i = 0; i < from.count; i++)
        indices[i] = ir_iota(graph, to.at[i]);
    return ir_at(graph, a, from, indices);
}
