/* Recurrences. One step is compiled as a program of its own, and a routine runs it along the time axis.
 *
 * The adjoint needs no routine: the total adjoint of each step obeys a recurrence that runs backward, and
 * given that, the operands' adjoints are plain array expressions. */
#include "compiler/ir/routine.h"
#include "compiler/lower/program.h"

#include <string.h>

typedef struct {
    Graph *graph;
    const void *self;
    Axes axes, batch, core; /* the result's axes, split by whether the recurrence mixes them */
    Axis *time;
    Axes bound;  /* the call's bound axes, as the body has them */
    Node *body;  /* over `holes` and `reads` */
    Nodes holes; /* an input for each operand */
    Nodes reads; /* the uses of `self` */
    Nodes operands;
    Table recurrent;
} Scan;

static Node *read_from(Graph *graph, const Scan *scan, Node *whole, const Node *read) {
    Node *indices[MAX_AXES];
    for (int i = 0; i < scan->core.count; i++)
        indices[i] = read->operands[axes_find(scan->axes, scan->core.at[i])];
    return ir_gather(graph, whole, scan->core, indices);
}

/* `node` with the holes filled, and each read taken from `whole`. */
static Node *filled(const Scan *scan, Node *node, Node *const *operands, Node *whole) {
    Graph *graph = scan->graph;
    Node **values = NEW(graph->context, Node *, scan->reads.count);
    for (long i = 0; i < scan->reads.count; i++)
        values[i] = read_from(graph, scan, whole, scan->reads.items[i]);
    node = ir_replace(graph, node, (int)scan->reads.count, scan->reads.items, values);
    return ir_replace(graph, node, (int)scan->holes.count, scan->holes.items, operands);
}

typedef struct {
    Workspace *step;
    Axes step_axes;
    double **arrays; /* the operands, the result so far, and the time */
    double *slice;
} Runner;

static void *scan_workspace(Context *context, const Node *node, long batch_size) {
    (void)batch_size;
    const Scan *scan = node->payload;
    Graph *graph = scan->graph;
    int count = node->count;
    Node **inputs = NEW(context, Node *, count + 2);
    memcpy((void *)inputs, (void *)scan->holes.items, (size_t)count * sizeof(Node *));
    inputs[count] = ir_input(graph, "earlier", scan->core);
    inputs[count + 1] = ir_input(graph, "time", NO_AXES);
    Node *step =
        ir_at1(graph, filled(scan, scan->body, inputs, inputs[count]), scan->time, inputs[count + 1]);

    Runner *runner = NEW(context, Runner, 1);
    Node **output = COPY(context, Node *, &step, 1);
    Program *program = program_lower(graph, (Function){count + 2, inputs, 1, output});
    double steps = (double)scan->time->extent * (double)axes_size(call_batch_axes(node));
    program_expect_runs(program, steps * (node->uses ? USUAL_RUNS : 1));
    runner->step = program_workspace(program, 1);
    runner->step_axes = step->axes;
    runner->arrays = NEW(context, double *, count + 2);
    for (int i = 0; i < count + 2; i++)
        runner->arrays[i] = NEW(context, double, axes_size(inputs[i]->axes));
    runner->slice = NEW(context, double, axes_size(step->axes));
    return runner;
}

/* The offset, under `steps` along `axes`, of the cell that is numbered row-major over `layout`. */
static long offset_of(Axes layout, long cell, Axes axes, const long *steps) {
    long offset = 0;
    for (int i = layout.count - 1; i >= 0; cell /= layout.at[i--]->extent)
        offset += cell % layout.at[i]->extent * steps[axes_find(axes, layout.at[i])];
    return offset;
}

static void scan_run(const Frame *frame) {
    const Scan *scan = frame->node->payload;
    const Runner *runner = frame->workspace;
    int count = frame->node->count;
    Axes whole = axes_canonical(scan->core), across = axes_minus(whole, AXES(scan->time));
    long in_whole[MAX_AXES], in_slice[MAX_AXES], width = axes_size(across), cells = axes_size(whole);
    for (int i = 0; i < across.count; i++) {
        in_whole[i] = axes_stride(whole, across.at[i]);
        in_slice[i] = axes_stride(runner->step_axes, across.at[i]);
    }
    long time_step = axes_stride(whole, scan->time);
    double *result = runner->arrays[count];
    for (long cell = 0; cell < frame_cells(frame); cell++) {
        for (int i = 0; i < count; i++) {
            const double *from = frame_at(frame, &frame->operands[i], cell);
            Axes layout = scan->holes.items[i]->axes;
            for (long k = 0, size = axes_size(layout); k < size; k++)
                runner->arrays[i][k] = from[offset_of(layout, k, scan->bound, frame->operands[i].core)];
        }
        memset(result, 0, (size_t)cells * sizeof *result);
        for (long t = 0; t < scan->time->extent; t++) {
            *runner->arrays[count + 1] = (double)t;
            program_run(runner->step, (const double *const *)runner->arrays, &runner->slice);
            for (long k = 0; k < width; k++)
                result[t * time_step + offset_of(across, k, across, in_whole)] =
                    runner->slice[offset_of(across, k, across, in_slice)];
        }
        double *to = frame_at(frame, &frame->result, cell);
        for (long k = 0; k < cells; k++)
            to[offset_of(whole, k, scan->core, frame->result.core)] = result[k];
    }
}

static double scan_flops(const Node *node) { return 100 * (double)axes_size(node->made); }

static long lag_of(Graph *graph, const Scan *scan, const Node *read) {
    Node *index = read->operands[axes_find(scan->axes, scan->time)];
    Node *first = ir_at1(graph, index, scan->time, ir_const(graph, 0));
    Node *second = ir_at1(graph, index, scan->time, ir_const(graph, 1));
    if (first->op != OP_CONST || first->number >= 0 || !ir_is(second, first->number + 1))
        context_fail(graph->context, STATUS_INPUT, read->location,
                     "a recurrence must look a fixed number of positions back, as in `t - 1`");
    return -(long)first->number;
}

/* What the step at each time sends back to the positions that it reads, given that step's `total` adjoint. */
static Node *sent_back(const Scan *scan, const Node *read, Node *gradient) {
    Axes across = axes_minus(scan->core, AXES(scan->time));
    Node *indices[MAX_AXES];
    for (int i = 0; i < across.count; i++)
        indices[i] = read->operands[axes_find(scan->axes, across.at[i])];
    Axes over = axes_minus(axes_minus(read->axes, scan->batch), AXES(scan->time));
    return ir_scatter(scan->graph, gradient, over, across, indices);
}

static Node *scan_adjoint(Graph *graph, Node *node, int operand, Node *adjoint) {
    const Scan *scan = node->payload;
    Context *context = graph->context;
    Node **operands = NEW(context, Node *, node->count);
    for (int i = 0; i < node->count; i++)
        operands[i] = ir_relabel(graph, node->operands[i], node->bound, scan->bound);
    Node *result = ir_relabel(graph, node, node->made, scan->core),
         *seed = ir_input(graph, "seed", scan->core);
    /* The product makes the body vary over every core axis, and the reads' batch axes are not summed. */
    Node *body = ir_sum(graph, ir_mul(graph, seed, scan->body), scan->core), *one = ir_const(graph, 1);

    Axes axes = axes_union(graph, scan->core, call_batch_axes(node));
    Node *time = ir_iota(graph, scan->time), *last = ir_const(graph, (double)(scan->time->extent - 1));
    Node *mirror = ir_sub(graph, last, time), *step = ir_relabel(graph, adjoint, node->made, scan->core);
    step = ir_gather(graph, step, AXES(scan->time), &mirror);
    for (long i = 0; i < scan->reads.count; i++) {
        Node *read = scan->reads.items[i], *gradient, *indices[MAX_AXES];
        double lag = (double)lag_of(graph, scan, read);
        for (int k = 0; k < axes.count; k++)
            indices[k] = axes.at[k] == scan->time ? ir_shift(graph, -lag, time) : ir_iota(graph, axes.at[k]);
        Node *later = ir_variable(graph, node, USES_FORMAL, axes.count, indices, NO_AXES);
        Node *plain = ir_input(graph, "read", axes_minus(read->axes, scan->batch));
        ir_gradient(graph, ir_replace(graph, body, 1, &read, &plain), one, 1, &plain, &gradient);
        gradient = sent_back(scan, read, ir_replace(graph, gradient, 1, &plain, &read));
        /* The seed is marked as a variable meanwhile, so that the change of time moves past it. */
        Node *mark = ir_variable(graph, seed, USES_FORMAL, scan->core.count - 1, indices + 1, NO_AXES);
        gradient = filled(scan, ir_replace(graph, gradient, 1, &seed, &mark), operands, result);
        gradient = ir_at1(graph, gradient, scan->time, ir_shift(graph, lag, mirror));
        gradient = ir_replace(graph, gradient, 1, &mark, &later);
        Node *exists = ir_binary(graph, OP_LESS_EQUAL, ir_const(graph, lag), time);
        step = ir_add(graph, step, ir_where(graph, exists, gradient));
    }
    Node *total = ir_gather(graph, ir_scan(graph, step, node, axes, scan->time), AXES(scan->time), &mirror);

    Node *gradient;
    ir_gradient(graph, body, one, 1, &scan->holes.items[operand], &gradient);
    gradient = filled(scan, ir_replace(graph, gradient, 1, &seed, &total), operands, result);
    gradient = ir_sum(graph, gradient, axes_minus(call_batch_axes(node), node->operands[operand]->axes));
    return ir_relabel(graph, gradient, scan->bound, node->bound);
}

static const Routine scan_routine = {"scan", scan_workspace, scan_run, scan_flops, scan_adjoint};

/* The body with a hole for each largest part that does not recur. Reads lose their batch indices. */
static Node *hollowed(Scan *scan, Node *node, Table *done) {
    Graph *graph = scan->graph;
    Node *result = ir_noted(done, node);
    if (result || node->op == OP_CONST)
        return result ? result : node;
    if (!ir_noted(&scan->recurrent, node)) {
        Axes own = axes_minus(node->axes, scan->batch);
        result = ir_input(graph, "operand", own);
        scan->bound = axes_union(graph, scan->bound, own);
        PUSH(graph->context, scan->holes, result);
        PUSH(graph->context, scan->operands, node);
    } else if (node->op == OP_VARIABLE && node->payload == scan->self) {
        Node *indices[MAX_AXES];
        for (int i = 0; i < node->count; i++) {
            indices[i] = axes_has(scan->batch, scan->axes.at[i]) ? ir_const(graph, 0) : node->operands[i];
            if (indices[i]->uses || axes_common(indices[i]->axes, scan->batch).count)
                context_fail(graph->context, STATUS_INPUT, node->location,
                             "a recurrence may only be indexed by positions and data");
        }
        result = ir_variable(graph, scan->self, USES_FORMAL, node->count, indices, NO_AXES);
        lag_of(graph, scan, result);
        PUSH(graph->context, scan->reads, result);
    } else {
        Node **operands = NEW(graph->context, Node *, node->count);
        for (int i = 0; i < node->count; i++)
            operands[i] = hollowed(scan, node->operands[i], done);
        result = ir_rebuild(graph, node, operands);
    }
    return *ir_note(graph, done, node) = result;
}

Node *ir_scan(Graph *graph, Node *body, const void *self, Axes axes, Axis *time) {
    Scan *scan = NEW(graph->context, Scan, 1);
    *scan = (Scan){.graph = graph, .self = self, .axes = axes, .time = time};
    scan->batch = axes_minus(axes_union(graph, axes, body->axes), AXES(time));
    Nodes order = ir_postorder(graph, 1, &body);
    for (long n = 0; n < order.count; n++) {
        Node *node = order.items[n];
        bool is_read = node->op == OP_VARIABLE && node->payload == self, recurs = is_read;
        for (int i = 0; i < node->count; i++) {
            recurs |= ir_noted(&scan->recurrent, node->operands[i]) != NULL;
            if (is_read && node->operands[i] != ir_iota(graph, axes.at[i]))
                scan->batch = axes_minus(axes_minus(scan->batch, AXES(axes.at[i])), node->operands[i]->axes);
        }
        if (!recurs)
            continue;
        *ir_note(graph, &scan->recurrent, node) = node;
        scan->batch = axes_minus(scan->batch, node->bound); /* a sum or a gather mixes its positions */
    }
    if (!ir_noted(&scan->recurrent, body))
        return body;
    scan->core = axes_union(graph, AXES(time), axes_minus(axes_union(graph, axes, body->axes), scan->batch));
    scan->bound = scan->core;
    Table done = {0};
    scan->body = hollowed(scan, body, &done);
    return ir_call(graph, &scan_routine, scan, (int)scan->operands.count, scan->operands.items, scan->bound,
                   scan->core);
}
