/* Recurrences, and their adjoints.
 *
 * The adjoint needs no routine: the total adjoint of each step comes from a recurrence that runs the other
 * way, and given that, the operands' adjoints are plain array expressions. */
#include "compiler/lower/scan.h"

#include "compiler/ir/affine.h"
#include "compiler/ir/passes.h"
#include "compiler/jit/loops.h"
#include "compiler/lower/evaluate.h"

static Node *scan_along(Graph *graph, Node *body, const void *self, Axes axes, Axis *time, bool backward);

enum { MAX_LAGS = 512 };

typedef LIST(long) Lags;

static Axes core_axes(const Scan *scan) { return axes_union(scan->graph, AXES(scan->time), scan->across); }

/* The time that is some steps later. */
static Node *time_after(const Scan *scan, long steps) {
    return ir_shift(scan->graph, (double)(scan->backward ? -steps : steps), ir_iota(scan->graph, scan->time));
}

/* `value` at the times that have such a step, else 0. */
static Node *where_exists(const Scan *scan, long steps, Node *value) {
    Graph *graph = scan->graph;
    Node *time = time_after(scan, steps), *end = ir_const(graph, (double)scan->time->extent);
    bool rises = (steps > 0) != scan->backward;
    return ir_where(graph,
                    rises ? ir_binary(graph, OP_LESS, time, end)
                          : ir_binary(graph, OP_LESS_EQUAL, ir_const(graph, 0), time),
                    value);
}

/* An expression over the body's holes and recalls, as one over the call's operands and result. */
static Node *filled(const Scan *scan, Node *call, Node *node) {
    Graph *graph = scan->graph;
    Node *result = ir_relabel(graph, call, call->made, core_axes(scan));
    Nodes from = {0}, to = {0};
    for (long i = 0; i < scan->recalls.count; i++) {
        Recall recall = scan->recalls.items[i];
        Node *indices[MAX_AXES] = {time_after(scan, -recall.lag)};
        for (int k = 0; k < scan->across.count; k++)
            indices[k + 1] = recall.node->operands[k];
        PUSH(graph->context, from, recall.node);
        PUSH(graph->context, to,
             where_exists(scan, -recall.lag, ir_gather(graph, result, core_axes(scan), indices)));
    }
    node = ir_replace(graph, node, (int)from.count, from.items, to.items);
    Node **operands = NEW(graph->context, Node *, call->count);
    for (int i = 0; i < call->count; i++)
        operands[i] = ir_relabel(graph, call->operands[i], call->bound, scan->bound);
    return ir_replace(graph, node, call->count, scan->holes.items, operands);
}

/* The gradients of the body, weighted by `seed`, with respect to some of its holes or recalls. */
static void body_gradients(const Scan *scan, Node *seed, int count, Node *const *of, Node **gradients) {
    Graph *graph = scan->graph;
    Node *weighted = ir_sum(graph, ir_mul(graph, seed, scan->body), seed->axes);
    ir_gradient(graph, weighted, ir_const(graph, 1), count, of, gradients);
}

/* What each step sends back to the step `lag` before it, given the gradient of each recall. */
static Node *sent_back(const Scan *scan, long lag, Node *const *gradients) {
    Graph *graph = scan->graph;
    Node *sent = ir_const(graph, 0);
    for (long i = 0; i < scan->recalls.count; i++) {
        const Node *read = scan->recalls.items[i].node;
        if (scan->recalls.items[i].lag == lag)
            sent = ir_add(graph, sent,
                          ir_scatter(graph, gradients[i], axes_minus(read->axes, AXES(scan->time)),
                                     scan->across, read->operands));
    }
    return sent;
}

/* A step's own adjoint plus what later steps send back, which is `sent`, or else the variable `self`. The
 * last of its `axes` runs over the distinct lags. */
static Node *received(const Scan *scan, Node *own, Lags lags, Axes axes, Node *sent, const void *self) {
    Graph *graph = scan->graph;
    Node *indices[MAX_AXES];
    for (int k = 1; k < axes.count; k++)
        indices[k] = ir_iota(graph, axes.at[k]);
    for (long i = 0; i < lags.count; i++) {
        indices[0] = time_after(scan, lags.items[i]);
        if (lags.count > 1)
            indices[axes.count - 1] = ir_const(graph, (double)i);
        Node *later = sent ? ir_gather(graph, sent, axes, indices)
                           : ir_variable(graph, self, USES_FORMAL, axes.count, indices, NO_AXES);
        own = ir_add(graph, own, where_exists(scan, lags.items[i], later));
    }
    return own;
}

/* The adjoint of each step's value, with what reaches it through later steps. What recurs is what each step
 * sends back, so a step needs the forward values of its own time alone. */
static Node *total_adjoint(const Scan *scan, Node *call, Node *adjoint) {
    Graph *graph = scan->graph;
    int count = (int)scan->recalls.count;
    Node **reads = NEW(graph->context, Node *, count), **gradients = NEW(graph->context, Node *, count);
    Lags lags = {0};
    for (int i = 0; i < count; i++) {
        reads[i] = scan->recalls.items[i].node;
        if (i == 0 || scan->recalls.items[i].lag != lags.items[lags.count - 1])
            PUSH(graph->context, lags, scan->recalls.items[i].lag);
    }
    Node *seed = ir_input(graph, "seed", core_axes(scan));
    body_gradients(scan, seed, count, reads, gradients);
    Axis *which = axis_new(graph, "lag", lags.count, NULL);
    Axes axes = axes_union(graph, axes_union(graph, core_axes(scan), call_batch_axes(call)),
                           lags.count > 1 ? AXES(which) : NO_AXES);
    Node *step = sent_back(scan, scan->recalls.items[0].lag, gradients);
    for (long i = 1; i < lags.count; i++)
        step = ir_select(graph, ir_binary(graph, OP_EQUAL, ir_iota(graph, which), ir_const(graph, (double)i)),
                         sent_back(scan, lags.items[i], gradients), step);
    Node *own = ir_relabel(graph, adjoint, call->made, core_axes(scan)),
         *total = received(scan, own, lags, axes, NULL, seed);
    step = ir_replace(graph, filled(scan, call, step), 1, &seed, &total);
    return received(scan, own, lags, axes, scan_along(graph, step, seed, axes, scan->time, !scan->backward),
                    NULL);
}

static Node *scan_adjoint(Graph *graph, Node *node, int operand, Node *adjoint) {
    const Scan *scan = node->payload;
    int key[] = {node->id, adjoint->id};
    Node **gradients = *table_value(graph->context, scan->totals, key, sizeof key);
    if (!gradients) {
        gradients = NEW(graph->context, Node *, node->count);
        Node *seed = ir_input(graph, "seed", core_axes(scan)), *total = total_adjoint(scan, node, adjoint);
        body_gradients(scan, seed, node->count, scan->holes.items, gradients);
        for (int i = 0; i < node->count; i++)
            gradients[i] = ir_replace(graph, filled(scan, node, gradients[i]), 1, &seed, &total);
        *table_value(graph->context, scan->totals, key, sizeof key) = (void *)gradients;
    }
    Node *gradient =
        ir_sum(graph, gradients[operand], axes_minus(call_batch_axes(node), node->operands[operand]->axes));
    return ir_relabel(graph, gradient, scan->bound, node->bound);
}

static double scan_flops(const Node *node) {
    const Scan *scan = node->payload;
    Nodes order = ir_postorder(scan->graph, 1, &scan->body);
    double flops = 0;
    for (long n = 0; n < order.count; n++) {
        const Node *part = order.items[n];
        flops += op_is_map(part->op) ? (double)axes_size(part->axes) : 0;
    }
    return flops;
}

const Routine scan_routines[] = {{"scan", scan_workspace, scan_run, scan_flops, scan_adjoint},
                                 {"scan32", scan_workspace, scan_run, scan_flops, NULL}};

/* A scan in the making. */
typedef struct {
    Scan *scan;
    const void *self;
    Axes axes, batch; /* the array's own axes, and those of the result that no step mixes */
    Nodes operands;
    Table recurrent, done;
} Hollower;

static Node *hollowed(Hollower *hollower, Node *node);

_Noreturn static void refuse_lag(const Scan *scan, const Node *node) {
    context_fail(scan->graph->context, STATUS_INPUT, node->location,
                 "a recurrence must look a fixed number of positions back, as in `t - 1`");
}

static long lag_of(const Scan *scan, const Node *read, Node *index) {
    Node *first = ir_at1(scan->graph, index, scan->time, ir_const(scan->graph, 0));
    long slope;
    if (!ir_is_affine(index) || !ir_slope(index, scan->time, &slope) || slope != 1 || first->op != OP_CONST ||
        (scan->backward ? first->number <= 0 : first->number >= 0))
        refuse_lag(scan, read);
    return (long)MIN(MAX(first->number, -first->number), (double)scan->time->extent);
}

/* The read over `across`, and then over time, so that the node varies over that too. Recalls stay sorted. */
static Node *recalled(Hollower *hollower, const Node *read) {
    Scan *scan = hollower->scan;
    Graph *graph = scan->graph;
    Node *indices[MAX_AXES], *time = read->operands[axes_find(hollower->axes, scan->time)];
    for (int i = 0; i < scan->across.count; i++) {
        int place = axes_find(hollower->axes, scan->across.at[i]);
        Node *index = place < 0 ? ir_iota(graph, scan->across.at[i]) : read->operands[place];
        if (ir_noted(&hollower->recurrent, index))
            context_fail(graph->context, STATUS_INPUT, read->location,
                         "a recurrence may only be indexed by positions and data");
        indices[i] = hollowed(hollower, index);
    }
    indices[scan->across.count] = time;
    Recall recall = {ir_variable(graph, scan, USES_FORMAL, scan->across.count + 1, indices, NO_AXES),
                     lag_of(scan, read, time)};
    for (long i = 0; i < scan->recalls.count; i++)
        if (scan->recalls.items[i].node == recall.node)
            return recall.node;
    PUSH(graph->context, scan->recalls, recall);
    for (long i = scan->recalls.count - 1; i > 0 && scan->recalls.items[i - 1].lag > recall.lag; i--) {
        scan->recalls.items[i] = scan->recalls.items[i - 1];
        scan->recalls.items[i - 1] = recall;
    }
    return recall.node;
}

static bool reduces(Graph *graph, Node *node) {
    Nodes parts = ir_postorder(graph, 1, &node);
    for (long i = 0; i < parts.count; i++)
        if (parts.items[i]->op != OP_GATHER && parts.items[i]->bound.count)
            return true;
    return false;
}

static Node *hole_for(Hollower *hollower, Node *operand) {
    Scan *scan = hollower->scan;
    Graph *graph = scan->graph;
    Axes own = axes_minus(operand->axes, hollower->batch);
    if (!operand->uses && own.count == operand->axes.count && !axes_has(own, scan->time))
        return reduces(graph, operand) ? evaluate_node(graph, operand) : operand; /* or every step would */
    Node *hole = ir_input(graph, "operand", own);
    scan->bound = axes_union(graph, scan->bound, own);
    PUSH(graph->context, scan->holes, hole);
    PUSH(graph->context, hollower->operands, operand);
    return hole;
}

/* A step sees one time of each array, so a table that the state looks up along time gets another axis. */
static Node *looked_up(Hollower *hollower, const Node *gather) {
    Graph *graph = hollower->scan->graph;
    Axis *time = hollower->scan->time, *other = axis_clone(graph, time);
    if (gather->op != OP_GATHER || ir_noted(&hollower->recurrent, gather->operands[0]))
        refuse_lag(hollower->scan, gather);
    Node *indices[MAX_AXES];
    Axes bound = gather->bound;
    bound.at[axes_find(bound, time)] = other;
    for (int i = 0; i < bound.count; i++)
        indices[i] = hollowed(hollower, gather->operands[i + 1]);
    return ir_gather(graph,
                     hole_for(hollower, ir_relabel(graph, gather->operands[0], AXES(time), AXES(other))),
                     bound, indices);
}

static bool is_read(const Hollower *hollower, const Node *node) {
    return node->op == OP_VARIABLE && node->payload == hollower->self;
}

/* The one array that the node is a short polynomial in, as the slope of an activation is; else the node. */
static const Node *sole_source(const Node *node, int depth) {
    if (depth == 0 || node->op < OP_ADD || node->op > OP_MUL)
        return node;
    const Node *second = sole_source(node->operands[1], depth - 1);
    return node->operands[0]->op == OP_CONST || sole_source(node->operands[0], depth - 1) == second ? second
                                                                                                    : node;
}

/* Whether a step had better work the node out than be handed it. Positions may be too long for float32. */
static bool is_redone(const Hollower *hollower, const Node *node) {
    return node->uses && axes_has(node->axes, hollower->scan->time) && sole_source(node, 2) != node;
}

/* A read whose lag varies over an axis, as a choice among reads at fixed lags. */
static Node *by_lag(Hollower *hollower, Node *read) {
    Graph *graph = hollower->scan->graph;
    int place = axes_find(hollower->axes, hollower->scan->time);
    Axes others = axes_minus(read->operands[place]->axes, AXES(hollower->scan->time));
    if (!others.count)
        return recalled(hollower, read);
    if (axes_size(others) > MAX_LAGS)
        context_fail(graph->context, STATUS_INPUT, read->location,
                     "one read of a recurrence may look back by at most %d different lags", MAX_LAGS);
    Axis *axis = others.at[0];
    Node **indices = COPY(graph->context, Node *, read->operands, read->count), *result = NULL;
    for (long i = 0; i < axis->extent; i++) {
        Node *position = ir_const(graph, (double)i);
        indices[place] = ir_at1(graph, read->operands[place], axis, position);
        Node *fixed = by_lag(hollower, ir_rebuild(graph, read, indices));
        result =
            i ? ir_select(graph, ir_binary(graph, OP_EQUAL, ir_iota(graph, axis), position), fixed, result)
              : fixed;
    }
    return result;
}

/* The body with a hole for each largest part that does not recur. */
static Node *hollowed(Hollower *hollower, Node *node) {
    Graph *graph = hollower->scan->graph;
    Node *result = ir_noted(&hollower->done, node);
    if (result)
        return result;
    if (!ir_noted(&hollower->recurrent, node) && !is_redone(hollower, node)) {
        result = hole_for(hollower, node);
    } else if (is_read(hollower, node)) {
        result = by_lag(hollower, node);
    } else if (axes_has(node->bound, hollower->scan->time)) {
        result = looked_up(hollower, node);
    } else {
        Node **operands = NEW(graph->context, Node *, node->count);
        for (int i = 0; i < node->count; i++)
            operands[i] = hollowed(hollower, node->operands[i]);
        result = ir_rebuild(graph, node, operands);
    }
    return *ir_note(graph, &hollower->done, node) = result;
}

/* Notes the nodes that recur, and leaves in the batch only the axes that none of them mixes. */
static void find_recurrent(Hollower *hollower, Node *body) {
    Graph *graph = hollower->scan->graph;
    Nodes order = ir_postorder(graph, 1, &body);
    for (long n = 0; n < order.count; n++) {
        Node *node = order.items[n];
        bool recurs = is_read(hollower, node);
        for (int i = 0; i < node->count; i++) {
            recurs |= ir_noted(&hollower->recurrent, node->operands[i]) != NULL;
            if (is_read(hollower, node) && node->operands[i] != ir_iota(graph, hollower->axes.at[i]))
                hollower->batch = axes_minus(axes_minus(hollower->batch, AXES(hollower->axes.at[i])),
                                             node->operands[i]->axes);
        }
        if (recurs) {
            *ir_note(graph, &hollower->recurrent, node) = node;
            hollower->batch = axes_minus(axes_minus(hollower->batch, node->bound), node->made);
        }
    }
}

static Node *scan_along(Graph *graph, Node *body, const void *self, Axes axes, Axis *time, bool backward) {
    Context *context = graph->context;
    Scan *scan = NEW(context, Scan, 1);
    *scan =
        (Scan){graph, time, backward, .totals = NEW(context, Table, 1), .programs = NEW(context, Table, 1)};
    Axes others = axes_minus(axes_union(graph, axes, body->axes), AXES(time));
    Hollower hollower = {scan, self, axes, .batch = others};
    find_recurrent(&hollower, body);
    if (!ir_noted(&hollower.recurrent, body))
        return body;
    Axis *outermost = hollower.batch.count ? axes_canonical(hollower.batch).at[0] : NULL;
    if (outermost && outermost->extent % (2L * SINGLE_LANES) == 0) /* each half fills whole vectors */
        outermost->halved = true;
    scan->across = axes_minus(others, hollower.batch);
    scan->bound = core_axes(scan);
    scan->body = hollowed(&hollower, body);
    return ir_call(graph, scan_routines, scan, (int)hollower.operands.count, hollower.operands.items,
                   scan->bound, core_axes(scan));
}

Node *ir_scan(Graph *graph, Node *body, const void *self, Axes axes, Axis *time) {
    return scan_along(graph, body, self, axes, time, false);
}

Axis *ir_scan_time(const Node *node) { return node->routine == scan_routines ? node->made.at[0] : NULL; }

Node *ir_scan_onward(Graph *graph, Node *call, Node *const *operands, Axis *time, long first) {
    const Scan *scan = call->payload;
    const void *self = NEW(graph->context, char, 1);
    Nodes from = {0}, to = {0};
    for (int i = 0; i < call->count; i++) {
        PUSH(graph->context, from, scan->holes.items[i]);
        PUSH(graph->context, to, ir_relabel(graph, operands[i], call->bound, scan->bound));
    }
    for (long i = 0; i < scan->recalls.count; i++) {
        Recall recall = scan->recalls.items[i];
        Node *indices[MAX_AXES] = {
            ir_shift(graph, (double)(scan->backward ? recall.lag : -recall.lag), ir_iota(graph, time))};
        for (int k = 0; k < scan->across.count; k++)
            indices[k + 1] =
                ir_replace(graph, recall.node->operands[k], (int)from.count, from.items, to.items);
        PUSH(graph->context, from, recall.node);
        Node *read = ir_variable(graph, self, USES_FORMAL, scan->across.count + 1, indices, NO_AXES);
        if (first) {
            Node *earlier = ir_binary(graph, OP_LESS, indices[0], ir_const(graph, 0));
            indices[0] = ir_shift(graph, (double)first, indices[0]);
            read = ir_select(graph, earlier, ir_gather(graph, call, call->made, indices), read);
        }
        PUSH(graph->context, to, read);
    }
    Node *body = ir_replace(graph, scan->body, (int)from.count, from.items, to.items);
    Node *result =
        scan_along(graph, body, self, axes_union(graph, AXES(time), scan->across), time, scan->backward);
    return ir_relabel(graph, result, scan->across, axes_minus(call->made, AXES(call->made.at[0])));
}

Node *ir_scan_over(Graph *graph, const Node *call, Node *const *operands, Axis *time) {
    return ir_scan_onward(graph, (Node *)call, operands, time, 0);
}
