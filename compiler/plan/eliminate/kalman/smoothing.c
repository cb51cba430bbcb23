#include "compiler/plan/eliminate/kalman/smoothing.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/modes.h"
#include "compiler/plan/eliminate/kalman/routine.h"

#include <stdlib.h>

typedef struct {
    double copy, input;
    long cell;
} Stop;

struct Smoothing {
    const System *system;
    Graph *graph;
    StateShape shape;
    Axes varying; /* the batch axes along which inputs differ */
    Stop *stops;  /* over those and `row` */
    Axis *row, *series;
    Node *places[MAX_AXES]; /* of each row, along the piece's axes */
    Node *copy, *input;     /* of each row */
    Node *smoothed;         /* over both axes, and the batch */
};

/* From a place to a row. Both numbers are 0 unless the row exists and is of the same copy. */
typedef struct {
    Node *row, *distance, *linked;
} Link;

/* The state's vectors for a sum of calls, and its transition over a distance. */
typedef struct {
    Node *left[MOST_STATES], *right[MOST_STATES];
    Node *variance;
    Mode modes[MOST_STATES];
    int mode_count;
} Reading;

static Node *call_input(const Node *call) { return call->operands[call->count - 1]; }

/* Whether the parts are all calls at one place, which is known from data. */
static bool calls_agree(const System *system, const Affine *affine) {
    const Node *first = affine->parts.items[0].use;
    bool agree = !call_input(first)->uses;
    for (const Part *part = affine->parts.items; part < affine->parts.items + affine->parts.count; part++)
        agree &= !part->summed.count && call_input(part->use) == call_input(first) &&
                 source_key(system, part->use) == source_key(system, first);
    return agree;
}

static bool smoothing_read(const Smoothing *smoothing, const Affine *affine, Reading *reading) {
    Graph *graph = smoothing->graph;
    *reading = (Reading){.variance = ir_const(graph, 0)};
    int state = 0;
    for (long f = smoothing->system->sources.count - 1; f >= 0; f--) {
        const Variable *function = smoothing->system->sources.items[f]->variable;
        Node *weight = ir_const(graph, 0);
        for (long i = 0; i < affine->parts.count; i++)
            if (node_variable(affine->parts.items[i].use) == function)
                weight = ir_add(graph, weight, affine->parts.items[i].coefficient);
        Node *call = ir_variable(graph, function, USES_LATENT, affine->parts.items[0].use->count,
                                 affine->parts.items[0].use->operands, NO_AXES);
        Modes modes;
        if (!modes_of(graph, function->process->covariance, call, &modes))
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

/* T's entries over `distance`, or 0 where not `linked`. It also sets the shape that says where they are. */
static Nodes smoothing_transition(Graph *graph, const Reading *reading, Node *distance, Node *linked,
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

static int stops_compare(const void *left, const void *right) {
    const Stop *a = left, *b = right;
    if (a->copy != b->copy)
        return a->copy < b->copy ? -1 : 1;
    return a->input != b->input ? (a->input < b->input ? -1 : 1) : (a->cell > b->cell) - (a->cell < b->cell);
}

/* The number of rows that are not after a place. Places mostly come in order, so `guess` is tried first. */
static long rows_up_to(const Stop *stops, long count, const Stop *place, long guess) {
    long low = 0, high = count;
    for (long tries = 0; low < high; tries++) {
        long probe = tries < 2 && guess >= low && guess < high ? guess : (low + high) / 2;
        if (stops_compare(&stops[probe], place) < 0)
            guess = low = probe + 1;
        else
            guess = (high = probe) - 1;
    }
    return low;
}

/* The row before each place of a call, or -1. */
static Node *rows_before(const Smoothing *smoothing, const Node *call) {
    Graph *graph = smoothing->graph;
    Node *copy = evaluate_node(graph, source_key(smoothing->system, call));
    Axes axes = axes_union(graph, smoothing->varying,
                           axes_canonical(axes_union(graph, copy->axes, call_input(call)->axes)));
    long count = smoothing->row->extent, each = axes_size(axes) / axes_size(smoothing->varying);
    const double *copies = copy->op == OP_CONST ? NULL : evaluate_array(graph, copy, axes),
                 *inputs = evaluate_array(graph, call_input(call), axes);
    double *rows = NEW(graph->context, double, axes_size(axes));
    const Stop *stops = smoothing->stops;
    for (long first = 0, cells = axes_size(axes); first < cells; first += each, stops += count)
        for (long i = first, passed = 0; i < first + each; i++) {
            passed = rows_up_to(stops, count,
                                &(Stop){copies ? copies[i] : copy->number, inputs[i], INT64_MAX}, passed);
            rows[i] = (double)passed - 1;
        }
    return ir_array(graph, axes, rows);
}

static Link smoothing_link(const Smoothing *smoothing, Node *copy, Node *input, Node *row) {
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

static bool are_alike(const System *system, const GaussianSource *a, const GaussianSource *b) {
    bool alike = a->kind == SOURCE_FUNCTION && a->variable->axes.count == b->variable->axes.count;
    for (int i = 0; alike && i < a->variable->axes.count; i++)
        alike = a->variable->axes.at[i]->extent == b->variable->axes.at[i]->extent;
    for (int i = 0; alike && i < system->batch.count; i++)
        alike = a->batch_slot[i] == b->batch_slot[i];
    return alike;
}

static void sort_rows(Smoothing *smoothing, const Product *product) {
    Graph *graph = smoothing->graph;
    const Node *call = product->left.parts.items[0].use;
    Node *copy = evaluate_node(graph, source_key(smoothing->system, call)), *input = call_input(call);
    smoothing->varying = axes_common(input->axes, smoothing->system->batch);
    if (smoothing->varying.count) /* a row may be masked at only some positions, and have no input there */
        input = ir_where(graph,
                         ir_reduce(graph, OP_MAXIMUM, product->mask,
                                   axes_minus(smoothing->system->batch, smoothing->varying)),
                         input);
    Classes cells = classes_each(graph, product->axes, product->mask);
    Axes all = axes_union(graph, smoothing->varying, AXES(cells.axis));
    long total = axes_size(all);
    const double *copies = evaluate_array(graph, classes_compress(graph, &cells, copy), AXES(cells.axis));
    const double *inputs = evaluate_array(graph, classes_compress(graph, &cells, input), all);
    smoothing->stops = NEW(graph->context, Stop, total);
    bool sorted = true;
    for (long first = 0; first < total; first += cells.live) {
        Stop *stops = smoothing->stops + first;
        for (long i = 0; i < cells.live; i++) {
            stops[i] = (Stop){copies[i], inputs[first + i], i};
            sorted &= !i || stops_compare(&stops[i - 1], &stops[i]) < 0;
        }
        if (!sorted)
            qsort(stops, (size_t)cells.live, sizeof *stops, stops_compare);
    }
    smoothing->row = axis_new(graph, "row", cells.live, NULL);
    double *order = NEW(graph->context, double, sorted ? 0 : total);
    for (long i = 0; i < total && !sorted; i++)
        order[i] = (double)smoothing->stops[i].cell;
    Node *cell = sorted ? ir_iota(graph, smoothing->row)
                        : ir_array(graph, axes_union(graph, smoothing->varying, AXES(smoothing->row)), order);
    for (int i = 0; i < product->axes.count; i++)
        smoothing->places[i] = ir_at1(graph, cells.representative[i], cells.axis, cell);
    smoothing->copy = evaluate_node(graph, ir_at(graph, copy, product->axes, smoothing->places));
    smoothing->input = evaluate_node(graph, ir_at(graph, input, product->axes, smoothing->places));
}

Smoothing *smoothing_of(const System *system) {
    Smoothing smoothing = {.system = system, .graph = system->graph};
    for (long s = 0; s < system->sources.count; s++)
        if (!are_alike(system, system->sources.items[s], system->sources.items[0]))
            return NULL;
    const Product *product = &system->pieces.items[0].product;
    Reading reading;
    if (system->pieces.count > 1 || !product->left.parts.count || !calls_agree(system, &product->left) ||
        !smoothing_read(&smoothing, &product->left, &reading))
        return NULL;
    sort_rows(&smoothing, product);
    return COPY(system->context, Smoothing, &smoothing, 1);
}

long smoothing_inputs(const Smoothing *smoothing) {
    const Stop *stops = smoothing->stops;
    long most = 0;
    for (long i = 1, distinct = 1, total = axes_size(smoothing->varying) * smoothing->row->extent; i < total;
         i++) {
        bool follows = stops[i].copy == stops[i - 1].copy && stops[i].input >= stops[i - 1].input;
        distinct = follows ? distinct + (stops[i].input != stops[i - 1].input) : 1;
        most = MAX(most, distinct);
    }
    return most;
}

Node *smoothing_density(Smoothing *smoothing) {
    Graph *graph = smoothing->graph;
    const Piece *piece = smoothing->system->pieces.items;
    Axes axes = piece->product.axes;
    Affine form = affine_at(graph, piece->product.left, axes, smoothing->places);
    Node *noise = ir_at(graph, piece->variance, axes, smoothing->places);
    Node *mask = evaluate_node(graph, ir_at(graph, piece->product.mask, axes, smoothing->places));
    /* Nothing comes before the first row, so it may be like the second; on a grid they are then all alike. */
    Node *own = ir_binary(graph, OP_MAX, ir_iota(graph, smoothing->row), ir_const(graph, 1));
    Link link = smoothing_link(smoothing, ir_gather(graph, smoothing->copy, AXES(smoothing->row), &own),
                               ir_gather(graph, smoothing->input, AXES(smoothing->row), &own),
                               ir_shift(graph, -1, own));
    Node *facts[] = {link.linked, link.distance};
    evaluate_nodes(graph, 2, facts);
    Reading reading;
    INVARIANT(graph->context, smoothing_read(smoothing, &form, &reading));
    Nodes inputs = smoothing_transition(graph, &reading, facts[1], facts[0], &smoothing->shape);
    for (int i = 0; i < 2 * smoothing->shape.states; i++) {
        Node *value =
            i < smoothing->shape.states ? reading.left[i] : reading.right[i - smoothing->shape.states];
        PUSH(graph->context, inputs, ir_where(graph, mask, value));
    }
    PUSH(graph->context, inputs,
         ir_select(graph, mask, ir_add(graph, reading.variance, noise), ir_const(graph, 1)));
    PUSH(graph->context, inputs, ir_where(graph, mask, ir_neg(graph, form.constant)));

    smoothing->series = axis_new(graph, "series", state_series(smoothing->shape.states).count, NULL);
    smoothing->smoothed =
        kalman_posterior(graph, &smoothing->shape, inputs.items, smoothing->row, smoothing->series);
    return kalman_density(graph, &smoothing->shape, inputs.items, smoothing->row);
}

static Node *smoothing_series(const Smoothing *smoothing, int series, Node *row) {
    Node *indices[] = {ir_const(smoothing->graph, series), row};
    return ir_gather(smoothing->graph, smoothing->smoothed, AXES(smoothing->series, smoothing->row), indices);
}

/* A place between two rows is a row with infinite noise. With x = T1' left and z = T2 (right - T1 S x), for
 * the transitions from the row before it and to the row after, and b and B the latter's gradients in p and P,
 *
 *     mean = x'f + b'z,    variance = left' right - x'S x - 2 z'B z - (b'z)^2. */
static Moments smoothed_moments(const Smoothing *smoothing, Affine affine) {
    Graph *graph = smoothing->graph;
    Reading reading;
    StateShape shape;
    INVARIANT(graph->context, smoothing_read(smoothing, &affine, &reading));
    const Node *call = affine.parts.items[0].use;
    Node *copy = source_key(smoothing->system, call), *row = rows_before(smoothing, call);
    Link before = smoothing_link(smoothing, copy, call_input(call), row),
         after = smoothing_link(smoothing, copy, call_input(call), ir_shift(graph, 1, row));
    Nodes first = smoothing_transition(graph, &reading, before.distance, before.linked, &shape);
    Nodes second = smoothing_transition(graph, &reading, after.distance, after.linked, &shape);
    StateSeries at = state_series(shape.states);
    Node *zero = ir_const(graph, 0), *x[MOST_STATES], *y[MOST_STATES], *z[MOST_STATES];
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
            ir_mul(graph, smoothing_series(smoothing, at.covariance + lower_index(i, j), before.row), x[j]));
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
        moments.mean = ir_add(graph, moments.mean,
                              ir_mul(graph, x[i], smoothing_series(smoothing, at.mean + i, before.row)));
        moments.variance = ir_sub(graph, moments.variance, ir_mul(graph, x[i], y[i]));
        pull = ir_add(graph, pull,
                      ir_mul(graph, z[i], smoothing_series(smoothing, at.mean_slope + i, after.row)));
        for (int j = 0; j <= i; j++) {
            Node *bend = smoothing_series(smoothing, at.covariance_slope + lower_index(i, j), after.row);
            bend = ir_scale(graph, i == j ? 2 : 4, ir_mul(graph, bend, ir_mul(graph, z[i], z[j])));
            moments.variance = ir_sub(graph, moments.variance, bend);
        }
    }
    return (Moments){ir_add(graph, moments.mean, pull),
                     ir_sub(graph, moments.variance, ir_square(graph, pull))};
}

bool smoothing_moments(const Smoothing *smoothing, Affine affine, Moments *moments) {
    if (!calls_agree(smoothing->system, &affine))
        return false;
    *moments = smoothed_moments(smoothing, affine);
    return true;
}
