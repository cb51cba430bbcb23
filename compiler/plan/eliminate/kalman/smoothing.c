#include "compiler/plan/eliminate/kalman/smoothing.h"

#include "compiler/lower/evaluate.h"

Node *call_input(const Node *call) { return call->operands[call->count - 1]; }

Node *call_copy(Plan *plan, const Node *call) {
    const Variable *function = node_variable(call);
    Node *key = ir_const(plan->graph, 0);
    for (int i = 0; i < function->axes.count; i++)
        if (i != plan_problem_slot(plan, function))
            key = ir_add(plan->graph, ir_scale(plan->graph, (double)function->axes.at[i]->extent, key),
                         call->operands[i]);
    return key;
}

Node *call_problem(Plan *plan, const Node *call) {
    return plan->problem ? call->operands[plan_problem_slot(plan, node_variable(call))]
                         : ir_const(plan->graph, 0);
}

bool smoothing_read(const Smoothing *smoothing, const Affine *affine, Reading *reading) {
    Graph *graph = smoothing->graph;
    *reading = (Reading){.variance = ir_const(graph, 0)};
    int state = 0;
    for (long f = 0; f < smoothing->functions.count; f++) {
        const Variable *function = smoothing->functions.items[f];
        Node *weight = ir_const(graph, 0);
        for (long i = 0; i < affine->parts.count; i++)
            if (node_variable(affine->parts.items[i].use) == function)
                weight = ir_add(graph, weight, affine->parts.items[i].coefficient);
        Node *call = ir_variable(graph, function, USES_LATENT, affine->parts.items[0].use->count,
                                 affine->parts.items[0].use->operands, NO_AXES);
        Modes modes;
        if (!modes_of(graph, plan_expand(smoothing->plan, function->process->covariance), call, &modes))
            return false;
        for (long m = 0; m < modes.count; m++) {
            if (state + mode_states(&modes.items[m]) > MOST_STATES)
                return false;
            reading->modes[reading->mode_count++] = modes.items[m];
            for (int k = 0; k < mode_states(&modes.items[m]); k++, state++) {
                reading->left[state] = ir_mul(graph, weight, mode_left(&modes.items[m], k));
                reading->right[state] = ir_scale(graph, mode_right(k), weight);
                reading->variance = ir_add(graph, reading->variance,
                                           ir_mul(graph, reading->left[state], reading->right[state]));
            }
        }
    }
    return true;
}

Nodes smoothing_transition(Graph *graph, const Reading *reading, Node *distance, Node *linked,
                           StateShape *shape) {
    Nodes entries = {0};
    shape->states = shape->entries = 0;
    for (int m = 0; m < reading->mode_count; shape->states += mode_states(&reading->modes[m++])) {
        const Mode *mode = &reading->modes[m];
        for (int k = 0, size = mode_states(mode); k < size * size; k++) {
            if (!mode_links(mode, k / size, k % size))
                continue;
            shape->transition[shape->entries].row = shape->states + k / size;
            shape->transition[shape->entries++].column = shape->states + k % size;
            PUSH(graph->context, entries,
                 ir_mul(graph, linked, mode_transition(graph, mode, k / size, k % size, distance)));
        }
    }
    return entries;
}

int stops_compare(const void *left, const void *right) {
    const Stop *a = left, *b = right;
    if (a->copy != b->copy)
        return a->copy < b->copy ? -1 : 1;
    return a->input != b->input ? (a->input < b->input ? -1 : 1) : (a->cell > b->cell) - (a->cell < b->cell);
}

/* The number of rows that are not after a place. Places mostly come in order, so `guess` is tried first. */
static long rows_up_to(const Smoothing *smoothing, const Stop *place, long guess) {
    long low = 0, high = smoothing->row->extent;
    for (long tries = 0; low < high; tries++) {
        long probe = tries < 2 && guess >= low && guess < high ? guess : (low + high) / 2;
        if (stops_compare(&smoothing->stops[probe], place) < 0)
            guess = low = probe + 1;
        else
            guess = (high = probe) - 1;
    }
    return low;
}

/* The row before each place of a call, or -1. */
static Node *rows_before(const Smoothing *smoothing, const Node *call) {
    Graph *graph = smoothing->graph;
    Node *copy = evaluate_node(graph, call_copy(smoothing->plan, call));
    Axes axes = axes_canonical(axes_union(graph, copy->axes, call_input(call)->axes));
    const double *copies = copy->op == OP_CONST ? NULL : evaluate_array(graph, copy, axes),
                 *inputs = evaluate_array(graph, call_input(call), axes);
    double *rows = NEW(graph->context, double, axes_size(axes));
    for (long i = 0, passed = 0, cells = axes_size(axes); i < cells; i++) {
        passed =
            rows_up_to(smoothing, &(Stop){copies ? copies[i] : copy->number, inputs[i], INT64_MAX}, passed);
        rows[i] = (double)passed - 1;
    }
    return ir_array(graph, axes, rows);
}

Link smoothing_link(const Smoothing *smoothing, Node *copy, Node *input, Node *row) {
    Graph *graph = smoothing->graph;
    Axes along = AXES(smoothing->row);
    Node *exists = ir_and(graph, ir_binary(graph, OP_LESS_EQUAL, ir_const(graph, 0), row),
                          ir_binary(graph, OP_LESS, row, ir_const(graph, (double)smoothing->row->extent)));
    Node *linked = ir_and(graph, exists,
                          ir_binary(graph, OP_EQUAL, copy, ir_gather(graph, smoothing->copy, along, &row)));
    Node *distance =
        ir_unary(graph, OP_ABS, ir_sub(graph, input, ir_gather(graph, smoothing->input, along, &row)));
    return (Link){row, ir_where(graph, linked, distance), linked};
}

static Node *smoothing_series(const Smoothing *smoothing, int series, Node *row, Node *problem) {
    Graph *graph = smoothing->graph;
    Node *indices[] = {ir_const(graph, series), row, problem};
    Axes axes = axes_union(graph, AXES(smoothing->series, smoothing->row), plan_problems(smoothing->plan));
    return ir_gather(graph, smoothing->smoothed, axes, indices);
}

/* A place between two rows is a row with infinite noise. With x = T1' left and z = T2 (right - T1 S x), for
 * the transitions from the row before it and to the row after, and b and B the latter's gradients in p and P,
 *
 *     mean = x'f + b'z,    variance = left' right - x'S x - 2 z'B z - (b'z)^2. */
static Moments smoothed_moments(Plan *plan, const Record *record, Affine affine, Axes axes) {
    (void)axes;
    const Smoothing *smoothing = record->state;
    Graph *graph = plan->graph;
    Reading reading;
    StateShape shape;
    if (!affine.parts.count)
        return (Moments){affine.constant, ir_const(graph, 0)};
    INVARIANT(plan->context, smoothing_read(smoothing, &affine, &reading));
    const Node *call = affine.parts.items[0].use;
    Node *copy = call_copy(plan, call), *row = rows_before(smoothing, call);
    Link before = smoothing_link(smoothing, copy, call_input(call), row),
         after = smoothing_link(smoothing, copy, call_input(call), ir_shift(graph, 1, row));
    Nodes first = smoothing_transition(graph, &reading, before.distance, before.linked, &shape);
    Nodes second = smoothing_transition(graph, &reading, after.distance, after.linked, &shape);
    StateSeries at = state_series(shape.states);
    Node *problem = call_problem(plan, call), *zero = ir_const(graph, 0), *x[MOST_STATES], *y[MOST_STATES],
         *z[MOST_STATES];
    for (int i = 0; i < MOST_STATES; i++)
        x[i] = y[i] = z[i] = zero;
    for (int k = 0; k < shape.entries; k++) {
        Node **sum = &x[shape.transition[k].column];
        *sum = ir_add(graph, *sum, ir_mul(graph, first.items[k], reading.left[shape.transition[k].row]));
    }
    for (int k = 0; k < shape.states * shape.states; k++) {
        int i = k / shape.states, j = k % shape.states;
        y[i] = ir_add(
            graph, y[i],
            ir_mul(graph, smoothing_series(smoothing, at.covariance + lower_index(i, j), before.row, problem),
                   x[j]));
    }
    for (int k = 0; k < shape.entries; k++) {
        Node **gain = &reading.right[shape.transition[k].row];
        *gain = ir_sub(graph, *gain, ir_mul(graph, first.items[k], y[shape.transition[k].column]));
    }
    for (int k = 0; k < shape.entries; k++) {
        Node **sum = &z[shape.transition[k].row];
        *sum = ir_add(graph, *sum, ir_mul(graph, second.items[k], reading.right[shape.transition[k].column]));
    }
    Moments moments = {affine.constant, reading.variance};
    Node *pull = zero;
    for (int i = 0; i < shape.states; i++) {
        moments.mean =
            ir_add(graph, moments.mean,
                   ir_mul(graph, x[i], smoothing_series(smoothing, at.mean + i, before.row, problem)));
        moments.variance = ir_sub(graph, moments.variance, ir_mul(graph, x[i], y[i]));
        pull =
            ir_add(graph, pull,
                   ir_mul(graph, z[i], smoothing_series(smoothing, at.mean_slope + i, after.row, problem)));
        for (int j = 0; j <= i; j++) {
            Node *bend =
                smoothing_series(smoothing, at.covariance_slope + lower_index(i, j), after.row, problem);
            bend = ir_scale(graph, i == j ? 2 : 4, ir_mul(graph, bend, ir_mul(graph, z[i], z[j])));
            moments.variance = ir_sub(graph, moments.variance, bend);
        }
    }
    return (Moments){ir_add(graph, moments.mean, pull),
                     ir_sub(graph, moments.variance, ir_square(graph, pull))};
}

Moments smoothing_integrate(Plan *plan, const Record *record, Moments given, Axes axes) {
    Members members = members_of(plan->graph, ((const Smoothing *)record->state)->functions);
    return integrate_gaussian(plan, record, &members, given, axes, smoothed_moments);
}
