/* Builders for every operation but the element-wise ones. */
#include "compiler/ir/node.h"
#include "compiler/ir/passes.h"
#include "compiler/ir/spread.h"

#include <string.h>

enum { MAX_NODES = 2000000, SHORT_KEY = 64, LARGE_ARRAY = 1 << 16 };
_Static_assert((int)LARGE_ARRAY <= SHORTEST_PLATE, "an array that is arranged at once is never spread");

Graph *graph_create(Context *context) {
    Graph *graph = NEW(context, Graph, 1);
    graph->context = context;
    return graph;
}

static Axes free_axes(Graph *graph, const Node *node) {
    Axes axes = node->made;
    for (int i = 0; i < node->count; i++) {
        Axes own = node->operands[i]->axes;
        bool outside = node->op == OP_GATHER && i > 0;
        axes = axes_union(graph, axes, outside ? own : axes_minus(own, node->bound));
    }
    return axes_canonical(axes);
}

Node *node_intern(Graph *graph, Node shape) {
    Context *context = graph->context;
    uint64_t short_key[SHORT_KEY];
    long length = 4 + shape.count + shape.bound.count + shape.made.count;
    uint64_t *key = length <= SHORT_KEY ? short_key : NEW(context, uint64_t, length), *at = key;
    *at++ = (uint64_t)shape.op | (uint64_t)shape.bound.count << 8 | (uint64_t)shape.count << 16;
    memcpy(at++, &shape.number, sizeof shape.number);
    *at++ = (uintptr_t)shape.payload;
    *at++ = (uintptr_t)shape.routine;
    for (int i = 0; i < shape.count; i++) {
        *at++ = (uintptr_t)shape.operands[i];
        shape.uses |= shape.operands[i]->uses;
    }
    for (int i = 0; i < shape.bound.count; i++)
        *at++ = (uintptr_t)shape.bound.at[i];
    for (int i = 0; i < shape.made.count; i++)
        *at++ = (uintptr_t)shape.made.at[i];

    long id = table_add(context, &graph->nodes, key, (size_t)length * sizeof *key);
    if (!graph->nodes.entries.items[id].value) {
        context_poll(context);
        if (id > MAX_NODES)
            context_fail(context, STATUS_INPUT, graph->here, "the model expands to more than %d operations",
                         MAX_NODES);
        shape.id = (int)id;
        shape.axes = free_axes(graph, &shape);
        shape.operands = COPY(context, Node *, shape.operands, shape.count);
        shape.location = graph->here;
        graph->nodes.entries.items[id].value = COPY(context, Node, &shape, 1);
    }
    return graph->nodes.entries.items[id].value;
}

Node *ir_const(Graph *graph, double number) {
    return node_intern(graph, (Node){.op = OP_CONST, .number = number == 0 ? 0 : number});
}

static bool in_canonical_order(Axes axes) {
    for (int i = 1; i < axes.count; i++)
        if (!axis_before(axes.at[i - 1], axes.at[i]))
            return false;
    return true;
}

Node *ir_array(Graph *graph, Axes axes, const double *values) {
    if (axes_size(axes) == 1)
        return ir_const(graph, *values);
    if (!in_canonical_order(axes) && axes_size(axes) < LARGE_ARRAY) {
        values = ir_arrange(graph->context, values, axes, axes_canonical(axes));
        axes = axes_canonical(axes);
    }
    return node_intern(graph, (Node){.op = OP_ARRAY, .payload = values, .made = axes});
}

Node *ir_input(Graph *graph, const char *name, Axes axes) {
    const char *unique = context_format(graph->context, "%s", name);
    return node_intern(
        graph, (Node){.op = OP_INPUT, .uses = USES_INPUT, .payload = unique, .made = axes_canonical(axes)});
}

Node *ir_iota(Graph *graph, Axis *axis) {
    return node_intern(graph, (Node){.op = OP_IOTA, .made = AXES(axis)});
}

Node *ir_variable(Graph *graph, const void *variable, unsigned uses, int count, Node *const *operands,
                  Axes bound) {
    Node shape = {.op = OP_VARIABLE, .uses = uses, .payload = variable, .count = count, .bound = bound};
    shape.operands = (Node **)operands;
    shape.number = uses; /* its own bit, apart from its operands' */
    return node_intern(graph, shape);
}

Node *ir_call(Graph *graph, const struct Routine *routine, const void *payload, int count,
              Node *const *operands, Axes bound, Axes made) {
    Node shape = {.op = OP_CALL, .routine = routine, .payload = payload, .count = count, .bound = bound};
    shape.operands = (Node **)operands;
    shape.made = made;
    return node_intern(graph, shape);
}

Node *ir_reduce(Graph *graph, Op op, Node *a, Axes over) {
    double repeats = (double)axes_size(axes_minus(over, a->axes));
    over = axes_common(a->axes, over);
    if (over.count && a->op == op) {
        over = axes_canonical(axes_union(graph, over, a->bound));
        a = a->operands[0];
    }
    if (over.count)
        a = node_intern(graph, (Node){.op = op, .count = 1, .operands = &a, .bound = over});
    if (op == OP_SUM)
        return ir_scale(graph, repeats, a);
    return op == OP_PRODUCT ? ir_binary(graph, OP_POW, a, ir_const(graph, repeats)) : a;
}

Node *ir_logsumexp(Graph *graph, Node *a, Axes over) {
    Node *top = ir_unary(graph, OP_STOP, ir_reduce(graph, OP_MAXIMUM, a, over));
    top = ir_binary(graph, OP_MAX, top, ir_const(graph, -1e300)); /* every term may be minus infinity */
    return ir_add(graph, top, ir_log(graph, ir_sum(graph, ir_exp(graph, ir_sub(graph, a, top)), over)));
}

static bool spans(const Node *index, const Axis *axis) {
    return index->op == OP_IOTA && index->made.at[0]->extent == axis->extent;
}

/* A gather that only renames an array's axes, or fixes all of them, needs no work. */
static Node *view_of_array(Graph *graph, const Node *array, Axes bound, Node *const *indices) {
    Axes renamed = array->made;
    int spanning = 0, fixed = 0;
    long offset = 0;
    for (int i = 0; i < bound.count; i++) {
        const Axis *axis = bound.at[i];
        if (spans(indices[i], axis)) {
            renamed.at[axes_find(array->made, axis)] = indices[i]->made.at[0];
            spanning++;
        } else if (indices[i]->op == OP_CONST && indices[i]->number >= 0 &&
                   indices[i]->number < (double)axis->extent) {
            offset += (long)indices[i]->number * axes_stride(array->made, axis);
            fixed++;
        }
    }
    if (fixed == array->made.count) {
        spread_make_whole(graph, array->payload);
        return ir_const(graph, ((const double *)array->payload)[offset]);
    }
    bool distinct = axes_union(graph, NO_AXES, renamed).count == renamed.count;
    bool uncopied = in_canonical_order(renamed) || (distinct && axes_size(renamed) >= LARGE_ARRAY);
    return spanning == bound.count && uncopied ? ir_array(graph, renamed, array->payload) : NULL;
}

Node *ir_gather(Graph *graph, Node *a, Axes axes, Node *const *indices) {
    Node *operands[MAX_AXES + 1] = {a};
    Axes bound = {0};
    for (int i = 0; i < a->axes.count; i++) {
        Axis *axis = a->axes.at[i];
        int place = axes_find(axes, axis);
        if (place < 0 || (indices[place]->op == OP_IOTA && indices[place]->made.at[0] == axis))
            continue;
        bound.at[bound.count++] = axis;
        operands[bound.count] = indices[place];
    }
    if (!bound.count)
        return a;
    Node *view = a->op == OP_ARRAY ? view_of_array(graph, a, bound, operands + 1) : NULL;
    if (view)
        return view;
    return node_intern(
        graph, (Node){.op = OP_GATHER, .count = bound.count + 1, .operands = operands, .bound = bound});
}

Node *ir_relabel(Graph *graph, Node *a, Axes from, Axes to) {
    Node *indices[MAX_AXES];
    for (int i = 0; i < from.count; i++)
        indices[i] = ir_iota(graph, to.at[i]);
    return ir_gather(graph, a, from, indices);
}

Node *ir_broadcast(Graph *graph, Node *a, Axes axes) {
    for (int i = 0; i < axes.count; i++)
        if (!axes_has(a->axes, axes.at[i])) {
            Node *always = ir_binary(graph, OP_LESS_EQUAL, ir_const(graph, 0), ir_iota(graph, axes.at[i]));
            a = ir_select(graph, always, a, ir_const(graph, ir_is(a, 0)));
        }
    return a;
}

/* The scatter without its target `place`, whose index is given back to the caller to apply. */
static Node *scatter_rest(Graph *graph, Node *a, Axes over, Axes into, Node *const *indices, int place) {
    Node *rest[MAX_AXES];
    for (int i = 0; i + 1 < into.count; i++)
        rest[i] = indices[i + (i >= place)];
    return ir_scatter(graph, a, over, axes_minus(into, AXES(into.at[place])), rest);
}

Node *ir_scatter(Graph *graph, Node *a, Axes over, Axes into, Node *const *indices) {
    if (ir_is(a, 0))
        return a;
    Axes steering = {0};
    for (int i = 0; i < into.count; i++)
        steering = axes_union(graph, steering, indices[i]->axes);
    a = ir_sum(graph, a, axes_minus(over, steering));
    over = axes_canonical(axes_common(over, steering));
    if (!into.count)
        return a;

    for (int i = 0; i < into.count; i++) {
        Node *index = indices[i], *target = ir_iota(graph, into.at[i]);
        if (!axes_common(index->axes, over).count) {
            Node *rest = scatter_rest(graph, a, over, into, indices, i);
            return ir_where(graph, ir_binary(graph, OP_EQUAL, target, index), rest);
        }
        Axes others = axes_minus(into, AXES(into.at[i]));
        if (spans(index, into.at[i]) && !axes_has(others, index->made.at[0]) &&
            (target == index || !axes_has(over, into.at[i]))) {
            Node *rest = scatter_rest(graph, a, axes_minus(over, index->made), into, indices, i);
            return ir_gather(graph, rest, index->made, &target);
        }
    }
    Node *operands[MAX_AXES + 1] = {a};
    for (int i = 0; i < into.count; i++)
        operands[i + 1] = indices[i];
    return node_intern(
        graph,
        (Node){.op = OP_SCATTER, .count = into.count + 1, .operands = operands, .bound = over, .made = into});
}

Node *node_remake(Graph *graph, const Node *node, Node *const *operands, Axes bound, Axes made) {
    Location outer = graph->here;
    if (node->location.source)
        graph->here = node->location;
    Node *result;
    if (op_is_map(node->op)) {
        result = ir_map(graph, node->op, operands[0], node->count > 1 ? operands[1] : NULL,
                        node->count > 2 ? operands[2] : NULL);
    } else if (op_is_reduction(node->op)) {
        result = ir_reduce(graph, node->op, operands[0], bound);
    } else if (node->op == OP_GATHER) {
        result = ir_gather(graph, operands[0], bound, operands + 1);
    } else if (node->op == OP_SCATTER) {
        result = ir_scatter(graph, operands[0], bound, made, operands + 1);
    } else if (node->op == OP_CALL) {
        result = ir_call(graph, node->routine, node->payload, node->count, operands, bound, made);
    } else {
        result = ir_variable(graph, node->payload, (unsigned)node->number, node->count, operands, bound);
    }
    graph->here = outer;
    return result;
}

Node *ir_rebuild(Graph *graph, Node *node, Node *const *operands) {
    for (int i = 0; i < node->count; i++)
        if (operands[i] != node->operands[i])
            return node_remake(graph, node, operands, node->bound, node->made);
    return node;
}
